"""Shared by the proportional-font formats: decimal alignment, page-width tables and caption numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dagwright.present.document import Document, Figure, Table
from dagwright.present.formats.cells import Column, format_columns, is_numeric_text, measure_text_width
from dagwright.present.formats.panels import COLUMN_GAP, measure_natural_width, split_into_panels

PAGE_WIDTH_CHARACTERS = 92
"""The page width, in digits of the table font."""
MAX_SHORT_TABLE_LINES = 24
"""A table of at most this many lines is kept on one page."""

_SIMPLE_NUMBER = re.compile(r"[(<>+−-]*[\d,]+((?:\.\d+)?[%*)]*)")


class Grid(NamedTuple):
    """Columns that fit a page. Each cell is its text and the invisible padding that aligns its decimal point."""

    header: Sequence[str]
    rows: Sequence[Sequence[tuple[str, str]]]
    numeric: Sequence[bool]
    width_fractions: Sequence[float]
    """Each column's width, as a fraction of the page width."""
    wraps: bool
    is_long: bool


def build_grids(table: Table) -> list[Grid]:
    columns = [_apply_minus_signs(column) for column in format_columns(table)]
    padded = [
        column._replace(texts=list(map(str.__add__, column.texts, compute_decimal_padding(column))))
        for column in columns
    ]
    original = {id(padded_column): column for padded_column, column in zip(padded, columns, strict=True)}
    panels = split_into_panels(padded, PAGE_WIDTH_CHARACTERS - COLUMN_GAP)
    return [_build_grid([original[id(column)] for column in panel.columns], panel.widths) for panel in panels]


def compute_decimal_padding(column: Column) -> list[str]:
    """Return the right padding that aligns the decimal point of each cell."""
    matches = [_SIMPLE_NUMBER.fullmatch(text) if column.numeric else None for text in column.texts]
    longest_suffix = max((match[1] for match in matches if match), key=len, default="")
    return [re.sub(r"\d", "0", longest_suffix[len(match[1]) :]) if match else "" for match in matches]


def number_captions(document: Document) -> Document:
    """Begin captions with "Table 1." or "Figure 1."."""
    counts: Counter[str] = Counter()
    parts = list(document)
    for index, part in enumerate(parts):
        if isinstance(part, Table | Figure) and part.caption:
            counts[kind := type(part).__name__] += 1
            parts[index] = replace(part, caption=f"{kind} {counts[kind]}. {part.caption}")
    return parts


def _apply_minus_signs(column: Column) -> Column:
    if not column.numeric:
        return column
    return column._replace(texts=[t.replace("-", "−") if is_numeric_text(t) else t for t in column.texts])


def _build_grid(columns: Sequence[Column], widths: Sequence[int]) -> Grid:
    sized_columns = list(zip(columns, widths, strict=True))
    cells = [list(zip(column.texts, compute_decimal_padding(column), strict=True)) for column in columns]
    line_counts = [[1 + measure_text_width(text) // (width + 1) for text in c.texts] for c, width in sized_columns]
    # Add 2 characters, because one word can be much wider than its character count suggests.
    required_widths = [width + COLUMN_GAP + 2 for width in widths]
    page_width = max(PAGE_WIDTH_CHARACTERS, sum(required_widths))
    return Grid(
        header=[column.header for column in columns],
        rows=list(zip(*cells, strict=True)),
        numeric=[column.numeric for column in columns],
        width_fractions=[width / page_width for width in required_widths],
        wraps=any(width < measure_natural_width(column) for column, width in sized_columns),
        is_long=sum(map(max, zip(*line_counts, strict=True))) > MAX_SHORT_TABLE_LINES,
    )
