"""Numbers that may be something else: codes, dates or missing values.

The profile selects the few columns in doubt, and only those are examined in one further pass.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.errors import DataError, format_list
from dagwright.tables.dataset import Array, add_summaries
from dagwright.tables.messages import format_read_option
from dagwright.tables.parsing.dates import DATE_ORDERS, format_compact_date, format_date, parse_compact_dates
from dagwright.tables.parsing.missing_codes import is_conventional_code, parse_codes
from dagwright.tables.parsing.raw_column import RawColumn, round_single_precision
from dagwright.tables.parsing.spellings import convert_to_text, format_number
from dagwright.tables.parsing.text import ZERO_PADDED
from dagwright.tables.schema.inference import MAX_NUMERIC_LEVELS, is_discrete, is_numeric, reject_malformed_numbers
from dagwright.tables.schema.profile import MAX_CLUSTERS, ColumnProfile, CompleteCases, TableProfile, profile_column
from dagwright.tables.schema.request import ColumnRequest
from dagwright.tables.schema.sentinels import count_extreme_values, find_sentinels

_PADDED_CODE_PATTERN = re.compile(r"0\d\.?\d")
_TRAILING_ZERO_PATTERN = re.compile(r"\d*\.\d+0")
_MIN_DATE_FRACTION = 0.8
"""The other values are then entry errors or missing-value codes. Of arbitrary numbers, under 1% are dates."""


def resolve_ambiguities(
    table_profile: TableProfile,
    request: ColumnRequest,
    origin: str | None,
    map_reduce: Callable[[Callable[[CompleteCases], "_Evidence"]], "_Evidence"],
) -> TableProfile:
    """Return the profile with codes as text and compact dates as dates. Raise if the user must decide."""
    source, profiles, cluster = origin or "The data", dict(table_profile.profiles), table_profile.cluster
    text_names, sentinel_names, date_names = (
        [
            name
            for name, profile in profiles.items()
            if profile.nonmissing_count and is_candidate(name, profile, request)
        ]
        for is_candidate in (_may_be_text, _may_have_sentinels, _may_be_compact_dates)
    )
    has_cluster_spellings = cluster is not None and cluster.has_spellings
    if not (text_names or sentinel_names or date_names or has_cluster_spellings):
        return table_profile
    for name in {*text_names, *sentinel_names}:
        reject_malformed_numbers(name, profiles[name], request)
    evidence = map_reduce(partial(_collect_evidence, text_names, sentinel_names, date_names, has_cluster_spellings))
    extreme_values = dict(evidence.extreme_values)
    for name, readings in evidence.date_readings.items():
        if order := _resolve_date_order(name, readings, request, source):
            extreme_values[name] = days = readings[order].extreme_days
            metadata = replace(profiles[name].metadata, unit="date", styles=frozenset())
            profiles[name] = replace(
                profiles[name],
                numbers=None,
                value_range=(min(days), max(days)),
                metadata=metadata,
                compact_date_order=order,
            )
    for name, text_profile in evidence.text_profiles.items():
        if not profiles[name].compact_date_order:
            profiles[name] = _resolve_text(name, profiles[name], text_profile, request, source)
    _reject_sentinels(extreme_values, profiles, request, source)
    if cluster and evidence.cluster and evidence.cluster.level_count > cluster.level_count:
        cluster = evidence.cluster
    return replace(table_profile, profiles=profiles, cluster=cluster)


def _may_be_text(name: str, profile: ColumnProfile, request: ColumnRequest) -> bool:
    if name in request.numeric or not profile.has_spellings or profile.metadata.unit != "number":
        return False
    is_padded = ZERO_PADDED in profile.metadata.styles and not request.parse_options.is_real_column(name)
    return is_padded or is_discrete(name, profile, request)


def _may_have_sentinels(name: str, profile: ColumnProfile, request: ColumnRequest) -> bool:
    """A code in a category is a level of its own, unless `events` merges it with the other levels."""
    if request.parse_options.is_real_column(name) or not (name in request.events or is_numeric(name, profile, request)):
        return False
    label_codes = profile.metadata.label_codes
    values = [*profile.value_range, *(label_codes[label] for label in profile.string_counts if label in label_codes)]
    values = [value for value in values if np.isfinite(value)]
    return bool(values) and any(
        is_conventional_code(value, profile.metadata.unit) for value in (min(values), max(values))
    )


def _may_be_compact_dates(name: str, profile: ColumnProfile, request: ColumnRequest) -> bool:
    high = profile.value_range[1]
    return (
        10**6 < high < 10**8
        and not (high % 1 or profile.string_counts or request.parse_options.is_real_column(name))
        and is_numeric(name, profile, request)
    )


@dataclass(frozen=True)
class _DateReading:
    """A column's numbers read as dates without separators, in one order of day, month and year."""

    date_count: int
    other_count: int
    extreme_days: Counter[float]
    min_other_value: float

    @classmethod
    def from_numbers(cls, numbers: Array, counts: Array | None, order: str) -> "_DateReading":
        days = parse_compact_dates(numbers, order)
        other_values = numbers[np.isnan(days) & ~np.isnan(numbers)]
        date_count = int(np.count_nonzero(~np.isnan(days)))
        return cls(date_count, other_values.size, count_extreme_values(days, counts), other_values.min(initial=np.inf))

    def __add__(self, other: "_DateReading") -> "_DateReading":
        return _DateReading(
            self.date_count + other.date_count,
            self.other_count + other.other_count,
            self.extreme_days + other.extreme_days,
            min(self.min_other_value, other.min_other_value),
        )


