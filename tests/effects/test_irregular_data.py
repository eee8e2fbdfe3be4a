"""Default estimates on data that are zero-inflated, skewed, ordinal or have few exposed clusters."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import dagwright as dw
from tests.pitfall_tables import TRIANGLE

N = 6_000
BY_CATEGORY = dw.parse_diagram('dag { x [exposure] y [outcome] c [columns="C(c)"] c -> {x y} x -> y }')


def simulate_covariate(kind, rng):
    """Return a covariate, and the function of it that confounds."""
    zero_inflated = np.where(rng.random(N) < 0.88, 0, rng.lognormal(2, 1, N))
    skewed, normal = rng.lognormal(0, 2, N), rng.normal(size=N)
    three, five = rng.choice(3, N, p=[0.87, 0.08, 0.05]), rng.binomial(4, 0.5, N)
    return {
        "mostly zero": (zero_inflated, 2.0 * (zero_inflated > 0)),
        "skewed": (skewed, np.log(skewed) / 2),
        "three values": (three, 2.0 * (three == 1)),
        "five values": (five, 2.0 * (five % 2) - 1),
        "outlying": (np.r_[[1e6] * 3, normal[3:]], 2 * np.tanh(2 * normal)),
    }[kind]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("kind", ["mostly zero", "skewed", "three values", "five values", "outlying"])
def test_irregular_covariates_are_adjusted_for(kind, binary):
    rng = np.random.default_rng(0)
    c, cause = simulate_covariate(kind, rng)
    x = (cause + rng.logistic(size=N) > 0) * 1 if binary else cause + rng.normal(size=N)
    data = pd.DataFrame({"c": c, "x": x, "y": x + 2 * cause + rng.normal(size=N)})
    result = dw.estimate(TRIANGLE, data)
    assert result.se < 0.07
    assert result.estimate == approx(1, abs=3 * result.se)
    reflected = dw.estimate(TRIANGLE, data.assign(c=5 - 3 * c)[::-1])
    assert reflected.estimate == approx(result.estimate, abs=result.se / 10)


def test_zero_inflated_exposure_has_a_nonlinear_contrast_and_the_slope_at_zero():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(N) < 0.88, 0, rng.integers(1, 40, N))
    data = pd.DataFrame({"c": rng.normal(size=N), "x": x, "y": np.sqrt(x) + rng.normal(size=N)})
    assert dw.estimate(TRIANGLE, data, contrast=(0, 9)).estimate == approx(3, abs=0.3)
    assert dw.estimate(TRIANGLE, data).estimate == approx(np.mean(np.sqrt(x + 1) - np.sqrt(x)), abs=0.3)


def test_average_slope_is_not_weighted_by_exposure_variance():
    rng = np.random.default_rng(0)
    c = np.arange(N) % 20
    x = rng.normal(size=N) * (0.5 + c / 8)
    data = pd.DataFrame({"c": c, "x": x, "y": x * c / 10 + rng.normal(size=N)})
    assert dw.estimate(BY_CATEGORY, data).estimate == approx(0.95, abs=0.04)


def simulate_few_exposed_clusters(count):
    rng, group = np.random.default_rng(0), np.arange(500) // 10
    y = rng.normal(size=50)[group] + rng.normal(size=500)
    return pd.DataFrame({"g": group, "x": (group < count) * 1, "y": y})


def test_few_exposed_clusters_use_welchs_standard_error():
    diagram, data = dw.parse_diagram("dag { x [exposure] y [outcome] x -> y }"), simulate_few_exposed_clusters(3)
    means = data.groupby(["x", "g"]).y.mean().groupby("x")
    result = dw.estimate(diagram, data, cluster="g")
    welch_df = (1 / means.size()).sum() ** 2 / (1 / means.size() ** 2 / (means.size() - 1)).sum()
    assert result.se == approx(np.sqrt((means.var() / means.size()).sum()))
    assert result.interval[1] - result.estimate == approx(stats.t.ppf(0.975, welch_df) * result.se, rel=0.03)
    with pytest.raises(dw.DataError, match="in one cluster"):
        dw.estimate(diagram, simulate_few_exposed_clusters(1), cluster="g")


def simulate_poor_overlap():
    rng = np.random.default_rng(0)
    c = rng.normal(size=N)
    return pd.DataFrame({"c": c, "x": (12 * c + rng.logistic(size=N) > 0) * 1, "y": np.arange(N) % 3})


def test_overlap_population_satisfies_positivity():
    result = dw.estimate(TRIANGLE, simulate_poor_overlap(), target="overlap")
    assert result.overlap.share_without_counterpart == 0


def test_distribution_omits_a_precision_covariate_that_violates_positivity():
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] c -> y x -> y }")
    assert not dw.distribution(diagram, simulate_poor_overlap()).controls


def test_positivity_error_names_only_empty_cells():
    diagram = dw.parse_diagram('dag { x [exposure] y [outcome] c [columns="s, t"] c -> {x y} x -> y }')
    rows = [(s, t, int(s == "a" and t > "r"), k) for k in range(3) for s in "abcd" for t in "pqrst"]
    with pytest.raises(dw.NoOverlapError, match="s and t together determine x"):
        dw.estimate(diagram, pd.DataFrame(rows, columns=list("stxy")), target="treated")
    rows += [("b", "p", 1, 0)]
    with pytest.raises(dw.NoOverlapError, match=r"x = 0 where \(s = a, t = s\)"):
        dw.estimate(diagram, pd.DataFrame(rows, columns=list("stxy")), target="treated")


def test_separation_by_an_ordinal_covariate_keeps_the_interactions():
    diagram = dw.parse_diagram('dag { x [exposure] y [outcome] c [columns="a, b, s"] c -> {x y} x -> y }')
    rng = np.random.default_rng(0)
    (a, b), s = rng.normal(size=(2, N)), rng.choice(5, N, p=[0.5, 0.3, 0.15, 0.02, 0.03])
    x = (a * b + rng.logistic(size=N) > 0) & (s != 3)
    data = pd.DataFrame({"a": a, "b": b, "s": s, "x": x, "y": a * b + rng.normal(size=N)})
    assert dw.estimate(diagram, data, method="ipw").estimate == approx(0, abs=0.15)


def test_single_exposed_observation_or_exact_fit_raises():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=list("cxy"))
    with pytest.raises(dw.DataError, match="Only one observation has x"):
        dw.estimate(TRIANGLE, data.assign(x=data.index == 0))
    with pytest.raises(dw.DataError, match="no standard error"):
        dw.estimate(TRIANGLE, data[:3])


def test_one_extreme_weight_does_not_dominate_the_estimate():
    rng = np.random.default_rng(93)  # The largest exposure model gives one row a propensity score near 0.
    c = rng.lognormal(0, 1.2, 800) * (rng.random(800) < 0.6)
    x = (np.log1p(c) - 0.5 + rng.logistic(size=800) > 0) * 1
    y, w = x + np.log1p(c) + rng.normal(size=800), rng.lognormal(0, 1.3, 800)
    result = dw.estimate(TRIANGLE, pd.DataFrame({"c": c, "x": x, "y": y, "w": w}), weights="w")
    assert -5 < result.interval[0] < 1 < result.interval[1] < 7


def test_paired_data_avoid_the_incidental_parameter_bias_of_a_logit():
    rng, pair = np.random.default_rng(0), np.arange(20_000) // 2
    shared = rng.normal(size=10_000)[pair]
    x = shared + rng.normal(size=20_000)
    probability = 1 / (1 + np.exp(-x - shared))
    data = pd.DataFrame({"c": pair, "x": x, "y": rng.random(20_000) < probability})
    truth = np.mean(probability * (1 - probability))
    assert dw.estimate(BY_CATEGORY, data).estimate == approx(truth, abs=0.01)
    sampled = dw.parse_diagram('dag { s [selected] c [columns="C(c)"] c -> {x y} x -> y -> s }')
    with pytest.raises(dw.DagwrightError, match="conditional logistic"):
        dw.estimate(sampled, data, "x", "y", scale="odds-ratio", contrast=(0, 1))
