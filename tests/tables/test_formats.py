"""Binary file formats."""

import datetime
import hashlib
import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
import xlsxwriter

from dagwright import DataError, read_data, regress
from tests.tables.samples import NAMES, assert_same_study, load_rows, load_values, simulate_study, write_data_file

R_DIRECTORY = Path(__file__).parent / "data"


def write_workbook(path, **sheets):
    with pd.ExcelWriter(path, engine="xlsxwriter") as workbook:
        for name, rows in sheets.items():
            cells = pd.DataFrame([dict(enumerate(row)) for row in rows])
            cells.to_excel(workbook, sheet_name=name, header=False, index=False)
    return path


WRITERS = {
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1, engine="xlsxwriter"),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.feather": lambda frame, path: frame.to_feather(path),
    "a.arrows": lambda frame, path: pl.from_pandas(frame).write_ipc_stream(path),
    "a.dta": lambda frame, path: frame.to_stata(path, version=118, convert_dates={"filed": "td"}),
    "a.sav": pyreadstat.write_sav,
    "a.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_reference_dataset_unless_truncated(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](simulate_study(), path)
    assert_same_study(path)
    content = path.read_bytes()
    assert_same_study(io.BytesIO(content))
    assert read_data(path).compute_checksum() == hashlib.sha256(content).hexdigest()
    for fraction in (0.1, 0.5, 0.9):
        with pytest.raises(DataError, match=name):
            load_rows(write_data_file(tmp_path, content[: int(len(content) * fraction)], name), NAMES)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.xpt", pyreadstat.write_xport),
        ("a.por", pyreadstat.write_por),
        ("a.dta", lambda frame, path: frame.to_stata(path, version=114)),
    ],
)
def test_older_formats_are_read(tmp_path, name, write):
    write(pd.DataFrame({"X": [1.5, None, 4]}), tmp_path / name)
    np.testing.assert_array_equal(load_values(tmp_path / name), [1.5, np.nan, 4])


@pytest.mark.parametrize(("name", "write"), [("a.dta", "write_dta"), ("a.sav", "write_sav")])
def test_labelled_codes_are_categories_but_a_labelled_count_is_a_number(tmp_path, name, write):
    columns = {
        "party": ([3, 1, 2, 1, 3, 2], {1: "Right", 2: "Left", 3: "Green", 4: "Unused"}),
        "smokes": ([1, 2, 2, 1, 1, 2], {1: "Yes", 2: "No"}),
        "children": ([0, 1, 2, 3, 99, 1], {99: "Refused"}),
        "visits": ([0, 1, 2, -9, -8, -1], {-9: "Refused", -8: "Unsure", -1: "Not asked"}),
        "owns": ([1, 2, 1, 2, 9, 1], {1: "House", 2: "Flat", 9: "Refused"}),
        "trust": ([1, 2, 3, 4, 5, 3], {1: "None at all", 5: "Complete"}),
        "duplicates": ([1, 2, 3, 1, 2, 3], {1: "Other", 2: "Other", 3: "Own"}),
    }
    frame = pd.DataFrame({key: values for key, (values, _) in columns.items()})
    labels = {key: value_labels for key, (_, value_labels) in columns.items()}
    getattr(pyreadstat, write)(frame, tmp_path / name, variable_value_labels=labels)
    dataset = load_rows(tmp_path / name, list(columns), {"real": list(columns)})
    assert {key: column.levels for key, column in dataset.columns.items()} == {
        "party": ("Right", "Left", "Green"),
        "smokes": ("No", "Yes"),
        "children": (),
        "visits": (),
        "owns": ("House", "Flat", "Refused"),
        "trust": (),
        "duplicates": ("Other (1)", "Other (2)", "Own"),
    }
    assert dataset.columns["party"].get_level_index("3") == dataset.columns["party"].get_level_index("green") == 2
    assert load_rows(tmp_path / name, "owns").columns["owns"].levels == ("House", "Flat")
    assert "In children, 99 ('Refused') is read as missing" in load_rows(tmp_path / name, "children").notes[-1]
    assert load_values(tmp_path / name, "party").tolist() == columns["party"][0]
    assert load_rows(tmp_path / name, "party", {"missing": 3}).n == 4


