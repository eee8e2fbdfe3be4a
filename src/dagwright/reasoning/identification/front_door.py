"""The front-door criterion, with several mediators and with covariates.

Given covariates that the exposure does not affect, the mediators must carry the whole effect, have no open back-door
path from the exposure, and have none to the outcome once the exposure is given (Pearl 1995; Fulcher et al. 2020). The
largest set that meets the last two conditions is found by deletion, and is valid if any set is (Jeong, Tian and
Bareinboim 2022). Takes O(n²) bitset operations.
"""

from dagwright.diagram.graph import NodeSet, find_reachable
from dagwright.reasoning.graph.minimal_subset import find_minimal_subset
from dagwright.reasoning.graph.search import find_d_connected
from dagwright.reasoning.identification.expression import Expression, build_probability, build_sum
from dagwright.reasoning.identification.id_algorithm import IdentificationQuery, get_ordered_names


def find_front_door(query: IdentificationQuery) -> tuple[NodeSet, NodeSet] | None:
    """Return mediators and covariates, none of them redundant, or None."""
    graph, x, y, _ = query
    descendants, ancestors = graph.get_descendants(x), graph.get_ancestors(y) & ~y
    candidates = descendants & ancestors & ~x
    if not candidates or y & ~descendants or graph.get_descendants(candidates | y) & x:
        return None
    covariates = graph.get_ancestors(x | y) & ~descendants
    mediators = _find_valid_mediators(query, candidates, covariates)
    if not _is_fully_mediated(query, mediators):
        return None

    def is_front_door(mediators: NodeSet, given: NodeSet) -> bool:
        return _is_fully_mediated(query, mediators) and _find_valid_mediators(query, mediators, given) == mediators

    covariates = find_minimal_subset(
        covariates, lambda given: _is_fully_mediated(query, _find_valid_mediators(query, candidates, given))
    )
    mediators = find_minimal_subset(
        _find_valid_mediators(query, candidates, covariates), lambda mediators: is_front_door(mediators, covariates)
    )
    return mediators, find_minimal_subset(covariates, lambda given: is_front_door(mediators, given))


def build_front_door_expression(query: IdentificationQuery, mediators: NodeSet, covariates: NodeSet) -> Expression:
    x, y, m, w = (get_ordered_names(query.graph, n) for n in (*query[1:3], mediators, covariates))
    outcome = build_sum(x, build_probability(x, w), build_probability(y, w + x + m))
    return build_sum(w + m, build_probability(w), build_probability(m, w + x), outcome)


def _find_valid_mediators(query: IdentificationQuery, candidates: NodeSet, covariates: NodeSet) -> NodeSet:
    """Return the largest subset of the candidates that has no open back-door path on either side."""
    graph, x, y, _ = query
    mediators = candidates & ~find_d_connected(graph, x, covariates, cut=graph.all_nodes)
    while confounded := mediators & find_d_connected(graph.remove_edges(out_of=mediators), y, covariates | x):
        mediators ^= confounded
    return mediators


def _is_fully_mediated(query: IdentificationQuery, mediators: NodeSet) -> bool:
    return not find_reachable(query.graph.children, query.intervened, ~mediators) & query.outcome
