"""The Anderson-Rubin (1949) test and confidence set, which are valid with weak instruments.

At the true effect b, the instruments do not predict outcome - b * exposure.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dagwright.models.inference.wald import (
    CONFIDENCE_LEVEL,
    compute_critical_value,
    compute_two_sided_p_value,
    compute_wald_p_value,
)
from dagwright.tables.dataset import Array

Interval = tuple[float, float]


@dataclass(frozen=True, eq=False)
class AndersonRubinTest:
    """At `point_estimate` + d, the instruments' coefficients are `residual_coefficients` - d * `slopes`."""

    point_estimate: float
    slopes: Array
    residual_coefficients: Array
    covariance: Array
    """The joint covariance of `slopes` and `residual_coefficients`, in that order."""
    df: float

    def compute_p_value(self, effect: float) -> float:
        moments, covariance = self._evaluate_moments(effect - self.point_estimate)
        if len(moments) > 1:
            return compute_wald_p_value(moments, covariance, self.df)
        se = math.sqrt(max(covariance[0, 0], 0))
        return compute_two_sided_p_value(moments[0] / se, self.df) if se else math.nan

    def compute_confidence_set(self) -> tuple[Interval, ...]:
        """Return the 95% confidence set. It may be unbounded, disconnected or, if overidentified, empty."""
        noise, signal = (self._evaluate_moments(0)[1].trace(), self.point_estimate**2 * self.slopes @ self.slopes)
        if noise <= 1e-20 * signal:  # The exposure and covariates determine the outcome.
            return ((self.point_estimate, self.point_estimate),)
        intervals: list[Interval] = []
        for low, high in pairwise([-math.inf, *self._find_boundary_points(), math.inf]):
            if self.compute_p_value(_choose_interior_point(low, high, self.point_estimate)) >= 1 - CONFIDENCE_LEVEL:
                is_adjacent = bool(intervals) and intervals[-1][1] == low
                intervals.append((intervals.pop()[0] if is_adjacent else low, high))
        return tuple(intervals)

    def compute_hansen_p_value(self) -> float | None:
        """Return the p-value of Hansen's (1982) test of overidentifying restrictions."""
        if len(self.slopes) == 1:
            return None
        null_basis = np.linalg.svd(self.slopes[None])[2][1:]
        covariance = null_basis @ self._evaluate_moments(0)[1] @ null_basis.T
        return compute_wald_p_value(null_basis @ self.residual_coefficients, covariance, self.df)

    def _evaluate_moments(self, shift: float) -> tuple[Array, Array]:
        transform = np.kron([-shift, 1], np.eye(len(self.slopes)))
        return (self.residual_coefficients - shift * self.slopes, transform @ self.covariance @ transform.T)

    def _find_boundary_points(self) -> list[float]:
        """The statistic equals its critical value c where c V(d) - g(d) g(d)' is singular.

        That matrix is quadratic in d, so the 1 / d are the eigenvalues of a companion matrix.
        """
        instrument_count = len(self.slopes)
        coefficients = np.concatenate([self.slopes, self.residual_coefficients])
        quadratic_form = self._compute_critical_value() * self.covariance - np.outer(coefficients, coefficients)
        (square, cross), (_, constant) = (np.hsplit(half, 2) for half in np.vsplit(quadratic_form, 2))
        companion_rows = np.linalg.lstsq(constant, np.hstack([cross + cross.T, -square]))[0]
        roots = np.linalg.eigvals(np.vstack([companion_rows, np.eye(instrument_count, 2 * instrument_count)]))
        real_roots = roots.real[(abs(roots.imag) <= 1e-9 * abs(roots)) & (abs(roots) > 1e-12 * abs(roots).max())]
        return sorted(set((self.point_estimate + 1 / real_roots).tolist()))

    def _compute_critical_value(self) -> float:
        numerator_df = len(self.slopes)
        if numerator_df == 1:
            return compute_critical_value(self.df) ** 2
        from scipy.special import fdtri

        denominator_df = max(self.df - numerator_df + 1, 1)
        return float(fdtri(numerator_df, denominator_df, CONFIDENCE_LEVEL) * self.df * numerator_df / denominator_df)


def _choose_interior_point(low: float, high: float, centre: float) -> float:
    if math.isinf(low):
        return centre if math.isinf(high) else high - abs(high - centre)
    return low + abs(low - centre) if math.isinf(high) else (low + high) / 2