def test_declared_missing_values_are_missing(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, -9, 4, 98]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", missing_ranges={"x": [-9, {"lo": 90, "hi": 99}]})
    frame = pd.DataFrame({"x": [1, 2, "a", 4, "b"]})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", missing_user_values={"x": ["a", "b"]})
    for name in ("a.sav", "a.dta"):
        np.testing.assert_array_equal(load_values(tmp_path / name), [1, 2, np.nan, 4, np.nan])


@pytest.mark.parametrize(("name", "sheet"), [("study.rds", None), ("two.RData", "study")])
def test_r_files_preserve_factors_dates_labels_and_missing_values(name, sheet):
    table = read_data(R_DIRECTORY / name, sheet=sheet)
    dataset = table.load_dataset(table.column_names, incomplete=table.column_names)
    assert dataset.columns["dose"].levels == ("low", "mid", "high")
    assert dataset.columns["cured"].levels == (False, True)
    assert dataset.columns["town"].levels == ("Bern", "Chur", "Zürich")
    assert dataset.columns["vote"].levels == ("Left", "Right", "Green")
    assert [column.missing for column in dataset.columns.values()] == [1] * 7
    np.testing.assert_array_equal(dataset.block.values["seen"], [1, 2, 3, 40, np.nan, 365])
    np.testing.assert_array_equal(dataset.block.values["visits"], [3, np.nan, 0, 7, 2, 1])


def test_an_r_workspace_gives_its_data_frame_with_long_integers_and_scaled_columns():
    path = R_DIRECTORY / "workspace.RData"
    np.testing.assert_array_equal(load_values(path, "claims"), [5e9, np.nan, -2])
    assert load_values(path, "scaled").tolist() == [-1, 0, 1]
    with pytest.raises(DataError, match="column 'nested': the cells must be single"):
        load_values(path, "nested")


def test_an_r_file_must_identify_one_data_frame():
    with pytest.raises(DataError, match=r"'study' and 'other'.*sheet="):
        read_data(R_DIRECTORY / "two.RData")
    with pytest.raises(DataError, match="no data frame"):
        read_data(R_DIRECTORY / "list.rds")


def test_the_sheet_is_selected_by_expected_names_or_by_option(tmp_path):
    first, second = [["x", "y"], [1, 2]], [["x", "z"], [3, 4]]
    path = write_workbook(tmp_path / "a.xlsx", About=[["Read me"]], One=first, Two=second)
    assert load_values(path, "z").tolist() == [4]
    assert load_values(path, sheet="two ").tolist() == load_values(path, sheet="3").tolist() == [3]
    with pytest.raises(DataError, match=r"'One' and 'Two'.*sheet="):
        load_values(path)
    with pytest.raises(DataError, match="no sheet 'Three'"):
        load_values(path, sheet="Three")


def test_workbook_cells_keep_their_precision_and_their_row(tmp_path):
    def write_cells(*cells):
        return write_workbook(tmp_path / "a.xlsx", S=[["Title"], ["x", "y"], *([cell, 1] for cell in cells)])

    assert load_values(write_cells(1.23456789e-11, "2,5", 1.234)).tolist() == [1.23456789e-11, 2.5, 1.234]
    with pytest.raises(DataError, match=r"row 4, column 'x': '5\.214' could be"):
        load_values(write_cells(950, "5.214"))
    with pytest.raises(DataError, match=r"row 5 .* totals"):
        load_values(write_cells(1, 2, "Total"))


def test_an_oversized_workbook_is_rejected_before_loading(tmp_path, monkeypatch):
    with pd.ExcelWriter(tmp_path / "far.xlsx", engine="xlsxwriter") as workbook:
        simulate_study().to_excel(workbook)
        workbook.sheets["Sheet1"].write("XFD1048576", 1)
    with pytest.raises(DataError, match="column XFD and row 1,048,576, over the limit"):
        read_data(tmp_path / "far.xlsx")
    monkeypatch.setattr("dagwright.tables.io.source.MAX_DECOMPRESSED_BYTES", 100)
    for path in (tmp_path / "far.xlsx", R_DIRECTORY / "study.rds"):
        with pytest.raises(DataError, match="decompresses to more than the limit"):
            read_data(path)


