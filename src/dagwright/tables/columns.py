"""The inferred type and levels of a column."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from dagwright.column_names import is_personal_name
from dagwright.errors import DataError, format_list
from dagwright.result import Result, result_dataclass
from dagwright.tables.normalization import BOOLEAN_LABELS, casefold_name

Level = str | int | float | bool

MAX_DISCLOSED_LEVELS = 20
"""A column with more levels may be an identifier, whose labels name individuals."""


@result_dataclass
class Column(Result):
    """A column of the analysis sample, as it enters a model.

    A discrete column's `levels` are those that occur, reference first; a binary one's second
    level is the event. Blocks hold each row's index in `levels`.
    """

    name: str
    kind: Literal["number", "binary", "category"]
    levels: tuple[Level, ...] = ()
    values: tuple[float, ...] | None = None
    """The numeric value of each level, if the source is numeric or boolean."""
    low: float = 0.0
    high: float = 0.0
    """The range of a column of kind "number"."""
    missing: int = 0
    """The number of observations with a missing value, before any were excluded."""
    _order: Literal["sorted", "listed", "ranked"] = "sorted"
    """Whether the source lists `levels` in this order, or declares them ordinal."""
    _is_queried: bool = False
    """Whether results are reported by its levels, as for an exposure, so that they are shown in any case."""

    def has_private_levels(self) -> bool:
        """Whether the labels may name individuals. No message, view or JSON output may then contain one."""
        level_count = len(self.levels)
        is_identifier = level_count > MAX_DISCLOSED_LEVELS or (level_count > 2 and is_personal_name(self.name))
        return is_identifier and not self._is_queried

    def format_level(self, level_index: int) -> str:
        return "…" if self.has_private_levels() else str(self.levels[level_index])

    def format_levels(self, max_items: int = 12) -> str:
        return (
            f"{len(self.levels):,} levels"
            if self.has_private_levels()
            else format_list(self.levels, max_items=max_items)
        )

    def to_dict(self) -> dict[str, Any]:
        public_column = replace(self, levels=(), values=None) if self.has_private_levels() else self
        return Result.to_dict(public_column)

    @property
    def event(self) -> Level | None:
        return self.levels[1] if self.kind == "binary" else None

    def get_level_index(self, level: Level) -> int:
        """Return the index of `level`. "1", 1.0, True and "Yes " all match the level 1, or "yes"."""
        index = find_level(level, self.levels, self.values)
        if index is None:
            hint = f"Its levels are {format_list(map(repr, self.levels))}."
            if not self.levels or self.has_private_levels():
                hint = f"It has {self.format_levels()}." if self.levels else "It is read as a number."
            raise DataError(f"{self.name} has no level {level!r} in the rows in use. {hint}")
        return index


def find_level(level: Level, levels: Sequence[Level], values: Sequence[float] | None) -> int | None:
    keys = [casefold_name(candidate) if isinstance(candidate, str) else candidate for candidate in levels]
    key = casefold_name(level) if isinstance(level, str) else level
    if isinstance(level, str) and level in levels:
        return levels.index(level)
    if key in keys:
        return keys.index(key)
    try:
        number = float(BOOLEAN_LABELS.get(key, key) if isinstance(key, str) else key)
    except (TypeError, ValueError):
        return None
    boolean_values = [BOOLEAN_LABELS.get(candidate) if isinstance(candidate, str) else candidate for candidate in keys]
    # A number matches a value label's code first, since 1 may be labelled "no".
    for candidate in (boolean_values, values) if key in BOOLEAN_LABELS else (values, boolean_values):
        if candidate is not None and number in candidate:
            return candidate.index(number)
    return None
