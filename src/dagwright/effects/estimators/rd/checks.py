"""The checks of a discontinuity estimate. They cost more than the estimate, so each is computed on first use."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from dagwright.effects.estimators.rd.bandwidth import Bandwidths
from dagwright.effects.estimators.rd.histogram import build_bins, run_density_test
from dagwright.effects.estimators.rd.jumps import has_enough_values
from dagwright.effects.estimators.rd.sample import CutoffSample
from dagwright.effects.results.discontinuity import CutoffBin, CutoffEstimate, DensityTest
from dagwright.errors import DataError

_BANDWIDTH_MULTIPLES = (2, 1.5, 1, 0.75, 0.5)


@dataclass(frozen=True, eq=False)
class CutoffChecks:
    sample: CutoffSample
    effect: CutoffEstimate

    @cached_property
    def bandwidths(self) -> tuple[CutoffEstimate, ...]:
        effect, estimates = self.effect, []
        for multiple in _BANDWIDTH_MULTIPLES:
            bandwidths = Bandwidths(multiple * effect.bandwidth, multiple * effect.bias_bandwidth)
            if has_enough_values(self.sample.sides, bandwidths):
                with suppress(DataError):  # A narrow window may hold one cluster, or one exposure.
                    estimates.append(effect if multiple == 1 else self.sample.estimate_effect(bandwidths))
        return tuple(reversed(estimates))

    @cached_property
    def density(self) -> DensityTest | None:
        return run_density_test(self.sample)

    @cached_property
    def bins(self) -> tuple[CutoffBin, ...]:
        return build_bins(self.sample, self.effect.bandwidth)
