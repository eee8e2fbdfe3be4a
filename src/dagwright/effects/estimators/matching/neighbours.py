"""Nearest neighbours with every tie kept, by a sort in one dimension and a k-d tree in more."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dagwright.errors import DataError
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array

TIE_TOLERANCE = 1e-9
"""Distances, in standard deviations, that differ by less than this are equal."""
_CANDIDATE_BATCH_SIZE = 2**21
_MAX_PAIR_COUNT = 60_000_000


@dataclass(frozen=True, eq=False)
class UniquePoints:
    """Distinct points with their observation counts, so that duplicates add no search cost."""

    coordinates: Array
    observation_counts: Array
    row_indices: Array
    """The rows that these points represent."""
    point_indices: Array
    """The point of each of those rows."""

    @classmethod
    def from_coordinates(cls, coordinates: Array, counts: Array, row_indices: Array) -> "UniquePoints":
        points = coordinates[row_indices]
        order = np.argsort(_compute_sort_key(points))
        points, row_indices = points[order], row_indices[order]
        is_new = np.append(True, (points[1:] != points[:-1]).any(axis=1))
        point_indices = np.cumsum(is_new) - 1
        return cls(points[is_new], np.bincount(point_indices, counts[row_indices]), row_indices, point_indices)

    def sum_by_point(self, values: Array) -> Array:
        """Sum `values`, which has an entry for every row of the data, at each point."""
        return np.bincount(self.point_indices, values[self.row_indices], len(self.observation_counts))

    def find_nearest(self, queries: Array, neighbour_count: int) -> tuple[Array, Array]:
        """Return the distances and indices of each query's `neighbour_count` nearest points, nearest first."""
        if self.coordinates.shape[1] > 1:
            return tuple(self._tree.query(queries, np.arange(1, neighbour_count + 1), workers=-1))
        sorted_values, width = self.coordinates[:, 0], min(2 * neighbour_count, len(self.observation_counts))
        starts = (np.searchsorted(sorted_values, queries[:, 0]) - neighbour_count).clip(0, len(sorted_values) - width)
        distances = np.abs(np.lib.stride_tricks.sliding_window_view(sorted_values, width)[starts] - queries)
        order = distances.argsort(axis=1)[:, :neighbour_count]
        return np.take_along_axis(distances, order, axis=1), starts[:, None] + order

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.coordinates, leafsize=32, balanced_tree=False)


@dataclass(frozen=True, eq=False)
class Matches:
    """Pairs of a query and a donor point. All observations matched to a query have equal weight."""

    query_indices: Array
    donor_indices: Array
    distances: Array
    match_counts: Array
    """For each query, the number of matched observations: 0 if none is within the caliper."""

    @classmethod
    def from_queries(
        cls, donors: UniquePoints, queries: Array, neighbour_count: int, caliper: float | None
    ) -> "Matches":
        """Match each query to its `neighbour_count` nearest observations, and to all that tie with the last."""
        batches, pair_count = [], 0
        for batch in _generate_pairs(donors, queries, neighbour_count, np.inf if caliper is None else caliper):
            batches.append(batch)
            if (pair_count := pair_count + len(batch[0])) > _MAX_PAIR_COUNT:
                raise DataError(
                    f"Ties and neighbours make over {_MAX_PAIR_COUNT:,} matched pairs. Use fewer "
                    f"neighbours, or {format_option('match_on', 'propensity')}."
                )
        query_indices, donor_indices, distances = map(np.concatenate, zip(*batches, strict=True))
        match_counts = np.bincount(query_indices, donors.observation_counts[donor_indices], len(queries))
        return cls(query_indices, donor_indices, distances, match_counts)

    def average_matches(self, sums: Array) -> Array:
        """Average over each query's matched observations, given `sums` at each donor point."""
        totals: Array = np.bincount(self.query_indices, sums[self.donor_indices], len(self.match_counts))
        return totals / np.maximum(self.match_counts, 1e-300)

    def distribute_weights(self, query_weights: Array, donor_count: int, power: int = 1) -> Array:
        """Return the weight per observation at each donor point, dividing `query_weights` among the matches."""
        pair_weights = query_weights[self.query_indices] / self.match_counts[self.query_indices] ** power
        return np.bincount(self.donor_indices, pair_weights, donor_count)


def _compute_sort_key(points: Array) -> Array:
    """Project `points` on an oblique line, so that one sort groups duplicates; any that it misses still tie.

    Ordering first by the cells of a coarse grid gives the k-d tree searches cache locality.
    """
    dimension_count = points.shape[1]
    if dimension_count == 1:
        return points[:, 0]
    grid_cells = np.floor(4 * points[:, :3]) @ 64.0 ** np.arange(min(dimension_count, 3))
    return np.asarray(grid_cells + points @ (np.exp(np.arange(dimension_count) / dimension_count) / 100))


def _generate_pairs(
    donors: UniquePoints, queries: Array, neighbour_count: int, caliper: float
) -> Iterator[tuple[Array, Array, Array]]:
    """Query `neighbour_count` + 1 candidates, and double that count wherever the last candidate ties."""
    pending, candidate_count = np.arange(len(queries)), neighbour_count + 1
    while len(pending):
        candidate_count, unresolved = min(candidate_count, len(donors.observation_counts)), []
        for batch in np.array_split(pending, 1 + len(pending) * candidate_count // _CANDIDATE_BATCH_SIZE):
            distances, indices = donors.find_nearest(queries[batch], candidate_count)
            radius = distances[:, 0]
            if neighbour_count > 1:
                last_index = (donors.observation_counts[indices].cumsum(axis=1) < neighbour_count).sum(axis=1)
                radius = distances[np.arange(len(batch)), last_index]
            is_match = distances <= np.minimum(radius, caliper)[:, None] + TIE_TOLERANCE
            if candidate_count < len(donors.observation_counts):
                unresolved.append(batch[is_match[:, -1]])
                is_match[is_match[:, -1]] = False
            yield batch[is_match.nonzero()[0]], indices[is_match], distances[is_match]
        pending, candidate_count = np.concatenate([pending[:0], *unresolved]), 2 * candidate_count
