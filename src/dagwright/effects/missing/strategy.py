"""Choose between complete cases, weighting and imputation: by the diagram or, where it is silent, by the data."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from dagwright.diagram.model import Diagram
from dagwright.effects.missing.imputation import MIN_OBSERVED_COUNT, ImputingQuery, load_imputable_rows
from dagwright.effects.missing.interface import MAX_UNIMPUTED_FRACTION, Analysis
from dagwright.effects.missing.pooling import analyze_imputations, get_main_estimate, omit_bootstrap, pool_analyses
from dagwright.effects.missing.queries import (
    RestrictedQuery,
    RowRequest,
    find_row_request,
    list_node_columns,
    restrict_query,
)
from dagwright.effects.missing.shifting import ShiftedAnalysis
from dagwright.effects.missing.weighting import WeightFactor, WeightingQuery
from dagwright.effects.results.missing_data import MissingData
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import (
    DagwrightError,
    DataError,
    NoOverlapError,
    NotIdentifiedError,
    NotSupportedError,
    format_list,
)
from dagwright.models.imputation.sampler import flag_incomplete_rows
from dagwright.models.selection.reuse import reuse_selections
from dagwright.reasoning.graph.query import validate_query
from dagwright.reasoning.missingness.graph import Indicators, MissingnessGraph, find_indicators, remove_indicators
from dagwright.reasoning.missingness.recoverability import Recoverability, Recovery, assess_recoverability
from dagwright.spelling import format_option
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Block


def analyze_by_diagram(analysis: Analysis, query: EffectQuery) -> Any:
    query, indicators = _resolve_indicators(query)
    method = query.options.missing_data
    if method in ("auto", "weight") and (censored_query := _find_censored_query(analysis, query, indicators)):
        return analyze_by_default(analysis, censored_query)
    plain_query = replace(query, diagram=remove_indicators(query.diagram, indicators))
    if not (verdict := assess_query(analysis, query, indicators)):
        return _analyze_without_mechanism(analysis, plain_query)
    recovery = _choose_recovery(analysis, plain_query, verdict)

    def get_columns(nodes: Iterable[str]) -> tuple[str, ...]:
        return tuple(column for node in nodes for name in indicators[node] for column in query.resolve_columns(name))

    restricted = restrict_query(replace(query, diagram=recovery.diagram), get_columns(recovery.restriction))
    summary = MissingData(method=recovery.method, reason=verdict.reasons[recovery.method], missing={})
    if recovery.method == "complete-case":
        result = analyze_by_default(analysis, restricted)
        if result.missing_data:  # Covariates with no mechanism were imputed, within the rows that remain.
            return replace(result, notes=(summary.reason, *result.notes))
        return replace(result, missing_data=replace(summary, missing=count_missing_values(result.columns)))
    complete = _try_analysis(analysis, omit_bootstrap(plain_query))
    if recovery.method == "impute":
        return _impute(analysis, restricted, summary, complete, indicators, recovery.auxiliary)
    factors = [
        WeightFactor(get_columns([step.indicator]), query.get_columns(step.predictors), get_columns(step.given))
        for step in recovery.steps
    ]
    return _weight_complete_cases(analysis, restricted, summary, complete, factors)


def analyze_by_default(analysis: Analysis, query: EffectQuery, attempt: Any = None) -> Any:
    """Impute if missing covariates cost too many rows. `attempt` is the result, or the error, of `analysis`."""
    attempt = _try_analysis(analysis, query) if attempt is None else attempt
    with_imputation = False
    if query.options.missing_data == "auto" and _has_default_models(query):
        with suppress(DagwrightError):
            with_imputation = _compute_covariate_loss(analysis, query) > MAX_UNIMPUTED_FRACTION
    if with_imputation:
        return _impute(analysis, query, _summarize_assumption("impute"), attempt)
    if isinstance(attempt, Exception):
        raise attempt
    return attempt


def assess_query(analysis: Analysis, query: EffectQuery, indicators: Indicators) -> Recoverability | None:
    def find_variables(diagram: Diagram) -> Sequence[str] | None:
        with suppress(DagwrightError):
            request = find_row_request(analysis, replace(query, diagram=diagram))
            return query.get_nodes(list_node_columns(query, request.names))
        return None

    if not indicators:
        return None
    graph_query = validate_query(query.diagram, query.exposure_nodes, query.outcome_node, query.held_nodes)
    unavailable = query.find_unavailable_nodes(query.diagram.nodes)
    return assess_recoverability(query.diagram, graph_query, indicators, find_variables, unavailable)


def count_missing_values(columns: Iterable[Column]) -> dict[str, int]:
    return {column.name: column.missing for column in columns if column.missing}


def add_complete_cases(summary: MissingData, complete: Any) -> MissingData:
    if isinstance(complete, Exception):
        return summary
    return replace(summary, complete_cases=get_main_estimate(complete), complete_n=complete.n)


def _resolve_indicators(query: EffectQuery) -> tuple[EffectQuery, Indicators]:
    """Return the indicators of columns that have missing values, in a diagram without the others.

    If no outcome is missing, the rows without one have been removed, so its indicator is a selected node.
    """
    diagram, indicators = query.diagram, find_indicators(query.diagram, strict=True)
    columns = {node: [c for name in names for c in query.resolve_columns(name)] for node, names in indicators.items()}
    available = filter(query.table.find_column, (name for names in columns.values() for name in names))
    incomplete = query.table.find_incomplete_columns(available)
    active = {node: indicators[node] for node in indicators if incomplete.intersection(columns[node])}
    selected = {*diagram.selected, *(node for node in indicators if query.outcome in columns[node])} - active.keys()
    attributes = {node: dict(values) for node, values in diagram.with_role("selected", selected).attributes.items()}
    for node in indicators:
        if indicators.keys() >= {*diagram.children(node)}:
            # A selected node whose column varies would be read as a second indicator of the outcome.
            attributes[node]["columns"] = "`missingness indicator " + str(diagram.nodes.index(node)) + "`"
    diagram = remove_indicators(Diagram(attributes, diagram.links, diagram.source), indicators.keys() - active.keys())
    return replace(query, diagram=diagram), active


def _find_censored_query(analysis: Analysis, query: EffectQuery, indicators: Indicators) -> EffectQuery | None:
    """Return a query that leaves the outcome's indicator to the estimator, if it can use that and needs no other."""
    own = [
        node
        for node, names in indicators.items()
        if names[1:] == () and query.outcome in query.resolve_columns(names[0])
    ]
    if len(own) != 1:
        return None
    others = indicators.keys() - own
    censored_query = replace(query, diagram=remove_indicators(query.diagram, others))
    try:
        request = find_row_request(analysis, censored_query)
    except (NotIdentifiedError, NotSupportedError):
        return None
    incomplete = {column for node in others for name in indicators[node] for column in query.resolve_columns(name)}
    is_applicable = request.censored or query.options.missing_data == "auto"
    return censored_query if is_applicable and incomplete.isdisjoint(request.names) else None


