"""Choose the estimator, and run two-stage least squares in the whole sample and within each subgroup of `by`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from dagwright.effects.estimators.contrasts import ContrastIndex
from dagwright.effects.estimators.instrumental.codes import find_coded_instruments
from dagwright.effects.estimators.instrumental.covariates import Covariates, build_covariate_design
from dagwright.effects.estimators.instrumental.identification import (
    choose_instruments,
    find_assignment_columns,
    find_pre_assignment_nodes,
)
from dagwright.effects.estimators.instrumental.inference import (
    apply_weak_iv_inference,
    build_responses,
    combine_subgroup_estimates,
    require_positive_means,
)
from dagwright.effects.estimators.instrumental.two_stage import TwoStageFit
from dagwright.effects.estimators.placebo import PlaceboData
from dagwright.effects.estimators.plan import EstimationPlan, EstimatorOutput
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, DataError, NotSupportedError, format_list
from dagwright.formula.tree import Formula, Variable
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.main_effects import build_main_effect
from dagwright.models.inference.influence import InfluenceTerm
from dagwright.models.inference.sampling_design import JointEstimate, SamplingDesign
from dagwright.models.selection.default_design import flag_level
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Dataset

MAX_INSTRUMENT_COUNT = 500
"""The limit on instrument columns of two-stage least squares; a category has one per level but the first."""
MIN_JACKKNIFE_INSTRUMENT_COUNT = 10


def build_plan(query: EffectQuery) -> EstimationPlan:
    selection = choose_instruments(query)
    instruments, controls = selection.instruments, selection.controls
    rows, spec = query.load_data(controls, instruments)
    if codes := find_coded_instruments(query, rows, instruments):
        query = replace(query, diagram=query.diagram.with_categorical([f"C({name})" for name in codes]))
        rows, spec = query.load_data(controls, instruments)
    _validate_exposure(spec)
    has_category = any(spec.columns[name].kind == "category" for name in instruments)
    is_default = has_category or len(instruments) >= MIN_JACKKNIFE_INSTRUMENT_COUNT
    if is_default if query.options.jackknife is None else query.options.jackknife:
        from dagwright.effects.estimators.instrumental.ujive import run_ujive

        used_names = [*query.exposures, query.outcome, *instruments, *spec.controls]
        nodes = find_pre_assignment_nodes(query, instruments, spec.controls)
        load_placebo_data = cache(partial(PlaceboData.from_nodes, query, spec, used_names, nodes))
        run = partial(run_ujive, instruments, find_assignment_columns(query, instruments, controls), load_placebo_data)
    else:
        _validate_instrument_count(rows, spec, instruments)
        run = partial(_run_two_stage_least_squares, instruments)
    return EstimationPlan(query=query, identification=selection.identification, rows=rows, spec=spec, estimator=run)


def _run_two_stage_least_squares(instruments: tuple[str, ...], rows: Dataset, spec: EstimationSpec) -> EstimatorOutput:
    design, description = build_covariate_design(rows, spec, instruments)
    contrast_index, responses = ContrastIndex(spec), build_responses(rows, spec)
    flag_group = partial(flag_level, spec.estimand.group or "")
    indicators = [None, *(partial(flag_group, k) for k in range(len(contrast_index.group_levels)))]
    fits = [TwoStageFit.from_rows(rows, design, instruments, responses, indicator) for indicator in indicators]
    for fit in fits:
        _require_instrument_relevance(spec, instruments, fit)
    joint_estimates = [_compute_joint_estimate(rows, spec.sampling, fit) for fit in fits]
    ratios, combine = [fit.ratio for fit in fits], partial(_compute_joint_covariance, rows, spec.sampling, fits)
    joint = combine_subgroup_estimates(contrast_index, ratios, joint_estimates[0], combine)
    output = contrast_index.build_output(None, joint, "iv")
    apply_inference = partial(apply_weak_iv_inference, spec, instruments, rows.clusters or rows.n)
    (overall, details), *groups = map(apply_inference, fits, joint_estimates, (*output.contrasts, *output.groups))
    covariates = Covariates(design.drop_variables(rows, instruments))
    return replace(
        output,
        contrasts=(overall,),
        groups=tuple(contrast for contrast, _ in groups),
        means=(),
        models={f"{spec.estimand.exposures[0]} and {spec.outcome.name}": description},
        details=replace(details, groups=tuple(summary for _, summary in groups), _covariates=covariates),
    )


def _compute_joint_estimate(rows: Dataset, sampling: SamplingDesign, fit: TwoStageFit) -> JointEstimate:
    block_rows = min(fit.first_stage.design.block_row_count, 2**19 // len(fit.instrument_indices))
    values = np.append(fit.ratio, fit.coefficients)
    return sampling.compute_covariance(rows, values, lambda context: [fit.compute_influences(context)], block_rows)


def _compute_joint_covariance(
    rows: Dataset, sampling: SamplingDesign, fits: Sequence[TwoStageFit], values: Array, jacobian: Array
) -> JointEstimate:
    def compute_influence(context: BlockContext) -> list[InfluenceTerm]:
        terms = zip(jacobian.T[..., None], (fit.compute_influences(context) for fit in fits), strict=True)
        return [InfluenceTerm(column * term.values[0], column * term.loadings[0], term.fit) for column, term in terms]

    return sampling.compute_covariance(rows, values, compute_influence, fits[0].first_stage.design.block_row_count)


def _require_instrument_relevance(spec: EstimationSpec, instruments: Sequence[str], fit: TwoStageFit) -> None:
    column, (first_stage, *ratio_coefficients) = spec.columns[spec.estimand.exposures[0]], fit.coefficients
    exposure_range = column.high - column.low if column.kind == "number" else 1
    moments = first_stage @ fit.instrument_gram
    if moments @ first_stage <= 1e-22 * exposure_range**2 * fit.first_stage.solver.gram.diagonal.sum():
        raise DataError(
            f"{format_list(instruments)} is not associated with {column.name}, given the covariates, in "
            f"the rows in use{' or in one group' * bool(spec.estimand.group)}. So it identifies no effect."
        )
    require_positive_means(spec, np.array(ratio_coefficients) @ moments)


def validate(query: EffectQuery) -> None:
    options = query.options
    options.reject_options("target", reason="does not apply: an instrument identifies the effect among the compliers")
    if query.holding or query.sibling_columns or len(query.exposures) > 1:
        raise NotSupportedError("An instrument identifies the total effect of one exposure, whose node has one column.")
    formula = options.outcome_model
    family = formula.family if isinstance(formula, Formula) else None
    if options.has_learner or {options.family, family} - {None, "linear"}:
        raise DagwrightError(f"An instrumental variable model is linear. Omit {format_option('family')} and learners.")
    if isinstance(formula, Formula):
        name = query.exposures[0]
        exposure_terms = [t for t in formula.terms if any(name in factor.variables for factor in t)]
        is_untransformed = [[(f.expression, f.spline_df) for f in t] for t in exposure_terms] == [[(Variable(name), 0)]]
        if not (is_untransformed and formula.intercept):
            raise NotSupportedError(
                f"With an instrument, {format_option('outcome_model')} needs an intercept, "
                f"and {name} once and untransformed."
            )


def _validate_exposure(spec: EstimationSpec) -> None:
    column, scale = spec.columns[spec.estimand.exposures[0]], spec.estimand.scale
    if column.kind == "category":
        raise NotSupportedError(
            f"An instrument needs an exposure that is a number or has two levels, and "
            f"{column.name} has {len(column.levels)}. Merge levels."
        )
    if scale == "odds-ratio" or (scale == "ratio" and column.kind != "binary"):
        raise NotSupportedError(
            f"An instrument gives a difference or, for a binary exposure, {format_option('scale', 'ratio')}."
        )


def _validate_instrument_count(rows: Dataset, spec: EstimationSpec, instruments: Sequence[str]) -> None:
    """With the intercept, the instruments must not fit every cluster's mean, or the first stage has no residual."""
    instrument_count = sum(len(build_main_effect(spec.columns[name]).labels) for name in instruments)
    if instrument_count > MAX_INSTRUMENT_COUNT or instrument_count + 1 >= (rows.clusters or rows.n):
        raise DataError(
            f"{format_list(instruments)} makes {instrument_count:,} instrument(s). Two-stage least squares allows "
            f"{MAX_INSTRUMENT_COUNT}, and needs at least two more clusters or observations than instruments. Merge "
            f"levels, or use UJIVE ({format_option('jackknife', True)})."
        )
