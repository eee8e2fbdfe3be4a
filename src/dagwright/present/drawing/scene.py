"""Convert a layout to primitives: edges, then nodes, then the legend."""

from collections.abc import Collection, Iterator, Sequence

from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.present.drawing import geometry
from dagwright.present.drawing.geometry import Box, Curve, clip_curve_end, compute_bounds, sample_curve, to_unit_vector
from dagwright.present.drawing.labels import FONT_SIZE, LINE_HEIGHT, build_node_box, estimate_line_width
from dagwright.present.drawing.layout import Layout
from dagwright.present.drawing.primitives import Line, Pen, Scene, Text
from dagwright.present.drawing.styles import ROLE_NAMES, WHITE, Style
from dagwright.present.formats.cells import escape_unprintable
from dagwright.reasoning.graph.edge_classification import EdgeClassification

MARGIN, SMALL_FONT_SIZE = 6, 9
BASELINE_OFFSET = 0.33
"""How far a line's baseline lies below its middle, in ems."""
LEGEND_SYMBOL_WIDTH, MIN_LEGEND_WIDTH = 24, 365

Primitive = Line | Text


def build_scene(diagram: Diagram, layout: Layout, paths: EdgeClassification, style: Style, *, legend: bool) -> Scene:
    primitives: list[Primitive] = []
    for edge in sorted(layout.routes, key=lambda edge: (edge in paths.causal, edge in paths.biasing)):
        primitives += _draw_edge(edge, layout.routes[edge], _get_path_types(edge, paths), style)
    for name, box in layout.boxes.items():
        primitives += _draw_outline(box, diagram.attributes[name], style)
        lines = layout.labels[name]
        middle = box.centre - (box.shape == "tag") * geometry.TIP_LENGTH_RATIO * box.height / 3
        top = middle + 1j * (BASELINE_OFFSET * FONT_SIZE - LINE_HEIGHT * (len(lines) - 1) / 2)
        primitives += [
            Text(top + 1j * LINE_HEIGHT * row, line, FONT_SIZE, style.text_colour) for row, line in enumerate(lines)
        ]
    primitives += _draw_edge_labels(diagram, layout, style)
    if legend:
        primitives += _draw_legend(diagram, paths, style, *_compute_extent(primitives))
    low, high = _compute_extent(primitives)
    return Scene(primitives, low - MARGIN * (1 + 1j), high - low + MARGIN * (2 + 2j))


def _get_path_types(edge: Edge, paths: EdgeClassification) -> list[str]:
    return [path_type for path_type, edges in paths._asdict().items() if edge in edges]


def _compute_extent(primitives: Sequence[Primitive]) -> tuple[complex, complex]:
    points: list[complex] = []
    for primitive in primitives:
        if isinstance(primitive, Line):
            points += primitive.points if primitive.closed else sample_curve(primitive.points, 12)
        else:
            width = estimate_line_width(primitive.text, primitive.font_size)
            start = primitive.position - primitive.centred * width / 2
            points += [start - 0.8j * primitive.font_size, start + width + 0.25j * primitive.font_size]
    return compute_bounds(points)


def _draw_edge(edge: Edge, curve: Curve, path_types: Sequence[str], style: Style) -> list[Primitive]:
    pen = style.get_edge_pen(edge, path_types[0] if path_types else "")
    heads = []
    for has_arrowhead in (True, edge.mark == "<->"):
        if has_arrowhead:
            curve, head = _build_arrowhead(curve, pen)
            heads.append(head)
        curve = curve[::-1]
    if len(path_types) < 2:
        return [Line(curve, pen), *heads]
    # An edge on both path types gets a biasing line parallel to the causal one.
    offset = 2.8j * to_unit_vector(curve[0] - curve[-1])
    return [Line([p + offset for p in curve], style.get_edge_pen(edge, path_types[1])), Line(curve, pen), *heads]


