"""Parsing of a column's distinct labels as missing values, numbers, dates or strings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from dagwright.tables.dataset import Array
from dagwright.tables.normalization import MISSING_TOKENS, casefold_name, normalize_text
from dagwright.tables.parsing.dates import parse_dates
from dagwright.tables.parsing.numerals import AmbiguousValueError, parse_numbers
from dagwright.tables.parsing.raw_column import DEFAULT_METADATA, CellError, ColumnMetadata, RawColumn
from dagwright.tables.parsing.spellings import NON_CANONICAL_PATTERN, factorize_values, spell_labels

FLOAT_INTEGER_LIMIT = 2**53
"""From this magnitude, float64 merges distinct integers, such as long identifiers."""
INFERENCE_SAMPLE_SIZE = 256
"""The number of cells sampled to detect a column's format."""
DIGITS_AS_TEXT, ZERO_PADDED = "digits as text", "leading zeros"
ZERO_PADDED_PATTERN = re.compile(r"^ *0[0-9]{2,} *$")
_PLAIN_NUMBER_PATTERN = re.compile(r"[-+.0-9eE]*")


@dataclass(frozen=True)
class ParseOptions:
    """Options for parsing text. The first four come from the user, and override inference."""

    decimal: str | None = None
    dates: str | None = None
    missing: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Extra missing-value tokens by column, all casefolded. The key "" applies to every column."""
    real: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Values that are not missing-value codes, in the form of `missing`. The key "" may also list columns."""
    default_decimal: str | None = "?"
    """The decimal mark for ambiguous cells. "?" accepts only cells without a comma; None accepts none."""
    is_typed_source: bool = True
    """Whether the source reliably distinguishes text from numbers. False for CSV and workbooks."""

    @property
    def missing_tokens(self) -> frozenset[str]:
        return MISSING_TOKENS | self.missing.get("", frozenset())

    def is_real_column(self, name: str) -> bool:
        """Return whether the user declares that column `name` holds what it appears to hold."""
        return casefold_name(name) in self.real.get("", ())

    def get_real_tokens(self, name: str) -> frozenset[str]:
        return self.real.get("", frozenset()) | self.real.get(casefold_name(name), frozenset())

    def resolve_for_column(self, name: str) -> "ParseOptions":
        tokens = self.missing.get(casefold_name(name)) if self.missing else None
        return replace(self, missing={"": tokens | self.missing.get("", tokens)}) if tokens else self


def from_values(values: Sequence[Any], parse_options: ParseOptions) -> RawColumn:
    """Parse a column of Python objects."""
    if (numbers := _parse_plain_numbers(values, parse_options)) is not None:
        has_spellings = (
            bool(values) and isinstance(values[0], str) and re.search(NON_CANONICAL_PATTERN, "\n".join(values))
        )
        raw_column = RawColumn(numbers, spellings=partial(factorize_values, values) if has_spellings else None)
        return annotate_number_styles(raw_column, values, parse_options)
    return from_labels(*factorize_values(values), parse_options)


def _parse_plain_numbers(values: Sequence[Any], parse_options: ParseOptions) -> Array | None:
    """Convert an all-numeric column in one vectorised step, or return None."""
    value_types = set(map(type, values))
    if value_types == {str} and (parse_options.decimal or parse_options.default_decimal) in (".", "?"):
        if not _PLAIN_NUMBER_PATTERN.fullmatch("".join(values)):
            return None
        values = [value or "nan" for value in values]
    elif not value_types <= {int, float, type(None)}:
        return None
    try:
        numbers = np.array(values, np.float64)
    except (ValueError, OverflowError):
        return None
    return None if (np.abs(numbers) >= FLOAT_INTEGER_LIMIT).any() else numbers


