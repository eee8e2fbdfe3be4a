"""Diagrams to and from networkx's directed graphs."""

from collections.abc import Mapping
from typing import Any

from dagwright.diagram.exchange.directed import from_directed, to_directed
from dagwright.diagram.model import Diagram
from dagwright.errors import DiagramError, import_extra


def to_networkx(diagram: Diagram) -> Any:
    """Return a `DiGraph`, or a `MultiDiGraph` if there are lags.

    A latent node has `observed="no"`, as DoWhy expects. Each `<->` becomes such a node with two arrows, so that
    networkx's and DoWhy's results for the graph hold for the diagram.
    """
    networkx = import_extra("networkx", "networkx")
    nodes, edges = to_directed(diagram)
    graph = networkx.MultiDiGraph() if diagram.lagged else networkx.DiGraph()
    graph.add_nodes_from(nodes.items())
    graph.add_edges_from(edges)
    return graph


def from_networkx(graph: Any) -> Diagram:
    """Read a directed graph. Names and attributes become text; `observed="no"` means latent."""
    if not (hasattr(graph, "is_directed") and graph.is_directed()):
        raise DiagramError("A diagram needs arrows. Give a networkx DiGraph.")
    nodes = {str(node): _stringify_attributes(data) for node, data in graph.nodes(data=True)}
    if len(nodes) < len(graph):
        raise DiagramError("Two nodes of the graph have the same name as text. Rename one.")
    edges = [(str(tail), str(head), _stringify_attributes(data)) for tail, head, data in graph.edges(data=True)]
    return from_directed(nodes, edges)


def _stringify_attributes(attributes: Mapping[Any, Any]) -> dict[str, str]:
    return {
        str(key): ",".join(map(str, value)) if _is_sequence(value) else str(value)
        for key, value in attributes.items()
        if value is not None
    }


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
