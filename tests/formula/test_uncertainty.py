"""A statement that is not reproduced either cannot affect a model, or makes it uncertain."""

import pandas as pd
import pytest

import dagwright as dw
from dagwright.formula.history import find_uncertainty
from dagwright.formula.names import resolve_names
from dagwright.formula.tree import Assignment
from dagwright.reasoning.audit.draft import write_draft_diagram

R_START, R_MODEL = 'd <- read.csv("a.csv")', "lm(y ~ x, d)"


@pytest.fixture
def read_last_model(tmp_path):
    def read(name, *lines):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
        return dw.read_models(tmp_path / name)[-1]

    return read


def classify_model(model):
    uncertainty = find_uncertainty(model.formula)
    assert bool(model.formula.refit_obstacles) == any(uncertainty)
    return "sample" if uncertainty.affects_sample else " ".join(uncertainty.columns)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("mystery k", "sample"),
        ("gen k = runiform()\nkeep if k < 1", "sample"),
        ("psmatch2 k j\nkeep if _weight != .", "sample"),
        ("psmatch2 k j", ""),
        ("winsor2 x, replace", "x"),
        ("winsor2 k, replace", ""),
        ("revrs x, replace", "x"),
        ("sum k\nreplace x = x - r(mean)", ""),
        ("sum k\nttest j == 0\nreplace x = x - r(mean)", "x"),
        ("sum k [aw=w]\nreplace x = x - r(mean)", "x"),
        ("sum k\nlocal m = r(mean)\nuse b\nreplace x = x - `m'", "x"),
        ("preserve\nsum k\nscalar m = r(mean)\nrestore\nreplace x = x - m", "x"),
        ("sum k\nreplace x = `r(mean)'^2 * x", "x"),
        ("sum k\nreplace x = x - r(p50)", "x"),
        ("sum k\ndrop j\nreplace x = x - r(mean)", "x"),
        ("destring k, gen(x) force", "x"),
        ("reg y k\nkeep if e(sample)", ""),
        ("logit y k\nkeep if e(sample)", "sample"),
        ("reg y k [aw=w]\nkeep if e(sample)", "sample"),
        ("reg y k\nlogit y j if e(sample)\nkeep if e(sample)", "sample"),
        ("reg y k\nmean j\nkeep if e(sample)", "sample"),
        ("reg y k\nest restore m\nkeep if e(sample)", "sample"),
        ("reg y k\nreplace k = 0\nkeep if e(sample)", "sample"),
        ("reg y k\nif r(N) reg y j\nkeep if e(sample)", "sample"),
        ("statsby, by(g) clear: reg y k", "sample"),
        ("mi xeq 1: drop if k", "sample"),
        ("regsave", "sample"),
        ("regsave using out", ""),
        ("describe, replace", "sample"),
        ("import delimited b.csv, rowrange(1:9)", "sample"),
        ("import delimited b.csv, clear varnames(1)", ""),
        ('keep if k\nsave "$out/b"\nuse data/b', "sample"),
        ("keep if k\nexport delimited using b.csv\nimport delimited b.csv", "sample"),
        ("tempfile t\nuse `t'", "sample"),
        ("foreach v in a b {\nif r(N) == 0 continue\ndrop if `v'\n}", "sample"),
        ("foreach v in a b {\nif r(N) == 0 continue\nsum `v'\n}", ""),
        ("program p\nif r(N) exit\nreplace x = 0\nend\np", "x"),
        ("capture {\nconfirm variable k\nreplace x = 0\n}", "x"),
        ("global c k\ndo missing\nuse b\nkeep if $c", "sample"),
        ("global c k\ndo missing\nuse b\nglobal c j\nkeep if $c", ""),
        ("local c k\nglevelsof g, local(c)\nuse b\nkeep if `c'", "sample"),
        ("global c k\nmacro drop c\nkeep if $c", "sample"),
    ],
)
def test_do_file_fails_closed(read_last_model, statements, expected):
    assert classify_model(read_last_model("a.do", "use a", statements, "reg y x")) == expected


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("rows <- which(d$k > 1); d <- d[-rows, ]", "sample"),
        ("d <- d[1:5]", "sample"),
        ('d <- d[c("y", "x")]', ""),
        ("cutoff <- mystery(); d <- filter(d, k > cutoff)", "sample"),
        ("x <- d$k", "x"),
        ("d <- mutate(d, across(starts_with('k'), log))", "y x"),
        ("log <- function(v) mystery(v); d$x <- log(d$x)", "x"),
        ("x <- d$x", ""),
        ('d <- plyr::rename(d, c("k" = "x"))', "y x"),
        ("eval(parse(text = mystery()))", "sample"),
        ('eval(parse(text = "d$x <- rnorm(9)"))', "x"),
        ('source("missing.R"); d <- e', "sample"),
        ('d <- read_and_clean("a.csv")', "sample"),
        ('d <- read_excel("a.xlsx", range = "A1:C9")', "sample"),
        ('d <- read.csv("a.csv", na.strings = c("", "NA"))', ""),
        ('saveRDS(subset(d, k > 1), "out/b.rds"); d <- readRDS("b.rds")', "sample"),
        ("if (mystery()) d <- mystery()", "sample"),
        ('if (mystery()) d <- read.csv("b.csv")', "sample"),
        ("f <- function() d <<- subset(d, k > 1); if (mystery()) f()", "sample"),
        ("mystery(function(i) d <<- subset(d, k > i))", "sample"),
        ("for (i in 1:2) { if (mystery()) next; d$x <- d$x + i }", "x"),
        ("for (i in 1:2) { if (mystery()) next; print(i) }", ""),
        ("f <- function(d) { if (mystery()) return(d); subset(d, k > 1) }; d <- f(d)", "sample"),
        ("d[, u := 1][, x := rnorm(.N)]", "x"),
        ("f <- function(table) table[, x := rnorm(.N)]; f(d)", "x"),
        ("e <- copy(d); e[, x := rnorm(.N)]", ""),
        ('options(contrasts = c("contr.sum", "contr.poly"))', "y x"),
    ],
)
def test_r_script_fails_closed(read_last_model, statements, expected):
    assert classify_model(read_last_model("a.R", R_START, statements, R_MODEL)) == expected


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("a.R", "lmer(y ~ x + (1 | g), d, mystery = k > 1)"),
        ("a.R", "x <- mystery(); lm(d$y ~ x)"),
        ("a.R", "f <- function() lm(y ~ x, d); d <- e; if (mystery()) { d <- e[1:5, ]; f() }"),
        ("a.R", "for (i in mystery()) { lm(y ~ x, d); d <- subset(d, k > 1) }"),
        ("a.R", 'f <- y ~ x; source("missing.R"); lm(f, read.csv("a.csv"))'),
        ("a.Rmd", "```{r, eval=params$trim}\nd <- subset(d, k > 1)\n```\n```{r}\nlm(y ~ x, d)\n```"),
        ("a.Rmd", "```{r, child='b.Rmd'}\n```\n```{r}\nlm(y ~ x, d)\n```"),
        ("a.do", "while r(N) > 0 {\nreg y x\ndrop if k\n}"),
    ],
)
def test_sample_is_uncertain(read_last_model, name, script):
    assert classify_model(read_last_model(name, script)) == "sample"


