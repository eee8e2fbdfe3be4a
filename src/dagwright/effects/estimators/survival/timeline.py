"""Follow-up in discrete time: the status coding, and each row's position on a grid of event times."""

from dataclasses import dataclass

import numpy as np

from dagwright.effects.specification.follow_up import FollowUp
from dagwright.errors import DataError, format_list
from dagwright.spelling import format_option
from dagwright.tables.columns import Column, Level, find_level
from dagwright.tables.dataset import Array, Block

CENSORED, EVENT, COMPETING = range(3)
MAX_STEP_COUNT = 48
"""With covariates, event times are grouped into at most this many steps. Curves are reported at their ends."""
_MAX_EXACT_STEPS = 2**15
"""Grouping more event times than this changes a Kaplan-Meier risk in about the eighth digit."""
_CENSORED_LABELS = (0, False, "censored", "censor", "alive")


@dataclass(frozen=True)
class StatusCoding:
    column: Column
    causes: tuple[int, ...]
    """For each level: `CENSORED`, `EVENT` or `COMPETING`."""
    is_declared: bool
    """Whether the user named the censored level or the event."""

    @classmethod
    def from_column(cls, column: Column, censored: str | None, event: Level | None) -> "StatusCoding":
        indices = set(range(len(column.levels)))
        event_index = None if event is None else column.get_level_index(event)
        if censored is None or censored.strip() == "0":
            matches = (find_level(label, column.levels, column.values) for label in _CENSORED_LABELS)
            censored_indices = {index for index in matches if index is not None}
            if censored is None and len(indices) == 2 and event_index is not None:
                censored_indices = indices - {event_index}
        else:
            is_one_level = find_level(censored, column.levels, column.values) is not None
            censored_indices = set(map(column.get_level_index, [censored] if is_one_level else censored.split(",")))
        if censored is None and not censored_indices and len(indices) > 1:
            raise DataError(
                f"{column.name} has the levels {column.format_levels()}, and none is 0, false or no. In the diagram, "
                'name the level that means censored, with censored="...". If none does, write censored="0".'
            )
        if event_index in censored_indices:
            raise DataError(f"{format_option('event', event)} is the censored level of {column.name}. Name another.")
        if not (event_indices := sorted(indices - censored_indices)):
            raise DataError(f"Every observation of {column.name} is censored, so there is no event to analyse.")
        if event_index is None and event_indices[1:]:
            raise DataError(
                f"{column.name} has several events ({format_list(map(column.format_level, event_indices))}). Name one "
                f"with {format_option('event')}; the others compete with it."
            )
        event_index = event_indices[0] if event_index is None else event_index
        causes = (CENSORED if i in censored_indices else EVENT if i == event_index else COMPETING for i in indices)
        return cls(column, tuple(causes), censored is not None or event is not None)

    def get_levels(self, cause: int) -> tuple[Level, ...]:
        return tuple(level for level, each in zip(self.column.levels, self.causes, strict=True) if each == cause)

    def get_causes(self, block: Block) -> Array:
        return np.array(self.causes)[block.values[self.column.name]]


@dataclass(frozen=True, eq=False)
class Spells:
    """Each row is at risk from position `starts` to `stops`. Step k covers the positions from k to k + 1.

    A time between the events of a step has a fractional position: the share of those events that it has outlasted.
    """

    starts: Array
    stops: Array
    causes: Array
    """An event is in the step that ends at `stops`. A row that outlasts the horizon is `CENSORED` at the last stop."""


@dataclass(frozen=True, eq=False)
class TimeGrid:
    follow_up: FollowUp
    coding: StatusCoding
    horizon: float
    event_times: Array
    """The distinct times of events of any cause, up to the horizon."""
    event_positions: Array
    """0, and then the position just after each of `event_times`."""
    step_ends: Array
    step_means: Array
    """The mean time of the events in each step."""
    reported_steps: Array

    @classmethod
    def from_block(
        cls, block: Block, follow_up: FollowUp, coding: StatusCoding, horizon: float, *, is_exact: bool
    ) -> "TimeGrid":
        """If `is_exact`, each event time is a step. Otherwise steps are short both in time and in events."""
        times = block.values[follow_up.time]
        is_event = (coding.get_causes(block) != CENSORED) & (times <= horizon)
        event_times, inverse = np.unique(times[is_event], return_inverse=True)
        weights = np.bincount(inverse, None if block.total_weight is None else block.total_weight[is_event])
        totals, indices = np.cumsum(weights), np.arange(len(event_times))
        if len(event_times) > MAX_STEP_COUNT:
            # Irrational offsets keep a boundary off an event, where rounding would decide its side.
            fractions = (np.arange(1, MAX_STEP_COUNT // 2) + np.pi * 1e-6) / (MAX_STEP_COUNT // 2)
            by_count = np.searchsorted(totals, fractions * totals[-1])
            by_time = np.searchsorted(event_times, event_times[0] + fractions * np.ptp(event_times)) - 1
            indices = np.unique([*by_count, *by_time, len(event_times) - 1])
        last_indices = indices
        if is_exact:
            last_indices = np.union1d(indices, np.arange(0, len(event_times), -(-len(event_times) // _MAX_EXACT_STEPS)))
        step_totals = np.append(0, totals[last_indices])
        return cls(
            follow_up=follow_up,
            coding=coding,
            horizon=horizon,
            event_times=event_times,
            event_positions=np.interp(np.append(0, totals), step_totals, np.arange(len(step_totals))),
            step_ends=event_times[last_indices],
            step_means=np.add.reduceat(weights * event_times, np.append(0, last_indices[:-1] + 1))
            / np.diff(step_totals),
            reported_steps=np.searchsorted(last_indices, indices),
        )

    @property
    def step_count(self) -> int:
        return len(self.step_ends)

    def locate_rows(self, block: Block) -> Spells:
        def locate_times(name: str) -> Array:
            return np.asarray(self.event_positions[np.searchsorted(self.event_times, block.values[name], "right")])

        times, entry = block.values[self.follow_up.time], self.follow_up.entry
        causes = self.coding.get_causes(block) * (times <= self.horizon)
        stops = np.where(causes, np.searchsorted(self.step_ends, times) + 1, locate_times(self.follow_up.time))
        return Spells(locate_times(entry) if entry else np.zeros(block.size), stops, causes)


def interpolate_steps(cumulative: Array, columns: Array, positions: Array) -> Array:
    """Evaluate each row's column of `cumulative`, which has a value at each whole position, at the row's position."""
    steps = np.clip(positions.astype(np.intp), 0, len(cumulative) - 2)
    before = cumulative[steps, columns]
    return np.asarray(before + (positions - steps) * (cumulative[steps + 1, columns] - before))


def accumulate_steps(increments: Array) -> Array:
    """Return the sums of `increments` before each whole position, from 0 to the number of steps."""
    cumulative = np.zeros((len(increments) + 1, *increments.shape[1:]))
    np.cumsum(increments, axis=0, out=cumulative[1:])
    return cumulative


def sum_by_step(positions: Array, weights: Array, strata: Array, shape: tuple[int, int]) -> Array:
    """Sum `weights` by step and stratum. A fractional position is shared between its two nearest whole ones."""
    steps = positions.astype(np.intp)
    cells, later_weights, size = steps * shape[1] + strata, weights * (positions - steps), (shape[0] + 2) * shape[1]
    sums = np.bincount(cells, weights - later_weights, size) + np.bincount(cells + shape[1], later_weights, size)
    return sums.reshape(-1, shape[1])[: shape[0]]
