"""Partitions on Dask. Workers receive the block functions and return only summaries."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from threading import Event
from typing import Any

from dagwright.errors import DagwrightError, DataError, import_extra
from dagwright.tables.backends.partitions import Mapped, Partition, Partitions, add_optional_summaries
from dagwright.tables.backends.streaming import PartitionedTable
from dagwright.tables.parsing.frames import Frame, inspect_columns
from dagwright.tables.parsing.text import ParseOptions
from dagwright.tables.progress import report_progress

_FAN_IN = 8
_PROGRESS_INTERVAL_SECONDS = 0.25
_CONNECT_TIMEOUT_SECONDS = 10


def connect_scheduler(scheduler: Any) -> Any:
    """Return a client for `scheduler`, which is an address or already a client."""
    if not isinstance(scheduler, str):
        return scheduler
    client = _create_client(scheduler)
    if client.status != "running":
        _create_client.cache_clear()
        client = _create_client(scheduler)
    return client


@cache
def _create_client(address: str) -> Any:
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DagwrightError(
            f"Cannot reach a Dask scheduler at {address!r}. Give its address, such as "
            "tcp://127.0.0.1:8786, and check that it is running."
        ) from error


@dataclass(frozen=True)
class DaskPartitions(Partitions[Partition]):
    """Delayed partitions. Those of a lost worker are recomputed from the source."""

    partitions: Sequence[Any]
    client: Any
    """None for Dask's threaded scheduler."""

    @classmethod
    def from_loaders(cls, loaders: Sequence[Callable[[], Partition]], client: Any) -> "DaskPartitions[Partition]":
        from dask.delayed import delayed

        return cls([delayed(load, pure=False)() for load in loaders], client)

    def map(self, transform: Callable[[Partition], Mapped]) -> "DaskPartitions[Mapped]":
        import cloudpickle
        from dask.delayed import delayed

        # One graph node serves every partition. It holds bytes, because a worker may send it to a peer while a task
        # runs: pickling a live function fails if the task fills one of its caches, and Dask then waits forever.
        pickled_transform = delayed(cloudpickle.dumps(transform), pure=False)
        return DaskPartitions(
            [delayed(_call_pickled)(pickled_transform, partition) for partition in self.partitions], self.client
        )

    def map_reduce(self, map_partition: Callable[[Partition], Mapped], task: str) -> Mapped:
        from dask.delayed import delayed

        partial_sums = self.map(map_partition).partitions
        while len(partial_sums) > _FAN_IN:
            partial_sums = [
                delayed(_sum_summaries)(*partial_sums[i : i + _FAN_IN]) for i in range(0, len(partial_sums), _FAN_IN)
            ]
        report_progress(task, 0, len(partial_sums) + 1)
        total = delayed(_sum_summaries)(*partial_sums)
        summary: Mapped = self._compute_with_progress(partial_sums, total, task) if self.client else total.compute()
        report_progress(task, len(partial_sums) + 1, len(partial_sums) + 1)
        return summary

    def _compute_with_progress(self, steps: Sequence[Any], total: Any, task: str) -> Any:
        from distributed import KilledWorker

        if not self.client.nthreads():
            raise DagwrightError("The Dask cluster has no workers. Start some, and try again.")
        *futures, result = self.client.compute([*steps, total])
        try:
            # The timeout must not cover the transfer of the result, or a slow transfer would restart forever.
            finished = Event()
            result.add_done_callback(lambda _: finished.set())
            while not finished.wait(_PROGRESS_INTERVAL_SECONDS):
                report_progress(task, sum(future.done() for future in futures), len(steps) + 1)
            return result.result()
        except KilledWorker as error:
            raise DagwrightError(
                "Dask workers died repeatedly on one partition. Give them more memory, or make the partitions smaller."
            ) from error
        finally:
            for future in (*futures, result):
                future.release()

    def persist(self) -> "DaskPartitions[Partition]":
        if self.client is None:
            return self
        return DaskPartitions(self.client.persist(list(self.partitions)), self.client)


def _call_pickled(pickled_function: bytes, partition: Any) -> Any:
    return pickle.loads(pickled_function)(partition)


def _sum_summaries(*summaries: Any) -> Any:
    return reduce(add_optional_summaries, summaries)


def open_dask_table(data: Any, parse_options: ParseOptions, client: Any) -> PartitionedTable:
    if not hasattr(data, "npartitions") or getattr(data, "ndim", 0) != 2 or not hasattr(data, "columns"):
        raise DataError(f"The data must be a Dask DataFrame, not {type(data).__name__}.")
    client = client or _get_current_client()
    headers, _, _ = inspect_columns(data._meta)

    def load_frames(column_indices: Mapping[str, int]) -> Partitions[Frame]:
        from dask.delayed import delayed

        selected_headers = {index: headers[index] for index in column_indices.values()}
        labels = [data.columns[index] for index in selected_headers if index < len(data.columns)]
        build_frame = delayed(partial(_build_frame, selected_headers, parse_options), pure=False)
        partitions = data[labels].to_delayed()
        return DaskPartitions(
            [build_frame(partition, partition_index) for partition_index, partition in enumerate(partitions)], client
        )

    return PartitionedTable(headers=headers, frame_loader=load_frames, distributed=True)


def _get_current_client() -> Any:
    try:
        return import_extra("distributed", "dask").default_client()
    except (ValueError, DagwrightError):
        return None


def _build_frame(
    selected_headers: Mapping[int, str], parse_options: ParseOptions, partition: Any, partition_index: int
) -> Frame:
    headers, size, get_column = inspect_columns(partition)
    columns = {index: get_column(headers.index(header)) for index, header in selected_headers.items()}
    return Frame(size, columns.__getitem__, parse_options, f"Partition {partition_index}")
