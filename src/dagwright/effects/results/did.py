"""The result of `difference_in_differences`."""

from collections.abc import Mapping
from typing import ClassVar

from dagwright.effects.results.design import DesignEstimate
from dagwright.models.inference.wald import Estimate
from dagwright.result import Result, result_dataclass
from dagwright.tables.columns import Level


@result_dataclass
class EventTimeEffect(Estimate):
    """The average effect `event_time` periods after adoption. Before adoption it is 0 if trends are parallel."""

    event_time: int
    band: tuple[float, float]
    """The limits of the simultaneous 95% confidence band."""


@result_dataclass
class GroupTimeEffect(Result):
    """The effect in `period` on the units that adopted the exposure in `cohort`, measured from `base`."""

    cohort: Level
    period: Level
    base: Level
    estimate: float
    units: int


@result_dataclass
class DifferenceInDifferences(DesignEstimate):
    """`estimate` is the average effect over the treated unit-periods (ATT)."""

    design: ClassVar[str] = "did"

    event: Level | None
    unit: str
    period: str
    comparison: str
    cluster: str | None
    """The column by which standard errors are clustered, or None if the observations are independent."""
    treated_units: int
    untreated_units: int
    """The units that are never treated."""
    cohorts: int
    event_study: Mapping[int, EventTimeEffect]
    """By event time. The base period is 0 by construction, with a standard error of 0."""
    group_time: tuple[GroupTimeEffect, ...]
    pretrend_p: float | None
    """For the hypothesis that all effects before adoption are 0. None if the base period is the only one."""
    twfe: Estimate
    """The two-way fixed-effects coefficient, with its conventional clustered standard error."""
    borrowed_share: float
    """The share of the variance that comes from placebo effects. It is large with few treated clusters."""
    mean_horizon: float
    """The mean time from the base period, by which a difference in trends multiplies."""
    observation_controls: tuple[str, ...]
    """The covariates that vary within a unit and period. They are adjusted for by regression alone."""
    reasons: Mapping[str, str]
    additive: tuple[str, ...]
    """The unit-level causes whose effects are assumed additive and constant over time."""
    population: str | None

    @property
    def trend_to_null(self) -> float:
        """The difference in trends per period that would explain the whole estimate."""
        return abs(self.estimate) / self.mean_horizon

    @property
    def trend_to_limit(self) -> float:
        """The difference in trends per period at which the confidence interval would include 0."""
        return max(self.interval[0], -self.interval[1], 0.0) / self.mean_horizon
