"""Check that a refit reproduces the figures of the fitted model that it was read from."""

import math
from collections.abc import Mapping

import numpy as np

from dagwright.errors import NotSupportedError
from dagwright.formula.tree import ReferenceFit
from dagwright.models.regression.coefficients import compute_coefficient_gradients
from dagwright.models.regression.variance import RegressionVariance
from dagwright.tables.dataset import Array

_ESTIMATE_TOLERANCE = 0.02
"""In standard errors. It allows for the libraries' convergence criteria."""
_SE_TOLERANCE = 0.025
"""Relative. It allows for expected in place of observed information."""


def require_same_fit(variance: RegressionVariance, reference: ReferenceFit, *, compares_errors: bool) -> None:
    """Raise unless every comparable coefficient of the refit is among those of `reference`."""
    fit = variance.fit
    row_counts = (variance.rows.n, round(fit.observation_count))
    if reference.row_count not in row_counts and not variance.formula.counts:
        raise _build_error(f"It has {reference.row_count:,} observations, and the refit has {row_counts[1]:,}")
    if not (gradients := _select_comparable(variance, compute_coefficient_gradients(fit, variance.formula))):
        return
    matrix = np.array(list(gradients.values())).T
    errors = np.sqrt(np.abs(variance.compute_covariance(matrix).diagonal()))
    for label, estimate, se in zip(gradients, fit.parameters @ matrix, errors, strict=True):
        # Libraries name levels and interactions differently, so a label that is absent is matched by its value.
        candidates = [entry for entry in reference.coefficients if entry[0] == label] or reference.coefficients
        _, other_estimate, other_se = min(candidates, key=lambda entry: abs(entry[1] - estimate))
        if not math.isclose(estimate, other_estimate, rel_tol=1e-6, abs_tol=_ESTIMATE_TOLERANCE * se + 1e-12):
            raise _build_error(f"Its coefficient of {label} is {other_estimate:.4g}, and the refit's is {estimate:.4g}")
        if compares_errors and not math.isclose(se, other_se, rel_tol=_SE_TOLERANCE, abs_tol=1e-9 * abs(estimate)):
            raise _build_error(f"Its standard error of {label} is {other_se:.4g}, and the refit's is {se:.4g}")


def _select_comparable(variance: RegressionVariance, gradients: Mapping[str, Array]) -> dict[str, Array]:
    """Omit the coefficients that depend on the library's basis, or on which collinear column it drops."""
    fit, names = variance.fit, _find_reparameterised_variables(variance)
    if not gradients:
        return {}
    is_arbitrary = map(any, fit.solver.flag_non_estimable(np.array(list(gradients.values())).T).T)
    return {
        label: gradient
        for (label, gradient), flag in zip(gradients.items(), is_arbitrary, strict=True)
        if not (flag or (names and label.startswith("Intercept")))
        and names.isdisjoint(fit.get_parameter_variables(int(gradient.argmax())))
    }


def _find_reparameterised_variables(variance: RegressionVariance) -> set[str]:
    terms, names = {frozenset(term) for term in variance.formula.terms}, set[str]()
    # patsy sorts text by code point, and the reader without regard to case.
    texts = (column for column in variance.rows.columns.values() if column.levels and not column.values)
    rebased = {column.name for column in texts if column.levels[0] != min(column.levels, key=str)}
    for term in terms:
        lacks_margin = len(term) > 1 and any(term - {factor} not in terms for factor in term)
        if lacks_margin or any(factor.spline_df or rebased.intersection(factor.variables) for factor in term):
            names.update(name for factor in term for name in factor.variables)
    if names and not variance.formula.intercept:  # A factor's levels then carry the constant.
        names.update(name for name, column in variance.rows.columns.items() if column.levels)
    return names


def _build_error(difference: str) -> NotSupportedError:
    return NotSupportedError(
        f"A refit to these data does not reproduce the fitted model. {difference}. The model used other rows, an "
        "option that cannot be read, or the other level of its outcome as the event. Give its formula as text instead."
    )