def _build_arrowhead(curve: Curve, pen: Pen) -> tuple[Curve, Line]:
    """Return `curve`, shortened by the arrowhead's length, and the arrowhead."""
    tip = curve[-1]
    length = min(5.2 + 1.7 * pen.width, abs(tip - geometry.evaluate_curve(curve, len(curve) // 3 / 3)))
    shaft = clip_curve_end(curve, lambda point: abs(point - tip) < 0.85 * length)
    head_vector = length * to_unit_vector(shaft[-1] - tip)
    corners = [tip, tip + head_vector * (1 + 0.36j), tip + head_vector * (1 - 0.36j)]
    return shaft, Line(corners, Pen("", fill=pen.colour), closed=True)


def _draw_outline(box: Box, roles: Collection[str], style: Style) -> list[Primitive]:
    pen = style.get_node_pen(roles)
    if not pen.colour:
        return []
    if "outcome" not in roles and "selected" not in roles:
        return [Line(box.get_corners(), pen, True, box.radius)]
    inner = box.add_margin(-2.4)
    outer_line = Line(box.get_corners(), pen._replace(fill=pen.fill and WHITE), True, box.radius)
    return [outer_line, Line(inner.get_corners(), pen._replace(width=0.6), True, inner.radius)]


def _draw_edge_labels(diagram: Diagram, layout: Layout, style: Style) -> Iterator[Primitive]:
    """Draw each edge's `label` and lag beside it, at the position with the fewest overlaps."""
    texts = {
        edge: ", ".join(filter(None, [attributes.get("label", ""), f"lag {edge.lag}" * bool(edge.lag)]))
        for edge, attributes in diagram.links.items()
    }
    if not any(texts.values()):
        return
    edge_points = [point for curve in layout.routes.values() for point in sample_curve(curve)]
    obstacles = list(layout.boxes.values())
    for edge, text in texts.items():
        if text := " ".join(escape_unprintable(text).split()):
            boxes = list(_generate_label_boxes(layout.routes[edge], estimate_line_width(text, SMALL_FONT_SIZE) + 2))
            low, high = compute_bounds([corner for box in boxes for corner in box.get_corners()])
            points = [p for p in edge_points if low.real < p.real < high.real and low.imag < p.imag < high.imag]
            box = min(
                boxes, key=lambda box: (sum(map(box.overlaps_box, obstacles)), sum(map(box.contains_point, points)))
            )
            obstacles.append(box)
            if any(map(box.contains_point, points)):
                yield Line(box.get_corners(), Pen("", fill=WHITE), closed=True)
            yield Text(box.centre + 1j * BASELINE_OFFSET * SMALL_FONT_SIZE, text, SMALL_FONT_SIZE, style.text_colour)


def _generate_label_boxes(curve: Curve, width: float) -> Iterator[Box]:
    points, height = sample_curve(curve, 2), SMALL_FONT_SIZE + 2
    for gap in (2, 10):
        for fraction in (0.5, 0.4, 0.6, 0.3, 0.7, 0.2):
            index = int(fraction * (len(points) - 1))
            normal = 1j * to_unit_vector(points[index] - points[index + 1])
            distance = abs(normal.real) * width / 2 + abs(normal.imag) * height / 2 + gap
            yield from (Box(points[index] + side * distance * normal, width, height) for side in (1, -1))


def _collect_legend_entries(diagram: Diagram, paths: EdgeClassification) -> dict[str, str | tuple[Edge, list[str]]]:
    """Map each legend label in use to a role, or to an edge and its path types."""
    roles = {role for attributes in diagram.attributes.values() for role in attributes}
    entries: dict[str, str | tuple[Edge, list[str]]] = {
        name: role for role, name in ROLE_NAMES.items() if role in roles
    }
    directed_edge, bidirected_edge = Edge("", "->", ""), Edge("", "<->", "")
    if paths.causal:
        entries["causal path"] = directed_edge, ["causal"]
    if paths.biasing:
        entries["open biasing path"] = directed_edge, ["biasing"]
    if bidirected_edges := [edge for edge in diagram.links if edge.mark == "<->"]:
        entries["unmeasured confounder"] = bidirected_edge, ["biasing"] * paths.biasing.issuperset(bidirected_edges)
    if any(edge.lag for edge in diagram.links):
        entries["lagged effect"] = directed_edge._replace(lag=1), []
    return entries


def _draw_legend(
    diagram: Diagram, paths: EdgeClassification, style: Style, low: complex, high: complex
) -> Iterator[Primitive]:
    x, y = low.real, high.imag + 24
    right = max(high.real, low.real + MIN_LEGEND_WIDTH)
    for name, key in _collect_legend_entries(diagram, paths).items():
        width = LEGEND_SYMBOL_WIDTH + 5 + estimate_line_width(name, SMALL_FONT_SIZE)
        if x + width > right:
            x, y = low.real, y + 18
        start = complex(x, y)
        if isinstance(key, str):
            shape = build_node_box("", {key: "1"}).shape
            yield from _draw_outline(Box(start + LEGEND_SYMBOL_WIDTH / 2, LEGEND_SYMBOL_WIDTH, 12, shape), [key], style)
        else:
            curve = geometry.build_quadratic_curve(start, start + LEGEND_SYMBOL_WIDTH / 2, start + LEGEND_SYMBOL_WIDTH)
            yield from _draw_edge(key[0], curve, key[1], style)
        text_position = start + LEGEND_SYMBOL_WIDTH + 5 + 1j * BASELINE_OFFSET * SMALL_FONT_SIZE
        yield Text(text_position, name, SMALL_FONT_SIZE, style.text_colour, centred=False)
        x += width + 10
