"""The order in which exposures are set and dropout is prevented, with the covariates of each step.

Time is counted in phases. In wave t, phase 2t holds the exposure and what precedes it, and phase 2t + 1 what follows.
Dropout in a phase is a node that every earlier measured node may cause, and preventing it is one more intervention.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.effects.specification.panel import build_table, encode_cells, read_column, take_or_missing
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import DataError, NotIdentifiedError, NotSupportedError, format_list
from dagwright.reasoning.graph.separation import separated
from dagwright.reasoning.identification.identify import identify
from dagwright.reasoning.identification.results import Identification
from dagwright.spelling import format_option
from dagwright.tables.backends.table import InMemoryTable
from dagwright.tables.dataset import Array
from dagwright.tables.parsing.raw_column import RawColumn

BASELINE_PHASE = 2
END_COLUMN = "\0end of follow-up"
"""The first phase in which a unit is not at risk, because a value is missing or its outcome has occurred."""
NEVER = 1_000
MIN_EFFECTIVE_SIZE = 10


@dataclass(frozen=True, kw_only=True)
class Step:
    label: str
    exposure: str | None
    """The column that is set, or None if dropout is prevented."""
    controls: tuple[str, ...]
    """The columns that are first conditioned on here."""
    predictors: tuple[str, ...]
    """Those columns of the history on which the diagram lets the exposure or dropout depend."""
    entry_phase: int
    """The latest phase of the history."""
    phase: int


@dataclass(frozen=True, kw_only=True)
class StepSequence:
    query: EffectQuery
    """With dropout, its table is censored and has `END_COLUMN`."""
    steps: tuple[Step, ...]
    reasons: Mapping[str, str]
    population: str | None
    notes: tuple[str, ...] = ()
    dropped_count: int = 0


def has_incomplete_follow_up(query: EffectQuery) -> bool:
    return bool(query.waves and (query.waves.event_nodes or _find_incomplete_phases(query, _assign_phases(query))))


def identify_steps(query: EffectQuery) -> StepSequence:
    phases, exposures = _assign_phases(query), query.exposure_nodes
    event_nodes = query.waves.event_nodes if query.waves else ()
    dropout_phases = {_name_dropout(phase): phase for phase in _find_incomplete_phases(query, phases)}
    diagram = _add_follow_up_edges(query, phases, dropout_phases)
    baseline = query.get_nodes([query.options.by] if query.options.by else ())
    if invalid := set(baseline).intersection([*exposures, *diagram.descendants([*exposures, *dropout_phases])]):
        raise NotIdentifiedError(f"{format_option('by')} needs a baseline variable, and {format_list(invalid)} is not.")
    diagram, identification = _identify_effect(query, diagram, [*exposures, *dropout_phases], baseline)
    stages = [(stage.node, stage.controls) for stage in identification.stages] or [
        (node, identification.controls * (index == 0))
        for index, node in enumerate(sorted([*exposures, *dropout_phases], key=diagram.order.index))
    ]
    phases |= dropout_phases
    steps, history, reasons = [], list[str](), dict[str, str]()
    for node, controls in stages:
        controls = tuple(n for n in dict.fromkeys([*baseline, *controls]) if n not in history)
        history += controls
        covariates = [n for n in history if n not in (*dropout_phases, *event_nodes)]
        last_exposure = [n for n in history if n in exposures][-1:]
        predictors = [n for n in covariates if n in last_exposure or not _is_ignorable(diagram, node, n, history)]
        entry_phase = max([BASELINE_PHASE, *(phases[n] for n in history)])
        steps.append(
            Step(
                label=node if node in dropout_phases else query.exposures[exposures.index(node)],
                exposure=None if node in dropout_phases else query.exposures[exposures.index(node)],
                controls=query.get_columns(n for n in controls if n not in event_nodes),
                predictors=query.get_columns(predictors),
                entry_phase=entry_phase,
                phase=max(phases[node], entry_phase),
            )
        )
        purpose = node if node in dropout_phases else f"{node} is set"
        reasons |= {n: f"adjusted for before {purpose}" for n in controls if n not in event_nodes}
        history.append(node)
    sequence = StepSequence(query=query, steps=tuple(steps), reasons=reasons, population=identification.population)
    return _censor_table(sequence, phases) if dropout_phases or event_nodes else sequence


def _name_dropout(phase: int) -> str:
    return f"dropout {'during' if phase % 2 else 'before'} wave {phase // 2}"


def _assign_phases(query: EffectQuery) -> dict[str, int]:
    diagram, phases = query.diagram, dict[str, int]()
    if query.waves is None:
        return dict.fromkeys(diagram.nodes, BASELINE_PHASE)
    for node in diagram.order:
        own = 2 * query.waves.by_node.get(node, 0) + (node in (query.outcome_node, *query.waves.event_nodes))
        inherited = (phases[parent] | (parent in query.exposure_nodes) for parent in diagram.parents(node))
        phases[node] = max([own, *inherited])
    return phases


def _flag_missing(query: EffectQuery, nodes: Collection[str]) -> Array:
    table = query.table
    assert isinstance(table, InMemoryTable)
    masks = (read_column(table, name).missing_mask for name in query.get_columns(nodes) if table.find_column(name))
    return reduce(np.logical_or, (mask for mask in masks if mask is not None), np.zeros(table.frame.size, bool))


def _find_incomplete_phases(query: EffectQuery, phases: Mapping[str, int]) -> list[int]:
    """Return the phases after baseline in which the outcome, an exposure or a cause of them is missing."""
    diagram, targets = query.diagram, [query.outcome_node, *query.exposure_nodes]
    nodes = {*targets, *diagram.ancestors(targets), *(query.waves.event_nodes if query.waves else ())}
    later = [node for node in nodes.difference(diagram.latent) if phases[node] > BASELINE_PHASE]
    return sorted({phases[node] for node in later if _flag_missing(query, [node]).any()})


def _add_follow_up_edges(query: EffectQuery, phases: Mapping[str, int], dropout_phases: Mapping[str, int]) -> Diagram:
    diagram, waves = query.diagram, query.waves
    if waves is None:
        return diagram
    unrecorded = {*diagram.latent, *diagram.selected, *query.find_unavailable_nodes(diagram.nodes)}
    measured = [node for node in diagram.nodes if node not in unrecorded]
    pairs = [(a, b) for a in query.exposure_nodes for b in query.exposure_nodes if phases[a] < phases[b]]
    pairs += [(event, node) for event in waves.event_nodes for node in measured if phases[event] < phases[node]]
    for dropout, phase in dropout_phases.items():
        pairs += [(node, dropout) if phases[node] < phase else (dropout, node) for node in measured]
        descendants = diagram.descendants([node for node in measured if phases[node] >= phase])
        pairs += [(cause, dropout) for cause in waves.dropout_causes if cause not in descendants]
    return Diagram(diagram.attributes, {**{Edge(tail, "->", head): {} for tail, head in pairs}, **diagram.links})


def _identify_effect(
    query: EffectQuery, diagram: Diagram, intervened: Sequence[str], baseline: Sequence[str]
) -> tuple[Diagram, Identification]:
    """Do without the nodes that the table lacks, if that is possible."""
    diagram = diagram.with_role("selected", [*diagram.selected, *baseline]).with_role("adjusted", ())
    unavailable = set(query.find_unavailable_nodes(query.diagram.nodes)).difference(diagram.selected)
    for candidate in (diagram.with_role("latent", sorted({*diagram.latent, *unavailable})), diagram):
        identification = identify(candidate, intervened, query.outcome_node)
        if identification.strategy in ("adjustment", "g-formula"):
            return candidate, identification
    if not identification.identified:
        raise (NotIdentifiedError if identification.supported else NotSupportedError)(identification.explanation)
    raise NotSupportedError(
        f"Weighting for repeated exposures or dropout needs the g-formula, and this effect is identified only by "
        f"another formula ({identification.strategy})."
    )


def _is_ignorable(diagram: Diagram, node: str, covariate: str, history: Sequence[str]) -> bool:
    return separated(diagram, node, covariate, [other for other in history if other != covariate])


def _censor_table(sequence: StepSequence, phases: Mapping[str, int]) -> StepSequence:
    """End each unit's follow-up at its event or its first missing value, and fill the later cells, which no fit uses.

    An exposure is carried forward, so that the unadjusted means count a unit by its exposure until its event.
    """
    query, table = sequence.query, sequence.query.table
    assert isinstance(table, InMemoryTable)
    assert query.waves is not None
    event_nodes, outcome = query.waves.event_nodes, read_column(table, query.outcome)
    covariates = query.get_nodes(name for step in sequence.steps for name in step.controls)
    query.require_columns(query.get_columns([*covariates, *query.exposure_nodes]))
    ends, is_ended = np.full(table.frame.size, NEVER), np.zeros(table.frame.size, bool)
    for node in sorted({*covariates, *query.exposure_nodes, *event_nodes, query.outcome_node}, key=phases.__getitem__):
        ends[(ends == NEVER) & _flag_missing(query, [node])] = phases[node]
        if node in event_nodes[:-1]:
            values = encode_cells(read_column(table, query.get_columns([node])[0]))
            has_event = (ends == NEVER) & (values == query.waves.event_value)
            ends[has_event], is_ended[has_event] = phases[node], True
    is_included, is_observed = ends > BASELINE_PHASE, (ends == NEVER) | is_ended
    if 2 * np.count_nonzero(is_included) < len(ends) or np.count_nonzero(ends == NEVER) < MIN_EFFECTIVE_SIZE:
        raise DataError(
            f"Of {len(ends):,} units, {np.count_nonzero(is_included):,} are recorded in the first period and "
            f"{np.count_nonzero(ends == NEVER):,} throughout. Count the periods from each unit's own start, keep fewer "
            "periods, or mark a covariate that is seldom recorded [latent]."
        )
    unit_indices, last_exposures = np.arange(len(ends)), dict[str, Array]()
    columns = {name: read_column(table, name) for name in table.column_names}
    columns[END_COLUMN] = RawColumn(ends.astype(float))
    columns[query.outcome] = take_or_missing(outcome, np.where(is_observed, unit_indices, -1))
    for name in query.get_columns([*covariates, *query.exposure_nodes]):
        is_recorded, column = ends > phases[query.diagram.node_of(name)], columns[name]
        fill = last_exposures.get(name.rpartition("_")[0], column.data[np.argmax(ends)])
        columns[name] = replace(column, data=np.where(is_recorded, column.data, fill), spellings=None)
        if name in query.exposures:
            last_exposures[name.rpartition("_")[0]] = columns[name].data
    table = build_table(table, {name: column.take(np.flatnonzero(is_included)) for name, column in columns.items()})
    notes, dropped_count = [], len(ends) - table.frame.size
    if censored_count := np.count_nonzero(is_included & ~is_observed):
        notes.append(
            f"{censored_count:,} of {table.frame.size:,} units drop out, and are used up to their first missing "
            "value. The effect is that with no dropout, which is assumed to depend only on the recorded past."
        )
    notes += [f"{dropped_count:,} unit(s) were left out for missing values in the first period."] * bool(dropped_count)
    return replace(sequence, query=replace(query, table=table), notes=tuple(notes), dropped_count=dropped_count)
