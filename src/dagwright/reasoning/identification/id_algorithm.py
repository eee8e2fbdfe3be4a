"""The complete identification algorithm, on a graph whose unmeasured confounders are all `<->`.

Under an intervention, the outcome's remaining ancestors fall into districts: components connected by `<->`. The effect
is identified exactly when each district's distribution can be reached from that of the whole graph, alternately summing
out non-ancestors and splitting into districts (Tian and Pearl 2002; Shpitser and Pearl 2006). Deciding takes O(n³)
bitset operations at worst, and the formula has polynomial size because its parts are shared.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from dagwright.diagram.graph import Graph, NodeSet, find_reachable, gather_union, iter_members
from dagwright.reasoning.graph.search import is_d_connected
from dagwright.reasoning.identification.algebra import Factorization, Marginalizer
from dagwright.reasoning.identification.expression import (
    Expression,
    Probability,
    Ratio,
    build_probability,
    build_product,
    build_sum,
    get_factors,
)


class IdentificationQuery(NamedTuple):
    """P(outcome | do(intervened), given)."""

    graph: Graph
    intervened: NodeSet
    outcome: NodeSet
    given: NodeSet = 0


def find_hedge(query: IdentificationQuery) -> tuple[NodeSet, NodeSet] | None:
    """Return None if the effect is identified; else a district that cannot be split, and the intervened nodes in it."""
    graph, intervened, outcome, given = _apply_rule_two(query)
    relevant = graph.get_ancestors(outcome | given)
    for target in _generate_districts(graph, find_reachable(graph.parents, outcome | given, ~intervened)):
        *_, (_, smallest_district) = _generate_nested_districts(graph, relevant, target)
        if smallest_district != target:
            return smallest_district, smallest_district & intervened
    return None


def build_id_expression(query: IdentificationQuery) -> Expression:
    """Return the formula of an effect that has no hedge."""
    graph, intervened, outcome, given = _apply_rule_two(query)

    def is_independent(node: str, others: Collection[str], conditioned: Collection[str]) -> bool:
        return not is_d_connected(graph, *map(graph.to_bitset, ([node], others, conditioned)))

    marginalizer = Marginalizer(graph.index, is_independent)
    relevant = graph.get_ancestors(outcome | given)
    ancestors = find_reachable(graph.parents, outcome | given, ~intervened)
    observed: dict[NodeSet, Factorization] = {}
    factors: dict[str, Expression] = {}
    for target in _generate_districts(graph, ancestors):
        (_, district), *rounds = _generate_nested_districts(graph, relevant, target)
        if district not in observed:
            observed[district] = {
                graph.names[node]: build_chain_factor(graph, node, district) for node in iter_members(district)
            }
        factorization = observed[district]
        for dropped, district in rounds:
            summed = set(get_ordered_names(graph, dropped))
            names = get_ordered_names(graph, district)
            factorization = {name: marginalizer.build_conditional(factorization, summed, name) for name in names}
        factors |= factorization
    factorization = {name: factors[name] for name in get_ordered_names(graph, ancestors)}
    summed = set(get_ordered_names(graph, ancestors & ~(outcome | given)))
    expression = marginalizer.build_marginal(factorization, summed)
    if given:
        expression = _normalize_joint(expression, get_ordered_names(graph, outcome))
    # In the population the value is the same at any level of these, but in a sample it is not.
    extra_variables = get_ordered_names(graph, graph.to_bitset(expression.free) & ~(intervened | outcome | given))
    return build_sum(extra_variables, build_probability(extra_variables), expression)


def build_chain_factor(graph: Graph, node: int, within: NodeSet) -> Probability:
    """Return a node's probability given all earlier ones, without those of which it is independent.

    What remains is its district among the earlier nodes, with that district's parents.
    """
    district = find_reachable(graph.spouses, 1 << node, within & (1 << node) - 1)
    given = (district | gather_union(graph.parents, district)) & ~(1 << node)
    return Probability((graph.names[node],), get_ordered_names(graph, given))


def get_ordered_names(graph: Graph, nodes: NodeSet) -> tuple[str, ...]:
    return tuple(graph.names[node] for node in iter_members(nodes))


def _apply_rule_two(query: IdentificationQuery) -> IdentificationQuery:
    """Turn each given node that rule 2 allows into an intervened one (Shpitser and Pearl's IDC)."""
    graph, intervened, outcome, given = query
    for node in (1 << index for index in iter_members(given)):
        mutilated_graph = graph.remove_edges(into=intervened, out_of=node)
        if not is_d_connected(mutilated_graph, node, outcome, intervened | given ^ node):
            intervened, given = intervened | node, given ^ node
    return IdentificationQuery(graph, intervened, outcome, given)


def _generate_districts(graph: Graph, nodes: NodeSet) -> Iterator[NodeSet]:
    while nodes:
        district = find_reachable(graph.spouses, nodes & -nodes, nodes)
        yield district
        nodes ^= district


def _generate_nested_districts(graph: Graph, within: NodeSet, target: NodeSet) -> Iterator[tuple[NodeSet, NodeSet]]:
    """Yield ever smaller districts around the target, each after the nodes summed out for it."""
    district = find_reachable(graph.spouses, target, within)
    yield 0, district
    while dropped := district & ~find_reachable(graph.parents, target, district):
        district = find_reachable(graph.spouses, target, district ^ dropped)
        yield dropped, district


def _normalize_joint(joint: Expression, outcome: tuple[str, ...]) -> Expression:
    """Condition on all but the outcome. Factors that do not contain it cancel."""
    numerator = build_product(factor for factor in get_factors(joint) if not factor.free.isdisjoint(outcome))
    if isinstance(numerator, Probability) and numerator.of == outcome:
        return numerator
    return Ratio(numerator, build_sum(outcome, numerator))
