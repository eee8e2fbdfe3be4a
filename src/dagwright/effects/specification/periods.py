"""The chronological order of a period column's levels, and the event times between them."""

import calendar
import re

import numpy as np

from dagwright.errors import DataError
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array

_MONTHS = "|".join(name[:3].lower() for name in calendar.month_name[1:]).split("|")
_MONTH_PATTERN = re.compile(rf"(?<![a-z])({'|'.join(_MONTHS)})[a-z]*")
_YEAR_PATTERN = re.compile(r"(?<!\d)[12]\d{3}|[12]\d{3}(?!\d)")
_QUARTER_PATTERN = re.compile(r"q([1-4])(?=[12]\d{3})")
_SIGNED_PATTERN = re.compile(r"([^\d-]*)(-?\d{1,3})(\D*)")
_PHASES = ("pre|before|baseline", "post|after|follow|endline")
_MAX_PLAIN_PERIOD = 10_000
"""Larger numbers are dates, or codes such as 201912, whose differences do not count periods."""


def order_periods(column: Column) -> Array:
    """Return the indices of the column's levels, earliest first."""
    labels = [str(level).casefold() for level in column.levels]
    if column.values is not None and not any(isinstance(level, str) for level in column.levels):
        return np.argsort(column.values)
    keys = _parse_offsets(labels) or [_parse_label(label) for label in labels]
    if len({template for template, _ in keys}) == 1 and len({key for _, key in keys}) == len(keys):
        order = sorted(range(len(keys)), key=lambda index: keys[index][1])
        if _is_unambiguous(labels, [keys[index][1] for index in order]):
            return np.array(order)
    if column.values is not None:
        return np.argsort(column.values)
    if column._order == "ranked" or (column._order == "listed" and labels != sorted(labels)):
        return np.arange(len(labels))
    raise DataError(
        f"The order of the periods in {column.name} ({column.format_levels(max_items=4)}) is unclear. Write them as "
        "numbers, as dates, or as labels with a four-digit year such as 2019Q4."
    )


def compute_period_times(column: Column, order: Array) -> Array:
    """Return the integers whose differences are event times: the periods' own numbers, such as years, or ranks."""
    is_plain = all(type(level) is int and abs(level) < _MAX_PLAIN_PERIOD for level in column.levels)
    return np.array(column.levels)[order] if is_plain else np.arange(len(order))


def _parse_offsets(labels: list[str]) -> list[tuple[str, tuple[float, ...]]] | None:
    """Read labels that differ only in a signed number, such as week -4 and week 2. "baseline" is 0.

    A hyphen that every label has between its text and its number, as in wave-1, is no sign.
    """
    keys, is_hyphenated = {}, True
    for label in set(labels) - {"baseline"}:
        if not (match := _SIGNED_PATTERN.fullmatch(re.sub(r"-(?!\d)", " ", label).replace("\N{MINUS SIGN}", "-"))):
            return None
        keys[label] = f"{match[1].strip()}#{match[3].removesuffix('s')}", float(match[2])
        is_hyphenated &= match[1][-1:].isalpha() and match[2].startswith("-")
    templates = {template for template, _ in keys.values()}
    if len(templates) != 1:
        return None
    numbers = (keys[label][1] if label in keys else 0.0 for label in labels)
    return [("", (abs(number) if is_hyphenated else number,)) for number in numbers]


def _parse_label(label: str) -> tuple[str, tuple[float, ...]]:
    """Return the text of `label` without its times, and those times with the most significant first."""
    for index, pattern in enumerate(_PHASES):
        if re.match(rf"(?:{pattern})\D*$", label):
            return "", (index,)
    label = _QUARTER_PATTERN.sub(r"q\1 ", label)
    years = [float(year) for year in _YEAR_PATTERN.findall(label)[:1]]
    label = _YEAR_PATTERN.sub("", label, count=1)
    months = [_MONTHS.index(month) for month in _MONTH_PATTERN.findall(label)]
    numbers = [float(number) for number in re.findall(r"\d+", label)]
    template = re.sub(r"[\W\d_]|(?<=\d)(?:st|nd|rd|th)", "", _MONTH_PATTERN.sub("", label))
    return template, (*years, *months, *numbers) if years else (*numbers, *months)


def _is_unambiguous(labels: list[str], sorted_keys: list[tuple[float, ...]]) -> bool:
    """Without a four-digit year, two times must be a year and a month, as in Jan-10, that are evenly spaced.

    Three or more months alone must not lie closer together across the new year, as Nov, Dec and Jan do.
    """
    if len({len(key) for key in sorted_keys}) > 1:
        return False
    if len(labels) > 2 and all(map(_MONTH_PATTERN.fullmatch, labels)):
        months = np.ravel(sorted_keys)
        return bool(np.diff(months).max() <= months[0] + len(_MONTHS) - months[-1])
    if len(sorted_keys[0]) == 1 or all(map(_YEAR_PATTERN.search, labels)):
        return True
    has_month = len(sorted_keys[0]) == 2 and all(map(_MONTH_PATTERN.search, labels))
    return has_month and len(set(np.diff([12 * year + month for year, month in sorted_keys]))) == 1
