import pickle
import time

import pytest

import dagwright as dw
from dagwright.formula.lineage import Lineage
from dagwright.formula.names import resolve_names
from dagwright.formula.stata.expressions import evaluate_scalar
from dagwright.formula.tree import Assignment, Filter
from dagwright.formula.write import regenerate_text


@pytest.fixture
def read_script(tmp_path):
    def read(text):
        (tmp_path / "paper.do").write_text(text, encoding="utf-8")
        return dw.read_models(tmp_path / "paper.do")

    return read


def count_filters(model):
    return sum(isinstance(step, Filter) for step in model.formula.steps)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('global c "a b"\nlocal d $c e\nreg y `d\' ${c}2', ["reg y a b e a b2"]),
        ("local a1 x\nlocal i 1\nglobal g1 z\nreg y `a`i'' ${g`i'}", ["reg y x z"]),
        ("foreach v in a b {\n local c `c' `v'\n reg y `c'\n}", ["reg y a", "reg y a b"]),
        ('foreach c in "" "a b" {\n reg y x `c\'\n}', ["reg y x", "reg y x a b"]),
        ("local l a b\nforeach v of local l {\n reg `v' x\n}", ["reg a x", "reg b x"]),
        ("forv i = 1(2)3 {\n reg y x`i' x`=`i'+1'\n}\nforv i = 2/1 {\n reg y z\n}", ["reg y x1 x2", "reg y x3 x4"]),
        ("local i 1\nwhile `i' < 3 {\n reg y x`i'\n local ++i\n}", ["reg y x1", "reg y x2"]),
        (
            "forv i = 1/3 {\n if `i' == 1 continue\n if `i' == 3 {\n reg y a\n }\n else reg y b\n}",
            ["reg y b", "reg y a"],
        ),
        ("local l a b c\nlocal m b\nlocal r: list l - m\nreg `: word 2 of `l'' `r'", ["reg b a c"]),
        (
            "#delimit ;\nreg y\n x; * reg y\n z;\nforeach v in a {;\nreg y `v';\n};\n#d cr\nreg y w",
            ["reg y x", "reg y a", "reg y w"],
        ),
        ("/* reg y a /* nested */\nreg y b */\n* note ///\nreg y c\nreg y x /// why\n z // w", ["reg y x z"]),
        ("reg y x /*\n*/ z\nexit\nreg y w", ["reg y x z"]),
        ("program define fit\n args v\n reg `v' x `2'\nend\nfit a\nfit b c", ["reg a x", "reg b x c"]),
        ("mata\nreg = 1\nend\nquietly {\n reg y x\n}\nreg", ["reg y x"]),
        ("forv i = 1/1000 {\n reg y x\n}", ["reg y x"]),
    ],
)
def test_macros_loops_and_comments_are_expanded(read_script, script, expected):
    assert [model.text for model in read_script(script)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("-2^2", -4), ("2^3^2", 64), ("1 | 0 & 0", 1), ("!0 + 1", 2), ("7 - 2 - 1", 4), ("round(2.5)", 3), ("x", None)],
)
def test_operators_have_stata_precedence(text, expected):
    assert evaluate_scalar(text, {}) == expected


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("reg y x $controls", "$controls"),
        ("reg y x `controls'", "controls"),
        ("forv i = 1/50 {\n global c $c x`i'\n}\nreg y $c", "$c"),
        ("ds a*\nreg y `r(varlist)'", "r(varlist)"),
        ("foreach v of varlist a* {\n reg y `v'\n}", "a*"),
        ("local c a\nif _rc {\n local c b\n}\nreg y `c'", "macro c"),
        ("levelsof g, local(l)\nforeach i of local l {\n local c `c' a\n}\nreg y x `c'", "macro c"),
        ("streg x", "streg"),
        ("program fit\n reg y x\nend", "never runs"),
    ],
)
def test_unknown_model_is_listed_and_never_guessed(read_script, script, reason):
    models = read_script(f"reg y z\n{script}")
    assert [model.text for model in models] == ["reg y z"]
    assert [reason in line.reason for line in models.skipped if line.is_model] == [True]


@pytest.mark.parametrize(
    ("statement", "is_obstacle"),
    [
        ("merge 1:1 id using other", True),
        ("mystery x", True),
        ("do missing.do", True),
        ("replace x = runiform()", True),
        ("replace x = x[_n-1] if missing(x)", True),
        ("keep in 1/10", True),
        ("keep $condition", True),
        ("fvset base 2 x", True),
        ("if _N > 5 {\n keep if z == 1\n}", True),
        ("foreach v of varlist x* {\n replace `v' = 0\n}", True),
        ("gen u = runiform()", False),
        ('summarize x\nlabel var x "a"\nsort x\ntab z', False),
        ("preserve\ncollapse x\nrestore", False),
        ("mystery\nuse other, clear", False),
    ],
)
def test_skipped_line_prevents_a_refit_only_if_it_can_change_the_model(read_script, statement, is_obstacle):
    (model,) = read_script(f"use study\n{statement}\nreg y x")
    assert bool(model.formula.refit_obstacles) == is_obstacle
    assert all("paper.do, line" in obstacle for obstacle in model.formula.refit_obstacles)


def test_restrictions_follow_preserve_save_and_use(read_script):
    models = read_script(
        "use study if a == 1\npreserve\ndrop if b > 1\nreg y x\ntempfile t\nsave `t'\nrestore\nreg y x\n"
        'use other.dta, clear\nreg y x\nuse "`t\'", clear\nreg y x'
    )
    assert list(map(count_filters, models)) == [2, 1, 0, 2]
    assert [(model.line, model.formula.dataset) for model in models] == [
        (4, "study"),
        (8, "study"),
        (10, "other"),
        (12, "study"),
    ]


