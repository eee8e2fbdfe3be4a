"""Count the rows of a table by the values of some of its columns."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dagwright.errors import DataError, format_suggestions

Cell = tuple[Hashable, ...]


@dataclass(frozen=True)
class ContingencyTable:
    variables: tuple[str, ...]
    rows: Sequence[Cell]
    """Each row's values of the variables."""
    counts: Mapping[Cell, float]
    """The total count of each cell that is not empty."""

    def get_levels(self, variable: str) -> list[Hashable]:
        position = self.variables.index(variable)
        return list(dict.fromkeys(cell[position] for cell in self.counts))


def count_cells(
    table: Any, columns: Mapping[str, Sequence[str]], counts: str | Sequence[float] | None
) -> ContingencyTable:
    """`columns` maps each variable to its columns; a column of its own name can represent them."""
    header = [str(name) for name in getattr(table, "column_names", getattr(table, "columns", table))]
    values = [_read_variable(table, header, name, column_names) for name, column_names in columns.items()]
    if isinstance(counts, str):
        counts = _read_column(table, header, counts)
    weights = [1] * len(values[0]) if counts is None else _to_list(counts)
    if any(len(column) != len(weights) for column in values):
        raise DataError("The table's columns and counts differ in length.")
    if not all(isinstance(n, Real) and 0 <= float(n) < math.inf for n in set(weights)):
        raise DataError("Counts must be numbers, none of them negative or missing.")
    rows = list(zip(*values, strict=True))
    totals: dict[Cell, float] = {}
    for cell, weight in zip(rows, weights, strict=True):
        if weight:
            totals[cell] = totals.get(cell, 0) + weight
    if not totals:
        raise DataError("The table has no rows with a count above zero.")
    # Sorting makes the cell that an error names independent of the order of the rows.
    return ContingencyTable(tuple(columns), rows, {cell: totals[cell] for cell in sorted(totals, key=repr)})


def _read_variable(table: Any, header: list[str], name: str, columns: Sequence[str]) -> list[Any]:
    if name in header and not set(columns) <= set(header):
        columns = [name]
    values = [_read_column(table, header, column) for column in columns]
    return values[0] if len(values) == 1 else list(zip(*values, strict=False))


def _read_column(table: Any, header: list[str], name: str) -> list[Any]:
    if name not in header:
        raise DataError(f"The table has no column {name!r}.{format_suggestions(name, header)}")
    values = _to_list(table[name])
    if any(repr(level) in ("None", "nan", "<NA>", "NaT") for level in set(values)):
        raise DataError(f"The column {name!r} has missing values. Drop or fill those rows first.")
    return values


def _to_list(column: Any) -> list[Any]:
    """Convert an Arrow, pandas, NumPy or polars array to a list of Python values."""
    for method in ("to_pylist", "tolist", "to_list"):
        if hasattr(column, method):
            return list(getattr(column, method)())
    return list(column)
