"""Results for a time-to-event outcome."""

from dataclasses import replace
from typing import Any

from dagwright.effects.results.effect import Contrast, Effect, Mean
from dagwright.models.inference.wald import Estimate
from dagwright.result import Result, result_dataclass
from dagwright.tables.columns import Level


@result_dataclass
class CurvePoint(Estimate):
    """The adjusted risk by `time`, with its pointwise confidence interval."""

    time: float
    unadjusted: float
    """The Kaplan-Meier or Aalen-Johansen risk."""
    at_risk: int
    _band_factor: float
    """The ratio of the simultaneous critical value to the pointwise one."""

    @property
    def band(self) -> tuple[float, float]:
        """The limits of the confidence band, which covers the whole curve simultaneously."""
        low, high = (self.estimate + self._band_factor * (limit - self.estimate) for limit in self.interval)
        return max(low, 0.0), min(high, 1.0)


@result_dataclass
class RiskCurve(Result):
    """The risk over time if everyone in the target population had this exposure."""

    exposure: Any
    holding: Any
    points: tuple[CurvePoint, ...]


@result_dataclass
class RestrictedMean(Estimate):
    """The effect on the mean time without the event, up to the horizon. The figures are the first contrast's."""

    scale: str
    contrasts: tuple[Contrast, ...]
    means: tuple[Mean, ...]
    groups: tuple[Contrast, ...]


@result_dataclass
class FollowUpSummary(Result):
    """The counts are of observations, up to the horizon."""

    time: str
    entry: str | None
    horizon: float
    is_default_horizon: bool
    censored_levels: tuple[Level, ...]
    competing_levels: tuple[Level, ...]
    event_count: int
    competing_count: int
    censored_count: int
    _event: Level
    _restricted_mean: RestrictedMean
    _curves: tuple[RiskCurve, ...]


@result_dataclass
class SurvivalEffect(Effect):
    """An effect on the risk of an event by `horizon`."""

    details: FollowUpSummary

    @classmethod
    def from_effect(cls, effect: Effect) -> "SurvivalEffect":
        assert isinstance(effect.details, FollowUpSummary)
        return replace(cls(**vars(effect)), event=effect.details._event)

    @property
    def horizon(self) -> float:
        return self.details.horizon

    @property
    def restricted_mean(self) -> RestrictedMean:
        return self.details._restricted_mean

    @property
    def curves(self) -> tuple[RiskCurve, ...]:
        """One for each exposure level; none for a continuous exposure."""
        return self.details._curves
