"""Plan and check the effects of repeated exposures by weighting, and by the g-formula with incomplete follow-up."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dagwright.effects.diagnostics.overlap import build_overlap_notes
from dagwright.effects.diagnostics.regimes import build_regime_overlap, count_followers
from dagwright.effects.estimators.contrasts import compute_contrasts
from dagwright.effects.estimators.longitudinal.regressions import build_sequential_regressions
from dagwright.effects.estimators.longitudinal.steps import END_COLUMN, MIN_EFFECTIVE_SIZE, Step, identify_steps
from dagwright.effects.estimators.longitudinal.weighting import build_weighted_means, fit_structural_model
from dagwright.effects.estimators.longitudinal.weights import (
    StepModel,
    find_positivity_violation,
    fit_step_models,
    multiply_weights,
    read_end_phases,
    summarise_weights,
)
from dagwright.effects.estimators.plan import EstimationPlan, EstimatorOutput, IdentificationSummary
from dagwright.effects.nuisance.positivity import MAX_VIOLATION_FRACTION
from dagwright.effects.results.regimes import Regimes
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, NoOverlapError, NotSupportedError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Dataset

_METHODS = (None, "formula", "regression", "ipw", "msm")


def build_plan(query: EffectQuery) -> EstimationPlan:
    _validate_query(query)
    sequence = identify_steps(query)
    is_censored = sequence.query.table is not query.table
    controls = [name for step in sequence.steps for name in step.controls]
    rows, spec = sequence.query.load_data(
        controls, missingness_predictors=() if is_censored else None, times=[END_COLUMN] * is_censored
    )
    rows = replace(rows, dropped=rows.dropped + sequence.dropped_count)
    if not spec.is_discrete and (query.options.method in ("ipw", "msm") or not spec.estimand.contrast_pairs):
        raise NotSupportedError(
            f"A continuous exposure cannot be weighted. Omit {format_option('method')} for the g-formula, and give "
            f"{format_option('contrast')} two doses. If its numbers are codes, mark it [categorical] in the diagram."
        )
    summary = IdentificationSummary(
        strategy="g-formula",
        controls=tuple(sorted(sequence.reasons)),
        reasons=sequence.reasons,
        population=None if query.options.by else sequence.population,
        notes=sequence.notes,
    )
    estimator = partial(_run_estimator, steps=sequence.steps)
    return EstimationPlan(query=query, identification=summary, rows=rows, spec=spec, estimator=estimator)


def _validate_query(query: EffectQuery) -> None:
    options, method = query.options, query.options.method
    subject = "weighting over several stages" if method in ("ipw", "msm") else "the g-formula with incomplete follow-up"
    if method not in _METHODS:
        raise NotSupportedError(
            f"{format_option('method', method)} cannot allow for dropout or an event that ends follow-up. Omit it, or "
            f"use {format_option('method', 'ipw')}."
        )
    if query.holding or query.sibling_columns or options.has_learner:
        raise NotSupportedError(
            f"Held mediators, exposures of several columns and learners do not work with {subject}."
        )
    unused = ["target", "controls", "exposure_model", "mediator_model", *["outcome_model"] * (method != "msm")]
    options.reject_options(*unused, reason=f"is not available for {subject}")
    if method == "msm" and query.waves and query.waves.event_nodes:
        raise NotSupportedError(
            f"{query.outcome} ends follow-up, and this marginal structural model is for an outcome at its end. Use "
            f"{format_option('method', 'ipw')}, or omit that option for the g-formula."
        )
    allowed = {*query.exposures, options.by}
    if options.outcome_model and (others := [name for name in options.outcome_model.variables if name not in allowed]):
        raise DagwrightError(
            f"A marginal structural model contains only the exposures ({format_list(query.exposures)}) and the column "
            f"of {format_option('by')}, since the weights adjust for the rest. Remove {format_list(others)}."
        )


def _run_estimator(rows: Dataset, spec: EstimationSpec, steps: Sequence[Step]) -> EstimatorOutput:
    method, models = spec.options.method, tuple(fit_step_models(rows, spec, steps))
    fraction, lacking = find_positivity_violation(rows, spec, models)
    summary = _count_followers(rows, spec, models) if spec.is_discrete else None
    if method != "regression":
        _require_positivity(rows, spec, summary, fraction, lacking)
    # Score intervals for risks count each arm's followers, whereas a structural model draws on every row.
    spec = replace(spec, outcome=replace(spec.outcome, is_binary=spec.outcome.is_binary and method != "msm"))
    if method == "ipw":
        output = compute_contrasts(rows, spec, build_weighted_means(rows, spec, models))
    elif method == "msm":
        output, stage_effects = fit_structural_model(rows, spec, models)
        summary = summary and replace(summary, stage_effects=stage_effects)
    else:
        output = compute_contrasts(rows, spec, build_sequential_regressions(rows, spec, steps, models)[0])
    descriptions = {model.coding.step.label: model.description for model in models if model.fits}
    output = replace(output, models={**output.models, **descriptions})
    if summary is None:
        return output
    overlap = replace(
        build_regime_overlap(spec, summary, None), share_without_counterpart=fraction, lacking=lacking or None
    )
    notes = (*output.notes, *build_overlap_notes(overlap))
    if spec.options.clip:
        notes += (f"Each stage's probabilities were clipped at {spec.options.clip:g}.",)
    return replace(output, overlap=overlap, regimes=summary, notes=notes)


def _count_followers(rows: Dataset, spec: EstimationSpec, models: tuple[StepModel, ...]) -> Regimes:
    codings = {model.coding.step.exposure: model.coding for model in models if model.coding.step.exposure}

    def flag_ended(context: BlockContext, name: str) -> Array:
        has_ended = read_end_phases(spec, context) <= codings[name].step.phase
        return np.asarray(has_ended & (spec.outcome.flag_observed(context) > 0))

    weight = partial(multiply_weights, models, False)
    summary = count_followers(
        rows, spec, list(codings), weight, flag_ended, lambda context, name: codings[name].flag_at_risk(context)
    )
    return replace(summary, weights=tuple(summarise_weights(rows, models)))


def _require_positivity(
    rows: Dataset, spec: EstimationSpec, summary: Regimes | None, fraction: float, lacking: str
) -> None:
    method, remedy = spec.options.method, f"extrapolate with {format_option('method', 'regression')}"
    if fraction > MAX_VIOLATION_FRACTION:
        raise NoOverlapError(
            f"Positivity is violated for {fraction:.0%} of those at one stage: {lacking}. The data do not identify "
            f"their outcomes under that regime. Compare other regimes with {format_option('contrast')}, or {remedy}."
        )
    for weights in summary.weights[-1:] if summary and method == "msm" else ():
        if (size := rows.n / (1 + (weights.sd / weights.mean) ** 2)) < MIN_EFFECTIVE_SIZE:
            raise NoOverlapError(
                f"The stabilised weights reach {weights.maximum:,.0f}, and leave an effective sample size of "
                f"{size:.0f}. Omit {format_option('method')} for the g-formula, or use {format_option('clip')}."
            )
    for regime in summary.regimes if summary and method != "msm" else ():
        if not regime.followers or (method == "ipw" and (regime.effective_n or 0) < MIN_EFFECTIVE_SIZE):
            raise NoOverlapError(
                f"{regime.followers:,} observations followed the regime {regime.exposure} to the end, with an "
                f"effective sample size of {regime.effective_n:.0f}. Use a model that draws on the others, such as "
                f"{format_option('method', 'msm')}, or compare other regimes with {format_option('contrast')}."
            )
