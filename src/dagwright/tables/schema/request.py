"""The columns that an analysis needs, and their roles."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dagwright.tables.columns import Level
from dagwright.tables.parsing.text import ParseOptions


@dataclass(frozen=True)
class ColumnRequest:
    """Each name is as the caller spelled it; see `Table.load_dataset`."""

    names: tuple[str, ...]
    column_indices: Mapping[str, int]
    """The source index of each column, including `counts`, `weights` and `cluster`."""
    categorical: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    incomplete: frozenset[str] = frozenset()
    identifiers: frozenset[str] = frozenset()
    events: Mapping[str, Level] = field(default_factory=dict)
    counts: str | None = None
    weights: str | None = None
    cluster: str | None = None
    enumerated: frozenset[str] = frozenset()
    """Columns whose distinct numbers must be enumerated, even if they are later typed as numeric."""
    parse_options: ParseOptions = field(default_factory=ParseOptions, kw_only=True)
