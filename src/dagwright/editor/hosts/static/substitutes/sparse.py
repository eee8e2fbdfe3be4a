"""The product of a sparse matrix and a dense one."""

import numpy as np

from dagwright.tables.dataset import Array


class csc_array:
    def __init__(self, arrays: tuple[Array, Array, Array], shape: tuple[int, int]) -> None:
        self._values, self._rows, column_starts = arrays
        self._columns = np.repeat(np.arange(shape[1]), np.diff(column_starts))
        self.shape = shape

    def __matmul__(self, dense: Array) -> Array:
        vectors = dense.reshape(len(dense), -1).T
        product = np.empty((self.shape[0], len(vectors)), np.result_type(self._values, dense))
        for index, vector in enumerate(vectors):
            product[:, index] = np.bincount(self._rows, self._values * vector[self._columns], self.shape[0])
        return product.reshape(self.shape[0], *dense.shape[1:])
