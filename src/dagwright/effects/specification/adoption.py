"""Recognise an exposure that units adopt over time, so that unit and period together determine it."""

import math
from collections.abc import Sequence
from itertools import permutations

import numpy as np

from dagwright.column_names import is_category_name, is_panel_unit_name, is_period_name
from dagwright.effects.designs import format_design_call
from dagwright.effects.specification.periods import order_periods
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError, NoOverlapError
from dagwright.tables.dataset import Array, Dataset

_SAMPLE_SIZE, _MAX_CANDIDATES, _MAX_UNNAMED_PERIODS = 100_000, 12, 100
_MIN_LOG_ORDERINGS = math.log(1e6)
"""Outside a panel, rows ordered by the exposure count as adoption if that is one of at least this many orderings."""


def check_adoption(
    rows: Dataset, spec: EstimationSpec, periods: Sequence[str] | None, *, requires_panel: bool = False
) -> list[str]:
    """Raise if one covariate marks units, and another the periods in which they adopt the exposure.

    A user's own regression with fixed effects gets a note instead. `periods` restricts the candidates for the period.
    `requires_panel` restricts the check to tables with one row for each unit and period.
    """
    exposure, *others = spec.estimand.intervened_columns
    if others or spec.columns[exposure].kind != "binary" or len(spec.controls) < 2 or spec.options.method == "iv":
        return []
    block = rows.sample_rows(_SAMPLE_SIZE).block
    ranked = sorted(
        spec.controls, key=lambda n: not (is_period_name(n) or is_panel_unit_name(n) or is_category_name(n))
    )
    codes = {}
    for name in dict.fromkeys([*(periods or ()), *ranked[:_MAX_CANDIDATES]]):
        distinct, indices = np.unique(block.values[name], return_inverse=True)
        if 1 < len(distinct) <= (block.size if block.counts is None else block.counts.sum()) / 2:
            codes[name] = _rank_periods(spec, name, distinct)[indices]
    for period, unit in permutations(codes, 2):
        is_period = (
            period in periods if periods else is_period_name(period) or codes[period].max() < _MAX_UNNAMED_PERIODS
        )
        if not is_period or is_period_name(unit):
            continue
        units, times, values = codes[unit], codes[period], block.values[exposure]
        is_panel = _is_panel(units, times)
        if (requires_panel and not is_panel) or not _is_adopted(units, times, values):
            continue
        if is_panel or _count_log_orderings(units, values) > _MIN_LOG_ORDERINGS:
            options = {"cluster": False} if units.max() == 1 else {}  # Two units have no clustered standard error.
            call = format_design_call("did", unit=unit, period=period, **options)
            remedy = f"This is a difference-in-differences design: use {call}"
            if spec.options.method == "regression" and spec.options.formulas and spec.columns[unit].levels:
                return [
                    f"If effects vary and adoption is staggered, two-way fixed effects give no average effect. {remedy}"
                ]
            raise NoOverlapError(
                f"{unit} and {period} together determine {exposure}: units of {unit} adopt it at some {period}, and "
                f"keep it. Positivity is violated for everyone, so adjustment cannot estimate its effect. {remedy}"
            )
    return []


def _rank_periods(spec: EstimationSpec, name: str, distinct: Array) -> Array:
    """Return the chronological rank of each distinct value, if the column is a time in text."""
    if spec.columns[name].levels and is_period_name(name):
        try:
            return np.asarray(np.argsort(order_periods(spec.columns[name]))[distinct])
        except DataError:
            pass
    return np.arange(len(distinct))


def _is_panel(units: Array, periods: Array) -> bool:
    """Whether no unit has two rows in a period, and at least half of the unit-periods have one."""
    unit_count, period_count = units.max() + 1, periods.max() + 1
    is_dense = len(units) <= unit_count * period_count <= 2 * len(units)
    return bool(is_dense and np.bincount(units * period_count + periods).max() == 1)


def _count_log_orderings(units: Array, exposure: Array) -> float:
    """Return the logarithm of the number of ways to permute the exposure within units."""
    from scipy.special import gammaln

    sizes, exposed_counts = np.bincount(units), np.bincount(units, exposure)
    return float(np.sum(gammaln(sizes + 1) - gammaln(exposed_counts + 1) - gammaln(sizes - exposed_counts + 1)))


def _is_adopted(units: Array, periods: Array, exposure: Array) -> bool:
    """Whether some units switch, all in the same direction, and some period has units of both kinds."""
    unit_count, period_count = units.max() + 1, periods.max() + 1
    first, last = np.full(2 * unit_count, period_count), np.full(2 * unit_count, -1)
    np.minimum.at(first, exposure * unit_count + units, periods)
    np.maximum.at(last, exposure * unit_count + units, periods)
    first, last = first.reshape(2, -1), last.reshape(2, -1)
    has_both = (last >= 0).all(axis=0)
    is_ordered = (last[0] < first[1])[has_both].all() or (last[1] < first[0])[has_both].all()
    return bool(has_both.any() and is_ordered and np.intersect1d(periods[exposure == 0], periods[exposure == 1]).size)
