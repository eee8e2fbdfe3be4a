"""Every family and variance convention, against R, statsmodels and brute force."""

import csv
import pickle
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy.special import expit, logsumexp
from scipy.stats import nbinom, norm
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import dagwright as dw
from tests.models.panel import simulate_panel

DATA = simulate_panel()
with (Path(__file__).parent / "fixtures" / "r_fits.csv").open() as file:
    R_FITS = {row["model"]: (float(row["estimate"]), float(row["se"])) for row in csv.DictReader(file)}
NEW_MODELS = [
    "nbreg count x t i.g, exposure(exposure)",
    "ologit rating x t i.g",
    "oprobit rating x t i.year",
    "mlogit rating x t",
    "tobit censored x t, ll(0) ul(3)",
    "cloglog event x t",
    "clogit event x t, group(unit)",
    "ivregress 2sls y t (x = z z2)",
]


def list_figures(estimates):
    return np.array([(estimate.estimate, estimate.se) for estimate in estimates.values()])


@pytest.mark.parametrize("model", R_FITS)
def test_coefficient_and_standard_error_match_r(model):
    actual = dw.regress(DATA, model).coefficients["x"]
    assert (actual.estimate, actual.se) == approx(R_FITS[model], rel=1e-4)


def test_multinomial_logit_matches_statsmodels():
    fit = dw.regress(DATA, "mlogit rating x t, baseoutcome(1)")
    expected = smf.mnlogit("rating ~ x + t", DATA).fit(disp=0)
    actual = {term: estimate for term, estimate in fit.coefficients.items() if term.startswith("x")}
    assert list(actual) == ["x (rating = 2)", "x (rating = 3)", "x (rating = 4)"]
    assert list_figures(actual) == approx(np.column_stack([expected.params.loc["x"], expected.bse.loc["x"]]))
    margins = expected.get_margeff()
    assert list_figures(fit.marginal_effects(variables="x")) == approx(
        np.column_stack([margins.margeff[0], margins.margeff_se[0]]), rel=1e-5
    )


def test_stata_base_outcome_is_the_most_frequent():
    base = DATA.rating.mode()[0]
    assert f"x (rating = {base})" not in dw.regress(DATA, "mlogit rating x").coefficients


def predict_ordered(parameters, x, t):
    cumulative = expit(parameters[2:, None] - (parameters[0] * x + parameters[1] * t))
    return np.diff(cumulative, axis=0, prepend=0, append=1)


def predict_tobit(parameters, x, t):
    predictor, sigma = parameters[0] * x + parameters[1] * t + parameters[2], parameters[3]
    return (predictor * norm.cdf(predictor / sigma) + sigma * norm.pdf(predictor / sigma))[None]


def predict_count(parameters, x, t):
    return np.exp(parameters[0] * x + parameters[1] * t + parameters[2])[None] * DATA.exposure.to_numpy()


def compute_log_likelihood(model, parameters):
    x, t, censored = DATA[["x", "t", "censored"]].to_numpy().T
    if model.startswith("ologit"):
        return np.log(predict_ordered(parameters, x, t)[DATA.rating - 1, DATA.index]).sum()
    if model.startswith("nbreg"):
        success = 1 / (1 + parameters[3] * predict_count(parameters, x, t))
        return nbinom.logpmf(DATA["count"], 1 / parameters[3], success[0]).sum()
    errors = norm(parameters[0] * x + parameters[1] * t + parameters[2], parameters[3])
    return np.where(censored > 0, errors.logpdf(censored), errors.logcdf(0)).sum()


@pytest.mark.parametrize(
    ("model", "predict"),
    [
        ("ologit rating x t", predict_ordered),
        ("tobit censored x t, ll(0)", predict_tobit),
        ("nbreg count x t, exposure(exposure)", predict_count),
    ],
)
def test_ancillary_parameters_and_marginal_effects_match_numerical_derivatives(model, predict):
    fit, (x, t) = dw.regress(DATA, model), DATA[["x", "t"]].to_numpy().T
    parameters, errors = list_figures({**fit.coefficients, **fit.ancillary}).T
    covariance = np.linalg.inv(-approx_hess(parameters, lambda point: compute_log_likelihood(model, point)))
    assert errors == approx(np.sqrt(covariance.diagonal()), rel=1e-4)

    def compute_effects(point):
        slopes = (predict(point, x + 1e-4, t) - predict(point, x - 1e-4, t)) / 2e-4
        return np.vstack([slopes, predict(point, x, 1) - predict(point, x, 0)]).mean(axis=1)

    jacobian = approx_fprime(parameters, compute_effects, 1e-4, centered=True)
    expected = np.column_stack([compute_effects(parameters), np.sqrt((jacobian @ covariance @ jacobian.T).diagonal())])
    assert list_figures(fit.marginal_effects()) == approx(expected, rel=1e-4)


