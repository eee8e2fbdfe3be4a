"""Approximate score statistics for every product of a parent term and a candidate factor.

One sparse product gives each parent's residual histogram over the bins of all columns, and every
candidate's score is a linear function of that histogram. The cost per row therefore does not
depend on the number of knots.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dagwright.models.selection.candidates import CandidateColumn
from dagwright.models.selection.terms import Product, TermFactor
from dagwright.tables.dataset import Array

_MAX_DENSE_ELEMENTS = 1_000_000
RELATIVE_VARIANCE_FLOOR = 1e-4  # Below this, single-precision cancellation dominates.


class Proposal(NamedTuple):
    parent: Product
    factor: TermFactor


class _Stack(NamedTuple):
    """Arrays whose first axis is the variable."""

    indices: list[int]
    bins: Array
    tables: Array
    factor_costs: Array
    is_numeric: bool


class Screener:
    def __init__(self, variables: Sequence[CandidateColumn], factor_costs: Sequence[Array]) -> None:
        self._variables = variables
        self._offsets = np.cumsum([0, *(variable.bin_count for variable in variables)])
        # Variables whose tables have the same shape are screened in one stacked product.
        shapes: dict[tuple[bool, int, int], list[int]] = defaultdict(list)
        for index, variable in enumerate(variables):
            shapes[variable.is_numeric, len(variable.factors), variable.bin_count].append(index)
        self._stacks = [
            _Stack(
                indices,
                self._offsets[indices, None] + np.arange(variables[indices[0]].bin_count),
                _scale_rows(np.array([variables[index].factor_table for index in indices])),
                np.array([factor_costs[index] for index in indices], np.float32)[..., None],
                is_numeric,
            )
            for (is_numeric, *_), indices in shapes.items()
        ]
        bins = np.column_stack(
            [variable.bins + offset for variable, offset in zip(variables, self._offsets[:-1], strict=True)]
        )
        self._membership = _build_membership(bins, int(self._offsets[-1]))
        self._information_histograms: dict[Product, Array] = {}

    def clear_cache(self) -> None:
        """Call when the working weights have changed."""
        self._information_histograms.clear()

    def propose_products(
        self,
        parents: Sequence[Product],
        parent_values: Array,
        parent_costs: Array,
        scores: Array,
        information: Array,
        proposal_count: int,
    ) -> list[Proposal]:
        """Return the products with the highest ratio of score statistic to cost.

        `scores` and `information` are each row's first and second derivative of the log likelihood.
        """
        values = _scale_rows(parent_values)
        score_histograms = self._membership @ np.ascontiguousarray((values * scores.astype(np.float32)).T)
        information_histograms = self._get_information_histograms(parents, values, information)
        ratios = np.zeros((len(self._variables), 2, len(parents)), np.float32)
        choices = np.zeros(ratios.shape, np.intp)
        for indices, bins, tables, factor_costs, is_numeric in self._stacks:
            costs = factor_costs + parent_costs.astype(np.float32)
            statistics = _compute_statistics(tables, score_histograms[bins], information_histograms[bins], is_numeric)
            for variant, statistic in enumerate(statistics):
                statistic /= costs
                choices[indices, variant], ratios[indices, variant] = statistic.argmax(axis=1), statistic.max(axis=1)
        best = np.argsort(-ratios, axis=None, kind="stable")[:proposal_count]
        return [
            Proposal(parents[parent], self._variables[index].factors[choices[index, variant, parent]])
            for index, variant, parent in zip(*np.unravel_index(best, ratios.shape), strict=True)
            if ratios[index, variant, parent] > 0
        ]

    def _get_information_histograms(self, parents: Sequence[Product], values: Array, information: Array) -> Array:
        missing = [index for index, parent in enumerate(parents) if parent not in self._information_histograms]
        if missing:
            squares = np.square(values[missing]) * information.astype(np.float32)
            histograms = self._membership @ np.ascontiguousarray(squares.T)
            self._information_histograms.update(zip((parents[index] for index in missing), histograms.T, strict=True))
        return np.column_stack([self._information_histograms[parent] for parent in parents])


def _build_membership(bins: Array, bin_count: int) -> Any:
    """Return the indicator of each row in each bin. A small one is dense, which spares the import of SciPy."""
    row_count, column_count = bins.shape
    if bin_count * row_count <= _MAX_DENSE_ELEMENTS:
        membership = np.zeros((bin_count, row_count), np.float32)
        membership[bins.T, np.arange(row_count)] = 1
        return membership
    from scipy.sparse import csc_array

    starts = np.arange(0, bins.size + 1, column_count)
    return csc_array((np.ones(bins.size, np.float32), bins.ravel(), starts), shape=(bin_count, row_count))


def _scale_rows(values: Array) -> Array:
    """Scale each row into [-1, 1], so that single precision cannot overflow."""
    magnitudes = np.maximum(values.max(axis=-1), -values.min(axis=-1))
    magnitudes[magnitudes == 0] = 1.0
    return np.asarray(
        np.divide(values, magnitudes[..., None], out=np.empty(values.shape, np.float32), casting="same_kind")
    )


def _compute_statistics(table: Array, scores: Array, information: Array, is_numeric: bool) -> list[Array]:
    """Return statistics adjusted for the parent and, if `is_numeric`, also for parent * linear.

    The second finds curvature, which is nearly collinear with a linear term already in the model.
    """
    total = information.sum(axis=1, keepdims=True) + np.float32(1e-20)
    sums, squares = table @ information, np.square(table) @ information
    means = sums / total
    numerators = table @ scores - means * scores.sum(axis=1, keepdims=True)
    variances = squares - means * sums
    floors = RELATIVE_VARIANCE_FLOOR * squares + np.float32(1e-20)
    statistics = [np.square(numerators) / np.maximum(variances, floors)]
    if is_numeric:
        covariances = (table * table[:, :1]) @ information - means * sums[:, :1]
        slopes = covariances / np.maximum(variances[:, :1], floors[:, :1])
        numerators = numerators - slopes * numerators[:, :1]
        statistics.append(np.square(numerators) / np.maximum(variances - slopes * covariances, floors))
    return statistics
