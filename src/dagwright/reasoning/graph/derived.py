"""Graphs derived from a diagram: moral, ancestral, and with the latent nodes projected away."""

from collections.abc import Sequence

from dagwright.diagram.edges import Edge, NodePair
from dagwright.diagram.graph import Graph, NodeSet, gather_union, iter_members
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.errors import DiagramError
from dagwright.reasoning.graph.moral import MoralGraph
from dagwright.result import Result, result_dataclass


@result_dataclass
class UndirectedGraph(Result):
    nodes: tuple[str, ...]
    edges: tuple[NodePair, ...]


def moral_graph(diagram: Diagram) -> UndirectedGraph:
    """Drop the arrowheads, and join nodes that share a child or any path of colliders."""
    graph = require_diagram(diagram).graph
    moral = MoralGraph(graph, graph.all_nodes)
    edges = tuple(
        (node, neighbor)
        for node in diagram.nodes
        for neighbor in graph.to_names(moral.get_neighborhood(1 << graph.index[node]))
        if node < neighbor
    )
    return UndirectedGraph(nodes=diagram.nodes, edges=edges)


def ancestor_graph(diagram: Diagram, nodes: Names | None = None) -> Diagram:
    """Keep only these nodes, the selected ones, and their ancestors.

    By default the nodes are those marked exposure, outcome or adjusted.
    """
    role_nodes = require_diagram(diagram).exposures + diagram.outcomes + diagram.adjusted
    targets = diagram.to_bitset(role_nodes if nodes is None else nodes)
    if not targets:
        raise DiagramError("Name the nodes whose ancestors to keep, or mark exposure and outcome.")
    graph = diagram.graph
    retained = set(graph.to_names(graph.get_ancestors(targets | diagram.selected_set)))
    edges = {edge: attributes for edge, attributes in diagram.links.items() if {edge.tail, edge.head} <= retained}
    return Diagram({node: diagram.attributes[node] for node in retained}, edges)


def latent_projection(diagram: Diagram) -> Diagram:
    """Replace the latent nodes by the arrows and `<->` edges that they create among the rest.

    A latent node that is also selected stays, since no edge can represent it.
    """
    latent = require_diagram(diagram).latent_set & ~diagram.selected_set
    graph = project_latent_nodes(diagram.graph, latent)
    retained = graph.to_names(graph.all_nodes & ~latent)
    edges = [
        Edge(node, edge_type, neighbor)
        for node in retained
        for edge_type, table in (("->", graph.children), ("<->", graph.spouses))
        for neighbor in graph.to_names(table[graph.index[node]])
        if edge_type == "->" or node < neighbor
    ]
    return Diagram(
        {node: diagram.attributes[node] for node in retained}, {edge: diagram.links.get(edge, {}) for edge in edges}
    )


def project_latent_nodes(graph: Graph, latent: NodeSet) -> Graph:
    """Return the latent projection (Verma and Pearl 1990) in O(m) bitset operations.

    Node indices are unchanged: latent nodes remain, isolated.
    """
    if not latent:
        return graph
    nodes = range(len(graph.names))
    nearest_descendants = _find_nearest_observed(latent, graph.children, nodes[::-1])
    nearest_ancestors = _find_nearest_observed(latent, graph.parents, nodes)
    spouses: list[NodeSet] = []
    for node in nodes:
        latent_parents = graph.parents[node] & latent
        confounded = gather_union(nearest_descendants, graph.spouses[node] | latent_parents)
        spouses.append(confounded | gather_union(spouses, latent_parents))
    parents, children = [0] * len(nodes), [0] * len(nodes)
    for node in iter_members(graph.all_nodes & ~latent):
        parents[node] = gather_union(nearest_ancestors, graph.parents[node])
        children[node] = gather_union(nearest_descendants, graph.children[node])
    spouses = [0 if latent >> node & 1 else spouses[node] & ~(1 << node) for node in nodes]
    return Graph(graph.names, parents, children, spouses)


def _find_nearest_observed(latent: NodeSet, adjacency: Sequence[NodeSet], order: range) -> list[NodeSet]:
    """Map an observed node to itself, and a latent one to the first observed nodes reached by `adjacency`."""
    nearest = [0] * len(adjacency)
    for node in order:
        nearest[node] = gather_union(nearest, adjacency[node]) if latent >> node & 1 else 1 << node
    return nearest
