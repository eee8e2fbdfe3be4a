"""Gram matrices X'WX, and a solver that first eliminates the absorbed factor."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dagwright.models.design.matrix import DesignMatrix, GroupSums, compute_cross_products
from dagwright.tables.dataset import Array

COLLINEARITY_TOLERANCE = 1e-10
"""A column is redundant if earlier columns leave less than this fraction of its sum of squares unexplained."""
_RIDGE = 1e-13
_MAX_NARROW_COLUMN_COUNT = 32


@dataclass(frozen=True, eq=False)
class GramMatrix:
    """The symmetric matrix [[inner, border'], [border, diag(diagonal)]].

    The diagonal part belongs to the absorbed factor, whose level indicators are orthogonal.
    """

    inner: Array
    border: Array
    diagonal: Array
    total_weight: float
    """The sum of the weights."""

    @classmethod
    def from_matrix(cls, matrix: DesignMatrix, weights: Array | None) -> "GramMatrix":
        dense = matrix.dense
        column_count, row_count = dense.shape
        weights = np.ones(row_count) if weights is None else weights
        inner_size = matrix.factor_codes[-1][0].start if matrix.factor_codes else column_count
        inner, border, diagonal = np.zeros((inner_size, inner_size)), np.zeros((0, inner_size)), np.zeros(0)
        if column_count > _MAX_NARROW_COLUMN_COUNT:  # a symmetric product halves the operation count
            left = right = dense * np.sqrt(weights)
        else:
            left, right = dense * weights, dense
        inner[:column_count, :column_count] = compute_cross_products(left, right)
        if matrix.factor_codes and matrix.factor_codes[-1][1] is None:
            border, diagonal = compute_cross_products(dense, weights)[None], np.atleast_1d(weights.sum())
        elif matrix.factor_codes:
            for parameter_slice, border, diagonal in _iter_factor_blocks(matrix, weights):
                if parameter_slice.start < inner_size:
                    inner[parameter_slice, : parameter_slice.start] = border
                    inner[: parameter_slice.start, parameter_slice] = border.T
                    inner[parameter_slice, parameter_slice] = np.diag(diagonal)
        return cls(inner, border, diagonal, float(weights.sum()))

    def __add__(self, other: "GramMatrix") -> "GramMatrix":
        blocks = self.inner + other.inner, self.border + other.border, self.diagonal + other.diagonal
        return GramMatrix(*blocks, self.total_weight + other.total_weight)

    def add_penalties(self, penalties: Array) -> "GramMatrix":
        """Add to the diagonal. The absorbed factor has no penalty."""
        return replace(self, inner=self.inner + np.diag(penalties[: len(self.inner)]))

    def scale_by(self, factor: float) -> "GramMatrix":
        return GramMatrix(self.inner * factor, self.border * factor, self.diagonal * factor, self.total_weight * factor)

    def multiply_vectors(self, vectors: Array) -> Array:
        top, bottom = np.split(vectors, [len(self.inner)])
        inner_product = self.inner @ top + self.border.T @ bottom
        return np.concatenate([inner_product, self.border @ top + self.diagonal[:, None] * bottom])

    def to_dense(self) -> Array:
        return np.block([[self.inner, self.border.T], [self.border, np.diag(self.diagonal)]])


def _iter_factor_blocks(matrix: DesignMatrix, weights: Array) -> Iterator[tuple[slice, Array, Array]]:
    """For each factor: its parameters, its products with all earlier columns, and its diagonal."""
    level_counts = [parameter_slice.stop - parameter_slice.start for parameter_slice, _ in matrix.factor_codes]
    factors, sums = [np.asarray(codes) for _, codes in matrix.factor_codes], matrix.group_sums
    if len(factors) > 1 and (cell_count := math.prod(level_counts)) < len(weights) // 16:
        # Few combinations of levels: aggregating by cell first reduces the work per factor.
        cells = factors[0]
        for codes, level_count in zip(factors[1:], level_counts[1:], strict=True):
            cells = cells * level_count + codes
        cell_weights = np.bincount(cells, weights, cell_count)
        sums = GroupSums(sums.sum_by_group(cells, cell_count, weights).T / np.where(cell_weights, cell_weights, 1))
        factors, weights = list(np.indices(level_counts).reshape(len(level_counts), -1)), cell_weights
    for factor_index, (codes, level_count) in enumerate(zip(factors, level_counts, strict=True)):
        cross_tables = [
            np.bincount(codes * width + other_codes, weights, level_count * width).reshape(level_count, width)
            for other_codes, width in zip(factors[:factor_index], level_counts, strict=False)
        ]
        border = np.hstack([sums.sum_by_group(codes, level_count, weights), *cross_tables])
        yield matrix.factor_codes[factor_index][0], border, np.bincount(codes, weights, level_count)


class GramSolver:
    """Solves H x = b. The coefficients of redundant columns are fixed at zero; no pseudo-inverse is used.

    Columns are pivoted cyclically from `first_column`. Of collinear columns, the later in that order is dropped.
    """

    def __init__(self, gram: GramMatrix, first_column: int = 0) -> None:
        self.gram = gram
        is_nonempty = gram.diagonal > 0
        self._inverse_diagonal = np.divide(1, gram.diagonal, np.zeros(len(is_nonempty)), where=is_nonempty)
        self._level_means = gram.border * self._inverse_diagonal[:, None]
        self._schur_complement = gram.inner - gram.border.T @ self._level_means
        self.scales = np.sqrt(gram.inner.diagonal())
        order = np.arange(first_column, first_column + len(self.scales)) % max(len(self.scales), 1)
        order = order[self.scales[order] > 0]
        scales = self.scales[order]
        scaled_complement = self._schur_complement[order][:, order] / np.outer(scales, scales)
        pivot_indices, factor = _compute_rank_revealing_cholesky(scaled_complement)
        self.pivot_indices = order[pivot_indices]
        self.rank = len(self.pivot_indices) + int(is_nonempty.sum())
        self.min_pivot = float(factor.diagonal().min(initial=1) ** 2)
        self._whitening_matrix = np.zeros((len(self.pivot_indices), len(self.scales)))
        self._whitening_matrix[:, self.pivot_indices] = invert_lower_triangular(factor) / scales[pivot_indices]

    @cached_property
    def free_mask(self) -> Array:
        """False for the redundant columns, and for the absorbed factor's levels that have no rows."""
        return np.concatenate([np.isin(np.arange(len(self.scales)), self.pivot_indices), self._inverse_diagonal != 0])

    @cached_property
    def dropped_indices(self) -> Array:
        return np.flatnonzero(~self.free_mask)

    def compute_effective_rank(self, penalties: Array) -> float:
        """Return the trace of the hat matrix, if the Gram matrix includes `penalties`."""
        return self.rank - float(np.square(self._whitening_matrix).sum(axis=0) @ penalties[: len(self.scales)])

    def solve_system(self, right_hand_sides: Array) -> Array:
        top, bottom = right_hand_sides[: len(self.scales)], right_hand_sides[len(self.scales) :]
        inner = self._whitening_matrix.T @ (self._whitening_matrix @ (top - self._level_means.T @ bottom))
        levels = (bottom.T * self._inverse_diagonal).T - self._level_means @ inner
        return np.concatenate([inner, levels])

    def flag_non_estimable(self, gradients: Array) -> Array:
        """Return a mask of shape (dropped_count, quantity_count), true where a quantity depends on a dropped parameter.

        Such a quantity is not estimable: dropping a different parameter would change it.
        """
        solutions = self.solve_system(gradients)
        residuals = np.abs(gradients - self.gram.multiply_vectors(solutions))[self.dropped_indices]
        gradient_norms = np.sqrt(np.abs((gradients * solutions).sum(axis=0)))
        scales = np.concatenate([self.scales, np.sqrt(self.gram.diagonal)])[self.dropped_indices]
        return np.asarray(residuals > 1e-4 * np.outer(scales, gradient_norms) + 1e-9)

    def find_collinear_parameters(self, column: int) -> list[int]:
        """Return the parameters that span the dropped `column`. One index represents the whole absorbed factor."""
        unit_vector = np.zeros((len(self.scales) + len(self._inverse_diagonal), 1))
        unit_vector[column] = 1
        inner, levels = np.split(self.solve_system(self.gram.multiply_vectors(unit_vector))[:, 0], [len(self.scales)])
        parameter_indices = np.flatnonzero(np.abs(inner) * self.scales > 1e-4 * self.scales[column]).tolist()
        levels = levels[self._inverse_diagonal > 0]
        if len(levels) and np.ptp(levels) * np.sqrt(self.gram.diagonal.sum()) > 1e-4 * self.scales[column]:
            parameter_indices.append(len(self.scales))
        return list(parameter_indices)

    def compute_quadratic_forms(self, matrix: DesignMatrix) -> Array:
        """Return x' H^-1 x for each row x."""
        rows = matrix.to_dense(len(self.scales))
        absorbed_term: Array | float = 0.0
        if matrix.factor_codes:
            codes = matrix.factor_codes[-1][1]
            codes = np.zeros(1, int) if codes is None else codes
            rows -= self._level_means[codes].T
            absorbed_term = self._inverse_diagonal[codes]
        whitened = self._whitening_matrix @ rows
        return np.asarray(np.einsum("ij,ij->j", whitened, whitened) + absorbed_term)


def _compute_rank_revealing_cholesky(matrix: Array) -> tuple[Array, Array]:
    """Return the indices of the columns that are linearly independent of earlier ones, and their Cholesky factor."""
    with suppress(np.linalg.LinAlgError):
        if (factor := np.linalg.cholesky(matrix)).diagonal().min(initial=1) ** 2 > COLLINEARITY_TOLERANCE:
            return np.arange(len(matrix)), factor
    with suppress(np.linalg.LinAlgError):
        # A small ridge lets the factorisation continue past a redundant column, whose pivot is then near zero.
        pivots = np.linalg.cholesky(matrix + np.eye(len(matrix)) * _RIDGE).diagonal()
        indices = np.flatnonzero(pivots**2 > COLLINEARITY_TOLERANCE)
        factor = np.linalg.cholesky(matrix[indices][:, indices] if len(indices) < len(matrix) else matrix)
        if (factor.diagonal() ** 2 > COLLINEARITY_TOLERANCE).all():
            return indices, factor
    if len(matrix) == 1:
        return np.zeros(0, int), np.zeros((0, 0))
    half = len(matrix) // 2
    leading_indices, top = _compute_rank_revealing_cholesky(matrix[:half, :half])
    lower_left = np.linalg.solve(top, matrix[leading_indices, half:]).T
    trailing_indices, bottom = _compute_rank_revealing_cholesky(matrix[half:, half:] - lower_left @ lower_left.T)
    factor = np.zeros((len(leading_indices) + len(trailing_indices),) * 2)
    factor[: len(leading_indices), : len(leading_indices)] = top
    factor[len(leading_indices) :] = np.hstack([lower_left[trailing_indices], bottom])
    return np.concatenate([leading_indices, trailing_indices + half]), factor


def invert_lower_triangular(matrix: Array) -> Array:
    """Invert by halves. NumPy has no triangular solver, and its general inverse is several times slower."""
    if len(matrix) <= 32:
        return np.linalg.inv(matrix)
    half, inverse = len(matrix) // 2, np.zeros_like(matrix)
    inverse[:half, :half] = top = invert_lower_triangular(matrix[:half, :half])
    inverse[half:, half:] = bottom = invert_lower_triangular(matrix[half:, half:])
    inverse[half:, :half] = -bottom @ (matrix[half:, :half] @ top)
    return inverse
