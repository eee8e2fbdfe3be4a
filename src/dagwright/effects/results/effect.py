"""An estimated causal effect, with its diagnostics."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dagwright.effects.results.missing_data import MissingData
from dagwright.models.inference.wald import Estimate
from dagwright.result import Result, result_dataclass
from dagwright.tables.columns import Column, Level

if TYPE_CHECKING:
    from dagwright.effects.results.regimes import Regimes


@result_dataclass
class Mean(Estimate):
    """The average outcome if everyone in the target population had this exposure."""

    exposure: Any
    holding: Mapping[str, Level]
    unadjusted: float | None = None
    """The observed mean outcome at this exposure."""


@result_dataclass
class Contrast(Estimate):
    """The effect of `level` against `reference`. Both are None for the effect of one more unit."""

    reference: Any
    level: Any
    holding: Mapping[str, Level]
    group: Level | None = None
    unadjusted: float | None = None


@result_dataclass
class HeterogeneityTest(Result):
    """A Wald test that the effect is the same across groups, or across held values."""

    across: str
    p: float
    differences: tuple[Contrast, ...]
    """Each effect minus the corresponding first effect (divided by it, on a ratio scale)."""


@result_dataclass
class Overlap(Result):
    share_without_counterpart: float
    """The fraction of the target population that violates positivity for a required arm."""
    lacking: str | None
    """A description of the subgroup that violates positivity."""
    arms: tuple[str, ...]
    cases: tuple[int, ...]
    effective_n: tuple[float, ...]
    """For each arm, Kish's effective sample size under inverse-probability weights."""
    histograms: tuple[tuple[float, ...], ...]
    """For each arm, the observation counts in 40 equal-width bins of the second arm's propensity score."""
    histogram_arms: tuple[str, ...] = ()
    """If `arms` are regimes, the levels of their first exposure, which `histograms` describe."""


@result_dataclass
class Balance(Result):
    """A covariate's largest standardised difference between arms, before and after adjustment.

    For a continuous exposure, `before` is the correlation with it.
    """

    variable: str
    before: float
    after: float | None


@result_dataclass
class Bootstrap(Result):
    replicates: int
    failed: int
    se: float
    interval: tuple[float, float]
    """The 2.5th and 97.5th percentiles."""


@result_dataclass
class Effect(Estimate):
    """`estimate`, `se`, `interval`, `p` and `unadjusted` are those of the first contrast."""

    exposure: tuple[str, ...]
    outcome: str
    event: Level | None
    person_time: str | None = None
    """The column of person-time, if the effect is on a rate."""
    scale: str
    target: str
    method: str
    strategy: str
    """How the effect is identified: "adjustment", "front-door", "g-formula", and so on."""
    n: int
    dropped: int
    effective_n: float
    clusters: int
    unadjusted: float | None
    contrasts: tuple[Contrast, ...]
    means: tuple[Mean, ...]
    groups: tuple[Contrast, ...]
    variation: tuple[HeterogeneityTest, ...]
    controls: tuple[str, ...]
    reasons: Mapping[str, str]
    minimal: tuple[str, ...] | None
    optimal: bool
    models: Mapping[str, str]
    """A description of the fitted model of each variable."""
    overlap: Overlap | None
    balance: tuple[Balance, ...]
    details: Result | None
    """Method-specific results, such as an instrument's first stage."""
    regimes: "Regimes | None"
    """With several exposures, how many observations followed each regime."""
    bootstrap: Bootstrap | None
    outcome_sd: float
    columns: tuple[Column, ...]
    population: str | None
    notes: tuple[str, ...]
    missing_data: MissingData | None = None
    _analysis: Any
    """The `FittedAnalysis`: the rows and models of this estimate."""

    @property
    def has_repeated_exposure(self) -> bool:
        """Whether regimes of exposures are compared, with adjustment in stages."""
        return self.strategy == "g-formula" and not self.contrasts[0].holding and self.contrasts[0].level is not None
