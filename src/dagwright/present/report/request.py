"""The validated arguments of `report`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dagwright.diagram.model import Diagram
from dagwright.effects.designs import StudyDesign, find_design
from dagwright.effects.specification.options import normalize_names

if TYPE_CHECKING:
    from dagwright.tables.backends.table import Table


@dataclass(frozen=True, kw_only=True)
class ReportRequest:
    diagram: Diagram
    alternative_diagrams: Mapping[str, Diagram]
    """Keyed by file name."""
    file_name: str
    """The name of the diagram's file."""
    table: "Table | None"
    read_options: Mapping[str, Any]
    options: Mapping[str, Any]
    """The keywords for `estimate` that were given, exposure and outcome among them."""
    formula: Any
    columns: Mapping[str, Any]
    variables: tuple[str, ...]
    benchmark: tuple[str, ...]
    title: str | None
    long_format: "ReportRequest | None" = None
    """The request as it was given, if this one has its diagram unrolled and one row for each unit."""
    drawn_diagram: Diagram | None = None
    """The user's own diagram, if fixed effects replace some of its nodes in `diagram`."""

    def get_names(self, option: str) -> tuple[str, ...]:
        """The nodes or columns that an option names."""
        names = normalize_names(self.options.get(option)) or ()
        return self.diagram.unwrap_names(names) if option == "controls" else names

    def get_nodes(self, option: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.diagram.node_of, self.get_names(option))))

    def select_options(self, *names: str) -> dict[str, Any]:
        """Return the options among `names` that the caller passed."""
        return {name: self.options[name] for name in names if name in self.options}

    @cached_property
    def design(self) -> StudyDesign | None:
        return find_design(self.diagram, self.options)

    @cached_property
    def exposure(self) -> tuple[str, ...]:
        return self.get_nodes("exposure") or self.diagram.exposures

    @cached_property
    def outcome(self) -> tuple[str, ...]:
        return self.get_nodes("outcome") or self.diagram.outcomes

    @cached_property
    def holding(self) -> tuple[str, ...]:
        return self.get_nodes("holding")

    def get_label(self, node: str) -> str:
        """Return the display label of `node`, on one line."""
        label = self.diagram.attributes[node].get("label", "").replace("\\n", " ")
        return " ".join(label.split()) or node
