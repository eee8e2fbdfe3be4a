"""The result of reading a text file, or its error message, does not depend on the chunk size."""

import numpy as np
import pandas as pd
import pytest

from dagwright import DataError
from tests.tables.samples import force_streaming, load_rows, write_data_file

SIGNED_VALUES = np.random.default_rng(0).integers(-99, 100, 1_500)
SIGNED_ROWS = "".join(f"a,{value},{value * 3}\n" for value in SIGNED_VALUES)
SUMS = f"{SIGNED_VALUES.sum()},{SIGNED_VALUES.sum() * 3}\n"
ROWS = "a,1,2\nb,2,5\nc,4,3\n" * 500


def repeat_cell(text):
    return f'a,"{text}",1\n' * 1_000


# The text below the header, and a phrase of the error or the notes, or else the expected row count.
FILES = {
    "subtotal": (ROWS + "a Total,3500,5000\n" + ROWS, "row 1502 ('a Total') holds the sums"),
    "subtotal of signed values": (f"{SIGNED_ROWS}Subtotal,{SUMS}{ROWS}", "row 1502 ('Subtotal') holds the sums"),
    "total in the first row": (f"Total,{SUMS}{SIGNED_ROWS}", "row 2 ('Total') holds the sums"),
    "unlabelled total": (f"{SIGNED_ROWS},{SUMS}", "looks like a row of totals"),
    "total above blank rows": (ROWS + "Total,9,9\n" + "\n" * 300, "row 1502 ('Total') looks like"),
    "level named Total": ("a,1,1\nTotal,1,1\n" + ROWS + "Total,2,2\n", 1_503),
    "quoted blank row": (ROWS + '"", ,""\n' + ROWS, 3_000),
    "partly quoted header": (ROWS + '"g", x,y\n' + ROWS, 3_000),
    "bare carriage return": (ROWS + "a,1\r,2\n" + ROWS, "row 1502 has 2 cells"),
    "stray quotes": ("5'1\",1,2\n" * 1_500 + "a,1\n" + ROWS, "row 1502 has 2 cells"),
    "stray quotes and quoted line ends": ('5\'1",1,2\n"a\nb",3,4\n' * 750, 1_500),
    "unclosed quote": (ROWS + '"a,1,2\n' + ROWS, "row 1502: a quotation mark"),
    "ragged row and footer": ("a,1\n" + ROWS + "Total,9,9\n", "row 2 has 2 cells"),
    "end-of-file marker": (ROWS + "\x1a", 1_500),
    "null byte": (ROWS + "a,\0,1\n" + ROWS, "not in a supported data format"),
    "late leading zero": (ROWS + "a,007,1\n" + ROWS, "leading zeros"),
    "signed NaN": (ROWS + "a,-nan,1\n" + ROWS, "'-nan' is not a number"),
    "late date order": (repeat_cell("01/02/2024") + repeat_cell("01/03/2024") + repeat_cell("1/13/2024"), 3_000),
    "two date orders": (repeat_cell("13/1/2024") * 9 + repeat_cell("1/13/2024"), "is not a date"),
    "dates and numbers": (repeat_cell("2024-01-01") + ROWS * 3, "'2024-01-01' is not a number"),
    "late decimal comma": (repeat_cell("1.234") + ROWS + repeat_cell("1,5"), 3_500),
    "two decimal marks": (repeat_cell("1.5") + ROWS + repeat_cell("1,5"), "different decimal marks"),
    "two units": (repeat_cell("$1") + ROWS + repeat_cell("€1"), "different units"),
}


def describe_file(path):
    try:
        dataset = load_rows(path, "x y")
    except DataError as error:
        return str(error), None, None
    values = {name: column.tolist() for name, column in dataset.block.values.items()}
    return " ".join(dataset.notes), dataset.n + dataset.dropped, (dataset.columns, values)


@pytest.mark.parametrize("name", FILES)
def test_the_result_is_independent_of_the_chunk_size(tmp_path, monkeypatch, name):
    body, expected = FILES[name]
    path = write_data_file(tmp_path, "g,x,y\n" + body)
    message, row_count, _ = reference = describe_file(path)
    assert expected in message if isinstance(expected, str) else row_count == expected
    monkeypatch.setattr("dagwright.tables.io.chunks.MIN_ACCELERATED_BYTES", 0)
    assert describe_file(path) == reference
    force_streaming(monkeypatch)
    assert describe_file(path) == reference


def test_a_subtotal_near_the_top_of_a_long_sheet_is_rejected(tmp_path):
    rows = [["a", 1], ["a", 2], ["a", 4], ["a Total", 7], *[["b", 1]] * 300]
    pd.DataFrame(rows, columns=["g", "x"]).to_excel(tmp_path / "a.xlsx", index=False, engine="xlsxwriter")
    with pytest.raises(DataError, match=r"row 5 .* holds the sums"):
        load_rows(tmp_path / "a.xlsx", "x")


@pytest.mark.parametrize(("rows_above", "quote"), [(0, ""), (500, ""), (500, '"')])
def test_a_row_over_the_limit_is_refused_for_its_length(tmp_path, rows_above, quote):
    text = "g,x,y\n" + "a,1,2\n" * rows_above + quote + "a" * (17 << 20) + quote + ",1,2\n" + ROWS
    with pytest.raises(DataError, match=f"row {rows_above + 2} is longer than the limit of 16 MB"):
        load_rows(write_data_file(tmp_path, text), "x y")


@pytest.mark.parametrize("preamble", ["", "a,b"])
def test_a_header_below_the_searched_rows_is_reported(tmp_path, preamble):
    with pytest.raises(DataError, match="first 10,000 rows, which are searched for the header"):
        load_rows(write_data_file(tmp_path, f"{preamble}\n" * 10_001 + "g,x,y\n" + ROWS), "x y")
