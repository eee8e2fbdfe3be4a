"""The covariates under which a diagram implies parallel trends (after Knaus and Pfleiderer 2026).

Comparing the same periods conditions on the period nodes, so their edges are removed. Differencing does not condition
on a unit-level node: it only cancels that node's additive effect on the outcome. So such a node keeps its edges toward
the exposure and the covariates, loses the others, and the adjustment criterion applies to what is left.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from dagwright.diagram.edges import Edge, make_edge
from dagwright.diagram.model import Diagram
from dagwright.errors import DiagramError, NotIdentifiedError, NotSupportedError, format_list
from dagwright.reasoning.adjustment.check import ControlCheck, check_controls
from dagwright.reasoning.adjustment.default_set import choose_controls
from dagwright.reasoning.graph.search import is_d_connected
from dagwright.reasoning.panel.fixed_effects import find_column_node, find_determined_nodes


@dataclass(frozen=True)
class TrendControls:
    controls: tuple[str, ...]
    reasons: Mapping[str, str]
    additive: tuple[str, ...]
    """The unit-level causes of the outcome, whose effects are assumed additive and constant over time."""
    needs_history: tuple[str, ...]
    """The covariates that, if they vary over time, block their paths only with their values in every period."""
    has_lagged_effect: tuple[str, ...]
    """The covariates whose earlier values affect the outcome."""
    population: str | None


def choose_trend_controls(
    diagram: Diagram,
    exposure: str,
    outcome: str,
    unit_nodes: Collection[str],
    period_nodes: Collection[str],
    requested: Sequence[str] | None = None,
    unavailable: Collection[str] = (),
) -> TrendControls:
    """Return a minimal set of covariates, or validate the `requested` one. Raise `NotIdentifiedError` if it fails.

    `unit_nodes` are constant within units and are not adjusted for; `period_nodes` are constant within periods.
    """
    summary = _summarize_waves(diagram, exposure, outcome, period_nodes, {*unit_nodes, *period_nodes})
    affected = set(summary.descendants(exposure))

    def difference_diagram(conditioned: Collection[str]) -> Diagram:
        targets = {exposure, *conditioned, *summary.selected}
        targets.update(summary.ancestors(targets))
        edges = [e for e in summary.links if e.tail not in unit_nodes or e.head in targets or e.mark == "<->"]
        return Diagram(summary.attributes, {edge: {} for edge in edges})

    def check_set(controls: Sequence[str]) -> ControlCheck:
        return check_controls(difference_diagram(controls), exposure, outcome, controls)

    excluded = (affected | set(unavailable)) - {exposure, outcome, *summary.selected}
    if requested is None:
        # Prefer the set that also blocks the paths from unit-level nodes through measured covariates.
        candidates = set(summary.nodes) - {outcome, *excluded, *summary.latent}
        choices = (
            choose_controls(difference_diagram(c), exposure, outcome, exclude=excluded) for c in (candidates, ())
        )
        sets = [choice.minimal for choice in choices if choice]
        controls = next(filter(check_set, sets), None)
        if controls is None:
            check = check_set(sets[0] if sets else sorted(candidates & set(summary.ancestors(outcome)) - {exposure}))
            raise NotIdentifiedError(_explain_failure(check, summary, affected, unit_nodes))
    else:
        controls = tuple(sorted(set(requested) - {*unit_nodes, *period_nodes}))
        if forbidden := sorted(affected.intersection(controls)):
            raise NotIdentifiedError(
                f"{exposure} affects {format_list(forbidden)}, so adjustment would bias the effect."
            )
        if not (check := check_set(controls)):
            names = format_list(controls) or "none"
            raise NotIdentifiedError(f"These covariates ({names}) do not give parallel trends. {check.explanation}")
    differenced = difference_diagram(controls)
    choice = choose_controls(
        differenced, exposure, outcome, exclude=set(summary.nodes) - {*controls, exposure, outcome, *summary.selected}
    )
    assert choice is not None
    return TrendControls(
        controls=controls,
        reasons={node: choice.reasons.get(node, "your choice; it adds no bias") for node in controls},
        additive=tuple(sorted(set(summary.ancestors(outcome)).intersection(unit_nodes))),
        needs_history=tuple(
            node for node in controls if _has_backdoor_path(differenced, node, exposure, outcome, controls)
        ),
        has_lagged_effect=tuple(
            node for node in controls if _has_lagged_effect(diagram, node, exposure, outcome, controls)
        ),
        population=choice.population,
    )


def choose_declared_trend_controls(
    diagram: Diagram,
    exposure: str,
    outcome: str,
    unit_columns: Collection[str],
    period_columns: Collection[str],
    requested: Sequence[str] | None = None,
) -> TrendControls:
    """Choose the covariates without data, taking only the diagram's word for what is constant."""

    def find_key_nodes(columns: Collection[str]) -> set[str]:
        return {node for column in columns if (node := find_column_node(diagram, column))}

    unit_nodes = find_key_nodes(unit_columns) | find_determined_nodes(diagram, unit_columns) & set(diagram.latent)
    period_nodes = find_key_nodes(period_columns) | find_determined_nodes(diagram, period_columns)
    return choose_trend_controls(diagram, exposure, outcome, unit_nodes, period_nodes, requested)


