"""Tables with their numbers unrounded: as data frames and as CSV."""

import csv
import io
import math
from numbers import Integral
from typing import Any

from dagwright.errors import DagwrightError, require_choice
from dagwright.present.document import Cell, Document, FormattedInterval, FormattedNumber, Table
from dagwright.present.formats.cells import format_cell, is_numeric_text

Value = str | int | float | None
_FORMULA_PREFIXES = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def extract_table_values(table: Table) -> dict[str, list[Value]]:
    """Return the columns by distinct names. An interval becomes a low and a high column."""
    columns: dict[str, list[Value]] = {}
    for index, header in enumerate(table.header):
        cells = [row[index] if index < len(row) else None for row in table.rows]
        name = header.replace("\n", " ") or ("name" if index == 0 else f"column {index + 1}")
        for suffix, values in _split_interval_column(cells).items():
            unique_name, duplicate_count = name + suffix, 1
            while unique_name in columns:
                unique_name = f"{name}{suffix} ({(duplicate_count := duplicate_count + 1)})"
            columns[unique_name] = values
    return columns


def to_frame(table: Table, library: str) -> Any:
    require_choice("library", library, ("polars", "pandas"))
    columns = {name: _unify_types(values) for name, values in extract_table_values(table).items()}
    if library == "polars":
        import polars

        return polars.DataFrame(columns, strict=False)
    try:
        import pandas
    except ImportError as error:
        raise DagwrightError("This needs pandas. Run: pip install pandas") from error
    return pandas.DataFrame(columns)


def to_csv(document: Document) -> str:
    """Write the tables; if there are several, each follows a blank line and its caption."""
    tables = [part for part in document if isinstance(part, Table)]
    if not tables:
        raise DagwrightError("There is no table to write as CSV. Use .md, .html, .docx or .tex.")
    output = io.StringIO()
    writer = csv.writer(output)
    for index, table in enumerate(tables):
        columns = extract_table_values(table)
        if index:
            writer.writerow([])
        if table.caption and len(tables) > 1:
            writer.writerow([_escape_formula(table.caption)])
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        writer.writerows(map(_escape_formula, row) for row in rows)
    text = output.getvalue()
    # Without the byte-order mark, Excel reads UTF-8 as a legacy encoding.
    return text if text.isascii() else f"\ufeff{text}"


def _split_interval_column(cells: list[Cell]) -> dict[str, list[Value]]:
    values = [_to_value(cell) for cell in cells]
    nonempty_cells = [cell for cell, value in zip(cells, values, strict=True) if value is not None]
    if not nonempty_cells or not all(isinstance(cell, FormattedInterval) for cell in nonempty_cells):
        return {"": values}
    limits = [cell.limits if isinstance(cell, FormattedInterval) else (None, None) for cell in cells]
    return {" low": [_to_value(low) for low, _ in limits], " high": [_to_value(high) for _, high in limits]}


def _to_value(cell: Cell) -> Value:
    match cell:
        case None | "" | "–":
            return None
        case str():
            return str(cell)
        case FormattedNumber(value):
            return _to_value(value)
        case bool():
            return cell
        case _ if isinstance(cell, Integral):
            return int(cell)
        case _:
            return None if math.isnan(cell) else float(cell)


def _unify_types(values: list[Value]) -> list[Value]:
    if any(isinstance(value, str) for value in values):
        return [None if value is None else str(value) for value in values]
    return values


def _escape_formula(value: Value) -> Value:
    """Keep a spreadsheet from running text as a formula (OWASP, "CSV injection")."""
    if not isinstance(value, str):
        return value
    text = format_cell(value)
    is_plain_number = is_numeric_text(text) and text.lstrip("+-").replace(".", "", 1).isdecimal()
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) and not is_plain_number else text
