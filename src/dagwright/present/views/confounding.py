"""The sentence on unmeasured confounding that is printed with every estimate."""

import math

from dagwright.checks.sensitivity.bias import compute_robustness_value
from dagwright.checks.sensitivity.e_value import compute_effect_e_value
from dagwright.checks.sensitivity.published_estimate import get_null_value
from dagwright.effects.results.effect import Effect
from dagwright.errors import format_list
from dagwright.present.numbers import format_number


def summarise_sensitivity(effect: Effect) -> str | None:
    """Return one sentence, computed from `effect` alone with no further pass over the data."""
    if effect.strategy not in ("adjustment", "odds-ratio") and not effect.has_repeated_exposure:
        return None
    variables_text = f"both {format_list(effect.exposure)} and {effect.outcome}"
    if e_value := compute_effect_e_value(effect):
        interval_text = "the confidence interval already includes no effect"
        if e_value.limit != 1:
            interval_text = f"{format_ratio(e_value.limit or 1)} would bring the confidence interval to no effect"
        return (
            f"Sensitivity: to explain this away, an unmeasured confounder needs risk ratios of "
            f"{'about ' * bool(e_value.conversion)}{format_ratio(e_value.estimate)} with {variables_text} (the "
            f"E-value{', for a rare outcome' * (effect.strategy == 'odds-ratio')}); {interval_text}."
        )
    if effect.person_time or effect.has_repeated_exposure or not effect.se > 0:
        return None
    deviation = math.log(effect.estimate) * effect.estimate if get_null_value(effect.scale) else effect.estimate
    robustness_value = compute_robustness_value(abs(deviation) / effect.se / math.sqrt(effect.n))
    return (
        "Sensitivity: judging by the standard error alone, an unmeasured confounder must explain roughly "
        f"{format_fraction(robustness_value)} of the residual variance of {variables_text} to explain this away."
    )


def format_ratio(value: float) -> str:
    return format_number(value, 3)


def format_fraction(fraction: float) -> str:
    return f"{fraction:.1%}" if fraction >= 0.001 or not fraction else f"{format_number(100 * fraction, 2)}%"
