"""Refuse the ways of recording follow-up that would bias the risks with no other sign."""

import re

import numpy as np

from dagwright.effects.estimators.survival.timeline import CENSORED, StatusCoding
from dagwright.effects.nuisance.positivity import MAX_VIOLATION_FRACTION
from dagwright.effects.specification.follow_up import FollowUp, to_snake_case
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import DataError
from dagwright.spelling import format_option
from dagwright.tables.columns import find_level
from dagwright.tables.dataset import Array, InMemoryDataset

_MIN_Z_SCORE = 4
_CENSORING_INDICATOR_NAME = r"(?:.+_)?(?:is)?(?:censored|cnsr|alive|survived)(?:_.+|\d+)?"
_AMBIGUOUS_INDICATOR_NAME = r"(?:.+_)?cens(?:or|oring)?(?:_.+|\d+)?"
"""Such a column is 1 for the event in some studies, and for censoring in others."""


def reject_selective_missingness(query: EffectQuery, time: str) -> None:
    """Raise if the status predicts a missing `time`, or `time` a missing status. Either is selection on the outcome."""
    status, names = query.outcome, [query.outcome, time]
    dataset = query.get_source_query().load_rows(names, categorical=[status], numeric=[time], incomplete=names)
    rows = dataset.load_into_memory("A time-to-event analysis")
    column, statuses, times = rows.columns[status], rows.block.values[status], rows.block.values[time]
    counts = np.ones(rows.size) if rows.block.counts is None else rows.block.counts
    has_status, has_time = statuses >= 0, ~np.isnan(times)
    alternative = f"To leave those rows out all the same, give {format_option('missing_data', 'complete-case')}."
    for index in range(len(column.levels)):
        if _is_associated(~has_time, statuses == index, counts * has_status):
            raise DataError(
                f"{time} is missing in {counts @ (~has_time & (statuses == index)):,.0f} of the "
                f"{counts @ (statuses == index):,.0f} observations with {status} = {column.format_level(index)}, far "
                "more often than in the others, so leaving them out would bias the risks. Give everyone a time: that "
                f"of the event, or else of the last contact. {alternative}"
            )
    is_late = times > np.median(times[has_time])
    is_selective = any(_is_associated(~has_status, group, counts * has_time) for group in (is_late, ~is_late))
    if (count := counts @ (has_time & ~has_status)) and (is_selective or len(column.levels) == 1):
        raise DataError(
            f"{status} is missing in {count:,.0f} observation(s) that have a value of {time}, and not at random. If "
            f"they had no event by that time, code them as censored: leaving them out would bias the risks. "
            f"{alternative}"
        )


def reject_doubtful_coding(rows: InMemoryDataset, follow_up: FollowUp, coding: StatusCoding, node: str) -> None:
    """Raise if the status is named as an indicator of censoring, or if the censored observations have no follow-up."""
    block, column, is_censored = rows.block, coding.column, coding.get_causes(rows.block) == CENSORED
    if not is_censored.any():
        return
    durations = block.values[follow_up.time] - (block.values[follow_up.entry] if follow_up.entry else 0)
    if is_censored.mean() > MAX_VIOLATION_FRACTION and not durations[is_censored].any():
        raise DataError(
            f"Every censored observation has no follow-up in {follow_up.time}, so the risks would describe only those "
            "with an event. Give each the time of its last contact."
        )
    if coding.is_declared or len(column.levels) != 2 or find_level(0, column.levels, column.values) is None:
        return
    name, is_later = to_snake_case(column.name), durations[~is_censored].mean() > durations[is_censored].mean()
    if re.fullmatch(_CENSORING_INDICATOR_NAME, name) or (is_later and re.fullmatch(_AMBIGUOUS_INDICATOR_NAME, name)):
        default, other = (column.format_level(coding.causes.index(cause)) for cause in sorted(coding.causes))
        raise DataError(
            f"{column.name} = {other} would be read as the event, but its name suggests censoring. In the diagram, add "
            f'censored="{other}" to {node} if that level is censored, or censored="{default}" if it is the event.'
        )


def _is_associated(is_missing: Array, in_group: Array, counts: Array) -> bool:
    """Whether the missing fraction is higher in the group than outside it, both materially and significantly."""
    sizes = np.bincount(in_group, counts, 2)
    if not sizes.all():
        return False
    outside, inside = np.bincount(in_group, counts * is_missing, 2) / sizes
    pooled = counts @ is_missing / sizes.sum()
    standard_error = np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    return bool(inside - outside > max(MAX_VIOLATION_FRACTION, _MIN_Z_SCORE * standard_error))
