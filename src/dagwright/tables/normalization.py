"""Normalisation of column names and labels for comparison."""

import unicodedata
from collections.abc import Collection

MAX_CASEFOLDED_LEVELS = 250
MISSING_TOKENS = frozenset(
    {"", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", "#nv", "\\n"}
    | {f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"}  # Stata's and SAS's special codes
)
_BOOLEAN_LABEL_PAIRS = (
    "no yes, n y, false true, f t, nein ja, nee ja, nej ja, non oui, no sí, no sì, no si, "
    "não sim, falsch wahr, faux vrai, falso verdadero, falso vero, onwaar waar"
)
BOOLEAN_LABELS = {label: value for pair in _BOOLEAN_LABEL_PAIRS.split(",") for value, label in enumerate(pair.split())}
"""The value, 0 or 1, of each boolean label."""

_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\u00ad"))


def normalize_text(text: str) -> str:
    """Collapse whitespace, remove invisible characters and apply Unicode NFC."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE_CHARACTERS))
    return " ".join(text.split())


def compute_level_keys(labels: Collection[str]) -> dict[str, str]:
    """Map labels of the same level to one key. Above `MAX_CASEFOLDED_LEVELS`, keys are case-sensitive."""
    keys = {label: casefold_name(label) for label in labels}
    if len(set(keys.values())) <= MAX_CASEFOLDED_LEVELS:
        return keys
    return {label: f"{key} {label}" for label, key in keys.items()}


def casefold_name(text: str) -> str:
    """Return a key that ignores case, extra whitespace and Unicode normalisation form."""
    return normalize_text(text if text.isascii() else unicodedata.normalize("NFKC", text)).casefold()
