"""Families with one linear predictor and ancillary parameters: ordered, negative binomial and tobit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dagwright.models.design.dual_array import DualArray
from dagwright.models.families.glm import POISSON, PROBIT, Family
from dagwright.tables.dataset import Array

_OUTER_CUTPOINT = 1e4
"""Replaces an infinite cutpoint, whose density times its log-density's slope would be NaN."""


class LikelihoodTerms(NamedTuple):
    """Derivatives for each row. Those in the ancillary parameters have shape (ancillary_count, row_count)."""

    log_likelihood: Array
    score: Array
    information: Array
    ancillary_scores: Array
    cross_information: Array
    ancillary_information: Array
    superdiagonal_information: Array | None = None
    """Between each ancillary parameter and the next. All other pairs have none."""


class Predictions(NamedTuple):
    """For each predicted quantity, its value and its derivative in the linear predictor."""

    means: list[DualArray]
    derivatives: list[DualArray]


class AncillaryFamily(ABC):
    name: str
    outcome_bounds: tuple[float, float]
    """A cell whose outcomes all lie at one bound is separated."""

    @abstractmethod
    def evaluate_likelihood(self, outcome: Array, predictor: Array, ancillary: Array) -> LikelihoodTerms: ...

    @abstractmethod
    def predict_outcomes(self, predictor: DualArray, ancillary: Sequence[DualArray]) -> Predictions: ...


@dataclass(frozen=True)
class OrderedFamily(AncillaryFamily):
    """The outcome is a level index. The first cutpoint is 0, since the predictor has an intercept."""

    name: str
    link: Family
    outcome_bounds: tuple[float, float]

    def evaluate_likelihood(self, outcome: Array, predictor: Array, ancillary: Array) -> LikelihoodTerms:
        cutpoints, link = np.array([-_OUTER_CUTPOINT, 0, *ancillary, _OUTER_CUTPOINT]), self.link
        lower, upper = cutpoints[outcome] - predictor, cutpoints[outcome + 1] - predictor
        # Reflecting an interval into the left tail avoids subtracting two probabilities near 1.
        sign = np.where(lower + upper > 0, -1.0, 1.0)
        probability = sign * (link.apply_inverse_link(sign * upper) - link.apply_inverse_link(sign * lower))
        upper_score, upper_information = self._differentiate_at_limit(upper, probability)
        lower_score, lower_information = self._differentiate_at_limit(lower, -probability)
        mixed_information = upper_score * lower_score
        levels = np.arange(1, len(ancillary) + 1)[:, None]
        is_upper, is_lower = outcome == levels, outcome == levels + 1
        return LikelihoodTerms(
            np.log(probability),
            -upper_score - lower_score,
            np.maximum(upper_information + lower_information + 2 * mixed_information, 0),
            is_upper * upper_score + is_lower * lower_score,
            -(is_upper * (upper_information + mixed_information) + is_lower * (lower_information + mixed_information)),
            is_upper * upper_information + is_lower * lower_information,
            is_lower[:-1] * mixed_information,
        )

    def predict_outcomes(self, predictor: DualArray, ancillary: Sequence[DualArray]) -> Predictions:
        limits = [-predictor, *(cutpoint - predictor for cutpoint in ancillary)]
        cdfs, densities = zip(*(_evaluate_distribution(self.link, limit) for limit in limits), strict=True)
        return Predictions(
            [cdfs[0], *(upper - lower for lower, upper in pairwise(cdfs)), 1.0 - cdfs[-1]],
            [-densities[0], *(lower - upper for lower, upper in pairwise(densities)), densities[-1]],
        )

    def _differentiate_at_limit(self, limit: Array, signed_probability: Array) -> tuple[Array, Array]:
        link, tail = self.link, -np.abs(limit)
        score = link.inverse_link_derivative(tail, link.apply_inverse_link(tail)) / signed_probability
        return score, score * (score - link.second_derivative_ratio(limit, link.apply_inverse_link(limit)))


