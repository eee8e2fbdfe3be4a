"""An opened data source, from which datasets are loaded."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from dagwright.column_names import is_id_name
from dagwright.errors import DataError, format_list
from dagwright.spelling import format_option
from dagwright.tables.backends.collapse import collapse_dataset, is_collapsible
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array, Dataset, InMemoryDataset
from dagwright.tables.header import TableHeader
from dagwright.tables.imputation_layout import RowCounts, find_imputation_layout
from dagwright.tables.messages import format_read_option
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.text import ParseOptions
from dagwright.tables.schema.ambiguities import resolve_ambiguities
from dagwright.tables.schema.encoder import build_encoder
from dagwright.tables.schema.frequencies import (
    MAX_CELLS,
    MAX_CELLS_WITH_NUMBERS,
    MAX_COLUMNS,
    ColumnSnapshot,
    find_count_columns,
)
from dagwright.tables.schema.profile import profile_table, select_complete_cases
from dagwright.tables.schema.request import ColumnRequest

Summary = TypeVar("Summary")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Table(TableHeader, ABC):
    """A data source. Only the requested columns are parsed and validated."""

    notes: tuple[str, ...] = ()
    content: bytes | Sequence[Path] | None = None
    """The bytes, or the files, that `checksum` covers."""
    distributed: bool = False
    """Whether the partitions are processed by Dask."""
    parse_options: ParseOptions = field(default_factory=ParseOptions)
    """The user's options, for the decisions that concern a whole column."""

    def __repr__(self) -> str:
        return f"<Table {self.origin or 'in memory'}: {format_list(self.column_names)}>"

    def find_incomplete_columns(self, names: Iterable[str], complete_in: Iterable[str] = ()) -> set[str]:
        """Return the `names` that have missing values in rows where all of `complete_in` are observed."""
        names, complete_in = tuple(names), tuple(complete_in)
        column_indices = {name: self.get_column_index(name) for name in (*names, *complete_in)}
        if not names:
            return set()
        flags = self._map_reduce(partial(_flag_incomplete_columns, column_indices, names, complete_in), column_indices)
        return {name for name, is_incomplete in zip(names, flags, strict=True) if is_incomplete}

    def load_dataset(
        self,
        names: Iterable[str],
        *,
        categorical: Iterable[str] = (),
        numeric: Iterable[str] = (),
        incomplete: Iterable[str] = (),
        events: Mapping[str, Level] | None = None,
        counts: str | None = None,
        weights: str | None = None,
        cluster: str | None = None,
        identifiers: Iterable[str] = (),
        allow_frequency_table: bool = False,
    ) -> Dataset:
        """Infer the types of the columns `names`, and encode their complete cases.

        `categorical` columns are discrete, and `numeric` ones are numbers, whatever they hold.
        `incomplete` ones keep their missing values. `events` dichotomises a column at a level.
        Only `identifiers` may have nearly as many levels as there are rows. What looks like a table of counts is an
        error unless `allow_frequency_table`.
        """
        self._reject_stacked_imputations()
        names, events = tuple(dict.fromkeys(names)), dict(events or {})
        roles = [name for name in (counts, weights, cluster) if name is not None]
        numeric = frozenset(numeric)
        request = ColumnRequest(
            names,
            {name: self.get_column_index(name) for name in (*names, *roles)},
            frozenset([*categorical, *events]) - numeric,
            numeric,
            frozenset(incomplete).difference(roles),
            frozenset(identifiers),
            events,
            counts,
            weights,
            cluster,
            frozenset(filter(is_id_name, names)) - numeric,
            parse_options=self.parse_options,
        )
        dataset = self._build_dataset(request)
        if counts is None and weights is None and not allow_frequency_table:
            self._reject_frequency_table(dataset, request.column_indices.values())
        return dataset

    def _reject_stacked_imputations(self) -> None:
        if not (name := (layout := find_imputation_layout(self.headers)) and layout.number_column):
            return
        index = self.get_column_index(name)
        if len(self.map_reduce_frames(partial(RowCounts.from_frame, name, index), {name: index}).by_number) > 1:
            raise DataError(
                f"{self.origin or 'The table'} stacks several imputations of the same rows ({name}), which this "
                "analysis would count as independent observations. estimate, mediate and regress pool them. For "
                f"anything else, keep the rows of one value of {name}."
            )

    def find_key_columns(self, names: Iterable[str], cluster: str | None = None) -> list[str]:
        """Return those of `names` that identify groups, such as site_id, so that their order means nothing."""
        keys = (name for name in names if name == cluster or is_id_name(name))
        return [name for name in keys if not self.parse_options.is_real_column(name)]

    def _reject_frequency_table(self, dataset: Dataset, used_indices: Iterable[int]) -> None:
        column_indices = {name: self._indices_by_header[name][0] for name in self.column_names}
        used_headers = {self.headers[index] for index in used_indices}
        max_observations = MAX_CELLS if is_collapsible(dataset) else MAX_CELLS_WITH_NUMBERS
        is_small = (
            dataset.n + dataset.dropped <= max_observations and len(used_headers) < len(column_indices) <= MAX_COLUMNS
        )
        if not is_small:
            return
        columns = self._map_reduce(partial(ColumnSnapshot.from_frame, column_indices), column_indices).columns
        count_columns = find_count_columns(columns, used_headers)
        if count_columns := [name for name in count_columns if not self.parse_options.is_real_column(name)]:
            real_option = format_read_option("real", count_columns if count_columns[1:] else count_columns[0])
            raise DataError(
                f"{self.origin or 'The table'} lists each combination once, so it looks like a "
                f"table of counts. Name the frequency column with {format_option('counts', count_columns[0])}. "
                f"If each row is one observation, remove {format_list(count_columns)}, or use {real_option}."
            )

    def compute_checksum(self) -> str:
        """Return the SHA-256 of the file's bytes or, for an in-memory table, of its values."""
        if self.content is None:
            column_indices = {name: self._indices_by_header[name][0] for name in sorted(self.column_names)}
            hash_sum = self._map_reduce(partial(_hash_rows, column_indices), column_indices)
            return hashlib.sha256(repr((list(column_indices), hash_sum % 2**64)).encode()).hexdigest()
        if isinstance(self.content, bytes):
            return hashlib.sha256(self.content).hexdigest()
        digest = hashlib.sha256()
        for path in self.content:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def map_reduce_frames(self, map_frame: Callable[[Frame], Summary], column_indices: Mapping[str, int]) -> Summary:
        """Sum `map_frame` over the source's rows, whether or not they are complete."""
        return self._map_reduce(map_frame, column_indices)

    @abstractmethod
    def _map_reduce(self, map_frame: Callable[[Frame], Summary], column_indices: Mapping[str, int]) -> Summary:
        """Sum `map_frame` over the frames, which need only the columns at `column_indices`."""

    @abstractmethod
    def _build_dataset(self, request: ColumnRequest) -> Dataset: ...


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class InMemoryTable(Table):
    frame: Frame

    def _map_reduce(self, map_frame: Callable[[Frame], Summary], column_indices: Mapping[str, int]) -> Summary:
        return map_frame(self.frame)

    def _build_dataset(self, request: ColumnRequest) -> Dataset:
        complete_cases = select_complete_cases(self.frame, request)
        table_profile = profile_table(self.frame, complete_cases, request)
        table_profile = resolve_ambiguities(
            table_profile, request, self.origin, lambda map_rows: map_rows(complete_cases)
        )
        encoder, fields = build_encoder(table_profile, request, self.origin, self.notes)
        dataset = InMemoryDataset(block=encoder.encode_block(complete_cases), **fields)
        return collapse_dataset(dataset) if is_collapsible(dataset) else dataset


