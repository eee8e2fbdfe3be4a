"""The values and value labels that conventionally mean a missing value."""

import re
from collections.abc import Collection
from dataclasses import replace
from datetime import date

import numpy as np

from dagwright.tables.normalization import casefold_name
from dagwright.tables.parsing.raw_column import RawColumn, round_single_precision
from dagwright.tables.parsing.text import ParseOptions

_CODE_PATTERN = re.compile(
    r"-?(?:9+[6-9]|9+\.9+|9|7{2,}|8{2,}|6{3,})|-(?:[1-8]|1{3,}|66|32768|2147483648)"
    r"|32767|65535|2147483647|99991231|31129999|12319999"
)
_EPOCH = date(1970, 1, 1)
_PLACEHOLDER_DATES = (
    "0001-01-01 1582-10-14 1753-01-01 1800-01-01 1899-12-30 1899-12-31 1900-01-01 1901-01-01 1904-01-01 "
    "1960-01-01 1970-01-01 2099-01-01 2099-12-31 2100-01-01 2199-12-31 2262-04-11"
)
"""The epochs and limits of databases and statistical programs, and common substitutes for "no end date"."""
_PLACEHOLDER_DAYS = frozenset((date.fromisoformat(text) - _EPOCH).days for text in _PLACEHOLDER_DATES.split())
_MIN_FAR_FUTURE_DAY = (date(2999, 1, 1) - _EPOCH).days
_NON_ANSWER_PATTERN = re.compile(
    r"(?:do ?n[o']?t|does ?n[o']?t|did ?n[o']?t) (?:know|answer|remember|recall)|dk|dkna|can'?t (?:choose|say)"
    r"|no (?:answer|response|reply)|not (?:answered|ascertained|asked|stated|reported|recorded)|non ?response"
    r"|(?:prefers?|preferred|rather) not (?:to )?(?:say|answer)|(?:refused|declined) to (?:say|answer)"
    r"|keine angabe|weiss nicht|ne sait pas|sans réponse|non réponse|no sabe|no contesta|não sabe|non sa|weet niet"
)
_AMBIGUOUS_NON_ANSWER_PATTERN = re.compile(
    r"refus(?:ed|al)?|declined|unknown|not known|not sure|missing(?: data| values?)?|skipped(?: on web)?|valid skip"
    r"|not (?:applicable|available|in universe)|inapplicable|does not apply|iap|nap|niu|verweigert|trifft nicht zu"
)
"""A loan too can be "refused", so these labels count only on a conventional code."""


def is_conventional_code(value: float, unit: str = "number") -> bool:
    if unit == "date":
        return value // 1 in _PLACEHOLDER_DAYS or value >= _MIN_FAR_FUTURE_DAY
    return bool(_CODE_PATTERN.fullmatch(f"{round_single_precision(value):.15g}"))


def is_non_answer(label: str, code: float | None = None) -> bool:
    """Return whether a value label, such as "8. Don't know/Refused", says that there is no answer."""
    text = re.sub(r"\(.*?\)|\[.*?\]", "", casefold_name(label).replace("’", "'").replace("`", "'"))
    parts = [" ".join(re.findall(r"(?:[^\W\d_]|')+", part)) for part in re.split(r"[/,;:]| or | - ", text)]
    has_conventional_code = code is not None and (code < 0 or code in (7, 8) or is_conventional_code(code))
    return any(
        _NON_ANSWER_PATTERN.fullmatch(part) or (has_conventional_code and _AMBIGUOUS_NON_ANSWER_PATTERN.fullmatch(part))
        for part in parts
    )


def parse_codes(tokens: Collection[str], unit: str) -> list[float]:
    """Return the numbers, or for dates the days since 1970, that the user's `tokens` name."""
    codes: list[float] = []
    for token in tokens:
        try:
            codes.append((date.fromisoformat(token[:10]) - _EPOCH).days if unit == "date" else float(token))
        except ValueError:
            continue
    with np.errstate(over="ignore"):
        return [*codes, *(code for code in np.array(codes, np.float32).tolist() if code % 1)]


def mask_codes(raw_column: RawColumn, codes: Collection[float]) -> RawColumn:
    """Set the cells whose number, labelled code or day is in `codes` to missing."""
    if not codes:
        return raw_column
    values = raw_column.to_coded_floats()
    is_code = np.isin(np.floor(values) if raw_column.metadata.unit == "date" else values, list(codes))
    return replace(raw_column, data=np.where(is_code, np.nan if raw_column.numbers is None else -1, raw_column.data))


def mask_non_answers(raw_column: RawColumn, name: str, parse_options: ParseOptions) -> RawColumn:
    """Set the codes that are labelled as non-answers to missing, unless the user declares them real."""
    metadata = raw_column.metadata
    if not metadata.label_codes or parse_options.is_real_column(name):
        return raw_column
    real_tokens = parse_options.get_real_tokens(name)
    real_codes = parse_codes(real_tokens, metadata.unit)
    non_answers = {
        label: code
        for label, code in metadata.label_codes.items()
        if is_non_answer(label, code) and code not in real_codes and casefold_name(label) not in real_tokens
    }
    masked = mask_codes(raw_column, non_answers.values())
    return replace(masked, metadata=replace(metadata, non_answers=non_answers)) if non_answers else raw_column
