"""Conversion of polars and Arrow columns."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from dagwright.tables.parsing.numerals import DECIMAL_STYLES
from dagwright.tables.parsing.raw_column import DEFAULT_METADATA, ColumnMetadata, RawColumn
from dagwright.tables.parsing.spellings import NON_CANONICAL_PATTERN
from dagwright.tables.parsing.text import (
    FLOAT_INTEGER_LIMIT,
    INFERENCE_SAMPLE_SIZE,
    ZERO_PADDED_PATTERN,
    ParseOptions,
    annotate_number_styles,
    from_labels,
)

_MIN_MAGNITUDES = np.array([0, 0, *10.0 ** np.arange(1, 18)])
"""By text length, the smallest integer that needs so many digits."""


def from_series(column: Any, parse_options: ParseOptions) -> RawColumn:
    series = column if isinstance(column, pl.Series) else _from_arrow(column)
    dtype = series.dtype
    if dtype.is_nested() or dtype == pl.Object:
        raise TypeError(dtype)
    if dtype == pl.Boolean:
        return RawColumn(series.cast(pl.UInt8).to_numpy(), metadata=ColumnMetadata("boolean"))
    if dtype in (pl.Date, pl.Datetime):
        return RawColumn(series.dt.epoch("ms").to_numpy() / 86_400_000, metadata=ColumnMetadata("date"))
    if dtype in (pl.Duration, pl.Time):
        return RawColumn(series.cast(pl.Duration("ms")).cast(pl.Float64).to_numpy() / 86_400_000)
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128) and not series.has_nulls():
        return RawColumn(series.to_numpy())
    if dtype.is_float() or dtype == pl.Null or (dtype.is_numeric() and _is_exact_as_float(series)):
        return RawColumn(series.cast(pl.Float64).to_numpy())
    if isinstance(dtype, pl.Enum):
        labels = dtype.categories.to_list()
        metadata = ColumnMetadata(discrete=True, level_order=tuple(labels))
        return from_labels(_get_category_codes(series), labels, parse_options, metadata)
    if dtype == pl.String and (raw_column := _parse_plain_numbers(series, parse_options)):
        return _annotate_spellings(raw_column, series, parse_options)
    metadata = ColumnMetadata(discrete=True) if dtype == pl.Categorical else DEFAULT_METADATA
    return from_labels(*_factorize_texts(series.cast(pl.String, strict=False)), parse_options, metadata)


def _annotate_spellings(raw_column: RawColumn, series: pl.Series, parse_options: ParseOptions) -> RawColumn:
    """Matching a pattern on every cell would cost as much as the cast, so arithmetic selects the cells first."""
    data, lengths = raw_column.data, series.str.len_bytes().fill_null(0).to_numpy()
    is_integer = data == np.rint(data)
    integer_count, candidates = np.count_nonzero(is_integer), series.clear()
    if integer_count:
        is_longer = np.abs(data) < _MIN_MAGNITUDES.take(lengths, mode="clip")
        may_have_exponent = (lengths > 2) & (data == np.rint(data / 100) * 100)  # 1e2 is as long as 100.
        candidates = series.filter(is_integer & (is_longer | may_have_exponent))
    if (
        integer_count + np.count_nonzero(np.isnan(data)) < data.size
        or candidates.str.contains(NON_CANONICAL_PATTERN).any()
    ):
        raw_column = replace(raw_column, spellings=partial(_factorize_texts, series))
    labels = candidates.filter(candidates.str.contains(ZERO_PADDED_PATTERN.pattern)).head(1).to_list()
    if parse_options.is_typed_source:
        labels += series.drop_nulls().head(INFERENCE_SAMPLE_SIZE).to_list()
    return annotate_number_styles(raw_column, labels, parse_options)


def _factorize_texts(series: pl.Series) -> tuple[Any, list[str]]:
    unique_labels = series.head(16 * INFERENCE_SAMPLE_SIZE).drop_nulls().unique(maintain_order=True)
    encoded = series.cast(pl.Enum(unique_labels), strict=False)
    if encoded.null_count() > series.null_count():
        remaining_labels = series.filter(encoded.is_null()).drop_nulls().unique(maintain_order=True)
        unique_labels = unique_labels.append(remaining_labels)
        encoded = series.cast(pl.Enum(unique_labels))
    return _get_category_codes(encoded), unique_labels.to_list()


def _from_arrow(column: Any) -> pl.Series:
    series = pl.Series(column)
    if hasattr(column.type, "ordered"):
        series = series.cast(pl.String)
        if column.type.ordered and len(column):
            combined = column.combine_chunks() if hasattr(column, "combine_chunks") else column
            return series.cast(pl.Enum(pl.Series(combined.dictionary).cast(pl.String)))
        return series.cast(pl.Categorical)
    return series


def _get_category_codes(series: pl.Series) -> Any:
    return series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()


def _is_exact_as_float(series: pl.Series) -> bool:
    return not (series.cast(pl.Float64).abs() >= FLOAT_INTEGER_LIMIT).any()


def _parse_plain_numbers(series: pl.Series, parse_options: ParseOptions) -> RawColumn | None:
    """Cast an all-numeric text column in one vectorised step, or return None."""
    mark = parse_options.decimal or parse_options.default_decimal
    head = series.head(INFERENCE_SAMPLE_SIZE).drop_nulls()
    if head.len() and not head.str.contains("[0-9]").any():
        return None
    if mark in (",", None) and series.str.contains(r"\.\d").any():
        return None
    if mark == ",":
        series = series.str.replace(",", ".", literal=True)
    if head.str.contains("^ | $").any():
        series = series.str.strip_chars()
    if head.len() and series.head(INFERENCE_SAMPLE_SIZE).cast(pl.Float64, strict=False).is_null().all():
        return None
    data = series.cast(pl.Float64, strict=False).to_numpy()
    if np.count_nonzero(is_unparsed := np.isnan(data)) > series.null_count():
        unparsed = series.filter(is_unparsed).drop_nulls().unique().str.strip_chars()
        if not unparsed.str.to_lowercase().is_in(list(parse_options.missing_tokens)).all():
            return None
    if np.fmax.reduce(np.abs(data), initial=0) >= FLOAT_INTEGER_LIMIT:
        return None
    if mark == "," and (data % 1 > 0).any():
        return RawColumn(data, metadata=ColumnMetadata(styles=frozenset([DECIMAL_STYLES[","]])))
    return RawColumn(data)
