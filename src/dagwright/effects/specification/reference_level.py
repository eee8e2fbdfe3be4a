"""Which level of an exposure is the untreated one, for the targets "treated" and "untreated"."""

import re
from collections.abc import Sequence

from dagwright.errors import DagwrightError, format_list
from dagwright.spelling import format_option
from dagwright.tables.columns import Level
from dagwright.tables.normalization import BOOLEAN_LABELS, casefold_name

_CONTROL_PATTERN = re.compile(
    "controls?|ctrl|ctl|placebo|sham|vehicle|none|never|absent|off|comparison|comparator|reference|wait(ing)? ?list"
    "|(usual|standard|routine)( of)? (care|treatment|therapy)|standard|treatment as usual|tau"
    "|(un|non) ?(treated|exposed)|(no|not|never|without) .+"
)
_TREATMENT_PATTERN = re.compile("treat(ed|ment)?|trt|exposed|intervention|experimental")


def find_reference_index(name: str, levels: Sequence[Level], codes: Sequence[float] | None, target: str) -> int:
    """Return the index of the untreated level, by the labels or else by a code of 0. Raise if neither tells."""
    labels = [_normalize_label(level) for level in levels]
    is_pair, numbers = len(levels) == 2, list(codes or ())
    criteria = (
        [bool(_CONTROL_PATTERN.fullmatch(label)) or _is_negation(label, labels) for label in labels],
        [len(label) > 1 and BOOLEAN_LABELS.get(label) == 0 for label in labels],
        [is_pair and not _TREATMENT_PATTERN.fullmatch(label) for label in labels],
        [label == "c" and set(labels) == {"c", "t"} for label in labels],
        [code == 0 or (code == -1 and sorted(numbers) == [-1, 1]) for code in numbers],
    )
    for flags in criteria:
        if sum(flags) == 1:
            return flags.index(True)
    options = (format_option("contrast", pair) for pair in (tuple(levels), tuple(levels[::-1])))
    examples = f": {format_list(options, 'or')}" if is_pair else ""
    raise DagwrightError(
        f"{format_option('target', target)} needs to know which level of {name} is the treatment, and its labels do "
        f"not say. Give {format_option('contrast')} the untreated level, then the treated level{examples}."
    )


def _normalize_label(level: Level) -> str:
    """Reduce "2. Control group" to "control". A number has no label."""
    words = re.findall(r"[^\W_]+", casefold_name(level)) if isinstance(level, str) else []
    return re.sub(r"^\d+ | (group|arm|condition)$", "", " ".join(words))


def _is_negation(label: str, labels: Sequence[str]) -> bool:
    """Whether `label` negates another of `labels`, as "nonsmoker" does "current smoker"."""
    match = re.fullmatch("(?:un|non|not|no|in) ?(.+)", label)
    return match is not None and any(f" {match[1]} " in f" {other} " for other in labels if other != label)
