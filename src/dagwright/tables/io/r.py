"""R's rds and RData files. They are parsed as data; no code in them is executed."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dagwright.errors import DataError, format_list, import_extra
from dagwright.tables.backends.table import InMemoryTable, Table
from dagwright.tables.io.source import FileSource, check_decompressed_size, open_decompressed, wrap_parse_errors
from dagwright.tables.io.value_labels import label_values
from dagwright.tables.messages import format_read_option
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.raw_column import ColumnMetadata, RawColumn
from dagwright.tables.parsing.text import ParseOptions, from_labels

_FORMAT_NAME = "an R file"
Converter = Callable[[Any], Any]


def open_table(source: FileSource) -> Table:
    """Convert only the columns in use: a workspace also holds functions and fitted models."""
    rdata = import_extra("rdata", "files")
    with wrap_parse_errors(source.origin, _FORMAT_NAME), warnings.catch_warnings(action="ignore"):
        with open_decompressed(source.path) as (file, _):
            decompressed_size = 0
            while buffer := file.read(1 << 24):
                check_decompressed_size(source.origin, decompressed_size := decompressed_size + len(buffer))
        parsed = rdata.parser.parse_file(source.path)

    def convert(r_object: Any, parse_options: ParseOptions = source.parse_options) -> Any:
        with wrap_parse_errors(source.origin, _FORMAT_NAME), warnings.catch_warnings(action="ignore"):
            encoding = parsed.extra.encoding or "utf-8"
            constructors = _build_constructors(parse_options)
            return rdata.conversion.convert(r_object, constructors, default_encoding=encoding)

    table = _select_data_frame(parsed.object, convert, source)
    attributes = dict(_iterate_pairlist(table.attributes, convert))
    headers, size = list(map(str, convert(attributes["names"]))), _count_rows(convert(attributes["row.names"]))

    def get_column(index: int) -> Any:
        values = convert(table.value[index], source.parse_options.resolve_for_column(headers[index]))
        if isinstance(values, RawColumn):
            return values
        # scale() gives a matrix of one column.
        if getattr(values, "shape", None) not in ((size,), (size, 1)):
            raise TypeError(values)
        return np.asanyarray(values).ravel()

    frame = Frame(size, get_column, source.parse_options, source.origin)
    return InMemoryTable(headers=headers, origin=source.origin, content=source.paths, frame=frame)


def _iterate_pairlist(pairs: Any, convert: Converter) -> Iterator[tuple[str, Any]]:
    """Yield the names and values of a pairlist, which stores both workspaces and attributes."""
    while pairs is not None and pairs.info.type.name == "LIST" and pairs.tag is not None:
        yield str(convert(pairs.tag)), pairs.value[0]
        pairs = pairs.value[1]


def _count_rows(row_names: Any) -> int:
    """R writes the row names 1 to n as the pair (NA, -n)."""
    return abs(int(row_names[1])) if np.ma.is_masked(row_names) else len(row_names)


def _select_data_frame(root_object: Any, convert: Converter, source: FileSource) -> Any:
    def is_data_frame(r_object: Any) -> bool:
        classes = dict(_iterate_pairlist(r_object.attributes, convert)).get("class")
        return classes is not None and "data.frame" in convert(classes)

    objects = [("", root_object)] if is_data_frame(root_object) else _iterate_pairlist(root_object, convert)
    tables = {name: r_object for name, r_object in objects if is_data_frame(r_object)}
    if not tables:
        raise DataError(f"{source.origin} holds no data frame. Save one with saveRDS().")
    if source.sheet in tables or (len(tables) == 1 and source.sheet is None):
        return tables[source.sheet or next(iter(tables))]
    if "" in tables:
        raise DataError(f"{source.origin} holds one data frame, with no name. Omit the sheet.")
    raise DataError(
        f"{source.origin} holds the data frames {format_list(map(repr, tables))}. Choose one with "
        f"{format_read_option('sheet', next(iter(tables)))}."
    )


def _build_constructors(parse_options: ParseOptions) -> dict[str, Any]:
    def to_floats(values: Any) -> Any:
        return np.ma.filled(np.ma.asarray(values).astype(np.float64), np.nan)

    def convert_factor(codes: Any, attributes: Any) -> RawColumn:
        levels = list(attributes["levels"])
        metadata = ColumnMetadata(discrete=True, level_order=tuple(levels))
        return from_labels(np.ma.filled(codes, 0).astype(np.intp) - 1, levels, parse_options, metadata)

    def convert_integer64(doubles: Any, _: Any) -> Any:
        """bit64, which data.table uses, stores each integer in the bits of a double."""
        integers = np.asarray(doubles, np.float64).view(np.int64)
        return np.ma.masked_equal(integers, np.iinfo(np.int64).min)

    def convert_labelled(values: Any, attributes: Any) -> Any:
        if not attributes.keys() & {"labels", "na_values", "na_range"}:
            return NotImplemented  # Hmisc gives the class "labelled" to any column with a description.
        labels, missing_codes = {}, np.asarray(attributes.get("na_values", [])).tolist()
        if hasattr(label_array := attributes.get("labels"), "coords"):
            texts = map(str, label_array.coords[label_array.dims[0]].values)
            labels = dict(zip(label_array.values.tolist(), texts, strict=True))
        values = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
        if values.dtype.kind not in "if":
            cells = [None if value in missing_codes else value for value in values.tolist()]
            return label_values(cells, labels, parse_options)
        numbers, (low, high) = to_floats(values), np.asarray(attributes.get("na_range", (np.nan, np.nan)))
        missing_mask = np.isin(numbers, missing_codes) | ((low <= numbers) & (numbers <= high))
        return label_values(np.where(missing_mask, np.nan, numbers), labels, parse_options)

    return {
        "factor": convert_factor,
        "Date": lambda days, _: RawColumn(to_floats(days), metadata=ColumnMetadata("date")),
        "POSIXct": lambda seconds, _: RawColumn(to_floats(seconds) / 86_400, metadata=ColumnMetadata("date")),
        "integer64": convert_integer64,
        **dict.fromkeys(("haven_labelled", "labelled"), convert_labelled),
    }
