"""The declaration of a time-to-event outcome, and the detection of one that is not declared."""

import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from dagwright.diagram.declarations import resolve_declared_column
from dagwright.diagram.model import Diagram
from dagwright.errors import DataError, format_list
from dagwright.tables.backends.table import Table
from dagwright.tables.dataset import Array, Block
from dagwright.tables.normalization import BOOLEAN_LABELS, casefold_name
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.raw_column import RawColumn

MAX_STATUS_LEVELS = 12
_MIN_FOLLOW_UP_VALUES = 8
_SAMPLE_ROW_COUNT = 5_000
_CALENDAR_YEARS = (1_800, 2_100)
_MIN_RANK_DIFFERENCE = 0.15
_CALENDAR_CYCLES = {"month": 12, "day": 31, "hour": 24}

# Patterns of names in snake case. `re` compiles them on first use.
_EVENTS = (
    "events?|deaths?|dead|died|die|deceased|mort|mortality|alive|survived|vital|fate|cens|censor|censored|censoring|"
    "cnsr|delta|fail|failed|failure|relapsed?|recur|recurrence|progression|rejection|arrest|arrested|rearrest|recid|"
    "churn|churned|settled"
)
_UNITS = "times?|days?|weeks?|wks?|months?|mos?|years?|yrs?|hours?|duration|durat|dur"
_ENDPOINTS = "os|pfs|dfs|rfs|efs"
_FOLLOW_UP = f"fu|fup|fol|follow|followup|surv|survival|{_ENDPOINTS}|event|fail|failure|cens|obs|exit"
_STATUS_NAME = rf"(?:.+_)?(?:{_EVENTS})(?:_.+|\d+|yn)?|(?:[a-z]|{_FOLLOW_UP})?_?(?:status|stat)\d?|d\d?"
_FOLLOW_UP_NAME = (
    rf"(?:{_UNITS}|t|len)_?(?:of_)?(?:{_FOLLOW_UP})(?:_?up)?"
    rf"|(?:{_FOLLOW_UP})_?(?:up_?)?(?:{_UNITS}|t)(?:_(?:{_UNITS}))?"
    rf"|(?:{_UNITS})_?to_?(?:{_EVENTS}).*|follow_?up|tte|stime"
)
_DURATION_NAME = (
    rf"(?:{_UNITS}|{_ENDPOINTS}|t|ttr|stop|spell|tenure|survival|surv|aval)(?:_(?:in_)?(?:{_UNITS})|\d)?|[a-z]_?time"
)
_INTERVAL_WORDS = {"start": "stop|end", "begin": "end", "entry": "exit", "enter": "exit", "1": "2", "0": "1|"}


@dataclass(frozen=True)
class FollowUp:
    """The attributes of a time-to-event outcome. `time` and `entry` name columns."""

    time: str
    entry: str | None
    censored: str | None
    has_dates: bool

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.time, self.entry) if self.entry else (self.time,)


def resolve_follow_up(diagram: Diagram, status: str, table: Table) -> FollowUp | None:
    """Return the follow-up of the column `status`, or None if its node has no `time`, or has one as a note."""
    node = diagram.node_of(status)
    if not ((time := diagram.get_declared_column(node, "time")) and table.find_column(status)):
        return None
    sample = _sample_columns(table, [name for name in (status, time) if table.find_column(name)])
    if sample.count_values(status) > MAX_STATUS_LEVELS:
        if time in sample.values and sample.count_values(time) == 2 and re.fullmatch(_STATUS_NAME, to_snake_case(time)):
            raise DataError(
                f'{node} has time="{time}", but {time} is the status and {status} the time. Make {time} the outcome: '
                f'{time} [time="{status}"].'
            )
        return None
    if not resolve_declared_column(diagram, node, "time", table):
        return None
    if entry := diagram.attributes[node].get("entry"):
        if entry := diagram.get_declared_column(node, "entry"):
            table.get_column_index(entry)
        elif diagram.attributes[node]["entry"].strip().lower() not in ("0", "none"):
            raise DataError(f"entry on {node} must name the column of entry times, not a number.")
    return FollowUp(time, entry or None, diagram.attributes[node].get("censored"), time in sample.date_columns)


def find_time_to_event_nodes(diagram: Diagram, table: Table) -> list[str]:
    nodes = (node for node in diagram.nodes if diagram.get_declared_column(node, "time"))
    return [node for node in nodes if resolve_follow_up(diagram, diagram.columns(node)[0].name, table)]


