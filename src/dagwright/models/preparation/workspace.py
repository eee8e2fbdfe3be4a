"""Evaluate assignments, filters and lags on the raw columns of a frame, with Stata's or R's missing values."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from dagwright.errors import DataError, NotSupportedError, format_list
from dagwright.formula.arithmetic import COMPARISONS
from dagwright.formula.tree import Assignment, Constant, Expression, Filter, Step, Variable
from dagwright.models.design.expressions import BOOLEAN_OPERATORS, DIFFERENTIABLE_OPERATORS
from dagwright.models.preparation.aggregates import compute_aggregate
from dagwright.tables.dataset import Array
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.raw_column import ColumnMetadata, RawColumn

_STATA_EPOCH_DAYS = 3_653
"""Stata counts days from 1960, and the reader from 1970."""
_LOGICAL_VALUES = {"TRUE": 1.0, "True": 1.0, "true": 1.0, "FALSE": 0.0, "False": 0.0, "false": 0.0}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{operator: rules[0] for operator, rules in DIFFERENTIABLE_OPERATORS.items()},
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "mod": np.mod,
    "min": np.minimum,
    "max": np.maximum,
}


@dataclass(frozen=True, eq=False)
class DataProgram:
    steps: Sequence[Step]
    dialect: str
    panel: tuple[str | None, str | None]
    verbatim_names: frozenset[str]
    """The columns whose labels and level order stay as the reader gives them."""
    metadata: dict[str, ColumnMetadata]
    """Receives the metadata of each source column as it is read."""

    def transform_frame(self, headers: Sequence[str], source_indices: Mapping[str, int], frame: Frame) -> Frame:
        workspace = _Workspace(self, frame, source_indices)
        with np.errstate(all="ignore"):
            for step in self.steps:
                workspace.execute_step(step)
        row_numbers: Any = frame.row_numbers
        if workspace.row_indices is not None:
            indices = workspace.row_indices
            row_numbers = indices + 1 if row_numbers is None else np.asarray(row_numbers)[indices]
        options = replace(frame.parse_options, missing={})  # The declared codes are already missing.
        return Frame(workspace.size, lambda i: workspace.get_column(headers[i]), options, frame.origin, row_numbers)


class _Workspace:
    """An expression's value is an array of floats with NaN for missing values, or of text with "" for them."""

    def __init__(self, program: DataProgram, frame: Frame, source_indices: Mapping[str, int]) -> None:
        self._program, self._frame, self._source_indices = program, frame, source_indices
        self._is_stata = program.dialect == "stata"
        self._columns: dict[str, RawColumn] = {}
        self.size = frame.size
        self.row_indices: Array | None = None

    def execute_step(self, step: Step) -> None:
        if isinstance(step, Filter):
            condition = self._evaluate_condition(step.condition)
            indices = np.flatnonzero(np.broadcast_to(condition == 1, self.size))
            self._columns = {name: column.take(indices) for name, column in self._columns.items()}
            self.size, self.row_indices = (
                len(indices),
                indices if self.row_indices is None else self.row_indices[indices],
            )
        elif isinstance(step.expression, Variable) and not step.aggregate:
            self._columns[step.name] = self.get_column(step.expression.name)
        else:
            values = self._aggregate(step) if step.aggregate else self._evaluate(step.expression)
            self._columns[step.name] = _to_raw_column(np.broadcast_to(values, self.size))

    def get_column(self, name: str) -> RawColumn:
        if name not in self._columns:
            column = self._frame.parse_column(self._source_indices[name], name, keep_non_answers=True)
            self._program.metadata[name] = metadata = column.metadata
            if name not in self._program.verbatim_names:
                if metadata.category_order:
                    column = replace(column, metadata=replace(metadata, level_order=metadata.category_order))
                column = column if self._program.dialect == "formula" else self._remove_labels(name, column)
            self._columns[name] = column if self.row_indices is None else column.take(self.row_indices)
        return self._columns[name]

    def _remove_labels(self, name: str, column: RawColumn) -> RawColumn:
        if column.unlabelled is None:
            is_numeric_category = self._is_stata and column.metadata.discrete and not column.strings
            return RawColumn(column.to_floats()) if is_numeric_category else column
        codes = column.unlabelled.to_floats()
        if column.missing_mask is not None and self._frame.parse_options.resolve_for_column(name).missing:
            codes = np.where(column.missing_mask, np.nan, codes)
        return RawColumn(codes)

    def _evaluate(self, expression: Expression) -> Array:
        if isinstance(expression, Variable):
            return self._read_variable(expression.name)
        if isinstance(expression, Constant):
            return np.array([expression.value])
        operator, operands = expression.operator, expression.operands
        if operator == "na":
            return np.array([np.nan])
        if operator == "is_missing":
            return _flag_missing(self._evaluate(operands[0])).astype(float)
        if operator == "number":
            return _convert_numeric_text(self._evaluate(operands[0]))
        if operator in COMPARISONS:
            return self._compare(operator, *operands)
        if operator in ("&", "|"):
            left, right = map(self._evaluate_condition, operands)
            decisive = float(operator == "|")
            return np.where((left == decisive) | (right == decisive), decisive, left * right)
        if operator == "if":
            return self._choose(*operands)
        if operator == "lag":
            return self._shift(self._evaluate(operands[0]), self._evaluate_number(operands[1]).item())
        if operator not in _ARITHMETIC:
            raise NotSupportedError("The model uses a function that cannot be evaluated. Compute it as a column.")
        function = {"min": np.fmin, "max": np.fmax}.get(operator) if self._is_stata else None
        arguments = [self._evaluate_number(operand) for operand in operands]
        values: Array = (function or _ARITHMETIC[operator])(*arguments)
        if not self._is_stata:
            return values
        is_valid = np.isfinite(values) & (operator != "**" or ~np.isnan(arguments[0] + arguments[1]))
        return np.where(is_valid, values, np.nan)

    def _evaluate_number(self, expression: Expression) -> Array:
        values = self._evaluate(expression)
        if _is_text(values):
            subject = expression.name if isinstance(expression, Variable) else repr(str(values[0]))
            raise DataError(f"{subject} is text, so it cannot be used as a number.")
        return values

    def _evaluate_condition(self, expression: Expression) -> Array:
        """Return 0 or 1. A missing value is true in Stata, and otherwise stays missing."""
        values = self._evaluate_number(expression)
        return np.where(np.isnan(values), 1.0 if self._is_stata else np.nan, values != 0)

    def _read_variable(self, name: str) -> Array:
        column = self.get_column(name)
        if column.numbers is not None and column.strings:
            if not (self._is_stata or len(column.numbers)) and set(column.strings) <= _LOGICAL_VALUES.keys():
                return np.array([*map(_LOGICAL_VALUES.get, column.strings), np.nan]).take(column.data)
            numbers = (f"{number:.15g}" for number in column.numbers.tolist())
            return np.array([*numbers, *column.strings, ""]).take(column.data)
        values = column.to_floats()
        if not (self._is_stata and column.metadata.unit == "date"):
            return values
        if (values % 1 > 0).any():
            raise NotSupportedError(f"{name} holds times of day, which cannot be used in a Stata expression.")
        return values + _STATA_EPOCH_DAYS

    def _compare(self, operator: str, *operands: Expression) -> Array:
        left, right = (self._evaluate_against(*pair) for pair in (operands, operands[::-1]))
        if _is_text(left) != _is_text(right):
            names = format_list(operand.name for operand in operands if isinstance(operand, Variable))
            raise DataError(
                f"A condition on {names or 'a computed value'} compares text with a number. If the data have "
                "value labels, give the Stata file itself, which keeps their codes."
            )
        if not self._is_stata:
            is_missing = _flag_missing(left) | _flag_missing(right)
            return np.where(is_missing, np.nan, BOOLEAN_OPERATORS[operator](left, right))
        if not _is_text(left):
            left, right = (np.where(np.isnan(values), np.inf, values) for values in (left, right))
        return np.asarray(BOOLEAN_OPERATORS[operator](left, right), float)

    def _evaluate_against(self, expression: Expression, other: Expression) -> Array:
        """Evaluate one side of a comparison. Text beside a numeric column is a label, a date or a number."""
        values = self._evaluate(expression)
        if not (isinstance(expression, Constant) and _is_text(values) and isinstance(other, Variable)):
            return values
        column, text = self.get_column(other.name), str(expression.value)
        if column.strings:
            return values
        if text in (codes := self._program.metadata.get(other.name, column.metadata).label_codes):
            return np.array([codes[text]])
        with suppress(ValueError):
            if column.metadata.unit == "date" and not self._is_stata:
                return np.array([(np.datetime64(text) - np.datetime64(0, "s")) / np.timedelta64(1, "D")])
            return np.array([float(text or "nan")])
        return values

    def _choose(self, condition: Expression, *branches: Expression) -> Array:
        selector, values = self._evaluate_condition(condition), [self._evaluate(branch) for branch in branches]
        if any(map(_is_text, values)):
            values = [v if _is_text(v) else np.where(np.isnan(v), "", np.char.mod("%.15g", v)) for v in values]
        missing = "" if _is_text(values[0]) else np.nan
        return np.where(np.isnan(selector), missing, np.where(selector == 1, *values))

    def _shift(self, values: Array, periods: float) -> Array:
        """Return each row's value `periods` earlier in its unit, or a missing value where there is no such row."""
        unit, time = self._program.panel
        if time is None:
            raise DataError("A lag or a difference needs a time variable. Declare it with xtset or tsset.")
        times = self._evaluate_number(Variable(time))
        units, _ = self._number_groups([unit] if unit else [])
        dated = np.flatnonzero(~np.isnan(times))
        # Complex numbers sort by their real part, then by their imaginary part.
        keys = units[dated] + 1j * times[dated]
        order = np.argsort(keys)
        keys, dated = keys[order], dated[order]
        if (keys[1:] == keys[:-1]).any():
            raise DataError(f"{time} repeats{f' within {unit}' if unit else ''}, so a lag is not defined.")
        matches = np.searchsorted(keys, keys - 1j * periods).clip(max=len(keys) - 1)
        has_match = keys[matches] == keys - 1j * periods
        shifted = np.full(self.size, "" if _is_text(values) else np.nan, values.dtype)
        shifted[dated[has_match]] = np.broadcast_to(values, self.size)[dated[matches[has_match]]]
        return shifted

    def _aggregate(self, step: Assignment) -> Array:
        groups, is_incomplete = self._number_groups(step.by)
        if step.aggregate == "group":
            numbers = np.full(self.size, np.nan)
            numbers[~is_incomplete] = np.unique(groups[~is_incomplete], return_inverse=True)[1] + 1
            return numbers
        values = (
            self._evaluate(step.expression) if step.aggregate == "count" else self._evaluate_number(step.expression)
        )
        if _is_text(values):
            values = np.where(values == "", np.nan, 1.0)
        return compute_aggregate(str(step.aggregate), np.broadcast_to(values, self.size), groups)

    def _number_groups(self, names: Sequence[str]) -> tuple[Array, Array]:
        """Return each row's index among the sorted combinations of `names`, and whether one of them is missing."""
        groups, columns = np.zeros(self.size, np.intp), [self._read_variable(name) for name in names]
        for values in columns:
            levels, codes = np.unique(values, return_inverse=True)
            groups = np.unique(groups * len(levels) + codes, return_inverse=True)[1]
        return groups, reduce(np.logical_or, map(_flag_missing, columns), np.zeros(self.size, bool))


