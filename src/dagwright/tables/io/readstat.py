"""SPSS and SAS files, through pyreadstat."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from dagwright.errors import DataError, import_extra
from dagwright.files import decode_utf8_or_cp1252
from dagwright.tables.io.source import FileSource


class ReadstatFile:
    """The lists have an item for each column."""

    def __init__(self, source: FileSource, reader: str) -> None:
        self._pyreadstat, path = import_extra("pyreadstat", "files"), source.path
        if reader == "xport" and path.stat().st_size % 80:  # It has no length field, but consists of 80-byte records.
            raise DataError(f"{source.origin} is truncated. Save or download it again.")
        read = getattr(self._pyreadstat, f"read_{reader}")
        read = partial(read, path, output_format="dict", disable_datetime_conversion=True)
        self._files = [_EncodedFile(read, encoding) for encoding in ([None] if reader == "por" else [None, "latin1"])]
        file, metadata = self._try_encodings(lambda file: (file, file.metadata), self._files)
        labels = file.decode(metadata.variable_value_labels)
        catalog_paths = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if reader == "sas7bdat" and (catalog_path := next((each for each in catalog_paths if each.exists()), None)):
            read_catalog = partial(self._pyreadstat.read_sas7bcat, catalog_path, output_format="dict")
            catalogs = [replace(file, read=read_catalog) for file in self._files]
            label_sets = self._try_encodings(lambda file: file.decode(file.read_encoded()[1].value_labels), catalogs)
            formats = file.decode(metadata.variable_to_label).items()
            labels = {name: label_sets[label] for name, label in formats if label in label_sets}
        self.headers: list[str] = file.decode(metadata.column_names)
        self.display_formats = [metadata.original_variable_types.get(name) or "" for name in metadata.column_names]
        self.value_labels: list[dict[Any, str]] = [labels.get(name, {}) for name in self.headers]

    def read_columns(self, indices: Collection[int]) -> dict[int, Any]:
        columns: dict[int, Any] = self._try_encodings(lambda file: file.read_columns(indices), self._files)
        return columns

    def _try_encodings(self, read_part: Callable[["_EncodedFile"], Any], files: list["_EncodedFile"]) -> Any:
        for file in files[:-1]:
            with suppress(self._pyreadstat.ReadstatError, UnicodeError):
                return read_part(file)
        return read_part(files[-1])


@dataclass(frozen=True)
class _EncodedFile:
    """A file read in its declared encoding, or in Latin-1, which preserves any bytes for `decode`."""

    read: Callable[..., Any]
    encoding: str | None

    @cached_property
    def metadata(self) -> Any:
        return self.read_encoded(metadataonly=True)[1]

    def read_columns(self, indices: Collection[int]) -> dict[int, list[Any]]:
        names = {index: self.metadata.column_names[index] for index in indices}
        columns, metadata = self.read_encoded(usecols=list(names.values()))
        return {
            index: self.decode(columns[name]) if metadata.readstat_variable_types[name] == "string" else columns[name]
            for index, name in names.items()
        }

    def read_encoded(self, **options: Any) -> Any:
        return self.read(**options, encoding=self.encoding) if self.encoding else self.read(**options)

    def decode(self, value: Any) -> Any:
        """Decode each string in `value` as UTF-8 if it is valid, else as Windows-1252."""
        if self.encoding and isinstance(value, list):
            return list(map(self.decode, value))
        if self.encoding and isinstance(value, dict):
            return {self.decode(key): self.decode(item) for key, item in value.items()}
        if self.encoding and isinstance(value, str) and not value.isascii():
            return decode_utf8_or_cp1252(value.encode("latin1"))
        return value
