"""Validation and normalization of names and attributes, for every format."""

import math
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from dagwright.diagram.limits import MAX_LAG, MAX_NAME_LENGTH
from dagwright.errors import DiagramError

Attributes = Mapping[str, str]

ROLES = ("exposure", "outcome", "latent", "adjusted", "selected")
FLAGS = (*ROLES, "categorical")
"""Attributes that are written without a value, and stored as "1"."""
COLUMN_KEYS = ("time", "entry", "person_time", "weights", "constant_within")
"""Attributes whose value names a data column; see `declarations`."""
ROLE_ALIASES = {role: role for role in ROLES} | {
    **dict.fromkeys(("e", "source"), "exposure"),
    **dict.fromkeys(("o", "target"), "outcome"),
    **dict.fromkeys(("l", "u", "unobserved"), "latent"),
    "a": "adjusted",
    "s": "selected",
}
_TRUE_VALUES, _FALSE_VALUES = ("1", "1.0", "true", "yes", ""), ("0", "0.0", "false", "no")
_KNOWN_KEYS = ("pos", "label", "columns", "cost", "why", "lag")
_WHITESPACE_TRANSLATION = {0xA0: " ", 0x2007: " ", 0x202F: " ", 0xAD: "", 0x200B: "", 0x2060: "", 0xFEFF: ""}
_NON_COLUMN = re.compile(r"[-+]?\d*[.,]?\d*|none", re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


class NodeColumn(NamedTuple):
    """A data column that a node represents; `categorical` if written `C(name)` or on a `[categorical]` node."""

    name: str
    categorical: bool = False

    def to_text(self) -> str:
        """Format the column for a `columns` attribute."""
        is_plain = "," not in self.name and self.name == self.name.strip().removeprefix("C(")
        name = self.name if is_plain else f"`{self.name}`"
        return f"C({name})" if self.categorical else name


def normalize_name(name: str) -> str:
    """Normalize a name to NFC, with ordinary spaces and no invisible characters."""
    if not isinstance(name, str):
        raise DiagramError(f"A variable's name must be text, not {name!r}.")
    if len(name) > MAX_NAME_LENGTH:
        raise DiagramError(
            f"The name {name[:30]!r}... is over the limit of {MAX_NAME_LENGTH:,} characters. Shorten it."
        )
    name = _normalize_text(name)
    if not name.isascii():
        name = unicodedata.normalize("NFC", name.translate(_WHITESPACE_TRANSLATION))
    if not name.strip():
        raise DiagramError("A variable's name is empty. Give it one.")
    return name


def normalize_node_attribute(key: str, value: str) -> tuple[str, str]:
    """Check a node's attribute and return its normalized key and value. A role's value is "1" or "0"."""
    key, value = _normalize_attribute(key, value)
    role, normalized_value = ROLE_ALIASES.get(key.lower()), value.strip().lower()
    if role and normalized_value in _TRUE_VALUES + _FALSE_VALUES:
        return role, "1" if normalized_value in _TRUE_VALUES else "0"
    if role == key.lower():
        raise DiagramError(f"{key} is true or false, not {value!r}. Write [{role}] alone.")
    if key == "columns":
        parse_columns(value)
    return key, value


def normalize_edge_attribute(key: str, value: str) -> tuple[str, str]:
    """Check an edge's attribute and return its normalized key and value."""
    key, value = _normalize_attribute(key, value)
    if key != "lag":
        return key, value
    lag = re.fullmatch(r"([0-9]{1,9})(?:\.0)?", value.strip())
    if not lag or int(lag[1]) > MAX_LAG:
        raise DiagramError(
            f"A lag is a whole number of waves from 0 to {MAX_LAG:,}, not {value!r}. Write, for example, [lag=1]."
        )
    return key, lag[1]


def normalize_node_attributes(attributes: Attributes) -> dict[str, str]:
    """Check all of a node's attributes, and omit the roles that are false."""
    return drop_unset_roles(dict(normalize_node_attribute(*item) for item in attributes.items()))


def drop_unset_roles(attributes: Attributes) -> dict[str, str]:
    return {key: value for key, value in attributes.items() if value == "1" or key not in ROLES}


def get_column_reference(attributes: Attributes, key: str) -> str | None:
    """Return the value of `key` if it can name a column: it is no number or "none", and it applies to this node."""
    value = attributes.get(key, "").strip()
    if key == "weights" and "selected" not in attributes:
        return None
    if key == "entry" and not get_column_reference(attributes, "time"):
        return None
    return None if _NON_COLUMN.fullmatch(value) else value


def parse_position(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        x = y = math.nan
    if not (math.isfinite(x) and math.isfinite(y)):
        raise DiagramError(f'A position is two numbers, not {text!r}. Write, for example, pos="1.5,-2".')
    return x, y


@lru_cache(maxsize=1_024)
def parse_columns(text: str) -> tuple[NodeColumn, ...]:
    """Read a `columns` attribute: names between commas, in backticks if they contain a comma."""
    columns: dict[str, NodeColumn] = {}
    for part in filter(None, map(str.strip, re.findall(r"(?:`[^`]*`|[^,])+", text))):
        categorical = part.startswith("C(")
        name = part[2:-1].strip() if categorical else part
        if not name.strip("`") or (categorical and not part.endswith(")")):
            raise DiagramError(
                f"The column {part!r} is incomplete. Write each column as name or C(name), with commas between them."
            )
        name = name[1:-1] if name[0] == name[-1] == "`" else name
        if name in columns:
            raise DiagramError(f"The column {name!r} is listed twice. Remove one.")
        columns[name] = NodeColumn(name, categorical)
    return tuple(columns.values())


def _normalize_attribute(key: str, value: str) -> tuple[str, str]:
    if not (isinstance(key, str) and isinstance(value, str)):
        raise DiagramError(f"An attribute's name and value must be text, not {key!r}: {value!r}.")
    if not key:
        raise DiagramError("An attribute's name is empty. Give it one.")
    key = key.lower() if key.lower() in _KNOWN_KEYS else _normalize_text(key)
    if key == "pos":
        parse_position(value)
    return key, _normalize_text(value)


def _normalize_text(text: str) -> str:
    if text.isprintable():
        return text
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _CONTROL_CHARACTER.search(text) or any("\ud800" <= character <= "\udfff" for character in text):
        raise DiagramError(f"{text[:60]!r} contains a control or surrogate character. Remove it.")
    return text
