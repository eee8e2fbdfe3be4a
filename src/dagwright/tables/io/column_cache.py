"""A cache of parsed columns for later passes, in memory with overflow to disk."""

import pickle
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any, NoReturn

import numpy as np

from dagwright.errors import DataError
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.raw_column import RawColumn
from dagwright.tables.parsing.spellings import get_spellings
from dagwright.tables.progress import track_progress

_MAX_MEMORY_BYTES = 96 << 20


class ColumnCache:
    """The cache file is unlinked, so the system frees it however the process exits."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._frame_templates: list[Frame] = []
        self._offsets: dict[int, list[int]] = {}
        self._spelling_offsets: dict[int, list[int]] = {}
        self._sources: dict[int, tuple[str, Callable[[Mapping[int, str]], Iterable[Frame]]]] = {}

    def store_columns(
        self,
        frames: Iterable[Frame],
        columns: Mapping[int, str],
        reparse: Callable[[Mapping[int, str]], Iterable[Frame]],
        unparsed_indices: Collection[int] = (),
    ) -> None:
        """Store the parsed `columns` without their source text, for which `reparse` is called if it is needed."""
        self._sources |= {index: (name, reparse) for index, name in columns.items()}
        templates: list[Frame] = []
        offsets: dict[int, list[int]] = {index: [] for index in (*columns, *unparsed_indices)}
        for frame in frames:
            for index, name in columns.items():
                try:
                    raw_column = _downcast_column(frame.parse_column(index, name))
                    entry: object = replace(raw_column, spellings=raw_column.spellings and _reject_uncached_spellings)
                except DataError as error:
                    entry = error  # Raised only if the column is read.
                offsets[index].append(self._write_column(entry))
            for index in unparsed_indices:
                offsets[index].append(self._write_column(frame.column_getter(index)))
            templates.append(replace(frame, column_getter=[].__getitem__))
        self._frame_templates = templates
        self._offsets |= offsets

    def has_columns(self, indices: Iterable[int]) -> bool:
        return self._offsets.keys() >= set(indices)

    def read_frames(self, task: str) -> Iterator[Frame]:
        for frame_index, template in enumerate(track_progress(self._frame_templates, task, len(self._frame_templates))):
            yield replace(template, column_getter=partial(self._read_column, frame_index))

    def _write_column(self, entry: object) -> int:
        try:
            with self._lock:
                self._file.seek(0, 2)
                offset = self._file.tell()
                pickle.dump(entry, self._file, protocol=5)
        except OSError as error:
            raise DataError(
                f"Cannot cache the parsed columns in {gettempdir()}: {error.strerror}. Set TMPDIR "
                "to a directory on a larger disk, or save the data as Parquet."
            ) from error
        return offset

    def _read_entry(self, offset: int) -> Any:
        with self._lock:
            self._file.seek(offset)
            return pickle.load(self._file)

    def _read_column(self, frame_index: int, column_index: int) -> Any:
        entry = self._read_entry(self._offsets[column_index][frame_index])
        if isinstance(entry, DataError):
            raise entry
        if isinstance(entry, RawColumn) and entry.spellings:
            return replace(entry, spellings=partial(self._read_spellings, frame_index, column_index))
        return entry

    def _read_spellings(self, frame_index: int, column_index: int) -> Any:
        if column_index not in self._spelling_offsets:
            name, reparse = self._sources[column_index]
            raw_columns = (frame.parse_column(column_index, name) for frame in reparse({column_index: name}))
            self._spelling_offsets[column_index] = [self._write_column(get_spellings(column)) for column in raw_columns]
        return self._read_entry(self._spelling_offsets[column_index][frame_index])


def _reject_uncached_spellings() -> NoReturn:
    """A picklable placeholder, which `_read_column` replaces."""
    raise AssertionError


def _downcast_column(raw_column: RawColumn) -> RawColumn:
    """Store integers and codes in the smallest sufficient dtype."""
    data = raw_column.data
    if not data.size or not (np.floor(data[:16]) == data[:16]).all():
        return replace(raw_column)
    max_magnitude = max(-float(data.min()), float(data.max()))
    if not max_magnitude < 2**31:
        return replace(raw_column)
    downcast = data.astype(np.min_scalar_type(-int(max_magnitude) - 1))
    return replace(raw_column, data=downcast if np.array_equal(downcast, data) else data)
