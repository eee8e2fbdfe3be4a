"""How large a violation of parallel trends would overturn a difference-in-differences estimate."""

import math
from itertools import pairwise

from dagwright.effects.results.did import DifferenceInDifferences
from dagwright.result import Result, result_dataclass

_MULTIPLES = (0.5, 1.0, 2.0)


@result_dataclass
class TrendBound(Result):
    """The confidence interval if trends differ by up to `trend` per period, in either direction."""

    multiple: float
    """`trend` as a multiple of the largest change before adoption."""
    trend: float
    interval: tuple[float, float]


@result_dataclass
class TrendSensitivity(Result):
    """Relative magnitudes (Rambachan and Roth 2023), with the largest change before adoption taken as known."""

    exposure: str
    outcome: str
    period: str
    estimate: float
    interval: tuple[float, float]
    mean_horizon: float
    trend_to_null: float
    trend_to_limit: float
    largest_pretrend: float | None
    """The largest change per period in the event study before adoption. None if there is no such period."""
    multiple_to_null: float | None
    multiple_to_limit: float | None
    """`trend_to_null` and `trend_to_limit`, over `largest_pretrend`."""
    bounds: tuple[TrendBound, ...]


def analyze_design(result: DifferenceInDifferences) -> TrendSensitivity:
    leads = [effect for time, effect in result.event_study.items() if time < 0]
    changes = (abs(b.estimate - a.estimate) / (b.event_time - a.event_time) for a, b in pairwise(leads))
    largest, (low, high) = max(changes, default=None), result.interval

    def compute_multiple(trend: float) -> float | None:
        return None if largest is None else trend / largest if largest else math.inf

    def build_bound(multiple: float, trend: float) -> TrendBound:
        bias = trend * result.mean_horizon
        return TrendBound(multiple=multiple, trend=trend, interval=(low - bias, high + bias))

    return TrendSensitivity(
        exposure=result.exposure,
        outcome=result.outcome,
        period=result.period,
        estimate=result.estimate,
        interval=result.interval,
        mean_horizon=result.mean_horizon,
        trend_to_null=result.trend_to_null,
        trend_to_limit=result.trend_to_limit,
        largest_pretrend=largest,
        multiple_to_null=compute_multiple(result.trend_to_null),
        multiple_to_limit=compute_multiple(result.trend_to_limit),
        bounds=tuple(build_bound(multiple, multiple * largest) for multiple in _MULTIPLES) if largest else (),
    )
