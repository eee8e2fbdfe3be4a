"""Falsification of whole diagrams: verdicts, repairs, storage backends, and the command."""

import json
from itertools import permutations

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client
from statsmodels.stats.multitest import multipletests

import dagwright as dw
from dagwright.checks.falsification import hypotheses
from dagwright.cli.app import main
from dagwright.diagram.edges import Edge
from dagwright.diagram.editing import add_link
from dagwright.examples import EXAMPLES_DIRECTORY
from dagwright.tables.backends import streaming

TESTS = ("flexible", "partial-correlation", "chi-square")
VOTES = EXAMPLES_DIRECTORY / "voting-rights" / "voting-rights"
DIAGRAM_TEXT = "a -> x -> m -> y; a -> b; x [exposure] y [outcome]"


def simulate_data(text, n=2_000, **options):
    model = dw.StructuralModel.from_betas(dw.parse_diagram(text), default_beta=0.6)
    return model.sample(n, **options)


def compute_p_values(*arguments, **options):
    return [test.p for test in dw.falsify(*arguments, **options).tests]


@pytest.fixture(scope="module")
def mixed_data():
    rng = np.random.default_rng(0)
    return simulate_data(DIAGRAM_TEXT, 900).with_columns(
        pl.col("a").round(),
        b=pl.when(pl.col("b") > 1).then(pl.lit("high")).when(pl.col("b") > -2).then(pl.lit("low")),
        m=pl.col("m").round(),
        x=pl.col("x") > 0,
        y=pl.col("y").round(),
        count=rng.integers(1, 4, 900),
        weight=rng.uniform(1, 3, 900),
        group=rng.integers(40, size=900),
    )


def test_true_diagram_is_not_rejected_and_not_confirmed():
    diagram = dw.parse_diagram(DIAGRAM_TEXT)
    result = dw.falsify(diagram, simulate_data(DIAGRAM_TEXT, seed=1))
    assert (result.verdict, result.repairs) == ("not rejected", ())
    assert [(t.x, t.y, t.given) for t in result.tests] == [(i.x, i.y, i.given) for i in dw.independencies(diagram)]
    holm = multipletests([test.p for test in result.tests], method="holm")[1]
    assert [test.p_adjusted for test in result.tests] == pytest.approx(holm)
    assert "does not confirm" in repr(result)


def test_diagram_with_no_implications_cannot_be_tested():
    result = dw.falsify(dw.parse_diagram("x -> y"), {"x": [1, 2, 3], "y": [1, 3, 2]})
    assert (result.verdict, result.rejected, result.tests) == ("cannot be tested", False, ())
    assert "no evidence" in repr(result)


def test_missing_edge_is_ranked_first_and_changes_the_adjustment_set():
    result = dw.falsify(dw.parse_diagram(DIAGRAM_TEXT), simulate_data(DIAGRAM_TEXT + " b -> y", 5_000))
    best = result.repairs[0]
    assert (result.rejected, result.controls) == (True, ())
    assert (best.link, len(best.explains)) == ("b -> y", len(result.failures()))
    assert (best.changes_controls, best.controls) in ((True, ("a",)), (True, ("b",)))


@pytest.mark.parametrize("extra", ["b -> m", "a <-> y", "x -> y", "b -> s; y -> s; s [selected]"])
def test_repairs_match_brute_force_over_all_edges(extra):
    diagram = dw.parse_diagram(DIAGRAM_TEXT + " b -> s; s [selected]")
    data = simulate_data(f"{DIAGRAM_TEXT} {extra}", 30_000)
    result = dw.falsify(diagram, data, "partial-correlation")
    explained = {}
    for tail, head in permutations(diagram.nodes, 2):
        for edge_type in ("->", "<->")[head in diagram.ancestors(tail) :]:
            changed = add_link(diagram, Edge(tail, edge_type, head))
            connected = [t for t in result.failures() if not dw.separated(changed, t.x, t.y, t.given)]
            valid = dw.check_controls(changed, controls=result.controls).valid
            explained[f"{tail} {edge_type} {head}"] = [(t.x, t.y) for t in connected], not valid
    assert len(result.repairs[0].explains) == max(len(pairs) for pairs, _ in explained.values())
    for repair in result.repairs:
        assert (list(repair.explains), repair.changes_controls) == explained[repair.link]


def test_latent_and_selected_nodes_need_no_column_and_affect_the_independencies():
    text = "a -> s <- b; b <- u -> c; d -> a; u [latent] s [selected]"
    result = dw.falsify(dw.parse_diagram(text), simulate_data(text, 5_000).drop("s"))
    assert {(t.x, t.y, t.given) for t in result.tests} == {
        ("a", "c", ("b",)),
        ("b", "d", ("a",)),
        ("c", "d", result.tests[-1].given),
    }
    assert not result.rejected


