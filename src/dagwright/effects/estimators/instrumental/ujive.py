"""UJIVE, in the whole sample and within each subgroup of `by`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.effects.estimators.contrasts import ContrastIndex
from dagwright.effects.estimators.instrumental import judge_checks
from dagwright.effects.estimators.instrumental.anderson_rubin import AndersonRubinTest
from dagwright.effects.estimators.instrumental.covariates import Covariates, build_covariate_design
from dagwright.effects.estimators.instrumental.inference import (
    build_responses,
    combine_subgroup_estimates,
    compute_contrast_width,
    require_positive_means,
    rescale_intervals,
)
from dagwright.effects.estimators.instrumental.jackknife_fit import JackknifeFit
from dagwright.effects.estimators.instrumental.judge_sample import JudgeSample, cross_columns
from dagwright.effects.estimators.placebo import PlaceboData
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.estimators.row_covariance import compute_row_covariance
from dagwright.effects.results.effect import Contrast
from dagwright.effects.results.instrumental import InstrumentSummary, JackknifeSummary
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.influence import InfluenceTerm
from dagwright.models.inference.sampling_design import JointEstimate
from dagwright.models.inference.wald import build_wald_estimate
from dagwright.tables.dataset import Array, Dataset, InMemoryDataset

_MIN_MEAN_CELL_SIZE = 4


@dataclass(frozen=True, eq=False)
class _RatioEstimate:
    fit: JackknifeFit
    ratio: float
    joint: JointEstimate
    """Of the residual's moment and the denominator, both divided by the denominator."""
    influences: Array
    """On `ratio`, scaled to have the variance in `joint`."""
    residual_f: float

    @classmethod
    def from_sample(cls, sample: JudgeSample, spec: EstimationSpec, responses: Array) -> "_RatioEstimate":
        fit = JackknifeFit.from_sample(sample, responses[0])
        exposure, denominators, numerators = responses[:, fit.sample.indices]
        if abs(fit.compute_moment(exposure)) <= 1e-14 * (fit.exposure.centred**2 @ fit.total_weights):
            raise DataError(
                f"{format_list(sample.instruments)} is not associated with {spec.estimand.exposures[0]}, given the "
                f"covariates, in the rows in use{' or in one group' * bool(spec.estimand.group)}. So it identifies no "
                "effect."
            )
        denominator, numerator = fit.compute_moment(denominators), fit.compute_moment(numerators)
        require_positive_means(spec, np.array([denominator, numerator]) / fit.compute_moment(exposure))
        ratio = numerator / denominator
        terms = [fit.decompose(numerators - ratio * denominators)]
        terms.append(fit.decompose(denominators) if spec.estimand.scale == "ratio" else fit.exposure)
        influences = np.array([fit.compute_influences(term) for term in terms])
        joint = fit.compute_covariance(influences, fit.leniency)
        covariance = joint.covariance - fit.compute_double_counted_covariance(terms, joint.covariance)
        scale = math.sqrt(covariance[0, 0] / joint.covariance[0, 0]) if joint.covariance[0, 0] else 1.0
        joint = replace(joint, covariance=fit.impose_null(terms, covariance) / denominator**2)
        return cls(fit, ratio, joint, influences[0] * scale / denominator, fit.compute_f_statistic(terms[0]))


def run_ujive(
    instruments: tuple[str, ...],
    assignment_columns: Sequence[str],
    load_placebo_data: Callable[[], PlaceboData],
    rows: Dataset,
    spec: EstimationSpec,
) -> EstimatorOutput:
    """`assignment_columns` are the covariates on which the instrument depends."""
    rows = rows.load_into_memory("UJIVE")
    covariates, description = _build_covariates(rows, spec, assignment_columns)
    sample = JudgeSample(rows, spec.sampling, instruments, covariates, np.arange(rows.size))
    contrast_index, responses = ContrastIndex(spec), build_responses(rows, spec)(BlockContext(rows.block))
    group_codes = rows.block.values.get(spec.estimand.group or "")
    subgroups = (
        replace(sample, indices=np.flatnonzero(group_codes == k)) for k in range(len(contrast_index.group_levels))
    )
    estimates = [_RatioEstimate.from_sample(each, spec, responses) for each in (sample, *subgroups)]
    ratios, combine = [each.ratio for each in estimates], partial(_compute_joint_covariance, sample, estimates)
    joint = combine_subgroup_estimates(contrast_index, ratios, estimates[0].joint, combine)
    output = contrast_index.build_output(None, joint, "iv")
    wald_contrasts = (*output.contrasts, *output.groups)
    (overall, details), *groups = map(partial(_summarise_estimate, spec), estimates, wald_contrasts)
    placebo = load_placebo_data()
    jackknife = _add_checks(details.jackknife, estimates[0].fit, spec, placebo)
    return replace(
        output,
        contrasts=(overall,),
        groups=tuple(contrast for contrast, _ in groups),
        means=(),
        models={f"{spec.estimand.exposures[0]} and {spec.outcome.name}": description},
        details=replace(details, groups=tuple(summary for _, summary in groups), jackknife=jackknife),
        notes=placebo.notes,
    )


