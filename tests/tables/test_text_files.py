"""Variants of a text file give the reference dataset, or an error that names the cause."""

import bz2
import csv
import gzip
import io
import unicodedata

import numpy as np
import pytest

from dagwright import DataError, read_data
from tests.tables.samples import (
    NAMES,
    assert_same_study,
    force_streaming,
    load_rows,
    load_values,
    simulate_study,
    write_data_file,
)

STUDY = simulate_study(300)
REFERENCE_CSV = STUDY.to_csv(index=False)
HEADER, BODY = REFERENCE_CSV.split("\n", 1)
SWAP_SEPARATORS = str.maketrans(",.", ".,")


@pytest.fixture(params=["one chunk", "one accelerated chunk", "many chunks"], autouse=True)
def _set_chunk_size(request, monkeypatch):
    if request.param == "one accelerated chunk":
        monkeypatch.setattr("dagwright.tables.io.chunks.MIN_ACCELERATED_BYTES", 0)
    elif request.param == "many chunks":
        force_streaming(monkeypatch)


def format_csv_column(column, format_value, **options):
    changed = STUDY[column].map(format_value, na_action="ignore")
    return STUDY.assign(**{column: changed}).to_csv(index=False, **options)


def insert_row(row_number, row):
    lines = REFERENCE_CSV.splitlines()
    return "\n".join([*lines[: row_number - 1], row, *lines[row_number - 1 :]]) + "\n"


