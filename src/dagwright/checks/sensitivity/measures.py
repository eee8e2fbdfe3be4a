"""The scale of the confounding bias, and the strength of each benchmark."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dagwright.checks.sensitivity.exposure_gain import compute_exposure_gain
from dagwright.checks.sensitivity.riesz_representer import RieszRepresenter, is_additive
from dagwright.effects.estimators.plan import NuisanceFits
from dagwright.effects.nuisance.models import fit_outcome_model
from dagwright.effects.nuisance.protocol import GLMModel
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.matrix import compute_cross_products
from dagwright.models.inference.stacked_equations import get_block_row_count
from dagwright.tables.dataset import Array, Block, Dataset

_EPSILON = 1e-300


@dataclass(frozen=True, eq=False)
class BenchmarkGain:
    """A benchmark's partial Cohen's f², R² / (1 - R²), given the other covariates."""

    exposure: float
    outcome: float


@dataclass(frozen=True, eq=False)
class SensitivityStatistics:
    bias_scale_matrix: Array
    """The residuals' sum of squares, times the cross-products of the rows of weights."""
    gains: tuple[BenchmarkGain, ...]
    df: float | None
    """The residual degrees of freedom, if the estimate is one coefficient of a linear fit."""


def compute_sensitivity_statistics(
    rows: Dataset, nuisance: NuisanceFits, benchmarks: Sequence[Collection[str]]
) -> SensitivityStatistics:
    """Compare the estimate's own models with the same models less each benchmark's columns."""
    spec, n = nuisance.spec, _compute_effective_sample_size(rows)
    censoring_weight = nuisance.censoring.weight if nuisance.censoring else None
    # Inverse probability weighting has no outcome model, but the bias depends on the outcome's residual variance.
    outcome_model = nuisance.outcome or fit_outcome_model(rows, spec, censoring_weight)
    full = RieszRepresenter.from_models(rows, spec, outcome_model, nuisance.weighting, nuisance.continuous_exposure)
    short_models = [full.refit_without(rows, columns) for columns in benchmarks]
    models = [full, *short_models]

    def sum_products(block: Block) -> tuple[Array, Array]:
        context = BlockContext(block)
        values = np.vstack([row for model in models for row in model.compute_weights_and_residuals(context)])
        reweighted = values if censoring_weight is None else values * get_primal(censoring_weight(context))
        weighted = context.apply_weights(reweighted)
        return compute_cross_products(weighted, values), weighted.sum(axis=1)

    products, sums = rows.map_reduce(sum_products, get_block_row_count(outcome_model.fits))
    size, rank = len(sums) // len(models), outcome_model.parameter_count
    if full.balancing_weights:
        sums[size - 1 :: size] = 1
        products = products / np.outer(sums, sums)
    is_linear = (
        full.balancing_weights is None and isinstance(outcome_model, GLMModel) and is_additive(outcome_model.fit, spec)
    )
    gains = []
    for index, short in enumerate(short_models, 1):
        indices = np.r_[:size, index * size : (index + 1) * size]
        exposure, outcome = _compute_gains(products[np.ix_(indices, indices)])
        # The linear method is defined without a correction for overfitting.
        column_count, df = 0 if is_linear else rank - short.outcome.parameter_count, max(n - rank, 1)
        if full.balancing_weights and short.balancing_weights:
            shrunk = compute_exposure_gain(rows, full.balancing_weights, short.balancing_weights, n)
            exposure = max(shrunk, min(exposure, _compute_null_gain_sd(column_count, df)))
        else:
            exposure = _debias_gain(exposure, column_count, df)
        gains.append(BenchmarkGain(exposure=exposure, outcome=_debias_gain(outcome, column_count, df)))
    return SensitivityStatistics(
        bias_scale_matrix=products[: size - 1, : size - 1] * products[size - 1, size - 1],
        gains=tuple(gains),
        df=outcome_model.fits[0].observation_count - rank if is_linear else None,
    )


def _debias_gain(gain: float, column_count: float, df: float) -> float:
    """Subtract the expected gain of `column_count` null columns, but not to below its standard deviation."""
    return max(gain - column_count / df, min(gain, _compute_null_gain_sd(column_count, df)))


def _compute_null_gain_sd(column_count: float, df: float) -> float:
    return math.sqrt(2 * max(column_count, 0)) / df


def _compute_effective_sample_size(rows: Dataset) -> float:
    """Kish's effective sample size, which sets the sampling noise of a gain."""
    if not rows.weighted:
        return rows.n
    total_weight, sum_squares = rows.map_reduce(
        lambda block: [BlockContext(block).sum_weighted(values) for values in (1.0, block.weights)]
    )
    return total_weight**2 / sum_squares


def _compute_gains(products: Array) -> tuple[float, float]:
    """Return the squared distances between a long and a short model's weights, and between their residuals.

    These are far less noisy than the equal differences between the two models' sums of squares.
    """
    size = len(products) // 2
    contrast, residual = np.array([-1.0, 1.0, 0.0])[-size:], np.eye(size)[-1]

    def compute_square(models: tuple[int, int], component: Array) -> float:
        vector = np.kron(models, component)
        return max(float(vector @ products @ vector), _EPSILON)

    return (
        compute_square((1, -1), contrast) / compute_square((0, 1), contrast),
        compute_square((1, -1), residual) / compute_square((1, 0), residual),
    )
