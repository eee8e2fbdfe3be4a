"""Text and table-cell formatting shared by all formats."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

from dagwright.present.document import Cell, FormattedNumber, Table
from dagwright.present.numbers import format_number

_NUMBER_PATTERN = r"[-+−<>≤≥]? ?(?:\d[\d,]*\.?\d*(?:e[-+]?\d+)?|\.\d+|∞)[%×]?\**"
_NUMERIC_TEXT_PATTERN = rf"[(\[]?{_NUMBER_PATTERN}(?:(?: to |, | of |\s[(\[]){_NUMBER_PATTERN}){{0,2}}[)\]]?"
_BLANK_TEXTS = {"", "-", "–", "—"}
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


class Column(NamedTuple):
    """A formatted table column. A numeric column is right-aligned and never wrapped."""

    header: str
    texts: Sequence[str]
    numeric: bool


def escape_unprintable(text: str) -> str:
    """Escape control characters, which a terminal would interpret and XML forbids."""
    text = text.replace("\r\n", "\n").replace("\t", " ")
    return text if text.isprintable() else re.sub(_UNPRINTABLE, lambda c: ascii(c[0])[1:-1], text)


def measure_text_width(text: str) -> int:
    """Return the width of one line, in terminal cells."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def format_cell(cell: Cell) -> str:
    match cell:
        case None:
            return ""
        case FormattedNumber():
            return cell.text
        case str():
            return escape_unprintable(cell)
        case bool():
            return "yes" if cell else "no"
        case _:
            return f"{cell:,}" if isinstance(cell, Integral) else format_number(cell)


def is_numeric_text(text: str) -> bool:
    """Whether text is a printed number, such as "-1.5**", "(0.02)" or "1 to 2"."""
    return len(text) < 80 and bool(re.fullmatch(_NUMERIC_TEXT_PATTERN, text))


def format_columns(table: Table) -> list[Column]:
    columns = []
    for index, header in enumerate(table.header):
        cells = [row[index] if index < len(row) else None for row in table.rows]
        texts = [format_cell(cell) for cell in cells]
        # The first column names the rows, even where the names are digits.
        numeric_flags = [
            index > 0 and is_numeric_text(text) if isinstance(cell, str) else not isinstance(cell, bool)
            for cell, text in zip(cells, texts, strict=True)
            if text not in _BLANK_TEXTS
        ]
        columns.append(Column(escape_unprintable(header), texts, 2 * sum(numeric_flags) >= max(len(numeric_flags), 1)))
    return columns


def to_rows(columns: Sequence[Column]) -> list[tuple[str, ...]]:
    return list(zip(*(column.texts for column in columns), strict=True))
