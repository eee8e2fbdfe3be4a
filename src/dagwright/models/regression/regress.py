"""Fit one regression, and build its result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from dagwright.errors import DagwrightError, DataError, NotSupportedError, format_list, require_choice
from dagwright.formula.tree import Formula, Variable
from dagwright.models.design.binding import resolve_base_levels
from dagwright.models.design.design import MAX_REPORTED_LEVELS
from dagwright.models.fitting.glm import PerfectPredictionError
from dagwright.models.preparation.tables import extract_data_terms
from dagwright.models.regression.clusters import MAX_CLUSTER_DIMENSIONS
from dagwright.models.regression.coefficients import (
    compute_ancillary_gradients,
    compute_coefficient_gradients,
    iter_fitted_levels,
)
from dagwright.models.regression.dispatch import FITTERS, fit_model
from dagwright.models.regression.fits.cox import needs_robust_errors
from dagwright.models.regression.fits.regression_fit import RegressionFit
from dagwright.models.regression.notes import describe_separation, generate_fit_notes
from dagwright.models.regression.reference import require_same_fit
from dagwright.models.regression.result import Estimates, Regression, exponentiate_estimate
from dagwright.models.regression.sample import (
    ORDERED_FAMILIES,
    list_design_columns,
    load_formula_dataset,
    reject_obstacles,
)
from dagwright.models.regression.variance import ERROR_TYPES, RegressionVariance
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Dataset

_SMALL_SET_SIZE, _TINY_SET_SIZE, _MIN_SET_COUNT = 10, 5, 10
"""A dummy for each set of T rows inflates a discrete-choice model's coefficients by about 1 / (T - 1)."""


def apply_formula_options(formula: Formula, cluster: str | Sequence[str] | None = None, **options: Any) -> Formula:
    """Override the model's own options by those that are not None, and refuse a model that cannot be fitted."""
    overrides = {name: value for name, value in options.items() if value is not None}
    if "family" in overrides:
        require_choice("family", overrides["family"], FITTERS)
    if "errors" in overrides:
        overrides["errors"] = str(overrides["errors"]).lower()
        require_choice("errors", overrides["errors"], ERROR_TYPES)
    if (limits := overrides.get("limits")) is not None:
        is_pair = isinstance(limits, tuple | list) and len(limits) == 2
        if not (is_pair and all(limit is None or isinstance(limit, Real) for limit in limits)):
            raise DagwrightError(f"{format_option('limits')} needs two numbers or None, not {limits!r}.")
        overrides["limits"] = tuple(limits)
    if cluster:
        first, *others = dict.fromkeys([cluster] if isinstance(cluster, str) else cluster)
        overrides = {"errors": "robust", "cluster": first, "extra_clusters": tuple(others)} | overrides
        overrides["has_bias_reduced_intervals"] = formula.family is None  # A command or a fit always names its family.
    if formula.follow_up and formula.dialect != "stata":
        overrides["conventions"] = replace(formula.conventions, display="exponentiated")
    formula = replace(formula, **overrides)
    if formula.follow_up and formula.dialect == "formula" and (formula.cluster or formula.survey):
        formula = replace(formula, has_bias_reduced_intervals=True)
    if formula.family is None and (formula.strata or formula.instruments):
        formula = replace(formula, family="clogit" if formula.strata else "linear")
    if formula.family == "clogit" and formula.fixed_effects and not formula.strata:
        formula = replace(formula, strata=formula.fixed_effects[0], fixed_effects=formula.fixed_effects[1:])
    reject_obstacles(formula)
    if reasons := list(_generate_refusals(formula)):
        raise NotSupportedError(" ".join(reasons))
    if formula.cluster and formula.errors == "model":
        raise DagwrightError(
            "Clustered standard errors are robust. "
            f"Omit {format_option('errors', 'model')} or {format_option('cluster')}."
        )
    return formula


