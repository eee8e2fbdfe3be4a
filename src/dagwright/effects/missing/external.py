"""Analyse data that another program has imputed."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dagwright.effects.missing.interface import Analysis
from dagwright.effects.missing.pooling import analyze_imputations, omit_bootstrap, pool_analyses
from dagwright.effects.missing.strategy import (
    add_complete_cases,
    analyze_by_diagram,
    assess_query,
    count_missing_values,
)
from dagwright.effects.results.missing_data import MissingData
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import DagwrightError, DataError, NotIdentifiedError, NotSupportedError
from dagwright.models.selection.reuse import reuse_selections
from dagwright.reasoning.missingness.graph import find_indicators, remove_indicators
from dagwright.spelling import format_option
from dagwright.tables.backends.imputed import split_imputations
from dagwright.tables.backends.table import Table
from dagwright.tables.imputation_layout import ImputationLayout


def analyze_imputed_table(
    analysis: Analysis, build_query: Callable[[Table], EffectQuery], table: Table, layout: ImputationLayout
) -> Any:
    """Return the pooled result, or None if `table` holds a single copy of the data."""
    if (tables := split_imputations(table, layout)) is None:
        return None
    first, *others = queries = list(map(build_query, tables.imputations))
    original = build_query(tables.original) if tables.original else None
    if (method := first.options.missing_data) in ("complete-case", "weight"):
        if original is None:
            raise DataError(
                f"{format_option('missing_data', method)} needs the original data, and this table holds only their "
                f"imputations ({layout.number_column}). Omit that option to pool those."
            )
        return analyze_by_diagram(analysis, original)
    indicators = find_indicators(first.diagram, strict=True)
    reason = "The result rests on the assumptions of that imputation."
    with suppress(NotIdentifiedError, NotSupportedError):
        if (verdict := assess_query(analysis, first, indicators)) and "impute" not in verdict.methods:
            reason += f" It must allow for the diagram's mechanism. {verdict.reasons['impute']}"
    diagram = remove_indicators(first.diagram, indicators)
    first, *others = (replace(query, diagram=diagram) for query in queries)
    selections: dict[Hashable, Any] = {}
    with reuse_selections(selections):
        result = analysis(first)
    results = analyze_imputations(analysis, [query.assume_independent_rows() for query in others], selections, result)
    summary = MissingData(method="impute", reason=reason, missing={}, program=tables.program)
    if original:
        with suppress(DagwrightError):
            complete = analysis(omit_bootstrap(replace(original, diagram=diagram)))
            summary = add_complete_cases(replace(summary, missing=count_missing_values(complete.columns)), complete)
    return pool_analyses(results, summary)
