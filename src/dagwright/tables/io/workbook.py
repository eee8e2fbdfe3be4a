"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import islice
from typing import IO, Any

from dagwright.errors import DataError, format_list, import_extra
from dagwright.tables.backends.table import Table
from dagwright.tables.io import footers, headers, xlsx
from dagwright.tables.io.source import FileSource, wrap_parse_errors
from dagwright.tables.io.subtotals import InMemorySheet
from dagwright.tables.messages import format_read_option
from dagwright.tables.normalization import casefold_name
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.raw_column import CellError

Cells = list[list[Any]]
"""The rows of a sheet, from cell A1. An empty cell or an error is ""."""
_DAY_ZERO, _DAY = datetime(1899, 12, 31), timedelta(days=1)


def open_table(source: FileSource) -> Table:
    content = source.path.read_bytes()
    with wrap_parse_errors(source.origin, "a workbook"):
        xlsx.reject_oversized_workbook(source)
        workbook = _load_workbook(content, source.origin)

        @lru_cache(maxsize=1)
        def load_sheet(name: str) -> Any:
            return workbook.get_sheet_by_name(name, load_merged_cells=False)

        def read_cells(name: str, row_count: int | None = None) -> Cells:
            cells: Cells = load_sheet(name).to_python(skip_empty_area=False, nrows=row_count)
            return cells

        sheet = _select_sheet(workbook.sheet_names, read_cells, source)
        cells, uncalculated_rows = read_cells(sheet), xlsx.find_uncalculated_formulas(source, sheet)
    origin = source.origin if len(workbook.sheet_names) == 1 else f"{source.origin}, sheet {sheet!r}"
    head = headers.take_head(map(_format_row, cells), source.expected)
    headers.reject_blank_head(head, origin)
    header_index = headers.find_header(head, source.expected)
    row_numbers = _find_data_rows(cells, header_index, source.footer, origin)
    first_rows = (cells[row_number - 1] for row_number in row_numbers[: headers.HEAD_ROWS])
    marks = headers.detect_decimal_marks([[cell if type(cell) is str else "" for cell in row] for row in first_rows])
    default_decimal = min(marks) if len(marks) == 1 else None
    parse_options = replace(source.parse_options, default_decimal=default_decimal, is_typed_source=False)

    def get_column(index: int) -> list[Any]:
        if index in uncalculated_rows and (formula_rows := set(uncalculated_rows[index]).intersection(row_numbers)):
            raise CellError(
                row_numbers.index(min(formula_rows)),
                "the cell holds a formula that has not been calculated. Open the workbook in a "
                "spreadsheet program, recalculate it and save it.",
            )
        return _convert_cells([cells[row_number - 1][index] for row_number in row_numbers])

    return InMemorySheet(
        headers=head[header_index],
        origin=source.origin,
        sheet=sheet if len(workbook.sheet_names) > 1 else None,
        notes=headers.build_header_notes(head[:header_index], header_index + 1),
        content=content,
        footer=source.footer,
        frame=Frame(len(row_numbers), get_column, parse_options, origin, row_numbers),
    )


def list_sheet_names(file: IO[bytes]) -> list[str]:
    """Return no names if `file` is not a readable workbook."""
    if file.read(4) not in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return []
    file.seek(0)
    try:
        with wrap_parse_errors("", "a workbook"):
            return list(_load_workbook(file.read(), "").sheet_names)
    except DataError:
        return []


def _load_workbook(content: bytes, origin: str) -> Any:
    calamine = import_extra("python_calamine", "files")
    with suppress(calamine.CalamineError):
        return calamine.load_workbook(io.BytesIO(content))
    if re.search(rb"word/document\.xml|ppt/presentation\.xml|opendocument\.text|W\0o\0r\0d\0D\0o\0c", content):
        raise DataError(f"{origin} is a document, not a table of data. Copy the table into a workbook or a CSV file.")
    if "EncryptedPackage".encode("utf-16-le") in content:
        raise DataError(f"{origin} is protected by a password. Save a copy without it.")
    # calamine refuses an archive whose duplicated headers differ, even in a timestamp.
    with zipfile.ZipFile(io.BytesIO(content)) as original, zipfile.ZipFile(buffer := io.BytesIO(), "w") as repacked:
        for name in original.namelist():
            repacked.writestr(name, original.read(name))
    return calamine.load_workbook(io.BytesIO(buffer.getvalue()))