def _generate_refusals(formula: Formula) -> Iterator[str]:
    family = formula.family
    if formula.random_effects:
        yield "Random effects can be audited but not fitted. Use fixed effects, or cluster by their groups."
    elif family not in (None, *FITTERS):
        yield f"A {family} model can be audited but not fitted. The families are {format_list(FITTERS)}."
    if formula.errors not in (None, *ERROR_TYPES):
        yield f"{formula.errors} standard errors are not supported. Set {format_option('errors', 'robust')} instead."
    if formula.instruments and family != "linear":
        yield f"Instruments need a linear model, not {family}."
    if (family == "cox") != bool(formula.follow_up):
        yield "A survival outcome and the cox family go together, as in Surv(time, status) ~ x."
    elif family == "cox" and (formula.fixed_effects or formula.slopes):
        yield "A Cox model absorbs no fixed effects. Write strata(g) for a baseline hazard in each group, or C(g)."
    elif family != "cox" and (family == "clogit") != bool(formula.strata):
        yield "Matched sets and the conditional logit go together, as in y ~ x | set with the clogit family."
    if family != "tobit" and formula.limits != (None, None):
        yield f"Censoring limits need {format_option('family', 'tobit')}."
    if family == "tobit" and formula.limits == (None, None) and formula.dialect == "formula":
        yield f"A tobit needs its censoring limits. Set {format_option('limits')}."
    if formula.survey and formula.errors not in (None, "robust"):
        yield f"A survey design has its own standard errors. Omit {format_option('errors')}."
    if formula.survey and (formula.extra_clusters or (family == "clogit" and not formula.cluster)):
        yield f"A survey design takes one column in {format_option('cluster')}: the PSUs, which hold any matched sets."
    if formula.survey and formula.treatment:
        yield "teffects takes no survey design. Use estimate."
    if len(formula.extra_clusters) >= MAX_CLUSTER_DIMENSIONS:
        yield f"Clusters may have at most {MAX_CLUSTER_DIMENSIONS} dimensions."


def verify_reference_fit(table: Table, formula: Formula, event: Level | None, *, compares_errors: bool) -> None:
    """Refit a fitted model with its own options, and raise unless that reproduces it."""
    if formula.reference_fit:
        own = formula if compares_errors else replace(formula, errors="model", cluster=None, extra_clusters=())
        own = apply_formula_options(own)
        variance = fit_formula(load_formula_dataset(table, [own], event), own)
        require_same_fit(variance, formula.reference_fit, compares_errors=compares_errors)


def fit_formula(rows: Dataset, formula: Formula) -> RegressionVariance:
    """Fit a formula. No variance is computed until the returned object's methods are called."""
    formula = resolve_base_levels(extract_data_terms(formula)[0], rows)
    if formula.family is None:
        formula = replace(formula, family=_select_default_family(rows, formula))
    fit = fit_model(rows, formula)
    if fit.separated_cells.tables and not set(fit.design.variables) - _find_degenerate_variables(fit):
        raise PerfectPredictionError(f"{next(describe_separation(fit, formula))} Nothing is left to fit.")
    if formula.command == "coxph" and formula.errors is None:
        formula = replace(formula, errors="hc0" if needs_robust_errors(rows, fit) else "model")
    variance = RegressionVariance(rows, fit, formula)
    variance.validate_errors()
    return variance


