"""Numbers that are codes, dates or missing values are never used as quantities."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import dagwright as dw
from dagwright import DataError
from tests.tables.samples import force_streaming, load_rows, load_values

ROW_COUNT = 1_200
AGES = np.random.default_rng(0).integers(20, 70, ROW_COUNT).astype(float)
INCOMES = np.random.default_rng(1).lognormal(10, 1, ROW_COUNT).round() * (AGES > 25)
DATES = pd.Series(pd.Timestamp("2019-01-01") + pd.to_timedelta(np.arange(ROW_COUNT) * 7 % 900, "D"))
DAYS = (DATES - pd.Timestamp(0)).dt.days.to_numpy()


@pytest.fixture(params=["pandas", "polars", "csv", "accelerated csv", "streamed csv", "streamed parquet", "dask"])
def make_source(request, tmp_path, monkeypatch):
    """Return a function that stores a column `x`, beside a column of row numbers, in one kind of source."""
    kind = request.param
    if kind.startswith("streamed"):
        force_streaming(monkeypatch)
    elif kind.startswith("accelerated"):
        monkeypatch.setattr("dagwright.tables.io.chunks.MIN_ACCELERATED_BYTES", 0)

    def store_column(values):
        frame, path = pd.DataFrame({"x": values, "row": range(len(values))}), tmp_path / "data"
        if kind.endswith(("csv", "parquet")):
            (frame.to_csv if kind.endswith("csv") else frame.to_parquet)(path, index=False)
            return path
        return {
            "pandas": frame.copy,
            "polars": lambda: pl.from_pandas(frame),
            "dask": lambda: dd.from_pandas(frame, 3),
        }[kind]()

    return store_column


def insert_code(values, code, count=60):
    """Replace the last `count` values, so that the first partitions do not hold `code`."""
    return np.concatenate([values[:-count], [code] * count])


@pytest.mark.parametrize(
    "codes",
    [
        ("389", "0389"),
        ("250.1", "250.10", "401.9"),
        ("100", "1e2", "7"),
        ("1", "01", "V30"),
        ("00501", "10001", "94110"),
    ],
)
def test_distinct_codes_stay_distinct(make_source, codes):
    values = np.repeat(codes, ROW_COUNT // len(codes)).tolist()
    values[5] = None
    dataset = load_rows(make_source(values), "x row", categorical=["x"], cluster="x", incomplete=[])
    levels = dataset.columns["x"].levels
    assert [levels[index] for index in dataset.block.values["x"]] == [value for value in values if value]
    assert dataset.clusters == len(set(dataset.block.clusters)) == len(codes)


def test_codes_stay_distinct_in_workbooks_and_statistical_files(tmp_path):
    frame = pd.DataFrame({"x": ["250.1", "250.10", "0389", "389"] * 5, "y": range(20)})
    frame.to_excel(tmp_path / "a.xlsx", index=False, engine="xlsxwriter")
    pyreadstat.write_dta(frame, str(tmp_path / "a.dta"))
    for source in (tmp_path / "a.xlsx", tmp_path / "a.dta", frame.astype({"x": "category"})):
        column = load_rows(source, "x", categorical=["x"]).columns["x"]
        assert (column.levels, column.values) == (("250.1", "250.10", "0389", "389"), (250.1, 250.1, 389, 389))


def test_levels_are_numbers_if_the_numbers_lose_nothing(make_source):
    source = make_source(["10.0", "9.0", "2.5"] * 400)
    assert load_rows(source, "x", categorical=["x"]).columns["x"].levels == (2.5, 9, 10)
    assert load_rows(make_source(["1.5", "1.50", "2", "3.25"] * 300), "x").columns["x"].kind == "number"


def test_leading_zeros_mark_codes(make_source):
    source = make_source(insert_code(["10001", "94110"] * 600, "00501"))
    assert load_rows(source, "x").columns["x"].levels == ("00501", "10001", "94110")
    assert load_rows(source, "x", {"real": "x"}).columns["x"].low == 501
    with pytest.raises(DataError, match=r'leading zeros.*C\(x\).*real="x"'):
        load_rows(make_source([f"{age:03.0f}" for age in AGES]), "x")


def test_a_sentinel_stops_until_it_is_declared(make_source):
    source = make_source(insert_code(insert_code(AGES, 999.9), -1, 20))
    with pytest.raises(DataError, match=r"-1 and 999.9 in 60 rows.*missing=\['x=-1', 'x=999.9'\].*real=\["):
        load_rows(source, "x")
    with pytest.raises(DataError, match=r"holds 999.9 in 40 rows"):
        load_rows(source, "x", {"real": {"X": -1}})
    assert load_rows(source, "x", {"missing": ["x=-1", "x=999.9"]}).n == ROW_COUNT - 60
    assert load_rows(source, "x", {"real": [-1, 999.9]}).n == load_rows(source, "x", {"real": "x"}).n == ROW_COUNT


@pytest.mark.parametrize(
    ("values", "code", "count"),
    [
        (AGES, 99, 5),
        (AGES, -9, 3),
        (AGES, 8888, 1),
        (AGES % 5 + 1, 9, 20),
        (AGES % 5 + 1, -1, 20),
        (AGES % 2, -99, 2),
        (INCOMES, -1, 10),
        (INCOMES, -999, 10),
        (INCOMES, 9_999_999, 10),
        (np.random.default_rng(2).normal(size=ROW_COUNT), -9, 10),
    ],
)
def test_conventional_codes_are_detected(values, code, count):
    with pytest.raises(DataError, match=f"holds {code} in {count} row"):
        load_rows({"x": insert_code(values, code, count)}, "x")


@pytest.mark.parametrize(
    "values",
    [
        AGES % 7 - 3,
        AGES % 3 - 1,
        AGES - 21,
        AGES - 29,
        AGES + 30,
        AGES % 9 + 1,
        INCOMES,
        np.minimum(AGES * 1.5, 99),
        [92, 95, 99] * 50,
        [3, 4, 5, 6, 8] * 50,
        [1, 3, 9] * 50,
        [20, 55, 90, 99],
    ],
)
def test_real_values_pass(values):
    assert load_rows({"x": values}, "x").n == len(values)


def test_a_sentinel_may_be_a_level_but_not_a_non_event():
    data = {"x": insert_code(AGES % 3, -99), "answer": ["Yes", "No", "Don't know"] * 400}
    assert load_rows(data, "x answer", categorical=["x"]).columns["x"].levels == (-99, 0, 1, 2)
    for name, event, code in (("x", 1, "-99"), ("answer", "Yes", "Don't know")):
        with pytest.raises(DataError, match=f'missing="{name}={code}"'):
            load_rows(data, name, events={name: event})
        assert load_rows(data, name, {"real": f"{name}={code}"}, events={name: event}).n == ROW_COUNT


def test_counts_repeat_a_sentinel():
    with pytest.raises(DataError, match="99 in 30 rows"):
        load_rows({"x": [*range(20, 70), 99], "n": [5] * 50 + [30]}, "x", counts="n")


@pytest.mark.parametrize("placeholder", ["9999-12-31", "1900-01-01"])
def test_placeholder_dates_stop(make_source, placeholder):
    source = make_source(insert_code(DATES.to_numpy("datetime64[s]"), np.datetime64(placeholder, "s")))
    with pytest.raises(DataError, match=f'missing="x={placeholder}"'):
        load_rows(source, "x")
    np.testing.assert_array_equal(load_values(source, missing=f"x={placeholder}"), insert_code(DAYS, np.nan))
    assert load_rows(source, "x", {"real": placeholder}).n == ROW_COUNT


@pytest.mark.parametrize(("order", "date_format"), [("dmy", "%d%m%Y"), ("mdy", "%m%d%Y"), ("ymd", "%Y%m%d")])
def test_dates_without_separators_need_their_order(make_source, order, date_format):
    source = make_source(DATES.dt.strftime(date_format))
    with pytest.raises(DataError, match=f'use dw.read_data.data, dates="{order}".\\. .*real="x"'):
        load_rows(source, "x")
    np.testing.assert_array_equal(load_values(source, dates=order), DAYS)
    np.testing.assert_array_equal(load_values(source, real="x"), DATES.dt.strftime(date_format).astype(int))


@pytest.mark.parametrize(("code", "cause"), [(31022020, "not a date"), (0, "not a date"), (1011900, "detached")])
def test_errors_among_dates_without_separators_are_named(code, cause):
    data = {"x": insert_code(DATES.dt.strftime("%d%m%Y").astype(int), code)}
    with pytest.raises(DataError, match=f'{cause}.*missing="x=0?{code}"'):
        load_values(data, dates="dmy")
    np.testing.assert_array_equal(load_values(data, dates="dmy", missing=code), insert_code(DAYS, np.nan))


def test_labelled_non_answers_are_missing(tmp_path):
    frame = pd.DataFrame({"scale": [*range(1, 11), -2, 98] * 3, "loan": [1, 2, 8] * 12})
    labels = {
        "scale": {-2: "No answer", 1: "Not at all", 98: "98. Don’t know/Not sure"},
        "loan": {1: "Granted", 2: "Refused", 8: "(DO NOT READ) Refused"},
    }
    pyreadstat.write_sav(frame, str(path := tmp_path / "a.sav"), variable_value_labels=labels)
    dataset = load_rows(path, "scale")
    assert (dataset.n, dataset.columns["scale"].high) == (30, 10)
    assert "-2 ('No answer')" in dataset.notes[-1]
    assert load_rows(path, "scale", {"real": "scale=-2"}).n == 33
    assert load_rows(path, "loan").columns["loan"].levels == ("Granted", "Refused")
    assert load_rows(path, "loan", categorical=["loan"]).n == load_rows(path, "loan", {"real": "loan"}).n == 36


def test_a_key_is_adjusted_for_as_a_category():
    rng = np.random.default_rng(0)
    site = rng.integers(30, size=3_000)
    x = (rng.random(3_000) < 0.3 + 0.4 * (site % 2)).astype(int)
    data = {"site_id": site, "x": x, "y": x + 3 * (site % 2) + rng.normal(size=3_000)}
    effect = dw.estimate(dw.parse_diagram("site_id -> x -> y; site_id -> y"), data, "x", "y")
    assert effect.estimate == pytest.approx(1, abs=0.12)


def test_a_key_is_a_category_in_fitted_models_and_tests():
    rng = np.random.default_rng(0)
    site = rng.integers(30, size=3_000)
    data = {"site_id": site, "x": site % 2 + rng.normal(size=3_000), "y": site % 2 + rng.normal(size=3_000)}
    diagram = dw.parse_diagram("site_id -> {x y}")
    assert dw.falsify(diagram, data, test="partial-correlation", cluster=False).tests[0].p > 0.01
    sample = dw.StructuralModel.fit(diagram, data).sample(5_000, seed=0)
    assert np.corrcoef(sample["x"], sample["y"])[0, 1] == pytest.approx(0.2, abs=0.06)


def test_single_precision_values_are_named_as_displayed():
    doses = np.float32([0.1, 0.3, 0.7])[np.arange(90) % 3]
    data = {"dose": doses, "y": 2 * doses + np.arange(90) // 3 % 2}
    assert load_rows(data, "dose", categorical=["dose"]).columns["dose"].levels == (0.1, 0.3, 0.7)
    effect = dw.estimate(dw.parse_diagram("dose -> y"), data, "dose", "y", contrast=(0.1, 0.7))
    assert effect.estimate == pytest.approx(1.2, rel=1e-5)
    assert load_rows({"x": np.float32(insert_code(AGES, 999.9))}, "x", {"missing": 999.9}).n == ROW_COUNT - 60
