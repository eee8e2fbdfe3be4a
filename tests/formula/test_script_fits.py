"""A script's model, fitted to the file that it loads, equals least squares on data that pandas prepared."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import dagwright as dw

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"id": np.arange(240) // 6, "t": np.arange(240) % 6, "g": rng.integers(1, 5, 240)})
DATA = DATA.assign(x=rng.normal(size=240), a=rng.normal(size=240), s=rng.choice(["u", "v", "w"], 240))
DATA = DATA.assign(y=DATA.x + DATA.a + DATA.g + rng.normal(size=240), a=DATA.a.where(rng.random(240) > 0.1))


@pytest.mark.parametrize(
    ("name", "script", "prepare", "right"),
    [
        ("a.do", "reg y x if a > 0", lambda d: d[~(d.a <= 0)], "x"),
        ("a.do", "drop if a > 0\nreg y x", lambda d: d[d.a <= 0], "x"),
        ("a.do", "gen z = a > 0\nreg y x z", lambda d: d.assign(z=~(d.a <= 0)), "x + z"),
        ("a.do", "gen z = a\nreplace z = 0 if mi(a)\nreg y x z", lambda d: d.assign(z=d.a.fillna(0)), "x + z"),
        (
            "a.do",
            "recode g (1/2 = 0) (4 = .), gen(z)\nreg y x z",
            lambda d: d.assign(z=d.g.map({1: 0, 2: 0, 3: 3})),
            "x + z",
        ),
        (
            "a.do",
            "bys id: egen z = mean(a)\nkeep if t > 1\nreg y x z",
            lambda d: d.assign(z=d.groupby("id").a.transform("mean"))[d.t > 1],
            "x + z",
        ),
        ("a.do", "xtset id t\nreg y x D.a if t > 1", lambda d: d.assign(z=d.groupby("id").a.diff())[d.t > 1], "x + z"),
        ("a.do", "tab g, gen(d)\nreg y x d*", lambda d: d, "x + C(g)"),
        ("a.do", "tab g, gen(d)\nreg y x d2-d3", lambda d: d, "x + I(g == 2) + I(g == 3)"),
        ("a.do", 'encode s, gen(k)\nrename a b\nreg y x k b if s != "u"', lambda d: d[d.s != "u"], "x + s + a"),
        ("a.do", "egen z = rowmean(a g)\nreg y x z", lambda d: d.assign(z=d[["a", "g"]].mean(axis=1)), "x + z"),
        (
            "a.do",
            "gen q1 = a\ngen q2 = t\negen z = rowmean(q* id-g)\nreg y x z",
            lambda d: d.assign(z=d[["a", "t", "id", "t", "g"]].mean(axis=1)),
            "x + z",
        ),
        ("a.do", "reg y x a if g > 1\nest sto m\nreg y x if e(sample)", lambda d: d[d.g > 1].dropna(), "x"),
        ("a.do", "reg y a\ngen k = e(sample)\nreg y t\nreg y x if k == 1", lambda d: d.dropna(), "x"),
        (
            "a.do",
            'replace s = "1" if s == "u"\nreplace s = "2" if s == "v"\nreplace s = "4" if s == "w"\n'
            "destring, replace\nreg y x s",
            lambda d: d.assign(s=d.s.map({"u": 1, "v": 2, "w": 4})),
            "x + s",
        ),
        ("a.do", 'destring s, replace\nreg y x if s == "u"', lambda d: d[d.s == "u"], "x"),
        ("a.do", "gen z = 2.g\nreg y x z", lambda d: d, "x + I(g == 2)"),
        ("a.do", "mvdecode g, mv(1 4)\nreg y x g", lambda d: d[d.g.isin([2, 3])], "x + g"),
        ("a.do", "reg y x if id < td(21jan1960) & t < tq(1961q1)", lambda d: d[(d.id < 20) & (d.t < 4)], "x"),
        (
            "a.do",
            "sum a if g > 1, detail\ngen z = a - r(mean)\nreg y c.x##c.z if a < r(p50)",
            lambda d: d.assign(z=d.a - d.a[d.g > 1].mean())[d.a < d.a[d.g > 1].median()],
            "x * z",
        ),
        (
            "a.R",
            "d$g <- factor(d$g, levels = c(3, 1, 2), labels = c('q', 'p', 'r'))\nlm(y ~ x * g, d)",
            lambda d: d[d.g < 4],
            "x * C(g, Treatment(3))",
        ),
        (
            "a.R",
            "d <- mutate(d, across(c(g, t), factor), across(a, ~ .x^2))\nlm(y ~ x + g + t + a, d)",
            lambda d: d,
            "x + C(g) + C(t) + I(a**2)",
        ),
        ("a.R", "lm(y ~ x, subset.data.frame(d, complete.cases(d$a)))", lambda d: d.dropna(), "x"),
        (
            "a.do",
            "foreach v in a g {\nsum `v'\nlocal m`v' = r(mean)\nscalar s`v' = r(sd)\n}\ndrop if t == 0\n"
            "gen z = (a - `ma') / sa + `mg'\nreg y c.x##c.z",
            lambda d: d.assign(z=(d.a - d.a.mean()) / d.a.std() + d.g.mean())[d.t > 0],
            "x * z",
        ),
        ("a.do", "sum a\nkeep if a < r(mean)\nreg y x", lambda d: d[d.a < d.a.mean()], "x"),
        ("a.do", "sum a, d\nreg y x if a < `r(p50)'", lambda d: d[d.a < d.a.median()], "x"),
        ("a.do", "destring g, gen(z)\nreg y x z", lambda d: d, "x + g"),
        ("a.do", "gen zeta = a\nrename g group\nreg y x ze gro", lambda d: d, "x + a + g"),
        ("a.R", "d$z[d$g == 1] <- 0\nd$z[d$g > 2] <- 1\nlm(y ~ x + z, d)", lambda d: d[d.g != 2], "x + I(g > 2)"),
        ("a.R", "lm(y ~ x, d %>% select(y, x, a) %>% na.omit())", lambda d: d.dropna(), "x"),
        ("a.R", "k <- d[, c('y', 'x', 'a')]\nk <- drop_na(k)\nlm(y ~ x, k)", lambda d: d.dropna(), "x"),
        ("a.R", "lm(y ~ x, na.omit(select(d, y, x)))", lambda d: d, "x"),
        ("a.R", "lm(y ~ x, d[d$a > 0, ])", lambda d: d[d.a > 0], "x"),
        ("a.R", "lm(y ~ x, filter(d, !a %in% 0, s %in% c('u', 'v')))", lambda d: d[d.s != "w"], "x"),
        ("a.R", "d$g[d$a > 0] <- 0\nlm(y ~ x + g, d)", lambda d: d.assign(g=d.g.mask(d.a > 0, 0)), "x + g"),
        ("a.R", "d$g <- factor(d$g, levels = c(3, 1, 2))\nlm(y ~ x + g, d)", lambda d: d[d.g < 4], "x + C(g)"),
        ("a.R", "d$z <- ifelse(d$a > 0, 'p', 'n')\nlm(y ~ x + z, d)", lambda d: d.dropna(), "x + I(a > 0)"),
        (
            "a.R",
            "d <- d %>% group_by(id) %>% "
            "mutate(z = case_when(a > mean(a, na.rm = TRUE) ~ 1, TRUE ~ 0))\nlm(y ~ x + z, d)",
            lambda d: d.assign(z=d.a > d.groupby("id").a.transform("mean")),
            "x + z",
        ),
    ],
)
def test_script_is_fitted_as_its_program_would(tmp_path, name, script, prepare, right):
    (tmp_path / name).write_text(script)
    model = dw.read_models(tmp_path / name)[-1]
    actual, expected = dw.regress(DATA, model), smf.ols(f"y ~ {right}", prepare(DATA)).fit()
    assert actual.n == expected.nobs
    assert (actual.coefficients["x"].estimate, actual.coefficients["x"].se) == pytest.approx(
        (expected.params["x"], expected.bse["x"])
    )


def test_marginal_effect_varies_a_derived_square_with_its_source(tmp_path):
    (tmp_path / "a.do").write_text("gen x_sq = x^2\nreg y x x_sq")
    diagram = dw.parse_diagram("g -> {x y}; x -> y")
    result = dw.reanalyze(diagram, DATA, dw.read_models(tmp_path / "a.do")[0])
    expected = dw.reanalyze(diagram, DATA, "reg y c.x##c.x")
    assert result.variables["x"].total.estimate == pytest.approx(expected.variables["x"].total.estimate)
    assert result.fits[1].formula == "reg y x x_sq g"
