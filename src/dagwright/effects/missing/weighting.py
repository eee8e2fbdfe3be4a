"""Weight each complete row by the inverse of its probability of being complete (Seaman and White 2013)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dagwright.effects.missing.queries import RestrictedQuery, RowRequest
from dagwright.effects.nuisance.censoring import fit_observation_model
from dagwright.errors import DataError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.imputation.sampler import flag_incomplete_rows
from dagwright.tables.dataset import Array, Dataset, InMemoryDataset


class WeightFactor(NamedTuple):
    """The probability that `columns` are observed, given `predictors`, among rows where `given` are observed."""

    columns: tuple[str, ...]
    predictors: tuple[str, ...]
    given: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class WeightingQuery(RestrictedQuery):
    factors: Sequence[WeightFactor]

    def load_rows(self, names: Sequence[str], **coding: Any) -> Dataset:
        incomplete = [name for factor in self.factors for name in factor.columns]
        predictors = [name for factor in self.factors for name in factor.predictors]
        rows = self.load_incomplete_rows(RowRequest(names, coding), incomplete, [*incomplete, *predictors])
        rows = rows.load_into_memory("Weighting for missing values")
        complete = _select_observed_rows(rows, incomplete)
        weights = np.ones(complete.size) if complete.block.weights is None else complete.block.weights
        for factor in self.factors:
            weights = weights / self._predict_probabilities(rows, factor, complete)
        block = replace(complete.block, weights=weights)
        return replace(complete, block=block, weighted=True, dropped=rows.dropped + rows.n - complete.n)

    def _predict_probabilities(self, rows: InMemoryDataset, factor: WeightFactor, complete: InMemoryDataset) -> Array:
        rows = _select_observed_rows(rows, factor.given)
        if (observed_count := _select_observed_rows(rows, factor.columns).n) == rows.n:
            return np.ones(complete.size)
        model = fit_observation_model(
            rows,
            partial(_classify_observed, factor.columns),
            observed_count,
            format_list(factor.columns),
            factor.predictors,
            flexible=self.options.flexible,
        )
        return model.predict_mean(BlockContext(complete.block)).value.clip(1e-12)


def _classify_observed(names: Sequence[str], context: BlockContext) -> Array:
    return np.asarray(~flag_incomplete_rows(context.block, names), np.intp)


def _select_observed_rows(rows: InMemoryDataset, names: Sequence[str]) -> InMemoryDataset:
    block = rows.block.take(np.flatnonzero(~flag_incomplete_rows(rows.block, names)))
    if not block.size:
        raise DataError(f"No row has all of {format_list(dict.fromkeys(names))}, so there is none to weight.")
    return replace(
        rows, block=block, size=block.size, n=block.size if block.counts is None else int(block.counts.sum())
    )
