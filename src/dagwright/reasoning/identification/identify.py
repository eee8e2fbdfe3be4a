"""Try each identification strategy, from the simplest to the most general."""

from dataclasses import replace

from dagwright.diagram.graph import NodeSet
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.reasoning.adjustment.check import check_controls
from dagwright.reasoning.adjustment.default_set import choose_controls
from dagwright.reasoning.adjustment.selection import describe_population, find_case_control_set
from dagwright.reasoning.graph.query import GraphQuery, require_disjoint, validate_query
from dagwright.reasoning.identification.expression import Expression, build_probability, build_sum
from dagwright.reasoning.identification.formula import Formula
from dagwright.reasoning.identification.front_door import build_front_door_expression, find_front_door
from dagwright.reasoning.identification.id_algorithm import (
    IdentificationQuery,
    build_id_expression,
    find_hedge,
    get_ordered_names,
)
from dagwright.reasoning.identification.instruments import find_instruments, has_single_endpoints
from dagwright.reasoning.identification.non_identifiability import (
    explain_non_identifiability,
    find_required_measurements,
    has_selection_bias,
)
from dagwright.reasoning.identification.results import GFormulaStage, Identification
from dagwright.reasoning.identification.sample_query import build_sample_query
from dagwright.reasoning.identification.sequential import build_g_formula, find_sequential_steps

_IdentifiedExpression = tuple[Identification, Expression]


def identify(
    diagram: Diagram,
    exposure: Names | None = None,
    outcome: Names | None = None,
    holding: Names | None = (),
    given: Names | None = (),
) -> Identification:
    """Return whether the measured variables identify P(outcome | do(exposure, holding), given), and how.

    Tries adjustment, the front door, the g-formula and then the ID algorithm, which finds a formula whenever one
    exists, unless the sample is selected. With `observes` nodes, it also judges what recovers the effect.
    """
    if not any("observes" in attributes for attributes in require_diagram(diagram).attributes.values()):
        return _identify_from_full_data(diagram, exposure, outcome, holding, given)
    from dagwright.reasoning.identification.incomplete_data import add_recoverability

    result = _identify_from_full_data(diagram, exposure, outcome, holding, given)
    names = result.exposure, result.outcome, result.holding, result.given
    return add_recoverability(result, diagram, lambda candidate: _identify_from_full_data(candidate, *names))


def _identify_from_full_data(
    diagram: Diagram, exposure: Names | None, outcome: Names | None, holding: Names | None, given: Names | None
) -> Identification:
    query = validate_query(diagram, exposure, outcome, holding)
    outcomes = query.graph.to_names(query.outcome)
    if len(outcomes) != 1 or not diagram.find_censoring_nodes(outcomes[0]):
        return _identify_without_censoring(diagram, query, given)
    from dagwright.reasoning.identification.censoring import judge_censoring, unselect_censoring_nodes

    diagram = unselect_censoring_nodes(diagram, outcomes[0])
    result = _identify_without_censoring(diagram, validate_query(diagram, exposure, outcome, holding), given)
    return judge_censoring(diagram, result) if result.identified else result


def _identify_without_censoring(diagram: Diagram, query: GraphQuery, given: Names | None) -> Identification:
    graph, selected = query.graph, diagram.selected_set & ~query.weighted
    given_set = diagram.to_bitset(given) & ~query.selected
    nodes_by_role = {"the exposure": query.exposure, "the outcome": query.outcome}
    require_disjoint(graph, nodes_by_role | {"held fixed": query.holding, "given": given_set})
    result = Identification(_query=query, _diagram=diagram, given=graph.to_names(given_set))
    if adjusted := diagram.to_bitset(diagram.adjusted) & ~(query.exposure | query.outcome):
        controls = graph.to_names(adjusted | given_set)
        check = check_controls(diagram, result.exposure, result.outcome, controls, result.holding)
        result = replace(result, adjusted=check)

    identified = None
    if not query.latent & (query.intervened | query.outcome | given_set):
        identified = _identify_by_adjustment(diagram, result, query, given_set)
        # In Berkson's case, a formula would only restate the diagram's assumption of no effect.
        if not identified and not (selected and result.no_effect and has_selection_bias(query, given_set)):
            identified = _identify_by_formula(result, build_sample_query(query, given_set, selected))
    if identified is None:
        return _build_unidentified_result(diagram, result, query, given_set, selected)
    result, expression = identified
    intervened = result.exposure + result.holding
    formula = Formula(
        outcome=result.outcome, intervened=intervened, given=result.given, expression=expression, _diagram=diagram
    )
    population = result.population or _describe_given_population(query._replace(selected=selected), given_set)
    return replace(result, formula=formula, population=population)


def _identify_by_adjustment(
    diagram: Diagram, result: Identification, query: GraphQuery, given: NodeSet
) -> _IdentifiedExpression | None:
    graph = query.graph
    # Within strata, the intervention must not change the distribution of the covariates.
    descendants = graph.get_descendants(query.intervened) if given else 0
    if given & descendants:
        return None
    query_names = result.exposure, result.outcome, result.holding
    choice = choose_controls(diagram, *query_names, result.given, graph.to_names(descendants))
    if choice is None:
        return None
    controls = graph.to_bitset(choice.controls) & ~given
    z = get_ordered_names(graph, controls)
    conditions = get_ordered_names(graph, query.intervened) + result.given + z
    expression = build_sum(z, build_probability(z, result.given), build_probability(result.outcome, conditions))
    return replace(
        result,
        strategy="adjustment",
        controls=graph.to_names(controls),
        minimal=graph.to_names(graph.to_bitset(choice.minimal) & ~given),
        optimal=choice.optimal,
        reasons={name: choice.reasons[name] for name in graph.to_names(controls)},
        population=None if given else choice.population,
    ), expression


def _identify_by_formula(result: Identification, query: IdentificationQuery) -> _IdentifiedExpression | None:
    if find_hedge(query):
        return None
    to_names = query.graph.to_names
    if not query.given and (front_door := find_front_door(query)):
        mediators, controls = map(to_names, front_door)
        result = replace(result, strategy="front-door", mediators=mediators)
        return replace(result, controls=controls, minimal=controls), build_front_door_expression(query, *front_door)
    if not query.given and (steps := find_sequential_steps(query)):
        stages = tuple(GFormulaStage(node=to_names(node)[0], controls=to_names(z)) for node, z in steps)
        controls = to_names(sum(z for _, z in steps))
        result = replace(result, strategy="g-formula", stages=stages)
        return replace(result, controls=controls, minimal=controls), build_g_formula(query, steps)
    return replace(result, strategy="id-formula"), build_id_expression(query)


def _describe_given_population(query: GraphQuery, given: NodeSet) -> str | None:
    """Conditioning can associate the outcome with selection, so a given node is treated as an outcome."""
    return describe_population(query._replace(outcome=query.outcome | given))


def _build_unidentified_result(
    diagram: Diagram, result: Identification, query: GraphQuery, given: NodeSet, selected: NodeSet
) -> Identification:
    reason = explain_non_identifiability(query, given, selected)
    nodes, edges = find_required_measurements(query, given, selected)
    result = replace(result, obstacle=reason, measure=nodes, measure_links=edges)
    if reason.kind == "unmeasured":
        return result
    if selected and not given:
        query_names = result.exposure, result.outcome
        controls = find_case_control_set(diagram, *query_names, holding=result.holding)
        if controls is not None:
            return replace(result, strategy="odds-ratio", controls=controls, minimal=controls)
    if has_single_endpoints(query) and not given:
        return replace(result, instruments=tuple(find_instruments(query)))
    return result
