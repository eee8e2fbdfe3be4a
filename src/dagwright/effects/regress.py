"""`regress`: one regression, or several side by side."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PureWindowsPath
from typing import Any, TypeVar

from dagwright.effects.specification.options import SURVEY_OPTIONS, Options
from dagwright.errors import DagwrightError, require_choice
from dagwright.formula.history import attach_history, list_source_columns
from dagwright.formula.names import resolve_names
from dagwright.formula.read import Specification
from dagwright.formula.specifications import Models, is_single_model, read_specifications
from dagwright.formula.subpopulation import parse_subpopulation
from dagwright.formula.tree import UNDECLARED_SURVEY_OBSTACLE, Formula, join_operands
from dagwright.models.regression.polynomials import bind_polynomials
from dagwright.models.regression.regress import (
    apply_formula_options,
    build_regression_result,
    fit_formula,
    verify_reference_fit,
)
from dagwright.models.regression.result import Regression, Regressions
from dagwright.models.regression.sample import load_formula_dataset
from dagwright.tables.backends.table import Table
from dagwright.tables.columns import Level
from dagwright.tables.imputation_layout import find_imputation_layout
from dagwright.tables.io.read import read_data

_Result = TypeVar("_Result")
_DISPLAYS: dict[str, Any] = {
    "coefficients": None,
    "ratios": "exponentiated",
    "standardized": "standardized",
    "margins": "average marginal",
}


def regress(
    data: Any,
    formula: Any,
    family: str | None = None,
    errors: str | None = None,
    cluster: str | Sequence[str] | None = None,
    weights: str | None = None,
    counts: str | None = None,
    *,
    event: Level | None = None,
    limits: tuple[float | None, float | None] | None = None,
    strata: str | None = None,
    subpopulation: str | None = None,
    fpc: str | None = None,
    single_psu: str | None = None,
    show: str | None = None,
) -> Regression | Regressions:
    """Fit a model. No diagram is used, so the coefficients need not be causal effects.

    Args:
        formula: A formula, a Stata command, an R call or a fitted model. Several (a list, a mapping from names, or
            the `Path` of a script or a file of models) are set side by side. An option here overrides a model's own.
        family: By default logit for a binary outcome, else linear.
        errors: "robust" (the default for a formula), "model", "hc0", "hc2" or "hc3".
        cluster: One column, or several for multiway clustering.
        strata, subpopulation, fpc, single_psu: A survey design, as in `estimate`. The clusters are its PSUs.
        limits: The lower and upper censoring limits of a tobit, with None for no limit.
        show: What is printed: "coefficients", "ratios", "standardized" or "margins".
    """
    if show is not None:
        require_choice("show", show, _DISPLAYS)
    specifications = read_specifications(formula)
    table = open_model_data(data, specifications)
    options = {"family": family, "errors": errors, "cluster": cluster, "weights": weights, "counts": counts}
    options |= {"strata": strata, "subpopulation": subpopulation, "fpc": fpc, "single_psu": single_psu}

    def fit_specification(specification: Specification) -> Regression:
        layout = find_imputation_layout(table.headers)
        if layout is None or layout.number_column in list_source_columns(specification.formula):
            return fit_table(specification, table)
        from dagwright.models.regression.pooling import fit_imputations

        return fit_imputations(partial(fit_table, specification), table, layout)

    def fit_table(specification: Specification, table: Table) -> Regression:
        model = resolve_model(table, specification.formula, event, limits=limits, **options)
        if show is not None:
            model = replace(model, conventions=replace(model.conventions, display=_DISPLAYS[show]))
        if model.treatment:
            from dagwright.effects.treatment_effects import fit_treatment_effects

            return fit_treatment_effects(table, model, event)
        result = build_regression_result(fit_formula(load_formula_dataset(table, [model], event), model))
        _ = result.displayed  # An error belongs to this call, not to the printing of its result.
        return result

    if is_single_model(formula):
        return fit_specification(specifications[0])
    models, skipped = map_specifications(fit_specification, specifications, table)
    return Regressions(models=models, skipped=list_unread_models(specifications) | skipped)


def list_unread_models(models: Models) -> dict[str, str]:
    return {f"{line.path}:{line.line}": line.reason for line in models.skipped if line.is_model}


def open_model_data(data: Any, specifications: Sequence[Specification], expected: Sequence[str] = ()) -> Table:
    names = (name for specification in specifications for name in list_source_columns(specification.formula))
    return read_data(data, expected=[*names, *expected])


def resolve_model(table: Table, formula: Formula, event: Level | None, **options: Any) -> Formula:
    """Expand the model's names against `table`, apply `options`, and check it against the fit that it was read from."""
    formula = resolve_names(formula, table.column_names)
    survey_options = Options.from_arguments({name: options.pop(name, None) for name in SURVEY_OPTIONS})
    if options["weights"] or options["cluster"] or survey_options.strata:
        obstacles = tuple(text for text in formula.refit_obstacles if text != UNDECLARED_SURVEY_OBSTACLE)
        formula = replace(formula, refit_obstacles=obstacles)
    model = apply_formula_options(_add_survey_options(formula, table, survey_options), **options)
    model = bind_polynomials(table, model)
    verify_reference_fit(table, formula, event, compares_errors=not (options["errors"] or options["cluster"]))
    if _get_stem(formula.dataset) not in ("", _get_stem(table.origin or formula.dataset)):
        model = replace(model, notes=(*model.notes, f"The script fits this model to {formula.dataset}."))
    return model


def _add_survey_options(formula: Formula, table: Table, options: Options) -> Formula:
    """A model's own restriction becomes part of the subpopulation."""
    if options.survey is None:
        return formula
    overrides = {name: value for name in vars(options.survey) if (value := getattr(options, name))}
    conditions = [formula.restriction] if formula.restriction else []
    if options.subpopulation is not None:
        conditions.append(parse_subpopulation(options.subpopulation, table.column_names))
    model = replace(
        formula,
        survey=replace(formula.survey or options.survey, **overrides),
        restriction=join_operands("&", conditions) if conditions else None,
        errors="robust",
        has_bias_reduced_intervals=formula.family is None,
    )
    return attach_history(model, model.history)


def map_specifications(
    function: Callable[[Specification], _Result], specifications: Sequence[Specification], table: Table
) -> tuple[dict[str, _Result], dict[str, str]]:
    """Return the results by name, and the reason for each model of a script that has none.

    Any other model's error is raised, as is the first if no model has a result.
    """
    results, errors = {}, {}
    stems = [_get_stem(specification.formula.dataset) for specification in specifications]
    for specification, stem in zip(specifications, stems, strict=True):
        name, formula = specification.name, specification.formula
        try:
            if table.origin and _get_stem(table.origin) in stems and stem not in ("", _get_stem(table.origin)):
                raise DagwrightError(f"The script fits it to {formula.dataset}, not to {table.origin}.")
            results[name] = function(specification)
        except DagwrightError as error:
            errors[name] = error
            if formula.source is None:
                raise _name_model(error, name) from None
    if not results:
        raise _name_model(errors[specifications[0].name], specifications[0].name)
    return results, {name: str(error) for name, error in errors.items()}


def _name_model(error: DagwrightError, name: str) -> DagwrightError:
    if not str(error).startswith(f"Model {name}"):
        error.args = (f"Model {name}: {error}",)
    return error


def _get_stem(path: str) -> str:
    return PureWindowsPath(path).stem.casefold()  # It splits at both kinds of slash.
