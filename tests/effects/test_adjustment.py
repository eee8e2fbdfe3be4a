"""Estimates by adjustment, against published results, plain NumPy and simulated truth."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import dagwright as dw
from benchmarks.coverage import adjustment as generators
from benchmarks.coverage.adjustment import CONFOUNDED

TEXTBOOK_TERMS = (
    "sex + race + age + I(age**2) + C(education) + smokeintensity + I(smokeintensity**2) "
    "+ smokeyrs + I(smokeyrs**2) + C(exercise) + C(active) + wt71 + I(wt71**2)"
)


def simulate_table(simulate, *size, seed=0):
    return pd.DataFrame(simulate(np.random.default_rng(seed), *size))


@pytest.mark.usefixtures("examples")
def test_kidney_stones_reverse_the_crude_association():
    diagram = dw.read_diagram("kidney-stones.dag")
    result = dw.estimate(diagram, "kidney-stones.csv", counts="patients", contrast=("PN", "open"))
    assert (result.unadjusted, result.estimate) == approx((-0.0457, 0.0537), abs=5e-5)
    assert (result.method, result.n, result.controls) == ("stratify", 700, ("size",))
    assert result.notes[0].endswith("opposite direction, but the reversal is within sampling error.")
    larger = pd.read_csv("kidney-stones.csv").assign(patients=lambda table: 10 * table.patients)
    assert "Simpson" in repr(dw.estimate(diagram, larger, counts="patients", contrast=("PN", "open")))


@pytest.mark.usefixtures("examples")
def test_nhefs_matches_hernan_and_robins():
    query = dw.read_diagram("nhefs.dag"), "nhefs.csv"
    model = f"wt82_71 ~ qsmk + qsmk:smokeintensity + {TEXTBOOK_TERMS}"
    standardised = dw.estimate(*query, method="regression", outcome_model=model)
    weighted = dw.estimate(*query, method="ipw", exposure_model=f"qsmk ~ {TEXTBOOK_TERMS}")
    assert (standardised.estimate, weighted.estimate) == approx((3.517, 3.441), abs=5e-4)
    assert (standardised.se, weighted.se) == approx((0.4776, 0.4871), rel=0.03)


def compute_reference_aipw(data):
    propensity = smf.logit("x ~ a + b", data).fit(disp=0).predict()
    model = smf.logit("y ~ x + a + b", data).fit(disp=0)
    means = [model.predict(data.assign(x=x)) for x in (0, 1)]
    weights = (1 - data.x) / (1 - propensity), data.x / propensity
    return [np.mean(m + w * (data.y - m)) for m, w in zip(means, weights, strict=True)]


def test_aipw_matches_its_textbook_formula_on_every_scale():
    data = simulate_table(generators.simulate_binary_outcome)
    low, high = compute_reference_aipw(data)
    odds = high / (1 - high) * (1 - low) / low
    for scale, expected in {"difference": high - low, "ratio": high / low, "odds-ratio": odds}.items():
        result = dw.estimate(CONFOUNDED, data, flexible=False, scale=scale)
        assert result.estimate == approx(expected)
        assert [mean.estimate for mean in result.means] == approx([low, high])


@pytest.mark.parametrize(
    "options",
    [
        {"method": "aipw"},
        {"method": "ipw", "target": "treated"},
        {"method": "regression", "family": "probit", "scale": "ratio"},
        {"method": "aipw", "target": "overlap"},
    ],
    ids=str,
)
def test_sandwich_equals_the_infinitesimal_jackknife(options):
    """Perturbing an observation's count gives its influence by finite differences, through every fitted model."""
    data, base_count = simulate_table(generators.simulate_binary_outcome, 60), 10**7

    def estimate_with_counts(counts):
        return dw.estimate(CONFOUNDED, data.assign(n=counts), counts="n", flexible=False, **options)

    result = estimate_with_counts(base_count)
    perturbed = [estimate_with_counts(base_count + 1_000 * row).estimate for row in np.eye(60, dtype=int)]
    influences = (np.array(perturbed) - result.estimate) / 1_000
    assert result.se == approx(np.sqrt(base_count * influences @ influences), rel=1e-3)


