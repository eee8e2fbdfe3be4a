"""Why an effect is not identified, and which measurements would identify it."""

from collections.abc import Sequence

from dagwright.diagram.edges import NodePair
from dagwright.diagram.graph import Graph, NodeSet, iter_members
from dagwright.errors import format_list
from dagwright.reasoning.adjustment.criterion import has_adjustment_set
from dagwright.reasoning.adjustment.explanations import explain_no_adjustment_set
from dagwright.reasoning.graph.minimal_subset import find_minimal_subset
from dagwright.reasoning.graph.paths import Path, find_open_path
from dagwright.reasoning.graph.query import GraphQuery
from dagwright.reasoning.graph.search import is_d_connected
from dagwright.reasoning.identification.id_algorithm import find_hedge
from dagwright.reasoning.identification.sample_query import build_sample_query
from dagwright.result import Result, result_dataclass


@result_dataclass
class NonIdentifiabilityReason(Result):
    kind: str
    """One of "unmeasured" (a node of the query), "confounding", "selection", "censoring", "missing", "undecided"."""
    nodes: tuple[str, ...]
    """For confounding, a hedge: a district that the ID algorithm cannot split."""
    path: Path | None = None
    """For confounding, the unmeasured confounders that join an intervened node to a child of it."""
    explanation: str


def explain_non_identifiability(graph_query: GraphQuery, given: NodeSet, selected: NodeSet) -> NonIdentifiabilityReason:
    """Explain a query for which no formula was found."""
    graph = graph_query.graph
    if latent := graph_query.latent & (graph_query.intervened | graph_query.outcome | given):
        reason = f"The query involves {graph_query.format_nodes(latent)}, marked [latent]."
        return NonIdentifiabilityReason(kind="unmeasured", nodes=graph.to_names(latent), explanation=reason)
    query = build_sample_query(graph_query, given, 0)
    if hedge := find_hedge(query):
        return _explain_hedge(graph_query, query.graph, *hedge)
    reasons = [f"The sample has only observations selected on {graph_query.format_nodes(selected)}."]
    if not has_adjustment_set(graph_query, graph_query.allowed):
        reasons += explain_no_adjustment_set(graph_query, graph_query.allowed)
    return NonIdentifiabilityReason(
        kind="selection" if has_selection_bias(graph_query, given) else "undecided",
        nodes=graph.to_names(selected),
        explanation=" ".join(reasons),
    )


def has_selection_bias(query: GraphQuery, given: NodeSet) -> bool:
    """Return whether selection would be associated with the outcome even under random assignment.

    Then no formula gives the whole population's effect (Bareinboim and Tian 2015).
    """
    trial = query.graph.remove_edges(into=query.intervened)
    return is_d_connected(trial, query.outcome, query.selected, query.intervened | given)


def find_required_measurements(
    query: GraphQuery, given: NodeSet, selected: NodeSet
) -> tuple[tuple[str, ...], tuple[NodePair, ...]]:
    """Return a minimal set of latent nodes and `<->` edges whose measurement would identify the effect.

    Named nodes are preferred to edges. Both parts are empty if no measurement is known to help.
    """
    graph, query_nodes = query.graph, query.intervened | query.outcome | given
    relevant = graph.get_ancestors(query_nodes | selected)
    edges = [
        1 << node | 1 << spouse
        for node in iter_members(relevant)
        for spouse in iter_members(graph.spouses[node] & relevant & (1 << node) - 1)
    ]
    offset = len(edges)
    augmented_query = GraphQuery(_add_latent_causes(graph, edges), *(nodes << offset for nodes in query[1:]))
    candidates = (query.latent & relevant & ~query_nodes) << offset | (1 << offset) - 1

    def is_sufficient(nodes: NodeSet) -> bool:
        hypothetical_query = augmented_query._replace(latent=candidates & ~nodes)
        if selected and not given and has_adjustment_set(hypothetical_query, hypothetical_query.allowed):
            return True
        return find_hedge(build_sample_query(hypothetical_query, given << offset, selected << offset)) is None

    if not is_sufficient(candidates):
        return (), ()
    required = find_minimal_subset(candidates, is_sufficient)
    pairs = sorted(graph.to_names(edges[index]) for index in iter_members(required & (1 << offset) - 1))
    nodes = graph.to_names(required >> offset | query.latent & query_nodes)
    return nodes, tuple((node, spouse) for node, spouse in pairs)


def _add_latent_causes(graph: Graph, edges: Sequence[NodeSet]) -> Graph:
    """Return the graph with a new first node for each of these `<->`, and none of the edges."""
    offset = len(edges)
    parents = [0] * offset + [nodes << offset for nodes in graph.parents]
    for cause, endpoints in enumerate(edges):
        for end in iter_members(endpoints << offset):
            parents[end] |= 1 << cause
    children = [nodes << offset for nodes in (*edges, *graph.children)]
    return Graph([""] * offset + list(graph.names), parents, children, [0] * len(parents))


def _explain_hedge(
    query: GraphQuery, projection: Graph, hedge: NodeSet, intervened: NodeSet
) -> NonIdentifiabilityReason:
    graph, names = query.graph, query.graph.names
    children = hedge & ~intervened
    cause = next(node for node in iter_members(intervened) if projection.children[node] & children)
    children &= projection.children[cause]
    latent_subgraph = graph.remove_edges(
        into=graph.all_nodes & ~(hedge | query.latent), out_of=graph.all_nodes & ~query.latent
    )
    path = find_open_path(latent_subgraph, 1 << cause, children, hedge & ~(children | 1 << cause))
    assert path is not None
    reason = (
        f"{names[cause]} affects {path.nodes[-1]}, but unmeasured confounders also connect the two "
        f"({path.text}), and no measured variable can separate the effect from the confounding."
    )
    if hedge.bit_count() > 2:
        reason += f" The nodes {format_list(graph.to_names(hedge))} form a hedge."
    return NonIdentifiabilityReason(kind="confounding", nodes=graph.to_names(hedge), path=path, explanation=reason)
