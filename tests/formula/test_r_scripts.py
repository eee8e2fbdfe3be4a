import time
from contextlib import suppress

import pytest

import dagwright as dw
from dagwright.formula.lineage import Lineage
from dagwright.formula.names import resolve_names
from dagwright.formula.read import read_formula
from dagwright.formula.tree import Filter, collect_variables
from dagwright.formula.write import regenerate_text


@pytest.fixture
def read_script(tmp_path):
    def read(text, name="paper.R"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return dw.read_models(tmp_path / name)

    return read


def format_models(models):
    return [regenerate_text(model.formula).text for model in models]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("f <- y ~ x\nsummary(stats::lm(f, d))", ["y ~ x"]),
        ('v <- c("a", "b")\nlm(as.formula(paste("y ~", paste(v, collapse = " + "))), d)', ["y ~ a + b"]),
        ('for (v in c("a", "b")) print(lm(reformulate("x", v), d))', ["a ~ x", "b ~ x"]),
        ('lapply(c("a", "b"), \\(v) lm(sprintf("%s ~ x", v), data = d))', ["a ~ x", "b ~ x"]),
        (
            'fit <- function(v, w = "z") { return(lm(glue("{v} ~ {w}"), d)) }\nfit("a")\nfit(w = "x", "b")',
            ["a ~ z", "b ~ x"],
        ),
        ("m <- lm(y ~ x + a, d)\nupdate(m, . ~ . - a + b)", ["y ~ x + a", "y ~ x + b"]),
        ("l <- list(p = y ~ a)\nl$q <- y ~ b\nfor (n in names(l)) lm(l[[n]], d)", ["y ~ a", "y ~ b"]),
        ("if (FALSE) lm(y ~ a, d) else\n  lm(y ~ b, d) -> m", ["y ~ b"]),
        (
            "d |> lm(y ~ a, data = _); d %>% lm(y ~ b, .); with(d, lm(y ~ c)); lm(d$y ~ d$e)",
            ["y ~ a", "y ~ b", "y ~ c", "y ~ e"],
        ),
        ("lm(y ~ x^2 + (z > 1), d)\nfeols(y ~ x^2, d)", ["y ~ x + I(z > 1)", "y ~ I(x**2)"]),
        ("k <- 3\nlm(y ~ I(x - k), d)", ["y ~ I(x - 3)"]),
        (
            'v <- c("a", "b")\nfeols(c(y, w) ~ .[v] | sw0(g), d)',
            ["y ~ a + b", "y ~ a + b | g", "w ~ a + b", "w ~ a + b | g"],
        ),
        ("feols(y ~ csw(a, b) | g | x ~ z, d)", ["y ~ a | g | x ~ z", "y ~ a + b | g | x ~ z"]),
        ("ivreg(y ~ x | z, data = d)\nivreg(y ~ w | x | z, data = d)", ["y ~ 1 | x ~ z", "y ~ w | x ~ z"]),
        ('d$g <- relevel(factor(d$g), ref = "b")\nlm(y ~ g, d)', ['y ~ C(g, Treatment("b"))']),
        (
            'd <- mutate(d, g = factor(g, levels = c("b", "a")))\nlm(y ~ factor(g):x, d)',
            ['y ~ C(`factor(g)`, Treatment("b")):x'],
        ),
        ('s <- "# lm(y ~ a)"  # lm(y ~ b)\nlm(y ~ x +\n  z, d)', ["y ~ x + z"]),
    ],
)
def test_formulas_are_computed(read_script, script, expected):
    assert format_models(read_script(script)) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("lm(y ~ x, d, weights = w)", {"errors": "model", "weights": "w"}),
        ('glm(y ~ x, binomial("probit"), d)', {"family": "probit"}),
        ("glm(y ~ x, quasipoisson, d)", {"family": "quasipoisson"}),
        ("feols(y ~ x | g, d, ~ a + b)", {"cluster": "a", "extra_clusters": ("b",)}),
        ('feols(y ~ x | g, d, vcov = "cluster", weights = ~w)', {"cluster": "g", "weights": "w"}),
        ('feols(y ~ x, d, "hetero")', {"errors": "robust", "cluster": None}),
        ("felm(y ~ x | g | 0 | j, d)", {"errors": "robust", "cluster": "j"}),
        ("lm_robust(y ~ x, d, fixed_effects = ~g)", {"errors": "hc2", "fixed_effects": (("g",),)}),
        ('lm_robust(y ~ x, d, clusters = j, se_type = "stata")', {"errors": "robust", "cluster": "j"}),
        ('MASS::polr(factor(y) ~ x, d, method = "probit")', {"family": "oprobit"}),
        ("clogit(y ~ x + strata(s), d)", {"family": "clogit", "strata": ("s",)}),
        ('plm(y ~ x, d, index = c("i", "t"), effect = "twoways")', {"fixed_effects": (("i",), ("t",))}),
    ],
)
def test_arguments_are_applied(call, expected):
    formula = read_formula(call)
    assert {name: getattr(formula, name) for name in expected} == expected
    assert not formula.refit_obstacles


