"""Route each edge between two node outlines: straight if possible, and never through a node."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from dagwright.diagram.edges import Edge
from dagwright.present.drawing import graphviz
from dagwright.present.drawing.geometry import (
    Box,
    Curve,
    build_quadratic_curve,
    clip_curve_end,
    compute_bounds,
    evaluate_curve,
    sample_curve,
)

CLEARANCE, TIP_GAP, MIN_CURVE_DISTANCE = 4, 1.5, 7
CONTROL_OFFSETS = (0.1, 0.18, 0.28, 0.4, 0.55, 0.75)
"""Distances of an arc's control point from its chord, as fractions of the chord's length."""
ARC_CONTROL_OFFSETS = (0.4, 0.28, 0.55, 0.18, 0.1, 0.75)
"""The same, in order of preference, for edges that are always curved."""


def route_edges(
    boxes: Mapping[str, Box], edges: Iterable[Edge], preferred_curves: Mapping[Edge, Curve]
) -> dict[Edge, Curve]:
    """Route each edge by its preferred curve, else straight, else as an arc, else by a Graphviz spline."""
    routes: dict[Edge, Curve] = {}
    sorted_edges = sorted(edges, key=lambda edge: (edge.lag, edge.mark))
    for edge in sorted_edges:
        tail, head = boxes[edge.tail], boxes[edge.head]
        candidates = [preferred_curves[edge]] if edge in preferred_curves else []
        candidates += [_build_arc(tail, head, 0)] * (edge.mark == "->" and not edge.lag)
        if curve := next(_filter_unobstructed(candidates, edge, boxes), None):
            routes[edge] = curve
    centre = sum(box.centre for box in boxes.values()) / max(len(boxes), 1)
    for edge in sorted_edges:
        if edge not in routes:
            arcs = _filter_unobstructed(_generate_arcs(edge, boxes[edge.tail], boxes[edge.head], centre), edge, boxes)
            if choices := list(islice(arcs, 6)):
                routes[edge] = min(choices, key=lambda curve: _count_conflicts(curve, routes.values()))
    if unrouted_edges := [edge for edge in sorted_edges if edge not in routes]:
        detours = graphviz.route_around_boxes(boxes, unrouted_edges)
        for edge in unrouted_edges:
            tail, head = boxes[edge.tail], boxes[edge.head]
            routes[edge] = _clip_to_outlines(detours.get(edge) or _build_arc(tail, head, 0), tail, head)
    return {edge: routes[edge] for edge in sorted(routes)}


def _filter_unobstructed(curves: Iterable[Curve], edge: Edge, boxes: Mapping[str, Box]) -> Iterator[Curve]:
    """Yield the curves that touch no other node, clipped to the outlines of their endpoints."""
    other_boxes = [box for name, box in boxes.items() if name not in (edge.tail, edge.head)]
    for curve in curves:
        low, high = compute_bounds(points := sample_curve(curve))
        extent = Box((low + high) / 2, (high - low).real, (high - low).imag).add_margin(CLEARANCE)
        nearby_boxes = (box.add_margin(CLEARANCE) for box in other_boxes if box.overlaps_box(extent))
        if not any(box.contains_any_point(points) for box in nearby_boxes):
            yield _clip_to_outlines(curve, boxes[edge.tail], boxes[edge.head])


def _clip_to_outlines(curve: Curve, tail: Box, head: Box) -> Curve:
    if curve[0] != tail.centre:
        # Graphviz stops at bounding boxes, which a rounded or pointed outline does not fill.
        if abs(curve[0] - tail.centre) > abs(curve[-1] - tail.centre):
            curve = curve[::-1]
        curve = [*[tail.centre] * 2, curve[0], *curve, curve[-1], *[head.centre] * 2]
    curve = clip_curve_end(curve, head.add_margin(TIP_GAP).contains_point)
    return clip_curve_end(curve[::-1], tail.add_margin(TIP_GAP).contains_point)[::-1]


def _count_conflicts(curve: Curve, other_curves: Iterable[Curve]) -> int:
    """Count the endpoints of `other_curves` near those of `curve`, plus 5 for each coincident curve."""
    count = 0
    for neighbour in other_curves:
        count += sum(abs(a - b) < MIN_CURVE_DISTANCE for a in _get_endpoints(curve) for b in _get_endpoints(neighbour))
        if abs(sum(_get_endpoints(curve)) - sum(_get_endpoints(neighbour))) < 60:
            midpoints = (evaluate_curve(c, len(c) // 3 / 2) for c in (curve, neighbour))
            count += 5 * (abs(next(midpoints) - next(midpoints)) < MIN_CURVE_DISTANCE)
    return count


def _get_endpoints(curve: Curve) -> tuple[complex, complex]:
    return curve[0], curve[-1]


def _build_arc(tail: Box, head: Box, control_offset: complex) -> Curve:
    return build_quadratic_curve(tail.centre, (tail.centre + head.centre) / 2 + control_offset, head.centre)


def _generate_arcs(edge: Edge, tail: Box, head: Box, centre: complex) -> Iterator[Curve]:
    """Yield arcs on both sides, the side away from `centre` first, or loops for a self-edge."""
    if edge.tail == edge.head:
        for loop_height in (22, 38, 54, 14, 8):
            for direction in (-1j, 1j):
                top = tail.centre + direction * (tail.height / 2 + loop_height) * 4 / 3
                yield [tail.centre, top - 1.6 * loop_height, top + 1.6 * loop_height, tail.centre]
        return
    normal = (tail.centre - head.centre) * 1j
    outward_projection = (((tail.centre + head.centre) / 2 - centre) * normal.conjugate()).real
    side = normal if outward_projection > 1 or (outward_projection > -1 and normal.imag < 0) else -normal
    for offset_ratio in CONTROL_OFFSETS if edge.mark == "->" and not edge.lag else ARC_CONTROL_OFFSETS:
        yield from (_build_arc(tail, head, offset_ratio * side), _build_arc(tail, head, -offset_ratio * side))
