"""Classify the edges on open causal paths and on open biasing paths, without listing paths.

Call a node *opened* if it is given or has a given descendant. Remove the arrows out of given nodes. A path then passes
an opened node in any direction, and once it follows an arrow into any other node it must follow arrows to its end. So
an open path is two disjoint paths in the graph of `_build_successors`, from the exposure and from the outcome, that
meet. By Menger's theorem, disjoint paths reach two nodes exactly when no single node dominates both. Textor and
Liskiewicz (2011) pose the problem.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dagwright.diagram.edges import Edge
from dagwright.diagram.graph import NodeSet, iter_members
from dagwright.diagram.model import Diagram, Names
from dagwright.reasoning.graph.query import GraphQuery, find_causal_nodes, require_disjoint, validate_query

_ROOT, _EXPOSURE, _OUTCOME = -1, -2, -3


class EdgeClassification(NamedTuple):
    """`biasing` is empty exactly when every open path is causal.

    An edge in `causal` is also in `biasing` where it lies on an open back-door path, or points into a collider of an
    open path.
    """

    causal: frozenset[Edge]
    biasing: frozenset[Edge]


class _Arc(NamedTuple):
    """An arrow, or half of a `<->`. All exposures count as the one node `_EXPOSURE`."""

    tail: int
    head: int
    edge: Edge


def classify_edges(
    diagram: Diagram,
    exposure: Names | None = None,
    outcome: Names | None = None,
    controls: Names | None = None,
    holding: Names | None = (),
) -> EdgeClassification:
    """Classify the edges, given the covariates (default: those marked), held and selected nodes.

    Takes two dominator searches, and one more for each mediator with a given descendant.
    """
    query = validate_query(diagram, exposure, outcome, holding)
    graph, x, y = query.graph, query.exposure, query.outcome
    adjusted = diagram.to_bitset(diagram.adjusted) & ~(x | y)
    covariates = adjusted if controls is None else diagram.to_bitset(controls)
    require_disjoint(graph, {"the exposure": x, "the outcome": y, "a covariate": covariates})
    given = covariates | query.holding | query.selected
    arcs, opened = _find_traversable_arcs(diagram, query, given)
    outcomes = list(iter_members(y))

    causal_nodes = {_EXPOSURE, *iter_members(find_causal_nodes(graph, x, y, excluded=given))}
    causal_arcs = [a for a in arcs if a.tail in causal_nodes and a.head in causal_nodes and a.head != _EXPOSURE]
    causal = {arc.edge for arc in causal_arcs}
    biasing = _find_open_path_edges(arcs, opened, outcomes) - causal
    biasing |= _find_open_path_edges([a for a in arcs if a.tail != _EXPOSURE], opened, outcomes)
    for collider in {a.head for a in causal_arcs if a.head in opened and a.edge not in biasing}:
        biasing |= _find_collider_edges(collider, arcs, opened, outcomes)
    return EdgeClassification(frozenset(causal), frozenset(biasing))


def _find_traversable_arcs(diagram: Diagram, query: GraphQuery, given: NodeSet) -> tuple[list[_Arc], set[int]]:
    """Return the arrows that an open path may use, and the opened nodes."""
    index, exposures = query.graph.index, set(iter_members(query.exposure))
    opened, blocked = set(iter_members(query.graph.get_ancestors(given))), set(iter_members(given))
    arcs = []
    for latent_node, edge in enumerate(diagram.links, len(index)):
        endpoints = index[edge.tail], index[edge.head]
        tail, head = (_EXPOSURE if end in exposures else end for end in endpoints)
        if tail != head and edge.mark == "<->":
            arcs += [_Arc(latent_node, tail, edge), _Arc(latent_node, head, edge)]
            if opened.intersection(endpoints):
                opened.add(latent_node)
        elif tail != head and tail not in blocked:
            arcs.append(_Arc(tail, head, edge))
    return arcs, opened - exposures


def _build_successors(arcs: Iterable[_Arc], opened: set[int], outcomes: list[int]) -> dict[int, list[int]]:
    """Return each node's successors: its parents, and those of its children that are opened."""
    successors = defaultdict(list, {_ROOT: [_EXPOSURE, _OUTCOME], _OUTCOME: outcomes})
    for tail, head, _ in arcs:
        successors[head].append(tail)
        if head in opened:
            successors[tail].append(head)
    return successors


def _find_open_path_edges(arcs: Sequence[_Arc], opened: set[int], outcomes: list[int]) -> set[Edge]:
    dominators, predecessors = _find_top_dominators(successors := _build_successors(arcs, opened, outcomes))
    # From these nodes, a path can be extended to meet one that has another top dominator.
    meeting_nodes = {node for node in dominators if any(dominators[node] != dominators[i] for i in successors[node])}
    stack = list(meeting_nodes - {_EXPOSURE})
    meeting_nodes = set(stack)
    while stack:
        for node in predecessors[stack.pop()]:
            if node not in meeting_nodes and node not in (_EXPOSURE, _ROOT):
                meeting_nodes.add(node)
                stack.append(node)
    return {
        edge
        for tail, head, edge in arcs
        if head in dominators
        and (dominators[tail] != dominators[head] or (head not in opened and tail in meeting_nodes))
    }


def _find_collider_edges(collider: int, arcs: Sequence[_Arc], opened: set[int], outcomes: list[int]) -> set[Edge]:
    other_arcs = (arc for arc in arcs if collider not in (arc.tail, arc.head))
    dominators, _ = _find_top_dominators(_build_successors(other_arcs, opened, [y for y in outcomes if y != collider]))
    incoming = [arc for arc in arcs if arc.head == collider and arc.tail in dominators]
    is_open = len({dominators[arc.tail] for arc in incoming}) > 1
    return {arc.edge for arc in incoming if is_open}


def _find_top_dominators(successors: dict[int, list[int]]) -> tuple[dict[int, int], dict[int, list[int]]]:
    """Return each reachable node's first dominator after the root, and the predecessor lists.

    Dominators are by the iteration of Cooper, Harvey and Kennedy (2001).
    """
    postorder_index: dict[int, int] = {}
    predecessors: dict[int, list[int]] = {_ROOT: []}
    stack = [(_ROOT, iter(successors[_ROOT]))]
    while stack:
        node, remaining = stack[-1]
        if (successor := next(remaining, None)) is None:
            postorder_index[stack.pop()[0]] = len(postorder_index)
            continue
        if successor not in predecessors:
            stack.append((successor, iter(successors[successor])))
        predecessors.setdefault(successor, []).append(node)

    order, dominator, has_converged = list(postorder_index)[-2::-1], {_ROOT: _ROOT}, False
    while not has_converged:
        has_converged = True
        for node in order:
            common, *others = (predecessor for predecessor in predecessors[node] if predecessor in dominator)
            for other in others:
                while common != other:
                    lower, common = sorted((common, other), key=postorder_index.__getitem__)
                    other = dominator[lower]
            has_converged &= dominator.get(node) == common
            dominator[node] = common

    top_dominators: dict[int, int] = {}
    for node in order:
        top_dominators[node] = top_dominators.get(dominator[node], node)
    return top_dominators, predecessors
