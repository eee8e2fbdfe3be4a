"""The worst-case bias towards the null, and beyond it, from a confounder of a given strength."""

import math
from dataclasses import dataclass

import numpy as np

from dagwright.effects.results.effect import Effect
from dagwright.tables.dataset import Array

_ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 720, endpoint=False)
_EPSILON = 1e-12


@dataclass(frozen=True, eq=False)
class ConfoundingBias:
    """Ratios are on the log scale."""

    scale: str
    point_estimate: float
    interval_offsets: Array
    """The confidence limits minus the estimate. A score interval is not symmetric."""
    means: Array
    """The two means that are compared, or the one slope."""
    bias_scale_matrix: Array
    max_difference: float
    """The largest possible absolute difference: 1 for a risk difference."""

    @classmethod
    def from_effect(cls, effect: Effect, scale_matrix: Array) -> "ConfoundingBias":
        values = np.array([effect.estimate, *effect.interval])
        centre, *limits = values if effect.scale == "difference" else np.log(values)
        means = [mean.estimate for mean in effect.means[:2]] if len(scale_matrix) == 2 else [centre]
        bound = 1 if effect.event is not None and len(means) == 2 else math.inf
        return cls(effect.scale, float(centre), np.array(limits) - centre, np.array(means), scale_matrix, bound)

    @property
    def sign(self) -> float:
        return math.copysign(1, self.point_estimate)

    @property
    def margin_of_error(self) -> float:
        """The distance from the estimate to the confidence limit on the side of the null."""
        return float(abs(self.interval_offsets[int(self.sign < 0)]))

    @property
    def bias_scale(self) -> float:
        """The maximum bias in the difference of means, at a bias factor of 1."""
        contrast = np.array([-1.0, 1.0])[-len(self.means) :]
        return math.sqrt(max(contrast @ self.bias_scale_matrix @ contrast, 0))

    @property
    def factor_to_null(self) -> float:
        distance = abs(self.point_estimate if self.scale == "difference" else self.means[1] - self.means[0])
        return float(distance / self.bias_scale) if self.bias_scale else math.inf if distance else 0.0

    @property
    def factor_to_limit(self) -> float:
        """The bias factor at which the confidence interval reaches the null."""
        if abs(self.point_estimate) <= self.margin_of_error:
            return 0.0
        if math.isinf(self.factor_to_null):
            return math.inf
        factors = np.linspace(0, self.factor_to_null, 200)
        remaining_effects = self.sign * self.compute_worst_case(factors)
        return float(np.interp(self.margin_of_error, remaining_effects[::-1], factors[::-1]))

    def compute_worst_case(self, factors: Array) -> Array:
        """Return the worst-case estimate for each bias factor."""
        if self.scale == "difference":
            return self.point_estimate - self.sign * self.bias_scale * factors
        # The two means are confined to an ellipse; a ratio is most extreme on its boundary.
        eigenvalues, eigenvectors = np.linalg.eigh(self.bias_scale_matrix)
        boundary = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ [np.cos(_ELLIPSE_ANGLES), np.sin(_ELLIPSE_ANGLES)]
        means = self.means[:, None] + factors[..., None, None] * boundary
        if self.scale == "odds-ratio":
            means = means / (1 - means).clip(_EPSILON)
        log_means = np.log(means.clip(_EPSILON * self.means.min()))
        return np.asarray(self.sign * (self.sign * (log_means[..., 1, :] - log_means[..., 0, :])).min(axis=-1))

    def compute_worst_interval(self, factors: Array) -> Array:
        """Return the lower and the upper confidence limits of the worst case."""
        return np.add.outer(self.interval_offsets, self.compute_worst_case(factors))

    def to_effect_scale(self, values: Array) -> Array:
        if self.scale == "difference":
            return np.clip(values, -self.max_difference, self.max_difference)
        return np.exp(values)


def compute_bias_factor(r2_exposure: Array | float, r2_outcome: Array | float) -> Array:
    return np.asarray(np.sqrt(r2_outcome * r2_exposure / (1 - r2_exposure)))


def compute_robustness_value(factor: float) -> float:
    """Return the partial R², equal for exposure and outcome, that gives the bias factor `factor`."""
    return 2 / (1 + math.hypot(1, 2 / factor)) if factor else 0.0
