"""Reduce a set to a minimal subset that satisfies a predicate."""

from collections.abc import Callable

from dagwright.diagram.graph import NodeSet, iter_members


def find_minimal_subset(nodes: NodeSet, predicate: Callable[[NodeSet], bool]) -> NodeSet:
    """Return a subset that satisfies `predicate`, and from which no single member can be dropped.

    Whole halves are tried first, so keeping k of n takes about k log n tests. Lower indices are dropped first.
    """
    previous = None
    while nodes != previous:
        previous = nodes
        groups = [[1 << node for node in iter_members(nodes)]] if nodes else []
        while groups:
            group = groups.pop()
            if predicate(nodes - sum(group)):
                nodes -= sum(group)
            elif half := len(group) // 2:
                groups += group[half:], group[:half]
    return nodes