def _choose_recovery(analysis: Analysis, query: EffectQuery, verdict: Recoverability) -> Recovery:
    method, recoveries = query.options.missing_data, verdict._recoveries
    if method == "auto" and verdict.method is None:
        error_type = NotIdentifiedError if verdict.supported else NotSupportedError
        raise error_type(" ".join([verdict.explanation, *verdict.reasons.values()]))
    if method == "auto":
        preferred, imputation = recoveries[str(verdict.method)], recoveries.get("impute")
        is_optional = preferred.method == "complete-case" and imputation and _has_default_models(query)
        if is_optional and imputation and imputation.is_population_wide >= preferred.is_population_wide:
            loss = _compute_covariate_loss(analysis, replace(query, diagram=imputation.diagram))
            return imputation if loss > MAX_UNIMPUTED_FRACTION else preferred
        return preferred
    if method not in recoveries:
        valid = format_list((format_option("missing_data", each) for each in verdict.methods), "or")
        remedy = f"Use {valid}." if valid else verdict.explanation
        raise NotIdentifiedError(
            f"{verdict.reasons[method]} {remedy} To assume another mechanism, redraw or remove the observes nodes."
        )
    return recoveries[method]


def _analyze_without_mechanism(analysis: Analysis, query: EffectQuery) -> Any:
    if (method := query.options.missing_data) in ("auto", "complete-case"):
        return analyze_by_default(analysis, query)
    request = find_row_request(analysis, query)
    names = list_node_columns(query, request.names)
    rows = load_imputable_rows(RestrictedQuery.from_query(query), request)
    if not rows.map_reduce(partial(_count_incomplete_rows, names, ()))[0]:
        return analysis(query)
    complete = _try_analysis(analysis, omit_bootstrap(query))
    if method == "impute":
        return _impute(analysis, query, _summarize_assumption(method), complete)
    incomplete = [name for name in names if rows.columns[name].missing and name not in request.censored]
    auxiliary = _find_auxiliary_columns(query, request, incomplete, {}, ())
    candidates = [name for name in (*request.names, *auxiliary) if name not in (*incomplete, *request.censored)]
    predictors = [name for name in candidates if name not in query.table.find_incomplete_columns(auxiliary)]
    factors = [WeightFactor(tuple(incomplete), tuple(predictors))]
    return _weight_complete_cases(analysis, query, _summarize_assumption(method), complete, factors)


def _summarize_assumption(method: str) -> MissingData:
    given = "the observed values" if method == "impute" else "the complete columns"
    reason = f"The diagram draws no mechanism, so they are assumed to be missing at random, given {given}."
    return MissingData(method=method, reason=reason, missing={})


