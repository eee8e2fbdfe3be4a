"""Cox's (1972) partial likelihood, with Efron's (1977) or Breslow's treatment of tied events.

Of d tied events, Efron gives number j a risk set from which the fraction j / d of each tied row is removed. Breslow
removes nothing. Every sum over those d terms reduces to a few scalars for each risk set.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dagwright.errors import DataError
from dagwright.models.design.gram import COLLINEARITY_TOLERANCE, GramMatrix
from dagwright.models.design.matrix import compute_cross_products
from dagwright.models.regression.fits.risk_sets import RiskSets, RiskSetSpans, sum_over_spans
from dagwright.tables.dataset import Array

MAX_EFRON_EVENTS = 50_000_000
_CHUNK_SIZE = 16_384


class SurvivalRows(NamedTuple):
    columns: Array
    """Centred, of shape (parameter_count, row_count)."""
    offsets: Array | float
    times: Array
    entries: Array | None
    is_event: Array
    strata: Array | None
    counts: Array | None
    weights: Array
    """Each row's count times its sampling weight, or 0 if it is not in the fit."""


class ScoreTable(NamedTuple):
    """What the score residuals (Lin and Wei 1989) need from each risk set. Each array ends in a column of 0."""

    cumulative: Array
    """The cumulative hazard, then its products with the columns' means."""
    at_event: Array
    """The columns' means, as the events see them."""
    removed: Array
    """The part of the increment of `cumulative` that a tied event does not accrue, for each tied risk set."""
    tie_indices: Array
    """Each risk set's index in `removed`."""
    multipliers: Array | None

    def compute_scores(self, rows: SurvivalRows, spans: RiskSetSpans, risks: Array) -> tuple[Array, Array]:
        """Return the residuals, of the shape of `rows.columns`, and each row's part of `cumulative` times its risk."""
        own = np.where(rows.is_event, spans.last, len(self.tie_indices) - 1)
        accrued = sum_over_spans(self.cumulative, spans)
        if self.removed.shape[1] > 1:
            accrued -= self.removed.take(self.tie_indices[own], axis=1)
        accrued *= risks
        observed = rows.is_event if self.multipliers is None else self.multipliers[own]
        return rows.columns * (observed - accrued[0]) + accrued[1:] - self.at_event.take(own, axis=1), accrued


class PartialLikelihood:
    def __init__(self, rows: SurvivalRows, uses_efron: bool) -> None:
        self.rows, self.event_rows = rows, np.flatnonzero(rows.is_event & (rows.weights > 0))
        if not len(events := self.event_rows):
            raise DataError("No row in use has the event, so there is nothing to fit.")
        self.risk_sets = RiskSets.from_events(rows.times[events], None if rows.strata is None else rows.strata[events])
        self.spans = self.risk_sets.find_spans(rows.times, rows.entries, rows.strata)
        self.event_sets, set_count = self.spans.last[events], self.risk_sets.count
        self.event_weights = np.bincount(self.event_sets, rows.weights[events], set_count)
        self.event_counts = np.bincount(
            self.event_sets, None if rows.counts is None else rows.counts[events], set_count
        )
        self.tied_sets = np.flatnonzero((self.event_counts > 1) & uses_efron)
        self.tie_indices = np.full(set_count + 1, len(self.tied_sets))
        self.tie_indices[self.tied_sets] = np.arange(len(self.tied_sets))
        self.tied_rows = events[self.tie_indices[self.event_sets] < len(self.tied_sets)]
        self.row_ties = self.tie_indices[self.spans.last[self.tied_rows]]
        sizes = self.event_counts[self.tied_sets].astype(np.intp)
        if sizes.sum() > MAX_EFRON_EVENTS:
            raise DataError(f"Efron's method takes at most {MAX_EFRON_EVENTS:,} tied events. Use Breslow's.")
        self.term_ties = np.repeat(np.arange(len(sizes)), sizes)
        self.term_fractions = (np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes)[self.term_ties]) / sizes[
            self.term_ties
        ]
        self.term_weights = (self.event_weights[self.tied_sets] / sizes)[self.term_ties]

    def evaluate_likelihood(self, parameters: Array) -> tuple[float, Array, GramMatrix]:
        with np.errstate(all="ignore"):  # Newton's method shortens a step whose likelihood is not finite.
            point = LikelihoodPoint(self, parameters)
            information = point.compute_information()
            gram = GramMatrix(information, np.zeros((0, len(parameters))), np.zeros(0), self.event_weights.sum())
            is_finite = np.isfinite(information).all()
            return point.compute_log_likelihood() if is_finite else np.nan, point.compute_gradient(), gram

    def compute_gradient(self, parameters: Array) -> Array:
        with np.errstate(all="ignore"):
            return LikelihoodPoint(self, parameters).compute_gradient()


