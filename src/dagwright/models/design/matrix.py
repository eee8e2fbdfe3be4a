"""A design matrix on one block. Factors with many levels are stored as codes, not as indicator columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dagwright.tables.dataset import Array

_MIN_SPARSE_PRODUCT_SIZE = 150_000
_CHUNK_SIZE = 512


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """Columns are stored as rows, which keeps each one contiguous."""

    dense: Array
    parameter_indices: slice | Array
    """The parameters that the dense columns belong to."""
    factor_codes: tuple[tuple[slice, Array | None], ...] = ()
    """Each factor's parameters and its rows' codes. None is a factor of one level: a constant."""

    @cached_property
    def group_sums(self) -> "GroupSums":
        return GroupSums(self.dense)

    def multiply_parameters(self, parameters: Array) -> Array:
        """Return X b for a vector b, or one row for each column of a matrix b."""
        product: Array = parameters[self.parameter_indices].T @ self.dense
        for parameter_slice, codes in self.factor_codes:
            levels = np.ascontiguousarray(parameters[parameter_slice].T)
            product += levels if codes is None else levels.take(codes, axis=-1)
        return product

    def add_transposed_product(self, weights: Any, out: Array) -> None:
        """Add X' weights to `out`."""
        if np.ndim(weights) == 0:
            weights = np.full(self.dense.shape[1], weights)
        out[self.parameter_indices] += compute_cross_products(self.dense, weights)
        for parameter_slice, codes in self.factor_codes:
            out[parameter_slice] += sum_by_level(codes, weights, parameter_slice)

    def multiply_transposed(self, weights: Array, parameter_count: int) -> Array:
        """Return X' weights, for a design of `parameter_count` parameters."""
        self.add_transposed_product(weights, out := np.zeros(parameter_count))
        return out

    def sum_by_group(self, groups: Array, group_count: int, weights: Array, parameter_count: int) -> Array:
        """Return X' `weights` within each group, with shape (`group_count`, `parameter_count`)."""
        sums = np.zeros((group_count, parameter_count))
        sums[:, self.parameter_indices] = self.group_sums.sum_by_group(groups, group_count, weights)
        for parameter_slice, codes in self.factor_codes:
            level_count = parameter_slice.stop - parameter_slice.start
            cells = groups if codes is None else groups * level_count + codes
            sums[:, parameter_slice] = np.bincount(cells, weights, group_count * level_count).reshape(group_count, -1)
        return sums

    def to_dense(self, parameter_count: int) -> Array:
        """Return the columns of the first `parameter_count` parameters, expanding codes to indicators."""
        dense = np.zeros((parameter_count, self.dense.shape[1]))
        dense[self.parameter_indices] = self.dense
        for parameter_slice, codes in self.factor_codes:
            if parameter_slice.start < parameter_count:
                dense[parameter_slice.start + (0 if codes is None else codes), np.arange(dense.shape[1])] = 1
        return dense


def compute_cross_products(left: Array, right: Array) -> Array:
    """Return left @ right.T. Unlike `@` with so small a result, this releases the GIL."""
    chunked_length = left.shape[-1] // _CHUNK_SIZE * _CHUNK_SIZE
    if right.ndim == 1 or chunked_length < 4 * _CHUNK_SIZE or not 0 < len(left) * len(right) <= 1_024:
        return np.asarray(np.dot(left, right.T))
    # BLAS multiplies small matrices directly, but copies long ones first.
    left_chunks, right_chunks = (x[:, :chunked_length].reshape(len(x), -1, _CHUNK_SIZE) for x in (left, right))
    chunk_products = left_chunks.transpose(1, 0, 2) @ right_chunks.transpose(1, 2, 0)
    return np.asarray(chunk_products.sum(axis=0) + left[:, chunked_length:] @ right[:, chunked_length:].T)


def sum_by_level(codes: Array | None, weights: Array, parameter_slice: slice) -> Array:
    if codes is None:
        return np.atleast_1d(weights.sum())
    return np.bincount(codes, weights, parameter_slice.stop - parameter_slice.start)


class GroupSums:
    """Sums columns, which are stored as rows, within groups.

    A large block uses one sparse product, because `bincount` holds the GIL.
    """

    def __init__(self, columns: Array) -> None:
        self._columns = columns
        self._row_major_values: Array | None = None

    def sum_by_group(self, codes: Array, group_count: int, weights: Array) -> Array:
        """Return weighted sums of shape (group_count, column_count)."""
        if self._columns.size < _MIN_SPARSE_PRODUCT_SIZE:
            column_count = len(self._columns)
            indices = (codes * column_count + np.arange(column_count)[:, None]).ravel()
            sums = np.bincount(indices, (self._columns * weights).ravel(), group_count * column_count)
            return sums.reshape(group_count, column_count)
        from scipy.sparse import csc_array

        if self._row_major_values is None:  # not a cached_property, which Python 3.11 locks across threads
            self._row_major_values = np.ascontiguousarray(self._columns.T)
        indices = codes.astype(np.int32), np.arange(len(codes) + 1, dtype=np.int32)
        return np.asarray(csc_array((weights, *indices), (group_count, len(codes))) @ self._row_major_values)