def _format_row(row: Sequence[Any]) -> headers.Row:
    return [f"{cell:.15g}" if type(cell) is float else str(cell) for cell in row]


def _select_sheet(names: list[str], read_cells: Callable[[str, int], Cells], source: FileSource) -> str:
    if source.sheet is not None:
        requested_sheet = str(source.sheet)
        matches = [name for name in names if casefold_name(name) == casefold_name(requested_sheet)]
        if matches or (requested_sheet.isdecimal() and 0 < int(requested_sheet) <= len(names)):
            return matches[0] if matches else names[int(requested_sheet) - 1]
        raise DataError(f"{source.origin} has no sheet {requested_sheet!r}. It has {format_list(map(repr, names))}.")
    if len(names) == 1:
        return names[0]
    scores = {}
    for name in names:
        head = headers.take_head(map(_format_row, read_cells(name, headers.MAX_HEADER_ROW)), source.expected)
        nonblank_rows = filter(headers.get_nonblank_cells, head)
        scores[name] = max((headers.count_expected_names(row, source.expected) for row in nonblank_rows), default=-1)
    best_sheets = [name for name in names if scores[name] == max(scores.values())]
    if len(best_sheets) > 1 and scores[best_sheets[0]] >= 0:
        raise headers.LayoutError(
            f"{source.origin} has several sheets that could hold the data: "
            f"{format_list(map(repr, best_sheets))}. Choose one with {format_read_option('sheet', best_sheets[0])}."
        )
    return best_sheets[0]


def _find_data_rows(cells: Cells, header_index: int, footer: int | None, origin: str) -> list[int]:
    """Return the row numbers of the data, without blank rows, repeated headers and the footer."""
    row_numbers = [
        row_number
        for row_number, row in enumerate(cells[header_index + 1 :], header_index + 2)
        if row != cells[header_index] and any(type(cell) is not str or cell.strip() for cell in row)
    ]

    def read_rows(start: int, stop: int) -> Iterator[headers.Row]:
        selected = row_numbers[bisect_left(row_numbers, start) : bisect_left(row_numbers, stop)]
        return (_format_row(cells[row_number - 1]) for row_number in selected)

    tail = row_numbers[-2 * footers.WINDOW_ROWS - (footer or 0) :]
    end = footers.count_data_rows([_format_row(cells[number - 1]) for number in tail], tail, footer, origin, read_rows)
    if not (data_rows := row_numbers[: len(row_numbers) - len(tail) + end]):
        raise DataError(f"{origin} has a header, but no rows of data.")
    labelled_rows = (
        row_number
        for row_number in data_rows
        for cell in cells[row_number - 1][: footers.LABEL_COLUMNS]
        if type(cell) is str and footers.SUBTOTAL_PATTERN.search(cell)
    )
    footers.reject_subtotal(list(islice(labelled_rows, 1)), footer, origin, read_rows)
    return data_rows


def _convert_cells(cells: list[Any]) -> list[Any]:
    """Convert durations and times of day to days, booleans to text, and empty cells to None."""
    if (cell_types := set(map(type, cells))) <= {float, str}:
        return cells if len(cell_types) == 1 else [None if cell == "" else cell for cell in cells]
    # Under a format such as h:mm, a duration of over a day is returned as a date in 1900.
    is_duration = not cell_types.isdisjoint({time, timedelta}) and all(
        cell.year <= 1900 for cell in cells if isinstance(cell, date)
    )

    def convert_cell(cell: Any) -> Any:
        if not is_duration or not isinstance(cell, date | time | timedelta):
            return str(cell).lower() if type(cell) is bool else None if cell == "" else cell
        if isinstance(cell, timedelta):
            return cell / _DAY
        moment = datetime.fromisoformat(f"{_DAY_ZERO.date()} {cell}" if isinstance(cell, time) else str(cell))
        return (moment - _DAY_ZERO) / _DAY + (moment >= datetime(1900, 3, 1))  # Excel counts 29 February 1900.

    return list(map(convert_cell, cells))
