"""The evaluation context of one block of rows during one pass."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from dagwright.models.design.dual_array import DualArray, ResidualLeaf, RowValues, get_primal
from dagwright.models.design.expressions import ColumnSource, MeanColumnSource
from dagwright.tables.dataset import Array, Block

_Value = TypeVar("_Value")

Intervention = Mapping[str, RowValues]
"""Values that replace the observed ones, by column: a number or a level index."""


class BlockContext:
    """Predictions are differentiated if `track_derivatives` is set, and residuals if `track_residuals` is."""

    def __init__(self, block: Block, *, track_derivatives: bool = False, track_residuals: bool = False) -> None:
        self.block, self.track_derivatives, self.track_residuals = block, track_derivatives, track_residuals
        self._cache: dict[object, Any] = {}

    def __getitem__(self, name: str) -> Array:
        return self.block.values[name]

    @cached_property
    def source(self) -> ColumnSource:
        return ColumnSource(self.block.values, self.block.size)

    def apply_intervention(self, intervention: Intervention) -> ColumnSource:
        return self.source.replace_values({name: get_primal(value) for name, value in intervention.items()})

    def get_or_compute(self, key: object, compute: Callable[[], _Value]) -> _Value:
        """Return the value cached under `key`, calling `compute` on a cache miss."""
        if key not in self._cache:
            self._cache[key] = compute()
        cached_value: _Value = self._cache[key]
        return cached_value

    def mark_residuals(self, model: object, residuals: DualArray) -> DualArray:
        if not self.track_residuals:
            return residuals
        leaf = self.get_or_compute((model, "residuals"), lambda: ResidualLeaf(model, residuals.value))
        return DualArray(residuals.value, {leaf: 1.0})

    def apply_weights(self, values: Any) -> Any:
        """Multiply by each row's count and sampling weight."""
        return values if self.block.total_weight is None else values * self.block.total_weight

    def sum_weighted(self, values: Any) -> float:
        """Return the weighted sum of `values` over the rows. A scalar is broadcast."""
        row_weights = self.block.total_weight
        if getattr(values, "ndim", 0) == 0:
            return float(values * (self.block.size if row_weights is None else row_weights.sum()))
        return float(values.sum() if row_weights is None else np.dot(values, row_weights))


class MeanContext(BlockContext):
    """One synthetic row that holds each column's mean or level proportions."""

    def __init__(self, means: Mapping[str, Array]) -> None:
        super().__init__(Block(1, means), track_derivatives=True)
        self.source = MeanColumnSource(means, 1)

    def apply_intervention(self, intervention: Intervention) -> ColumnSource:
        def encode_value(mean: Array, value: RowValues) -> Any:
            return np.arange(len(mean)) == value if np.ndim(mean) else get_primal(value)

        return self.source.replace_values({n: encode_value(self[n], v) for n, v in intervention.items()})
