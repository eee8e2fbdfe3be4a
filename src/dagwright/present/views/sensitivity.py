"""Views of sensitivity to unmeasured confounding: robustness values, benchmarks and bounds."""

import math
from collections.abc import Iterator

from dagwright.checks.sensitivity.binary import BinaryConfounder
from dagwright.checks.sensitivity.bounds import EffectBounds
from dagwright.checks.sensitivity.e_value import EValue
from dagwright.checks.sensitivity.published_estimate import get_null_value
from dagwright.checks.sensitivity.result import BiasBound, CensoringSensitivity, Contour, Sensitivity
from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, FormattedNumber, Paragraph, Table
from dagwright.present.numbers import format_interval, format_number, to_number_cell
from dagwright.present.views.confounding import format_fraction, format_ratio
from dagwright.present.views.effect import format_held_values, format_level, format_outcome, format_population
from dagwright.present.views.inference import build_notes
from dagwright.present.views.missing_data import describe_tipping_points

_METHOD_DESCRIPTIONS = {
    "linear": "Method: omitted-variable bias in a linear regression (Cinelli and Hazlett 2020).",
    "general": (
        "Method: the general bound on omitted-variable bias (Chernozhukov et al. 2022), as the estimate is not one "
        "coefficient of a linear fit. Strength with the exposure is the share of the variation in the estimate's "
        "weights that the confounder would account for."
    ),
    "instrument": (
        "Method: omitted-variable bias for an instrument (Cinelli and Hazlett 2025). The variable may be a cause of "
        "the instrument, or a side effect of it. Strength with the outcome is measured without the exposure's effect, "
        "and several instruments count as their first-stage index. Explaining the first stage away also counts."
    ),
}


@view.register
def describe_sensitivity(result: Sensitivity) -> Document:
    return [
        Paragraph(format_headline(result), "lead"),
        *_describe_confounder_strength(result),
        *([Paragraph(_format_e_value(result.e_value, _format_exposure_step(result)))] if result.e_value else []),
        *([Paragraph(_format_confounder(result.confounder))] if result.confounder else []),
        *([Paragraph(_format_bounds(result.assumption_free))] if result.assumption_free else []),
        *(describe_censoring(result.censoring) if result.censoring else []),
        *(describe_tipping_points(result.tipping_points) if result.tipping_points else []),
        *build_notes([" ".join(_describe_method(result)), *result.notes]),
    ]


@view.register
def describe_censoring(result: CensoringSensitivity) -> Document:
    doubled = format_number(result.estimate_if_doubled)
    sentences = [
        f"Informative censoring: if censored observations with the exposure {format_level(result.exposure)} had twice "
        f"the hazard of those still followed, the effect would be {doubled}."
    ]
    for ratio, change in (
        (result.hazard_ratio, "explain the estimate away"),
        (result.hazard_ratio_limit, "bring the confidence interval to no effect"),
    ):
        if ratio > 1:
            subject = "No hazard ratio" if math.isinf(ratio) else f"A hazard ratio of {format_ratio(ratio)}"
            sentences.append(f"{subject} would {change}.")
    return [Paragraph(" ".join(sentences))]


@view.register
def describe_e_value(result: EValue) -> Document:
    rows: list[list[Cell]] = [["Estimate", to_number_cell(result.risk_ratio), to_number_cell(result.estimate)]]
    if result.limit is not None and result.risk_ratio_limit is not None:
        rows.append(["Confidence limit", to_number_cell(result.risk_ratio_limit), to_number_cell(result.limit)])
    return [Paragraph(_format_e_value(result), "lead"), Table(["", "Risk ratio", "E-value"], rows)]


@view.register
def describe_binary_confounder(result: BinaryConfounder) -> Document:
    assumption_text = "The confounder is taken to act alike at every exposure and value of the covariates."
    if result.scale in ("odds-ratio", "hazard-ratio"):
        assumption_text += " On this scale the formula needs a rare outcome."
    return [Paragraph(_format_confounder(result), "lead"), Paragraph(assumption_text, "note")]


@view.register
def describe_effect_bounds(result: EffectBounds) -> Document:
    row: list[Cell] = [*map(to_number_cell, (result.low, result.high)), format_interval(result.interval), result.n]
    return [
        Paragraph(_format_bounds(result), "lead"),
        Table(["Lower bound", "Upper bound", "95% CI", "Observations"], [row]),
        *build_notes(["Such bounds always allow no effect, but rule out large ones.", *result.notes]),
    ]


@view.register
def describe_contour(result: Contour) -> Document:
    rows = [
        [_to_percent_cell(x), _to_percent_cell(y), to_number_cell(estimate), to_number_cell(limit)]
        for y, estimates, limits in zip(result.r2_outcome, result.estimates, result.limits, strict=True)
        for x, estimate, limit in zip(result.r2_exposure, estimates, limits, strict=True)
    ]
    return [Table(["R² with exposure", "R² with outcome", "Estimate", "Confidence limit"], rows)]


def format_headline(result: Sensitivity) -> str:
    name = format_list(result.exposure)
    cause = f"one more unit of {name}"
    if result.level is not None:
        cause = f"{name} = {format_level(result.level)} against {format_level(result.reference)}"
    magnitude = format_number(result.estimate, signed=result.scale == "difference")
    scale_labels = {"difference": "", "ratio": "a ratio of ", "odds-ratio": "an odds ratio of "}
    text = (
        f"The effect of {cause} on {result.outcome}{_format_population(result)} is "
        f"{scale_labels[result.scale]}{magnitude} (95% confidence interval {format_interval(result.interval)})."
    )
    if result.robustness_value is None:
        return text
    return (
        f"{text} To explain it away, an unmeasured confounder must account for "
        f"{format_fraction(result.robustness_value)} of the residual variance of both "
        f"{format_confounded(result)} and {result.outcome} (the robustness value)."
    )