@dataclass(frozen=True)
class NegativeBinomialFamily(AncillaryFamily):
    """The variance is mean + alpha * mean**2, and the ancillary parameter is log(alpha)."""

    name, outcome_bounds = "nbreg", POISSON.mean_bounds
    uses_expected_information: bool = False
    """For the coefficients, as `glm.nb` does. They are then independent of alpha."""

    def evaluate_likelihood(self, outcome: Array, predictor: Array, ancillary: Array) -> LikelihoodTerms:
        from scipy.special import digamma, zeta

        shape, mean = np.exp(-ancillary[0]), POISSON.apply_inverse_link(predictor.clip(-200, None))
        counts, indices = np.unique(outcome, return_inverse=True)  # The special functions dominate the cost.
        log_binomial = (-_compute_log_beta(shape, counts + 1) - np.log(counts + shape))[indices]
        log_ratio, shrinkage, residual = np.log1p(mean / shape), 1 / (shape + mean), outcome - mean
        first = (digamma(counts + shape) - digamma(shape))[indices] - log_ratio - residual * shrinkage
        second = (zeta(2, counts + shape) - zeta(2, shape))[indices] + (mean / shape + residual * shrinkage) * shrinkage
        deviation = 0 * residual if self.uses_expected_information else residual
        return LikelihoodTerms(
            log_binomial - shape * log_ratio - outcome * np.log1p(shape / mean),
            shape * shrinkage * residual,
            shape * mean * (shape + mean + deviation) * shrinkage**2,
            -shape * first[None],
            (shape * mean * deviation * shrinkage**2)[None],
            -shape * (first + shape * second)[None],
        )

    def predict_outcomes(self, predictor: DualArray, ancillary: Sequence[DualArray]) -> Predictions:
        mean = predictor.exp()
        return Predictions([mean], [mean])


@dataclass(frozen=True)
class TobitFamily(AncillaryFamily):
    """A normal outcome that is censored at `outcome_bounds`. The ancillary parameter is log(sigma)."""

    name = "tobit"
    outcome_bounds: tuple[float, float]

    def evaluate_likelihood(self, outcome: Array, predictor: Array, ancillary: Array) -> LikelihoodTerms:
        from scipy.special import log_ndtr

        (lower, upper), sigma = self.outcome_bounds, np.exp(ancillary[0])
        z, is_observed = (outcome.clip(lower, upper) - predictor) / sigma, (lower < outcome) & (outcome < upper)
        log_likelihood, first, second = -z * z / 2, -z, np.full(len(z), -1.0)
        censored = np.flatnonzero(~is_observed)
        sign = np.where(outcome[censored] <= lower, 1.0, -1.0)
        log_probability = log_ndtr(sign * z[censored])
        hazard = np.exp(log_likelihood[censored] - log_probability) / np.sqrt(2 * np.pi)
        log_likelihood[censored], first[censored] = log_probability, sign * hazard
        second[censored] = -(hazard * (hazard + sign * z[censored])).clip(0, 1)
        mixed = -(second * z + first)
        return LikelihoodTerms(
            log_likelihood - is_observed * ancillary[0],
            -first / sigma,
            -second / sigma**2,
            (-first * z - is_observed)[None],
            mixed[None] / sigma,
            (mixed * z)[None],
        )

    def predict_outcomes(self, predictor: DualArray, ancillary: Sequence[DualArray]) -> Predictions:
        """Return the mean of the censored outcome, whose derivative is the probability of not being censored."""
        sigma = ancillary[0].exp()
        mean, uncensored = DualArray(np.zeros_like(predictor.value)), DualArray(np.ones_like(predictor.value))
        for sign, limit in zip((1.0, -1.0), self.outcome_bounds, strict=True):
            if np.isfinite(limit):
                probability, density = _evaluate_distribution(PROBIT, (limit - predictor) * sign / sigma)
                mean, uncensored = mean + probability * limit + density * sigma * sign, uncensored - probability
        return Predictions([mean + predictor * uncensored], [uncensored])


def _compute_log_beta(a: float, b: Array) -> Array:
    """Return log B(a, b). SciPy's subtracts log-gammas, whose rounding errors on large counts stall a line search."""
    from scipy.special import gammaln

    def compute_stirling_remainder(x: Array | float) -> Array:
        series = (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x + np.log(2 * np.pi) / 2
        return np.where(x < 50, gammaln(x) - (x - 0.5) * np.log(x) + x, series)

    remainder = compute_stirling_remainder(a) + compute_stirling_remainder(b) - compute_stirling_remainder(a + b)
    return np.asarray(remainder - a * np.log1p(b / a) - b * np.log1p(a / b) + np.log(1 / a + 1 / b) / 2)


def _evaluate_distribution(link: Family, point: DualArray) -> tuple[DualArray, DualArray]:
    """Return the distribution function and the density of the latent error of `link`."""
    cdf = link.apply_inverse_link(point.value)
    density = np.asarray(link.inverse_link_derivative(point.value, cdf))
    return point.apply_chain_rule(cdf, density), point.apply_chain_rule(
        density, lambda: density * link.second_derivative_ratio(point.value, cdf)
    )
