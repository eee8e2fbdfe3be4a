"""Analyses stop where an identifier repeats and its rows are dependent."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dagwright as dw
from dagwright.cli.app import main

DIAGRAM = dw.parse_diagram("x [exposure]; y [outcome]; c -> {x y}; x -> m -> y; w -> y")


def simulate_panel(identifier="person_id", unit_count=150, visit_count=4, unit_sd=1.0, seed=0):
    """The rows are ordered by visit, so that those of a unit are far apart."""
    rng = np.random.default_rng(seed)
    unit = np.tile(np.arange(unit_count), visit_count)
    c, x, w, unit_effect = rng.normal(size=(4, unit_count))[:, unit]
    m, noise = rng.normal(size=(2, len(unit)))
    x = (x + 0.3 * c > 0).astype(int)
    y = c + x + m + w + 2 * unit_sd * unit_effect + noise
    return pd.DataFrame({identifier: unit, "c": c, "w": w, "x": x, "m": m + x, "y": y})


@pytest.mark.parametrize(
    ("function", "options"), [(dw.estimate, {}), (dw.mediate, {"mediator": "m"}), (dw.falsify, {})]
)
def test_dependent_rows_need_a_cluster_choice(function, options):
    table = simulate_panel()
    with pytest.raises(dw.DataError, match=r'cluster="person_id".*cluster=False'):
        function(DIAGRAM, table, **options)
    expected = function(DIAGRAM, table.drop(columns="person_id"), **options)
    assert function(DIAGRAM, table, cluster=False, **options).to_dict() == expected.to_dict()


@pytest.mark.parametrize("identifier", ["Subject", "patientID", "household", "school_id", "lopnr"])
def test_identifier_is_found_by_name_or_by_balanced_layout(identifier):
    with pytest.raises(dw.DataError, match=identifier):
        dw.estimate(DIAGRAM, simulate_panel(identifier, visit_count=2))


def test_unbalanced_panel_is_found_by_its_time_column():
    table = simulate_panel("country").assign(year=np.repeat(range(4), 150)).sample(frac=0.8, random_state=0)
    with pytest.raises(dw.DataError, match="country"):
        dw.estimate(DIAGRAM, table)


def test_independent_rows_that_share_an_identifier_pass():
    for seed in range(20):
        assert dw.estimate(DIAGRAM, simulate_panel(unit_sd=0, seed=seed), flexible=False).n == 600


@pytest.mark.parametrize(("name", "level_count"), [("region", 40), ("region_id", 40), ("site_id", 6), ("age", 50)])
def test_category_that_predicts_the_outcome_is_no_identifier(name, level_count):
    table = simulate_panel(unit_count=1200, visit_count=1)
    table[name] = np.arange(1200) % level_count
    table["y"] += 3 * np.sin(table[name])
    assert dw.estimate(DIAGRAM, table, flexible=False).n == 1200


def test_units_may_span_partitions(tmp_path, monkeypatch):
    table = simulate_panel(unit_count=25_000, visit_count=2)
    table["person_id"] = "P" + table["person_id"].astype(str)
    table.round(2).to_csv(tmp_path / "a.csv", index=False)
    monkeypatch.setattr("dagwright.tables.io.chunks.CHUNK_BYTES", 1 << 19)
    for data in (dd.from_pandas(table, npartitions=2), tmp_path / "a.csv"):
        with pytest.raises(dw.DataError, match="person_id"):
            dw.estimate(DIAGRAM, data)


@pytest.mark.parametrize("command", ["estimate", "falsify"])
def test_commands_take_no_cluster(tmp_path, capsys, command):
    dw.write_diagram(DIAGRAM, tmp_path / "a.dag")
    simulate_panel().to_csv(tmp_path / "a.csv", index=False)
    arguments = [command, str(tmp_path / "a.dag"), str(tmp_path / "a.csv")]
    assert main(arguments) == 2
    assert "--cluster person_id or, if the rows were sampled independently, --no-cluster" in capsys.readouterr().err
    assert main([*arguments, "--no-cluster"]) == 0


def test_report_passes_on_the_declaration():
    report = dw.report(DIAGRAM, simulate_panel(), formula="y ~ x + c", cluster=False)
    assert not report.missing
    assert "--no-cluster" in report.command
