"""Blockwise evaluation: matching stores a few values per row, but a design matrix only per block."""

from collections.abc import Callable

import numpy as np

from dagwright.models.design.block_context import BlockContext
from dagwright.tables.dataset import BLOCK_ROWS, Array, InMemoryDataset


def evaluate_by_block(rows: InMemoryDataset, row_function: Callable[[BlockContext], Array]) -> Array:
    """Concatenate the results of `row_function` for each block along the last axis."""
    blocks = rows.block.split_rows(BLOCK_ROWS) if rows.size > BLOCK_ROWS else [rows.block]
    return np.concatenate([row_function(BlockContext(block)) for block in blocks], axis=-1)
