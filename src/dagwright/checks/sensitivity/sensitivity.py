"""`sensitivity`: how strong a confounder that the diagram omits must be to overturn an effect."""

import math
from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from typing import Any, overload

import numpy as np

from dagwright.checks.sensitivity.bias import ConfoundingBias, compute_bias_factor, compute_robustness_value
from dagwright.checks.sensitivity.binary import BinaryConfounder, binary_confounder
from dagwright.checks.sensitivity.bounds import EffectBounds, compute_effect_bounds
from dagwright.checks.sensitivity.e_value import RARE_OUTCOME_RISK, EValue, compute_effect_e_value, e_value
from dagwright.checks.sensitivity.hazard_ratios import analyze_hazard_ratios
from dagwright.checks.sensitivity.measures import BenchmarkGain, compute_sensitivity_statistics
from dagwright.checks.sensitivity.published_estimate import parse_number_pair, require_number
from dagwright.checks.sensitivity.result import BiasBound, ClassicalSensitivity, Sensitivity
from dagwright.checks.sensitivity.tipping_point import compute_tipping_points, has_tipping_points
from dagwright.diagram.model import Names
from dagwright.effects.designs import DESIGNS
from dagwright.effects.estimators.analysis import FittedAnalysis
from dagwright.effects.results.design import DesignEstimate
from dagwright.effects.results.effect import Effect
from dagwright.effects.specification.options import normalize_names
from dagwright.errors import DagwrightError, NotSupportedError, format_list, format_suggestions
from dagwright.models.design.quantile_sketch import compute_quantile_sketches
from dagwright.models.inference.stacked_equations import WeightedAverage, linearise_averages
from dagwright.models.inference.wald import compute_critical_value
from dagwright.models.regression.result import Regression
from dagwright.result import Result
from dagwright.spelling import format_option

DEFAULT_MULTIPLES = (1, 2, 3)
_SUPPORTED_STRATEGIES = ("adjustment", "odds-ratio", "instrument")
_MAX_LOG_RATIO = 20
"""A log ratio beyond this comes from a mean that is clipped at the boundary of its range."""


@overload
def sensitivity(effect: DesignEstimate | Regression) -> Result: ...


@overload
def sensitivity(
    effect: Effect,
    benchmark: Names | None = ...,
    *,
    multiples: Sequence[float] | float = ...,
    strength: Sequence[float] | None = ...,
    prevalence: Sequence[float] | None = ...,
    confounder_effect: float | None = ...,
    limits: Sequence[float] | None = ...,
    rare: bool | None = ...,
    baseline: float | None = ...,
) -> Sensitivity: ...


