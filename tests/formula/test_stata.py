from dataclasses import replace

import pytest

from dagwright.errors import FormulaError
from dagwright.formula.names import resolve_names
from dagwright.formula.read import read_formula
from dagwright.formula.write import make_column_term, regenerate_text, update_formula


@pytest.mark.parametrize(
    ("command", "formula"),
    [
        ("reg y x i.g", "y ~ x + C(g)"),
        ("reg y a##b", "y ~ C(a) + C(b) + C(a):C(b)"),
        ("reg y c.x##c.x", "y ~ x + I(x**2)"),
        ("reg y i.g##c.x#c.x", "y ~ C(g) + I(x**2) + C(g):I(x**2)"),
        ("reg y (a b)#c.x z", "y ~ z + C(a):x + C(b):x"),
        ("reg y (c d) i.(a b)", "y ~ c + d + C(a) + C(b)"),
        ("reg y ib2.g g#c.x", "y ~ C(g, Treatment(2)) + C(g, Treatment(2)):x"),
        ("reg y 3.g, nocons", "y ~ 0 + I(g == 3)"),
        ("reghdfe y x, a(f i.s#t)", "y ~ x | f + s^t"),
        ("reghdfe y x, a(g##c.t fe=h) nocons", "y ~ x | g + h + g[[t]]"),
        ("xtreg y x, fe i(g)", "y ~ x | g"),
        ("ivreg2 y w (x = z1 z2) v", "y ~ w + v | x ~ z1 + z2"),
        ("poisson y x, exposure(t)", "y ~ x + offset(log(t))"),
        ("xi: reg y i.t*x i.g|z", "y ~ C(t) + x + z + C(t):x + C(g):z"),
        ("reg D.y L(0/2).x i(2 3).g", "D.y ~ x + L.x + L2.x + I(g == 2) + I(g == 3)"),
        ("mixed y x || g: x", "y ~ x + (1 | g)"),
        (". eststo m1: qui xi: reg y x /// more\n z /* w */ // end", "y ~ x + z"),
    ],
)
def test_varlist_is_expanded(command, formula):
    assert regenerate_text(read_formula(command)).text == formula


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("regress y x", ("linear", "model", None, None, None)),
        ("dprobit y x, r nolog", ("probit", "robust", None, None, None)),
        ("logistic y x, vce(cluster j)", ("logit", "robust", "j", None, None)),
        ("poisson y x [pweight = w]", ("poisson", "robust", None, "w", None)),
        ("logit y x [fw=n], cl(j) or", ("logit", "robust", "j", None, "n")),
        ("ologit y x, vce(cluster a b)", ("ologit", "robust", "a", None, None)),
    ],
)
def test_options_are_parsed(command, options):
    formula = read_formula(command)
    assert (formula.family, formula.errors, formula.cluster, formula.weights, formula.counts) == options


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("xtreg y x, fe", "panel variable"),
        ("xtreg y x, be i(g)", "between"),
        ("stepwise, pr(.2): reg y x", "prefix stepwise"),
        ("summarize y x", "Stata command"),
        ("reg y x, mystery", "option mystery"),
        ("reg y x, ll(0)", "does not take"),
        ("reg y x (z)", "instruments"),
        ("reg y $controls", "Macros"),
        ("reg y o.x", "prefixes"),
        ("reg y x [zweight=w]", "pweight"),
        ("reg y x if", "one condition"),
        ("teffects aipw (y a) (t b)", "no single adjustment set"),
        ("reg y x, vce(", "vce"),
    ],
)
def test_unsupported_syntax_is_rejected(command, message):
    with pytest.raises(FormulaError, match=message):
        read_formula(command)


@pytest.mark.parametrize(
    ("command", "obstacle"),
    [
        ("reg y x in 1/10", "by number"),
        ("svy: reg y x", "svy"),
        ("reg y L.x", "time variable"),
        ("reg y x [iweight=w]", "iweight"),
        ('reg y x if substr(s, 1, 1) == "a"', "unsupported function"),
        ("logit y x, asis", "asis"),
        ("xtreg y x, re i(g)", "random effects"),
        ("ivregress liml y (x = z)", "liml"),
        ("teffects ipw (y) (t x, probit)", "probit"),
    ],
)
def test_unsupported_estimation_is_an_obstacle_to_fitting(command, obstacle):
    assert obstacle in " ".join(read_formula(command).refit_obstacles)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("ppmlhdfe y x, a(g)", {"errors": "robust", "drops_singletons": True}),
        ("reghdfe y x, a(g) keepsingletons", {"errors": "model", "drops_singletons": False}),
        ("areg y x, a(g)", {"counts_nested_fixed_effects": True}),
        ("xtreg y x, fe i(g) robust", {"cluster": "g"}),
        ("logistic y x", {"display": "exponentiated"}),
        ("logistic y x, coef", {"display": None}),
        ("reg y x, beta", {"display": "standardized"}),
        ("ivregress 2sls y (x = z)", {"has_small_sample_correction": False}),
        ("reg y x [w=w]", {"weights": "w", "errors": "model"}),
        ("logit y x [w=w]", {"counts": "w"}),
        ("tobit y x, ll ul(9)", {"limits": ("observed", 9)}),
        ("mlogit y x, b(2) rrr", {"base_outcome": 2, "display": "exponentiated"}),
        ("glm y x, f(bin) l(probit)", {"family": "probit"}),
        ("glm y x, f(gamma) l(log)", {"family": "gamma with log link"}),
        ("teffects ipw (y) (t x), atet", {"treatment": "t", "target": "att"}),
    ],
)
def test_command_conventions_are_recorded(command, expected):
    formula = read_formula(command)
    fields = vars(formula) | vars(formula.conventions)
    assert {name: fields[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("reg y x*", "y ~ x1 + x3 + x2"),
        ("reg y x1-x2", "y ~ x1 + x3 + tenure + x2"),
        ("reg y i.ten c.x?#c.ten", "y ~ C(tenure) + x1:tenure + x3:tenure + x2:tenure"),
        ("reg y x", "y ~ x"),
    ],
)
def test_names_are_resolved_against_the_columns(command, expected):
    assert regenerate_text(resolve_names(read_formula(command), ["y", "x1", "x3", "tenure", "x2"])).text == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("qui reg y x c.m##c.m if g == 1 [pw=w], cl(j)", "reg y x z if g == 1 [pw=w], cl(j)"),
        ("reghdfe y ib2.x 3.g, a(m) vce(cluster a b)", "reghdfe y ib2.x 3.g z, noabsorb vce(cluster a b)"),
        ("areg y x, a(m) cl(j)", "regress y x z, vce(cluster j)"),
        ("ivregress 2sls y m (x = v), r", "ivregress 2sls y (x = v) z, r"),
        ("teffects aipw (y m) (t m), atet", "teffects aipw (y z) (t z), atet"),
        ("glm(y ~ x + m, binomial, d, weights = w)", "glm(y ~ x + z, weights = w, family = binomial, data = d)"),
        ("felm(y ~ scale(x) | m + g | 0 | j, d)", "felm(y ~ scale(x) + z | g | 0 | j, data = d)"),
        ("ivreg(y ~ x + m | v + m, data = d)", "ivreg(y ~ x + z | v + z, data = d)"),
    ],
)
def test_revised_model_is_written_in_its_own_syntax(command, expected):
    revised = update_formula(read_formula(command), add=[make_column_term("z")], drop=["m"])
    assert revised.text == expected
    assert replace(read_formula(expected), text="") == replace(revised, text="")
