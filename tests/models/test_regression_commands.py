"""Commands, scripts and fitted models read the data as their own programs do."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import dagwright as dw
from dagwright.cli.app import main
from tests.models.panel import simulate_panel
from tests.tables.samples import force_streaming

DATA = simulate_panel()
INCOMPLETE = DATA.assign(m=DATA.c.where(DATA.index % 5 > 0), name=np.array(["a", "b", "c", None])[DATA.g - 1])


def list_estimates(fit):
    return [estimate.estimate for estimate in fit.coefficients.values()]


def fit_least_squares(outcome, *columns, intercept=True):
    frame = pd.DataFrame([outcome, *columns]).T.dropna().to_numpy(float)
    design = np.column_stack([frame[:, 1:], np.ones((len(frame), int(intercept)))])
    return approx(np.linalg.lstsq(design, frame[:, 0])[0].tolist())


def write_labelled_file(tmp_path, data, **labels):
    pyreadstat.write_dta(data, tmp_path / "study.dta", variable_value_labels=labels)
    return tmp_path / "study.dta"


def fit_script(tmp_path, data, text, suffix=".do"):
    (path := tmp_path / f"paper{suffix}").write_text(text)
    return dw.regress(data, path)


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("answer", lambda d: [d.answer]),
        ("i.answer", lambda d: [d.answer == 2]),
        ("c.g", lambda d: [d.g]),
        ("2.g", lambda d: [d.g == 2]),
        ("ib2.g", lambda d: [d.g == code for code in (1, 3, 4)]),
        ("ib(last).g", lambda d: [d.g == code for code in (1, 2, 3)]),
        ("ib(freq).g", lambda d: [d.g == code for code in range(1, 5) if code != d.g.mode()[0]]),
        ("answer#event", lambda d: [2 * d.answer + d.event == cell for cell in (3, 4, 5)]),
    ],
)
def test_stata_reads_codes_and_not_labels(tmp_path, terms, columns):
    data = DATA.assign(answer=2 - DATA.t)
    path = write_labelled_file(tmp_path, data, answer={1: "Yes", 2: "No"}, g={1: "0", 2: "1", 3: "2", 4: "NA"})
    assert list_estimates(dw.regress(path, f"regress y {terms}")) == fit_least_squares(data.y, *columns(data))


def test_labels_name_the_levels_and_a_rating_is_an_outcome(tmp_path):
    path = write_labelled_file(
        tmp_path, DATA, rating={1: "poor", 2: "fair", 3: "good", 4: "best"}, t={0: "old", 1: "new"}
    )
    expected = fit_least_squares(DATA.rating, DATA.t)
    assert list_estimates(fit := dw.regress(path, "regress rating i.t")) == expected
    assert list(fit.coefficients) == ["t[new]", "Intercept"]
    assert list_estimates(dw.regress(path, "rating ~ t", "linear")) == expected
    assert list_estimates(dw.regress(path, "rating ~ t", "ologit")) == approx(
        list_estimates(dw.regress(DATA, "ologit rating t"))
    )


def test_stata_logit_takes_every_nonzero_value_as_the_event():
    data = DATA.assign(any=DATA["count"] > 0, answer=DATA.event + 1)
    assert list_estimates(dw.regress(data, "logit count x")) == approx(list_estimates(dw.regress(data, "any ~ x")))
    with pytest.raises(dw.DataError, match="lowest value of answer is 1"):
        dw.regress(data, "logit answer x")
    assert dw.regress(data, "logit answer x", event=1).coefficients["x"].estimate < 0


def test_stata_omits_the_base_level_without_a_constant():
    levels = [DATA.g == code for code in range(1, 5)]
    for prefix, columns in (("i", levels[1:]), ("ibn", levels)):
        fit = dw.regress(DATA, f"regress y {prefix}.g, noconstant")
        assert list_estimates(fit) == fit_least_squares(DATA.y, *columns, intercept=False)


def test_unordered_categorical_keeps_its_base_level():
    data = DATA.assign(kind=pd.Categorical(np.array(["a", "b"])[DATA.t], ["b", "a"]))
    assert list_estimates(dw.regress(data, "y ~ C(kind)")) == fit_least_squares(DATA.y, DATA.t == 0)


def test_marginal_effects_of_listed_levels_are_against_the_others():
    fit = dw.regress(DATA, "regress y 1.g 4.g")
    assert list(fit.marginal_effects()) == ["g[1]", "g[4]"]
    assert [effect.estimate for effect in fit.marginal_effects().values()] == approx(list_estimates(fit)[:2])


@pytest.mark.parametrize(
    ("model", "select_rows"),
    [
        ("regress y x if m > 0", lambda d: ~(d.m <= 0)),
        ("regress y x if m > 0 & m < .", lambda d: d.m > 0),
        ("regress y x if m", lambda d: d.m != 0),
        ("regress y x if !missing(m) | t", lambda d: d.m.notna() | (d.t == 1)),
        ("regress y x if ln(c) > 0", lambda d: (d.c > 1) | (d.c <= 0)),
        ("regress y x if max(m, z) < 1", lambda d: d[["m", "z"]].max(axis=1) < 1),
        ('regress y x if name != "a"', lambda d: d.g != 1),
        ("lm(y ~ x, subset = m > 0)", lambda d: d.m > 0),
        ("lm(y ~ x, subset = m > 0 | t == 1)", lambda d: (d.m > 0) | (d.t == 1)),
        ("lm(y ~ x, subset = !(m > 0 & t == 1))", lambda d: (d.m <= 0) | (d.t == 0)),
        ('lm(y ~ x, subset = name != "a")', lambda d: d.g.isin([2, 3])),
    ],
)
def test_restriction_follows_the_missing_value_rule_of_its_language(model, select_rows):
    rows = INCOMPLETE[select_rows(INCOMPLETE)]
    assert list_estimates(dw.regress(INCOMPLETE, model)) == fit_least_squares(rows.y, rows.x)


def test_comparison_of_text_with_a_number_is_refused():
    with pytest.raises(dw.DataError, match="name compares text with a number"):
        dw.regress(INCOMPLETE, "regress y x if name == 1")


PANEL_SCRIPT = """
xtset unit year
drop if year == 2004
bysort name: egen centre = median(m)
egen spread = sd(m), by(unit)
gen high = m > 0
replace high = 2 if t == 1
regress y L.x F2.z D.c centre spread high if year > 2001
"""


@pytest.mark.parametrize("is_streamed", [False, True])
def test_script_steps_and_lags_match_pandas(tmp_path, monkeypatch, is_streamed):
    source = INCOMPLETE.sample(frac=1, random_state=0)
    if is_streamed:
        force_streaming(monkeypatch)
        source.to_csv(source := tmp_path / "study.csv", index=False)
    rows = INCOMPLETE[INCOMPLETE.year != 2004].reset_index(drop=True)

    def shift(name, periods):
        values = rows.set_index(["unit", "year"])[name].reindex(zip(rows.unit, rows.year - periods, strict=True))
        return values.reset_index(drop=True)

    expected = fit_least_squares(
        rows.y.where(rows.year > 2001),
        *(shift("x", 1), shift("z", -2), rows.c - shift("c", 1)),
        rows.groupby("name", dropna=False).m.transform("median"),
        rows.groupby("unit").m.transform("std"),
        (~(rows.m <= 0) * 1).where(rows.t == 0, 2),
    )
    assert list_estimates(fit_script(tmp_path, source, PANEL_SCRIPT)[0]) == expected


def test_xtreg_clusters_by_its_panel_and_keeps_singletons(tmp_path):
    fits = fit_script(tmp_path, DATA, "xtset firm\nxtreg y x, fe\nxtreg y x, fe robust")
    dummies = smf.ols("y ~ x + C(firm)", DATA)
    clustered = dummies.fit(cov_type="cluster", cov_kwds={"groups": DATA.firm})
    expected = [dummies.fit().bse["x"], clustered.bse["x"] * (clustered.df_resid / (len(DATA) - 2)) ** 0.5]
    assert [fit.coefficients["x"].se for fit in fits] == approx(expected)


def test_script_lists_the_models_that_it_cannot_fit(tmp_path):
    script = "use study\nreg y x\nqreg y x\nreg y absent\nuse other, clear\nreg y z"
    fits = fit_script(tmp_path, write_labelled_file(tmp_path, DATA), script)
    assert len(fits) == 1
    assert all(
        text in reason for text, reason in zip(("audited", "absent", "other"), fits.skipped.values(), strict=True)
    )


def test_commands_print_their_own_scale():
    logit, linear = smf.logit("event ~ x", DATA).fit(disp=0), dw.regress(DATA, "regress y x i.g, beta")
    fit = dw.regress(DATA, "logistic event x")
    assert fit.displayed["x"].interval == approx(np.exp(logit.conf_int().loc["x"]).tolist())
    assert fit.coefficients["x"].estimate == approx(logit.params["x"])
    assert "Odds ratios" in str(fit)
    assert "Rate ratios" in str(dw.regress(DATA, "poisson count x, irr"))
    for term, column in (("x", DATA.x), ("g[2]", DATA.g == 2)):
        assert linear.displayed[term].estimate == approx(
            linear.coefficients[term].estimate * column.std() / DATA.y.std()
        )
    expected = smf.probit("event ~ x + t", DATA).fit(disp=0).get_margeff("mean", dummy=True).margeff
    assert [effect.estimate for effect in dw.regress(DATA, "dprobit event x t").displayed.values()] == approx(expected)


def test_teffects_is_regression_adjustment_or_normalised_weighting():
    arms = [smf.ols("y ~ x + C(g)", DATA[DATA.event == arm]).fit().predict(DATA) for arm in (0, 1)]
    score = smf.logit("event ~ x + C(g)", DATA).fit(disp=0).predict()
    weights = [(1 - DATA.event) / (1 - score), DATA.event / score]
    augmented = [(mean + weight * (DATA.y - mean)).mean() for mean, weight in zip(arms, weights, strict=True)]
    expected = {
        "ra (y x i.g) (event)": (arms[1] - arms[0]).mean(),
        "ra (y x i.g) (event), atet": (arms[1] - arms[0])[DATA.event == 1].mean(),
        "ipw (y) (event x i.g)": np.average(DATA.y, weights=weights[1]) - np.average(DATA.y, weights=weights[0]),
        "aipw (y x i.g) (event x i.g)": augmented[1] - augmented[0],
    }
    actual = {model: list_estimates(dw.regress(DATA, f"teffects {model}"))[0] for model in expected}
    assert actual == approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "fit_model",
    [
        lambda: smf.ols("y ~ x * C(g) - 1", DATA).fit(cov_type="HC3"),
        lambda: smf.wls("y ~ x + C(g):z", DATA, weights=DATA.w).fit(cov_type="HC0"),
        lambda: smf.logit("event ~ x + C(year)", DATA[:90]).fit(
            disp=0, cov_type="cluster", cov_kwds={"groups": DATA.g[:90]}
        ),
        lambda: smf.poisson("count ~ x", DATA).fit(disp=0, cov_type="HC1"),
        lambda: smf.glm("count ~ x", DATA, family=sm.families.Poisson(), var_weights=DATA.w).fit(),
    ],
)
def test_fitted_model_is_reproduced(fit_model):
    fit = fit_model()
    actual = dw.regress(DATA[: int(fit.nobs)], fit).coefficients["x"]
    assert (actual.estimate, actual.se) == approx((fit.params["x"], fit.bse["x"]), rel=1e-5)


def test_fitted_model_with_another_spline_basis_is_accepted():
    fit = smf.ols("y ~ x + C(g) + cr(c, df=4) - 1", DATA).fit()
    assert dw.regress(DATA, fit).coefficients["x"].estimate == approx(fit.params["x"], abs=0.02 * fit.bse["x"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA[10:], "observations"),
        (DATA.assign(x=DATA.x + DATA.z), "coefficient of x"),
        (DATA.assign(y=2 * DATA.y - smf.ols("y ~ x", DATA).fit().predict()), "standard error of x"),
    ],
)
def test_refit_that_differs_from_its_fitted_model_is_refused(data, message):
    with pytest.raises(dw.NotSupportedError, match=message):
        dw.regress(data, smf.ols("y ~ x", DATA).fit())


@pytest.mark.parametrize("suffix", [".md", ".csv", ".tex", ".html", ".docx"])
def test_command_sets_models_side_by_side(tmp_path, capsys, suffix):
    DATA.to_csv(path := tmp_path / "study.csv", index=False)
    formulas = ["--formula", "y ~ x | unit", "--formula", "ologit rating x t"]
    assert (
        main(["regress", str(path), *formulas, "--cluster", "unit,year", "--json", "-o", f"{tmp_path}/table{suffix}"])
        == 0
    )
    models = json.loads(capsys.readouterr().out)["models"]
    expected = dw.regress(DATA, "y ~ x | unit", cluster=["unit", "year"]).coefficients["x"].se
    assert models["(1)"]["coefficients"]["x"]["se"] == approx(expected)
    assert suffix == ".docx" or "cut3" in (tmp_path / f"table{suffix}").read_text()


DIAGRAM = dw.parse_diagram("c -> {x outcome}; x -> outcome; z -> x; unit -> outcome; exposure")


@pytest.mark.parametrize(
    ("outcome", "model"),
    [
        ("rating", "ologit outcome x{}, vce(cluster unit)"),
        ("rating", "mlogit outcome x{}"),
        ("count", "nbreg outcome x{} if z < 1, exposure(exposure)"),
        ("censored", "tobit outcome x{} [pweight=w], ll(0)"),
        ("event", "clogit outcome x{}, group(unit)"),
        ("y", "reghdfe outcome x{}, absorb(unit##c.z) cluster(unit year)"),
    ],
)
def test_reanalysis_refits_the_repair_of_the_audit(outcome, model):
    data = DATA.assign(outcome=DATA[outcome])
    result = dw.reanalyze(DIAGRAM, data, model.format(""), variables="x")
    assert result.fits[1].formula == dw.audit(DIAGRAM, model.format("")).terms["x"].repair.formula
    for label, expected in dw.regress(data, model.format(" c")).marginal_effects(variables="x").items():
        correction = result.variables[label]
        assert (correction.corrected.estimate, correction.corrected.se) == approx((expected.estimate, expected.se))
        assert 0 < correction.difference.se < correction.original.se + expected.se


def test_reanalysis_of_teffects_adds_the_confounder():
    diagram = dw.parse_diagram("c -> {t y}; t -> y; z -> y")
    corrected = dw.reanalyze(diagram, DATA, "teffects ra (y z) (t)").variables["t"].corrected
    assert corrected.estimate == approx(list_estimates(dw.regress(DATA, "teffects ra (y z c) (t)"))[0])


def test_reanalysis_passes_through_derived_variables_and_replays_changes_to_added_ones(tmp_path):
    (path := tmp_path / "paper.do").write_text("gen x_sq = x^2\nreplace c = abs(c)\nreg y x x_sq\nqreg y x")
    result = dw.reanalyze(dw.parse_diagram("c -> {x y}; x -> y"), DATA, path)
    expected = dw.regress(DATA, "y ~ x + I(x^2) + abs(c)").marginal_effects()["x"]
    assert result[0].variables["x"].corrected.estimate == approx(expected.estimate)
    assert len(result.skipped) == 1
