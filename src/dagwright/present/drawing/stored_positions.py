"""Convert stored positions, which have an arbitrary scale, to points."""

import statistics
from collections.abc import Mapping
from itertools import combinations

from dagwright.diagram.attributes import parse_position
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.present.drawing.geometry import Box, Curve, build_quadratic_curve, compute_bounds, sample_curve

NODE_GAP, ADJACENT_NODE_GAP, DEFAULT_EDGE_LENGTH = 14, 28, 95
MAX_CONTROL_DISTANCE_RATIO = 10
MAX_STRETCH = 3
"""A node that needs a scale above this multiple of the median is moved instead."""


def compute_stored_layout(diagram: Diagram, boxes: Mapping[str, Box]) -> tuple[dict[str, complex], dict[Edge, Curve]]:
    """Return every node's centre, and the curve of each edge that stores a control point.

    Both axes use one scale: the smallest at which labels do not overlap.
    """
    stored = {name: _read_point(attributes) for name, attributes in diagram.attributes.items() if "pos" in attributes}
    low, high = compute_bounds(list(stored.values()))
    unit = max(high.real / 2 - low.real / 2, high.imag / 2 - low.imag / 2) or 1
    stored = {name: point / unit - low / unit for name, point in stored.items()}
    scale = _compute_scale(diagram, stored, boxes)
    fixed_boxes: dict[str, Box] = {}
    for name, point in stored.items():
        box = boxes[name]._replace(centre=scale * point)
        if not any(box.add_margin(NODE_GAP - 0.1).overlaps_box(other) for other in fixed_boxes.values()):
            fixed_boxes[name] = box
    for name in sorted(diagram.order, key=lambda name: name not in stored):
        if name not in fixed_boxes:
            target = scale * stored[name] if name in stored else _compute_target_position(diagram, name, fixed_boxes)
            fixed_boxes[name] = _find_free_position(diagram, boxes[name]._replace(centre=target), fixed_boxes)
    curves = {}
    for edge, attributes in diagram.links.items():
        if "pos" in attributes:
            start, end = fixed_boxes[edge.tail].centre, fixed_boxes[edge.head].centre
            control = scale * (_read_point(attributes) / unit - low / unit)
            if abs(control - start) < MAX_CONTROL_DISTANCE_RATIO * abs(end - start):
                curves[edge] = build_quadratic_curve(start, control, end)
    return {name: fixed_boxes[name].centre for name in boxes}, curves


def _read_point(attributes: Mapping[str, str]) -> complex:
    return complex(*parse_position(attributes["pos"]))


def _compute_scale(diagram: Diagram, stored: Mapping[str, complex], boxes: Mapping[str, Box]) -> float:
    adjacent_pairs = {frozenset((edge.tail, edge.head)) for edge in diagram.links}
    required_scales, node_scales, lengths = [], dict.fromkeys(stored, 0.0), []
    for a, b in combinations(stored, 2):
        if abs(offset := stored[a] - stored[b]) > 1e-6:
            gap = ADJACENT_NODE_GAP if {a, b} in adjacent_pairs else NODE_GAP
            x_scale = ((boxes[a].width + boxes[b].width) / 2 + gap) / max(abs(offset.real), 1e-9)
            y_scale = ((boxes[a].height + boxes[b].height) / 2 + gap) / max(abs(offset.imag), 1e-9)
            required_scales.append(pair_scale := min(x_scale, y_scale))
            node_scales[a], node_scales[b] = max(node_scales[a], pair_scale), max(node_scales[b], pair_scale)
            lengths += [abs(offset)] * ({a, b} in adjacent_pairs)
    default_scale = DEFAULT_EDGE_LENGTH * len(stored) ** 0.5 / 2
    max_scale = MAX_STRETCH * max(default_scale, min(statistics.median_low(node_scales.values()), 4 * default_scale))
    preferred_scale = min(DEFAULT_EDGE_LENGTH / statistics.median(lengths), max_scale) if lengths else default_scale
    return max([preferred_scale, *(pair_scale for pair_scale in required_scales if pair_scale <= max_scale)])


def position_new_node(diagram: Diagram, name: str, box: Box, positioned_boxes: Mapping[str, Box]) -> Box:
    """Position `box` near the node's neighbours, without moving `positioned_boxes`."""
    return _find_free_position(
        diagram, box._replace(centre=_compute_target_position(diagram, name, positioned_boxes)), positioned_boxes
    )


def _compute_target_position(diagram: Diagram, name: str, boxes: Mapping[str, Box]) -> complex:
    """Return a position right of the node's parents and left of its children."""
    causes = [boxes[edge.tail].centre for edge in diagram.links if edge.head == name and edge.tail in boxes]
    effects = [boxes[edge.head].centre for edge in diagram.links if edge.tail == name and edge.head in boxes]
    neighbours = causes + effects or [box.centre for box in boxes.values()]
    right_of_causes = [max(c.real for c in causes) + DEFAULT_EDGE_LENGTH] if causes else []
    left_of_effects = [min(c.real for c in effects) - DEFAULT_EDGE_LENGTH] if effects else []
    x = statistics.fmean(right_of_causes + left_of_effects or [c.real for c in neighbours])
    return complex(x, statistics.fmean(c.imag for c in neighbours) - 55)


def _find_free_position(diagram: Diagram, target: Box, positioned_boxes: Mapping[str, Box]) -> Box:
    """Search outwards from `target` for a position that overlaps no node and, if near, no edge."""
    endpoints = [(positioned_boxes.get(edge.tail), positioned_boxes.get(edge.head)) for edge in diagram.links]
    lines = (build_quadratic_curve(a.centre, (a.centre + b.centre) / 2, b.centre) for a, b in endpoints if a and b)
    edge_points = [p for line in lines for p in sample_curve(line, 20) if abs(p - target.centre) < 130]
    iteration = 0
    while True:
        # A golden-angle spiral covers the plane evenly. Compressing x preserves the causal order.
        step = 16 * iteration**0.5 * (-1 + 0j) ** (0.7639 * iteration)
        candidate = target._replace(centre=target.centre + complex(step.real / 4, step.imag))
        has_overlap = any(map(candidate.add_margin(ADJACENT_NODE_GAP).overlaps_box, positioned_boxes.values()))
        if not has_overlap and (iteration > 80 or not any(map(candidate.add_margin(8).contains_point, edge_points))):
            return candidate
        iteration += 1
