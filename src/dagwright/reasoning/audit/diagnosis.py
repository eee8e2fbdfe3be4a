"""The kind of bias in a coefficient, and one path that shows it."""

from typing import Literal, NamedTuple

from dagwright.diagram.graph import NodeSet
from dagwright.reasoning.audit.coefficient_query import CoefficientQuery, InstrumentedQuery
from dagwright.reasoning.graph.paths import Path, build_path, find_open_path
from dagwright.reasoning.graph.search import find_shortest_open_path

BiasKind = Literal[
    "confounding",
    "reverse causation",
    "collider",
    "mediator-outcome confounding",
    "mediator's descendant",
    "outcome's descendant",
    "selection",
    "omitted columns",
    "invalid instrument",
    "irrelevant instrument",
    "feedback",
    "carry-over",
]


class BiasDiagnosis(NamedTuple):
    kind: BiasKind
    path: Path | None
    biasing_nodes: tuple[str, ...]
    """The nodes that cause bias by being in the model, or selected."""


def diagnose_bias(coefficient: CoefficientQuery) -> BiasDiagnosis:
    """Report, in order of preference, an open collider-free path, an opened collider or a forbidden node."""
    if isinstance(coefficient, InstrumentedQuery):
        return _diagnose_instruments(coefficient)
    graph, x, y, given = coefficient.graph, coefficient.exposure, coefficient.outcome, coefficient.given
    causal = coefficient.fitted_query.causal
    path = find_open_path(graph, x, y, given, causal)
    if path is None:
        return _diagnose_forbidden_node(coefficient)
    if path.colliders:
        path = find_open_path(graph.remove_edges(into=given, out_of=given), x, y, 0, causal) or path
    return _classify_open_path(coefficient, path)


def diagnose_strict_exogeneity(coefficient: CoefficientQuery, other_waves: NodeSet) -> BiasDiagnosis | None:
    """Unit fixed effects compare a wave with the unit's others, so the outcome must not depend on `other_waves`."""
    graph, outcome, given = coefficient.graph, coefficient.outcome, coefficient.given | coefficient.exposure
    if later := other_waves & graph.get_descendants(outcome):
        return BiasDiagnosis("feedback", find_open_path(graph.remove_edges(into=outcome), outcome, later), ())
    path = find_open_path(graph, other_waves, outcome, given) if other_waves else None
    return BiasDiagnosis("carry-over", path, ()) if path else None


def _classify_open_path(coefficient: CoefficientQuery, path: Path) -> BiasDiagnosis:
    graph = coefficient.graph
    if not path.colliders:
        is_reversed = all(edge_type == "<-" for edge_type in path.marks)
        return BiasDiagnosis("reverse causation" if is_reversed else "confounding", path, ())
    kind: BiasKind = "collider"
    if set(path.opened_by) <= set(graph.to_names(coefficient.selected)):
        kind = "selection"
    elif set(path.colliders) & set(graph.to_names(coefficient.mediators)):
        kind = "mediator-outcome confounding"
    return BiasDiagnosis(kind, path, tuple(dict.fromkeys(path.opened_by)))


def _diagnose_instruments(coefficient: InstrumentedQuery) -> BiasDiagnosis:
    query, controls = coefficient.exclusion_query, coefficient.controls
    if path := find_open_path(query.graph, query.exposure, query.outcome, controls):
        if query.graph.names.index(path.nodes[0]) == coefficient.exposure.bit_length() - 1:
            return _classify_open_path(coefficient, path)
        return BiasDiagnosis("invalid instrument", path, tuple(dict.fromkeys(path.opened_by)))
    if forbidden_nodes := controls & query.forbidden:
        is_after_outcome = forbidden_nodes & coefficient.graph.get_descendants(coefficient.outcome)
        kind: BiasKind = "outcome's descendant" if is_after_outcome else "mediator's descendant"
        kind = kind if forbidden_nodes & ~coefficient.selected else "selection"
        return BiasDiagnosis(kind, None, coefficient.graph.to_names(forbidden_nodes))
    return BiasDiagnosis("irrelevant instrument", None, ())


def find_causal_path(coefficient: CoefficientQuery, via_node: NodeSet) -> Path:
    """One directed path from x to y that the model leaves open, through a node on such a path."""
    graph, given = coefficient.graph, coefficient.given
    steps = [("", coefficient.exposure.bit_length() - 1)]
    for start, end in ((coefficient.exposure, via_node), (via_node, coefficient.outcome)):
        if start != end:
            # With no arrowhead at its start and nothing given, an open path is a directed one.
            steps += (find_shortest_open_path(graph.remove_edges(into=start | given), start, end) or [])[1:]
    return build_path(graph, steps, given)


def _diagnose_forbidden_node(coefficient: CoefficientQuery) -> BiasDiagnosis:
    """No non-causal path is open, but a conditioned node descends from a node on a causal path."""
    graph, query = coefficient.graph, coefficient.fitted_query
    forbidden_nodes = coefficient.given & query.forbidden
    nodes_by_kind: dict[BiasKind, NodeSet] = {
        "mediator-outcome confounding": forbidden_nodes & coefficient.mediators & ~coefficient.selected,
        "mediator's descendant": forbidden_nodes & ~graph.get_descendants(coefficient.outcome) & ~coefficient.selected,
        "outcome's descendant": forbidden_nodes & ~coefficient.selected,
        "selection": forbidden_nodes,
    }
    kind, biasing_nodes = next((kind, nodes) for kind, nodes in nodes_by_kind.items() if nodes)
    first_node = biasing_nodes & -biasing_nodes
    source = 1 << (query.causal & graph.get_ancestors(first_node)).bit_length() - 1
    return BiasDiagnosis(kind, find_causal_path(coefficient, source), graph.to_names(first_node))
