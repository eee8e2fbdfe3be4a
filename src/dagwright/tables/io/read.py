"""The entry point for all data input."""

import glob
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from dagwright.errors import DataError, format_suggestions, require_choice
from dagwright.spelling import format_option
from dagwright.tables.backends.table import InMemoryTable, Table
from dagwright.tables.io.headers import LayoutError
from dagwright.tables.normalization import casefold_name
from dagwright.tables.parsing.dates import DATE_ORDERS
from dagwright.tables.parsing.frames import Frame, detect_library, inspect_columns
from dagwright.tables.parsing.numerals import DECIMAL_STYLES
from dagwright.tables.parsing.text import ParseOptions

__all__ = ["Table", "read_data"]

MissingCodes = str | float | Iterable[str | float]
_READ_ARGUMENTS: weakref.WeakKeyDictionary[Table, tuple[Any, dict[str, Any]]] = weakref.WeakKeyDictionary()
"""The source of each table, if it was opened without expected names, and its options."""


@dataclass(frozen=True)
class _Files:
    paths: tuple[Path, ...]
    origin: str
    is_copy: bool = False


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class _UnresolvedTable(Table):
    """A file whose sheet or header row only the names in use can determine. Any direct use raises `cause`."""

    cause: str

    def __repr__(self) -> str:
        return f"<Table {self.origin}>"

    def _raise_cause(self, *_: Any) -> Any:
        raise DataError(self.cause)

    column_names = _indices_by_header = property(_raise_cause)
    _map_reduce = _build_dataset = _raise_cause  # type: ignore[assignment]


def read_data(
    data: Any,
    *,
    sheet: str | None = None,
    expected: Iterable[str] | None = None,
    scheduler: Any = None,
    decimal: str | None = None,
    dates: str | None = None,
    missing: MissingCodes | Mapping[str, MissingCodes] | None = None,
    real: MissingCodes | Mapping[str, MissingCodes] | None = None,
    footer: int | None = None,
) -> Table:
    """Open data, for any function that takes `data`. A column is validated when it is first used.

    Args:
        data: A path, directory or glob; an open file; a pandas, polars, Arrow or Dask table; or a
            mapping of columns. Or a result of this function, to which the options are added.
        sheet: The sheet of a workbook, or the data frame of an RData file.
        expected: Column names, used to detect the header row and the sheet. By default, those that
            each analysis uses.
        scheduler: The address of a Dask scheduler, or a client.
        decimal: The decimal mark, "." or ",", if values such as 1,234 are ambiguous.
        dates: The date order, "dmy", "mdy" or "ymd", if values such as 01/02/2024 or 01022024 are ambiguous.
        missing: Missing-value codes, as `[-99]`, `{"income": [-99]}` or `["income=-99"]`.
        real: Values that only resemble missing-value codes, in the forms of `missing`; or the names of
            columns whose numbers are quantities, and not codes or dates.
        footer: The number of trailing rows that are totals or notes.
    """
    codes = {"missing": _parse_missing_codes(missing) or None, "real": _parse_missing_codes(real) or None}
    arguments = {"sheet": sheet, "scheduler": scheduler, "decimal": decimal, "dates": dates, "footer": footer, **codes}
    options = {name: value for name, value in arguments.items() if value is not None}
    if isinstance(data, Table):
        return _reopen_table(data, None if expected is None else tuple(expected), options)
    source = _locate_files(data) if isinstance(data, str | os.PathLike) or _is_stream(data) else data
    return _open_and_record(source, expected, options)


def _open_and_record(source: Any, expected: Iterable[str] | None, options: dict[str, Any]) -> Table:
    """Open `source`, and record how to reopen it if the `expected` names are not yet known."""
    try:
        table = _open_table(source, () if expected is None else expected, **options)
    except LayoutError as error:
        if expected is not None:
            raise DataError(str(error)) from None
        table = _UnresolvedTable(headers=(), origin=source.origin, cause=str(error))
    _READ_ARGUMENTS[table] = source if expected is None else None, options
    return table


def _reopen_table(table: Table, expected: tuple[str, ...] | None, options: dict[str, Any]) -> Table:
    """Return `table`, or its source opened again with more `options` or with the header that holds `expected`."""
    source, previous = _READ_ARGUMENTS.get(table, (None, {}))
    merged = previous | options
    for option, codes in options.items():
        if isinstance(codes, dict) and (old_codes := previous.get(option)):
            merged[option] = old_codes | {name: old_codes.get(name, set()) | codes[name] for name in codes}
    if merged != previous:
        if source is None:
            option = next(name for name in merged if merged[name] != previous.get(name))
            raise DataError(f"These data are already open. Give {format_option(option)} with their file or data frame.")
        return _open_and_record(source, expected, merged)
    if not (expected and isinstance(source, _Files) and source.paths[0].exists()):
        return table
    if table.headers and all(map(table.find_column, expected)):
        return table
    reopened = _open_and_record(source, expected, previous)
    return table if reopened.headers == table.headers else reopened  # `table` keeps its parsed columns.


