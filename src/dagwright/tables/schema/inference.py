"""Type inference from column profiles, and encoding of raw columns as block values."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dagwright.column_names import is_id_name
from dagwright.errors import DataError, format_list
from dagwright.tables.columns import Column, Level
from dagwright.tables.dataset import Array
from dagwright.tables.messages import format_read_option
from dagwright.tables.normalization import BOOLEAN_LABELS, casefold_name, compute_level_keys
from dagwright.tables.parsing.dates import format_date, parse_compact_dates
from dagwright.tables.parsing.missing_codes import is_non_answer
from dagwright.tables.parsing.raw_column import RawColumn, round_single_precision
from dagwright.tables.parsing.spellings import convert_to_text
from dagwright.tables.parsing.text import DIGITS_AS_TEXT
from dagwright.tables.schema.profile import ColumnProfile
from dagwright.tables.schema.request import ColumnRequest

MAX_NUMERIC_LEVELS = 20
"""In a column with strings, more distinct numbers than this are measurements and not codes."""
_NUMBER_WITH_UNIT_PATTERN = re.compile(r"([^\w\s]?|[^\x00-\x7f]) ?-?\d[\d.,:]*+( ?\D{0,12})")


@dataclass(frozen=True, eq=False)
class ColumnEncoder:
    """The mapping from a column's numbers and strings to block values."""

    numbers: Array | None = None
    """The sorted distinct numbers, or None if numbers are passed through unchanged."""
    level_indices: Array | None = None
    """The level index of each of `numbers`, or None if it equals the rank."""
    string_values: Mapping[str, float] = field(default_factory=dict)
    is_text: bool = False
    compact_date_order: str | None = None

    def encode_column(self, raw_column: RawColumn) -> Array:
        if self.compact_date_order:
            return parse_compact_dates(raw_column.to_floats(), self.compact_date_order)
        if self.numbers is None and not self.string_values:
            return raw_column.to_floats()
        raw_column = convert_to_text(raw_column) if self.is_text else raw_column.factorize()
        assert raw_column.numbers is not None
        string_values = [self.string_values.get(label, 0) for label in raw_column.strings]
        if self.numbers is None:
            return np.concatenate([raw_column.numbers, string_values, [np.nan]])[raw_column.data]
        indices = np.searchsorted(self.numbers, raw_column.numbers)
        if self.level_indices is not None:
            indices = np.append(self.level_indices, 0)[indices]
        lookup = np.concatenate([indices, np.array([*string_values, -1], np.intp)])
        if raw_column.data.dtype == np.intp and np.array_equal(lookup[:-1], np.arange(len(lookup) - 1)):
            return raw_column.data
        return lookup.take(raw_column.data)


def build_cluster_encoder(profile: ColumnProfile) -> tuple[ColumnEncoder, int]:
    """Return an encoder that indexes the clusters in label order, and the cluster count."""
    assert profile.numbers is not None
    keys = compute_level_keys(profile.string_counts)
    indices = {key: index for index, key in enumerate(sorted(set(keys.values())), len(profile.numbers))}
    string_values = {label: indices[key] for label, key in keys.items()}
    return ColumnEncoder(profile.numbers, None, string_values, profile.is_text), len(profile.numbers) + len(indices)


def infer_column_type(
    name: str, profile: ColumnProfile, request: ColumnRequest, source: str, observation_count: int
) -> tuple[Column, ColumnEncoder]:
    """Classify a column as numeric, binary or categorical. `source` names the data in messages."""
    location = f"{source}, column {name!r}"
    boolean_values = _map_boolean_labels(profile)
    if name in request.numeric:
        return _build_numeric_column(name, profile, boolean_values)
    reject_malformed_numbers(name, profile, request)
    is_number = is_numeric(name, profile, request)
    nearly_unique = profile.level_count > max(10, 0.8 * observation_count)
    if nearly_unique and name not in request.identifiers and (not is_number or is_id_name(name)):
        raise DataError(
            f"{location} has {profile.level_count:,} distinct values in {observation_count:,} rows, so it looks like "
            "an identifier. As a covariate it would leave no rows to compare. Remove it, or use "
            f"it as the cluster.{' If it is a measurement, rename it.' * is_number}"
        )
    if is_number:
        return _build_numeric_column(name, profile, boolean_values)
    check_level_limit(profile, location)
    assert profile.numbers is not None
    groups = _group_levels(profile, boolean_values)
    column = _build_discrete_column(name, groups, profile, boolean_values)
    if name in request.events:
        _reject_merged_non_answers(location, column, request)
        column, groups = _apply_event_level(column, groups, request.events[name])
    indices = {member: index for index, group in enumerate(groups) for member in group}
    level_indices = np.array([indices[number] for number in profile.numbers.tolist()], np.intp)
    return column, ColumnEncoder(
        profile.numbers, level_indices, {label: indices[label] for label in profile.string_counts}, profile.is_text
    )


