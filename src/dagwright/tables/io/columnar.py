"""Parquet and Arrow files, and polars lazy frames. Only the requested columns are read."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from dagwright.errors import DataError
from dagwright.tables.backends import streaming
from dagwright.tables.backends.partitions import LocalPartitions, Partitions
from dagwright.tables.backends.streaming import PartitionedTable
from dagwright.tables.backends.table import Table
from dagwright.tables.io.source import FileSource, wrap_parse_errors
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.text import ParseOptions
from dagwright.tables.progress import track_progress

PARTITION_CELLS = 5_000_000
_FORMAT_NAME = "Parquet or Arrow"


def open_table(source: FileSource) -> Table:
    scans = []
    for path in source.paths:
        origin = source.origin if len(source.paths) == 1 else str(path)
        with wrap_parse_errors(origin, _FORMAT_NAME):
            scan = _scan_file(path.resolve())
            scans.append((origin, scan, scan.select(pl.len()).collect().item()))
    with wrap_parse_errors(source.origin, _FORMAT_NAME):
        headers = scans[0][1].collect_schema().names()
    load_frames = partial(_partition_scans, scans, headers, source.parse_options, source.client)
    return PartitionedTable(
        headers=headers,
        origin=source.origin,
        content=source.paths,
        frame_loader=load_frames,
        distributed=bool(source.client),
    )


def open_lazy_table(scan: pl.LazyFrame, parse_options: ParseOptions) -> Table:
    """Collect the requested columns once, since the row order may differ between executions."""
    headers = scan.collect_schema().names()

    def load_frames(column_indices: Mapping[str, int]) -> Partitions[Frame]:
        frame = _collect_frame(
            None, scan, {index: headers[index] for index in column_indices.values()}, parse_options, 0
        )
        return LocalPartitions(lambda task: [frame])

    return PartitionedTable(headers=headers, frame_loader=load_frames)


def _scan_file(path: Path) -> pl.LazyFrame:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"ARRO":
        return pl.scan_ipc(path, glob=False)
    if magic == b"\xff\xff\xff\xff":
        return pl.read_ipc_stream(path.read_bytes()).lazy()
    return pl.scan_parquet(path, glob=False, hive_partitioning="=" in str(path.parent))


def _partition_scans(
    scans: Sequence[tuple[str, pl.LazyFrame, int]],
    headers: Sequence[str],
    parse_options: ParseOptions,
    client: object,
    column_indices: Mapping[str, int],
) -> Partitions[Frame]:
    selected_headers = {index: headers[index] for index in column_indices.values()}
    column_count = max(1, len(selected_headers))
    fits_in_memory = not client and sum(size for _, _, size in scans) * column_count <= streaming.MAX_IN_MEMORY_CELLS
    partition_rows = (streaming.MAX_IN_MEMORY_CELLS if fits_in_memory else PARTITION_CELLS) // column_count
    loaders: list[Callable[[], Frame]] = [
        partial(_collect_frame, origin, scan.slice(start, partition_rows), selected_headers, parse_options, start)
        for origin, scan, size in scans
        for start in range(0, max(size, 1), partition_rows)
    ]
    if client:
        from dagwright.tables.backends.dask_backend import DaskPartitions

        return DaskPartitions.from_loaders(loaders, client)
    if fits_in_memory:
        frames = [load() for load in loaders]
        return LocalPartitions(lambda task: frames)
    return LocalPartitions(lambda task: (load() for load in track_progress(loaders, task, len(loaders))))


def _collect_frame(
    origin: str | None, scan: pl.LazyFrame, selected_headers: Mapping[int, str], parse_options: ParseOptions, start: int
) -> Frame:
    with wrap_parse_errors(origin or "The query", _FORMAT_NAME):
        schema = scan.collect_schema()
        for name in selected_headers.values():
            if name not in schema:
                raise DataError(f"{origin} has no column {name!r}, though the first file has.")
        partition = scan.select(pl.selectors.by_name(*selected_headers.values())).collect()
    columns = {index: partition.get_column(name) for index, name in selected_headers.items()}
    row_numbers = range(start + 1, start + partition.height + 1)
    return Frame(partition.height, columns.__getitem__, parse_options, origin, row_numbers)
