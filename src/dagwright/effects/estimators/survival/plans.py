"""Identify, load and specify an effect on a time-to-event outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dagwright.column_names import is_id_name, is_individual_name
from dagwright.effects.estimators.adjustment.identification import generate_adjustment_candidates, has_adjustment_set
from dagwright.effects.estimators.adjustment.plans import validate_adjustment_options
from dagwright.effects.estimators.plan import EstimationPlan
from dagwright.effects.estimators.survival.cohort import FIRST_SPELL, align_entries, filter_rows, validate_times
from dagwright.effects.estimators.survival.estimator import SurvivalEstimator
from dagwright.effects.estimators.survival.horizon import FollowUpSupport
from dagwright.effects.estimators.survival.recording import reject_doubtful_coding, reject_selective_missingness
from dagwright.effects.estimators.survival.timeline import StatusCoding
from dagwright.effects.estimators.survival.transformation import RISK, TransformedOutcome
from dagwright.effects.specification.follow_up import FollowUp, reject_undeclared_entry
from dagwright.effects.specification.options import is_learner
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DiagramError, NotIdentifiedError, NotSupportedError, format_list
from dagwright.models.families.glm import LINEAR
from dagwright.models.inference.repeated_measurements import Relation, require_independent_rows
from dagwright.reasoning.identification.censoring import (
    describe_independent_censoring,
    explain_informative_censoring,
    find_censoring_predictors,
    unselect_censoring_nodes,
)
from dagwright.reasoning.identification.identify import identify
from dagwright.spelling import format_option
from dagwright.tables.dataset import InMemoryDataset

_METHODS = ("aipw", "ipw", "regression")


def generate_survival_plans(query: EffectQuery, follow_up: FollowUp) -> Iterator[EstimationPlan]:
    """Yield a plan for each adjustment set, and with a shorter default horizon if the last one lacked follow-up."""
    query = replace(query, diagram=unselect_censoring_nodes(query.diagram, query.outcome_node))
    _validate_query(query)
    reject_undeclared_entry(query.diagram, query.outcome_node, follow_up, query.table)
    options, outcome, has_plan = query.options, query.outcome_node, False
    unavailable = query.find_unavailable_nodes(query.diagram.nodes)
    for identification, controls in generate_adjustment_candidates(query):
        given = (*query.exposure_nodes, *query.held_nodes, *identification.controls)
        if (predictor_nodes := find_censoring_predictors(query.diagram, outcome, given, unavailable)) is None:
            continue
        predictors = query.get_columns(predictor_nodes)
        rows, spec, coding, times = _load_cohort(query, follow_up, controls, predictors)
        support = FollowUpSupport.from_rows(rows, spec, times, coding)
        notes = _describe_censoring(query, [*given, *predictor_nodes])
        for horizon in [options.horizon] if options.horizon is not None else support.generate_default_horizons():
            horizon_notes = (*support.check_horizon(horizon), *notes, *identification.notes)
            cohort = rows
            if times.entry:
                cohort = filter_rows(rows, rows.block.values[times.entry] < horizon, "enter after the horizon.")
            estimator = SurvivalEstimator(times, coding, float(horizon), predictors)
            crude_outcome = TransformedOutcome(estimator.fit_crude_transformation(cohort, spec), RISK)
            has_plan = True
            yield EstimationPlan(
                query=query,
                identification=replace(identification, notes=horizon_notes),
                rows=cohort,
                spec=replace(spec, outcome=replace(spec.outcome, response=crude_outcome)),
                estimator=estimator,
            )
            if not estimator.lacks_follow_up:
                break
    if not has_plan:
        raise NotIdentifiedError(explain_informative_censoring(query.diagram, outcome, unavailable))


def _validate_query(query: EffectQuery) -> None:
    options, subject = query.options, f"the time-to-event outcome {query.outcome}"
    if options.method not in (None, *_METHODS):
        methods = format_list((format_option("method", method) for method in _METHODS), "or")
        raise NotSupportedError(f"{format_option('method', options.method)} does not take {subject}. Use {methods}.")
    if is_learner(options.outcome_model) or is_learner(options.exposure_model):
        raise NotSupportedError(f"Learners do not take {subject}. Use the default models, or formulas.")
    options.reject_options("family", "matched", "unit", "period", reason=f"does not apply to {subject}")
    validate_adjustment_options(query)
    if hasattr(module := options.estimator.load_module(), "validate"):
        module.validate(query)
    if has_adjustment_set(query):
        return
    identification = identify(query.diagram, query.exposure_nodes, query.outcome_node, query.held_nodes)
    if not identification.identified and identification.supported:
        raise NotIdentifiedError(identification.explanation)
    raise NotSupportedError(
        f"No adjustment set identifies this effect, and no other formula is estimated for {subject}. Measure the "
        "confounders, or analyse the status at a time to which everyone was followed as a binary outcome."
    )


def _load_cohort(
    query: EffectQuery, follow_up: FollowUp, controls: Sequence[str], predictors: Sequence[str]
) -> tuple[InMemoryDataset, EstimationSpec, StatusCoding, FollowUp]:
    """Return the rows, their specification, the status coding, and the follow-up on its final time scale."""
    options, table = query.options, query.table
    used = {table.find_column(name) for name in (*query.exposures, *query.holding, *controls, *predictors)}
    if table.find_column(follow_up.time) in used:
        raise DiagramError(
            f"{follow_up.time} is the follow-up time of {query.outcome}, so it is part of the outcome and cannot be a "
            "cause of it. Remove its node from the diagram."
        )
    identifiers = [name for name in table.column_names if is_id_name(name) or is_individual_name(name)]
    identifiers = list(dict.fromkeys(filter(None, [*identifiers, query.sampling.cluster])))
    identifiers = [name for name in identifiers if follow_up.entry and table.find_column(name) not in used]
    status_query = replace(query, follow_up=None, has_categorical_outcome=True, options=replace(options, event=None))
    if identifiers:  # A person's intervals are one observation, not repeated measurements.
        status_query = status_query.assume_independent_rows()
    dataset, spec = status_query.load_data(controls, predictors, times=follow_up.columns, identifiers=identifiers)
    rows = dataset.load_into_memory("A time-to-event analysis")
    is_incomplete = rows.columns[query.outcome].missing or rows.columns[follow_up.time].missing
    if is_incomplete and options.missing_data != "complete-case":
        reject_selective_missingness(status_query, follow_up.time)
    validate_times(rows, follow_up)
    coding = StatusCoding.from_column(rows.columns[query.outcome], follow_up.censored, options.event)
    reject_doubtful_coding(rows, follow_up, coding, query.outcome_node)
    if follow_up.entry:
        exposures = spec.estimand.intervened_columns
        rows, follow_up, is_joined = align_entries(rows, follow_up, coding, identifiers, exposures)
        if identifiers and not is_joined and options.cluster is None and not query.sampling.counts:
            require_independent_rows(table, rows, [Relation(x, query.outcome, spec.controls) for x in query.exposures])
    if FIRST_SPELL in rows.block.values and spec.estimand.target not in ("all", "overlap"):
        raise NotSupportedError(
            f"{format_option('target', options.target)} is undefined where follow-up has gaps or the exposure changes. "
            f"Omit it, or use {format_option('target', 'overlap')}."
        )
    outcome = replace(spec.outcome, is_binary=True, family=LINEAR)
    return rows, replace(spec, outcome=outcome, options=options, columns=rows.columns), coding, follow_up


def _describe_censoring(query: EffectQuery, given: Sequence[str]) -> list[str]:
    if query.diagram.find_censoring_nodes(query.outcome_node):
        return [describe_independent_censoring(query.diagram, query.outcome_node, given)]
    return [
        f"Censoring is assumed independent of the event, given {format_list(given)}. To state its causes, draw a node "
        f'such as C [observes="{query.outcome_node}"].'
    ]
