"""d-separation, by name."""

from dagwright.diagram.graph import NodeSet
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.errors import DiagramError
from dagwright.reasoning.graph.query import require_disjoint
from dagwright.reasoning.graph.search import is_d_connected


def separated(diagram: Diagram, x: Names, y: Names, given: Names = ()) -> bool:
    """Return whether the given nodes, with the selected ones, block every path between x and y."""
    x_set, y_set, given_set = validate_separation_query(diagram, x, y, given)
    return not is_d_connected(diagram.graph, x_set, y_set, given_set)


def validate_separation_query(diagram: Diagram, x: Names, y: Names, given: Names) -> tuple[NodeSet, NodeSet, NodeSet]:
    """Check the three sets, and add to the given nodes those that are selected."""
    to_bitset = require_diagram(diagram).to_bitset
    x_set, y_set, given_set = to_bitset(x), to_bitset(y), to_bitset(given)
    endpoints = x_set | y_set
    if not x_set or not y_set:
        raise DiagramError("Name at least one node on each side.")
    if x_set & y_set or endpoints & given_set:
        require_disjoint(diagram.graph, {"one endpoint": x_set, "the other endpoint": y_set, "given": given_set})
    return x_set, y_set, given_set | diagram.selected_set & ~endpoints
