"""The default estimator where information is scarce: no events, extreme weights, separation, no overlap."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit
from statsmodels.stats.proportion import confint_proportions_2indep

import dagwright as dw

DIAGRAM = dw.parse_diagram("x [exposure] y [outcome] x -> y c -> {x y}")


def draw_study(seed, row_count, confounding=0.5):
    """Return a table in which x has no effect on y."""
    rng = np.random.default_rng(seed)
    c = rng.normal(size=row_count)
    return pd.DataFrame({"c": c, "x": rng.binomial(1, expit(confounding * c)), "y": c + rng.normal(size=row_count)})


@pytest.mark.parametrize("method", ["aipw", "regression", "ipw"])
def test_zero_events_in_a_small_arm_agree_with_exact_and_score_methods(method):
    table = draw_study(0, 812).assign(x=np.repeat([1, 0], [12, 800]), y=np.repeat([0, 1], [764, 48]))
    effect = dw.estimate(DIAGRAM, table, method=method)
    assert min(effect.p, stats.fisher_exact([[0, 12], [48, 752]]).pvalue) > 0.3
    lower, upper = confint_proportions_2indep(0, 12, 48, 800, method="newcomb")
    assert effect.interval[0] == approx(lower, abs=0.005)
    assert upper - 0.005 < effect.interval[1] < 1.5 * upper


def test_dominant_sampling_weight_keeps_nominal_coverage():
    weights = np.r_[40.0, np.ones(299)]
    effects = [dw.estimate(DIAGRAM, draw_study(seed, 300).assign(w=weights), weights="w") for seed in range(20)]
    assert sum(effect.interval[0] < 0 < effect.interval[1] for effect in effects) >= 18


@pytest.mark.parametrize("flexible", [True, False])
def test_separation_by_a_covariate_gives_a_finite_interval(flexible):
    table = draw_study(1, 250)
    effect = dw.estimate(DIAGRAM, table.assign(y=(table.c > 0.3).astype(int)), flexible=flexible)
    assert -0.15 < effect.interval[0] < 0 < effect.interval[1] < 0.15


@pytest.mark.parametrize("options", [{}, {"method": "regression"}, {"target": "overlap"}], ids=str)
def test_refusal_names_the_cutoff_that_determines_the_exposure(options):
    table = draw_study(2, 400)
    table["x"] = (table.c > 0.6).astype(int)
    with pytest.raises(dw.NoOverlapError, match="c fully determines x") as error:
        dw.estimate(DIAGRAM, table, **options)
    bounds = re.search(r"cutoff between ([\d.]+) and (\d+\.\d+)", str(error.value)).groups()
    assert list(map(float, bounds)) == approx([table.c[table.x == 0].max(), table.c[table.x == 1].min()], abs=1e-4)


def test_simpsons_paradox_is_announced_for_a_real_reversal():
    table = draw_study(3, 1500, confounding=1.0)
    effect = dw.estimate(DIAGRAM, table.assign(y=table.y - 0.4 * table.x))
    assert effect.interval[1] < 0 < effect.unadjusted
    assert any("Simpson" in note for note in effect.notes)


def test_simpsons_paradox_is_not_announced_for_a_reversal_within_sampling_error():
    effects = [dw.estimate(DIAGRAM, draw_study(seed, 200)) for seed in range(20)]
    assert sum(effect.estimate * effect.unadjusted < 0 for effect in effects) >= 5
    assert sum(any("Simpson" in note for note in effect.notes) for effect in effects) <= 1


def test_plain_aipw_bounds_an_extreme_weight_and_says_so():
    table = draw_study(4, 3000, confounding=1.3)
    table.loc[0] = -7.5, 1, -4.5  # A residual of 3 at a propensity score near 1e-4 would add about 10.
    effect = dw.estimate(DIAGRAM, table, flexible=False)
    assert abs(effect.estimate) < 0.3
    assert any("weights" in note and "bounded" in note for note in effect.notes)


@pytest.mark.parametrize("options", [{}, {"target": "overlap"}, {"method": "regression"}])
def test_exposure_that_a_sum_of_covariates_determines_is_refused(options):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1_000))
    data = {"a": a, "b": b, "x": (a + b > 0).astype(int), "y": a + b + noise}
    with pytest.raises(dw.NoOverlapError, match="a and b together determine x"):
        dw.estimate(dw.parse_diagram("{a b} -> {x y}; x -> y"), data, "x", "y", **options)


def test_dose_that_a_covariate_determines_is_refused():
    a, noise = np.random.default_rng(0).normal(size=(2, 500))
    with pytest.raises(dw.NoOverlapError, match="variance of x"):
        dw.estimate(dw.parse_diagram("a -> {x y}; x -> y"), {"a": a, "x": a**2, "y": a**2 + noise}, "x", "y")


@pytest.mark.parametrize(("code_count", "is_clustered"), [(50, True), (400, False)])
def test_integer_codes_are_adjusted_for_as_categories(code_count, is_clustered):
    rng = np.random.default_rng(0)
    codes, effects = np.arange(4_000) % code_count, rng.normal(size=code_count)
    x = (rng.random(4_000) < 1 / (1 + np.exp(-0.6 * effects[codes]))).astype(int)
    data = {"a": 1_001 + codes, "g": codes, "x": x, "y": x + 1.5 * effects[codes] + rng.normal(size=4_000)}
    cluster = "g" if is_clustered else False
    effect = dw.estimate(dw.parse_diagram("a -> {x y}; x -> y"), data, "x", "y", cluster=cluster)
    assert effect.estimate == pytest.approx(1, abs=0.12)


def test_rare_confounder_of_a_large_table_keeps_its_main_effect():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=200_000), np.arange(200_000) < 8
    x = (rng.random(200_000) < np.where(b, 0.5, 0.002)).astype(int)
    data = {"a": a, "b": b, "x": x, "y": x + a + 100 * b + rng.normal(size=200_000)}
    effect = dw.estimate(dw.parse_diagram("{a b} -> {x y}; x -> y"), data, "x", "y", target="treated")
    assert effect.estimate == pytest.approx(1, abs=0.15)


def test_average_slope_of_a_skewed_dose_is_covered():
    def estimate_once(rng):
        c, noise, dose_noise = rng.normal(size=(3, 400))
        x = np.exp(0.7 * c + dose_noise)
        return dw.estimate(DIAGRAM, {"c": c, "x": x, "y": np.log1p(x) + c + noise})

    effects = [estimate_once(np.random.default_rng(seed)) for seed in range(30)]
    intervals = [effect.interval for effect in effects]
    assert any("x has a long tail" in note for note in effects[0].notes)
    assert sum(lower < 0.5 < upper for lower, upper in intervals) >= 26  # The mean of 1 / (1 + x) is 0.5 by symmetry.


def test_knot_of_a_strong_interaction_is_located():
    """A knot left on the screening grid biases this slope by about one standard error."""
    errors = []
    for rng in map(np.random.default_rng, range(10)):
        a, b, dose_noise, noise = rng.normal(size=(4, 900))
        confounding = a * np.sign(b - 0.05)
        data = {"a": a, "b": b, "x": (x := confounding + dose_noise), "y": x + confounding + noise}
        expected = np.linalg.lstsq(np.column_stack([x, confounding, np.ones(900)]), data["y"])[0][0]
        errors.append(dw.estimate(dw.parse_diagram("{a b} -> {x y}; x -> y"), data, "x", "y").estimate - expected)
    assert abs(np.mean(errors)) < 0.015


def test_curve_selected_on_a_subsample_is_refined_on_all_rows():
    c, dose_noise, noise = np.random.default_rng(0).normal(size=(3, 60_000))
    x = np.sin(3 * c) + 0.3 * dose_noise
    y = x + np.sin(3 * c) + noise
    expected = np.linalg.lstsq(np.column_stack([x, np.sin(3 * c), np.ones(len(c))]), y)[0][0]
    effect = dw.estimate(DIAGRAM, {"c": c, "x": x, "y": y})
    assert effect.estimate == approx(expected, abs=effect.se)


@pytest.mark.parametrize(("curvature", "max_bias"), [(0.12, 0.08), (0.4, 0.2)], ids=["weak", "heavy-tailed weights"])
def test_ipw_allows_for_a_u_shaped_confounder(curvature, max_bias):
    effects = []
    for rng in map(np.random.default_rng, range(25)):
        c = rng.normal(size=500)
        x = rng.binomial(1, 1 / (1 + np.exp(-curvature * (c**2 - 1))))
        effects.append(dw.estimate(DIAGRAM, {"c": c, "x": x, "y": c**2 + rng.normal(size=500)}, method="ipw"))
    assert abs(np.mean([effect.estimate for effect in effects])) < max_bias
    assert sum(effect.interval[0] < 0 < effect.interval[1] for effect in effects) >= 21


def test_overlap_target_is_refused_if_two_of_three_levels_share_no_covariate_values():
    rng = np.random.default_rng(0)
    c = np.repeat([0.0, 9.0, 10.0], 60) + rng.normal(size=180)
    data = {"c": c, "x": np.repeat(["p", "q", "r"], 60), "y": c + rng.normal(size=180)}
    with pytest.raises(dw.NoOverlapError, match="c fully determines whether x = p or x = q, by a cutoff"):
        dw.estimate(DIAGRAM, data, target="overlap")
    with pytest.raises(dw.NoOverlapError, match="Name two levels that share covariate values"):
        dw.estimate(DIAGRAM, data)
    lower, upper = dw.estimate(DIAGRAM, data, target="overlap", contrast=("q", "r")).interval
    assert lower < 0 < upper


def test_dominant_sampling_weight_gets_the_pooled_variance():
    def estimate_once(seed):
        return dw.estimate(DIAGRAM, draw_study(seed, 500).assign(w=np.r_[300, np.ones(499)]), weights="w").interval

    lower, upper = np.array([estimate_once(seed) for seed in range(20)]).T
    assert np.mean((lower < 0) & (upper > 0)) >= 0.9
    assert np.median(upper - lower) < 3  # The estimate's SD is about 0.5.
    with pytest.raises(dw.DataError, match="largest sampling weight in w"):
        dw.estimate(DIAGRAM, draw_study(0, 500).assign(w=np.r_[99_999, np.ones(499)]), weights="w")


@pytest.mark.parametrize(("row_count", "is_refused"), [(100, False), (1_000, True)])
def test_empty_subgroup_is_refused_only_if_confounding_cannot_explain_it(row_count, is_refused):
    table = draw_study(0, row_count).assign(g=lambda rows: (rows.index % 7 == 0).astype(int))
    table["x"] *= 1 - table.g
    diagram = dw.parse_diagram("{c g} -> {x y}; x -> y")
    if is_refused:
        with pytest.raises(dw.NoOverlapError, match="no row has x = 1 where g = 1"):
            dw.estimate(diagram, table, "x", "y")
    else:
        assert any("no row has x = 1 where g = 1" in note for note in dw.estimate(diagram, table, "x", "y").notes)