def test_names_match_case_insensitively_or_raise_with_suggestions():
    data, diagram = simulate_data("x -> m -> y", 200), dw.parse_diagram("x -> M -> y")
    assert dw.falsify(diagram, data).tests[0].given == ("M",)
    with pytest.raises(dw.DataError, match=r"no column 'M'. Did you mean 'm1'.*\[latent\]"):
        dw.falsify(diagram, data.rename({"m": "m1"}))


@pytest.mark.parametrize("test", TESTS)
def test_rows_are_dropped_only_from_the_tests_that_use_the_column(mixed_data, test):
    diagram = dw.parse_diagram(DIAGRAM_TEXT)
    filled = dw.falsify(diagram, mixed_data.with_columns(pl.col("b").fill_null("low")), test)
    complete = dw.falsify(diagram, mixed_data.drop_nulls(), test)
    tests = zip(dw.falsify(diagram, mixed_data, test).tests, filled.tests, complete.tests, strict=True)
    for actual, filled_test, complete_test in tests:
        if "b" in (actual.x, actual.y):
            assert actual.n == complete_test.n < 900
            # The default's knots and ranks come from each column's own rows.
            assert actual.p == pytest.approx(complete_test.p, abs=0.15 if test == "flexible" else 1e-9)
        else:
            assert (actual.n, actual.p) == (900, pytest.approx(filled_test.p))


@pytest.mark.parametrize("test", TESTS)
def test_all_missing_column_makes_only_its_own_tests_untestable(mixed_data, test):
    data = mixed_data.with_columns(b=pl.lit(None, pl.Float64))
    for actual in dw.falsify(dw.parse_diagram(DIAGRAM_TEXT), data, test).tests:
        assert actual.testable == ("b" not in (actual.x, actual.y))


@pytest.mark.parametrize("test", TESTS)
def test_counts_equal_repeated_rows(mixed_data, test):
    diagram = dw.parse_diagram(DIAGRAM_TEXT)
    repeated = mixed_data[np.repeat(np.arange(900), mixed_data["count"])]
    assert compute_p_values(diagram, mixed_data, test, counts="count") == pytest.approx(
        compute_p_values(diagram, repeated, test), rel=1e-6
    )


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("roles", [{}, {"weights": "weight", "cluster": "group"}])
def test_p_values_are_invariant_to_order_units_and_streaming(mixed_data, test, roles, tmp_path, monkeypatch):
    diagram = dw.parse_diagram(DIAGRAM_TEXT)
    expected = compute_p_values(diagram, mixed_data, test, **roles)
    changed = mixed_data.with_columns(pl.col("m") * 1e9 + 1e12, pl.col("weight") / 1e9).reverse()
    for index, partition in enumerate(changed.iter_slices(400)):
        partition.write_parquet(tmp_path / f"{index}.parquet")
    monkeypatch.setattr(streaming, "MAX_IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(hypotheses, "MAX_SUMMARY_ELEMENTS", 2_000)
    assert compute_p_values(diagram, tmp_path, test, **roles) == pytest.approx(expected, rel=1e-6)


def test_dask_matches_in_memory_results(mixed_data):
    diagram, roles = dw.parse_diagram(DIAGRAM_TEXT), {"weights": "weight", "cluster": "group"}
    partitioned = dd.from_pandas(mixed_data.sort("b").to_pandas(), npartitions=2)
    with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None):
        actual = compute_p_values(diagram, partitioned, **roles)
    assert actual == pytest.approx(compute_p_values(diagram, mixed_data, **roles), rel=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "kernel"}, "test must be"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"controls": ["m"]}, "not valid in the diagram"),
        ({"exposure": "xx"}, "Did you mean 'x'"),
    ],
)
def test_invalid_options_raise(mixed_data, options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.falsify(dw.parse_diagram(DIAGRAM_TEXT), mixed_data, **options)


def test_too_few_clusters_cannot_be_tested(mixed_data):
    result = dw.falsify(dw.parse_diagram(DIAGRAM_TEXT), mixed_data, cluster="count")
    assert result.verdict == "cannot be tested"
    assert "fewer than 8 clusters" in repr(result)


def test_command_rejects_only_the_simple_voting_diagram(capsys, tmp_path):
    data = str(VOTES.with_suffix(".csv"))
    assert main(["falsify", f"{VOTES}.dag", data, "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    assert (output["verdict"], len(output["tests"])) == ("not rejected", 6)
    assert main(["falsify", f"{VOTES}-simple.dag", data, "-o", str(tmp_path / "tests.md")]) == 0
    assert "The data contradict the diagram" in capsys.readouterr().out
    assert "ideology (democrat)" in (tmp_path / "tests.md").read_text()
