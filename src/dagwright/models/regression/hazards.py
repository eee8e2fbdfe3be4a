"""The result of a test of proportional hazards."""

from collections.abc import Mapping

from dagwright.models.inference.wald import Estimate
from dagwright.result import Result, result_dataclass


@result_dataclass
class ScoreTest(Result):
    chi_square: float
    df: int
    p: float


@result_dataclass
class ProportionalHazards(Result):
    """Score tests that the log hazard ratios do not change with the Kaplan-Meier transform of time."""

    terms: Mapping[str, ScoreTest]
    """For each variable or interaction, with all its columns together."""
    overall: ScoreTest
    times: tuple[float, ...]
    """The median event time of each period. The periods have about equal numbers of events."""
    by_period: Mapping[str, tuple[Estimate, ...]]
    """For each coefficient, the approximate hazard ratio in each period."""
    _variables: Mapping[str, str]
    """The key in `terms` of each coefficient."""
    _final_risk: float
    """The pooled Kaplan-Meier risk after the last event."""
