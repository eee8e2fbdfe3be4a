"""Statistics within groups, as Stata's `egen` computes them."""

import numpy as np

from dagwright.errors import DataError
from dagwright.tables.dataset import Array


def compute_aggregate(statistic: str, values: Array, groups: Array) -> Array:
    """Return, for each row, `statistic` of the non-missing `values` of its group."""
    is_observed, group_count = ~np.isnan(values), groups.max(initial=-1) + 1
    observed, members = values[is_observed], groups[is_observed]
    counts, sums = np.bincount(members, minlength=group_count), np.bincount(members, observed, group_count)
    if statistic == "previous":
        order = np.flatnonzero(is_observed)[np.lexsort((observed, members))]
        previous, is_later = np.full(len(values), np.nan), groups[order[1:]] == groups[order[:-1]]
        previous[order[1:][is_later]] = values[order[:-1][is_later]]
        if (previous == values).any():
            raise DataError("A subject of stset's id() has two records that end at the same time. Remove one.")
        return previous
    if statistic in ("min", "max", "median"):
        ordered, starts = np.append(observed[np.lexsort((observed, members))], np.nan), np.cumsum(counts) - counts
        ranks = (counts - 1) * {"min": 0, "median": 0.5, "max": 1}[statistic]
        below, above = (ordered[starts + round_rank(ranks).astype(np.intp)] for round_rank in (np.floor, np.ceil))
        return np.where(counts, (below + above) / 2, np.nan).take(groups)
    means = sums / counts
    sds = np.sqrt(np.bincount(members, (observed - means[members]) ** 2, group_count) / np.maximum(counts - 1, 0))
    if statistic == "std":
        return np.asarray((values - means[groups]) / sds[groups])
    return np.asarray({"count": counts, "sum": sums, "mean": means, "sd": sds}[statistic][groups], float)