def test_robust_conditional_logit_matches_enumeration():
    data = DATA[DATA.year < 2007].assign(w=lambda d: 1 + d.unit % 3)
    fit = dw.regress(data, "clogit event x t [pweight=w], group(unit)")
    groups = [group for _, group in data.groupby("unit") if group.event.nunique() == 2]

    def compute_set_likelihoods(parameters):
        terms = []
        for group in groups:
            predictor = group[["x", "t"]].to_numpy() @ parameters
            totals = [sum(subset) for subset in combinations(predictor, group.event.sum())]
            terms.append(group.w.iloc[0] * (predictor @ group.event - logsumexp(totals)))
        return np.array(terms)

    parameters, errors = list_figures(fit.coefficients).T
    scores = approx_fprime(parameters, compute_set_likelihoods, centered=True)
    influence = scores @ np.linalg.inv(approx_hess(parameters, lambda point: compute_set_likelihoods(point).sum()))
    assert scores.sum(axis=0) == approx(0, abs=1e-5)
    assert errors == approx(np.sqrt((influence**2).sum(axis=0) * len(groups) / (len(groups) - 1)), rel=1e-4)


@pytest.mark.parametrize("model", ["event ~ x | pair", "event ~ x + C(pair)", "logit event x i.pair, robust"])
def test_logit_with_a_dummy_for_each_pair_is_conditional(model):
    data = DATA.assign(pair=DATA.index // 2)
    fit, expected = dw.regress(data, model), dw.regress(data, "clogit event x, group(pair) robust")
    assert fit.family == "clogit"
    assert list_figures(fit.coefficients) == approx(list_figures(expected.coefficients))
    assert "conditional logit" in fit.notes[0]


def test_probit_with_a_dummy_for_each_pair_is_refused():
    with pytest.raises(dw.DataError, match="conditional logit"):
        dw.regress(DATA.assign(pair=DATA.index // 2), "event ~ x | pair", "probit")


@pytest.mark.parametrize("model", NEW_MODELS)
def test_counts_equal_repeated_rows(model):
    data = DATA.assign(copies=1 + DATA.index % 3)
    if model.startswith("clogit"):
        model = "clogit(event ~ x + t + strata(unit))"
    counted = dw.regress(data, model, errors="robust", counts="copies")
    repeated = dw.regress(data.loc[data.index.repeat(data.copies)], model, errors="robust")
    assert counted.n == repeated.n
    for at in ("average", "means"):
        assert list_figures(counted.marginal_effects(at)) == approx(list_figures(repeated.marginal_effects(at)))


@pytest.mark.parametrize("model", NEW_MODELS)
def test_fit_is_invariant_to_units_and_collinear_columns(model):
    data = DATA.assign(x=DATA.x * 1e6 + 1e9, constant=5.0)
    actual = pickle.loads(pickle.dumps(dw.regress(data, model.replace(" t", " t constant", 1))))
    expected = dw.regress(DATA, model).marginal_effects(variables="x")
    assert list_figures(actual.marginal_effects(variables="x")) * 1e6 == approx(list_figures(expected), rel=1e-5)
    assert "collinear" in " ".join(actual.notes)


@pytest.mark.parametrize("model", NEW_MODELS)
def test_large_table_gives_the_fit_of_its_distinct_rows(model):
    if model.startswith("clogit"):
        copies = pd.concat(DATA.assign(unit=DATA.unit + 100 * index) for index in range(160))
    else:
        copies = pd.concat([DATA] * 160)
    actual, expected = (list_figures(dw.regress(data, model).coefficients) for data in (copies, DATA))
    assert actual * [1, 160**0.5] == approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("model", "outcome", "bound"),
    [
        ("ologit rating x i.g", "rating", 4),
        ("tobit censored x i.g, ll(0)", "censored", 0),
        ("nbreg count x i.g", "count", 0),
    ],
)
def test_level_at_a_bound_of_the_outcome_is_dropped(model, outcome, bound):
    fit = dw.regress(DATA.assign(**{outcome: DATA[outcome].where(DATA.g != 3, bound)}), model)
    expected = dw.regress(DATA[DATA.g != 3], model)
    assert fit.n == expected.n
    assert list_figures(fit.coefficients) == approx(list_figures(expected.coefficients))
    assert list_figures(fit.marginal_effects()) == approx(list_figures(expected.marginal_effects()))


def test_multinomial_coefficient_of_an_empty_cell_is_not_listed():
    data = DATA[(DATA.g != 3) | (DATA.rating != 1)]
    terms = dw.regress(data, "mlogit rating x i.g, baseoutcome(1)").coefficients
    assert "g[2] (rating = 2)" in terms
    assert not [term for term in terms if term.startswith("g[3]")]


def test_negative_binomial_without_overdispersion_is_poisson():
    fit = dw.regress(DATA, "nbreg rating x")
    assert list_figures(fit.coefficients) == approx(list_figures(dw.regress(DATA, "poisson rating x").coefficients))
    assert "not overdispersed" in fit.notes[0]


def test_negative_binomial_converges_on_very_large_counts():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(15 + DATA.x) * rng.gamma(1e4, 1e-4, len(DATA)))
    fit = dw.regress(DATA.assign(count=counts), "nbreg count x")
    assert (fit.coefficients["x"].estimate, fit.ancillary["alpha"].estimate * 1e4) == approx((1, 1), rel=0.15)


def test_first_stage_f_matches_statsmodels():
    expected = smf.ols("x ~ z + z2 + c", DATA).fit(cov_type="HC1").f_test("z = 0, z2 = 0").fvalue
    assert f"{expected:,.1f} for x" in " ".join(dw.regress(DATA, "y ~ c | x ~ z + z2").notes)


def test_clustered_formula_makes_one_pass_for_its_variance(monkeypatch):
    from dagwright.models.inference import influence

    calls, original = [], influence.compute_cluster_terms
    monkeypatch.setattr(influence, "compute_cluster_terms", lambda *args: calls.append(1) or original(*args))
    assert dw.regress(DATA, "y ~ x", cluster="unit").clusters == 40
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("ivregress 2sls y (x x2 = z)", {}, "do not identify x and x2"),
        ("ivregress 2sls y c (x = copy)", {}, "do not identify x"),
        ("y ~ c | x ~ z", {"family": "poisson"}, "need a linear model"),
        ("ologit rating x", {"errors": "hc3"}, "hc3"),
        ("y ~ x", {"errors": "hc3", "cluster": "unit"}, "hc3"),
        ("regress y x, vce(bootstrap)", {}, "bootstrap"),
        ("censored ~ x", {"family": "tobit"}, "limits"),
        ("censored ~ x", {"limits": (0, None)}, "tobit"),
        ("censored ~ x", {"family": "tobit", "limits": 0}, "two numbers"),
        ("censored ~ x", {"family": "tobit", "limits": (9, None)}, "uncensored"),
        ("event ~ x", {"family": "clogit"}, "Matched sets"),
        ("clogit event x, group(unit) vce(cluster year)", {}, "within one cluster"),
        ("clogit event x [pweight=w], group(unit)", {}, "constant within"),
        ("clogit event y, group(unit)", {}, "perfectly"),
        ("ologit rating y", {}, "perfectly"),
        ("mlogit rating y", {}, "perfectly"),
        ("answer ~ x", {"family": "ologit"}, "no declared order"),
        ("rating ~ x + offset(c)", {"family": "mlogit"}, "offset"),
        ("mixed y x || unit:", {}, "Random effects"),
        ("event ~ x", {"show": "standardized"}, "Only a linear model"),
    ],
)
def test_model_that_cannot_be_fitted_is_refused_by_name(model, options, message):
    data = DATA.assign(copy=2 * DATA.c, answer=np.array(["low", "medium", "high", "top"])[DATA.rating - 1])
    with pytest.raises(dw.DagwrightError, match=message):
        dw.regress(data, model, **options)