@dataclass(frozen=True)
class _Evidence:
    text_profiles: dict[str, ColumnProfile]
    extreme_values: dict[str, Counter[float]]
    date_readings: dict[str, dict[str, _DateReading]]
    cluster: ColumnProfile | None

    def __add__(self, other: "_Evidence") -> "_Evidence":
        return _Evidence(
            add_summaries(self.text_profiles, other.text_profiles),
            {name: counts + other.extreme_values[name] for name, counts in self.extreme_values.items()},
            add_summaries(self.date_readings, other.date_readings),
            add_summaries(self.cluster, other.cluster),
        )


def _collect_evidence(
    text_names: list[str], sentinel_names: list[str], date_names: list[str], has_cluster: bool, rows: CompleteCases
) -> _Evidence:
    def profile_text(raw_column: RawColumn) -> ColumnProfile:
        return replace(profile_column(convert_to_text(raw_column)), is_text=True)

    def read_dates(numbers: Array) -> dict[str, _DateReading]:
        return {order: _DateReading.from_numbers(numbers, rows.counts, order) for order in DATE_ORDERS}

    return _Evidence(
        {name: profile_text(rows.columns[name]) for name in text_names},
        {name: count_extreme_values(rows.columns[name].to_coded_floats(), rows.counts) for name in sentinel_names},
        {name: read_dates(rows.columns[name].to_floats()) for name in date_names},
        replace(profile_text(rows.cluster), max_levels=MAX_CLUSTERS) if rows.cluster and has_cluster else None,
    )


def _resolve_date_order(
    name: str, readings: Mapping[str, _DateReading], request: ColumnRequest, source: str
) -> str | None:
    """Return the order of day, month and year in the column's numbers, or None if they are not dates."""
    best = min(readings.values(), key=lambda reading: reading.other_count)
    if len(best.extreme_days) < 3 or best.date_count < _MIN_DATE_FRACTION * (best.date_count + best.other_count):
        return None
    orders = [order for order, reading in readings.items() if reading.other_count == best.other_count]
    location, real_option = f"{source}, column {name!r}", format_read_option("real", name)
    if not (order := request.parse_options.dates) or (order not in orders and len(orders) > 1):
        example = format_compact_date(max(best.extreme_days), orders[0])
        options = " or ".join(format_read_option("dates", order) for order in orders)
        raise DataError(
            f"{location}: values such as {example} could be dates written without separators, which as numbers "
            f"do not measure time. If they are dates, use {options}. If they are numbers, use {real_option}."
        )
    if best.other_count:
        value = format_number(best.min_other_value)
        raise DataError(
            f"{location}: {value} is not a date, though {best.date_count:,} other cells are. Correct it, or declare it "
            f"missing with {format_read_option('missing', f'{name}={value}')}. If all are numbers, use {real_option}."
        )
    return order if order in orders else orders[0]  # The option may be meant for another column.