def test_steps_are_pruned_to_the_dependencies(read_script):
    (model,) = read_script(
        "gen a = x^2\ngen b = z\nreplace a = 0 if w\nbys g: egen m = mean(a)\ncap gen m = 1\nreg y m"
    )
    assert [step.name for step in model.formula.steps if isinstance(step, Assignment)] == ["a", "a", "m"]
    assert pickle.loads(pickle.dumps(model)) == model


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("gen x_sq = x1^2\ndrop x2\nreg y x*", "y ~ x1 + x_sq"),
        ("rename g w\nreg y x1-x2", "y ~ x1 + w + x2"),
        ("tab g, gen(d)\nreg y d2-d3", "y ~ d2 + d3"),
        ("tab g, gen(d)\nreg y d*", "y ~ C(`d(all)`)"),
        ("gen income = x1\nreg y inc", "y ~ income"),
    ],
)
def test_wildcards_see_the_columns_of_their_line(read_script, script, expected):
    (model,) = read_script(script)
    resolved = resolve_names(model.formula, ["y", "x1", "g", "x2"])
    assert (regenerate_text(resolved).text, resolved.refit_obstacles) == (expected, ())


def test_wildcard_over_unknown_columns_is_an_obstacle(read_script):
    (model,) = read_script("levelsof g, local(l)\nforeach i of local l {\n gen x_`i' = g == `i'\n}\nreg y x*")
    assert resolve_names(model.formula, ["y", "x1", "g"]).refit_obstacles


def test_scalar_that_a_column_masks_is_refused(read_script):
    (model,) = read_script("scalar k = 2\nreg y x if x > k")
    assert resolve_names(model.formula, ["y", "x"]).restriction.operands[1].value == 2
    with pytest.raises(dw.FormulaError, match="k is both"):
        resolve_names(model.formula, ["y", "x", "k"])


def test_only_do_files_below_the_directory_are_included(tmp_path):
    (tmp_path / "package" / "code").mkdir(parents=True)
    (tmp_path / "outside.do").write_text("reg secret x")
    (tmp_path / "package" / "code" / "tables.do").write_text("\nreg y $c `1'")
    (tmp_path / "package" / "main.do").write_text('global c a\ndo "C:/me/code/tables" b\ndo ../outside.do')
    models = dw.read_models(tmp_path / "package" / "main.do")
    assert [(model.name, model.text) for model in models] == [("code/tables.do:2", "reg y a b")]
    assert [line.line for line in models.skipped] == [3]


def test_file_of_models_may_have_the_suffix_of_a_do_file(read_script):
    (model,) = read_script("[Table 1]\ncase = a, b\nprobit y x\n    a b, robust")
    assert (model.name, model.columns, model.formula.variables) == ("Table 1", {"case": "a, b"}, ("x", "a", "b"))


@pytest.mark.parametrize(
    "script",
    [
        "forv i = 1/100000000 {\n reg y x\n}",
        "forv i = 1/100 {\nforv j = 1/100 {\nforv k = 1/100 {\n reg y x`i'`j'`k'\n}\n}\n}",
        "local a x\n" + "local a `a' `a'\n" * 40 + "reg y `a'",
        "while 1 {\n}",
        "do paper.do",
        "program again\n again\nend\nagain",
        "if 1 {\n" * 1_000,
    ],
    ids=["long loop", "nested loops", "macro doubling", "endless loop", "self-inclusion", "recursion", "nesting"],
)
def test_expansion_limits_are_enforced_quickly(read_script, script):
    start = time.process_time()
    with pytest.raises(dw.FormulaError, match="more than"):
        read_script(script)
    assert time.process_time() - start < 10


def list_selected_variables(model):
    return {name for selection in Lineage(model.formula, ()).selections for name in selection.variables}


def test_svy_prefix_reads_weights_and_clusters_from_svyset(read_script):
    models = read_script("svyset psu [pw=w], strata(s) || unit\nsvyset\nsvy: reg y x\nreg y x\nuse b\nsvy: reg y x")
    assert [(m.formula.weights, m.formula.cluster) for m in models] == [("w", "psu"), (None, None), (None, None)]
    assert models[0].formula.survey.strata == "s"
    assert [bool(m.formula.refit_obstacles) for m in models] == [False, False, True]


def test_bootstrap_prefix_reads_its_cluster_options(read_script):
    (model,) = read_script("bootstrap, cluster(ward) idcluster(copy): areg y x, absorb(copy)")
    assert (model.formula.errors, model.formula.cluster) == ("bootstrap", "ward")
    assert Lineage(model.formula, ()).get_definition("copy").name == "ward"


@pytest.mark.parametrize("command", ["teffects ipw (y) (x z), osample(flag)", "duplicates tag id, gen(flag)"])
def test_variable_created_by_an_option_is_a_refit_obstacle(read_script, command):
    *_, unrestricted, restricted = read_script(f"{command}\nreg y x\nreg y x if flag == 0")
    assert not unrestricted.formula.refit_obstacles
    assert "creates a variable" in restricted.formula.refit_obstacles[0]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [("keep if missing(flag)", {"flag"}), ("drop if flag != .", {"flag"}), ("drop if missing(flag)", set())],
)
def test_keeping_missing_values_is_a_restriction(read_script, statement, expected):
    (model,) = read_script(f"{statement}\nreg y x")
    assert list_selected_variables(model) == expected


def test_long_complete_case_filter_is_no_restriction(read_script):
    names = " ".join(f"v{index}" for index in range(100))
    (model,) = read_script(f"egen count = rowmiss(y {names})\nkeep if count == 0\nreg y x")
    assert list_selected_variables(model) == set()