@pytest.mark.parametrize("scenario", list(generators.generate_scenarios()), ids=lambda s: s.estimator)
def test_intervals_cover_the_simulated_truth(scenario):
    """A smoke test; benchmarks/coverage measures the rates."""
    estimates = [scenario.run_replicate(np.random.default_rng(seed)) for seed in range(30)]
    z_scores = np.array([(estimate.estimate - scenario.true_effect) / estimate.se for estimate in estimates])
    assert abs(z_scores.mean()) < 0.75
    assert 0.55 < z_scores.std() < 1.5


def test_selection_counts_clusters_and_not_rows():
    data = simulate_table(generators.simulate_cluster_exposure, 30, 200)
    result = dw.estimate(CONFOUNDED, data, cluster="group")
    assert "selected:" not in result.models["x"]
    assert result.se < 0.5


def test_nonlinear_confounder_is_adjusted_for_in_a_large_sample():
    a, b, u, v = np.random.default_rng(0).normal(size=(4, 30_000))
    x = np.sin(2 * a) + u
    result = dw.estimate(CONFOUNDED, {"a": a, "b": b, "x": x, "y": x + 2 * np.sin(2 * a) + v})
    assert result.estimate == approx(1, abs=0.02)


def test_default_model_removes_the_bias_of_main_effects_only():
    data = simulate_table(generators.simulate_interacting_confounders, 20_000)
    assert dw.estimate(CONFOUNDED, data).estimate == approx(1, abs=0.05)
    assert dw.estimate(CONFOUNDED, data, flexible=False).estimate > 1.5


@pytest.mark.parametrize(
    "simulate",
    [
        generators.simulate_nonlinear_confounding,
        generators.simulate_categorical_exposure,
        generators.simulate_continuous_exposure,
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_estimate_is_invariant_to_order_names_and_units(simulate, seed):
    data = simulate_table(simulate, 500, seed=seed)
    result = dw.estimate(CONFOUNDED, data)
    expected = approx(result.interval, abs=result.se / 10)
    renamed = dw.parse_diagram('dag { "z é" -> {y x} x -> y b -> {x y} }')
    changed = data.sample(frac=1, random_state=seed).iloc[:, ::-1].rename(columns={"a": "z é"})
    assert dw.estimate(renamed, changed, "x", "y").interval == expected
    rescaled = data.assign(a=1e6 + 1e3 * data.a, b=-1e-4 * data.b)
    assert dw.estimate(CONFOUNDED, rescaled).interval == expected


def test_all_table_types_give_the_same_estimate(tmp_path):
    data = simulate_table(generators.simulate_nonlinear_confounding, 300)
    data.to_csv(tmp_path / "study.csv", index=False)
    data.to_parquet(tmp_path / "study.parquet")
    frame = pl.from_pandas(data)
    expected = approx(dw.estimate(CONFOUNDED, data).interval)
    for source in (frame, frame.to_arrow(), tmp_path / "study.csv", tmp_path / "study.parquet"):
        assert dw.estimate(CONFOUNDED, source).interval == expected


@pytest.mark.parametrize("method", ["regression", "ipw", "aipw"])
def test_counts_equal_repeated_rows(method):
    data = simulate_table(generators.simulate_nonlinear_confounding, 200).assign(
        n=np.random.default_rng(1).integers(1, 4, 200)
    )
    counted = dw.estimate(CONFOUNDED, data, method=method, counts="n")
    repeated = dw.estimate(CONFOUNDED, data.loc[data.index.repeat(data.n)], method=method)
    assert counted.interval == approx(repeated.interval)


def test_estimate_is_invariant_to_the_scale_of_sampling_weights():
    data = simulate_table(generators.simulate_weighted_sample)
    small, large = (dw.estimate(CONFOUNDED, data.assign(w=data.w * scale), weights="w") for scale in (1e-4, 1e5))
    assert small.interval == approx(large.interval)
