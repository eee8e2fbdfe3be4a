"""The decomposition of an effect into natural direct and indirect effects."""

from collections.abc import Mapping
from typing import Any

from dagwright.effects.results.effect import Bootstrap, Overlap
from dagwright.effects.results.missing_data import MissingData
from dagwright.models.inference.wald import Estimate
from dagwright.result import Result, result_dataclass
from dagwright.tables.columns import Column, Level


@result_dataclass
class EffectDecomposition(Result):
    """The effect of `level` against `reference`. Both are None for the effect of one more unit."""

    reference: Any
    level: Any
    group: Level | None
    direct: Estimate
    """The pure natural direct effect: the mediators stay as they would be under the reference."""
    indirect: Estimate
    """The total natural indirect effect: the exposure stays at its level, and mediators change."""
    total: Estimate
    """Their sum or, on a ratio scale, their product."""
    proportion_mediated: Estimate
    """Indirect over total, as differences. Its confidence interval is unbounded if the total may be zero."""


@result_dataclass
class Mediation(EffectDecomposition):
    """The inherited `EffectDecomposition` fields are those of the first of `contrasts`."""

    exposure: tuple[str, ...]
    outcome: str
    mediators: tuple[str, ...]
    event: Level | None
    scale: str
    method: str
    contrasts: tuple[EffectDecomposition, ...]
    by: str | None
    groups: tuple[EffectDecomposition, ...]
    n: int
    dropped: int
    clusters: int
    controls: tuple[str, ...]
    models: Mapping[str, str]
    overlap: Overlap | None
    bootstrap: Bootstrap | None
    """Of the indirect effect."""
    columns: tuple[Column, ...]
    population: str | None
    notes: tuple[str, ...]
    missing_data: MissingData | None = None
