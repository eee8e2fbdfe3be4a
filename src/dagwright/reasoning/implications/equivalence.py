"""Markov equivalence: the diagrams that imply the same conditional independencies."""

from collections import deque
from collections.abc import Iterator

from dagwright.diagram.edges import Edge, NodePair
from dagwright.diagram.graph import Graph, iter_members
from dagwright.diagram.model import Diagram, require_diagram
from dagwright.errors import NotSupportedError, format_list
from dagwright.reasoning.graph.listing import Listing
from dagwright.result import Result, result_dataclass


@result_dataclass
class EquivalenceClass(Result):
    compelled: tuple[NodePair, ...]
    """The arrows that point the same way in every equivalent diagram."""
    reversible: tuple[NodePair, ...]
    """The arrows, as drawn, that independencies could never orient."""


@result_dataclass
class EquivalentDiagrams(Listing[Diagram]):
    """The diagram itself comes first, then the others by the number of arrows reversed."""

    _diagram: Diagram

    def __iter__(self) -> Iterator[Diagram]:
        """Reverse one covered arrow at a time, which reaches the whole class (Chickering 1995)."""
        diagram, index = self._diagram, self._diagram.graph.index
        edges = [(index[a], index[b]) for a, b in equivalence_class(diagram).reversible]
        queue, seen = deque([0]), {0}
        while queue:
            reversal_mask = queue.popleft()  # bit k is set if arrow k is reversed
            reversed_edges = [edges[k] for k in iter_members(reversal_mask)]
            yield _reverse_edges(diagram, reversed_edges)
            parents = list(diagram.graph.parents)
            for tail, head in reversed_edges:
                parents[head] ^= 1 << tail
                parents[tail] ^= 1 << head
            for k, (tail, head) in enumerate(edges):
                if parents[head] == parents[tail] | 1 << tail and reversal_mask | 1 << k not in seen:
                    seen.add(reversal_mask | 1 << k)
                    queue.append(reversal_mask | 1 << k)


def equivalence_class(diagram: Diagram) -> EquivalenceClass:
    """Split the arrows into those that data could orient and the rest, in O(n) bitset operations.

    This is the labelling of Chickering (1995), with each node's parents taken at once.
    """
    graph = _require_fully_observed(diagram)
    compelled_parents = [0] * len(graph.names)
    for node, parents in enumerate(graph.parents):
        if parents:
            last = parents.bit_length() - 1
            unshielded = parents & ~graph.parents[last] & ~(1 << last)
            compelled_parents[node] = (
                parents if unshielded or compelled_parents[last] & ~parents else compelled_parents[last]
            )
    compelled = {(a, b) for a, b in diagram.edges if compelled_parents[graph.index[b]] >> graph.index[a] & 1}
    reversible = tuple(edge for edge in diagram.edges if edge not in compelled)
    return EquivalenceClass(compelled=tuple(edge for edge in diagram.edges if edge in compelled), reversible=reversible)


def equivalent_diagrams(diagram: Diagram) -> EquivalentDiagrams:
    """List the diagrams with the same nodes that imply exactly the same independencies."""
    _require_fully_observed(diagram)
    return EquivalentDiagrams(_diagram=diagram)


def _require_fully_observed(diagram: Diagram) -> Graph:
    unsupported_parts = [f"{node} [latent]" for node in require_diagram(diagram).latent]
    unsupported_parts += [f"{node} [selected]" for node in diagram.selected]
    unsupported_parts += [f"{a} <-> {b}" for a, b in diagram.bidirected]
    if unsupported_parts:
        raise NotSupportedError(
            f"Equivalence is not supported for this diagram, as it has {format_list(unsupported_parts, max_items=4)}. "
            "With unmeasured confounders or selection, the usual construction would claim that data "
            "orient arrows which they cannot. The implied independencies can still be listed."
        )
    return diagram.graph


def _reverse_edges(diagram: Diagram, index_pairs: list[tuple[int, int]]) -> Diagram:
    """Reverse the given edges. Their attributes, such as `why`, describe the old direction and are dropped."""
    edges, names = dict(diagram.links), diagram.graph.names
    for tail, head in index_pairs:
        del edges[Edge(names[tail], "->", names[head])]
        edges[Edge(names[head], "->", names[tail])] = {}
    return Diagram(diagram.attributes, edges)
