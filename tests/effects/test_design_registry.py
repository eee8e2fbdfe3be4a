"""Each registered study design is known to every interface."""

from inspect import signature

import pytest

from dagwright.cli.app import COMMANDS, main
from dagwright.editor.core.fields import FIELDS
from dagwright.effects.designs import DESIGNS


def test_entries_match_their_functions_and_modules():
    for design in DESIGNS.values():
        assert set(design.list_options()) == set(signature(design.load_function()).parameters) - {"diagram", "data"}
        assert design.name in COMMANDS
        assert set(design.own_options) <= FIELDS.keys()
        assert callable(design.load_module("checks.sensitivity").analyze_design)
        wording = design.load_module("present.report.designs")
        assert {"describe_estimand", "describe_assumptions", "describe_methods"} <= vars(wording).keys()


@pytest.mark.parametrize(
    ("command", "options"), [("estimate", "--method --cluster"), ("did", "--unit --cluster"), ("report", "--unit --by")]
)
def test_help_lists_the_declared_options(command, options, capsys):
    main([command, "--help"])
    assert set(options.split()) <= set(capsys.readouterr().out.split())
