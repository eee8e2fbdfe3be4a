"""A diagram's arrows as bitsets, for searching.

A set of nodes is one Python integer, `NodeSet`, in which bit i represents node i. Union is `|`, intersection `&` and
difference `& ~`. Nodes are indexed in topological order, parents first.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

NodeSet = int


def iter_members(nodes: NodeSet) -> Iterator[int]:
    """Yield the indices of the nodes in a set, in topological order."""
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


def gather_union(table: Sequence[NodeSet] | Mapping[int, NodeSet], nodes: NodeSet) -> NodeSet:
    """Return the union of `table`'s entries over a set, such as all the parents of the set."""
    union = 0
    while nodes:
        highest = nodes.bit_length() - 1
        union |= table[highest]
        nodes ^= 1 << highest
    return union


def find_reachable(adjacency: Sequence[NodeSet], start: NodeSet, within: NodeSet = -1) -> NodeSet:
    """Return `start` and the nodes reachable from it by `adjacency`, visiting only nodes in `within`."""
    reached = frontier = start
    while frontier:
        frontier = gather_union(adjacency, frontier) & within & ~reached
        reached |= frontier
    return reached


@dataclass(frozen=True, eq=False)
class Graph:
    names: Sequence[str]
    parents: Sequence[NodeSet]
    children: Sequence[NodeSet]
    spouses: Sequence[NodeSet]
    """Neighbours by `<->`."""

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def bits(self) -> dict[str, NodeSet]:
        """Each node as a singleton bitset."""
        return {name: 1 << index for index, name in enumerate(self.names)}

    @cached_property
    def all_nodes(self) -> NodeSet:
        return (1 << len(self.names)) - 1

    @cached_property
    def ancestors(self) -> Sequence[NodeSet]:
        """Each node's ancestors, itself included."""
        return _compute_transitive_closure(self.parents, range(len(self.names)))

    @cached_property
    def descendants(self) -> Sequence[NodeSet]:
        """Each node's descendants, itself included."""
        return _compute_transitive_closure(self.children, reversed(range(len(self.names))))

    @cached_property
    def ancestor_children(self) -> Sequence[NodeSet]:
        """The children of each node and of its ancestors."""
        children_by_node: list[NodeSet] = []
        for parents, children in zip(self.parents, self.children, strict=True):
            children_by_node.append(children | gather_union(children_by_node, parents))
        return children_by_node

    @cached_property
    def confounded_nodes(self) -> NodeSet:
        """The nodes at either end of a `<->`."""
        return reduce(or_, self.spouses, 0)

    def get_ancestors(self, nodes: NodeSet) -> NodeSet:
        """Return the nodes and all their ancestors."""
        table, union = self.ancestors, 0
        while nodes:
            union |= table[nodes.bit_length() - 1]
            nodes &= ~union
        return union

    def get_descendants(self, nodes: NodeSet) -> NodeSet:
        """Return the nodes and all their descendants."""
        table, union = self.descendants, 0
        while nodes:
            union |= table[(nodes & -nodes).bit_length() - 1]
            nodes &= ~union
        return union

    def remove_edges(self, *, into: NodeSet = 0, out_of: NodeSet = 0) -> "Graph":
        """Return a copy with no arrowheads at `into` (`<->` too) and no arrows from `out_of`."""
        parents, children, spouses = list(self.parents), list(self.children), list(self.spouses)
        _remove_incident_edges(into, parents, children)
        _remove_incident_edges(into, spouses, spouses)
        _remove_incident_edges(out_of, children, parents)
        return Graph(self.names, parents, children, spouses)

    def to_bitset(self, names: Iterable[str]) -> NodeSet:
        bits, nodes = self.bits, 0
        for name in names:
            nodes |= bits[name]
        return nodes

    def to_names(self, nodes: NodeSet) -> tuple[str, ...]:
        names, members = self.names, []
        while nodes:
            highest = nodes.bit_length() - 1
            members.append(names[highest])
            nodes ^= 1 << highest
        members.sort()
        return tuple(members)


def _compute_transitive_closure(adjacency: Sequence[NodeSet], order: Iterable[int]) -> list[NodeSet]:
    reached = [0] * len(adjacency)
    for node in order:
        reached[node] = 1 << node | gather_union(reached, adjacency[node])
    return reached


def _remove_incident_edges(nodes: NodeSet, table: list[NodeSet], mirror: list[NodeSet]) -> None:
    for neighbor in iter_members(gather_union(table, nodes)):
        mirror[neighbor] &= ~nodes
    for node in iter_members(nodes):
        table[node] = 0
