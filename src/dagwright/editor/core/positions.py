"""Node positions on the canvas, which are stable across edits."""

import math
import statistics
from collections.abc import Mapping
from typing import NamedTuple

from dagwright.diagram.attributes import Attributes, parse_position
from dagwright.diagram.model import Diagram
from dagwright.diagram.text.rewriting import replace_setting_in_source
from dagwright.present.drawing.geometry import Box, compute_bounds
from dagwright.present.drawing.labels import build_node_box
from dagwright.present.drawing.layout import layout
from dagwright.present.drawing.stored_positions import compute_stored_layout, position_new_node

CANVAS_SPACING_FACTOR = 1.35
"""Scales the layout of up to `MAX_SPACED_NODES` nodes, to leave space for the handles."""
MAX_SPACED_NODES = 20
MIN_SPACING = 25
"""Stored positions with a smaller median spacing, such as DAGitty's, are in units other than points."""
_BOUNDING_BOX_MARGIN = 60 + 40j


class NodePositions(NamedTuple):
    points: Mapping[str, complex]
    scale: float = 1
    """Canvas points per unit of `pos`, so that a file keeps its own units."""

    def format_position(self, point: complex) -> str:
        digits = max(0, math.ceil(math.log10(self.scale)))
        return ",".join(f"{coordinate / self.scale:z.{digits}f}" for coordinate in (point.real, point.imag))

    def parse_position(self, attributes: Attributes) -> complex:
        return self.scale * complex(*parse_position(attributes["pos"]))


def assign_positions(diagram: Diagram, previous: NodePositions) -> NodePositions:
    """Position each node by its `pos`, else at its `previous` position, else near its neighbours."""
    stored_nodes = {name: attributes for name, attributes in diagram.attributes.items() if "pos" in attributes}
    is_unchanged = [
        previous.points.get(name) == previous.parse_position(attributes) for name, attributes in stored_nodes.items()
    ]
    if 2 * sum(is_unchanged) < len(is_unchanged):
        previous = NodePositions({}, _infer_scale(diagram, stored_nodes))
    points = {name: previous.points[name] for name in diagram.nodes if name in previous.points}
    points |= {name: previous.parse_position(attributes) for name, attributes in stored_nodes.items()}
    if not stored_nodes and 2 * len(points) < len(diagram.nodes):
        return compute_auto_layout(diagram)
    if len(points) < len(diagram.nodes):
        boxes = _compute_boxes(diagram)
        positioned_boxes = {name: boxes[name]._replace(centre=point) for name, point in points.items()}
        for name in diagram.order:
            if name not in positioned_boxes:
                positioned_boxes[name] = position_new_node(diagram, name, boxes[name].add_margin(10), positioned_boxes)
        points = {name: box.centre for name, box in positioned_boxes.items()}
    return previous._replace(points=points)


def compute_auto_layout(diagram: Diagram, scale: float = 1) -> NodePositions:
    if diagram.links:
        boxes = layout(diagram, stored=False).boxes
        spacing_factor = CANVAS_SPACING_FACTOR if len(boxes) <= MAX_SPACED_NODES else 1
        return NodePositions({name: spacing_factor * box.centre for name, box in boxes.items()}, scale)
    boxes = _compute_boxes(diagram)
    column_count = math.ceil(math.sqrt(len(boxes)))
    width = 50 + max((box.width for box in boxes.values()), default=0)
    height = 45 + max((box.height for box in boxes.values()), default=0)
    grid = (complex(width * (index % column_count), height * (index // column_count)) for index in range(len(boxes)))
    return NodePositions(dict(zip(boxes, grid, strict=True)), scale)


def store_positions(diagram: Diagram, positions: NodePositions) -> Diagram:
    """Write each node's position into its `pos` attribute, unless that already matches, and update DAGitty's `bb`."""
    attributes = dict(diagram.attributes)
    for name, point in positions.points.items():
        if "pos" not in (node_attributes := attributes[name]) or positions.parse_position(node_attributes) != point:
            attributes[name] = {**node_attributes, "pos": positions.format_position(point)}
    source = diagram.source
    if source and "bb" in source and positions.points and attributes != diagram.attributes:
        low, high = compute_bounds(list(positions.points.values()))
        corners = map(positions.format_position, (low - _BOUNDING_BOX_MARGIN, high + _BOUNDING_BOX_MARGIN))
        source = replace_setting_in_source(source, "bb", ",".join(corners))
    return Diagram(attributes, diagram.links, source)


def _compute_boxes(diagram: Diagram) -> dict[str, Box]:
    return {name: build_node_box(name, attributes) for name, attributes in diagram.attributes.items()}


def _infer_scale(diagram: Diagram, stored_nodes: Mapping[str, Attributes]) -> float:
    stored_points = list({NodePositions({}).parse_position(attributes) for attributes in stored_nodes.values()})
    if len(stored_points) < 2:
        return 1
    spacing = statistics.median(min(abs(a - b) for b in stored_points if b != a) for a in stored_points)
    if MIN_SPACING <= spacing <= 20 * MIN_SPACING:
        return 1
    centres, _ = compute_stored_layout(diagram, _compute_boxes(diagram))
    canvas_diagonal = CANVAS_SPACING_FACTOR * _compute_diagonal([centres[name] for name in stored_nodes])
    return canvas_diagonal / _compute_diagonal(stored_points)


def _compute_diagonal(points: list[complex]) -> float:
    low, high = compute_bounds(points)
    return abs(high - low)
