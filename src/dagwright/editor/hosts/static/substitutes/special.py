"""Distribution functions under SciPy's names, from Python's `math` and the JavaScript library stdlib."""

import math
from collections.abc import Callable
from importlib import import_module
from statistics import NormalDist
from typing import Any

import numpy as np

_SQRT_2 = math.sqrt(2)


def _get_library() -> Any:
    """`site/worker.js` registers this module."""
    return import_module("dagwright_special")


def _vectorize(function: Callable[..., float]) -> Callable[..., Any]:
    def call_elementwise(*arguments: Any) -> Any:
        floats = (np.asarray(argument, np.float64) for argument in arguments)
        with np.errstate(all="ignore"):
            return np.asarray(np.frompyfunc(function, len(arguments), 1)(*floats), np.float64)[()]

    return call_elementwise


def _compute_f_tail(numerator_df: float, denominator_df: float, statistic: float) -> float:
    """The argument of the beta function is kept away from 1, where it would lose precision."""
    if denominator_df == math.inf:
        return _compute_chi_square_tail(numerator_df, numerator_df * statistic)
    ratio, a, b = numerator_df * max(statistic, 0) / denominator_df, numerator_df / 2, denominator_df / 2
    if ratio < 1:
        return float(_get_library().betainc(ratio / (1 + ratio), a, b, True, True))
    return float(_get_library().betainc(1 / (1 + ratio), b, a, True, False))


def _compute_chi_square_tail(df: float, statistic: float) -> float:
    """A power series, or Legendre's continued fraction. stdlib's `gammainc` is inaccurate for large `df`."""
    a, x = df / 2, statistic / 2
    if not 0 < x < math.inf:
        return math.nan if math.isnan(x) else float(x <= 0)
    density, term_count = math.exp(a * math.log(x) - x - math.lgamma(a)), 200 + int(10 * math.sqrt(a))
    remainder = 0.0
    for index in range(term_count, 0, -1):
        if x < a + 1:
            remainder = (1 + remainder) * x / (a + index)
        else:
            remainder = index * (a - index) / (x + 2 * index + 1 - a + remainder)
    return 1 - density * (1 + remainder) / a if x < a + 1 else density / (x + 1 - a + remainder)


def _compute_chi_square_statistic(df: float, tail: float) -> float:
    """Bisect on the log scale."""
    low, high = 1e-100, 1e12
    for _ in range(60):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if _compute_chi_square_tail(df, middle) > tail else (low, middle)
    return high


def _compute_f_quantile(numerator_df: float, denominator_df: float, probability: float) -> float:
    fraction = float(_get_library().betaincinv(probability, numerator_df / 2, denominator_df / 2))
    return math.inf if fraction == 1 else denominator_df * fraction / (numerator_df * (1 - fraction))


def _compute_t_cdf(df: float, statistic: float) -> float:
    tail = _compute_f_tail(1, df, statistic * statistic) / 2
    return tail if statistic < 0 else 1 - tail


def _compute_t_quantile(df: float, probability: float) -> float:
    if df == math.inf:
        return _compute_normal_quantile(probability)
    return math.copysign(math.sqrt(_compute_f_quantile(1, df, abs(2 * probability - 1))), probability - 0.5)


def _compute_normal_quantile(probability: float) -> float:
    if 0 < probability < 1:
        return NormalDist().inv_cdf(probability)
    return {0.0: -math.inf, 1.0: math.inf}.get(probability, math.nan)


def _compute_normal_log_cdf(z: float) -> float:
    if z > 0:
        return math.log1p(-math.erfc(z / _SQRT_2) / 2)
    if z > -30:
        return math.log(math.erfc(-z / _SQRT_2) / 2)
    return z if z == -math.inf else math.log(_get_library().erfcx(-z / _SQRT_2) / 2) - z * z / 2


def zeta(order: int, x: Any) -> Any:
    """Only order 2, the trigamma function, is available."""
    assert order == 2
    return _vectorize(_get_library().trigamma)(x)


chdtrc = _vectorize(_compute_chi_square_tail)
chdtri = _vectorize(_compute_chi_square_statistic)
digamma = _vectorize(lambda x: _get_library().digamma(x))
fdtrc = _vectorize(_compute_f_tail)
fdtri = _vectorize(_compute_f_quantile)
gammaln = _vectorize(math.lgamma)
log_ndtr = _vectorize(_compute_normal_log_cdf)
ndtr = _vectorize(lambda z: math.erfc(-z / _SQRT_2) / 2)
ndtri = _vectorize(_compute_normal_quantile)
stdtr = _vectorize(_compute_t_cdf)
stdtrit = _vectorize(_compute_t_quantile)