@pytest.mark.parametrize(
    ("name", "script"),
    [("a.R", "lm(y ~ x, d)\nlapply(formulas, lm, data = d)"), ("a.do", "reg y x\noutreg2 using t: reg y k")],
)
def test_indirect_model_is_listed(tmp_path, name, script):
    (tmp_path / name).write_text(script)
    assert [line.line for line in dw.read_models(tmp_path / name).skipped if line.is_model] == [2]


def test_audit_says_what_may_differ(tmp_path):
    (tmp_path / "a.do").write_text("reg y x\nwinsor2 x, replace\nreg y x\nmerge 1:1 id using b\nreg y x")
    result = dw.audit(dw.parse_diagram("x -> y"), tmp_path / "a.do")
    actual = [(audit.has_uncertain_sample, audit.uncertain_variables) for audit in result]
    assert actual == [(False, ()), (False, ("x",)), (True, ("y", "x"))]
    assert "The sample of 1 model may differ" in str(result)
    assert "values of x may differ" in " ".join(str(result[1]).split())


@pytest.mark.parametrize(
    ("verb", "groups"), [("mutate(d,", ("g",)), ("transform(d,", ()), ("mutate(as_tibble(d),", ())]
)
def test_only_dplyr_verbs_use_groups(read_last_model, verb, groups):
    model = read_last_model("a.R", "d <- group_by(d, g)", f"d <- {verb} x = k - mean(k, na.rm = TRUE))", R_MODEL)
    assert [step.by for step in model.formula.steps if step.aggregate] == [groups]