def sensitivity(
    effect: Effect | DesignEstimate | Regression,
    benchmark: Names | None = None,
    *,
    multiples: Sequence[float] | float = DEFAULT_MULTIPLES,
    strength: Sequence[float] | None = None,
    prevalence: Sequence[float] | None = None,
    confounder_effect: float | None = None,
    limits: Sequence[float] | None = None,
    rare: bool | None = None,
    baseline: float | None = None,
) -> Result:
    """Quantify the sensitivity of an estimate's first contrast to unmeasured confounding.

    Args:
        effect: The result of `estimate`; or, with no other option, a Cox model or the result of a design such as
            `difference_in_differences`.
        benchmark: Covariates (nodes or columns), each used in turn as a reference for confounder strength.
        multiples: How many times as strong as a benchmark the confounder might be.
        strength: A confounder's R² with the exposure, and with the outcome.
        prevalence: A binary confounder's prevalence among the unexposed, then the exposed.
        confounder_effect: Its effect on the outcome: a difference, or on a ratio scale a ratio.
        limits: The outcome's minimum and maximum possible values, for assumption-free bounds.
        rare: For a case-control sample: whether under about 15% of the population have the outcome. Default: True.
        baseline: For a case-control sample, instead of `rare`: the population's risk without the exposure.
    """
    if isinstance(effect, DesignEstimate | Regression):
        return _analyze_design(effect, locals())
    if isinstance(effect, Effect) and effect.strategy not in _SUPPORTED_STRATEGIES and has_tipping_points(effect):
        return _analyze_missing_values(effect, benchmark, strength, prevalence, confounder_effect, limits)
    _require_adjusted_effect(effect)
    analysis, contrast = effect._analysis, effect.contrasts[0]
    benchmarks = {name: _get_benchmark_columns(analysis, name) for name in normalize_names(benchmark) or ()}
    multipliers = _validate_multiples(multiples, bool(benchmarks))
    stated_r2 = None if strength is None else _validate_strength(strength)
    evalue, step, notes = None, None, _build_notes(effect)
    if effect.strategy != "instrument":
        evalue, step = (
            _compute_slope_e_value(effect) if contrast.level is None else (compute_effect_e_value(effect), None)
        )
    if effect.strategy == "odds-ratio":
        evalue, rarity_notes = _compute_odds_ratio_e_value(effect, step, rare, baseline)
        notes += rarity_notes
    elif rare is not None or baseline is not None:
        raise DagwrightError(
            f"{format_option('rare')} and {format_option('baseline')} are for the odds ratio of a case-control sample. "
            "This estimate has its own risks."
        )
    result = Sensitivity(
        exposure=effect.exposure,
        outcome=effect.outcome,
        reference=contrast.reference,
        level=contrast.level,
        holding=contrast.holding,
        target=effect.target,
        scale=effect.scale,
        estimate=effect.estimate,
        interval=effect.interval,
        method="e-value",
        tipping_points=compute_tipping_points(effect),
        assumption_free=_compute_assumption_free_bounds(effect, limits),
        notes=tuple(notes),
    )
    if effect.strategy == "instrument":
        if prevalence is not None or confounder_effect is not None:
            raise NotSupportedError(
                f"{format_option('prevalence')} and {format_option('confounder_effect')} do not apply to an "
                f"instrument. Use {format_option('strength')} or {format_option('benchmark')}."
            )
        return _add_instrument_bounds(result, effect, benchmarks, multipliers, stated_r2)
    confounder = _analyse_binary_confounder(effect, prevalence, confounder_effect)
    result = replace(result, e_value=evalue, step=step, confounder=confounder)
    subject = "A rate" if effect.person_time else None if effect.strategy == "adjustment" else "A case-control sample"
    subject = "A contrast of regimes" if effect.has_repeated_exposure else subject
    if hasattr(effect, "horizon"):
        from dagwright.checks.sensitivity.censoring import analyse_censoring

        result = replace(result, censoring=analyse_censoring(effect))
        subject = None if analysis.nuisance else "A cohort with delayed entry"
    if subject is None:
        return _add_bias_bounds(result, effect, benchmarks, multipliers, stated_r2)
    if benchmarks or stated_r2:
        raise NotSupportedError(
            f"{subject} does not identify how much of the outcome's variance a variable explains. "
            f"Omit {format_option('benchmark')} and {format_option('strength')}, and use the E-value."
        )
    return result


def _analyze_design(estimate: DesignEstimate | Regression, arguments: dict[str, Any]) -> Result:
    label = "a regression" if isinstance(estimate, Regression) else DESIGNS[estimate.design].label
    for name, parameter in list(signature(sensitivity).parameters.items())[1:]:
        if arguments[name] is not parameter.default:
            raise NotSupportedError(f"{format_option(name)} is for adjustment, and not for {label}. Omit it.")
    if isinstance(estimate, Regression):
        return analyze_hazard_ratios(estimate)
    result: Result = DESIGNS[estimate.design].load_module("checks.sensitivity").analyze_design(estimate)
    return result


def _compute_odds_ratio_e_value(
    effect: Effect, step: float | None, rare: bool | None, baseline: float | None
) -> tuple[EValue | None, list[str]]:
    """The sample cannot show how rare the outcome is, so the default comes with the value for a common one."""
    if not all(map(math.isfinite, effect.interval)):
        return None, []
    ratio, low, high = (value ** (step or 1) for value in (effect.estimate, *effect.interval))
    if rare is not None or baseline is not None:
        return e_value(ratio, low, high, "odds-ratio", rare=bool(rare), baseline=baseline), []
    common = e_value(ratio, low, high, "odds-ratio")
    note = (
        f"If over {RARE_OUTCOME_RISK:.0%} of the population have the outcome, the E-value is about "
        f"{common.estimate:.3g} ({common.limit:.3g} for the confidence interval). If the risk without the exposure is "
        f"known, give it in {format_option('baseline')}."
    )
    return e_value(ratio, low, high, "odds-ratio", rare=True), [note]


