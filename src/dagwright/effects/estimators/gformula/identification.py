"""Select the identifying formula, given the subgroups and the user's models."""

from collections.abc import Sequence
from dataclasses import dataclass

from dagwright.diagram.model import Diagram
from dagwright.effects.estimators.plan import IdentificationSummary
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import DagwrightError, NotIdentifiedError, NotSupportedError, format_list
from dagwright.formula.tree import Formula, Variable
from dagwright.reasoning.adjustment.check import check_controls
from dagwright.reasoning.identification.identify import identify
from dagwright.reasoning.identification.results import Identification
from dagwright.spelling import format_option


@dataclass(frozen=True)
class FormulaIdentification:
    identification: Identification
    baseline_nodes: tuple[str, ...]
    """Non-descendants of the exposure within whose strata the formula holds."""
    summary: IdentificationSummary


def select_formula(query: EffectQuery, initial_identification: Identification) -> FormulaIdentification:
    diagram, identification, notes = _identify_with_available_columns(query, initial_identification)
    options = query.options
    model_variables = {name for formula in options.formulas for name in formula.variables}
    model_nodes = set(query.get_nodes(sorted(model_variables))) - {*identification.exposure, *identification.holding}
    group_nodes = set(query.get_nodes([options.by] if options.by else ()))
    baseline: tuple[str, ...] = ()
    # The formula within strata may drop a node that a model contains, which then becomes a baseline node.
    while new_nodes := (group_nodes | (model_nodes - {*_get_formula_variables(identification)})) - {*baseline}:
        baseline = tuple(sorted(new_nodes.union(baseline)))
        identification = _identify_within_strata(query, diagram, baseline)
    if initial_identification.no_effect:
        notes += ("The diagram has no causal path for this effect, so it implies an effect of 0.",)
    reasons = dict.fromkeys(baseline, "your choice; the formula holds at each of its values")
    summary = IdentificationSummary(
        strategy=identification.strategy or "",
        controls=tuple(sorted({*baseline, *identification.controls})),
        reasons=reasons | _describe_node_roles(identification),
        population=initial_identification.population,
        notes=notes,
    )
    return FormulaIdentification(identification, baseline, summary)


def require_model_variables(formula: Formula, option_name: str, names: Sequence[str]) -> None:
    if missing_names := [name for name in names if name not in formula.variables]:
        raise NotIdentifiedError(
            f"{option_name} must contain {format_list(missing_names)}, which the formula for this effect conditions on."
        )


def validate_mediator_models(query: EffectQuery, mediators: Sequence[str]) -> None:
    """Require one model for each mediator column, with a valid adjustment set for the effect on it."""
    formulas = query.options.mediator_model
    responses = [formula.response for formula in formulas]
    response_names = [response.variables[0] for response in responses if isinstance(response.expression, Variable)]
    if formulas and (sorted(response_names) != sorted(mediators) or len(response_names) < len(formulas)):
        raise DagwrightError(
            f"{format_option('mediator_model')} needs one formula for each mediator ({format_list(mediators)}), "
            f"with its untransformed name on the left, and has {format_list(r.label for r in responses)}."
        )
    intervened_nodes = (*query.exposure_nodes, *query.held_nodes)
    for name, formula in zip(response_names, formulas, strict=True):
        (node,) = query.get_nodes([name])
        if query.outcome_node in query.get_nodes(formula.variables):
            raise DagwrightError(f"The model of {name} cannot contain the outcome, {query.outcome}.")
        # An earlier mediator may fully mediate the exposure's effect on this one.
        is_first = set(formula.variables).isdisjoint(mediators)
        causes = set(query.diagram.ancestors(node) if is_first else query.diagram.parents(node))
        required_names = [n for n in (*query.exposures, *query.holding) if causes.intersection(query.get_nodes([n]))]
        require_model_variables(formula, f"The model of {name}", [*required_names, *get_group_columns(query)])
        excluded = (*intervened_nodes, *query.get_nodes(mediators))
        covariates = [node for node in query.find_complete_nodes(formula.variables) if node not in excluded]
        if not (check := check_controls(query.diagram, intervened_nodes, node, covariates)):
            raise NotIdentifiedError(f"The model of {name} does not identify the effect on it. {check.explanation}")


def get_group_columns(query: EffectQuery) -> tuple[str, ...]:
    return query.resolve_columns(query.options.by) if query.options.by else ()


def _identify_effect(query: EffectQuery, diagram: Diagram, given: Sequence[str] = ()) -> Identification:
    return identify(diagram, query.exposure_nodes, query.outcome_node, query.held_nodes, given)


def _get_formula_variables(identification: Identification) -> tuple[str, ...]:
    assert identification.formula is not None
    return identification.formula.variables


def _identify_with_available_columns(
    query: EffectQuery, identification: Identification
) -> tuple[Diagram, Identification, tuple[str, ...]]:
    """If the data lack a node of the formula, try to identify the effect with that node latent."""
    diagram = query.diagram
    if unavailable_nodes := query.find_unavailable_nodes(_get_formula_variables(identification)):
        latent_nodes = {*diagram.latent, *query.find_unavailable_nodes(diagram.nodes)}.difference(diagram.selected)
        restricted_diagram = diagram.with_role("latent", sorted(latent_nodes))
        if alternative := _identify_effect(query, restricted_diagram):
            note = f"The data have no column for {format_list(unavailable_nodes)}, so a formula without it is used."
            return restricted_diagram, alternative, (note,)
    return diagram, identification, ()


def _identify_within_strata(query: EffectQuery, diagram: Diagram, nodes: Sequence[str]) -> Identification:
    """Identify the effect within strata of `nodes`, by treating each stratum as a selected sample."""
    query_nodes = [*query.exposure_nodes, *query.held_nodes, query.outcome_node]
    if invalid_nodes := [node for node in nodes if node in {*query_nodes, *diagram.descendants(query_nodes)}]:
        raise NotIdentifiedError(
            f"The formula for this effect cannot also condition on {format_list(invalid_nodes)}, which does not "
            f"precede the exposure. Omit it from {format_option('by')} and from the models."
        )
    if latent_nodes := [node for node in nodes if node in diagram.latent]:
        query.require_columns(query.get_columns(latent_nodes))
        raise NotIdentifiedError(f"{format_list(latent_nodes)} is marked [latent], so no estimate can use it.")
    if identification := _identify_effect(query, diagram.with_role("selected", [*diagram.selected, *nodes])):
        return identification
    error_type = NotSupportedError if _identify_effect(query, diagram, nodes) else NotIdentifiedError
    raise error_type(
        f"Dagwright has no formula for this effect at given values of {format_list(nodes)}. "
        f"Omit it from {format_option('by')} and from the models."
    )


def _describe_node_roles(identification: Identification) -> dict[str, str]:
    if identification.strategy == "g-formula":
        return {n: f"adjusted for before {s.node} is set" for s in identification.stages for n in s.controls}
    if identification.strategy == "front-door":
        role = "with the others, " * (len(identification.mediators) != 1) + "carries the whole effect"
        controls = dict.fromkeys(identification.controls, "blocks a back-door path to or from the mediators")
        return dict.fromkeys(identification.mediators, f"mediator; {role}") | controls
    query_nodes = {*identification.exposure, *identification.holding, *identification.outcome}
    return {n: "the formula sums over it" for n in _get_formula_variables(identification) if n not in query_nodes}