def test_captured_generate_retains_an_existing_column(read_last_model):
    formula = read_last_model("a.do", "capture gen x = k", "reg y x").formula
    assert not resolve_names(formula, ["y", "x", "k"]).steps
    assert [type(step) for step in resolve_names(formula, ["y", "k"]).steps] == [Assignment]


def test_dollar_matches_a_unique_prefix(read_last_model):
    model = read_last_model("a.R", "lm(d$y ~ d$inc)")
    data = pd.DataFrame({"y": [1.0, 3, 5, 8, 9], "income": [0.0, 1, 2, 3, 4]})
    assert dw.regress(data, model).coefficients["inc"].estimate == pytest.approx(2.1)
    assert dw.audit(dw.parse_diagram("income -> y"), model).terms["inc"].node == "income"
    with pytest.raises(dw.DagwrightError, match="inc"):
        dw.regress(data.assign(increase=data.y**2), model)


@pytest.mark.parametrize(
    ("name", "script", "family", "restricted"),
    [
        ("a.R", "lmer(y ~ x + (1 | g), d, family = 'binomial')", "logit", ()),
        ("a.R", "brm(y ~ x, d, bernoulli(), chains = 4)", "logit", ()),
        ("a.R", "gam(y ~ s(x, k = 5), data = subset(d, !is.nan(y)))", "linear", ()),
        ("a.R", "level <- mystery(); lm(y ~ x, subset(d, k == level))", "linear", ("k",)),
        ("a.do", "ritest x _b[x], reps(9): reg y x if k == 1", "linear", ("k",)),
        ("a.do", "xtset k t\nxtpcse y x, corr(ar1)", "linear", ()),
    ],
)
def test_model_is_audited_but_not_refitted(read_last_model, name, script, family, restricted):
    model = read_last_model(name, script)
    audit = dw.audit(dw.parse_diagram("x -> y; k"), model)
    assert (model.formula.family, audit.restricted) == (family, restricted)
    assert audit.refit_obstacles


