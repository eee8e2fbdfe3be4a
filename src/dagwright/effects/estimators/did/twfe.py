"""The two-way fixed-effects regression, for comparison."""

from collections.abc import Sequence

import numpy as np

from dagwright.effects.estimators.did.panel import Panel
from dagwright.models.inference.wald import Estimate, build_wald_estimate
from dagwright.tables.dataset import Array


def fit_twfe(
    panel: Panel, covariates: Sequence[Array], row_clusters: Array | None, unit_clusters: Array | None
) -> Estimate:
    """Regress the outcome on the exposure and `covariates` within units and periods, with the conventional CR1 error.

    The unit effects are eliminated exactly, which leaves one equation for each period. If no covariate or cluster
    distinguishes the rows of a cell, the regression is on the cells' means.
    """
    cell_weights, uses_cells = panel.cell_weights, unit_clusters is not None and not covariates
    weights, unit_weights = cell_weights if uses_cells else panel.row_weights, cell_weights.sum(axis=0) + 1e-300
    shares = cell_weights / unit_weights
    inverse = np.linalg.pinv(np.diag(cell_weights.sum(axis=1)) - shares @ cell_weights.T, rcond=1e-10, hermitian=True)

    def remove_fixed_effects(values: Array) -> Array:
        sums = values * weights if uses_cells else panel.sum_cells(values * weights)
        unit_sums = sums.sum(axis=0)
        period_effects = inverse @ (sums.sum(axis=1) - shares @ unit_sums)
        effects = np.add(period_effects[:, None], unit_sums / unit_weights - period_effects @ shares, out=sums)
        return np.asarray(values - (effects if uses_cells else effects.take(panel.cell_indices)))

    is_treated, rank = np.arange(panel.shape[0])[:, None] >= panel.first_treated, 0
    variables = (
        (is_treated, panel.cell_outcomes) if uses_cells else (is_treated.take(panel.cell_indices), panel.outcome)
    )
    exposure, outcome = map(remove_fixed_effects, variables)
    if covariates:
        design = np.array([remove_fixed_effects(column) for column in covariates])
        weighted = design * (weights / weights.sum())
        eigenvalues, eigenvectors = np.linalg.eigh(weighted @ design.T)
        vectors = eigenvectors[:, eigenvalues > 1e-10] / np.sqrt(eigenvalues[eigenvalues > 1e-10])
        exposure, outcome = (v - (weighted @ v) @ vectors @ vectors.T @ design for v in (exposure, outcome))
        rank = vectors.shape[1]
    loadings = exposure * weights
    information = np.vdot(loadings, exposure)
    estimate = np.vdot(loadings, outcome) / information
    scores, n = loadings * (outcome - estimate * exposure), panel.rows.n
    is_observed = unit_weights > 1e-300
    df = n - rank - np.count_nonzero(cell_weights.any(axis=1)) - (is_observed.sum() if unit_clusters is None else 1)
    if row_clusters is None:
        counts = panel.block.counts
        variance = scores @ (scores if counts is None else scores / counts) * n / max(df, 1)
    else:
        if uses_cells and unit_clusters is not None:
            row_clusters, scores = unit_clusters[is_observed], scores.sum(axis=0)[is_observed]
        sums, cluster_count = np.bincount(row_clusters, scores), np.count_nonzero(np.bincount(row_clusters))
        variance, df = sums @ sums * cluster_count / (cluster_count - 1) * (n - 1) / max(df, 1), cluster_count - 1
    return build_wald_estimate(estimate, np.sqrt(variance) / information, max(float(df), 1))
