"""Sums over clusters in one dimension or several. A grouping of None is the dataset's own cluster column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.matrix import GroupSums
from dagwright.models.regression.fits.regression_fit import RegressionFit
from dagwright.tables.dataset import Array, Block, Dataset

MAX_CLUSTER_DIMENSIONS = 4


def count_groups(rows: Dataset, fit: RegressionFit, grouping: CrossClassification | None) -> int:
    """Count the groups that have a row in `fit`."""
    group_count = grouping.cell_count if grouping else rows.clusters

    def sum_weights_by_group(block: Block) -> Array:
        weights = np.ones(block.size) * get_primal(fit.compute_fit_weights(BlockContext(block)))
        return np.bincount(_get_group_indices(grouping, block), weights, group_count)

    return int(np.count_nonzero(rows.map_reduce(sum_weights_by_group, max(group_count, 2**16))))


def find_nested_factors(
    rows: Dataset, factors: Sequence[CrossClassification], grouping: CrossClassification | None
) -> list[CrossClassification]:
    """Return the `factors` whose every level lies in one group."""

    def summarise_block(block: Block) -> list[_LevelGroups]:
        return [_LevelGroups.from_block(factor, block, _get_group_indices(grouping, block)) for factor in factors]

    summaries = rows.map_reduce(summarise_block, max(2**16, *(factor.cell_count for factor in factors)))
    return [factor for factor, summary in zip(factors, summaries, strict=True) if not summary.spans_groups]


def sum_multiway_cross_products(
    rows: Dataset,
    influence: Callable[[BlockContext], Array],
    groupings: Sequence[CrossClassification],
    block_row_count: int,
    scales_terms: bool,
) -> Array:
    """Return the sandwich by inclusion and exclusion over `groupings`, with its negative eigenvalues set to 0.

    Cameron, Gelbach and Miller (2011). With `scales_terms`, each term has its own G / (G - 1), divided by the largest.
    """
    subsets = [subset for size in range(len(groupings)) for subset in combinations(groupings, size + 1)]
    crossings = [CrossClassification.from_dataset(rows, [n for g in subset for n in g.names]) for subset in subsets]

    def summarise_block(block: Block) -> list[tuple[Array, Array]]:
        context = BlockContext(block)
        sums, weights = GroupSums(influence(context)), context.apply_weights(np.ones(block.size))
        groups = [(_get_group_indices(crossing, block), crossing.cell_count) for crossing in crossings]
        return [(sums.sum_by_group(*group, weights), np.bincount(group[0], minlength=group[1])) for group in groups]

    summaries = rows.map_reduce(summarise_block, max(block_row_count, min(crossings[-1].cell_count, 2**18)))
    totals, sizes = zip(*summaries, strict=True)
    factors = [1 + scales_terms / max(int(np.count_nonzero(size)) - 1, 1) for size in sizes]
    terms = (-((-1) ** len(s)) * f * t.T @ t for s, f, t in zip(subsets, factors, totals, strict=True))
    covariance: Array = np.asarray(sum(terms)) / max(factors)
    scales = np.sqrt(np.abs(covariance.diagonal())) + 1e-150
    if np.linalg.eigvalsh(covariance / np.outer(scales, scales))[0] > -1e-9:
        return covariance
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    return np.asarray(eigenvectors * np.maximum(eigenvalues, 0) @ eigenvectors.T)


def _get_group_indices(grouping: CrossClassification | None, block: Block) -> Array:
    return grouping.compute_codes(block.values, block.size) if grouping else np.asarray(block.clusters)


@dataclass(frozen=True)
class _LevelGroups:
    """A group in which each level occurs (-1 for none), and whether any level is in two."""

    group_indices: Array
    spans_groups: bool

    @classmethod
    def from_block(cls, factor: CrossClassification, block: Block, groups: Array) -> "_LevelGroups":
        codes, level_groups = factor.compute_codes(block.values, block.size), np.full(factor.cell_count, -1)
        level_groups[codes] = groups
        return cls(level_groups, bool((level_groups[codes] != groups).any()))

    def __add__(self, other: "_LevelGroups") -> "_LevelGroups":
        is_in_both = np.minimum(self.group_indices, other.group_indices) >= 0
        has_conflict = bool((is_in_both & (self.group_indices != other.group_indices)).any())
        spans_groups = self.spans_groups or other.spans_groups or has_conflict
        return _LevelGroups(np.maximum(self.group_indices, other.group_indices), spans_groups)
