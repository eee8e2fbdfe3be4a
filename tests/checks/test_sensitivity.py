import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from dagwright.cli.app import main
from dagwright.tables.dataset import InMemoryDataset
from tests.pitfall_tables import TRIANGLE, build_binary_table, build_continuous_table

FIXTURES = Path(__file__).parent / "fixtures"
ORACLES = json.loads((FIXTURES / "sensitivity.json").read_text())
DATA = pd.read_csv(FIXTURES / "sensitivity.csv")
THREE_CONFOUNDERS = dw.parse_diagram("dag { x [exposure] y [outcome] {a b c} -> {x y} x -> y }")
TWO_CONFOUNDERS = dw.parse_diagram("dag { x [exposure] y [outcome] {a b} -> {x y} x -> y }")
ADDITIVE = {"method": "regression", "outcome_model": "y ~ x + c"}


def flatten_text(result):
    return " ".join(str(result).split())


def test_linear_fit_agrees_with_sensemakr():
    effect = dw.estimate(THREE_CONFOUNDERS, DATA, method="regression", flexible=False)
    result, expected = dw.sensitivity(effect, "a"), ORACLES["sensemakr"]
    assert result.method == "linear"
    assert (result.robustness_value, result.partial_r2) == approx((expected["rv_q"], expected["r2yd_x"]))
    assert result.classical.robustness_value_limit == approx(expected["rv_qa"])
    assert [b.r2_exposure for b in result.bounds] == approx(expected["r2dz_x"])
    assert [b.r2_outcome for b in result.bounds] == approx(expected["r2yz_dx"])
    assert [b.estimate for b in result.bounds] == approx(expected["adjusted"])


@pytest.mark.parametrize("target", ["all", "treated"])
def test_default_estimate_agrees_with_doubleml(target):
    # With counts this large, the overfitting correction of the benchmark's gain vanishes.
    effect = dw.estimate(TWO_CONFOUNDERS, DATA.assign(k=10**8), target=target, counts="k")
    result = dw.sensitivity(effect, "a", multiples=1, strength=(0.05, 0.1))
    (stated, benchmarked), expected = result.bounds, ORACLES[target]
    assert (effect.method, result.method) == ("stratify", "general")
    assert result.robustness_value == approx(expected["rv"], rel=1e-4)
    assert stated.estimate == approx(expected["lower"])
    shared = expected["cf_d"] ** 2
    assert benchmarked.r2_outcome == approx(expected["cf_y"] * (1 + shared**0.5) ** 2 / (1 - shared))
    assert benchmarked.r2_exposure == approx(expected["cf_d"])


@pytest.mark.parametrize("is_continuous", [True, False])
def test_benchmark_bound_matches_the_bias_of_an_equally_strong_confounder(is_continuous):
    rng = np.random.default_rng(0)
    c, unmeasured = rng.choice([-1, 1], size=(2, 20_000))
    x = c + unmeasured + rng.logistic(size=len(c))
    x = x if is_continuous else x > 0
    data = {"c": c, "x": x, "y": x + c + unmeasured + rng.normal(size=len(c))}
    effect = dw.estimate(TRIANGLE, data)
    (bound,) = dw.sensitivity(effect, "c", multiples=1).bounds
    assert (effect.estimate - bound.estimate) / (effect.estimate - 1) == approx(1, abs=0.07)


def test_worst_case_risk_difference_is_clipped_to_its_range():
    effect = dw.estimate(TRIANGLE, DATA.assign(y=DATA["y"] > DATA["y"].median()))
    (bound,) = dw.sensitivity(effect, strength=(0.99, 0.99)).bounds
    assert abs(bound.estimate) == 1


