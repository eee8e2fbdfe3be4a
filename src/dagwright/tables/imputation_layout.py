"""Recognise a table that holds several imputations, by the columns that each program adds."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dagwright.errors import DataError
from dagwright.tables.parsing.frames import Frame


class ImputationLayout(NamedTuple):
    program: str
    number_column: str | None
    """The imputation of each row, with 0 for the original data. None if the imputations are further columns."""
    id_column: str | None = None


WIDE_COLUMN = re.compile(r"_([1-9]\d*)_(.+)")
_LONG_LAYOUTS = (
    ImputationLayout("mice", ".imp", ".id"),
    ImputationLayout("Stata", "_mi_m", "_mi_id"),
    ImputationLayout("Stata", "_mj", "_mi"),
    ImputationLayout("SAS", "_Imputation_"),
    ImputationLayout("SPSS", "Imputation_"),
)


def find_imputation_layout(headers: Sequence[str]) -> ImputationLayout | None:
    for layout in _LONG_LAYOUTS:
        if layout.number_column in headers:
            return layout
    is_wide = any(header.startswith("_2_") and {header[3:], f"_1_{header[3:]}"} <= {*headers} for header in headers)
    return ImputationLayout("Stata", None) if is_wide else None


class RowCounts(NamedTuple):
    """The number of rows of each imputation, as a summary of a frame."""

    by_number: Counter[float]

    @classmethod
    def from_frame(cls, name: str, index: int, frame: Frame) -> "RowCounts":
        if np.isnan(numbers := frame.parse_column(index, name).to_coded_floats()).any():
            location = frame.format_location(int(np.isnan(numbers).argmax()), name)
            raise DataError(f"{location}: this column must hold the number of each row's imputation.")
        values, counts = np.unique(numbers, return_counts=True)
        return cls(Counter(dict(zip(values.tolist(), counts.tolist(), strict=True))))

    def __add__(self, other: "RowCounts") -> "RowCounts":  # type: ignore[override]
        return RowCounts(self.by_number + other.by_number)