def test_range_that_an_outcome_leaves_missing_is_noted(read_last_model):
    model = read_last_model("a.do", "gen high = 1 if y > 1", "replace high = 0 if y == 0", "reg high x")
    assert any("range of high" in note for note in dw.audit(dw.parse_diagram("x -> y"), model).notes)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.do", "if r(N) > 5 {\nreg y x\n}\nreg y k", [True, False]),
        ("a.do", "foreach v in a {\nif r(N) > 5 continue\nreg y x\n}\nreg y k", [True, False]),
        ("a.do", 'if regexm("income", "^inc") reg y x\nelse reg y k', [False]),
        ("a.do", 'if strpos("income", "tax") {\nreg y x\n}\nreg y k', [False]),
        ("a.R", "if (nrow(d) > 5) lm(y ~ x, d)\nlm(y ~ k, d)", [True, False]),
        ("a.R", "for (v in 1) { if (nrow(d) > 5) next; lm(y ~ x, d) }\nlm(y ~ k, d)", [True, False]),
    ],
)
def test_model_under_unknown_condition_has_note(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert ["may not fit" in " ".join(model.formula.notes) for model in dw.read_models(tmp_path / name)] == expected


@pytest.mark.parametrize(
    ("statement", "expected"), [("drop if a != . & b != .", {"a", "b"}), ("drop if a == .", set())]
)
def test_selection_of_incomplete_rows_is_restriction(read_last_model, statement, expected):
    model = read_last_model("a.do", statement, "reg y x")
    assert set(dw.audit(dw.parse_diagram("x -> y; a; b"), model).restricted) == expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [("frame default: drop if k", "sample"), ("frame other: sum k", ""), ("frame create other", "")],
)
def test_frame_command_may_change_current_data(read_last_model, statement, expected):
    assert classify_model(read_last_model("a.do", statement, "reg y x")) == expected


def test_draft_diagram_marks_possible_abbreviation(read_last_model):
    text = write_draft_diagram([read_last_model("a.do", "reg y share_30km c.share#c.x").formula])
    assert "share  # Delete this node if the name is an abbreviation of share_30km." in text


def test_threeway_clusters_are_first_fixed_effects(read_last_model):
    formula = read_last_model("a.R", 'feols(y ~ x | a + b + c + e, d, se = "threeway")').formula
    assert (formula.cluster, *formula.extra_clusters) == ("a", "b", "c")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.R", "feols(y ~ x, d, vcov = vcov_cluster(~g))", "g"),
        ("a.do", "xtset g t\nxtivreg2 y (x = z), fe robust", None),
        ("a.do", "xtset g t\nxtivreg y (x = z), fe vce(robust)", "g"),
    ],
)
def test_cluster_follows_command(read_last_model, name, text, expected):
    assert read_last_model(name, text).formula.cluster == expected


def test_quoted_function_name_is_called(read_last_model):
    quoted = read_last_model("a.R", R_START, 'glm(y ~ x, "poisson"(link = "log"), d)')
    unquoted = read_last_model("a.R", R_START, 'glm(y ~ x, poisson(link = "log"), d)')
    assert quoted.formula.family == unquoted.formula.family


def test_injected_variable_is_not_column(read_last_model):
    model = read_last_model("a.R", R_START, "for (s in unique(d$k)) lm(y ~ x, filter(d, k != !!s))")
    assert set(dw.audit(dw.parse_diagram("x -> y; k"), model).restricted) == {"k"}


@pytest.mark.parametrize(
    "statement",
    [
        "d <- select(d, -k)",
        "d <- select(d, y, x, starts_with('k'))",
        "d <- select(d, y, x); d$k <- d$x + NA",
        "d <- mutate(select(d, y, x), k = log(x))",
        "d <- select(group_by(d, k), y, x)",
        "if (unknown) d <- select(d, y, x)",
    ],
)
def test_complete_rows_of_unknown_columns_are_uncertain(read_last_model, statement):
    assert classify_model(read_last_model("a.R", R_START, statement, "lm(y ~ x, na.omit(d))")) == "sample"


@pytest.mark.parametrize(
    ("model", "family", "variables"),
    [
        ("fracreg logit y x z, vce(robust)", "fractional response", "x z"),
        ("xtgee y x, family(binomial) link(probit) corr(ind) i(g)", "probit", "x"),
        ("meglm y x || g:, family(poisson)", "poisson", "x"),
        ("pdslasso y x (z k), partial(k) aset(w) cluster(g)", "linear", "x z k w"),
        ("eventstudyinteract y x, cohort(c) control_cohort(n) absorb(g) covariates(z)", "linear", "x z g"),
        ("hurdle(y ~ x + z | x + z, d, dist = 'negbin')", "hurdle", "x z"),
    ],
)
def test_estimator_is_audited_but_not_fitted(read_last_model, model, family, variables):
    model = read_last_model("a.R" if "~" in model else "a.do", model)
    assert (model.formula.family, model.formula.variables) == (family, tuple(variables.split()))
    with pytest.raises(dw.DagwrightError, match=r"not fitted|fractional|random effects"):
        dw.regress(pd.DataFrame(dict.fromkeys("yxzkwg", range(9))), model)


