"""Separated cells: levels that predict the outcome perfectly. Their coefficients are infinite, so none is fitted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dagwright.errors import format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.design import SAMPLE_ROW_COUNT, Design
from dagwright.models.design.expressions import ColumnSource, MeanColumnSource
from dagwright.tables.dataset import Array, Block, Dataset

OutcomeFunction = Callable[[BlockContext], Array]
"""Returns a mask of shape (class_count, row_count), true where a row is in the fit and has that outcome class."""


@dataclass(frozen=True, eq=False)
class CellCounts:
    cells: CrossClassification
    counts: Array
    """Observation counts of shape (class_count, cell_count)."""
    excludes_separated_rows: bool = False
    """Whether `counts` excludes the rows whose outcome is determined by previously separated cells."""

    @property
    def separated_mask(self) -> Array:
        """True for each nonempty cell with a zero count in some outcome class."""
        return np.asarray(self.counts.any(axis=0) & ~self.counts.all(axis=0))


@dataclass(frozen=True, eq=False)
class SeparatedCells:
    tables: tuple[CellCounts, ...] = ()

    def __iter__(self) -> Iterator[CellCounts]:
        return iter(self.tables)

    def flag_possible_outcomes(self, source: ColumnSource) -> Array | None:
        """Return a mask of the outcome classes possible for each row, or None if no row is restricted."""
        possible_outcomes = None
        if isinstance(source, MeanColumnSource):
            return None
        for table in self.tables:
            allowed_by_cell = (table.counts > 0) | ~table.separated_mask
            restricted_outcomes = allowed_by_cell.take(table.cells.compute_codes(source.values, source.size), axis=1)
            if possible_outcomes is not None:
                restricted_outcomes &= possible_outcomes
                restricted_outcomes = np.where(restricted_outcomes.any(axis=0), restricted_outcomes, possible_outcomes)
            possible_outcomes = restricted_outcomes
        return possible_outcomes


def find_separated_cells(rows: Dataset, design: Design, flag_outcomes: OutcomeFunction) -> SeparatedCells:
    """Find separated cells iteratively, because excluding their rows can separate other cells."""
    partitions, separated_cells = list(design.iter_saturated_partitions()), SeparatedCells()
    while partitions:
        candidates, sample = partitions, rows.sample_rows(SAMPLE_ROW_COUNT)
        if sample.size < rows.size:
            # A cell that has every outcome class in the sample needs no pass over all the rows.
            sample_tables = _count_outcomes_by_cell(sample, partitions, flag_outcomes, separated_cells)
            candidates = [table.cells for table in sample_tables if not table.counts.all()]
        tables = _count_outcomes_by_cell(rows, candidates, flag_outcomes, separated_cells)
        new_tables = [table for table in tables if _has_new_separation(table, separated_cells)]
        if not new_tables:
            break
        separated_cells = SeparatedCells((*separated_cells, *new_tables))
    return separated_cells


def _has_new_separation(table: CellCounts, separated_cells: SeparatedCells) -> bool:
    new_zeros = (table.counts == 0) & table.separated_mask
    for previous_table in separated_cells:
        if previous_table.cells is table.cells:
            new_zeros &= previous_table.counts > 0
    return bool(new_zeros.any())


def _count_outcomes_by_cell(
    rows: Dataset, partitions: list[CrossClassification], flag_outcomes: OutcomeFunction, separated: SeparatedCells
) -> list[CellCounts]:
    def count_block(block: Block) -> list[Array]:
        context = BlockContext(block)
        outcome_counts = flag_outcomes(context) * (1.0 if block.counts is None else block.counts)
        if (possible_outcomes := separated.flag_possible_outcomes(context.source)) is not None:
            outcome_counts *= possible_outcomes.sum(axis=0) > 1
        coded = ((cells.compute_codes(block.values, block.size), cells.cell_count) for cells in partitions)
        return [np.array([np.bincount(codes, counts, size) for counts in outcome_counts]) for codes, size in coded]

    if not partitions:
        return []
    block_row_count = max(2**15, *(cells.cell_count for cells in partitions))
    partition_counts = zip(partitions, rows.map_reduce(count_block, block_row_count), strict=True)
    return [CellCounts(cells, counts, bool(separated.tables)) for cells, counts in partition_counts]


def describe_separation(variables: Sequence[str], response: str) -> str:
    return f"{format_list(variables)} {'together predict' if len(variables) > 1 else 'predicts'} {response} perfectly"
