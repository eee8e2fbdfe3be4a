"""The variance that clustered residuals cannot show, borrowed from the placebo effects of other clusters.

A cluster with leverage h hides that share of its own variance: all of it, if it is the only treated one. The hidden
share is filled in from a pooled variance, so the result is unbiased if clusters of equal size are exchangeable, and
tends to the clustered sandwich as leverages vanish.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dagwright.effects.estimators.did.comparison import ComparisonModel
from dagwright.effects.estimators.did.reference import ReferenceDistribution
from dagwright.tables.dataset import Array

_MAX_PLACEBO_COUNT = 200
_MAX_LOG_COUNT = 700  # math.exp overflows just above 709.
_SIZE_SHARES = np.linspace(0, 1, 11)[:, None]
"""Candidates for the share of an average cluster's variance that is inversely proportional to its size."""


def sum_cluster_moments(model: ComparisonModel, residuals: Array, clusters: Array, cluster_count: int) -> Array:
    """Return, by arm and cluster: presence, mean residual, leverage, size and loading. The shape is (5, 2, count)."""
    weights, codes = model.weights, clusters[model.units]
    codes[model.treated_count :] += cluster_count

    def sum_by_cluster(values: Array) -> Array:
        return np.bincount(codes, values, 2 * cluster_count).reshape(2, cluster_count)

    sizes = sum_by_cluster(weights)
    divisors, leverages = np.where(sizes > 0, sizes, 1), sizes / sizes.sum(axis=1, keepdims=True)
    if model.basis is not None:
        leverages[1] *= 1 + sum((sum_by_cluster(weights * column)[1] / divisors[1]) ** 2 for column in model.basis)
    residuals = sum_by_cluster(weights * residuals) / divisors
    return np.array([sizes > 0, residuals, np.minimum(leverages, 1), sizes, sum_by_cluster(model.loadings)])


@dataclass(frozen=True, eq=False)
class PlaceboPool:
    """The pooled variance of one cohort's contrast. Arrays have the shape (2, cluster_count), by arm."""

    loadings: Array
    leverages: Array
    residuals: Array
    standard_deviations: Array | None
    """None if every cluster has a leverage of 1."""
    placebos: Array
    df: float

    @classmethod
    def from_moments(cls, moments: Array) -> "PlaceboPool":
        """Pool a weighted sum of `sum_cluster_moments`. The variance is a + b / size (Ferman and Pinto 2019)."""
        presence = moments[0]
        residuals, leverages, sizes = moments[1:4] / np.where(presence > 0, presence, 1)
        is_informative = (presence > 0) & (leverages < 1 - 1e-6)
        if not is_informative.any():
            return cls(moments[4], leverages, residuals, None, np.ones(1), 1)
        # A cluster that is in only some of the comparisons says less about their average.
        weights = (presence[is_informative] / presence[is_informative].max()) ** 2
        dfs, squares = weights * (1 - leverages[is_informative]), weights * residuals[is_informative] ** 2
        inverse_sizes = 1 / np.where(sizes > 0, sizes, np.inf)
        inverse_sizes /= inverse_sizes[is_informative].mean()
        shapes = np.ones_like(sizes)
        if np.ptp(inverse_sizes[is_informative]) > 1e-9 and squares.any():
            candidates = 1 + _SIZE_SHARES * (inverse_sizes[is_informative] - 1)
            deviances = np.log(candidates) @ dfs + dfs.sum() * np.log((squares / candidates).sum(axis=1))
            likelihoods = np.exp((deviances.min() - deviances) / 2)
            shapes = 1 + likelihoods @ _SIZE_SHARES / likelihoods.sum() * (inverse_sizes - 1)
        variance = (squares / shapes[is_informative]).sum() / dfs.sum()
        placebos = np.sqrt(squares / shapes[is_informative] / dfs)[weights >= np.median(weights)]
        return cls(moments[4], leverages, residuals, np.sqrt(variance * shapes), placebos, float(dfs.sum()))


