"""The conditional odds ratio, the only effect measure that a case-control sample identifies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from dagwright.diagram.graph import NodeSet
from dagwright.effects.estimators.adjustment.identification import get_requested_controls
from dagwright.effects.estimators.contrasts import EstimatingEquations, compute_contrasts
from dagwright.effects.estimators.plan import EstimationPlan, EstimatorOutput, IdentificationSummary
from dagwright.effects.nuisance.models import build_outcome_request, fit_conditional_mean
from dagwright.effects.specification.options import Options
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, DataError, NotIdentifiedError, NotSupportedError, format_list
from dagwright.formula.tree import Formula, list_term_variables
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.main_effects import find_small_group_controls
from dagwright.models.families.glm import LOGIT
from dagwright.models.inference.stacked_equations import WeightedAverage
from dagwright.reasoning.adjustment.selection import find_odds_ratio_set
from dagwright.reasoning.graph.query import validate_query
from dagwright.reasoning.identification.results import Identification
from dagwright.spelling import format_option
from dagwright.tables.dataset import Dataset

_MATCHED_SET_SIZE_THRESHOLD = 10


def build_case_control_plan(query: EffectQuery, identification: Identification) -> EstimationPlan:
    options = query.options
    if options.scale != "odds-ratio":
        raise NotIdentifiedError(
            f"{identification.explanation} Request it with {format_option('scale', 'odds-ratio')}."
        )
    validate_case_control_options(options)
    summary, columns = identify_conditional_odds_ratio(query)
    rows, spec = replace(query, is_conditional=True).load_data(columns)
    if matching_variables := find_small_group_controls(rows, spec.controls, _MATCHED_SET_SIZE_THRESHOLD):
        raise NotSupportedError(
            f"The levels of {format_list(matching_variables)} have under {_MATCHED_SET_SIZE_THRESHOLD} "
            "observations each on average, as matched sets do, so a logit would exaggerate the odds ratio. For "
            f"conditional logistic regression, use {format_option('matched', matching_variables[0])}."
        )
    estimator = partial(add_group_effects, _run_case_control)
    return EstimationPlan(query=query, identification=summary, rows=rows, spec=spec, estimator=estimator)


def validate_case_control_options(options: Options) -> None:
    reason = "does not apply to the conditional odds ratio of a case-control sample"
    options.reject_options("target", "exposure_model", "mediator_model", "clip", reason=reason)
    if options.method not in (None, "regression") or options.family not in (None, "logit") or options.has_learner:
        raise DagwrightError(
            "A case-control sample needs a logit regression. "
            f"Omit {format_option('method')}, {format_option('family')} and learners."
        )


def identify_conditional_odds_ratio(
    query: EffectQuery, matched_nodes: Sequence[str] = ()
) -> tuple[IdentificationSummary, tuple[str, ...]]:
    """Return the nodes to condition on, and the columns of those that matching does not hold fixed."""
    diagram, by = query.diagram, query.options.by
    graph_query = validate_query(diagram, query.exposure_nodes, query.outcome_node, query.held_nodes)
    required = [*matched_nodes, *query.get_nodes([by] if by else ())]

    def find_nodes(included: Sequence[str], allowed: NodeSet = 0) -> tuple[str, ...] | None:
        included_set = diagram.to_bitset([*required, *included]) & ~graph_query.intervened
        nodes = find_odds_ratio_set(graph_query, included_set, allowed)
        return None if nodes is None or nodes & graph_query.latent else graph_query.graph.to_names(nodes)

    available = graph_query.allowed & ~diagram.to_bitset(query.find_unavailable_nodes(diagram.nodes))
    if (nodes := find_nodes((), available)) is None and (nodes := find_nodes((), graph_query.allowed)) is None:
        given = f" given {format_list(required)}" * bool(required)
        remedy = "Neither a matching variable nor a group may be an effect of the exposure or the outcome. "
        raise NotIdentifiedError(
            f"No covariates identify the odds ratio of {format_list(query.exposures)}{given}. {remedy * bool(required)}"
            + 'If an unmeasured confounder is the same within each set, mark it [constant_within="'
            f'{query.options.matched}"].' * bool(query.options.matched)
        )
    if (columns := get_requested_controls(query)) is None:
        columns = query.get_columns(node for node in nodes if node not in matched_nodes)
    else:
        requested = find_nodes(query.get_nodes(columns))
        if requested is None or find_nodes(query.find_complete_nodes(columns)) is None:
            raise NotIdentifiedError(
                f"These covariates ({format_list(query.get_nodes(columns)) or 'none'}) do not identify the "
                f"conditional odds ratio. Adjust for {format_list(nodes) or 'nothing'} instead."
            )
        nodes = requested
    summary = IdentificationSummary(
        strategy="odds-ratio",
        controls=tuple(sorted(nodes)),
        reasons=dict.fromkeys(sorted(nodes), "the odds ratio is conditional on it"),
        population=(
            "This is a case-control sample, so the odds ratio is conditional on the "
            "covariates, and assumed constant across their values. Risks are not identified."
        ),
    )
    return summary, columns


def add_group_effects(
    run: Callable[[Dataset, EstimationSpec], EstimatorOutput], rows: Dataset, spec: EstimationSpec
) -> EstimatorOutput:
    """Take the groups' odds ratios from a model with interactions, and the common one from a model without."""
    group, model, exposure = spec.estimand.group, spec.options.outcome_model, spec.estimand.exposures[0]
    if group is None:
        return run(rows, spec)
    if not isinstance(model, Formula):
        grouped = run(rows, spec)
        return replace(run(rows, spec.replace_estimand(group=None)), groups=grouped.groups, variation=grouped.variation)
    if not any({group, exposure} <= set(list_term_variables([term])) for term in model.terms):
        raise DagwrightError(
            f"{format_option('outcome_model')} gives every group the same odds ratio. "
            f"Add the interaction {exposure}:{group}."
        )
    return run(rows, spec)


def _run_case_control(rows: Dataset, spec: EstimationSpec) -> EstimatorOutput:
    request = build_outcome_request(spec, family=LOGIT, has_constant_effect=True)
    model = fit_conditional_mean(
        rows, request, spec.outcome.name, formula=spec.options.outcome_model, flexible=spec.options.flexible
    )
    fit = model.fit
    if any(set(table.cells.names) & set(spec.estimand.intervened_columns) for table in fit.separated_cells):
        raise DataError(
            f"{format_list(spec.estimand.intervened_columns)} predicts {spec.outcome.name} perfectly in part of the "
            "data (quasi-complete separation), so the odds ratio is zero or infinite."
        )

    def generate_log_odds(context: BlockContext) -> Iterator[WeightedAverage]:
        fit_weights = fit.compute_fit_weights(context)
        for intervention in spec.estimand.interventions:
            if spec.estimand.contrast_pairs:
                log_odds = fit.predict_linear(context, intervention)
            else:
                log_odds = fit.predict_linear_slope(context, spec.estimand.exposures[0], intervention)
            yield WeightedAverage(log_odds * fit_weights, fit_weights)

    equations = EstimatingEquations(
        method="logit",
        averages=generate_log_odds,
        fits=[fit],
        models={spec.outcome.name: model.description},
        notes=model.notes,
        is_link_scale=True,
    )
    return replace(compute_contrasts(rows, spec, equations), means=())
