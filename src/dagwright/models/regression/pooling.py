"""Pool a regression over the imputations that another program made."""

from collections.abc import Callable
from dataclasses import replace

from dagwright.errors import DataError
from dagwright.models.inference.pooling import pool_results
from dagwright.models.regression.result import Regression
from dagwright.tables.backends.imputed import split_imputations
from dagwright.tables.backends.table import Table
from dagwright.tables.imputation_layout import ImputationLayout


def fit_imputations(fit_table: Callable[[Table], Regression], table: Table, layout: ImputationLayout) -> Regression:
    if (tables := split_imputations(table, layout)) is None:
        return fit_table(table)
    first, *others = fits = tuple(map(fit_table, tables.imputations))
    if any(fit.family != first.family or list(fit.coefficients) != list(first.coefficients) for fit in others):
        raise DataError(
            "The imputations give models with different terms, so they cannot be pooled. Merge rare levels."
        )
    note = f"Pooled over {len(fits)} imputations from {tables.program}, by Rubin's rules."
    return replace(pool_results(fits), notes=(note, *first.notes), _imputations=fits)