class BorrowedVariance(NamedTuple):
    variance: float
    reference: ReferenceDistribution
    treated_hidden: float
    """The part of `variance` that treated clusters hide."""
    treated_visible: float
    """The expected sum of the treated clusters' squared influence values, if they are as noisy as the others."""


def borrow_variance(
    pools: list[PlaceboPool], treated_weights: Array, cluster_starts: Array, default_sd: float
) -> BorrowedVariance:
    """Return the variance to add to that of the average of `pools`, and the reference distribution.

    `treated_weights` is each cluster's weight in the average. `cluster_starts` is its adoption period, or -1 if its
    units differ in that.
    """
    total = treated_weights.sum()
    amplitudes = [
        np.abs(pool.loadings) / total * (default_sd if pool.standard_deviations is None else pool.standard_deviations)
        for pool in pools
    ]
    amplitude = np.sum(amplitudes, axis=0)
    leverages = sum(a * pool.leverages for a, pool in zip(amplitudes, pools, strict=True)) / (amplitude + 1e-300)
    leverages[0], variances = treated_weights / total, amplitude**2
    # Adding amplitudes bounds a comparison cluster's variance over cohorts. Its residuals, if any, correct the bound.
    observed = (np.sum([pool.loadings[1] * pool.residuals[1] for pool in pools], axis=0) ** 2).sum() / total**2
    prior, expected = variances[1] @ leverages[1] ** 2, variances[1] @ (1 - leverages[1])
    prior_share = prior / (prior + expected + 1e-300)
    variances[1] *= (observed + prior) / (expected + prior + 1e-300)
    hidden = (variances * leverages).sum(axis=1)
    own = variances * (1 - leverages)
    pool = max(zip(amplitudes, pools, strict=True), key=lambda pair: (pair[0] ** 2 * pair[1].leverages).sum())[1]
    reference = ReferenceDistribution(
        own_df=max((own.sum() + 1e-150) ** 2 / ((own * variances).sum() + 1e-300), 1),
        borrowed_share=(hidden[0] + prior_share * hidden[1]) / (variances.sum() + 1e-300),
        placebo_df=max(pool.df, 1),
        placebos=_standardize_placebos(pool.placebos),
        min_p=_compute_min_p(cluster_starts, treated_weights > 0, amplitude.any(axis=0)),
    )
    return BorrowedVariance(float(hidden.sum()), reference, float(hidden[0]), float(own[:, treated_weights > 0].sum()))


def estimate_excess_noise(leads: Sequence[tuple[Array, BorrowedVariance]]) -> float:
    """Return the fraction by which the treated clusters' variance exceeds the pooled one, or 0 if it does not.

    Each of `leads` has their influence values at an event time before adoption, where no effect adds to the spread.
    """
    leads = [(values, each) for values, each in leads if len(values) > 1 and each.treated_visible > 0]
    ratios = [values @ values / each.treated_visible for values, each in leads]
    return max(float(np.average(ratios, weights=[len(values) - 1 for values, _ in leads])) - 1, 0) if leads else 0.0


def _standardize_placebos(placebos: Array) -> Array:
    if len(placebos) > _MAX_PLACEBO_COUNT:
        placebos = np.quantile(placebos, (np.arange(_MAX_PLACEBO_COUNT) + 0.5) / _MAX_PLACEBO_COUNT)
    return placebos / np.sqrt(np.mean(placebos**2)) if placebos.any() else np.ones(1)


def _compute_min_p(cluster_starts: Array, is_treated: Array, is_involved: Array) -> float:
    """A cluster whose units differ in their adoption has at least two assignments of its own."""
    is_mixed = is_involved & (cluster_starts < 0)
    counts = np.bincount(np.where(is_treated, cluster_starts + 1, 0)[is_involved & ~is_mixed])
    log_count = math.lgamma(counts.sum() + 1) - sum(math.lgamma(count + 1) for count in counts)
    return 1 / round(math.exp(min(log_count + math.log(2) * np.count_nonzero(is_mixed), _MAX_LOG_COUNT)))