def _add_bias_bounds(
    result: Sensitivity,
    effect: Effect,
    benchmarks: dict[str, tuple[str, ...]],
    multiples: Sequence[float],
    stated_r2: tuple[float, float] | None,
) -> Sensitivity:
    analysis = effect._analysis
    statistics = compute_sensitivity_statistics(analysis.rows, analysis.nuisance, list(benchmarks.values()))
    bias = ConfoundingBias.from_effect(effect, statistics.bias_scale_matrix)
    method = "general" if statistics.df is None else "linear"
    result = replace(result, method=method, classical=_compute_classical_sensitivity(bias, statistics.df))
    return _apply_bias(result, bias, dict(zip(benchmarks, statistics.gains, strict=True)), multiples, stated_r2)


def _add_instrument_bounds(
    result: Sensitivity,
    effect: Effect,
    benchmarks: dict[str, tuple[str, ...]],
    multiples: Sequence[float],
    stated_r2: tuple[float, float] | None,
) -> Sensitivity:
    from dagwright.checks.sensitivity.instrument import InstrumentAnalysis

    if effect.scale != "difference":
        raise NotSupportedError(f"With an instrument, sensitivity needs {format_option('scale', 'difference')}.")
    analysis = InstrumentAnalysis.from_effect(effect)
    gains = {name: analysis.compute_gain(columns) for name, columns in benchmarks.items()}
    result = replace(result, method="instrument", instruments=analysis.sample.instruments)
    return _apply_bias(result, analysis.compute_bias(), gains, multiples, stated_r2)


def _apply_bias(
    result: Sensitivity,
    bias: ConfoundingBias,
    gains: dict[str, BenchmarkGain],
    multiples: Sequence[float],
    stated_r2: tuple[float, float] | None,
) -> Sensitivity:
    bounds, notes = [_build_bias_bound(bias, stated_r2)] if stated_r2 else [], list(result.notes)
    confounded = format_list(result.instruments or result.exposure)
    for name, gain in gains.items():
        strengths = {multiple: _compute_confounder_r2(gain, multiple) for multiple in multiples}
        bounds += [_build_bias_bound(bias, r2, name, k) for k, r2 in strengths.items() if r2[0] < 1]
        if impossible := [f"{multiple:g}" for multiple, r2 in strengths.items() if r2[0] >= 1]:
            notes.append(
                f"No confounder can be {format_list(impossible, 'or')} times as strong as {name}: at "
                f"{1 / gain.exposure:.3g} times it would explain all of {confounded}."
            )
    return replace(
        result,
        robustness_value=compute_robustness_value(bias.factor_to_null),
        robustness_value_limit=compute_robustness_value(bias.factor_to_limit),
        partial_r2=1 - 1 / (1 + bias.factor_to_null**2),
        bounds=tuple(bounds),
        notes=tuple(notes),
        _bias=bias,
    )


def _compute_confounder_r2(gain: BenchmarkGain, multiple: float) -> tuple[float, float]:
    """Return the R² with exposure and outcome of a confounder `multiple` times as strong as a benchmark."""
    r2_exposure, factor = multiple * gain.exposure, multiple
    if r2_exposure < 1:
        # Given the exposure, which both cause, confounder and benchmark become correlated
        # (Cinelli and Hazlett 2020, section 4.4). This holds for every estimator.
        benchmark_r2 = gain.exposure / (1 + gain.exposure)
        induced_r2 = r2_exposure * benchmark_r2 / (1 - multiple * benchmark_r2)
        factor = (math.sqrt(multiple) + math.sqrt(induced_r2)) ** 2 / max(1 - induced_r2, 1e-300)
    return round(r2_exposure, 12), min(factor * gain.outcome, 1.0)


