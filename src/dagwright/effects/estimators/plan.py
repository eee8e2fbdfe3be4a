"""The estimator interface: an `EstimationPlan` whose `estimator` maps a dataset to an `EstimatorOutput`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dagwright.effects.nuisance.censoring import CensoringWeights
from dagwright.effects.nuisance.protocol import NuisanceModel
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.effects.results.effect import Balance, Contrast, HeterogeneityTest, Mean, Overlap
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.result import Result
from dagwright.tables.dataset import Dataset

if TYPE_CHECKING:
    from dagwright.effects.results.regimes import Regimes


@dataclass(frozen=True, kw_only=True)
class NuisanceFits:
    """The models that an adjustment estimator used; None for each that it did not."""

    spec: EstimationSpec
    outcome: NuisanceModel | None = None
    weighting: BalancingWeights | None = None
    continuous_exposure: NuisanceModel | None = None
    censoring: CensoringWeights | None = None


@dataclass(frozen=True, kw_only=True)
class EstimatorOutput:
    method: str
    contrasts: tuple[Contrast, ...]
    means: tuple[Mean, ...] = ()
    groups: tuple[Contrast, ...] = ()
    variation: tuple[HeterogeneityTest, ...] = ()
    models: Mapping[str, str] = field(default_factory=dict)
    overlap: Overlap | None = None
    balance: tuple[Balance, ...] = ()
    details: Result | None = None
    regimes: "Regimes | None" = None
    nuisance: NuisanceFits | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class IdentificationSummary:
    """How the diagram identifies the effect. Names are nodes."""

    strategy: str
    controls: tuple[str, ...] = ()
    reasons: Mapping[str, str] = field(default_factory=dict)
    """The role of each node in use, as a short phrase."""
    minimal: tuple[str, ...] | None = None
    optimal: bool = False
    population: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class EstimationPlan:
    query: EffectQuery
    identification: IdentificationSummary
    rows: Dataset
    spec: EstimationSpec
    estimator: Callable[[Dataset, EstimationSpec], EstimatorOutput]
    """Refits every model, so that a bootstrap can call it on resampled rows."""
