"""How many observations followed each regime of repeated exposures, and the weights that stand in for the others."""

from collections.abc import Mapping
from typing import Any

from dagwright.models.inference.wald import Estimate
from dagwright.result import Result, result_dataclass
from dagwright.tables.columns import Level


@result_dataclass
class Regime(Result):
    exposure: Any
    holding: Mapping[str, Level]
    followers: int
    """The number of observations that followed it until their outcome was recorded."""
    by_stage: tuple[int, ...]
    """The number that had followed it up to each of `Regimes.stages`."""
    effective_n: float | None
    """Kish's effective sample size of the followers, under inverse-probability weights."""


@result_dataclass
class StabilizedWeights(Result):
    """The product of the stabilised weights up to one stage. Its mean is near 1 if the models are right."""

    stage: str
    mean: float
    sd: float
    maximum: float


@result_dataclass
class Regimes(Result):
    stages: tuple[str, ...]
    """The columns that are set, in order."""
    regimes: tuple[Regime, ...]
    weights: tuple[StabilizedWeights, ...] = ()
    stage_effects: Mapping[str, Estimate] | None = None
    """In a marginal structural model, the effect of each exposure alone, with the others at the reference."""