def _impute(
    analysis: Analysis,
    source: EffectQuery,
    summary: MissingData,
    complete: Any,
    indicators: Indicators | None = None,
    required_nodes: Sequence[str] = (),
) -> Any:
    request = find_row_request(analysis, source)
    incomplete = source.table.find_incomplete_columns(list_node_columns(source, request.names))
    optional = _find_auxiliary_columns(source, request, incomplete, indicators or {}, required_nodes)
    query = ImputingQuery.from_query(source, auxiliary=source.get_columns(required_nodes), optional_auxiliary=optional)
    with reuse_selections(query.cache.selections):
        result = analysis(query)
    imputations = query.cache.latest
    assert imputations is not None
    columns, used = imputations.rows.columns, {column.name for column in result.columns}
    drawn = {name for names in (indicators or {}).values() for each in names for name in query.resolve_columns(each)}
    if omitted := sorted((drawn & incomplete) - {*imputations.missing_indices, *query.required}):
        raise NotSupportedError(
            f"{format_list(omitted)} cannot be imputed, as a category with so many levels or an outcome with a "
            f"follow-up time. Use {format_option('missing_data', 'weight')}."
        )
    others = [replace(query, imputation_index=index) for index in range(1, len(imputations.draws))]
    missing = {name: len(indices) for name, indices in imputations.missing_indices.items() if name in used}
    if indicators and (assumed := [name for name in missing if name not in drawn]):
        reason = f"{summary.reason} No mechanism is drawn for {format_list(assumed)}, so the same is assumed there."
        summary = replace(summary, reason=reason)
    summary = replace(
        add_complete_cases(summary, complete),
        missing=missing,
        auxiliary=tuple(name for name in dict.fromkeys((*query.auxiliary, *optional)) if name in columns.keys() - used),
        _shifted_analysis=ShiftedAnalysis(analysis, query, [name for name in missing if name not in request.censored]),
    )
    return pool_analyses(analyze_imputations(analysis, others, query.cache.selections, result), summary)


def _weight_complete_cases(
    analysis: Analysis, query: EffectQuery, summary: MissingData, complete: Any, factors: Sequence[WeightFactor]
) -> Any:
    used = find_row_request(analysis, query).names
    result = analysis(WeightingQuery.from_query(query, factors=factors))
    predictors = dict.fromkeys(name for factor in factors for name in factor.predictors if name not in used)
    summary = replace(summary, missing=count_missing_values(result.columns), auxiliary=tuple(predictors))
    return replace(result, missing_data=add_complete_cases(summary, complete))


def _find_auxiliary_columns(
    query: EffectQuery, request: RowRequest, incomplete: Iterable[str], indicators: Indicators, required: Sequence[str]
) -> tuple[str, ...]:
    diagram = query.diagram
    drawn = {**find_indicators(diagram), **indicators}
    unavailable = [*query.find_unavailable_nodes(diagram.nodes), *diagram.find_censoring_nodes(query.outcome_node)]
    missingness = MissingnessGraph.from_diagram(diagram, drawn, unavailable)
    variables = diagram.to_bitset(query.get_nodes(list_node_columns(query, request.names)))
    imputed = diagram.to_bitset(query.get_nodes(incomplete))
    nodes = missingness.extend_auxiliaries(variables, imputed, diagram.to_bitset(required))
    return query.get_columns(diagram.graph.to_names(nodes))


def _has_default_models(query: EffectQuery) -> bool:
    return not (query.options.formulas or query.options.has_learner)


def _try_analysis(analysis: Analysis, query: EffectQuery) -> Any:
    try:
        return analysis(query)
    except (DataError, NoOverlapError) as error:
        return error


def _compute_covariate_loss(analysis: Analysis, query: EffectQuery) -> float:
    """Return the fraction of the observations with an exposure and an outcome that lack another imputable value."""
    request, endpoints = find_row_request(analysis, query), (*query.exposures, query.outcome)
    rows = load_imputable_rows(RestrictedQuery.from_query(query), request)
    covariates = [name for name in list_node_columns(query, request.names) if name not in endpoints]
    if any(0 < column.missing > rows.n - MIN_OBSERVED_COUNT for column in rows.columns.values()):
        return 0.0
    incomplete_count, total_count = rows.map_reduce(partial(_count_incomplete_rows, covariates, endpoints), 2**16)
    return incomplete_count / max(total_count, 1)


def _count_incomplete_rows(names: Sequence[str], given: Sequence[str], block: Block) -> tuple[float, float]:
    """Among the observations that have all of `given`, count those that lack one of `names`, and all."""
    counts = ~flag_incomplete_rows(block, given) * (1.0 if block.counts is None else block.counts)
    return float(counts @ flag_incomplete_rows(block, names)), float(counts.sum())
