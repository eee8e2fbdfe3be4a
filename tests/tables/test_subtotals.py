"""Subtotal rows are recognised by their arithmetic, and coincidences are not."""

import numpy as np
import pandas as pd
import pytest

from dagwright import DataError
from tests.tables.samples import force_streaming, load_rows


def simulate_groups(group_size, group_count, seed=0):
    rng, n = np.random.default_rng(seed), group_size * group_count
    columns = {"age": rng.integers(20, 70, n), "x": rng.integers(2, size=n), "y": rng.normal(size=n)}
    return pd.DataFrame({"site": np.arange(n) // group_size, **columns})


def insert_subtotals(frame, *, is_above=False, sites=None):
    sums = frame.groupby("site", as_index=False).sum()
    parts = [frame, sums if sites is None else sums[sums.site.isin(sites)]]
    return pd.concat(parts[::-1] if is_above else parts).sort_values("site", kind="stable")


SUBTOTALLED_TABLES = {
    "pairs": insert_subtotals(simulate_groups(2, 40)),
    "groups": insert_subtotals(simulate_groups(30, 4)),
    "long groups": insert_subtotals(simulate_groups(1_500, 3)),
    "above": insert_subtotals(simulate_groups(30, 4), is_above=True),
    "above long groups": insert_subtotals(simulate_groups(1_500, 3), is_above=True),
    "one inner group": insert_subtotals(simulate_groups(30, 4), sites=[2]),
    "binary columns": insert_subtotals(simulate_groups(200, 2).eval("age = age % 2"), sites=[0]).assign(y=None),
    "rounded after summing": insert_subtotals(simulate_groups(50, 4).eval("age = age / 7").eval("x = x + y")).round(2),
    "one summed column": insert_subtotals(simulate_groups(30, 6)).assign(x=1, y=None),
    "missing values": insert_subtotals(simulate_groups(30, 4).eval("y = y ** 0.5")),
}


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("name", SUBTOTALLED_TABLES)
def test_unlabelled_subtotals_are_refused_unless_declared_as_data(tmp_path, monkeypatch, name, is_streamed):
    if is_streamed:
        force_streaming(monkeypatch)
    frame, path = SUBTOTALLED_TABLES[name], tmp_path / "a.csv"
    frame.to_csv(path, index=False)
    with pytest.raises(DataError, match=r"row \d+ is a subtotal.*footer=0"):
        load_rows(path, "age x y", {"footer": 1})
    assert load_rows(path, "age", {"footer": 0}).n == len(frame)


def test_the_error_names_the_row_and_the_columns_of_a_sheet(tmp_path):
    SUBTOTALLED_TABLES["groups"].to_excel(tmp_path / "a.xlsx", index=False, engine="xlsxwriter")
    with pytest.raises(DataError, match=r"row 32 is a subtotal.* 'age' and 'y' .* 30 rows above"):
        load_rows(tmp_path / "a.xlsx", "age y", {"footer": 1})


@pytest.mark.parametrize("seed", range(5))
def test_coincidental_sums_are_data(tmp_path, seed):
    rng, n = np.random.default_rng(seed), 1_800
    columns = {
        "month": np.tile([0, 1, 2, 3, 6, 12], n // 6),
        "visits": rng.negative_binomial(0.2, 0.05, n),
        "sevenths": rng.geometric(0.2, n) / 7,
        "income": (rng.lognormal(3, 1.5, n).round() * 1_000 + (rng.random(n) < 0.05)),
        "change": rng.integers(-5, 6, n),
        "cost": rng.lognormal(5, 2, n).round(2) * (rng.random(n) < 0.2),
    }
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    for names in (*columns, list(columns)):
        assert load_rows(tmp_path / "a.csv", names).n == n
