"""Compute column widths that fit a table to a width in characters, without wrapping a number."""

from collections.abc import Sequence
from typing import NamedTuple

from dagwright.present.formats.cells import Column, measure_text_width

MAX_WORD_WIDTH = 34
"""Longer words of text may be broken across lines."""
MIN_TEXT_COLUMN_WIDTH = 16
COLUMN_GAP = 2


class Panel(NamedTuple):
    """Columns that fit side by side, and the width that each gets."""

    columns: Sequence[Column]
    widths: Sequence[int]


def split_into_panels(columns: Sequence[Column], max_width: int) -> list[Panel]:
    """Wrap text and headers until the table fits; else split it, repeating the first column."""
    min_widths = [_compute_min_width(column) for column in columns]
    groups: list[list[int]] = []
    for index in range(len(columns)):
        used_width = sum(min_widths[i] + COLUMN_GAP for i in groups[-1]) if groups else 0
        if groups and (index == 1 or used_width + min_widths[index] <= max_width):
            groups[-1].append(index)
        else:
            groups.append([0, index] if index else [0])
    return [
        _distribute_width([columns[i] for i in group], [min_widths[i] for i in group], max_width) for group in groups
    ]


def measure_natural_width(column: Column) -> int:
    return max(_measure_max_width([column.header, *column.texts]), 1)


def _measure_max_width(texts: Sequence[str]) -> int:
    return max((measure_text_width(line) for text in texts for line in text.split("\n")), default=0)


def _compute_min_width(column: Column) -> int:
    body_width = _measure_max_width(column.texts)
    if not column.numeric:
        word_width = _measure_max_width([word for text in column.texts for word in text.split(" ")])
        body_width = min(max(word_width, min(body_width, MIN_TEXT_COLUMN_WIDTH)), MAX_WORD_WIDTH)
    return max(body_width, min(_measure_max_width(column.header.split(" ")), MAX_WORD_WIDTH), 1)


def _distribute_width(columns: Sequence[Column], widths: list[int], max_width: int) -> Panel:
    """Distribute the unused width: first to unwrap the rows, narrowest column first, then the headers."""
    unused_width = max_width - sum(widths) - COLUMN_GAP * (len(widths) - 1)
    for target_widths in ([_measure_max_width(c.texts) for c in columns], [measure_natural_width(c) for c in columns]):
        while unused_width > 0 and (narrow_indices := [i for i, w in enumerate(widths) if w < target_widths[i]]):
            widths[min(narrow_indices, key=widths.__getitem__)] += 1
            unused_width -= 1
    return Panel(columns, widths)
