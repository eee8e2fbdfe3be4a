"""Turn a diagram with lagged arrows and a table in long format into an unrolled diagram and one row for each unit."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dagwright.diagram.edges import Edge
from dagwright.diagram.editing import remove_node, set_node_attributes
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.diagram.unrolling import find_time_varying_nodes, unroll
from dagwright.effects.designs import format_design_call
from dagwright.effects.specification.options import Options, normalize_names
from dagwright.effects.specification.panel import Panel, build_table
from dagwright.errors import DagwrightError, DataError, DiagramError, NotIdentifiedError, NotSupportedError, format_list
from dagwright.formula.subpopulation import parse_subpopulation
from dagwright.formula.tree import collect_variables
from dagwright.spelling import format_option
from dagwright.tables.backends.table import InMemoryTable, Table
from dagwright.tables.dataset import Array
from dagwright.tables.io.read import read_data
from dagwright.tables.parsing.raw_column import RawColumn

_WAVE_SUFFIX = re.compile(r"(.+)_(\d+)")
_MAX_EARLY_END_ODDS_RATIO = 5
_MAX_STATUS_LEVEL_COUNT = 10
_MIN_TERMINAL_FRACTION = 0.9


@dataclass(frozen=True, kw_only=True)
class Waves:
    """The timing of an unrolled diagram's nodes."""

    by_node: Mapping[str, int]
    """The wave of each node that has one, from 1."""
    event_nodes: tuple[str, ...] = ()
    """If the outcome ends follow-up, its node in each wave. Their columns say whether it has occurred by then."""
    event_value: float | None = None
    """That event, as `encode_cells` gives it."""
    dropout_causes: tuple[str, ...] = ()
    """The latent nodes that the diagram draws as causes of dropout."""


@dataclass(frozen=True, kw_only=True)
class WideStudy:
    diagram: Diagram
    table: InMemoryTable
    exposures: tuple[str, ...]
    options: Options
    waves: Waves
    notes: tuple[str, ...]


def reshape_study(
    diagram: Diagram, data: Any, exposure: Names | None, outcome: Names | None, options: Options
) -> WideStudy:
    """`diagram` has lagged arrows, or is already unrolled, with nodes such as x_1 for the column x."""
    unit, period = options.unit, options.period
    if not (unit and period) or unit == period:
        raise DagwrightError(
            f"Long format needs two columns, in {format_option('unit')} and {format_option('period')}."
        )
    table = read_data(data, expected=[*require_diagram(diagram).column_names, unit, period])
    for role, names in (("exposure", normalize_names(exposure)), ("outcome", normalize_names(outcome))):
        diagram = diagram.with_role(role, list(map(diagram.node_of, names))) if names else diagram
    if not diagram.exposures or len(diagram.outcomes) != 1:
        raise DiagramError("Name the exposure and one outcome, or mark them in the diagram.")
    for key in ("time", "person_time"):
        if table.find_column(diagram.get_declared_column(diagram.outcomes[0], key) or ""):
            raise NotSupportedError(
                f"An outcome with {key}= cannot be combined with {format_option('period')}. For an event, remove that "
                "attribute, and code the outcome as 1 in the period in which it occurs and 0 before."
            )
    options = replace(options, cluster=False) if options.cluster == unit else options
    options.reject_options("matched", "horizon", reason="is not available in long format")
    selection_weights = (diagram.get_declared_column(node, "weights") or "" for node in diagram.selected)
    unit_columns = [*_list_unit_columns(table, options), *filter(table.find_column, selection_weights)]
    sources = [_find_source(table, name) for name in (*diagram.column_names, *unit_columns)]
    panel = Panel.from_table(table, unit, period, [source for source, _ in filter(None, sources)])
    reshaper = _Reshaper(panel, unit, period, diagram.column_names)
    if panel.unkeyed_count:
        reshaper.notes.append(f"{panel.unkeyed_count:,} row(s) with no {unit} or {period} were left out.")
    diagram, dropout_causes = _remove_dropout_nodes(diagram, panel)
    is_unrolled = not diagram.lagged and all(_WAVE_SUFFIX.fullmatch(node) for node in diagram.exposures)
    if not is_unrolled:
        diagram = reshaper.unroll_diagram(diagram)
    suffixes = {int(source[1]) for source in sources if source and source[1]}
    if is_unrolled and all(str(suffix) in panel.periods for suffix in suffixes):
        reshaper.wave_by_suffix = {suffix: panel.periods.index(str(suffix)) + 1 for suffix in suffixes}
    for node in diagram.nodes:
        reshaper.add_node_columns(diagram, node)
    for name in unit_columns:
        reshaper.add_unit_column(name)
    diagram, exposures = reshaper.select_varying_exposures(diagram)
    causes = (node for node in diagram.latent if {node, node.rpartition("_")[0]} & dropout_causes)
    waves = reshaper.accumulate_events(diagram, Waves(by_node=reshaper.wave_by_node, dropout_causes=tuple(causes)))
    return WideStudy(
        diagram=diagram,
        table=build_table(_extend_real_options(table, len(panel.periods)), reshaper.columns),
        exposures=exposures,
        options=options,
        waves=waves,
        notes=tuple(reshaper.notes),
    )


