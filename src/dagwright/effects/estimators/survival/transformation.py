"""The doubly robust transformation of a censored outcome (Rubin and van der Laan 2007).

A row's transformed risk is its predicted risk plus its martingale residuals, each weighted by its effect on that risk
and by the inverse probability of being under observation. Its conditional mean is the true risk if either the event
hazards or the censoring and entry hazards are right.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dagwright.effects.estimators.survival.hazards import CountingProcess, HazardModel, HazardRequest, fit_hazard_model
from dagwright.effects.estimators.survival.timeline import (
    CENSORED,
    COMPETING,
    EVENT,
    Spells,
    TimeGrid,
    accumulate_steps,
    interpolate_steps,
)
from dagwright.effects.nuisance.positivity import MIN_RELATIVE_PROPENSITY
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.tables.dataset import Array, Block, InMemoryDataset

RISK, RESTRICTED_MEAN = -2, -1
_CHUNK_ROW_COUNT = 8_192
"""This bounds the arrays that have a value for each step and row."""
_MIN_PROBABILITY = 1e-9


class Prediction(NamedTuple):
    """Arrays of shape (step_count, column_count). Without covariates the columns are strata, and otherwise rows."""

    event_hazards: Array
    total_hazards: Array
    survival: Array
    risks: Array


class TransformedRows(NamedTuple):
    """`predictions` and `residuals` have a row for the risk at each reported step, then one for the restricted mean."""

    predictions: Array
    residuals: Array
    """Under delayed entry, divided by the entry weight that the row carries in the population at time 0."""
    entry_factors: Array
    """The correction of each row's entry weight for the error in its predicted survival."""
    unobservable_risks: Array
    """The part of the predicted risk that falls where the row is almost never under observation."""


@dataclass(frozen=True, eq=False, kw_only=True)
class EventModel:
    grid: TimeGrid
    event: HazardModel
    competing: HazardModel | None

    @classmethod
    def from_rows(cls, rows: InMemoryDataset, grid: TimeGrid, request: HazardRequest) -> "tuple[EventModel, Array]":
        """Return the model, and each row's leverage."""
        spells = grid.locate_rows(rows.block)

        def fit_cause(cause: int) -> tuple[HazardModel, Array | float]:
            process = CountingProcess(spells.starts, spells.stops - (spells.causes != CENSORED), spells.causes == cause)
            return fit_hazard_model(rows, process, grid.step_count, request)

        event, leverage = fit_cause(EVENT)
        competing = fit_cause(COMPETING)[0] if (spells.causes == COMPETING).any() else None
        return cls(grid=grid, event=event, competing=competing), leverage + np.zeros(rows.size)

    @property
    def has_covariates(self) -> bool:
        return bool(self.event.fit or (self.competing and self.competing.fit))

    @property
    def min_entry_probability(self) -> float:
        return MIN_RELATIVE_PROPENSITY if self.has_covariates else _MIN_PROBABILITY

    def predict_steps(self, block: Block | None, intervention: Intervention) -> Prediction:
        """Predict for each row of `block` or, if it is None, for each stratum."""
        odds = _predict_odds(self.event, block, intervention)
        total_odds = odds + _predict_odds(self.competing, block, intervention) if self.competing else odds
        step_survival = 1 / (1 + total_odds)
        hazards, survival = odds * step_survival, np.cumprod(step_survival, axis=0)
        risks = np.cumsum(odds * survival, axis=0) if self.competing else 1 - survival
        return Prediction(hazards, 1 - step_survival if self.competing else hazards, survival, risks)

    def summarise_risks(self, risks: Array) -> Array:
        """Return the risks at the reported steps, and then the restricted mean."""
        grid = self.grid
        return np.vstack([risks[grid.reported_steps], grid.horizon - np.diff([*grid.step_means, grid.horizon]) @ risks])

    def predict_summaries(self, block: Block, intervention: Intervention) -> Array:
        if not self.has_covariates:
            summaries = self.summarise_risks(self.predict_steps(None, {}).risks)
            return summaries[:, self.event.get_strata(block, intervention)]
        chunks = block.split_rows(_CHUNK_ROW_COUNT)
        return np.hstack([self.summarise_risks(self.predict_steps(chunk, intervention).risks) for chunk in chunks])

    def compute_entry_weights(self, block: Block) -> Array:
        """Return 1 / P(no event before entry): the number of people at time 0 for whom an entrant stands."""

        def predict_survival(chunk: Block) -> Array:
            survival = self.predict_steps(chunk if self.has_covariates else None, {}).survival
            columns = np.arange(chunk.size) if self.has_covariates else self.event.get_strata(chunk, {})
            survival = np.vstack([np.ones(survival.shape[1]), survival])
            return interpolate_steps(survival, columns, self.grid.locate_rows(chunk).starts)

        probabilities = np.concatenate([*map(predict_survival, block.split_rows(_CHUNK_ROW_COUNT))])
        return np.asarray(1 / np.maximum(probabilities, self.min_entry_probability))


