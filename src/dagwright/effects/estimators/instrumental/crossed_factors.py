"""Further factors beside an absorbed one, such as judges beside court-by-period cells.

Their Gram matrix, once the cells are absorbed, has a block for each connected set of levels, such as a court's judges.
Only those blocks are inverted, so the cost is linear in the rows unless one set is large.
"""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from dagwright.errors import DataError
from dagwright.models.design.gram import COLLINEARITY_TOLERANCE
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array

MAX_INVERSE_ELEMENTS = 64_000_000
"""The limit on the number of levels times the size of the largest connected set."""
MAX_PAIR_COUNT = 50_000_000
_CHUNK_ELEMENTS = 8_000_000


def factorize(keys: Array) -> Array:
    """Return the dense rank of each key."""
    if keys.dtype.kind == "f" or keys.max() > 8 * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    return np.asarray((np.cumsum(np.bincount(keys) > 0) - 1)[keys])


class CrossedFactors:
    """Parameters are the factors' levels, in the order of their connected sets, and then the cells."""

    def __init__(self, factors: Sequence[Array], cells: Array, total_weights: Array) -> None:
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        offsets = np.cumsum([0, *(codes.max() + 1 for codes in factors)])
        levels, level_count = np.array(factors) + offsets[:-1, None], int(offsets[-1])
        cell_weights = np.bincount(cells, total_weights)

        def tabulate(row_codes: Array, row_count: int) -> Any:
            indices = np.tile(row_codes, len(levels)), levels.ravel()
            return sparse.csr_array((np.tile(total_weights, len(levels)), indices), (row_count, level_count))

        table = tabulate(cells, len(cell_weights))
        cell_means = sparse.diags_array(1 / cell_weights) @ table
        level_weights, explained = table.sum(axis=0), table.T @ cell_means
        gram = sum(tabulate(row, level_count) for row in levels) if factors[1:] else sparse.diags_array(level_weights)
        components = connected_components(explained, directed=False)[1]
        order, sizes = np.argsort(components, kind="stable"), np.bincount(components)
        if level_count * sizes.max() > MAX_INVERSE_ELEMENTS:
            raise DataError(
                f"The factors are too large: beside the largest, they have {level_count:,} levels, of which "
                f"{sizes.max():,} are connected. The limit for the product is {MAX_INVERSE_ELEMENTS:,}. Merge levels, "
                "or cross each covariate with the court."
            )
        self._bounds = np.cumulative_sum(sizes, include_initial=True)
        self._components = components[order]
        self._positions = np.arange(level_count) - self._bounds[self._components]
        self._inverse, self.rank = np.zeros((level_count, sizes.max())), 0
        """Each level's row of the inverse of its own block."""
        complement = sparse.csr_array(gram - explained)[order][:, order].tocoo()
        self._inverse[complement.row, self._positions[complement.col]] = complement.data
        for start, stop in pairwise(self._bounds):
            self.rank += _invert_in_place(self._inverse[start:stop, : stop - start], level_weights[order[start:stop]])
        self._levels = np.argsort(order)[levels]
        self._parameters = np.vstack([self._levels, level_count + cells])
        self._loadings = sparse.vstack([sparse.eye_array(level_count), -cell_means[:, order]], format="csr")
        """The demeaned design's row is the sum of these rows over its parameters."""

    def fit_effects(self, weighted_residuals: Array) -> Array:
        """Return each row's sum of level effects, for residuals that are demeaned within cells."""
        effects = sum(np.bincount(row, weighted_residuals, len(self._inverse)) for row in self._levels)
        blocks = (self._inverse[a:b, : b - a] @ np.asarray(effects)[a:b] for a, b in pairwise(self._bounds))
        return np.asarray(np.concatenate(list(blocks))[self._levels].sum(axis=0))

    def compute_diagonal(self) -> Array:
        every_parameter = np.arange(self._loadings.shape[0])
        own_entries, total = self._get_entries(every_parameter, every_parameter), np.zeros(self._levels.shape[1])
        for first, second in combinations_with_replacement(range(len(self._parameters)), 2):
            low, high = self._parameters[first], self._parameters[second]
            total += own_entries[low] if first == second else 2 * self._get_entries(high, low)
        return total

    def build_block_product(self, units: Array, required: bool) -> Callable[[Array], Array] | None:
        """Return the product with the hat matrix's part within `units`; None if it is large and not `required`."""
        from scipy import sparse

        parameter_count = self._loadings.shape[0]
        groups = factorize(units * len(self._bounds) + self._components[self._levels[0]])
        keys, slots = np.unique((groups * parameter_count + self._parameters).ravel(), return_inverse=True)
        slot_groups, parameters = np.divmod(keys, parameter_count)
        group_sizes, slots = np.bincount(slot_groups), slots.reshape(self._parameters.shape)
        # The upper triangle: each slot is paired with itself and with the later slots of its group.
        pair_counts = np.cumsum(group_sizes)[slot_groups] - np.arange(len(keys))
        if pair_counts.sum() > MAX_PAIR_COUNT:
            if not required:
                return None
            raise DataError(
                f"The clusters are too large to leave out: they hold {pair_counts.sum():,} pairs of fixed effects, and "
                f"the limit is {MAX_PAIR_COUNT:,}. Give {format_option('cluster')} a smaller unit, or the judge."
            )
        starts = np.cumulative_sum(pair_counts, include_initial=True)
        partners = np.arange(starts[-1]) - np.repeat(starts[:-1] - np.arange(len(keys)), pair_counts)
        entries = self._get_entries(parameters[partners], np.repeat(parameters, pair_counts))
        entries[starts[:-1]] /= 2
        triangle = sparse.csr_array((entries, partners, starts), (len(keys), len(keys)))

        def multiply(weighted_values: Array) -> Array:
            sums: Any = sum(np.bincount(row, weighted_values, len(keys)) for row in slots)
            return np.asarray((triangle @ sums + triangle.T @ sums)[slots].sum(axis=0))

        return multiply

    def _get_entries(self, first: Array, second: Array) -> Array:
        """Return entries of L S^-1 L', for parameters of one connected set. It is cheapest if `second` are levels."""
        entries, loadings = np.empty(len(first)), self._loadings
        chunk_size = max(_CHUNK_ELEMENTS // self._inverse.shape[1], 1)
        pair_chunk_size = max(_CHUNK_ELEMENTS // np.diff(loadings.indptr)[second].max(), 1)
        for start in range(0, loadings.shape[0], chunk_size):
            members = np.flatnonzero((first >= start) & (first < start + chunk_size))
            products = loadings[start : start + chunk_size] @ self._inverse
            is_level = second[members] < len(self._inverse)
            levels, cells = members[is_level], members[~is_level]
            entries[levels] = products[first[levels] - start, self._positions[second[levels]]]
            for pairs in (cells[k : k + pair_chunk_size] for k in range(0, len(cells), pair_chunk_size)):
                rows = loadings[second[pairs]]
                terms = products[np.repeat(first[pairs] - start, np.diff(rows.indptr)), self._positions[rows.indices]]
                entries[pairs] = np.add.reduceat(terms * rows.data, rows.indptr[:-1])
        return entries


def _invert_in_place(block: Array, level_weights: Array) -> int:
    """Replace `block` by a generalised inverse, from a pivoted Cholesky factor, and return its rank."""
    from scipy.linalg import lapack

    scales = np.sqrt(level_weights)
    factor, pivots, rank, _ = lapack.dpstrf(block / scales / scales[:, None], tol=COLLINEARITY_TOLERANCE)
    rank *= bool((block.diagonal() > COLLINEARITY_TOLERANCE * level_weights).any())  # LAPACK takes any first pivot.
    block[:] = 0
    if rank:
        kept, inverse = pivots[:rank] - 1, np.triu(lapack.dpotri(factor[:rank, :rank])[0])
        block[np.ix_(kept, kept)] = (inverse + np.triu(inverse, 1).T) / scales[kept] / scales[kept, None]
    return int(rank)
