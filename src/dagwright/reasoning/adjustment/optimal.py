"""The valid adjustment set with the least asymptotic variance."""

from dagwright.diagram.graph import NodeSet, iter_members
from dagwright.reasoning.adjustment.criterion import find_canonical_set, has_adjustment_set
from dagwright.reasoning.graph.moral import MoralGraph
from dagwright.reasoning.graph.query import GraphQuery
from dagwright.reasoning.graph.search import find_d_connected

MAX_NON_ANCESTOR_COUNT = 200
"""Covariates that are not ancestors each cost a search, so a proof is tried for at most this many."""


def find_efficient_set(query: GraphQuery, allowed: NodeSet, include: NodeSet) -> tuple[NodeSet, bool]:
    """Return an efficient adjustment set, and whether it is proven optimal. Some set must be valid.

    Among the ancestors of exposure and outcome, the best covariates are those nearest to the outcome (Henckel, Perkovic
    and Maathuis 2022; Smucler, Sapienza and Rotnitzky 2022). Without unmeasured confounders they are optimal. With
    unmeasured confounders, other nodes may predict the outcome too (Runge 2021); they are used only if the set is then
    optimal.
    """
    graph, intervened = query.graph, query.intervened
    given = include | query.selected
    ancestral = _find_nearest_to_outcome(query, allowed, given, 0)
    if not _find_outcome_predictors(query, allowed, given | ancestral):
        return ancestral | include, True
    canonical = find_canonical_set(query, allowed, include)
    unrelated = allowed & ~canonical & ~find_d_connected(graph, intervened, canonical | given, query.causal)
    extended = _find_nearest_to_outcome(query, allowed, given, unrelated)
    if _is_proven_optimal(query, allowed, given, extended, ancestral):
        return extended | include, True
    return ancestral | include, False


def _find_nearest_to_outcome(query: GraphQuery, allowed: NodeSet, given: NodeSet, extra: NodeSet) -> NodeSet:
    """Return the allowed nodes nearest to the outcome in the ancestral moral graph."""
    graph = query.graph
    ancestors = graph.get_ancestors(query.intervened | query.outcome | given | extra)
    moral = MoralGraph(graph, ancestors, query.intervened, query.causal)
    return moral.find_reachable(query.outcome, allowed | given) & allowed


def _find_outcome_predictors(query: GraphQuery, allowed: NodeSet, given: NodeSet) -> NodeSet:
    """Return the allowed nodes that are d-connected to the outcome given `given` and the intervened nodes."""
    return find_d_connected(query.graph, query.outcome, given | query.intervened) & allowed & ~given


def _is_proven_optimal(
    query: GraphQuery, allowed: NodeSet, given: NodeSet, controls: NodeSet, ancestral: NodeSet
) -> bool:
    """Check the two conditions of Runge (2021, Theorem 3). False means "not proven", not "suboptimal".

    No non-ancestor in `controls` may carry further information about the exposure, and no omitted predictor may belong
    to a valid set together with the covariates that connect it to the outcome.
    """
    graph, conditioned = query.graph, given | controls
    non_ancestors = [1 << node for node in iter_members(controls & ~ancestral)]
    if query.intervened.bit_count() > 1 or query.outcome.bit_count() > 1:
        return False
    if len(non_ancestors) > MAX_NON_ANCESTOR_COUNT:
        return False
    if find_d_connected(graph, query.intervened, conditioned, query.causal) & controls & ~ancestral:
        return False
    omitted = _find_outcome_predictors(query, allowed, conditioned)
    predictors_without = {
        bit: _find_outcome_predictors(query, allowed, conditioned ^ bit) for bit in non_ancestors if omitted
    }
    for node in iter_members(omitted):
        connecting_nodes = sum(bit for bit in non_ancestors if not predictors_without[bit] >> node & 1)
        if has_adjustment_set(query, allowed, given | connecting_nodes | 1 << node):
            return False
    return True
