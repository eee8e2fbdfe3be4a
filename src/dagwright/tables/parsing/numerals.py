"""Parsing of numbers with locale-specific separators, signs and currency symbols."""

import re
from collections.abc import Mapping

from dagwright.tables.messages import format_read_option

DECIMAL_STYLES = {".": "decimal point", ",": "decimal comma"}
_CURRENCY_PATTERN = r"(?:[A-Z]{0,2}\$|[£¥₹₩₽₺₪€]|USD|EUR|GBP|CHF|kr\.?|zł|Kč)"
_FORMATTED_NUMBER_PATTERN = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–])? ?(?P<before>{_CURRENCY_PATTERN})? ?(?P<inner>[-+−–(])?"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?[.,]?(?:[eE][-+]?\d+)?)"
    rf"(?P<trailing>-)? ?(?P<after>%|{_CURRENCY_PATTERN})?(?P<close>\))?",
    re.ASCII,
)
_INFINITY_PATTERN = re.compile(r"[-+]?(?:inf|infinity|∞)", re.IGNORECASE)
_FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def _compile_number_pattern(mark: str, group_separator: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?:[{group_separator}'’ ]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{group_separator}]\d\d)+[{group_separator}]\d{{3}}"
    return re.compile(rf"(?:\d*|{thousands}|{lakhs})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")


_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_SEPARATOR_TRANSLATIONS = {mark: str.maketrans({**dict.fromkeys(".,'’ "), mark: "."}) for mark in _NUMBER_PATTERNS}


class AmbiguousValueError(Exception):
    """The label at `index` has more than one interpretation."""

    def __init__(self, index: int, cause: str) -> None:
        self.index, self.cause = index, cause


def find_valid_decimal_marks(text: str) -> str:
    """Return the decimal marks under which `text` is a number: both, one or none."""
    match = _FORMATTED_NUMBER_PATTERN.fullmatch(text)
    return "".join(mark for mark, pattern in _NUMBER_PATTERNS.items() if match and pattern.fullmatch(match["digits"]))


def parse_numbers(
    texts: Mapping[int, str], decimal: str | None, default_decimal: str | None
) -> tuple[dict[int, float], frozenset[str]]:
    """Return the values of the `texts` that are numbers, and their formatting styles."""
    numbers: dict[int, float] = {}
    formatted_numbers: dict[int, re.Match[str]] = {}
    for index, raw_text in texts.items():
        text = raw_text if raw_text.isascii() else raw_text.translate(_FULL_WIDTH_TO_ASCII)
        if text.isdecimal() and text.isascii():
            if len(text) < 19:  # Longer ones are identifiers, which a float would merge.
                numbers[index] = int(text)
        elif match := _FORMATTED_NUMBER_PATTERN.fullmatch(text):
            if bool(match["close"]) == (bool(match["open"]) or match["inner"] == "("):
                formatted_numbers[index] = match
        elif _INFINITY_PATTERN.fullmatch(text):
            numbers[index] = float(text.replace("∞", "inf"))
    mark = decimal or _infer_decimal_mark(formatted_numbers, default_decimal)
    styles = set()
    for index, match in formatted_numbers.items():
        digits = match["digits"]
        if _NUMBER_PATTERNS[mark].fullmatch(digits):
            signs = (match["sign"], match["inner"], match["trailing"], match["open"])
            magnitude = float(digits.translate(_SEPARATOR_TRANSLATIONS[mark]))
            numbers[index] = -magnitude if any(sign and sign != "+" for sign in signs) else magnitude
            if "," in digits or "." in digits:
                styles.add(DECIMAL_STYLES[mark])
    return numbers, frozenset(styles | _detect_units(texts, numbers, formatted_numbers))


def _infer_decimal_mark(formatted_numbers: Mapping[int, re.Match[str]], default_decimal: str | None) -> str:
    first_index_by_mark: dict[str, int] = {}
    ambiguous_index = None
    for index, match in formatted_numbers.items():
        digits = match["digits"]
        point_match, comma_match = _NUMBER_PATTERNS["."].fullmatch(digits), _NUMBER_PATTERNS[","].fullmatch(digits)
        if bool(point_match) != bool(comma_match):
            first_index_by_mark.setdefault("." if point_match else ",", index)
        elif point_match and ambiguous_index is None and ("," in digits or "." in digits):
            ambiguous_index = index
    if len(first_index_by_mark) == 2:
        first, second = sorted(first_index_by_mark.values())
        raise AmbiguousValueError(
            second,
            f"{formatted_numbers[second][0]!r} and {formatted_numbers[first][0]!r} use different decimal marks. "
            "Use one decimal mark in the column.",
        )
    if first_index_by_mark or ambiguous_index is None:
        return next(iter(first_index_by_mark), ".")
    text = formatted_numbers[ambiguous_index][0]
    if default_decimal and ("," not in text or default_decimal != "?"):
        return "." if default_decimal == "?" else default_decimal
    as_point, as_comma = (
        formatted_numbers[ambiguous_index]["digits"].translate(_SEPARATOR_TRANSLATIONS[mark]) for mark in ".,"
    )
    raise AmbiguousValueError(
        ambiguous_index,
        f"{text!r} could be {as_point} or {as_comma}. Specify the decimal mark with "
        f"{format_read_option('decimal', '.')} or {format_read_option('decimal', ',')}",
    )


def _detect_units(
    texts: Mapping[int, str], numbers: Mapping[int, float], formatted_numbers: Mapping[int, re.Match[str]]
) -> set[str]:
    """Return the unit symbol of the numbers, such as % or $. Raise if there are several."""
    first_index_by_unit: dict[str, int] = {}
    for index, number in numbers.items():
        match = formatted_numbers.get(index)
        if number:
            first_index_by_unit.setdefault((match and (match["before"] or match["after"])) or "", index)
    if "%" not in first_index_by_unit:
        first_index_by_unit.pop("", None)
    if len(first_index_by_unit) > 1:
        first, second = sorted(first_index_by_unit.values())[:2]
        raise AmbiguousValueError(
            second, f"{texts[second]!r} and {texts[first]!r} are in different units. Write all the numbers in one unit."
        )
    return set(first_index_by_unit)
