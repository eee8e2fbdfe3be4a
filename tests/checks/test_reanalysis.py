import runpy

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import ndtr

import dagwright as dw
from dagwright.examples import EXAMPLES_DIRECTORY
from tests.tables.samples import force_streaming

VOTING = EXAMPLES_DIRECTORY / "voting-rights"
DIAGRAM = dw.parse_diagram("c -> {x y} x -> m -> y x -> y")


def simulate_data(n, seed=0):
    c, *noise = np.random.default_rng(seed).standard_normal((4, n))
    x = (c + noise[0] > 0) * 1
    m = x + noise[1]
    return pd.DataFrame({"c": c, "x": x, "m": m, "y": (c + (x + m) / 2 - 0.5 + noise[2] > 0) * 1})


def collect_estimates(result):
    estimates = (estimate for c in result.variables.values() for estimate in (c.original, c.total, c.difference))
    return [value for estimate in estimates if estimate for value in (estimate.estimate, estimate.se)]


@pytest.mark.parametrize(("at", "statsmodels_at"), [("average", "overall"), ("means", "mean")])
def test_each_column_matches_statsmodels(at, statsmodels_at):
    data = simulate_data(400)
    result = dw.reanalyze(DIAGRAM, data, "probit y x", at=at)
    assert [fit.formula for fit in result.fits[1:]] == ["probit y x c", "probit y x c m"]
    assert [fit.effects["x"].verdict for fit in result.fits] == ["biased", "total", "direct"]
    for fit, formula in zip(result.fits, ("y ~ x", "y ~ x + c", "y ~ x + c + m"), strict=True):
        expected = smf.probit(formula, data).fit(disp=0).get_margeff(statsmodels_at, dummy=True)
        cell = fit.effects["x"]
        assert (cell.estimate, cell.se) == pytest.approx((expected.margeff[0], expected.margeff_se[0]))
    assert collect_estimates(result) == collect_estimates(dw.reanalyze(DIAGRAM, data, "probit y x"))


def test_fitted_model_is_refitted_with_its_variance_options():
    data = simulate_data(300).assign(g=np.arange(300) % 30)
    fit = smf.ols("y ~ x", data).fit(cov_type="cluster", cov_kwds={"groups": data.g})
    original = dw.reanalyze(DIAGRAM, data, fit).variables["x"].original
    assert (original.estimate, original.se) == pytest.approx((fit.params["x"], fit.bse["x"]))


def test_corrected_effects_recover_the_truth_and_the_originals_do_not():
    simulation = runpy.run_path(str(VOTING / "voting-rights-simulation.py"))
    model, votes = simulation["model"], simulation["model"].sample(120_000, seed=1)
    variables = ["democrat", "black", "clerk", "state_court"]
    result = dw.reanalyze(simulation["diagram"], votes, VOTING / "voting-rights-models.txt", variables=variables)
    for table, name in (("1 (2)", "democrat"), ("2 (4)", "state_court"), ("2 (1)", "black"), ("2 (3)", "clerk")):
        correction, truth = result[f"Table {table}"].variables[name], model.effect(name).value
        assert abs(correction.total.estimate - truth) < 3 * correction.total.se
        if not correction.holding:
            assert abs(correction.original.estimate - truth) > 10 * correction.original.se


def test_direct_and_total_effects_match_the_simulated_truth():
    data = simulate_data(100_000)
    correction = dw.reanalyze(DIAGRAM, data, "probit y x m, robust").variables["x"]
    direct = np.mean(ndtr(data.c + data.m / 2) - ndtr(data.c + data.m / 2 - 0.5))
    assert correction.corrected is correction.direct
    assert correction.direct.estimate == pytest.approx(direct, abs=0.01)
    assert correction.total.estimate == pytest.approx(2 * ndtr(0.5 / 1.5) - 1, abs=0.01)
    assert correction.overestimate == pytest.approx(correction.original.estimate / direct - 1, 0.1)
    assert correction.overestimate > 1


@pytest.mark.parametrize("cluster", [None, "g"])
def test_confidence_interval_of_the_difference_has_nominal_coverage(cluster):
    def estimate_difference(n, seed):
        data = simulate_data(n, seed)
        data = data.assign(g=data.index).loc[data.index.repeat(2 if cluster else 1)]
        result = dw.reanalyze(DIAGRAM, data, "y ~ x", "probit", cluster=cluster)
        return result.variables["x"].difference

    truth = estimate_difference(200_000, 999).estimate
    estimates = [estimate_difference(400, seed) for seed in range(150)]
    assert 0.91 < np.mean([estimate.interval[0] < truth < estimate.interval[1] for estimate in estimates]) < 0.99
    empirical_se = np.std([estimate.estimate for estimate in estimates])
    assert np.mean([estimate.se for estimate in estimates]) == pytest.approx(empirical_se, rel=0.12)


