"""The exact CR2 variance of a linear model, as `lm_robust` and Stata's `vce(hc2 cluster)` report it."""

import numpy as np

from dagwright.errors import NotSupportedError
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.regression.fits.regression_fit import GLMFit
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Dataset

MAX_DESIGN_ELEMENTS = 50_000_000


def compute_cr2_variances(rows: Dataset, fit: GLMFit, gradients: Array) -> tuple[Array, Array]:
    """Return the variance and Satterthwaite's df of each quantity (Pustejovsky and Tipton 2018).

    The working model has independent errors of equal variance. Takes O(n p²) time.
    """
    if rows.n * (parameter_count := fit.design.parameter_count) > MAX_DESIGN_ELEMENTS:
        raise NotSupportedError(
            f"Exact CR2 standard errors are limited to {MAX_DESIGN_ELEMENTS:,} rows times parameters. "
            f"Use {format_option('errors', 'robust')}."
        )
    block = rows.load_into_memory("The CR2 variance").block
    order = np.argsort(np.asarray(block.clusters), kind="stable")
    block = block.take(order if block.counts is None else np.repeat(order, block.counts[order].astype(np.intp)))
    context = BlockContext(block)
    is_fitted = np.ones(block.size) * get_primal(fit.compute_fit_weights(context))
    design = (fit.design.build_matrix(context.source).to_dense(parameter_count) * is_fitted).T
    # With `leverages` = W X (X'WX)^-1, the hat matrix is design @ leverages.T.
    leverages = fit.solver.solve_system(design.T if block.weights is None else design.T * block.weights).T
    leverage_gram, residuals = leverages.T @ leverages, fit.compute_scores(context)[0].value
    variances, squares, design_sums, leverage_sums = np.zeros(gradients.shape[1]), [], [], []
    for members in np.split(np.arange(block.size), np.flatnonzero(np.diff(np.asarray(block.clusters))) + 1):
        x, h = design[members], leverages[members]
        # The residuals' covariance differs from the identity only within the span of `basis`.
        basis = np.linalg.qr(np.hstack([x, h]))[0]
        x_part, h_part = basis.T @ x, basis.T @ h
        hat = x_part @ h_part.T
        eigenvalues, eigenvectors = np.linalg.eigh(np.eye(len(hat)) - hat - hat.T + x_part @ leverage_gram @ x_part.T)
        inverse_roots = np.where(eigenvalues > 1e-9, np.abs(eigenvalues), np.inf) ** -0.5
        loadings = basis @ (eigenvectors * inverse_roots @ eigenvectors.T @ h_part @ gradients)
        variances += (residuals[members] @ loadings) ** 2
        squares.append((loadings**2).sum(axis=0))
        design_sums.append(loadings.T @ x)
        leverage_sums.append(loadings.T @ h)
    per_quantity = zip(np.array(squares).T, np.stack(design_sums, axis=1), np.stack(leverage_sums, axis=1), strict=True)
    return variances, np.array([_compute_satterthwaite_df(*sums, leverage_gram) for sums in per_quantity])


def _compute_satterthwaite_df(squares: Array, design_sums: Array, leverage_sums: Array, leverage_gram: Array) -> float:
    """The clusters' terms have the covariance diag(squares) + left @ right.T, which is never formed."""
    left = np.hstack([design_sums, -leverage_sums])
    right = np.hstack([design_sums @ leverage_gram - leverage_sums, design_sums])
    diagonal, reduced = np.vecdot(left, right), right.T @ left
    squared_norm = squares @ (squares + 2 * diagonal) + np.sum(reduced * reduced.T)
    return float((squares + diagonal).sum() ** 2 / squared_norm) if squared_norm > 0 else 1.0