def _summarize_waves(
    diagram: Diagram, exposure: str, outcome: str, period_nodes: Collection[str], latent_nodes: Collection[str]
) -> Diagram:
    """Return the diagram with lagged edges as ordinary ones, and no edge of `period_nodes`. Refuse feedback."""
    edges = [edge for edge in diagram.links if edge.tail != edge.head and edge.tail not in period_nodes]
    edges = [edge for edge in edges if edge.mark == "->" or edge.head not in period_nodes]
    if exposure in _find_reachable(edges, outcome):
        raise NotIdentifiedError(
            f"Earlier values of {outcome} affect {exposure}. Units then adopt it after unusual outcomes, which would "
            "have reverted anyway, so trends are not parallel. Adjust for the past outcomes instead: unroll the "
            "diagram over its waves, and estimate the effect by the g-formula."
        )
    affected = _find_reachable(edges, exposure)
    feedback = [edge for edge in edges if edge.head == exposure and edge.mark == "->" and edge.tail in affected]
    edges = [edge for edge in edges if edge not in feedback]
    if confounders := [e.tail for e in feedback if outcome in _find_reachable(edges, e.tail)]:
        raise NotIdentifiedError(
            f"{format_list(confounders)} confounds {exposure} and {outcome}, but {exposure} also affects it, so it can "
            "be neither adjusted for nor omitted. Unroll the diagram over its waves, and use the g-formula."
        )
    # The outcome's effects matter only as descendants of the exposure, so a loop through it can be cut.
    edges = [
        e for e in edges if not (e.tail == outcome and e.mark == "->" and outcome in _find_reachable(edges, e.head))
    ]
    attributes = {
        node: {role: "1" for role in ("latent", "selected") if role in values}
        | ({"selected": "1"} if values.get("observes") in _list_names(diagram, outcome) else {})
        | ({"latent": "1"} if node in latent_nodes else {})
        for node, values in diagram.attributes.items()
    }
    try:
        return Diagram(attributes, {make_edge(*edge[:3]): {} for edge in edges})
    except DiagramError:
        raise NotSupportedError(
            "Covariates that affect each other over time are not supported in difference-in-differences. Merge them "
            'into one node with columns="...".'
        ) from None


def _list_names(diagram: Diagram, node: str) -> set[str]:
    return {node, *(column.name for column in diagram.columns(node))}


def _find_reachable(edges: Collection[Edge], start: str) -> set[str]:
    reached, frontier = set[str](), {start}
    while frontier := {edge.head for edge in edges if edge.mark == "->" and edge.tail in frontier} - reached:
        reached |= frontier
    return reached


def _has_backdoor_path(diagram: Diagram, node: str, exposure: str, outcome: str, controls: Collection[str]) -> bool:
    given = diagram.to_bitset({exposure, *controls, *diagram.selected} - {node})
    graph = diagram.graph
    return is_d_connected(graph, diagram.to_bitset(node), diagram.to_bitset(outcome), given, graph.all_nodes)


def _has_lagged_effect(diagram: Diagram, node: str, exposure: str, outcome: str, controls: Collection[str]) -> bool:
    edges = [edge for edge in diagram.links if edge.head != exposure and edge.head not in controls]
    sources = {node, *_find_reachable(edges, node)}
    heads = (edge.head for edge in edges if edge.lag and edge.mark == "->" and edge.tail in sources)
    return any(head == outcome or outcome in _find_reachable(edges, head) for head in heads)


def _explain_failure(check: ControlCheck, summary: Diagram, affected: set[str], unit_nodes: Collection[str]) -> str:
    (exposure,), (outcome,), path = check.exposure, check.outcome, check.open_path
    opening = f"The diagram does not imply parallel trends in {outcome} for the groups of {exposure}."
    if path is None:
        return f"{opening} {check.explanation}"
    inner = [node for node in path.nodes[1:-1] if node not in unit_nodes]
    sentences = [opening, f"Differencing leaves the path {path.text} open."]
    if latent := [node for node in inner if node in summary.latent]:
        sentences.append(
            f"{format_list(latent)} is unmeasured and may change over time. Measure it or, if it is fixed within each "
            'unit, mark it [constant_within="..."] with the unit column.'
        )
    elif "<->" in path.marks:
        sentences.append(
            "The unmeasured confounder behind <-> may change over time. If it is fixed within each unit, draw it as a "
            'node, [latent, constant_within="..."], with the unit column.'
        )
    if forbidden := [node for node in inner if node in affected and node not in (*summary.latent, *summary.selected)]:
        sentences.append(f"{exposure} affects {format_list(forbidden)}, which therefore cannot be adjusted for.")
    return " ".join(sentences)
