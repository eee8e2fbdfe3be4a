"""Delimited text files, parsed in chunks."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from dagwright.column_names import is_unit_name
from dagwright.errors import DataError, NotSupportedError
from dagwright.tables.backends.partitions import LocalPartitions, Partitions
from dagwright.tables.backends.table import Table
from dagwright.tables.dataset import raise_mmap_threshold
from dagwright.tables.io import chunks
from dagwright.tables.io.chunks import Chunk, read_utf8_buffers, split_chunks
from dagwright.tables.io.column_cache import ColumnCache
from dagwright.tables.io.dialect import TextLayout, detect_layout
from dagwright.tables.io.footers import reject_subtotal
from dagwright.tables.io.format_sample import FormatSample, detect_format
from dagwright.tables.io.headers import LayoutError, Row
from dagwright.tables.io.source import FileSource, open_decompressed, wrap_parse_errors
from dagwright.tables.io.subtotals import InMemorySheet, PartitionedSheet
from dagwright.tables.normalization import casefold_name
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.progress import report_progress

_PARSE_TASK = "Parsing the file"


def open_table(source: FileSource) -> Table:
    buffers = _read_buffers(source)
    first_buffer = next(buffers)
    head = first_buffer.decode()
    layout, body_start = detect_layout(head, source.expected, source.origin)
    parse_options = replace(source.parse_options, default_decimal=layout.default_decimal, is_typed_source=False)
    body_offset = len(head[:body_start].encode())
    paths = (source.path.resolve(),) if source.client else source.paths
    file = _TextFile(replace(source, paths=paths, parse_options=parse_options, client=None), layout, body_offset)
    fields: dict[str, Any] = {"headers": layout.header, "origin": source.origin, "notes": layout.notes}
    if len(first_buffer) >= chunks.CHUNK_BYTES or next(buffers, None) is not None:
        raise_mmap_threshold()
        reader = _ChunkedReader(file, source.client)
        return PartitionedSheet(
            **fields,
            footer=source.footer,
            content=source.paths,
            frame_loader=reader.partition_on_workers if source.client else reader.partition_locally,
            unparsed_frame_loader=None if source.client else reader.partition_unparsed,
            distributed=bool(source.client),
        )
    (chunk,) = split_chunks(iter([first_buffer[body_offset:]]), layout)
    try:
        frame, labelled_rows = file.parse_chunk(dict(enumerate(layout.header)), chunk)
    except DataError:
        if not layout.is_irregular:
            raise
        raise LayoutError(
            f"{source.origin} does not look like a table: its lines have different numbers of cells, as prose or code "
            "does. If it is data, give it a header row with the variables' names, and a cell for each in every row."
        ) from None
    file.validate_rows(frame.size, labelled_rows)
    return InMemorySheet(**fields, footer=source.footer, content=source.path.read_bytes(), frame=frame)


def _read_buffers(source: FileSource, task: str | None = None) -> Iterator[bytes]:
    size = source.path.stat().st_size
    with open_decompressed(source.path) as (file, raw_file):
        buffers = read_utf8_buffers(file, source.origin)
        while True:
            with wrap_parse_errors(source.origin, "text"):
                buffer = next(buffers, None)
            if task:
                report_progress(task, min(raw_file.tell(), size - 1) if buffer else size, size)
            if buffer is None:
                return
            yield buffer


@dataclass(frozen=True)
class _ChunkSummary:
    """The input of the checks that span chunks."""

    row_count: int = 0
    labelled_rows: tuple[int, ...] = ()
    formats: frozenset[tuple[int, Hashable]] = frozenset()
    """Pairs of a column index and a result of `detect_format`."""

    def __add__(self, other: "_ChunkSummary") -> "_ChunkSummary":
        labelled_rows = self.labelled_rows or other.labelled_rows
        return _ChunkSummary(self.row_count + other.row_count, labelled_rows, self.formats | other.formats)


@dataclass(frozen=True, eq=False)
class _TextFile:
    """The operations on chunks. It is picklable, for Dask workers. `columns` maps indices to names."""

    source: FileSource
    layout: TextLayout
    body_offset: int
    """The offset of the first data row, in bytes of UTF-8."""

    def read_chunks(self, task: str | None = None) -> Iterator[Chunk]:
        buffers = _read_buffers(self.source, task)
        return split_chunks(chain([next(buffers)[self.body_offset :]], buffers), self.layout)

    def read_rows(self, start: int, stop: int) -> Iterator[Row]:
        for chunk in self.read_chunks():
            if chunk.row_count is None or chunk.first_row_number + chunk.row_count > start:
                for row_number, row in self.layout.parse_rows(chunk.text.decode(), chunk.first_row_number):
                    if row_number >= stop:
                        return
                    if row_number >= start:
                        yield row

    def parse_chunk(self, columns: Mapping[int, str], chunk: Chunk) -> tuple[Frame, list[int]]:
        source = self.source
        with wrap_parse_errors(source.origin, "text"):
            cells, row_numbers, labelled = chunk.parse_columns(self.layout, [*columns], source.footer, self.read_rows)
        return Frame(len(row_numbers), cells.__getitem__, source.parse_options, source.origin, row_numbers), labelled

    def summarize_chunk(
        self, columns: Mapping[int, str], chunk: Chunk, unparsed_columns: Mapping[int, str] | None = None
    ) -> tuple[Frame, _ChunkSummary]:
        frame, labelled_rows = self.parse_chunk({**columns, **(unparsed_columns or {})}, chunk)
        formats = frozenset((index, detect_format(frame, index, name)) for index, name in columns.items())
        return frame, _ChunkSummary(frame.size, tuple(labelled_rows), formats)

    def sample_formats(self, columns: Mapping[int, str], chunk: Chunk) -> dict[int, FormatSample]:
        frame, _ = self.parse_chunk(columns, chunk)
        return {index: FormatSample.from_frame(frame, index) for index in columns}

    def build_frame(self, columns: Mapping[int, str], samples: Mapping[int, FormatSample], chunk: Chunk) -> Frame:
        frame, _ = self.parse_chunk(columns, chunk)
        getters = {index: partial(sample.parse_column, frame, name=columns[index]) for index, sample in samples.items()}
        return replace(frame, column_getter=lambda index: getters.get(index, frame.column_getter)(index))

    def read_frames(
        self, columns: Mapping[int, str], samples: Mapping[int, FormatSample] | None = None
    ) -> Iterator[Frame]:
        samples = {index: sample for index, sample in (samples or {}).items() if index in columns}
        return map(partial(self.build_frame, columns, samples), self.read_chunks(_PARSE_TASK))

    def validate_rows(self, row_count: int, labelled_rows: Sequence[int]) -> None:
        if not row_count:
            raise DataError(f"{self.source.origin} has a header, but no rows of data.")
        reject_subtotal(labelled_rows, self.source.footer, self.source.origin, self.read_rows)

    def validate_chunks(
        self, columns: Mapping[int, str], partitions: Partitions[Chunk], summary: _ChunkSummary
    ) -> dict[int, FormatSample]:
        """Validate the rows, and return a sample of each column whose format differs between chunks."""
        self.validate_rows(summary.row_count, summary.labelled_rows)
        format_counts = Counter(index for index, _ in summary.formats)
        mixed_columns = {index: name for index, name in columns.items() if format_counts[index] > 1}
        return partitions.map_reduce(partial(self.sample_formats, mixed_columns), _PARSE_TASK) if mixed_columns else {}


@dataclass(eq=False)
class _ChunkedReader:
    file: _TextFile
    client: object
    column_cache: ColumnCache = field(default_factory=ColumnCache)
    validated_indices: set[int] = field(default_factory=set)
    samples: dict[int, FormatSample] = field(default_factory=dict)

    def partition_locally(self, column_indices: Mapping[str, int]) -> Partitions[Frame]:
        columns = {index: name for name, index in column_indices.items()}
        if not self.validated_indices or columns.keys() - self.validated_indices:
            # Parsing the other expected columns in this pass is much cheaper than a pass of their own.
            header, expected = self.file.layout.header, self.file.source.expected
            columns = {index: name for index, name in enumerate(header) if casefold_name(name) in expected} | columns
            self._cache_columns({index: name for index, name in columns.items() if index not in self.validated_indices})
        return LocalPartitions(self.column_cache.read_frames)

    def partition_unparsed(self, column_indices: Mapping[str, int]) -> Partitions[Frame]:
        columns = {index: name for name, index in column_indices.items()}
        if self.column_cache.has_columns(columns):
            return LocalPartitions(self.column_cache.read_frames)
        return LocalPartitions(self.file.read_chunks).map(lambda chunk: self.file.parse_chunk(columns, chunk)[0])

    def _cache_columns(self, columns: Mapping[int, str]) -> None:
        file, summaries = self.file, []
        # The check for repeated measurements reads these, so their text is kept to spare it a pass.
        keys = {i: name for i, name in enumerate(file.layout.header) if is_unit_name(name) and i not in columns}
        keys = {index: name for index, name in keys.items() if not self.column_cache.has_columns([index])}

        def parse_chunk(chunk: Chunk) -> Frame:
            frame, summary = file.summarize_chunk(columns, chunk, keys)
            summaries.append(summary)
            return frame

        frames = map(parse_chunk, file.read_chunks(_PARSE_TASK))
        self.column_cache.store_columns(frames, columns, file.read_frames, keys)
        if samples := file.validate_chunks(columns, LocalPartitions(file.read_chunks), sum(summaries, _ChunkSummary())):
            mixed_columns = {index: columns[index] for index in samples}
            read_frames = partial(file.read_frames, samples=samples)
            self.column_cache.store_columns(read_frames(mixed_columns), mixed_columns, read_frames)
        self.validated_indices.update(columns)

    def partition_on_workers(self, column_indices: Mapping[str, int]) -> Partitions[Frame]:
        file, partitions = self.file, self._worker_chunks
        columns = {index: name for name, index in column_indices.items()}
        if columns.keys() - self.validated_indices:
            summary = partitions.map_reduce(lambda chunk: file.summarize_chunk(columns, chunk)[1], _PARSE_TASK)
            self.samples |= file.validate_chunks(columns, partitions, summary)
            self.validated_indices.update(columns)
        samples = {index: sample for index, sample in self.samples.items() if index in columns}
        return partitions.map(partial(file.build_frame, columns, samples))

    @cached_property
    def _worker_chunks(self) -> Partitions[Chunk]:
        """Partitions that each read their own byte range of the file."""
        from dagwright.tables.backends.dask_backend import DaskPartitions

        source, loaders = self.file.source, []
        with source.path.open("rb") as file:
            file.seek(self.file.body_offset + 3 * file.peek(3).startswith(b"\xef\xbb\xbf"))
            for chunk in self.file.read_chunks("Finding row boundaries"):
                template = replace(chunk, text=b"", row_ends=None)
                loaders.append(partial(_load_chunk, source.path, template, file.tell(), len(chunk.text)))
                if file.read(len(chunk.text)) != chunk.text:
                    raise NotSupportedError(
                        f"Workers can share a text file only if it is uncompressed UTF-8. Decompress "
                        f"{source.origin}, or save it as UTF-8 or Parquet."
                    )
        return DaskPartitions.from_loaders(loaders, self.client)


def _load_chunk(path: Path, template: Chunk, offset: int, length: int) -> Chunk:
    with path.open("rb") as file:
        file.seek(offset)
        return replace(template, text=file.read(length))
