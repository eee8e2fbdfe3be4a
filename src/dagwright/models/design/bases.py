"""The columns that one factor of a term contributes to a design."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dagwright.errors import DataError
from dagwright.formula.tree import Factor
from dagwright.models.design.expressions import ColumnSource, MeanColumnSource, evaluate_expression, is_discontinuous_in
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array

_FINAL_SLOPE = 3
"""The slope of a second divided difference of truncated cubics above its last knot."""


class Basis(ABC):
    """`build_columns` and `compute_derivatives` return arrays that broadcast to (len(labels), source.size)."""

    @property
    @abstractmethod
    def labels(self) -> tuple[str, ...]: ...

    @property
    def column_count(self) -> int:
        return len(self.labels)

    @property
    def public_labels(self) -> tuple[str, ...]:
        """`labels` for messages, in which a private level is replaced by its number."""
        return self.labels

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...]: ...

    @abstractmethod
    def build_columns(self, source: ColumnSource) -> Array: ...

    def compute_derivatives(self, source: ColumnSource, variable: str) -> Array:
        raise DataError(f"{variable} is not numeric, so it has no slope.")

    def get_columns(self, source: ColumnSource) -> Array:
        source = source.resolve_source(self.variables)
        if id(self) not in source.cache:
            source.cache[id(self)] = self.build_columns(source)
        return source.cache[id(self)]

    def write_columns(self, source: ColumnSource, out: Array) -> None:
        out[:] = self.get_columns(source)

    @property
    def discrete_column(self) -> Column | None:
        """The discrete column that this basis and an intercept saturate, if any."""
        return None

    @property
    def is_binary_indicator(self) -> bool:
        """Whether the basis equals the stored 0/1 codes of a binary column."""
        return False


@dataclass(frozen=True, eq=False)
class _SingleColumnBasis(Basis):
    column: Column

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.column.name,)


@dataclass(frozen=True, eq=False)
class LinearBasis(_SingleColumnBasis):
    """A numeric column minus `origin`. Centring keeps its interactions well scaled."""

    origin: float = 0.0

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.column.name,)

    def build_columns(self, source: ColumnSource) -> Array:
        values = source.get_numeric_values(self.column)
        return (values - self.origin if self.origin else values)[None]

    def write_columns(self, source: ColumnSource, out: Array) -> None:
        if self.origin:
            np.subtract(source.get_numeric_values(self.column), self.origin, out=out)
        else:
            out[:] = source.get_numeric_values(self.column, as_float=False)

    def compute_derivatives(self, source: ColumnSource, variable: str) -> Array:
        return np.ones((1, 1))

    @property
    def discrete_column(self) -> Column | None:
        return self.column if self.column.kind == "binary" else None

    @property
    def is_binary_indicator(self) -> bool:
        return bool(self.discrete_column) and self.column.values in (None, (0, 1)) and not self.origin


@dataclass(frozen=True, eq=False)
class IndicatorBasis(_SingleColumnBasis):
    """Indicators of a discrete column's levels, omitting `reference` unless it is None."""

    reference: int | None = 0

    @cached_property
    def level_indices(self) -> Array:
        return np.array([index for index in range(len(self.column.levels)) if index != self.reference], int)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"{self.column.name}[{self.column.levels[index]}]" for index in self.level_indices)

    @property
    def public_labels(self) -> tuple[str, ...]:
        if not self.column.has_private_levels():
            return self.labels
        return tuple(f"{self.column.name}[#{index + 1}]" for index in self.level_indices)

    def build_columns(self, source: ColumnSource) -> Array:
        return source.build_indicators(self.column, self.level_indices).astype(float)

    def write_columns(self, source: ColumnSource, out: Array) -> None:
        use_stored_codes = self.is_binary_indicator and not isinstance(source, MeanColumnSource)
        column = self.column
        out[:] = source.values[column.name] if use_stored_codes else source.build_indicators(column, self.level_indices)

    @property
    def is_binary_indicator(self) -> bool:
        return self.column.kind == "binary" and self.reference == 0

    @property
    def discrete_column(self) -> Column | None:
        return self.column


@dataclass(frozen=True, eq=False)
class NonlinearBasis(_SingleColumnBasis):
    """Columns added to the linear term of a numeric variable."""


