"""The interface of a structural equation, X = f(parents, error)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from dagwright.errors import DagwrightError, format_list
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

NoiseKind = Literal["normal", "uniform"]


@dataclass(frozen=True, eq=False)
class ValueArray:
    """One variable's values for a block of units. Text is stored as indices into `labels`."""

    data: Array
    labels: tuple[str, ...] = ()

    @classmethod
    def from_levels(cls, levels: tuple[Level, ...], indices: Array) -> "ValueArray":
        if isinstance(levels[0], str):
            return cls(indices, tuple(map(str, levels)))
        return cls(np.array(levels).take(indices))

    @classmethod
    def from_constant(cls, value: Level, size: int) -> "ValueArray":
        return cls.from_levels((value,), np.zeros(size, np.intp))

    def to_numpy(self) -> Array:
        return np.array(self.labels).take(self.data) if self.labels else self.data

    def get_level(self, unit_index: int) -> Level:
        value: Level = self.data[unit_index].item()
        return self.labels[int(value)] if self.labels else value

    def match_level(self, level: Level) -> Array:
        if self.labels:
            return np.array([label == level for label in self.labels]).take(self.data)
        return np.asarray(self.data == level)

    def get_level_indices(self, levels: tuple[Level, ...]) -> Array:
        """Return each unit's index in the sorted `levels`, or -1 if its value is absent."""
        if self.labels:
            index_by_level = {level: index for index, level in enumerate(levels)}
            return np.array([index_by_level.get(label, -1) for label in self.labels]).take(self.data)
        if isinstance(levels[0], str):
            return np.full(len(self.data), -1)
        support = np.array(levels)
        if self.data.dtype.kind == "i" and np.array_equal(support, np.arange(len(support)) + support[0]):
            indices = self.data - int(support[0])
        else:
            indices = np.searchsorted(support, self.data)
        return np.where(support.take(indices, mode="clip") == self.data, indices, -1)

    def take_units(self, units: slice | Array) -> "ValueArray":
        return ValueArray(self.data[units], self.labels)


VariableValues = Mapping[str, ValueArray]


class Equation(ABC):
    """Computes a variable from its `inputs` and one error. The value is monotonic in the error."""

    inputs: tuple[str, ...] = ()
    noise_kind: NoiseKind | None = None
    """The distribution of the error: standard normal, uniform on (0, 1), or None if the equation is deterministic."""
    levels: tuple[Level, ...] | None = None
    """The sorted support, if it is finite and known."""

    @abstractmethod
    def compute_values(self, variable_values: VariableValues, noise: Array, size: int) -> ValueArray: ...

    @abstractmethod
    def compute_noise_bounds(self, variable_values: VariableValues, value: Level, size: int) -> tuple[Array, Array]:
        """Return, per unit, the lowest and highest standard normal error that give `value`."""

    def get_referenced_levels(self) -> Mapping[str, tuple[Level, ...]]:
        """Return, for each input, the levels that the equation refers to."""
        return {}


class ContinuousEquation(Equation):
    """An equation that adds a normal error with standard deviation `sd` to a predictor."""

    sd: float

    @abstractmethod
    def compute_predictor(self, variable_values: VariableValues, size: int) -> Array: ...

    def compute_values(self, variable_values: VariableValues, noise: Array, size: int) -> ValueArray:
        values = self.compute_predictor(variable_values, size)
        if self.sd:
            values += self.sd * noise
        return ValueArray(values)

    def compute_noise_bounds(self, variable_values: VariableValues, value: Level, size: int) -> tuple[Array, Array]:
        residual = float(value) - self.compute_predictor(variable_values, size)
        if not self.sd:
            return build_deterministic_bounds(np.abs(residual) <= 1e-9 * max(1, abs(float(value))))
        return residual / self.sd, residual / self.sd

    def _format_error_term(self) -> str:
        return f" + normal error (sd {self.sd:.4g})" if self.sd else ""


class DiscreteEquation(Equation):
    """An equation that selects one of `levels` by comparing its error with the cumulative probabilities."""

    levels: tuple[Level, ...]
    noise_kind: NoiseKind | None = "uniform"

    @abstractmethod
    def compute_probabilities(self, variable_values: VariableValues, size: int) -> Array:
        """Return probabilities of shape (size, len(levels))."""

    def compute_values(self, variable_values: VariableValues, noise: Array, size: int) -> ValueArray:
        cumulative = np.cumsum(self.compute_probabilities(variable_values, size), axis=1)[:, :-1]
        return ValueArray.from_levels(self.levels, (noise[:, None] >= cumulative).sum(axis=1))

    def compute_thresholds(self, variable_values: VariableValues, size: int) -> Array:
        """The standard normal errors that bound each level, from -inf to inf."""
        from scipy.special import ndtri

        cumulative = np.cumsum(self.compute_probabilities(variable_values, size), axis=1)
        return np.asarray(ndtri(np.column_stack([np.zeros(size), cumulative / cumulative[:, -1:]])))

    def compute_noise_bounds(self, variable_values: VariableValues, value: Level, size: int) -> tuple[Array, Array]:
        thresholds, level_index = self.compute_thresholds(variable_values, size), self.levels.index(value)
        return thresholds[:, level_index], thresholds[:, level_index + 1]


@dataclass(frozen=True)
class ConstantEquation(Equation):
    """The constant that replaces an equation under an intervention."""

    value: Level

    def __post_init__(self) -> None:
        vars(self)["levels"] = (self.value,)

    def compute_values(self, variable_values: VariableValues, noise: Array, size: int) -> ValueArray:
        return ValueArray.from_constant(self.value, size)

    def compute_noise_bounds(self, variable_values: VariableValues, value: Level, size: int) -> tuple[Array, Array]:
        return build_deterministic_bounds(np.full(size, value == self.value))

    def __str__(self) -> str:
        return f"set to {self.value!r}"


def build_deterministic_bounds(matches: Array) -> tuple[Array, Array]:
    """Return a deterministic equation's error bounds: the real line where `matches`, else an empty interval."""
    return np.where(matches, -np.inf, np.inf), np.full(len(matches), np.inf)


def to_number(value: object, description: str) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise DagwrightError(f"{description} must be a finite number, not {value!r}.")
    return float(value)


def to_level(value: Any, description: str) -> Level:
    """Accept text or a finite number. True and False become 1 and 0."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        return value
    return int(value) if isinstance(value, int) else to_number(value, description)


def to_sorted_levels(values: Any, description: str) -> tuple[Level, ...]:
    levels = {to_level(value, description) for value in values}
    if len({isinstance(level, str) for level in levels}) > 1:
        raise DagwrightError(f"{description} mixes text and numbers. Use one or the other.")
    return tuple(sorted(levels))


def find_event_level(levels: tuple[Level, ...] | None) -> Level | None:
    """Return the level of a binary variable that denotes the event: 1, "true" or "yes"."""
    if levels is None or len(levels) > 2:
        return None
    event_levels = [level for level in levels if level == 1 or str(level).casefold() in ("true", "yes")]
    return event_levels[0] if event_levels else None


def format_assignments(values: Mapping[str, object]) -> str:
    return format_list(f"{name} = {value}" for name, value in values.items())