@pytest.mark.parametrize(
    "statement",
    [
        "d <- d[d$k == 1, ]",
        "d <- subset(d, k == 1)",
        "d <- d %>% select(y, x, k) %>% dplyr::filter(k == 1)",
        "d %<>% filter(k %in% c(1, 2))",
        "rows <- d$k > 1\nd <- d[which(rows), ]",
        "d <- d[-which(d$k > 1), ]",
        "d <- as.data.table(d)[k == 1]",
    ],
)
def test_row_selections_are_filters(read_script, statement):
    (model,) = read_script(f'd <- read.csv("data/study.csv")\n{statement}\nlm(y ~ x, d)')
    assert [collect_variables(step.condition) for step in model.formula.steps if isinstance(step, Filter)] == [("k",)]
    assert (model.formula.refit_obstacles, model.formula.dataset) == ((), "study.csv")


@pytest.mark.parametrize(
    ("statement", "is_obstacle"),
    [
        ("d <- merge(d, e)", True),
        ("d <- mystery(d)", True),
        ("d <- mystery()", True),
        ("d <- d[1:10, ]", True),
        ("d$x <- rnorm(10)", True),
        ("d$x <- e$x", True),
        ('levels(d$x) <- c("b", "a")', True),
        ("d$x <- ordered(d$x)", True),
        ("names(d) <- tolower(names(d))", True),
        ("d[, x := shift(x), by = g]", True),
        ("if (nrow(d) > 5) d <- d[d$k == 1, ]", True),
        ("for (v in names(e)) d[[v]] <- 0", True),
        ('source("missing.R")', True),
        ("this is not R", True),
        ("d$u <- rnorm(10)", False),
        ("e <- merge(d, f); summary(d)", False),
        ("d$x[d$x < 0] <- NA", False),
        ("change <- function(d) { d$x <- rnorm(10); d }\nchange(d)", False),
    ],
)
def test_skipped_line_prevents_a_refit_only_if_it_can_change_the_model(read_script, statement, is_obstacle):
    (model,) = read_script(f'd <- read.csv("study.csv")\n{statement}\nlm(y ~ x, d)')
    assert bool(model.formula.refit_obstacles) == is_obstacle


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("lm(mystery(), d)", "formula is not known"),
        ("f <- y ~ a\nif (mystery()) f <- y ~ b\nlm(f, d)", "formula is not known"),
        ("if (FALSE) lm(y ~ a, d)", "never runs"),
        ("lm(y ~ ., d)", "Name each column"),
        ("lm(d$y[d$k == 1] ~ d$x[d$k == 1])", "not a column"),
        ("feols(y ~ x, d, split = ~g)", "split"),
        ("nls(y ~ a * x, data = d)", "nls()"),
        ("gam(y ~ s(x, by = g), data = d)", "one variable"),
    ],
)
def test_unknown_model_is_listed_and_never_guessed(read_script, statement, reason):
    models = read_script(f"lm(y ~ z, d)\n{statement}")
    assert format_models(models) == ["y ~ z"]
    assert [reason in line.reason for line in models.skipped if line.is_model] == [True]


def test_constant_that_a_column_masks_is_refused(read_script):
    (model,) = read_script("k <- 2\nlm(y ~ x, subset(d, x > k))")
    with pytest.raises(dw.FormulaError, match="k is both"):
        resolve_names(model.formula, ["y", "x", "k"])


