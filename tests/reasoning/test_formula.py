"""Printing, evaluating and differentiating formulas."""

import json
from itertools import pairwise
from random import Random

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dagwright as dw
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.reasoning.identification import evaluation
from tests.reasoning.population import Population, list_assignments

NAPKIN = "w -> z -> x -> y; w <-> x; w <-> y"
STONES = {
    "c": ["small"] * 4 + ["large"] * 4,
    "x": ["open", "open", "keyhole", "keyhole"] * 2,
    "y": [1, 0] * 4,
    "n": [81, 6, 234, 36, 192, 71, 55, 25],
}


def identify_formula(text, **options):
    return dw.identify(dw.parse_diagram(f"dag {{ {text} }}"), "x", "y", **options).formula


def build_nested_napkins(depth):
    """Each level needs one more round of summing out and dividing."""
    names = [name for level in range(depth) for name in (f"w{level}", f"z{level}")] + ["x", "y"]
    edges = [Edge(a, "->", b) for a, b in pairwise(names)]
    for level in range(depth):
        inner = [f"z{level + 1}", f"w{level + 1}"] if level + 1 < depth else ["x"]
        edges += [Edge(f"w{level}", "<->", other) for other in [*inner, "y"]]
    return Diagram({}, {edge: {} for edge in edges})


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_any_table_gives_the_adjusted_rate(frame):
    formula = identify_formula("c -> {x y}; x -> y")
    expected = 81 / 87 * 357 / 700 + 192 / 263 * 343 / 700
    assert formula.evaluate(frame(STONES), {"x": "open", "y": 1}, "n") == pytest.approx(expected)
    assert formula.evaluate(frame(STONES), {"x": "open"}, STONES["n"]) == pytest.approx(expected)


def test_a_node_reads_all_its_columns():
    table = {"c": [0] * 8, "size": STONES["c"]} | {name: STONES[name] for name in "xyn"}
    formula = identify_formula('c [columns="c, C(size)"]; c -> {x y}; x -> y')
    assert formula.evaluate(table, {"x": "open"}, "n") == pytest.approx(0.83255, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "given"), [(NAPKIN, {}), ("x -> m -> y; x <-> y", {}), ("x -> y -> g; c -> {x y}", {"g": 1})]
)
@pytest.mark.parametrize("outcome", [{}, {"y": 0}])
def test_the_gradient_matches_finite_differences(text, given, outcome):
    formula, rng = identify_formula(text, given=list(given)), Random(1)
    rows = list_assignments(formula.variables) * 2
    table = {name: [row[name] for row in rows] for name in formula.variables}
    counts, values = [rng.uniform(1, 9) for _ in rows], {"x": 1} | given | outcome
    value, gradient = formula.differentiate(table, values, counts)
    for row, derivative in enumerate(gradient):
        perturbed_counts = [count + 1e-6 * (index == row) for index, count in enumerate(counts)]
        change = formula.evaluate(table, values, perturbed_counts) - value
        assert derivative == pytest.approx(change / 1e-6, abs=1e-7)


def test_a_formula_sums_to_one_on_any_sample():
    formula, rng = identify_formula(NAPKIN), Random(2)
    table = {name: [rng.randint(0, 1) for _ in range(300)] for name in "wzxy"}
    assert formula.expression.free == {"x", "y"}
    assert sum(formula.evaluate(table, {"x": 1, "y": y}) for y in (0, 1)) == pytest.approx(1)


def test_an_empty_cell_is_named_only_if_it_is_needed():
    formula = identify_formula("c -> {x y}; x -> y")
    counts = [81, 6, 234, 36, 0, 0, 55, 25]
    assert formula.evaluate(STONES, {"x": "keyhole"}, counts) > 0
    with pytest.raises(dw.NoOverlapError, match="x = 'open' and c = 'large'"):
        formula.evaluate(STONES, {"x": "open"}, counts)


def test_empty_cell_with_zero_weight_is_ignored():
    table = {"x": [0, 0, 1, 1, 0], "m": [0, 0, 0, 0, 1], "y": [0, 1, 1, 1, 0]}
    formula = identify_formula("x -> m -> y; x <-> y")
    assert formula.evaluate(table, {"x": 1}) == pytest.approx(0.6 * 0.5 + 0.4)
    with pytest.raises(dw.NoOverlapError, match="x = 1 and m = 1"):
        formula.evaluate(table, {"x": 0})


def test_evaluation_with_many_covariates_is_sparse():
    names, rng = [f"c{i}" for i in range(40)], Random(3)
    table = {name: [rng.randint(0, 1) for _ in range(50)] * 2 for name in names}
    table |= {"x": [0] * 50 + [1] * 50, "y": [0] * 50 + [1, 4] * 25}
    formula = identify_formula(f"{{{' '.join(names)}}} -> {{x y}}; x -> y")
    assert formula.evaluate(table, {"x": 1}) == pytest.approx(2.5)


def test_operation_limit_is_enforced(monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_OPERATIONS", 12)
    with pytest.raises(dw.NotSupportedError, match="fewer levels"):
        identify_formula("c -> {x y}; x -> y").evaluate(STONES, {"x": "open"}, "n")


@pytest.mark.parametrize(
    ("change", "values", "message"),
    [
        ({}, {"y": 1}, "needs a value for x"),
        ({}, {"x": "opne"}, "No row has x = 'opne'"),
        ({}, {"x": "open", "c": "small"}, "takes no value for 'c'"),
        ({"y": ["yes", "no"] * 4}, {"x": "open"}, "has no mean"),
        ({"c": [None] * 8}, {"x": "open"}, "missing values"),
        ({"c": [float("nan")] * 8}, {"x": "open"}, "missing values"),
        ({"n": [-1] * 8}, {"x": "open"}, "negative"),
        ({"n": [0] * 8}, {"x": "open"}, "no rows"),
        ({"n": [1]}, {"x": "open"}, "differ in length"),
    ],
)
def test_invalid_input_raises_data_error(change, values, message):
    with pytest.raises(dw.DataError, match=message):
        identify_formula("c -> {x y}; x -> y").evaluate(STONES | change, values, "n")


def test_shadowing_bound_variable_gets_a_prime():
    formula = identify_formula("x -> m -> y; x <-> y")
    assert str(formula) == "P(y | do(x)) = Σ_{m} P(m | x) Σ_{x'} P(x') P(y | x', m)"


def test_names_are_escaped():
    name = r"50% \input{a}_$"
    formula = dw.identify(Diagram({}, {Edge(name, "->", "y"): {}}), name, "y").formula
    assert r"\text{50\% \textbackslash{}input\{a\}\_\$}" in formula.latex
    assert f'P(y | "{name}")' in formula.text


def test_a_chain_of_sums_is_simplified():
    formula = identify_formula("w -> z -> x -> a -> b -> y; w <-> x; w <-> a")
    assert "b" not in formula.variables


def test_nested_ratios_match_the_population():
    diagram = build_nested_napkins(3)
    formula, population = dw.identify(diagram, "x", "y").formula, Population(diagram, 0)
    value = formula.evaluate(population.build_table(), {"x": 1, "y": 1}, "count")
    assert "where Q1(" in formula.text
    assert value == pytest.approx(population.compute_probability({"y": 1}, {"x": 1}), abs=1e-10)


def test_nested_ratios_print_in_polynomial_space():
    short, long = (dw.identify(build_nested_napkins(n), "x", "y").to_dict() for n in (10, 20))
    assert len(json.dumps(long)) < 16 * len(json.dumps(short))