def test_abbreviation_matches_only_columns_that_exist_at_its_line(read_last_model):
    diagram = dw.parse_diagram("income -> y; age_group -> y")
    assert list(dw.audit(diagram, read_last_model("a.do", "reg y inc")).terms) == ["income"]
    for script in ("gen age_group = age > 50\nreg y age", "gen income2 = 1\nreg y inc", "drop income\nreg y inc"):
        with pytest.raises(dw.DiagramError):
            dw.audit(diagram, read_last_model("a.do", script))


def test_unresolved_wildcard_outcome_is_refused(read_last_model):
    model = read_last_model("a.do", "reg v* x")
    for diagram in (write_draft_diagram([model.formula]), "x -> v1 -> v2"):
        with pytest.raises(dw.FormulaError, match="several variables"):
            dw.audit(dw.parse_diagram(diagram), model)
    with pytest.raises(dw.FormulaError, match="several variables"):
        resolve_names(model.formula, ["v1", "v2", "x"])


def test_replacement_in_empty_column_restricts_the_sample(read_last_model):
    diagram, lines = dw.parse_diagram("x -> wage; {x wage} -> hired"), ["gen wage = .", "replace wage = pay if hired"]
    assert dw.audit(diagram, read_last_model("a.do", *lines, "reg wage x")).restricted == ("hired",)
    assert not dw.audit(diagram, read_last_model("a.do", *lines, "replace wage = 0 if !hired", "reg wage x")).restricted


@pytest.mark.parametrize("selection", ["keep if e(sample)", "gen used = e(sample)\nkeep if used == 1"])
def test_estimation_sample_keeps_the_restrictions_of_its_model(read_last_model, selection):
    model = read_last_model("a.do", "gen wage = pay if hired", "reg wage x if g == 1", selection, "reg y x")
    assert dw.audit(dw.parse_diagram("x -> {y wage hired}; g"), model).restricted == ("g", "hired")


@pytest.mark.parametrize("statement", ["sum k\nlocal m = r(mean)\nkeep if k > `m'", "egen m = mean(k)\nkeep if k > m"])
def test_statistic_in_a_restriction_needs_no_node(read_last_model, statement):
    model = read_last_model("a.do", statement, "reg y x")
    assert dw.audit(dw.parse_diagram("x -> y; k"), model).restricted == ("k",)


def test_options_after_random_effects_apply_to_the_model(read_last_model):
    model = read_last_model("a.do", "mixed y x if k || g:, cov(un) vce(cluster g)")
    assert model.formula.cluster == "g"
    repair = dw.audit(dw.parse_diagram("c -> {x y}; x -> y; k"), model).terms["x"].repair
    assert repair.formula == "mixed y x c if k || g:, cov(un) vce(cluster g)"


def test_logit_is_suggested_only_for_an_outcome_that_may_be_binary(read_last_model):
    sampled, unsampled = dw.parse_diagram("x -> y -> s; s [selected]"), dw.parse_diagram("x -> y")
    assert dw.audit(sampled, "reg y x").terms["x"].odds_ratio_only
    truncated = read_last_model("a.do", "gen high = y > 5", "logit high x if y < 9")
    for diagram, model in [
        (unsampled, "reg y x if y < 9"),
        (unsampled, truncated),
        (sampled, "log(y) ~ x"),
        (sampled, "ologit y x"),
    ]:
        term = dw.audit(diagram, model).terms["x"]
        assert (term.bias, term.odds_ratio_only) == ("selection", False)
