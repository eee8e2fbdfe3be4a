"""Equations that predict from a fitted regression, and the extraction of main-effect coefficients."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dagwright.errors import DagwrightError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.fitting.fitted_model import FittedGLM
from dagwright.models.fitting.multinomial import FittedMultinomial
from dagwright.simulation.equations.base import (
    ContinuousEquation,
    DiscreteEquation,
    ValueArray,
    VariableValues,
    to_level,
)
from dagwright.tables.columns import Column, Level
from dagwright.tables.dataset import Array, Block


def get_sample_levels(column: Column) -> tuple[Level, ...]:
    """A column's levels as they appear in a sample, in the column's own order."""
    levels = tuple(to_level(level, column.name) for level in column.levels)
    if any(isinstance(level, str) for level in levels):
        return tuple(map(str, levels))
    return tuple(map(int, levels)) if all(float(n).is_integer() for n in levels) else levels


def to_variable_values(block: Block, columns: Mapping[str, Column]) -> VariableValues:
    return {
        name: ValueArray.from_levels(get_sample_levels(column), block.values[name])
        if column.levels
        else ValueArray(block.values[name])
        for name, column in columns.items()
    }


def to_block_context(variable_values: VariableValues, columns: Sequence[Column], size: int) -> BlockContext:
    values = {}
    for column in columns:
        levels, column_values = get_sample_levels(column), variable_values[column.name]
        if not levels:
            values[column.name] = column_values.data.astype(float, copy=False)
            continue
        level_indices = column_values.get_level_indices(tuple(sorted(levels)))
        if (level_indices < 0).any():
            unknown_level = column_values.get_level(int(level_indices.argmin()))
            raise DagwrightError(f"It was fitted to data in which {column.name} is never {unknown_level!r}.")
        values[column.name] = np.argsort(levels).take(level_indices)
    return BlockContext(Block(size, values))


class FittedContinuousEquation(ContinuousEquation):
    def __init__(self, fit: FittedGLM, parents: Sequence[Column], sd: float, formula_text: str) -> None:
        self._fit, self._parents, self._formula_text = fit, parents, formula_text
        self.inputs = tuple(column.name for column in parents)
        self.sd, self.noise_kind = sd, "normal" if sd else None

    def compute_predictor(self, variable_values: VariableValues, size: int) -> Array:
        return np.array(self._fit.predict_mean(to_block_context(variable_values, self._parents, size)).value)

    def __str__(self) -> str:
        return f"the fit of {self._formula_text}{self._format_error_term()}"


class FittedDiscreteEquation(DiscreteEquation):
    def __init__(
        self, fit: FittedGLM | FittedMultinomial, parents: Sequence[Column], response_column: Column, formula_text: str
    ) -> None:
        self._fit, self._parents, self._formula_text = fit, parents, formula_text
        self.inputs = tuple(column.name for column in parents)
        self.levels = tuple(sorted(get_sample_levels(response_column)))
        self._level_order = np.argsort(get_sample_levels(response_column))

    def compute_probabilities(self, variable_values: VariableValues, size: int) -> Array:
        context = to_block_context(variable_values, self._parents, size)
        if isinstance(self._fit, FittedGLM):
            probabilities = [1 - (event := self._fit.predict_mean(context).value), event]
        else:
            probabilities = [probability.value for probability in self._fit.predict_probabilities(context)]
        return np.column_stack([probabilities[index] for index in self._level_order])

    def __str__(self) -> str:
        family = self._fit.family.name if isinstance(self._fit, FittedGLM) else "multinomial logit"
        return f"{format_list(self.levels, 'or', 6)}, by the {family} {self._formula_text}"


def extract_main_effects(fit: FittedGLM, parents: Sequence[Column]) -> tuple[dict[Any, Any], float]:
    """Recover the coefficients and intercept of an additive fit from its predictions."""
    reference_values = {column.name: 0 if column.levels else column.low for column in parents}

    def predict_linear(changes: Mapping[str, Array], size: int) -> Array:
        values = {name: np.full(size, value) for name, value in reference_values.items()} | dict(changes)
        return fit.predict_linear(BlockContext(Block(size, values))).value

    intercept, coefficients = float(predict_linear({}, 1)[0]), dict[Any, Any]()
    for column in parents:
        levels = get_sample_levels(column)
        points = np.arange(len(levels)) if levels else np.array([column.low, column.high])
        differences = (predictions := predict_linear({column.name: points}, len(points))) - predictions[0]
        support = levels or (column.low, column.high)
        if len(support) == 2 and not isinstance(support[0], str):
            low, high = map(float, support)
            coefficients[column.name,] = slope = differences[1] / (high - low) if high != low else 0.0
            intercept -= slope * low
        else:
            coefficients[column.name,] = dict(zip(levels[1:], differences[1:], strict=True)) or {levels[0]: 0}
    return coefficients, intercept
