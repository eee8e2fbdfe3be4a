"""Nuisance models of a conditional mean and of class probabilities."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dagwright.effects.nuisance.protocol import GLMModel, MultinomialModel, NuisanceModel, OneVersusRestModel
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, DataError, format_list
from dagwright.formula.tree import Formula
from dagwright.models.design.binding import bind_formula
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.design import Design, Prior
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.families.glm import LOGIT, get_family
from dagwright.models.fitting.fitted_model import FittedGLM, FittedModel, RowFunction
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.fitting.multinomial import ClassIndexFunction, fit_multinomial
from dagwright.models.fitting.separation import describe_separation
from dagwright.models.selection.default_design import (
    ModelRequest,
    Selection,
    build_weak_penalties,
    select_exposure_terms,
)
from dagwright.models.selection.subsample import get_selection_rows
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Dataset

UNDERSMOOTHING = 4.0
"""The divisor of the estimated penalties of a model whose bias is that of the estimate. It doubles each prior SD."""
_UNDERSMOOTHING_UNIT_COUNTS = (100, 1_600)


def compute_undersmoothing_growth(rows: Dataset) -> float:
    """Return a factor of 1 to 4 on the divisor, since bias must fall as fast as the standard error does."""
    low, high = _UNDERSMOOTHING_UNIT_COUNTS
    return math.sqrt(min(max(rows.clusters or rows.n, low), high) / low)


def fit_conditional_mean(
    rows: Dataset,
    request: ModelRequest,
    name: str,
    *,
    formula: Formula | None = None,
    flexible: bool = True,
    selection: Selection | None = None,
) -> GLMModel:
    """Fit `formula`, or else the default model: selected terms if `flexible`, and main effects if not."""
    if formula:
        design, terms = bind_formula(formula, rows, last_variables=request.exposures), formula.text
    elif flexible and _has_separable_exposures(rows, request):
        selection = selection or request.select_terms(rows)
        design = selection.build_design(rows, UNDERSMOOTHING * compute_undersmoothing_growth(rows))
        terms = selection.describe_terms(rows)
    else:
        design, terms = request.build_plain_design(rows), "main effects"
    fit_design = partial(
        fit_glm, rows, family=request.family, response=request.response, name=name, weight=request.weight
    )
    fit = fit_design(design, allow_separation=formula is None)
    if fit.separating_variables:
        terms += f", with a weak ridge penalty as {describe_separation(fit.separating_variables, name)}"
        fit = fit_design(_add_weak_prior(rows, design), allow_separation=True)
    if formula is None and 0 < fit.observation_count <= fit.effective_rank and not fit.separated_cells.tables:
        raise DataError(
            f"The model of {name} has a parameter for each of its {fit.observation_count:,.0f} observations, "
            "so no standard error can be computed. Check that no covariate is an identifier."
        )
    notes = (
        *_describe_collinear_columns(fit, name, include_interactions=formula is not None),
        *_describe_separated_cells(fit, name),
    )
    return GLMModel(fit=fit, description=f"{request.family.name}, {terms}", notes=notes)


def _has_separable_exposures(rows: Dataset, request: ModelRequest) -> bool:
    """A penalty would hide an exposure that is collinear with the covariates, and credit it with their effect."""
    if not request.exposures:
        return True
    sample, design = get_selection_rows(rows), request.build_plain_design(rows)
    if sample.n <= design.parameter_count:
        return True

    def has_dropped_exposure(dataset: Dataset) -> bool:
        gram = dataset.map_reduce(
            lambda block: GramMatrix.from_matrix(design.build_matrix(BlockContext(block).source), None),
            design.block_row_count,
        )
        dropped = GramSolver(gram, first_column=design.dense_column_count).dropped_indices.tolist()
        return any(
            p < design.dense_column_count and {*design.get_parameter_variables(p)} <= {*request.exposures}
            for p in dropped
        )

    return not (has_dropped_exposure(sample) and (sample.n == rows.n or has_dropped_exposure(rows)))


def _add_weak_prior(rows: Dataset, design: Design) -> Design:
    units = rows.map_reduce(lambda block: BlockContext(block).sum_weighted(1.0)) / rows.n
    penalties = build_weak_penalties(rows, design.terms, units) | dict(design.prior.penalties if design.prior else {})
    return replace(design, prior=Prior(penalties, units))


def fit_outcome_model(rows: Dataset, spec: EstimationSpec, weight: RowFunction | None = None) -> GLMModel:
    """Fit the outcome on the exposures, held mediators and covariates of `spec`."""
    formula = spec.options.outcome_model
    if isinstance(formula, Formula) and (
        missing_columns := set(spec.estimand.intervened_columns) - set(formula.variables)
    ):
        raise DagwrightError(
            f"{format_option('outcome_model')} must include {format_list(sorted(missing_columns))}, "
            "or the effect is zero by construction."
        )
    request = build_outcome_request(spec, weight=weight)
    return fit_conditional_mean(rows, request, spec.outcome.name, formula=formula, flexible=spec.options.flexible)


def build_outcome_request(spec: EstimationSpec, **changes: Any) -> ModelRequest:
    estimand = spec.estimand
    request = ModelRequest(
        response=spec.outcome.get_values,
        family=spec.outcome.family,
        controls=spec.controls,
        exposures=estimand.intervened_columns,
        modifiers=(estimand.group,) if estimand.group else (),
        sibling_responses=spec.outcome.sibling_responses,
        needs_slopes=not estimand.contrast_pairs,
    )
    return replace(request, **changes)


def fit_probability_model(
    rows: Dataset,
    classes: ClassIndexFunction,
    class_count: int,
    name: str,
    controls: Sequence[str],
    *,
    formula: Formula | None = None,
    flexible: bool = True,
    is_sole_adjustment: bool = False,
    outcome_selection: Selection | None = None,
    format_class: Callable[[int], str] = str,
) -> NuisanceModel:
    """Fit a logit model of `classes`. Separation is evidence about overlap here, so the caller handles it.

    If it `is_sole_adjustment`, with no outcome model beside it, shrinkage is bias of the first order, and is reduced.
    The terms of `outcome_selection` are included, since a term that predicts the outcome strongly confounds
    even if it predicts the exposure too weakly to be selected.
    """
    family = get_family(formula.family if formula else None, binary=True)
    if family.mean_bounds != LOGIT.mean_bounds or (class_count > 2 and family.name != LOGIT.name):
        raise DataError(f"The model of {name} must be a logit{' or probit' * (class_count == 2)}, not {family.name}.")
    requests = {
        index: ModelRequest(response=partial(_flag_class, classes, index), family=family, controls=tuple(controls))
        for index in range(class_count == 2, class_count)
    }

    def fit_class(index: int, design: Design, terms: str) -> GLMModel:
        fit = fit_glm(rows, design, family, requests[index].response, name=name, allow_separation=True)
        notes = tuple(_describe_collinear_columns(fit, name, include_interactions=formula is not None))
        return GLMModel(fit=fit, description=f"{family.name}, {terms}", notes=notes)

    if formula or not flexible or not controls:
        design = bind_formula(formula, rows) if formula else requests[1].build_plain_design(rows)
        terms = formula.text if formula else "main effects"
        if class_count == 2:
            return fit_class(1, design, terms)
        return MultinomialModel(
            fit=fit_multinomial(rows, design, classes, class_count), description=f"multinomial logit, {terms}"
        )
    selections = {index: select_exposure_terms(rows, request, name, index) for index, request in requests.items()}
    if outcome_selection:
        selections = {index: each.add_covariate_terms(rows, outcome_selection) for index, each in selections.items()}
    undersmoothing = UNDERSMOOTHING if is_sole_adjustment else compute_undersmoothing_growth(rows)
    models = [
        fit_class(
            k, s.build_design(rows, undersmoothing, shrink_main_effects=not is_sole_adjustment), s.describe_terms(rows)
        )
        for k, s in selections.items()
    ]
    if class_count == 2:
        return models[0]
    description = " ".join(f"For {format_class(k)}: {model.description}." for k, model in enumerate(models))
    return OneVersusRestModel(
        class_models=tuple(models), description=f"a logit for each level, normalised. {description[:-1]}"
    )


def _flag_class(classes: ClassIndexFunction, class_index: int, context: BlockContext) -> Array:
    return np.asarray(classes(context) == class_index, float)


def _describe_collinear_columns(fit: FittedModel, name: str, *, include_interactions: bool) -> Iterator[str]:
    """Yield a note on dropped columns. Default interactions are omitted, as dropping them loses nothing."""
    design, dropped = fit.design, fit.solver.dropped_indices.tolist()
    reported = [
        p for p in dropped if p < design.dense_column_count and (include_interactions or design.is_main_effect(p))
    ]
    if reported and not fit.separated_cells.tables:
        yield (
            f"Omitted from the model of {name} as collinear: "
            f"{format_list(map(fit.describe_collinearity, reported), max_items=4)}."
        )


def _describe_separated_cells(fit: FittedGLM, name: str) -> Iterator[str]:
    if cells := [
        table.cells.describe_cell(cell)
        for table in fit.separated_cells
        for cell in np.flatnonzero(table.separated_mask).tolist()
    ]:
        yield (
            f"{name} is predicted perfectly where "
            f"{format_list((f'({c})' for c in dict.fromkeys(cells)), 'or', max_items=4)} (quasi-complete separation). "
            "Those rows are kept, with that value as their prediction."
        )
