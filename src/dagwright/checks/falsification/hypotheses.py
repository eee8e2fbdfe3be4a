"""Independence hypotheses in terms of columns, and aggregations that share passes over the rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dagwright.checks.falsification.result import DependenceShape
from dagwright.effects.specification.outcome import flag_observed_values
from dagwright.models.design.block_context import BlockContext
from dagwright.tables.dataset import Block, Dataset

MAX_SUMMARY_ELEMENTS = 3_000_000
"""The maximum number of elements that one pass accumulates."""
MAX_CLUSTER_GROUPS = 8_192
"""More clusters are merged into this many groups, which are as independent as the clusters are."""
_BLOCK_ROW_COUNT = 8_192
_MAX_CACHE_BYTES = 40_000_000

_Item = TypeVar("_Item")
ColumnNames = tuple[str, ...]


class Hypothesis(NamedTuple):
    x: ColumnNames
    y: ColumnNames
    given: ColumnNames
    missing_columns: ColumnNames
    """Those of its columns that have missing values."""

    @property
    def column_names(self) -> ColumnNames:
        return self.x + self.y + self.given


@dataclass(frozen=True)
class TestResult:
    """The fields are those of `ImplicationTest`."""

    p: float | None = None
    effect: float | None = None
    signed: bool = False
    shape: DependenceShape | None = None
    columns: tuple[str, str] | None = None
    statistic: float | None = None
    df: float | None = None
    reason: str | None = None
    simplified: bool = False


NO_VARIATION = TestResult(reason="the two never both vary within strata of the conditioning set")
TOO_FEW_ROWS = TestResult(reason="there are too few rows for the conditioning set")


class Aggregation(NamedTuple):
    """A summary of `element_count` numbers over the rows that are complete in `missing_columns`."""

    missing_columns: ColumnNames
    map_block: Callable[[BlockContext], Any]
    element_count: int = 1


def run_aggregations(rows: Dataset, aggregations: Sequence[Aggregation]) -> Iterator[Any]:
    """Yield each aggregation's total, sharing passes as far as memory allows."""
    fill_values = {name: column.low for name, column in rows.columns.items() if column.missing}
    for batch in split_into_batches(aggregations, lambda aggregation: aggregation.element_count):
        yield from rows.map_reduce(partial(_aggregate_block, batch, fill_values), _BLOCK_ROW_COUNT)


def split_into_batches(items: Iterable[_Item], get_size: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    batch: list[_Item] = []
    batch_size = 0
    for item in items:
        if batch and batch_size + get_size(item) > MAX_SUMMARY_ELEMENTS:
            yield batch
            batch, batch_size = [], 0
        batch.append(item)
        batch_size += get_size(item)
    if batch:
        yield batch


def count_complete_cases(rows: Dataset, hypotheses: Iterable[Hypothesis]) -> dict[ColumnNames, int]:
    """Count the complete observations for each distinct `missing_columns` of the `hypotheses`."""
    patterns = list(dict.fromkeys(h.missing_columns for h in hypotheses if h.missing_columns))
    counts = run_aggregations(rows, [Aggregation(missing, _count_observations) for missing in patterns])
    return {(): rows.n} | dict(zip(patterns, map(round, counts), strict=True))


def _count_observations(context: BlockContext) -> float:
    assert context.block.counts is not None
    return float(context.block.counts.sum())


def _aggregate_block(tasks: Sequence[Aggregation], fill_values: dict[str, float], block: Block) -> list[Any]:
    """An incomplete row gets a count of 0, so that all aggregations can share the cached columns."""
    is_observed = {name: flag_observed_values(block.values[name]) for name in fill_values}
    filled = {
        name: np.where(is_observed[name], block.values[name], fill_value).astype(block.values[name].dtype)
        for name, fill_value in fill_values.items()
    }
    clusters = None if block.clusters is None else block.clusters % MAX_CLUSTER_GROUPS
    base = BlockContext(replace(block, values={**block.values, **filled}, clusters=clusters))

    def build_context(missing: ColumnNames) -> BlockContext:
        counts = np.all([is_observed[name] for name in missing], axis=0).astype(float)
        context = BlockContext(replace(base.block, counts=counts if block.counts is None else counts * block.counts))
        context.source = base.source
        return context

    results, cache = [], base.source.cache
    for task in tasks:
        results.append(task.map_block(build_context(task.missing_columns) if task.missing_columns else base))
        if sum(columns.nbytes for columns in cache.values()) > _MAX_CACHE_BYTES:
            cache.clear()
    return results
