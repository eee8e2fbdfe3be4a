"""The results of a sensitivity analysis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dagwright.checks.sensitivity.bias import ConfoundingBias, compute_bias_factor
from dagwright.checks.sensitivity.binary import BinaryConfounder
from dagwright.checks.sensitivity.bounds import EffectBounds
from dagwright.checks.sensitivity.e_value import EValue
from dagwright.checks.sensitivity.tipping_point import TippingPoint
from dagwright.errors import DagwrightError, NotSupportedError
from dagwright.result import Result, result_dataclass

MAX_CONTOUR_POINTS = 201


@result_dataclass
class BiasBound(Result):
    """The estimate corrected for the worst-case bias from a confounder of the given strength."""

    benchmark: str | None
    """The benchmark covariate; None for a strength that the user stated."""
    multiple: float | None
    r2_exposure: float
    r2_outcome: float
    estimate: float
    interval: tuple[float, float]

    @property
    def label(self) -> str:
        return "as stated" if self.benchmark is None else f"{self.multiple:g} × {self.benchmark}"


@result_dataclass
class ClassicalSensitivity(Result):
    """The statistics of Cinelli and Hazlett (2020) that use a linear fit's classical standard error."""

    se: float
    df: float
    robustness_value_limit: float


@result_dataclass
class CensoringSensitivity(Result):
    """The effect if censored observations with this `exposure` had a higher hazard than those still followed."""

    exposure: Any
    hazard_ratio: float
    """The ratio that explains away the estimate; infinite if none does."""
    hazard_ratio_limit: float
    """The ratio that moves the confidence limit to the null; 1 if the interval contains it."""
    estimate_if_doubled: float


@result_dataclass
class Contour(Result):
    """`estimates[i][j]` is the worst case at `r2_outcome[i]` and `r2_exposure[j]`."""

    r2_exposure: tuple[float, ...]
    r2_outcome: tuple[float, ...]
    estimates: tuple[tuple[float, ...], ...]
    limits: tuple[tuple[float, ...], ...]
    """The same for the confidence limit that was originally nearer to the null."""
    null: float


@result_dataclass
class Sensitivity(Result):
    """Refers to the effect's first contrast. Each R² is partial, given the covariates."""

    exposure: tuple[str, ...]
    outcome: str
    reference: Any
    level: Any
    holding: Mapping[str, Any]
    target: str
    scale: str
    estimate: float
    interval: tuple[float, float]
    method: str
    """"linear" (Cinelli and Hazlett), "general" (Chernozhukov et al.), "instrument", or "e-value" alone."""
    instruments: tuple[str, ...] = ()
    """If there are any, each R² that is said to be with the exposure is with them."""
    robustness_value: float | None = None
    """The R² with both exposure and outcome that a confounder needs to move the estimate to the null."""
    robustness_value_limit: float | None = None
    """The same for the confidence limit."""
    partial_r2: float | None = None
    """The R² with the exposure that it needs if it explains all residual variance of the outcome."""
    bounds: tuple[BiasBound, ...] = ()
    classical: ClassicalSensitivity | None = None
    e_value: EValue | None = None
    step: float | None = None
    """For a slope: the change in exposure, one standard deviation, to which the E-value refers."""
    confounder: BinaryConfounder | None = None
    assumption_free: EffectBounds | None = None
    tipping_points: tuple[TippingPoint, ...] = ()
    """For imputed data: the effect if the values are missing not at random."""
    censoring: CensoringSensitivity | None = None
    notes: tuple[str, ...] = ()
    _bias: ConfoundingBias | None = None

    def contour(self, points: int = 41, up_to: float | None = None) -> Contour:
        """Return the worst case on a grid of strengths, which by default covers all the reported ones."""
        bias = self._bias
        if bias is None or self.robustness_value is None:
            raise NotSupportedError("This estimate has only an E-value, so it has no contours.")
        if up_to is None:
            reported_r2 = [r2 for bound in self.bounds for r2 in (bound.r2_exposure, bound.r2_outcome)]
            up_to = min(max(2 * self.robustness_value, 1.2 * max(reported_r2, default=0), 0.05), 0.99)
        if not (0 < up_to < 1 and 2 <= points <= MAX_CONTOUR_POINTS):
            raise DagwrightError(f"up_to must be between 0 and 1, and points from 2 to {MAX_CONTOUR_POINTS}.")
        axis = np.linspace(0, up_to, points)
        factors = [compute_bias_factor(axis, r2) for r2 in axis]
        worst_case = np.array([bias.compute_worst_case(row) for row in factors])
        nearer_limits = np.array([bias.compute_worst_interval(row)[int(bias.sign < 0)] for row in factors])
        estimates, limits = (
            tuple(map(tuple, bias.to_effect_scale(grid).tolist())) for grid in (worst_case, nearer_limits)
        )
        r2_values = tuple(axis.tolist())
        null = float(bias.to_effect_scale(np.zeros(1))[0])
        return Contour(r2_exposure=r2_values, r2_outcome=r2_values, estimates=estimates, limits=limits, null=null)
