"""The bandwidths that minimise mean squared error (Calonico, Cattaneo and Titiunik 2014, section 4.1).

Each bandwidth balances a variance, estimated at a rule-of-thumb bandwidth, against a squared bias that a polynomial of
the next degree estimates at the bandwidth before it. The bias is regularised as by Imbens and Kalyanaraman (2012).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dagwright.effects.estimators.rd.side import Side

MIN_VALUE_COUNT = 5
"""The distinct values that each side needs for the first step, a quartic."""
_RULE_OF_THUMB_CONSTANT = 2.576  # For a normal density and the triangular kernel.
_NORMAL_IQR = 1.349
_PILOT_VALUE_COUNT = 10


class Bandwidths(NamedTuple):
    main: float
    bias: float


def compute_scale(sides: Sequence[Side]) -> float:
    """Return the running variable's standard deviation, or the robust estimate of it if that is smaller."""
    below, above = sides
    values = np.concatenate([-below.distances[::-1], above.distances])
    counts = np.concatenate([below.counts[::-1], above.counts])
    cumulative = np.cumsum(counts)
    # Averaging the two definitions of a quantile makes it symmetric under a change of sign.
    ranks = cumulative[-1] * np.array([0.25, 0.75])
    low, high = (values[np.searchsorted(cumulative, ranks)] + values[np.searchsorted(cumulative, ranks, "right")]) / 2
    sd = np.sqrt(counts @ (values - counts @ values / cumulative[-1]) ** 2 / (cumulative[-1] - 1))
    return float(min(sd, (high - low) / _NORMAL_IQR) or sd)


def compute_pilot_bandwidth(sides: Sequence[Side]) -> float:
    """A mass point counts once, since its observations say nothing more about the shape of the regression."""
    value_count = sum(side.value_count for side in sides)
    return _bound_bandwidth(
        sides, _RULE_OF_THUMB_CONSTANT * compute_scale(sides) / value_count**0.2, _PILOT_VALUE_COUNT
    )


def select_bandwidths(sides: Sequence[Side]) -> Bandwidths:
    """With two responses, the exposure and the outcome, the criterion is that of the ratio of their jumps."""
    pilot, combination = compute_pilot_bandwidth(sides), np.ones(1)
    if len(sides[0].responses) == 2:
        below, above = (side.fit_polynomial(1, pilot).coefficients[:, 0] for side in sides)
        exposure_jump, outcome_jump = above - below
        combination = np.array([-outcome_jump / exposure_jump if exposure_jump else 0.0, 1.0])

    def optimize_bandwidth(degree: int, power: int, bias_bandwidths: Sequence[float], penalty: float) -> float:
        """For the jump in the coefficient of `power`, in a polynomial of `degree`."""
        variance = bias = bias_variance = 0.0
        for sign, side, bias_bandwidth in zip((-((-1) ** power), 1), sides, bias_bandwidths, strict=True):
            fit, next_fit = side.fit_polynomial(degree, pilot), side.fit_polynomial(degree + 1, bias_bandwidth)
            constant = fit.compute_bias_constant(power) * (pilot / bias_bandwidth) ** (degree + 1)
            variance += fit.compute_variance(power, combination)
            bias += sign * constant * float(combination @ next_fit.coefficients[:, -1])
            if penalty:
                bias_variance += constant**2 * next_fit.compute_variance(degree + 1, combination)
        squared_bias = 2 * (degree + 1 - power) * (bias**2 + penalty * bias_variance)
        ratio = (2 * power + 1) * variance / squared_bias if squared_bias else np.inf
        return float(pilot * ratio ** (1 / (2 * degree + 3)))

    ranges = [side.find_min_bandwidth(max(side.value_count - 1, MIN_VALUE_COUNT)) for side in sides]
    cubic = _bound_bandwidth(sides, optimize_bandwidth(3, 3, ranges, 0), _PILOT_VALUE_COUNT)
    quadratic = _bound_bandwidth(sides, optimize_bandwidth(2, 2, [cubic] * 2, 3), 4)
    return Bandwidths(_bound_bandwidth(sides, optimize_bandwidth(1, 0, [quadratic] * 2, 3), 3), quadratic)


def _bound_bandwidth(sides: Sequence[Side], bandwidth: float, value_count: int) -> float:
    upper_bound = max(side.distances[-1] for side in sides)
    return float(max(min(bandwidth, upper_bound), *(side.find_min_bandwidth(value_count) for side in sides)))
