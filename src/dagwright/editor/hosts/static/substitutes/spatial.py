"""Nearest neighbours by exhaustive search."""

from typing import Any

import numpy as np

from dagwright.errors import NotSupportedError
from dagwright.tables.dataset import Array

_MAX_OPERATIONS = 2e9
_CHUNK_ELEMENTS = 500_000


class KDTree:
    def __init__(self, points: Array, **_: Any) -> None:
        self._columns = np.ascontiguousarray(points.T)

    def query(self, queries: Array, ranks: Array, **_: Any) -> tuple[Array, Array]:
        """Return the distance and the index of each query's neighbours of these `ranks`, which count from 1."""
        if len(queries) * self._columns.size > _MAX_OPERATIONS:
            raise NotSupportedError("Matching so many rows needs the installed version of Dagwright.")
        distances, indices = np.empty((len(queries), len(ranks))), np.empty((len(queries), len(ranks)), np.intp)
        step = max(1, _CHUNK_ELEMENTS // self._columns.shape[1])
        for start in range(0, len(queries), step):
            chunk = slice(start, start + step)
            squares = np.zeros((len(queries[chunk]), self._columns.shape[1]))
            for query_column, column in zip(queries[chunk].T, self._columns, strict=True):
                squares += (query_column[:, None] - column) ** 2
            indices[chunk] = np.argpartition(squares, ranks - 1, axis=1)[:, ranks - 1]
            distances[chunk] = np.sqrt(np.take_along_axis(squares, indices[chunk], axis=1))
        return distances, indices
