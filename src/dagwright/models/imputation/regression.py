"""A Bayesian linear or logistic regression, with an optional random intercept, that is refitted many times."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from dagwright.models.selection.terms import Product, TermEvaluator, TermFactor, evaluate_factor
from dagwright.tables.dataset import Array, add_summaries

_MAX_NEWTON_STEP = 3.0
"""In log odds. A longer step can oscillate near separation."""
_MAX_LOG_ODDS_VARIANCE = 25.0


class Batch(NamedTuple):
    """Rows as views of the sampler's arrays. While candidates are compared, a column has a leading axis for them."""

    size: int
    values: dict[str, Array]
    weights: Array
    groups: Array | None
    group_shares: Array | None
    """1 over the size of each row's group."""
    factor_cache: dict[TermFactor, Array]

    def take(self, rows: slice | Array) -> "Batch":
        groups, shares = (None if each is None else each[rows] for each in (self.groups, self.group_shares))
        weights = self.weights[rows]
        return Batch(len(weights), {n: column[rows] for n, column in self.values.items()}, weights, groups, shares, {})


@dataclass(eq=False)
class BayesianRegression:
    terms: Sequence[Product]
    """The intercept, the main effects, and then the others."""
    main_effect_count: int
    penalties: Array
    """The prior precision of each coefficient, in units of the residual variance."""
    get_response: Callable[[Mapping[str, Array]], tuple[Array, Array | None]]
    """Returns the response, and which rows the model applies to (None for all)."""
    is_binomial: bool
    group_count: int
    """0 for no random intercept."""
    is_group_level: bool
    """Whether the response is constant within groups, so that each counts as one observation."""
    term_ranges: Array

    def __post_init__(self) -> None:
        self.mode = self.coefficients = np.zeros(len(self.terms))
        self.intercept_modes = self.intercepts = self.residual_intercepts = np.zeros(self.group_count)
        self.variance, self.variance_ratio = 1.0, 0.5
        self._fixed_moments: tuple[Array, Array] | None = None

    def predict_linear(self, batch: Batch, coefficients: Array, intercepts: Array) -> Array:
        predictor = sum_terms(self.terms, coefficients, batch)
        return predictor + intercepts[batch.groups] if self.group_count else predictor

    def depends_on(self, names: Collection[str]) -> bool:
        return any(factor.column in names for term in self.terms for factor in term)

    def compute_log_likelihood(self, batch: Batch, predictor: Array) -> Array:
        response, mask = self.get_response(batch.values)
        if self.is_binomial:
            terms = response * predictor - np.log1p(np.exp(np.minimum(predictor, 30)))
        else:
            terms = np.square(response - predictor) * (-0.5 / self.variance)
        terms = terms if mask is None else terms * mask
        return np.asarray(terms * batch.group_shares if self.is_group_level else terms)

    def integrate_intercepts(self, batch: Batch, predictor: Array, sum_groups: Callable[[Array], Array]) -> Array:
        """Return what integrating out each group's intercept adds to its log likelihood, by Laplace's method."""
        response, mask = self.get_response(batch.values)
        means = apply_logistic(predictor) if self.is_binomial else predictor
        scale = (1.0 if mask is None else mask) / self.variance
        precision = 1 / (self.variance * self.variance_ratio)
        assert batch.groups is not None
        assert batch.group_shares is not None
        scores = sum_groups((response - means) * scale - precision * self.intercepts[batch.groups] * batch.group_shares)
        information = sum_groups((means * (1 - means) if self.is_binomial else np.ones(batch.size)) * scale) + precision
        return np.asarray((scores**2 / information - np.log(information)) / 2)

    def draw_parameters(
        self, complete: Iterable[Batch], incomplete: Iterable[Batch], rng: np.random.Generator, *, is_warmup: bool
    ) -> None:
        """Take a Newton step, and draw from the normal posterior around it.

        The quadratic log likelihood of the `complete` rows is kept once it no longer changes.
        """
        if self._fixed_moments is None or (is_warmup and self.is_binomial):
            self._fixed_moments = self._sum_moments(complete)
        products, group_sums = add_summaries(self._fixed_moments, self._sum_moments(incomplete))
        precisions = group_sums[0] + 1 / self.variance_ratio
        absorbed = products - group_sums / precisions @ group_sums.T
        gram = absorbed[:-1, :-1] + np.diag(self.penalties + 1e-10 * products.diagonal()[:-1])
        inverse_root = np.linalg.inv(np.linalg.cholesky(gram))
        step = inverse_root.T @ (inverse_root @ absorbed[:-1, -1]) - self.mode
        if self.is_binomial:
            step *= _MAX_NEWTON_STEP / max(float(np.abs(step * self.term_ranges).max()), _MAX_NEWTON_STEP)
        self.mode = self.mode + step
        residual_weights = np.append(-self.mode, 1)
        if not self.is_binomial:
            squares = max(residual_weights @ absorbed @ residual_weights, 1e-12 * products[-1, -1], 1e-300)
            fitted_count = len(gram) - self.penalties @ np.square(inverse_root).sum(axis=0)
            self.variance = squares / rng.chisquare(max(products[0, 0] - fitted_count, 3))
        deviation = np.sqrt(self.variance) * rng.standard_normal(len(gram)) @ inverse_root
        self.coefficients = self.mode + deviation
        if self.group_count:
            self._draw_intercepts(group_sums, precisions, residual_weights, deviation, rng)

    def _draw_intercepts(
        self, group_sums: Array, precisions: Array, residual_weights: Array, deviation: Array, rng: np.random.Generator
    ) -> None:
        modes = residual_weights @ group_sums / precisions
        limit = _MAX_NEWTON_STEP if self.is_binomial else np.inf
        self.intercept_modes = self.intercept_modes + (modes - self.intercept_modes).clip(-limit, limit)
        noise = rng.standard_normal(self.group_count) * np.sqrt(self.variance / precisions)
        self.residual_intercepts = self.intercept_modes + noise
        self.intercepts = self.residual_intercepts - deviation @ group_sums[:-1] / precisions
        # MacKay's (1992) fixed point, which converges much faster than a Gibbs draw of the variance.
        ratio = modes @ modes / self.variance / max((group_sums[0] / precisions).sum(), 1e-9)
        self.variance_ratio = float(np.clip(ratio, 1e-3, _MAX_LOG_ODDS_VARIANCE if self.is_binomial else 1e6))

    def _sum_moments(self, batches: Iterable[Batch]) -> tuple[Array, Array]:
        """Return the weighted cross-products, and sums by group, of the terms and (last) the working response."""
        size = len(self.terms) + 1
        products, group_sums = np.zeros((size, size)), np.zeros((size, self.group_count))
        for batch in batches:
            matrix = TermEvaluator(batch.values, batch.size).evaluate_terms([*self.terms, ()])
            response, mask = self.get_response(batch.values)
            weights = batch.weights if mask is None else batch.weights * mask
            weights = weights * batch.group_shares if self.is_group_level else weights
            matrix[-1] = response
            if self.is_binomial:
                predictor = self.mode @ matrix[:-1] + (self.intercept_modes[batch.groups] if self.group_count else 0)
                means = apply_logistic(predictor)
                variances = np.maximum(means * (1 - means), 1e-4)
                matrix[-1], weights = predictor + (response - means) / variances, weights * variances
            roots = np.sqrt(weights)
            matrix *= roots
            products += matrix @ matrix.T
            if self.group_count and batch.groups is not None:
                group_sums += [np.bincount(batch.groups, row * roots, self.group_count) for row in matrix]
        return products, group_sums


def sum_terms(terms: Sequence[Product], coefficients: Array, batch: Batch) -> Array:
    """Terms without candidate values are summed first, so that they are not broadcast."""
    sums: dict[int, Array] = {1: np.zeros(batch.size)}
    for term, coefficient in zip(terms, coefficients.tolist(), strict=True):
        for factor in term:
            if factor not in batch.factor_cache:
                batch.factor_cache[factor] = evaluate_factor(factor, batch.values[factor.column])
        values = reduce(np.multiply, sorted(map(batch.factor_cache.__getitem__, term), key=np.ndim), coefficient)
        if (dimension_count := max(np.ndim(values), 1)) in sums:
            sums[dimension_count] += values
        else:
            sums[dimension_count] = np.asarray(values)
    return reduce(np.add, sums.values())


def apply_logistic(log_odds: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(np.minimum(-log_odds, 50))))
