"""Layered layouts and edge routes from the Graphviz in pygraphviz's wheel. It receives no user text."""

import json
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from dagwright.diagram.edges import Edge
from dagwright.errors import import_extra
from dagwright.present.drawing.geometry import Box, Curve

POINTS_PER_INCH = 72
_GRAPHVIZ_LOCK = threading.Lock()


def compute_layered_layout(
    boxes: Mapping[str, Box], weights: Mapping[Edge, int]
) -> tuple[dict[str, complex], dict[Edge, Curve]]:
    """Put causes left of their effects, keeping high-weight edges straight (Gansner et al. 1993)."""
    # A node of high degree needs a wider rank separation for its edges.
    rank_separation = min(max(0.5, compute_max_degree(weights) / 16), 3)
    settings = f"rankdir=LR nodesep=0.16 ranksep={rank_separation} nslimit=8 mclimit=2"
    edge_options = {
        edge: f"weight={weight}" if edge.mark == "->" and not edge.lag else "constraint=false minlen=3"
        for edge, weight in weights.items()
    }
    return _run_graphviz("dot", settings, boxes, edge_options)


def compute_max_degree(edges: Iterable[Edge]) -> int:
    return max(Counter(node for edge in edges for node in (edge.tail, edge.head)).values(), default=0)


def route_around_boxes(boxes: Mapping[str, Box], edges: Iterable[Edge]) -> dict[Edge, Curve]:
    """Route `edges` around `boxes`, whose positions are fixed."""
    settings = 'splines=true notranslate=true esep="+3" sep="+4"'
    return _run_graphviz("nop2", settings, boxes, dict.fromkeys(edges, ""))[1]


def _run_graphviz(
    program: str, settings: str, boxes: Mapping[str, Box], edge_options: Mapping[Edge, str]
) -> tuple[dict[str, complex], dict[Edge, Curve]]:
    node_index = {name: index for index, name in enumerate(boxes)}
    lines = [f'digraph {{ {settings} node [shape=box fixedsize=true label=""] edge [dir=none]']
    lines += [
        f"{node_index[name]} [width={box.width / POINTS_PER_INCH:.4f} height={box.height / POINTS_PER_INCH:.4f} "
        f'pos="{box.centre.real:.2f},{-box.centre.imag:.2f}"]'
        for name, box in boxes.items()
    ]
    lines += [
        f"{node_index[edge.tail]} -> {node_index[edge.head]} [id={key} {options}]"
        for key, (edge, options) in enumerate(edge_options.items())
    ]
    graph = json.loads(render_json("\n".join([*lines, "}"]), program))
    names, edges = list(boxes), list(edge_options)
    centres = {names[int(node["name"])]: _parse_points(node)[0] for node in graph.get("objects", ())}
    routes: dict[int, Curve] = {int(edge["id"]): _parse_points(edge) for edge in graph.get("edges", ())}
    return centres, {edges[key]: route for key, route in sorted(routes.items()) if len(route) % 3 == 1}


def render_json(source: str, program: str) -> str | bytes:
    """Lay out the DOT `source`, and return the format json0. The static page replaces this function."""
    with _GRAPHVIZ_LOCK:
        output: bytes = import_extra("pygraphviz", "draw").AGraph(string=source).draw(format="json0", prog=program)
    return output


def _parse_points(item: Mapping[str, Any]) -> list[complex]:
    pairs = (point.split(",") for point in item.get("pos", "").split())
    return [complex(float(x), -float(y)) for x, y in pairs]
