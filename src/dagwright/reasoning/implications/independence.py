"""The independencies that a diagram implies among its measured nodes.

Selected nodes are conditioned on throughout, and are never listed.
"""

from collections.abc import Iterator

from dagwright.diagram.graph import Graph, NodeSet, iter_members
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.errors import DiagramError, require_choice
from dagwright.reasoning.graph.derived import project_latent_nodes
from dagwright.reasoning.graph.listing import Listing
from dagwright.reasoning.graph.min_cut import find_min_cost_separator
from dagwright.reasoning.graph.moral import MoralGraph
from dagwright.reasoning.graph.search import find_d_connected
from dagwright.reasoning.graph.separation import validate_separation_query
from dagwright.reasoning.graph.separators import SEPARATOR_GENERATORS
from dagwright.result import Result, result_dataclass

SEPARATOR_KINDS = (*SEPARATOR_GENERATORS, "smallest")


@result_dataclass
class Independence(Result):
    x: str
    y: str
    given: tuple[str, ...]


@result_dataclass
class Independencies(Listing[Independence]):
    """Pairs come in order of their names."""

    every: bool
    allowed: tuple[str, ...] | None
    _diagram: Diagram

    @property
    def selected(self) -> tuple[str, ...]:
        return self._diagram.selected

    def __iter__(self) -> Iterator[Independence]:
        diagram, graph = self._diagram, self._diagram.graph
        selected, kind = diagram.selected_set, "minimal" if self.every else "smallest"
        allowed = _get_allowed_nodes(diagram, self.allowed)
        remaining, inseparable = get_measured_nodes(diagram), _find_inseparable_nodes(diagram)
        for x in graph.to_names(remaining):
            remaining ^= graph.bits[x]
            for y in graph.to_names(remaining & ~inseparable[graph.index[x]]):
                x_set, y_set = sorted((graph.bits[x], graph.bits[y]))
                for separator in _generate_separators(kind, graph, x_set, y_set, allowed, selected):
                    yield Independence(x=x, y=y, given=graph.to_names(separator))


@result_dataclass
class Separators(Listing[tuple[str, ...]]):
    """Separating sets: none if none exists, and one empty set if none is needed."""

    x: tuple[str, ...]
    y: tuple[str, ...]
    given: tuple[str, ...]
    """The nodes conditioned on besides each set, the selected ones included."""
    kind: str
    _graph: Graph
    _allowed: NodeSet

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        graph = self._graph
        x, y, given = map(graph.to_bitset, (self.x, self.y, self.given))
        return map(graph.to_names, _generate_separators(self.kind, graph, x, y, self._allowed, given))


@result_dataclass
class LocalIndependence(Result):
    """The node `x` is independent of all of `y` together."""

    x: str
    y: tuple[str, ...]
    given: tuple[str, ...]


@result_dataclass
class LocalMarkov(Listing[LocalIndependence]):
    _diagram: Diagram

    @property
    def selected(self) -> tuple[str, ...]:
        return self._diagram.selected

    @property
    def basis(self) -> bool:
        """Whether these must imply every other independence: true without latent, `<->` or selected nodes."""
        return not (self._diagram.latent or self._diagram.bidirected or self.selected)

    def __iter__(self) -> Iterator[LocalIndependence]:
        diagram, graph = self._diagram, self._diagram.graph
        measured, selected = get_measured_nodes(diagram), diagram.selected_set
        inseparable = _find_inseparable_nodes(diagram)
        for node in iter_members(measured):
            if not measured & ~(inseparable[node] | graph.descendants[node]):
                continue
            if self.basis:
                given = dependent = graph.parents[node]
            else:
                given = _find_markov_blanket(graph, 1 << node, measured & (1 << node) - 1, selected)
                dependent = given | find_d_connected(graph, 1 << node, given | selected)
            if independent := measured & ~(dependent | graph.descendants[node]):
                yield LocalIndependence(x=graph.names[node], y=graph.to_names(independent), given=graph.to_names(given))


@result_dataclass
class MarkovBlanket(Result):
    """A blanket with its query, for printing. `markov_blanket` gives the bare names."""

    node: tuple[str, ...]
    blanket: tuple[str, ...]


def independencies(diagram: Diagram, every: bool = False, allowed: Names | None = None) -> Independencies:
    """List one smallest separator for each pair of measured nodes that has any.

    With `every`, list all its minimal separators. Only `allowed` nodes are put in separators.
    """
    allowed_names = require_diagram(diagram).graph.to_names(_get_allowed_nodes(diagram, allowed))
    return Independencies(every=every, allowed=None if allowed is None else allowed_names, _diagram=diagram)


def separators(
    diagram: Diagram, x: Names, y: Names, given: Names = (), kind: str = "minimal", allowed: Names | None = None
) -> Separators:
    """List the sets of allowed nodes that, together with `given`, separate x from y.

    `kind` is "minimal" (no member is redundant), "smallest" (one set) or "all".
    """
    require_choice("kind", kind, SEPARATOR_KINDS)
    graph = require_diagram(diagram).graph
    x_names, y_names, given_names = map(graph.to_names, validate_separation_query(diagram, x, y, given))
    allowed_set = _get_allowed_nodes(diagram, allowed)
    return Separators(x=x_names, y=y_names, given=given_names, kind=kind, _graph=graph, _allowed=allowed_set)


def local_markov(diagram: Diagram) -> LocalMarkov:
    """List each node's independence of its non-descendants, given its parents.

    With unmeasured confounders or selection, the node's blanket among the measured nodes before it replaces the parents
    (Richardson 2003).
    """
    return LocalMarkov(_diagram=require_diagram(diagram))


def markov_blanket(diagram: Diagram, node: Names) -> tuple[str, ...]:
    """Return the fewest measured nodes that d-separate `node` from the other measured nodes."""
    target = require_diagram(diagram).to_bitset(node)
    if not target:
        raise DiagramError("Name the node whose Markov blanket you want.")
    selected = diagram.selected_set & ~target
    blanket = _find_markov_blanket(diagram.graph, target, get_measured_nodes(diagram) & ~target, selected)
    return diagram.graph.to_names(blanket)


def get_measured_nodes(diagram: Diagram) -> NodeSet:
    """Return the nodes that vary in the data: neither latent nor selected."""
    return diagram.graph.all_nodes & ~(diagram.latent_set | diagram.selected_set)


def _get_allowed_nodes(diagram: Diagram, allowed: Names | None) -> NodeSet:
    return get_measured_nodes(diagram) & (-1 if allowed is None else diagram.to_bitset(allowed))


def _find_inseparable_nodes(diagram: Diagram) -> list[NodeSet]:
    """Return, for each node, those that an edge or a latent path joins to it, which nothing separates."""
    graph = project_latent_nodes(diagram.graph, diagram.latent_set & ~diagram.selected_set)
    return [a | b | c for a, b, c in zip(graph.parents, graph.children, graph.spouses, strict=True)]


def _find_markov_blanket(graph: Graph, target: NodeSet, candidates: NodeSet, selected: NodeSet) -> NodeSet:
    moral = MoralGraph(graph, graph.get_ancestors(target | candidates | selected))
    return moral.find_reachable(target, candidates | selected) & candidates


def _generate_separators(
    kind: str, graph: Graph, x: NodeSet, y: NodeSet, allowed: NodeSet, given: NodeSet
) -> Iterator[NodeSet]:
    if kind in SEPARATOR_GENERATORS:
        yield from SEPARATOR_GENERATORS[kind](graph, x, y, allowed, given)
    elif (smallest := find_min_cost_separator(graph, x, y, allowed, given)) is not None:
        yield smallest
