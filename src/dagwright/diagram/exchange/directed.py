"""A diagram as a plain directed graph, which is all that DoWhy and networkx can represent.

Each `<->` becomes the unmeasured confounder that it represents, marked so that it can be converted back.
"""

from collections.abc import Collection, Iterable, Mapping

from dagwright.diagram.attributes import Attributes, normalize_edge_attribute
from dagwright.diagram.edges import Edge, insert_edge
from dagwright.diagram.exchange import common
from dagwright.diagram.model import Diagram
from dagwright.diagram.text.writing import add_lag_attribute

DirectedEdge = tuple[str, str, Attributes]


def to_directed(diagram: Diagram, reserved: Collection[str] = ()) -> tuple[dict[str, Attributes], list[DirectedEdge]]:
    reserved_keys = {*reserved, "observed", "bidirected"}
    nodes: dict[str, Attributes] = {
        node: common.escape_keys(attributes, reserved_keys) | ({"observed": "no"} if "latent" in attributes else {})
        for node, attributes in diagram.attributes.items()
    }
    edges: list[DirectedEdge] = []
    for edge, attributes in diagram.links.items():
        tail = edge.tail
        if edge.mark == "<->":
            tail = common.make_unique_name(f"U_{edge.tail}_{edge.head}", nodes)
            nodes[tail] = {"observed": "no", "bidirected": "1"}
            edges.append((tail, edge.tail, {}))
        edges.append((tail, edge.head, common.escape_keys(add_lag_attribute(edge, attributes), reserved_keys)))
    return nodes, edges


def from_directed(nodes: Mapping[str, Attributes], edges: Iterable[DirectedEdge], source: str | None = None) -> Diagram:
    edges = list(edges)
    heads = {head for _, head, _ in edges}
    confounders: dict[str, list[DirectedEdge]] = {
        node: [] for node, values in nodes.items() if "bidirected" in values and node not in heads
    }
    for edge in edges:
        confounders.get(edge[0], []).append(edge)
    confounders = {node: sorted(pair, key=_get_lag) for node, pair in confounders.items() if len(pair) == 2}
    diagram_edges: dict[Edge, dict[str, str]] = {}
    for tail, head, values in edges:
        if tail not in confounders:
            insert_edge(diagram_edges, tail, "->", head, common.unescape_keys(values))
    for (_, earlier, first), (_, later, second) in confounders.values():
        lag = {"lag": str(_get_lag(("", "", second)) - _get_lag(("", "", first)))}
        insert_edge(diagram_edges, earlier, "<->", later, common.unescape_keys({**first, **second, **lag}))
    attributes = {
        node: common.unescape_keys(common.mark_unobserved(values))
        for node, values in nodes.items()
        if node not in confounders
    }
    return Diagram(attributes, diagram_edges, source)


def _get_lag(edge: DirectedEdge) -> int:
    return int(normalize_edge_attribute("lag", edge[2].get("lag", "0"))[1])