def _resolve_text(
    name: str, profile: ColumnProfile, text_profile: ColumnProfile, request: ColumnRequest, source: str
) -> ColumnProfile:
    """Return `text_profile`, unless the numbers name the same levels without loss."""
    texts = text_profile.metadata.text_numbers
    if is_numeric(name, profile, request) and text_profile.level_count > MAX_NUMERIC_LEVELS:
        raise DataError(
            f"{source}, column {name!r} is written with leading zeros, as codes are, and has "
            f"{text_profile.level_count:,} distinct values. If it holds codes, write C({name}). "
            f"If it is a quantity, use {format_read_option('real', name)}."
        )
    has_varying_precision = len({len(text.partition(".")[2]) for text in texts}) > 1
    is_lossy = (
        text_profile.level_count > profile.level_count
        or any(map(_PADDED_CODE_PATTERN.match, texts))
        or (has_varying_precision and any(map(_TRAILING_ZERO_PATTERN.fullmatch, texts)))
    )
    return text_profile if is_lossy else profile


def _reject_sentinels(
    extreme_values: Mapping[str, Mapping[float, int]],
    profiles: Mapping[str, ColumnProfile],
    request: ColumnRequest,
    source: str,
) -> None:
    """Name the codes of all columns in one error, so that one correction suffices."""
    findings = list(_generate_sentinel_findings(extreme_values, profiles, request))
    if findings:
        descriptions, declarations = (list(items) for items in zip(*findings, strict=True))
        codes = [code for column_codes in declarations for code in column_codes]
        value, subject = (codes[0], "it") if len(codes) == 1 else (codes, "they")
        raise DataError(
            f"{source}: {'; '.join(descriptions)}. Such a value is often a missing-value code, which would bias the "
            f"result. If {subject} {'means' if len(codes) == 1 else 'mean'} missing, use "
            f"{format_read_option('missing', value)}. If {subject} {'is' if len(codes) == 1 else 'are'} real, use "
            f"{format_read_option('real', value)}."
        )


def _generate_sentinel_findings(
    extreme_values: Mapping[str, Mapping[float, int]], profiles: Mapping[str, ColumnProfile], request: ColumnRequest
) -> Iterator[tuple[str, list[str]]]:
    """Yield a description and the `name=code` declarations for each column with sentinels."""
    for name, frequencies in extreme_values.items():
        profile, real_tokens = profiles[name], request.parse_options.get_real_tokens(name)
        if profile.is_text and name not in request.events:
            continue
        real_values = parse_codes(real_tokens, profile.metadata.unit)
        sentinels = find_sentinels(frequencies, profile.metadata.unit, real_values)
        if sentinels := [value for value in sentinels if _format_code(value, profile) not in real_tokens]:
            codes = list(dict.fromkeys(_format_code(value, profile) for value in sentinels))
            count = sum(frequencies[value] for value in sentinels)
            yield (
                f"column {name!r} holds {format_list(codes)} in {count:,} {'row' if count == 1 else 'rows'}, "
                "detached from its other values",
                [f"{name}={code}" for code in codes],
            )


def _format_code(value: float, profile: ColumnProfile) -> str:
    if profile.compact_date_order:
        return format_compact_date(value, profile.compact_date_order)
    return format_date(value // 1) if profile.metadata.unit == "date" else format_number(round_single_precision(value))
