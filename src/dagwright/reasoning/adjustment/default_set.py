"""The default adjustment set of an estimate."""

from collections.abc import Mapping

from dagwright.diagram.graph import NodeSet, find_reachable, iter_members
from dagwright.diagram.model import Diagram, Names
from dagwright.reasoning.adjustment.criterion import build_separator_args, has_adjustment_set, resolve_constraints
from dagwright.reasoning.adjustment.optimal import find_efficient_set
from dagwright.reasoning.adjustment.selection import describe_population
from dagwright.reasoning.graph.query import GraphQuery, validate_query
from dagwright.reasoning.graph.search import find_minimal_separator
from dagwright.result import Result, result_dataclass


@result_dataclass
class ControlChoice(Result):
    controls: tuple[str, ...]
    optimal: bool
    """Whether it is proven that no valid set, within `include` and `exclude`, has less variance."""
    minimal: tuple[str, ...]
    """A valid subset of the covariates, from which only included nodes could be dropped."""
    precision_only: tuple[str, ...]
    reasons: Mapping[str, str]
    population: str | None


def choose_controls(
    diagram: Diagram,
    exposure: Names | None = None,
    outcome: Names | None = None,
    holding: Names | None = (),
    include: Names | None = (),
    exclude: Names | None = (),
) -> ControlChoice | None:
    """Return the optimal covariates, else the best among the ancestors; None if no set is valid."""
    query = validate_query(diagram, exposure, outcome, holding)
    allowed, required = resolve_constraints(diagram, query, include, exclude)
    if not has_adjustment_set(query, allowed, required):
        return None
    controls, optimal = find_efficient_set(query, allowed, required)
    minimal_set = find_minimal_separator(*build_separator_args(query, controls, required))
    assert minimal_set is not None
    to_names = query.graph.to_names
    return ControlChoice(
        controls=to_names(controls),
        optimal=optimal,
        minimal=to_names(minimal_set | required),
        precision_only=to_names(controls & ~(minimal_set | required)),
        reasons=_explain_controls(query, controls, minimal_set, required),
        population=describe_population(query, controls),
    )


def find_common_causes(query: GraphQuery, intervened: NodeSet) -> NodeSet:
    """Return the nodes that cause `intervened` and, by another path, the outcome."""
    graph = query.graph
    outcome_ancestors = find_reachable(graph.parents, query.outcome, ~query.intervened) & ~query.outcome
    return outcome_ancestors & find_reachable(graph.parents, intervened, ~(query.outcome | query.intervened))


def _explain_controls(query: GraphQuery, controls: NodeSet, minimal_set: NodeSet, required: NodeSet) -> dict[str, str]:
    outcome = query.format_nodes(query.outcome)
    rules = [(required, "included on request")]
    for intervened in (query.exposure, query.holding):
        phrase = f"common cause of {query.format_nodes(intervened, 'or')} and {outcome}"
        rules.append((minimal_set & find_common_causes(query, intervened), phrase))
    rules.append((minimal_set, "blocks a non-causal path"))
    rules.append((controls, f"predicts {outcome}, so adds precision"))
    reasons = {
        query.graph.names[node]: next(text for nodes, text in rules if nodes >> node & 1)
        for node in iter_members(controls)
    }
    return dict(sorted(reasons.items()))
