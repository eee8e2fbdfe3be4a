"""Partitioned data, and the executors that map a function over the partitions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar

from dagwright.tables.dataset import Block, add_summaries, map_reduce_in_threads, raise_mmap_threshold

Partition = TypeVar("Partition")
Mapped = TypeVar("Mapped")


class Partitions(ABC, Generic[Partition]):
    @abstractmethod
    def map(self, transform: Callable[[Partition], Mapped]) -> "Partitions[Mapped]":
        """Apply `transform` lazily to each partition."""

    @abstractmethod
    def map_reduce(self, map_partition: Callable[[Partition], Mapped], task: str) -> Mapped:
        """Sum `map_partition` over the partitions in a fixed order, reporting progress as `task`."""

    @abstractmethod
    def persist(self) -> "Partitions[Partition]":
        """Return the same partitions, cached if that makes later passes cheaper."""

    @staticmethod
    def map_reduce_block(map_block: Callable[[Block], Mapped], block_rows: int, block: Block) -> Mapped:
        """Reduce one partition in this thread, since Dask already runs one partition per core."""
        raise_mmap_threshold()
        return reduce(add_summaries, map(map_block, block.split_rows(block_rows)))


@dataclass(frozen=True)
class LocalPartitions(Partitions[Partition]):
    """Partitions that this process reads sequentially, with one in memory at a time."""

    reader: Callable[[str], Iterable[Partition]]
    """Takes a task name, yields the partitions and reports progress."""

    def map(self, transform: Callable[[Partition], Mapped]) -> "LocalPartitions[Mapped]":
        return LocalPartitions(lambda task: map(transform, self.reader(task)))

    def map_reduce(self, map_partition: Callable[[Partition], Mapped], task: str) -> Mapped:
        return reduce(add_optional_summaries, map(map_partition, self.reader(task)))

    def persist(self) -> "LocalPartitions[Partition]":
        return self

    @staticmethod
    def map_reduce_block(map_block: Callable[[Block], Mapped], block_rows: int, block: Block) -> Mapped:
        return map_block(block) if block.size <= block_rows else map_reduce_in_threads(block, map_block, block_rows)


def add_optional_summaries(left: Any, right: Any) -> Any:
    """Add two summaries, where None is the summary of an empty partition."""
    return right if left is None else left if right is None else add_summaries(left, right)
