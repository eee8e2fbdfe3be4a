"""Sums of residual products, and the terms of their variances, for tests that share a fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dagwright.checks.falsification.components import ComponentTest, ProductSums, generate_component_tests
from dagwright.checks.falsification.features import CategoricalFeatures, Features, sum_by_group
from dagwright.checks.falsification.hypotheses import MAX_CLUSTER_GROUPS, Hypothesis, split_into_batches
from dagwright.checks.falsification.residuals import FeatureFit
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.matrix import DesignMatrix, compute_cross_products
from dagwright.tables.dataset import Array, Dataset

_NEGLIGIBLE_LEVERAGE = 0.005
_MAX_LEVERAGE = 0.99
_CLUSTERS_PER_COLUMN = 50
_MAX_CLUSTER_SUMS = 1_000_000


@dataclass(frozen=True, eq=False)
class ResidualProducts:
    fit: FeatureFit
    modifiers: Sequence[Features]
    components: Sequence[tuple[Hypothesis, ComponentTest]]
    cluster_count: int
    is_simple_sample: bool
    """Whether the observations are a simple random sample, with neither weights nor clusters."""

    @classmethod
    def generate_batches(
        cls, rows: Dataset, fit: FeatureFit, hypotheses: Sequence[Hypothesis], given: Sequence[Features]
    ) -> Iterator["ResidualProducts"]:
        clusters = min(rows.clusters, MAX_CLUSTER_GROUPS)
        modifiers = [item for item in given if len(item.linear_ranges) == 1]
        modifier_count = sum(len(item.linear_ranges[0]) for item in modifiers)
        tests = ((h, test) for h in hypotheses for test in generate_component_tests(fit.regression, h, modifier_count))
        for batch in split_into_batches(tests, lambda item: item[1].count_elements(clusters)):
            yield cls(fit, modifiers, batch, clusters, not (clusters or rows.weighted))

    @property
    def element_count(self) -> int:
        count = sum(test.count_elements(self.cluster_count) for _, test in self.components)
        return count + self._has_few_clusters * self.cluster_count * self.fit.regression.design.parameter_count

    def compute_block_sums(self, context: BlockContext) -> tuple[list[Any], Any]:
        fit, block = self.fit, context.block
        matrix, observed = fit.regression.build_matrices(context)
        residuals = fit.compute_residuals(matrix, observed)
        values = np.concatenate([residuals, *(f.build_modifiers(context.source) for f in self.modifiers)])
        squares, fitted = values * values, observed - residuals
        expected = self._compute_expected_squares(squares, fitted)
        pooled = fit.residual_cross_products.diagonal()[:, None] / fit.total_weight
        weights = np.ones(block.size) if block.total_weight is None else block.total_weight
        # A fit shrinks its own residuals; dividing by 1 - leverage restores their variance.
        hc2_weights = weights / (1 - self._compute_leverage(context, matrix))
        second_weights = weights if self.cluster_count else block.weights
        scale = np.sqrt(hc2_weights if second_weights is None else hc2_weights * second_weights)
        sums = []
        for _, test in self.components:
            products = test.compute_products(values)
            total = compute_cross_products(products, weights)  # Before `products` is scaled in place.
            observed_squares = test.sum_products(squares[test.x] * hc2_weights, squares[test.y], squares)
            y_variances = expected if any(test.is_discrete) else pooled
            expected_squares = test.sum_products(expected[test.x] * hc2_weights, y_variances[test.y], squares)
            if self.cluster_count:
                covariance = self._sum_by_cluster(context, products * scale)
            elif self._is_exact(test):
                covariance = _compute_table_covariance(fitted[test.x], fitted[test.y], hc2_weights)
            else:
                products *= scale
                covariance = compute_cross_products(products, products)
            sums.append((total, observed_squares, expected_squares, covariance))
        if not self._has_few_clusters:
            return sums, None
        columns = matrix.to_dense(fit.regression.design.parameter_count)
        return sums, [self._sum_by_cluster(context, array * weights) for array in (values, columns)]

    def finalize_sums(self, component_sums: Sequence[Any], cluster_sums: Any) -> Iterator[ProductSums]:
        """Convert the totals of `compute_block_sums` into each component's `ProductSums`."""
        correction = None if cluster_sums is None else self._compute_cluster_correction(*cluster_sums)
        for (_, test), (total, squares, expected, covariance) in zip(self.components, component_sums, strict=True):
            if correction:
                covariance = covariance + test.compute_products(correction[0]) * correction[1]
            covariance = covariance @ covariance.T if self.cluster_count else covariance
            variances = squares if self._is_exact(test) else covariance.diagonal()
            yield ProductSums(total, squares, expected, variances, covariance)

    def _is_exact(self, test: ComponentTest) -> bool:
        """Whether the covariance of the products follows from the margins of an unweighted table."""
        return self.is_simple_sample and test.is_contingency_table(self.fit) and not test.modifier_slice

    @property
    def _has_few_clusters(self) -> bool:
        """Whether the fit could absorb a non-negligible fraction of the between-cluster variance."""
        size = self.fit.regression.design.parameter_count
        return 0 < self.cluster_count < _CLUSTERS_PER_COLUMN * size and size * self.cluster_count <= _MAX_CLUSTER_SUMS

    def _compute_expected_squares(self, squares: Array, fitted: Array) -> Array:
        """The squared residuals, with an indicator's replaced by the Bernoulli variance p(1 - p)."""
        regression, expected = self.fit.regression, squares.copy()
        for feature, feature_slice in zip(regression.features, regression.feature_slices.values(), strict=True):
            if isinstance(feature, CategoricalFeatures):
                expected[feature_slice] = np.maximum(fitted[feature_slice] * (1 - fitted[feature_slice]), 0)
        return expected

    def _sum_by_cluster(self, context: BlockContext, values: Array) -> Array:
        return sum_by_group(context.block.clusters, values, self.cluster_count)

    def _compute_cluster_correction(self, values: Array, columns: Array) -> tuple[Array, Array]:
        """The clusters' mean residuals, and the weights that correct them for cluster leverage."""
        weights = np.maximum(columns[self.fit.regression.design.absorbed_factor].sum(axis=0), 1e-300)
        leverage = (columns * self.fit.solver.solve_system(columns)).sum(axis=0) / weights
        return values / weights, weights * (1 / np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE)) - 1)

    def _compute_leverage(self, context: BlockContext, matrix: DesignMatrix) -> Array | float:
        fit, weights = self.fit, context.block.weights
        average = fit.rank / fit.regression.observation_count
        if average < _NEGLIGIBLE_LEVERAGE and not fit.regression.is_saturated:
            return average
        design_leverage = fit.solver.compute_quadratic_forms(matrix) * (1 if weights is None else weights)
        index_leverage = fit.index_rank / fit.regression.observation_count
        return np.asarray(np.minimum(design_leverage + index_leverage, _MAX_LEVERAGE))


def _compute_table_covariance(x: Array, y: Array, weights: Array) -> Array:
    """The exact covariance of a table's cells given its margins, from each row's probabilities."""
    left, right = ((np.eye(len(p))[:, :, None] * p - p[:, None] * p).reshape(len(p) ** 2, -1) for p in (x, y))
    cross_products = compute_cross_products(left * weights, right).reshape(len(x), len(x), len(y), len(y))
    return cross_products.transpose(0, 2, 1, 3).reshape(len(x) * len(y), -1)