CSV_VARIANTS = {
    "tabs": STUDY.to_csv(index=False, sep="\t"),
    "pipes": STUDY.to_csv(index=False, sep="|"),
    "spaces, as R writes": STUDY.to_csv(sep=" ", index_label=False, na_rep="NA", quoting=2),
    "semicolons and decimal commas": STUDY.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": format_csv_column("income", lambda x: f"{x:.2f}".replace(".", ",")),
    "thousands commas": format_csv_column("price", "{:,}".format),
    "semicolons and thousands commas": format_csv_column("price", "{:,}".format, sep=";"),
    "thousands points": format_csv_column("price", lambda x: f"{x:,}".translate(SWAP_SEPARATORS), sep=";", decimal=","),
    "thousands spaces": format_csv_column("income", lambda x: f"{x:,.2f}".replace(",", "\u202f")),
    "thousands apostrophes": format_csv_column("income", lambda x: f"{x:,.2f}".replace(",", "'")),
    "dollars": format_csv_column("income", "${:,.2f}".format),
    "euros": format_csv_column("income", lambda x: f"{x:,.2f} €".translate(SWAP_SEPARATORS), sep=";", decimal=","),
    "percent": format_csv_column("change", "{}%".format),
    "accounting": format_csv_column("change", lambda x: f"({-x})" if x < 0 else f"{x}"),
    "minus signs": format_csv_column("change", lambda x: str(x).replace("-", "−")),
    "byte-order mark": REFERENCE_CSV.encode("utf-8-sig"),
    "UTF-16": STUDY.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "Windows code page": REFERENCE_CSV.encode("cp1252"),
    "CRLF": REFERENCE_CSV.replace("\n", "\r\n"),
    "CR": REFERENCE_CSV.replace("\n", "\r"),
    "no last line end": REFERENCE_CSV.rstrip(),
    "gzip": gzip.compress(REFERENCE_CSV.encode()),
    "bzip2": bz2.compress(REFERENCE_CSV.encode()),
    "titles": "Table 1; income, by region\n\nSource:,survey,,,,\n" + REFERENCE_CSV,
    "a title that is a name": "income\n" + REFERENCE_CSV,
    "Excel's hint": "sep=;\n" + STUDY.to_csv(index=False, sep=";"),
    "empty rows": "\n" + insert_row(150, "\n,,,,,") + "\n,,,,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in REFERENCE_CSV.splitlines()),
    "a separator after each row": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "row names": STUDY.to_csv(),
    "row names without a header cell": STUDY.to_csv(index_label=False),
    "header in other case": HEADER.upper() + "\n" + BODY,
    "header in other form": unicodedata.normalize("NFD", HEADER) + "\n" + BODY,
    "header repeated": insert_row(200, HEADER),
    "spaces around cells": REFERENCE_CSV.replace(",", " , "),
    "all quoted": STUDY.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "a comma in the header": STUDY.assign(**{"height, cm": 1}).to_csv(index=False, sep=";"),
    "line ends in cells": STUDY.assign(note='one,\n"two"').to_csv(index=False),
    "inch marks": f"height,{HEADER}\n" + "".join(f"5'10\",{line}\n" for line in BODY.splitlines()),
    "mixed case": REFERENCE_CSV.replace("yes", "YES ", 40).replace("New York", " new  york", 9),
    "true and false": format_csv_column("treated", {"yes": "TRUE", "no": "False"}.get),
    "yes and y": REFERENCE_CSV.replace("yes", "Y", 40),
    "day first": format_csv_column("filed", lambda day: f"{day:%d.%m.%Y}"),
    "month first": format_csv_column("filed", lambda day: f"{day.month}/{day.day}/{day:%y}"),
    "Stata's dates": format_csv_column("filed", lambda day: f"{day:%d%b%Y}".lower()),
    "dates in words": format_csv_column("filed", lambda day: f"{day:%B} {day.day}, {day.year}"),
    "a very long cell": STUDY.assign(text=["a" * 140_000] + [""] * 299).to_csv(index=False),
    "Mac Roman": REFERENCE_CSV.encode("mac-roman"),
    "pounds in a code page": format_csv_column("income", "£{:.2f}".format).encode("cp1252"),
    "errors in unused columns": STUDY.assign(a="1,234", b=np.inf, c=None).to_csv(index=False),
    **{f"{token} as missing": STUDY.to_csv(index=False, na_rep=token) for token in ("NA", ".", "#N/A", ".b")},
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_each_csv_variant_gives_the_reference_dataset(tmp_path, variant):
    assert_same_study(write_data_file(tmp_path, CSV_VARIANTS[variant]), STUDY)


INVALID_FILES = {
    "row 250, column 'income': 'lots' is not a number": insert_row(250, "no,Genève,lots,1,1,2020-01-01"),
    "row 9, column 'filed': 'soon' is not a date": insert_row(9, "no,Genève,1,1,1,soon"),
    "row 200, column 'change': the value is infinite": insert_row(200, "no,Genève,1,1,-Inf,2020-01-01"),
    "column 'income'.*different decimal marks": insert_row(7, 'no,Genève,"1,5",1,1,2020-01-01'),
    "column 'change'.*different units": insert_row(7, "no,Genève,1,1,5%,2020-01-01"),
    r"row 302 \('Total'\) looks like a row of totals": REFERENCE_CSV + "Total,,9,9,9,\n",
    r"row 302 \('All'\) looks like a row of totals": (
        REFERENCE_CSV + f'All,,"{STUDY.income.sum():,.2f}",{STUDY.price.sum()},,\n'
    ),
    "row 2, column 'price': '.* kg' is not a plain number": (format_csv_column("price", lambda x: f"{x % 40} kg")),
    "column 'price': '-' is not a number": format_csv_column("price", lambda x: x % 5 or "-"),
    "column 'price': '<0.1' is not a number": format_csv_column("price", lambda x: x % 4 / 8 or "<0.1"),
    "row 303 .* looks like a note.*footer=2": REFERENCE_CSV + "\nSource: a survey\n* rounded\n",
    "columns 3 and 7 are all headed 'income'": HEADER + ",income\n" + BODY.replace("\n", ",1\n"),
    "row 120 has 7 cells, but the header has 6": insert_row(120, "no,Zürich,1,000,1,1,2020-01-01"),
    "row 121 has 5 cells": insert_row(121, "no,Zürich,1,1,2020-01-01"),
    "row 302 has 2 cells.*truncated": REFERENCE_CSV + "no,Z",
    "row 302: a quotation mark is not closed": REFERENCE_CSV + 'no,"Z',
    "truncated": gzip.compress(REFERENCE_CSV.encode())[:-40],
    "is empty": "",
    " is empty": "\n \n",
    "no rows": HEADER,
    "is a PDF": "%PDF-1.7\n",
    "is a diagram": "dag {\n a -> b\n}",
    "is a web page": "<!DOCTYPE html><p>Sign in",
    "is JSON": '[{"income": 1}]',
    "not in a supported data format": bytes(range(256)) * 4,
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_an_invalid_file_raises_an_error_with_the_cause(tmp_path, message):
    with pytest.raises(DataError, match=f"data.csv.*{message}"):
        load_rows(write_data_file(tmp_path, INVALID_FILES[message]), NAMES)


@pytest.mark.parametrize(
    ("text", "option", "expected_by_choice"),
    [
        ('x,y\n"1,234",1\n"2,500",2\n', "decimal", {".": [1234, 2500], ",": [1.234, 2.5]}),
        ("x;y\n1.234;1\n950;2\n", "decimal", {".": [1.234, 950], ",": [1234, 950]}),
        ("x,y\n01/02/1970,1\n01/01/1970,2\n", "dates", {"dmy": [31, 0], "mdy": [1, 0]}),
    ],
)
def test_an_ambiguous_cell_raises_unless_an_option_resolves_it(tmp_path, text, option, expected_by_choice):
    path = write_data_file(tmp_path, text)
    with pytest.raises(DataError, match=f"data.csv, row 2, column 'x'.* could .*{option}="):
        load_values(path)
    for choice, values in expected_by_choice.items():
        assert load_values(path, **{option: choice}).tolist() == values


def test_the_footer_option_excludes_or_keeps_rows(tmp_path):
    assert_same_study(write_data_file(tmp_path, REFERENCE_CSV + "Total,,9,9,9,\n\nSource: us\n"), STUDY, footer=2)
    path = write_data_file(tmp_path, "name,x\nAnn,1\nBob,2\nTotal,4\n")
    assert load_values(path, footer=0).tolist() == [1, 2, 4]


def test_an_unlabelled_total_row_is_rejected_but_a_level_named_total_is_data(tmp_path):
    with pytest.raises(DataError, match=r"row 5 .* totals"):
        load_values(write_data_file(tmp_path, "name,x,y\na,1,5\nb,2,5\nc,4,1\n,7,11\n"))
    assert len(load_values(write_data_file(tmp_path, "knee,x\nTotal,1\nPartial,2\nTotal,4\n"))) == 3


@pytest.mark.parametrize(
    ("body", "row"), [("Total,7\na,1\nb,2\nc,4\n", 2), ("a,1\na,2\na,4\na Total,7\nb,1\nb,5\n", 5)]
)
def test_totals_above_or_among_the_rows_are_refused(tmp_path, body, row):
    with pytest.raises(DataError, match=f"row {row} .* holds the sums of other rows"):
        load_values(write_data_file(tmp_path, "name,x\n" + body))


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "Größe"), ("cp1252", "não"), ("cp1250", "Łódź"), ("cp1251", "Москва"), ("cp932", "男性")],
)
def test_one_accented_name_among_numbers_is_read(tmp_path, encoding, name):
    path = write_data_file(tmp_path, (f"x,{name}\n" + "1.5,2\n" * 300).encode(encoding))
    assert read_data(path).column_names == ("x", name)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("x,y\n01001,1\n01003,1\n06037,2\n", "x is written with leading zeros"),
        ("x,y\n13/1/28,1\n14/1/35,1\n15/1/60,2\n", "1930 to 2029"),
        ("x,y\na,1,5\nb,2,5\nc,4,2\n", "read as row names"),
    ],
)
def test_a_nonobvious_interpretation_adds_a_note(tmp_path, text, note):
    assert note in load_rows(write_data_file(tmp_path, text), "x").notes[0]


