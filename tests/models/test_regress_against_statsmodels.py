"""Coefficients, standard errors and marginal effects, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import dagwright as dw

REFERENCE_MODELS = {"linear": smf.ols, "logit": smf.logit, "probit": smf.probit, "poisson": smf.poisson}
parametrize_family = pytest.mark.parametrize("family", REFERENCE_MODELS)


def simulate_data(family, n=900, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "a": rng.normal(size=n),
            "b": rng.gamma(2, size=n) + 50,
            "x": rng.integers(0, 2, n),
            "kind": rng.choice(list("pqr"), n),
            "court": rng.integers(0, 12, n),
            "year": rng.integers(0, 8, n),
            "judge": rng.integers(0, 40, n),
        }
    )
    index = 0.4 * data.a - 0.2 * (data.b - 52) + 0.5 * data.x + 0.05 * data.court - 0.4
    if family == "poisson":
        return data.assign(y=rng.poisson(np.exp(index)))
    latent = index + rng.normal(size=n) * (1 + 0.3 * data.x)
    return data.assign(y=latent if family == "linear" else (latent > 0).astype(int))


def fit_reference(family, formula, data, errors):
    """Fit with statsmodels, and return it with the factor that gives Stata's variance."""
    n, model = len(data), REFERENCE_MODELS[family](formula, data)
    options = {} if family == "linear" else {"disp": 0, "method": "newton", "tol": 1e-12}
    if errors == "model":
        return model.fit(**options), 1
    if errors == "robust":
        model_df = model.exog.shape[1] if family == "linear" else 1
        return model.fit(cov_type="HC0", **options), n / (n - model_df)
    settings = {"groups": data.judge, "use_correction": False}
    factor = 40 / 39 * ((n - 1) / (n - model.exog.shape[1]) if family == "linear" else 1)
    return model.fit(cov_type="cluster", cov_kwds=settings, **options), factor


def fit_regression(family, formula, data, errors):
    options = {"cluster": "judge"} if errors == "cluster" else {"errors": errors}
    return dw.regress(data, formula, family=family, **options)


@parametrize_family
@pytest.mark.parametrize("errors", ["model", "robust", "cluster"])
def test_coefficients_and_standard_errors_match_statsmodels(family, errors):
    data, formula = simulate_data(family), "y ~ a * x + b + I(a**2) + kind + C(court) + C(year)"
    actual = fit_regression(family, formula, data, errors).coefficients
    reference, factor = fit_reference(family, formula, data, errors)
    pairs = sorted(zip(reference.params, reference.bse * factor**0.5, strict=True))
    assert np.array(sorted((c.estimate, c.se) for c in actual.values())) == approx(np.array(pairs), rel=1e-6)


@parametrize_family
def test_absorbed_effects_equal_dummies(family):
    data = simulate_data(family)
    absorbed = dw.regress(data, "y ~ a + x | court + year", family=family).coefficients
    dummies = dw.regress(data, "y ~ a + x + C(court) + C(year)", family=family).coefficients
    assert list(absorbed) == ["a", "x"]
    assert absorbed["x"].interval == approx(dummies["x"].interval)


@pytest.mark.parametrize("family", ["logit", "probit", "poisson"])
@pytest.mark.parametrize(("at", "statsmodels_at"), [("average", "overall"), ("means", "mean")])
def test_marginal_effects_match_statsmodels(family, at, statsmodels_at):
    data, formula = simulate_data(family), "y ~ a + b + x"
    actual = fit_regression(family, formula, data, "model").marginal_effects(at=at)
    reference = fit_reference(family, formula, data, "model")[0].get_margeff(at=statsmodels_at, dummy=True)
    assert [actual[name].estimate for name in "abx"] == approx(reference.margeff, rel=1e-6)
    assert [actual[name].se for name in "abx"] == approx(reference.margeff_se, rel=1e-5)


@parametrize_family
def test_large_sample_fit_matches_statsmodels(family):
    data, formula = simulate_data(family, 80_000), "y ~ a + b + x + C(court)"
    actual = fit_regression(family, formula, data, "robust").coefficients["x"]
    reference, factor = fit_reference(family, formula, data, "robust")
    expected = reference.params["x"], reference.bse["x"] * factor**0.5
    assert (actual.estimate, actual.se) == approx(expected, rel=1e-7)


@parametrize_family
@pytest.mark.parametrize("cluster", [None, "judge"])
def test_counts_equal_repeated_rows(family, cluster):
    data = simulate_data(family, 300).assign(n=np.random.default_rng(1).integers(1, 4, 300))
    options = {"formula": "y ~ a + x + kind", "family": family, "cluster": cluster}
    counted = dw.regress(data, counts="n", **options)
    repeated = dw.regress(data.loc[data.index.repeat(data.n)], **options)
    assert counted.n == repeated.n
    assert counted.marginal_effects()["x"].interval == approx(repeated.marginal_effects()["x"].interval)


def test_separated_levels_are_dropped_as_in_stata():
    data = simulate_data("logit")
    data.loc[data.court == 3, "y"] = 1
    actual = dw.regress(data, "y ~ a + x | court", errors="model")
    reference, _ = fit_reference("logit", "y ~ a + x + C(court)", data[data.court != 3], "model")
    assert actual.n == reference.nobs
    assert actual.coefficients["x"].se == approx(reference.bse["x"])
    assert "court = 3" in " ".join(actual.notes)


def test_thousands_of_levels_match_the_within_estimator():
    rng = np.random.default_rng(2)
    unit = np.repeat(np.arange(3_000), 4)
    x = rng.normal(size=len(unit)) + unit % 7
    data = pd.DataFrame({"unit": unit, "x": x, "y": 2 * x + unit % 5 + rng.normal(size=len(x))})
    within = data[["x", "y"]] - data.groupby("unit").transform("mean")
    slope = dw.regress(data, "y ~ x | unit").coefficients["x"].estimate
    assert slope == approx(within.x @ within.y / (within.x @ within.x))


def test_stata_command_sets_family_and_errors():
    data = simulate_data("probit")
    stata = dw.regress(data, "probit y a x i.year, vce(cluster judge)")
    expected = dw.regress(data, "y ~ a + x + C(year)", "probit", cluster="judge")
    assert (stata.family, stata.clusters) == ("probit", 40)
    assert stata.coefficients["x"].se == approx(expected.coefficients["x"].se)
