"""The common representation of a parsed column, before type inference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from dagwright.tables.dataset import Array

_MAX_LOOKUP_RANGE = 1 << 20
_SCAN_SAMPLE_SIZE = 4_096


class CellError(Exception):
    """A cell cannot be parsed. The caller adds the file and column names to the message."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row, self.cause = row, cause


@dataclass(frozen=True)
class ColumnMetadata:
    """Type information from the source, other than the cell values."""

    unit: Literal["number", "boolean", "date"] = "number"
    discrete: bool = False
    level_order: tuple[str | float, ...] = ()
    is_ordinal: bool = field(default=False, kw_only=True)
    """Whether the source declares that the levels are ranked, and not only listed in an order."""
    category_order: tuple[str | float, ...] = field(default=(), kw_only=True)
    """The categories of an unordered categorical, unless they are sorted. A regression takes the first as its base."""
    label_codes: Mapping[str, float] = field(default_factory=dict)
    """The numeric code of each value label."""
    styles: frozenset[str] = frozenset()
    """The text formats of the numbers or dates, such as "decimal comma"."""
    non_answers: Mapping[str, float] = field(default_factory=dict)
    """The items of `label_codes` that were set to missing, such as "Don't know"."""
    text_numbers: Mapping[str, float] = field(default_factory=dict)
    """The number that each label spells, in a column that `convert_to_text` returned."""


DEFAULT_METADATA = ColumnMetadata()
Spellings = Callable[[], tuple[Array, Sequence[Any]]]
"""Returns each row's index into the distinct source cells, and those cells."""


def round_single_precision(number: float) -> float:
    """Return 0.1 for the float32 that is displayed as 0.1, and any other `number` unchanged."""
    if abs(number) < 1e38 and len(repr(float(number))) > 12 and float(np.float32(number)) == number and number % 1:
        return float(str(np.float32(number)))
    return number


def _take_spellings(spellings: Spellings, rows: Array | slice) -> tuple[Array, Sequence[Any]]:
    codes, cells = spellings()
    return codes[rows], cells


@dataclass(frozen=True, eq=False)
class RawColumn:
    """Numbers with NaN for missing values or, if `numbers` is set, codes with -1 for missing values.

    A code is an index into `numbers` followed by `strings`. Both may have unused or duplicate entries.
    """

    data: Array
    numbers: Array | None = None
    strings: tuple[str, ...] = ()
    metadata: ColumnMetadata = DEFAULT_METADATA
    spellings: Spellings | None = field(default=None, kw_only=True)
    """The source text, or None if it follows from the numbers. Only categories and clusters evaluate it."""
    unlabelled: "RawColumn | None" = None
    """The stored codes of a whole column that has value labels, which are what a Stata command reads."""

    @cached_property
    def _min_max(self) -> tuple[Any, Any]:
        return (self.data.min(), self.data.max()) if self.data.size else (0, 0)

    @cached_property
    def missing_mask(self) -> Array | None:
        """Which cells are missing, or None if none is."""
        low = self._min_max[0]
        if self.numbers is not None:
            return self.data < 0 if low < 0 else None
        return np.isnan(self.data) if low != low else None

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The minimum and maximum of unfactorized numbers; NaN if all are missing."""
        if self.missing_mask is None:
            return float(self._min_max[0]), float(self._min_max[1])
        return float(np.fmin.reduce(self.data)), float(np.fmax.reduce(self.data))

    def take(self, rows: Array | slice) -> "RawColumn":
        spellings = self.spellings and partial(_take_spellings, self.spellings, rows)
        return RawColumn(self.data[rows], self.numbers, self.strings, self.metadata, spellings=spellings)

    def to_floats(self) -> Array:
        """Return the cells as floats, with NaN for missing values and strings."""
        if self.numbers is None:
            return np.ascontiguousarray(self.data, np.float64)
        return np.concatenate([self.numbers, np.full(len(self.strings) + 1, np.nan)])[self.data]

    def to_coded_floats(self) -> Array:
        """Return `to_floats()`, with the code of each value label in place of NaN."""
        if self.numbers is None:
            return self.to_floats()
        label_codes = [self.metadata.label_codes.get(label, np.nan) for label in self.strings]
        return np.concatenate([self.numbers, label_codes, [np.nan]])[self.data]

    def count_codes(self) -> Array:
        """Return the frequency of each code."""
        assert self.numbers is not None
        observed_codes = self.data if self.missing_mask is None else self.data[~self.missing_mask]
        return np.bincount(observed_codes, minlength=len(self.numbers) + len(self.strings))

    def flag_observed_codes(self) -> Array:
        """Return a mask of the codes that occur. A sample of rows usually contains all of them."""
        assert self.numbers is not None
        if self.missing_mask is None and self._min_max == (0, 1):
            return np.arange(len(self.numbers) + len(self.strings)) < 2
        if self.data.size > _SCAN_SAMPLE_SIZE:
            is_in_sample = self.take(slice(None, None, self.data.size // _SCAN_SAMPLE_SIZE | 1)).count_codes() > 0
            if is_in_sample.all():
                return is_in_sample
        return self.count_codes() > 0

    def factorize_if_binary(self) -> "RawColumn":
        """Factorize numbers with at most two distinct values. The first rows usually show a third."""
        if self.numbers is not None or len({x for x in self.data[:24].tolist() if x == x}) > 2:
            return self
        low, high = self.value_range
        if low != low or (self.data.dtype.kind in "iu" and high - low < 2):
            return self.factorize()
        is_high = self.data == high
        nonmissing_count = self.data.size - (0 if self.missing_mask is None else np.count_nonzero(self.missing_mask))
        if low < high and np.count_nonzero(is_high) + np.count_nonzero(self.data == low) < nonmissing_count:
            return self
        codes = is_high.astype(np.intp) if low < high else np.zeros(is_high.size, np.intp)
        return self._replace_codes(codes, np.array(sorted({low, high})))

    def factorize(self) -> "RawColumn":
        """Convert numbers to codes: by subtraction for integers in a small range, else by sorting."""
        if self.numbers is not None:
            return self
        low, high = self.value_range
        if low != low:
            return self._replace_codes(np.empty(self.data.size, np.intp), np.empty(0))
        data = self.data if self.missing_mask is None else np.where(self.missing_mask, low, self.data)
        if high - low < min(_MAX_LOOKUP_RANGE, 8 * data.size + 256) and abs(low) < 2**52:
            integers = data.astype(np.intp, copy=False)
            if data.dtype.kind != "f" or np.array_equal(integers, data):
                codes = integers - int(low) if low else integers
                return self._replace_codes(codes, np.arange(int(low), int(high) + 1))
        numbers, codes = np.unique(data, return_inverse=True)
        return self._replace_codes(codes, numbers)

    def _replace_codes(self, codes: Array, numbers: Array) -> "RawColumn":
        """The first and last of `numbers` must occur, so that `_min_max` needs no scan."""
        if self.missing_mask is not None:
            codes[self.missing_mask] = -1
        factorized = RawColumn(codes, numbers, self.strings, self.metadata, spellings=self.spellings)
        vars(factorized).update(missing_mask=self.missing_mask, _min_max=(0, len(numbers) - 1))
        return factorized
