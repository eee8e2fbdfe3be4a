"""The complete adjustment criterion, on bitsets.

Covariates are valid exactly when none is forbidden, and they separate the intervened nodes from the outcome once the
first arrow of each causal path is cut (Shpitser, VanderWeele and Robins 2010; van der Zander, Liskiewicz and Textor
2019). Selected nodes always count among the covariates.
"""

from dagwright.diagram.graph import Graph, NodeSet
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import DiagramError
from dagwright.reasoning.graph.query import GraphQuery, require_disjoint
from dagwright.reasoning.graph.search import find_nearest_separator, is_d_connected

SeparatorArguments = tuple[Graph, NodeSet, NodeSet, NodeSet, NodeSet, NodeSet]


def is_valid_adjustment(query: GraphQuery, controls: NodeSet) -> bool:
    """Apply the criterion to `controls`, ignoring whether they are measured."""
    given = controls | query.selected
    return not given & query.forbidden and not is_d_connected(
        query.graph, query.intervened, query.outcome, given, query.causal
    )


def build_separator_args(query: GraphQuery, allowed: NodeSet, include: NodeSet = 0) -> SeparatorArguments:
    """Return the arguments with which a search for separators finds further covariates."""
    return query.graph, query.intervened, query.outcome, allowed, include | query.selected, query.causal


def has_adjustment_set(query: GraphQuery, allowed: NodeSet, include: NodeSet = 0) -> bool:
    """Return whether some allowed nodes, together with `include`, form a valid adjustment set."""
    if (include | query.selected) & query.forbidden:
        return False
    return find_nearest_separator(*build_separator_args(query, allowed, include)) is not None


def find_canonical_set(query: GraphQuery, allowed: NodeSet, include: NodeSet = 0) -> NodeSet:
    """Return the allowed ancestors of the query's nodes. This set is valid if any set is."""
    query_nodes = query.intervened | query.outcome | query.selected | include
    return query.graph.get_ancestors(query_nodes) & allowed | include


def validate_controls(diagram: Diagram, query: GraphQuery, names: Names) -> NodeSet:
    """Check the names of covariates. Nodes held fixed or selected are accounted for already."""
    controls = diagram.to_bitset(names)
    if controls & (query.exposure | query.outcome):
        endpoints = {"the exposure": query.exposure, "the outcome": query.outcome}
        require_disjoint(query.graph, endpoints | {"a covariate": controls})
    return controls & ~(query.holding | query.selected)


def resolve_constraints(
    diagram: Diagram, query: GraphQuery, include: Names | None, exclude: Names | None
) -> tuple[NodeSet, NodeSet]:
    """Return the nodes that may be added as covariates, and those that must be covariates."""
    required = validate_controls(diagram, query, include) if include else 0
    excluded = diagram.to_bitset(exclude) if exclude else 0
    if required & excluded:
        require_disjoint(query.graph, {"included": required, "excluded": excluded})
    if required & query.latent:
        raise DiagramError(
            f"{query.format_nodes(required & query.latent)} is marked [latent], so it cannot be "
            "a covariate. If it is measured, remove that role."
        )
    return query.allowed & ~(excluded | required), required
