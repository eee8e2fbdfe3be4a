"""Inference of one decimal mark, unit and date order for a text column that spans several chunks."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

from dagwright.errors import DataError
from dagwright.tables.parsing.dates import TWO_DIGIT_YEARS
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.numerals import DECIMAL_STYLES
from dagwright.tables.parsing.raw_column import RawColumn
from dagwright.tables.parsing.text import ZERO_PADDED

_DIGITS_PATTERN = re.compile("[0-9]+")
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


def detect_format(frame: Frame, index: int, name: str) -> Hashable:
    """Return a key that differs between frames whose column `index` was parsed by different rules."""
    try:
        metadata = frame.parse_column(index, name).metadata
    except DataError:
        return None
    return metadata.unit, metadata.styles - {DECIMAL_STYLES["."], TWO_DIGIT_YEARS, ZERO_PADDED}


@dataclass(frozen=True)
class FormatSample:
    """The first cell of each digit pattern in a column, from which inference gives the whole column's result."""

    cells: dict[Hashable, tuple[int, str]]
    """The row number and the text, by pattern."""

    @classmethod
    def from_frame(cls, frame: Frame, index: int) -> "FormatSample":
        assert frame.row_numbers is not None
        cells: dict[Hashable, tuple[int, str]] = {}
        for row_number, text in zip(frame.row_numbers, frame.column_getter(index), strict=True):
            if text and (integers := _DIGITS_PATTERN.findall(text)):
                # The values of the first two integers tell days from months, and detect a leading zero.
                leading_values = (min(int(digits[:3]), 32) for digits in integers[:2])
                cells.setdefault((text.translate(_DIGITS_TO_ZERO), *leading_values), (row_number, text))
        return cls(cells)

    def __add__(self, other: "FormatSample") -> "FormatSample":
        return FormatSample(self.cells | other.cells | self.cells)

    def parse_column(self, frame: Frame, index: int, name: str) -> RawColumn:
        """Parse column `index` of `frame` with the sampled cells prepended, then remove them."""
        assert frame.row_numbers is not None
        row_numbers = [*(row_number for row_number, _ in self.cells.values()), *frame.row_numbers]
        texts = [*(text for _, text in self.cells.values()), *frame.column_getter(index)]
        extended = replace(frame, size=len(texts), column_getter=lambda _: texts, row_numbers=row_numbers)
        return extended.parse_column(index, name).take(slice(len(self.cells), None))
