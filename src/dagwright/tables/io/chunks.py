"""Splitting of a text file into chunks of complete rows, and of a chunk into cells.

The `csv` module defines the syntax and raises the errors. polars only accelerates rows that are
first verified to be regular, for which it returns the same cells.
"""

import codecs
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from typing import IO, Any

import numpy as np

from dagwright.errors import DataError, is_installed
from dagwright.files import detect_encoding
from dagwright.tables.dataset import Array
from dagwright.tables.io import footers
from dagwright.tables.io.dialect import MAX_ROW_BYTES, Dialect, TextLayout, build_long_row_error

CHUNK_BYTES = 16 << 20
MIN_ACCELERATED_BYTES = 512 << 10
"""`csv` parses a shorter chunk in less time than the import of polars takes."""
_LF, _CR = b"\n\r"
_NON_LETTERS = bytes(range(ord("A")))


def read_utf8_buffers(file: IO[bytes], origin: str) -> Iterator[bytes]:
    """Yield `file` transcoded to UTF-8. The encoding is detected from the first non-ASCII buffer."""
    decoder = None
    try:
        while buffer := file.read(CHUNK_BYTES):
            if decoder is None and (not buffer.isascii() or b"\0" in buffer):
                buffer += file.readline(MAX_ROW_BYTES)  # A split character would mislead the detection.
                decoder = codecs.getincrementaldecoder(detect_encoding(buffer))()
            if decoder and b"\0" in (buffer := decoder.decode(buffer).encode()):
                raise UnicodeError
            yield buffer
        if decoder:
            decoder.decode(b"", final=True)
    except UnicodeError:
        raise DataError(
            f"{origin} is not in a supported data format, or it is damaged: it holds NUL or undecodable "
            "bytes. Save it as CSV (UTF-8), Excel, Parquet, Arrow, Stata, SPSS, SAS or R data."
        ) from None


@dataclass(frozen=True)
class Chunk:
    """Consecutive complete rows of a text file."""

    text: bytes
    first_row_number: int
    row_count: int | None
    """None for the last chunk."""
    row_ends: Array | None = None
    """The result of `_find_row_ends`, if already computed."""

    def parse_columns(
        self, layout: TextLayout, column_indices: Sequence[int], footer: int | None, read_rows: footers.RowReader
    ) -> tuple[dict[int, Any], Any, list[int]]:
        """Return the text columns by index, their row numbers, and row numbers for `reject_subtotal`."""
        first, is_last = self.first_row_number, self.row_count is None
        tail_size = 2 * footers.WINDOW_ROWS + (footer or 0) if is_last else 0
        letters = self.text.translate(None, _NON_LETTERS).lower()  # Much faster to search than the text.
        may_have_label = any(stem.encode() in letters for stem in footers.SUBTOTAL_STEMS)
        regular, tail = None, self.text
        if is_accelerated := len(self.text) >= MIN_ACCELERATED_BYTES and is_installed("polars"):
            label_indices = range(min(footers.LABEL_COLUMNS, layout.width) if may_have_label else 0)
            regular, tail = self._split_regular(layout, sorted({*column_indices, *label_indices}) or [0], tail_size)
        regular_count = 0 if regular is None else regular.height
        rows, row_numbers = [], []
        for row_number, row in layout.parse_rows(tail.decode(), first + regular_count):
            rows.append(row)
            row_numbers.append(row_number)
        if is_last:
            layout.reject_ragged_rows(rows[:-tail_size], row_numbers)
            end = footers.count_data_rows(rows, row_numbers, footer, layout.dialect.origin, read_rows)
            del rows[end:], row_numbers[end:]
        layout.reject_ragged_rows(rows[-tail_size:], row_numbers[-tail_size:])
        labels = ("\t".join(row[: footers.LABEL_COLUMNS]) for row in rows if may_have_label)
        labelled_rows = list(islice(compress(row_numbers, map(footers.SUBTOTAL_PATTERN.search, labels)), 1))
        columns: dict[int, Any] = {i: [row[i] if i < len(row) else "" for row in rows] for i in column_indices}
        if is_accelerated:
            import polars as pl

            columns = {index: pl.Series(cells, dtype=pl.String) for index, cells in columns.items()}
        if regular is None:
            return columns, np.array(row_numbers), labelled_rows
        if may_have_label:
            labelled_rows += [first + index for index in footers.find_subtotal_labels(regular)]
        columns = {index: regular[str(index)].append(cells) for index, cells in columns.items()}
        stop = first + regular_count
        return columns, np.append(np.arange(first, stop), row_numbers) if rows else range(first, stop), labelled_rows

    def _split_regular(self, layout: TextLayout, indices: list[int], tail_size: int) -> tuple[Any, bytes]:
        """Return a polars frame of the leading rows if all are regular, else None, and the remaining text.

        The remaining text has at least `tail_size` nonblank rows.
        """
        import polars as pl

        dialect = layout.dialect
        row_ends = _find_row_ends(self.text, dialect) if self.row_ends is None else self.row_ends
        if row_ends is None or row_ends.size <= 2 * tail_size or np.diff(row_ends, prepend=0).max() > MAX_ROW_BYTES:
            return None, self.text
        row_ends = row_ends[: row_ends.size - 2 * tail_size]
        text, tail = self.text[: row_ends[-1] + 1], self.text[row_ends[-1] + 1 :]
        if not _is_rectangular(text, row_ends, layout):
            return None, self.text
        options: dict[str, Any] = {"separator": dialect.delimiter, "quote_char": dialect.quote, "infer_schema": False}
        cells = skippable = pl.read_csv(text, has_header=False, columns=indices, **options)
        for index, name in zip(indices, cells.columns, strict=True):  # Blank rows, and repeated headers.
            if skippable.height:
                stripped = pl.col(name).str.strip_chars()
                skippable = skippable.filter(stripped.is_in(["", layout.header[index].strip()]).fill_null(True))
        if (
            skippable.height
            or len(list(layout.parse_rows(tail.decode(), self.first_row_number + len(cells)))) < tail_size
        ):
            return None, self.text
        return cells.rename(dict(zip(cells.columns, map(str, indices), strict=True))), tail


