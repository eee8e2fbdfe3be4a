"""The classical test for linear relations with homoscedastic errors, computed in one pass."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from scipy.special import fdtrc

from dagwright.checks.falsification.covariance import run_covariance_tests
from dagwright.checks.falsification.features import MAX_TESTED_LEVELS
from dagwright.checks.falsification.hypotheses import (
    NO_VARIATION,
    TOO_FEW_ROWS,
    Aggregation,
    ColumnNames,
    Hypothesis,
    TestResult,
    run_aggregations,
    split_into_batches,
)
from dagwright.models.design.bases import Basis
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.gram import COLLINEARITY_TOLERANCE
from dagwright.models.design.main_effects import build_main_effect
from dagwright.models.design.matrix import compute_cross_products
from dagwright.tables.dataset import Array, Dataset

MomentLayout = Mapping[str, tuple[Basis, range]]
"""Each column's basis and its rows in a matrix whose first row is the constant."""


def run_partial_correlation_tests(
    rows: Dataset, hypotheses: Sequence[Hypothesis], observation_counts: Mapping[ColumnNames, int]
) -> dict[Hypothesis, TestResult]:
    """With weights, clusters or very many levels, use the sandwich variance of the default test."""
    many_level_names = {name for name, column in rows.columns.items() if len(column.levels) > MAX_TESTED_LEVELS}
    groups: dict[ColumnNames, list[Hypothesis]] = defaultdict(list)
    delegated: list[Hypothesis] = []
    for hypothesis in hypotheses:
        needs_sandwich = rows.weighted or rows.clusters or not many_level_names.isdisjoint(hypothesis.column_names)
        (delegated if needs_sandwich else groups[hypothesis.missing_columns]).append(hypothesis)
    results = run_covariance_tests(rows, delegated, observation_counts, "linear") if delegated else {}
    layouts = [_build_layout(rows, members) for members in groups.values()]
    aggregations = [
        Aggregation(missing, partial(_compute_moments, layout), _count_columns(layout) ** 2)
        for missing, layout in zip(groups, layouts, strict=True)
    ]
    for missing, layout, moments in zip(groups, layouts, run_aggregations(rows, aggregations), strict=True):
        correlations = _compute_correlations(moments)
        df = observation_counts[missing] - 1
        for hypothesis, matrix, x_count, rank in _iter_partial_covariances(groups[missing], layout, correlations):
            results[hypothesis] = _test_partial_correlation(hypothesis, matrix, x_count, df - rank)
    return results


def _build_layout(rows: Dataset, hypotheses: Sequence[Hypothesis]) -> MomentLayout:
    layout, start = {}, 1
    for name in sorted({name for hypothesis in hypotheses for name in hypothesis.column_names}):
        column = rows.columns[name]
        midpoint = (column.low + column.high) / 2
        basis = build_main_effect(column, midpoint if abs(midpoint) > column.high - column.low else 0)
        layout[name] = basis, range(start, start := start + len(basis.labels))
    return layout


def _count_columns(layout: MomentLayout) -> int:
    return max(indices.stop for _, indices in layout.values())


def _compute_moments(layout: MomentLayout, context: BlockContext) -> Array:
    values = np.empty((_count_columns(layout), context.block.size))
    values[0] = 1
    for basis, indices in layout.values():
        basis.write_columns(context.source, values[indices.start : indices.stop])
    return compute_cross_products(context.apply_weights(values), values)


def _compute_correlations(moments: Array) -> Array:
    """A column that does not vary has zeros throughout."""
    centred = moments - np.outer(moments[0], moments[0] / moments[0, 0])
    has_variance = centred.diagonal() > COLLINEARITY_TOLERANCE * moments.diagonal()
    scales = has_variance / np.sqrt(np.where(has_variance, centred.diagonal(), 1))
    return np.asarray(centred * np.outer(scales, scales))


