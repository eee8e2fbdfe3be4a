"""A common interface to the in-memory tables of any library."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dagwright.errors import DataError
from dagwright.tables.dataset import Array
from dagwright.tables.parsing.missing_codes import mask_codes, mask_non_answers, parse_codes
from dagwright.tables.parsing.raw_column import CellError, ColumnMetadata, RawColumn
from dagwright.tables.parsing.text import FLOAT_INTEGER_LIMIT, ParseOptions, from_labels, from_values

_BOOLEAN_METADATA, _DATE_METADATA = ColumnMetadata("boolean"), ColumnMetadata("date")


@dataclass(frozen=True, eq=False)
class Frame:
    """A partition of a source. Each column is parsed on first access."""

    size: int
    column_getter: Callable[[int], Any]
    """Returns the column at an index: a pandas or polars series, an array, a list or a `RawColumn`."""
    parse_options: ParseOptions
    origin: str | None = None
    row_numbers: Sequence[int] | None = None
    """The row numbers for messages, or None for 1 to `size`."""
    _column_cache: dict[int, RawColumn] = field(default_factory=dict, init=False)

    def parse_column(self, column_index: int, name: str, *, keep_non_answers: bool = False) -> RawColumn:
        if column_index not in self._column_cache:
            parse_options = self.parse_options.resolve_for_column(name)
            try:
                raw_column = to_raw_column(self.column_getter(column_index), parse_options)
            except CellError as error:
                raise DataError(f"{self.format_location(error.row, name)}: {error.cause}") from None
            except TypeError as error:
                cause = "the cells must be single numbers, dates or labels."
                raise DataError(f"{self.format_location(0, name)}: {cause}") from error
            codes = parse_codes(parse_options.missing.get("", ()), raw_column.metadata.unit)
            self._column_cache[column_index] = mask_codes(raw_column, codes)
        raw_column = self._column_cache[column_index]
        return raw_column if keep_non_answers else mask_non_answers(raw_column, name, self.parse_options)

    def format_location(self, row: int, name: str) -> str:
        row_number = row + 1 if self.row_numbers is None else self.row_numbers[row]
        return f"{self.origin or 'The data'}, row {row_number}, column {name!r}"


def detect_library(value: object) -> str:
    """Return the name of the library that defines `value`, without importing it."""
    libraries = (base_class.__module__.partition(".")[0] for base_class in type(value).__mro__)
    return next((name for name in libraries if name in ("pandas", "polars", "pyarrow", "dask")), "")


def inspect_columns(data: Any) -> tuple[list[str], int, Callable[[int], Any]]:
    """Return the headers, the row count and a column getter of an in-memory table."""
    library = detect_library(data)
    if library == "pandas" and data.ndim == 2:
        return _inspect_pandas_columns(data)
    if library == "polars" and hasattr(data, "to_series"):
        return data.columns, data.height, data.to_series
    if library == "pyarrow" and hasattr(data, "column_names"):
        return data.column_names, data.num_rows, data.column
    if isinstance(data, Mapping):
        return _inspect_mapping_columns(data)
    if hasattr(data, "__arrow_c_stream__") and library not in ("pandas", "polars"):
        import polars as pl

        return inspect_columns(pl.DataFrame(data))
    raise DataError(
        "The data must be a path, a pandas, polars, Arrow or Dask table, or a mapping of columns, "
        f"not {type(data).__name__}."
    )


def _inspect_pandas_columns(data: Any) -> tuple[list[str], int, Callable[[int], Any]]:
    labels = data.columns.tolist()
    width, has_unique_labels = len(labels), data.columns.is_unique
    labels += [name for name in data.index.names if name is not None and name not in labels]

    def get_column(index: int) -> Any:
        if index >= width:
            return data.index.get_level_values(labels[index]).to_series()
        return data[labels[index]] if has_unique_labels else data.iloc[:, index]

    return [str(label) for label in labels], len(data), get_column


def _inspect_mapping_columns(data: Mapping[Any, Any]) -> tuple[list[str], int, Callable[[int], Any]]:
    names, columns = [str(name) for name in data], list(data.values())
    for name, column in zip(names, columns, strict=True):
        if isinstance(column, str) or not hasattr(column, "__len__") or getattr(column, "ndim", 1) != 1:
            raise DataError(f"Column {name!r} must be a list or an array with one value per row.")
        if len(column) != len(columns[0]):
            raise DataError(
                f"Column {name!r} has {len(column):,} values, but {names[0]!r} has "
                f"{len(columns[0]):,}. Give every column one value per row."
            )
    return names, len(columns[0]) if columns else 0, columns.__getitem__


def to_raw_column(column: Any, parse_options: ParseOptions) -> RawColumn:
    if isinstance(column, RawColumn):
        return column
    if isinstance(column, np.ndarray):
        return _from_array(column, parse_options)
    library = detect_library(column)
    if library == "pandas":
        return _from_pandas(column, parse_options)
    if library in ("polars", "pyarrow"):
        from dagwright.tables.parsing.series import from_series

        return from_series(column, parse_options)
    return from_values(list(column), parse_options)


def _from_array(array: Array, parse_options: ParseOptions) -> RawColumn:
    kind = array.dtype.kind
    if isinstance(array, np.ma.MaskedArray) or kind not in "fiubMm":
        return from_values(array.tolist(), parse_options)
    if kind == "b":
        return RawColumn(array.view(np.uint8), metadata=_BOOLEAN_METADATA)
    if kind == "M":
        return RawColumn((array - np.datetime64(0, "s")) / np.timedelta64(1, "D"), metadata=_DATE_METADATA)
    if kind == "m":
        return RawColumn(array / np.timedelta64(1, "D"))
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False  # It may share memory with the caller's array.
    return RawColumn(view)


def _from_pandas(series: Any, parse_options: ParseOptions) -> RawColumn:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_array(series.values, parse_options)
    if dtype.name == "category":
        labels = dtype.categories.tolist()
        metadata = ColumnMetadata(discrete=True, level_order=tuple(labels), is_ordinal=True)
        if not dtype.ordered:
            is_sorted = dtype.categories.is_monotonic_increasing
            metadata = ColumnMetadata(discrete=True, category_order=() if is_sorted else tuple(labels))
        return from_labels(getattr(series, "array", series).codes, labels, parse_options, metadata)
    if dtype.kind in "iu" and not series.hasnans:
        return _from_array(series.to_numpy(), parse_options)
    if dtype.kind in "fb" or (dtype.kind in "iu" and not (series.abs() > FLOAT_INTEGER_LIMIT).any()):
        raw_column = RawColumn(series.to_numpy(np.float64, na_value=np.nan))
        return replace(raw_column, metadata=_BOOLEAN_METADATA) if dtype.kind == "b" else raw_column
    codes, labels = series.factorize()
    return from_labels(codes, labels.tolist(), parse_options)
