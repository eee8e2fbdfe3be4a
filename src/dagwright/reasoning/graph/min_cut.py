"""The smallest or cheapest separator, as a minimum cut of the moral graph."""

from collections.abc import Mapping
from itertools import pairwise

from dagwright.diagram.graph import Graph, NodeSet, gather_union
from dagwright.reasoning.graph.moral import MoralGraph


def find_min_cost_separator(
    graph: Graph,
    x: NodeSet,
    y: NodeSet,
    allowed: NodeSet,
    given: NodeSet = 0,
    cut: NodeSet = 0,
    costs: Mapping[int, int] | None = None,
) -> NodeSet | None:
    """Return the separator of least total cost that lies nearest to y, or None if there is none.

    Costs are positive, and 1 unless given; the other arguments are those of `search.py`. Acid and de Campos (1996)
    reduce this to a maximum flow, which takes polynomial time.
    """
    moral = MoralGraph(graph, graph.get_ancestors(x | y | given), x, cut)
    allowed &= ~(x | y | given)
    y_boundary = moral.find_reachable_local(y, allowed | given)
    if y_boundary & x:
        return None
    # Every separator lies between the minimal one nearest to y and that nearest to x.
    source = y_boundary & allowed
    if source:
        source &= moral.find_reachable(x, source | given)
    if not costs and source.bit_count() <= 1:
        return source
    sink = moral.find_reachable_local(x, allowed | given) & allowed
    required = source & sink
    if required == source:
        return required
    inner_nodes = moral.within & ~(x | given | required | y_boundary & ~source)
    network = _FlowNetwork(moral, inner_nodes, allowed, costs or {})
    return required | network.find_minimum_cut(source ^ required, sink & inner_nodes)


class _FlowNetwork(dict[int, NodeSet]):
    """Dinic's maximum flow. Node v is split into an entry vertex v and an exit v + n, with its cost as capacity.

    It maps each vertex to its successors in the residual graph, computed on first access.
    """

    def __init__(self, moral: MoralGraph, inner_nodes: NodeSet, allowed: NodeSet, costs: Mapping[int, int]) -> None:
        self.moral_graph, self.inner_nodes, self.allowed, self.costs = moral, inner_nodes, allowed, costs
        self.node_count = len(moral.graph.names)
        self.residual_capacity: dict[tuple[int, int], int] = {}  # an absent arc has infinite capacity

    def __missing__(self, vertex: int) -> NodeSet:
        if vertex >= self.node_count:
            node = 1 << vertex - self.node_count
            self[vertex] = self.moral_graph.get_neighborhood(node) & self.inner_nodes ^ node
        else:
            self[vertex] = 1 << vertex + self.node_count
            if self.allowed >> vertex & 1:
                self.residual_capacity[vertex, vertex + self.node_count] = self.costs.get(vertex, 1)
        return self[vertex]

    def find_minimum_cut(self, source: NodeSet, sink: NodeSet) -> NodeSet:
        exits = sink << self.node_count
        while True:
            levels, reached = [source], source
            while levels[-1] and not levels[-1] & exits:
                levels.append(gather_union(self, levels[-1]) & ~reached)
                reached |= levels[-1]
            if not levels[-1]:
                return reached & ~(reached >> self.node_count) & (1 << self.node_count) - 1
            levels[-1] &= exits
            self._push_blocking_flow(levels)

    def _push_blocking_flow(self, levels: list[NodeSet]) -> None:
        """Augment along shortest paths until none is left, removing dead ends from `levels`."""
        path: list[int] = []
        while levels[0]:
            if len(path) == len(levels):
                self._augment_path(path)
                path.clear()
            elif successors := levels[len(path)] & (self[path[-1]] if path else -1):
                path.append(successors.bit_length() - 1)
            else:
                dead_end = path.pop()
                levels[len(path)] ^= 1 << dead_end

    def _augment_path(self, path: list[int]) -> None:
        capacities = self.residual_capacity
        flow = min(capacities[arc] for arc in pairwise(path) if arc in capacities)
        for tail, head in pairwise(path):
            if (tail, head) in capacities:
                capacities[tail, head] -= flow
                if not capacities[tail, head]:
                    self[tail] ^= 1 << head
            if (head, tail) in capacities or not self[head] >> tail & 1:
                capacities[head, tail] = capacities.get((head, tail), 0) + flow
                self[head] |= 1 << tail
