"""Local linear jumps, with the robust bias correction of Calonico, Cattaneo and Titiunik (2014)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dagwright.effects.estimators.rd.bandwidth import Bandwidths
from dagwright.effects.estimators.rd.side import Side
from dagwright.tables.dataset import Array


@dataclass(frozen=True, eq=False)
class Jumps:
    """The first axis of each array is the estimator: local linear, then bias-corrected."""

    limits: Array
    """Of shape (2, side_count, response_count)."""
    row_indices: Array
    loadings: Array
    """Of shape (2, row_count)."""
    residuals: Array
    """Of shape (2, response_count, row_count)."""

    @classmethod
    def from_sides(cls, sides: Sequence[Side], bandwidths: Bandwidths) -> "Jumps":
        limits, row_indices, loadings, residuals = [], [], [], []
        for sign, side in zip((-1, 1), sides, strict=True):
            linear, quadratic = side.fit_polynomial(1, bandwidths.main), side.fit_polynomial(2, bandwidths.bias)
            size = max(linear.size, quadratic.size)
            constant = linear.compute_bias_constant(0) * (bandwidths.main / bandwidths.bias) ** 2
            side_loadings = np.zeros((2, size))
            side_loadings[:, : linear.size] = linear.compute_loadings(0)
            side_loadings[1, : quadratic.size] -= constant * quadratic.compute_loadings(2)
            intercepts = linear.coefficients[:, 0]
            limits.append([intercepts, intercepts - constant * quadratic.coefficients[:, 2]])
            row_indices.append(side.row_indices[:size])
            loadings.append(sign * side_loadings)
            residuals.append([linear.compute_residuals(0, size), quadratic.compute_residuals(0, size)])
        return cls(
            np.stack(limits, axis=1),
            np.concatenate(row_indices),
            np.concatenate(loadings, axis=-1),
            np.concatenate(residuals, axis=-1),
        )

    @property
    def values(self) -> Array:
        """Of shape (2, response_count)."""
        return np.asarray(self.limits[:, 1] - self.limits[:, 0])


def has_enough_values(sides: Sequence[Side], bandwidths: Bandwidths) -> bool:
    """Whether each side has two distinct values for the line, and three for the quadratic."""
    return all(
        np.searchsorted(side.value_starts, side.count_rows_within(bandwidth)) >= value_count
        for side in sides
        for value_count, bandwidth in enumerate(bandwidths, 2)
    )
