import json
from pathlib import Path

import polars as pl
import pytest

import dagwright as dw
from dagwright import ProbabilityTable
from dagwright.cli.app import main
from dagwright.simulation.equations import system
from tests.simulation.example_models import build_model

DIAGRAM_TEXT = """x [exposure, family=logit] y [outcome] u [latent]
    x <- c -> y <- u [beta=1]  x -> y [beta=2]"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(system, "MAX_BLOCK_SIZE", 256)
    Path("study.dag").write_text(DIAGRAM_TEXT)


def run_simulate(arguments):
    return main(["simulate", "study.dag", *arguments.split()])


@pytest.mark.parametrize(
    ("file_name", "read_table"),
    [
        ("out.csv", pl.read_csv),
        ("out.tsv", lambda path: pl.read_csv(path, separator="\t")),
        ("out.parquet", pl.read_parquet),
    ],
)
def test_output_file_matches_python_sample(file_name, read_table, capsys):
    assert run_simulate(f"-n 3000 --seed 3 -o {file_name} --json") == 0
    assert json.loads(capsys.readouterr().out)["columns"] == ["c", "x", "y"]
    assert read_table(file_name).equals(build_model(DIAGRAM_TEXT).sample(3_000, seed=3))
    assert {path.name for path in Path().iterdir()} == {"study.dag", file_name}


def test_intervened_sample_is_written_to_stdout(capsys):
    assert run_simulate("-n 2000 --do c=-1.5 --randomize x=0.2 --latent") == 0
    data = pl.read_csv(capsys.readouterr().out.encode())
    assert data["c"].unique().to_list() == [-1.5]
    assert data["x"].mean() == pytest.approx(0.2, abs=0.03)
    assert "u" in data.columns


def test_plan_uses_model_fitted_to_pilot_data(capsys):
    build_model(DIAGRAM_TEXT).write_sample("pilot.csv", 2_000)
    arguments = "pilot.csv -n 100 -n 200 --controls none --controls c --repetitions 3 --json"
    assert run_simulate(arguments) == 0
    plan = json.loads(capsys.readouterr().out)
    assert plan["truth"]["value"] == pytest.approx(2, abs=0.25)
    assert [row["valid"] for row in plan["results"]] == [False, True] * 2


def test_failure_preserves_existing_output_file():
    Path("out.csv").write_text("old")
    Path("study.dag").write_text("dag { s [selected, intercept=-40] }")
    assert run_simulate("-o out.csv") == 2
    assert Path("out.csv").read_text() == "old"
    assert len(list(Path().iterdir())) == 2


def test_spreadsheet_formula_injection_is_rejected():
    model = build_model("dag { g }", {"g": ProbabilityTable({"=1+1": 0.5, "-": 0.5})})
    with pytest.raises(dw.DagwrightError, match="spreadsheet"):
        model.write_sample("out.csv", 50)
    assert model.do(g="-").write_sample("out.csv", 50).n == 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o study.dag", "is an input"),
        ("-o out.xyz", ".parquet"),
        ("-o nowhere/out.parquet", "Cannot write"),
        ("-n 0", "integer of at least 1"),
        ("-n 5 -n 6", "only for --plan"),
        ("--json", "name a file"),
        ("--do x", "--do x=1"),
        ("--do x=7", "never 7"),
        ("--do c=high", "is a number"),
        ("--randomize c", "how to assign"),
        ("--repetitions 5", "only with --plan"),
        ("--counts k", "only with a data file"),
    ],
)
def test_invalid_input_exits_with_status_2(arguments, message, capsys):
    assert run_simulate(arguments) == 2
    assert message in capsys.readouterr().err


def test_read_options_require_a_data_file(capsys):
    assert run_simulate("--decimal ,") == 2
    assert "--decimal can be used only with a data file" in capsys.readouterr().err
