"""Alternative DAGs: naming them, grouping those that uncertain edges imply, and finding a common adjustment set.

Removing an edge never invalidates an adjustment set or an identified effect. So a result that holds with all k
uncertain edges holds in each of the 2^k alternatives, and one that fails with none of them fails in each.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from dagwright.diagram.edges import Edge
from dagwright.diagram.io import read_diagram
from dagwright.diagram.model import Diagram, require_diagram
from dagwright.errors import DiagramError
from dagwright.files import FilePath
from dagwright.reasoning.adjustment.criterion import build_separator_args
from dagwright.reasoning.graph.query import GraphQuery
from dagwright.reasoning.graph.search import find_minimal_separator

MAX_GROUP_COUNT = 12
MAX_SEARCH_STEPS = 2_000

Diagrams = Diagram | FilePath | Iterable[Diagram | FilePath] | Mapping[str, Diagram | FilePath]


def is_single_diagram(diagrams: Diagrams) -> bool:
    return isinstance(diagrams, str) or not isinstance(diagrams, Iterable)


def load_named_diagrams(diagrams: Diagrams) -> dict[str, Diagram]:
    """Name each diagram by its mapping key, its file name or its 1-based index in the list."""
    if isinstance(diagrams, Mapping):
        sources_by_name = {str(name): source for name, source in diagrams.items()}
    else:
        sources: list[Any] = [diagrams] if is_single_diagram(diagrams) else list(diagrams)  # type: ignore[arg-type]
        names = [
            Path(source).stem if isinstance(source, str | PathLike) else f"diagram {number}"
            for number, source in enumerate(sources, 1)
        ]
        if len(set(names)) < len(names):
            names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
        sources_by_name = dict(zip(names, sources, strict=True))
    if not sources_by_name:
        raise DiagramError("Give at least one diagram.")
    return {
        name: read_diagram(source) if isinstance(source, str | PathLike) else require_diagram(source)
        for name, source in sources_by_name.items()
    }


def get_uncertain_edges(diagram: Diagram) -> list[Edge]:
    flags = {edge: attributes.get("uncertain", "0") for edge, attributes in diagram.links.items()}
    return [edge for edge, flag in flags.items() if flag.casefold() not in ("0", "false", "no")]


def remove_edges(diagram: Diagram, edges: Iterable[Edge]) -> Diagram:
    removed = set(edges)
    remaining_edges = {edge: attributes for edge, attributes in diagram.links.items() if edge not in removed}
    return Diagram(diagram.attributes, remaining_edges) if removed else diagram


class DiagramGroup(NamedTuple):
    """The alternative DAGs with the `present` edges and without the `absent` ones; other edges may vary."""

    present: tuple[Edge, ...]
    absent: tuple[Edge, ...]


def group_by_result(
    diagram: Diagram, build_predicate: Callable[[Diagram], Callable[[Diagram], bool]]
) -> list[DiagramGroup] | None:
    """Partition the alternative DAGs into groups with one result, or return None above `MAX_GROUP_COUNT`.

    `build_predicate(maximal_diagram)` returns a predicate on subgraphs. It must be monotone: true for every diagram
    between one that satisfies it and `maximal_diagram`. So bisection finds a splitting edge in O(log k) tests.
    """
    edges = get_uncertain_edges(diagram)
    pending, groups = [DiagramGroup((), ())], list[DiagramGroup]()
    while pending:
        if len(pending) + len(groups) > MAX_GROUP_COUNT:
            return None
        present, absent = group = pending.pop()
        undecided = [edge for edge in edges if edge not in present and edge not in absent]
        maximal_diagram = remove_edges(diagram, absent)
        edge = _find_splitting_edge(maximal_diagram, undecided, build_predicate(maximal_diagram)) if undecided else None
        if edge is None:
            groups.append(group)
        else:
            pending += [DiagramGroup(present, (*absent, edge)), DiagramGroup((*present, edge), absent)]
    return groups


def _find_splitting_edge(diagram: Diagram, edges: list[Edge], predicate: Callable[[Diagram], bool]) -> Edge | None:
    """Return the last edge of the shortest prefix of `edges` that gives the result of `diagram`."""
    edge_count = bisect_left(range(len(edges)), True, key=lambda n: predicate(remove_edges(diagram, edges[n:])))
    return edges[edge_count - 1] if edge_count else None


class CommonControls(NamedTuple):
    controls: tuple[str, ...] | None
    is_truncated: bool = False
    """Whether the search reached its step limit, so that a set may still exist."""


def find_common_controls(queries: Sequence[GraphQuery]) -> CommonControls:
    """Find an adjustment set that is valid in every diagram, and from which no single node can be removed.

    A node that one diagram requires can open a path in another, so the search branches on including or excluding a
    required node, and prunes a branch once any diagram has no valid set in it.
    """
    if any(query.selected & query.forbidden for query in queries):
        return CommonControls(None)
    allowed_names = frozenset.intersection(*(frozenset(q.graph.to_names(q.allowed)) for q in queries))
    stack = [(frozenset[str](), allowed_names)]
    for _ in range(MAX_SEARCH_STEPS + len(allowed_names)):
        if not stack:
            return CommonControls(None)
        included, allowed = stack.pop()
        required = _find_required_nodes(queries, included, allowed)
        if required == set():
            return CommonControls(_prune_controls(queries, included))
        if required:
            node = min(required)
            stack += [(included, allowed - {node}), (included | {node}, allowed)]
    return CommonControls(None, is_truncated=bool(stack))


def _find_required_nodes(
    queries: Sequence[GraphQuery], included: frozenset[str], allowed: frozenset[str]
) -> set[str] | None:
    """Return the nodes that make `included` valid in each diagram, or None if that is impossible in one."""
    required: set[str] = set()
    for query in queries:
        graph = query.graph
        separator = find_minimal_separator(
            *build_separator_args(query, graph.to_bitset(allowed), graph.to_bitset(included))
        )
        if separator is None:
            return None
        required.update(graph.to_names(separator))
    return required


def _prune_controls(queries: Sequence[GraphQuery], included: frozenset[str]) -> tuple[str, ...]:
    size = None
    while size != len(included):
        size = len(included)
        for node in sorted(included):
            if _find_required_nodes(queries, included - {node}, frozenset()) is not None:
                included -= {node}
    return tuple(sorted(included))
