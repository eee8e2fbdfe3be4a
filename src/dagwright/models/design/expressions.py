"""Evaluate and differentiate a formula's expressions, such as `log(income)`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from dagwright.errors import DataError
from dagwright.formula.tree import Constant, Expression, Operation, Variable, collect_variables
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array


class ColumnSource:
    """The column values that a design reads. A value set by an intervention may be a scalar."""

    def __init__(self, values: Mapping[str, Any], size: int) -> None:
        self.values, self.size = values, size
        self.cache: dict[object, Array] = {}
        self._observed_source: ColumnSource | None = None
        self._replaced_columns: frozenset[str] = frozenset()

    def replace_values(self, values: Mapping[str, Any]) -> "ColumnSource":
        new_source = type(self)({**self.values, **values}, self.size)
        new_source._observed_source, new_source._replaced_columns = self, frozenset(values)
        return new_source

    def resolve_source(self, variables: Collection[str]) -> "ColumnSource":
        """Return the observed source if none of `variables` was replaced, so that its cache is reused."""
        return (self._observed_source or self) if self._replaced_columns.isdisjoint(variables) else self

    def get_numeric_values(self, column: Column, *, as_float: bool = True) -> Array:
        stored = np.atleast_1d(self.values[column.name])
        if column.kind == "category" and column.values is None:
            raise DataError(f"{column.name} holds categories, so it cannot be used as a number.")
        if column.kind == "number" or column.values in (None, (0, 1)):
            return stored.astype(float, copy=False) if as_float else stored
        return np.take(column.values or (), stored)

    def build_indicators(self, column: Column, level_indices: Array) -> Array:
        """Return indicators of shape (len(level_indices), row_count)."""
        stored = np.atleast_1d(self.values[column.name])
        return np.asarray(stored == level_indices.astype(stored.dtype)[:, None])


class MeanColumnSource(ColumnSource):
    """One synthetic row: the mean of each numeric column and the level proportions of each discrete one."""

    def get_numeric_values(self, column: Column, *, as_float: bool = True) -> Array:
        if column.kind == "number":
            return super().get_numeric_values(column)
        return np.atleast_1d(self.values[column.name] @ np.array(column.values or (0, 1)))

    def build_indicators(self, column: Column, level_indices: Array) -> Array:
        return np.asarray(self.values[column.name][level_indices, None] * 1.0)


_OperatorFunction = Callable[..., Any]

# For each operator: its function, then its partial derivative with respect to each operand.
DIFFERENTIABLE_OPERATORS: dict[str, tuple[_OperatorFunction, ...]] = {
    "+": (np.add, lambda a, b: 1.0, lambda a, b: 1.0),
    "-": (np.subtract, lambda a, b: 1.0, lambda a, b: -1.0),
    "*": (np.multiply, lambda a, b: b, lambda a, b: a),
    "/": (np.divide, lambda a, b: 1 / b, lambda a, b: -a / b**2),
    "**": (lambda a, b: a**b, lambda a, b: b * a ** (b - 1), lambda a, b: a**b * np.log(a)),
    "neg": (np.negative, lambda a: -1.0),
    "log": (np.log, lambda a: 1 / a),
    "log2": (np.log2, lambda a: 1 / (a * np.log(2))),
    "log10": (np.log10, lambda a: 1 / (a * np.log(10))),
    "log1p": (np.log1p, lambda a: 1 / (1 + a)),
    "exp": (np.exp, np.exp),
    "sqrt": (np.sqrt, lambda a: 0.5 / np.sqrt(a)),
    "abs": (np.abs, np.sign),
    "asinh": (np.arcsinh, lambda a: 1 / np.hypot(1, a)),
}
BOOLEAN_OPERATORS: dict[str, _OperatorFunction] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


def evaluate_expression(
    expression: Expression, columns: Mapping[str, Column], source: ColumnSource, with_respect_to: str | None = None
) -> tuple[Any, Any]:
    """Return the value and its derivative, which is None if `with_respect_to` does not enter."""
    if isinstance(expression, Variable):
        return source.get_numeric_values(columns[expression.name]), 1.0 if expression.name == with_respect_to else None
    if isinstance(expression, Constant):
        if isinstance(expression.value, str):
            raise DataError(f"The text {expression.value!r} can only be compared with a category.")
        return np.float64(expression.value), None
    if (matches := _evaluate_level_comparison(expression, columns, source)) is not None:
        return matches, None
    evaluated = (evaluate_expression(operand, columns, source, with_respect_to) for operand in expression.operands)
    operands, derivatives = zip(*evaluated, strict=True)
    if expression.operator in BOOLEAN_OPERATORS:
        return BOOLEAN_OPERATORS[expression.operator](*operands).astype(float), None
    function, *derivative_rules = DIFFERENTIABLE_OPERATORS[expression.operator]
    summands = [r(*operands) * s for r, s in zip(derivative_rules, derivatives, strict=True) if s is not None]
    return function(*operands), sum(summands) if summands else None


def is_discontinuous_in(expression: Expression, variable: str) -> bool:
    """Return whether `variable` occurs in a Boolean operation, whose effect a derivative would miss."""
    if not isinstance(expression, Operation):
        return False
    if expression.operator in BOOLEAN_OPERATORS:
        return variable in collect_variables(expression)
    return any(is_discontinuous_in(operand, variable) for operand in expression.operands)


def _evaluate_level_comparison(
    comparison: Operation, columns: Mapping[str, Column], source: ColumnSource
) -> Array | None:
    """Evaluate `variable == level` and `!=` for a discrete column."""
    if comparison.operator not in ("==", "!="):
        return None
    name, level = sorted(comparison.operands, key=lambda operand: isinstance(operand, Constant))
    if not (isinstance(name, Variable) and isinstance(level, Constant)):
        return None
    column = columns[name.name]
    if column.kind == "number" or (column.values and not isinstance(level.value, str)):
        return None
    matches: Array = source.build_indicators(column, np.array([column.get_level_index(level.value)]))[0]
    return matches if comparison.operator == "==" else 1 - matches
