"""A design's estimate for a variable that the exposure cannot affect."""

from collections.abc import Mapping

from dagwright.models.inference.wald import Estimate, apply_holm_correction
from dagwright.result import result_dataclass


@result_dataclass
class PlaceboTest(Estimate):
    variable: str
    p_adjusted: float
    """Adjusted for the number of variables, by Holm's method."""


def build_placebo_tests(estimates: Mapping[str, Estimate]) -> tuple[PlaceboTest, ...]:
    adjusted = apply_holm_correction([estimate.p for estimate in estimates.values()])
    return tuple(
        PlaceboTest(**vars(estimate), variable=variable, p_adjusted=p or 0.0)
        for (variable, estimate), p in zip(estimates.items(), adjusted, strict=True)
    )
