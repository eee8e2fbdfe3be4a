"""Identification in `estimate`: which queries it rejects, and which adjustment set it selects."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from benchmarks.coverage.adjustment import draw_bernoulli, expit

DIAGRAM = dw.parse_diagram("dag { x [exposure] y [outcome] c -> {x y} x -> m -> y p -> y z -> x {x y} -> s }")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    c, p, z = rng.normal(size=(3, 2_000))
    x = draw_bernoulli(rng, expit(0.7 * c + 0.5 * z))
    m = x + rng.normal(size=2_000)
    y = m + c + p + rng.normal(size=2_000)
    return pd.DataFrame({"c": c, "p": p, "z": z, "x": x, "m": m, "y": y, "s": x + y})


def test_optimal_set_is_the_default(data):
    result = dw.estimate(DIAGRAM, data)
    assert (result.controls, result.minimal, result.optimal) == (("c", "p"), ("c",), True)
    assert result.se < dw.estimate(DIAGRAM, data, controls=["c", "z"]).se


def test_precision_covariate_is_dropped_if_incomplete_absent_or_imbalanced(data):
    incomplete = dw.estimate(DIAGRAM, data.assign(p=data.p.where(data.index > 5)))
    absent = dw.estimate(DIAGRAM, data.drop(columns="p"))
    imbalanced = dw.estimate(DIAGRAM, data.assign(p=data.p + 9 * data.x))
    for result in (incomplete, absent, imbalanced):
        assert (result.controls, result.n, result.optimal) == (("c",), 2_000, False)


def test_missing_required_column_is_not_treated_as_latent(data):
    with pytest.raises(dw.DataError, match=r"no column 'c'.*\[latent\]"):
        dw.estimate(DIAGRAM, data.drop(columns="c"))


@pytest.mark.parametrize(
    "options",
    [
        {"controls": []},
        {"controls": ["c", "m"]},
        {"controls": ["c", "s"]},
        {"method": "regression", "outcome_model": "y ~ x + c + m"},
        {"method": "regression", "outcome_model": "y ~ x", "controls": "c"},
        {"method": "ipw", "exposure_model": "x ~ z"},
        {"by": "m"},
    ],
    ids=str,
)
def test_invalid_adjustment_sets_raise(data, options):
    with pytest.raises(dw.NotIdentifiedError):
        dw.estimate(DIAGRAM, data, **options)


def test_part_of_a_node_blocks_no_path(data):
    diagram = dw.parse_diagram('dag { both [columns="c, p"] both -> {x y} x -> y }')
    with pytest.raises(dw.NotIdentifiedError, match="add p"):
        dw.estimate(diagram, data, "x", "y", method="regression", outcome_model="y ~ x + c")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "method must be"),
        ({"method": "ipw", "outcome_model": "y ~ x + c"}, "not used"),
        ({"caliper": 0.2}, "only for"),
        ({"contrast": (0, 7)}, "no level 7"),
        ({"contrast": (1, 1)}, "itself"),
        ({"scale": "odds-ratio"}, "needs a binary outcome"),
        ({"method": "stratify"}, "continuous"),
        ({"outcome_model": "m ~ x + c"}, "needs y as its response"),
        ({"family": "logit"}, "two-valued"),
        ({"weights": "c"}, "0 or more"),
    ],
    ids=str,
)
def test_invalid_or_unused_options_raise(data, options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.estimate(DIAGRAM, data, **options)


def test_unmeasured_confounding_raises(data):
    with pytest.raises(dw.NotIdentifiedError):
        dw.estimate(dw.parse_diagram("dag { x -> y x <-> y }"), data, "x", "y")


def test_positivity_violation_raises_with_remedies(data):
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] c -> {x y} x -> y }")
    no_overlap = data.assign(x=np.where(data.c > 0.8, 1, data.x))
    with pytest.raises(dw.NoOverlapError, match=r"high c.*target=\"overlap\""):
        dw.estimate(diagram, no_overlap)
    assert dw.estimate(diagram, no_overlap, target="overlap").se < 0.2
    assert "violates positivity" in " ".join(dw.estimate(diagram, no_overlap, method="regression").notes)


def test_rare_levels_give_an_estimate_with_a_positivity_note(data):
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] {c town} -> {x y} x -> y }")
    towns = np.where((data.index < 30) & (data.x == 1), "hamlet", np.resize(["a", "b"], 2_000))
    result = dw.estimate(diagram, data.assign(town=towns))
    assert 0 < result.overlap.share_without_counterpart < 0.02
    assert "town = hamlet" in " ".join(result.notes)


def test_case_control_sample_gives_only_the_conditional_odds_ratio():
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] s [selected] c -> {x y} x -> y -> s }")
    rng = np.random.default_rng(0)
    c = rng.normal(size=200_000)
    x = draw_bernoulli(rng, expit(c))
    y = draw_bernoulli(rng, expit(np.log(2) * x + c - 3))
    sample = pd.DataFrame({"c": c, "x": x, "y": y})[(y == 1) | (rng.random(len(y)) < 0.1)]
    assert dw.estimate(diagram, sample, scale="odds-ratio").estimate == approx(2, rel=0.06)
    for scale in ("difference", "ratio"):
        with pytest.raises(dw.NotIdentifiedError, match="odds"):
            dw.estimate(diagram, sample, scale=scale)
