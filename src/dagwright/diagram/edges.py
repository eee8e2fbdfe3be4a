"""Edge normalization and topological sorting."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from types import MappingProxyType
from typing import NamedTuple

from dagwright.diagram.attributes import Attributes, normalize_edge_attribute
from dagwright.errors import DiagramError

NodePair = tuple[str, str]

_EMPTY_ATTRIBUTES: Attributes = MappingProxyType({})


class Edge(NamedTuple):
    """An arrow `->`, or an unmeasured confounder `<->` with its endpoints in sorted order."""

    tail: str
    mark: str
    head: str
    lag: int = 0


def make_edge(tail: str, edge_type: str, head: str, lag: int = 0) -> Edge:
    """Return the edge in normalized form. A lagged `<->` keeps its order: `tail` is earlier."""
    if tail == head and not lag:
        raise (_build_cycle_error([tail, head]) if edge_type == "->" else _build_self_loop_error(tail))
    if edge_type == "<->" and head < tail and not lag:
        return Edge(head, edge_type, tail)
    return Edge(tail, edge_type, head, lag)


def insert_edge(
    edges: dict[Edge, dict[str, str]], tail: str, edge_type: str, head: str, attributes: Attributes
) -> None:
    """Add an edge whose lag, if it has one, is among its attributes. A duplicate's attributes are merged."""
    values = dict(normalize_edge_attribute(*item) for item in attributes.items())
    edges.setdefault(make_edge(tail, edge_type, head, int(values.pop("lag", 0))), {}).update(values)


def normalize_edges(edges: Mapping[Edge, Attributes], names: Mapping[str, str]) -> dict[Edge, Attributes]:
    """Normalize and sort the edges. A `lag` attribute moves into its edge."""
    has_renamed_nodes = any(attributes != name for attributes, name in names.items())
    normalized: dict[Edge, Attributes] = {}
    for edge, attributes in edges.items():
        tail, edge_type, head, lag = edge
        if not (attributes or lag or has_renamed_nodes) and edge_type == "->" and tail != head:
            normalized.setdefault(edge, _EMPTY_ATTRIBUTES)
            continue
        if edge_type not in ("->", "<->"):
            raise DiagramError(f"An edge is '->' or '<->', not {edge_type!r}.")
        values = dict(normalize_edge_attribute(*item) for item in [("lag", str(lag)), *attributes.items()])
        edge = make_edge(names[tail], edge_type, names[head], int(values.pop("lag")))
        normalized[edge] = MappingProxyType({**normalized.get(edge, _EMPTY_ATTRIBUTES), **values})
    return {edge: normalized[edge] for edge in sorted(normalized)}


class CyclicDiagramError(DiagramError):
    edges: tuple[Edge, ...] = ()


def sort_topologically(nodes: Sequence[str], edges: Iterable[NodePair]) -> tuple[str, ...]:
    """Sort the nodes topologically, ties by name, or raise an error that lists a cycle."""
    children: dict[str, list[str]] = {node: [] for node in nodes}
    pending_parents: dict[str, set[str]] = {node: set() for node in nodes}
    for tail, head in edges:
        children[tail].append(head)
        pending_parents[head].add(tail)
    ready, order = [node for node in nodes if not pending_parents[node]], []
    while ready:
        order.append(node := heapq.heappop(ready))
        for child in children[node]:
            pending_parents[child].remove(node)
            if not pending_parents[child]:
                heapq.heappush(ready, child)
    if len(order) == len(nodes):
        return tuple(order)
    node, visited = next(node for node in nodes if pending_parents[node]), dict[str, int]()
    while node not in visited:
        visited[node] = len(visited)
        node = min(pending_parents[node])
    raise _build_cycle_error([node, *reversed(list(visited)[visited[node] :])])


def _build_cycle_error(cycle: Sequence[str]) -> DiagramError:
    first = cycle[0]
    error = CyclicDiagramError(
        f"The diagram has a cycle: {' -> '.join(cycle)}. Nothing can cause itself. If the "
        f"influence runs both ways, split the variable by time ({first}_before, {first}_after) "
        "or mark the slower arrow [lag=1]."
    )
    error.edges = tuple(Edge(tail, "->", head) for tail, head in pairwise(cycle))
    return error


def _build_self_loop_error(node: str) -> DiagramError:
    return DiagramError(
        f"{node} <-> {node} is a cycle: it joins a variable to itself. Remove it; every variable "
        "is assumed to have unmeasured causes of its own."
    )
