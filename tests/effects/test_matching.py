import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from dagwright.cli.app import main
from dagwright.effects.estimators.matching.neighbours import Matches, UniquePoints
from tests.pitfall_tables import TRIANGLE, build_binary_table, build_continuous_table

FIXTURES = Path(__file__).parent / "fixtures"
DATA = pd.read_csv(FIXTURES / "matching.csv")
REFERENCES = pd.read_csv(FIXTURES / "matching-reference.csv")
TWO_CONFOUNDERS = dw.parse_diagram("dag { x [exposure] y [outcome] {a b} -> {x y} x -> y }")
UNCORRECTED = {"outcome_model": "y ~ x", "controls": ["a", "b"]}
SPACES = ["covariates", "propensity"]


def estimate_matching(diagram, data, **options):
    return dw.estimate(diagram, data, method="matching", **options)


def flatten_text(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize("dimensions", [1, 2, 4])
@pytest.mark.parametrize(("neighbour_count", "caliper"), [(1, None), (4, None), (3, 0.5), (200, None)])
def test_neighbours_and_ties_agree_with_all_pairs(dimensions, neighbour_count, caliper):
    rng = np.random.default_rng(dimensions)
    points, queries = (rng.integers(0, 12, (120, dimensions)) / 3, rng.integers(0, 24, (60, dimensions)) / 6)
    counts, values = rng.integers(1, 4, 120).astype(float), rng.normal(size=120)
    donors = UniquePoints.from_coordinates(points, counts, np.arange(120))
    result = Matches.from_queries(donors, queries, neighbour_count, caliper)
    for query, count, mean in zip(
        queries, result.match_counts, result.average_matches(donors.sum_by_point(values * counts)), strict=True
    ):
        distances = np.linalg.norm(points - query, axis=1)
        radius = np.sort(distances.repeat(counts.astype(int)))[neighbour_count - 1]
        used = counts * (distances <= min(radius, caliper or np.inf) + 1e-9)
        assert (count, mean * count) == approx((used.sum(), used @ values))


@pytest.mark.parametrize("expected", list(REFERENCES.itertuples()))
def test_estimates_and_standard_errors_match_the_r_matching_package(expected):
    target = {"ATE": "all", "ATT": "treated", "ATC": "untreated"}[expected.estimand]
    result = estimate_matching(TWO_CONFOUNDERS, DATA, target=target, neighbours=expected.neighbours, **UNCORRECTED)
    assert result.estimate == approx(expected.estimate)
    assert result.se == approx(expected.se, rel=0.01)


@pytest.mark.parametrize("match_on", SPACES)
@pytest.mark.parametrize(("target", "effect"), [("all", 3), ("treated", 3.5), ("untreated", 2.75)])
def test_exact_matches_give_the_adjustment_formula(match_on, target, effect):
    result = estimate_matching(TRIANGLE, build_continuous_table(), target=target, match_on=match_on)
    assert result.estimate == approx(effect)
    assert result.balance[0].after == approx(0, abs=1e-9)
    assert "Every match is exact" in flatten_text(result)


@pytest.mark.parametrize("scale", ["difference", "ratio", "odds-ratio"])
@pytest.mark.parametrize("sampling", [{"counts": "k"}, {"counts": "k", "weights": "w"}], ids=str)
def test_millions_of_tied_observations_match_stratification(scale, sampling):
    data = build_binary_table().assign(k=100_000, w=lambda t: 1 + t.c + 2 * t.y)
    result, exact = (
        dw.estimate(TRIANGLE, data, method=method, scale=scale, **sampling) for method in ("matching", "stratify")
    )
    assert (result.estimate, result.se) == approx((exact.estimate, exact.se), rel=1e-4)


def test_heavy_ties_stay_within_the_pair_limit():
    rng = np.random.default_rng(0)
    c, x = rng.integers(0, 5, 200_000) / 2, rng.integers(0, 2, 200_000)
    result = estimate_matching(TRIANGLE, {"c": c, "x": x, "y": x + c + rng.normal(size=len(c))})
    assert result.estimate == approx(1, abs=0.02)
    assert result.details.donors == 200_000


@pytest.mark.parametrize("match_on", SPACES)
def test_estimate_is_invariant_to_counts_and_row_order(match_on):
    data = DATA.round(1).assign(k=1 + DATA.index % 3)
    repeated = data.loc[data.index.repeat(data.k)].sample(frac=1, random_state=0)
    first, second = (
        estimate_matching(TWO_CONFOUNDERS, table, counts=counts, match_on=match_on, neighbours=2, flexible=False)
        for table, counts in ((data, "k"), (repeated, None))
    )
    assert (first.estimate, first.se, *first.interval) == approx((second.estimate, second.se, *second.interval))


def test_correction_removes_the_bias_of_inexact_matches():
    rng = np.random.default_rng(0)
    columns = dict(zip("abcde", rng.normal(size=(5, 2_000)), strict=True))
    total = sum(columns.values())
    x = rng.random(2_000) < 1 / (1 + np.exp(-0.4 * total))
    data = columns | {"x": x, "y": x + 2 * total + 0.3 * rng.normal(size=2_000)}
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] {a b c d e} -> {x y} x -> y }")
    assert estimate_matching(diagram, data).estimate == approx(1, abs=0.05)
    assert estimate_matching(diagram, data, outcome_model="y ~ x", controls=list("abcde")).estimate > 1.3


