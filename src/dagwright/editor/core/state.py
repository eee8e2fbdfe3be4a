"""The document being edited. Its JSON keys are a stored format, since drafts contain them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from dagwright.diagram.io import parse_diagram
from dagwright.diagram.model import Diagram
from dagwright.editor.core.fields import FIELDS, list_applicable_fields
from dagwright.editor.core.positions import NodePositions, assign_positions
from dagwright.effects.designs import DESIGNS, StudyDesign
from dagwright.formula.tree import FollowUp, Formula, Variable, make_operation
from dagwright.formula.write import make_column_term, regenerate_text
from dagwright.present.drawing.layout import require_drawable_size

Json = dict[str, Any]
EMPTY_TEXT = "dag {\n}\n"
NO_CONTROLS = "no_controls"
"""A key of `options`: the user chose the empty adjustment set."""


@dataclass(frozen=True)
class EditorState:
    text: str
    diagram: Diagram
    positions: NodePositions
    holding: tuple[str, ...]
    """The mediators held fixed. They are part of the query, so the text does not store them."""
    model: str
    """The regression to audit."""
    options: Mapping[str, Any]
    """Keyword arguments of `estimate`, or of `design`; also `held` (each held column's value) and `benchmark`."""

    @classmethod
    def from_dict(cls, payload: Json) -> "EditorState":
        points = {name: complex(x, y) for name, x, y in payload["places"]}
        return cls(
            text=payload["text"],
            diagram=parse_diagram(payload["text"] if payload["text"].strip() else EMPTY_TEXT),
            positions=NodePositions(points, payload["scale"]),
            holding=tuple(payload["holding"]),
            model=payload["model"],
            options={name: value for name, value in payload["options"].items() if value or value is False},
        ).sync_with_diagram()

    def sync_with_diagram(self) -> "EditorState":
        """Position every node, and drop the positions and held status of removed nodes."""
        require_drawable_size(self.diagram)
        holding = tuple(name for name in self.diagram.nodes if name in self.holding)
        return replace(self, positions=assign_positions(self.diagram, self.positions), holding=holding)

    def to_dict(self) -> Json:
        return {
            "text": self.text,
            "places": [[name, point.real, point.imag] for name, point in sorted(self.positions.points.items())],
            "scale": self.positions.scale,
            "holding": list(self.holding),
            "model": self.model,
            "options": dict(self.options),
        }

    @property
    def has_query(self) -> bool:
        return bool(self.diagram.exposures and self.diagram.outcomes)

    @property
    def controls(self) -> tuple[str, ...]:
        diagram = self.diagram
        excluded = (*diagram.exposures, *diagram.outcomes, *self.holding)
        return tuple(name for name in diagram.adjusted if name not in excluded)

    @property
    def implied_formula(self) -> str | None:
        """The regression of the outcome on the exposure, the held mediators and the adjustment set."""
        diagram = self.diagram
        if not self.has_query:
            return None
        nodes = (*diagram.exposures, *self.holding, *self.controls)
        terms = tuple(make_column_term(*column) for node in nodes for column in diagram.columns(node))
        (response,) = make_column_term(diagram.columns(diagram.outcomes[0])[0].name)
        time, entry, person_time = (
            (name := diagram.get_declared_column(diagram.outcomes[0], key)) and Variable(name)
            for key in ("time", "entry", "person_time")
        )
        follow_up = FollowUp(time, response.expression, entry or None) if time and self.has_follow_up else None
        offset = make_operation("log", person_time) if person_time else None
        return regenerate_text(Formula("", response, terms, follow_up=follow_up, offset=offset)).text

    @property
    def query_kwargs(self) -> Json:
        """The keyword arguments of the query. Without `controls`, the adjustment set is selected automatically."""
        nodes_by_option = {"controls": self.controls, "holding": self.holding}
        is_empty_set = self.options.get(NO_CONTROLS)
        return {k: list(nodes) for k, nodes in nodes_by_option.items() if nodes or (k == "controls" and is_empty_set)}

    @property
    def design(self) -> StudyDesign | None:
        return DESIGNS.get(self.options.get("design", ""))

    @property
    def has_follow_up(self) -> bool:
        return any(self.diagram.get_declared_column(node, "time") for node in self.diagram.outcomes)

    @property
    def field_names(self) -> tuple[list[str], list[str]]:
        return list_applicable_fields(self.options, self.has_follow_up, bool(self.diagram.lagged))

    @property
    def estimate_kwargs(self) -> Json:
        """The options of the selected design, or of `estimate`."""
        options = self._select_options(*(name for name in self.options if name not in ("benchmark", "design")))
        if not all(options.get("contrast", ())):
            del options["contrast"]  # One of its two values is still empty.
        values = self.options.get("held", {})
        columns = (column.name for node in self.holding for column in self.diagram.columns(node))
        held_values = {column: values.get(column) or None for column in columns}
        return self.query_kwargs | options | ({"holding": held_values} if held_values else {})

    @property
    def sensitivity_kwargs(self) -> Json:
        return {} if self.design else self._select_options("benchmark")

    @property
    def falsify_kwargs(self) -> Json:
        return self._select_options("counts", "weights", "cluster", "strata", "subpopulation")

    def _select_options(self, *names: str) -> Json:
        """Return the keyword arguments of those `names` that have a value in a field on the page."""
        visible_names = self.options.keys() & set(chain(*self.field_names))
        return {name: FIELDS[name].parse_value(self.options[name]) for name in names if name in visible_names}
