import json
import runpy
import shlex
from pathlib import Path

import pytest

import dagwright as dw
from dagwright.cli.app import main

BOTH_DIAGRAMS = "voting-rights-simple.dag voting-rights.dag"
DIAGRAM_AND_DATA = "voting-rights.dag voting-rights.csv"
MODELS = "--models voting-rights-models.txt"


@pytest.fixture
def run_command(examples, capsys):
    def run(line, code=0):
        assert main(shlex.split(line)) == code, capsys.readouterr().err
        output = capsys.readouterr()
        return " ".join((output.out + output.err).split())

    return run


def test_audit_covers_every_model_under_both_diagrams(run_command):
    simple, realistic = run_command(f"audit {BOTH_DIAGRAMS} {MODELS}").split("Under voting-rights ")
    assert "democrat" + " total" * 7 in simple
    assert "democrat" + " biased" * 7 in realistic
    assert "For the direct effect holding education and ideology fixed, add age and" in realistic


def test_reanalyze_prints_and_exports_marginal_effects_of_every_model(run_command):
    output = run_command(f"reanalyze {DIAGRAM_AND_DATA} {MODELS} --at means -o tables.md")
    assert output.count("Marginal effects at the means on decision") == 7
    assert "democrat overestimates by 28–101% unchanged yes" in output
    assert "Summary" in Path("tables.md").read_text(encoding="utf-8")


def test_csv_export_marks_biased_estimates(run_command):
    run_command(f"reanalyze {DIAGRAM_AND_DATA} --formula 'decision ~ democrat + case' -o tables.csv")
    rows = Path("tables.csv").read_text(encoding="utf-8-sig").splitlines()
    comparison_row, change_row, _ = (row for row in rows if row.startswith("democrat"))
    assert comparison_row.startswith("democrat,[+0.")
    assert change_row.startswith("democrat,biased,0.")


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("audit voting-rights.dag --formula 'decision ~ race + south'", "the rest of case"),
        ("audit voting-rights.dag --formula 'reg decision black south' --columns case=south", "black the total effect"),
        ("audit voting-rights.dag --formula 'decision ~ age' --formula 'decision ~ age + case'", "age biased total"),
        (f"reanalyze {DIAGRAM_AND_DATA} --formula 'decision ~ black' --variables race", "black biased"),
        (f"compare {BOTH_DIAGRAMS} --controls case", "valid under 1 of the 2"),
        (f"compare {BOTH_DIAGRAMS} --formula 'decision ~ democrat'", "democrat total biased"),
        (f"compare {BOTH_DIAGRAMS} --data voting-rights.csv --method regression", "680 observations"),
        ("fragility voting-rights.dag", "ideology -> employment"),
        ("fragility voting-rights.dag --limit 1", "cut short"),
    ],
)
def test_command_prints_text_and_json(run_command, line, phrase):
    assert phrase in run_command(line)
    assert json.loads(run_command(f"{line} --json"))


@pytest.mark.parametrize(
    ("line", "code", "phrase"),
    [
        ("audit voting-rights.dag", 2, "--formula"),
        ("audit voting-rights.dag --formula 'decision ~ demcrat'", 2, "Did you mean 'democrat'"),
        (f"audit voting-rights.dag {MODELS} --columns case", 2, "node=column"),
        ("audit voting-rights.dag --models absent.txt", 2, "Cannot read"),
        (f"reanalyze {DIAGRAM_AND_DATA} {MODELS} -o voting-rights.csv", 2, "is an input"),
        (f"reanalyze {DIAGRAM_AND_DATA} --formula 'qreg decision age'", 2, "not fitted"),
        (f"compare {BOTH_DIAGRAMS} --method ipw", 2, "with data"),
        (f"compare {BOTH_DIAGRAMS} --footer 1", 2, "need --data"),
        ("fragility voting-rights.dag --controls case", 1, "smallest fix"),
    ],
)
def test_failure_sets_exit_code_and_message(run_command, line, code, phrase):
    assert phrase in run_command(line, code)


def test_example_data_match_their_simulation_script(examples):
    script = runpy.run_path("voting-rights-simulation.py")
    votes = script["model"].sample(script["VOTE_COUNT"], seed=script["SEED"]).select(script["COLUMNS"])
    assert votes.write_csv() == Path("voting-rights.csv").read_text()


def test_draft_diagram_has_the_nodes_that_the_audit_needs(run_command):
    Path("paper.do").write_text(
        "xtset id year\ngen log_pay = ln(pay)\ngen bmi = kg / m^2\ngen both = degree * age\ngen above = score > 0\n"
        "reg log_pay degree age both bmi L.log_pay region* if hired\nivreg log_pay score (degree = above)\nsem age"
    )
    assert "Not read: paper.do, line 8" in run_command("audit --models paper.do --draft-diagram draft.dag")
    expected = ("L.log_pay", "above", "age", "bmi", "degree", "hired", "pay", "region*", "score")
    assert dw.read_diagram("draft.dag").nodes == expected
    assert "paper.do:6" in run_command("audit draft.dag --models paper.do")
    assert [
        audit["line"] for audit in json.loads(run_command("audit draft.dag --models paper.do --json"))["audits"]
    ] == [6, 7]
    assert "exists" in run_command("audit --models paper.do --draft-diagram draft.dag", code=2)
