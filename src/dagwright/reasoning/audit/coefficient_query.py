"""One regression coefficient as an adjustment query.

In a regression of y on x and covariates, let C be the nodes after x on directed paths to y that avoid the covariates.
The coefficient is causal exactly when the covariates contain no member or descendant of C, and separate x from y once
the edges from x into C are removed. This is the adjustment criterion, with the mediators in the model always
conditioned on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dagwright.diagram.graph import Graph, NodeSet, iter_members
from dagwright.reasoning.adjustment.criterion import is_valid_adjustment
from dagwright.reasoning.adjustment.selection import is_odds_ratio_causal
from dagwright.reasoning.audit.node_map import FormulaNodeMap
from dagwright.reasoning.graph.query import GraphQuery, find_causal_nodes
from dagwright.reasoning.graph.search import find_d_connected, is_d_connected


@dataclass(frozen=True, eq=False)
class CoefficientQuery:
    graph: Graph
    exposure: NodeSet
    outcome: NodeSet
    covariates: NodeSet
    """The other nodes in the model, and the proxy nodes of those that it includes only in part."""
    unavailable: NodeSet
    selected: NodeSet
    is_logit: bool

    @cached_property
    def mediators(self) -> NodeSet:
        return find_causal_nodes(self.graph, self.exposure, self.outcome) & ~self.outcome

    @property
    def given(self) -> NodeSet:
        return self.covariates | self.selected

    @cached_property
    def fitted_query(self) -> GraphQuery:
        return self.build_graph_query(self.covariates & self.mediators)

    def build_graph_query(self, fixed_mediators: NodeSet) -> GraphQuery:
        """Build the query that conditions on no mediators but `fixed_mediators` and the selected ones."""
        fixed = fixed_mediators | self.selected
        causal = find_causal_nodes(self.graph, self.exposure, self.outcome, fixed)
        return GraphQuery(
            graph=self.graph,
            exposure=self.exposure,
            outcome=self.outcome,
            holding=0,
            latent=self.unavailable | self.mediators,
            selected=fixed,
            intervened=self.exposure,
            causal=causal,
            forbidden=self.graph.get_descendants(causal),
        )

    @cached_property
    def is_causal(self) -> bool:
        return is_valid_adjustment(self.fitted_query, self.covariates)

    @cached_property
    def has_causal_odds_ratio(self) -> bool:
        """Whether the only bias is from outcome-dependent sampling, which leaves the odds ratio unbiased."""
        return not self.is_causal and is_odds_ratio_causal(self.fitted_query, self.covariates)

    @cached_property
    def is_backdoor_valid(self) -> bool:
        """Pearl's back-door criterion, for x and the mediators in the model taken together."""
        intervened = self.exposure | self.given & self.mediators
        controls = self.given & ~intervened
        return not controls & self.graph.get_descendants(intervened) and not is_d_connected(
            self.graph, intervened, self.outcome, controls, self.graph.all_nodes
        )