def build_regression_result(marginal_variance: RegressionVariance) -> Regression:
    variance, bias_notes = _correct_incidental_parameters(marginal_variance)
    rows, fit, formula = variance.rows, variance.fit, variance.formula
    gradients = compute_coefficient_gradients(fit, formula)
    if not gradients:
        reason = " ".join(generate_fit_notes(variance)) or (
            f"Fixed effects, and categories of over {MAX_REPORTED_LEVELS} levels, have none listed."
        )
        raise DataError(f"No coefficient can be estimated. {reason}")
    notes = (*bias_notes, *formula.notes, *rows.notes, *generate_fit_notes(variance))
    if variance.has_bias_reduced_intervals:
        notes += (
            f"Standard errors follow {'R' if formula.follow_up else 'Stata'}. Confidence intervals and p-values use "
            "the bias-reduced (CR2) variance with Satterthwaite's degrees of freedom, "
            "which stay valid when few clusters inform a coefficient.",
        )
    ancillary_gradients = compute_ancillary_gradients(fit, formula)
    matrix = np.array([*gradients.values(), *ancillary_gradients.values()]).T
    estimates = variance.build_estimates(fit.parameters @ matrix, matrix)
    ancillary = dict(zip(ancillary_gradients, estimates[len(gradients) :], strict=True))
    if fit.family_name not in ORDERED_FAMILIES:
        ancillary = {name: replace(exponentiate_estimate(value), p=np.nan) for name, value in ancillary.items()}
    is_clustered = rows.clusters and variance.error_type != "model"
    return Regression(
        formula=formula.text,
        family=fit.family_name,
        errors=variance.error_label,
        n=round(fit.observation_count),
        clusters=variance.cluster_count if is_clustered else 0,
        coefficients=Estimates(
            _title="Coefficients", _by_term=dict(zip(gradients, estimates, strict=False)), _notes=notes
        ),
        ancillary=Estimates(_title="Ancillary parameters", _by_term=ancillary),
        proportional_hazards=fit.proportional_hazards,
        columns=tuple(rows.columns[name] for name in list_design_columns(formula)),
        notes=notes,
        _variance=variance,
        _marginal_variance=marginal_variance,
    )


def _select_default_family(rows: Dataset, formula: Formula) -> str:
    outcome = formula.response.expression
    column = rows.columns[outcome.name] if isinstance(outcome, Variable) else None
    if column and column.kind == "category" and len(column.levels) > 1:
        families = "mlogit, ologit or linear" if column.values else "mlogit or ologit"
        raise DataError(
            f"The outcome {column.name} has {len(column.levels):,} categories ({column.format_levels(max_items=6)}). "
            f"Name one of them as the event, or set {format_option('family')} to {families}."
        )
    return "logit" if column and column.kind == "binary" else "linear"


def _correct_incidental_parameters(variance: RegressionVariance) -> tuple[RegressionVariance, list[str]]:
    """Replace a logit with a dummy for each small set by the conditional logit (Neyman and Scott 1948)."""
    fit, formula = variance.fit, variance.formula
    if fit.family_name not in ("logit", "probit", "cloglog", "mlogit", *ORDERED_FAMILIES) or not fit.design.factors:
        return variance, []
    names, start = fit.design.factors[-1].names, min(fit.equations.values())
    set_count = len(list(iter_fitted_levels(fit, fit.design.absorbed_factor, start)))
    if set_count < _MIN_SET_COUNT or (set_size := fit.observation_count / set_count) > _SMALL_SET_SIZE:
        return variance, []
    cause = (
        f"With a dummy for each set of {format_list(names)}, of {set_size:.1f} rows on average, the {fit.family_name} "
        f"model inflates its coefficients by {1 / max(set_size - 1, 1):.0%} or so."
    )
    if fit.family_name == "logit":
        terms = tuple(term for term in formula.terms if [factor.variables for factor in term] != [names])
        absorbed = tuple(crossed for crossed in formula.fixed_effects if crossed != names)
        conditional = replace(formula, family="clogit", strata=names, terms=terms, fixed_effects=absorbed)
        try:
            note = f"{cause} These are those of the conditional logit. Marginal effects come from the dummies' fit."
            return fit_formula(variance.rows, conditional), [note]
        except DagwrightError as error:
            cause += f" The conditional logit cannot be fitted. {error}"
    if set_size <= _TINY_SET_SIZE:
        raise DataError(f"{cause} Use a conditional logit (clogit), the linear family, or larger groups.")
    return variance, [cause]


def _find_degenerate_variables(fit: RegressionFit) -> set[str]:
    """Variables that have at most one level left once the separated rows are dropped."""
    if fit.family_name == "mlogit":  # A level that lacks one outcome still informs the others.
        return set()
    one_way_tables = (table for table in fit.separated_cells if len(table.cells.names) == 1)
    degenerate_names = {table.cells.names[0] for table in one_way_tables if table.counts.all(axis=0).sum() < 2}
    return degenerate_names if fit.observation_count else set(fit.design.variables)