def test_the_type_is_inferred_from_all_rows(tmp_path):
    path = write_data_file(tmp_path, "x,y\n" + "0,1\n1,1\n" * 1_500 + "0.5,1\n")
    assert load_rows(path, "x").columns["x"].kind == "number"


def test_a_late_non_ascii_character_in_a_windows_file_is_decoded(tmp_path):
    text = "town,x\n" + "Bern,1234567890123\n" * 11_000 + "Zürich,1\nGenève,2\n"
    dataset = load_rows(write_data_file(tmp_path, text.encode("cp1252")), "town")
    assert dataset.columns["town"].levels == ("Bern", "Genève", "Zürich")


def test_long_identifiers_stay_distinct(tmp_path):
    ids = [10**17 + 1, 10**17 + 2, 10**24 + 1, 10**24 + 2]
    path = write_data_file(tmp_path, "x,name\n" + "".join(f"{x},{name}\n" for x, name in enumerate(ids)))
    assert load_rows(path, "x", cluster="name").clusters == 4


def test_title_rows_are_skipped_and_reported_without_expected_names(tmp_path):
    table = read_data(write_data_file(tmp_path, "Results\n\n" + REFERENCE_CSV))
    assert table.column_names == tuple(NAMES)
    assert table.load_dataset(["price"]).notes == ("The header is in row 3; the rows above it were skipped.",)