def test_a_directory_or_glob_of_parquet_is_one_table(tmp_path):
    frame = simulate_study().sort_values("treated")
    pa.parquet.write_to_dataset(pa.table(frame), tmp_path / "all", partition_cols=["treated"])
    write_data_file(tmp_path / "all", "", "_SUCCESS")
    for data in (tmp_path / "all", f"{tmp_path}/all/*/*.parquet"):
        assert sorted(load_values(data, "price")) == sorted(frame.price)
        assert load_rows(data, "treated").block.counts.tolist() == [*frame.groupby("treated").size()]
    frame[["income"]].to_parquet(tmp_path / "all" / "z.parquet")
    with pytest.raises(DataError, match=r"z\.parquet has no column 'price'"):
        load_values(tmp_path / "all", "price")


def test_an_invalid_path_or_format_is_reported(tmp_path):
    write_data_file(tmp_path, "x,y\n1,2\n", "trial[1].csv")
    assert load_values(tmp_path / "trial[1].csv").tolist() == [1]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "hello")
    for data, message in {
        tmp_path / "trial1.csv": "no file .* Did you mean",
        write_data_file(tmp_path, "x,y\n1,2\n", "a.dta"): "named as a Stata file",
        tmp_path / "a.zip": "a.zip cannot be read",
        tmp_path: "name one file",
        "x,y\n1,2\n" * 999: "Cannot read|no file",
        42: "must be a path",
    }.items():
        with pytest.raises(DataError, match=message):
            read_data(data)


def replace_bytes(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))
    return path


@pytest.mark.parametrize(
    ("write", "display_format", "stored", "days"),
    [
        ("write_sav", "TIME8", 30 * 3_600, 1.25),
        ("write_sav", "DTIME11", -30 * 3_600, -1.25),
        ("write_xport", "TIME8.", 30 * 3_600, 1.25),
        ("write_xport", "HHMM5.", 30 * 3_600, 1.25),
        ("write_dta", "%tcHH:MM", 30 * 3_600_000, 1.25),
        ("write_sav", "EDATE10", (datetime.date(1970, 1, 3) - datetime.date(1582, 10, 14)).total_seconds(), 2),
        ("write_xport", "DDMMYY10.", 3_655, 2),
        ("write_xport", "DATETIME20.", 3_655.5 * 86_400, 2.5),
        ("write_dta", "%tdDD/NN/CCYY", 3_655, 2),
    ],
)
def test_durations_and_dates_are_read_as_days(tmp_path, write, display_format, stored, days):
    frame = pd.DataFrame({"x": [float(stored), None]})
    getattr(pyreadstat, write)(frame, tmp_path / "a", variable_format={"x": display_format})
    np.testing.assert_array_equal(load_values(tmp_path / "a"), [days, np.nan])


def test_a_date_after_9999_is_located_and_affects_no_other_column(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2.0], "seen": [1.4e10, 6e12]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_format={"seen": "DATE11"})
    table = read_data(tmp_path / "a.sav", expected=["x", "seen"])
    assert load_values(table).tolist() == [1, 2]
    with pytest.raises(DataError, match=r"row 2, column 'seen'.* outside the years 1 to 9999"):
        load_values(table, "seen")


@pytest.mark.parametrize("placeholder", [b"DDDDDD", b"LLLLLL", b"CCCCCC"])
@pytest.mark.parametrize(("write", "options"), [("write_sav", {}), ("write_dta", {"version": 14})])
def test_a_windows_byte_in_a_utf8_file_garbles_no_text(tmp_path, write, options, placeholder):
    frame = pd.DataFrame({"région": ["Łódź", "CCCCCC"], "vote": [1, 2]})
    labels = {"column_labels": {"vote": "DDDDDD"}, "variable_value_labels": {"vote": {1: "LLLLLL", 2: "Łewica"}}}
    getattr(pyreadstat, write)(frame, tmp_path / "a", **labels, **options)
    columns = load_rows(replace_bytes(tmp_path / "a", placeholder, "Genève".encode("cp1252")), "région vote").columns
    levels = {*columns["région"].levels, *columns["vote"].levels}
    assert levels == {
        "Łódź",
        "Łewica",
        *("Genève" if text == placeholder else text.decode() for text in (b"LLLLLL", b"CCCCCC")),
    }


