"""A canonical row order, so that seeded sampling does not depend on the input order, and a row index."""

from dataclasses import replace

import numpy as np

from dagwright.tables.dataset import Block, InMemoryDataset


def sort_rows_by_value(block: Block) -> Block:
    design_columns = (
        column for column in (block.counts, block.clusters, block.weights, block.strata) if column is not None
    )
    return block.take(np.lexsort([*design_columns, *(block.values[name] for name in sorted(block.values))]))


ROW_INDEX_COLUMN = "\0row"


def add_row_index(rows: InMemoryDataset) -> InMemoryDataset:
    """Add `ROW_INDEX_COLUMN`, with which a block indexes an array over all rows."""
    values = {**rows.block.values, ROW_INDEX_COLUMN: np.arange(rows.size)}
    return replace(rows, block=replace(rows.block, values=values))
