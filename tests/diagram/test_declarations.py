"""Attributes that name a data column, and notes of the same names."""

import pytest

import dagwright as dw
from dagwright.diagram.declarations import describe_ignored_declarations, resolve_declared_column

TABLE = dw.read_data({name: [0, 1] for name in ("x", "y", "Days", "baseline_bp")})


def test_declared_columns_are_listed():
    diagram = dw.parse_diagram(
        'x -> y; y [time="days", entry="start", censored="2"] n [person_time="years"] S [selected, weights="w"] '
        'u [latent, constant_within="state"] x [time=2, entry="late", weights="kg"]'
    )
    assert set(diagram.column_names) - set(diagram.nodes) == {"days", "start", "years", "w", "state"}


@pytest.mark.parametrize(("value", "expected"), [("days", "days"), ("baseline", None), ("2", None), ("", None)])
def test_table_separates_declarations_from_notes(value, expected):
    diagram = dw.parse_diagram(f'y [time="{value}"] baseline_bp -> x -> y')
    assert resolve_declared_column(diagram, "y", "time", TABLE) == expected
    assert len(describe_ignored_declarations(diagram, "y", TABLE)) == (value == "baseline")


@pytest.mark.parametrize("value", ["day", "dyas", "dais"])
def test_misspelt_column_is_refused(value):
    with pytest.raises(dw.DataError, match="Did you mean 'Days'"):
        resolve_declared_column(dw.parse_diagram(f'y [time="{value}"] x -> y'), "y", "time", TABLE)


def test_censoring_nodes_observe_the_status_or_the_time():
    diagram = dw.parse_diagram('x -> y y [time="days"] A [observes="y"] B [observes="days"] R [observes="x"] x -> y')
    assert diagram.find_censoring_nodes("y") == ("A", "B")
    assert diagram.find_censoring_nodes("x") == ()
