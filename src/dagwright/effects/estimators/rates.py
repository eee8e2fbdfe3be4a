"""Rates, standardised to the person-time of the target population."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dagwright.effects.diagnostics.overlap import build_overlap_notes
from dagwright.effects.estimators.adjustment import stratify
from dagwright.effects.estimators.adjustment.identification import has_adjustment_set
from dagwright.effects.estimators.adjustment.plans import generate_adjustment_plans
from dagwright.effects.estimators.adjustment.problem import AdjustmentProblem
from dagwright.effects.estimators.plan import EstimationPlan, EstimatorOutput
from dagwright.effects.nuisance.censoring import find_censoring_node
from dagwright.effects.nuisance.treatment_coding import TreatmentCoding
from dagwright.effects.results.effect import Contrast, Mean
from dagwright.effects.results.rates import ObservedEvents, RateSummary
from dagwright.effects.specification.person_time import PersonTimeDesign, find_table_cells
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, DataError, NotIdentifiedError, NotSupportedError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.wald import CONFIDENCE_LEVEL, compute_critical_value, compute_two_sided_p_value
from dagwright.reasoning.identification.identify import identify
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Block, Dataset

_METHODS = ("aipw", "regression", "stratify")
_MAX_MEAN_OF_ZERO_COUNT = -math.log((1 - CONFIDENCE_LEVEL) / 2)


def generate_rate_plans(original_query: EffectQuery) -> Iterator[EstimationPlan]:
    _validate_query(original_query)
    query, censoring_node = find_censoring_node(original_query)
    if not has_adjustment_set(query):
        identification = identify(query.diagram, query.exposure_nodes, query.outcome_node, query.held_nodes)
        if not identification.identified:
            raise NotIdentifiedError(identification.explanation)
        raise NotSupportedError(
            f"An effect on a rate needs an adjustment set, and this one is identified by {identification.strategy}. "
            "Remove person_time for the effect on the count."
        )
    fit = query.options.estimator.load_module().fit
    for plan in generate_adjustment_plans(query, censoring_node, fit):
        cells = None if query.sampling.counts else find_table_cells(plan.rows, plan.spec)
        is_table = cells is not None and (bool(plan.spec.controls) or cells.max() + 1 == len(cells))
        yield replace(_load_strata(plan) if is_table else plan, estimator=partial(_estimate_rates, fit))


def _validate_query(query: EffectQuery) -> None:
    options, subject = query.options, f"{query.outcome} has person-time"
    if options.method not in (None, *_METHODS) or options.has_learner:
        methods = format_list((format_option("method", method) for method in _METHODS), "or")
        raise NotSupportedError(
            f"{subject}, and its variance needs a model of the rate. Use {methods}, with no learner."
        )
    if options.scale == "odds-ratio":
        raise DagwrightError(f"{subject}, so it has no odds. For the rate ratio use {format_option('scale', 'ratio')}.")
    if options.family not in (None, "poisson", "linear"):
        raise DagwrightError(f"{subject}, so {format_option('family')} must be poisson or linear.")
    for name in ("counts", "weights"):
        if getattr(query.sampling, name) == query.person_time:
            raise DagwrightError(f"{query.person_time} is already the person-time. Omit {format_option(name)}.")
    if query.person_time in (*query.exposures, *query.holding, query.outcome):
        raise DagwrightError(f"{query.person_time} cannot be both the person-time and a variable of the query.")
    if hasattr(module := options.estimator.load_module(), "validate"):
        module.validate(query)


def _load_strata(plan: EstimationPlan) -> EstimationPlan:
    """The numbers of a table, such as the midpoints of age groups, label its strata. Its rows allow no selection."""
    query, rows, spec = plan.query, plan.rows, plan.spec
    query.options.reject_options("bootstrap", reason="would resample the cells of a table, which are no sample")
    numbers = [f"C({name})" for name in spec.controls if spec.columns[name].kind == "number"]
    if numbers and query.options.flexible and not query.options.formulas:
        query = replace(query, diagram=query.diagram.with_categorical(numbers))
        rows, spec = query.load_data(spec.controls, missingness_predictors=spec.outcome.missingness_predictors)
    assert isinstance(spec.sampling, PersonTimeDesign)
    return replace(plan, rows=rows, spec=replace(spec, sampling=replace(spec.sampling, has_fixed_strata=True)))


@dataclass(frozen=True, eq=False)
class _TableProblem(AdjustmentProblem):
    @cached_property
    def coding(self) -> TreatmentCoding:
        """One row is enough for an arm, since its count has a Poisson variance."""
        return TreatmentCoding.from_rows(self.rows, self.spec) if self.spec.is_discrete else super().coding


def _estimate_rates(
    fit: Callable[[AdjustmentProblem], EstimatorOutput], rows: Dataset, spec: EstimationSpec
) -> EstimatorOutput:
    sampling, options = spec.sampling, spec.options
    assert isinstance(sampling, PersonTimeDesign)
    observed = _count_events(rows, spec)
    if not any(arm.events for arm in observed):
        raise DataError(f"{spec.outcome.name} is 0 in every row in use, so no rate can be compared.")
    if sampling.has_fixed_strata:
        problem: AdjustmentProblem = _TableProblem.from_spec(
            rows, replace(spec, options=replace(options, flexible=False))
        )
        is_default = not (options.method or options.formulas or options.clip or options.family)
        if is_default and spec.is_discrete and _has_every_arm(problem):
            fit = stratify.fit
    else:
        problem = AdjustmentProblem.from_spec(rows, spec)
    output = _measure_overlap_in_person_time(fit(problem), rows, sampling.person_time)
    means = tuple(_apply_log_interval(mean, arm) for mean, arm in zip(output.means, observed, strict=False))
    contrasts = output.contrasts
    if means and spec.estimand.scale == "difference":
        pairs = zip(contrasts, spec.estimand.contrast_pairs, strict=True)
        contrasts = tuple(
            contrast if observed[a].events and observed[b].events else _combine_intervals(contrast, means[a], means[b])
            for contrast, (a, b) in pairs
        )
    details = RateSummary(observed=observed, aggregated=sampling.has_fixed_strata)
    return replace(output, means=means, contrasts=contrasts, details=details)


def _has_every_arm(problem: AdjustmentProblem) -> bool:
    if (cells := problem.stratum_counts) is None:
        return False
    is_target_stratum = cells.counts[problem.coding.target_classes].any(axis=0)
    return bool(cells.counts[list(problem.coding.arm_classes)][:, is_target_stratum].all())


def _count_events(rows: Dataset, spec: EstimationSpec) -> tuple[ObservedEvents, ...]:
    arms = spec.estimand.arms if spec.is_discrete else (None,) * max(len(spec.estimand.arms), 1)

    def sum_block(block: Block) -> Array:
        context = BlockContext(block)
        rates, is_observed = spec.outcome.get_values(context), spec.outcome.flag_observed(context)
        flags = (is_observed * (spec.estimand.get_arm_indicators(context, arm) if arm else 1.0) for arm in arms)
        return np.array([[context.sum_weighted(rates * flag), context.sum_weighted(flag)] for flag in flags])

    totals = zip(arms, rows.map_reduce(sum_block).tolist(), strict=True)
    return tuple(
        ObservedEvents(exposure=arm and arm.exposure, events=round(events, 9), person_time=time)
        for arm, (events, time) in totals
    )


def _measure_overlap_in_person_time(output: EstimatorOutput, rows: Dataset, name: str) -> EstimatorOutput:
    """Unequal follow-up costs no precision, so an effective sample size is the share of person-time that is kept."""
    if output.overlap is None:
        return output
    sizes = np.array(output.overlap.cases, float)
    if weighting := output.nuisance and output.nuisance.weighting:

        def sum_block(block: Block) -> Array:
            context = BlockContext(block)
            weights = np.array([arm.value for arm in weighting.get_arm_weights(context)]) * block.weights
            indicators = np.array([weighting.coding.get_indicators(context, k) for k in weighting.coding.arm_classes])
            counts = np.ones(block.size) if block.counts is None else block.counts
            return np.asarray(np.dot([weights, weights**2 / context[name], indicators * context[name]], counts))

        sums, squares, times = rows.map_reduce(sum_block)
        sizes *= sums**2 / np.maximum(squares * times, 1e-300)
    overlap, old_notes = replace(output.overlap, effective_n=tuple(sizes.tolist())), build_overlap_notes(output.overlap)
    notes = (*(note for note in output.notes if note not in old_notes), *build_overlap_notes(overlap))
    return replace(output, overlap=overlap, notes=notes)


def _apply_log_interval(rate: Mean, observed: ObservedEvents) -> Mean:
    if not observed.events:
        return replace(rate, interval=(0.0, _MAX_MEAN_OF_ZERO_COUNT / observed.person_time))
    if rate.estimate <= 0:
        return rate
    factor = math.exp(min((rate.interval[1] - rate.estimate) / rate.estimate, 300))
    return replace(rate, interval=(rate.estimate / factor, rate.estimate * factor))


def _combine_intervals(contrast: Contrast, reference: Mean, level: Mean) -> Contrast:
    """Square and add the rates' margins (Zou and Donner 2008), as a count of 0 has no Wald variance."""
    below = math.hypot(level.estimate - level.interval[0], reference.interval[1] - reference.estimate)
    above = math.hypot(level.interval[1] - level.estimate, reference.estimate - reference.interval[0])
    margin = below if contrast.estimate > 0 else above
    p = compute_two_sided_p_value(contrast.estimate / margin * compute_critical_value())
    return replace(contrast, interval=(contrast.estimate - below, contrast.estimate + above), p=p)
