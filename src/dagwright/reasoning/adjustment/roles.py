"""The role of each node in one query."""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import and_

from dagwright.diagram.graph import NodeSet, find_reachable, gather_union, iter_members
from dagwright.diagram.model import Diagram, Names
from dagwright.reasoning.adjustment.criterion import build_separator_args
from dagwright.reasoning.graph.query import GraphQuery, validate_query
from dagwright.reasoning.graph.query_result import QueryResult
from dagwright.reasoning.graph.search import find_d_connected, find_minimal_separator
from dagwright.result import Result, result_dataclass


@result_dataclass
class NodeRole(Result):
    role: str
    reason: str
    measured: bool


@result_dataclass
class Roles(QueryResult):
    nodes: Mapping[str, NodeRole]

    def __getitem__(self, node: str) -> NodeRole:
        return self.nodes[node]

    def __iter__(self) -> Iterator[str]:
        return iter(self.nodes)


def roles(
    diagram: Diagram, exposure: Names | None = None, outcome: Names | None = None, holding: Names | None = ()
) -> Roles:
    """Classify each node, in O(m) bitset operations. Only `check_controls` validates a whole set."""
    query = validate_query(diagram, exposure, outcome, holding)
    role_by_node, unassigned = {}, query.graph.all_nodes
    for nodes, role, reason in _generate_role_rules(query):
        for node in iter_members(nodes & unassigned):
            measured = not query.latent >> node & 1
            role_by_node[query.graph.names[node]] = NodeRole(role=role, reason=reason, measured=measured)
        unassigned &= ~nodes
    return Roles(nodes=dict(sorted(role_by_node.items())), _query=query)


def find_confounders(query: GraphQuery) -> NodeSet:
    """Return the nodes on back-door paths that have no collider.

    Such a path consists of two node-disjoint directed paths from a source, one to an intervened node and one to the
    outcome. They exist unless some node lies on every directed path from the source (Menger), and any node on a
    directed path from a source can be included in one of the two.
    """
    graph, x, y = query.graph, query.intervened, query.outcome
    interior = find_reachable(graph.parents, x | y, ~query.selected) & ~(x | y)
    path_nodes = interior | x | y
    post_dominators = dict.fromkeys(iter_members(x), x) | dict.fromkeys(iter_members(y), y)
    sources = 0
    for node in sorted(iter_members(interior), reverse=True):
        shared = reduce(and_, (post_dominators[child] for child in iter_members(graph.children[node] & path_nodes)))
        post_dominators[node] = shared | 1 << node
        sources |= 0 if shared else 1 << node
    for node in iter_members(interior):
        if any(not post_dominators[node] & post_dominators[s] for s in iter_members(graph.spouses[node] & path_nodes)):
            sources |= 1 << node
    reverse_causes = find_reachable(graph.children, y, interior) & find_reachable(graph.parents, x, interior)
    return (find_reachable(graph.children, sources, interior) | reverse_causes) & interior & ~query.causal


def _generate_role_rules(query: GraphQuery) -> Iterator[tuple[NodeSet, str, str]]:
    """Yield sets of nodes with their role and its reason. The first set that contains a node takes precedence."""
    graph = query.graph
    x, y = query.format_nodes(query.intervened, "or"), query.format_nodes(query.outcome, "or")
    yield query.exposure, "exposure", "the cause under study"
    yield query.outcome, "outcome", "the response under study"
    yield query.holding, "held fixed", "the effect through it is excluded"
    yield query.selected, "selected", "constant in the sample"
    yield (query.causal, "mediator", "carries part of the effect; adjusting would remove that part")

    confounders = find_confounders(query)
    minimal_set = find_minimal_separator(*build_separator_args(query, query.allowed))
    baseline = confounders & query.allowed if minimal_set is None else minimal_set
    path_openers = _find_path_opening_nodes(query, baseline)
    colliders = path_openers & ~gather_union(graph.children, path_openers)
    yield colliders, "collider", "a common effect; adjusting for it opens a non-causal path"
    outcome_descendants = query.forbidden & graph.get_descendants(query.outcome)
    yield outcome_descendants, "harmful", f"a descendant of {y}; adjusting would distort the effect"
    yield (query.forbidden, "harmful", "a descendant of a mediator; adjusting would distort the effect")
    yield path_openers, "harmful", "a descendant of a collider; adjusting would open a non-causal path"
    yield confounders, "confounder", "lies on an open back-door path"
    yield baseline, "confounder", "blocks a path that selection or another covariate opens"

    connected_to_x, connected_to_y = _find_noncausal_connections(query, query.selected)
    exposure_descendants = graph.get_descendants(query.intervened)
    yield connected_to_x & connected_to_y, "harmless", f"related to both {x} and {y}, but only through other nodes"
    yield connected_to_y, "improves precision", f"predicts {y}, and is unrelated to the causes of {x}"
    yield exposure_descendants, "harmless", f"a side effect of {x}; adjusting would only cost precision"
    yield connected_to_x, "instrument", f"related to {y} only through {x}; adjusting would cost precision"
    yield graph.all_nodes, "harmless", "irrelevant to this effect"


def _find_noncausal_connections(query: GraphQuery, given: NodeSet) -> tuple[NodeSet, NodeSet]:
    """Return the nodes joined by open non-causal paths to the intervened nodes, and to the outcome."""
    graph, intervened, outcome = query.graph, query.intervened, query.outcome
    return (
        find_d_connected(graph, intervened, given, query.causal, within=~outcome),
        find_d_connected(graph, outcome, given, within=~intervened),
    )


def _find_path_opening_nodes(query: GraphQuery, baseline: NodeSet) -> NodeSet:
    """Return the nodes that would open a path if they were added to the baseline covariates."""
    graph, given = query.graph, baseline | query.selected
    connected_to_x, connected_to_y = _find_noncausal_connections(query, given)
    ancestors = graph.get_ancestors(query.intervened | query.outcome | given)
    # Descendants of an unblocked confounder are connected to both too, but that path was open already.
    unblocked = connected_to_x & connected_to_y & ancestors & ~given
    return connected_to_x & connected_to_y & ~ancestors & ~find_reachable(graph.children, unblocked, ~ancestors)
