"""Pearson's chi-square test, summed over the strata of the conditioning columns."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np
from scipy.special import chdtrc

from dagwright.checks.falsification.covariance import run_covariance_tests
from dagwright.checks.falsification.features import MAX_TESTED_LEVELS
from dagwright.checks.falsification.hypotheses import (
    MAX_SUMMARY_ELEMENTS,
    NO_VARIATION,
    TOO_FEW_ROWS,
    Aggregation,
    ColumnNames,
    Hypothesis,
    TestResult,
    run_aggregations,
)
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import MAX_COMBINATIONS, CrossClassification
from dagwright.tables.dataset import Array, Dataset

_TOO_MANY_LEVELS = TestResult(reason="the columns have too many distinct values for a contingency table")
_MIN_EXPECTED_COUNT = 5


def run_chi_square_tests(
    rows: Dataset, hypotheses: Sequence[Hypothesis], observation_counts: Mapping[ColumnNames, int]
) -> dict[Hypothesis, TestResult]:
    """With weights or clusters, use the sandwich variance of the default test on the cell residuals."""
    get_cells = cache(partial(CrossClassification.from_dataset, rows))
    results = dict.fromkeys(hypotheses, _TOO_MANY_LEVELS)
    tables = {}
    for hypothesis in hypotheses:
        levels = [[len(rows.columns[name].levels) for name in side] for side in hypothesis[:3]]
        if max(*levels[0], *levels[1]) > MAX_TESTED_LEVELS or max(map(math.prod, levels)) > MAX_COMBINATIONS:
            continue
        axes = [get_cells(side) for side in (hypothesis.given, hypothesis.x, hypothesis.y)]
        if (size := math.prod(axis.cell_count for axis in axes)) <= MAX_SUMMARY_ELEMENTS:
            tables[hypothesis] = Aggregation(hypothesis.missing_columns, partial(_build_contingency_table, axes), size)
    if tables and (rows.weighted or rows.clusters):
        return results | run_covariance_tests(rows, list(tables), observation_counts, "saturated")
    counts = run_aggregations(rows, list(tables.values()))
    return results | dict(zip(tables, map(_run_pearson_test, counts), strict=True))


def _build_contingency_table(axes: Sequence[CrossClassification], context: BlockContext) -> Array:
    strata, x, y = (axis.compute_codes(context.block.values, context.block.size) for axis in axes)
    shape = [axis.cell_count for axis in axes]
    cells = (strata * shape[1] + x) * shape[2] + y
    return np.bincount(cells, context.block.counts, math.prod(shape)).reshape(shape)


def _run_pearson_test(table: Array) -> TestResult:
    """Only levels that occur in a stratum count towards its degrees of freedom."""
    if table.sum(axis=(1, 2)).max() < 2:
        return TOO_FEW_ROWS
    table = table[(table.any(axis=2).sum(axis=1) > 1) & (table.any(axis=1).sum(axis=1) > 1)] * 1.0
    x_margins, y_margins, sizes = table.sum(axis=2), table.sum(axis=1), table.sum(axis=(1, 2))
    expected = x_margins[:, :, None] * y_margins[:, None] / sizes[:, None, None]
    observed, expected = table[expected > 0], expected[expected > 0]
    statistic = float(((observed - expected) ** 2 / expected).sum())
    x_df, y_df = (np.count_nonzero(margin, axis=1) - 1.0 for margin in (x_margins, y_margins))
    df = float(x_df @ y_df)
    mean, variance = _compute_exact_moments(x_margins, y_margins)
    if variance < 1e-9:
        return NO_VARIATION
    if expected.min() >= _MIN_EXPECTED_COUNT:
        p = chdtrc(df, statistic)
    else:
        # Sparse tables: use a shifted, scaled chi-square with the exact mean and variance.
        scale = max(1.0, variance / (2 * mean))
        shape = variance / (2 * scale**2)
        p = chdtrc(shape, max(0.0, shape + (statistic - mean) / scale))
    effect = math.sqrt(max(0.0, statistic - mean) / float(sizes @ np.minimum(x_df, y_df)))
    return TestResult(p=float(p), effect=effect, statistic=statistic, df=df)


def _compute_exact_moments(x_margins: Array, y_margins: Array) -> tuple[float, float]:
    """The statistic's mean and variance given the margins (Haldane 1940; Dawson 1954)."""
    n = x_margins.sum(axis=1)

    def compute_terms(margin: Array) -> tuple[Array, Array, Array]:
        level_count = np.count_nonzero(margin, axis=1)
        reciprocals = np.divide(1, margin, np.zeros_like(margin), where=margin > 0).sum(axis=1)
        imbalance = (n * reciprocals - level_count**2) / np.maximum(n - 2, 1)
        return level_count - 1, (level_count - 1) * (n - level_count) / (n - 1), imbalance

    (x_df, x_base, x_imbalance), (y_df, y_base, y_imbalance) = compute_terms(x_margins), compute_terms(y_margins)
    variances = 2 * n / np.maximum(n - 3, 1) * (x_base - x_imbalance) * (y_base - y_imbalance)
    variances += n * n / (n - 1) * x_imbalance * y_imbalance
    return float((x_df * y_df * n / (n - 1)).sum()), float(variances.sum())
