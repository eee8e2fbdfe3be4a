"""Stata's expressions, as in `if` and `generate`. An unsupported function becomes an opaque operation."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

from dagwright.errors import FormulaError
from dagwright.formula.stata.syntax import remove_quotes
from dagwright.formula.stata.varlist import apply_time_operators
from dagwright.formula.tokens import NAME_CHARACTER, TokenStream
from dagwright.formula.tree import (
    MISSING,
    UNKNOWN_COLUMN,
    UNKNOWN_SCALAR,
    Constant,
    Expression,
    Operation,
    Variable,
    join_operands,
    make_operation,
    negate_condition,
)

MAX_OPERATIONS = 150
UNKNOWN_VALUE = "\ue000"
"""Stands in expanded text for a macro that holds one number or string that only running the script would give."""
LAST_SAMPLE = "e(sample)"

_NAME = rf"(?:{NAME_CHARACTER}|{UNKNOWN_VALUE})"
_TOKEN_PATTERN = re.compile(
    r"(?P<space>\s+)"
    rf"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!{_NAME}|\.[^\W\d]))"
    r"""|(?P<string>`"(?:(?!"').)*+"'|"[^"]*")"""
    r"|(?P<literal>(?:[ersc]|t[cCdwmqh]|[dwmqh])\([^()]*+\)|_(?:b|se|coef)\[[^\]]*+\])"
    rf"|(?P<prefix>{_NAME}++\.(?=[^\W\d]))|(?P<name>{_NAME}+)|(?P<missing>\.[a-z]?)"
    r"|(?P<sign>[=!~<>]=|.)",
    re.DOTALL,
)
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_PRECEDENCE = {"|": 1, "&": 2, **dict.fromkeys(_COMPARISONS, 3), "+": 4, "-": 4, "*": 5, "/": 5, "**": 7}
_NEGATION_PRECEDENCE = 6
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_OPERATOR_ALIASES = {"^": "**", "~=": "!="}
_UNARY_FUNCTIONS = {
    **{name: name for name in ("log", "log10", "log1p", "exp", "sqrt", "abs", "asinh", "floor", "ceil", "trunc")},
    "ln": "log",
    "ln1p": "log1p",
    "int": "trunc",
}
_ROW_DEPENDENT_FUNCTION = re.compile(
    r"sum|uniform|r(uniform(int)?|normal|binomial|poisson|beta|gamma|chi2|t|exponential|logistic|weibull|nbinomial)"
)
_SCALAR_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": math.pow,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "neg": operator.neg,
    "mod": operator.mod,
    "abs": abs,
    "min": min,
    "max": max,
    **{name: getattr(math, name) for name in ("log", "log10", "exp", "sqrt", "floor", "ceil", "trunc")},
    "&": lambda left, right: bool(left and right),
    "|": lambda left, right: bool(left or right),
    "if": lambda condition, if_true, if_false: if_true if condition else if_false,
    "is_missing": lambda value: value == "",
}


def parse_expression(text: str, symbols: Mapping[str, Expression] | None = None) -> Expression:
    """Parse an expression. `symbols` gives the values of scalars, and of `LAST_SAMPLE`."""
    tokens = TokenStream(text, _TOKEN_PATTERN)
    expression = _ExpressionParser(tokens, symbols or {}).parse_expression()
    if tokens.peek_token().kind != "end":
        raise tokens.build_expected_error("an operator or the end")
    return expression


def evaluate_scalar(text: str, symbols: Mapping[str, Expression]) -> float | str | None:
    """Return the value of an expression in constants, or None if it has none."""
    try:
        return _evaluate(parse_expression(text, symbols))
    except (FormulaError, ArithmeticError, ValueError, TypeError, KeyError):
        return None


def _evaluate(expression: Expression) -> float | str:
    if isinstance(expression, Constant):
        return expression.value
    if isinstance(expression, Variable):
        raise KeyError(expression.name)
    value = _SCALAR_OPERATORS[expression.operator](*map(_evaluate, expression.operands))
    if not isinstance(value, str) and not math.isfinite(value):
        raise OverflowError
    return value if isinstance(value, str) else float(value)


class _ExpressionParser:
    """Precedence climbing. All of Stata's binary operators, `^` included, associate to the left."""

    def __init__(self, tokens: TokenStream, symbols: Mapping[str, Expression]) -> None:
        self.tokens = tokens
        self.symbols = symbols
        self.operation_count = 0

    def parse_expression(self, min_precedence: int = 1) -> Expression:
        with self.tokens.track_nesting():
            left, is_comparison = self._parse_operand(), False
            while _PRECEDENCE.get(sign := self._peek_operator(), 0) >= min_precedence:
                self.tokens.consume_token()
                self._count_operations(1)
                right = self.parse_expression(_PRECEDENCE[sign] + 1)
                # The manual and the program disagree on the order of chained comparisons.
                is_chained, is_comparison = is_comparison and sign in _COMPARISONS, sign in _COMPARISONS
                left = make_operation("opaque", left, right) if is_chained else _build_binary(sign, left, right)
        return left

    def _peek_operator(self) -> str:
        text = self.tokens.peek_token().text
        return _OPERATOR_ALIASES.get(text, text)

    def _count_operations(self, count: int) -> None:
        self.operation_count += count
        if self.operation_count > MAX_OPERATIONS:
            raise self.tokens.build_error(f"An expression has more than {MAX_OPERATIONS} operations.")

    def _parse_operand(self) -> Expression:
        tokens = self.tokens
        if sign := tokens.accept_token("-", "+"):
            value = self.parse_expression(_NEGATION_PRECEDENCE + 1)
            if isinstance(value, Constant) and isinstance(value.value, float) and sign == "-":
                return Constant(-value.value)
            return value if sign == "+" else make_operation("neg", value)
        if tokens.accept_token("!", "~"):
            return negate_condition(self.parse_expression(_PRECEDENCE["**"] + 1))
        if tokens.accept_token("("):
            inner = self.parse_expression()
            tokens.expect_token(")")
            return inner
        if tokens.peek_token().kind in ("sign", "end"):
            raise tokens.build_expected_error("a variable, a number or a function")
        kind, text, _ = tokens.consume_token()
        if kind == "number" and math.isfinite(float(text)):
            return Constant(float(text))
        if kind == "string" and UNKNOWN_VALUE not in text:
            return Constant(remove_quotes(text))
        if kind == "prefix":
            with tokens.track_nesting():
                return _apply_prefix(text, self._parse_operand())
        if text == LAST_SAMPLE:
            return self.symbols.get(text, UNKNOWN_COLUMN)
        if text == ".":
            return MISSING
        if kind == "literal":
            return _parse_date(text) or self.symbols.get(text, UNKNOWN_SCALAR)
        return self._parse_name(text) if kind == "name" else UNKNOWN_SCALAR

    def _parse_name(self, name: str) -> Expression:
        if self.tokens.accept_token("("):
            arguments = self._parse_arguments(")")
            self._count_operations(1 + len(arguments) // 10)
            return _build_call(name, arguments)
        if self.tokens.accept_token("["):
            indices = self._parse_arguments("]")
            return UNKNOWN_SCALAR if len(indices) == 2 else UNKNOWN_COLUMN  # A matrix element, or another row.
        if name == UNKNOWN_VALUE:
            return UNKNOWN_SCALAR
        if UNKNOWN_VALUE in name and name in self.symbols:
            # A macro is text, so a negative value would be raised to a power before it is negated.
            return UNKNOWN_SCALAR if self._peek_operator() == "**" else self.symbols[name]
        if name in ("_n", "_N", "_rc") or UNKNOWN_VALUE in name:
            return UNKNOWN_COLUMN
        return Constant(math.pi) if name == "_pi" else self.symbols.get(name, Variable(name))

    def _parse_arguments(self, closing: str) -> list[Expression]:
        arguments: list[Expression] = []
        while not self.tokens.accept_token(closing):
            if arguments:
                self.tokens.expect_token(",")
            arguments.append(self.parse_expression())
        return arguments


def _parse_date(text: str) -> Constant | None:
    """Return the periods since 1960 of `td(01jan2020)`, `tm(2020m1)` or `tq(2020q1)`."""
    if match := re.fullmatch(r"t([mq])\(\s*([0-9]{4})\1([0-9]{1,2})\s*\)", text):
        return Constant(float((int(match[2]) - 1960) * (12 if match[1] == "m" else 4) + int(match[3]) - 1))
    match = re.fullmatch(r"t?d\(\s*([0-9]{1,2}) ?([a-z]{3})[a-z]* ?([0-9]{4})\s*\)", text.lower())
    try:
        day = date(int(match[3]), _MONTHS.index(match[2]) + 1, int(match[1])) if match else None
    except ValueError:
        return None
    return Constant(float((day - date(1960, 1, 1)).days)) if day else None


def _apply_prefix(prefix: str, operand: Expression) -> Expression:
    if prefix[:-1].isascii() and prefix[:-1].isdigit():
        is_level = make_operation("==", operand, Constant(float(prefix[:-1])))
        return make_operation("if", make_operation("is_missing", operand), MISSING, is_level)
    lagged = apply_time_operators(prefix[:-1], operand) if isinstance(operand, Variable) else None
    return lagged or make_operation("opaque", operand, UNKNOWN_COLUMN)


def _build_binary(sign: str, left: Expression, right: Expression) -> Expression:
    if sign in ("==", "!=") and Constant("") in (left, right):
        is_empty = make_operation("is_missing", left if right == Constant("") else right)
        return is_empty if sign == "==" else negate_condition(is_empty)
    is_repetition = sign == "*" and any(isinstance(e, Constant) and isinstance(e.value, str) for e in (left, right))
    return make_operation("opaque" if is_repetition else sign, left, right)


def _build_call(name: str, arguments: list[Expression]) -> Expression:
    match name, arguments:
        case _, [argument] if name in _UNARY_FUNCTIONS:
            return make_operation(_UNARY_FUNCTIONS[name], argument)
        case "round", [argument]:
            return make_operation("floor", make_operation("+", argument, Constant(0.5)))
        case "strpos", [Constant(str(text)), Constant(str(part))] if part and text.isascii():
            return Constant(text.find(part) + 1.0)
        case "regexm", [Constant(str(text)), Constant(str(pattern))] if re.fullmatch(r"\^?\w+\$?", pattern):
            return Constant(float(bool(re.search(pattern, text))))
        case "mdy", [Constant(float(month)), Constant(float(day)), Constant(float(year))] if month in range(1, 13):
            return _parse_date(f"td({day:g}{_MONTHS[int(month) - 1]}{year:g})") or MISSING
        case "ym" | "yq", [year, period]:
            years = make_operation("-", year, Constant(1960.0))
            periods = make_operation("*", years, Constant(12.0 if name == "ym" else 4.0))
            return make_operation("+", periods, make_operation("-", period, Constant(1.0)))
        case "scalar", [argument]:
            return UNKNOWN_SCALAR if isinstance(argument, Variable) else argument
        case "missing" | "mi", [_, *_]:
            return join_operands("|", [make_operation("is_missing", argument) for argument in arguments])
        case "min" | "max", [_, _, *_]:
            return join_operands(name, arguments)
        case "mod", [_, _]:
            return make_operation("mod", *arguments)
        case "cond", [_, _, _]:
            return make_operation("if", *arguments)
        case "inlist", [Variable() | Constant() as value, _, *_]:
            return join_operands("|", [_build_binary("==", value, level) for level in arguments[1:]])
        case "inrange", [Variable() | Constant() as value, Constant() as lower, Constant() as upper]:
            return make_operation("&", make_operation(">=", value, lower), make_operation("<=", value, upper))
    is_row_dependent = not arguments or _ROW_DEPENDENT_FUNCTION.fullmatch(name)
    return Operation("opaque", (*arguments, UNKNOWN_COLUMN) if is_row_dependent else tuple(arguments))