def _extend_real_options(table: Table, wave_count: int) -> Table:
    """What the user declares to be real in a column is so in each of its waves."""
    real, waves = table.parse_options.real, range(1, wave_count + 1)
    extended = {f"{name}_{wave}": tokens for name, tokens in real.items() if name for wave in waves} | dict(real)
    if "" in real:
        extended[""] = real[""] | {f"{name}_{wave}" for name in real[""] for wave in waves}
    return replace(table, parse_options=replace(table.parse_options, real=extended))


def _list_unit_columns(table: Table, options: Options) -> list[str]:
    """Return the columns that options name, which describe whole units."""
    cluster = options.cluster or ""
    clusters = [cluster] if table.find_column(cluster) else map(str.strip, cluster.split(","))
    names = [options.counts, options.weights, options.strata, options.fpc, *clusters]
    if options.subpopulation is not None:
        names += collect_variables(parse_subpopulation(options.subpopulation, table.column_names))
    return list(filter(None, names))


def _find_source(table: Table, name: str, is_copy: bool = False) -> tuple[str, str] | None:
    """Return the table's column for `name`, and the suffix that names its wave, if any.

    A name that unrolling made (`is_copy`) never means a column that happens to have it, such as a user's own lag.
    """
    if table.find_column(name) and not is_copy:
        return name, ""
    match = _WAVE_SUFFIX.fullmatch(name)
    return (match[1], match[2]) if match and table.find_column(match[1]) else None


def _remove_dropout_nodes(diagram: Diagram, panel: Panel) -> tuple[Diagram, set[str]]:
    """Dropout may depend on the whole recorded past, so a drawn node adds only its unrecorded causes."""
    causes: set[str] = set()
    (outcome,) = diagram.outcomes
    for node in [node for node, attributes in diagram.attributes.items() if "observes" in attributes]:
        observed = diagram.node_of(diagram.attributes[node]["observes"])
        edges = [edge for edge in diagram.links if node in (edge.tail, edge.head)]
        parents = {edge.tail for edge in edges if edge.head == node}
        current = {edge.tail for edge in edges if edge.head == node and not edge.lag}
        unrecorded = {observed, outcome}
        if observed in find_time_varying_nodes(diagram) and not _is_measured_once(diagram, panel, observed):
            unrecorded |= find_time_varying_nodes(diagram).difference(diagram.latent)
        if names := sorted(current & unrecorded):
            raise NotIdentifiedError(
                f"Dropout ({node}) depends on the value of {format_list(names)} that goes unrecorded, so no weighting "
                "can correct for it. If it depends on that of the period before, mark the arrow [lag=1]."
            )
        if any(edge.mark != "->" or edge.head != node for edge in edges):
            raise NotSupportedError(f"In long format, {node} can only have arrows into it. Draw a latent cause.")
        causes |= parents.intersection(diagram.latent)
        diagram = remove_node(diagram, node)
    return diagram, causes


