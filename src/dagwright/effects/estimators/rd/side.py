"""The rows on one side of a cutoff, and kernel-weighted polynomial fits to them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dagwright.effects.estimators.rd.neighbours import NEIGHBOUR_COUNT, TIE_TOLERANCE, compute_neighbour_residuals
from dagwright.tables.dataset import Array, Block

_MAX_LEVERAGE = 0.99


@dataclass(frozen=True, eq=False)
class Side:
    """Rows are sorted by their distance from the cutoff, so that every window is a prefix."""

    row_indices: Array
    distances: Array
    responses: Array
    """A row for each response."""
    counts: Array
    weights: Array
    clusters: Array | None
    _residuals: list[Array] = field(default_factory=list, init=False)

    @classmethod
    def from_rows(cls, block: Block, row_indices: Array, distances: Array, responses: Array) -> "Side":
        """`distances` and `responses` cover the whole block, and `row_indices` is sorted by distance."""
        ones = np.ones(len(row_indices))
        counts, weights = (ones if each is None else each[row_indices] for each in (block.counts, block.weights))
        clusters = None if block.clusters is None else block.clusters[row_indices].astype(np.intp)
        return cls(row_indices, distances[row_indices], responses.take(row_indices, axis=1), counts, weights, clusters)

    @cached_property
    def total_weights(self) -> Array:
        return np.asarray(self.counts * self.weights)

    @cached_property
    def value_starts(self) -> Array:
        """The first position of each distinct distance."""
        return np.flatnonzero(np.append(len(self.distances) > 0, self.distances[1:] != self.distances[:-1]))

    @property
    def value_count(self) -> int:
        return len(self.value_starts)

    def count_rows_within(self, bandwidth: float) -> int:
        return int(np.searchsorted(self.distances, bandwidth * (1 - TIE_TOLERANCE)))

    def find_min_bandwidth(self, value_count: int) -> float:
        """Return a bandwidth that gives weight to `value_count` distinct values, or to all if there are fewer."""
        if value_count < self.value_count:
            return float(self.distances[self.value_starts[value_count]])
        return float(self.distances[-1] + np.ptp(self.distances) / max(self.value_count - 1, 1))

    def get_neighbour_residuals(self, size: int) -> Array:
        """Return those of the first `size` rows. Only the largest prefix asked for is computed."""
        if not self._residuals or self._residuals[0].shape[1] < size:
            value_count = int(np.searchsorted(self.value_starts, size))
            bounds = np.append(self.value_starts[: value_count + NEIGHBOUR_COUNT + 1], len(self.distances))
            bounds = bounds[: value_count + NEIGHBOUR_COUNT + 1]
            arrays = (each[..., : bounds[-1]] for each in (self.distances, self.responses, self.counts, self.weights))
            self._residuals[:] = [compute_neighbour_residuals(bounds, *arrays)[:, : bounds[value_count]]]
        return self._residuals[0][:, :size]

    def fit_polynomial(self, degree: int, bandwidth: float) -> "LocalFit":
        size = self.count_rows_within(bandwidth)
        basis = build_powers(self.distances[:size] / bandwidth, degree)
        kernel = 1 - basis[1]
        weighted_basis = basis * (kernel * self.total_weights[:size])
        inverse_gram = np.linalg.pinv(weighted_basis @ basis.T, hermitian=True)
        origins = self.responses[:, :1]
        coefficients = (self.responses[:, :size] - origins) @ weighted_basis.T @ inverse_gram
        coefficients[:, :1] += origins
        return LocalFit(self, bandwidth, basis, kernel, inverse_gram, coefficients)


@dataclass(frozen=True, eq=False)
class LocalFit:
    """A polynomial in distance / `bandwidth`, fitted with a triangular kernel."""

    side: Side
    bandwidth: float
    basis: Array
    kernel: Array
    inverse_gram: Array
    coefficients: Array
    """Of shape (response_count, degree + 1)."""

    @property
    def size(self) -> int:
        return len(self.kernel)

    def compute_loadings(self, power: int) -> Array:
        """Return each observation's derivative of the coefficient of `power`, before its sampling weight."""
        return np.asarray(self.inverse_gram[power] @ self.basis * self.kernel)

    def compute_bias_constant(self, power: int) -> float:
        """Return the bias in the coefficient of `power` from a unit coefficient of the first omitted power."""
        omitted = self.basis[-1] * self.basis[1] * self.side.total_weights[: self.size]
        return float(self.compute_loadings(power) @ omitted)

    def compute_residuals(self, power: int, size: int) -> Array:
        """Return residuals of the first `size` rows, for the variance of the coefficient of `power`.

        Neighbours lie in different clusters, so clustered rows use the fit's own residuals, over sqrt(1 - leverage).
        """
        side = self.side
        if side.clusters is None:
            return side.get_neighbour_residuals(size)
        basis = self.basis if size == self.size else build_powers(side.distances[:size] / self.bandwidth, self.degree)
        residuals: Array = side.responses[:, :size] - self.coefficients @ basis
        clusters, direction = side.clusters[: self.size], self.inverse_gram[power] @ self.basis
        weighted = direction * self.kernel * side.total_weights[: self.size]
        projections = np.array([np.bincount(clusters, weighted * row) for row in self.basis])
        explained = np.einsum("ij,ij->j", self.inverse_gram @ projections, projections)
        leverage = explained / np.maximum(np.bincount(clusters, weighted * direction), 1e-300)
        residuals[:, : self.size] /= np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE))[clusters]
        return residuals

    def compute_variance(self, power: int, combination: Array) -> float:
        """Return the variance of the coefficient of `power`, for a linear `combination` of the responses."""
        side, size = self.side, self.size
        scores = (
            self.compute_loadings(power) * (combination @ self.compute_residuals(power, size)) * side.weights[:size]
        )
        if side.clusters is None:
            return float(side.counts[:size] @ scores**2)
        return float(np.square(np.bincount(side.clusters[:size], side.counts[:size] * scores)).sum())

    @property
    def degree(self) -> int:
        return len(self.basis) - 1


def build_powers(values: Array, degree: int) -> Array:
    powers = np.ones((degree + 1, len(values)))
    for power in range(degree):
        np.multiply(powers[power], values, out=powers[power + 1])
    return powers
