"""Parsing of dates written as text. A date enters a model as days since 1970."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

import numpy as np

from dagwright.tables.dataset import Array
from dagwright.tables.messages import format_read_option
from dagwright.tables.parsing.numerals import AmbiguousValueError

DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
TWO_DIGIT_YEARS = "two-digit years"
_EPOCH = datetime(1970, 1, 1)
_UNAMBIGUOUS_FORMATS = ("%Y-%m-%d", "%d m%m %Y", "m%m %d %Y")
_ORDERED_FORMATS = {"dmy": "%d-%m-%Y", "mdy": "%m-%d-%Y"}
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_TOKENS = {name: f" m{number} " for number, name in enumerate(_MONTH_NAMES, 1)}
"""Month names are replaced, and am and pm are literals, since %b and %p depend on the locale."""
_CLOCK_FORMATS = ("%H:%M:%S", "%H:%M", "%I:%M:%Sam", "%I:%Mam")
_TIME_FORMATS = [f"%Y {clock}{zone}" for zone in ("", "%z") for clock in _CLOCK_FORMATS]
_CANDIDATE_PATTERN = re.compile(r"\d[-/.] ?\d+[-/.] ?\d|(?i:\d\D*[a-z]{3}\D*\d\d|[a-z]{3}\.? \d+\D+\d\d)")
_TIME_PATTERN = re.compile(r"(?:,? |t|:)(\d\d?:\d\d(?::\d\d)?)((?<=:\d\d:\d\d)\.\d+)?(.*)")
"""Its groups are the clock time, the fraction of a second, and the rest."""


class _Date(NamedTuple):
    seconds_by_order: dict[str, float | None]
    is_ordered: bool
    """Whether it has one of `_ORDERED_FORMATS`."""
    has_two_digit_year: bool


def format_date(days: float) -> str:
    return (_EPOCH + timedelta(seconds=round(days * 86_400))).isoformat(" ").removesuffix(" 00:00:00")


def parse_dates(texts: Mapping[int, str], order: str | None) -> tuple[dict[int, float], frozenset[str]]:
    """Return the days since 1970 of the `texts` that are dates, and their formatting styles."""
    parse_date, parse_time = cache(_parse_date), cache(_parse_time)
    dates: dict[int, _Date] = {}
    times: dict[int, float | None] = {}
    for index, text in texts.items():
        if _CANDIDATE_PATTERN.search(text := text.lower()):
            time = _TIME_PATTERN.search(text)
            dates[index] = parse_date(text[: time.start()] if time else text)
            if time:
                seconds = parse_time(time[1] + time[3])
                times[index] = None if seconds is None else seconds + float(time[2] or 0)
    if order not in _ORDERED_FORMATS:
        order = _infer_date_order(dates, texts)
    days, styles = {}, set()
    for index, date in dates.items():
        if (seconds := date.seconds_by_order[order]) is None:
            continue
        if date.is_ordered:
            styles.add(DATE_ORDERS[order])
        if (time_of_day := times.get(index, 0)) is not None:
            days[index] = (seconds + time_of_day) / 86_400
            if date.has_two_digit_year:
                styles.add(TWO_DIGIT_YEARS)
    return days, frozenset(styles)


def parse_compact_dates(numbers: Array, order: str) -> Array:
    """Return the days since 1970 of `numbers` such as 31122020, with NaN for those that are not dates."""
    digits = np.nan_to_num(numbers).astype(np.int64)
    year, rest = divmod(digits, 10_000)[:: 1 if order == "ymd" else -1]
    rows = np.flatnonzero((digits == numbers) & (year >= 1800) & (year <= 2100))
    month, day = divmod(rest[rows], 100)[:: -1 if order == "dmy" else 1]
    months = ((year[rows] - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1)
    is_date = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    days = np.full(numbers.size, np.nan)
    days[rows[is_date]] = dates[is_date].astype(np.int64)
    return days


def format_compact_date(days: float, order: str) -> str:
    year, month, day = format_date(days).split("-")
    return "".join({"y": year, "m": month, "d": day}[part] for part in order)


def _parse_date(text: str) -> _Date:
    """Drop weekdays and ordinal suffixes, replace month names, and unify the separators and years."""
    text = re.sub(r"(\d)(?:st|nd|rd|th)", r"\1", re.sub(r"^[a-z]{3,9}, ", "", text), count=1)
    text = re.sub(r"\W*([a-z]{3})[a-z]{0,6}\W*", lambda name: _MONTH_TOKENS.get(name[1], " ? "), text, count=1)
    text = re.sub(r"[-/.] ?", "-", text).replace(",", "", 1).strip()
    if short_year := re.fullmatch(r"(m?\d\d?\b.*\D)(\d\d)", text):  # Excel's pivot year. That of %y is 1969.
        text = f"{short_year[1]}{20 if short_year[2] < '30' else 19}{short_year[2]}"
    if (seconds := _parse_seconds(text, _UNAMBIGUOUS_FORMATS)) is not None:
        return _Date(dict.fromkeys(_ORDERED_FORMATS, seconds), False, bool(short_year))
    seconds_by_order = {order: _parse_seconds(text, [date_format]) for order, date_format in _ORDERED_FORMATS.items()}
    return _Date(seconds_by_order, True, bool(short_year))


def _parse_time(text: str) -> float | None:
    """Return the seconds since midnight in UTC."""
    text = re.sub(r"([-+]\d\d)$", r"\g<1>00", re.sub(" |z$|utc$", "", text))
    seconds = _parse_seconds(f"1970 {text.replace('pm', 'am')}", _TIME_FORMATS)
    return None if seconds is None else seconds + 43_200 * ("pm" in text)


def _parse_seconds(text: str, formats: Iterable[str]) -> float | None:
    """Return the seconds since 1970 under the first of `formats` that matches `text`."""
    for text_format in formats:
        with suppress(ValueError):
            moment = datetime.strptime(text, text_format)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def _infer_date_order(dates: Mapping[int, _Date], texts: Mapping[int, str]) -> str:
    """Return the order of the first text that is a date in only one order."""
    ambiguous_index = None
    for index, date in dates.items():
        dmy, mdy = date.seconds_by_order.values()
        if (dmy is None) != (mdy is None):
            return "mdy" if dmy is None else "dmy"
        if dmy != mdy and ambiguous_index is None:
            ambiguous_index = index
    if ambiguous_index is not None:
        raise AmbiguousValueError(
            ambiguous_index,
            f"{texts[ambiguous_index]!r} could have the day or the month first. Specify the order with "
            f"{format_read_option('dates', 'dmy')} or {format_read_option('dates', 'mdy')}.",
        )
    return "dmy"
