import random

import pytest

from dagwright.errors import FormulaError
from dagwright.formula.read import read_formula
from dagwright.formula.tree import Constant, Operation, Variable
from dagwright.formula.write import make_column_term, regenerate_text, update_formula


def parse_term_labels(model):
    return [":".join(factor.label for factor in term) for term in read_formula(model).terms]


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("a*b + c", ["a", "b", "c", "a:b"]),
        ("a:b + b:a + a:a", ["a", "a:b"]),
        ("(a + b + c)^2 - a:c", ["a", "b", "c", "a:b", "b:c"]),
        ("(a + b)**3", ["a", "b", "a:b"]),
        ("(a + b)/c", ["a", "b", "a:b:c"]),
        ("a - a + b + a", ["b", "a"]),
        ("np.log(a) + log(a) + np.arcsinh(b)", ["log(a)", "asinh(b)"]),
        ("I(a^2) + I(a ** 2) + I(b)", ["I(a**2)", "b"]),
        ("factor(a) + C(a) + i(a) + as.factor(a)", ["C(a)"]),
        ("poly(a, 3, raw=TRUE):b", ["a:b", "I(a**2):b", "I(a**3):b"]),
        ("ns(a, df=4) + cr(b, 4)", ["ns(a, 4)", "ns(b, 3)"]),
        ("cr(b, df=4, constraints='center')", ["ns(b, 4)"]),
        ("`a b` + Q('c-d') + e.f + âge + 年齢 + आयु", ["a b", "c-d", "e.f", "âge", "年齢", "आयु"]),
        ("a\u00a0+\n I(g == “x”)", ["a", 'I(g == "x")']),
        ("C + log + i", ["C", "log", "i"]),
        ("1", []),
    ],
)
def test_terms_are_expanded(right, expected):
    assert parse_term_labels(f"y ~ {right}") == expected


def test_expansion_agrees_with_patsy():
    from patsy import ModelDesc

    def generate_expression(depth):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice("abcde")
        text = f"{generate_expression(depth - 1)} {rng.choice('++*:/')} {generate_expression(depth - 1)}"
        return f"({text})" if rng.random() < 0.5 else text

    rng = random.Random(0)
    for _ in range(200):
        text = f"y ~ {generate_expression(3)} - {generate_expression(1)}"
        patsy_terms = ModelDesc.from_formula(text).rhs_termlist
        expected = {frozenset(f.name() for f in term.factors) for term in patsy_terms if term.factors}
        assert {frozenset(label.split(":")) for label in parse_term_labels(text)} == expected, text


@pytest.mark.parametrize(
    ("right", "intercept"), [("x", True), ("0 + x", False), ("x - 1", False), ("-1 + x", False), ("x + -1", False)]
)
def test_intercept_is_parsed(right, intercept):
    assert read_formula(f"y ~ {right}").intercept is intercept


def test_arithmetic_follows_operator_precedence():
    x, two = Variable("x"), Constant(2.0)
    ((factor,),) = read_formula("y ~ I(-x^2 - x/2 > 2)").terms
    negated = Operation("neg", (Operation("**", (x, two)),))
    difference = Operation("-", (negated, Operation("/", (x, two))))
    assert factor.expression == Operation(">", (difference, two))


@pytest.mark.parametrize(
    "written", ["C(g, Treatment('b'))", "C(g, Treatment(reference='b'))", "relevel(factor(g), ref='b')"]
)
def test_reference_level_applies_to_every_term(written):
    (main,), (crossed, _) = read_formula(f"y ~ C(g):x + {written}").terms
    assert main.reference == crossed.reference == "b"


def test_fixed_effects_are_parsed():
    formula = read_formula("y ~ x | a + b^c + c^b")
    assert formula.fixed_effects == (("a",), ("b", "c"))
    assert formula.variables == ("x", "a", "b", "c")


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("y ~ d + x | z + x", "y ~ x | d ~ z"),
        ("y ~ d + x | . - d + z", "y ~ x | d ~ z"),
        ("y ~ x | g | d ~ z", "y ~ x | g | d ~ z"),
        ("y ~ x | g | (d ~ z) | 0", "y ~ x | g | d ~ z"),
        ("y ~ d | z", "y ~ d | z"),
        ("y ~ treated * post | unit + post", "y ~ treated + post + treated:post | unit + post"),
        ("y ~ x | g[t] + h[[t]]", "y ~ x | g + g[[t]] + h[[t]]"),
        ("y ~ offset(log(t)) + x + (1 + x | g)", "y ~ x + (1 | g) + offset(log(t))"),
        ("y ~ i(t, z, ref = 2)", "y ~ i(t, ref=2):z"),
        ("y ~ factor(relevel(g, ref = 'b'))", 'y ~ C(g, Treatment("b"))'),
        ("y ~ relevel(factor(g), 2)", "y ~ relevel(factor(g), ref=2)"),
        ("p == 0 ~ splines::ns(x, df = 3)", "I(p == 0) ~ ns(x, 3)"),
    ],
)
def test_later_parts_and_r_syntax_are_parsed(text, canonical):
    assert regenerate_text(read_formula(text)).text == canonical
    assert regenerate_text(read_formula(canonical)).text == canonical


