"""Ordinal and count outcomes, and two-way clusters, in `estimate`."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from tests.models.panel import simulate_panel

DIAGRAM = dw.parse_diagram("t [exposure] y [outcome] c -> {t y} t -> y")
DATA = simulate_panel()
LEVELS = ["poor", "fair", "good", "best"]


@pytest.mark.parametrize("method", [None, "regression", "ipw", "matching"])
def test_ordinal_outcome_gives_the_effect_on_its_mean_score(method):
    ranked = DATA.assign(y=pd.Categorical.from_codes(DATA.rating - 1, LEVELS, ordered=True))
    actual, expected = (
        dw.estimate(DIAGRAM, data, method=method, cluster=False) for data in (ranked, DATA.assign(y=DATA.rating))
    )
    assert (actual.estimate, actual.se) == approx((expected.estimate, expected.se))
    assert "poor = 1" in " ".join(actual.notes)
    assert "mean score" in str(actual)


def test_codes_are_scores_only_on_request():
    coded = DATA.assign(y=pd.Categorical(DATA.rating * 2))
    with pytest.raises(dw.DataError, match="If they are ranked"):
        dw.estimate(DIAGRAM, coded, cluster=False)
    expected = dw.estimate(DIAGRAM, DATA.assign(y=DATA.rating * 2), cluster=False).estimate
    assert dw.estimate(DIAGRAM, coded, family="linear", cluster=False).estimate == approx(expected)
    with pytest.raises(dw.DataError, match=r"as the event\.$"):
        dw.estimate(DIAGRAM, DATA.assign(y=np.array(LEVELS)[DATA.rating - 1]), family="linear")


def test_count_outcome_gives_the_rate_ratio_of_its_poisson_model():
    data, options = DATA.assign(y=DATA["count"]), {"method": "regression", "scale": "ratio", "cluster": False}
    effect = dw.estimate(DIAGRAM, data, outcome_model="y ~ t + c", family="poisson", **options)
    assert effect.estimate == approx(dw.regress(data, "y ~ t + c", "poisson").ratios["t"].estimate)


def simulate_crossed_clusters(seed):
    rng, (firm, year) = np.random.default_rng(seed), np.divmod(np.arange(600), 20)
    treatment, outcome = (rng.normal(size=30)[firm] + rng.normal(size=20)[year] + rng.normal(size=600) for _ in "ty")
    return {"firm": firm, "year": year, "c": year, "t": treatment > 0, "y": outcome}


def test_two_way_clusters_have_nominal_coverage():
    effects = [
        dw.estimate(DIAGRAM, simulate_crossed_clusters(seed), cluster=["firm", "c"], flexible=False)
        for seed in range(100)
    ]
    assert 0.9 <= np.mean([effect.interval[0] < 0 < effect.interval[1] for effect in effects]) <= 0.99
    assert np.mean([effect.se for effect in effects]) == approx(np.std([e.estimate for e in effects]), rel=0.2)


def test_two_way_clusters_are_symmetric_and_refuse_the_bootstrap():
    data, options = simulate_crossed_clusters(0), {"method": "regression", "flexible": False}
    first, second = (dw.estimate(DIAGRAM, data, cluster=names, **options) for names in ("firm,year", ["year", "firm"]))
    assert first.interval == approx(second.interval)
    with pytest.raises(dw.NotSupportedError, match="Two-way"):
        dw.estimate(DIAGRAM, data, cluster=["firm", "year"], bootstrap=20)


def test_falsify_refuses_two_way_clusters():
    with pytest.raises(dw.NotSupportedError, match="two-way"):
        dw.falsify(DIAGRAM, simulate_crossed_clusters(0), cluster=["firm", "year"])
