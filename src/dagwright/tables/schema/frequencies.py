"""Detection of frequency tables, whose rows would otherwise be read as single observations."""

import math
import re
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from dagwright.errors import DataError
from dagwright.tables.dataset import Array
from dagwright.tables.parsing.frames import Frame

MAX_CELLS, MAX_CELLS_WITH_NUMBERS, MAX_COLUMNS = 5_000, 300, 12
_COUNT_NAME_PATTERN = re.compile(
    r"(?i)(?:^|[\W_])(?:n|no|num|number|count|counts|freq|frequency|total|cases|patients|people|persons)(?:$|[\W_\d])"
)
_MIN_EXPECTED_DUPLICATES = 3
"""Individual-level rows are then all distinct with a probability of about exp(-3), or 5%."""


@dataclass(frozen=True)
class ColumnSnapshot:
    """Every parseable column of a small table. Strings are stored as negative hashes."""

    columns: dict[str, Array]

    @classmethod
    def from_frame(cls, column_indices: Mapping[str, int], frame: Frame) -> "ColumnSnapshot":
        columns = {}
        for name, index in column_indices.items():
            with suppress(DataError):
                raw_column = frame.parse_column(index, name)
                values = raw_column.to_floats()
                if raw_column.numbers is not None:
                    hashes = [-2.0 - zlib.crc32(text.encode(errors="replace")) for text in raw_column.strings]
                    values = np.concatenate([raw_column.numbers, hashes, [np.nan]])[raw_column.data]
                columns[name] = np.where(np.isfinite(values), values, -1)
        return cls(columns)

    def __add__(self, other: "ColumnSnapshot") -> "ColumnSnapshot":
        names = [name for name in self.columns if name in other.columns]
        return ColumnSnapshot({name: np.concatenate([self.columns[name], other.columns[name]]) for name in names})


def find_count_columns(columns: Mapping[str, Array], used_columns: Collection[str]) -> list[str]:
    """Return the unused integer columns for which the other columns list each combination once.

    Individual-level data repeat or omit most combinations; a cross-tabulation has over half of them.
    So few rows that they would be distinct anyway must have all of them, or a column named like a count.
    """
    codes = {name: np.unique(values, return_inverse=True)[1] for name, values in columns.items()}
    row_count = max(map(len, codes.values()), default=0)
    unused_names = [name for name in columns if name not in used_columns]
    # Row numbers, and proportions derived from the counts, are not dimensions of the table.
    measures = [name for name in unused_names if codes[name].max() + 1 > row_count / 2]
    candidates = [name for name in unused_names if _is_count_candidate(columns[name])]

    def is_cross_tabulation(count_column: str) -> bool:
        dimensions = [dimension for name, dimension in codes.items() if name not in (count_column, *measures)]
        cell_count = math.prod(int(dimension.max()) + 1 for dimension in dimensions)
        if len(dimensions) < 2 or row_count <= cell_count / 2 or np.unique(dimensions, axis=1).shape[1] < row_count:
            return False
        pair_count = math.comb(row_count, 2)
        if row_count == cell_count or _COUNT_NAME_PATTERN.search(count_column):
            return True
        match_rates = (sum(math.comb(n, 2) for n in np.bincount(values)) / pair_count for values in dimensions)
        return pair_count * math.prod(match_rates) >= _MIN_EXPECTED_DUPLICATES

    return list(filter(is_cross_tabulation, candidates))


def _is_count_candidate(values: Array) -> bool:
    is_row_number = len(np.unique(values)) == len(values) == np.ptp(values) + 1
    return bool(((values >= 0) & (values % 1 == 0)).all() and values.max() > 2 and not is_row_number)