def test_update_formula_regenerates_the_text():
    formula = read_formula("probit y x c.x#c.m m, absorb(g h)")
    changed = update_formula(formula, add=[make_column_term("z", True), make_column_term("x")], drop=["m", "h"])
    assert changed.text == "probit y x i.z, absorb(g)"
    assert changed.family == "probit"
    assert regenerate_text(update_formula(changed, add=[make_column_term("my z")])).text == "y ~ x + C(z) + `my z` | g"


@pytest.mark.parametrize(
    "text",
    [
        "log(y) ~ 0 + I((a - (b - c)) / (d * e)) + I((-2)**a) + I((a**b)**c) + I(-(a + b))",
        "y ~ I((a < b) == (c < d)) + I(!a | b & c) + Q('a`b') + `TRUE` + I(g != 'say \"no\"')",
    ],
)
def test_regenerated_text_round_trips(text):
    formula = read_formula(text)
    assert read_formula(regenerate_text(formula).text).terms == formula.terms


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Expected a formula"),
        ("~ x", "outcome is missing"),
        ("y ~", "column's name"),
        ("y ~ .", "Name each column"),
        ("y ~ x z", "backticks"),
        ("y ~ x + y", "both sides"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ x:offset(t)", "term of its own"),
        ("y ~ x | g | d ~ x", "instrument that is not a regressor"),
        ("y ~ x | g | h", "Expected instruments"),
        ("y ~ i(g, x, keep=1)", "one numeric column"),
        ("y ~ C(g, Sum)", "base level"),
        ("y ~ i(g, ref=1) + i(g, ref=2)", "two different"),
        ("y ~ log(x, 2)", r"Expected '\)'"),
        ("y ~ I(x + 'a')", "Text can only"),
        ("y ~ I(1 < x < 2)", "two comparisons"),
        ("y ~ I(2)", "no column"),
        ("y ~ I(x * 1e999)", "a number"),
        ("lm(y ~ x | g, data = d)", "logical operator"),
        ("y + z ~ x", "arithmetic on the outcome"),
        ("y ~ I(__import__('os'))", "not supported"),
        ("y ~ open('file')", "not supported"),
        ("paper.do", "read_models"),
        (3, "not int"),
    ],
)
def test_invalid_formulas_are_rejected(text, message):
    with pytest.raises(FormulaError, match=message):
        read_formula(text)


def test_caret_marks_the_invalid_token():
    with pytest.raises(FormulaError) as caught:
        read_formula("y ~ " + "a + " * 40 + "scale(x)")
    _, line, carets = str(caught.value).splitlines()
    assert line[carets.index("^") : len(carets)] == "scale"


NAMES = [f"x{number}" for number in range(6_000)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ " + "x + " * 30_000, "characters"),
        ("y ~ " + "(" * 5_000 + "x", "nested"),
        ("y ~ I(" + "-" * 5_000 + "x)", "nested"),
        ("y ~ " + "factor(" * 5_000, "nested"),
        ("y ~ I(" + "x + " * 5_000 + "x)", "operations"),
        ("y ~ " + "*".join(NAMES[:40]), "more than"),
        ("y ~ (" + "+".join(NAMES[:500]) + ")^5", "more than"),
        ("y ~ " + "+".join(NAMES), "5,000 terms"),
        ("y ~ " + ":".join(NAMES[:13]), "multiplies"),
        ("y ~ " + "long" * 9_000 + "*" + "*".join(NAMES[:9]), "1,000,000 characters"),
        ("y ~ poly(x, 1e9)", "whole number"),
        ("reg y " + "(" * 5_000, "nested"),
        ("reg y " + "##".join(NAMES[:40]), "more than"),
    ],
    ids=lambda text: text[:14],
)
def test_size_limits_are_enforced(text, message):
    with pytest.raises(FormulaError, match=message):
        read_formula(text)
