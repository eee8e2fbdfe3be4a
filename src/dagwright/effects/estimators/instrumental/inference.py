"""The effect as a ratio of two responses, instrument strength, and an interval that is valid at that strength."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dagwright.effects.estimators.contrasts import ContrastIndex
from dagwright.effects.estimators.instrumental.anderson_rubin import AndersonRubinTest, Interval
from dagwright.effects.estimators.instrumental.two_stage import ResponseFunction, TwoStageFit
from dagwright.effects.results.effect import Contrast
from dagwright.effects.results.instrumental import InstrumentSummary
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError
from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.sampling_design import JointEstimate
from dagwright.models.inference.wald import build_wald_estimate
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Dataset

STRONG_F_PER_INSTRUMENT = 20
"""Above this, the bias of two-stage least squares is under a quarter of its standard error."""


def apply_weak_iv_inference(
    spec: EstimationSpec,
    instruments: tuple[str, ...],
    unit_count: int,
    fit: TwoStageFit,
    joint: JointEstimate,
    wald_contrast: Contrast,
) -> tuple[Contrast, InstrumentSummary]:
    """Return `wald_contrast` with a weak-instrument-robust confidence interval, and the diagnostics.

    `unit_count` counts clusters or observations. `joint` is ordered as `TwoStageFit.compute_influences`.
    """
    instrument_count, first_stage = len(fit.instrument_indices), fit.coefficients[0]
    test, (f, effective_f) = _compute_test_and_f_statistics(fit, joint, unit_count)
    is_strong = effective_f >= STRONG_F_PER_INSTRUMENT * instrument_count
    method = "anderson-rubin" if instrument_count == 1 else "wald" if is_strong else "both"
    is_ratio = spec.estimand.scale == "ratio"
    intervals = rescale_intervals(test.compute_confidence_set(), compute_contrast_width(spec), is_ratio)
    contrast = wald_contrast
    if method != "wald":
        # Failed overidentifying restrictions make the set narrow or empty, which would overstate precision.
        limits = [limit for interval in intervals for limit in interval]
        p = test.compute_p_value(float(is_ratio))
        if instrument_count > 1:
            limits += wald_contrast.interval
            p = max(p, wald_contrast.p)
        contrast = replace(wald_contrast, interval=(min(limits), max(limits)), p=p)
    names = (*spec.estimand.exposures, *instruments)
    is_binary = all(spec.columns[name].kind == "binary" for name in names) and instrument_count == 1
    labels = fit.first_stage.design.public_labels
    return contrast, InstrumentSummary(
        exposure=spec.estimand.exposures[0],
        instruments=instruments,
        first_stage={
            labels[index]: build_wald_estimate(first_stage[k - 1], math.sqrt(joint.covariance[k, k]), joint.df[k])
            for k, index in enumerate(fit.instrument_indices, 1)
        },
        f=f,
        effective_f=effective_f,
        anderson_rubin=intervals,
        wald=wald_contrast.interval,
        interval_method=method,
        agreement_p=test.compute_hansen_p_value(),
        compliers=min(abs(float(first_stage[0])), 1) if is_binary else None,
        group=wald_contrast.group,
    )


def build_responses(rows: Dataset, spec: EstimationSpec) -> ResponseFunction:
    """A ratio of the compliers' means is itself a ratio of two coefficients (Abadie 2002)."""
    name, sample = spec.estimand.exposures[0], BlockContext(rows.sample_rows(64).block)
    origins = np.array([np.mean(sample[name]), np.mean(spec.outcome.get_values(sample))])

    def compute_difference_responses(context: BlockContext) -> Array:
        responses = np.empty((3, context.block.size))
        responses[:2] = context[name] - origins[0]
        responses[2] = spec.outcome.get_values(context) - origins[1]
        return responses

    def compute_ratio_responses(context: BlockContext) -> Array:
        exposed = spec.estimand.get_arm_indicators(context, spec.estimand.arms[1])
        outcome = spec.outcome.get_values(context)
        outcome = outcome * (spec.estimand.arms[1].intervention[name] - spec.estimand.arms[0].intervention[name])
        return np.array([context[name], (exposed - 1) * outcome, exposed * outcome])

    return compute_ratio_responses if spec.estimand.scale == "ratio" else compute_difference_responses


