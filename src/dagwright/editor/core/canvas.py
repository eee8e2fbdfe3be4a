"""Serialize the graph for the canvas: node boxes as in exported figures, and edge classifications."""

import json

from dagwright.diagram.attributes import ROLES
from dagwright.diagram.edges import Edge, make_edge
from dagwright.editor.core.state import EditorState, Json
from dagwright.errors import DagwrightError
from dagwright.present.drawing.labels import HELD_ROLE, build_node_box, estimate_line_width, wrap_node_label
from dagwright.reasoning.graph.edge_classification import EdgeClassification, classify_edges
from dagwright.reasoning.graph.paths import Path
from dagwright.tables.header import TableHeader

CAPTION_SIZE = 8


def serialize_canvas(state: EditorState, table: TableHeader | None) -> Json:
    try:
        classification = classify_edges(state.diagram, holding=state.holding)
    except DagwrightError:  # The verdict reports why the query is invalid.
        classification = EdgeClassification(frozenset(), frozenset())
    return {
        "nodes": [_serialize_node(state, name, table) for name in state.diagram.order],
        "edges": [_serialize_edge(state, edge, classification) for edge in state.diagram.links],
    }


def get_path_highlight(path: Path | None) -> Json | None:
    """Return the nodes and edges to highlight when the user hovers over `path`."""
    if path is None:
        return None
    steps = zip(path.nodes, path.marks, path.nodes[1:], strict=False)
    edges = (Edge(b, "->", a) if mark == "<-" else make_edge(a, mark, b) for a, mark, b in steps)
    return {"nodes": path.nodes, "edges": [json.dumps(edge) for edge in edges]}


def _serialize_node(state: EditorState, name: str, table: TableHeader | None) -> Json:
    attributes = {**state.diagram.attributes[name], **({HELD_ROLE: "1"} if name in state.holding else {})}
    box, point = build_node_box(name, attributes), state.positions.points[name]
    # Results refer to a node by name, so a labelled node shows its name as a caption.
    caption = name if attributes.get("label", "").strip() else ""
    columns = [column.name for column in state.diagram.columns(name)]
    required_columns = () if not {"latent", "selected", "observes"}.isdisjoint(attributes) else columns
    return {
        "id": json.dumps(name),
        "name": name,
        "x": point.real,
        "y": point.imag,
        "width": max(box.width + 4, estimate_line_width(caption, CAPTION_SIZE) + 30),
        "height": box.height + 2 + CAPTION_SIZE * bool(caption),
        "caption": caption,
        "shape": box.shape,
        "lines": wrap_node_label(name, attributes),
        "roles": [role for role in (*ROLES, HELD_ROLE) if role in attributes],
        "label": attributes.get("label", ""),
        "columns": attributes.get("columns", ""),
        "observes": attributes.get("observes", ""),
        "column_names": columns,
        "follow_up": {key: attributes.get(key, "") for key in ("time", "entry", "censored", "person_time")},
        "weights": attributes.get("weights", ""),
        "missing_columns": [column for column in required_columns if table and table.find_column(column) is None],
    }


def _serialize_edge(state: EditorState, edge: Edge, classification: EdgeClassification) -> Json:
    attributes = state.diagram.links[edge]
    control_point = state.positions.parse_position(attributes) if "pos" in attributes else None
    return edge._asdict() | {
        "id": json.dumps(edge),
        "causal": edge in classification.causal,
        "biasing": edge in classification.biasing,
        "why": attributes.get("why", ""),
        "label": attributes.get("label", ""),
        "control_point": None if control_point is None else [control_point.real, control_point.imag],
    }