def _iter_partial_covariances(
    hypotheses: Sequence[Hypothesis], layout: MomentLayout, correlations: Array
) -> Iterator[tuple[Hypothesis, Array, int, int]]:
    """Yield each hypothesis, its partial covariances, x's column count, and the conditioning set's rank."""
    by_shape: dict[tuple[int, ...], dict[Hypothesis, list[int]]] = defaultdict(dict)
    for hypothesis in hypotheses:
        x, y, given = ([p for name in side for p in layout[name][1]] for side in hypothesis[:3])
        by_shape[len(given), len(x), len(y)][hypothesis] = given + x + y
    for (offset, x_count, _), members in by_shape.items():
        for batch in split_into_batches(members.items(), lambda member: len(member[1]) ** 2):
            order = np.array([indices for _, indices in batch])
            matrices = correlations[order[:, :, None], order[:, None]]
            ranks = _sweep_columns(matrices, offset).sum(axis=1).tolist()
            for (hypothesis, _), matrix, rank in zip(batch, matrices[:, offset:, offset:], ranks, strict=True):
                yield hypothesis, matrix, x_count, rank


def _sweep_columns(matrices: Array, count: int) -> Array:
    """Partial the first `count` columns out of later ones, in place. Flag those that are not collinear."""
    for index in range(count):
        pivots, rows = matrices[:, index, index, None], matrices[:, index, index + 1 :]
        multipliers = rows / np.where(pivots > COLLINEARITY_TOLERANCE, pivots, np.inf)
        matrices[:, index + 1 :, index + 1 :] -= rows[:, :, None] * multipliers[:, None]
    return matrices.diagonal(axis1=1, axis2=2)[:, :count] > COLLINEARITY_TOLERANCE


def _test_partial_correlation(hypothesis: Hypothesis, matrix: Array, x_count: int, df: int) -> TestResult:
    """Fisher's z for one column on each side, as in DAGitty; otherwise Rao's F for Wilks's lambda."""
    decomposition = _compute_canonical_correlations(matrix, x_count)
    if decomposition is None:
        return NO_VARIATION if df > 1 else TOO_FEW_ROWS
    canonical, a, b = decomposition
    if df < max(a + b, 3):
        return TOO_FEW_ROWS
    statistic, p = _run_fisher_z_test(canonical[0], df) if a * b == 1 else _run_rao_f_test(canonical, a, b, df)
    return TestResult(
        p=p,
        effect=max(-1.0, min(1.0, canonical[0])),
        signed=len(matrix) == 2,
        shape="straight",
        columns=(hypothesis.x[0], hypothesis.y[0]) if len(hypothesis.x) == len(hypothesis.y) == 1 else None,
        statistic=statistic,
        df=a * b,
    )


def _run_fisher_z_test(correlation: float, df: int) -> tuple[float, float]:
    """The square of z, and its p-value."""
    squared = math.atanh(min(abs(correlation), 1 - 1e-16)) ** 2 * (df - 2)
    return squared, math.erfc(math.sqrt(squared / 2))


def _run_rao_f_test(canonical: Sequence[float], a: int, b: int, df: int) -> tuple[float, float]:
    power = math.sqrt((a * a * b * b - 4) / (a * a + b * b - 5)) if a * b > 2 else 1.0
    denominator_df = (df - (a + b + 1) / 2) * power - (a * b - 2) / 2
    log_lambda = sum(math.log1p(-min(r * r, 1 - 1e-16)) for r in canonical)
    statistic = math.expm1(-log_lambda / power) * denominator_df / (a * b)
    return statistic, float(fdtrc(a * b, denominator_df, statistic))


def _compute_canonical_correlations(matrix: Array, x_count: int) -> tuple[list[float], int, int] | None:
    """The canonical correlations of the columns before and after `x_count`, and each side's rank."""
    if matrix.shape == (2, 2) and x_count == 1:
        (xx, xy), (_, yy) = matrix.tolist()
        return ([xy / math.sqrt(xx * yy)], 1, 1) if min(xx, yy) > COLLINEARITY_TOLERANCE else None
    x, y = (
        side[_sweep_columns(matrix[np.ix_(side, side)][None], len(side))[0]]
        for side in np.split(np.arange(len(matrix)), [x_count])
    )
    if not (len(x) and len(y)):
        return None
    left, right = (np.linalg.inv(np.linalg.cholesky(matrix[np.ix_(s, s)])) for s in (x, y))
    return np.linalg.svd(left @ matrix[np.ix_(x, y)] @ right.T, compute_uv=False).tolist(), len(x), len(y)
