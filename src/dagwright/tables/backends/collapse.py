"""Aggregation of all-discrete data to one row per cell, with its count."""

from dataclasses import replace

import numpy as np

from dagwright.tables.dataset import Array, Block, Dataset, InMemoryDataset

_MAX_DENSE_CELLS = 1 << 16


def is_collapsible(dataset: Dataset) -> bool:
    return not dataset.weighted and all(column.kind != "number" for column in dataset.columns.values())


def collapse_dataset(dataset: InMemoryDataset) -> InMemoryDataset:
    block = collapse_block(dataset.block)
    return replace(dataset, block=block, size=block.size)


def collapse_block(block: Block) -> Block:
    """Merge identical rows, in an order that depends on their values alone."""
    columns = [*block.values.values(), *(array for array in (block.clusters, block.strata) if array is not None)]
    key, cell_count = np.zeros(block.size, np.intp), 1
    for column in columns:
        minimum = int(column.min(initial=0))
        radix = int(column.max(initial=0)) - minimum + 1
        if cell_count * radix >= 2**62:
            key, cell_count = _compute_dense_ranks(key)
        key *= radix
        key += column - minimum if minimum else column
        cell_count *= radix
    if cell_count > max(_MAX_DENSE_CELLS, 4 * block.size):
        key, cell_count = _compute_dense_ranks(key)
    counts = np.bincount(key, block.counts, cell_count)
    representative_rows = np.empty(cell_count, np.intp)
    representative_rows[key] = np.arange(block.size)
    nonempty_cells = np.flatnonzero(counts)
    return replace(block.take(representative_rows[nonempty_cells]), counts=counts[nonempty_cells].astype(np.float64))


def _compute_dense_ranks(key: Array) -> tuple[Array, int]:
    unique_keys, ranks = np.unique(key, return_inverse=True)
    return ranks, len(unique_keys)
