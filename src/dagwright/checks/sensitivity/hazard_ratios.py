"""E-values for the hazard ratios of a Cox model."""

import math
from collections.abc import Mapping

from dagwright.checks.sensitivity.e_value import RARE_OUTCOME_RISK, EValue, e_value
from dagwright.errors import NotSupportedError
from dagwright.models.regression.result import Regression
from dagwright.result import Result, result_dataclass


@result_dataclass
class HazardRatioSensitivity(Result):
    e_values: Mapping[str, EValue]
    """By coefficient. That of a numeric variable is for one more unit."""
    risk: float
    """The Kaplan-Meier risk at the last event, which decides whether the outcome is rare."""


def analyze_hazard_ratios(regression: Regression) -> HazardRatioSensitivity:
    if regression.proportional_hazards is None or regression.ratios is None:
        raise NotSupportedError(
            "Of regressions, sensitivity takes only a Cox model with several event times. For another, give the "
            "model to estimate as its outcome model, or give a coefficient to e_value."
        )
    risk = regression.proportional_hazards._final_risk
    e_values = {
        term: e_value(ratio.estimate, *ratio.interval, "hazard-ratio", rare=risk < RARE_OUTCOME_RISK)
        for term, ratio in regression.ratios.items()
        if 0 < ratio.interval[0] < ratio.interval[1] < math.inf
    }
    return HazardRatioSensitivity(e_values=e_values, risk=risk)