def test_open_files_are_read_like_paths():
    assert_same_study(io.StringIO(REFERENCE_CSV), STUDY)
    assert_same_study(io.BytesIO(gzip.compress(REFERENCE_CSV.encode())), STUDY)


@pytest.mark.parametrize(
    ("text", "timestamp"),
    [
        *((text, "2024-02-13") for text in ("2024/2/13", "13. 2. 2024", "2/13/24", "13-Feb-24", "13FEB2024")),
        *((text, "2024-09-01") for text in ("1st September 2024", "Sunday, Sept. 1, 2024", "1. Sep 24")),
        ("13/1/29", "2029-01-13"),
        ("13/1/30", "1930-01-13"),
        ("2024-02-01T10:30:15.5Z", "2024-02-01T10:30:15.5"),
        ("2024-02-01 10:30 +01:30", "2024-02-01T09:00"),
        ("13.02.2024, 9:05", "2024-02-13T09:05"),
        ("2/13/24 12:05:30 AM", "2024-02-13T00:05:30"),
        ("01feb2024:10:30:15", "2024-02-01T10:30:15"),
        ("February 1, 2024 3:00 pm UTC", "2024-02-01T15:00"),
    ],
)
def test_a_date_is_read_as_days_since_1970(tmp_path, text, timestamp):
    expected = (np.datetime64(timestamp) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    assert load_values(write_data_file(tmp_path, f'x,y\n"{text}",1\n')) == pytest.approx([expected], abs=1e-9, rel=0)


@pytest.mark.parametrize("text", ["2024-13-01", "30/02/2024", "1.2.3", "Jan 2020 10:00", "2024-02-01 25:00", "May"])
def test_an_invalid_or_partial_date_is_rejected(tmp_path, text):
    with pytest.raises(DataError, match=r"row 3, column 'x'.* is not a date"):
        load_rows(write_data_file(tmp_path, f"x,y\n2024-01-01,1\n{text},1\n" + "2024-01-02,1\n" * 5), "x")


@pytest.mark.parametrize(
    "title", ["Clinic,spring,draft,a,b,c\n", "Clinic;draft\n", "Clinic,a,b,c,d,e\nb\n", "a b\n" * 300]
)
def test_read_data_finds_the_same_header_as_the_analysis(tmp_path, title):
    assert_same_study(read_data(write_data_file(tmp_path, title + REFERENCE_CSV), missing=-99), STUDY)
    assert_same_study(read_data(io.StringIO(title + REFERENCE_CSV), missing={"price": -99}), STUDY)


def test_a_single_column_may_hold_spaces(tmp_path):
    path = write_data_file(tmp_path, "state\n" + "Ohio\nNew York\nUtah\n" * 3)
    assert load_rows(path, "state").columns["state"].levels == ("New York", "Ohio", "Utah")