def format_confounded(result: Sensitivity) -> str:
    """Name the variable that the confounder is associated with, besides the outcome."""
    return "the instruments" if result.instruments[1:] else format_list(result.instruments or result.exposure)


def _describe_confounder_strength(result: Sensitivity) -> Document:
    if result.partial_r2 is None:
        return []
    name, limit = format_confounded(result), result.robustness_value_limit
    sentences = [
        f"At {format_fraction(limit)} the confidence interval would reach no effect."
        if limit
        else "The confidence interval already includes no effect.",
        f"Even one that explained all the residual variance of {result.outcome} would need "
        f"{format_fraction(result.partial_r2)} of {name} to explain the estimate away.",
    ]
    if not result.bounds:
        sentences.append("To compare that with a measured covariate, name one as the benchmark.")
        return [Paragraph(" ".join(sentences))]
    rows: list[list[Cell]] = []
    for bound in result.bounds:
        strengths = map(_to_percent_cell, (bound.r2_exposure, bound.r2_outcome))
        estimate = to_number_cell(bound.estimate, signed=result.scale == "difference")
        rows.append([bound.label, *strengths, estimate, format_interval(bound.interval), _classify_sign(result, bound)])
    header = ["Confounder", f"Of {name}", f"Of {result.outcome}", "Effect", "95% CI", "Sign"]
    caption = "Worst-case effects, by the confounder's partial R² with each variable"
    return [Paragraph(" ".join(sentences)), Table(header, rows, caption, is_main=True)]


def _classify_sign(result: Sensitivity, bound: BiasBound) -> str:
    null = get_null_value(result.scale)
    if (bound.estimate - null) * (result.estimate - null) < 0:
        return "reversed"
    return "uncertain" if bound.interval[0] <= null <= bound.interval[1] else "holds"


def _describe_method(result: Sensitivity) -> Iterator[str]:
    if result.method == "tipping-point":
        yield "No bound on unmeasured confounding applies to this estimator, so only the missing values are examined."
        return
    if result.method not in _METHOD_DESCRIPTIONS:
        yield "A rate, a case-control sample or a contrast of regimes allows only the E-value and the bias formula."
        return
    yield _METHOD_DESCRIPTIONS[result.method]
    if classical := result.classical:
        yield (
            f"Its formulas use the classical standard error ({format_number(classical.se, 5)} on "
            f"{classical.df:,.0f} degrees of freedom), by which the confidence interval would reach no effect "
            f"at {format_fraction(classical.robustness_value_limit)}."
        )
    relation = "extend" if result.instruments else "keep the width of"
    yield f"The confidence intervals here {relation} the estimate's own robust or clustered one."


def _format_population(result: Sensitivity | EffectBounds) -> str:
    held_text = f", with {format_held_values(result.holding)} held fixed," if result.holding else ""
    return format_population(result.target, result.exposure, result) + held_text


def _format_exposure_step(result: Sensitivity) -> str:
    if result.step is None:
        return ""
    return f" for one standard deviation ({format_number(result.step, 3)}) of {format_list(result.exposure)}"


def _format_e_value(result: EValue, scope: str = "") -> str:
    text = (
        f"The E-value{scope} is {format_ratio(result.estimate)}: an unmeasured confounder whose risk "
        "ratios with exposure and outcome are both below that cannot explain the estimate away."
    )
    if result.limit == 1:
        text += " For the confidence interval it is 1, as that already includes no effect."
    elif result.limit:
        text += f" For the confidence interval it is {format_ratio(result.limit)}."
    if result.conversion:
        text += f" It rests on a risk ratio of about {format_ratio(result.risk_ratio)}, {result.conversion}."
    return text


def _format_confounder(result: BinaryConfounder) -> str:
    is_ratio = bool(get_null_value(result.scale))

    def format_confounder_effect(magnitude: float) -> str:
        if is_ratio:
            return f"multiplied the outcome by {format_number(magnitude)}"
        return f"changed the outcome by {format_number(magnitude, signed=True)}"

    unexposed, exposed = (f"{100 * fraction:g}%" for fraction in result.prevalence)
    sentences = [f"Take a confounder that {exposed} of the exposed have, and {unexposed} of the rest."]
    if result.estimate is not None and result.confounder_effect is not None:
        interval = f" ({format_interval(result.interval)})" if result.interval else ""
        magnitude = format_number(result.estimate, signed=not is_ratio)
        sentences.append(
            f"If it {format_confounder_effect(result.confounder_effect)}, the effect is {magnitude}{interval}."
        )
    if result.tipping_point is None:
        sentences.append("However strong, it could not explain the estimate away.")
    else:
        sentences.append(f"It would explain the estimate away if it {format_confounder_effect(result.tipping_point)}.")
    if result.tipping_point_limit not in (None, get_null_value(result.scale)):
        limit_text = format_confounder_effect(result.tipping_point_limit or 0)
        sentences.append(f"The confidence interval would reach no effect if it {limit_text}.")
    return " ".join(sentences)


def _format_bounds(result: EffectBounds) -> str:
    return (
        f"With no assumption about confounding, setting {format_list(result.exposure)} to "
        f"{format_level(result.level)} rather than {format_level(result.reference)} changes "
        f"{format_outcome(result.outcome, result.event)}{_format_population(result)} by between "
        f"{format_number(result.low, signed=True)} and {format_number(result.high, signed=True)}."
    )


def _to_percent_cell(fraction: float) -> FormattedNumber:
    return FormattedNumber(fraction, f"{fraction:.1%}")
