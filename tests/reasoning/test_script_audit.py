import json
import random
from itertools import combinations

import numpy as np
import pytest

import dagwright as dw

DIAGRAM = dw.parse_diagram("x -> y; {x y} -> hired; age -> {x y}; other")


def audit_script(tmp_path, text, diagram=DIAGRAM, name="paper.do"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return dw.audit(diagram, tmp_path / name)


@pytest.mark.parametrize(
    ("script", "bias"),
    [
        ("reg y x age if hired == 1", "selection"),
        ("drop if hired < 1\nreg y x age", "selection"),
        ("reg y x age if y < 100", "selection"),
        ("reg y x age if x + y > 0", "selection"),
        ("gen kept = hired > 0 & other == 1\nreg y x age if kept", "selection"),
        ("gen flag = 1 if hired == 1\ndrop if missing(flag)\nreg y x age", "selection"),
        ("gen log_y = ln(y) if hired\nreg log_y x age", "selection"),
        ("replace y = . if hired == 0\nreplace y = 9 if y > 9 & y < .\nreg y x age", "selection"),
        ("keep if h == 1\nrename h hired\nreg y x age", "selection"),
        ("reg y x age if hired\nreg y x age if e(sample)", "selection"),
        ("bysort hired: reg y x age", "selection"),
        ("preserve\nkeep if hired\nrestore\nreg y x age", None),
        ("replace y = . if y == 99\nreg y x age if y < . & !missing(hired)", None),
        ("reg y x age if x > 0", None),
        ("reg y x if age == 30", None),
        ("drop if age != 30 | other > 1\nreg y x", None),
        ("gen thirty = 0\nreplace thirty = 1 if age == 30\nreg y x if thirty == 1", None),
        ("reg y x if age > 30", "confounding"),
        ("reg y x if age == 30 | other == 1", "confounding"),
        ("drop if age == 30\nreg y x", "confounding"),
        ("keep if age == 30\nappend using more\nreg y x", "confounding"),
        ("gen a = ln(age)\negen b = std(a)\nreg y x b", None),
        ("tab age, gen(d)\nreg y x d*", None),
        ("egen cell = group(age other)\nareg y x, absorb(cell)", None),
        ("gen int years = age - 18\nreg y x years", None),
        ("eststo m, title(`unknown'): reg y x age", None),
        ("gen old = age > 50\nreg y x old", "confounding"),
        ("gen decade = floor(age / 10)\nareg y x, absorb(decade)", "confounding"),
        ("xtile q = age, nq(4)\nreg y x i.q", "confounding"),
        ("gen ratio = age / other\nreg y x ratio", "confounding"),
        ("xtset age\nxtreg y x, fe", None),
        ("xtset age\nxtreg y x, re", "confounding"),
        ("clogit y x, group(age)", None),
        ("teffects ipw (y) (x age)", None),
    ],
)
def test_restrictions_and_derived_variables_decide_the_verdict(tmp_path, script, bias):
    assert audit_script(tmp_path, script)[-1].terms["x"].bias == bias


@pytest.mark.parametrize(
    ("script", "bias"),
    [
        ("lm(y ~ x + age, d, subset = hired == 1)", "selection"),
        ("d$y[d$hired == 0] <- NA\nlm(y ~ x + age, d)", "selection"),
        ("d %>% select(everything()) %>% split(.$hired) %>% map(~ lm(y ~ x + age, data = .))", "selection"),
        ("lapply(split(d, d$age), function(part) lm(y ~ x, part))", None),
        ("d <- within(d, { a <- log(age); b <- a^2 })\nlm(y ~ x + b, d)", None),
        ("d <- load_study()\nd$ok <- d$hired == 1\nlm(y ~ x + age, d[d$ok, ])", "selection"),
        ("lm(y ~ x + age, filter(load_study(), hired > 0))", "selection"),
        ("lm(y ~ x, filter(d, age %in% 30))", None),
        ("lm(y ~ x + bs(age, 4), d)", None),
        ("lm(y ~ x + cut(age, 3), d)", "confounding"),
        ("lmer(y ~ x + (1 | age), d)", "confounding"),
    ],
)
def test_r_restrictions_and_terms_decide_the_verdict(tmp_path, script, bias):
    assert audit_script(tmp_path, script, name="paper.R")[0].terms["x"].bias == bias


def test_derived_columns_are_audited_under_their_nodes(tmp_path):
    (result,) = audit_script(tmp_path, "gen age_sq = age^2\ngen xo = x * other\n\nreg y xo age_sq")
    assert {name: term.node for name, term in result.terms.items()} == {"x": "x", "other": "other", "age_sq": "age"}
    assert result.terms["age"] is result.terms["age_sq"]
    assert (result.path, result.line) == ("paper.do", 4)


def test_repair_drops_derived_columns_and_keeps_the_options(tmp_path):
    (result,) = audit_script(tmp_path, "replace age = . if age > 98\ngen h2 = hired^2\nlogit y x h2 [pw=w], cl(j)")
    repair = result.terms["x"].repair
    assert repair.formula == "logit y x age [pw=w], cl(j)"
    assert [step.name for step in repair.model.steps] == ["age"]


def test_model_that_does_not_fit_the_diagram_is_listed(tmp_path):
    grid = audit_script(tmp_path, "reg y x\nreg y x if wave == 1\nxtset other age\nreg y L.y")
    assert [(line.line, line.is_model) for line in grid.skipped] == [(2, True), (4, True)]
    assert "restricted on wave" in grid.skipped[0].reason
    assert "2 lines with models were not audited" in str(grid)
    assert json.dumps(grid.to_dict())


def test_wildcard_is_matched_against_the_diagram():
    result = dw.audit(DIAGRAM, "reg y x ag*")
    assert result.terms["x"].verdict == "total"
    assert "ag* is read as age" in result.notes[0]
    with pytest.raises(dw.FormulaError, match="without the data"):
        dw.audit(DIAGRAM, "reg y x age-other")


def test_instruments_are_audited_and_repaired():
    diagram = dw.parse_diagram("z -> x -> y; x <-> y; w -> {z y}; v")
    term = dw.audit(diagram, "ivregress 2sls y (x = z), robust").terms["x"]
    assert (term.bias, term.open_path.text) == ("invalid instrument", "z <- w -> y")
    assert term.repair.formula == "ivregress 2sls y (x = z) w, robust"
    assert dw.audit(diagram, "y ~ x + w | v + w").terms["x"].bias == "irrelevant instrument"


def test_instrumental_verdicts_agree_with_population_two_stage_least_squares():
    rng, verdict_counts = random.Random(0), {True: 0, False: 0}
    for _ in range(400):
        names = list("abcdef")
        weights, noise = np.zeros((6, 6)), np.eye(6) * 3
        edges = []
        for i, j in combinations(range(6), 2):
            if rng.random() < 0.4:
                weights[j, i] = rng.uniform(0.5, 1.5)
                edges.append(f"{names[i]} -> {names[j]}")
            if rng.random() < 0.1:
                noise[i, j] = noise[j, i] = rng.uniform(0.3, 0.6)
                edges.append(f"{names[i]} <-> {names[j]}")
        mixing = np.linalg.inv(np.eye(6) - weights)
        covariance = mixing @ noise @ mixing.T
        z, x, y = sorted(rng.sample(range(6), 3))
        covariates = rng.sample([i for i in range(6) if i not in (z, x, y)], rng.randrange(3))
        regressors, instruments = [x, *covariates], [z, *covariates]
        command = f"ivregress 2sls {names[y]} ({names[x]} = {names[z]}) {' '.join(names[i] for i in covariates)}"
        terms = dw.audit(dw.parse_diagram("; ".join(names + edges)), command).terms
        moments = covariance[np.ix_(instruments, regressors)]
        if abs(np.linalg.det(moments)) < 1e-9:
            assert terms[names[x]].verdict == "biased"
            continue
        estimates = np.linalg.solve(moments, covariance[instruments, y])
        weights[regressors] = 0
        effects = np.linalg.inv(np.eye(6) - weights)[y, regressors]
        for index, estimate, effect in zip(regressors, estimates, effects, strict=True):
            is_causal = terms[names[index]].verdict != "biased"
            verdict_counts[is_causal] += 1
            # A covariate's coefficient can be unbiased although the instruments are invalid.
            if is_causal or index == x:
                assert is_causal == (abs(estimate - effect) < 1e-8), (edges, command, names[index])
    assert min(verdict_counts.values()) > 50


def test_other_functions_refuse_what_they_cannot_honour():
    with pytest.raises(dw.FormulaError, match="sample restriction"):
        dw.estimate(
            DIAGRAM, {"x": [0, 1], "y": [0, 1], "age": [1, 2]}, "x", "y", outcome_model="reg y x age if age > 1"
        )


def test_composite_outcome_is_the_node_of_its_label():
    diagram = dw.parse_diagram('x -> after; {before after} -> "I(after - before)"')
    assert dw.audit(diagram, "lm(after - before ~ x)").terms["x"].verdict == "total"
    with pytest.raises(dw.DiagramError, match="node of its own"):
        dw.audit(dw.parse_diagram("x -> after; before"), "lm(after - before ~ x)")
