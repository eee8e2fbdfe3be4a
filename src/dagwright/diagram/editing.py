"""Single changes to a diagram. Each returns a new diagram that keeps the source text."""

from collections.abc import Mapping

from dagwright.diagram.attributes import Attributes, normalize_edge_attribute, normalize_name, normalize_node_attribute
from dagwright.diagram.edges import Edge, make_edge
from dagwright.diagram.model import Diagram
from dagwright.diagram.text.rewriting import rename_in_source, rewrite_source
from dagwright.errors import DiagramError

AttributeChanges = Mapping[str, str | None]
"""New values of attributes; None removes one."""


def add_node(diagram: Diagram, name: str, attributes: Attributes | None = None) -> Diagram:
    nodes = {**diagram.attributes, _require_unused_name(diagram, name): attributes or {}}
    return Diagram(nodes, diagram.links, diagram.source)


def rename_node(diagram: Diagram, old: str, new: str) -> Diagram:
    diagram.require_node(old)
    if normalize_name(new) == old:
        return diagram
    renamed = {node: node for node in diagram.nodes} | {old: _require_unused_name(diagram, new)}
    return Diagram(
        {
            renamed[node]: {**attributes, "observes": renamed[old]} if attributes.get("observes") == old else attributes
            for node, attributes in diagram.attributes.items()
        },
        {
            Edge(renamed[tail], edge_type, renamed[head], lag): attributes
            for (tail, edge_type, head, lag), attributes in diagram.links.items()
        },
        # The source may be older than the diagram, and still contain a deleted node of the new name.
        diagram.source and rename_in_source(rewrite_source(diagram), old, renamed[old]),
    )


def remove_node(diagram: Diagram, name: str) -> Diagram:
    """Remove a node with its edges."""
    diagram.require_node(name)
    return Diagram(
        {node: attributes for node, attributes in diagram.attributes.items() if node != name},
        {edge: attributes for edge, attributes in diagram.links.items() if name not in (edge.tail, edge.head)},
        diagram.source,
    )


def set_node_attributes(diagram: Diagram, name: str, changes: AttributeChanges) -> Diagram:
    """Set or remove attributes. A role is set with the value "1"."""
    diagram.require_node(name)
    unchanged = {k: v for k, v in diagram.attributes[name].items() if k not in changes}
    updates = dict(normalize_node_attribute(k, v) for k, v in changes.items() if v is not None)
    return Diagram({**diagram.attributes, name: unchanged | updates}, diagram.links, diagram.source)


def add_link(diagram: Diagram, link: Edge, attributes: Attributes | None = None) -> Diagram:
    """Add an edge, and any new endpoint. One that would close a cycle is rejected."""
    link = make_edge(*link)
    merged = {**diagram.links.get(link, {}), **(attributes or {})}
    return Diagram(diagram.attributes, {**diagram.links, link: merged}, diagram.source)


def remove_link(diagram: Diagram, link: Edge) -> Diagram:
    link = _require_edge(diagram, link)
    remaining_edges = {edge: attributes for edge, attributes in diagram.links.items() if edge != link}
    return Diagram(diagram.attributes, remaining_edges, diagram.source)


def reverse_link(diagram: Diagram, link: Edge) -> Diagram:
    link = _require_edge(diagram, link)
    reversed_edge = link._replace(tail=link.head, head=link.tail)
    return add_link(remove_link(diagram, link), reversed_edge, diagram.links[link])


def set_link_attributes(diagram: Diagram, link: Edge, changes: AttributeChanges) -> Diagram:
    """Set or remove attributes, `lag` among them."""
    link = _require_edge(diagram, link)
    unchanged = {k: v for k, v in diagram.links[link].items() if k not in changes}
    updates = dict(normalize_edge_attribute(k, v) for k, v in changes.items() if v is not None)
    lag = int(updates.pop("lag", 0 if "lag" in changes else link.lag))
    return add_link(remove_link(diagram, link), link._replace(lag=lag), unchanged | updates)


def _require_unused_name(diagram: Diagram, name: str) -> str:
    if (name := normalize_name(name)) in diagram.attributes:
        raise DiagramError(f"The diagram already has a variable {name!r}. Choose another name.")
    return name


def _require_edge(diagram: Diagram, edge: Edge) -> Edge:
    if (edge := make_edge(*edge)) not in diagram.links:
        raise DiagramError(f"The diagram has no edge {edge.tail} {edge.mark} {edge.head}.")
    return edge