def _open_table(
    data: Any,
    expected: Iterable[str],
    *,
    sheet: str | None = None,
    scheduler: Any = None,
    decimal: str | None = None,
    dates: str | None = None,
    missing: Mapping[str, set[str]] | None = None,
    real: Mapping[str, set[str]] | None = None,
    footer: int | None = None,
) -> Table:
    for option, value, choices in (("decimal", decimal, DECIMAL_STYLES), ("dates", dates, DATE_ORDERS)):
        if value is not None:
            require_choice(option, value, choices)
    if footer is not None and not (isinstance(footer, int) and footer >= 0):
        raise DataError(f"{format_option('footer')} must be a number of rows, 0 or more, not {footer!r}.")
    codes, real_codes = _parse_missing_codes(missing), _parse_missing_codes(real)
    tokens = ({casefold_name(k): frozenset(v) for k, v in by_column.items()} for by_column in (codes, real_codes))
    parse_options = ParseOptions(decimal, dates, next(tokens), next(tokens))
    client = None
    if scheduler is not None:
        from dagwright.tables.backends.dask_backend import connect_scheduler

        client = connect_scheduler(scheduler)
    if isinstance(data, _Files):
        names = frozenset(map(casefold_name, [*expected, *filter(None, codes)]))
        options = {"expected": names, "sheet": sheet, "footer": footer, "client": None if data.is_copy else client}
        table = _open_files(data, parse_options=parse_options, **options)
    elif sheet is not None or footer:
        file_options = f"{format_option('sheet')} and {format_option('footer')}"
        raise DataError(f"{file_options} are for files, and these data are a table in memory.")
    else:
        table = _wrap_data_frame(data, parse_options, client)
    table = replace(table, parse_options=parse_options)
    for name in filter(None, codes | real_codes):
        table.get_column_index(name)
    if client and not table.distributed:
        note = "These data were read on this machine: the Dask cluster was not used."
        return replace(table, notes=(*table.notes, note))
    return table


def _parse_missing_codes(missing: Any) -> dict[str, set[str]]:
    def to_iterable(codes: Any) -> Iterable[Any]:
        return codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]

    if isinstance(missing, Mapping):
        pairs = [(str(name), code) for name, codes in missing.items() for code in to_iterable(codes)]
    else:
        pairs = [str(code).rpartition("=")[::2] for code in to_iterable(() if missing is None else missing)]
    codes_by_column: dict[str, set[str]] = {}
    for name, code in pairs:
        codes_by_column.setdefault(name, set()).add(casefold_name(str(code)))
    return codes_by_column


def _wrap_data_frame(data: Any, parse_options: ParseOptions, client: Any) -> Table:
    library = detect_library(data)
    if library == "dask":
        from dagwright.tables.backends.dask_backend import open_dask_table

        return open_dask_table(data, parse_options, client)
    if library == "polars" and hasattr(data, "collect"):
        from dagwright.tables.io.columnar import open_lazy_table

        return open_lazy_table(data, parse_options)
    headers, size, get_column = inspect_columns(data)
    return InMemoryTable(headers=headers, frame=Frame(size, get_column, parse_options))


def _open_files(files: _Files, **options: Any) -> Table:
    from dagwright.tables.io.detection import open_file
    from dagwright.tables.io.source import FileSource

    with _wrap_os_errors(files.paths[0]):
        return open_file(FileSource(paths=files.paths, origin=files.origin, **options))


@contextmanager
def _wrap_os_errors(data: Any) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {str(data)[:200]!r}: {cause}.") from error


def _is_stream(data: Any) -> bool:
    return callable(getattr(type(data), "read", None))


def _locate_files(data: Any) -> _Files:
    with _wrap_os_errors(data):
        if _is_stream(data) and not isinstance(data, os.PathLike):
            name = str(getattr(data, "name", "The data")).replace("<stdin>", "Standard input")
            return _copy_stream(data, Path(name).name)
        path = Path(os.path.expanduser(data))  # noqa: PTH111 - Path fails on "~draft.csv"
        if path.is_fifo():
            with path.open("rb") as pipe:
                return _copy_stream(pipe, path.name)
        return _Files(list_data_files(path), path.name or str(path))


def _copy_stream(stream: IO[Any], origin: str) -> _Files:
    """Copy `stream` to a temporary file, which is deleted when its path is garbage-collected."""
    from tempfile import NamedTemporaryFile

    with NamedTemporaryFile(delete=False) as temporary_file:
        path = _TemporaryPath(temporary_file.name)
        weakref.finalize(path, os.unlink, temporary_file.name)
        while buffer := stream.read(1 << 20):
            temporary_file.write(buffer.encode() if isinstance(buffer, str) else buffer)
    return _Files((path,), origin, is_copy=True)


class _TemporaryPath(type(Path())):  # type: ignore[misc]
    """A path that supports weak references."""


def list_data_files(path: Path) -> tuple[Path, ...]:
    if path.is_file():
        return (path,)
    pattern = f"{glob.escape(str(path))}/**/*" if path.is_dir() else str(path)
    matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    if files := sorted(
        path_match for path_match in matches if path_match.is_file() and not path_match.name.startswith("_")
    ):
        return tuple(files)
    if path.is_dir():
        raise DataError(f"The directory {path} holds no data files.")
    sibling_names = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    raise DataError(f"There is no file {str(path)[:200]!r}.{format_suggestions(path.name, sibling_names)}")
