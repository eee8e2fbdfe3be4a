"""Discrete-time hazard models: a nonparametric baseline in each stratum, times the covariates' relative odds.

The relative odds come from the default model, fitted to one row for each person and period of follow-up, so that they
can change with time. The baseline is Mantel and Haenszel's estimator, which without covariates is the observed hazard.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from dagwright.effects.estimators.survival.timeline import accumulate_steps, interpolate_steps, sum_by_step
from dagwright.effects.nuisance.models import UNDERSMOOTHING
from dagwright.formula.tree import Formula
from dagwright.models.design.binding import bind_formula
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.design import Design, Prior
from dagwright.models.families.glm import LOGIT, POISSON
from dagwright.models.fitting.fitted_model import FittedGLM
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.selection.bases import ScoreBasis
from dagwright.models.selection.default_design import ModelRequest, build_weak_penalties
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array, Block, InMemoryDataset

MAX_PERIOD_COUNT = 3
_EVENTS_PER_PERIOD = 50
_MIN_MODELLED_EVENTS = 10
"""With fewer events, a hazard depends on the stratum alone."""
_MAX_ODDS = 1e12
_PERIOD, _EVENT = "period of follow-up", "\0event"


@dataclass(frozen=True, eq=False)
class CountingProcess:
    """Each row survives the steps from position `starts` to `stops`, and then has an event if `is_event`."""

    starts: Array
    stops: Array
    is_event: Array


@dataclass(frozen=True, kw_only=True)
class HazardRequest:
    name: str
    strata: CrossClassification
    exposures: tuple[str, ...]
    covariates: tuple[str, ...]
    """Empty if the hazard depends on `strata` alone."""
    scores: Sequence[ScoreBasis] = ()
    formula: Formula | None = None
    flexible: bool = True


@dataclass(frozen=True, eq=False, kw_only=True)
class HazardModel:
    strata: CrossClassification
    baseline_odds: Array
    """Of shape (step_count, stratum_count)."""
    period_bounds: Array
    """The first step of each period, and then the number of steps."""
    fit: FittedGLM | None = None
    description: str = "nonparametric"

    def get_strata(self, block: Block, intervention: Intervention) -> Array:
        return self.strata.compute_codes({**block.values, **intervention}, block.size)

    def predict_relative_odds(self, block: Block, intervention: Intervention) -> Array:
        """Return an array of shape (period_count, row_count)."""
        if self.fit is None:
            return np.ones((len(self.period_bounds) - 1, block.size))
        context = BlockContext(Block(block.size, {**block.values, _PERIOD: np.zeros(block.size, np.intp)}))
        periods = range(len(self.period_bounds) - 1)
        return np.array([self.fit.predict_mean(context, {**intervention, _PERIOD: k}).value for k in periods])

    def predict_odds(self, block: Block, intervention: Intervention) -> Array:
        """Return the odds of the event against survival, with shape (step_count, row_count)."""
        odds = self.baseline_odds.take(self.get_strata(block, intervention), axis=1)
        if self.fit:
            for period, relative_odds in enumerate(self.predict_relative_odds(block, intervention)):
                odds[self.period_bounds[period] : self.period_bounds[period + 1]] *= relative_odds
        return odds


def fit_hazard_model(
    rows: InMemoryDataset, process: CountingProcess, step_count: int, request: HazardRequest
) -> tuple[HazardModel, Array | float]:
    """Return the model, and each row's leverage in it."""
    block, strata = rows.block, request.strata
    codes, shape = strata.compute_codes(block.values, block.size), (step_count, strata.cell_count)
    weights = np.ones(block.size) if block.total_weight is None else block.total_weight
    events = sum_by_step(process.stops, weights * process.is_event, codes, shape)
    is_observed_event = process.is_event & (process.stops < step_count)
    event_count = is_observed_event.sum() if block.counts is None else is_observed_event @ block.counts
    period_count = int(np.clip(event_count // _EVENTS_PER_PERIOD, 1, MAX_PERIOD_COUNT))
    if not (request.flexible and request.covariates) or request.formula:
        period_count = 1
    totals = events.sum(axis=1).cumsum()
    boundaries = np.searchsorted(totals, totals[-1] * (np.arange(1, period_count) + np.pi * 1e-6) / period_count) + 1
    bounds = np.unique([0, *boundaries[totals[boundaries - 1] < totals[-1]], step_count])

    def fit_baseline(model: HazardModel) -> HazardModel:
        survivors = np.zeros(shape)
        for first, last, relative_odds in zip(bounds, bounds[1:], model.predict_relative_odds(block, {}), strict=False):
            entries, exits = (
                sum_by_step(each, weights * relative_odds, codes, (step_count + 1, shape[1]))[::-1].cumsum(axis=0)
                for each in (process.starts, process.stops)
            )
            survivors[first:last] = (exits - entries)[::-1][first + 1 : last + 1]
        odds = events / np.maximum(survivors, events / _MAX_ODDS + 1e-300)
        return replace(model, baseline_odds=odds)

    model = fit_baseline(HazardModel(strata=strata, baseline_odds=events, period_bounds=bounds))
    if not request.covariates or (event_count < _MIN_MODELLED_EVENTS and not request.formula):
        return model, 0.0
    periods, row_indices = _split_into_periods(rows, process, model, (*request.exposures, *request.covariates))
    design, terms = _select_design(periods, request)
    period_indices = periods.block.values[_PERIOD]
    first, last = bounds[period_indices], bounds[period_indices + 1]
    for _ in range(2):  # Alternate between the coefficients and the baseline.
        # Where all have the event, the step says nothing about relative odds.
        cumulative = accumulate_steps(np.where(model.baseline_odds < _MAX_ODDS / 2, model.baseline_odds, 0))
        lower, upper = (
            interpolate_steps(cumulative, codes[row_indices], each[row_indices].clip(first, last))
            for each in (process.starts, process.stops)
        )
        values = {**periods.block.values, "\0offset": np.log(np.maximum(upper - lower, 1e-12))}
        periods = replace(periods, block=replace(periods.block, values=values))
        response, offset = itemgetter(_EVENT), itemgetter("\0offset")
        fit = fit_glm(periods, design, POISSON, response, name=request.name, offset=offset, allow_separation=True)
        model = fit_baseline(replace(model, fit=replace(fit, offset=None), description=terms))
    chunks = periods.block.split_rows(design.block_row_count)
    leverage = np.concatenate([fit.compute_leverage(BlockContext(chunk)) + np.zeros(chunk.size) for chunk in chunks])
    return model, np.bincount(row_indices, leverage, block.size)


def _split_into_periods(
    rows: InMemoryDataset, process: CountingProcess, model: HazardModel, names: Sequence[str]
) -> tuple[InMemoryDataset, Array]:
    """Return a row for each period in which a row of `rows` is at risk, and the index of that row."""
    bounds, names = model.period_bounds, (*names, *model.strata.names)
    first, last = bounds[:-1, None], bounds[1:, None]
    events = process.is_event * ((last - process.stops).clip(0, 1) - (first - process.stops).clip(0, 1))
    strata = model.strata.compute_codes(rows.block.values, rows.size)
    is_informative = np.add.reduceat(model.baseline_odds * (model.baseline_odds < _MAX_ODDS / 2), bounds[:-1]) > 0
    is_at_risk = (process.stops.clip(first, last) > process.starts.clip(first, last)) | (events > 0)
    period_indices, row_indices = np.nonzero(is_at_risk & is_informative[:, strata])
    block = replace(rows.block, values={name: rows.block.values[name] for name in names}).take(row_indices)
    block = replace(
        block, values={**block.values, _PERIOD: period_indices, _EVENT: events[period_indices, row_indices]}
    )
    levels = tuple(range(1, len(bounds)))
    columns = {name: rows.columns[name] for name in names} | {_EVENT: Column(name=_EVENT, kind="number", high=1.0)}
    columns[_PERIOD] = Column(name=_PERIOD, kind="binary" if len(levels) == 2 else "category", levels=levels)
    n = block.size if block.counts is None else int(block.counts.sum())
    return replace(rows, block=block, columns=columns, size=block.size, n=n), row_indices


def _select_design(periods: InMemoryDataset, request: HazardRequest) -> tuple[Design, str]:
    """Terms are selected for the odds of an event within a period, which are close to its relative odds in a step."""
    if request.formula:
        design, terms = bind_formula(request.formula, periods), request.formula.text
    else:
        model_request = ModelRequest(
            response=itemgetter(_EVENT),
            family=LOGIT,
            scores=request.scores,
            controls=request.covariates,
            exposures=(*request.exposures, *[_PERIOD] * (len(periods.columns[_PERIOD].levels) > 1)),
            modifiers=tuple(name for name in request.strata.names if name in request.covariates),
        )
        if request.flexible:
            selection = model_request.select_terms(periods)
            return selection.build_design(periods, UNDERSMOOTHING), selection.describe_terms(periods)
        design, terms = model_request.build_plain_design(periods), "main effects"
    units = BlockContext(periods.block).sum_weighted(1.0) / periods.n
    return replace(design, prior=Prior(build_weak_penalties(periods, design.terms, units), units)), terms
