"""The density of a continuous column's residuals, with a modelled scale and a free shape.

Under a normal density, an imputed covariate would act as a latent class that explains skewness or unequal variances.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dagwright.models.imputation.regression import Batch, sum_terms
from dagwright.models.selection.terms import Product, TermEvaluator
from dagwright.tables.dataset import Array

_GRID = np.linspace(-12, 12, 961)
"""In standard deviations."""
_BANDWIDTH = 0.35
_MIN_RELATIVE_SCALE = 0.3


@dataclass(frozen=True, eq=False)
class ResidualDensity:
    scale_terms: Sequence[Product]
    scale_coefficients: Array
    """Of the scale, relative to `sd`."""
    sd: float
    log_densities: Array

    @classmethod
    def from_residuals(cls, residuals: Array, rows: Batch, terms: Sequence[Product]) -> "ResidualDensity":
        """Regress the absolute residuals on `terms`, the intercept first, and smooth the standardised residuals."""
        matrix = TermEvaluator(rows.values, rows.size).evaluate_terms(terms[1:])
        means, sizes = matrix.mean(axis=1), np.abs(residuals) / max(np.abs(residuals).mean(), 1e-300)
        matrix -= means[:, None]
        gram, moments = matrix @ matrix.T, matrix @ sizes
        slopes = np.linalg.solve(gram + np.diag(gram.diagonal() * 1e-6 + 1e-300), moments)
        # James-Stein shrinkage leaves the scale constant if the variances are equal.
        slopes *= max(1 - len(slopes) * sizes.var() / max(slopes @ moments, 1e-300), 0)
        scores = residuals / np.maximum(1 + slopes @ matrix, _MIN_RELATIVE_SCALE)
        sd = max(float(scores.std()), 1e-300)
        # The kernel adds variance, which this takes away beforehand.
        scores *= np.sqrt(1 - _BANDWIDTH**2) / sd
        counts = np.bincount(_find_grid_indices(scores), minlength=len(_GRID))
        densities = np.convolve(counts, np.exp(-0.5 * (_GRID / _BANDWIDTH) ** 2), "same")
        tail = np.exp(-np.abs(_GRID)) / 10
        return cls(terms, np.append(1 - slopes @ means, slopes), sd, np.log(densities + tail))

    def compute_log_density(self, residuals: Array, batch: Batch) -> Array:
        scales = np.maximum(sum_terms(self.scale_terms, self.scale_coefficients, batch), _MIN_RELATIVE_SCALE)
        return np.asarray(self.log_densities[_find_grid_indices(residuals / (self.sd * scales))] - np.log(scales))


def _find_grid_indices(scores: Array) -> Array:
    return np.asarray(((scores - _GRID[0]) / (_GRID[1] - _GRID[0]) + 0.5).clip(0, len(_GRID) - 1), np.intp)
