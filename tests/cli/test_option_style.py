import shlex

import pytest

from dagwright.cli.app import _build_app, main
from dagwright.cli.option_style import format_cli_option
from dagwright.errors import DagwrightError
from dagwright.spelling import format_option

POSITIONAL_ARGUMENTS = {"estimate": ["d.dag", "d.csv"]}


@pytest.mark.parametrize(
    ("command", "name", "value", "expected"),
    [
        ("estimate", "target", "overlap", "--target overlap"),
        ("estimate", "contrast", ("PN", "open surgery"), "--contrast PN 'open surgery'"),
        ("estimate", "contrast", [(0, 0), (1, 1)], "--contrast 0,0 1,1"),
        ("estimate", "flexible", False, "--no-flexible"),
        ("estimate", "outcome_model", "y ~ x", "--outcome-model 'y ~ x'"),
        ("estimate", "mediator_model", ["a ~ x", "b ~ x"], "--mediator-model 'a ~ x' --mediator-model 'b ~ x'"),
        ("estimate", "holding", {"m": [1, 2]}, "--holding m=1,2"),
        ("estimate", "missing", {"age": [-9, 99]}, "--missing age=-9 --missing age=99"),
        ("estimate", "controls", [], "--controls ''"),
        ("estimate", "footer", 0, "--footer 0"),
        ("estimate", "instruments", ["z"], "--instruments z"),
        ("identify", "instruments", ["z"], "--instrument z"),
        ("identify", "compliance", False, "--noncompliance"),
        ("convert", "format", "formulas", "--from formulas"),
        ("paths", "x", "a", "--exposure a"),
        ("report", "path", "plan.md", "--output plan.md"),
        ("simulate", "formulas", ["y ~ x"], "--formula 'y ~ x'"),
        ("sensitivity", "limits", (0, 10), "--limits 0 10"),
        ("sensitivity", "rare", True, "--rare"),
    ],
)
def test_keyword_is_formatted_as_an_option_that_the_command_parses(command, name, value, expected):
    assert format_cli_option(name, value, command) == expected
    arguments = [command, *POSITIONAL_ARGUMENTS.get(command, ["d.dag"]), *shlex.split(expected)]
    _build_app().parse_args(arguments, exit_on_error=False)


def test_flag_without_a_negative_form_is_not_negated():
    assert format_cli_option("rare", False) == "no --rare"


def test_style_applies_only_while_a_command_runs(monkeypatch, capsys):
    def raise_error(*_):
        raise DagwrightError(f"Use {format_option('instruments')} or {format_option('target', 'overlap')}.")

    monkeypatch.setattr("dagwright.cli.commands.identify.load_diagram", raise_error)
    assert main(["identify", "d.dag"]) == 2
    assert capsys.readouterr().err == "Use --instrument or --target overlap.\n"
    assert format_option("target", "overlap") == 'target="overlap"'