def test_estimated_propensity_score_gives_the_theoretical_variance():
    # With a score near one half, n times the variance is 5.5 times that of the outcome given the
    # score (Abadie and Imbens 2006), less 4 times the part that the covariates explain (2016).
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 40_000))
    x = rng.random(len(a)) < 1 / (1 + np.exp(-0.1 * a))
    data = {"a": a, "b": b, "x": x, "y": x + 2 * b + noise}
    result = estimate_matching(TWO_CONFOUNDERS, data, outcome_model="y ~ x", exposure_model="x ~ a + b")
    assert result.se**2 * len(a) == approx(5.5 * 5 - 4 * 4, rel=0.12)


def test_caliper_excludes_and_reports_unmatched_rows():
    data = pd.concat([DATA, DATA[DATA.x == 1].head(40).assign(a=lambda t: t.a / 9 + 9)])
    with pytest.raises(dw.NoOverlapError):
        estimate_matching(TWO_CONFOUNDERS, data, target="treated")
    result = estimate_matching(TWO_CONFOUNDERS, data, target="treated", caliper=1.5)
    assert (result.details.matched, result.details.unmatched) == (DATA.x.sum(), 40)
    assert result.details.largest_distance <= 1.5
    assert "among those whose x is 1 and who have a close match" in flatten_text(result)
    with pytest.raises(dw.NoOverlapError, match="Widen it"):
        estimate_matching(TWO_CONFOUNDERS, DATA, caliper=1e-6)


@pytest.mark.parametrize("match_on", SPACES)
def test_subgroups_are_matched_separately(match_on):
    result = estimate_matching(TRIANGLE, build_continuous_table(), by="c", match_on=match_on)
    assert [group.estimate for group in result.groups] == approx([2, 5])
    (difference,) = result.variation[0].differences
    assert difference.se == approx(np.hypot(*(group.se for group in result.groups)))


@pytest.mark.parametrize("match_on", SPACES)
def test_three_level_exposure_matches_the_simulated_truth(match_on):
    rng = np.random.default_rng(0)
    c = rng.normal(size=3_000)
    x = np.argmax(np.outer([0, 0.5, -0.5], c) + rng.gumbel(size=(3, len(c))), axis=0)
    data = {"c": c, "x": np.array(list("pqr"))[x], "y": x**2 + c + rng.normal(size=len(c))}
    result = estimate_matching(TRIANGLE, data, match_on=match_on, outcome_model="y ~ x", controls="c")
    assert [contrast.estimate for contrast in result.contrasts] == approx([1, 4], abs=0.15)


def test_duplicates_within_a_cluster_add_no_precision():
    data = DATA.assign(g=DATA.index)
    once, thrice = (
        estimate_matching(TWO_CONFOUNDERS, pd.concat([data] * k), cluster="g", flexible=False) for k in (1, 3)
    )
    assert (thrice.estimate, thrice.se) == approx((once.estimate, once.se), rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "overlap"}, "caliper"),
        ({"neighbours": 0}, "must be an integer"),
        ({"neighbours": 500}, "needs 500 observations"),
        ({"caliper": -1}, "non-negative distance"),
        ({"match_on": "age"}, "match_on must be"),
        ({"match_on": "covariates", "exposure_model": "x ~ a + b"}, "not used"),
        ({"exposure_model": "y ~ a + b"}, "x as its response"),
        ({"bootstrap": 100}, "not valid for matching"),
        ({"exposure": "a"}, "needs discrete levels"),
    ],
)
def test_unsupported_options_raise(options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        estimate_matching(TWO_CONFOUNDERS, DATA, **options)


def test_too_many_matching_dimensions_raise():
    rng, names = np.random.default_rng(0), [f"c{k}" for k in range(20)]
    data = {name: rng.normal(size=70_000) for name in (*names, "y")} | {"x": np.arange(70_000) % 2}
    diagram = dw.parse_diagram(f"dag {{ {{{' '.join(names)}}} -> {{x y}} x -> y }}")
    with pytest.raises(dw.DataError, match="too many to match"):
        estimate_matching(diagram, data, exposure="x", outcome="y", match_on="covariates")


@pytest.mark.usefixtures("examples")
def test_command_matches_on_the_propensity_score(capsys):
    arguments = ["nhefs.dag", "nhefs.csv", "--method", "matching", "--neighbours", "3", "--json"]
    assert main(["estimate", *arguments]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["details"]["match_on"] == "propensity"
    assert result["interval"][0] < 3.4 < result["interval"][1]