def test_omitted_variable_bias_of_a_linear_fit_equals_the_bound():
    import statsmodels.formula.api as smf

    def compute_partial_r2(formula):
        fit = smf.ols(formula, DATA).fit()
        return fit.tvalues["a"] ** 2 / (fit.tvalues["a"] ** 2 + fit.df_resid)

    short = dw.estimate(TRIANGLE, DATA, **ADDITIVE)
    strength = compute_partial_r2("x ~ a + c"), compute_partial_r2("y ~ x + a + c")
    (bound,) = dw.sensitivity(short, strength=strength).bounds
    assert bound.estimate == approx(smf.ols("y ~ x + a + c", DATA).fit().params["x"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": "ratio"},
        {"scale": "odds-ratio", "target": "treated"},
        {"target": "overlap"},
        {"method": "ipw", "target": "untreated"},
        {"method": "regression", "family": "probit"},
        {"method": "matching"},
    ],
    ids=str,
)
def test_bound_covers_omitted_variable_bias_and_is_tight(options):
    rng = np.random.default_rng(0)
    c, a = rng.uniform(-1, 1, size=(2, 12_000))
    x = rng.random(len(c)) < 1 / (1 + np.exp(-0.5 * c - a))
    data = {"c": c, "a": a, "x": x, "y": rng.random(len(c)) < 0.4 + 0.1 * (x + c**2) + 0.25 * a}
    full_diagram = dw.parse_diagram("dag { x [exposure] y [outcome] {a c} -> {x y} x -> y }")
    long, short = (dw.estimate(diagram, data, **options) for diagram in (full_diagram, TRIANGLE))
    (gain,) = dw.sensitivity(long, "a", multiples=1).bounds
    # Here `a` itself is omitted, so undo the correction for collider-induced correlation with the benchmark.
    outcome = gain.r2_outcome * (1 - gain.r2_exposure) / (1 + gain.r2_exposure)
    strength = [r2 / (1 + r2) for r2 in (gain.r2_exposure, outcome)]
    (bound,) = dw.sensitivity(short, strength=strength).bounds
    bias = short.estimate - long.estimate
    assert bias > 3 * long.se
    assert 0.95 < (short.estimate - bound.estimate) / bias < 1.6


@pytest.mark.parametrize("scale", ["difference", "ratio", "odds-ratio"])
def test_robustness_values_move_the_estimate_and_limit_to_the_null(scale):
    effect, null = dw.estimate(TRIANGLE, build_binary_table(), scale=scale), float(scale != "difference")
    result = dw.sensitivity(effect)
    at_null, at_limit = (
        dw.sensitivity(effect, strength=(r2, r2)).bounds[0]
        for r2 in (result.robustness_value, result.robustness_value_limit)
    )
    assert (at_null.estimate, at_limit.interval[0]) == approx((null, null), abs=1e-3)
    contour = result.contour(points=3, up_to=result.robustness_value)
    assert contour.estimates[0] == approx([effect.estimate] * 3)
    assert contour.limits[0][0] == approx(effect.interval[0])
    assert contour.estimates[2][2] == approx(contour.null, abs=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_infeasible_multiples_are_omitted_with_a_note(sign):
    data = build_continuous_table().assign(y=lambda table: sign * table.y)
    result = dw.sensitivity(dw.estimate(TRIANGLE, data, **ADDITIVE), "c", multiples=[1, 15, 20])
    assert result.robustness_value == approx(0.70284, abs=1e-5)
    assert [bound.multiple for bound in result.bounds] == [1]
    assert sign * result.bounds[0].estimate < 3.2
    assert "No confounder can be 15 or 20 times as strong as c: at 15 times" in flatten_text(result)


def test_clustered_fit_reports_the_classical_se_and_keeps_its_interval():
    effect = dw.estimate(TRIANGLE, build_continuous_table().assign(g=list("pqrs") * 3), cluster="g", **ADDITIVE)
    result = dw.sensitivity(effect, strength=(0, 0))
    assert result.classical.se == approx(0.82731, abs=1e-5)
    assert "use the classical standard error (0.8273" in flatten_text(result)
    assert result.bounds[0].interval == approx(effect.interval)


@pytest.mark.parametrize("options", [{}, {"method": "regression"}, {"contrast": (0, 1)}], ids=str)
def test_results_are_invariant_to_counts_and_row_order(options):
    data = DATA.assign(k=1 + DATA.index % 3, x=DATA.x + DATA.c * ("contrast" in options))
    repeated = data.loc[data.index.repeat(data.k)].sample(frac=1, random_state=0)
    first, second = (
        dw.sensitivity(dw.estimate(THREE_CONFOUNDERS, table, counts=counts, **options), ["b", "c"])
        for table, counts in ((data, "k"), (repeated, None))
    )
    assert first.robustness_value == approx(second.robustness_value)
    assert [b.estimate for b in first.bounds] == approx([b.estimate for b in second.bounds])


def test_sampling_weights_give_the_same_bounds_as_counts():
    data = DATA.assign(k=1 + DATA.index % 3)
    first, second = (
        dw.sensitivity(dw.estimate(THREE_CONFOUNDERS, data, flexible=False, **{name: "k"}), strength=(0.1, 0.2))
        for name in ("counts", "weights")
    )
    assert [b.estimate for b in first.bounds] == approx([b.estimate for b in second.bounds])


@pytest.mark.parametrize("method", ["aipw", "regression"])
def test_noise_benchmark_with_many_terms_is_weak(method):
    diagram = dw.parse_diagram('dag { x [exposure] y [outcome] u [columns="u0, u1, u2"] {a u} -> {x y} x -> y }')

    def compute_strengths(seed):
        rng = np.random.default_rng(seed)
        a, *noise = rng.gamma(4, size=(4, 1_500)) / 2 - 2
        x = rng.logistic(size=len(a)) < 0.3 * a - 1
        data = {"a": a, "x": x, "y": x + a + rng.normal(size=len(a))}
        effect = dw.estimate(diagram, data | dict(zip(("u0", "u1", "u2"), noise, strict=True)), method=method)
        (bound,) = dw.sensitivity(effect, "u", multiples=1).bounds
        return bound.r2_exposure, bound.r2_outcome

    assert np.mean([compute_strengths(seed) for seed in range(8)], axis=0).max() < 0.012  # 0.025 raw


def test_slope_sensitivity_is_invariant_to_exposure_units():
    data = DATA.assign(x=DATA.x + np.random.default_rng(0).normal(size=len(DATA)))
    effects = [dw.estimate(THREE_CONFOUNDERS, data.assign(x=data.x * unit)) for unit in (1, 1000)]
    first, second = map(dw.sensitivity, effects)
    assert first.robustness_value == approx(second.robustness_value)
    assert first.e_value.estimate == approx(second.e_value.estimate)
    assert "judging by the standard error alone" in flatten_text(effects[0])


def test_three_exposure_levels_are_benchmarked_on_the_first_contrast():
    diagram = dw.parse_diagram("dag { b [exposure] y [outcome] {a c} -> {b y} b -> y }")
    result = dw.sensitivity(dw.estimate(diagram, DATA), "c")
    assert (result.reference, result.level) == ("p", "q")
    assert result.bounds[0].r2_outcome > 0.05 > result.bounds[0].r2_exposure
    assert "first contrast" in flatten_text(result)


def test_case_control_odds_ratio_has_only_an_e_value():
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] s [selected] c -> {x y} x -> y -> s }")
    effect = dw.estimate(diagram, build_binary_table(), scale="odds-ratio")
    result = dw.sensitivity(effect)
    assert (result.method, result.robustness_value) == ("e-value", None)
    assert result.e_value.risk_ratio == approx(effect.estimate)
    assert dw.sensitivity(effect, rare=False).e_value.risk_ratio == approx(effect.estimate**0.5)
    with pytest.raises(dw.NotSupportedError, match="use the E-value"):
        dw.sensitivity(effect, "c")


