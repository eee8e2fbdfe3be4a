"""One component of a test: products of two columns' residuals, which have mean zero under independence.

This is the generalised covariance measure of Shah and Peters (2020), with the weights of
Scheidegger, Hörrmann and Bühlmann (2022) for dependence that varies with the conditioning variables.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from dagwright.checks.falsification.features import CategoricalFeatures
from dagwright.checks.falsification.hypotheses import Hypothesis, TestResult
from dagwright.checks.falsification.residuals import FeatureFit, FeatureRegression
from dagwright.checks.falsification.result import DependenceShape
from dagwright.tables.dataset import Array

_VARIANCE_TOLERANCE = 1e-14
_MAX_MODIFIER_PRODUCTS = 48
_MAX_MISSPECIFICATION_SD = 0.02
"""The cap on the standard deviation of the spurious correlation between two misspecified fits."""


class ProductSums(NamedTuple):
    """Weighted sums over the observations, with one entry for each product."""

    products: Array
    squares: Array
    expected_squares: Array
    """The expectation of `squares` if the two columns' squared residuals were independent too."""
    variances: Array
    """The sandwich variances of `products`."""
    covariance: Array
    """Their covariance matrix, of which only the correlations are used."""


@dataclass(frozen=True, eq=False)
class ComponentTest:
    """`x`, `y` and `modifier_slice` index the rows of an array of residuals followed by modifiers."""

    shape: DependenceShape
    columns: tuple[str, str]
    x: slice
    y: slice
    modifier_slice: slice | None
    is_discrete: tuple[bool, bool]

    @cached_property
    def product_count(self) -> int:
        return math.prod(span.stop - span.start for span in (self.x, self.y, self.modifier_slice or slice(0, 1)))

    def count_elements(self, cluster_count: int) -> int:
        return self.product_count * (cluster_count or self.product_count)

    def compute_products(self, values: Array) -> Array:
        products: Array = values[self.x, None] * values[self.y]
        if self.modifier_slice:
            products = products[:, :, None] * values[self.modifier_slice]
        return products.reshape(-1, values.shape[1])

    def sum_products(self, left: Array, right: Array, squares: Array) -> Array:
        """For each product, sum `left` times `right` times the squared modifier over the rows."""
        if self.modifier_slice:
            pairs = (left[:, None] * right).reshape(-1, left.shape[1])
            return np.ravel(pairs @ squares[self.modifier_slice].T)
        return np.ravel(np.outer(left.sum(axis=1), right) if right.shape[1] == 1 else left @ right.T)

    def is_contingency_table(self, fit: FeatureFit) -> bool:
        """Whether the test compares the cells of a stratified table with their expected counts."""
        return fit.regression.is_saturated and all(self.is_discrete)

    def run_test(self, fit: FeatureFit, sums: ProductSums) -> TestResult | None:
        """Test that all the products have mean zero. None if none of them varies."""
        usable = self._expand_to_products(fit.has_variance) & (sums.squares > _VARIANCE_TOLERANCE * fit.total_weight)
        usable &= (sums.variances > 0) & (sums.covariance.diagonal() > 0)
        if not usable.any():
            return None
        inflation = self._compute_variance_inflation(fit, sums.expected_squares[usable] / sums.squares[usable])
        variances = sums.variances[usable] * inflation
        misspecification = np.minimum(self._expand_to_products(fit.misspecification), _MAX_MISSPECIFICATION_SD**2)
        variances += (misspecification * self._expand_to_products(fit.residual_cross_products.diagonal()))[usable]
        total = float((sums.products[usable] ** 2 / variances).sum())
        statistic, df = _approximate_chi_square(total, sums.covariance[usable][:, usable])
        return TestResult(
            p=float(chdtrc(df, statistic)),
            effect=self._compute_effect_size(fit, np.where(usable, sums.products, 0)),
            signed=self.product_count == 1 and self.shape == "straight",
            shape=self.shape,
            columns=self.columns,
            statistic=statistic,
            df=df,
        )

    def _expand_to_products(self, feature_values: Array) -> Array:
        """For each product, multiply the entries of `feature_values` for its two features."""
        pairs = np.outer(feature_values[self.x], feature_values[self.y]).ravel()
        return np.repeat(pairs, self.product_count // len(pairs))

    def _compute_variance_inflation(self, fit: FeatureFit, ratio: Array) -> Array:
        """The observed squares underestimate the variance when a rare joint event is not sampled.

        Where the expected squares are exact, (observed + 2 * expected) / 3 cancels the skewness,
        as a deviance does. Elsewhere the maximum of the two is conservative.
        """
        return np.asarray((1 + 2 * ratio) / 3) if self.is_contingency_table(fit) else ratio.clip(min=1)

    def _compute_effect_size(self, fit: FeatureFit, products: Array) -> float:
        """The partial correlation or, with several features, the largest canonical one."""
        left, right = fit.get_whitening_matrix(self.x), fit.get_whitening_matrix(self.y)
        product_matrices = products.reshape(left.shape[1], right.shape[1], -1).transpose(2, 0, 1)
        correlations = left @ product_matrices @ right.T
        if self.product_count == 1 and self.shape == "straight":
            return float(np.clip(correlations.item(), -1, 1))
        return min(1.0, float(np.linalg.svd(correlations, compute_uv=False).max()))


def generate_component_tests(
    regression: FeatureRegression, hypothesis: Hypothesis, modifier_count: int
) -> Iterator[ComponentTest]:
    """Two nonlinear features are never paired, since both fits would have the largest misspecification."""
    features = {feature.column.name: feature for feature in regression.features}
    modifiers = slice(regression.feature_count, regression.feature_count + modifier_count)
    for columns in product(hypothesis.x, hypothesis.y):
        x, y = (features[name] for name in columns)
        starts = [regression.feature_slices[name].start for name in columns]
        discrete = isinstance(x, CategoricalFeatures), isinstance(y, CategoricalFeatures)
        linear = list(product(x.linear_ranges, y.linear_ranges))
        shapes: dict[DependenceShape, list[tuple[range, range]]] = {
            "straight": linear,
            "curved": [*product(x.nonlinear_ranges, y.linear_ranges), *product(x.linear_ranges, y.nonlinear_ranges)],
            "varying": [
                (a, b) for a, b in linear[:1] if 0 < modifier_count * len(a) * len(b) <= _MAX_MODIFIER_PRODUCTS
            ],
        }
        for shape, pairs in shapes.items():
            for pair in pairs:
                left, right = (slice(s + r.start, s + r.stop) for s, r in zip(starts, pair, strict=True))
                yield ComponentTest(shape, columns, left, right, modifiers if shape == "varying" else None, discrete)


def _approximate_chi_square(total: float, covariance: Array) -> tuple[float, float]:
    """Match a sum of correlated squared normals to a chi-square by three moments."""
    if len(covariance) == 1:
        return total, 1.0
    scales = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(scales, scales)
    second_moment = float((correlations**2).sum())
    third_moment = float((correlations @ correlations * correlations).sum())
    df = second_moment**3 / third_moment**2
    return max(0.0, df + (total - len(scales)) * second_moment / third_moment), df


def combine_simes_p_values(p_values: Sequence[float], weights: Sequence[float]) -> float:
    """Combine p-values by the weighted rule of Simes (Benjamini and Hochberg 1997)."""
    order = np.argsort(p_values)
    cumulative_weights = np.cumsum(np.take(weights, order)) / sum(weights)
    return float((np.take(p_values, order) / cumulative_weights).min(initial=1))
