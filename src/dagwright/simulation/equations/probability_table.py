"""An equation given as a table of probabilities."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dagwright.errors import DagwrightError, format_list
from dagwright.simulation.equations.base import (
    DiscreteEquation,
    ValueArray,
    VariableValues,
    to_level,
    to_number,
    to_sorted_levels,
)
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

MAX_TABLE_CELLS = 2**24
SUM_TOLERANCE = 1e-6


class ProbabilityTable(DiscreteEquation):
    """The probability of each level, for each combination of the parents named in `given`.

    A row is `{level: probability}`, or one number: the probability of 1 rather than 0. Without
    parents, `rows` is one row. With them, it maps a parent's value (a tuple, for several) to a row.
    """

    def __init__(self, rows: Any, given: str | Sequence[str] = ()) -> None:
        self.inputs = (given,) if isinstance(given, str) else tuple(given)
        if self.inputs and not (isinstance(rows, Mapping) and rows):
            raise DagwrightError(f"The table needs a row for each value of {format_list(self.inputs)}.")
        keyed_rows = rows.items() if self.inputs else [((), rows)]
        normalized_rows = {self._normalize_key(key): _normalize_row(row) for key, row in keyed_rows}
        self.levels = to_sorted_levels((level for row in normalized_rows.values() for level in row), "A table")
        self.parent_levels = tuple(
            to_sorted_levels((key[axis] for key in normalized_rows), f"The table's column {name}")
            for axis, name in enumerate(self.inputs)
        )
        shape = tuple(map(len, self.parent_levels))
        if math.prod(shape) * len(self.levels) > MAX_TABLE_CELLS:
            raise DagwrightError(f"A probability table can have {MAX_TABLE_CELLS:,} cells at most.")
        table = np.full((*shape, len(self.levels)), np.nan)
        index_maps = [{level: index for index, level in enumerate(axis)} for axis in self.parent_levels]
        for key, row in normalized_rows.items():
            index = tuple(axis[value] for axis, value in zip(index_maps, key, strict=True))
            table[index] = [row.get(level, 0) for level in self.levels]
        self._table = table.reshape(-1, len(self.levels))
        self._is_row_defined = ~np.isnan(self._table[:, 0])
        self._cumulative = np.ascontiguousarray(np.cumsum(self._table, axis=1).T[:-1])

    def compute_probabilities(self, variable_values: VariableValues, size: int) -> Array:
        return self._table.take(self._get_row_indices(variable_values, size), axis=0)

    def compute_values(self, variable_values: VariableValues, noise: Array, size: int) -> ValueArray:
        if not self.inputs and len(self.levels) > 8:
            return ValueArray.from_levels(self.levels, np.searchsorted(self._cumulative[:, 0], noise, "right"))
        row_indices, level_indices = self._get_row_indices(variable_values, size), np.zeros(size, np.int64)
        for cumulative in self._cumulative:
            level_indices += noise >= (cumulative.take(row_indices) if self.inputs else cumulative[0])
        return ValueArray.from_levels(self.levels, level_indices)

    def get_referenced_levels(self) -> Mapping[str, tuple[Level, ...]]:
        return dict(zip(self.inputs, self.parent_levels, strict=True))

    def __str__(self) -> str:
        if self.inputs:
            return f"{format_list(self.levels, 'or', 6)}, by a table on {format_list(self.inputs)}"
        level_probabilities = zip(self.levels, self._table[0], strict=True)
        return format_list((f"{level} ({probability:.3g})" for level, probability in level_probabilities), "or", 6)

    def __repr__(self) -> str:
        return f"<ProbabilityTable: {self}>"

    def _normalize_key(self, key: Any) -> tuple[Level, ...]:
        values = key if isinstance(key, tuple) else (key,)
        if len(values) != len(self.inputs):
            raise DagwrightError(f"The table's row {key!r} needs one value for each of {format_list(self.inputs)}.")
        return tuple(to_level(value, "A value in a table") for value in values)

    def _get_row_indices(self, variable_values: VariableValues, size: int) -> Array:
        row_indices, is_defined = np.zeros(size, np.intp), np.ones(size, bool)
        for name, axis in zip(self.inputs, self.parent_levels, strict=True):
            level_indices = variable_values[name].get_level_indices(axis)
            is_defined &= level_indices >= 0
            row_indices = row_indices * len(axis) + level_indices
        is_defined &= self._is_row_defined.take(row_indices, mode="clip")
        if not is_defined.all():
            unit_index = int(is_defined.argmin())
            missing = format_list(f"{name} = {variable_values[name].get_level(unit_index)!r}" for name in self.inputs)
            raise DagwrightError(f"Its table has no row for {missing}. Add one.")
        return row_indices


def _normalize_row(row: object) -> dict[Level, float]:
    if not isinstance(row, Mapping):
        probability = _to_probability(row)
        return {0: 1 - probability, 1: probability}
    probabilities = {to_level(level, "A level"): _to_probability(p) for level, p in row.items()}
    total = math.fsum(probabilities.values())
    if abs(total - 1) > SUM_TOLERANCE:
        raise DagwrightError(
            f"The probabilities {dict(row)!r} sum to {total:.7g}, not 1. If the keys are a "
            "parent's values, name the parent: ProbabilityTable(rows, given=...)."
        )
    return {level: probability / total for level, probability in probabilities.items()}


def _to_probability(value: object) -> float:
    probability = to_number(value, "A probability")
    if not 0 <= probability <= 1:
        raise DagwrightError(f"A probability must be between 0 and 1, not {value}.")
    return probability
