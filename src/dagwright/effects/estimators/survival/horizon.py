"""The horizons that the follow-up supports, judged from the times alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dagwright.effects.estimators.survival.timeline import CENSORED, EVENT, StatusCoding
from dagwright.effects.nuisance.positivity import MAX_VIOLATION_FRACTION
from dagwright.effects.specification.follow_up import FollowUp
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError, NoOverlapError
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, InMemoryDataset

DEFAULT_AT_RISK_FRACTIONS = (0.25, 0.5, 0.75)
"""The default horizon is the last time at which each arm keeps the first of these fractions of its largest risk set.
The others apply if some covariate values have almost no follow-up that long."""
_MIN_FOLLOWED_FRACTION = 0.1
_FEW_AT_RISK = 10


@dataclass(frozen=True, eq=False)
class LifeTable:
    """The observation counts of one stratum, at each of its distinct exit times."""

    label: str
    times: Array
    at_risk: Array
    survival: Array
    """The Kaplan-Meier probability of no event of any cause, just after each time."""
    entries: Array
    entry_totals: Array
    exit_totals: Array

    @classmethod
    def from_times(cls, label: str, entries: Array, exits: Array, has_event: Array, counts: Array) -> "LifeTable":
        times, inverse = np.unique(exits, return_inverse=True)
        order = np.argsort(entries)
        entry_totals, exit_totals = (np.append(0, c.cumsum()) for c in (counts[order], np.bincount(inverse, counts)))
        at_risk = entry_totals[np.searchsorted(entries[order], times)] - exit_totals[:-1]
        survival = np.cumprod(1 - np.bincount(inverse, counts * has_event) / at_risk)
        return cls(label, times, at_risk, survival, entries[order], entry_totals, exit_totals)

    def count_at_risk(self, times: Array | float) -> Array:
        entered = self.entry_totals[np.searchsorted(self.entries, times)]
        return np.asarray(entered - self.exit_totals[np.searchsorted(self.times, times)])

    def find_last_supported_time(self) -> float:
        """Support ends when censoring has left few of the survivors, and one more event would move the risk far."""
        survival = np.append(1, self.survival[:-1])
        is_followed = self.at_risk >= _MIN_FOLLOWED_FRACTION * self.at_risk.max() * survival
        last_index = np.flatnonzero(is_followed | (survival <= MAX_VIOLATION_FRACTION * self.at_risk))[-1]
        return np.inf if self.survival[last_index] <= 0 else float(self.times[last_index])


@dataclass(frozen=True, eq=False)
class FollowUpSupport:
    follow_up: FollowUp
    arms: list[LifeTable]
    cells: list[LifeTable]
    """Each arm within each group of `by`, or else the same as `arms`."""
    pooled: LifeTable
    first_event_time: float

    @classmethod
    def from_rows(
        cls, rows: InMemoryDataset, spec: EstimationSpec, follow_up: FollowUp, coding: StatusCoding
    ) -> "FollowUpSupport":
        block, estimand, causes = rows.block, spec.estimand, coding.get_causes(rows.block)
        exits, counts = block.values[follow_up.time], np.ones(rows.size) if block.counts is None else block.counts
        entries = block.values[follow_up.entry] if follow_up.entry else np.full(rows.size, -np.inf)
        names = [name for name in estimand.intervened_columns if rows.columns[name].kind != "number"]

        def build_table(label: str, mask: Array) -> LifeTable:
            if not mask.any():
                raise NoOverlapError(f"No observation{label} is followed up, so positivity is violated there.")
            return LifeTable.from_times(label, entries[mask], exits[mask], causes[mask] != CENSORED, counts[mask])

        def build_tables(group: list[str]) -> list[LifeTable]:
            strata = CrossClassification.from_dataset(rows, [*names, *group])
            codes = strata.compute_codes(block.values, rows.size)
            groups = [{group[0]: k} for k in np.unique(block.values[group[0]])] if group else [{}]
            cells = [int(strata.compute_codes({**a.intervention, **g}, 1)[0]) for a in estimand.arms for g in groups]
            return [build_table(f" with {strata.describe_cell(c)}" * bool(strata.names), codes == c) for c in cells]

        arms, pooled = build_tables([]), build_table("", np.ones(rows.size, bool))
        cells = build_tables([estimand.group]) if estimand.group else arms
        return cls(follow_up, arms, cells, pooled, float(exits[causes == EVENT].min(initial=np.inf)))

    def generate_default_horizons(self) -> Iterator[float]:
        """Yield horizons from the longest to the shortest."""
        limit, horizons = min(table.find_last_supported_time() for table in self.cells), set()
        for fraction in DEFAULT_AT_RISK_FRACTIONS:
            times = (table.times[table.at_risk >= fraction * table.at_risk.max()][-1] for table in self.arms)
            horizons.add(max(float(min(limit, *times)), self.first_event_time))
        yield from sorted(horizons, reverse=True)

    def check_horizon(self, horizon: float) -> list[str]:
        """Raise unless every stratum is followed from the start to `horizon`. Return notes on thin follow-up."""
        time, option = self.follow_up.time, format_option("horizon")
        if horizon < self.first_event_time:
            raise DataError(
                f"No event occurs by {time} = {horizon:g}; the first is at {self.first_event_time:g}. Give a later "
                f"{option}, in the units of {time}."
            )
        shortest = min(self.cells, key=LifeTable.find_last_supported_time)
        if horizon > (limit := min(shortest.find_last_supported_time(), self.pooled.times[-1])):
            count = shortest.count_at_risk(horizon)
            raise NoOverlapError(
                f"The follow-up does not support a horizon of {time} = {horizon:g}: {count:,.0f} observation(s)"
                f"{shortest.label} are still at risk then. Give {option} at most {limit:g}, in the units of {time}."
            )
        notes = [note for table in self.cells if self.follow_up.entry for note in self._check_entry(table, horizon)]
        thinnest = min(self.arms, key=lambda table: float(table.count_at_risk(horizon)))
        if (count := thinnest.count_at_risk(horizon)) < _FEW_AT_RISK:
            notes.append(f"Only {count:,.0f} observation(s){thinnest.label} are still at risk at the horizon.")
        return notes

    def _check_entry(self, table: LifeTable, horizon: float) -> list[str]:
        """Delayed entry can leave a stratum unobserved, or nearly so, while events occur."""
        time, entry, pooled = self.follow_up.time, self.follow_up.entry, self.pooled
        remedy = (
            f"Start the clock later: raise {entry} to at least a time at which every group is at risk, and drop those "
            "who left before it."
        )
        extinction = table.times[table.survival <= 0].min(initial=np.inf)
        if extinction < min(horizon, table.times[-1]):
            raise NoOverlapError(
                f"The few observations{table.label} at risk by {time} = {extinction:g} all have an event, so the risk "
                f"would be 1 whatever happens to later entrants. {remedy}"
            )
        is_gap = (table.count_at_risk(pooled.times) == 0) & (pooled.times <= min(horizon, extinction))
        risks = -np.diff(pooled.survival, prepend=1)
        if not (gap_times := pooled.times[is_gap & (risks > 0)]).size:
            return []
        gap = f"No observation{table.label} is at risk at {len(gap_times):,} event time(s)"
        gap += f", from {time} = {gap_times[0]:g} to {gap_times[-1]:g}"
        if risks[is_gap].sum() > MAX_VIOLATION_FRACTION:
            raise NoOverlapError(f"{gap}, so their risk in that period is unknown. {remedy}")
        return [f"{gap}. Their hazard there is taken as 0."]
