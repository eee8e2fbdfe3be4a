"""Behaviour common to all commands: input protection, usage errors and terminal-safe output."""

import io
import os
import sys
from pathlib import Path

import polars as pl
import pytest

from dagwright.cli.app import COMMANDS, main

pytestmark = pytest.mark.usefixtures("examples")
DIAGRAM, DATA, COUNTS = "kidney-stones.dag", "kidney-stones.csv", "--counts=patients"


@pytest.mark.parametrize("data", ["parts", "parts/*.parquet", "~/parts/a.parquet"])
def test_input_partition_is_not_overwritten(data, capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("parts").mkdir()
    pl.read_csv(DATA).write_parquet("parts/a.parquet")
    assert main(["simulate", DIAGRAM, data, COUNTS, "-o", "parts/a.parquet"]) == 2
    assert "is an input" in capsys.readouterr().err
    assert pl.read_parquet("parts/a.parquet").equals(pl.read_csv(DATA))


def test_input_from_stdin_or_symlink_is_not_overwritten(monkeypatch):
    original_bytes = Path(DATA).read_bytes()
    Path("link.csv").symlink_to(DATA)
    with Path(DATA).open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert main(["estimate", DIAGRAM, "-", COUNTS, "-o", DATA]) == 2
    assert main(["estimate", DIAGRAM, DATA, COUNTS, "-o", "link.csv"]) == 2
    assert Path(DATA).read_bytes() == original_bytes


def test_a_pipe_or_a_read_only_file_is_not_replaced(monkeypatch):
    os.mkfifo("pipe.dot")
    assert main(["convert", DIAGRAM, "-o", "pipe.dot"]) == 2
    assert Path("pipe.dot").is_fifo()
    Path("loop.dot").symlink_to("loop.dot")
    assert main(["convert", DIAGRAM, "-o", "loop.dot"]) == 2
    Path("read-only.dot").write_text("original")
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write to any file.
    assert main(["convert", DIAGRAM, "-o", "read-only.dot"]) == 2
    assert Path("read-only.dot").read_text() == "original"


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        (f"estimate {DIAGRAM} unread.csv -o effect.xlsx", "suffix must be"),
        (f"falsify {DIAGRAM} unread.csv -o nowhere/tests.md", "no directory nowhere"),
        (f"draw {DIAGRAM} figure.svg", "Unexpected argument 'figure.svg'"),
        (f"estimate {DIAGRAM} --exposure surgery {DATA}", "DATA is missing. Name the files first"),
        (f"identify {DIAGRAM} --bogus", "dagwright identify --help"),
        (f"estimate {DIAGRAM} {DIAGRAM}", "is a diagram"),
        (f"estimate {DIAGRAM} {DATA} --holding", "--holding"),
        (f"identify {DIAGRAM} --exposure", "--exposure"),
        (f"estimate {DIAGRAM} ~draft.csv -o nhefs.md", "no file '~draft.csv'"),
        (f"compare {DIAGRAM} {DATA}", "name it with --data"),
    ],
)
def test_usage_error_is_reported_before_computation(line, phrase, capsys):
    assert main(line.split()) == 2
    assert phrase in capsys.readouterr().err


def test_control_characters_in_error_messages_are_escaped(capsys):
    columns = {"size": ["\x1b[2J"] * 40 + ["small"] * 40, "surgery": [0] * 60 + [1] * 20}
    pl.DataFrame(columns | {"success": [0, 1] * 40}).write_csv("escapes.csv")
    assert main(["estimate", DIAGRAM, "escapes.csv"]) == 1
    error = capsys.readouterr().err
    assert "[2J" in error
    assert "\x1b" not in error


@pytest.mark.parametrize(
    "line",
    [
        *(f"{name} --help" for name in COMMANDS),
        "convert unicode.dag -o 图.dot",
        "identify unicode.dag --latex",
        "example nhefs",
    ],
)
def test_commands_succeed_with_ascii_stdout(line, monkeypatch):
    Path("unicode.dag").write_text("治疗 [exposure]; y [outcome]; 治疗 -> y", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output := io.BytesIO(), "ascii"))
    assert main(line.split()) == 0
    sys.stdout.flush()
    assert output.getvalue()


@pytest.mark.parametrize("command", ["fragility", "compare"])
def test_empty_adjustment_set_is_described(command, capsys):
    Path("plain.dag").write_text("x [exposure]; y [outcome]; x -> y")
    alternatives = ["plain.dag"] * (command == "compare")
    assert main([command, "plain.dag", *alternatives, "--controls", ""]) == 0
    assert "An analysis without adjustment" in " ".join(capsys.readouterr().out.split())


def test_option_aliases_are_accepted(capsys):
    assert main(["paths", DIAGRAM, "--controls", "size"]) == 0
    assert main(["report", DIAGRAM, "--rivals", DIAGRAM]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert "only causal paths are open" in output
    assert "Alternative diagrams" in output


def test_report_lists_the_figure_files_written(capsys):
    assert main(["report", DIAGRAM, "-o", "plan.md"]) == 0
    assert capsys.readouterr().out == "Wrote plan.md and plan-figure-1.svg.\n"
