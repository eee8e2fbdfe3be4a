"""The fewest additions and removals that make an adjustment set valid."""

from itertools import combinations, islice
from typing import NamedTuple

from dagwright.diagram.graph import NodeSet, iter_members
from dagwright.reasoning.adjustment.criterion import (
    build_separator_args,
    find_canonical_set,
    has_adjustment_set,
    is_valid_adjustment,
)
from dagwright.reasoning.graph.min_cut import find_min_cost_separator
from dagwright.reasoning.graph.query import GraphQuery
from dagwright.reasoning.graph.search import find_d_connected

MAX_TRIAL_COUNT = 256


class Correction(NamedTuple):
    add: NodeSet
    drop: NodeSet
    is_minimum: bool
    """Whether it is proven that no correction has fewer changes."""


def find_minimum_correction(query: GraphQuery, controls: NodeSet, allowed: NodeSet) -> Correction | None:
    """Return the minimum correction, with ties broken by fewest additions, or None if no set is valid.

    A covariate outside `allowed` must be removed. An ancestor of exposure or outcome can always be retained. For each
    subset of the others, a minimum cut gives the fewest additions. Subsets are tried only while they could improve on
    the best correction, and at most `MAX_TRIAL_COUNT` of them.
    """
    if not has_adjustment_set(query, allowed):
        return None
    retained = controls & allowed
    path_openers = _find_path_opening_controls(query, retained, allowed)
    best = _find_correction_dropping(query, retained, allowed, path_openers)
    assert best is not None
    for node in iter_members(path_openers):
        if is_valid_adjustment(query, retained & ~best[1] | best[0] | 1 << node):
            best = best[0], best[1] & ~(1 << node)

    singletons = [1 << node for node in iter_members(path_openers)]
    removal_sets = (sum(c) for size in range(len(singletons)) for c in combinations(singletons, size))
    is_minimum = True
    for trial_index, dropped in enumerate(islice(removal_sets, MAX_TRIAL_COUNT + 1)):
        if (dropped.bit_count(), 0) >= _count_changes(best):
            break
        is_minimum = trial_index < MAX_TRIAL_COUNT
        best = min(best, _find_correction_dropping(query, retained, allowed, dropped) or best, key=_count_changes)
    return Correction(best[0], best[1] | controls & ~allowed, is_minimum)


def _find_path_opening_controls(query: GraphQuery, retained: NodeSet, allowed: NodeSet) -> NodeSet:
    """Return the covariates that may open a path: not ancestors, and d-connected to the query's nodes."""
    non_ancestors = retained & ~find_canonical_set(query, allowed)
    connected = find_d_connected(query.graph, query.intervened | query.outcome, query.selected | retained)
    return non_ancestors and non_ancestors & query.graph.get_descendants(connected)


def _find_correction_dropping(
    query: GraphQuery, retained: NodeSet, allowed: NodeSet, dropped: NodeSet
) -> tuple[NodeSet, NodeSet] | None:
    added = find_min_cost_separator(*build_separator_args(query, allowed & ~retained, retained & ~dropped))
    return None if added is None else (added, dropped)


def _count_changes(correction: tuple[NodeSet, NodeSet]) -> tuple[int, int]:
    return (correction[0] | correction[1]).bit_count(), correction[0].bit_count()