@pytest.mark.parametrize("version", [114, 117])
@pytest.mark.parametrize(("town", "encoding"), [("Łódź", "utf-8"), ("Москва", "utf-8"), ("L’Haÿ", "cp1252")])
def test_an_old_stata_file_may_hold_utf8_or_windows_text(tmp_path, version, town, encoding):
    placeholder = "Q" * len(town.encode(encoding))
    frame = pd.DataFrame({"text": ["Bern", placeholder], "code": pd.Categorical(["Bern", placeholder])})
    frame.to_stata(tmp_path / "a.dta", version=version)
    dataset = load_rows(replace_bytes(tmp_path / "a.dta", placeholder.encode(), town.encode(encoding)), "text code")
    assert [column.levels for column in dataset.columns.values()] == [("Bern", town)] * 2


def test_haven_missing_values_apply_to_unlabelled_and_text_columns():
    path = R_DIRECTORY / "survey.rds"
    np.testing.assert_array_equal(load_values(path, "income"), [10, np.nan, 30, 45])
    np.testing.assert_array_equal(load_values(path, "age"), [20, np.nan, np.nan, 40])
    for name, levels, n in (("town", ("a", "b"), 2), ("vote", ("l", "r"), 3), ("arm", ("a", "b"), 4)):
        dataset = load_rows(path, name)
        assert (dataset.columns[name].levels, dataset.n) == (levels, n)


def test_the_code_page_of_an_xls_file_does_not_apply_to_its_utf16_strings():
    assert read_data(R_DIRECTORY / "code-page-1252.xls").column_names == ("income", "男性")


@pytest.mark.parametrize("number_format", ["[h]:mm", "h:mm"])
def test_workbook_durations_are_read_as_days(tmp_path, number_format):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        cell_format = workbook.add_format({"num_format": number_format})
        workbook.add_worksheet().write_column(0, 0, ["x", 0.25, 1.75, 3, 70.5], cell_format)
    assert load_values(tmp_path / "a.xlsx").tolist() == [0.25, 1.75, 3, 70.5]


@pytest.mark.parametrize("results", [("", ""), (0, 0), (0, 24)])
def test_formulas_without_results_are_refused_when_their_column_is_used(tmp_path, results):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet("About").write(0, 0, "Read me")
        sheet = workbook.add_worksheet()
        sheet.write_column("B1", ["y", 0, 2])
        sheet.write("C1", "x")
        for row_number, result in enumerate(results, 2):
            sheet.write_formula(f"C{row_number}", f"=B{row_number}*12", None, result)
    assert load_values(tmp_path / "a.xlsx", "y").tolist() == [0, 2]
    if any(results):
        assert load_values(tmp_path / "a.xlsx").tolist() == [0, 24]
    else:
        with pytest.raises(DataError, match=r"row 2, column 'x'.* formula that has not been calculated"):
            load_values(tmp_path / "a.xlsx")


def test_a_workbook_with_inconsistent_zip_timestamps_is_read(tmp_path):
    content = write_workbook(tmp_path / "a.xlsx", S=[["x"], [1]]).read_bytes()
    first, *entries = content.split(b"PK\x03\x04")
    content = b"PK\x03\x04".join([first, *(entry[:6] + b"\x01\x01" + entry[8:] for entry in entries)])
    assert load_values(write_data_file(tmp_path, content, "a.xlsx")).tolist() == [1]


def test_read_data_defers_the_choice_of_sheet_and_header_to_the_analysis(tmp_path):
    rows = [*[["Clinic", "draft"]] * 150, ["x", "y"], [0, 1], [1, 3], [2, 5], [3, 7.5], [-7, 0]]
    path = write_workbook(tmp_path / "a.xlsx", About=[["a", "b"], [1, 2]], Data=rows)
    for missing in (-7, {"x": -7}):
        assert regress(read_data(path, missing=missing), "y ~ x").n == 4
    with pytest.raises(DataError, match="several sheets"):
        read_data(path).load_dataset(["x"])


def test_options_are_added_to_those_of_an_open_table():
    table = read_data({"x": [1, 2, 3, 4]}, missing=1)
    np.testing.assert_array_equal(load_values(read_data(table, missing=2)), [np.nan, np.nan, 3, 4])
    np.testing.assert_array_equal(load_values(table), [np.nan, 2, 3, 4])
    final_table = read_data(table, expected=["x"], missing=2)
    assert read_data(final_table, missing=2) is final_table
    with pytest.raises(DataError, match="already open"):
        read_data(final_table, missing=3)