def _build_covariates(
    rows: InMemoryDataset, spec: EstimationSpec, assignment_columns: Sequence[str]
) -> tuple[Covariates, str]:
    """Cross the columns within which the instrument is assigned, while their cells can hold a comparison.

    With additive effects, the estimate is an average of causal effects only if assignment is additive too (Blandhol,
    Bonney, Mogstad and Torgovitsky 2022).
    """
    crossed: list[str] = []
    if spec.options.flexible and spec.options.outcome_model is None:
        for name in sorted(assignment_columns, key=lambda name: (rows.columns[name].kind == "number", name)):
            cell_count = cross_columns(rows.block, [*crossed, name]).max() + 1
            if rows.n >= _MIN_MEAN_CELL_SIZE * cell_count:
                crossed.append(name)
    other_controls = tuple(name for name in spec.controls if name not in crossed)
    design, description = build_covariate_design(rows, replace(spec, controls=other_controls), ())
    if crossed:
        cells = f"fixed effects for {' by '.join(crossed)}"
        description = f"{description}; {cells}" if other_controls else f"linear, {cells}"
    return Covariates(design, tuple(crossed)), description


def _compute_joint_covariance(
    sample: JudgeSample, estimates: Sequence[_RatioEstimate], values: Array, jacobian: Array
) -> JointEstimate:
    influences, loadings = np.zeros((2, len(estimates), sample.rows.size))
    for index, estimate in enumerate(estimates):
        fit = estimate.fit
        influences[index, fit.sample.indices] = estimate.influences
        loadings[index, fit.sample.indices] = fit.leniency / fit.compute_moment(fit.exposure_values)
    term = InfluenceTerm(jacobian @ influences, jacobian @ loadings)
    return compute_row_covariance(sample.rows, sample.sampling, sample.indices, values, term)


def _summarise_estimate(
    spec: EstimationSpec, estimate: _RatioEstimate, wald_contrast: Contrast
) -> tuple[Contrast, InstrumentSummary]:
    """Invert the test of the jackknife moment, whose variance depends on the effect that is tested."""
    fit, joint, is_ratio = estimate.fit, estimate.joint, spec.estimand.scale == "ratio"
    test = AndersonRubinTest(estimate.ratio, np.ones(1), np.zeros(1), joint.covariance[::-1, ::-1], joint.df[0])
    intervals = rescale_intervals(test.compute_confidence_set(), compute_contrast_width(spec), is_ratio)
    limits = [limit for interval in intervals for limit in interval]
    contrast = replace(wald_contrast, interval=(min(limits), max(limits)), p=test.compute_p_value(float(is_ratio)))
    f, count = fit.compute_f_statistic(fit.exposure), fit.instrument_count
    slope = fit.compute_moment(fit.exposure_values) / float(fit.leniency**2 @ fit.total_weights)
    first_stage = fit.compute_covariance(
        fit.response_loadings * (fit.exposure.adjusted - slope * fit.leniency)[None], fit.leniency
    )
    se = math.sqrt(first_stage.covariance[0, 0]) / float(fit.leniency**2 @ fit.total_weights)
    return contrast, InstrumentSummary(
        exposure=spec.estimand.exposures[0],
        instruments=fit.sample.instruments,
        first_stage={"leave-out leniency": build_wald_estimate(slope, se, first_stage.df[0])},
        f=f,
        effective_f=f,
        anderson_rubin=intervals,
        wald=wald_contrast.interval,
        interval_method="anderson-rubin",
        agreement_p=_test_overidentification(estimate),
        compliers=None,
        group=wald_contrast.group,
        jackknife=JackknifeSummary(
            instrument_count=count,
            strength=(f - 1) * math.sqrt(count / 2),
            left_out_cluster=fit.left_out_cluster,
            nesting_cluster=fit.nesting_cluster,
            n=int(fit.sample.counts.sum()),
        ),
        _covariates=fit.sample.covariates,
    )


def _test_overidentification(estimate: _RatioEstimate) -> float | None:
    from scipy.special import fdtrc

    fit = estimate.fit
    count, units = fit.instrument_count, fit.full.units
    if count == 1 or math.isinf(estimate.residual_f):
        return None
    residual_df = min(
        fit.sample.counts.sum() - fit.full.projection.rank, math.inf if units is None else units.max() * count
    )
    return float(fdtrc(count - 1, residual_df, estimate.residual_f * count / (count - 1)))


def _add_checks(
    summary: JackknifeSummary | None, fit: JackknifeFit, spec: EstimationSpec, placebo: PlaceboData
) -> JackknifeSummary:
    assert summary is not None
    name, outcome = spec.estimand.exposures[0], spec.outcome.get_values(BlockContext(fit.sample.block)).astype(float)
    summary = replace(summary, bins=judge_checks.build_leniency_bins(fit, fit.sample.block.values[name], outcome))
    if spec.columns[name].kind == "binary":
        summary = replace(summary, complier_probabilities=judge_checks.estimate_complier_probabilities(fit, outcome))
    if placebo.rows is None or not placebo.names:
        return summary
    sample = replace(fit.sample, rows=placebo.rows, indices=np.arange(placebo.rows.size))
    fit = JackknifeFit.from_sample(sample, placebo.rows.block.values[name].astype(float))
    balance = judge_checks.run_balance_tests(fit, placebo)
    return replace(summary, balance=balance, subgroups=judge_checks.estimate_subgroup_first_stages(fit, placebo))
