"""Bins of the running variable: for the plot, and for the test that its density is continuous (McCrary 2008)."""

import math
from dataclasses import dataclass

import numpy as np

from dagwright.effects.estimators.rd.bandwidth import MIN_VALUE_COUNT, compute_scale, select_bandwidths
from dagwright.effects.estimators.rd.jumps import Jumps
from dagwright.effects.estimators.rd.sample import CutoffSample
from dagwright.effects.estimators.rd.side import Side
from dagwright.effects.estimators.row_covariance import compute_row_covariance
from dagwright.effects.results.discontinuity import CutoffBin, DensityTest
from dagwright.models.inference.influence import InfluenceTerm
from dagwright.models.inference.wald import build_wald_estimate
from dagwright.tables.dataset import Array

_PLOT_BIN_COUNT, _TEST_BIN_COUNT = 20, 500
_PLOT_RANGE_IN_BANDWIDTHS, _TEST_RANGE_IN_SDS = 3, 4
_SORTED_BIN_COUNT = 3
"""Sorting would inflate the residuals of so many bins next to the cutoff."""


@dataclass(frozen=True, eq=False)
class Histogram:
    """Equal bins on one side. If the values lie on a grid, as scores do, each bin holds as many of its points."""

    side: Side
    bin_indices: Array
    """For the side's rows that lie in some bin."""
    centres: Array
    width: float

    @classmethod
    def from_side(cls, side: Side, max_distance: float, max_bin_count: int) -> "Histogram":
        max_distance = min(max(max_distance, side.find_min_bandwidth(MIN_VALUE_COUNT)), side.distances[-1])
        gaps = np.diff(side.distances[side.value_starts])
        step = float(np.median(gaps))
        if side.counts.sum() > 1.25 * side.value_count and gaps.min() > step / 2:
            # Empty grid points next to the cutoff are evidence of sorting, so they get bins too.
            empty_count = max(math.ceil(side.distances[0] / step - 1.25), 0)
            points = np.cumulative_sum(np.rint(gaps / step), include_initial=True) + empty_count
            positions = np.repeat(points, np.diff(side.value_starts, append=len(side.distances)))
            point_count = positions[np.searchsorted(side.distances, max_distance * (1 + 1e-9)) - 1] + 1
            points_per_bin = math.ceil(point_count / max_bin_count)
            indices, bin_count = positions // points_per_bin, int(point_count // points_per_bin)
            start, width = side.distances[0] - (empty_count + 0.5) * step, points_per_bin * step
        else:
            start, width, bin_count = 0.0, max_distance * (1 + 1e-9) / max_bin_count, max_bin_count
            indices = side.distances // width
        centres = np.maximum(start + width * (np.arange(bin_count) + 0.5), 0)
        return cls(side, indices[: np.searchsorted(indices, bin_count)].astype(np.intp), centres, width)

    def sum_by_bin(self, values: Array) -> Array:
        return np.bincount(self.bin_indices, values[: len(self.bin_indices)], len(self.centres))

    def to_side(self, total_weight: float) -> Side:
        """Return the bins as observations, whose response is the density."""
        heights, ones = (
            self.sum_by_bin(self.side.total_weights) / (total_weight * self.width),
            np.ones(len(self.centres)),
        )
        return Side(np.arange(len(heights)), self.centres, heights[None], ones, ones, None)


def build_bins(sample: CutoffSample, bandwidth: float) -> tuple[CutoffBin, ...]:
    total_weight, bins = sum(side.total_weights.sum() for side in sample.sides), []
    for sign, side in zip((-1, 1), sample.sides, strict=True):
        histogram = Histogram.from_side(side, _PLOT_RANGE_IN_BANDWIDTHS * bandwidth, _PLOT_BIN_COUNT)
        sums = [histogram.sum_by_bin(side.total_weights * values) for values in (1, side.distances, *side.responses)]
        bins += [
            CutoffBin(
                running=sample.cutoff + sign * distance / weight,
                outcome=outcome / weight,
                exposure=exposure / weight,
                density=float(weight / total_weight / histogram.width),
                n=int(count),
            )
            for weight, distance, exposure, outcome, count in np.c_[*sums, histogram.sum_by_bin(side.counts)].tolist()
            if weight
        ]
    return tuple(sorted(bins, key=lambda each: each.running))


def run_density_test(sample: CutoffSample) -> DensityTest | None:
    """Estimate the jump in a fine histogram as that in any response. Each observation is an increment of its bin."""
    max_distance = _TEST_RANGE_IN_SDS * compute_scale(sample.sides)
    histograms = [Histogram.from_side(side, max_distance, _TEST_BIN_COUNT) for side in sample.sides]
    if min(len(histogram.centres) for histogram in histograms) < MIN_VALUE_COUNT:
        return None
    total_weight = sum(side.total_weights.sum() for side in sample.sides)
    bin_sides = [histogram.to_side(total_weight) for histogram in histograms]
    bandwidths = select_bandwidths(bin_sides)
    jumps = Jumps.from_sides(bin_sides, bandwidths)
    bin_loadings = np.split(jumps.loadings[1], [bin_sides[0].count_rows_within(max(bandwidths))])
    row_loadings, row_indices, variances = [], [], np.zeros(3)
    for histogram, bin_side, loadings in zip(histograms, bin_sides, bin_loadings, strict=True):
        side, size = histogram.side, np.searchsorted(histogram.bin_indices, len(loadings))
        row_loadings.append(loadings[histogram.bin_indices[:size]] / (total_weight * histogram.width))
        row_indices.append(side.row_indices[:size])
        expected = histogram.sum_by_bin(side.total_weights * side.weights) / (total_weight * histogram.width) ** 2
        outer = slice(_SORTED_BIN_COUNT, len(loadings))
        observed = np.square(bin_side.get_neighbour_residuals(len(loadings))[0, outer]).sum()
        variances += observed, expected[outer].sum(), loadings**2 @ expected[: len(loadings)]
    if not variances[1:].all():
        return None
    influences = np.concatenate(row_loadings)[None]
    term = InfluenceTerm(influences, influences)
    joint = compute_row_covariance(sample.rows, sample.sampling, np.concatenate(row_indices), jumps.values[1], term)
    # Duplicated or heaped values make the bins vary more than counts of independent observations do.
    se = max(joint.get_estimate(0, required=False).se, math.sqrt(variances[0] / variances[1] * variances[2]))
    estimate = build_wald_estimate(joint.values[0], se, joint.df[0])
    below, above = jumps.limits[1, :, 0].clip(min=0).tolist()  # A fit to a falling histogram can end below 0.
    return DensityTest(**vars(estimate), below=below, above=above, bandwidth=bandwidths.main)
