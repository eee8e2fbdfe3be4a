"""Integer codes for the combinations of levels of discrete columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dagwright.errors import DataError, format_list
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array, Block, Dataset

MAX_COMBINATIONS = 2**62
_MAX_DENSE_CELL_COUNT = 2**14


@dataclass(frozen=True, eq=False)
class CrossClassification:
    columns: tuple[Column, ...]
    observed_keys: Array | None = None
    """The observed combinations, if there are too many to index all. Unobserved ones share the last cell."""

    @classmethod
    def from_dataset(cls, rows: Dataset, names: Sequence[str]) -> "CrossClassification":
        full_classification = cls(tuple(rows.columns[name] for name in names))
        if len(names) < 2 or full_classification.cell_count <= _MAX_DENSE_CELL_COUNT:
            return full_classification
        if full_classification.cell_count > MAX_COMBINATIONS:
            raise DataError(f"{format_list(names)} have too many combinations of levels to cross.")

        def find_observed_keys(block: Block) -> UniqueKeys:
            return UniqueKeys(np.unique(full_classification.compute_codes(block.values, block.size)))

        return cls(full_classification.columns, rows.map_reduce(find_observed_keys, 2**18).keys)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def key(self) -> str:
        return "^".join(self.names)

    @property
    def cell_count(self) -> int:
        if self.observed_keys is not None:
            return len(self.observed_keys) + 1
        return math.prod(len(column.levels) for column in self.columns)

    def compute_codes(self, values: Mapping[str, Any], size: int) -> Array:
        codes: Any = np.intp(0)
        for index, column in enumerate(self.columns):
            level_indices = np.asarray(values[column.name], np.intp)
            codes = codes * len(column.levels) + level_indices if index else level_indices
        if (keys := self.observed_keys) is not None:
            key_indices = np.searchsorted(keys, codes)
            codes = np.where(keys.take(key_indices, mode="clip") == codes, key_indices, len(keys))
        return np.asarray(codes) if np.ndim(codes) else np.full(size, codes)

    def decode_cells(self, cells: Any) -> dict[str, Array]:
        """Return each column's level indices in `cells`."""
        keys = cells if self.observed_keys is None else self.observed_keys[cells]
        shape = [len(column.levels) for column in self.columns]
        return dict(zip(self.names, np.unravel_index(keys, shape) if shape else (), strict=True))

    def describe_cell(self, cell: int) -> str:
        level_indices = self.decode_cells(cell)
        return ", ".join(f"{c.name} = {c.format_level(int(level_indices[c.name]))}" for c in self.columns)


@dataclass(frozen=True)
class UniqueKeys:
    keys: Array

    def __add__(self, other: "UniqueKeys") -> "UniqueKeys":
        return UniqueKeys(np.union1d(self.keys, other.keys))
