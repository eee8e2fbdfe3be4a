"""Residuals from the nearest neighbours (Abadie and Imbens 2006), which need no model of the mean."""

import numpy as np

from dagwright.tables.dataset import Array

NEIGHBOUR_COUNT = 3
TIE_TOLERANCE = 1e-7


def compute_neighbour_residuals(bounds: Array, values: Array, responses: Array, counts: Array, weights: Array) -> Array:
    """Return each response minus its mean among the nearest observations, scaled to have the error's variance.

    `values` are sorted, and `bounds` delimit their runs. All ties are neighbours, so mass points need no other care.
    """
    run_count = len(bounds) - 1

    def sum_runs(terms: Array) -> Array:
        return terms if run_count == len(values) else np.add.reduceat(terms, bounds[:-1], axis=-1)

    # The run at each offset is a neighbour unless enough observations are strictly nearer.
    offsets = [offset for offset in range(-NEIGHBOUR_COUNT, NEIGHBOUR_COUNT + 1) if offset]
    positions, run_counts = (
        _shift_runs(values[bounds[:-1]], np.inf),
        _shift_runs(sum_runs(counts).clip(max=4).astype(np.int8), 0),
    )
    gaps = {offset: abs(positions[offset] - positions[0]) for offset in offsets}
    is_neighbour = {}
    for offset in offsets:
        side, rank, threshold = np.sign(offset), abs(offset), gaps[offset] * (1 - TIE_TOLERANCE)
        nearer = sum(run_counts[side * k] for k in range(rank))
        for k in range(1, NEIGHBOUR_COUNT + 2 - rank):
            nearer += run_counts[-side * k] * (gaps[-side * k] < threshold)
        is_neighbour[offset] = nearer <= NEIGHBOUR_COUNT

    def sum_over_neighbours(terms: Array) -> Array:
        sums = _shift_runs(sum_runs(terms * counts), 0)
        total = sums[0].copy()
        for offset, flags in is_neighbour.items():
            total += sums[offset] * flags
        return np.asarray((total if run_count == len(values) else np.repeat(total, np.diff(bounds))) - terms)

    totals = sum_over_neighbours(weights)
    scales = np.sqrt(totals**2 + (sum_over_neighbours(weights**2) if np.ptp(weights) else totals * weights)).clip(
        1e-150
    )
    centred = responses - responses[:, :1]
    return np.array(
        [(totals * row - sum_over_neighbours(weights * row)) / scales if row.any() else row for row in centred]
    )


def _shift_runs(values: Array, fill_value: float) -> dict[int, Array]:
    """Return, for each offset, the view of `values` that is shifted by it."""
    padded = np.pad(values, NEIGHBOUR_COUNT, constant_values=fill_value)
    return {start - NEIGHBOUR_COUNT: padded[start : start + len(values)] for start in range(2 * NEIGHBOUR_COUNT + 1)}
