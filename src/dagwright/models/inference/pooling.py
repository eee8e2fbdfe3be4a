"""Rubin's (1987) rules for the results of several imputations, with Barnard and Rubin's (1999) degrees of freedom."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from dagwright.errors import DataError
from dagwright.models.inference.wald import Estimate, compute_critical_value, compute_two_sided_p_value
from dagwright.result import Result
from dagwright.tables.columns import Column

_Result = TypeVar("_Result")
_INTERVAL_FIELDS = ("band", "wald")
"""Further confidence limits that a result may hold beside an estimate's own."""
_MIN_POOLED_DF = 3
"""Pooling alone takes the df no lower. Below this, Barnard and Rubin's approximation gives absurdly wide intervals."""


def pool_results(results: Sequence[_Result]) -> _Result:
    """Pool results of one structure: each `Estimate` by Rubin's rules, and each other float by its mean.

    Everything else is that of the first result.
    """
    first: Any = results[0]
    values: Sequence[Any] = results
    if any(type(value) is not type(first) for value in values) and not isinstance(first, float):
        return results[0]
    pooled: Any = first
    if isinstance(first, float):
        is_averaged = all(isinstance(value, float) for value in values) and len(set(values)) > 1
        pooled = sum(values) / len(values) if is_averaged else first
    elif isinstance(first, tuple) and all(len(value) == len(first) for value in values):
        pooled = tuple(map(pool_results, zip(*values, strict=True)))
    elif isinstance(first, tuple) and first and isinstance(first[0], Estimate):
        raise DataError("The imputations differ in the levels that occur, so they cannot be pooled. Merge rare levels.")
    elif _has_poolable_fields(first):
        changes = {
            field.name: (pool_intervals if field.name in _INTERVAL_FIELDS else pool_results)(
                [getattr(value, field.name) for value in values]
            )
            for field in fields(first)
        }
        pooled = replace(first, **changes | (vars(pool_estimates(values)) if isinstance(first, Estimate) else {}))
    elif isinstance(first, Mapping) and all(value.keys() == first.keys() for value in values):
        pooled = {key: pool_results([value[key] for value in values]) for key in first}
    return pooled  # type: ignore[no-any-return]


def _has_poolable_fields(value: Any) -> bool:
    """A result that derives a field, as a diagram does, holds no estimate."""
    is_result = isinstance(value, Result) and not isinstance(value, Column)
    return is_result and all(field.init for field in fields(value))


def pool_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Each margin of error has its own within-imputation variance, so an asymmetric interval stays asymmetric."""
    is_log_scale, count = estimates[0]._is_log_scale, len(estimates)
    table = np.array([(each.estimate, *each.interval) for each in estimates])
    errors = np.array([each.se for each in estimates])
    with np.errstate(all="ignore"):
        table, errors = (np.log(table), errors / table[:, 0]) if is_log_scale else (table, errors)
        centre, between = table[:, 0].mean(), (1 + 1 / count) * table[:, 0].var(ddof=1)
        variance = float(np.mean(errors**2) + between)
        df = _compute_df(between / variance, count, float(np.median([each._df for each in estimates])))
        critical_values = np.array([compute_critical_value(each._df) for each in estimates])
        margins = (table[:, 1:] - table[:, :1]) / critical_values[:, None]
        below, above = np.sqrt(np.mean(margins**2, axis=0) + between)
        limits = centre + compute_critical_value(df) * np.array([-below, above])
        p = float(np.median([each.p for each in estimates]))
        if math.isfinite(p) and 0 < (error := below if centre > 0 else above) < math.inf:
            p = compute_two_sided_p_value(centre / error, df)
        centre, limits = (np.exp(centre), np.exp(limits)) if is_log_scale else (centre, limits)
    return Estimate(
        estimate=float(centre),
        se=math.sqrt(variance) * (float(centre) if is_log_scale else 1),
        interval=(float(limits[0]), float(limits[1])),
        p=p,
        _df=df,
        _is_log_scale=is_log_scale,
    )


def _compute_df(missing_fraction: float, imputation_count: int, complete_df: float) -> float:
    if not 1e-12 < missing_fraction < 1:
        return imputation_count - 1 if missing_fraction >= 1 else complete_df
    observed_df = (1 - 2 / (complete_df + 3)) * complete_df * (1 - missing_fraction)
    df = 1 / (missing_fraction**2 / (imputation_count - 1) + 1 / observed_df)
    return max(df, min(_MIN_POOLED_DF, complete_df, imputation_count - 1))


def compute_missing_information(estimates: Sequence[Estimate]) -> float:
    """Return the fraction of the pooled variance that is due to the missing values."""
    pooled = pool_estimates(estimates)
    ratios = [
        each.se / pooled.se * (pooled.estimate / each.estimate if each._is_log_scale else 1) for each in estimates
    ]
    return max(1 - float(np.mean(np.square(ratios))), 0.0)


def pool_intervals(intervals: Sequence[Any]) -> Any:
    """Average confidence limits, and widen them by the variance of their midpoints between imputations."""
    if any(interval is None for interval in intervals):
        return intervals[0]
    lower, upper = np.array(intervals, float).T
    if not np.isfinite(upper - lower).all():
        return float(lower.min()), float(upper.max())
    count, midpoints = len(intervals), (lower + upper) / 2
    between = compute_critical_value(count - 1) ** 2 * (1 + 1 / count) * midpoints.var(ddof=1)
    margin = math.sqrt(np.mean((upper - midpoints) ** 2) + between)
    return float(midpoints.mean() - margin), float(midpoints.mean() + margin)


def pool_wald_p_values(p_values: Sequence[float], rank: int) -> float:
    """Combine chi-square tests with `rank` degrees of freedom (Li, Meng, Raghunathan and Rubin 1991)."""
    from scipy.special import chdtri, fdtrc

    count, statistics = len(p_values), chdtri(rank, np.maximum(p_values, 1e-300))
    increase = max((1 + 1 / count) * np.sqrt(statistics).var(ddof=1), 1e-6)
    statistic = (statistics.mean() / rank - (count + 1) / (count - 1) * increase) / (1 + increase)
    return float(fdtrc(rank, rank ** (-3 / count) * (count - 1) * (1 + 1 / increase) ** 2, np.maximum(statistic, 0)))
