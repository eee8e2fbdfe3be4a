"""The sensitivity of a discontinuity to its bandwidth, and to the rows that sorting would affect most."""

from contextlib import suppress
from dataclasses import replace

from dagwright.effects.estimators.rd.bandwidth import Bandwidths
from dagwright.effects.estimators.rd.jumps import has_enough_values
from dagwright.effects.results.discontinuity import DiscontinuitySensitivity, RegressionDiscontinuity
from dagwright.errors import DataError
from dagwright.models.inference.wald import Estimate

_RADIUS_FRACTIONS = (0.02, 0.05, 0.1, 0.2)


def analyze_design(result: RegressionDiscontinuity) -> DiscontinuitySensitivity:
    """Leave out the rows nearest to the cutoff (Barreca, Guldi, Lindo and Waddell 2011), at the same bandwidths."""
    bandwidths, donuts, seen_counts = Bandwidths(result.bandwidth, result.bias_bandwidth), {}, {result.effective_cases}
    for radius in (fraction * result.bandwidth for fraction in _RADIUS_FRACTIONS):
        sample = replace(result._checks.sample, radius=radius, window=max(bandwidths))
        with suppress(DataError):
            if has_enough_values(sample.sides, bandwidths):
                estimate = sample.estimate_effect(bandwidths)
                if estimate.effective_cases not in seen_counts:
                    seen_counts.add(estimate.effective_cases)
                    donuts[radius] = estimate
    return DiscontinuitySensitivity(
        running=result.running,
        effect=Estimate(estimate=result.estimate, se=result.se, interval=result.interval, p=result.p),
        bandwidths=result.bandwidths,
        radii=tuple(donuts),
        donuts=tuple(donuts.values()),
    )
