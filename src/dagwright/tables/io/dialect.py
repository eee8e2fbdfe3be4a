"""Dialect and layout detection for delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from dagwright.errors import DataError, format_list
from dagwright.tables.io import headers
from dagwright.tables.io.headers import MAX_HEADER_ROW, LayoutError, Row, get_nonblank_cells
from dagwright.tables.normalization import casefold_name

MAX_ROW_BYTES = 16 << 20
_HEAD_CHARACTERS = 1 << 20
_DELIMITERS = ",;\t|"

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))  # A cell may hold a document.


def build_long_row_error(origin: str, row_number: int) -> DataError:
    return DataError(
        f"{origin}, row {row_number} is longer than the limit of {MAX_ROW_BYTES >> 20} MB. Close any "
        "open quotation in it, remove its longest cells, or save the table as Parquet."
    )


@dataclass(frozen=True)
class Dialect:
    origin: str
    delimiter: str
    quote: str = '"'
    escape: str | None = None

    def parse_records(self, text: io.StringIO, first_row_number: int) -> Iterator[list[str]]:
        """Yield the cells of each record. Errors number the records from `first_row_number`."""
        reader = csv.reader(
            text,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for row in reader:
                yield row
                first_row_number += 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise build_long_row_error(self.origin, first_row_number) from None
            raise DataError(
                f"{self.origin}, row {first_row_number}: a quotation mark is not closed where the cell ends. "
                "The file may be truncated. Otherwise close the quotation, or double the quotation mark."
            ) from None


@dataclass(frozen=True)
class TextLayout:
    dialect: Dialect
    header: tuple[str, ...]
    width: int
    """The modal number of cells in a row."""
    first_row_number: int
    """The number of the row below the header."""
    default_decimal: str | None
    notes: tuple[str, ...]
    is_header_guessed: bool
    """Whether the header has none of the expected names."""
    is_irregular: bool
    """Whether at most half of the first rows are as wide as the header, which has none of the expected names."""

    def parse_rows(self, text: str, first_row_number: int) -> Iterator[tuple[int, Row]]:
        """Yield the row number and the cells of each row that is neither blank nor a repeated header."""
        header, records = list(self.header), self.dialect.parse_records(io.StringIO(text, ""), first_row_number)
        return ((i, row) for i, row in enumerate(records, first_row_number) if row != header and "".join(row).strip())

    def reject_ragged_rows(self, rows: Sequence[Row], row_numbers: Sequence[int]) -> None:
        named_width = _get_named_width(self.header)
        for row, row_number in zip(rows, row_numbers, strict=False):
            if len(row) == len(self.header) or (
                len(row) in (self.width, named_width) and not get_nonblank_cells(row[len(self.header) :])
            ):
                continue
            cause = (
                "A cell is missing, or the file is truncated."
                if len(row) < len(self.header)
                else f"Put a cell that holds {self.dialect.delimiter!r} in quotation marks."
            )
            if self.is_header_guessed:
                cause += f" No name in use is in the first {MAX_HEADER_ROW:,} rows, which are searched for the header."
            raise LayoutError(
                f"{self.dialect.origin}, row {row_number} has {len(row)} "
                f"cell{'s' * (len(row) != 1)}, but the header has {len(self.header)}. {cause}"
            )


def _get_named_width(header: Row) -> int:
    return max((column_number for column_number, name in enumerate(header, 1) if name.strip()), default=0)


def detect_layout(text: str, expected: Collection[str], origin: str) -> tuple[TextLayout, int]:
    """Return the layout of a file that starts with `text`, and the offset in `text` of the first data row."""
    lines: list[str] = []

    def split_line(match: re.Match[str]) -> Row:
        lines.append(match[0])
        if len(match[0]) >= MAX_ROW_BYTES:
            raise build_long_row_error(origin, len(lines))
        return [cell.strip("\"' \r\n") for cell in re.split(f"[{_DELIMITERS}]", match[0])]

    unquoted_rows = headers.take_head(map(split_line, re.finditer(r"[^\r\n]*(?:\r\n?|\n|\Z)", text)), expected)
    headers.reject_blank_head(unquoted_rows, origin)
    header_index = headers.find_header(unquoted_rows, expected)
    if list(map(casefold_name, unquoted_rows[header_index])) == list(expected) and len(expected) == 1:
        dialect = Dialect(origin, "\t")  # A single column, whose cells may hold spaces.
    else:
        dialect = _sniff_dialect(lines[header_index:], origin)
    stream = io.StringIO(text[: max(sum(map(len, lines)), _HEAD_CHARACTERS)], "")
    rows, row_end_offsets = [], []
    try:
        for row in islice(dialect.parse_records(stream, 1), max(len(lines), headers.HEAD_ROWS)):
            rows.append(row)
            row_end_offsets.append(stream.tell())
    except DataError:
        if not any(map(get_nonblank_cells, rows)):
            raise  # Otherwise the error is raised when the data rows are parsed.
    header_index = headers.find_header(rows, expected)
    header, body = rows[header_index], [row for row in rows[header_index + 1 :] if get_nonblank_cells(row)]
    width = Counter(map(len, body or [header])).most_common(1)[0][0]
    notes = headers.build_header_notes(rows[:header_index], header_index + 1)
    if width == len(header) + 1 and _has_row_names(body):
        header = ["", *header]
        notes += ("The header has one cell too few, so the first column was read as row names.",)
    if width < _get_named_width(header):
        width = len(header)
    default_decimal = _infer_default_decimal(
        headers.detect_decimal_marks([row for row in body if len(row) == width]), dialect
    )
    has_name = headers.count_expected_names(header, expected)
    is_guessed = bool(expected) and not has_name
    is_irregular = not has_name and len(body) > 1 and 2 * sum(len(row) == len(header) for row in body) <= len(body)
    layout = TextLayout(
        dialect, tuple(header), width, header_index + 2, default_decimal, notes, is_guessed, is_irregular
    )
    return layout, row_end_offsets[header_index]


def _sniff_dialect(lines: Sequence[str], origin: str) -> Dialect:
    """Detect the dialect, among the delimiters that occur in the header, `lines[0]`.

    Unrestricted, the sniffer mistakes apostrophes and backslashes in text for quote characters.
    """
    candidates = [delimiter for delimiter in _DELIMITERS if delimiter in lines[0]] or [" "]
    quote = "'" if lines[0].startswith("'") else '"'
    sample = "".join(line[:2_000] for line in lines[:20])
    may_escape = f"\\{quote}" in sample
    if len(candidates) == 1 and not may_escape:
        return Dialect(origin, candidates[0], quote)
    from clevercsv import Detector

    detected = Detector().detect(sample, candidates)
    if detected is None or not detected.delimiter:
        raise LayoutError(
            f"{origin}: cannot tell whether {format_list(map(repr, candidates), 'or')} separates the "
            "columns. Give every row the same number of cells, and put the column names in "
            "quotation marks."
        )
    escape = "\\" if may_escape and detected.escapechar == "\\" else None
    return Dialect(origin, detected.delimiter, quote, escape)


def _has_row_names(body: Sequence[Row]) -> bool:
    """R's write.table gives the row names no header cell."""
    return (
        len({row[0] for row in body}) == len(body)
        and all(len(row) == len(body[0]) for row in body[:-1])
        and any(row[-1].strip() for row in body)
    )


def _infer_default_decimal(marks: set[str], dialect: Dialect) -> str | None:
    if marks == {"."} or (marks == {","} and dialect.delimiter != ","):
        return marks.pop()
    return None if dialect.delimiter == ";" or marks == {","} else "?"
