"""The rows on which terms are selected: all of a small table, and a sample by content hash of a large one.

Rows are merged and ordered by that hash, so their order, partitioning and grouping into counts change nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.tables.dataset import Array, Block, Dataset, InMemoryDataset

MAX_SELECTION_ROWS = 20_000
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

RowFilter = Callable[[Block], Block]


@dataclass(frozen=True, eq=False)
class _SmallestHashes:
    """The distinct rows with the smallest hashes, each with its total count. One extra row shows truncation."""

    hashes: Array
    block: Block

    @classmethod
    def from_block(cls, names: Sequence[str], filter_rows: RowFilter, block: Block) -> "_SmallestHashes":
        block = filter_rows(block)
        hashes = np.zeros(block.size, np.uint64)
        for values in (*(block.values[name] for name in names), block.weights, block.clusters):
            if values is not None:
                hashes ^= np.add(values, 0.0, dtype=float).view(np.uint64)
                hashes ^= hashes >> np.uint64(32)
                hashes *= _HASH_MULTIPLIER
                hashes += _HASH_MULTIPLIER
        return cls(hashes, replace(block, values={name: block.values[name] for name in names}))._truncate()

    def __add__(self, other: "_SmallestHashes") -> "_SmallestHashes":
        left, right = self.block, other.block
        values = {name: np.concatenate([column, right.values[name]]) for name, column in left.values.items()}
        pairs = (left.counts, right.counts), (left.weights, right.weights), (left.clusters, right.clusters)
        design_columns = (None if a is None or b is None else np.concatenate([a, b]) for a, b in pairs)
        block = Block(left.size + right.size, values, *design_columns)
        return _SmallestHashes(np.concatenate([self.hashes, other.hashes]), block)._truncate()

    def _truncate(self) -> "_SmallestHashes":
        hashes, first_indices, inverse = np.unique(self.hashes, return_index=True, return_inverse=True)
        kept = slice(MAX_SELECTION_ROWS + 1)
        counts = np.bincount(inverse, self.block.counts).astype(float)[kept]
        return _SmallestHashes(hashes[kept], replace(self.block.take(first_indices[kept]), counts=counts))


def get_selection_rows(rows: Dataset) -> InMemoryDataset:
    """Return the selection sample. Its `n` is below that of `rows` only if it omits observations."""
    return rows.get_or_compute(get_selection_rows, partial(draw_selection_rows, rows))


def _copy_block(block: Block) -> Block:
    return block.take(slice(None))


def draw_selection_rows(rows: Dataset, filter_rows: RowFilter = _copy_block) -> InMemoryDataset:
    """Sample the rows that `filter_rows` retains."""
    template = rows.sample_rows(MAX_SELECTION_ROWS)
    block = rows.map_reduce(partial(_SmallestHashes.from_block, sorted(rows.columns), filter_rows), 2**18).block
    assert block.counts is not None
    if block.size <= MAX_SELECTION_ROWS:
        return replace(template, block=block, size=block.size, n=rows.n)
    # Copies of a row are sampled together, so their number is a sampling weight. It is capped where a sample of
    # observations would have drawn one of them anyway.
    copies = np.minimum(block.counts, rows.n / block.size)
    weights = block.weights if (copies == 1).all() else copies * (1.0 if block.weights is None else block.weights)
    return replace(template, block=replace(block, counts=None, weights=weights), size=block.size, n=block.size)
