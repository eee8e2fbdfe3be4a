"""Results specific to instrumental variable estimation."""

import math
from collections.abc import Mapping
from typing import Any

from dagwright.effects.results.placebo import PlaceboTest
from dagwright.models.inference.wald import Estimate
from dagwright.result import Result, result_dataclass
from dagwright.tables.columns import Level

WEAK_F_THRESHOLD = 10
WEAK_STRENGTH_THRESHOLD = 4.14
"""The critical value of the pretest of Mikusheva and Sun (2022)."""


@result_dataclass
class LeniencyBin(Result):
    """Means in one quantile bin of the leave-out leniency. Exposure and outcome are adjusted for the covariates."""

    leniency: float
    exposure: float
    outcome: float


@result_dataclass
class JackknifeSummary(Result):
    """What UJIVE left out, and the checks of a judge design."""

    instrument_count: int
    strength: float
    """(F - 1) sqrt(instrument_count / 2), which is standard normal if many instruments have no effect."""
    left_out_cluster: str | None
    """The column whose clusters the first stage leaves out, or None if it leaves out single observations."""
    nesting_cluster: str | None
    """The cluster column that contains the instrument's levels, if any."""
    n: int
    """The observations that have a first stage once they are left out. The others are not used."""
    balance: tuple[PlaceboTest, ...] = ()
    subgroups: tuple[PlaceboTest, ...] = ()
    """The slope of the exposure in the leniency, within subgroups. A negative one contradicts monotonicity."""
    complier_probabilities: tuple[Estimate, ...] = ()
    """For a binary exposure: the compliers' probability of an outcome above its median, if unexposed and if exposed."""
    bins: tuple[LeniencyBin, ...] = ()


@result_dataclass
class InstrumentSummary(Result):
    exposure: str
    instruments: tuple[str, ...]
    first_stage: Mapping[str, Estimate]
    """The first-stage coefficient of each instrument, given the covariates."""
    f: float
    """The first stage's robust, or cluster-robust, F statistic. For UJIVE it is `effective_f`."""
    effective_f: float
    """That of Montiel Olea and Pflueger (2013), which is `f` for a single instrument."""
    anderson_rubin: tuple[tuple[float, float], ...]
    """The intervals of the 95% confidence set. A limit may be infinite."""
    wald: tuple[float, float]
    """The 95% Wald confidence interval, which most software reports."""
    interval_method: str
    """The reported interval: "anderson-rubin", "wald", or "both" for the span of the two."""
    agreement_p: float | None
    """With several instruments, the p-value of Hansen's overidentification test."""
    compliers: float | None
    """For a binary exposure and instrument: the proportion of compliers."""
    group: Level | None = None
    groups: tuple["InstrumentSummary", ...] = ()
    jackknife: JackknifeSummary | None = None
    """Set if the estimator is UJIVE."""
    _covariates: Any = None
    """The model's `Covariates`, for `sensitivity`."""

    @property
    def estimator(self) -> str:
        return "ujive" if self.jackknife else "2sls"

    @property
    def weak(self) -> bool:
        """Whether the first stage is so weak that only the confidence interval is reliable."""
        limits = [limit for interval in self.anderson_rubin for limit in interval]
        if self.jackknife:
            return self.jackknife.strength < WEAK_STRENGTH_THRESHOLD or math.inf in limits
        return self.effective_f < WEAK_F_THRESHOLD or math.inf in limits