@dataclass(frozen=True, eq=False)
class NaturalSplineBasis(NonlinearBasis):
    """The nonlinear part of a natural cubic spline: one column per interior knot.

    Truncated cubics (Hastie, Tibshirani and Friedman 2009, section 5.2.1), differenced so that all columns but the last
    are constant in the right tail: a long tail would otherwise make them collinear.
    """

    knots: tuple[float, ...]
    has_flat_right_tail: bool = False
    """Whether a linear term is subtracted so that the last column is constant in the right tail, not the left."""

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"{self.column.name} (curve {i})" for i in range(1, len(self.knots) - 1))

    @cached_property
    def _cubic_coefficients(self) -> Array:
        knots = np.array(self.knots)
        first_differences = np.diff(np.eye(len(knots)), axis=0) / np.diff(knots)[:, None]
        second_differences = np.diff(first_differences, axis=0) / (knots[2:] - knots[:-2])[:, None]
        return np.asarray(-np.diff(second_differences, axis=0, append=0))

    @cached_property
    def _extended_coefficients(self) -> Array:
        """The coefficients of all truncated cubics but the last, then the slopes above and below the last knot."""
        linear_coefficients = np.zeros((len(self.labels), 2))
        linear_coefficients[:, 0] = 3 * self._cubic_coefficients @ (self.knots[-1] - np.array(self.knots)) ** 2
        linear_coefficients[-1:] -= _FINAL_SLOPE * self.has_flat_right_tail
        return np.column_stack([self._cubic_coefficients[:, :-1], linear_coefficients])

    def build_columns(self, source: ColumnSource) -> Array:
        self.write_columns(source, columns := np.empty((len(self.labels), source.get_numeric_values(self.column).size)))
        return columns

    def write_columns(self, source: ColumnSource, out: Array) -> None:
        values = source.get_numeric_values(self.column)
        components = np.empty((len(self.knots) + 1, len(values)))
        # Above the last knot the cubic terms cancel; linear extrapolation avoids their rounding error.
        clipped_values = values.clip(-np.inf, self.knots[-1])
        hinges = self._compute_hinges(clipped_values)
        np.multiply(hinges, hinges, out=components[:-2])
        components[:-2] *= hinges
        np.subtract(values, clipped_values, out=components[-2])
        np.subtract(clipped_values, self.knots[-1], out=components[-1])
        np.matmul(self._extended_coefficients, np.broadcast_to(components, (len(components), out.shape[1])), out=out)

    def compute_derivatives(self, source: ColumnSource, variable: str) -> Array:
        hinges = self._compute_hinges(np.minimum(source.get_numeric_values(self.column), self.knots[-1]))
        slopes: Array = 3 * self._cubic_coefficients[:, :-1] @ (hinges * hinges)
        slopes[-1:] -= _FINAL_SLOPE * self.has_flat_right_tail
        return slopes

    def _compute_hinges(self, values: Array) -> Array:
        hinges: Array = values - np.array(self.knots[:-1])[:, None]
        return hinges.clip(0, np.inf, out=hinges)


@dataclass(frozen=True, eq=False)
class ExpressionBasis(Basis):
    """An arithmetic expression from a formula, such as `I(age**2)`."""

    factor: Factor
    columns: Mapping[str, Column]

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.factor.label,)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return self.factor.variables

    def build_columns(self, source: ColumnSource) -> Array:
        return self._evaluate_finite(source, None)

    def compute_derivatives(self, source: ColumnSource, variable: str) -> Array:
        if is_discontinuous_in(self.factor.expression, variable):
            raise DataError(
                f"{self.factor.label} is discontinuous in {variable}, so a slope would miss part of "
                "the effect. Compare two values instead, or store the comparison as a column."
            )
        return self._evaluate_finite(source, variable)

    def _evaluate_finite(self, source: ColumnSource, with_respect_to: str | None) -> Array:
        with np.errstate(all="ignore"):
            value, slope = evaluate_expression(self.factor.expression, self.columns, source, with_respect_to)
        columns = np.atleast_2d(value if with_respect_to is None else slope)
        if not np.isfinite(columns).all():
            subject = self.factor.label if with_respect_to is None else f"The slope of {self.factor.label}"
            raise DataError(
                f"{subject} is undefined or infinite for some rows, as the logarithm of zero is. "
                "Change the term, or remove those rows from the data."
            )
        return columns
