"""The single-edge changes that could invalidate an adjustment set."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dagwright.diagram.graph import Graph, NodeSet, find_reachable, gather_union, iter_members
from dagwright.reasoning.graph.query import GraphQuery, find_causal_nodes
from dagwright.reasoning.graph.search import find_d_connected

PerturbationKind = Literal["hidden cause", "arrow", "reversal"]


class EdgePerturbation(NamedTuple):
    """A new edge from `tail` to `head`. A reversal also removes the opposite arrow."""

    kind: PerturbationKind
    tail: int
    head: int


def generate_perturbations(query: GraphQuery, controls: NodeSet) -> Iterator[EdgePerturbation]:
    """Yield every change that invalidates `controls`, and a few that do not, without trying all pairs.

    A newly open path follows existing edges from the exposure to the new edge, and from there to the outcome, so two
    searches bound both of its endpoints. Changes at the exposure or outcome come first.
    """
    graph, endpoints = query.graph, query.intervened | query.outcome
    added_reachability = _OpenPathReachability(query, controls, cut=query.causal)
    # Reversing an arrow can make the first arrow of a causal path non-causal.
    reversed_reachability = _OpenPathReachability(query, controls, cut=0)
    interior = graph.all_nodes & ~endpoints
    for tails, heads in ((endpoints, endpoints), (endpoints, interior), (interior, endpoints), (interior, interior)):
        for tail in iter_members(tails):
            for head in iter_members(added_reachability.get_candidate_spouses(tail) & heads & ~graph.spouses[tail]):
                if (tail < head) if tails == heads else tails == endpoints:
                    yield EdgePerturbation("hidden cause", tail, head)
            addable = ~(graph.children[tail] | graph.ancestors[tail])
            for head in iter_members(added_reachability.get_candidate_children(tail) & heads & addable):
                yield EdgePerturbation("arrow", tail, head)
            for head in iter_members(reversed_reachability.get_candidate_children(tail) & heads & graph.parents[tail]):
                if not graph.descendants[head] & graph.parents[tail] & ~(1 << head):
                    yield EdgePerturbation("reversal", tail, head)


class _OpenPathReachability:
    """The nodes at which an open path from x or y can be extended by a tail, and by an arrowhead."""

    def __init__(self, query: GraphQuery, controls: NodeSet, cut: NodeSet) -> None:
        graph, x, y = query.graph, query.intervened, query.outcome
        self.given = given = controls | query.selected
        self.graph = graph
        self.x_tails, self.x_heads = self._find_extension_nodes(x, find_d_connected(graph, x, given, cut))
        self.y_tails, self.y_heads = self._find_extension_nodes(y, find_d_connected(graph, y, given | x) & ~x)
        self.given_ancestors = graph.get_ancestors(given)
        self.exposure_descendants = graph.get_descendants(x)
        self.forbidden = query.forbidden
        self.outcome_ancestors = graph.get_ancestors(y)
        self.potentially_forbidden = graph.get_descendants(self.exposure_descendants & self.given_ancestors & ~x)

    def _find_extension_nodes(self, start: NodeSet, reached: NodeSet) -> tuple[NodeSet, NodeSet]:
        graph, given = self.graph, self.given
        tails = start | reached & ~given
        arrowhead_nodes = gather_union(graph.children, tails) | gather_union(graph.spouses, start | reached)
        return tails, tails & graph.get_ancestors(start | given) | given & arrowhead_nodes

    def get_candidate_spouses(self, node: int) -> NodeSet:
        heads = self.y_heads if self.x_heads >> node & 1 else 0
        return (heads | (self.x_heads if self.y_heads >> node & 1 else 0)) & ~(1 << node)

    def get_candidate_children(self, node: int) -> NodeSet:
        rules = (
            (self.x_tails, self.y_heads),
            (self.y_tails, self.x_heads),
            # The arrow opens a collider at its tail.
            (self.x_tails & self.y_tails, self.given_ancestors),
            # A covariate becomes a mediator, or the descendant of one.
            (self.forbidden, self.given_ancestors),
            (self.exposure_descendants, self.given_ancestors & self.outcome_ancestors),
            (self.potentially_forbidden, self.outcome_ancestors),
        )
        heads = 0
        for tails, reached in rules:
            heads |= reached if tails >> node & 1 else 0
        return heads


def apply_perturbation(
    query: GraphQuery, controls: NodeSet, perturbation: EdgePerturbation
) -> tuple[GraphQuery, NodeSet]:
    """The same query and covariates in the changed diagram. Takes O(n + m) bitset operations."""
    kind, tail, head = perturbation
    base_graph = query.graph
    parents, children, spouses = list(base_graph.parents), list(base_graph.children), list(base_graph.spouses)
    if kind == "hidden cause":
        spouses[tail] |= 1 << head
        spouses[head] |= 1 << tail
        graph = Graph(base_graph.names, parents, children, spouses)
        # These depend on the arrows alone, and cost more than the searches that use them.
        vars(graph).update(
            ancestors=base_graph.ancestors,
            descendants=base_graph.descendants,
            ancestor_children=base_graph.ancestor_children,
        )
        return query._replace(graph=graph), controls
    parents[tail] &= ~(1 << head)
    children[head] &= ~(1 << tail)
    parents[head] |= 1 << tail
    children[tail] |= 1 << head
    graph = Graph(base_graph.names, parents, children, spouses)
    if head < tail:
        graph = _reorder_topologically(graph, last=find_reachable(children, 1 << head))
    x, y, holding, latent, selected, controls = (
        graph.to_bitset(base_graph.to_names(nodes))
        for nodes in (query.exposure, query.outcome, query.holding, query.latent, query.selected, controls)
    )
    causal = find_causal_nodes(graph, x | holding, y)
    forbidden = graph.get_descendants(causal)
    return GraphQuery(graph, x, y, holding, latent, selected, x | holding, causal, forbidden), controls


def _reorder_topologically(graph: Graph, last: NodeSet) -> Graph:
    """Renumber a graph whose only backward arrow leads into `last`, which has no arrow out."""
    order = [*iter_members(graph.all_nodes & ~last), *iter_members(last)]
    bits = {node: 1 << index for index, node in enumerate(order)}
    tables = (graph.parents, graph.children, graph.spouses)
    reordered_tables = ([gather_union(bits, table[node]) for node in order] for table in tables)
    return Graph([graph.names[node] for node in order], *reordered_tables)
