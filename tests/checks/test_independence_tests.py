"""The three conditional independence tests, against other programs, permutations and simulations."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit
from statsmodels.multivariate.manova import MANOVA

import dagwright as dw
from dagwright.checks.falsification.chi_square import _compute_exact_moments
from dagwright.models.selection.default_design import ModelRequest

TESTS = ("flexible", "partial-correlation", "chi-square")


def run_test(data, test=None, **options):
    """Test x against y given every other column but those that the options name."""
    given = [name for name in data if name not in ("x", "y", *options.values())]
    common = f'common [columns="{", ".join(given)}"] common -> {{x y}}' if given else ""
    return dw.falsify(dw.parse_diagram(f"dag {{ x; y; {common} }}"), data, test, **options).tests[0]


def draw_bernoulli(rng, probabilities):
    return (rng.random(len(probabilities)) < probabilities).astype(int)


def simulate_nonlinearity(rng, a, b, e, f):
    return {"x": a * a + np.sin(2 * b) + e, "y": a * a + np.sin(2 * b) + f, "a": a, "b": b}


def simulate_interaction(rng, a, b, e, f):
    return {"x": 2 * a * b + e, "y": draw_bernoulli(rng, expit(2 * a * b)), "a": a, "b": b}


def simulate_threshold(rng, a, b, e, f):
    step = 4 * (a > rng.uniform(-1, 1))
    return {"x": step + e, "y": step + f, "a": a, "b": b}


def simulate_joint_threshold(rng, a, b, e, f):
    step = 3 * (a > 0.3) * (b > 0)
    return {"x": step + e, "y": draw_bernoulli(rng, expit(step - 1)), "a": a, "b": b}


def simulate_nominal_codes(rng, a, b, e, f):
    codes = rng.integers(40, size=len(a))
    return {"x": b[codes] + e, "y": b[codes] + f, "a": codes}


def simulate_heteroscedasticity(rng, a, b, e, f):
    return {"x": np.exp(a) * e, "y": np.exp(a) * f, "a": a}


def simulate_long_tails(rng, a, b, e, f):
    return {"x": np.exp(a + b + e), "y": np.exp(a + b + f), "a": np.exp(a), "b": b}


def simulate_rare_events(rng, a, b, e, f):
    return {"x": draw_bernoulli(rng, expit(2 * a - 5)), "y": draw_bernoulli(rng, expit(2 * a - 5)), "a": a}


def simulate_rare_levels(rng, a, b, e, f):
    levels = np.digitize(a + e, [0, 1, 2, 2.7, 3.2])
    return {"x": np.array(list("pqrstu"))[levels], "y": np.exp(a + f), "a": a}


def simulate_few_clusters(rng, a, b, e, f):
    group = np.arange(len(a)) % 30
    return {"x": (a + e)[group], "y": (a + b)[group] + f, "a": a[group], "cluster": group}


def simulate_biased_sampling(rng, a, b, e, f):
    probability = np.where(e * f > 0, 1, 0.4)
    sampled = draw_bernoulli(rng, probability) == 1
    return {"x": (a + e)[sampled], "y": (a + f)[sampled], "a": a[sampled], "weights": 1 / probability[sampled]}


def simulate_p_values(simulate, test=None, repetitions=60, n=700):
    p_values = []
    for seed in range(repetitions):
        rng = np.random.default_rng(seed)
        data = simulate(rng, *rng.normal(size=(4, n)))
        roles = {role: role for role in ("cluster", "weights") if role in data}
        p_values.append(run_test(data, test, **roles).p)
    return np.array(p_values)


@pytest.mark.parametrize(
    "simulate",
    [
        *(simulate_nonlinearity, simulate_interaction, simulate_heteroscedasticity, simulate_long_tails),
        *(simulate_threshold, simulate_joint_threshold, simulate_nominal_codes),
        *(simulate_rare_events, simulate_rare_levels, simulate_few_clusters, simulate_biased_sampling),
    ],
)
def test_default_test_controls_type_i_error(simulate):
    p_values = simulate_p_values(simulate)
    assert (p_values < 0.05).sum() <= 7
    assert 0.35 < p_values.mean() < 0.8


def test_partial_correlation_falsely_rejects_under_nonlinear_confounding():
    assert (simulate_p_values(simulate_nonlinearity, "partial-correlation", 5) < 1e-6).all()


@pytest.mark.parametrize("simulate", [simulate_few_clusters, simulate_biased_sampling])
@pytest.mark.parametrize("test", TESTS[1:])
def test_classical_tests_account_for_weights_and_clusters(simulate, test):
    def simulate_binary(rng, a, *others):
        data = simulate(rng, np.zeros_like(a), *others)
        return data | {name: data[name] > 0 for name in "xy"} | {"a": np.resize([0, 1], len(data["x"]))}

    def simulate_without_design(*arguments):
        return {name: values for name, values in simulate_binary(*arguments).items() if len(name) == 1}

    assert (simulate_p_values(simulate_binary, test, 40) < 0.05).sum() <= 5
    assert (simulate_p_values(simulate_without_design, test, 20) < 0.05).sum() >= 6


def test_slight_misspecification_is_not_rejected_in_large_samples():
    assert simulate_p_values(simulate_nonlinearity, repetitions=3, n=60_000).min() > 0.01


@pytest.mark.parametrize(
    ("shape", "term"),
    [("straight", lambda x, z: 0.4 * x), ("curved", lambda x, z: 0.3 * x * x), ("varying", lambda x, z: 0.4 * x * z)],
)
@pytest.mark.parametrize("names", ["xy", "yx"])
def test_default_test_detects_each_shape_of_dependence(shape, term, names):
    x, z, noise = np.random.default_rng(1).normal(size=(3, 700))
    result = run_test(dict(zip(names, (x, np.sin(z) + term(x, z) + noise), strict=True), z=z))
    assert result.p < 1e-6
    assert result.shape == shape
    assert 0.25 < result.effect < 0.5
    assert result.signed == (shape == "straight")


def test_outlier_does_not_mask_dependence():
    x, noise = np.random.default_rng(2).normal(size=(2, 700))
    y = 0.4 * x + noise
    y[0] = 5_000
    assert run_test({"x": x, "y": y}).p < 1e-6


@pytest.fixture
def mixed_data():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(60, 4)), columns=["x", "y", "a", "x2"])
    return data.assign(y=data.y + 0.3 * data.x + 1e6, b=rng.choice(list("pqr"), 60))


def test_partial_correlation_is_fishers_z_test(mixed_data):
    fit = smf.ols("y ~ x + a + b", mixed_data).fit()
    result = run_test(mixed_data.drop(columns="x2").assign(copy=mixed_data.a * 2), "partial-correlation")
    correlation = fit.tvalues["x"] / np.hypot(fit.tvalues["x"], 55**0.5)
    assert result.effect == pytest.approx(correlation)
    assert result.p == pytest.approx(2 * stats.norm.sf(abs(np.arctanh(correlation)) * 54**0.5))


def test_partial_correlation_of_several_columns_is_wilks_test(mixed_data):
    diagram = dw.parse_diagram('dag { a -> {u b}; u [columns="x, x2, y"] }')
    wilks = MANOVA.from_formula("x + x2 + I(y - 1e6) ~ a + b", mixed_data).mv_test()["b"]["stat"]
    result = dw.falsify(diagram, mixed_data, "partial-correlation").tests[0]
    assert result.p == pytest.approx(wilks.loc["Wilks' lambda", "Pr > F"])


def test_empty_strata_add_no_degrees_of_freedom():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.integers(2, size=(800, 4)), columns=list("xyab")).query("a + b < 2")
    tables = (pd.crosstab(stratum.x, stratum.y) for _, stratum in data.groupby(["a", "b"]))
    expected = sum(stats.chi2_contingency(table, correction=False).statistic for table in tables)
    result = run_test(data, "chi-square")
    assert (result.statistic, result.df) == pytest.approx((expected, 3))
    assert result.p == pytest.approx(stats.chi2.sf(expected, 3))


@pytest.mark.parametrize(("x", "y"), [("aab", "aba"), ("ab", "ab"), ("aabb", "abcc"), ("aaabbc", "aabbbb")])
def test_sparse_table_moments_match_the_permutation_distribution(x, y):
    tables = [stats.contingency.crosstab(list(x), permutation).count for permutation in permutations(y)]
    expected = stats.contingency.expected_freq(tables[0])
    statistics = [((table - expected) ** 2 / expected).sum() for table in tables]
    margins = (tables[0].sum(axis=axis)[None] * 1.0 for axis in (1, 0))
    assert _compute_exact_moments(*margins) == pytest.approx((np.mean(statistics), np.var(statistics)))


def test_chi_square_controls_type_i_error_in_sparse_strata():
    def simulate_sparse(rng, a, b, e, f):
        return {"x": a + e > 0, "y": a + f > 0, "a": np.round(40 * a)}

    assert (simulate_p_values(simulate_sparse, "chi-square", 100) < 0.05).sum() <= 9


@pytest.mark.parametrize("test", TESTS)
def test_type_i_error_is_nominal_with_five_levels_and_fifty_rows(test):
    def simulate_levels(rng, *_):
        return {name: rng.choice(list("abcde"), 50) for name in "xy"}

    assert 0.015 <= (simulate_p_values(simulate_levels, test, 300) < 0.05).mean() <= 0.08


@pytest.mark.parametrize("test", TESTS)
def test_zero_degrees_of_freedom_is_untestable(test):
    data = {"x": [0, 1] * 40, "y": [0, 1] * 40, "z": [f"z{row}" for row in range(80)]}
    result = dw.falsify(dw.parse_diagram("x <- z -> y"), data, test)
    (implication,) = result.tests
    assert (implication.p, implication.p_adjusted, implication.testable) == (None, None, False)
    assert "too few rows" in implication.reason
    assert (result.rejected, result.verdict) == (False, "cannot be tested")


@pytest.mark.parametrize("test", TESTS[:2])
def test_variable_determined_by_the_conditioning_set_is_untestable(test):
    a, b, y = np.random.default_rng(5).normal(size=(3, 300))
    assert "never both vary" in run_test({"x": a + 2 * b, "y": y, "a": a, "b": b}, test).reason
    assert run_test({"x": np.ones(300), "y": y}, test).reason == "x never varies"


def test_duplicates_within_many_clusters_leave_the_statistic_unchanged():
    x, noise = np.random.default_rng(6).normal(size=(2, 20_000))
    data = {"x": x, "y": 0.02 * x + noise, "group": np.arange(20_000)}
    tripled = run_test({name: np.tile(values, 3) for name, values in data.items()}, cluster="group")
    del data["group"]
    assert tripled.statistic == pytest.approx(run_test(data).statistic, rel=0.06)


def test_omitted_interactions_set_the_simplified_flag():
    columns = dict(zip("xyabcdef", np.random.default_rng(7).normal(size=(8, 900)), strict=True))
    assert not run_test(columns).simplified
    assert run_test({name: values[:100] for name, values in columns.items()}).simplified


def test_selection_uses_the_complete_rows_of_a_large_table():
    rng = np.random.default_rng(8)
    data = simulate_threshold(rng, *rng.normal(size=(4, 60_000)))
    data["x"][1_500:] = np.nan
    result = run_test(data)
    assert result.n == 1_500
    assert result.p == pytest.approx(run_test({name: values[:1_500] for name, values in data.items()}).p, abs=0.15)


def test_terms_are_selected_once_per_column_and_conditioning_set(monkeypatch):
    select_terms, conditioning_sets = ModelRequest.select_terms, []

    def record_selection(request, *arguments):
        conditioning_sets.append(request.controls)
        return select_terms(request, *arguments)

    monkeypatch.setattr(ModelRequest, "select_terms", record_selection)
    data = dict(zip("abcdez", np.random.default_rng(9).normal(size=(6, 200)), strict=True))
    diagram = dw.parse_diagram("z -> {a b c d}; e")
    dw.falsify(diagram, data | {"z": data["z"] > 0})
    assert conditioning_sets == []
    dw.falsify(diagram, data)
    assert conditioning_sets == [("z",)] * 4