def from_labels(
    codes: Array, labels: Sequence[Any], parse_options: ParseOptions, metadata: ColumnMetadata = DEFAULT_METADATA
) -> RawColumn:
    """Parse a column whose `codes` are indices into `labels`, with -1 for a missing value."""
    numbers: dict[int, float] = {}
    texts: dict[int, str] = {}
    missing_tokens = parse_options.missing_tokens
    for index, label in enumerate(labels):
        if isinstance(label, str) or not isinstance(label, Real | Decimal | np.bool_ | None):
            text = normalize_text(label.decode(errors="replace") if isinstance(label, bytes) else str(label))
            if text.casefold() not in missing_tokens and text != "NaT":  # "Nat" is a party.
                texts[index] = text
        elif label is not None and label == label:
            if isinstance(label, Integral) and abs(int(label)) < 2**63:
                numbers[index] = int(label)
            else:
                numbers[index] = float(label)
    if numbers and all(isinstance(labels[index], bool | np.bool_) for index in numbers):
        metadata = replace(metadata, unit="boolean")
    try:
        parsed_numbers, metadata = _parse_texts(texts, parse_options, metadata, allow_dates=not numbers)
    except AmbiguousValueError as error:
        raise CellError(int(np.argmax(codes == error.index)), error.cause) from None
    numbers |= parsed_numbers
    strings = {index: text for index, text in texts.items() if index not in parsed_numbers}
    lookup = np.full(len(labels) + 1, -1, np.intp)
    lookup[[*numbers, *strings]] = np.arange(len(numbers) + len(strings))
    if metadata.level_order:
        parsed_labels: dict[int, str | float] = {**numbers, **strings}
        metadata = replace(metadata, level_order=tuple(parsed_labels[index] for index in sorted(parsed_labels)))
    array = np.array(list(numbers.values()))
    has_spellings = metadata.unit == "number" and (
        any(texts[index] != str(number) for index, number in parsed_numbers.items())
        or (array.dtype.kind == "f" and (np.abs(array) >= FLOAT_INTEGER_LIMIT).any())
    )
    spellings = partial(spell_labels, codes, labels) if has_spellings else None
    raw_column = RawColumn(lookup.take(codes), array, tuple(strings.values()), metadata, spellings=spellings)
    if strings or metadata.discrete:
        return raw_column
    if array.dtype.kind != "f" and raw_column.missing_mask is not None:
        return annotate_number_styles(raw_column, labels, parse_options)
    data = raw_column.to_floats() if array.dtype.kind == "f" else array[raw_column.data]
    return annotate_number_styles(RawColumn(data, metadata=metadata, spellings=spellings), labels, parse_options)


def annotate_number_styles(raw_column: RawColumn, labels: Sequence[Any], parse_options: ParseOptions) -> RawColumn:
    """Add the styles by which `labels` suggest that the numbers are codes."""
    labels = labels if raw_column.spellings else labels[:INFERENCE_SAMPLE_SIZE]
    texts = [label for label in labels if isinstance(label, str)]
    styles = {ZERO_PADDED} if any(map(ZERO_PADDED_PATTERN.match, texts)) else set()
    has_digits_as_text = parse_options.is_typed_source and any(map(str.isdecimal, texts))
    if has_digits_as_text and not any(isinstance(label, int) for label in labels):
        styles.add(DIGITS_AS_TEXT)
        raw_column = raw_column.factorize()
    metadata = replace(raw_column.metadata, styles=raw_column.metadata.styles | styles)
    return replace(raw_column, metadata=metadata) if styles else raw_column


def _parse_texts(
    texts: dict[int, str], parse_options: ParseOptions, metadata: ColumnMetadata, *, allow_dates: bool
) -> tuple[dict[int, float], ColumnMetadata]:
    numbers, styles = parse_numbers(texts, parse_options.decimal, parse_options.default_decimal)
    if allow_dates and texts and not numbers and not metadata.discrete:
        numbers, styles = parse_dates(texts, parse_options.dates)
        if numbers:
            metadata = replace(metadata, unit="date")
    return numbers, replace(metadata, styles=styles) if styles else metadata
