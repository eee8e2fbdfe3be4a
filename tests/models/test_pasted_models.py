"""`teffects`, R's `poly` and pyfixest's fits, against independent computations."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy.special import expit

import dagwright as dw

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.normal(size=2_000), "z": rng.normal(size=2_000), "g": rng.integers(8, size=2_000)})
DATA["t"] = 1 * (rng.random(2_000) < expit(0.6 * DATA.x - 0.3 * DATA.z))
DATA["y"] = DATA.t * (1 + DATA.x) + DATA.x**2 + DATA.z + rng.normal(size=2_000)
DESIGN = np.column_stack([np.ones(2_000), DATA.x, DATA.z])
T, Y = DATA.t.to_numpy(), DATA.y.to_numpy()


def compute_ipwra_scores(parameters, is_att):
    score_coefficients, *arm_coefficients = parameters[:9].reshape(3, 3)
    score = expit(DESIGN @ score_coefficients)
    weights = np.array([(1 - T) / (1 - score), T / score]) * (score if is_att else 1)
    predictions = np.array(arm_coefficients) @ DESIGN.T
    residuals = [T - score, *(weights * (Y - predictions))]
    contrast = (predictions[1] - predictions[0] - parameters[9]) * (T if is_att else 1)
    return np.column_stack([*(DESIGN * values[:, None] for values in residuals), contrast])


@pytest.mark.parametrize("option", ["ate", "atet"])
def test_ipwra_solves_its_stacked_estimating_equations(option):
    parameters, is_att = np.zeros(10), option == "atet"
    for _ in range(8):
        scores = compute_ipwra_scores(parameters, is_att)
        shifted = [compute_ipwra_scores(parameters + step, is_att).sum(axis=0) for step in 1e-7 * np.eye(10)]
        inverse = np.linalg.inv((np.array(shifted) - scores.sum(axis=0)).T / 1e-7)
        parameters -= inverse @ scores.sum(axis=0)
    actual = dw.regress(DATA, f"teffects ipwra (y x z) (t x z), {option}").coefficients["t"]
    assert actual.estimate == approx(parameters[9], rel=1e-6)
    assert actual.se == approx(np.linalg.norm(scores @ inverse[9]), rel=0.02)


@pytest.mark.parametrize("command", ["psmatch (y) (t x z)", "nnmatch (y x z) (t)"])
def test_teffects_matching_equals_brute_force_matching_with_a_bias_correction(command):
    if command.startswith("psmatch"):
        points = (DESIGN @ smf.logit("t ~ x + z", DATA).fit(disp=0).params.to_numpy())[:, None]
    else:
        points = DESIGN[:, 1:] @ np.linalg.cholesky(np.linalg.inv(np.cov(DESIGN[:, 1:].T)))
    treated, controls = np.flatnonzero(T == 1), np.flatnonzero(T == 0)
    matches = controls[((points[treated, None] - points[controls]) ** 2).sum(axis=2).argmin(axis=1)]
    residuals = Y - smf.ols("y ~ x + z", DATA[T == 0]).fit().predict(DATA).to_numpy()
    actual = dw.regress(DATA, f"teffects {command}, atet").coefficients["t"]
    assert actual.estimate == approx((residuals[treated] - residuals[matches]).mean(), rel=1e-6)


def test_poly_in_an_r_call_is_orthogonal_over_all_rows():
    data = pd.DataFrame({"a": [1, 4, 2, 8, 5, 7, 3, 9, 6, 12, 10, 15], "x": [0, 1, 1, 0, 1, 0, 0, 1, 1, 0, 1, 0]})
    data["y"] = [2, 5, 3, 11, 4, 9, 6, 14, 5, 20, 13, 22]
    coefficients = dw.regress(data, "lm(y ~ x * poly(a, 2), d, subset = a > 1)").coefficients
    expected = {"x": -0.481058863446, "poly(a, 2)1": 19.277950589978, "x:poly(a, 2)2": 8.149069601324}  # From R.
    assert {name: coefficients[name].estimate for name in expected} == approx(expected)
    assert coefficients["poly(a, 2)2"].se == approx(3.288889372448)
    with pytest.raises(dw.DataError, match="distinct values"):
        dw.regress(data, "lm(y ~ poly(x, 2))")


def test_reanalysis_of_poly_has_the_marginal_effects_of_raw_powers():
    diagram = dw.parse_diagram("z -> {x y}; x -> y")
    orthogonal, raw = (dw.reanalyze(diagram, DATA, model) for model in ("lm(y ~ poly(x, 2))", "y ~ poly(x, 2)"))
    assert orthogonal.variables["x"].corrected.estimate == approx(raw.variables["x"].corrected.estimate)
    assert orthogonal.fits[1].formula == "lm(y ~ poly(x, 2) + z)"


def test_refit_must_reproduce_a_pyfixest_fit():
    reference = smf.ols("y ~ x + C(g)", DATA).fit()
    fit = SimpleNamespace(_fml="y~x | g", _method="feols", _is_clustered=False, _vcov_type_detail="iid", _N_rows=2_000)
    vars(fit).update(_weights_name=None, _weights_type="aweights", _drop_singletons=True, _drop_intercept=False)
    vars(fit).update(coef=lambda: reference.params[["x"]], se=lambda: reference.bse[["x"]])
    assert dw.regress(DATA, fit).coefficients["x"].estimate == approx(reference.params["x"])
    for other_data in (DATA.iloc[1:], DATA.assign(x=2 * DATA.x)):
        with pytest.raises(dw.DagwrightError, match="fit"):
            dw.regress(other_data, fit)


def test_labels_that_r_converts_to_factors_are_refused(tmp_path):
    data_path = tmp_path / "a.dta"
    DATA.to_stata(data_path, write_index=False, value_labels={"g": {code: f"level {code}" for code in range(8)}})
    calls = ["lm(y ~ x, d)", "lm(y ~ x + g, d)", "lm(y ~ x, subset(d, g > 0))"]
    (tmp_path / "a.R").write_text("\n".join(['d <- foreign::read.dta("a.dta")', *calls]), encoding="utf-8")
    unlabelled, *labelled = dw.read_models(tmp_path / "a.R")
    assert dw.regress(data_path, unlabelled).n == len(DATA)
    for model in labelled:
        with pytest.raises(dw.NotSupportedError, match="value labels of g"):
            dw.regress(data_path, model)
