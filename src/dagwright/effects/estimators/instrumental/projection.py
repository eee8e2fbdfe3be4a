"""Weighted least squares on factors with many levels and a few dense columns, with blocks of the hat matrix.

The factor with the most levels is absorbed, the other factors follow in `CrossedFactors`, and the dense columns are
orthonormalised last. The hat matrix is the sum of these three parts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dagwright.effects.estimators.instrumental.crossed_factors import CrossedFactors, factorize
from dagwright.models.design.gram import COLLINEARITY_TOLERANCE
from dagwright.tables.dataset import Array

_MAX_ITERATION_COUNT, _SOLVER_TOLERANCE = 1_000, 1e-9
_MAX_LEVERAGE = 0.99


class Projection:
    def __init__(self, factors: Sequence[Array], dense: Array, counts: Array, weights: Array) -> None:
        """`factors` are level indices, and `dense` has a row for each column. There is always an intercept."""
        self.weights, self.total_weights = weights, counts * weights
        *others, self.cells = sorted(map(factorize, factors), key=np.max) or [np.zeros(len(counts), np.intp)]
        self.cell_weights = np.bincount(self.cells, self.total_weights)
        self.crossed = CrossedFactors(others, self.cells, self.total_weights) if others else None
        self.basis = np.zeros((0, len(counts)))
        if len(dense):
            dense = dense - np.average(dense, axis=1, weights=self.total_weights)[:, None]
            scales = np.sqrt(dense**2 @ self.total_weights).clip(1e-300)
            residuals = np.array([self.residualize(row) / scale for row, scale in zip(dense, scales, strict=True)])
            eigenvalues, eigenvectors = np.linalg.eigh(residuals * self.total_weights @ residuals.T)
            is_positive = eigenvalues > COLLINEARITY_TOLERANCE
            self.basis = (eigenvectors[:, is_positive] / np.sqrt(eigenvalues[is_positive])).T @ residuals
        self.rank = len(self.cell_weights) + (self.crossed.rank if self.crossed else 0) + len(self.basis)

    def residualize(self, values: Array) -> Array:
        residuals = self._demean(values)
        if self.crossed:
            residuals -= self._demean(self.crossed.fit_effects(residuals * self.total_weights))
        if len(self.basis):
            residuals -= self.basis @ (residuals * self.total_weights) @ self.basis
        return residuals

    @cached_property
    def leverage(self) -> Array:
        """That of one observation of each row."""
        diagonal = 1 / self.cell_weights[self.cells] + np.einsum("ij,ij->j", self.basis, self.basis)
        return np.asarray(self.weights * (diagonal + (self.crossed.compute_diagonal() if self.crossed else 0)))

    def restrict_to_units(self, units: Array | None, *, exact: bool = True) -> "HatBlocks":
        """`units` are cluster indices, or None for observations. Unless `exact`, a costly part may be left out."""
        if units is None:
            return HatBlocks(self, None, lambda values: self.leverage * values)
        groups = factorize(units * len(self.cell_weights) + self.cells)
        row_cell_weights = self.cell_weights[self.cells]
        multiply_crossed = self.crossed.build_block_product(units, exact) if self.crossed else None

        def multiply(values: Array) -> Array:
            weighted = values * self.total_weights
            product: Array = np.bincount(groups, weighted)[groups] / row_cell_weights
            for column in self.basis:
                product += column * np.bincount(units, column * weighted)[units]
            return product + multiply_crossed(weighted) if multiply_crossed else product

        return HatBlocks(self, units, multiply)

    def _demean(self, values: Array) -> Array:
        means = np.bincount(self.cells, values * self.total_weights) / self.cell_weights
        return np.asarray(values - means[self.cells])


@dataclass(frozen=True, eq=False)
class HatBlocks:
    """The part B of a hat matrix that joins rows of the same unit."""

    projection: Projection
    units: Array | None
    multiply: Callable[[Array], Array]

    def leave_out(self, residuals: Array, noise_floor: float) -> Array:
        """Return (I - B)^-1 `residuals`: those of the fits that leave out each row's unit.

        I - B is singular if a fixed effect lies within one unit. The residuals are orthogonal to that effect, so
        conjugate gradients converge to the solution that absorbs it first. `noise_floor` is a sum of squares.
        """
        if self.units is None:
            return np.asarray(residuals / (1 - self.projection.leverage))
        weights = self.projection.total_weights
        solution, remainder, direction = np.zeros_like(residuals), residuals.copy(), residuals.copy()
        norm = remainder**2 @ weights
        threshold = max(_SOLVER_TOLERANCE**2 * norm, noise_floor)
        for _ in range(_MAX_ITERATION_COUNT):
            if norm <= threshold:
                break
            product = direction - self.multiply(direction)
            step = norm / (direction * product @ weights)
            solution += step * direction
            remainder -= step * product
            norm, previous_norm = remainder**2 @ weights, norm
            direction = remainder + norm / previous_norm * direction
        return solution

    def compute_inflation(self, loadings: Array, includes_loadings: bool) -> Array:
        """Return 1 / sqrt(1 - leverage) for each row's unit, with the leverage taken in the direction of `loadings`.

        With `includes_loadings`, the regression also has `loadings` as a column.
        """
        projection, units = self.projection, self.units
        squares = loadings**2 * projection.total_weights
        if units is None:
            leverage, unit_squares = projection.leverage, loadings**2 * projection.weights
        else:
            unit_squares = np.bincount(units, squares)[units]
            explained = np.bincount(units, loadings * self.multiply(loadings) * projection.total_weights)[units]
            leverage = explained / unit_squares.clip(1e-300)
        leverage = leverage + includes_loadings * unit_squares / squares.sum()
        return np.asarray((1 - leverage.clip(0, _MAX_LEVERAGE)) ** -0.5)
