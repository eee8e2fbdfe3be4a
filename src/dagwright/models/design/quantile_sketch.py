"""Means and quantiles from additive summaries, which are invariant to row order and partitioning."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dagwright.tables.dataset import Array, Block, Dataset

# Bins are uniform in asinh(_ASINH_SCALE * z): narrow near the mean, yet wide enough for any outlier.
_BINS_PER_UNIT = 128
_CENTRE_BIN = 20 * _BINS_PER_UNIT
_ASINH_SCALE = 50.0
_MIN_BINS_PER_QUARTILE = 32
_MIN_COSINE_SPACED_KNOTS = 9


@dataclass(frozen=True, eq=False)
class QuantileSketch:
    """The distribution of one numeric column over the observations, without sampling weights."""

    mean: float
    sd: float
    histogram: Array
    centre: float
    scale: float
    """The bins are narrowest at `centre`, and widen beyond a distance of about `scale / _ASINH_SCALE`."""

    def compute_quantiles(self, probabilities: Sequence[float] | Array) -> Array:
        """Quantiles to within about 0.4% of their distance from the centre."""
        return self.decode_bins(find_quantile_bins(self.histogram, probabilities))

    def decode_bins(self, bins: Array) -> Array:
        return np.asarray(self.centre + self.scale * np.sinh((bins - _CENTRE_BIN) / _BINS_PER_UNIT) / _ASINH_SCALE)

    @cached_property
    def tail_bins(self) -> Array:
        """The bins of the two tail quantiles, each with about ten observations beyond it."""
        tail_probability = min(0.02, max(0.001, 10 / self.histogram.sum()))
        return find_quantile_bins(self.histogram, [tail_probability, 1 - tail_probability])

    @cached_property
    def nonempty_bins(self) -> Array:
        """The nonempty bins between the `tail_bins`, inclusive."""
        bins = np.flatnonzero(self.histogram)
        return np.asarray(bins[(self.tail_bins[0] <= bins) & (bins <= self.tail_bins[1])])

    def select_knots(self, knot_count: int) -> tuple[float, ...]:
        """Return up to `knot_count` distinct knots: two boundary knots in the tails, and the rest at quantiles.

        A column with at most `knot_count` distinct values gets a knot at each, which saturates the spline.
        """
        bins = self.nonempty_bins
        if len(bins) > knot_count:
            interior = find_quantile_bins(self.cap_point_masses(knot_count), _compute_knot_probabilities(knot_count))
            bins = np.concatenate([self.tail_bins, interior.clip(*self.tail_bins)])
        return tuple(np.unique(self.decode_bins(bins)).tolist())

    def cap_point_masses(self, interval_count: int) -> Array:
        """Return the histogram with each bin capped at `1 / interval_count` of the capped total."""
        largest_counts = np.sort(self.histogram)[::-1][:interval_count]
        remaining_counts = self.histogram.sum() - np.cumsum(largest_counts) + largest_counts
        return np.asarray(np.minimum(self.histogram, (remaining_counts / np.arange(interval_count, 0, -1)).min()))


def _compute_knot_probabilities(knot_count: int) -> Array:
    """Return uniform probabilities or, for many knots, cosine-spaced ones that are denser in the sparse tails."""
    uniform = np.linspace(0, 1, knot_count)[1:-1]
    return uniform if knot_count < _MIN_COSINE_SPACED_KNOTS else (1 - np.cos(np.pi * uniform)) / 2


def find_quantile_bins(histogram: Array, probabilities: Sequence[float] | Array) -> Array:
    cumulative_counts = np.cumsum(histogram)
    ranks = np.asarray(probabilities) * cumulative_counts[-1]
    # Between two observations, the midpoint is used, so that a negated column has mirrored quantiles.
    return np.asarray(sum(np.searchsorted(cumulative_counts, ranks + offset) for offset in (-1e-6, 1e-6)) / 2)


def compute_quantile_sketches(rows: Dataset, names: Sequence[str]) -> dict[str, QuantileSketch]:
    """Return a sketch of each numeric column in `names`. Uncached columns take two or three passes."""
    cached_sketches: dict[str, QuantileSketch] = rows.get_or_compute(compute_quantile_sketches, dict)
    if uncached_names := [name for name in names if name not in cached_sketches]:
        cached_sketches |= _build_sketches(rows, uncached_names)
    return {name: cached_sketches[name] for name in names}


def _build_sketches(rows: Dataset, names: Sequence[str]) -> dict[str, QuantileSketch]:
    origins = {name: (rows.columns[name].low + rows.columns[name].high) / 2 for name in names}

    def get_observed_values(block: Block, name: str) -> tuple[Array, Array | None]:
        values, counts = block.values[name] - origins[name], block.counts
        if np.isnan(values.sum()):
            is_observed = ~np.isnan(values)
            return values[is_observed], None if counts is None else counts[is_observed]
        return values, counts

    def sum_moments(block: Block) -> Array:
        sums = []
        for name in names:
            values, counts = get_observed_values(block, name)
            weighted = values if counts is None else values * counts
            sums.append((len(values) if counts is None else counts.sum(), weighted.sum(), weighted @ values))
        return np.array(sums)

    observation_counts, value_sums, square_sums = rows.map_reduce(sum_moments).T
    means = value_sums / observation_counts
    sds = np.sqrt(np.maximum(square_sums / observation_counts - means**2, 0))

    def compute_histograms(scalings: dict[str, tuple[float, float]]) -> dict[str, Array]:
        def count_by_bin(block: Block, name: str) -> Array:
            (values, counts), (centre, scale) = get_observed_values(block, name), scalings[name]
            transformed = np.arcsinh((values - (centre - origins[name])) * (_ASINH_SCALE / (scale or 1)))
            bins = (transformed * _BINS_PER_UNIT + (_CENTRE_BIN + 0.5)).astype(np.intp).clip(0, 2 * _CENTRE_BIN)
            return np.bincount(bins, counts, 2 * _CENTRE_BIN + 1)

        histograms = rows.map_reduce(lambda block: [count_by_bin(block, name) for name in scalings])
        return dict(zip(scalings, histograms, strict=True))

    scalings = {n: (origins[n] + mean, sd) for n, mean, sd in zip(names, means, sds, strict=True)}
    sketches = {n: QuantileSketch(*scalings[n], bins, *scalings[n]) for n, bins in compute_histograms(scalings).items()}
    if refined_scalings := {name: scaling for name in names if (scaling := _refine_centre_and_scale(sketches[name]))}:
        for name, bins in compute_histograms(refined_scalings).items():
            sketches[name] = QuantileSketch(*scalings[name], bins, *refined_scalings[name])
    return sketches


def _refine_centre_and_scale(sketch: QuantileSketch) -> tuple[float, float] | None:
    """Return a centre and scale for rebinning if outliers compress most observations into few bins, else None."""
    quartiles = find_quantile_bins(sketch.histogram, [0.25, 0.5, 0.75])
    if np.diff(quartiles).min() >= _MIN_BINS_PER_QUARTILE or not sketch.sd:
        return None
    low, median, high = sketch.decode_bins(quartiles + np.array([-1, 0, 1]))
    return median, high - low
