"""Select the instruments and covariates from the diagram, or validate the user's."""

from collections.abc import Sequence
from dataclasses import dataclass

from dagwright.effects.estimators.adjustment.identification import get_requested_controls
from dagwright.effects.estimators.plan import IdentificationSummary
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import NotIdentifiedError, format_list
from dagwright.reasoning.graph.search import find_d_connected
from dagwright.reasoning.identification.instruments import InstrumentCheck, check_instruments, instruments
from dagwright.spelling import format_option


@dataclass(frozen=True)
class InstrumentSelection:
    identification: IdentificationSummary
    instruments: tuple[str, ...]
    controls: tuple[str, ...]
    """`instruments` and `controls` are column names, not nodes."""


def choose_instruments(query: EffectQuery) -> InstrumentSelection:
    requested_controls, requested_instruments = get_requested_controls(query), query.options.instruments
    notes: list[str] = []
    if requested_instruments is None:
        nodes, notes = _find_usable_instruments(query, requested_controls)
        columns = query.get_columns(nodes)
    else:
        columns = tuple(dict.fromkeys(c for name in requested_instruments for c in query.resolve_columns(name)))
        nodes = query.get_nodes(columns)
    if not (check := _check_instrument_set(query, nodes, requested_controls)):
        raise NotIdentifiedError(_format_invalid_instrument_error(query, check))
    if exposure_descendants := set(nodes) & set(query.diagram.descendants(query.exposure_nodes)):
        notes.append(
            f"{format_list(query.exposures)} affects {format_list(sorted(exposure_descendants))}, which is therefore "
            "an instrument only if every effect in the diagram is linear."
        )
    if selected := query.diagram.selected:
        notes.append(f"The estimate describes only those selected on {format_list(selected)}.")
    reasons = dict.fromkeys(check.instruments, "instrument")
    reasons |= dict.fromkeys(check.controls, "held constant, so that the instrument is as if random")
    summary = IdentificationSummary(strategy="instrument", controls=check.controls, reasons=reasons, notes=tuple(notes))
    controls = query.get_columns(check.controls) if requested_controls is None else requested_controls
    return InstrumentSelection(summary, columns, controls)


def find_assignment_columns(query: EffectQuery, instruments: Sequence[str], controls: Sequence[str]) -> list[str]:
    """Return the `controls` that cause an instrument, or share an unmeasured cause with one."""
    diagram, nodes = query.diagram, query.get_nodes(instruments)
    related = {*diagram.ancestors(nodes), *diagram.spouses(nodes)}
    return [name for name in controls if diagram.node_of(name) in related]


def find_pre_assignment_nodes(query: EffectQuery, instruments: Sequence[str], controls: Sequence[str]) -> list[str]:
    """Return the measured nodes that are independent of the instruments, given `controls`."""
    diagram, graph = query.diagram, query.diagram.graph
    sources = diagram.to_bitset(query.get_nodes(instruments))
    given = diagram.to_bitset(query.get_nodes(controls)) | diagram.selected_set
    dependent = find_d_connected(graph, sources, given) | graph.get_descendants(
        sources | diagram.to_bitset(query.exposure_nodes) | diagram.to_bitset(query.outcome_node)
    )
    return list(graph.to_names(graph.all_nodes & ~(dependent | given | diagram.latent_set)))


def _find_usable_instruments(
    query: EffectQuery, requested_controls: Sequence[str] | None
) -> tuple[tuple[str, ...], list[str]]:
    """Return the diagram's instruments that are in the data and jointly valid, with notes."""
    x, y = format_list(query.exposures), query.outcome
    candidates = list(instruments(query.diagram, query.exposure_nodes, query.outcome_node))
    non_descendants = [candidate for candidate in candidates if not candidate.follows_exposure]
    if not non_descendants:
        remedy = (
            f" {x} itself affects {format_list(candidate.node for candidate in candidates)}, which would be valid only "
            f"if every effect were linear; to assume that, name it in {format_option('instruments')}."
        )
        raise NotIdentifiedError(
            f"The diagram has no instrument for the effect of {x} on {y}: no measured variable "
            f"is associated with {x} and otherwise independent of {y}.{remedy if candidates else ''}"
        )
    conditioned_nodes = query.get_nodes([*(requested_controls or ()), *filter(None, [query.options.by])])
    unconditioned = [candidate for candidate in non_descendants if candidate.node not in conditioned_nodes]
    if not unconditioned:
        raise NotIdentifiedError(
            f"{format_list(c.node for c in non_descendants)} cannot be both instrument and covariate."
        )
    available_nodes = [c.node for c in unconditioned if not query.find_unavailable_nodes([c.node, *c.given])]
    selected_nodes: list[str] = []
    for node in available_nodes:
        if _check_instrument_set(query, [*selected_nodes, node], requested_controls):
            selected_nodes.append(node)
    # If none is valid, return the first, so that the error can explain why it is invalid.
    selected_nodes = selected_nodes or available_nodes[:1] or [unconditioned[0].node]
    unused = [candidate.node for candidate in unconditioned if candidate.node not in selected_nodes]
    note = f"Not used as instruments, because columns or valid covariates are missing: {format_list(unused)}."
    return tuple(selected_nodes), [note] if unused else []


def _check_instrument_set(
    query: EffectQuery, nodes: Sequence[str], requested_controls: Sequence[str] | None
) -> InstrumentCheck:
    arguments = query.diagram, query.exposure_nodes, query.outcome_node, nodes
    if requested_controls is None:
        requested_controls = query.get_columns(check_instruments(*arguments).controls)
    columns = sorted({*requested_controls, *filter(None, [query.options.by])})
    # A node with only some of its columns blocks no path but can open one, so check both ways.
    complete_check = check_instruments(*arguments, query.find_complete_nodes(columns))
    return check_instruments(*arguments, query.get_nodes(columns)) if complete_check else complete_check


def _format_invalid_instrument_error(query: EffectQuery, check: InstrumentCheck) -> str:
    condition = f", given {format_list(check.controls)}," if check.controls else ""
    default = check_instruments(query.diagram, query.exposure_nodes, query.outcome_node, check.instruments)
    remedy = f" It would with {format_list(default.controls) or 'nothing'} as covariates." if default else ""
    return (
        f"Instrumenting with {format_list(check.instruments)}{condition} does not identify the effect of "
        f"{format_list(query.exposures)} on {query.outcome}. {check.explanation}{remedy}"
    )
