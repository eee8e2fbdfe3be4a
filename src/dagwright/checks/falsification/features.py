"""The functions of a column whose dependence on another column is tested."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dagwright.checks.falsification.hypotheses import Aggregation, run_aggregations
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.expressions import ColumnSource
from dagwright.models.design.quantile_sketch import QuantileSketch, compute_quantile_sketches
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array, Dataset

MAX_TESTED_LEVELS = 60
"""Rarer levels of a categorical column are pooled for testing."""
_LEVELS_PER_COMPONENT = 12
_QUANTILE_PROBABILITIES = np.linspace(0.002, 0.998, 65)
_NONLINEAR_FEATURE_COUNT = 3
_MAX_CLUSTER_COUNT = 2_000
_MIN_BETWEEN_VARIANCE_FRACTION = 0.8


@dataclass(frozen=True, eq=False)
class CategoricalFeatures:
    """Indicators of a discrete column's levels, the most common first."""

    column: Column
    level_indices: Array
    proportions: Array

    @property
    def feature_count(self) -> int:
        return len(self.level_indices)

    @property
    def linear_ranges(self) -> list[range]:
        starts = range(0, self.feature_count, _LEVELS_PER_COMPONENT)
        return [range(start, min(start + _LEVELS_PER_COMPONENT, self.feature_count)) for start in starts]

    @property
    def nonlinear_ranges(self) -> list[range]:
        return []

    def build_values(self, source: ColumnSource) -> Array:
        return source.build_indicators(self.column, self.level_indices).astype(float)

    def build_modifiers(self, source: ColumnSource) -> Array:
        """Centred, scaled and bounded scores, used as modifiers of another dependence."""
        proportions = self.proportions[:, None]
        return np.asarray((get_feature_values(self, source) - proportions) / np.sqrt(proportions * (1 - proportions)))


@dataclass(frozen=True, eq=False)
class NumericFeatures:
    """A numeric column. If `nonlinear`, its arcsinh and polynomials in its rank come first.

    Those are robust to outliers. The untransformed value then only detects zero residual variance.
    """

    column: Column
    sketch: QuantileSketch
    nonlinear: bool
    quantiles: Array
    ranks: Array
    """The mid-rank of each quantile: the fraction of observations below it, plus half of the ties."""

    @classmethod
    def from_sketch(cls, column: Column, sketch: QuantileSketch, nonlinear: bool) -> "NumericFeatures":
        quantiles, ties = np.unique(sketch.compute_quantiles(_QUANTILE_PROBABILITIES), return_inverse=True)
        return cls(column, sketch, nonlinear, quantiles, np.bincount(ties, _QUANTILE_PROBABILITIES) / np.bincount(ties))

    @property
    def feature_count(self) -> int:
        return 1 + (_NONLINEAR_FEATURE_COUNT + 1) * self.nonlinear

    @property
    def linear_ranges(self) -> list[range]:
        return [range(1)]

    @property
    def nonlinear_ranges(self) -> list[range]:
        return [range(1, 1 + _NONLINEAR_FEATURE_COUNT)] if self.nonlinear else []

    def build_values(self, source: ColumnSource) -> Array:
        values, sketch = source.get_numeric_values(self.column), self.sketch
        standardized: Array = ((values - sketch.mean) / (sketch.sd or 1))[None]
        if not self.nonlinear:
            return standardized
        low, median, high = np.interp([0.1, 0.5, 0.9], self.ranks, self.quantiles)
        # Linear near the median and logarithmic in long tails, where a few rows would dominate.
        compressed = np.arcsinh((values - median) / (high - low or sketch.sd or 1))
        polynomials = evaluate_legendre(self._get_scaled_ranks(source), 1 + _NONLINEAR_FEATURE_COUNT)[1:]
        return np.vstack([compressed, polynomials, standardized])

    def build_modifiers(self, source: ColumnSource) -> Array:
        return self._get_scaled_ranks(source)[None] * 3**0.5

    def _get_scaled_ranks(self, source: ColumnSource) -> Array:
        """Return the ranks, scaled to [-1, 1]."""
        if (key := (id(self), "rank")) not in source.cache:
            source.cache[key] = np.interp(source.get_numeric_values(self.column), self.quantiles, 2 * self.ranks - 1)
        return source.cache[key]


Features = CategoricalFeatures | NumericFeatures


def get_feature_values(features: Features, source: ColumnSource) -> Array:
    if id(features) not in source.cache:
        source.cache[id(features)] = features.build_values(source)
    return source.cache[id(features)]


def evaluate_legendre(values: Array, degree: int) -> Array:
    """Legendre's polynomials of degrees 1 to `degree`, each along a new first axis."""
    return np.moveaxis(np.polynomial.legendre.legvander(values, degree), -1, 0)[1:]


def build_features(rows: Dataset, names: Sequence[str], nonlinear: bool) -> dict[str, Features]:
    columns = [rows.columns[name] for name in names]
    sketches = compute_quantile_sketches(rows, [column.name for column in columns if column.kind == "number"])
    features: dict[str, Features] = {
        name: NumericFeatures.from_sketch(rows.columns[name], sketch, nonlinear) for name, sketch in sketches.items()
    }
    discrete = [column for column in columns if column.name not in sketches]
    tasks = [Aggregation((c.name,) if c.missing else (), partial(_count_levels, c), len(c.levels)) for c in discrete]
    for column, counts in zip(discrete, run_aggregations(rows, tasks), strict=True):
        most_common = np.argsort(-counts, kind="stable")[:MAX_TESTED_LEVELS]
        level_indices = most_common if len(counts) > 2 else np.arange(1, len(counts))
        features[column.name] = CategoricalFeatures(column, level_indices, counts[level_indices] / counts.sum())
    return features


def _count_levels(column: Column, context: BlockContext) -> Array:
    return np.bincount(context[column.name], context.block.counts, len(column.levels))


def find_cluster_level_features(rows: Dataset, features: Mapping[str, Features]) -> set[str]:
    """The columns that vary mainly between clusters, if there are at most `_MAX_CLUSTER_COUNT` clusters."""
    if not 0 < rows.clusters <= _MAX_CLUSTER_COUNT:
        return set()
    aggregations = [
        Aggregation((name,) if f.column.missing else (), partial(_compute_cluster_moments, f, rows.clusters))
        for name, f in features.items()
    ]
    names = set()
    for name, (weights, sums, squares) in zip(features, run_aggregations(rows, aggregations), strict=True):
        mean_square_sum = (sums.sum(axis=1) ** 2).sum() / weights.sum()
        between = (sums**2 / np.where(weights, weights, 1)).sum()
        if between - mean_square_sum > _MIN_BETWEEN_VARIANCE_FRACTION * (squares - mean_square_sum):
            names.add(name)
    return names


def _compute_cluster_moments(
    features: Features, cluster_count: int, context: BlockContext
) -> tuple[Array, Array, float]:
    values, codes = get_feature_values(features, context.source), context.block.clusters
    weights = sum_by_group(codes, context.apply_weights(np.ones((1, context.block.size))), cluster_count)
    sums = sum_by_group(codes, context.apply_weights(values), cluster_count)
    return weights, sums, context.sum_weighted((values**2).sum(axis=0))


def sum_by_group(codes: Array | None, values: Array, group_count: int) -> Array:
    """Sum each row of `values` within each of `group_count` groups."""
    if codes is None:
        return np.asarray(values.sum(axis=1, keepdims=True))
    return np.array([np.bincount(codes, row, group_count) for row in values]).reshape(-1, group_count)
