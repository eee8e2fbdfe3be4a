"""Paths between nodes, and what blocks or opens each."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from dagwright.diagram.graph import Graph, NodeSet, find_reachable, iter_members
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.errors import require_choice
from dagwright.reasoning.graph.listing import Listing
from dagwright.reasoning.graph.query import find_causal_nodes, resolve_endpoints
from dagwright.reasoning.graph.search import PathStep, find_shortest_open_path, generate_frontiers, is_d_connected
from dagwright.reasoning.graph.separation import validate_separation_query
from dagwright.result import Result, result_dataclass

FORWARD_EDGE_TYPES: tuple[str, ...] = ("->",)
BACKDOOR_EDGE_TYPES: tuple[str, ...] = ("<-", "<->")
FIRST_EDGE_TYPES = {
    "all": (BACKDOOR_EDGE_TYPES, FORWARD_EDGE_TYPES),
    "open": (BACKDOOR_EDGE_TYPES, FORWARD_EDGE_TYPES),
    "backdoor": (BACKDOOR_EDGE_TYPES,),
    "causal": (FORWARD_EDGE_TYPES,),
}
"""For each kind of listing, the first edges of its paths, in the order listed."""


@result_dataclass
class Path(Result):
    nodes: tuple[str, ...]
    marks: tuple[str, ...]
    """The edge after each node but the last: "->", "<-" or "<->"."""
    colliders: tuple[str, ...]
    blocked_by: tuple[str, ...]
    """The given nodes on the path that are not colliders."""
    closed_colliders: tuple[str, ...]
    """The colliders that are not given and have no given descendant."""
    opened_by: tuple[str, ...]
    """The given nodes that are colliders here, or descend from a collider that is not given."""

    @property
    def open(self) -> bool:
        return not self.blocked_by and not self.closed_colliders

    @property
    def causal(self) -> bool:
        return all(edge_type == "->" for edge_type in self.marks)

    @property
    def backdoor(self) -> bool:
        """Whether the path starts with an arrowhead at its first node."""
        return self.marks[0] != "->"

    @property
    def text(self) -> str:
        steps = zip(self.marks, self.nodes[1:], strict=True)
        return self.nodes[0] + "".join(f" {edge_type} {node}" for edge_type, node in steps)

    def __iter__(self) -> Iterator[str]:
        return iter(self.nodes)


@result_dataclass
class Paths(Listing[Path]):
    """Open paths come before blocked ones, and back-door paths first among each."""

    x: tuple[str, ...]
    y: tuple[str, ...]
    given: tuple[str, ...]
    """The nodes conditioned on, the selected ones included."""
    kind: str
    _graph: Graph

    @property
    def separated(self) -> bool:
        return not is_d_connected(self._graph, *self._node_sets)

    @property
    def biasing_path(self) -> Path | None:
        """One open path that leaves x otherwise than along an open causal path."""
        graph, (x, y, given) = self._graph, self._node_sets
        return find_open_path(graph, x, y, given, find_causal_nodes(graph, x, y, given))

    @property
    def distorting(self) -> tuple[str, ...]:
        """The given nodes that descend from a node on an open causal path."""
        graph, (x, y, given) = self._graph, self._node_sets
        return graph.to_names(given & graph.get_descendants(find_causal_nodes(graph, x, y, given)))

    @property
    def _node_sets(self) -> tuple[NodeSet, NodeSet, NodeSet]:
        to_bitset = self._graph.to_bitset
        return to_bitset(self.x), to_bitset(self.y), to_bitset(self.given)

    def __iter__(self) -> Iterator[Path]:
        graph, (x, y, given) = self._graph, self._node_sets
        first_edge_groups = FIRST_EDGE_TYPES[self.kind]
        edge_types = FORWARD_EDGE_TYPES if self.kind == "causal" else FORWARD_EDGE_TYPES + BACKDOOR_EDGE_TYPES
        search = _OpenPathSearch(graph, x, y, given, graph.get_ancestors(given), edge_types)
        for first_edge_types in first_edge_groups:
            yield from (build_path(graph, steps, given) for steps in search.generate_paths(first_edge_types))
        if self.kind == "open":
            return
        for first_edge_types in first_edge_groups:
            for steps in search._replace(given=0, given_ancestors=graph.all_nodes).generate_paths(first_edge_types):
                if not (path := build_path(graph, steps, given)).open:
                    yield path


def paths(
    diagram: Diagram, x: Names | None = None, y: Names | None = None, given: Names = (), kind: str = "all"
) -> Paths:
    """List the paths from x to y, by default from the exposure to the outcome.

    `kind` is "all", "open", "backdoor" or "causal". A path contains one node of x and one of y.
    """
    require_choice("kind", kind, FIRST_EDGE_TYPES)
    to_names = require_diagram(diagram).graph.to_names
    x_names, y_names = map(to_names, resolve_endpoints(diagram, x, y, ("x", "y")))
    given_names = to_names(validate_separation_query(diagram, x_names, y_names, given)[2])
    return Paths(x=x_names, y=y_names, given=given_names, kind=kind, _graph=diagram.graph)


def find_open_path(graph: Graph, x: NodeSet, y: NodeSet, given: NodeSet = 0, cut: NodeSet = 0) -> Path | None:
    """Return one shortest open path, or None. The arguments are those of `is_d_connected`."""
    steps = find_shortest_open_path(graph, x, y, given, cut)
    return None if steps is None else build_path(graph, steps, given)


def build_path(graph: Graph, steps: Sequence[PathStep], given: NodeSet) -> Path:
    names = graph.names
    colliders, blocked_by, closed, opened_by = [], [], [], 0
    for (edge_in, node), (edge_out, _) in pairwise(steps[1:]):
        is_given = given & 1 << node
        if edge_in != "<-" and edge_out != "->":
            colliders.append(names[node])
            openers = is_given or graph.descendants[node] & given
            opened_by |= openers
            if not openers:
                closed.append(names[node])
        elif is_given:
            blocked_by.append(names[node])
    return Path(
        nodes=tuple([names[node] for _, node in steps]),
        marks=tuple([edge_type for edge_type, _ in steps[1:]]),
        colliders=tuple(colliders),
        blocked_by=tuple(blocked_by),
        closed_colliders=tuple(closed),
        opened_by=graph.to_names(opened_by),
    )


class _OpenPathSearch(NamedTuple):
    """A depth-first search for open paths that takes only steps from which one can be finished.

    So at most O(n) searches run between two paths.
    """

    graph: Graph
    x: NodeSet
    y: NodeSet
    given: NodeSet
    given_ancestors: NodeSet
    edge_types: tuple[str, ...]

    def generate_paths(self, first_edge_types: tuple[str, ...]) -> Iterator[list[PathStep]]:
        for start in iter_members(self.x):
            path, visited = [("", start)], self.x
            pending = [self._prune_steps(self._list_steps(start, first_edge_types, visited), visited)]
            while pending:
                if not pending[-1]:
                    pending.pop()
                    visited ^= 1 << path.pop()[1]
                    continue
                edge_type, node = step = pending[-1].pop()
                if self.y >> node & 1:
                    yield [*path, step]
                    continue
                path.append(step)
                visited |= 1 << node
                steps = self._list_steps(node, self._get_exit_edge_types(edge_type, node), visited)
                pending.append(steps if len(steps) == 1 else self._prune_steps(steps, visited))

    def _get_exit_edge_types(self, edge_in: str, node: int) -> tuple[str, ...]:
        """Return the edges by which a path may leave the node and stay open."""
        passable, opened = not self.given >> node & 1, self.given_ancestors >> node & 1
        return tuple(kind for kind in self.edge_types if (opened if edge_in != "<-" and kind != "->" else passable))

    def _list_steps(self, node: int, edge_types: tuple[str, ...], visited: NodeSet) -> list[PathStep]:
        graph = self.graph
        adjacency = {"->": graph.children, "<-": graph.parents, "<->": graph.spouses}
        return [(kind, i) for kind in edge_types for i in iter_members(adjacency[kind][node] & ~visited)]

    def _prune_steps(self, steps: list[PathStep], visited: NodeSet) -> list[PathStep]:
        """Keep the steps that lead on to y, the nearest last."""
        graph, y, given, given_ancestors = self.graph, self.y, self.given, self.given_ancestors
        within = ~visited
        if self.edge_types == FORWARD_EDGE_TYPES:
            within &= find_reachable(graph.parents, y, within & ~given)
        viable_steps = [step for step in steps if y >> step[1] & 1]
        unresolved = {edge_type: 0 for edge_type, _ in steps}
        for edge_type, node in steps:
            unresolved[edge_type] |= 1 << node & ~y
        for at_head, at_tail in generate_frontiers(graph, y, given, within=within, given_ancestors=given_ancestors):
            for edge_type, nodes in unresolved.items():
                resolved = nodes & (at_tail & ~given | at_head & (~given if edge_type == "<-" else given_ancestors))
                unresolved[edge_type] ^= resolved
                viable_steps += [(edge_type, node) for node in iter_members(resolved)]
            if not any(unresolved.values()):
                break
        return viable_steps[::-1]
