"""Singletons: observations that are alone in a level of a fixed effect, and so inform no other coefficient."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dagwright.errors import DataError
from dagwright.formula.tree import Formula
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.dual_array import get_primal
from dagwright.models.fitting.fitted_model import RowFunction
from dagwright.tables.dataset import Array, Block, Dataset


@dataclass(frozen=True, eq=False)
class LevelFilter:
    """A row function: 1 for a row whose levels are all retained, else 0."""

    factors: tuple[CrossClassification, ...]
    retained_masks: tuple[Array, ...]

    def __call__(self, context: BlockContext) -> Array:
        weights, block = np.ones(context.block.size), context.block
        for factor, is_retained in zip(self.factors, self.retained_masks, strict=True):
            weights *= is_retained[factor.compute_codes(block.values, block.size)]
        return weights


def exclude_singletons(
    rows: Dataset, formula: Formula, response: RowFunction, outcome_bounds: tuple[float, float]
) -> LevelFilter | None:
    """Drop singletons until none is left (Correia 2015), or return None if there is none.

    Levels whose outcomes all lie at one of `outcome_bounds` are dropped too, since that can leave new singletons.
    """
    factors = tuple(CrossClassification.from_dataset(rows, names) for names in formula.fixed_effects)
    initial = level_filter = LevelFilter(factors, tuple(np.ones(factor.cell_count, bool) for factor in factors))
    block_row_count = max([2**16, *(factor.cell_count for factor in factors)])
    while factors:
        counts = rows.map_reduce(partial(_count_by_level, level_filter, response, outcome_bounds), block_row_count)
        masks = tuple((total > 1) & (below > 0) & (above > 0) for total, below, above in counts)
        if not any(level_counts[0, ~mask].any() for level_counts, mask in zip(counts, masks, strict=True)):
            break
        if not all(mask.any() for mask in masks):
            raise DataError("Every row is alone in a level of a fixed effect, or predicted perfectly by one.")
        level_filter = LevelFilter(factors, masks)
    return None if level_filter is initial else level_filter


def _count_by_level(
    level_filter: LevelFilter, response: RowFunction, bounds: tuple[float, float], block: Block
) -> list[Array]:
    """Count all retained observations, those below the upper bound, and those above the lower."""
    context = BlockContext(block)
    counts, outcome = (
        level_filter(context) * (1 if block.counts is None else block.counts),
        get_primal(response(context)),
    )
    summands, tables = (counts, counts * (outcome < bounds[1]), counts * (outcome > bounds[0])), []
    for factor in level_filter.factors:
        codes = factor.compute_codes(block.values, block.size)
        tables.append(np.array([np.bincount(codes, summand, factor.cell_count) for summand in summands]))
    return tables
