"""Listings of the sets that separate x from y. The arguments are those of `search.py`."""

from collections.abc import Iterator

from dagwright.diagram.graph import Graph, NodeSet, iter_members
from dagwright.reasoning.graph.moral import MoralGraph
from dagwright.reasoning.graph.search import find_nearest_separator


def generate_minimal_separators(
    graph: Graph, x: NodeSet, y: NodeSet, allowed: NodeSet, given: NodeSet = 0, cut: NodeSet = 0
) -> Iterator[NodeSet]:
    """Yield each minimal separator once, starting nearest to x (Takata 2010).

    From one separator, each next is found by moving one of its nodes to x's side, while those tried before must stay in
    it. At most O(n^2) searches run between two results.
    """
    moral = MoralGraph(graph, graph.get_ancestors(x | y | given), x, cut)
    allowed &= moral.within & ~(x | y | given)
    blockers = allowed | given
    nearest = moral.find_reachable_local(x, blockers)
    if nearest & y:
        return
    pending, y_boundary = [(nearest, 0, 0)], None
    while pending:
        boundary, moved, fixed = pending.pop()
        if moved:
            boundary = (boundary | moral.find_reachable_local(moved, blockers)) ^ moved
        boundary &= allowed
        separator = boundary and moral.find_reachable(y, boundary | given) & boundary
        if fixed & ~separator:
            continue
        yield separator
        y_boundary = y_boundary or moral.find_reachable_local(y, blockers)
        movable = separator & ~(fixed | y_boundary)
        for node in iter_members(movable):
            movable ^= 1 << node
            pending.append((separator, 1 << node, fixed | movable))


def generate_all_separators(
    graph: Graph, x: NodeSet, y: NodeSet, allowed: NodeSet, given: NodeSet = 0, cut: NodeSet = 0
) -> Iterator[NodeSet]:
    """Yield each separator once, with O(n) searches between two results.

    Each node is excluded, then included, and a branch with no separator is pruned at once (van der Zander, Liskiewicz
    and Textor 2019).
    """
    pending = [(0, allowed & ~(x | y | given))]
    while pending:
        included, undecided = pending.pop()
        if find_nearest_separator(graph, x, y, undecided, given | included, cut) is None:
            continue
        if undecided:
            last_node = 1 << undecided.bit_length() - 1
            pending += [(included | last_node, undecided ^ last_node), (included, undecided ^ last_node)]
        else:
            yield included


SEPARATOR_GENERATORS = {"minimal": generate_minimal_separators, "all": generate_all_separators}
