"""Matched sets, groups and known selection weights in samples that are selected on the outcome."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from dagwright.cli.app import main
from tests.tables.samples import force_streaming

GRAPH = "x [exposure] y [outcome] c -> {x y} x -> y"
MATCHED = dw.parse_diagram(f"{GRAPH} g -> {{x y S}} S [selected] y -> S")
UNMATCHED = dw.parse_diagram(f"{GRAPH} g S [selected] y -> S")
WEIGHTED = dw.parse_diagram(f'{GRAPH} S [selected, weights="w"] {{x y}} -> S')
OPTIONS = {"matched": "pair", "scale": "odds-ratio"}


def simulate_sets(set_count=300, set_size=2, curvature=0.0):
    rng = np.random.default_rng(0)
    c, g = rng.normal(size=(set_count, set_size)), rng.integers(2, size=(set_count, 1))
    x = 1 * (rng.logistic(size=c.shape) < 0.5 * c + curvature * (c**2 - 1) + g)
    utilities = (0.5 + g) * x + 0.6 * c + curvature * c**2 + rng.gumbel(size=c.shape)
    y = 1 * (utilities == utilities.max(axis=1, keepdims=True))
    table = pd.DataFrame({"c": c.ravel(), "x": x.ravel(), "y": y.ravel(), "g": g.repeat(set_size)})
    return table.assign(pair=table.index // set_size, n=1 + table.index // set_size % 3)


def simulate_weighted_sample():
    """Selection depends on the exposure too, so that not even the odds ratio survives it."""
    rng = np.random.default_rng(0)
    c = rng.integers(2, size=60_000)
    x = 1 * (rng.random(60_000) < 0.3 + 0.4 * c)
    y = 1 * (rng.random(60_000) < 0.02 * (1 + x) * (1 + c))
    probabilities = np.where(y, 0.5 + 0.5 * x, 0.05)
    table = pd.DataFrame({"c": c, "x": x, "y": y, "w": 1 / probabilities})
    return table[rng.random(60_000) < probabilities]


def test_pairs_give_the_ratio_of_discordant_pairs():
    table = simulate_sets()
    differences = (table.x * (2 * table.y - 1)).groupby(table.pair).sum()
    case_only, control_only = (differences == 1).sum(), (differences == -1).sum()
    effect = dw.estimate(dw.parse_diagram("x -> y"), table, "x", "y", **OPTIONS)
    expected = case_only / control_only, np.sqrt(1 / case_only + 1 / control_only)
    assert (effect.estimate, effect.se / effect.estimate) == approx(expected)


@pytest.mark.parametrize("options", [{}, {"cluster": "pair"}, {"weights": "n"}])
def test_covariates_that_vary_within_sets_are_adjusted_for(options):
    table = simulate_sets(set_size=3)
    effect = dw.estimate(MATCHED, table, **OPTIONS, **options)
    expected = dw.regress(table, "y ~ x + c | pair", "clogit", None if options else "model", **options).ratios["x"]
    assert (effect.estimate, effect.se) == approx((expected.estimate, expected.se))
    assert effect.controls == ("c", "g")
    assert pickle.loads(pickle.dumps(effect)).to_dict() == effect.to_dict()


def test_nonlinear_confounder_gets_a_spline():
    effect = dw.estimate(MATCHED, simulate_sets(1_500, curvature=0.8), **OPTIONS, by="g")
    assert "spline in c" in effect.models["y"]
    assert effect.groups[0].interval[0] < np.exp(0.5) < effect.groups[0].interval[1]


@pytest.mark.filterwarnings("ignore:.*rows in memory")
def test_matched_sets_stream(tmp_path, monkeypatch):
    (table := simulate_sets()).sample(frac=1).to_csv(tmp_path / "data.csv", index=False)
    expected = dw.estimate(MATCHED, table, **OPTIONS)
    force_streaming(monkeypatch)
    assert dw.estimate(MATCHED, tmp_path / "data.csv", **OPTIONS).interval == approx(expected.interval)


@pytest.mark.parametrize(("diagram", "options"), [(MATCHED, OPTIONS), (UNMATCHED, {"scale": "odds-ratio"})])
def test_groups_match_the_interaction_model(diagram, options):
    table, is_matched = simulate_sets(), "matched" in options
    effect = dw.estimate(diagram, table, by="g", flexible=False, cluster=False, **options)
    suffix, family = (" | pair", "clogit") if is_matched else ("", "logit")
    common, grouped = (dw.regress(table, f"y ~ c + x {sign} g{suffix}", family).ratios for sign in "+*")
    assert effect.estimate == approx(common["x"].estimate)
    assert effect.groups[0].estimate == approx(grouped["x"].estimate)
    assert effect.variation[0].differences[0].estimate == approx(grouped["x:g"].estimate)


def test_matching_blocks_an_unmeasured_confounder_only_if_declared():
    with pytest.raises(dw.NotIdentifiedError, match='constant_within="pair"'):
        dw.estimate(dw.parse_diagram(f"{GRAPH} u [latent] u -> {{x y}}"), simulate_sets(), **OPTIONS)
    diagram = dw.parse_diagram(f'{GRAPH} u [latent, constant_within="pair"] u -> {{x y}}')
    assert dw.estimate(diagram, simulate_sets(), **OPTIONS).controls == ("c", "pair", "u")
    report = dw.report(diagram, simulate_sets(), matched="pair")
    assert "Breslow and Day 1980" in report.methods
    assert "not identified" not in repr(report)
    assert "picture" not in report.missing


@pytest.mark.parametrize("options", [OPTIONS, {"scale": "odds-ratio", "by": "g"}])
def test_conditioning_on_a_mediator_is_refused(options):
    with pytest.raises(dw.NotIdentifiedError, match="given g"):
        dw.estimate(dw.parse_diagram(f"{GRAPH} x -> g -> y -> S S [selected]"), simulate_sets(), **options)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"scale": "ratio"}, "only the conditional odds ratio"),
        ({}, {"target": "treated"}, "does not apply"),
        ({}, {"method": "ipw"}, "needs a logit"),
        ({}, {"bootstrap": 50}, "break up"),
        ({"x": lambda t: t.pair % 2}, {}, "fixed within the sets"),
        ({"x": lambda t: t.x * t.y}, {}, "zero or infinite"),
    ],
)
def test_matched_refusals(changes, options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.estimate(MATCHED, simulate_sets().assign(**changes), **OPTIONS | options)


def test_e_value_takes_the_outcome_as_rare(tmp_path, capsys):
    effect = dw.estimate(MATCHED, table := simulate_sets(), **OPTIONS)
    for options, keywords in [({}, {"rare": True}), ({"rare": False}, {}), ({"baseline": 0.2}, {"baseline": 0.2})]:
        expected = dw.e_value(effect.estimate, *effect.interval, "odds-ratio", **keywords)
        assert dw.sensitivity(effect, **options).e_value == expected
    table.to_csv(tmp_path / "data.csv", index=False)
    dw.write_diagram(MATCHED, tmp_path / "study.dag")
    files = [str(tmp_path / name) for name in ("study.dag", "data.csv")]
    assert main(["sensitivity", *files, "--matched", "pair", "--scale", "odds-ratio", "--no-rare"]) == 0
    assert "common outcome" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("method", [None, "regression", "ipw", "aipw", "matching"])
def test_selection_weights_serve_every_estimator(method):
    table = simulate_weighted_sample()
    effect = dw.estimate(WEIGHTED, table, scale="ratio", method=method)
    expected = dw.estimate(dw.parse_diagram(GRAPH), table, scale="ratio", method=method, weights="w")
    assert effect.interval == approx(expected.interval)
    assert effect.interval[0] < 2 < effect.interval[1]


def test_identify_and_audit_know_selection_weights():
    identification = dw.identify(WEIGHTED)
    assert identification.controls == ("c",)
    assert "known weights of S" in identification.population
    assert not dw.identify(dw.parse_diagram(f"{GRAPH} S [selected] {{x y}} -> S"))
    assert dw.audit(WEIGHTED, "logit y x c [pweight=w]").terms["x"].verdict == "total"
    unweighted = dw.audit(WEIGHTED, "logit y x c")
    assert unweighted.terms["x"].verdict == "biased"
    assert "[pweight=w]" in " ".join(unweighted.notes)
    assert dw.reanalyze(WEIGHTED, simulate_weighted_sample(), "y ~ x", weights="w").variables["x"].total


def test_selection_weights_are_not_combined_or_taken_from_a_note():
    table = simulate_weighted_sample()
    with pytest.raises(dw.DagwrightError, match="Multiply them"):
        dw.estimate(WEIGHTED, table.assign(v=2), weights="v")
    with pytest.raises(dw.DataError, match="Keep only the selected rows"):
        dw.estimate(WEIGHTED, table.assign(S=table.index % 2))
    with pytest.raises(dw.NotIdentifiedError):
        dw.estimate(WEIGHTED, table.drop(columns="w"))
