"""The specification of a model fitted by statsmodels or pyfixest, read without importing them."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dagwright.errors import FormulaError
from dagwright.formula.tree import (
    Conventions,
    Expression,
    Formula,
    ReferenceFit,
    Variable,
    join_operands,
    make_operation,
)
from dagwright.formula.wilkinson import parse_formula
from dagwright.formula.write import make_column_term, regenerate_text, update_formula

_STATSMODELS_FAMILIES = {
    **dict.fromkeys(("OLS", "WLS", "Gaussian with Identity link"), "linear"),
    **dict.fromkeys(("Logit", "Binomial with Logit link"), "logit"),
    **dict.fromkeys(("Probit", "Binomial with Probit link"), "probit"),
    **dict.fromkeys(("Poisson", "Poisson with Log link"), "poisson"),
}
_PYFIXEST_FAMILIES = {
    **dict.fromkeys(("feols", "feglm-gaussian"), "linear"),
    "feglm-logit": "logit",
    "feglm-probit": "probit",
    "fepois": "poisson",
}
# A family or covariance type that is in no table keeps its own name, which a fit then rejects.
_COVARIANCE_TYPES = {
    **dict.fromkeys(("nonrobust", "iid"), "model"),
    **dict.fromkeys(("HC1", "hetero", "cluster", "CRV1"), "robust"),
    **{name: name.lower() for name in ("HC0", "HC2", "HC3")},
}


def from_statsmodels(fit: Any) -> Formula:
    model = fit.model
    if hasattr(model, "exog_re") or hasattr(model, "instrument"):
        raise FormulaError("Give a mixed or instrumental-variable model as text, such as y ~ x + (1 | g).")
    kind = type(model).__name__
    if kind == "GLM":
        kind = f"{type(model.family).__name__} with {type(model.family.link).__name__} link"
    errors = getattr(fit, "cov_type", "nonrobust")
    groups = fit.cov_kwds["groups"] if errors == "cluster" else None
    dimensions = [] if groups is None else _split_cluster_dimensions(groups)
    clusters = [str(_find_matching_column(values, model, "clusters")) for values in dimensions]
    weights = model.weights if kind == "WLS" else getattr(model, "var_weights", None)
    text = getattr(model, "formula", None)
    formula = _remove_dropped_terms(parse_formula(text), model) if isinstance(text, str) else _from_column_names(model)
    obstacles = tuple(_generate_statsmodels_obstacles(fit))
    return replace(
        formula,
        command="statsmodels",
        family=_STATSMODELS_FAMILIES.get(kind, kind),
        errors=_COVARIANCE_TYPES.get(errors, errors),
        cluster=next(iter(clusters), None),
        extra_clusters=tuple(clusters[1:]),
        weights=_find_matching_column(weights, model, "weights"),
        counts=_find_matching_column(getattr(model, "freq_weights", None), model, "frequency weights"),
        offset=_read_statsmodels_offset(model),
        refit_obstacles=obstacles,
        reference_fit=None if obstacles else _build_reference(len(model.endog), model.exog_names, fit.params, fit.bse),
    )


def from_pyfixest(fit: Any) -> Formula:
    if hasattr(fit, "options"):  # Later versions group their attributes.
        options, variance = fit.options, fit.variance_covariance.spec
        method, is_split, row_count = fit.model.method, fit.model.sample_split, fit.sample_info.n_rows
        weights, weights_type, offset = options.weights, options.weights_type, options.offset
        errors, clusters = variance.vcov_type_detail, variance.clustervar
        drops_singletons, drops_intercept = options.drop_singletons, options.drop_intercept
    else:
        method, is_split, row_count = fit._method, getattr(fit, "_sample_split_var", None), fit._N_rows
        weights, weights_type, offset = fit._weights_name, fit._weights_type, getattr(fit, "_offset_name", None)
        errors, clusters = fit._vcov_type_detail, fit._clustervar if fit._is_clustered else ()
        drops_singletons, drops_intercept = fit._drop_singletons, fit._drop_intercept
    if is_split:
        raise FormulaError("This model was fitted to one part of its data. Give its formula.")
    formula = parse_formula(_move_first_stage(str(fit._fml)), "fixed effects")
    return replace(
        formula,
        command="pyfixest",
        intercept=formula.intercept and not drops_intercept,
        family=_PYFIXEST_FAMILIES.get(method, method),
        errors=_COVARIANCE_TYPES.get(errors, errors),
        cluster=next(iter(clusters), None),
        extra_clusters=tuple(clusters[1:]),
        weights=None if weights_type == "fweights" else weights,
        counts=weights if weights_type == "fweights" else None,
        offset=parse_formula(f"y ~ offset({offset})").offset if offset else None,
        conventions=Conventions(drops_singletons=bool(drops_singletons)),
        reference_fit=_build_reference(row_count, fit.coef().index, fit.coef(), fit.se()),
    )


def _move_first_stage(text: str) -> str:
    """Rewrite pyfixest's `y ~ x + [d ~ z] | g` as `y ~ x | g | d ~ z`."""
    match = re.search(r"\[([^\[\]~]+~[^\[\]~]+)\]", text)
    return f"{text[: match.start()]}1{text[match.end() :]} | {match[1]}".replace(" + 1 |", " |") if match else text