def test_family_is_not_applied_to_a_function_that_ignores_it():
    formula = read_formula("lm(y ~ x, d, family = binomial)")
    assert formula.family == "linear"
    assert "family" in formula.refit_obstacles[0]


def test_later_standard_errors_are_noted(read_script):
    (model,) = read_script("m <- lm(y ~ x, d)\ncoeftest(m, vcov = vcovHC)")
    assert "Line 2" in model.formula.notes[0]


def test_only_r_chunks_are_read(read_script):
    text = "lm(y ~ a)\n```{r, eval=FALSE}\nd <- subset(d, k > 1)\n```\n"
    text += "```{python}\nlm(y ~ b)\n```\n```{r}\nlm(y ~ x, d)\n```"
    (model,) = read_script(text, "paper.qmd")
    assert (model.line, model.formula.steps) == (9, ())


@pytest.mark.parametrize(
    "script",
    [
        "for (i in 1:100) for (j in 1:100) for (k in 1:100) lm(y ~ x, d)",
        's <- "x"\n' + "s <- paste(s, s)\n" * 40,
        "f <- function() f()\nf()",
        "f <- function(n) if (n > 0) { f(n - 1); f(n - 1) }\nf(30)",
        'source("paper.R")',
        "lm(" * 5_000,
    ],
    ids=["nested loops", "string doubling", "recursion", "call tree", "self-inclusion", "nesting"],
)
def test_expansion_limits_are_enforced_quickly(read_script, script):
    start = time.process_time()
    with pytest.raises(dw.FormulaError, match=r"more than|too deeply"):
        read_script(script)
    assert time.process_time() - start < 10


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("rbind(a, b)", {"s": True, "u": False, "v": False}),
        ("bind_rows(a, b, unknown)", {"s": False, "u": False, "v": False}),
        ('inner_join(a, b, by = "id")', {"s": True, "u": True, "v": False}),
        ('merge(x = a, y = b, by = "id")', {"s": True, "u": True, "v": False}),
        ('left_join(a, b, by = "id")', {"s": True, "u": True}),
    ],
)
def test_filters_of_every_combined_frame_are_selections(read_script, expression, expected):
    (model,) = read_script(
        "d <- filter(d, s == 1)\na <- filter(d, u == 1)\nb <- mutate(d, k = v > 2) %>% filter(k)\n"
        f"lm(y ~ x, {expression})"
    )
    assert {names[0]: is_exact for names, is_exact in Lineage(model.formula, ()).selections} == expected
    assert model.formula.refit_obstacles


def test_repeated_stacking_reaches_a_limit_or_ends_quickly(read_script):
    start = time.process_time()
    with suppress(dw.FormulaError):
        read_script("for (i in 1:100) d <- rbind(filter(d, u > i), filter(d, v > i))\nlm(y ~ x, d)")
    assert time.process_time() - start < 5


def test_period_of_dynlm_is_a_restriction():
    formula = read_formula("dynlm(y ~ x, start = c(1981, 1))")
    assert [type(step) for step in formula.steps] == [Filter]
    assert any("start and end" in obstacle for obstacle in formula.refit_obstacles)


@pytest.mark.parametrize("call", ["geeglm(y ~ x, data = d, id = j)", 'logitmfx(y ~ x, d, clustervar1 = "j")'])
def test_clusters_of_audit_only_functions_are_read(call):
    formula = read_formula(call)
    assert (formula.errors, formula.cluster) == ("robust", "j")


@pytest.mark.parametrize(
    "script", ['plm(y ~ x + t, d, index = c("i", "t"))', 'p <- pdata.frame(d, index = c("i", "t"))\nlm(y ~ x + t, p)']
)
def test_index_columns_of_plm_are_factors(read_script, script):
    (model,) = read_script(script)
    assert [factor.categorical for (factor,) in model.formula.terms] == [False, True]
    assert not model.formula.refit_obstacles


def test_rename_evaluates_a_computed_column_name(read_script):
    (model,) = read_script('v <- c("a", "b")\nlm(y ~ x, rename(d, "x" = v[2]))')
    assert collect_variables(Lineage(model.formula, ()).get_definition("x")) == ("b",)
    assert not model.formula.refit_obstacles
