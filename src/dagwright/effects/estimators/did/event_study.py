"""Simultaneous bands for the event study, and the test that trends were parallel before adoption."""

import math
from collections.abc import Sequence

import numpy as np

from dagwright.effects.estimators.did.reference import ReferenceDistribution
from dagwright.effects.results.did import EventTimeEffect
from dagwright.models.inference.bands import simulate_max_statistics
from dagwright.models.inference.wald import CONFIDENCE_LEVEL, Estimate, compute_two_sided_p_value
from dagwright.tables.dataset import Array


def build_event_study(
    times: Sequence[int], estimates: Sequence[Estimate], covariance: Array, references: Sequence[ReferenceDistribution]
) -> dict[int, EventTimeEffect]:
    """Widen each confidence interval to the pointwise level at which all hold together (a sup-t band)."""
    critical_value = float(np.quantile(simulate_max_statistics(covariance), CONFIDENCE_LEVEL))
    level = compute_two_sided_p_value(critical_value)
    effects = {}
    for time, estimate, reference in zip(times, estimates, references, strict=True):
        factor = _compute_t_quantile(level, reference.df) / _compute_t_quantile(1 - CONFIDENCE_LEVEL, reference.df)
        margin = (estimate.interval[1] - estimate.estimate) * max(factor, 1) * reference.noise_factor
        band = (estimate.estimate - margin, estimate.estimate + margin)
        effects[time] = EventTimeEffect(**vars(estimate), event_time=time, band=band)
    return effects


def compute_pretrend_p(
    estimates: Sequence[Estimate], covariance: Array, references: Sequence[ReferenceDistribution]
) -> float:
    """Return the p-value of the largest t statistic. Unlike Wald's test, it holds with more periods than clusters."""
    p_values = [
        compute_two_sided_p_value(e.estimate / (e.se * r.noise_factor), r.df) if e.se > 0 else 1.0
        for e, r in zip(estimates, references, strict=True)
    ]
    index = int(np.argmin(p_values))
    p = p_values[index]
    simulated = np.mean(simulate_max_statistics(covariance) >= _compute_t_quantile(p, math.inf))
    return max(min(max(float(simulated), p), p * len(p_values)), references[index].min_p)


def _compute_t_quantile(two_sided_p: float, df: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(min(df, 1e7), max(two_sided_p, 1e-300) / 2))