def concatenate_columns(columns: Sequence[RawColumn]) -> RawColumn:
    if len(columns) == 1:
        return columns[0]
    if not any(column.strings for column in columns):
        return RawColumn(np.concatenate([column.to_floats() for column in columns]), metadata=columns[0].metadata)
    columns = [column.factorize() for column in columns]
    numbers = [np.asarray(column.numbers) for column in columns]
    number_start, string_start, codes = 0, sum(map(len, numbers)), list[Array]()
    for column, own_numbers in zip(columns, numbers, strict=True):
        indices = np.r_[number_start + np.arange(len(own_numbers)), string_start + np.arange(len(column.strings)), -1]
        codes.append(indices.take(column.data))
        number_start, string_start = number_start + len(own_numbers), string_start + len(column.strings)
    strings = tuple(text for column in columns for text in column.strings)
    return replace(columns[0], data=np.concatenate(codes), numbers=np.concatenate(numbers), strings=strings)


def _is_text(values: Array) -> bool:
    return values.dtype.kind == "U"


def _convert_numeric_text(values: Array) -> Array:
    """Return `values` unchanged unless all its text is numeric, as Stata's `destring` does."""
    if _is_text(values):
        with suppress(ValueError):
            return np.where(np.isin(np.char.strip(values), ("", ".")), "nan", values).astype(float)
    return values


def _flag_missing(values: Array) -> Array:
    return np.asarray(values == "" if _is_text(values) else np.isnan(values))


def _to_raw_column(values: Array) -> RawColumn:
    if not _is_text(values):
        return RawColumn(np.array(values, float))
    strings, codes = np.unique(values, return_inverse=True)
    has_missing = int("" in strings)
    return RawColumn(codes - has_missing, np.empty(0), tuple(strings[has_missing:].tolist()))
