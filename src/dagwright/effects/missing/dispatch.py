"""The entry point of every analysis of an effect. Complete data import no imputation code."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.effects.missing.interface import MAX_UNIMPUTED_FRACTION, Analysis
from dagwright.effects.specification.options import Options
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import DataError, NoOverlapError
from dagwright.tables.imputation_layout import find_imputation_layout
from dagwright.tables.io.read import read_data

AnalysisResult = TypeVar("AnalysisResult")


def run_analysis(
    analysis: Callable[[EffectQuery], AnalysisResult],
    diagram: Diagram,
    data: Any,
    exposure: Names | None,
    outcome: Names | None,
    holding: Mapping[str, Any] | Names | None,
    options: Options,
    **query_keywords: Any,
) -> AnalysisResult:
    """Run `analysis` on complete cases, on weighted ones, or on each of several imputations."""
    table = read_data(data, expected=require_diagram(diagram).column_names)
    arguments: dict[str, Any] = {"exposure": exposure, "outcome": outcome, "options": options}
    build_query: Callable[[Any], EffectQuery]
    if options.unit is None and options.period is None:
        build_query = partial(EffectQuery.from_arguments, diagram, holding=holding, **arguments, **query_keywords)
    else:
        build_query = partial(EffectQuery.from_long_format, diagram, **arguments)
    result: Any = None
    if layout := find_imputation_layout(table.headers):
        from dagwright.effects.missing.external import analyze_imputed_table

        result = analyze_imputed_table(analysis, build_query, table, layout)
    if result is None:
        result = _analyze_query(analysis, build_query(table))
    return result  # type: ignore[no-any-return]


def _analyze_query(analysis: Analysis, query: EffectQuery) -> Any:
    method, attributes = query.options.missing_data, query.diagram.attributes.values()
    if query.waves:
        from dagwright.effects.estimators.longitudinal.steps import has_incomplete_follow_up

        if has_incomplete_follow_up(query):
            reason = "does not apply to long format with dropout, which the estimator treats as censoring"
            query.options.reject_options(*["missing_data"] * (method != "complete-case"), reason=reason)
            return analysis(query)
    if method in ("impute", "weight") or any("observes" in values for values in attributes):
        from dagwright.effects.missing.strategy import analyze_by_diagram

        return analyze_by_diagram(analysis, query)
    if method == "complete-case":
        return analysis(query)
    try:
        attempt = analysis(query)
        if sum(column.missing for column in attempt.columns) <= MAX_UNIMPUTED_FRACTION * attempt.n:
            return attempt
    except (DataError, NoOverlapError) as error:  # The complete cases may fail where all rows would not.
        attempt = error
    from dagwright.effects.missing.strategy import analyze_by_default

    return analyze_by_default(analysis, query, attempt)
