"""The bias from one binary confounder with user-specified parameters (VanderWeele and Arah 2011)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dagwright.checks.sensitivity.published_estimate import (
    RATIO_SCALES,
    PublishedEstimate,
    get_null_value,
    parse_number_pair,
    require_number,
)
from dagwright.errors import DagwrightError, require_choice
from dagwright.result import Result, result_dataclass
from dagwright.spelling import format_option


@result_dataclass
class BinaryConfounder(Result):
    """The confounder's prevalences and effect are assumed constant across covariate values."""

    scale: str
    observed: float
    prevalence: tuple[float, float]
    """Among the unexposed, then among the exposed."""
    confounder_effect: float | None
    """On the outcome, at either exposure: a difference, or a ratio on a ratio scale."""
    estimate: float | None
    """The estimate without the bias of that confounder."""
    interval: tuple[float, float] | None
    tipping_point: float | None
    """The confounder's effect at which the corrected estimate is null. None if there is no such effect."""
    tipping_point_limit: float | None
    """The same for the confidence limit. None if there is no such effect, or no confidence interval."""


def binary_confounder(
    estimate: float,
    low: float | None = None,
    high: float | None = None,
    scale: str = "ratio",
    *,
    prevalence: Sequence[float],
    confounder_effect: float | None = None,
) -> BinaryConfounder:
    """Correct a published estimate for a confounder, and find its tipping point.

    Args:
        scale: "difference" or "ratio"; for a rare outcome also "odds-ratio" or "hazard-ratio".
        prevalence: The confounder's prevalence among the unexposed, then among the exposed.
        confounder_effect: Its effect on the outcome, on the same scale.
    """
    require_choice("scale", scale, ("difference", *RATIO_SCALES))
    published = PublishedEstimate.from_interval(estimate, low, high, scale)
    prevalences = parse_number_pair(format_option("prevalence"), prevalence, "among the unexposed and then the exposed")
    if not all(0 <= value <= 1 for value in prevalences):
        raise DagwrightError(f"Each prevalence must be from 0 to 1, not {prevalence!r}.")
    bias = _BinaryConfounderBias(*prevalences, is_ratio=bool(get_null_value(scale)))
    corrected = interval = None
    if confounder_effect is not None:
        require_number(format_option("confounder_effect"), confounder_effect, 0 if bias.is_ratio else -math.inf)
        corrected = bias.remove_bias(estimate, confounder_effect)
        if low is not None and high is not None:
            interval = (bias.remove_bias(low, confounder_effect), bias.remove_bias(high, confounder_effect))
    limit = published.confidence_limit
    return BinaryConfounder(
        scale=scale,
        observed=published.estimate,
        prevalence=prevalences,
        confounder_effect=confounder_effect,
        estimate=corrected,
        interval=interval,
        tipping_point=bias.find_tipping_point(published.estimate),
        tipping_point_limit=None if limit is None else bias.find_tipping_point(limit),
    )


@dataclass(frozen=True)
class _BinaryConfounderBias:
    unexposed_prevalence: float
    exposed_prevalence: float
    is_ratio: bool

    def remove_bias(self, value: float, effect: float) -> float:
        if self.is_ratio:
            return value * (1 + (effect - 1) * self.unexposed_prevalence) / (1 + (effect - 1) * self.exposed_prevalence)
        return value - effect * (self.exposed_prevalence - self.unexposed_prevalence)

    def find_tipping_point(self, value: float) -> float | None:
        """Return the confounder's effect at which bias alone would produce `value`."""
        if value == self.is_ratio:
            return value
        denominator = self.exposed_prevalence - self.unexposed_prevalence * (value if self.is_ratio else 1)
        if not denominator:
            return None
        if not self.is_ratio:
            return value / denominator
        effect = 1 + (value - 1) / denominator
        return effect if effect > 1e-12 else None