def _build_bias_bound(
    bias: ConfoundingBias, r2: tuple[float, float], benchmark: str | None = None, multiple: float | None = None
) -> BiasBound:
    factor = compute_bias_factor(*r2)
    values = np.append(bias.compute_worst_interval(factor), worst_case := bias.compute_worst_case(factor))
    if bias.scale != "difference" and abs(worst_case) > _MAX_LOG_RATIO:
        values[:] = worst_case * math.inf
    low, high, estimate = bias.to_effect_scale(values).tolist()
    return BiasBound(
        benchmark=benchmark,
        multiple=multiple,
        r2_exposure=r2[0],
        r2_outcome=r2[1],
        estimate=estimate,
        interval=(low, high),
    )


def _compute_classical_sensitivity(bias: ConfoundingBias, df: float | None) -> ClassicalSensitivity | None:
    """The robustness value of a classical t test (Cinelli and Hazlett 2020, section 4.2)."""
    if df is None or df < 2:
        return None
    factor, critical = bias.factor_to_null, compute_critical_value(df - 1) / math.sqrt(df - 1)
    value = compute_robustness_value(max(factor - critical, 0))
    if factor > max(critical, 1 / critical):
        # Explaining more of the outcome would shrink the standard error faster than the estimate.
        value = 1 - (1 + critical**2) / (1 + factor**2)
    return ClassicalSensitivity(se=bias.bias_scale / math.sqrt(df), df=df, robustness_value_limit=value)


def _analyze_missing_values(effect: Effect, *confounder_options: object) -> Sensitivity:
    """Tipping points apply to every estimator, whereas the bounds on confounding do not."""
    if any(option is not None for option in confounder_options):
        _require_adjusted_effect(effect)
    names = ("exposure", "outcome", "target", "scale", "estimate", "interval")
    return Sensitivity(
        **{name: getattr(effect, name) for name in names},
        **{name: getattr(effect.contrasts[0], name) for name in ("reference", "level", "holding")},
        method="tipping-point",
        tipping_points=compute_tipping_points(effect),
    )


def _require_adjusted_effect(effect: Effect) -> None:
    if not isinstance(effect, Effect):
        raise DagwrightError("sensitivity takes the result of estimate. For a published estimate, use e_value.")
    if effect.strategy not in _SUPPORTED_STRATEGIES and not effect.has_repeated_exposure:
        raise NotSupportedError(
            "Sensitivity bounds are for effects identified by adjustment or an instrument, and this one is "
            f"identified by {effect.strategy}. Assumption-free bounds (effect_bounds) still apply."
        )


def _get_benchmark_columns(analysis: FittedAnalysis, name: str) -> tuple[str, ...]:
    candidates = list(analysis.control_columns)
    if name not in candidates:
        raise DagwrightError(
            f"A benchmark must be one of the covariates ({format_list(candidates) or 'there are none'}), and "
            f"{name!r} is not.{format_suggestions(str(name), candidates)}"
        )
    return analysis.control_columns[name]


def _validate_multiples(requested: Sequence[float] | float, has_benchmark: bool) -> tuple[float, ...]:
    multiples = tuple(np.ravel(np.array(requested, object)))
    for multiple in multiples or (requested,):
        require_number(f"Each of {format_option('multiples')}", multiple, lower_bound=0)
    if multiples != DEFAULT_MULTIPLES and not has_benchmark:
        raise DagwrightError(f"{format_option('multiples')} needs a benchmark: name one of the covariates.")
    return tuple(map(float, multiples))


def _validate_strength(requested: Sequence[float]) -> tuple[float, float]:
    option = format_option("strength")
    strength = parse_number_pair(option, requested, "the R² with the exposure and with the outcome")
    if not (0 <= strength[0] < 1 and 0 <= strength[1] <= 1):
        raise DagwrightError(f"{option} takes R² values from 0 to 1, and under 1 for the exposure, not {requested!r}.")
    return strength


