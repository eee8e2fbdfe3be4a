"""The changes that the page can request. Each preserves the text's comments and other attributes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from dagwright.diagram import editing
from dagwright.diagram.attributes import ROLES, NodeColumn, normalize_name
from dagwright.diagram.edges import Edge, make_edge
from dagwright.diagram.io import format_diagram, parse_diagram
from dagwright.diagram.model import Diagram
from dagwright.editor.core.fields import FIELDS
from dagwright.editor.core.positions import NodePositions, assign_positions, compute_auto_layout, store_positions
from dagwright.editor.core.renaming import rename_column
from dagwright.editor.core.state import NO_CONTROLS, EditorState, Json
from dagwright.errors import DiagramError
from dagwright.present.drawing.labels import HELD_ROLE
from dagwright.reasoning.graph.paths import Path, paths
from dagwright.tables.header import TableHeader

Point = Sequence[float]
SerializedEdge = Sequence[Any]

_LEVEL_OPTIONS = {"exposure": "contrast", "outcome": "event"}
"""For each role, the option that names its node's levels. It is cleared when the role is reassigned."""


class CycleError(DiagramError):
    """A new edge from the last node of `path` to its first would close a cycle."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"That arrow would close a cycle: {' → '.join([*path.nodes, path.nodes[0]])}. If the "
            "influence runs both ways, split a variable into an earlier and a later one."
        )
        self.path = path


def apply_change(state: EditorState, change: Json, table: TableHeader | None) -> EditorState:
    arguments = {name: value for name, value in change.items() if name != "kind"}
    method: Callable[..., EditorState] = getattr(_ChangeHandler(state, table), f"handle_{change['kind']}")
    new_state = method(**arguments).sync_with_diagram()
    if new_state.diagram is state.diagram:
        return new_state
    return replace(new_state, text=format_diagram(new_state.diagram))


def add_column_nodes(diagram: Diagram, names: Iterable[str]) -> Diagram:
    """Add a node for each column."""
    return Diagram({**{n: {} for n in names}, **diagram.attributes}, diagram.links, diagram.source)


class _ChangeHandler:
    """One `handle_` method for each `kind` of change. Its parameters are the change's other fields."""

    def __init__(self, state: EditorState, table: TableHeader | None) -> None:
        self.state, self.diagram, self.table = state, state.diagram, table

    def handle_add_node(self, name: str, position: Point | None, edge: Json | None = None) -> EditorState:
        diagram = editing.add_node(self.diagram, name)
        if edge:
            diagram = editing.add_link(diagram, Edge(edge["tail"], edge["mark"], name))
        if position is None:
            return self._store_positions(diagram, assign_positions(diagram, self.state.positions))
        return self._move_node(diagram, normalize_name(name), position)

    def handle_add_column_nodes(self) -> EditorState:
        return self._replace_state(add_column_nodes(self.diagram, self.table.column_names if self.table else ()))

    def handle_rename_node(self, node: str, name: str) -> EditorState:
        diagram, name = editing.rename_node(self.diagram, node, name), normalize_name(name)
        loses_column = self._has_column(node) and not self._has_column(name)
        if loses_column and "columns" not in diagram.attributes[name]:
            diagram = editing.set_node_attributes(diagram, name, {"columns": NodeColumn(node).to_text()})
        state, renamed = self.state, {node: name}
        points = {renamed.get(old_name, old_name): position for old_name, position in state.positions.points.items()}
        options = {k: name for k in _list_options_of_kind("node") if state.options.get(k) == node}
        if "columns" not in diagram.attributes[name]:
            state = replace(state, model=rename_column(state.model, node, name))
            options |= {k: rename_column(v, node, name) for k, v in state.options.items() if k.endswith("_model")}
        positions = state.positions._replace(points=points)
        holding = tuple(renamed.get(old_name, old_name) for old_name in state.holding)
        return replace(
            state, diagram=diagram, positions=positions, holding=holding, options={**state.options, **options}
        )

    def handle_move_node(self, node: str, position: Point) -> EditorState:
        self.diagram.require_node(node)
        return self._move_node(self.diagram, node, position)

    def handle_auto_layout(self) -> EditorState:
        edges = {
            edge: {key: value for key, value in attributes.items() if key != "pos"}
            for edge, attributes in self.diagram.links.items()
        }
        straightened = Diagram(self.diagram.attributes, edges, self.diagram.source)
        positions = compute_auto_layout(straightened, self.state.positions.scale)
        if any("pos" in attributes for attributes in straightened.attributes.values()):
            return self._store_positions(straightened, positions)
        return self._replace_state(straightened, positions=positions)

    def handle_remove_node(self, node: str) -> EditorState:
        roles = self.diagram.attributes.get(node, ())
        obsolete = {option for role, option in _LEVEL_OPTIONS.items() if role in roles}
        obsolete |= {name for name in _list_options_of_kind("node") if self.state.options.get(name) == node}
        return self._replace_state(editing.remove_node(self.diagram, node), options=self._omit_options(obsolete))

    def handle_set_node_attribute(self, node: str, attribute: str, value: str) -> EditorState:
        return self._replace_state(editing.set_node_attributes(self.diagram, node, {attribute: value or None}))

    def handle_assign_column(self, node: str, column: str, add: bool) -> EditorState:
        current_columns = self.diagram.columns(node)
        if "columns" not in self.diagram.attributes[node] and not self._has_column(node):
            current_columns = ()
        columns = [existing for existing in current_columns if existing.name != column] + [NodeColumn(column)] * add
        return self.handle_set_node_attribute(node, "columns", ", ".join(c.to_text() for c in columns))

    def handle_set_options(self, values: Json) -> EditorState:
        """A column of counts or weights is no variable, so an isolated, attribute-free node of its name is removed."""
        diagram = self.diagram
        for column in set(diagram.isolated) & {values.get("counts"), values.get("weights")}:
            if diagram.attributes[column].keys() <= {"pos"}:
                diagram = editing.remove_node(diagram, column)
        options = {name: value for name, value in {**self.state.options, **values}.items() if value != ""}
        return self._replace_state(diagram, options=options)

    def handle_toggle_role(self, node: str, role: str, additive: bool = False) -> EditorState:
        """Toggle `role` as the only role of `node`. It replaces the previous exposure or outcome unless `additive`."""
        self.diagram.require_node(node)
        diagram, holding = self.diagram, {*self.state.holding} - {node}
        if node in self.state.holding if role == HELD_ROLE else role in diagram.attributes[node]:
            cleared = editing.set_node_attributes(diagram, node, {role: None})
            return self._replace_state(cleared, holding=tuple(holding))
        if role in _LEVEL_OPTIONS and not additive:
            diagram = diagram.with_role(role, ())
        options = {k: v for k, v in self.state.options.items() if k != _LEVEL_OPTIONS.get(role)}
        roles = {name: "1" if name == role else None for name in ROLES}
        holding |= {node} if role == HELD_ROLE else set()
        return self._replace_state(
            editing.set_node_attributes(diagram, node, roles), holding=tuple(holding), options=options
        )

    def handle_set_controls(
        self, nodes: Sequence[str], holding: Sequence[str] | None = None, is_chosen_set: bool = False
    ) -> EditorState:
        """With no `nodes`, the estimate selects an adjustment set, unless the empty set `is_chosen_set`."""
        held_nodes = self.state.holding if holding is None else tuple(holding)
        options = self._omit_options({NO_CONTROLS}) | ({NO_CONTROLS: True} if is_chosen_set and not nodes else {})
        return self._replace_state(self.diagram.with_role("adjusted", nodes), holding=held_nodes, options=options)

    def handle_add_edge(self, edge: SerializedEdge) -> EditorState:
        """Add `edge`. If the opposite directed edge exists, reverse that instead."""
        new_edge = make_edge(*edge)
        opposite = new_edge._replace(tail=new_edge.head, head=new_edge.tail)
        if new_edge.mark == "->" and opposite in self.diagram.links:
            return self.handle_reverse_edge(opposite)
        _reject_cycle(self.diagram, new_edge)
        return self._replace_state(editing.add_link(self.diagram, new_edge))

    def handle_reverse_edge(self, edge: SerializedEdge) -> EditorState:
        old_edge = Edge(*edge)
        reversed_edge = old_edge._replace(tail=old_edge.head, head=old_edge.tail)
        _reject_cycle(editing.remove_link(self.diagram, old_edge), reversed_edge)
        return self._replace_state(editing.reverse_link(self.diagram, old_edge))

    def handle_toggle_edge_type(self, edge: SerializedEdge) -> EditorState:
        old_edge = make_edge(*edge)
        diagram = editing.remove_link(self.diagram, old_edge)
        new_edge = old_edge._replace(mark="<->" if old_edge.mark == "->" else "->")
        if _find_cycle_path(diagram, new_edge):
            new_edge = new_edge._replace(tail=new_edge.head, head=new_edge.tail)
        return self._replace_state(editing.add_link(diagram, new_edge, self.diagram.links[old_edge]))

    def handle_remove_edge(self, edge: SerializedEdge) -> EditorState:
        return self._replace_state(editing.remove_link(self.diagram, Edge(*edge)))

    def handle_set_edge_reason(self, edge: SerializedEdge, why: str) -> EditorState:
        return self._replace_state(editing.set_link_attributes(self.diagram, Edge(*edge), {"why": why or None}))

    def handle_set_control_point(self, edge: SerializedEdge, position: Point | None) -> EditorState:
        positions = self.state.positions
        changes = {"pos": positions.format_position(complex(*position)) if position else None}
        return self._store_positions(editing.set_link_attributes(self.diagram, Edge(*edge), changes), positions)

    def handle_replace_diagram(self, text: str) -> EditorState:
        try:
            diagram = parse_diagram(text)
        except DiagramError as error:
            cause = getattr(error, "parse_error", error)
            raise DiagramError(f"That text is not a diagram. {cause}") from None
        obsolete = {name for name in _list_options_of_kind("node") if self.state.options.get(name) not in diagram.nodes}
        obsolete |= {NO_CONTROLS} | ({"contrast"} if diagram.exposures != self.diagram.exposures else set())
        obsolete |= {"event", "horizon"} if diagram.outcomes != self.diagram.outcomes else set()
        return self._replace_state(
            diagram, positions=NodePositions({}), holding=(), options=self._omit_options(obsolete)
        )

    def _omit_options(self, names: set[str]) -> Json:
        return {name: value for name, value in self.state.options.items() if name not in names}

    def _replace_state(self, diagram: Diagram, **fields: Any) -> EditorState:
        return replace(self.state, diagram=diagram, **fields)

    def _move_node(self, diagram: Diagram, node: str, position: Point) -> EditorState:
        positions = self.state.positions
        return self._store_positions(diagram, positions._replace(points={**positions.points, node: complex(*position)}))

    def _store_positions(self, diagram: Diagram, positions: NodePositions) -> EditorState:
        """Store every node's position in the diagram, as is done after any manual positioning."""
        diagram = store_positions(diagram, positions)
        points = {name: positions.parse_position(attributes) for name, attributes in diagram.attributes.items()}
        return self._replace_state(diagram, positions=positions._replace(points=points))

    def _has_column(self, name: str) -> bool:
        return self.table is not None and self.table.find_column(name) is not None


def _list_options_of_kind(kind: str) -> list[str]:
    return [name for name, field in FIELDS.items() if field.kind == kind]


def _find_cycle_path(diagram: Diagram, edge: Edge) -> Path | None:
    if edge.mark != "->" or edge.lag:
        return None
    directed_graph = Diagram({n: {} for n in diagram.nodes}, {Edge(a, "->", b): {} for a, b in diagram.edges})
    return next(iter(paths(directed_graph, edge.head, edge.tail, kind="causal")), None)


def _reject_cycle(diagram: Diagram, edge: Edge) -> None:
    if path := _find_cycle_path(diagram, edge):
        raise CycleError(path)
