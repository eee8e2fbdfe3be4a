"""Matched sets, by conditional logistic regression (Breslow and Day 1980)."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, product

import numpy as np

from dagwright.effects.estimators.case_control import (
    add_group_effects,
    identify_conditional_odds_ratio,
    validate_case_control_options,
)
from dagwright.effects.estimators.contrasts import ContrastIndex
from dagwright.effects.estimators.plan import EstimationPlan, EstimatorOutput
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, DataError, NotIdentifiedError, format_list
from dagwright.formula.tree import Formula, Term
from dagwright.formula.write import make_column_term, make_spline_factor, normalize_terms
from dagwright.models.design.block_context import BlockContext
from dagwright.models.fitting.glm import PerfectPredictionError
from dagwright.models.inference.sampling_design import JointEstimate
from dagwright.models.inference.stacked_equations import WeightedAverage, evaluate_with_jacobian, linearise_averages
from dagwright.models.regression.notes import generate_fit_notes
from dagwright.models.regression.regress import fit_formula
from dagwright.models.regression.variance import RegressionVariance
from dagwright.spelling import format_option
from dagwright.tables.dataset import Dataset

_SPLINE_DF = 3


def build_matched_plan(query: EffectQuery) -> EstimationPlan:
    options, set_name = query.options, str(query.options.matched)
    if options.scale != "odds-ratio":
        raise NotIdentifiedError(
            f"Matched sets give only the conditional odds ratio. Use {format_option('scale', 'odds-ratio')}."
            f" For risks in a matched cohort, use {format_option('cluster', set_name)} instead."
        )
    validate_case_control_options(options)
    options.reject_options("bootstrap", reason="would resample rows, and so break up the matched sets")
    if options.survey and not query.sampling.cluster:
        raise DagwrightError(
            f"A survey design needs {format_option('cluster')}: the PSUs, which hold the matched sets."
        )
    if set_name in (*query.exposures, *query.holding, query.outcome, options.by):
        raise DagwrightError(f"{format_option('matched')} needs the column that identifies the sets, not {set_name}.")
    query = query.assume_independent_rows()
    matched_nodes = _find_matched_nodes(query, set_name)
    latent = [node for node in query.diagram.latent if node not in matched_nodes]
    query = replace(query, diagram=query.diagram.with_role("latent", latent))
    summary, columns = identify_conditional_odds_ratio(query, matched_nodes)
    summary = replace(
        summary,
        reasons={**summary.reasons, **dict.fromkeys(matched_nodes, "it is fixed within each matched set")},
        population=(
            "The odds ratio is conditional on the matched set and the covariates, and assumed constant across them. "
            "Risks are not estimated."
        ),
    )
    columns = tuple(name for name in columns if name != set_name)
    rows, spec = replace(query, is_conditional=True).load_data(columns, identifiers=[set_name])
    rows = rows.load_into_memory("A conditional logit")
    estimator = partial(add_group_effects, _run_conditional_logit)
    return EstimationPlan(query=query, identification=summary, rows=rows, spec=spec, estimator=estimator)


def _find_matched_nodes(query: EffectQuery, set_name: str) -> list[str]:
    """Return the nodes that are constant within sets, by declaration or in the data."""
    diagram, table = query.diagram, query.table
    table.get_column_index(set_name)

    def is_constant(name: str) -> bool:
        if table.find_column(name) in (None, table.find_column(set_name)):
            return bool(table.find_column(name))
        with suppress(DataError):  # An unreadable column must not stop an analysis that does not use it.
            rows = table.load_dataset([set_name, name], categorical=[set_name], identifiers=[set_name, name])
            sets, values = map(rows.load_into_memory("A conditional logit").block.values.get, (set_name, name))
            set_values = np.zeros(len(rows.columns[set_name].levels))
            set_values[sets] = values
            return bool(rows.n > len(set_values) and np.ptp(set_values) and (set_values[sets] == values).all())
        return False

    excluded = {*query.exposure_nodes, *query.held_nodes, query.outcome_node, *diagram.selected}
    return [
        node
        for node in diagram.nodes
        if node not in excluded
        if diagram.get_declared_column(node, "constant_within") == set_name
        or query.get_columns([node]) == (set_name,)
        or (node not in diagram.latent and all(map(is_constant, query.get_columns([node]))))
    ]


def _run_conditional_logit(rows: Dataset, spec: EstimationSpec) -> EstimatorOutput:
    estimand, names = spec.estimand, format_list(spec.estimand.intervened_columns)
    try:
        variance, description = _fit_outcome_model(rows, spec)
    except PerfectPredictionError:
        raise DataError(
            f"Within the sets of {spec.options.matched}, the model predicts {spec.outcome.name} perfectly in part "
            "of the data (quasi-complete separation), so an odds ratio is zero or infinite. Merge rare levels."
        ) from None
    fit, index = variance.fit, ContrastIndex(spec, is_link_scale=True)

    def generate_log_odds(context: BlockContext) -> Iterator[WeightedAverage]:
        log_odds = [
            fit.predict_outcomes(context, intervention)[0]
            if estimand.contrast_pairs
            else fit._multiply_parameters(
                context,
                fit.design.build_derivative_matrix(context.apply_intervention(intervention), estimand.exposures[0]),
            )
            for intervention in estimand.interventions
        ]
        yield from map(WeightedAverage, log_odds)
        for level in range(len(index.group_levels)):
            in_group = (context[str(estimand.group)] == level).astype(float)
            yield from (WeightedAverage(values * in_group, in_group) for values in log_odds)

    averages = linearise_averages(rows, generate_log_odds, [fit])
    values, jacobian = evaluate_with_jacobian(averages.values, index.derive_quantities)
    gradients = averages.gradients[0] @ jacobian.T
    effect_gradients = gradients[:, len(estimand.arms) :][:, : index.contrast_count * (len(index.group_levels) + 1)]
    if fit.solver.flag_non_estimable(effect_gradients).any():
        raise DataError(
            f"{names} is fixed within the sets of {spec.options.matched}, given the covariates"
            f"{f' and in each group of {estimand.group}' * bool(estimand.group)}, so it has no odds ratio."
        )
    covariance = variance.compute_covariance(gradients)
    joint = JointEstimate(
        sampling=spec.sampling,
        values=values,
        covariance=covariance,
        df=np.full(len(values), min(variance.df, variance.cluster_count - 1) if rows.clusters else math.inf),
        is_unreplicated=np.zeros(len(values), bool),
        uncorrected_term_variances=covariance.diagonal()[None],
    )
    sets = f"{variance.formula.strata[0]} gives {len(rows.columns[variance.formula.strata[0]].levels):,} matched sets."
    notes = (f"{sets} The unadjusted odds ratio ignores them.", *generate_fit_notes(variance))
    output = index.build_output(None, joint, "conditional logit", notes, models={spec.outcome.name: description})
    return replace(output, means=())


def _fit_outcome_model(rows: Dataset, spec: EstimationSpec) -> tuple[RegressionVariance, str]:
    """By default a continuous covariate gets a spline if that lowers the BIC, by the Wald approximation."""
    estimand, options, sampling = spec.estimand, spec.options, spec.sampling

    def fit_terms(terms: Iterable[Term]) -> RegressionVariance:
        formula = Formula(
            "",
            make_column_term(spec.outcome.name)[0],
            normalize_terms(terms),
            family="clogit",
            errors="robust" if rows.clusters or rows.weighted else "model",
            cluster=sampling.cluster,
            extra_clusters=tuple(filter(None, [sampling.second_cluster])),
            strata=(str(options.matched),),
        )
        return fit_formula(rows, formula)

    if isinstance(model := options.outcome_model, Formula):
        absorbed = (make_column_term(name, True) for names in model.fixed_effects for name in names)
        if any(len(names) > 1 for names in model.fixed_effects):
            raise DagwrightError("With matched sets, write crossed fixed effects as an interaction.")
        if not set(estimand.intervened_columns) <= set(model.variables):
            raise DagwrightError(f"{format_option('outcome_model')} must include {format_list(estimand.exposures)}.")
        return fit_terms([*model.terms, *absorbed]), f"conditional logit, {model.text}"
    pairs = [
        *combinations(estimand.intervened_columns, 2),
        *product(estimand.exposures, filter(None, [estimand.group])),
    ]
    exposure_terms = [*map(make_column_term, estimand.intervened_columns)]
    exposure_terms += [make_column_term(first) + make_column_term(second) for first, second in pairs]
    terms = {name: make_column_term(name) for name in spec.controls}
    variance, splines = fit_terms([*terms.values(), *exposure_terms]), list[str]()
    for name in sorted(name for name in terms if options.flexible and spec.columns[name].kind == "number"):
        candidate_terms = terms | {name: (make_spline_factor(name, _SPLINE_DF),)}
        with suppress(DataError):
            candidate = fit_terms([*candidate_terms.values(), *exposure_terms])
            if _improves_bic(candidate, name):
                variance, terms, splines = candidate, candidate_terms, [*splines, name]
    return variance, f"conditional logit, main effects{f' and a spline in {format_list(splines)}' * bool(splines)}"


def _improves_bic(variance: RegressionVariance, name: str) -> bool:
    fit = variance.fit
    indices = [
        index
        for index in np.flatnonzero(fit.solver.free_mask[: fit.design.dense_column_count]).tolist()
        if fit.design.get_parameter_variables(index) == (name,) and not fit.design.is_main_effect(index)
    ]
    if not indices:
        return False
    covariance, values = variance.compute_covariance(np.eye(len(fit.parameters))[:, indices]), fit.parameters[indices]
    return bool(values @ np.linalg.lstsq(covariance, values)[0] > len(indices) * math.log(variance.cluster_count))
