"""Validate a query against its diagram once, and convert its names to bitsets."""

from typing import NamedTuple

from dagwright.diagram.graph import Graph, NodeSet, find_reachable
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.errors import DiagramError, format_list
from dagwright.spelling import format_option


class GraphQuery(NamedTuple):
    """The effect of `exposure` on `outcome`, with the mediators in `holding` held fixed."""

    graph: Graph
    exposure: NodeSet
    outcome: NodeSet
    holding: NodeSet
    latent: NodeSet
    selected: NodeSet
    """The nodes that are always conditioned on, apart from any that are held fixed."""
    intervened: NodeSet
    """Exposure and holding: the nodes that the intervention sets."""
    causal: NodeSet
    """The nodes after the first on directed paths from an intervened node to the outcome."""
    forbidden: NodeSet
    """The causal nodes and their descendants: adjusting for one distorts the effect."""
    weighted: NodeSet = 0
    """The selected nodes whose known weights undo their selection. They count as latent, and not as selected."""

    @property
    def allowed(self) -> NodeSet:
        """The nodes that may be covariates."""
        excluded = self.intervened | self.outcome | self.forbidden | self.latent | self.selected
        return self.graph.all_nodes & ~excluded

    def format_nodes(self, nodes: NodeSet, conjunction: str = "and") -> str:
        return format_list(self.graph.to_names(nodes), conjunction)


def validate_query(
    diagram: Diagram, exposure: Names | None = None, outcome: Names | None = None, holding: Names | None = ()
) -> GraphQuery:
    """Check the names. Exposure and outcome default to the nodes so marked."""
    graph = require_diagram(diagram).graph
    x, y = resolve_endpoints(diagram, exposure, outcome)
    fixed_mediators = diagram.to_bitset(holding) if holding else 0
    selected = diagram.selected_set
    if x & y or (x | y) & (fixed_mediators | selected):
        require_disjoint(graph, {"the exposure": x, "the outcome": y, "held fixed": fixed_mediators})
        raise DiagramError(
            f"{format_list(graph.to_names((x | y) & selected))} is marked [selected], so the sample "
            "has only one value of it. If the probability of being sampled depends on it, draw an "
            "arrow from it to a new node such as `sampled [selected]`."
        )
    intervened = x | fixed_mediators
    causal = find_causal_nodes(graph, intervened, y)
    weighted = diagram.to_bitset(diagram.selection_weights) if selected else 0
    latent, selected = diagram.latent_set | weighted, selected & ~(fixed_mediators | weighted)
    forbidden = graph.get_descendants(causal)
    return GraphQuery(graph, x, y, fixed_mediators, latent, selected, intervened, causal, forbidden, weighted)


def resolve_endpoints(
    diagram: Diagram, exposure: Names | None, outcome: Names | None, options: tuple[str, str] = ("exposure", "outcome")
) -> tuple[NodeSet, NodeSet]:
    """Return exposure and outcome as bitsets. None means the nodes so marked. An error names `options`."""
    x = diagram.to_bitset(diagram.exposures if exposure is None else exposure)
    y = diagram.to_bitset(diagram.outcomes if outcome is None else outcome)
    if not x or not y:
        role, option = ("outcome", format_option(options[1])) if x else ("exposure", format_option(options[0]))
        raise DiagramError(f"The query has no {role}. Name one ({option}), or mark a node [{role}] in the diagram.")
    return x, y


def find_causal_nodes(graph: Graph, x: NodeSet, y: NodeSet, excluded: NodeSet = 0) -> NodeSet:
    """Return the nodes after the first on directed paths from x to y that avoid x and `excluded`."""
    between = graph.get_descendants(x) & graph.get_ancestors(y) & ~x
    if not excluded & between and not (x & (x - 1) and graph.get_descendants(between) & x):
        return between
    between &= ~excluded
    return find_reachable(graph.children, x, between) & find_reachable(graph.parents, y & between, between)


def require_disjoint(graph: Graph, nodes_by_role: dict[str, NodeSet]) -> None:
    """Reject a node that has two roles in one query."""
    checked: dict[str, NodeSet] = {}
    for role, nodes in nodes_by_role.items():
        for other_role, other_nodes in checked.items():
            if nodes & other_nodes:
                names = format_list(graph.to_names(nodes & other_nodes))
                raise DiagramError(f"{names} cannot be both {other_role} and {role}. Choose one.")
        checked[role] = nodes
