"""Value labels, as Stata, SPSS and SAS attach them to codes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dagwright.tables.normalization import casefold_name, normalize_text
from dagwright.tables.parsing.frames import to_raw_column
from dagwright.tables.parsing.missing_codes import is_conventional_code
from dagwright.tables.parsing.raw_column import ColumnMetadata, RawColumn
from dagwright.tables.parsing.text import ParseOptions, from_labels


def label_values(values: Any, labels: Mapping[Any, str], parse_options: ParseOptions) -> RawColumn:
    """Parse a column of numeric or text codes with their value `labels`."""
    if labels and all(isinstance(code, str) for code in labels):
        values = [labels.get(value, value) for value in values]
    codes = to_raw_column(values, parse_options)
    labelled = _apply_numeric_labels(codes, labels, parse_options)
    return labelled if labelled is codes else replace(labelled, unlabelled=codes)


def _apply_numeric_labels(raw_column: RawColumn, labels: Mapping[Any, str], parse_options: ParseOptions) -> RawColumn:
    """Return a categorical column if most observed codes have `labels`, else a numeric column."""
    labels = {code: normalize_text(text) for code, text in labels.items() if not isinstance(code, str)}
    if not labels or raw_column.strings:
        return raw_column
    raw_column = raw_column.factorize()
    assert raw_column.numbers is not None
    codes = raw_column.numbers.tolist()
    observed_indices = np.flatnonzero(raw_column.count_codes()).tolist()
    # A label that only repeats its number, as on a count, names no category.
    labelled_codes = {
        codes[index] for index in observed_indices if labels.get(codes[index], "") not in ("", f"{codes[index]:g}")
    }
    # Surveys label codes such as -9 and 99 on measurements too, so those do not count.
    substantive_codes = [
        code for index in observed_indices if (code := codes[index]) >= 0 and not is_conventional_code(code)
    ]
    substantive_codes = substantive_codes or [codes[index] for index in observed_indices]
    if len(labelled_codes.intersection(substantive_codes)) * 2 <= len(substantive_codes):
        missing_codes = [code for code in labelled_codes if casefold_name(labels[code]) in parse_options.missing_tokens]
        numbers = raw_column.to_floats()
        metadata = ColumnMetadata(label_codes={labels[code]: float(code) for code in labelled_codes})
        return RawColumn(np.where(np.isin(numbers, missing_codes), np.nan, numbers), metadata=metadata)
    label_counts = Counter(casefold_name(labels[code]) for code in labelled_codes)
    level_names = {
        code: labels[code] + f" ({code:g})" * (label_counts[casefold_name(labels[code])] > 1) for code in labelled_codes
    }
    levels = [level_names.get(code, code) for code in codes]
    label_codes = {text: float(code) for code, text in level_names.items()}
    metadata = ColumnMetadata(discrete=True, level_order=tuple(levels), label_codes=label_codes)
    return from_labels(raw_column.data, levels, replace(parse_options, default_decimal="."), metadata)
