"""Detection of total rows and note rows, which must not be read as data."""

import math
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from dagwright.errors import DataError
from dagwright.tables.dataset import Array
from dagwright.tables.io.headers import Row, get_nonblank_cells
from dagwright.tables.messages import format_read_option
from dagwright.tables.normalization import casefold_name, normalize_text
from dagwright.tables.parsing.numerals import AmbiguousValueError, find_valid_decimal_marks, parse_numbers

RowReader = Callable[[int, int], Iterable[Row]]
"""Takes `start` and `stop`, and yields the table's nonblank rows whose row numbers are in that range."""

WINDOW_ROWS = 50
"""The maximum length of a detected footer, and the number of adjacent rows that a total is first compared with."""
LABEL_COLUMNS = 3
"""The number of leading columns searched for a subtotal label."""
SUBTOTAL_STEMS = ("total", "totaal", "summe", "gesamt", "ergebnis")
SUBTOTAL_PATTERN = re.compile(rf"(?i)\b(?:sub|sous-|zwischen)?(?:{'|'.join(SUBTOTAL_STEMS)})\b")
_TOTAL_PATTERN = re.compile(
    r"(?:grand |overall )?(?:totals?|totaal|totale|totaux|summe|summa|suma|gesamt\w*|insgesamt)\b.*"
    r"|(?:sum|mean|average|median|mittelwert|moyenne):?"
)
_NOTE_PATTERN = re.compile(r"(?:notes?|sources?|quelle)\s?(?::|$)|\*")


def count_data_rows(
    rows: Sequence[Row], row_numbers: Sequence[int], footer: int | None, origin: str, read_rows: RowReader
) -> int:
    """Return how many of `rows` are data, and raise on an undeclared footer.

    `rows` are the table's last nonblank rows: all, or at least `footer` plus twice `WINDOW_ROWS`.
    """
    if footer is not None:
        return max(0, len(rows) - footer)
    end, footer_kind = len(rows), None
    while end > max(1, len(rows) - WINDOW_ROWS):
        *window, row = rows[max(0, end - 1 - WINDOW_ROWS) : end]
        follows_blank_row = row_numbers[end - 1] - row_numbers[end - 2] > 1
        if not (kind := _classify_footer(row, window, partial(read_rows, 0, row_numbers[end - 1]), follows_blank_row)):
            break
        end, footer_kind = end - 1, kind
    if footer_kind is None:
        return end
    count, text = len(rows) - end, get_nonblank_cells(rows[end])[0].strip()
    raise DataError(
        f"{origin}, row {row_numbers[end]} ({text[:60]!r}) looks like {footer_kind}, not data. Delete it"
        f"{' and the rows below, or exclude them' if count > 1 else ', or exclude it'} with "
        f"{format_read_option('footer', count)}. If it is data, use {format_read_option('footer', 0)}."
    )


def find_subtotal_labels(cells: Any) -> list[int]:
    """Return the first row index with a subtotal label in each label column of the polars frame `cells`."""
    matches = (column.str.contains(SUBTOTAL_PATTERN.pattern) for column in cells.get_columns()[:LABEL_COLUMNS])
    return [index for is_match in matches for index in is_match.arg_true()[:1]]


def reject_subtotal(labelled_rows: Sequence[int], footer: int | None, origin: str, read_rows: RowReader) -> None:
    """Raise if the first of the row numbers `labelled_rows` sums the rows above it, or is above the rows it sums."""
    if not labelled_rows or footer == 0:
        return
    row_number = min(labelled_rows)
    *window, row = read_rows(row_number - WINDOW_ROWS, row_number + 1)
    read_summands = partial(read_rows, 0, row_number) if window else partial(read_rows, row_number + 1, sys.maxsize)
    if _has_column_sums(row, window or list(islice(read_summands(), WINDOW_ROWS)), read_summands, 1):
        label = next(cell.strip() for cell in row if SUBTOTAL_PATTERN.search(cell))
        raise DataError(
            f"{origin}, row {row_number} ({label[:60]!r}) holds the sums of other rows, as a subtotal does. "
            f"Delete every such row. If it is data, use {format_read_option('footer', 0)}."
        )


def _classify_footer(
    row: Row, window: Sequence[Row], read_above: Callable[[], Iterable[Row]], follows_blank_row: bool
) -> str | None:
    cells = get_nonblank_cells(row)
    label, label_index, width = casefold_name(cells[0]), list(row).index(cells[0]), len(window[0])
    is_total = _TOTAL_PATTERN.fullmatch(label)
    is_isolated = len(cells) == 1 < width and (follows_blank_row or re.search(r"[ :*©`]", label))
    is_note = is_isolated or (len(cells) < width and _NOTE_PATTERN.match(label))
    if (is_total or is_note) and not find_valid_decimal_marks(label):
        levels = (casefold_name(other[label_index]) for other in read_above() if len(other) > label_index)
        if label not in levels:
            return "a row of totals" if is_total else "a note"
    return "a row of totals" if _has_column_sums(row, window, read_above, 1 if len(cells) < width else 2) else None


def _has_column_sums(row: Row, window: Sequence[Row], read_all: Callable[[], Iterable[Row]], min_count: int) -> bool:
    """Return whether most numbers in `row`, and at least `min_count`, are the sums of their columns.

    The adjacent rows in `window` decide nearly every case, so `read_all` is seldom called.
    """
    indices = [index for index, cell in enumerate(row) if find_valid_decimal_marks(normalize_text(cell))]
    required_count = max(min_count, len(indices) // 2 + 1)
    undecided = {}
    for index in indices:
        total, (signed_sum, absolute_sum, term_count) = _sum_column(row, window, index)
        if _is_sum(total, signed_sum, term_count) or (term_count >= 20 and abs(total) > 4 * absolute_sum):
            required_count -= 1
        elif abs(total) > absolute_sum / 8:
            undecided[index] = total, np.zeros(3)
    rows = iter(read_all())
    while 0 < required_count <= len(undecided) and (batch := list(islice(rows, 10_000))):
        for index, (total, sums) in list(undecided.items()):
            sums += _sum_column(row, batch, index)[1]
            if sums[0] == sums[1] > 2 * abs(total):  # A sum of nonnegative terms only grows.
                del undecided[index]
    return sum(_is_sum(total, sums[0], sums[2]) for total, sums in undecided.values()) >= required_count


def _is_sum(total: float, signed_sum: float, term_count: float) -> bool:
    return bool(term_count >= 3 and math.isclose(signed_sum, total, rel_tol=1e-6))


def _sum_column(row: Row, summands: Sequence[Row], index: int) -> tuple[float, Array]:
    """Return `row[index]` as a number, and that column's sum, absolute sum and nonzero count in `summands`."""
    cells = (normalize_text(other[index]) for other in (row, *summands) if len(other) > index)
    try:
        numbers, _ = parse_numbers(dict(enumerate(cells)), None, ".")
    except AmbiguousValueError:
        return math.nan, np.full(3, math.nan)
    total, terms = numbers.pop(0, 0), numbers.values()
    return total, np.array([sum(terms), sum(map(abs, terms)), sum(map(bool, terms))], float)
