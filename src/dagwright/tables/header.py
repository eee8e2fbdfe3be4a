"""The column names of a table. The editor matches a diagram to them without any numerical library."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dagwright.errors import DataError, format_list, format_suggestions
from dagwright.tables.normalization import casefold_name


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TableHeader:
    headers: Sequence[str]
    """One for each column of the source; an unnamed column has ""."""
    origin: str | None = None
    """The file's name, if the data came from a file."""
    sheet: str | None = None
    """The sheet in use, if the file has several."""

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(header for header in self.headers if header))

    @cached_property
    def _indices_by_header(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, header in enumerate(self.headers):
            indices.setdefault(header, []).append(index)
        return indices

    @cached_property
    def _headers_by_key(self) -> dict[str, list[str]]:
        headers_by_key: dict[str, list[str]] = {}
        for name in self.column_names:
            headers_by_key.setdefault(casefold_name(name), []).append(name)
        return headers_by_key

    def find_column(self, name: str) -> str | None:
        """Return the header equal to `name`, else the only one with the same `casefold_name`."""
        if name and name in self._indices_by_header:
            return name
        matches = self._headers_by_key.get(casefold_name(name), [])
        return matches[0] if len(matches) == 1 else None

    def get_column_index(self, name: str) -> int:
        """Return the index of column `name`. Raise `DataError` if it is absent or ambiguous."""
        source = self.origin or "The table"
        header = self.find_column(name)
        if header is None:
            if matches := self._headers_by_key.get(casefold_name(name)):
                raise DataError(
                    f"{source} has the columns {format_list(map(repr, matches))}, and {name!r} could mean "
                    "any of them. Use the exact name."
                )
            hint = format_suggestions(name, self.column_names) or f" Its columns are {format_list(self.column_names)}."
            raise DataError(f"{source} has no column {name!r}.{hint}")
        first, *duplicates = self._indices_by_header[header]
        if duplicates:
            column_numbers = format_list(index + 1 for index in (first, *duplicates))
            raise DataError(f"{source}: columns {column_numbers} are all headed {header!r}. Rename all but one.")
        return first
