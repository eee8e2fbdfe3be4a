"""The reference distribution of a t statistic whose variance is partly borrowed from placebo effects.

With a borrowed share f, the statistic is (sqrt(f) Z + sqrt(1 - f) N) / sqrt(f + (1 - f) S), where Z is a standardised
placebo effect, N is normal and S is a chi-square over its degrees of freedom. One treated cluster has f near 1, which
gives the rank test of Conley and Taber (2011). Many have f near 0, which gives Student's t.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dagwright.models.inference.wald import (
    CONFIDENCE_LEVEL,
    Estimate,
    compute_critical_value,
    compute_two_sided_p_value,
)
from dagwright.tables.dataset import Array

_NEGLIGIBLE_SHARE = 0.01
"""Below this borrowed share, Student's t gives the same critical value to three digits."""
_QUADRATURE_NODES = np.linspace(-9, 4, 19)
"""For the logarithm of S, in its approximate standard deviations."""


@dataclass(frozen=True, eq=False)
class ReferenceDistribution:
    own_df: float
    borrowed_share: float = 0.0
    placebo_df: float = math.inf
    placebos: Array = field(default_factory=lambda: np.ones(1))
    """Absolute placebo effects, with a mean square of 1."""
    min_p: float = 0.0
    """One over the number of ways to assign the adoption periods to the clusters."""
    noise_factor: float = 1.0
    """Multiplies the standard error in bands and the pre-trend test, if treated clusters are noisier than the pool."""

    @property
    def df(self) -> float:
        """Satterthwaite's degrees of freedom, which suit normal errors."""
        return max(1 / ((1 - self.borrowed_share) ** 2 / self.own_df + self.borrowed_share**2 / self.placebo_df), 1)

    def build_estimate(self, value: float, se: float) -> Estimate:
        value, se = float(value), float(se)
        if not se > 0:
            return Estimate(estimate=value, se=se, interval=(value, value), p=math.nan)
        # At the kth largest of n placebo effects the smoothed tail is (k - 1/2) / n, and the rank's p is k / (n + 1).
        p = max(self.min_p / 2 + (1 - self.min_p) * self._compute_tail(abs(value) / se), self.min_p)
        margin = self.critical_value * se
        return Estimate(estimate=value, se=se, interval=(value - margin, value + margin), p=p)

    @cached_property
    def critical_value(self) -> float:
        """Infinite if there are too few assignments for any permutation p-value to reach the significance level."""
        if self.min_p > 1 - CONFIDENCE_LEVEL + 1e-9:
            return math.inf
        if self.borrowed_share < _NEGLIGIBLE_SHARE and self.min_p < 1e-6:
            return compute_critical_value(self.df)
        tail = (1 - CONFIDENCE_LEVEL - self.min_p / 2) / (1 - self.min_p)
        low, high = 0.0, 2.0
        while self._compute_tail(high) > tail:
            low, high = high, 1.5 * high
        for _ in range(5):
            middle = (low + high) / 2
            low, high = (middle, high) if self._compute_tail(middle) > tail else (low, middle)
        return float(np.interp(tail, [self._compute_tail(high), self._compute_tail(low)], [high, low]))

    def _compute_tail(self, statistic: float) -> float:
        if (share := self.borrowed_share) < _NEGLIGIBLE_SHARE:
            return compute_two_sided_p_value(statistic, self.df)
        from scipy.special import ndtr

        denominators, probabilities = self._quadrature
        limits, shifts, scale = (
            statistic * denominators[:, None],
            self.placebos * share**0.5,
            max(1 - share, 1e-6) ** 0.5,
        )
        return float(probabilities @ (ndtr((shifts - limits) / scale) + ndtr((-shifts - limits) / scale)).mean(axis=1))

    @cached_property
    def _quadrature(self) -> tuple[Array, Array]:
        """Return values of the statistic's denominator, and their probabilities."""
        variances = np.exp(_QUADRATURE_NODES * math.sqrt(2 / self.own_df))
        densities = np.exp(self.own_df / 2 * (np.log(variances) - variances + 1))
        return np.sqrt(self.borrowed_share + (1 - self.borrowed_share) * variances), densities / densities.sum()
