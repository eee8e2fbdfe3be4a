"""Column profiles. They are additive, so in-memory and partitioned data share one type inference."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from dagwright.errors import DataError
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, add_summaries
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.raw_column import DEFAULT_METADATA, ColumnMetadata, RawColumn
from dagwright.tables.schema.request import ColumnRequest

MAX_LEVELS = 1_000_000
MAX_CLUSTERS = 20_000_000


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """Summary statistics of one column over the complete cases."""

    numbers: Array | None
    """The sorted distinct numbers, or None if they were not enumerated."""
    string_counts: Counter[str] = field(default_factory=Counter)
    nonmissing_count: int = 0
    value_range: tuple[float, float] = (np.inf, -np.inf)
    first_string: tuple[str, str] | None = None
    """The location and the text of the first string."""
    metadata: ColumnMetadata = DEFAULT_METADATA
    max_levels: int = MAX_LEVELS
    """Above this many levels enumeration stops, since the column will be refused."""
    has_spellings: bool = False
    """Whether distinct texts may have been parsed as one number."""
    is_text: bool = False
    """Whether this is the profile of the column after `convert_to_text`."""
    compact_date_order: str | None = None
    """The order of day, month and year, if the numbers are dates without separators."""

    @property
    def level_count(self) -> int:
        return len(self.string_counts) + (0 if self.numbers is None else len(self.numbers))

    def __add__(self, other: "ColumnProfile") -> "ColumnProfile":
        if not (self.nonmissing_count and other.nonmissing_count):
            return self if self.nonmissing_count else other
        numbers, string_counts = self.numbers, self.string_counts
        if self.level_count <= self.max_levels:
            string_counts = string_counts.copy()
            string_counts.update(other.string_counts)
            is_enumerated = numbers is not None and other.numbers is not None
            numbers = _merge_sorted(numbers, other.numbers) if is_enumerated else None  # type: ignore[arg-type]
        metadata = other.metadata if self.metadata == DEFAULT_METADATA else self.metadata
        text_numbers = {**self.metadata.text_numbers, **other.metadata.text_numbers}
        return ColumnProfile(
            numbers,
            string_counts,
            self.nonmissing_count + other.nonmissing_count,
            _merge_ranges(self.value_range, other.value_range),
            self.first_string or other.first_string,
            replace(metadata, styles=self.metadata.styles | other.metadata.styles, text_numbers=text_numbers),
            self.max_levels,
            self.has_spellings or other.has_spellings,
            self.is_text,
        )


def _merge_sorted(left: Array, right: Array) -> Array:
    if not (left.size and right.size):
        return left if left.size else right
    return _sort_unique(np.concatenate([left, right]))


def _sort_unique(numbers: Array) -> Array:
    sorted_numbers = np.sort(numbers, kind="stable")  # A stable sort merges sorted runs in linear time.
    is_first = np.ones(sorted_numbers.size, bool)
    is_first[1:] = sorted_numbers[1:] != sorted_numbers[:-1]
    return sorted_numbers[is_first]


def _merge_ranges(left: tuple[float, float], right: tuple[float, float]) -> tuple[float, float]:
    return min(left[0], right[0]), max(left[1], right[1])


@dataclass(frozen=True, eq=False)
class CompleteCases:
    """The rows of a frame that enter the analysis sample."""

    size: int
    columns: dict[str, RawColumn]
    cluster: RawColumn | None
    counts: Array | None
    weights: Array | None
    row_indices: Array | None
    """Their indices in the frame, or None if no row was excluded."""
    dropped_count: int
    missing_counts: dict[str, int]


def select_complete_cases(frame: Frame, request: ColumnRequest) -> CompleteCases:
    """Exclude the rows with a missing required value, or with a count or weight of 0."""
    own_level_names = request.categorical.difference(request.events)  # There, a non-answer is a level of its own.
    raw_columns = {
        name: frame.parse_column(index, name, keep_non_answers=name in own_level_names)
        for name, index in request.column_indices.items()
    }
    counts = _read_weight_column(frame, raw_columns, request.counts, "count")
    weights = _read_weight_column(frame, raw_columns, request.weights, "weight")
    frequencies = None if counts is None else np.nan_to_num(counts, nan=1)

    def count_observations(mask: Array | None) -> int:
        if mask is None:
            return 0
        return int(np.count_nonzero(mask) if frequencies is None else frequencies[mask].sum())

    missing_mask = None
    for name, column in raw_columns.items():
        if column.missing_mask is not None and name not in request.incomplete:
            missing_mask = column.missing_mask if missing_mask is None else missing_mask | column.missing_mask
    is_excluded = missing_mask
    for values in (counts, weights):
        if values is not None and not values.all():
            is_excluded = values == 0 if is_excluded is None else is_excluded | (values == 0)
    row_indices = None if is_excluded is None else np.flatnonzero(~is_excluded)

    def select_column(name: str, discrete: bool) -> RawColumn:
        column = raw_columns[name] if row_indices is None else raw_columns[name].take(row_indices)
        if column.numbers is None and np.inf in map(abs, column.value_range):
            _reject_infinite_values(frame, name, column.data, row_indices)
        elif column.numbers is not None and np.isinf(column.numbers).any():
            _reject_infinite_values(frame, name, column.to_floats(), row_indices)
        if discrete:
            return column.factorize()
        return column if name in request.numeric else column.factorize_if_binary()

    return CompleteCases(
        frame.size if row_indices is None else len(row_indices),
        {
            name: select_column(name, name in request.categorical or name in request.enumerated)
            for name in request.names
        },
        select_column(request.cluster, True) if request.cluster else None,
        counts if counts is None or row_indices is None else counts[row_indices],
        weights if weights is None or row_indices is None else weights[row_indices],
        row_indices,
        count_observations(missing_mask),
        {name: count_observations(column.missing_mask) for name, column in raw_columns.items()},
    )


def _reject_infinite_values(frame: Frame, name: str, numbers: Array, row_indices: Array | None) -> None:
    for row in np.flatnonzero(np.isinf(numbers))[:1]:
        raise DataError(
            f"{frame.format_location(row if row_indices is None else row_indices[row], name)}: the value is infinite, "
            "as after a division by 0 or a logarithm of 0. Correct it, or leave the cell empty."
        )


def _read_weight_column(frame: Frame, raw_columns: dict[str, RawColumn], name: str | None, role: str) -> Array | None:
    if name is None:
        return None
    column = raw_columns[name]
    values = column.to_floats()
    is_invalid = ~((values >= 0) & (values < (2**53 if role == "count" else np.inf)))
    if role == "count":
        is_invalid |= values != np.floor(values)
    for row in np.flatnonzero(is_invalid if column.missing_mask is None else is_invalid & ~column.missing_mask)[:1]:
        value = values[row]
        value_text = f"{value:g}" if value == value else repr(_get_string(column, row))
        rule = "an integer, 0 or more" if role == "count" else "a finite number, 0 or more"
        hint = f" For sampling weights, use {format_option('weights', name)}." if 0 < value < 2**53 else ""
        hint += f' For person-time, mark the outcome [person_time="{name}"] in the diagram.' if hint else ""
        raise DataError(f"{frame.format_location(row, name)}: a {role} must be {rule}, not {value_text}.{hint}")
    return values


def _get_string(raw_column: RawColumn, row: int) -> str:
    assert raw_column.numbers is not None
    return raw_column.strings[int(raw_column.data[row]) - len(raw_column.numbers)]


@dataclass(frozen=True, eq=False)
class TableProfile:
    """The profiles of all the columns in use."""

    size: int
    observation_count: int
    dropped_count: int
    missing_counts: dict[str, int]
    profiles: dict[str, ColumnProfile]
    cluster: ColumnProfile | None

    def __add__(self, other: "TableProfile") -> "TableProfile":
        return TableProfile(*add_summaries(tuple(vars(self).values()), tuple(vars(other).values())))


def profile_table(frame: Frame, complete_cases: CompleteCases, request: ColumnRequest) -> TableProfile:
    def profile_with_location(name: str, raw_column: RawColumn) -> ColumnProfile:
        column_profile = profile_column(raw_column)
        if not column_profile.string_counts:
            return column_profile
        assert raw_column.numbers is not None
        row = int(np.argmax(raw_column.data >= len(raw_column.numbers)))
        location = frame.format_location(
            row if complete_cases.row_indices is None else complete_cases.row_indices[row], name
        )
        return replace(column_profile, first_string=(location, _get_string(raw_column, row)))

    return TableProfile(
        complete_cases.size,
        complete_cases.size if complete_cases.counts is None else int(complete_cases.counts.sum()),
        complete_cases.dropped_count,
        complete_cases.missing_counts,
        {name: profile_with_location(name, raw_column) for name, raw_column in complete_cases.columns.items()},
        None
        if complete_cases.cluster is None
        else replace(profile_column(complete_cases.cluster), max_levels=MAX_CLUSTERS),
    )


def profile_column(raw_column: RawColumn) -> ColumnProfile:
    nonmissing_count = raw_column.data.size - (
        0 if raw_column.missing_mask is None else int(np.count_nonzero(raw_column.missing_mask))
    )
    if not nonmissing_count:
        return ColumnProfile(np.empty(0), metadata=raw_column.metadata)
    numbers, string_counts = None, Counter[str]()
    if raw_column.numbers is None:
        value_range = raw_column.value_range
    else:
        code_counts = raw_column.count_codes() if raw_column.strings else raw_column.flag_observed_codes()
        number_count = len(raw_column.numbers)
        numbers = _sort_unique(raw_column.numbers[code_counts[:number_count] > 0])
        value_range = (float(numbers[0]), float(numbers[-1])) if numbers.size else (np.inf, -np.inf)
        for label, count in zip(raw_column.strings, code_counts[number_count:].tolist(), strict=True):
            if count:
                string_counts[label] += count
    has_spellings = raw_column.spellings is not None
    return ColumnProfile(
        numbers, string_counts, nonmissing_count, value_range, metadata=raw_column.metadata, has_spellings=has_spellings
    )
