"""Partitioned tables and datasets: files larger than memory, and Dask."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dagwright.errors import IS_BROWSER, DataError
from dagwright.tables.backends.collapse import collapse_block, collapse_dataset, is_collapsible
from dagwright.tables.backends.partitions import LocalPartitions, Partitions
from dagwright.tables.backends.table import Table
from dagwright.tables.dataset import BLOCK_ROWS, DATA_PASS_TASK, Block, Dataset, InMemoryDataset, Summary
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.progress import emit_notice
from dagwright.tables.schema.ambiguities import resolve_ambiguities
from dagwright.tables.schema.encoder import build_encoder
from dagwright.tables.schema.inference import has_frequent_strings
from dagwright.tables.schema.profile import CompleteCases, TableProfile, profile_table, select_complete_cases
from dagwright.tables.schema.request import ColumnRequest

MAX_IN_MEMORY_CELLS = 24_000_000
"""A file with at most this many values in the columns in use is read into memory."""
_MAX_COLLAPSED_CELLS = 1 << 20
_WORKING_COPIES = 4
_READ_TASK = "Reading the data"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PartitionedTable(Table):
    frame_loader: Callable[[Mapping[str, int]], Partitions[Frame]]
    """Takes column indices by name, and returns partitions with at least those columns."""
    unparsed_frame_loader: Callable[[Mapping[str, int]], Partitions[Frame]] | None = None
    """The same without the parsing and caching of each column, where `frame_loader` does that eagerly."""

    def map_reduce_frames(self, map_frame: Callable[[Frame], Summary], column_indices: Mapping[str, int]) -> Summary:
        return (self.unparsed_frame_loader or self.frame_loader)(column_indices).map_reduce(map_frame, _READ_TASK)

    def _map_reduce(self, map_frame: Callable[[Frame], Summary], column_indices: Mapping[str, int]) -> Summary:
        return self.frame_loader(column_indices).map_reduce(map_frame, _READ_TASK)

    def _build_dataset(self, request: ColumnRequest) -> Dataset:
        frames = self.frame_loader(request.column_indices)
        table_profile = frames.map_reduce(partial(_profile_frame, request), _READ_TASK)
        # An all-numeric partition does not list its values, but another may make the column categorical.
        if unenumerated_names := {
            name
            for name, profile in table_profile.profiles.items()
            if profile.numbers is None and (profile.metadata.discrete or has_frequent_strings(profile))
        }:
            request = replace(request, enumerated=request.enumerated | unenumerated_names)
            table_profile = frames.map_reduce(partial(_profile_frame, request), _READ_TASK)
        table_profile = resolve_ambiguities(
            table_profile,
            request,
            self.origin,
            lambda map_rows: frames.map_reduce(partial(_map_complete_cases, request, map_rows), _READ_TASK),
        )
        encoder, dataset_fields = build_encoder(table_profile, request, self.origin, self.notes)
        dataset = PartitionedDataset(
            blocks=frames.map(partial(_map_complete_cases, request, encoder.encode_block)), **dataset_fields
        )
        if (
            isinstance(frames, LocalPartitions)
            and table_profile.size * len(request.column_indices) <= MAX_IN_MEMORY_CELLS
        ):
            in_memory = dataset.collect_blocks(_BlockList.from_block, _READ_TASK)
            return collapse_dataset(in_memory) if is_collapsible(dataset) else in_memory
        cell_count = math.prod(len(column.levels) + 1 for column in dataset.columns.values())
        if is_collapsible(dataset) and cell_count * (dataset.clusters or 1) <= _MAX_COLLAPSED_CELLS:
            return dataset.collect_blocks(_CollapsedBlockList.from_block, _READ_TASK)
        return replace(dataset, blocks=dataset.blocks.persist())


def _profile_frame(request: ColumnRequest, frame: Frame) -> TableProfile:
    return profile_table(frame, select_complete_cases(frame, request), request)


def _map_complete_cases(request: ColumnRequest, map_rows: Callable[[CompleteCases], Summary], frame: Frame) -> Summary:
    return map_rows(select_complete_cases(frame, request))


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedDataset(Dataset):
    blocks: Partitions[Block]
    _samples: dict[int, InMemoryDataset] = field(default_factory=dict, init=False)

    def map_reduce(self, map_block: Callable[[Block], Summary], block_rows: int = BLOCK_ROWS) -> Summary:
        reduce_partition = partial(self.blocks.map_reduce_block, map_block, block_rows)
        summary: Summary = self.blocks.map_reduce(partial(_map_nonempty_block, reduce_partition), DATA_PASS_TASK)
        return summary

    def sample_rows(self, size: int) -> InMemoryDataset:
        cached_samples = [sample for sample_size, sample in self._samples.items() if sample_size >= size]
        if not cached_samples:
            cached_samples = [self.collect_blocks(partial(_sample_fraction, size / self.size), "Sampling rows")]
            self._samples[size] = cached_samples[0]
        return cached_samples[0].sample_rows(size)

    def load_into_memory(self, purpose: str) -> InMemoryDataset:
        required_bytes = 8 * self.size * (len(self.columns) + 1) * _WORKING_COPIES
        requirement = f"{purpose[:1].upper()}{purpose[1:]} needs all {self.size:,} rows in memory"
        if required_bytes > (memory_limit := get_memory_limit()):
            raise DataError(
                f"{requirement}: about {required_bytes / 1e9:,.1f} GB, and this machine has {memory_limit / 1e9:,.1f} "
                "GB. Use a method that streams, such as aipw, ipw or regression, or fewer rows."
            )
        if required_bytes > 8 * MAX_IN_MEMORY_CELLS:
            emit_notice(f"{requirement}: about {required_bytes / 1e9:,.1f} GB.")
        return self.collect_blocks(_BlockList.from_block, _READ_TASK)

    def collect_blocks(self, map_block: Callable[[Block], "_BlockList"], task: str) -> InMemoryDataset:
        block = self.blocks.map_reduce(map_block, task).concatenate_blocks()
        n = block.size if block.counts is None else int(block.counts.sum())
        return InMemoryDataset(block=block, **self.get_fields(n=n, size=block.size))


def _map_nonempty_block(map_block: Callable[[Block], Any], block: Block) -> Any:
    return map_block(block) if block.size else None


def _sample_fraction(fraction: float, block: Block) -> "_BlockList":
    return _BlockList.from_block(block.sample_systematically(math.ceil(fraction * block.size)))


def get_memory_limit() -> float:
    """Return the memory limit of this process in bytes."""
    if IS_BROWSER:
        return 2**32  # The address space of WebAssembly.
    if os.name != "posix":
        return math.inf
    import resource

    address_space_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    physical_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return physical_bytes if address_space_limit == resource.RLIM_INFINITY else min(address_space_limit, physical_bytes)


@dataclass(frozen=True)
class _BlockList:
    """A summary that collects blocks: `+` concatenates the lists."""

    blocks: tuple[Block, ...]

    @classmethod
    def from_block(cls, block: Block) -> "_BlockList":
        return cls((block,))

    def __add__(self, other: "_BlockList") -> "_BlockList":
        return _BlockList(self.blocks + other.blocks)

    def concatenate_blocks(self) -> Block:
        blocks = self.blocks
        if len(blocks) == 1:
            return blocks[0]
        values = {name: np.concatenate([b.values[name] for b in blocks]) for name in blocks[0].values}
        optional_arrays = zip(*(block.design_arrays for block in blocks), strict=True)
        concatenated = (None if arrays[0] is None else np.concatenate(arrays) for arrays in optional_arrays)
        return Block(sum(block.size for block in blocks), values, *concatenated)


class _CollapsedBlockList(_BlockList):
    """A block list whose `+` merges identical rows, which bounds its size."""

    @classmethod
    def from_block(cls, block: Block) -> _BlockList:
        return cls((collapse_block(block),))

    def __add__(self, other: _BlockList) -> _BlockList:
        return self.from_block(super().__add__(other).concatenate_blocks())
