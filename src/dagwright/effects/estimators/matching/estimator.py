"""Nearest-neighbour matching with replacement, on the covariates or on the propensity score."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from dagwright.effects.diagnostics.balance import compute_balance, sum_covariate_moments
from dagwright.effects.estimators.adjustment.problem import AdjustmentProblem
from dagwright.effects.estimators.contrasts import ContrastIndex
from dagwright.effects.estimators.matching import space
from dagwright.effects.estimators.matching.arm_matches import ArmMatches
from dagwright.effects.estimators.matching.inference import MatchedSample, compute_matching_estimate
from dagwright.effects.estimators.plan import EstimatorOutput, NuisanceFits
from dagwright.effects.estimators.propensity import fit_propensity_model
from dagwright.effects.nuisance.models import fit_outcome_model
from dagwright.effects.nuisance.treatment_coding import BalancingWeights, TreatmentCoding
from dagwright.effects.results.matching import MatchSummary
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError, NoOverlapError, NotSupportedError
from dagwright.models.design.block_context import BlockContext
from dagwright.spelling import format_option
from dagwright.tables.dataset import InMemoryDataset

SUPPORTS_CENSORING = False


def validate(query: EffectQuery) -> None:
    options = query.options
    if options.match_on == "covariates":
        options.reject_options("exposure_model", reason="is not used in matching on covariates")
    if options.target == "overlap":
        raise NotSupportedError(
            f"Matching has no {format_option('target', 'overlap')}. A caliper excludes rows with no close match."
        )
    options.reject_options("bootstrap", reason="is not valid for matching (Abadie and Imbens 2008)")


def fit(problem: AdjustmentProblem) -> EstimatorOutput:
    rows = problem.rows.load_into_memory("Matching")
    spec, options, coding, strata = problem.spec, problem.spec.options, problem.coding, problem.strata
    match_on = _select_matching_space(rows, spec, is_exact=bool(strata and strata.has_min_cell_counts))
    weighting, diagnostics = fit_propensity_model(rows, coding, problem.stratum_counts)
    if options.caliper is None:
        diagnostics.require_overlap()
    propensity = weighting if match_on == "propensity" else None
    sample = _match_rows(rows, coding, propensity)
    outcome, contrast_index = fit_outcome_model(rows, spec), ContrastIndex(spec)
    models = {spec.outcome.name: outcome.description} | (propensity.describe_model() if propensity else {})
    summary = _summarize_matches(sample, match_on)
    output = contrast_index.build_output(
        rows,
        compute_matching_estimate(sample, outcome.fit, contrast_index, propensity),
        "matching",
        models=models,
        overlap=diagnostics.overlap,
        details=summary,
        nuisance=NuisanceFits(spec=spec, outcome=outcome, weighting=weighting),
        notes=(*problem.notes, *outcome.notes, *(() if summary.unmatched else diagnostics.notes)),
    )
    return _add_balance(output, sample)


def _select_matching_space(rows: InMemoryDataset, spec: EstimationSpec, *, is_exact: bool) -> str:
    options, dimension_count = spec.options, space.count_dimensions(spec)
    is_feasible = space.is_search_feasible(rows, spec)
    if options.match_on == "covariates" and not is_feasible:
        raise DataError(
            f"The covariates make {dimension_count:,} columns, too many to match {rows.size:,} rows on. "
            f"Use {format_option('match_on', 'propensity')}."
        )
    has_close_matches = is_feasible and (is_exact or dimension_count <= space.MAX_DEFAULT_DIMENSIONS)
    return options.match_on or ("covariates" if has_close_matches and options.exposure_model is None else "propensity")


def _match_rows(rows: InMemoryDataset, coding: TreatmentCoding, propensity: BalancingWeights | None) -> MatchedSample:
    context, spec = BlockContext(rows.block), coding.spec
    get_covariates = cache(partial(space.whiten_covariates, rows, spec))
    arms = []
    for class_index in coding.arm_classes:
        get_logits = propensity and partial(space.compute_propensity_logits, rows, propensity, class_index)
        arms.append(ArmMatches.from_context(context, coding, class_index, get_logits or get_covariates))
    is_matched = np.all([arm.flag_matched_rows() for arm in arms], axis=0)
    matched_mask = spec.estimand.get_target_indicators(context) * is_matched
    if not matched_mask.any():
        raise NoOverlapError(f"No row has a match within the caliper of {spec.options.caliper:g}. Widen it.")
    return MatchedSample.from_matches(rows, spec, arms, matched_mask)


def _summarize_matches(sample: MatchedSample, match_on: str) -> MatchSummary:
    spec, counts = sample.spec, sample.arms[0].counts
    target_count = np.sum(counts * spec.estimand.get_target_indicators(BlockContext(sample.rows.block)))
    return MatchSummary(
        match_on=match_on,
        neighbours=spec.options.neighbours or 1,
        caliper=spec.options.caliper,
        matched=int(counts @ sample.matched_mask),
        unmatched=int(target_count - counts @ sample.matched_mask),
        donors=int(counts @ sample.usage_weights.any(axis=0)),
        largest_distance=max(arm.max_distance for arm in sample.arms),
        errors="abadie-imbens" if sample.has_abadie_imbens_errors else "linear form",
    )


def _add_balance(output: EstimatorOutput, sample: MatchedSample) -> EstimatorOutput:
    """Add covariate balance and effective sample sizes under the matching weights."""
    context, spec, counts = BlockContext(sample.rows.block), sample.spec, sample.arms[0].counts
    controls = [spec.columns[name] for name in spec.controls]
    unadjusted_weights = context.apply_weights(np.array([arm.indicators for arm in sample.arms]))
    weights = context.apply_weights(sample.weights)
    effective_sizes = weights.sum(axis=1) ** 2 / (weights**2 / counts).sum(axis=1)
    assert output.overlap is not None
    return replace(
        output,
        balance=compute_balance(controls, sum_covariate_moments(context, controls, unadjusted_weights, weights)),
        overlap=replace(output.overlap, effective_n=tuple(effective_sizes.tolist())),
    )
