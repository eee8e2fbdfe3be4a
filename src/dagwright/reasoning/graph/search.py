"""The search primitives of every criterion, on bitsets. Each takes O(n) bitset operations.

`x`, `y` and `given` must be disjoint. Paths touch `x` only at their start. The arrows from `x` into `cut` are ignored,
at no cost: `cut=graph.all_nodes` leaves the back-door paths. To remove other edges, search
`graph.remove_edges(into=..., out_of=...)`.

These functions ignore the latent and selected roles: pass the selected nodes in `given`.
"""

from collections.abc import Iterator

from dagwright.diagram.graph import Graph, NodeSet, gather_union
from dagwright.reasoning.graph.moral import MoralGraph

PathStep = tuple[str, int]
"""An edge, as "->", "<-" or "<->", and the node that it leads to."""


def is_d_connected(graph: Graph, x: NodeSet, y: NodeSet, given: NodeSet = 0, cut: NodeSet = 0) -> bool:
    """Return whether an open path joins x and y."""
    # The search is fastest towards ancestors, so it starts from the topologically later end.
    start, end = (y, x) if y > x else (x, y)
    get_ancestors = graph.get_ancestors
    start_ancestors, end_ancestors, given_ancestors = get_ancestors(start), get_ancestors(end), get_ancestors(given)
    if not cut and start_ancestors & end_ancestors & ~given_ancestors:
        return True  # no given node descends from this common ancestor
    both_reach_given = start_ancestors & given_ancestors and end_ancestors & given_ancestors
    if not (start_ancestors & end_ancestors or both_reach_given) and not graph.confounded_nodes:
        return False  # one end shares no ancestor with the other, nor with a given node
    blockers = end_ancestors & (given | start)
    targets = end | end_ancestors & ~get_ancestors(blockers) if blockers else end_ancestors
    moral = MoralGraph(graph, start_ancestors | end_ancestors | given_ancestors, x, cut)
    return moral.find_reachable(start, given, targets) & targets != 0


def find_d_connected(graph: Graph, x: NodeSet, given: NodeSet = 0, cut: NodeSet = 0, within: NodeSet = -1) -> NodeSet:
    """Return every node that an open path joins to x. A given node counts as a path's end."""
    reached = 0
    for at_head, at_tail in generate_frontiers(graph, x, given, cut, within):
        reached |= at_head | at_tail
    return reached


def find_shortest_open_path(
    graph: Graph, x: NodeSet, y: NodeSet, given: NodeSet = 0, cut: NodeSet = 0
) -> list[PathStep] | None:
    """Return the steps of one shortest open path. The first has no edge, only a node of x."""
    frontiers = []
    for frontier in generate_frontiers(graph, x, given, cut, within=graph.get_ancestors(x | y | given)):
        frontiers.append(frontier)
        if (frontier[0] | frontier[1]) & y:
            break
    else:
        return None
    given_ancestors = graph.get_ancestors(given)
    at_head, at_tail = frontiers.pop()
    node = _get_lowest_node((at_head | at_tail) & y)
    by_head = bool(at_head >> node & 1)
    steps = []
    while frontiers:
        at_head, at_tail = frontiers.pop()
        at_colliders = at_head & given_ancestors
        options = [("<-", graph.children[node])]
        if by_head:
            options = [("->", graph.parents[node] & ~given), ("<->", graph.spouses[node])]
        edge_type, predecessors, by_head = next(
            (edge_type, neighbors & arrived, head)
            for edge_type, neighbors in options
            for arrived, head in ((at_tail & ~given, False), (at_head if edge_type == "->" else at_colliders, True))
            if neighbors & arrived
        )
        steps.append((edge_type, node))
        node = _get_lowest_node(predecessors)
    if not by_head:
        edge_type, start = "<-", graph.children[node] & x
    elif graph.parents[node] & x and not cut >> node & 1:
        edge_type, start = "->", graph.parents[node] & x
    else:
        edge_type, start = "<->", graph.spouses[node] & x
    return [("", _get_lowest_node(start)), (edge_type, node), *reversed(steps)]


def find_nearest_separator(
    graph: Graph, x: NodeSet, y: NodeSet, allowed: NodeSet, given: NodeSet = 0, cut: NodeSet = 0
) -> NodeSet | None:
    """Return the first allowed node on every path from x, or None if no allowed set separates.

    Together with `given` they separate x from y, though some may be redundant. They are all ancestors of x, y or
    `given` (van der Zander, Liskiewicz and Textor 2019).
    """
    allowed &= ~(x | y | given)
    moral = MoralGraph(graph, graph.get_ancestors(x | y | given), x, cut)
    reached = moral.find_reachable_local(x, allowed | given)
    return None if reached & y else reached & allowed


def find_minimal_separator(
    graph: Graph, x: NodeSet, y: NodeSet, allowed: NodeSet, given: NodeSet = 0, cut: NodeSet = 0
) -> NodeSet | None:
    """Return the minimal allowed set nearest to x that, with `given`, separates x from y."""
    nearest = find_nearest_separator(graph, x, y, allowed, given, cut)
    if not nearest:
        return nearest
    moral = MoralGraph(graph, graph.get_ancestors(x | y | given), x, cut)
    return moral.find_reachable(y, nearest | given) & nearest


def generate_frontiers(
    graph: Graph,
    x: NodeSet,
    given: NodeSet = 0,
    cut: NodeSet = 0,
    within: NodeSet = -1,
    given_ancestors: NodeSet | None = None,
) -> Iterator[tuple[NodeSet, NodeSet]]:
    """Follow the open paths from x that stay `within`, breadth first (Shachter's Bayes ball, 1998).

    Frontier k contains the nodes first reached in k steps: at an arrowhead, and at a tail. Colliders are passed if they
    are in `given_ancestors`, by default the given nodes and their ancestors.
    """
    parents, children, spouses = graph.parents, graph.children, graph.spouses
    given_ancestors = graph.get_ancestors(given) if given_ancestors is None else given_ancestors
    new_heads = new_tails = within & ~x
    at_head = (gather_union(children, x) & ~cut | gather_union(spouses, x)) & new_heads
    at_tail = gather_union(parents, x) & new_tails
    while at_head or at_tail:
        yield at_head, at_tail
        new_heads ^= at_head
        new_tails ^= at_tail
        to_children = (at_head | at_tail) & ~given
        to_parents = at_tail & ~given | at_head & given_ancestors
        at_head = (gather_union(children, to_children) | gather_union(spouses, to_parents)) & new_heads
        at_tail = gather_union(parents, to_parents) & new_tails


def _get_lowest_node(nodes: NodeSet) -> int:
    return (nodes & -nodes).bit_length() - 1
