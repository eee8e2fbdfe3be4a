"""The source text of numbers, which distinguishes codes such as 0389 and 389, or 250.1 and 250.10."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dagwright.tables.dataset import Array
from dagwright.tables.normalization import normalize_text
from dagwright.tables.parsing.raw_column import RawColumn

NON_CANONICAL_PATTERN = r"(?m)^ *-?0[0-9]|^ *-0|[.,+]|[0-9][eE]"
"""Matches every plain number that is not an integer in its shortest form."""


def format_number(number: float) -> str:
    return str(int(number)) if float(number).is_integer() else repr(float(number))


def spell_labels(codes: Array, labels: Sequence[Any]) -> tuple[Array, list[str]]:
    def spell_label(label: Any) -> str:
        if isinstance(label, int | float | np.number):
            return format_number(label)  # type: ignore[arg-type]
        return normalize_text(label.decode(errors="replace") if isinstance(label, bytes) else str(label))

    return codes, list(map(spell_label, labels))


def factorize_values(values: Sequence[Any]) -> tuple[Array, list[Any]]:
    code_by_value: dict[Any, int] = {}
    codes = np.array([code_by_value.setdefault(value, len(code_by_value)) for value in values], np.intp)
    return codes, list(code_by_value)


def get_spellings(raw_column: RawColumn) -> tuple[Array, list[str]]:
    """Return each row's index into the distinct texts, and those texts."""
    if raw_column.spellings:
        return spell_labels(*raw_column.spellings())
    raw_column = raw_column.factorize()
    assert raw_column.numbers is not None
    return spell_labels(raw_column.data, [*raw_column.numbers.tolist(), *raw_column.strings])


def convert_to_text(raw_column: RawColumn) -> RawColumn:
    """Return a categorical column whose levels are the cells as they were written."""
    codes, texts = get_spellings(raw_column)
    if raw_column.missing_mask is not None:
        codes = np.where(raw_column.missing_mask, -1, codes)
    numbers = np.full(len(texts) + 1, np.nan)
    numbers[codes] = raw_column.to_floats()
    text_numbers = {text: number for text, number in zip(texts, numbers.tolist(), strict=False) if number == number}
    metadata = replace(raw_column.metadata, discrete=True, text_numbers=text_numbers)
    return RawColumn(codes, np.empty(0), tuple(texts), metadata)