def is_discrete(name: str, profile: ColumnProfile, request: ColumnRequest) -> bool:
    """Return whether the user or the source marks the column as categories, or it holds labels."""
    has_labels = bool(profile.string_counts) and not _map_boolean_labels(profile)
    return has_labels or _is_declared_discrete(name, profile, request)


def is_numeric(name: str, profile: ColumnProfile, request: ColumnRequest) -> bool:
    if name in request.numeric:
        return True
    is_binary = profile.numbers is not None and profile.level_count <= 2
    return not (is_binary or profile.string_counts or _is_declared_discrete(name, profile, request))


def reject_malformed_numbers(name: str, profile: ColumnProfile, request: ColumnRequest) -> None:
    is_declared = name in request.numeric or _is_declared_discrete(name, profile, request)
    if profile.string_counts and not is_declared and not _map_boolean_labels(profile):
        _reject_stray_strings(name, profile)
        _reject_numbers_with_units(name, profile)


def _is_declared_discrete(name: str, profile: ColumnProfile, request: ColumnRequest) -> bool:
    is_coded_text = _is_coded_text(profile) and not request.parse_options.is_real_column(name)
    return name in request.categorical or profile.metadata.discrete or is_coded_text


def check_level_limit(profile: ColumnProfile, location: str) -> None:
    if profile.level_count > profile.max_levels:
        raise DataError(f"{location} has more distinct values than the limit of {profile.max_levels:,}.")


def has_frequent_strings(profile: ColumnProfile) -> bool:
    """Return whether over a fifth of the cells are strings, too many to be entry errors."""
    return profile.string_counts.total() * 5 > profile.nonmissing_count


def _is_coded_text(profile: ColumnProfile) -> bool:
    """Return whether the source stores a few distinct integers as text, which indicates categories."""
    return (
        DIGITS_AS_TEXT in profile.metadata.styles
        and profile.numbers is not None
        and not profile.string_counts
        and profile.level_count <= MAX_NUMERIC_LEVELS
        and not (profile.numbers % 1).any()
    )


def _map_boolean_labels(profile: ColumnProfile) -> dict[Any, int]:
    """Map each value to 0 or 1 if all values are boolean labels, else return an empty mapping."""
    if not profile.string_counts or profile.numbers is None or profile.level_count > 64:
        return {}
    keys = {label: casefold_name(label) for label in profile.string_counts}
    numbers = profile.numbers.tolist()
    if not (set(keys.values()) <= BOOLEAN_LABELS.keys() and set(numbers) <= {0, 1}):
        return {}
    letters = {key for key in keys.values() if len(key) == 1}
    if not (letters <= {"y", "n"} or letters <= {"t", "f"}) or set(keys.values()) == {"f"}:
        return {}
    return {
        **{number: int(number) for number in numbers},
        **{label: BOOLEAN_LABELS[key] for label, key in keys.items()},
    }


def _build_numeric_column(
    name: str, profile: ColumnProfile, boolean_values: Mapping[Any, int]
) -> tuple[Column, ColumnEncoder]:
    string_values: dict[str, float] = {}
    for label in profile.string_counts:
        value = profile.metadata.label_codes.get(label, boolean_values.get(label))
        if value is None:
            assert profile.first_string is not None
            location, first_label = profile.first_string
            raise DataError(f"{location}: {first_label!r} is not a number, and a number is needed here.")
        string_values[label] = value
    low, high = profile.value_range
    low, high = min([low, *string_values.values()]), max([high, *string_values.values()])
    low, high = min(low, round_single_precision(low)), max(high, round_single_precision(high))
    encoder = ColumnEncoder(string_values=string_values, compact_date_order=profile.compact_date_order)
    return Column(name=name, kind="number", low=low, high=high), encoder


def _reject_stray_strings(name: str, profile: ColumnProfile) -> None:
    string_count = profile.string_counts.total()
    if string_count == profile.nonmissing_count:
        return
    if has_frequent_strings(profile) and _has_code_like_numbers(profile):
        return
    assert profile.first_string is not None
    location, label = profile.first_string
    kind = "date" if profile.metadata.unit == "date" else "number"
    other_labels = sorted(profile.string_counts.keys() - {label})
    other_labels_note = f" Nor are {format_list(map(repr, other_labels), max_items=4)}." if other_labels else ""
    raise DataError(
        f"{location}: {label!r} is not a {kind}, though {profile.nonmissing_count - string_count:,} other cells are."
        f"{other_labels_note} Correct it, or declare it missing with {format_read_option('missing', label)}. "
        f"If the column holds categories, write C({name})."
    )


def _has_code_like_numbers(profile: ColumnProfile) -> bool:
    """Return true for 1, 2 and "3+", or diagnosis codes, but not for measurements with "<0.5" or "-"."""
    numbers = profile.numbers
    if numbers is None or not any(character.isalnum() for label in profile.string_counts for character in label):
        return False
    has_few_integers = len(numbers) <= MAX_NUMERIC_LEVELS and not (numbers % 1).any()
    return has_few_integers or len(numbers) <= len(profile.string_counts)


