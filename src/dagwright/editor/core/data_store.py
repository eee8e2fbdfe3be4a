"""The data of a session, and the options with which they are read."""

import io
import secrets
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dagwright.editor.core.fields import READ_FIELDS, format_field_value
from dagwright.editor.core.option_style import use_editor_style
from dagwright.editor.core.state import Json
from dagwright.errors import DataError
from dagwright.tables.header import TableHeader

if TYPE_CHECKING:
    from dagwright.tables.backends.table import Table


class Upload(NamedTuple):
    name: str
    content: bytes


class _NamedStream(io.BytesIO):
    name: str


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class DataSummary(TableHeader):
    """What an edit needs to know about the data. The static page keeps the rows in another worker."""

    id: str
    file_name: str | None
    """The file name for generated code, or None for an in-memory data frame."""
    read_options: Json
    """With the sheet in use, even if it was detected."""

    @classmethod
    def from_dict(cls, payload: Json) -> "DataSummary":
        return cls(headers=payload["columns"], **{name: payload[name] for name in ("id", "file_name", "read_options")})


class LoadedData:
    """A table, and an `id` that changes whenever its contents may have.

    If the source cannot be read, `failure` is the error and the options that it proposes, so that they can be applied.
    """

    def __init__(self, source: Any, expected: tuple[str, ...], read_options: Json) -> None:
        from dagwright.tables.io.read import read_data

        self.source, self.read_options, self._expected_columns = source, read_options, expected
        self.path = Path(source) if isinstance(source, str | Path) else None
        self._file_signature = self._get_file_signature()
        self.id = secrets.token_hex(8)
        self.effect_cache: dict[str, Any] = {}
        self.failure: Json | None = None
        self._table: Table | None = None
        if isinstance(source, Upload):
            source = _NamedStream(source.content)
            source.name = self.source.name
        with use_editor_style() as list_suggestions:
            try:
                self._table = read_data(source, expected=expected, **read_options)
            except DataError as error:
                self.failure = {"error": str(error), "suggestions": list_suggestions(str(error))}

    @property
    def table(self) -> "Table":
        if self._table is None:
            raise DataError(self.failure and self.failure["error"])
        return self._table

    def require_usable(self) -> "LoadedData":
        """Raise the error of reading, unless it proposes an option that the page can set."""
        if self.failure and not self.failure["suggestions"]:
            raise DataError(self.failure["error"])
        return self

    def replace_source(self, upload: Upload, expected: tuple[str, ...]) -> "LoadedData":
        """Read `upload` with those of the current options that apply to it."""
        options = {name: value for name, value in self.read_options.items() if name in ("decimal", "dates")}
        if "footer" in self.read_options and upload.name == Path(self._file_name or "").name:
            options["footer"] = self.read_options["footer"]
        sheet = self._table.sheet if self._table else None
        if (sheet := sheet or self.read_options.get("sheet")) in _list_sheet_names(upload):
            options["sheet"] = sheet
        data = LoadedData(upload, expected, options)
        header = data.summarize()
        for name in ("missing", "real"):
            items = format_field_value(self.read_options.get(name, ())).split("; ")
            if items := [item for item in items if item and (data.failure or _is_applicable(item, header))]:
                options = options | {name: items}
        return data if options == data.read_options else LoadedData(upload, expected, options)

    def replace_options(self, values: Json, expected: tuple[str, ...]) -> "LoadedData":
        """`values` are the texts of some fields. An empty text removes that option."""
        changes = {field.name: field.parse_value(values[field.name]) for field in READ_FIELDS if field.name in values}
        options = {name: value for name, value in (self.read_options | changes).items() if value not in ("", [])}
        return LoadedData(self.source, expected, options)

    def reload_if_changed(self) -> "LoadedData":
        """Reload the file if it has changed. If it was deleted, keep the loaded table."""
        if self._get_file_signature() in (self._file_signature, None):
            return self
        return LoadedData(self.path, self._expected_columns, self.read_options)

    def summarize(self) -> DataSummary:
        table = self._table
        read_options = self.read_options | ({"sheet": table.sheet} if table and table.sheet else {})
        headers = table.headers if table else ()
        return DataSummary(headers=headers, id=self.id, file_name=self._file_name, read_options=read_options)

    def to_dict(self) -> Json:
        summary = self.summarize()
        return {
            "id": self.id,
            "name": (self._table and self._table.origin) or Path(self._file_name or "Table").name,
            "file_name": self._file_name,
            "columns": summary.column_names,
            "read_options": summary.read_options,
            "read_values": {name: format_field_value(value) for name, value in summary.read_options.items()},
            "sheets": self._sheet_names,
            "failure": self.failure,
        }

    @cached_property
    def _sheet_names(self) -> list[str]:
        return _list_sheet_names(self.source)

    @property
    def _file_name(self) -> str | None:
        return str(self.path) if self.path else self.source.name if isinstance(self.source, Upload) else None

    def _get_file_signature(self) -> tuple[int, int] | None:
        if self.path is None or not self.path.is_file():
            return None
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size


def _is_applicable(item: str, header: TableHeader) -> bool:
    """Whether `item`, such as "-99" or "income=-99", names no column that the table lacks."""
    column = item.rpartition("=")[0]
    return not column or header.find_column(column) is not None


def _list_sheet_names(source: Any) -> list[str]:
    from dagwright.tables.io.workbook import list_sheet_names

    if isinstance(source, Upload):
        return list_sheet_names(io.BytesIO(source.content))
    if not (isinstance(source, str | Path) and Path(source).is_file()):
        return []
    with Path(source).open("rb") as file:
        return list_sheet_names(file)
