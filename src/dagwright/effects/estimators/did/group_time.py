"""Enumerate the comparisons of a panel: each adoption cohort in each period, against its base period."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dagwright.effects.estimators.did.comparison import ComparisonModel, GroupTimeFit
from dagwright.effects.estimators.did.covariates import Covariates
from dagwright.effects.estimators.did.panel import Panel
from dagwright.tables.dataset import Array


@dataclass(frozen=True, eq=False)
class Cohort:
    """The units that are first seen treated in `start`, and last have an untreated outcome in `base`."""

    start: int
    base: int
    is_dated: bool
    """Whether they are seen untreated just before `start`, so that their event times are known."""
    units: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    cohort: Cohort
    period: int
    treated_weight: float
    """The weight of the cohort's observations in `period`, with any that `model` leaves out."""
    has_comparison_units: bool
    model: ComparisonModel | None
    fit: GroupTimeFit | None
    """Both are None if no treated unit has a comparable untreated one."""


def find_cohorts(panel: Panel) -> list[Cohort]:
    period_count = panel.shape[0]
    indices = np.arange(period_count, dtype=np.int16)[:, None]
    bases = (((panel.cell_weights > 0) & (indices < panel.first_treated)) * (indices + 1)).max(axis=0) - 1
    adopters = np.flatnonzero((panel.first_treated < period_count) & (bases >= 0))
    is_dated = panel.last_untreated == panel.first_treated - 1
    keys = ((panel.first_treated * period_count + bases) * 2 + is_dated)[adopters]
    order = np.argsort(keys, kind="stable")
    groups = np.split(adopters[order], np.flatnonzero(np.diff(keys[order])) + 1) if adopters.size else []
    return [Cohort(int(panel.first_treated[u[0]]), int(bases[u[0]]), bool(is_dated[u[0]]), u) for u in groups]


def generate_comparisons(
    panel: Panel, cohort: Cohort, outcomes: Array, covariates: Covariates, uses_never_treated: bool
) -> Iterator[Comparison]:
    """Compare the units that are observed both in a period and in the base period, weighted as in the former."""
    period_count, starts, base = panel.shape[0], panel.first_treated, cohort.base
    is_candidate = (panel.cell_weights[base] > 0) & (starts != cohort.start) & (starts > base)
    candidates = np.flatnonzero(is_candidate & (starts == period_count) if uses_never_treated else is_candidate)
    units = np.concatenate([cohort.units, candidates])
    last_periods = np.append(np.full(len(cohort.units), period_count), starts[candidates] - 1)
    model, previous_weights, base_outcomes = None, None, None
    for period in (*range(base if cohort.is_dated else 0), *range(cohort.start, period_count)):
        weights = panel.cell_weights[period].take(units) * (last_periods >= period)
        if not (treated_count := np.count_nonzero(weights[: len(cohort.units)])):
            continue
        has_comparison_units = bool(weights[len(cohort.units) :].any())
        if covariates.cell_columns or previous_weights is None or not np.array_equal(weights, previous_weights):
            model, previous_weights, indices = None, weights, np.flatnonzero(weights)
            if has_comparison_units:
                design = covariates.build_design(units[indices], base, period)
                model = ComparisonModel.from_units(units[indices], weights[indices], int(treated_count), design)
            base_outcomes = model and outcomes[base].take(model.units)
        yield Comparison(
            cohort=cohort,
            period=period,
            treated_weight=float(weights[: len(cohort.units)].sum()),
            has_comparison_units=has_comparison_units,
            model=model,
            fit=model.compare_changes(outcomes[period].take(model.units) - base_outcomes) if model else None,
        )
