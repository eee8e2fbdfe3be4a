"""Simultaneous confidence bands."""

import numpy as np

from dagwright.models.inference.wald import CONFIDENCE_LEVEL, compute_critical_value
from dagwright.tables.dataset import Array

_DRAW_COUNT = 20_000


def compute_band_factor(covariance: Array, draw_count: int = _DRAW_COUNT) -> float:
    """Return the ratio of the sup-t critical value, simulated with a fixed seed, to the pointwise one."""
    sup_t = float(np.quantile(simulate_max_statistics(covariance, draw_count), CONFIDENCE_LEVEL))
    return max(1.0, round(sup_t / compute_critical_value(), 3))


def simulate_max_statistics(covariance: Array, draw_count: int = _DRAW_COUNT) -> Array:
    """Return draws of the largest absolute z statistic of estimates with this covariance."""
    standard_errors = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(standard_errors, standard_errors))
    correlation_root = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)) @ eigenvectors.T
    draws = np.random.default_rng(0).standard_normal((draw_count, len(standard_errors))) @ correlation_root
    return np.asarray(np.abs(draws).max(axis=1))
