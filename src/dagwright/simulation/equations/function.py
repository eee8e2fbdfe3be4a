"""An equation given as a Python function of arrays."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from dagwright.errors import DagwrightError, format_list
from dagwright.simulation.equations.base import (
    Equation,
    NoiseKind,
    ValueArray,
    VariableValues,
    build_deterministic_bounds,
)
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

NOISE_ARGUMENTS: dict[str, NoiseKind] = {"noise": "normal", "uniform": "uniform"}
MAX_ABS_NOISE = 8.0
BISECTION_STEPS = 56
VALIDATION_GRID_SIZE = 1_024


class FunctionEquation(Equation):
    """Calls `function` with the parents that it names, and `noise` or `uniform` if it names one."""

    def __init__(self, function: Callable[..., Any], parents: Collection[str]) -> None:
        parameters = inspect.signature(function).parameters.values()
        argument_names = [
            p.name
            for p in parameters
            if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            and (p.default is p.empty or p.name in parents or p.name in NOISE_ARGUMENTS)
        ]
        noise_names = [name for name in argument_names if name in NOISE_ARGUMENTS and name not in parents]
        if len(noise_names) > 1:
            raise DagwrightError(
                "A variable has one error: take noise or uniform, not both. For a second source "
                "of randomness, give it a latent parent."
            )
        accepts_kwargs = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self.function = function
        self.inputs = tuple(sorted({*argument_names, *(parents if accepts_kwargs else ())} - set(noise_names)))
        self.noise_kind = NOISE_ARGUMENTS[noise_names[0]] if noise_names else None
        self._noise_argument = noise_names[0] if noise_names else None
        self._determinism_checked = False

    def compute_values(self, variable_values: VariableValues, noise: Array, size: int) -> ValueArray:
        # Copies, so that a function that changes its arguments cannot change the parents.
        arguments = {name: variable_values[name].to_numpy().copy() for name in self.inputs}
        if self._noise_argument:
            arguments[self._noise_argument] = noise.copy()
        check_count = min(size // 2, 512) if not self._determinism_checked else 0
        check_arguments = {name: values[:check_count].copy() for name, values in arguments.items()}
        result = self._call_function(arguments, size)
        if check_count:
            _require_deterministic(result[:check_count], self._call_function(check_arguments, check_count))
            self._determinism_checked = check_count >= 100
        if result.dtype.kind == "U":
            labels, indices = np.unique(result, return_inverse=True)
            return ValueArray(indices, tuple(labels.tolist()))
        return ValueArray(result)

    def compute_noise_bounds(self, variable_values: VariableValues, value: Level, size: int) -> tuple[Array, Array]:
        if self.noise_kind is None:
            values = self.compute_values(variable_values, np.empty(0), size)
            if isinstance(value, str) or values.labels:
                return build_deterministic_bounds(values.match_level(value))
            return build_deterministic_bounds(np.isclose(values.data, value, rtol=1e-9, atol=1e-12))
        sign = self._compute_monotonic_sign(variable_values, size)
        target = sign * float(value)
        low = _bisect_threshold(lambda z: sign * self._evaluate_at_noise(variable_values, z) >= target, size)
        high = _bisect_threshold(lambda z: sign * self._evaluate_at_noise(variable_values, z) > target, size)
        # A discontinuous function may never attain `value`; the interval is then empty.
        is_attained = np.isclose(self._evaluate_at_noise(variable_values, (low + high) / 2), float(value), 1e-7, 1e-9)
        low, high = (np.where(abs(z) > MAX_ABS_NOISE - 1e-9, np.copysign(np.inf, z), z) for z in (low, high))
        return np.where(is_attained, low, np.inf), np.where(is_attained, high, np.inf)

    def compute_binary_probabilities(self, variable_values: VariableValues, size: int) -> Array | None:
        """Each unit's probabilities of 0 and 1, or None unless one threshold in the error separates them."""
        from scipy.special import ndtr, ndtri

        try:
            bounds = [self.compute_noise_bounds(variable_values, value, size) for value in (0, 1)]
        except DagwrightError:
            return None
        probabilities = np.column_stack([ndtr(high) - ndtr(low) for low, high in bounds])
        grid = ndtri((np.arange(VALIDATION_GRID_SIZE) + 0.5) / VALIDATION_GRID_SIZE)
        grid_mean = sum(self._evaluate_at_noise(variable_values, np.full(size, z)) for z in grid) / len(grid)
        matches_grid = np.abs(grid_mean - probabilities[:, 1]).max() <= 1 / VALIDATION_GRID_SIZE
        return probabilities if matches_grid and np.allclose(probabilities.sum(axis=1), 1, rtol=1e-12) else None

    def compute_noise_derivative(self, variable_values: VariableValues, normal_noise: Array) -> Array:
        """Return the absolute derivative of the value with respect to the error, by central differences."""
        clipped_noise = np.clip(normal_noise, -MAX_ABS_NOISE, MAX_ABS_NOISE)
        upper, lower = (self._evaluate_at_noise(variable_values, clipped_noise + step) for step in (1e-5, -1e-5))
        return np.asarray(np.abs(upper - lower) / 2e-5)

    def __str__(self) -> str:
        arguments = [*self.inputs, *(["its error"] if self.noise_kind else [])]
        return f"a function of {format_list(arguments)}" if arguments else "a constant"

    def _call_function(self, arguments: dict[str, Array], size: int) -> Array:
        try:
            result = np.asarray(self.function(**arguments))
        except Exception as error:
            raise DagwrightError(
                f"It failed: {error!r}. It is given whole arrays, so use NumPy: np.where in "
                "place of if, & and | in place of and and or, np.exp in place of math.exp."
            ) from error
        if result.dtype.kind == "O" and all(isinstance(item, str) for item in result.flat):
            result = result.astype(str)
        if result.shape not in ((), (size,)) or result.dtype.kind not in "biufU":
            raise DagwrightError("It must return one number or one string for each unit.")
        if result.dtype.kind != "U":
            result = result.astype(np.float64 if result.dtype.kind == "f" else np.int64, copy=False)
        return np.full(size, result) if result.shape == () else result

    def _evaluate_at_noise(self, variable_values: VariableValues, z: Array) -> Array:
        from scipy.special import ndtr

        values = self.compute_values(variable_values, z if self.noise_kind == "normal" else ndtr(z), len(z))
        if values.labels:
            raise DagwrightError("Its error cannot be recovered from text values. Use a ProbabilityTable.")
        return values.data

    def _compute_monotonic_sign(self, variable_values: VariableValues, size: int) -> Array:
        """Return -1 for the units whose value decreases with the error, and 1 for the others."""
        grid = np.linspace(-MAX_ABS_NOISE, MAX_ABS_NOISE, 65)
        differences = np.diff([self._evaluate_at_noise(variable_values, np.full(size, z)) for z in grid], axis=0)
        is_increasing, is_decreasing = (differences > 0).any(axis=0), (differences < 0).any(axis=0)
        if (is_increasing & is_decreasing).any():
            raise DagwrightError("It is not monotonic in its error, so the error cannot be recovered from the value.")
        return np.where(is_decreasing, -1, 1)


def _bisect_threshold(predicate: Callable[[Array], Array], size: int) -> Array:
    """Find by bisection each unit's lowest error at which the monotonic `predicate` is true."""
    low, high = np.full(size, -MAX_ABS_NOISE), np.full(size, MAX_ABS_NOISE)
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        is_above = predicate(middle)
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    return high


def _require_deterministic(first_result: Array, second_result: Array) -> None:
    if "U" in (first_result.dtype.kind, second_result.dtype.kind):
        is_equal = np.array_equal(first_result, second_result)
    else:
        is_equal = np.allclose(first_result, second_result, rtol=1e-9, atol=1e-12, equal_nan=True)
    if not is_equal:
        raise DagwrightError(
            "It returned different values for the same units on a second call. Take randomness only from an "
            "argument named noise or uniform, and use no summary of other units, such as a mean."
        )
