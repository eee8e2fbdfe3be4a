"""A frequency table is never read as individual observations."""

from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dagwright as dw
from tests.pitfall_tables import TRIANGLE, build_binary_table

GRID = pd.DataFrame(product("ab", [0, 1], ["no", "yes"], "pqr"), columns=["c", "x", "y", "other"])
FREQUENCY_TABLE = GRID.assign(Freq=np.random.default_rng(0).integers(0, 9, len(GRID)))


@pytest.mark.usefixtures("examples")
def test_the_kidney_stone_example_requires_counts():
    diagram = dw.read_diagram("kidney-stones.dag")
    for call in (dw.estimate, lambda _, data: dw.regress(data, "success ~ surgery")):
        with pytest.raises(dw.DataError, match='counts="patients"'):
            call(diagram, "kidney-stones.csv")


@pytest.mark.parametrize(
    "table",
    [
        FREQUENCY_TABLE,
        FREQUENCY_TABLE[FREQUENCY_TABLE.Freq > 0],
        FREQUENCY_TABLE.assign(row=range(24), share=np.arange(24) / 7),
    ],
    ids=["complete", "without empty cells", "with extra columns"],
)
def test_a_frequency_table_requires_counts(table):
    with pytest.raises(dw.DataError, match='counts="Freq"'):
        dw.estimate(TRIANGLE, table)
    assert dw.estimate(TRIANGLE, table, counts="Freq").n == table.Freq.sum()


def test_individual_data_and_count_outcomes_are_accepted():
    assert dw.estimate(TRIANGLE, build_binary_table().assign(age=np.arange(40) % 17 + 20)).n == 40
    assert dw.estimate(TRIANGLE, GRID.assign(id=range(1, 25))).n == 24
    assert dw.regress(FREQUENCY_TABLE, "Freq ~ x * y", "poisson").n == 24
    assert dw.estimate(TRIANGLE, dw.read_data(FREQUENCY_TABLE, real="Freq")).n == 24


def test_small_individual_tables_are_accepted():
    rng = np.random.default_rng(0)
    for row_count in [8, 10, 12] * 25:
        table = {
            "y": rng.integers(0, 12, row_count),
            "t": np.arange(row_count) % 2,
            "age": rng.integers(20, 70, row_count),
        }
        assert dw.read_data(table).load_dataset(["y", "t"]).n == row_count


def test_a_partitioned_frequency_table_requires_counts():
    with pytest.raises(dw.DataError, match='counts="Freq"'):
        dw.estimate(TRIANGLE, dd.from_pandas(FREQUENCY_TABLE, 3))
