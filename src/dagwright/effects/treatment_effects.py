"""Stata's `teffects`, as a call of `estimate` with the command's covariates as the adjustment set."""

from typing import Any

from dagwright.diagram.edges import make_edge
from dagwright.diagram.model import Diagram
from dagwright.effects.estimate import estimate
from dagwright.errors import DataError, NotSupportedError
from dagwright.formula.tree import Formula, Term
from dagwright.formula.write import make_column_term, normalize_terms, regenerate_text
from dagwright.models.inference.wald import Estimate
from dagwright.models.preparation.tables import describe_steps
from dagwright.models.regression.result import Estimates, Regression
from dagwright.models.regression.sample import open_formula_table
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table
from dagwright.tables.columns import Level

_OPTIONS_BY_ESTIMATOR: dict[str, dict[str, Any]] = {
    "ra": {"method": "regression"},
    "ipw": {"method": "ipw"},
    "aipw": {"method": "aipw"},
    "ipwra": {"method": "ipwra"},
    "psmatch": {"method": "matching", "match_on": "propensity"},
    "nnmatch": {"method": "matching", "match_on": "covariates"},
}


def fit_treatment_effects(table: Table, formula: Formula, event: Level | None) -> Regression:
    """Return the effect of each level of the treatment against its lowest."""
    estimator, treatment, outcome = formula.command.removeprefix("teffects "), str(formula.treatment), formula.response
    if formula.extra_clusters or formula.errors not in (None, "robust") or formula.family not in (None, "linear"):
        raise NotSupportedError(
            "teffects is fitted with a linear outcome model, and robust or one-way clustered errors."
        )
    covariates = [name for name in formula.variables if name != treatment]
    edges = [(treatment, outcome.label), *((name, head) for name in covariates for head in (treatment, outcome.label))]
    diagram = Diagram({}, {make_edge(tail, "->", head): {} for tail, head in edges})
    table, _ = open_formula_table(table, [formula], event)
    treatment_column = table.load_dataset([treatment], categorical=[treatment], counts=formula.counts).columns[
        treatment
    ]
    if treatment_column.kind != "binary":
        raise DataError(f"teffects is fitted for a treatment with two values. For more, use estimate on {treatment}.")
    effect = estimate(
        diagram,
        table,
        treatment,
        outcome.label,
        controls=covariates,
        contrast=treatment_column.levels,
        target="treated" if formula.target == "att" else "all",
        flexible=False,
        missing_data="complete-case",
        event=event,
        counts=formula.counts,
        weights=formula.weights,
        cluster=formula.cluster or False,
        **_OPTIONS_BY_ESTIMATOR[estimator],
        **_build_model_options(estimator, formula),
    )
    correction = " Matches are corrected for bias by a regression, which Stata does only on request."
    note = (
        f"Fitted by estimate with {format_option('method', effect.method)}, whose standard errors have "
        f"small-sample corrections that Stata's lack.{correction * (effect.method == 'matching')}"
    )
    summary = Estimate(estimate=effect.estimate, se=effect.se, interval=effect.interval, p=effect.p)
    return Regression(
        formula=formula.text,
        family=formula.command,
        errors="clustered" if effect.clusters else "robust",
        n=effect.n,
        clusters=effect.clusters,
        coefficients=Estimates(_title=formula.target.upper(), _by_term={treatment: summary}),
        ancillary=Estimates(_title="", _by_term={}),
        columns=tuple(sorted(effect.columns, key=lambda column: column.name != outcome.label)),
        notes=(note, *describe_steps(formula), *effect.notes),
    )


def _build_model_options(estimator: str, formula: Formula) -> dict[str, Any]:
    """Stata fits the outcome separately in each arm, which is the model with every interaction."""
    treatment = make_column_term(str(formula.treatment))
    terms: list[Term] = [term for term in formula.terms if term != treatment]
    outcome_terms = normalize_terms([treatment, *terms, *(treatment + term for term in terms)])
    options: dict[str, Any] = {}
    if estimator != "ipw":
        options["outcome_model"] = regenerate_text(Formula("", formula.response, outcome_terms))
        options["family"] = "linear"
    if estimator in ("ipw", "aipw", "ipwra", "psmatch"):
        options["exposure_model"] = regenerate_text(Formula("", treatment[0], tuple(terms)))
    return options