def _is_measured_once(diagram: Diagram, panel: Panel, node: str) -> bool:
    return all(panel.is_constant(c.name) for c in diagram.columns(node) if panel.table.find_column(c.name))


class _Reshaper:
    """Accumulates the columns of the wide table, the wave of each node, and notes."""

    def __init__(self, panel: Panel, unit: str, period: str, drawn_names: Sequence[str]) -> None:
        self.panel, self.unit, self.period, self.drawn_names = panel, unit, period, drawn_names
        self.notes = [f"Each observation is one {unit}, over {len(panel.periods)} periods."]
        self.columns: dict[str, RawColumn] = {}
        self.wave_by_node: dict[str, int] = {}
        self.wave_by_suffix = {wave: wave for wave in range(1, len(panel.periods) + 1)}

    def unroll_diagram(self, diagram: Diagram) -> Diagram:
        """A variable that varies within units is unrolled, drawn so or not. An outcome that does not is one node."""
        panel, (outcome,) = self.panel, diagram.outcomes
        if self.period in diagram.nodes:  # Within a wave it is constant.
            diagram = remove_node(diagram, self.period)
        has_one_outcome = _is_measured_once(diagram, panel, outcome)
        if not (diagram.lagged or has_one_outcome):
            raise DiagramError(
                f"The diagram has no lagged arrow, so only the last period's exposure could affect {outcome}. Mark the "
                f"arrows that act across periods [lag=1]. For the effect within a period, omit {format_option('unit')} "
                f"and {format_option('period')}, and name the units in {format_option('cluster')}. For units that "
                f"adopt the exposure in turn, use {format_design_call('did', unit=self.unit, period=self.period)}."
            )
        varying = find_time_varying_nodes(diagram)
        for node in set(diagram.nodes).difference(varying, diagram.latent):
            names = [column.name for column in diagram.columns(node) if panel.table.find_column(column.name)]
            if not all(panel.is_constant(name) or panel.is_clock(name) for name in names):
                diagram = set_node_attributes(diagram, node, {"varying": "1"})
        for node in diagram.exposures:
            if _is_measured_once(diagram, panel, node) and panel.table.find_column(diagram.columns(node)[0].name):
                raise DataError(f"{node} never changes within a unit, so it is not repeated. Give one row for each.")
        first, last = panel.periods[0], panel.periods[-1]
        self.notes.append(f"The suffixes _1 to _{len(panel.periods)} stand for {self.period} {first} to {last}.")
        if not (has_one_outcome and outcome in find_time_varying_nodes(diagram)):
            return unroll(diagram, len(panel.periods))
        if any(edge.tail == outcome and edge.mark == "->" and edge.head != outcome for edge in diagram.lagged):
            raise DataError(
                f"{outcome} has one value for each unit, but the diagram draws it as a cause of later ones."
            )
        unrolled = unroll(diagram.with_role("outcome", ()), len(panel.periods))
        return _merge_waves(unrolled, outcome, diagram.attributes[outcome], len(panel.periods))

    def add_node_columns(self, diagram: Diagram, node: str) -> None:
        for column in diagram.columns(node):
            source, suffix = self._find_node_source(column.name) or (None, "")
            if source and suffix:
                self.wave_by_node[node] = self._add_wave_column(column.name, source, suffix)
            elif source and node in diagram.outcomes:
                self.wave_by_node[node] = len(self.panel.periods)
                self._add_final_outcome(diagram, source)
            elif source and self.panel.is_constant(source):
                self.columns[source] = self.panel.select_first_recorded(source)
            elif source:
                self.columns[source] = self.panel.select_period(source, 0)
                self.notes.append(f"{source} is taken from the first period.")

    def add_unit_column(self, name: str) -> None:
        source, suffix = _find_source(self.panel.table, name) or (name, "")
        if suffix:
            self._add_wave_column(name, source, suffix)
        elif self.panel.is_constant(name):
            self.columns[name] = self.panel.select_first_recorded(name)
        else:
            raise DataError(
                f"{name} varies within units, and weights, clusters, strata and subpopulations must describe whole "
                f"units. For its value in the first period, write {name}_1."
            )

    def select_varying_exposures(self, diagram: Diagram) -> tuple[Diagram, tuple[str, ...]]:
        """Order the exposures by wave. One that nobody has yet, or that was not recorded at the end, is not set."""
        exposures = sorted(diagram.exposures, key=lambda node: self.wave_by_node.get(node, 0))
        ancestors = diagram.ancestors(diagram.outcomes)
        exposures = [node for node in exposures if node in ancestors] or exposures
        level_counts = {node: self._count_levels(diagram.columns(node)[0].name) for node in exposures}
        if any(count > 1 for count in level_counts.values()):
            while not level_counts[exposures[-1]]:
                wave = self.wave_by_node[exposures[-1]]
                for node in [node for node in diagram.nodes if self.wave_by_node.get(node) == wave]:
                    if not self._count_levels(diagram.columns(node)[0].name):
                        diagram = remove_node(diagram, node)
                exposures.pop()
            if constant := [node for node in exposures if level_counts[node] == 1]:
                self.notes.append(f"Every unit has the same {format_list(constant)}, which is left as it is.")
            exposures = [node for node in exposures if node not in constant]
        return diagram.with_role("exposure", exposures), tuple(exposures)

    def accumulate_events(self, diagram: Diagram, waves: Waves) -> Waves:
        """If the outcome ends follow-up, carry it forward, and record its nodes."""
        (outcome,) = diagram.outcomes
        source, suffix = self._find_node_source(diagram.columns(outcome)[0].name) or ("", "")
        if not suffix or (event := self._find_terminal_level(diagram, source)) is None:
            return waves
        is_event = self.panel.read_values(source) == event
        event_waves = np.where(is_event.any(axis=0), is_event.argmax(axis=0), len(is_event))
        nodes = [node for node in diagram.nodes if node.rpartition("_")[0] == outcome.rpartition("_")[0]]
        nodes = sorted((node for node in nodes if node in self.wave_by_node), key=self.wave_by_node.__getitem__)
        if len(nodes) < self.wave_by_node[outcome]:
            raise DiagramError(f"{source} ends follow-up, so the diagram needs a node for it in every period.")
        for index, node in enumerate(nodes):
            self.columns[diagram.columns(node)[0].name] = self.panel.select_period(
                source, np.minimum(event_waves, index)
            )
        self.notes.append(f"{source} ends follow-up, so {outcome} says whether it has occurred by that period.")
        return replace(waves, event_nodes=tuple(nodes[: self.wave_by_node[outcome]]), event_value=event)

    def _find_node_source(self, name: str) -> tuple[str, str] | None:
        return _find_source(self.panel.table, name, is_copy=name not in self.drawn_names)

    def _find_terminal_level(self, diagram: Diagram, name: str) -> float | None:
        """Return the value of a binary column that is never reversed, and after which it or the exposure is missing."""
        values = self.panel.read_values(name)
        levels = np.unique(values[~np.isnan(values)]).tolist()
        is_missing = _flag_missing_cells(values)
        if source := self._find_node_source(diagram.columns(diagram.exposures[0])[0].name):
            is_missing |= _flag_missing_cells(self.panel.read_values(source[0]))
        for level, other in (levels, levels[::-1]) if len(levels) == 2 else ():
            has_occurred = np.logical_or.accumulate(values == level)
            if not (has_occurred & (values == other)).any() and (is_missing[1:] & has_occurred[:-1]).any():
                return float(level)
        if len(levels) <= _MAX_STATUS_LEVEL_COUNT:
            _reject_terminal_levels(name, levels, values, is_missing)
        return None

    def _add_wave_column(self, name: str, source: str, suffix: str) -> int:
        if int(suffix) not in self.wave_by_suffix:
            raise DataError(f"{name} names a wave that the data lack: {self.period} has {len(self.panel.periods)}.")
        self.columns[name] = self.panel.select_period(source, (wave := self.wave_by_suffix[int(suffix)]) - 1)
        return wave

    def _add_final_outcome(self, diagram: Diagram, name: str) -> None:
        panel = self.panel
        if not panel.is_constant(name):
            if self._find_terminal_level(diagram, name) is not None:
                raise DiagramError(f"{name} ends follow-up, so the diagram needs a node for it in every period.")
            self.columns[name] = panel.select_period(name, -1)
            return
        self.columns[name], values = panel.select_first_recorded(name), np.fmax.reduce(panel.read_values(name))
        if len(levels := np.unique(values[~np.isnan(values)])) != 2:
            return
        ends_early = panel.row_indices[-1] < 0
        counts = np.array(
            [[np.count_nonzero(end & (values == v)) for v in levels] for end in (ends_early, ~ends_early)]
        )
        log_odds_ratio = np.log(counts + 0.5).ravel() @ [1, -1, -1, 1]
        if abs(log_odds_ratio) - np.sqrt((1 / (counts + 0.5)).sum()) > np.log(_MAX_EARLY_END_ODDS_RATIO):
            raise DataError(
                f"{name} has one value for each unit, and largely tells whose rows end early. If it is an event that "
                "ends follow-up, give it in every row, and as the event only in the period in which it occurs."
            )

    def _count_levels(self, name: str) -> int:
        """Count up to two distinct values. A column that the table lacks is reported when it is loaded."""
        if (column := self.columns.get(name)) is None:
            return 2
        data = column.data if column.missing_mask is None else column.data[~column.missing_mask]
        return int(data.size and 1 + (data != data[0]).any())


