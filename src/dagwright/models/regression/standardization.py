"""Standardised (beta) coefficients of a linear model."""

import numpy as np

from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.gram import GramMatrix
from dagwright.models.fitting.fitted_model import get_design_matrix
from dagwright.models.regression.coefficients import compute_coefficient_gradients
from dagwright.models.regression.fits.regression_fit import GLMFit
from dagwright.models.regression.variance import RegressionVariance
from dagwright.tables.dataset import Array, Block


def compute_standardizing_factors(variance: RegressionVariance) -> dict[str, float]:
    """Return the standard deviation of each coefficient's column, divided by that of the outcome."""
    fit = variance.fit
    assert isinstance(fit, GLMFit)
    origin = get_primal(fit.response(BlockContext(variance.rows.sample_rows(64).block)))[0]

    def sum_powers(block: Block) -> tuple[float, Array, Array]:
        context = BlockContext(block)
        weights = context.apply_weights(np.ones(block.size) * get_primal(fit.compute_fit_weights(context)))
        matrix, outcome = get_design_matrix(context, fit.design), get_primal(fit.response(context)) - origin
        gram = GramMatrix.from_matrix(matrix, weights)
        sums = np.append(matrix.multiply_transposed(weights, len(fit.parameters)), weights @ outcome)
        return weights.sum(), sums, np.concatenate([gram.inner.diagonal(), gram.diagonal, [weights @ outcome**2]])

    total_weight, sums, squares = variance.rows.map_reduce(sum_powers, fit.design.block_row_count)
    sds = np.sqrt(np.maximum(squares - sums**2 / total_weight, 0))
    gradients = compute_coefficient_gradients(fit, variance.formula)
    return {term: float(sds[vector.argmax()] / sds[-1]) for term, vector in gradients.items() if term != "Intercept"}
