"""How far the missing values must depart from missing at random to change the conclusion."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from dagwright.effects.results.effect import Effect
from dagwright.result import Result, result_dataclass
from dagwright.tables.columns import Level

if TYPE_CHECKING:
    from dagwright.effects.missing.shifting import ShiftCurve


@result_dataclass
class ShiftedEstimate(Result):
    shift: float
    estimate: float
    interval: tuple[float, float]


@result_dataclass
class TippingPoint(Result):
    """The effect if the missing values of one column differ from their imputations.

    A number is shifted in standard deviations. For a discrete column, the shift is the fraction of the imputed values
    that is moved to the first of `levels` (if negative) or to the second.
    """

    column: str
    levels: tuple[Level, Level] | None
    rows: str
    """"exposed" or "all". With a continuous exposure, the exposed are those above its median."""
    estimates: tuple[ShiftedEstimate, ...]
    to_null: float | None
    """The smallest shift at which the estimate is null; None if there is none within `estimates`."""
    to_limit: float | None
    """The same for a confidence limit, so that the test's conclusion changes."""


def has_tipping_points(effect: Effect) -> bool:
    """Whether Dagwright imputed the data."""
    return bool(effect.missing_data and effect.missing_data._shifted_analysis)


def compute_tipping_points(effect: Effect) -> tuple[TippingPoint, ...]:
    if not (effect.missing_data and has_tipping_points(effect)):
        return ()
    return tuple(_build_tipping_point(effect, curve) for curve in effect.missing_data._shifted_analysis.curves)


def _build_tipping_point(effect: Effect, curve: "ShiftCurve") -> TippingPoint:
    """The interval keeps its width, as in delta adjustment with a fixed delta."""
    null, column, estimates = float(effect.scale != "difference"), curve.column, []
    for shift, change in curve.changes.items():
        value, lower, upper = (
            x * math.exp(change) if null else x + change for x in (effect.estimate, *effect.interval)
        )
        estimates.append(ShiftedEstimate(shift=shift, estimate=value, interval=(lower, upper)))
    shifts = list(curve.changes)
    limit_roots = [_find_nearest_root(shifts, [each.interval[side] - null for each in estimates]) for side in (0, 1)]
    return TippingPoint(
        column=column.name,
        levels=(column.format_level(0), column.format_level(-1)) if column.levels else None,
        rows="exposed" if curve.is_differential else "all",
        estimates=tuple(estimates),
        to_null=_find_nearest_root(shifts, [each.estimate - null for each in estimates]),
        to_limit=min((root for root in limit_roots if root is not None), key=abs, default=None),
    )


def _find_nearest_root(points: Sequence[float], values: Sequence[float]) -> float | None:
    segments = zip(pairwise(points), pairwise(values), strict=True)
    roots = [a + (b - a) * u / (u - v) for (a, b), (u, v) in segments if u * v <= 0 and u != v and math.isfinite(u - v)]
    return min(roots, key=abs, default=None)
