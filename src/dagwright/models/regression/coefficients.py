"""The reported coefficients, as combinations of a fit's parameters."""

from collections.abc import Iterator

import numpy as np

from dagwright.formula.tree import Formula
from dagwright.models.design.binding import AbsorbedSlopeBasis
from dagwright.models.design.design import MAX_REPORTED_LEVELS
from dagwright.models.regression.fits.ancillary import AncillaryFit
from dagwright.models.regression.fits.regression_fit import RegressionFit
from dagwright.models.regression.sample import ORDERED_FAMILIES
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array


def get_reference_index(column: Column, formula: Formula) -> int:
    references = (f.reference for term in formula.terms for f in term if f.variables == (column.name,))
    return next((column.get_level_index(level) for level in references if level is not None), 0)


def is_absorbed(column: Column, formula: Formula) -> bool:
    return len(column.levels) > MAX_REPORTED_LEVELS or (column.name,) in (*formula.fixed_effects, formula.strata)


def flag_absorbed_slopes(fit: RegressionFit) -> Array:
    """Return a mask over the design's dense columns."""
    is_slope = np.zeros(fit.design.dense_column_count, bool)
    for term, span in zip(fit.design.terms, fit.design.parameter_slices, strict=False):
        is_slope[span] = isinstance(term[-1], AbsorbedSlopeBasis)
    return is_slope


def compute_coefficient_gradients(fit: RegressionFit, formula: Formula) -> dict[str, Array]:
    """Map each coefficient's label to its gradient with respect to the parameters, in the formula's order."""
    gradients = {
        label + suffix: gradient
        for suffix, start in fit.equations.items()
        for label, gradient in _compute_equation_gradients(fit, formula, start).items()
    }
    if fit.family_name in (*ORDERED_FAMILIES, "cox"):
        gradients.pop("Intercept", None)
    if fit.family_name == "mlogit" and gradients:
        # A parameter that is dropped from one equation, as when a level lacks an outcome, shifts those of others.
        is_arbitrary = map(any, fit.solver.flag_non_estimable(np.array(list(gradients.values())).T).T)
        return {label: gradients[label] for label, flag in zip(gradients, is_arbitrary, strict=True) if not flag}
    return gradients


def compute_ancillary_gradients(fit: RegressionFit, formula: Formula) -> dict[str, Array]:
    """Return the gradients of the cutpoints, or of the logarithm of alpha or sigma."""
    if not isinstance(fit, AncillaryFit):
        return {}
    vectors = [_build_unit_vector(fit, index) for index in range(fit.ancillary_count)]
    if fit.family_name not in ORDERED_FAMILIES:
        return {"sigma" if fit.family_name == "tobit" else "alpha": vectors[0]}
    intercept = _compute_equation_gradients(fit, formula, fit.ancillary_count).get("Intercept")
    return {} if intercept is None else {f"cut{k}": vector - intercept for k, vector in enumerate([0, *vectors], 1)}


def find_arbitrary_variables(fit: RegressionFit, formula: Formula) -> list[str]:
    """Return the variables whose coefficients depend on which collinear level or absorbed slope was dropped."""
    design, (start, *other_starts) = fit.design, fit.equations.values()
    is_slope = flag_absorbed_slopes(fit)
    is_nuisance = np.concatenate(
        [np.zeros(start, bool), is_slope, np.ones(design.parameter_count - len(is_slope), bool)]
    )
    if other_starts or not (is_dropped_nuisance := is_nuisance[fit.solver.dropped_indices]).any():
        return []
    entries, _ = _list_coefficients(fit, formula, start)
    if not entries:
        return []
    flags = fit.solver.flag_non_estimable(np.array([gradient for *_, gradient in entries]).T)[is_dropped_nuisance]
    return list(dict.fromkeys(":".join(entries[index][0]) for index in np.flatnonzero(flags.any(axis=0))))


def iter_fitted_levels(fit: RegressionFit, span: slice, start: int) -> Iterator[int]:
    """Yield the levels with any information, of the factor whose parameters are `span` in an equation."""
    information = np.concatenate([fit.solver.gram.inner.diagonal(), fit.solver.gram.diagonal])[start:]
    return iter(np.flatnonzero(information[span] > 0).tolist())


def _compute_equation_gradients(fit: RegressionFit, formula: Formula, start: int) -> dict[str, Array]:
    entries, intercept = _list_coefficients(fit, formula, start)
    order = {name: index for index, name in enumerate(formula.variables)}
    entries.sort(key=lambda entry: (len(entry[0]), sorted(order[name] for name in entry[0])))
    return {label: gradient for _, label, gradient in entries} | ({} if intercept is None else {"Intercept": intercept})


def _list_coefficients(
    fit: RegressionFit, formula: Formula, start: int
) -> tuple[list[tuple[tuple[str, ...], str, Array]], Array | None]:
    """Return the variables, label and gradient of each coefficient of one equation, and its intercept's gradient."""
    design, is_free = fit.design, np.ones(len(fit.parameters), bool)
    is_free[fit.solver.dropped_indices] = False
    is_listed = is_free[start : start + design.dense_column_count] & ~flag_absorbed_slopes(fit)
    entries = [
        (design.get_parameter_variables(column), design.labels[column], _build_unit_vector(fit, start + column))
        for column in np.flatnonzero(is_listed).tolist()
    ]
    intercept = np.zeros(len(fit.parameters))
    intercept[start : start + design.dense_column_count] = -design.centres
    has_intercept = bool(design.factors) and not (formula.fixed_effects or formula.slopes or formula.strata)
    for factor, span in design.factor_slices:
        if not factor.names:
            intercept[start + span.start] = 1
        elif factor.names in formula.fixed_effects or is_absorbed(factor.columns[0], formula):
            has_intercept = False
        elif levels := {
            k: _build_unit_vector(fit, start + span.start + k) for k in iter_fitted_levels(fit, span, start)
        }:
            reference_index = get_reference_index(factor.columns[0], formula)
            reference_vector = levels.pop(reference_index if reference_index in levels else min(levels))
            intercept += reference_vector
            name, labels = factor.names[0], factor.columns[0].levels
            entries += [((name,), f"{name}[{labels[k]}]", vector - reference_vector) for k, vector in levels.items()]
    return [entry for entry in entries if entry[2][is_free].any()], intercept if has_intercept else None


def _build_unit_vector(fit: RegressionFit, parameter: int) -> Array:
    unit_vector = np.zeros(len(fit.parameters))
    unit_vector[parameter] = 1
    return unit_vector
