"""Header detection in a sheet or a text file."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from dagwright.errors import DataError
from dagwright.tables.normalization import casefold_name
from dagwright.tables.parsing.numerals import find_valid_decimal_marks

Row = Sequence[str]
HEAD_ROWS = 100
"""The number of rows from which the layout is inferred."""
MAX_HEADER_ROW = 10_000
_MAX_SEARCHED_CELLS = 100_000


class LayoutError(DataError):
    """An error that may result from a wrong choice of sheet or header row."""


def get_nonblank_cells(row: Row) -> list[str]:
    return [cell for cell in row if cell.strip()]


def count_expected_names(row: Row, expected: Collection[str]) -> int:
    """Count the casefolded names in `expected` that occur in `row`."""
    return len({casefold_name(cell) for cell in row}.intersection(expected))


def take_head(rows: Iterator[Row], expected: Collection[str]) -> list[Row]:
    """Return the rows down to the first with two `expected` names, and `HEAD_ROWS` more."""
    head: list[Row] = []
    cell_count = 0
    for row in islice(rows, MAX_HEADER_ROW):
        head.append(row)
        cell_count += len(get_nonblank_cells(row))
        if cell_count > _MAX_SEARCHED_CELLS or (
            cell_count and count_expected_names(row, expected) >= min(2, len(expected))
        ):
            return [*head, *islice(rows, HEAD_ROWS)]
    return head


def reject_blank_head(head: Sequence[Row], origin: str) -> None:
    if not any(map(get_nonblank_cells, head)):
        extent = f" in its first {MAX_HEADER_ROW:,} rows, which are searched for the header"
        raise DataError(f"{origin} is empty{extent if len(head) == MAX_HEADER_ROW else ''}.")


def find_header(rows: Sequence[Row], expected: Collection[str]) -> int:
    """Return the index of the row with most `expected` names, else of the first full-width row."""
    widths = [len(get_nonblank_cells(row)) for row in rows]
    nonzero_widths = sorted(width for width in widths if width)
    typical_width = nonzero_widths[len(nonzero_widths) * 3 // 4] if nonzero_widths else 0
    is_full_width = [width >= max(min(typical_width, 2), typical_width - 1) for width in widths]
    best_index, best_score = is_full_width.index(True) if any(is_full_width) else 0, (1, False)
    for index, row in enumerate(rows if expected else ()):
        score = (count_expected_names(row, expected), is_full_width[index])
        if score > best_score:
            best_index, best_score = index, score
            if score[0] * 2 > min(len(expected), typical_width) and is_full_width[index]:
                break
    return best_index


def build_header_notes(preceding_rows: Iterable[Row], row_number: int) -> tuple[str, ...]:
    has_skipped_rows = any(get_nonblank_cells(row) for row in preceding_rows)
    return (f"The header is in row {row_number}; the rows above it were skipped.",) if has_skipped_rows else ()


def detect_decimal_marks(rows: Sequence[Row]) -> set[str]:
    """Return the decimal marks that some column of `rows` determines unambiguously."""
    marks = set()
    for column in zip(*rows[: max(3, 5_000 // max(map(len, rows), default=1))], strict=False):
        valid_marks = {find_valid_decimal_marks(cell.strip()) for cell in column if "," in cell or "." in cell[1:]}
        if len(unambiguous_marks := valid_marks - {".,"}) == 1:
            marks |= unambiguous_marks - {""}
    return marks
