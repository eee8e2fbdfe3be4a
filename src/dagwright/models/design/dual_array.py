"""Forward-mode automatic differentiation of row values with respect to linear predictors.

An estimator is written as plain arithmetic on predictions. The derivatives that its standard error
needs then follow by the chain rule, so no estimator has a variance formula of its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dagwright.models.design.matrix import DesignMatrix
from dagwright.tables.dataset import Array


@dataclass(frozen=True, eq=False)
class PredictorLeaf:
    """A linear predictor: a matrix times the parameters of `fit` from `offset` on."""

    fit: object
    matrix: DesignMatrix
    offset: int = 0


@dataclass(frozen=True, eq=False)
class ResidualLeaf:
    """The residuals of `model`. Their weight in an estimate determines its small-sample variance."""

    model: object
    residuals: Array


class DualArray:
    """A value per row, with its partial derivative with respect to each linear predictor."""

    __slots__ = ("partials", "value")
    __array_ufunc__ = None  # so that `array * dual_array` dispatches to `__rmul__`

    def __init__(self, value: Array, partials: Mapping[Any, Any] | None = None) -> None:
        self.value, self.partials = value, partials or {}

    def apply_chain_rule(self, value: Array, derivative: Any) -> "DualArray":
        """Return f(self), given the `value` and `derivative` of f. A callable `derivative` is evaluated lazily."""
        if not self.partials:
            return DualArray(value)
        derivative = derivative() if callable(derivative) else derivative
        return DualArray(value, {leaf: d * derivative for leaf, d in self.partials.items()})

    def __add__(self, other: "RowValues") -> "DualArray":
        if not isinstance(other, DualArray):
            return DualArray(self.value + other, self.partials)
        return _sum_partials(self.value + other.value, self, other)

    def __neg__(self) -> "DualArray":
        return self.apply_chain_rule(-self.value, -1.0)

    def __sub__(self, other: "RowValues") -> "DualArray":
        if not isinstance(other, DualArray):
            return DualArray(self.value - other, self.partials)
        value = self.value - other.value
        return _sum_partials(value, self, other.apply_chain_rule(value, -1.0))

    def __rsub__(self, other: "Array | float") -> "DualArray":
        return self.apply_chain_rule(other - self.value, -1.0)

    def __mul__(self, other: "RowValues") -> "DualArray":
        if not isinstance(other, DualArray):
            return self.apply_chain_rule(self.value * other, other)
        value = self.value * other.value
        left, right = self.apply_chain_rule(value, other.value), other.apply_chain_rule(value, self.value)
        return _sum_partials(value, left, right)

    def __truediv__(self, other: "RowValues") -> "DualArray":
        return self * (1 / other)

    def __rtruediv__(self, other: "Array | float") -> "DualArray":
        value = other / self.value
        return self.apply_chain_rule(value, lambda: -value / self.value)

    __radd__ = __add__
    __rmul__ = __mul__

    def exp(self) -> "DualArray":
        value = np.exp(self.value)
        return self.apply_chain_rule(value, value)

    def clip_lower(self, lower_bound: float) -> "DualArray":
        return self.apply_chain_rule(self.value.clip(lower_bound, np.inf), lambda: self.value > lower_bound)

    def clip_upper(self, upper_bound: float) -> "DualArray":
        return self.apply_chain_rule(self.value.clip(-np.inf, upper_bound), lambda: self.value < upper_bound)


RowValues = DualArray | Array | float


def get_primal(quantity: RowValues) -> Any:
    return quantity.value if isinstance(quantity, DualArray) else quantity


def _sum_partials(value: Array, left: DualArray, right: DualArray) -> DualArray:
    partials = dict(left.partials)
    for leaf, derivative in right.partials.items():
        partials[leaf] = partials[leaf] + derivative if leaf in partials else derivative
    return DualArray(value, partials)
