"""E-values (VanderWeele and Ding 2017), for a published estimate or for an `Effect`."""

import math
from collections.abc import Callable

from dagwright.checks.sensitivity.published_estimate import (
    RATIO_SCALES,
    PublishedEstimate,
    get_null_value,
    require_number,
)
from dagwright.effects.results.effect import Effect
from dagwright.errors import DagwrightError, require_choice
from dagwright.result import Result, result_dataclass
from dagwright.spelling import format_option

SCALES = (*RATIO_SCALES, "difference", "standardised")
RARE_OUTCOME_RISK = 0.15
_LOG_RATIO_PER_SD = 0.91


@result_dataclass
class EValue(Result):
    """The minimum risk ratio that an unmeasured confounder needs with both exposure and outcome."""

    estimate: float
    """To explain away the estimate."""
    limit: float | None
    """To move the confidence limit to the null: 1 if the interval contains the null, None if none was given."""
    risk_ratio: float
    """The estimate as a risk ratio."""
    risk_ratio_limit: float | None
    conversion: str | None
    """How that ratio was approximated, unless it is exact."""


def e_value(
    estimate: float,
    low: float | None = None,
    high: float | None = None,
    scale: str = "ratio",
    *,
    rare: bool = False,
    sd: float | None = None,
    baseline: float | None = None,
) -> EValue:
    """Compute the E-values of a published estimate and of its confidence interval, `low` to `high`.

    Args:
        scale: "ratio" (of risks or rates), "odds-ratio", "hazard-ratio", "difference", or
            "standardised" for a difference in standard deviations.
        rare: For an odds or hazard ratio: whether under about 15% have the outcome.
        sd: For a difference in means: the outcome's standard deviation.
        baseline: For a difference in risks, or an odds ratio: the risk without the exposure.
    """
    require_choice("scale", scale, SCALES)
    published = PublishedEstimate.from_interval(estimate, low, high, scale)
    to_risk_ratio, conversion = _select_risk_ratio_conversion(scale, rare, sd, baseline)
    ratio = to_risk_ratio(published.estimate)
    if not ratio > 0 or ratio * (baseline or 0) > 1:
        raise DagwrightError(
            f"A difference of {estimate:g} from a risk of {baseline:g} gives no risk above 0 and "
            "up to 1. Write both as proportions, such as 0.05 for 5%."
        )
    limit = None if published.confidence_limit is None else to_risk_ratio(published.confidence_limit)
    return EValue(
        estimate=_compute_e_value(ratio),
        limit=None if limit is None else _compute_e_value(limit),
        risk_ratio=ratio,
        risk_ratio_limit=limit,
        conversion=conversion,
    )


def compute_effect_e_value(effect: Effect) -> EValue | None:
    """Compute the E-values of the first contrast of `effect`, without refitting.

    A case-control sample is taken to be of a rare outcome. None for a slope, whose E-value would depend on the
    exposure's unit.
    """
    if effect.contrasts[0].level is None or not all(map(math.isfinite, effect.interval)):
        return None
    if effect.strategy == "odds-ratio":
        return e_value(effect.estimate, *effect.interval, "odds-ratio", rare=True)
    if (effect.event is not None or effect.person_time) and effect.scale != "ratio":
        return _compute_e_value_from_risks(effect)
    if effect.scale == "difference":
        return e_value(effect.estimate, *effect.interval, "difference", sd=sd) if (sd := effect.outcome_sd) else None
    # The bound holds for a ratio of means only if the outcome is never negative.
    outcome = next((c for c in effect.columns if c.name == effect.outcome), None)
    return e_value(effect.estimate, *effect.interval) if outcome and outcome.low >= 0 else None


def _compute_e_value_from_risks(effect: Effect) -> EValue | None:
    """The standard errors of the contrast and of both risks determine that of the log risk ratio."""
    means = effect.means[:2]
    (p0, p1), (s0, s1) = (m.estimate for m in means), (m.se for m in means)
    if min(p0, p1) <= 1e-12:
        return None
    (low, high), null = effect.interval, get_null_value(effect.scale)
    if effect.scale == "difference":
        d0, d1, se, width = 1.0, 1.0, effect.se, high - low
    else:
        d0, d1 = 1 / (p0 * (1 - p0)), 1 / (p1 * (1 - p1))
        se, width = effect.se / effect.estimate, math.log(high / low)
    covariance = ((d0 * s0) ** 2 + (d1 * s1) ** 2 - se**2) / (2 * d0 * d1)
    variance = (s0 / p0) ** 2 + (s1 / p1) ** 2 - 2 * covariance / (p0 * p1)
    margin = width / (2 * se) * math.sqrt(max(variance, 0)) if se else 0.0
    if low <= null <= high:
        return e_value(p1 / p0, 0, math.inf)
    return e_value(p1 / p0, p1 / p0 * math.exp(-margin), p1 / p0 * math.exp(margin))


def _compute_e_value(ratio: float) -> float:
    ratio = max(ratio, 1 / ratio)
    return ratio + math.sqrt(ratio) * math.sqrt(ratio - 1)


def _select_risk_ratio_conversion(
    scale: str, rare: bool, sd: float | None, baseline: float | None
) -> tuple[Callable[[float], float], str | None]:
    """Return a function that converts an estimate to a risk ratio, and a description if it is approximate."""
    _validate_conversion_options(scale, rare, sd, baseline)
    if baseline is not None:
        description = f"taking the risk without the exposure, {baseline:.3g}, as known"
        if scale == "difference":
            return lambda difference: 1 + difference / baseline, description
        return lambda odds: odds / (1 + baseline * (odds - 1)), description
    if scale == "ratio":
        return float, None
    if rare:
        return float, f"taking the {scale.replace('-', ' ')} of a rare outcome as a risk ratio"
    if scale == "odds-ratio":
        return math.sqrt, "the square root of the odds ratio, as for a common outcome"
    if scale == "hazard-ratio":
        return _convert_hazard_ratio, "from the hazard ratio, as for a common outcome"
    return (
        lambda difference: math.exp(max(-700, min(_LOG_RATIO_PER_SD * difference / (sd or 1), 700))),
        "from the difference in standard deviations, as if the outcome were dichotomised",
    )


def _convert_hazard_ratio(ratio: float) -> float:
    return math.expm1(-math.log(2) * ratio**0.5) / math.expm1(-math.log(2) * ratio**-0.5)


def _validate_conversion_options(scale: str, rare: bool, sd: float | None, baseline: float | None) -> None:
    options = {
        "rare": (rare or None, ("odds-ratio", "hazard-ratio")),
        "sd": (sd, ("difference",)),
        "baseline": (baseline, ("difference", "odds-ratio")),
    }
    supplied = [name for name, (value, _) in options.items() if value is not None]
    for name in supplied:
        if scale not in options[name][1]:
            raise DagwrightError(f"{format_option(name)} does not apply to the {scale} scale.")
        require_number(format_option(name), options[name][0], lower_bound=0)
    if len(supplied) > 1:
        raise DagwrightError(f"Give {format_option(supplied[0])} or {format_option(supplied[1])}, not both.")
    if scale == "difference" and not supplied:
        raise DagwrightError(
            f"A difference has an E-value only with {format_option('sd')}, the outcome's standard deviation, or for "
            f"a difference in risks with {format_option('baseline')}, the risk without the exposure."
        )
    if baseline is not None and baseline >= 1:
        raise DagwrightError(f"{format_option('baseline')} is a risk, between 0 and 1, not {baseline:g}.")
