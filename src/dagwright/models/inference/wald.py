"""An estimate with its standard error, 95% confidence interval and p-value."""

import math
from collections.abc import Sequence
from dataclasses import field, replace
from statistics import NormalDist

import numpy as np

from dagwright.result import Result, result_dataclass
from dagwright.tables.dataset import Array

CONFIDENCE_LEVEL = 0.95
_LARGE_DF = 100
"""From here Wallace's (1959) normalising transform gives t to five digits, without the slow import of SciPy."""
_MAX_LOG_RATIO = 700  # math.exp overflows just above 709.


@result_dataclass
class Estimate(Result):
    estimate: float
    se: float
    interval: tuple[float, float]
    p: float
    _df: float = field(default=math.inf, compare=False)
    _is_log_scale: bool = field(default=False, compare=False)
    """With `_df`, how the interval was built, which pooling over imputations needs."""


def compute_critical_value(df: float = math.inf) -> float:
    """Return the two-sided critical value of Student's t at `CONFIDENCE_LEVEL`."""
    z = NormalDist().inv_cdf(probability := (1 + CONFIDENCE_LEVEL) / 2)
    if df >= _LARGE_DF:
        return z if df == math.inf else math.sqrt(df * math.expm1(z * z / (df - 0.5)))
    from scipy.special import stdtrit

    return float(stdtrit(df, probability))


def compute_two_sided_p_value(statistic: float, df: float = math.inf) -> float:
    """Return P(|T| >= |statistic|) for Student's t with `df` degrees of freedom."""
    if df >= _LARGE_DF:
        square = statistic * statistic
        return math.erfc(math.sqrt((square if df == math.inf else (df - 0.5) * math.log1p(square / df)) / 2))
    from scipy.special import stdtr

    return 2 * float(stdtr(df, -abs(statistic)))


def build_wald_estimate(value: float, se: float, df: float = math.inf, *, log_scale: bool = False) -> Estimate:
    """Build a Wald estimate. With `log_scale`, `value` and `se` refer to a log ratio, and the ratio is returned."""
    value, se = float(value), float(se)
    margin_of_error = compute_critical_value(df) * se
    p = compute_two_sided_p_value(value / se, df) if se > 0 else math.nan
    if not log_scale:
        return Estimate(estimate=value, se=se, interval=(value - margin_of_error, value + margin_of_error), p=p, _df=df)
    low, ratio, high = (
        math.exp(log_value) if log_value < _MAX_LOG_RATIO else math.inf
        for log_value in (value - margin_of_error, value, value + margin_of_error)
    )
    return Estimate(estimate=ratio, se=ratio * se, interval=(low, high), p=p, _df=df, _is_log_scale=True)


def apply_logit_interval(estimate: Estimate) -> Estimate:
    """Recompute the confidence interval on the log-odds scale, so that it stays between 0 and 1."""
    probability = estimate.estimate
    if not 1e-12 < probability < 1 - 1e-12:
        return estimate
    factor = math.exp(min((estimate.interval[1] - probability) / (probability * (1 - probability)), 300))
    low, high = (probability / (probability + (1 - probability) * odds_factor) for odds_factor in (factor, 1 / factor))
    return replace(estimate, interval=(low, high))


def compute_wald_p_value(values: Array, covariance: Array, df: float = math.inf) -> float:
    """The p-value of a Wald test that all values are zero: Hotelling's T² if `df` is finite."""
    from scipy.special import chdtrc, fdtrc

    scales = np.sqrt(covariance.diagonal())
    if not (scales > 0).all():
        return math.nan
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(scales, scales))
    is_positive = eigenvalues > 1e-9
    rank = int(is_positive.sum())
    statistic = ((values / scales @ eigenvectors)[is_positive] ** 2 / eigenvalues[is_positive]).sum()
    if df == math.inf:
        return float(chdtrc(rank, statistic))
    denominator_df = max(df - rank + 1, 1)
    return float(fdtrc(rank, denominator_df, statistic * denominator_df / (df * rank)))


def apply_holm_correction(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values by Holm's (1979) step-down method. None entries are skipped and stay None."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted, running_max = list(p_values), 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = running_max = min(1.0, max(running_max, p * (len(ranked) - rank)))
    return adjusted
