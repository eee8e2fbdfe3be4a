import io
import json

import pytest

from dagwright.cli.app import main

DIAGRAM_TEXT = "dag { x [exposure]; y [outcome]; c -> {x y}; x -> m -> y; {x y} -> k }"


@pytest.fixture
def run_command(tmp_path, capsys):
    def run(name, *options, text=DIAGRAM_TEXT):
        (tmp_path / "d.dag").write_text(text)
        exit_code = main([name, str(tmp_path / "d.dag"), *options])
        captured = capsys.readouterr()
        return exit_code, " ".join(captured.out.split()), captured.err

    return run


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("paths", "a non-causal path is open: x <- c -> y"),
        ("paths --given c", "only causal paths are open"),
        ("paths --given c,k", "opened at collider k"),
        ("paths --given c m", "no path is open"),
        ("paths --kind causal", "is 1 causal path"),
        ("paths --limit 1", "cut short"),
        ("implications", "implies 4 independencies"),
        ("implications --every --allowed x", "implies 1 independence"),
        ("implications --separators x y --given c", "1 minimal set"),
        ("implications --separators x m", "No set"),
        ("implications --local", "follows from these"),
        ("implications --blanket m", "you need c, x and y"),
        ("implications --reversible", "never orient 2 of the 6"),
        ("implications --equivalent --limit 0", "3 diagrams"),
        ("implications --moral", "moral graph"),
        ("implications --ancestors m", "x -> m"),
        ("implications --ancestors", "m -> y"),
        ("implications --projection", "x -> "),
    ],
)
def test_query_prints_text_and_json(run_command, arguments, phrase):
    exit_code, output, _ = run_command(*arguments.split())
    assert exit_code == 0
    assert phrase in output
    assert json.loads(run_command(*arguments.split(), "--json")[1])


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("paths --given x", "cannot be both"),
        ("paths --limit -1", "at least 1"),
        ("implications --moral --local", "Choose one"),
        ("implications --moral --limit 3", "cannot be combined with"),
        ("implications --blanket", "Name the node"),
        ("convert --to dot --json", "Choose"),
        ("implications --given c", "--separators"),
        ("implications --separators x", "two nodes"),
    ],
)
def test_invalid_options_are_rejected(run_command, arguments, phrase):
    exit_code, _, error = run_command(*arguments.split())
    assert exit_code == 2
    assert phrase in error


def test_isolated_node_triggers_a_warning(run_command):
    _, output, error = run_command("implications", "--json", text="dag { blood pressure -> stroke }")
    assert "No arrow touches 'blood'" in error
    assert json.loads(output)["cut_short"] is False


@pytest.mark.parametrize("command", ["paths", "implications"])
def test_waves_option_unrolls_lagged_edges(run_command, command):
    lagged_cycle = "x [exposure]; y [outcome]; x -> y; y -> x [lag=1]"
    assert run_command(command, text=lagged_cycle)[0] == 2
    assert "x_2" in run_command(command, "--waves", "2", text=lagged_cycle)[1]


def test_a_printed_diagram_is_utf8_in_any_locale(tmp_path, monkeypatch):
    (tmp_path / "d.dag").write_text("école -> 賃金", encoding="utf-8")
    monkeypatch.setattr("sys.stdout", stdout := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["convert", str(tmp_path / "d.dag")]) == 0
    stdout.flush()
    assert "école -> 賃金" in stdout.buffer.getvalue().decode()
