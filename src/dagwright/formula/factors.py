"""Parse one factor of a formula: a column, an expression, a categorical, a polynomial or a spline."""

from dataclasses import replace

from dagwright.formula.arithmetic import parse_call, parse_constant, parse_name, peek_function_name
from dagwright.formula.tokens import TokenStream
from dagwright.formula.tree import Expression, Factor, Polynomial, Term, Variable, collect_variables
from dagwright.formula.write import (
    make_categorical_factor,
    make_numeric_factor,
    make_orthogonal_factor,
    make_power_factor,
    make_spline_factor,
)

MAX_DEGREE = 10
MAX_SPLINE_COLUMNS = 30
_MAX_LEVEL_INDEX = 10_000

_CATEGORICAL_FUNCTIONS = ("C", "factor", "as.factor", "i", "relevel")


def parse_factors(tokens: TokenStream) -> list[Term]:
    """Read one variable. A polynomial gives a term for each power, and `i(g, x)` a term with two factors."""
    function = peek_function_name(tokens)
    if function not in (*_CATEGORICAL_FUNCTIONS, "poly", "ns", "cr"):
        return [(make_numeric_factor(_parse_column_expression(tokens)),)]
    tokens.consume_token(), tokens.consume_token()
    with tokens.track_nesting():
        if function == "poly":
            terms: list[Term] = [(factor,) for factor in _parse_polynomial(tokens)]
        elif function == "i":
            terms = [_parse_fixest_indicators(tokens)]
        elif function in _CATEGORICAL_FUNCTIONS:
            terms = [(_parse_categorical(tokens, function),)]
        else:
            terms = [(_parse_spline(tokens, function),)]
    tokens.expect_token(")", f"{function}() takes no other argument here.")
    return terms


def parse_integer(tokens: TokenStream, minimum: int, maximum: int) -> int:
    token = tokens.peek_token()
    if token.kind != "number" or not (minimum <= float(token.text) <= maximum and float(token.text).is_integer()):
        raise tokens.build_expected_error(f"a whole number from {minimum} to {maximum}")
    return int(float(tokens.consume_token().text))


def _parse_column_expression(tokens: TokenStream) -> Expression:
    start = tokens.peek_token()
    expression = parse_call(tokens) if start.kind == "name" else Variable(parse_name(tokens))
    if not collect_variables(expression):
        raise tokens.build_error("This term has no column.", start)
    return expression


def _parse_categorical_argument(tokens: TokenStream) -> Factor:
    """Read a column, or a nested call such as `relevel(g, "b")`, whose base level is retained."""
    if peek_function_name(tokens) not in _CATEGORICAL_FUNCTIONS:
        return make_categorical_factor(parse_name(tokens))
    ((factor, *interacted),) = parse_factors(tokens)
    if interacted:
        raise tokens.build_error("An interaction cannot be converted to a categorical variable.")
    return factor


def _parse_categorical(tokens: TokenStream, function: str) -> Factor:
    factor = _parse_categorical_argument(tokens)
    if not tokens.accept_token(","):
        return factor
    name = factor.variables[0]
    if function == "relevel":
        _accept_keyword(tokens, "ref")
        return _parse_r_reference(tokens, factor)
    if _accept_keyword(tokens, "ref"):
        return make_categorical_factor(name, parse_constant(tokens))
    contrast = tokens.accept_token("Treatment", "contr.treatment")
    if not contrast:
        raise tokens.build_error(
            'Only a base level can follow, as in C(x, Treatment("a")) or i(x, ref=2). For an interaction, write C(x):z.'
        )
    if tokens.accept_token("(") and not tokens.accept_token(")"):
        is_position = tokens.peek_token().text == "base"
        _accept_keyword(tokens, "reference", "base")
        factor = (
            _parse_r_reference(tokens, factor) if is_position else make_categorical_factor(name, parse_constant(tokens))
        )
        tokens.expect_token(")")
    return factor


def _parse_r_reference(tokens: TokenStream, factor: Factor) -> Factor:
    """In R a string names a level, and a number is an index into the levels."""
    if tokens.peek_token().kind == "string":
        return make_categorical_factor(factor.variables[0], parse_constant(tokens))
    if factor.reference is not None:
        raise tokens.build_error("These levels were already reordered. Name the base level in quotes.")
    return replace(factor, reference=float(parse_integer(tokens, 1, _MAX_LEVEL_INDEX)), reference_rule="position")


def _parse_fixest_indicators(tokens: TokenStream) -> Term:
    """Read the arguments of `i(g)`, `i(g, 2)`, `i(g, ref=2)` or `i(g, x, ref=2)`."""
    factor = _parse_categorical_argument(tokens)
    interacted: Term = ()
    while tokens.accept_token(","):
        is_reference = _accept_keyword(tokens, "ref") or tokens.peek_token().kind not in ("name", "quoted")
        if is_reference:
            factor = replace(make_categorical_factor(factor.variables[0], parse_constant(tokens)), omits_reference=True)
            continue
        _accept_keyword(tokens, "var")
        if interacted or tokens.peek_token(1).text == "=" or tokens.peek_token().text.startswith("i."):
            raise tokens.build_error("i() takes a categorical column, one numeric column and one ref here.")
        interacted = (make_numeric_factor(_parse_column_expression(tokens)),)
    return (factor, *interacted)


def _parse_polynomial(tokens: TokenStream) -> list[Factor]:
    base = _parse_column_expression(tokens)
    tokens.expect_token(",", "Give the degree, as in poly(age, 2).")
    _accept_keyword(tokens, "degree")
    degree = parse_integer(tokens, 1, MAX_DEGREE)
    has_option = tokens.peek_token(1).text == "raw" and tokens.accept_token(",") and _accept_keyword(tokens, "raw")
    if has_option and (tokens.accept_token("T", "F") or parse_constant(tokens)) in ("F", 0):
        return [make_orthogonal_factor(Polynomial(base, degree), power) for power in range(1, degree + 1)]
    return [make_power_factor(base, exponent) for exponent in range(1, degree + 1)]


def _parse_spline(tokens: TokenStream, function: str) -> Factor:
    name = parse_name(tokens)
    tokens.expect_token(",", f"Give the degrees of freedom, as in {function}(age, 4).")
    _accept_keyword(tokens, "df")
    column_count = parse_integer(tokens, 1 + (function == "cr"), MAX_SPLINE_COLUMNS)
    if function == "ns":
        return make_spline_factor(name, column_count)
    # patsy counts the constant among the columns of cr(), unless they are centred.
    if not tokens.accept_token(","):
        return make_spline_factor(name, column_count - 1)
    if not _accept_keyword(tokens, "constraints") or parse_constant(tokens) != "center":
        raise tokens.build_error('cr() takes only df and constraints="center" here.')
    return make_spline_factor(name, column_count)


def _accept_keyword(tokens: TokenStream, *names: str) -> bool:
    return tokens.peek_token(1).text == "=" and bool(tokens.accept_token(*names) and tokens.consume_token())
