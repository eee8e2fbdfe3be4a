"""The sequential back-door criterion and its g-formula (Pearl and Robins 1995).

Each intervened node in turn must have no open back-door path to the outcome, given the history so far and with the
later interventions made. Choosing a minimal set at one stage never invalidates a later one, so no choice is revisited:
O(k²) searches for k intervened nodes.
"""

from collections.abc import Sequence

from dagwright.diagram.graph import NodeSet, iter_members
from dagwright.reasoning.graph.search import find_minimal_separator
from dagwright.reasoning.identification.expression import Expression, build_probability, build_sum
from dagwright.reasoning.identification.id_algorithm import IdentificationQuery, get_ordered_names

SequentialStep = tuple[NodeSet, NodeSet]
"""An intervened node, and the covariates first conditioned on just before it."""


def find_sequential_steps(query: IdentificationQuery) -> list[SequentialStep] | None:
    steps, history, remaining = [], 0, query.intervened
    while remaining:
        step = _find_next_step(query, history, remaining)
        if step is None:
            return None
        steps.append(step)
        history |= step[0] | step[1]
        remaining ^= step[0]
    return steps


def build_g_formula(query: IdentificationQuery, steps: Sequence[SequentialStep]) -> Expression:
    graph = query.graph
    factors, history = [], 0
    for node, covariates in steps:
        factors.append(build_probability(get_ordered_names(graph, covariates), get_ordered_names(graph, history)))
        history |= node | covariates
    factors.append(build_probability(get_ordered_names(graph, query.outcome), get_ordered_names(graph, history)))
    return build_sum(get_ordered_names(graph, history & ~query.intervened), *factors)


def _find_next_step(query: IdentificationQuery, history: NodeSet, remaining: NodeSet) -> SequentialStep | None:
    graph = query.graph
    allowed = graph.all_nodes & ~graph.get_descendants(remaining)
    for index in iter_members(remaining):
        node = 1 << index
        if graph.ancestors[index] & remaining == node:
            mutilated_graph = graph.remove_edges(into=remaining ^ node, out_of=node)
            covariates = find_minimal_separator(mutilated_graph, query.outcome, node, allowed, history)
            if covariates is not None:
                return node, covariates
    return None
