"""Split a table of imputations from mice, Stata, SAS or SPSS into one table for each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.errors import DataError
from dagwright.tables.backends.partitions import Partitions
from dagwright.tables.backends.streaming import PartitionedTable
from dagwright.tables.backends.table import InMemoryTable, Table
from dagwright.tables.dataset import Array
from dagwright.tables.imputation_layout import WIDE_COLUMN, ImputationLayout, RowCounts
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.raw_column import RawColumn

MAX_IMPUTATION_COUNT = 1_000


@dataclass(frozen=True)
class ImputedTables:
    program: str
    imputations: tuple[Table, ...]
    original: Table | None
    """The data with their missing values, if the table includes them."""


def split_imputations(table: Table, layout: ImputationLayout) -> ImputedTables | None:
    """Return None if `table` holds a single copy of the data."""
    if layout.number_column is None:
        return _split_columns(table, layout)
    indices = {layout.number_column: table.get_column_index(layout.number_column)}
    count_rows = partial(RowCounts.from_frame, layout.number_column, indices[layout.number_column])
    sizes = table.map_reduce_frames(count_rows, indices).by_number
    if len(sizes) < 2:
        return None
    if not 2 <= len(numbers := sorted(sizes.keys() - {0})) <= MAX_IMPUTATION_COUNT:
        raise DataError(
            f"{layout.number_column} numbers {len(numbers):,} imputation(s), and pooling takes 2 to "
            f"{MAX_IMPUTATION_COUNT:,}. Give the original data alone, or another number of imputations."
        )
    imputed_ids = None
    if layout.id_column == "_mi_id" and sizes.get(0, 0) > sizes[numbers[0]]:
        # Stata's mlong style repeats only the incomplete rows.
        indices[layout.id_column] = table.get_column_index(layout.id_column)
        imputed_ids = np.array(table.map_reduce_frames(partial(_list_imputed_ids, indices), indices).ids)
    headers = ["" if name in (layout.number_column, layout.id_column) else name for name in table.headers]
    select_rows = partial(_filter_table, replace(table, headers=headers), indices)
    imputations = tuple(select_rows(number, imputed_ids) for number in numbers)
    return ImputedTables(layout.program, imputations, select_rows(0, None) if 0 in sizes else None)


def _split_columns(table: Table, layout: ImputationLayout) -> ImputedTables:
    """In Stata's wide style, the column `_2_bmi` is bmi in the second imputation."""
    matches = {name: match for name in table.headers if (match := WIDE_COLUMN.fullmatch(name))}

    def select_columns(number: int) -> Table:
        names = {name: match[2] for name, match in matches.items() if int(match[1]) == number}
        hidden = {*matches, *names.values()}
        return replace(table, headers=[names.get(name, "" if name in hidden else name) for name in table.headers])

    numbers = sorted({int(match[1]) for match in matches.values()})
    return ImputedTables(layout.program, tuple(map(select_columns, numbers)), select_columns(0))


@dataclass(frozen=True)
class _IdList:
    ids: tuple[float, ...]

    def __add__(self, other: "_IdList") -> "_IdList":
        return _IdList(self.ids + other.ids)


def _read_columns(indices: Mapping[str, int], frame: Frame) -> list[Array]:
    return [frame.parse_column(index, name).to_coded_floats() for name, index in indices.items()]


def _list_imputed_ids(indices: Mapping[str, int], frame: Frame) -> _IdList:
    numbers, ids = _read_columns(indices, frame)
    return _IdList(tuple(np.unique(ids[numbers > 0]).tolist()))


def _filter_table(table: Table, indices: Mapping[str, int], number: float, imputed_ids: Array | None) -> Table:
    filter_frame = partial(_filter_frame, list(table.headers), indices, number, imputed_ids)
    if isinstance(table, InMemoryTable):
        return replace(table, frame=filter_frame(table.frame))
    assert isinstance(table, PartitionedTable)
    load_frames = table.frame_loader

    def load_filtered_frames(column_indices: Mapping[str, int]) -> Partitions[Frame]:
        return load_frames({**column_indices, **indices}).map(filter_frame)

    return replace(table, frame_loader=load_filtered_frames, unparsed_frame_loader=None)


def _filter_frame(
    headers: list[str], indices: Mapping[str, int], number: float, imputed_ids: Array | None, frame: Frame
) -> Frame:
    numbers, *ids = _read_columns(indices, frame)
    is_retained = numbers == number
    if imputed_ids is not None:
        is_retained |= (numbers == 0) & ~np.isin(ids[0], imputed_ids)
    rows = np.flatnonzero(is_retained)

    def get_column(index: int) -> RawColumn:
        column = frame.parse_column(index, headers[index], keep_non_answers=True)
        return replace(column.take(rows), unlabelled=column.unlabelled and column.unlabelled.take(rows))

    row_numbers = rows + 1 if frame.row_numbers is None else np.asarray(frame.row_numbers)[rows]
    return replace(frame, size=len(rows), column_getter=get_column, row_numbers=row_numbers)  # type: ignore[arg-type]