@dataclass(frozen=True, eq=False, kw_only=True)
class ObservationModel:
    """The probability of being under observation at each step, for those who have had no event."""

    censoring: HazardModel
    entry: HazardModel | None
    marginal: "ObservationModel | None" = None
    """The same without covariates, if this has any."""

    @classmethod
    def from_rows(
        cls, rows: InMemoryDataset, grid: TimeGrid, request: HazardRequest, entry_weights: Array | None
    ) -> "ObservationModel":
        spells, step_count = grid.locate_rows(rows.block), grid.step_count
        process = CountingProcess(spells.starts, spells.stops, spells.causes == CENSORED)
        censoring, entry = fit_hazard_model(rows, process, step_count, request)[0], None
        if entry_weights is not None:
            process = CountingProcess(np.zeros(rows.size), spells.starts, np.ones(rows.size, bool))
            entry = fit_hazard_model(multiply_weights(rows, entry_weights), process, step_count, request)[0]
        if not (censoring.fit or (entry and entry.fit)):
            return cls(censoring=censoring, entry=entry)
        marginal = cls.from_rows(rows, grid, replace(request, covariates=()), entry_weights)
        return cls(censoring=censoring, entry=entry, marginal=marginal)

    def predict_probabilities(self, block: Block | None) -> tuple[Array, Array | None]:
        """Return the probabilities of being under observation, and of not having entered yet."""
        retention = 1 / (1 + _predict_odds(self.censoring, block, {}))
        if self.entry is None:
            return np.cumprod(retention, axis=0), None
        waiting = np.cumprod(1 / (1 + _predict_odds(self.entry, block, {})), axis=0)
        observed = -np.diff(waiting, axis=0, prepend=1) * retention
        for step in range(1, len(observed)):
            observed[step] += observed[step - 1] * retention[step]
        return observed, waiting


