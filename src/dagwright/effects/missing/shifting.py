"""Repeat an imputed analysis with its imputed values shifted, as if they were missing not at random."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dagwright.effects.missing.imputation import Draw, ImputingQuery
from dagwright.effects.missing.interface import Analysis
from dagwright.effects.missing.pooling import omit_bootstrap
from dagwright.effects.results.effect import Effect
from dagwright.errors import DataError, NoOverlapError
from dagwright.models.imputation.sampler import Imputations
from dagwright.models.selection.reuse import reuse_selections
from dagwright.tables.columns import Column
from dagwright.tables.progress import track_progress

NUMERIC_SHIFTS = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0)
"""In standard deviations of the observed values."""
DISCRETE_SHIFTS = (-1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 1.0)
"""The fraction of the imputed values that is moved to the first level (if negative) or to the last."""
MAX_SHIFTED_COLUMN_COUNT = 3
_SHIFTED_IMPUTATION_COUNT = 2
"""A shift changes every imputation's estimate by nearly the same amount."""


class ShiftCurve(NamedTuple):
    column: Column
    is_differential: bool
    """Whether only the exposed rows are shifted."""
    changes: dict[float, float]
    """The change in the estimate, on the log scale for a ratio, at each shift that gives one."""


class ShiftedAnalysis:
    def __init__(self, analysis: Analysis, query: ImputingQuery, names: Sequence[str]) -> None:
        self._analysis, self._query, self._names = analysis, query, names

    def __getstate__(self) -> dict[str, Any]:
        """Store the results, since the query holds the user's table."""
        return {"curves": self.curves}

    @cached_property
    def curves(self) -> list[ShiftCurve]:
        """For the outcome and the most incomplete columns. Only the result of `estimate` has any."""
        query = self._query
        assert query.cache.latest is not None
        columns = query.cache.latest.rows.columns
        if not isinstance(effect := self._run_analysis(0, None), Effect):
            return []
        names = sorted(self._names, key=lambda name: (name != query.outcome, -columns[name].missing))
        scenarios = [
            (columns[name], is_differential)
            for name in names[:MAX_SHIFTED_COLUMN_COUNT]
            for is_differential in (True, False)[name in query.exposures :]
        ]
        origin = self._compute_estimate(None)
        curves = []
        for column, is_differential in track_progress(scenarios, "Tipping points", len(scenarios)):
            shift_draw = partial(_shift_draw, column, effect if is_differential else None)
            shifts = NUMERIC_SHIFTS if column.kind == "number" else DISCRETE_SHIFTS
            changes = {s: self._compute_estimate(partial(shift_draw, s)) - origin if s else 0.0 for s in shifts}
            curves.append(ShiftCurve(column, is_differential, {s: c for s, c in changes.items() if math.isfinite(c)}))
        return curves

    def _run_analysis(self, imputation_index: int, adjust_draw: Any) -> Any:
        query = replace(self._query, imputation_index=imputation_index, adjust_draw=adjust_draw)
        with reuse_selections(query.cache.selections):
            return self._analysis(omit_bootstrap(query))

    def _compute_estimate(self, adjust_draw: Any) -> float:
        try:
            effects = [self._run_analysis(index, adjust_draw) for index in range(_SHIFTED_IMPUTATION_COUNT)]
        except (DataError, NoOverlapError):
            return math.nan
        return float(np.mean([math.log(each.estimate) if each._is_log_scale else each.estimate for each in effects]))


def _shift_draw(column: Column, effect: Effect | None, shift: float, imputations: Imputations, draw: Draw) -> Draw:
    """Shift the rows that are exposed in the first contrast of `effect`, or all rows if that is None."""
    values, rows = draw[column.name], imputations.rows
    is_shifted = np.ones(len(values), bool)
    if effect:
        exposure = rows.columns[effect.exposure[0]]
        exposures = imputations.fill_block(draw).values[exposure.name]
        level = effect.contrasts[0].level
        if exposure.kind == "number":
            is_exposed = exposures > np.median(exposures)
        else:
            is_exposed = exposures == exposure.get_level_index(level[0] if isinstance(level, tuple) else level)
        is_shifted = is_exposed[imputations.missing_indices[column.name]]
    if column.kind == "number":
        return {**draw, column.name: values + is_shifted * shift * np.nanstd(rows.block.values[column.name])}
    target = len(column.levels) - 1 if shift > 0 else 0
    # The rows are in random order within each pattern, so evenly spaced ones are a random sample.
    indices = np.flatnonzero(is_shifted & (values != target))
    moved = indices[np.diff(np.round(np.arange(len(indices) + 1) * abs(shift))) > 0]
    shifted = values.copy()
    shifted[moved] = target
    return {**draw, column.name: shifted}
