"""The results of a regression discontinuity design. Every jump is the limit above the cutoff minus that below."""

import math
from typing import Any, ClassVar

from dagwright.effects.results.design import DesignEstimate
from dagwright.effects.results.instrumental import WEAK_F_THRESHOLD
from dagwright.effects.results.placebo import PlaceboTest
from dagwright.models.inference.wald import Estimate
from dagwright.result import Result, result_dataclass
from dagwright.tables.columns import Level


@result_dataclass
class CutoffEstimate(Estimate):
    """`estimate` and `se` are local linear. `interval` and `p` are robust and bias-corrected."""

    bandwidth: float
    bias_bandwidth: float
    bias_corrected: float
    robust_se: float
    effective_cases: tuple[int, int]
    """The observations within `bandwidth`, below and above the cutoff."""
    first_stage: Estimate | None
    """The jump in the exposure, or None if the design is sharp within the bandwidths."""
    f: float | None
    """The F statistic of that jump."""
    interval_method: str
    """"wald" or, with a weak first stage, "anderson-rubin"."""


@result_dataclass
class DensityTest(Estimate):
    """The jump in the density of the running variable."""

    below: float
    above: float
    bandwidth: float


@result_dataclass
class CutoffBin(Result):
    """The means of the observations in one interval of the running variable."""

    running: float
    outcome: float
    exposure: float
    density: float
    n: int


@result_dataclass
class LocalLine(Result):
    """A local linear fit: its limit at the cutoff, and its value at the end of its window."""

    end: float
    outcome: tuple[float, float]
    exposure: tuple[float, float]


@result_dataclass
class RegressionDiscontinuity(DesignEstimate, CutoffEstimate):
    design: ClassVar[str] = "rd"

    running: str
    cutoff: float
    """For a date, the days since 1970."""
    event: Level | None
    reference: Level | None
    level: Level | None
    """The exposure's levels that are compared. Both are None for the effect of one more unit."""
    exposed_side: str
    """Where the exposure is higher: "above" or "below"."""
    is_bandwidth_selected: bool
    balance: tuple[PlaceboTest, ...]
    lines: tuple[LocalLine, LocalLine]
    _cutoff_text: str
    _checks: Any
    """The `CutoffChecks`, which keep the rows."""

    @property
    def bandwidths(self) -> tuple[CutoffEstimate, ...]:
        """The estimates at multiples of both bandwidths, this one included."""
        return tuple(self._checks.bandwidths)

    @property
    def density(self) -> DensityTest | None:
        test: DensityTest | None = self._checks.density
        return test

    @property
    def bins(self) -> tuple[CutoffBin, ...]:
        return tuple(self._checks.bins)

    @property
    def kind(self) -> str:
        return "sharp" if self.first_stage is None else "fuzzy"

    @property
    def weak(self) -> bool:
        """Whether the first stage is so weak that only the confidence interval is reliable."""
        return self.f is not None and (self.f < WEAK_F_THRESHOLD or math.inf in self.interval)


@result_dataclass
class DiscontinuitySensitivity(Result):
    running: str
    effect: Estimate
    bandwidths: tuple[CutoffEstimate, ...]
    radii: tuple[float, ...]
    donuts: tuple[CutoffEstimate, ...]
    """The estimates without the observations within each of `radii` of the cutoff."""