def _compute_slope_e_value(effect: Effect) -> tuple[EValue | None, float]:
    """An E-value compares two exposure values, so use two that are a standard deviation apart."""
    rows, spec, (name, *_) = effect._analysis.rows, effect._analysis.spec, effect.exposure
    step = compute_quantile_sketches(rows, [name])[name].sd
    values = np.array([effect.estimate, *effect.interval])
    if effect.scale != "difference":
        return e_value(*(values**step).tolist(), scale=effect.scale), step  # type: ignore[misc]
    change, low, high = (values * step).tolist()
    if effect.event is None and not effect.person_time:
        return e_value(change, low, high, "difference", sd=effect.outcome_sd) if effect.outcome_sd else None, step
    (risk,) = linearise_averages(
        rows,
        lambda context: [WeightedAverage(spec.outcome.get_values(context), spec.outcome.flag_observed(context))],
        [],
    ).values
    if effect.person_time:
        reference = risk - change / 2
        ratios = [max(1 + value / reference, 0) for value in (change, low, high)] if abs(change) < 2 * risk else None
        return (ratios and e_value(ratios[0], ratios[1], ratios[2])) or None, step
    if abs(change) / 2 >= min(risk, 1 - risk):
        return None, step
    return e_value(change, low, high, "difference", baseline=float(risk - change / 2)), step


def _analyse_binary_confounder(
    effect: Effect, prevalence: Sequence[float] | None, confounder_effect: float | None
) -> BinaryConfounder | None:
    if prevalence is None:
        if confounder_effect is not None:
            raise DagwrightError(
                f"{format_option('confounder_effect')} needs {format_option('prevalence')}, "
                "among unexposed and exposed."
            )
        return None
    if effect.scale == "odds-ratio" and effect.strategy == "adjustment":
        raise NotSupportedError(
            f"The bias formula does not hold for a marginal odds ratio. Use {format_option('scale', 'ratio')}."
        )
    return binary_confounder(
        effect.estimate, *effect.interval, effect.scale, prevalence=prevalence, confounder_effect=confounder_effect
    )


def _compute_assumption_free_bounds(effect: Effect, limits: Sequence[float] | None) -> EffectBounds | None:
    spec = effect._analysis.spec
    if effect.person_time and limits is not None:
        raise NotSupportedError(
            f"A rate has no maximum, so it has no assumption-free bounds. Omit {format_option('limits')}."
        )
    if hasattr(effect, "horizon"):
        if limits is not None:
            raise NotSupportedError(
                f"A censored outcome has no assumption-free bounds. Omit {format_option('limits')}."
            )
        return None
    applies = spec.outcome.is_binary and spec.is_discrete and effect.target != "overlap"
    if limits is None and not (applies and effect.strategy == "adjustment"):
        return None
    rows, spec = effect._analysis.load_unadjusted_data()
    return compute_effect_bounds(rows, spec, effect._analysis.selected_nodes, limits)


def _build_notes(effect: Effect) -> list[str]:
    options, notes = effect._analysis.spec.options, []
    if len(effect.contrasts) > 1 or effect.groups:
        notes.append("This concerns the first contrast alone, over all groups together.")
    if horizon := getattr(effect, "horizon", None):
        notes.append(
            f"The outcome is the risk by {horizon:g}. Its residual variance includes the noise from censoring."
        )
    if (missing_data := effect.missing_data) and missing_data.imputations:
        notes.append("Strengths are measured on the first imputation, and applied to the pooled estimate.")
    elif any(column.missing for column in effect.columns) and not options.formulas:
        notes.append(
            f"For tipping points of the missing values, estimate with {format_option('missing_data', 'impute')}."
        )
    if effect.has_repeated_exposure:
        notes.append(
            "The E-value concerns whole regimes. A confounder's association with following one builds up over the "
            "stages, so weaker confounding at each of them can reach it."
        )
    if options.caliper:
        notes.append("Strengths are measured on all rows, including those outside the caliper.")
    if effect.overlap and effect.overlap.share_without_counterpart:
        notes.append("Where positivity is violated, confounding bias can exceed these bounds.")
    return notes