@dataclass(eq=False)
class LikelihoodPoint:
    """The likelihood at `parameters`. `multipliers`, where a method takes them, weight each risk set's term."""

    likelihood: PartialLikelihood
    parameters: Array

    def __post_init__(self) -> None:
        likelihood, rows = self.likelihood, self.likelihood.rows
        predictors = self.parameters @ rows.columns + rows.offsets
        self.shift = float(predictors.max(where=rows.weights > 0, initial=-np.inf))
        self.predictors = np.minimum(predictors - self.shift, 0)
        self.risks = np.exp(self.predictors) * rows.weights
        self.totals = likelihood.risk_sets.sum_at_risk(likelihood.spans, self.risks)
        tied_totals = self._sum_tied(self.risks[likelihood.tied_rows])[likelihood.term_ties]
        self.term_totals = self.totals[likelihood.tied_sets][likelihood.term_ties]
        self.term_totals -= likelihood.term_fractions * tied_totals
        self.hazards, self.removed_hazards = self._sum_terms(1), self._sum_tied_terms(1, 1)

    def compute_log_likelihood(self) -> float:
        likelihood, events = self.likelihood, self.likelihood.event_rows
        log_totals = np.log(self.totals)
        log_totals[likelihood.tied_sets] = 0
        denominator = likelihood.event_weights @ log_totals + likelihood.term_weights @ np.log(self.term_totals)
        return float(likelihood.rows.weights[events] @ self.predictors[events] - denominator)

    def compute_gradient(self, multipliers: Array | None = None) -> Array:
        likelihood, events = self.likelihood, self.likelihood.event_rows
        residuals = -self._compute_expected_events(multipliers)
        residuals[events] += likelihood.rows.weights[events] * _select(multipliers, likelihood.event_sets)
        return np.asarray(likelihood.rows.columns @ residuals)

    def compute_information(self, multipliers: Array | None = None) -> Array:
        """The sum, over the events, of the columns' covariance in the risk set."""
        (sums, tied_sums), tied = self._column_sums, self.likelihood.tied_sets
        tied_multipliers = _select(multipliers, tied)
        moments = _sum_products(self.likelihood.rows.columns, self._compute_expected_events(multipliers))
        cross = (sums[:, tied] * (self._sum_tied_terms(2, 1) * tied_multipliers)) @ tied_sums.T
        information = moments - _sum_products(sums, self._sum_terms(2) * _select(multipliers, slice(None)))
        information += cross + cross.T - _sum_products(tied_sums, self._sum_tied_terms(2, 2) * tied_multipliers)
        if multipliers is None:  # A column that is constant in every risk set leaves only rounding error.
            has_variance = information.diagonal() > COLLINEARITY_TOLERANCE * moments.diagonal()
            information *= np.outer(has_variance, has_variance)
        return information

    def build_score_table(self, multipliers: Array | None = None) -> ScoreTable:
        likelihood, tied, (sums, tied_sums) = self.likelihood, self.likelihood.tied_sets, self._column_sums
        accumulate, scale = likelihood.risk_sets.accumulate_over_time, _select(multipliers, slice(None))
        squares, cross_terms = self._sum_terms(2), self._sum_tied_terms(2, 1)
        cumulative, at_event = (np.zeros((len(sums) + extra, len(self.totals) + 1)) for extra in (1, 0))
        cumulative[0] = accumulate(self.hazards * scale)
        for index, (column_sums, tied_column_sums) in enumerate(zip(sums, tied_sums, strict=True)):
            increments, means = column_sums * squares, column_sums * self.hazards
            increments[tied] -= tied_column_sums * cross_terms
            means[tied] -= tied_column_sums * self.removed_hazards
            cumulative[index + 1] = accumulate(increments * scale)
            at_event[index, :-1] = means * scale / likelihood.event_weights
        removed = [self.removed_hazards, sums[:, tied] * cross_terms - tied_sums * self._sum_tied_terms(2, 2)]
        return ScoreTable(
            cumulative,
            at_event,
            np.pad(np.vstack(removed) * _select(multipliers, tied), ((0, 0), (0, 1))),
            likelihood.tie_indices,
            None if multipliers is None else np.append(multipliers, 0),
        )

    @cached_property
    def _column_sums(self) -> tuple[Array, Array]:
        """The risk-weighted sums of the columns over each risk set, and over the events of each tied one."""
        likelihood, columns = self.likelihood, self.likelihood.rows.columns
        sums, tied_sums = (
            np.empty((len(columns), len(self.totals))),
            np.empty((len(columns), len(likelihood.tied_sets))),
        )
        for index, column in enumerate(columns):
            sums[index] = likelihood.risk_sets.sum_at_risk(likelihood.spans, weighted := column * self.risks)
            tied_sums[index] = self._sum_tied(weighted[likelihood.tied_rows])
        return sums, tied_sums

    def _compute_expected_events(self, multipliers: Array | None) -> Array:
        likelihood = self.likelihood
        cumulative = likelihood.risk_sets.accumulate_over_time(self.hazards * _select(multipliers, slice(None)))
        hazards, removed = sum_over_spans(cumulative, likelihood.spans), self.removed_hazards
        hazards[likelihood.tied_rows] -= (removed * _select(multipliers, likelihood.tied_sets))[likelihood.row_ties]
        return np.asarray(hazards * self.risks)

    def _sum_tied(self, values: Array) -> Array:
        return np.bincount(self.likelihood.row_ties, values, len(self.likelihood.tied_sets))

    def _sum_terms(self, exponent: int) -> Array:
        """For each risk set, the sum over its events of weight / total ** `exponent`."""
        sums: Array = self.likelihood.event_weights / self.totals**exponent
        sums[self.likelihood.tied_sets] = self._sum_tied_terms(exponent, 0)
        return sums

    def _sum_tied_terms(self, exponent: int, fraction_exponent: int) -> Array:
        likelihood = self.likelihood
        terms = likelihood.term_weights * likelihood.term_fractions**fraction_exponent / self.term_totals**exponent
        return np.bincount(likelihood.term_ties, terms, len(likelihood.tied_sets))


def _select(multipliers: Array | None, indices: Array | slice) -> Array | float:
    return 1.0 if multipliers is None else multipliers[indices]


def _sum_products(columns: Array, weights: Array) -> Array:
    """Return columns diag(weights) columns', by chunks that fit in the CPU cache."""
    products = np.zeros((len(columns), len(columns)))
    for start in range(0, len(weights), _CHUNK_SIZE):
        chunk = columns[:, start : start + _CHUNK_SIZE]
        products += compute_cross_products(chunk * weights[start : start + _CHUNK_SIZE], chunk)
    return products
