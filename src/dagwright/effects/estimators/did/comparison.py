"""One group-time effect: the doubly robust comparison of changes (Sant'Anna and Zhao 2020)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dagwright.tables.dataset import Array

_RANK_TOLERANCE = 1e-10
_MAX_NEWTON_STEPS, _WARM_START_STRIDE = 40, 16
_SEPARATION_LOG_ODDS = 12.0
"""A treated unit whose log odds exceed the sample's by this much is separated from every comparison unit."""
_MIN_UNITS_PER_COLUMN = 5
"""In an arm with fewer units, a hyperplane can separate the arms by accident (Cover 1965)."""


class GroupTimeFit(NamedTuple):
    estimate: float
    residuals: Array
    influence: Array


class _Propensity(NamedTuple):
    balancing_weights: Array
    """Of the comparison units. They sum to 1."""
    influence: Array
    """Each unit's influence on the slopes of the logit, with a row for each slope."""
    coefficients: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class ComparisonModel:
    """What does not depend on the outcome. Arrays have an entry for each unit, the treated ones first."""

    units: Array
    weights: Array
    treated_count: int
    shares: Array
    """The weights, scaled to a sum of 1 in each arm."""
    loadings: Array
    """The weight of each unit's change in the estimate."""
    basis: Array | None
    """A row for each covariate, orthonormal among the comparison units. None if there are none."""
    propensity: _Propensity | None

    @classmethod
    def from_units(cls, units: Array, weights: Array, treated_count: int, design: Array) -> "ComparisonModel | None":
        """Leave out the treated units whose covariates the comparison units do not span. Return None if that is all."""
        basis, propensity = None, None
        if len(design):
            basis, is_supported = _build_basis(design, weights, treated_count)
            if not is_supported.all():
                treated_count = int(is_supported[:treated_count].sum())
                units, weights, basis = units[is_supported], weights[is_supported], basis[:, is_supported]
        if not treated_count:
            return None
        treated, comparison = slice(treated_count), slice(treated_count, None)
        shares = np.concatenate([weights[arm] / weights[arm].sum() for arm in (treated, comparison)])
        comparison_loadings = shares[comparison]
        if basis is not None and len(basis):
            propensity = _fit_propensity(basis, weights, treated_count)
            smaller_arm_size = min(treated_count, len(units) - treated_count)
            if propensity is None and smaller_arm_size >= _MIN_UNITS_PER_COLUMN * (len(basis) + 1):
                return None
            balancing = propensity.balancing_weights if propensity else shares[comparison]
            imbalance = basis[:, treated] @ shares[treated] - basis[:, comparison] @ balancing
            comparison_loadings = balancing + shares[comparison] * (imbalance @ basis[:, comparison])
        return cls(
            units=units,
            weights=weights,
            treated_count=treated_count,
            shares=shares,
            loadings=np.concatenate([shares[treated], -comparison_loadings]),
            basis=basis if basis is not None and len(basis) else None,
            propensity=propensity,
        )

    @property
    def treated_weight(self) -> float:
        return float(self.weights[: self.treated_count].sum())

    @property
    def is_separated(self) -> bool:
        """Whether the propensity score has no finite estimate, so that the outcome regression is used alone."""
        return self.basis is not None and self.propensity is None

    def compare_changes(self, changes: Array) -> GroupTimeFit:
        treated, comparison = slice(self.treated_count), slice(self.treated_count, None)
        residuals, shares, basis = changes - self.shares[comparison] @ changes[comparison], self.shares, self.basis
        if basis is not None:
            residuals -= (basis[:, comparison] @ (shares[comparison] * residuals[comparison])) @ basis
        estimate = shares[treated] @ residuals[treated]
        residuals[treated] -= estimate
        influence = self.loadings * residuals
        if basis is not None and self.propensity:
            balancing = self.propensity.balancing_weights
            estimate -= (comparison_mean := balancing @ residuals[comparison])
            influence[comparison] += balancing * comparison_mean
            gradient = basis[:, comparison] @ (balancing * (residuals[comparison] - comparison_mean))
            influence -= gradient @ self.propensity.influence
        return GroupTimeFit(float(estimate), residuals, influence)


def _build_basis(design: Array, weights: Array, treated_count: int) -> tuple[Array, Array]:
    """Return the orthonormal basis, and a mask of the units whose covariates lie in its span."""
    shares = weights[treated_count:] / weights[treated_count:].sum()
    centred = design - (design[:, treated_count:] @ shares)[:, None]
    comparison = centred[:, treated_count:]
    eigenvalues, eigenvectors = np.linalg.eigh((comparison * shares) @ comparison.T)
    has_variance = eigenvalues > _RANK_TOLERANCE
    is_supported = np.ones(len(weights), bool)
    distances = np.abs(eigenvectors[:, ~has_variance].T @ centred[:, :treated_count])
    is_supported[:treated_count] = (distances < 1e-3).all(axis=0)
    return (eigenvectors[:, has_variance] / np.sqrt(eigenvalues[has_variance])).T @ centred, is_supported


def _fit_propensity(basis: Array, weights: Array, treated_count: int) -> _Propensity | None:
    """Fit a logit by Newton's method. Return None if a treated unit is separated; comparison units may be."""
    design, weights = np.vstack([np.ones(len(weights)), basis]), weights / weights.sum()
    prevalence = weights[:treated_count].sum()
    coefficients = np.append(marginal_log_odds := np.log(prevalence / (1 - prevalence)), np.zeros(len(basis)))
    if min(treated_count, len(weights) - treated_count) > 50 * _WARM_START_STRIDE * len(design):
        sample = slice(None, None, _WARM_START_STRIDE)
        start = _fit_propensity(basis[:, sample], weights[sample], len(range(treated_count)[sample]))
        coefficients = start.coefficients if start and np.abs(start.coefficients[1:]).max() < 3 else coefficients
    log_odds = coefficients @ design
    for _ in range(_MAX_NEWTON_STEPS):
        probabilities = 1 / (1 + np.exp(-np.maximum(log_odds, -200)))
        scores = -weights * probabilities
        information = (design * (scores * (probabilities - 1))) @ design.T
        scores[:treated_count] += weights[:treated_count]
        inverse_information = np.linalg.inv(information + 1e-13 * prevalence * np.eye(len(design)))
        step = inverse_information @ (gradient := design @ scores)
        change = step @ design
        # With a rare arm a full step overshoots, so no likely unit gains more than 2 log odds at once.
        divisor = 1 if change.max() < 2 else max(1, np.minimum(change, log_odds + change - marginal_log_odds).max() / 2)
        log_odds += change / divisor
        coefficients += step / divisor
        if log_odds[:treated_count].max() > max(marginal_log_odds, 0) + _SEPARATION_LOG_ODDS:
            return None
        if step @ gradient < 1e-9 * prevalence * (1 - prevalence):
            odds = weights[treated_count:] * np.exp(log_odds[treated_count:] - log_odds[treated_count:].max())
            return _Propensity(odds / odds.sum(), inverse_information[1:] @ design * scores, coefficients)
    return None
