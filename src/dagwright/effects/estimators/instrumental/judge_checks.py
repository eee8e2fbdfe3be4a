"""Checks of a judge design: balance, monotonicity, and the bins of its first-stage plot."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from dagwright.effects.estimators.instrumental.jackknife_fit import JackknifeFit
from dagwright.effects.estimators.placebo import PlaceboData
from dagwright.effects.results.instrumental import LeniencyBin
from dagwright.effects.results.placebo import PlaceboTest, build_placebo_tests
from dagwright.errors import DataError
from dagwright.models.inference.wald import Estimate, build_wald_estimate
from dagwright.tables.dataset import Array

_BIN_COUNT = 20
_MIN_SUBGROUP_SIZE = 30


def estimate_effect_on(fit: JackknifeFit, values: Array) -> Estimate:
    """Return the UJIVE estimate for the outcome `values`, with a Wald confidence interval."""
    denominator = fit.compute_moment(fit.exposure_values)
    effect = fit.compute_moment(values) / denominator
    return _build_estimate(fit, effect, values - effect * fit.exposure_values, denominator)


def run_balance_tests(fit: JackknifeFit, placebo: PlaceboData) -> tuple[PlaceboTest, ...]:
    """Estimate the exposure's effect on each variable. The variance is that under no effect, as for a weak first stage.

    A missing value is replaced by the mean, which is as predetermined as the variable.
    """
    estimates, denominator = {}, fit.compute_moment(fit.exposure_values)
    for label, values, is_observed in _generate_variables(fit, placebo):
        values = np.where(is_observed, values, np.average(values[is_observed], weights=fit.total_weights[is_observed]))
        with suppress(DataError):
            if np.ptp(fit.short.projection.residualize(values)) > 1e-8 * np.ptp(values):
                estimates[label] = _build_estimate(fit, fit.compute_moment(values) / denominator, values, denominator)
    return build_placebo_tests(estimates)


def estimate_subgroup_first_stages(fit: JackknifeFit, placebo: PlaceboData) -> tuple[PlaceboTest, ...]:
    """Regress the exposure on the leniency within subgroups. Under monotonicity no slope is negative."""
    estimates = {}
    for label, values, is_observed in _generate_variables(fit, placebo):
        if np.isin(values[is_observed], (0, 1)).all():
            subgroups = {label: values == 1, f"not ({label})": values == 0}
        else:
            median = _compute_quantiles(values[is_observed], fit.sample.counts[is_observed], np.array([0.5]))[0]
            subgroups = {f"{label} ≤ {median:.4g}": values <= median, f"{label} > {median:.4g}": values > median}
        for name, is_member in subgroups.items():
            loadings = fit.leniency * is_member
            if fit.sample.counts @ is_member >= _MIN_SUBGROUP_SIZE and (norm := loadings**2 @ fit.total_weights):
                slope = loadings * fit.exposure.adjusted @ fit.total_weights / norm
                influences = fit.response_loadings * is_member * (fit.exposure.adjusted - slope * fit.leniency) / norm
                joint = fit.compute_covariance(influences[None], loadings)
                estimates[name] = build_wald_estimate(slope, joint.get_estimate(0, required=False).se, joint.df[0])
    return build_placebo_tests(estimates)


def estimate_complier_probabilities(fit: JackknifeFit, outcome: Array) -> tuple[Estimate, Estimate]:
    """Return the compliers' probability of an outcome above the median, if unexposed and if exposed (Abadie 2002).

    Only negative weights, from a violation of monotonicity or exclusion, can take one outside 0 to 1.
    """
    is_high = outcome > _compute_quantiles(outcome, fit.sample.counts, np.array([0.5]))[0]
    is_high = is_high if is_high.any() else outcome == outcome.max()
    exposure = fit.exposure_values - fit.exposure_values.min()
    unexposed, exposed = (estimate_effect_on(fit, is_high * (exposure - shift)) for shift in (1, 0))
    return unexposed, exposed


def build_leniency_bins(fit: JackknifeFit, exposure: Array, outcome: Array) -> tuple[LeniencyBin, ...]:
    """Each row is shared between two bins, since a sharp edge would sort one judge's rows by their own exposure."""
    weights, leniency = fit.total_weights, fit.leniency
    knots = _compute_quantiles(leniency, fit.sample.counts, (np.arange(_BIN_COUNT) + 0.5) / _BIN_COUNT)
    knots = knots[np.diff(knots, prepend=-np.inf) > np.ptp(knots) / (5 * _BIN_COUNT)]
    shares, positions = np.modf(np.interp(leniency, knots, np.arange(len(knots))))
    bins, upper_weights = positions.astype(np.intp), weights * shares

    def sum_by_bin(values: Array) -> Array:
        lower = np.bincount(bins, (weights - upper_weights) * values, len(knots) + 1)
        return np.asarray(lower + np.bincount(bins + 1, upper_weights * values, len(knots) + 1))

    adjusted = (fit.short.projection.residualize(v) + np.average(v, weights=weights) for v in (exposure, outcome))
    sums = np.array([sum_by_bin(values) for values in (np.ones(1), leniency, *adjusted)])
    return tuple(LeniencyBin(leniency=z / w, exposure=x / w, outcome=y / w) for w, z, x, y in sums.T.tolist() if w)


def _build_estimate(fit: JackknifeFit, value: float, residuals: Array, denominator: float) -> Estimate:
    response = fit.decompose(residuals)
    joint = fit.compute_covariance(fit.compute_influences(response)[None], fit.leniency)
    variance = (joint.covariance - fit.compute_double_counted_covariance([response], joint.covariance))[0, 0]
    return build_wald_estimate(value, math.sqrt(variance) / abs(denominator), joint.df[0])


def _generate_variables(fit: JackknifeFit, placebo: PlaceboData) -> Iterator[tuple[str, Array, Array]]:
    for label, all_values in placebo.generate_variables():
        values = all_values[fit.sample.indices]
        if (is_observed := ~np.isnan(values)).any() and np.ptp(values[is_observed]):
            yield label, values, is_observed


def _compute_quantiles(values: Array, counts: Array, probabilities: Array) -> Array:
    weights = None if counts.max() == 1 else counts
    return np.asarray(np.quantile(values, probabilities, method="inverted_cdf", weights=weights))
