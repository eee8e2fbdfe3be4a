"""Node attributes that name a data column, such as `time="days"`, and the rule that tells them from notes.

Authors also keep notes in attributes of these names, as in `time="baseline"` or `time=2`. The table decides: a value
that is one of its columns is a declaration, a value that nearly spells an otherwise unused column is an error, and any
other value is a note.
"""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Protocol

from dagwright.diagram.attributes import COLUMN_KEYS
from dagwright.diagram.model import Diagram
from dagwright.errors import DataError

_MIN_TYPO_SIMILARITY = 0.75
"""One wrong, missing or transposed letter in a name of four letters."""


class ColumnSource(Protocol):
    @property
    def column_names(self) -> Sequence[str]: ...

    def find_column(self, name: str) -> str | None: ...


def resolve_declared_column(diagram: Diagram, node: str, key: str, table: ColumnSource) -> str | None:
    """Return the column of `table` that attribute `key` of `node` declares, or None if it is absent or a note.

    Raises `DataError` if the value is a misspelling of a column that no node represents.
    """
    name = diagram.get_declared_column(node, key)
    if name is None or table.find_column(name):
        return name
    used = {table.find_column(column) for column in diagram.column_names}
    unused = {column.casefold(): column for column in table.column_names if column not in used}
    if matches := get_close_matches(name.casefold(), unused, n=1, cutoff=_MIN_TYPO_SIMILARITY):
        raise DataError(
            f'{node} has {key}="{name}", but the table has no column {name!r}. Did you mean {unused[matches[0]]!r}? '
            f"If the attribute is only a note, give it another name than {key}."
        )
    return None


def describe_ignored_declarations(diagram: Diagram, node: str, table: ColumnSource) -> tuple[str, ...]:
    """Return a note for each attribute of `node` that could name a column, but names none of `table`."""
    return tuple(
        f'{key}="{name}" on {node} names no column of the table, so it is read as a note and has no effect.'
        for key in COLUMN_KEYS
        if (name := diagram.get_declared_column(node, key)) and not table.find_column(name)
    )
