"""A table in long format, with a row for each unit and period, read as one row for each unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from dagwright.effects.specification.periods import order_periods
from dagwright.errors import DataError
from dagwright.models.preparation.tables import collect_frame
from dagwright.spelling import format_option
from dagwright.tables.backends.streaming import get_memory_limit
from dagwright.tables.backends.table import InMemoryTable, Table
from dagwright.tables.dataset import Array
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.raw_column import RawColumn

MAX_PERIODS = 40
_BYTES_PER_CELL = 64
"""A value is held as read, by unit and period, and in the working arrays of each fit."""


@dataclass(frozen=True, eq=False)
class Panel:
    table: InMemoryTable
    periods: tuple[str, ...]
    row_indices: Array
    """The row of each period and unit, or -1."""
    unkeyed_count: int
    """The number of rows without a unit or a period."""

    @classmethod
    def from_table(cls, table: Table, unit: str, period: str, names: Sequence[str]) -> "Panel":
        """Hold the columns `names` in memory. The units are in the order of their labels."""
        table = _load_columns(table, [unit, period, *names])
        row_count = table.frame.size
        keyed = build_table(table, {name: read_column(table, name) for name in (unit, period)})
        keyed = add_columns(keyed, {"\0row": RawColumn(np.arange(row_count, dtype=float))})
        rows = keyed.load_dataset(
            [period, "\0row"],
            categorical=[period],
            identifiers=[period],
            numeric=["\0row"],
            cluster=unit,
            allow_frequency_table=True,
        ).load_into_memory("A table in long format")
        column, block = rows.columns[period], rows.block
        if not 1 < len(column.levels) <= MAX_PERIODS:
            raise DataError(
                f"{format_option('period')} needs 2 to {MAX_PERIODS} periods that the units share, and {period} has "
                f"{len(column.levels):,} value(s). Number the visits of each unit, or merge periods."
            )
        row_indices = np.full((len(column.levels), rows.clusters), -1)
        row_indices[block.values[period], block.clusters] = block.values["\0row"]
        if duplicate_count := rows.size - np.count_nonzero(row_indices >= 0):
            raise DataError(
                f"{duplicate_count:,} row(s) repeat the {unit} and {period} of another. Keep one row for each unit and "
                f"period. If the numbers in {unit} repeat across sites, join the two columns into one."
            )
        order = order_periods(column)
        labels = [str(column.levels[index]) for index in order]
        return cls(table, tuple(labels), row_indices[order], row_count - rows.size)

    def read_values(self, name: str) -> Array:
        """Return `encode_cells` for each period and unit."""
        return np.append(encode_cells(read_column(self.table, name)), np.nan)[self.row_indices]

    def select_period(self, name: str, index: int | Array) -> RawColumn:
        """`index` is that of one period, or of a period for each unit."""
        unit_indices = np.arange(self.row_indices.shape[1])
        return take_or_missing(read_column(self.table, name), self.row_indices[index, unit_indices])

    def select_first_recorded(self, name: str) -> RawColumn:
        return self.select_period(name, np.isnan(self.read_values(name)).argmin(axis=0))

    def is_constant(self, name: str) -> bool:
        """Whether no unit has two values."""
        values = self.read_values(name)
        return not (np.fmin.reduce(values) < np.fmax.reduce(values)).any()

    def is_clock(self, name: str) -> bool:
        """Whether every unit's value changes by the same amount from the first period, as an age does."""
        changes = (values := self.read_values(name)) - values[0]
        return not (np.fmax.reduce(changes, axis=1) - np.fmin.reduce(changes, axis=1) > 1e-6).any()


def encode_cells(column: RawColumn) -> Array:
    """Return numbers that are equal for equal cells, and NaN for missing ones. `take` does not change them."""
    if column.numbers is None or not column.strings:
        return column.to_floats()
    cells = [*map(repr, column.numbers.tolist()), *column.strings]
    return np.append(np.unique(cells, return_inverse=True)[1], np.nan)[column.data]


def take_or_missing(column: RawColumn, indices: Array) -> RawColumn:
    """Return the rows at `indices`, with a missing value for -1."""
    taken = column.take(indices)
    if column.numbers is None:
        return replace(taken, data=np.where(indices < 0, np.nan, taken.data))
    return replace(taken, data=np.where(indices < 0, -1, taken.data.astype(np.intp)))


def build_table(source: Table, columns: Mapping[str, RawColumn]) -> InMemoryTable:
    """Return `columns` as a table, with the origin, notes and options of `source`."""
    values = list(columns.values())
    frame = Frame(len(values[0].data), values.__getitem__, replace(source.parse_options, missing={}), source.origin)
    return InMemoryTable(
        headers=list(columns), frame=frame, origin=source.origin, notes=source.notes, parse_options=source.parse_options
    )


def add_columns(table: InMemoryTable, columns: Mapping[str, RawColumn]) -> InMemoryTable:
    """Add `columns`, which replace any of the same name."""
    return build_table(table, {name: read_column(table, name) for name in table.column_names} | dict(columns))


def read_column(table: InMemoryTable, name: str) -> RawColumn:
    return table.frame.parse_column(table.get_column_index(name), name)


def _load_columns(table: Table, names: Sequence[str]) -> InMemoryTable:
    indices = {name: table.get_column_index(name) for name in names}
    if isinstance(table, InMemoryTable):
        return table
    required_bytes = _BYTES_PER_CELL * len(indices) * table.map_reduce_frames(attrgetter("size"), indices)
    if required_bytes > get_memory_limit():
        raise DataError(
            f"A table in long format is reshaped in memory, which needs about {required_bytes / 1e9:,.1f} GB, and this "
            f"machine has {get_memory_limit() / 1e9:,.1f} GB. Give one row for each unit, which streams."
        )
    frame = collect_frame(table, indices)
    return build_table(table, {name: frame.column_getter(index) for name, index in indices.items()})