def _flag_incomplete_columns(
    column_indices: Mapping[str, int], names: Sequence[str], complete_in: Sequence[str], frame: Frame
) -> list[int]:
    missing_masks = {name: frame.parse_column(index, name).missing_mask for name, index in column_indices.items()}
    is_complete: Any = np.True_
    for name in complete_in:
        if (mask := missing_masks[name]) is not None:
            is_complete = is_complete & ~mask
    return [int((mask := missing_masks[name]) is not None and (mask & is_complete).any()) for name in names]


def _hash_rows(column_indices: Mapping[str, int], frame: Frame) -> int:
    """Return the sum of the row hashes, which is invariant to row order and partitioning."""
    hashes = np.zeros(frame.size, np.uint64)
    for name, index in column_indices.items():
        try:
            raw_column = frame.parse_column(index, name)
        except DataError:
            continue  # No analysis can use this column.
        bits: Array = np.nan_to_num(raw_column.to_floats(), nan=np.pi).view(np.uint64)
        if raw_column.numbers is not None and raw_column.strings:
            string_hashes = [int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) for text in raw_column.strings]
            bits = bits ^ np.array([0] * len(raw_column.numbers) + [*string_hashes, 0], np.uint64)[raw_column.data]
        hashes = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return int(hashes.sum())