def _reject_numbers_with_units(name: str, profile: ColumnProfile) -> None:
    """Refuse measurements such as "72 kg" or "3:45", which would otherwise each become a level."""
    if len(profile.string_counts) <= MAX_NUMERIC_LEVELS:
        return
    matches = (_NUMBER_WITH_UNIT_PATTERN.fullmatch(label) for label in profile.string_counts)
    units = Counter(match.groups() for match in matches if match)
    if units and max(units.values()) > max(MAX_NUMERIC_LEVELS, 0.8 * len(profile.string_counts)):
        assert profile.first_string is not None
        location, label = profile.first_string
        raise DataError(
            f"{location}: {label!r} is not a plain number, and would be one of "
            f"{len(profile.string_counts):,} categories. Write the column as numbers without a unit. If it "
            f"holds categories, write C({name})."
        )


def _group_levels(profile: ColumnProfile, boolean_values: Mapping[Any, int]) -> list[list[Any]]:
    """Return the levels in order, each as a list of its equivalent values, most frequent first."""
    assert profile.numbers is not None
    numbers = profile.numbers.tolist()
    labels = sorted(profile.string_counts, key=lambda label: (-profile.string_counts[label], label))
    if boolean_values:
        boolean_groups = (
            [member for member in (*labels, *numbers) if boolean_values[member] == value] for value in (0, 1)
        )
        return [group for group in boolean_groups if group]
    labels_by_key: dict[str, list[Any]] = {}
    for label, key in compute_level_keys(labels).items():
        labels_by_key.setdefault(key, []).append(label)
    groups = [[number] for number in numbers] + [
        labels_by_key[key] for key in sorted(labels_by_key, key=_get_natural_sort_key)
    ]
    if text_numbers := profile.metadata.text_numbers:
        groups.sort(key=lambda group: text_numbers.get(group[0], np.inf))
    if order := {member: index for index, member in enumerate(profile.metadata.level_order)}:
        groups.sort(key=lambda group: order.get(text_numbers.get(group[0], group[0]), len(order)))
    return groups


def _get_natural_sort_key(key: str) -> tuple[list[Any], str]:
    """Sort "wave 2" before "wave 10"."""
    parts: list[Any] = re.split(r"([0-9]{1,18})", key)
    parts[1::2] = map(int, parts[1::2])
    return parts, key


def _build_discrete_column(
    name: str, groups: list[list[Any]], profile: ColumnProfile, boolean_values: Mapping[Any, int]
) -> Column:
    metadata = profile.metadata
    members = [group[0] for group in groups]
    label_values = {**metadata.text_numbers, **metadata.label_codes, **boolean_values}
    numeric_values = [label_values.get(member) if isinstance(member, str) else member for member in members]
    return Column(
        name=name,
        kind="binary" if len(groups) == 2 else "category",
        levels=tuple(_to_level(member, metadata.unit) for member in members),
        values=None if None in numeric_values else tuple(map(float, numeric_values)),  # type: ignore[arg-type]
        _order="ranked" if metadata.is_ordinal else "listed" if metadata.level_order else "sorted",
    )


def _to_level(member: Any, unit: str) -> Level:
    if isinstance(member, str):
        return member
    if unit != "number":
        return bool(member) if unit == "boolean" else format_date(member)
    return int(member) if float(member).is_integer() else round_single_precision(float(member))


def _reject_merged_non_answers(location: str, column: Column, request: ColumnRequest) -> None:
    """Refuse to count "Don't know" among the levels that are not the event."""
    name, options = column.name, request.parse_options
    event = column.levels[column.get_level_index(request.events[name])]
    for level in column.levels if column.kind == "category" and not options.is_real_column(name) else ():
        is_declared = level == event or casefold_name(str(level)) in options.get_real_tokens(name)
        if isinstance(level, str) and column.values is None and is_non_answer(level) and not is_declared:
            raise DataError(
                f"{location}: {level!r} would be counted as not {event!r}. If it means missing, use "
                f"{format_read_option('missing', f'{name}={level}')}. If it is a real answer, use "
                f"{format_read_option('real', f'{name}={level}')}."
            )


def _apply_event_level(column: Column, groups: list[list[Any]], event: Level) -> tuple[Column, list[list[Any]]]:
    index = column.get_level_index(event)
    if len(groups) == 1 or (len(groups), index) == (2, 1):
        return column, groups
    if len(groups) == 2:
        values = column.values and column.values[::-1]
        return replace(column, levels=column.levels[::-1], values=values), groups[::-1]
    level = column.levels[index]
    other_members = [member for group in groups[:index] + groups[index + 1 :] for member in group]
    binary = replace(column, kind="binary", levels=(f"not {level}", level), values=(0.0, 1.0))
    return binary, [other_members, groups[index]]
