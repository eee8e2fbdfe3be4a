"""Node positions and edge routes, shared by pictures and the editor."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.errors import DiagramError, is_installed
from dagwright.present.drawing import graphviz
from dagwright.present.drawing.geometry import Box, Curve, compute_bounds, sample_curve
from dagwright.present.drawing.labels import build_node_box, wrap_node_label
from dagwright.present.drawing.routing import route_edges
from dagwright.present.drawing.stored_positions import compute_stored_layout

MAX_NODE_COUNT, MAX_EDGE_COUNT = 300, 600
MAX_ANNEALING_SIZE, MAX_COMPACTION_SIZE = (12, 36), (50, 110)
"""The maximum (node count, edge count) for annealing alone, and for compacting a layered layout."""
MAX_COMPACTION_DEGREE = 18
"""Above this degree, a node's neighbours are more legible in one column."""


@dataclass(frozen=True)
class Layout:
    """Lengths are printer's points from the top left; a point is the complex number x + yj."""

    boxes: Mapping[str, Box]
    labels: Mapping[str, list[str]]
    routes: Mapping[Edge, Curve]
    """Each edge's curve, from its tail's outline to its head's."""

    @property
    def positions(self) -> dict[str, tuple[float, float]]:
        return {name: _to_coordinates(box.centre) for name, box in self.boxes.items()}

    def to_dict(self) -> dict[str, Any]:
        nodes = {
            name: dict(zip("xy", _to_coordinates(box.centre), strict=True))
            | {"width": round(box.width, 2), "height": box.height}
            | {"shape": box.shape, "lines": self.labels[name]}
            for name, box in self.boxes.items()
        }
        edges = [
            edge._asdict() | {"curve": [list(_to_coordinates(point)) for point in curve]}
            for edge, curve in self.routes.items()
        ]
        return {"nodes": nodes, "links": edges}


def layout(diagram: Diagram, *, stored: bool = True) -> Layout:
    """Position nodes and route edges. `stored=False` ignores the diagram's `pos` attributes."""
    require_drawable_size(diagram)
    boxes = {name: build_node_box(name, attributes) for name, attributes in diagram.attributes.items()}
    use_stored_positions = stored and any("pos" in attributes for attributes in diagram.attributes.values())
    centres, curves = (compute_stored_layout if use_stored_positions else _compute_positions)(diagram, boxes)
    boxes = {name: box._replace(centre=centres[name]) for name, box in boxes.items()}
    routes = route_edges(boxes, diagram.links, curves)
    corners = [corner for box in boxes.values() for corner in box.get_corners()]
    origin, _ = compute_bounds(corners + [point for curve in routes.values() for point in sample_curve(curve, 12)])
    return Layout(
        {name: box._replace(centre=box.centre - origin) for name, box in boxes.items()},
        {name: wrap_node_label(name, attributes) for name, attributes in diagram.attributes.items()},
        {edge: [point - origin for point in curve] for edge, curve in routes.items()},
    )


def require_drawable_size(diagram: Diagram) -> None:
    if len(diagram.nodes) > MAX_NODE_COUNT or len(diagram.links) > MAX_EDGE_COUNT:
        raise DiagramError(
            f"The diagram has {len(diagram.nodes):,} nodes and {len(diagram.links):,} edges; a "
            f"picture holds at most {MAX_NODE_COUNT} and {MAX_EDGE_COUNT}. Draw a part of it, such as "
            "dw.ancestor_graph gives, or convert it to DOT and use Graphviz."
        )


def _compute_positions(
    diagram: Diagram, boxes: Mapping[str, Box]
) -> tuple[Mapping[str, complex], Mapping[Edge, Curve]]:
    if not is_installed("numpy"):  # The static page draws without numerical code.
        return graphviz.compute_layered_layout(boxes, _compute_edge_weights(diagram))
    from dagwright.present.drawing.annealing import anneal_layout, compact_layout

    def is_within_size(size: tuple[int, int]) -> bool:
        return 0 < len(boxes) <= size[0] and len(diagram.links) <= size[1]

    def is_valid_layout(centres: Mapping[str, complex]) -> bool:
        positioned_boxes = [box._replace(centre=centres[name]) for name, box in boxes.items()]
        has_overlap = any(a.add_margin(6).overlaps_box(b) for a, b in combinations(positioned_boxes, 2))
        return not has_overlap and all(centres[a].real < centres[b].real for a, b in diagram.edges)

    if is_within_size(MAX_ANNEALING_SIZE) and is_valid_layout(centres := anneal_layout(diagram, boxes)):
        return centres, {}
    layers, routes = graphviz.compute_layered_layout(boxes, _compute_edge_weights(diagram))
    is_compactable = graphviz.compute_max_degree(diagram.links) <= MAX_COMPACTION_DEGREE
    is_compactable &= is_within_size(MAX_COMPACTION_SIZE)
    if is_compactable and is_valid_layout(centres := compact_layout(diagram, boxes, layers)):
        return centres, {}
    return layers, routes


def _compute_edge_weights(diagram: Diagram) -> dict[Edge, int]:
    """Return edge weights, adding an edge that keeps the exposure before the outcome and near it."""
    weights = dict.fromkeys(diagram.links, 1)
    unlagged_diagram = Diagram(diagram.attributes, {edge: {} for edge in diagram.links if not edge.lag})
    for x, y in zip(diagram.exposures[:1], diagram.outcomes[:1], strict=False):
        if x != y and y not in unlagged_diagram.ancestors(x):
            weights[Edge(x, "->", y)] = 8
    return weights


def _to_coordinates(point: complex) -> tuple[float, float]:
    return round(point.real, 2), round(point.imag, 2)
