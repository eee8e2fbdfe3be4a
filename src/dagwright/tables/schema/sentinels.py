"""Detection of undeclared missing-value codes: conventional values detached from the rest of their column."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise, takewhile

import numpy as np

from dagwright.tables.dataset import Array
from dagwright.tables.parsing.missing_codes import is_conventional_code

_TAIL_SIZE = 24
_NEIGHBOUR_COUNT = 6
_SIGNIFICANCE_LEVEL = 1e-3
_MIN_RELATIVE_GAP = 0.1
"""A smaller gap, as a fraction of the range, separates a ceiling such as 99%, and not a code."""
_MIN_RELATIVE_GAP_OF_OUTLIER = 3

Tail = list[tuple[float, int]]
"""Distinct values with their frequencies, from the most extreme inwards."""


def count_extreme_values(values: Array, counts: Array | None) -> Counter[float]:
    """Count the lowest and highest distinct `values`. The extremes of a sum over partitions are exact."""
    is_observed = ~np.isnan(values)
    if counts is None:
        distinct_values, frequencies = np.unique(values[is_observed], return_counts=True)
    else:
        distinct_values, indices = np.unique(values[is_observed], return_inverse=True)
        frequencies = np.bincount(indices, counts[is_observed]).astype(np.int64)
    tails = (slice(_TAIL_SIZE), slice(-_TAIL_SIZE, None))
    return Counter(
        {float(x): int(n) for tail in tails for x, n in zip(distinct_values[tail], frequencies[tail], strict=True)}
    )


def find_sentinels(frequencies: Mapping[float, int], unit: str, real_values: Collection[float]) -> list[float]:
    """Return the likely missing-value codes among the results of `count_extreme_values`."""
    ascending = sorted(frequencies.items())
    tails = [ascending[:_TAIL_SIZE], ascending[::-1][:_TAIL_SIZE]]
    sentinels: list[float] = []
    for tail in tails * 2:  # A code at one end inflates the range by which the other end is judged.
        remaining = [value for value, _ in ascending if value not in sentinels]
        tail = [item for item in tail if item[0] not in sentinels]
        if runs := list(_generate_detached_runs(tail, remaining, unit)):
            sentinels += runs[-1]
    return sorted(value for value in sentinels if (value // 1 if unit == "date" else value) not in real_values)


def _generate_detached_runs(tail: Tail, values: list[float], unit: str) -> Iterator[list[float]]:
    """Yield each run of conventional codes at the start of `tail` that is detached from the other `values`."""
    run = list(takewhile(lambda value: is_conventional_code(value, unit) or value in (7, 8), dict(tail)))
    for length in range(1, min(len(run), len(tail) - 2) + 1):
        codes = run[:length]
        other_values = [value for value in values if value not in codes]
        if is_conventional_code(codes[0], unit) and _is_detached(
            tail[:length], tail[length:][:_NEIGHBOUR_COUNT], other_values[0], other_values[-1], unit
        ):
            yield codes


def _is_detached(codes: Tail, neighbours: Tail, low: float, high: float, unit: str) -> bool:
    """Return whether `codes` are unlikely to be the tail of a variable that otherwise runs from `low` to `high`."""
    code, code_count = codes[-1][0], sum(count for _, count in codes)
    gap = abs(code - neighbours[0][0])
    spacing = max(abs(a - b) for (a, _), (b, _) in pairwise(neighbours))
    # If the density does not rise outwards, each real value skips the gap with probability at most spacing / gap.
    is_significant = gap >= 2 * spacing and code_count > 1 and (spacing / gap) ** code_count < _SIGNIFICANCE_LEVEL
    # A real value at the end of a tail is seldom much more frequent than its neighbours.
    is_spike = (
        len(neighbours) == _NEIGHBOUR_COUNT and max(dict(codes).values()) > 4 * max(dict(neighbours).values()) + 3
    )
    is_single_digit = unit != "date" and abs(codes[0][0]) < 10
    if unit != "date" and code < 0 <= low:
        # A signed quantity has other negative values too, unless its range is narrow or its values are evenly spaced.
        is_wide = high > 50 * len(codes) ** 2 and (code == -1 or gap != spacing)
        skips_zero = low > 0 and gap != spacing and code_count > 2 and high > 2 * abs(codes[0][0])
        return is_significant or is_spike or skips_zero or (is_wide and code_count > 1) or not is_single_digit
    relative_gap = gap / (high - low)
    if is_single_digit:
        return is_significant and code not in range(-6, 0) and spacing <= 1 and relative_gap >= 0.5
    return relative_gap > _MIN_RELATIVE_GAP_OF_OUTLIER or (
        (is_significant or is_spike) and relative_gap >= _MIN_RELATIVE_GAP
    )