def _flag_missing_cells(values: Array) -> Array:
    """Flag missing values, except in a period in which no unit has one recorded."""
    is_missing = np.isnan(values)
    return np.asarray(is_missing & ~is_missing.all(axis=1, keepdims=True))


def _reject_terminal_levels(name: str, levels: Sequence[float], values: Array, is_missing: Array) -> None:
    """Raise if follow-up nearly always ends after one of `levels`, since that event would be taken for dropout."""
    is_last = np.logical_and.accumulate(is_missing[:0:-1])[::-1]
    for level in levels:
        has_level = (values[:-1] == level) & ~is_missing[:-1]
        count, end_count = np.count_nonzero(has_level), np.count_nonzero(has_level & is_last)
        if end_count > _MIN_TERMINAL_FRACTION * (count + 1):
            raise DataError(
                f"Follow-up ends after {end_count:,} of the {count:,} rows with one value of {name}, so that value is "
                f"an event and not a cause of dropout. Give {name} two values, and remove each unit's rows after its "
                f"event. For competing events, give one row for each unit, and mark {name} with [time=...]."
            )


def _merge_waves(diagram: Diagram, name: str, attributes: Mapping[str, str], wave_count: int) -> Diagram:
    """Replace the copies of `name` by one node, which has the causes of all of them."""
    copies = {f"{name}_{wave}" for wave in range(1, wave_count + 1)}

    def generate_edges() -> Iterator[Edge]:
        for edge in diagram.links:
            tail, head = (name if node in copies else node for node in (edge.tail, edge.head))
            if tail != head and not (edge.mark == "->" and edge.tail in copies - {f"{name}_{wave_count}"}):
                yield Edge(tail, edge.mark, head)

    nodes = {node: values for node, values in diagram.attributes.items() if node not in copies}
    own = {key: value for key, value in attributes.items() if key not in ("pos", "varying")}
    return Diagram({**nodes, name: own}, {edge: {} for edge in generate_edges()})