@dataclass(frozen=True, eq=False, kw_only=True)
class CensoringTransformation:
    events: EventModel
    observation: ObservationModel

    @classmethod
    def from_events(
        cls, rows: InMemoryDataset, events: EventModel, request: HazardRequest
    ) -> "CensoringTransformation":
        entry_weights = events.compute_entry_weights(rows.block) if events.grid.follow_up.entry else None
        return cls(events=events, observation=ObservationModel.from_rows(rows, events.grid, request, entry_weights))

    @property
    def has_covariates(self) -> bool:
        return self.events.has_covariates or self.observation.marginal is not None

    def transform_rows(self, block: Block) -> TransformedRows:
        """A small dataset caches the result between passes."""
        if self not in block.cache:
            parts = map(
                self._transform_block, block.split_rows(_CHUNK_ROW_COUNT if self.has_covariates else block.size)
            )
            block.cache[self] = TransformedRows(*map(np.hstack, zip(*parts, strict=True)))
        transformed: TransformedRows = block.cache[self]
        return transformed

    def _transform_block(self, block: Block) -> TransformedRows:
        grid, strata = self.events.grid, self.events.event.get_strata(block, {})
        source, columns = (block, np.arange(block.size)) if self.has_covariates else (None, strata)
        prediction, spells = self.events.predict_steps(source, {}), grid.locate_rows(block)
        observed, waiting = self.observation.predict_probabilities(source)
        risks, unobservable = prediction.risks, np.zeros(block.size)
        if marginal := self.observation.marginal:
            lower_bounds = MIN_RELATIVE_PROPENSITY * marginal.predict_probabilities(None)[0][:, strata]
            unobservable = (np.diff(risks, axis=0, prepend=0) * (observed < lower_bounds)).sum(axis=0)
            observed = np.maximum(observed, lower_bounds)
        event_weights = 1 / np.maximum(observed, _MIN_PROBABILITY)
        total_weights = event_weights / np.maximum(prediction.survival, _MIN_PROBABILITY)

        def integrate(event: Array | None, total: Array, steps: Array) -> Array:
            return _integrate_martingales(prediction, spells, columns, event, total, steps)

        # An event of any cause in step k removes the later risk of those who survive it: (F(t) - F(k)) / S(k).
        steps, last_step = grid.reported_steps, grid.reported_steps[-1:]
        predictions = self.events.summarise_risks(risks)[:, columns]
        residuals = np.empty_like(predictions)
        residuals[:-1] = integrate(event_weights, total_weights * risks, steps)
        residuals[:-1] -= predictions[:-1] * integrate(None, total_weights, steps)
        remaining_times = (grid.horizon - grid.step_means)[:, None]
        later_losses = np.cumsum((np.diff([*grid.step_means, grid.horizon])[:, None] * risks)[::-1], axis=0)[::-1]
        later_losses -= risks * remaining_times
        residuals[-1:] = -integrate(event_weights * remaining_times, -total_weights * later_losses, last_step)
        if waiting is None:
            return TransformedRows(predictions, residuals, np.ones(block.size), unobservable)
        entry_weights = self.events.compute_entry_weights(block)
        is_unbounded = prediction.survival > self.events.min_entry_probability  # A bounded weight has no error.
        entry_factors = 1 + integrate(None, total_weights * waiting * is_unbounded, last_step)[0] / entry_weights
        return TransformedRows(predictions, residuals / entry_weights, entry_factors, unobservable)


@dataclass(frozen=True, eq=False)
class TransformedOutcome:
    """One transformed summary, `RISK` or `RESTRICTED_MEAN`, as the response of any estimator."""

    transformation: CensoringTransformation
    index: int

    def __call__(self, context: BlockContext) -> Array:
        transformed = self.transformation.transform_rows(context.block)
        return np.asarray(transformed.predictions[self.index] + transformed.residuals[self.index])


def _integrate_martingales(
    prediction: Prediction, spells: Spells, columns: Array, event: Array | None, total: Array, steps: Array
) -> Array:
    """Sum each row's residuals up to each of `steps`: of the event, weighted by `event`, and of any, by `total`."""
    event_steps = np.maximum(spells.stops.astype(np.intp) - 1, 0)
    jumps, increments = total[event_steps, columns] * (spells.causes != CENSORED), total * prediction.total_hazards
    if event is not None:
        jumps += event[event_steps, columns] * (spells.causes == EVENT)
        increments += event * prediction.event_hazards
    compensator, ends = accumulate_steps(increments), steps[:, None] + 1
    at_ends = compensator[steps + 1][:, columns]
    sums: Array = np.where(
        spells.stops <= ends, jumps - interpolate_steps(compensator, columns, spells.stops), -at_ends
    )
    if spells.starts.any():
        sums += np.where(spells.starts <= ends, interpolate_steps(compensator, columns, spells.starts), at_ends)
    return sums


def _predict_odds(model: HazardModel, block: Block | None, intervention: Intervention) -> Array:
    return model.baseline_odds if block is None else model.predict_odds(block, intervention)


def multiply_weights(rows: InMemoryDataset, factors: Array) -> InMemoryDataset:
    weights = factors if rows.block.weights is None else factors * rows.block.weights
    return replace(rows, block=replace(rows.block, weights=weights), weighted=True)
