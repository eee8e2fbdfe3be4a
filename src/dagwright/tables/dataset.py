"""Encoded rows in blocks, and the map-reduce that sums a summary of each block."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property, reduce
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from dagwright.tables.columns import Column
from dagwright.tables.progress import report_progress

Array = NDArray[Any]
Summary = TypeVar("Summary")

BLOCK_ROWS = 16_384
DATA_PASS_TASK = "Processing rows"


@dataclass(frozen=True, eq=False)
class Block:
    """A batch of rows. Numeric columns are float64; discrete columns are integer level indices.

    Only a column requested as `incomplete` has missing values: NaN, or the level index -1.
    """

    size: int
    values: Mapping[str, Array]
    counts: Array | None = None
    """Frequency weights: the number of identical observations that each row represents."""
    weights: Array | None = None
    """The sampling weight of each observation."""
    clusters: Array | None = None
    """Zero-based cluster indices, consistent across blocks."""
    strata: Array | None = None
    """Zero-based indices into the arrays of `Dataset.stratification`."""
    cache: dict[Any, Any] = field(default_factory=dict, init=False)
    """Values computed from these rows, cached for the lifetime of the block."""

    @cached_property
    def total_weight(self) -> Array | None:
        """The product of `counts` and `weights` for each row, or None if both are None."""
        if self.counts is None or self.weights is None:
            return self.weights if self.counts is None else self.counts
        return np.multiply(self.counts, self.weights)

    @property
    def design_arrays(self) -> tuple[Array | None, ...]:
        return self.counts, self.weights, self.clusters, self.strata

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}

    def take(self, rows: slice | Array) -> "Block":
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        values = {name: column[rows] for name, column in self.values.items()}
        return Block(size, values, *(None if array is None else array[rows] for array in self.design_arrays))

    def sample_systematically(self, size: int) -> "Block":
        """Sample one row from each of `size` equal intervals, at random so that periodic data do not alias."""
        if size >= self.size:
            return self
        row_indices = (np.arange(size) + np.random.default_rng(0).random(size)) * (self.size / size)
        return self.take(np.minimum(row_indices.astype(np.intp), self.size - 1))

    def split_rows(self, block_rows: int) -> Iterator["Block"]:
        return (self.take(slice(start, start + block_rows)) for start in range(0, self.size, block_rows))


@dataclass(frozen=True, eq=False, kw_only=True)
class Stratification:
    """The strata of a survey that have rows in a dataset. A survey without strata has one."""

    name: str | None
    unit_counts: Array
    """The number of PSUs that each stratum supplied, including those with no row in the dataset."""
    variance_factors: Array
    """For each stratum, 1 minus its sampling fraction, adjusted by the rule for a stratum with one PSU."""
    cluster_strata: Array | None
    """The stratum of each cluster, or None if the PSUs are the observations."""

    @property
    def df(self) -> int:
        return int(self.unit_counts.sum()) - len(self.unit_counts)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset(ABC):
    """The analysis sample. Subclasses differ only in block storage and in the executor of `map_reduce`."""

    columns: Mapping[str, Column]
    n: int
    """The number of observations: the sum of the counts, or the number of rows."""
    size: int
    """The number of stored rows."""
    clusters: int = 0
    """The number of clusters, or 0 if there is no cluster column."""
    stratification: Stratification | None = None
    """None unless a survey design is declared."""
    weighted: bool = False
    """Whether there are sampling weights."""
    dropped: int = 0
    """The number of observations excluded for missing values."""
    notes: tuple[str, ...] = ()
    """Notes for the user on how the data were parsed."""
    _cache: dict[object, Any] = field(default_factory=dict, init=False)

    def get_or_compute(self, key: object, compute: Callable[[], Summary]) -> Summary:
        """Return the value cached under `key`, calling `compute` on a cache miss."""
        if key not in self._cache:
            self._cache[key] = compute()
        cached_value: Summary = self._cache[key]
        return cached_value

    def get_fields(self, **changes: Any) -> dict[str, Any]:
        """Return the fields that every kind of dataset has, with `changes`."""
        return {each.name: getattr(self, each.name) for each in fields(Dataset) if each.init} | changes

    def map_blocks(self, transform: Callable[[Block], Block]) -> "Dataset":
        """Return the same rows, with `transform` applied to each block."""
        return _MappedDataset(source=self, transform=transform, **self.get_fields())

    @abstractmethod
    def map_reduce(self, map_block: Callable[[Block], Summary], block_rows: int = BLOCK_ROWS) -> Summary:
        """Make one pass, and return the sum (see `add_summaries`) of `map_block` over all blocks.

        `map_block` may run in another thread or process, so it must not reference this dataset.
        """

    @abstractmethod
    def sample_rows(self, size: int) -> "InMemoryDataset":
        """Return a systematic sample of about `size` rows, for starting values and centring only."""

    @abstractmethod
    def load_into_memory(self, purpose: str) -> "InMemoryDataset":
        """Return all rows, for a method that cannot stream. `purpose` names that method in messages."""


@dataclass(frozen=True, eq=False, kw_only=True)
class InMemoryDataset(Dataset):
    block: Block

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def map_reduce(self, map_block: Callable[[Block], Summary], block_rows: int = BLOCK_ROWS) -> Summary:
        report_progress(DATA_PASS_TASK)
        if self.size <= block_rows:
            return map_block(self.block)
        return map_reduce_in_threads(self.block, map_block, block_rows)

    def map_blocks(self, transform: Callable[[Block], Block]) -> "InMemoryDataset":
        return replace(self, block=transform(self.block))

    def sample_rows(self, size: int) -> "InMemoryDataset":
        if self.size <= size:
            return self
        # Each caller gets its own view, so that its `Block.cache` is freed after use.
        block = self.get_or_compute(("sample", size), lambda: self.block.sample_systematically(size)).take(slice(None))
        n = size if block.counts is None else int(block.counts.sum())
        return replace(self, block=block, size=size, n=n)

    def load_into_memory(self, purpose: str) -> "InMemoryDataset":
        return self


@dataclass(frozen=True, eq=False, kw_only=True)
class _MappedDataset(Dataset):
    source: Dataset
    transform: Callable[[Block], Block]

    def map_reduce(self, map_block: Callable[[Block], Summary], block_rows: int = BLOCK_ROWS) -> Summary:
        transform = self.transform
        return self.source.map_reduce(lambda block: map_block(transform(block)), block_rows)

    def sample_rows(self, size: int) -> InMemoryDataset:
        return self._transform_rows(self.source.sample_rows(size))

    def load_into_memory(self, purpose: str) -> InMemoryDataset:
        return self._transform_rows(self.source.load_into_memory(purpose))

    def _transform_rows(self, rows: InMemoryDataset) -> InMemoryDataset:
        return InMemoryDataset(block=self.transform(rows.block), **self.get_fields(n=rows.n, size=rows.size))


def add_summaries(left: Any, right: Any) -> Any:
    """Add two summaries: numbers, arrays, anything with `+`, or tuples, lists and dicts of them."""
    if type(left) in (tuple, list):
        return type(left)(add_summaries(a, b) for a, b in zip(left, right, strict=True))
    if isinstance(left, dict):
        return {key: add_summaries(value, right[key]) for key, value in left.items()}
    return None if left is None else left + right


def map_reduce_in_threads(block: Block, map_block: Callable[[Block], Summary], block_rows: int) -> Summary:
    """Map one contiguous range of rows per core. The summation order is fixed, so results are reproducible."""

    def reduce_blocks(blocks: Iterable[Block]) -> Any:
        return reduce(add_summaries, map(map_block, blocks))

    raise_mmap_threshold()
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if core_count == 1:  # As in a browser, which has no threads.
        return cast(Summary, reduce_blocks(block.split_rows(block_rows)))
    pool = _get_thread_pool(core_count, os.getpid())
    row_ranges = block.split_rows(max(block_rows, -(-block.size // core_count)))
    with _get_blas_controller().limit(limits=1, user_api="blas"):
        # Two threads cannot enter the same context, so each task gets its own copy.
        futures = [pool.submit(copy_context().run, reduce_blocks, rows.split_rows(block_rows)) for rows in row_ranges]
        summary: Summary = reduce(add_summaries, (future.result() for future in futures))
    return summary


@cache
def raise_mmap_threshold() -> None:
    """Allocate and free 30 MB, once, which raises glibc's dynamic M_MMAP_THRESHOLD (see mallopt(3)).

    Otherwise each block's temporary arrays are unmapped, and page faults take nearly half of a pass.
    """
    np.empty(30 << 20, np.uint8)


@cache
def _get_thread_pool(thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """Return one pool per process, since each new thread would retain a malloc arena of its own."""
    return ThreadPoolExecutor(thread_count)


@cache
def _get_blas_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