def test_non_confounding_covariate_changes_only_the_effect_at_the_means():
    c, x, noise = np.random.default_rng(0).standard_normal((3, 50_000))
    data = {"c": c, "x": x, "m": noise[::-1], "y": 2 * c + x / 2 + noise > 0}
    result = dw.reanalyze(DIAGRAM, data, "y ~ x", "probit", at="means")
    assert result.fits[1].effects["x"].estimate > 2 * result.fits[0].effects["x"].estimate
    assert abs(result.variables["x"].overestimate) < 0.05


def test_all_fits_use_the_same_rows():
    data = simulate_data(300)
    incomplete = data.assign(c=data.c.mask(data.index < 50))
    result = dw.reanalyze(DIAGRAM, incomplete, "y ~ x")
    assert [fit.n for fit in result.fits] == [250] * 3
    assert collect_estimates(result) == pytest.approx(collect_estimates(dw.reanalyze(DIAGRAM, data[50:], "y ~ x")))


@pytest.mark.parametrize("cluster", [None, "g"])
def test_collapsing_rows_into_cells_preserves_estimates(cluster, monkeypatch):
    data = simulate_data(500).assign(g=np.arange(500) % 25)
    expected = collect_estimates(dw.reanalyze(DIAGRAM, data, "y ~ x", cluster=cluster))
    monkeypatch.setattr("dagwright.checks.reanalysis.fitting._MIN_ROWS_TO_COLLAPSE", 0)
    result = dw.reanalyze(DIAGRAM, data, "y ~ x", cluster=cluster)
    assert result.fits[0]._fit.rows.size <= 100
    assert collect_estimates(result) == pytest.approx(expected, rel=1e-8)


def test_valid_model_is_fitted_once():
    result = dw.reanalyze(DIAGRAM, simulate_data(200), "y ~ x + c + m", variables="m")
    assert (len(result.fits), result.variables["m"].difference) == (1, None)
    assert "no original estimate needs correcting" in str(result)


def test_unidentified_effect_has_no_corrected_estimate():
    result = dw.reanalyze(dw.parse_diagram("x -> y x <-> y"), simulate_data(200), "y ~ x")
    assert (result.variables["x"].corrected, result.variables["x"].overestimate) == (None, None)
    assert "cannot be corrected" in str(result)


def test_absorbed_variable_has_no_marginal_effect():
    diagram = dw.read_diagram(VOTING / "voting-rights-simple.dag")
    model = "decision ~ democrat + democrat:after_1994 + C(year)"
    assert list(dw.reanalyze(diagram, VOTING / "voting-rights.csv", model).variables) == ["democrat"]


def test_threshold_is_corrected_for_and_has_no_slope():
    result = dw.reanalyze(DIAGRAM, simulate_data(300), "y ~ x + I(c > 0)")
    assert list(result.variables) == ["x"]
    assert result.fits[1].formula == "y ~ x + I(c > 0) + c"
    with pytest.raises(dw.DataError, match="no slope"):
        dw.reanalyze(DIAGRAM, simulate_data(300), "y ~ I(c > 0)")


def test_linear_trend_for_a_categorical_node_raises():
    diagram = dw.parse_diagram('g [columns="C(g)"] g -> {x y} x -> y')
    data = simulate_data(200).assign(g=np.arange(200) % 4)
    with pytest.raises(dw.DiagramError, match="treats it as a number"):
        dw.reanalyze(diagram, data, "y ~ x + g")
    labelled = data.assign(g=data.g.map(dict(enumerate("abcd"))))
    assert dw.reanalyze(diagram, labelled, "y ~ x + g").variables["x"].verdict == "total"


def test_streams_and_dask_tables_match_in_memory_results(tmp_path, monkeypatch):
    data = simulate_data(900).assign(g=np.arange(900) % 40)
    data.to_parquet(tmp_path / "d.parquet", row_group_size=200)
    expected = collect_estimates(dw.reanalyze(DIAGRAM, data, "y ~ x + m", cluster="g"))
    force_streaming(monkeypatch)
    for source in (tmp_path / "d.parquet", dd.from_pandas(data, npartitions=3)):
        result = dw.reanalyze(DIAGRAM, source, "y ~ x + m", cluster="g")
        assert collect_estimates(result) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("edges", "options", "error", "message"),
    [
        ("u -> {x y}", {}, dw.DataError, r"mark it \[latent\]"),
        ("y -> s s [selected]", {"family": "logit"}, dw.NotIdentifiedError, "odds ratios"),
        ("y -> s s [selected]", {}, dw.NotIdentifiedError, "odds ratios"),
        ("", {"variables": "z"}, dw.DiagramError, "No model has"),
        ("", {"at": "median"}, dw.DagwrightError, "at must be"),
    ],
)
def test_invalid_queries_raise(edges, options, error, message):
    with pytest.raises(error, match=message):
        dw.reanalyze(dw.parse_diagram(f"x -> y {edges}"), simulate_data(100), "y ~ x", **options)