def _build_reference(row_count: int, names: Iterable[Any], estimates: Any, errors: Any) -> ReferenceFit | None:
    if getattr(estimates, "ndim", 1) > 1:
        return None  # A model with several equations, whose family is refused by name.
    figures = zip(map(str, names), map(float, estimates), map(float, errors), strict=False)
    return ReferenceFit(int(row_count), tuple(figures))


def _generate_statsmodels_obstacles(fit: Any) -> Iterator[str]:
    results_type = type(getattr(fit, "_results", fit)).__name__
    if "Regularized" in results_type or results_type.startswith("L1") or getattr(fit, "regularized", False):
        yield "The model was fitted with fit_regularized, which is not supported."
    if any(getattr(fit, name, None) is not None for name in ("constraints", "results_constrained")):
        yield "The model was fitted with fit_constrained, which is not supported."


def _split_cluster_dimensions(groups: Any) -> list[Any]:
    if isinstance(groups, list | tuple) and all(hasattr(values, "__array__") and values.ndim for values in groups):
        return list(groups)
    return list(groups.__array__().T) if getattr(groups, "ndim", 1) > 1 else [groups]


def _read_statsmodels_offset(model: Any) -> Expression | None:
    """statsmodels stores `exposure` as its logarithm."""
    stored = (getattr(model, name, None) for name in ("offset", "exposure"))
    offsets = [_find_offset_column(values, model) for values in stored if values is not None]
    return join_operands("+", offsets) if offsets else None


def _find_offset_column(values: Any, model: Any) -> Expression:
    for name, column in _list_fitted_columns(model, len(values)):
        if list(column) == list(values):
            return Variable(name)
        with suppress(TypeError, ValueError):
            if all(math.isclose(math.log(x), y, abs_tol=1e-12) for x, y in zip(column, values, strict=True)):
                return make_operation("log", Variable(name))
    raise FormulaError(
        "The offset of this model is not a column of its data or its logarithm. Give its formula as text."
    )


def _remove_dropped_terms(formula: Formula, model: Any) -> Formula:
    """`drop_cols` removes columns from the design matrix, but not from the text of the formula."""
    column_names = [str(name) for name in model.exog_names]
    words = {word for name in column_names for word in re.findall(r"[\w.]+", name)}
    absent = [name for name in formula.variables if name not in words and re.fullmatch(r"[\w.]+", name)]
    return update_formula(formula, drop=absent) if absent else formula


def _from_column_names(model: Any) -> Formula:
    """A model that was given its columns, not a formula."""
    names = [str(name) for name in model.exog_names]
    terms = tuple(make_column_term(name) for name in names if name not in ("const", "Intercept"))
    (response,) = make_column_term(str(model.endog_names))
    return regenerate_text(Formula("", response, terms, intercept=len(terms) < len(names)))


def _find_matching_column(values: Any, model: Any, label: str) -> str | None:
    """statsmodels keeps weights and clusters as values, so find the column that contains them."""
    if values is None or (expected := list(values)) == [1] * len(expected):
        return None
    columns = _list_fitted_columns(model, len(expected))
    for name, column in sorted(columns, key=lambda item: item[0] != getattr(values, "name", None)):
        if list(column) == expected:
            return name
    raise FormulaError(f"The {label} of this model are not a column of its data. Give its formula as text instead.")


def _list_fitted_columns(model: Any, row_count: int) -> list[tuple[str, Any]]:
    frame: Any = getattr(model.data, "frame", None)
    if not hasattr(frame, "loc"):
        return []
    used_rows = frame if len(frame) == row_count else frame.loc[model.data.row_labels]
    return [(str(name), used_rows[name]) for name in used_rows.columns]
