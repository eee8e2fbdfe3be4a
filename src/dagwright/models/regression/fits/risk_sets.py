"""The risk sets of a Cox model, and sums over them in time linear in the row count."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dagwright.tables.dataset import Array

_TIE_TOLERANCE = 1e-9
"""Times that differ by a smaller fraction are tied, as 0.3 and 0.1 + 0.2 are."""


class RiskSetSpans(NamedTuple):
    """A row is in the risk sets after `before`, up to `last`. The index `RiskSets.count` stands for none."""

    last: Array
    before: Array | None


@dataclass(frozen=True, eq=False)
class RiskSets:
    """One for each stratum and event time, in that order."""

    event_times: Array
    keys: Array
    """Each risk set's stratum times (len(event_times) + 1), plus the 1-based rank of its time."""

    @classmethod
    def from_events(cls, times: Array, strata: Array | None) -> "RiskSets":
        distinct = np.sort(times)
        distinct = distinct[np.append(True, distinct[1:] > add_tie_tolerance(distinct[:-1]))]
        if strata is None:
            return cls(distinct, np.arange(1, len(distinct) + 1))
        ranks = _search_sorted(distinct, add_tie_tolerance(times))
        return cls(distinct, np.unique(strata * (len(distinct) + 1) + ranks))

    @property
    def count(self) -> int:
        return len(self.keys)

    @property
    def time_indices(self) -> Array:
        return np.asarray(self.keys % (len(self.event_times) + 1) - 1)

    def find_spans(self, times: Array, entries: Array | None, strata: Array | None) -> RiskSetSpans:
        before = None if entries is None else self._find_last(entries, strata)
        return RiskSetSpans(self._find_last(times, strata), before)

    def sum_at_risk(self, spans: RiskSetSpans, values: Array) -> Array:
        """Sum `values` over the rows of each risk set."""
        changes = np.bincount(spans.last, values, self.count + 1)
        if spans.before is not None:
            changes -= np.bincount(spans.before, values, self.count + 1)
        return self._accumulate(changes, -1)[:-1]

    def accumulate_over_time(self, increments: Array) -> Array:
        """Return the cumulative sums within each stratum, followed by 0."""
        return self._accumulate(np.append(increments, 0.0), 1)

    def _accumulate(self, values: Array, direction: int) -> Array:
        """Each stratum has its own sum, as the difference of a common one would lose the small terms."""
        if self._stratum_batches is None:
            values[:-1] = np.cumsum(values[:-1][::direction])[::direction]
        for indices in self._stratum_batches or ():
            values[-1] = 0
            values[indices[:, ::direction]] = np.cumsum(values[indices[:, ::direction]], axis=1)
        values[-1] = 0
        return values

    @cached_property
    def _strata(self) -> Array:
        return self.keys // (len(self.event_times) + 1)

    @cached_property
    def _stratum_batches(self) -> list[Array] | None:
        """For strata of similar size, their risk sets' indices, padded with `count`. None for a single stratum."""
        starts = np.flatnonzero(np.diff(self._strata, prepend=-1))
        if len(starts) == 1:
            return None
        sizes, batches = np.diff(starts, append=self.count), []
        for exponent in np.unique(exponents := np.frexp(sizes)[1]):
            members = np.flatnonzero(exponents == exponent)[:, None]
            positions = np.arange(sizes[members].max())
            batches.append(np.where(positions < sizes[members], starts[members] + positions, self.count))
        return batches

    def _find_last(self, times: Array, strata: Array | None) -> Array:
        ranks = _search_sorted(self.event_times, add_tie_tolerance(times))
        if strata is None:
            return np.where(ranks, ranks - 1, self.count)
        indices = _search_sorted(self.keys, strata * (len(self.event_times) + 1) + ranks) - 1
        return np.where((indices >= 0) & (self._strata[indices] == strata), indices, self.count)


def sum_over_spans(cumulative: Array, spans: RiskSetSpans) -> Array:
    """Return each row's sum over its risk sets, given the result of `accumulate_over_time`."""
    totals = cumulative.take(spans.last, axis=-1)
    return np.asarray(totals if spans.before is None else totals - cumulative.take(spans.before, axis=-1))


def add_tie_tolerance(times: Array) -> Array:
    return np.asarray(times + _TIE_TOLERANCE * np.abs(times))


def _search_sorted(sorted_values: Array, queries: Array) -> Array:
    """Count the values up to each query. Sorting the queries first avoids a cache miss at each step of a search."""
    order, counts = np.argsort(queries), np.empty(len(queries), np.intp)
    counts[order] = np.searchsorted(sorted_values, queries[order], "right")
    return counts