def require_positive_means(spec: EstimationSpec, complier_means: Array) -> None:
    if spec.estimand.scale == "ratio" and complier_means.min() <= 0:
        raise DataError(
            f"The ratio scale needs both means of {spec.outcome.name} among the compliers "
            f"to be above 0, and one is not. Use {format_option('scale', 'difference')}."
        )


def combine_subgroup_estimates(
    contrast_index: ContrastIndex,
    subgroup_ratios: Sequence[float],
    joint: JointEstimate,
    compute_covariance: Callable[[Array, Array], JointEstimate],
) -> JointEstimate:
    """Return the effects and their differences in `contrast_index` order, after zeros for the arm means.

    The first quantity of `joint` is the overall ratio. `compute_covariance` takes values and their Jacobian.
    """
    spec, ratios = contrast_index.spec, np.array(subgroup_ratios)
    if spec.estimand.scale == "ratio":
        effects, slopes = np.log(ratios), 1 / ratios
    else:
        effects, slopes = (ratios * compute_contrast_width(spec), np.full(len(ratios), compute_contrast_width(spec)))
    identity = np.eye(len(ratios))
    differences = [identity[b] - identity[a] for pairs in contrast_index.difference_pairs.values() for a, b in pairs]
    contrast_matrix = np.vstack([np.zeros((len(spec.estimand.arms), len(ratios))), identity, *differences])
    values, jacobian = contrast_matrix @ effects, contrast_matrix * slopes
    if len(ratios) == 1:
        indices = np.zeros(len(contrast_matrix), np.intp)
        covariance = jacobian @ joint.covariance[:1, :1] @ jacobian.T
        df, unreplicated = joint.df[indices], joint.is_unreplicated[indices]
        return replace(joint, values=values, covariance=covariance, df=df, is_unreplicated=unreplicated)
    return compute_covariance(values, jacobian)


def compute_contrast_width(spec: EstimationSpec) -> float:
    """Return the number of exposure units that the contrast spans."""
    if not spec.estimand.contrast_pairs or spec.estimand.scale == "ratio":
        return 1.0
    reference, level = (arm.intervention[spec.estimand.exposures[0]] for arm in spec.estimand.arms)
    return level - reference


def _compute_test_and_f_statistics(
    fit: TwoStageFit, joint: JointEstimate, unit_count: int
) -> tuple[AndersonRubinTest, tuple[float, float]]:
    """Standardise each instrument first, so that the results are invariant to its units."""
    count, scales = len(fit.instrument_indices), np.sqrt(fit.instrument_gram.diagonal())
    first_stage, slopes, reduced_form = fit.coefficients * scales
    covariance = joint.covariance[1:, 1:] * np.outer(np.tile(scales, 3), np.tile(scales, 3))
    df = float(np.median(joint.df[-count:]))
    if count > 1:
        # Hotelling's df if each coefficient compares two small groups, as in a judge design.
        df = min(df * max((count + 1) / 4, 1), unit_count - 1)
    residual_coefficients = reduced_form - fit.ratio * slopes
    test = AndersonRubinTest(fit.ratio, slopes, residual_coefficients, covariance[count:, count:], df)
    gram = fit.instrument_gram / np.outer(scales, scales)
    return test, _compute_first_stage_f(first_stage, covariance[:count, :count], gram)


def _compute_first_stage_f(coefficients: Array, covariance: Array, gram: Array) -> tuple[float, float]:
    """Return the robust F and the effective F statistics."""
    signal, noise = coefficients @ gram @ coefficients, np.trace(covariance @ gram)
    if noise <= 1e-20 * signal:
        return math.inf, math.inf
    wald = coefficients @ np.linalg.lstsq(covariance, coefficients)[0]
    return float(wald / len(coefficients)), float(signal / noise)


def rescale_intervals(intervals: tuple[Interval, ...], contrast_width: float, is_ratio: bool) -> tuple[Interval, ...]:
    if is_ratio:
        return tuple((max(low, 0.0), high) for low, high in intervals if high > 0)
    scaled = [(low * contrast_width, high * contrast_width) for low, high in intervals]
    return tuple(sorted((min(limits), max(limits)) for limits in scaled))