@dataclass(frozen=True, eq=False)
class InstrumentedQuery(CoefficientQuery):
    """A coefficient of two-stage least squares. An exogenous regressor is its own instrument.

    The coefficient is causal when no covariate descends from a node on a causal path, the instruments are separated
    from the outcome once the first edge of each causal path is removed, and they are connected to each instrumented
    node (Henckel, Buttenschoen and Maathuis 2024).
    """

    endogenous: NodeSet
    instruments: NodeSet

    @property
    def treatments(self) -> NodeSet:
        return self.endogenous | self.exposure

    @property
    def controls(self) -> NodeSet:
        return self.given & ~self.treatments

    @cached_property
    def exclusion_query(self) -> GraphQuery:
        """The separation of the instruments from the outcome, in the graph without the treatments' effects."""
        graph, treatments = self.graph, self.treatments
        causal = find_causal_nodes(graph, treatments, self.outcome, self.controls)
        parents = [nodes & ~treatments if causal >> i & 1 else nodes for i, nodes in enumerate(graph.parents)]
        children = [nodes & ~causal if treatments >> i & 1 else nodes for i, nodes in enumerate(graph.children)]
        sources = self.instruments | self.exposure & ~self.endogenous
        return GraphQuery(
            graph=Graph(graph.names, parents, children, graph.spouses),
            exposure=sources,
            outcome=self.outcome,
            holding=0,
            latent=self.unavailable | treatments,
            selected=self.selected,
            intervened=sources,
            causal=0,
            forbidden=graph.get_descendants(causal),
        )

    @cached_property
    def has_relevant_instruments(self) -> bool:
        controls = self.given & ~self.endogenous | self.exposure & ~self.endogenous
        return not self.endogenous & ~find_d_connected(self.graph, self.instruments, controls)

    @cached_property
    def is_causal(self) -> bool:
        query = self.exclusion_query
        is_excluded = not is_d_connected(query.graph, query.exposure, query.outcome, self.controls)
        return is_excluded and not self.controls & query.forbidden and self.has_relevant_instruments

    @cached_property
    def has_causal_odds_ratio(self) -> bool:
        return False

    @cached_property
    def is_backdoor_valid(self) -> bool:
        return False


def generate_coefficient_queries(node_map: FormulaNodeMap, is_logit: bool) -> Iterator[tuple[str, CoefficientQuery]]:
    """Yield each node of the model with its `CoefficientQuery`.

    A proper subset of a node's columns blocks no path but can open one, just as a child of the node would. So such a
    child, of the same name, is added as a proxy node. A restriction that fixes no node becomes a selected child too.
    """
    diagram = node_map.diagram
    partial_nodes = sorted(node_map.missing_columns.keys() - set(node_map.endogenous_nodes))
    added_nodes = [(node, diagram.to_bitset(node)) for node in partial_nodes]
    added_nodes += [
        (f"restriction({', '.join(nodes)})", diagram.to_bitset(nodes)) for nodes in node_map.restricted_nodes
    ]
    graph = _add_child_nodes(diagram.graph, added_nodes)
    proxy_nodes = {node: 1 << index for index, node in enumerate(partial_nodes, len(diagram.nodes))}
    restrictions = graph.all_nodes & ~diagram.graph.all_nodes & ~sum(proxy_nodes.values())
    bit_by_node = {node: proxy_nodes.get(node) or diagram.to_bitset(node) for node in node_map.variables_by_node}
    endogenous, instruments = map(diagram.to_bitset, (node_map.endogenous_nodes, node_map.instrument_nodes))
    model_nodes, outcome = sum(bit_by_node.values()), diagram.to_bitset(node_map.outcome)
    selected = diagram.to_bitset((*diagram.selected, *node_map.fixed_nodes, *node_map.censoring_nodes)) | restrictions
    for node, bit in bit_by_node.items():
        exposure, covariates = diagram.to_bitset(node), model_nodes & ~bit
        arguments = (graph, exposure, outcome, covariates, diagram.latent_set | bit, selected, is_logit)
        # Instrumenting leaves the coefficient of a regressor that is independent of the instrumented ones unchanged.
        if instruments and (
            exposure & endogenous
            or is_d_connected(graph, exposure, endogenous | instruments, covariates & ~endogenous | selected)
        ):
            yield node, InstrumentedQuery(*arguments, endogenous, instruments)
        else:
            yield node, replace(CoefficientQuery(*arguments), covariates=covariates & ~endogenous)


def _add_child_nodes(graph: Graph, parents_by_name: Sequence[tuple[str, NodeSet]]) -> Graph:
    if not parents_by_name:
        return graph
    children = [*graph.children, *(0 for _ in parents_by_name)]
    for index, (_, parents) in enumerate(parents_by_name, len(graph.names)):
        for parent in iter_members(parents):
            children[parent] |= 1 << index
    names, parent_sets = zip(*parents_by_name, strict=True)
    return Graph([*graph.names, *names], [*graph.parents, *parent_sets], children, [*graph.spouses, *[0] * len(names)])