def split_chunks(buffers: Iterator[bytes], layout: TextLayout) -> Iterator[Chunk]:
    """Split the text below the header at row boundaries. The last chunk is long enough to hold the footer."""
    row_number, pending, has_cr_line_ends = layout.first_row_number, next(buffers, b""), None
    for buffer in buffers:
        if has_cr_line_ends is None:
            has_cr_line_ends = _LF not in pending and _LF not in buffer
        if len(buffer) > CHUNK_BYTES // 4 and pending:
            pending = pending.replace(b"\r", b"\n") if has_cr_line_ends else pending
            if (row_ends := _find_row_ends(pending, layout.dialect)) is not None and row_ends.size:
                row_count, end = row_ends.size, row_ends[-1] + 1
            else:
                row_count, end = _measure_complete_rows(pending, layout.dialect, row_number)
            if row_count:
                yield Chunk(pending[:end], row_number, row_count, row_ends)
                row_number, pending = row_number + row_count, pending[end:]
            elif len(pending) > MAX_ROW_BYTES:
                raise build_long_row_error(layout.dialect.origin, row_number)
        pending += buffer
    pending = pending.rstrip(b"\x1a")  # The end-of-file marker of DOS.
    yield Chunk(pending if _LF in pending else pending.replace(b"\r", b"\n"), row_number, None)


def _measure_complete_rows(text: bytes, dialect: Dialect, first_row_number: int) -> tuple[int, int]:
    """Return the number of complete rows in `text`, and their length in bytes."""
    lines = text[: text.rfind(_LF) + 1].decode()
    stream, row_count, end = io.StringIO(lines, ""), 0, 0
    try:
        for _ in dialect.parse_records(stream, first_row_number):
            row_count, end = row_count + 1, stream.tell()
    except DataError:
        if stream.tell() < len(lines):
            raise  # Otherwise a quoted cell continues in the next buffer.
    return row_count, len(lines[:end].encode())


def _find_row_ends(text: bytes, dialect: Dialect) -> Array | None:
    """Return the offsets of the unquoted line feeds, or None if only `csv` can find the row boundaries."""
    data, quote = np.frombuffer(text, np.uint8, text.rfind(_LF) + 1), ord(dialect.quote)
    quotes, returns = (np.flatnonzero(data == byte) if byte in text else np.empty(0, int) for byte in (quote, _CR))
    neighbours = data[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]  # data[-1] is a line feed.
    has_stray_quote = not np.isin(neighbours, [ord(dialect.delimiter), _LF, _CR, quote]).all()
    has_bare_return = (np.searchsorted(quotes, returns[data[returns + 1] != _LF]) % 2 == 0).any()
    if dialect.escape or has_stray_quote or has_bare_return:
        return None
    line_ends = np.flatnonzero(data == _LF)
    return line_ends[np.searchsorted(quotes, line_ends) % 2 == 0] if quotes.size else line_ends


def _is_rectangular(text: bytes, row_ends: Array, layout: TextLayout) -> bool:
    """Return whether every row has as many cells as the header. polars would pad a short row."""
    dialect, per_row = layout.dialect, layout.width - 1
    if dialect.delimiter == " " or layout.width != len(layout.header) or not per_row:
        return False
    data = np.frombuffer(text, np.uint8)
    is_delimiter = data == ord(dialect.delimiter)
    if ord(dialect.quote) in text:
        is_delimiter &= ~np.logical_xor.accumulate(data == ord(dialect.quote))
    offsets = np.flatnonzero(is_delimiter)
    return offsets.size == per_row * row_ends.size and bool(
        (offsets[per_row - 1 :: per_row] < row_ends).all() and (offsets[per_row::per_row] > row_ends[:-1]).all()
    )