def find_person_column(block: Block, entry: str, time: str, identifiers: Sequence[str]) -> str | None:
    """Return the first of `identifiers` that repeats, and whose rows never overlap in time."""
    for name in identifiers:
        order = np.lexsort([block.values[entry], block.values[name]])
        people, entries, exits = (block.values[column][order] for column in (name, entry, time))
        is_repeat = (people[1:] == people[:-1]) & (people[1:] >= 0)
        if is_repeat.any() and not (is_repeat & (entries[1:] < exits[:-1])).any():
            return name
    return None


def reject_undeclared_follow_up(diagram: Diagram, status: str, table: Table) -> None:
    """Raise if `status` is plainly the status of a follow-up time, or of start-stop intervals, in `table`."""
    node, header = diagram.node_of(status), table.find_column(status)
    if not header or diagram.attributes[node].get("time", "").strip().lower() == "none":
        return
    drawn = {table.find_column(column.name) for name in diagram.nodes for column in diagram.columns(name)}
    names = {name: to_snake_case(name) for name in table.column_names if name != header}
    key = to_snake_case(header)
    is_status = bool(re.fullmatch(_STATUS_NAME, key))
    # Where another column is named as a status, the follow-up time is its own.
    can_be_status = is_status or not any(re.fullmatch(_STATUS_NAME, other) for other in names.values())
    stem = re.escape(re.sub(rf"_?(?:status|stat|{_EVENTS})_?", "", key) or key)
    own_pattern = rf"{stem}_?(?:{_UNITS})|(?:{_UNITS}|t|tt)_?(?:to_?)?{stem}"
    times = own_times = [name for name in names if re.fullmatch(own_pattern, names[name])]
    times = times + [name for name in names if can_be_status and re.fullmatch(_FOLLOW_UP_NAME, names[name])]
    times += [name for name in names if is_status and re.fullmatch(_DURATION_NAME, names[name]) and name not in drawn]
    intervals = _find_interval_columns(names) if can_be_status else []
    if not (times or intervals):
        return
    sample = None
    with suppress(DataError):  # An unreadable column must not stop an analysis that does not use it.
        sample = _sample_columns(table, [header, *times, *(name for pair in intervals for name in pair)])
    if sample is None or sample.count_values(header) > (MAX_STATUS_LEVELS // 2 if is_status else 2):
        return
    labels = [casefold_name(label) for label in sample.labels[header]]
    if labels and not any(label in BOOLEAN_LABELS or re.search(_EVENTS, label) for label in labels):
        return

    def is_follow_up(time: str) -> bool:
        is_named = is_status or time in own_times or key in ("y", "outcome")
        return sample.is_duration(time, header) and (is_named or sample.is_associated(time, header))

    alternative = f'If everyone was followed equally long, or it is no status, write {node} [time="none"].'
    for start, stop in intervals:
        is_named = is_status or not start[-1].isdigit()
        if is_named and is_follow_up(stop) and (sample.values[start] > sample.values[stop]).mean() <= 0.01:
            raise DataError(
                f"The rows look like intervals from {start} to {stop}, with {status} as the status at their end. As a "
                f'plain outcome it would ignore censoring. In the diagram, write {node} [time="{stop}", '
                f'entry="{start}"]. {alternative}'
            )
    if times := list(dict.fromkeys(filter(is_follow_up, times))):
        # Of dtime and rtime, death has the first; of t1 and t2, d2 has the second.
        times.sort(key=lambda name: (name not in own_times, names[name][-1] != key[-1], names[name][0] != key[0]))
        raise DataError(
            f"{status} looks like a status with its follow-up time in {format_list(times, 'or', max_items=4)}. As a "
            f'plain outcome it would ignore censoring. In the diagram, write {node} [time="{times[0]}"]. {alternative}'
        )


def reject_undeclared_entry(diagram: Diagram, node: str, follow_up: FollowUp, table: Table) -> None:
    """Raise if the follow-up time of `node` is plainly the end of an interval, and its start is not declared."""
    if "entry" in diagram.attributes[node]:
        return
    for start, stop in _find_interval_columns({name: to_snake_case(name) for name in table.column_names}):
        if stop == table.find_column(follow_up.time) and not stop[-1].isdigit():
            values = _sample_columns(table, [start, stop]).values
            if (values[start] > 0).any() and (values[start] > values[stop]).mean() <= 0.01:
                raise DataError(
                    f"The rows look like intervals from {start} to {stop}, but {node} has no entry. In the diagram, "
                    f'add entry="{start}" to it or, if every row is at risk from time 0, entry="none".'
                )


def _find_interval_columns(names: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the pairs of columns that are named as the two ends of a time interval, such as tstart and tstop."""
    pairs = []
    for start, key in names.items():
        for first, last in _INTERVAL_WORDS.items():
            affix = "(?:t|time)_?" if first.isdigit() else rf"_?(?:t|age|{_UNITS})?_?"
            if match := re.fullmatch(rf"({affix}){first}({'' if first.isdigit() else affix})", key):
                pairs += [
                    (start, stop) for stop in names if re.fullmatch(f"{match[1]}(?:{last}){match[2]}", names[stop])
                ]
    return pairs


def to_snake_case(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").casefold()


@dataclass(frozen=True)
class _ColumnSample:
    """A systematic sample of rows. A label is a negative code in `values`, and is listed in `labels`."""

    values: Mapping[str, Array]
    labels: Mapping[str, frozenset[str]]
    date_columns: frozenset[str]

    @classmethod
    def from_frame(cls, column_indices: Mapping[str, int], frame: Frame) -> "_ColumnSample":
        columns = {name: frame.parse_column(index, name) for name, index in column_indices.items()}
        step = slice(None, None, frame.size // _SAMPLE_ROW_COUNT | 1)
        return cls(
            {name: _encode_cells(column.take(step)) for name, column in columns.items()},
            {name: frozenset(column.strings[:_SAMPLE_ROW_COUNT]) for name, column in columns.items()},
            frozenset(name for name, column in columns.items() if column.metadata.unit == "date"),
        )

    def __add__(self, other: "_ColumnSample") -> "_ColumnSample":
        values = {name: np.concatenate([column, other.values[name]]) for name, column in self.values.items()}
        return _ColumnSample(
            {name: column[:: len(column) // _SAMPLE_ROW_COUNT | 1] for name, column in values.items()},
            {name: labels | other.labels[name] for name, labels in self.labels.items()},
            self.date_columns | other.date_columns,
        )

    def count_values(self, name: str) -> int:
        values = self.values[name]
        return len(np.unique(values[np.isfinite(values)]))

    def is_duration(self, name: str, status: str) -> bool:
        """Whether a column has a length of time for most rows of each status, and no calendar times or panel waves."""
        values = self.values[name][np.isfinite(self.values[name])]
        counts = np.unique(values, return_counts=True)[1]
        if (
            len(counts) < _MIN_FOLLOW_UP_VALUES
            or len(values) < 0.9 * len(self.values[name])
            or (values < 0).mean() > 0.01
        ):
            return False
        is_calendar_time = _CALENDAR_YEARS[0] < values.min() and values.max() < _CALENDAR_YEARS[1]
        is_calendar_time |= values.max() == _CALENDAR_CYCLES.get(name.casefold())
        is_positive, statuses = self.values[name] != 0, np.unique(self.values[status], return_inverse=True)[1]
        is_recorded_for_all = (np.bincount(statuses, is_positive) >= np.bincount(statuses) // 2).all()
        return bool(is_recorded_for_all and not (is_calendar_time or 1 < counts.min() == counts.max()))

    def is_associated(self, name: str, status: str) -> bool:
        """Whether the mean percentile of a column differs between the two levels of `status`."""
        values, statuses = self.values[name], self.values[status]
        percentiles, is_first = np.searchsorted(np.sort(values), values) / len(values), statuses == statuses[0]
        if is_first.all() or not is_first.any():
            return False
        return bool(abs(percentiles[is_first].mean() - percentiles[~is_first].mean()) > _MIN_RANK_DIFFERENCE)


def _encode_cells(column: RawColumn) -> Array:
    if column.numbers is None:
        return column.to_floats()
    label_codes = [-1.0 - zlib.crc32(ascii(casefold_name(label)).encode()) for label in column.strings]
    return np.asarray(np.concatenate([column.numbers, label_codes, [np.nan]])[column.data])


def _sample_columns(table: Table, names: Sequence[str]) -> _ColumnSample:
    column_indices = {name: table.get_column_index(name) for name in names}
    return table.map_reduce_frames(partial(_ColumnSample.from_frame, column_indices), column_indices)