def test_censoring_weights_recover_the_full_sample_robustness_value():
    rng = np.random.default_rng(0)
    c, noise, error = rng.normal(size=(3, 30_000))
    x = rng.logistic(size=len(c)) < 0.5 * c
    observed = rng.logistic(size=len(c)) < 1.5 - 0.8 * (x + noise)
    full = {"c": c, "x": x, "m": x + noise, "y": c + x + noise + error}
    diagram = dw.parse_diagram("dag { x [exposure] y [outcome] s [selected] c -> {x y} x -> m -> {y s} }")
    censored = full | {"s": observed, "y": np.where(observed, full["y"], np.nan)}
    first, second = (
        dw.sensitivity(dw.estimate(*query, flexible=False)) for query in ((TRIANGLE, full), (diagram, censored))
    )
    assert second.robustness_value == approx(first.robustness_value, rel=0.03)
    with pytest.raises(dw.NotIdentifiedError, match="cannot weight for censoring"):
        dw.estimate(diagram, censored, method="matching")


def test_effect_prints_its_e_value_without_reading_the_rows(monkeypatch):
    effect = dw.estimate(TRIANGLE, build_binary_table())
    monkeypatch.delattr(InMemoryDataset, "map_reduce")
    assert "an unmeasured confounder needs risk ratios of 4.10 with both x and y" in flatten_text(effect)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"benchmark": "cc"}, "one of the covariates"),
        ({"multiples": [5]}, "needs a benchmark"),
        ({"benchmark": "c", "multiples": [-1]}, "above 0"),
        ({"benchmark": "c", "multiples": []}, "above 0"),
        ({"strength": (1, 0.5)}, "under 1"),
        ({"strength": 0.5}, "two numbers"),
        ({"confounder_effect": 2}, "needs prevalence"),
        ({"limits": (0, 5)}, "contain every value"),
    ],
)
def test_invalid_input_raises_specific_errors(keywords, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.sensitivity(dw.estimate(TRIANGLE, build_continuous_table()), **keywords)


@pytest.mark.usefixtures("examples")
def test_command_reports_bounds_and_rejects_invalid_arguments(capsys):
    arguments = ["sensitivity", "nhefs.dag", "nhefs.csv", "--no-flexible", "--benchmark", "age,sex"]
    assert main([*arguments, "--multiples", "2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [bound["label"] for bound in result["bounds"]] == ["2 × age", "2 × sex"]
    assert main(["sensitivity", "nhefs.dag"]) == 2
    assert main([*arguments, "--ratio", "2"]) == 2
