"""Type inference, encoding and exclusion of incomplete rows."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dagwright as dw
from dagwright import DataError, read_data
from tests.tables.samples import assert_same_study, load_rows, load_values, simulate_study


def infer_column(values, **roles):
    return load_rows({"x": values}, "x", **roles).columns["x"]


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.table,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"région": "category"}).set_index("price"),
        lambda frame: frame.to_dict("list"),
        lambda frame: {name: frame[name].to_numpy() for name in frame},
    ],
)
def test_every_table_type_gives_the_same_dataset(convert):
    assert_same_study(convert(simulate_study()))


def test_pandas_needs_neither_pyarrow_nor_polars():
    code = (
        "import sys; sys.modules.update(pyarrow=None, polars=None); import pandas, dagwright;"
        "table = dagwright.read_data(pandas.DataFrame({'x': ['b', 'a', None]}));"
        "assert table.load_dataset(['x']).columns['x'].levels == ('a', 'b')"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


LEVEL_ORDER = ["low", "mid", "high"]


@pytest.mark.parametrize(
    ("values", "kind", "levels"),
    [
        ([3, 1, 2], "number", ()),
        ([1, 0] * 20 + [0.5], "number", ()),
        ([5.5, 2, 2], "binary", (2, 5.5)),
        (np.array([-128, 127], np.int8), "binary", (-128, 127)),
        ([True, False, None], "binary", (False, True)),
        (["Yes", "no"], "binary", ("no", "Yes")),
        (["ja", "nein"], "binary", ("nein", "ja")),
        (["F", "M"], "binary", ("F", "M")),
        (["b", "C", "a", "B ", "b"], "category", ("a", "b", "C")),
        (["None", "Some", "All"], "category", ("All", "None", "Some")),
        (["wave 10", "wave 2"], "binary", ("wave 2", "wave 10")),
        (["1", "2", "3+", "3+"], "category", (1, 2, "3+")),
        (pd.Categorical(["10", "9", "100"]), "category", (9, 10, 100)),
        (pd.Categorical(["high", "low"], LEVEL_ORDER, ordered=True), "binary", ("low", "high")),
        (pl.Series(LEVEL_ORDER[::-1], dtype=pl.Enum(LEVEL_ORDER)), "category", tuple(LEVEL_ORDER)),
        (pa.array(pd.Categorical(LEVEL_ORDER[::-1], LEVEL_ORDER, ordered=True)), "category", tuple(LEVEL_ORDER)),
        (pd.Categorical(["no", "yes"], ["yes", "no"], ordered=True), "binary", ("no", "yes")),
        (["2020-03-01", "2020-01-01"], "binary", ("2020-01-01", "2020-03-01")),
        (["10", "9", "100"], "category", (9, 10, 100)),
        (pl.Series(["10", "9", None, "100"]), "category", (9, 10, 100)),
        ([str(age) for age in range(18, 60)], "number", ()),
        (["Nat", "Lab", pd.NaT], "binary", ("Lab", "Nat")),
        (pd.Series([0, 1, 0, 2], dtype="Sparse[int]"), "number", ()),
        (pd.Series([0, 1, 0, 2], dtype="Int8"), "number", ()),
        ([7, 7], "category", (7,)),
    ],
)
def test_kinds_and_levels_do_not_depend_on_row_order(values, kind, levels):
    for column in (infer_column(values), infer_column(values[::-1])):
        assert (column.kind, column.levels) == (kind, levels)


def test_rare_levels_and_nonconsecutive_codes_are_detected_in_a_long_column():
    codes = np.arange(50_000) % 3 * 2
    codes[12_346] = 1
    assert infer_column(codes, categorical=["x"]).levels == (0, 1, 2, 4)
    assert infer_column(pl.Series(["a"] * 9_000 + ["b"])).levels == ("a", "b")


@pytest.mark.parametrize(("other_count", "levels", "note"), [(50, 51, "as one"), (400, 402, "distinct")])
def test_labels_are_case_sensitive_only_at_high_cardinality(other_count, levels, note):
    names = ["Furawiya", "FuraWiya", *(f"village {number}" for number in range(other_count))] * 2
    dataset = load_rows({"x": names, "g": names}, "x", cluster="g")
    assert len(dataset.columns["x"].levels) == dataset.clusters == levels
    assert note in dataset.notes[0]


def test_roles_override_the_kind():
    assert infer_column([3, 1, 20], categorical=["x"]).values == (1, 3, 20)
    assert infer_column([0, 1], numeric=["x"]).kind == "number"
    assert infer_column([0, 1], events={"x": "0"}).levels == (1, 0)
    assert infer_column(["no", "yes"], events={"x": 0}).event == "no"
    dataset = load_rows({"x": ["a", "b", "c", "b"], "y": [1, 2, 3, 4]}, "x y", events={"x": "B"})
    assert dataset.columns["x"].levels == ("not b", "b")
    assert dataset.block.values["x"].tolist() == [0, 1, 0, 1]
    with pytest.raises(DataError, match="row 1, column 'x': 'a' is not a number"):
        infer_column(["a", "b"], numeric=["x"])


def test_level_lookup_accepts_equivalent_values():
    assert [infer_column([0, 1]).get_level_index(level) for level in ("1", 1.0, True, "Yes")] == [1] * 4
    assert infer_column(["open", "closed"]).get_level_index("Open ") == 1
    with pytest.raises(DataError, match=r"no level 'ajar'.*'closed' and 'open'"):
        infer_column(["open", "closed"]).get_level_index("ajar")


def test_rows_are_dropped_only_for_columns_in_use():
    data = {"x": [1, 2, None, 4, 5], "g": ["a", None, "b", "c", "c"], "unused": [None] * 5}
    dataset = load_rows(data, "x g")
    assert (dataset.n, dataset.dropped, dataset.columns["g"].levels) == (3, 2, ("a", "c"))
    assert dataset.notes == ("3 of 5 rows were used; 2 were left out for missing values in g (1) and x (1).",)
    assert load_rows(data, "x g", incomplete=["g"]).block.values["g"].tolist() == [0, -1, 1, 1]
    table = read_data({"x": [1, None, 3], "y": [1, None, 3], "z": [1, 2, 3]})
    assert (table.find_incomplete_columns("xyz"), table.find_incomplete_columns("xz", complete_in="y")) == (
        {"x", "y"},
        set(),
    )
    with pytest.raises(DataError, match=r"no rows are left.*unused \(5\)"):
        load_rows(data, "x unused")


def test_a_likely_missing_code_is_refused_and_can_be_declared():
    data = {"x": [31, 45, -99, 60], "y": [1, -99, -97, -98.5]}
    with pytest.raises(DataError, match="column 'x' holds -99 in 1 row, detached"):
        load_rows(data, "x y")
    for missing in ({"X": -99}, ["x=-99"]):
        assert load_rows(data, "x y", {"missing": missing}).n == 3
    assert load_rows(data, "x y", {"missing": [-99]}).n == 2
    assert load_rows({"x": [20, 55, 90, 99]}, "x").notes == ()
    np.testing.assert_array_equal(load_values({"x": ["1", "Refused"]}, missing="refused"), [1, np.nan])
    with pytest.raises(DataError, match="no column 'z'"):
        read_data(data, missing={"z": 1})


@pytest.mark.parametrize(
    ("values", "role", "message"),
    [
        ([1, -2, 1], "weights", "row 2, column 'w': a weight must be .* not -2"),
        ([1, 1, np.inf], "weights", "row 3, column 'w'.* not inf"),
        ([1, 1.5, 1], "counts", "an integer.*use weights"),
        ([1, "many", 1], "counts", "not 'many'"),
        ([0, 0, 0], "weights", "no rows are left"),
    ],
)
def test_invalid_counts_and_weights_are_rejected(values, role, message):
    with pytest.raises(DataError, match=message):
        load_rows({"x": [1, 2, 3], "w": values}, "x", **{role: "w"})


def test_zero_count_rows_contribute_no_level():
    dataset = load_rows({"x": ["a", "b", "c", None], "n": [2, 0, 5, 4]}, "x", counts="n")
    assert (dataset.n, dataset.dropped, dataset.columns["x"].levels) == (7, 4, ("a", "c"))


def test_an_identifier_is_rejected_as_a_covariate():
    data = {"name": [f"p{i}" for i in range(50)], "case_id": range(50), "year": range(50)}
    for name in ("name", "case_id"):
        with pytest.raises(DataError, match=f"column '{name}' has 50 .* identifier"):
            load_rows(data, name)
    assert load_rows(data, "name year", identifiers=["name"], cluster="case_id").clusters == 50


def test_a_category_over_the_level_limit_is_rejected():
    with pytest.raises(DataError, match="limit of 1,000,000"):
        infer_column(np.arange(1_000_001), categorical=["x"], identifiers=["x"])


def test_column_names_match_only_if_unambiguous():
    table = read_data({"Age ": [1], "m": [1], "M": [2], "SEX": [1], "sex ": [1]})
    assert [table.find_column(name) for name in ("age", "M", "Sex", "w")] == ["Age ", "M", None, None]
    with pytest.raises(DataError, match="could mean any"):
        table.load_dataset(["Sex"])
    with pytest.raises(DataError, match=r"no column 'agee'. Did you mean 'Age '"):
        table.load_dataset(["agee"])


@pytest.mark.parametrize("width", [3, 70])
def test_collapsed_cell_counts_match_pandas(width):
    rng = np.random.default_rng(width)
    frame = pd.DataFrame(rng.integers(0, 2, (40, width))[rng.integers(0, 40, 500)])
    frame = frame.rename(columns=str).assign(group=rng.integers(0, 4, 500))
    dataset = load_rows(frame, list(frame.columns[:-1]), cluster="group")
    cells = np.column_stack([*dataset.block.values.values(), dataset.block.clusters]).tolist()
    assert dict(zip(map(tuple, cells), dataset.block.counts, strict=True)) == dict(frame.value_counts())


def test_the_checksum_of_a_frame_depends_only_on_its_values():
    frame = simulate_study()
    reordered = pl.from_pandas(frame[::-1][frame.columns[::-1]])
    changed = frame.assign(région=frame.région[::-1].to_numpy())
    checksums = [read_data(table).compute_checksum() for table in (frame, reordered, changed)]
    assert checksums[0] == checksums[1] != checksums[2]


TABLE = pd.DataFrame(
    {"x": [0, 0, 0, 1, 1, 0, 1, 1, 1, 0, 1, 1], "y": [1.0, 2, 4, 3, 6, 5, 8, 7, 12, 3, 9, 10], "g": list("pqrs") * 3}
)


def test_a_fit_does_not_mutate_the_table_and_keeps_clusters_aligned():
    incomplete = TABLE.assign(y=TABLE.y.mask(TABLE.index == 0), g=TABLE.g.mask(TABLE.index == 5))
    original = incomplete.copy()
    fit = dw.regress(incomplete, "y ~ x", cluster="g")
    pd.testing.assert_frame_equal(incomplete, original)
    complete = incomplete.dropna().assign(g=lambda frame: frame.g.map(ord))
    assert fit.n == 10
    assert fit.coefficients["x"].se == pytest.approx(dw.regress(complete, "y ~ x", cluster="g").coefficients["x"].se)
