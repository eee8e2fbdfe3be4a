"""The rows that selection runs on, with their weights and clusters."""

import numpy as np

from dagwright.models.design.matrix import GroupSums
from dagwright.tables.dataset import Array


def normalize_weights(weights: Array, counts: Array) -> Array:
    """Return `weights * counts`, scaled to sum to Kish's effective sample size."""
    return np.asarray(weights * counts * (counts @ weights) / (counts @ weights**2))


class Sample:
    """The response and the sampling design. Weights and counts must be positive."""

    def __init__(self, response: Array, weights: Array | None, counts: Array | None, clusters: Array | None) -> None:
        self.response = response
        self.row_count = len(response)
        ones = np.ones(self.row_count)
        self.counts = ones if counts is None else counts
        self.weights = normalize_weights(ones if weights is None else weights, self.counts)
        self.has_design_effect = clusters is not None or weights is not None
        self._clusters = None if clusters is None else np.unique(clusters, return_inverse=True)[1]
        self.weights *= self.count_independent_values(response) / self.weights.sum()
        self.effective_size = float(self.weights.sum())

    def count_independent_values(self, values: Array) -> float:
        """Return the effective number of clusters if `values` is constant within each, and of rows otherwise."""
        total = float(self.weights.sum())
        if self._clusters is None:
            return total
        cluster_weights = np.bincount(self._clusters, self.weights)
        cluster_means = np.bincount(self._clusters, self.weights * values) / cluster_weights
        is_cluster_level = np.allclose(values, cluster_means[self._clusters], rtol=0, atol=1e-9 * np.ptp(values))
        return total**2 / float(cluster_weights @ cluster_weights) if is_cluster_level else total

    def count_units_within_levels(self, level_indices: Array) -> float:
        """Return the number of observations, or with clusters the number of pairs of a level and a cluster."""
        if self._clusters is None:
            return float(self.counts.sum())
        return len(np.unique(level_indices * (self._clusters.max() + 1) + self._clusters))

    def compute_mean(self, values: Array) -> Array:
        """Average over the last axis."""
        return np.asarray(values @ self.weights / self.effective_size)

    def compute_score_variances(self, directions: Array, residuals: Array) -> Array:
        """Return the sandwich variance of `directions @ (weights * residuals)`, for each direction.

        A term that isolates a few clusters fits their residuals, and so hides its own variance. The variance under
        a random intercept is therefore a lower bound.
        """
        scores = directions * (self.weights * residuals)
        if self._clusters is None:
            return np.asarray(np.square(scores, out=scores) @ (1 / self.counts))
        cluster_count, ones = int(self._clusters.max()) + 1, np.ones(self.row_count)
        robust = np.square(GroupSums(scores).sum_by_group(self._clusters, cluster_count, ones)).sum(axis=0)
        sizes, sums, squares = (np.bincount(self._clusters, self.counts * residuals**k) for k in range(3))
        variance = squares.sum() / sizes.sum()
        covariance = np.clip((sums**2 - squares).sum() / max((sizes**2 - sizes).sum(), 1), 0, variance)
        between = np.square(GroupSums(directions).sum_by_group(self._clusters, cluster_count, self.weights)).sum(axis=0)
        within = np.square(directions) @ (self.weights**2 / self.counts)
        return np.asarray(np.maximum(robust, covariance * between + (variance - covariance) * within))
