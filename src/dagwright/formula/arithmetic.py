"""The arithmetic inside `I(...)` and functions such as `log(...)`."""

import math
import re

from dagwright.errors import format_list
from dagwright.formula.tokens import NAME_CHARACTER, TokenStream
from dagwright.formula.tree import ARITY, Constant, Expression, Operation, Variable

MAX_OPERATIONS = 100

NAME = rf"(?!\d|\.\d)(?:{NAME_CHARACTER}|\.)+"
TOKEN_PATTERN = re.compile(
    r"(?P<space>[\s\ufeff]+)"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<name>(?:[A-Za-z][\w.]*+::)?{NAME})"
    r"|(?P<quoted>`[^`]+`)"
    r"""|(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|“[^“”]*”|‘[^‘’]*’)"""
    r"""|(?P<unclosed>["'].*)"""
    r"|(?P<sign>\*\*|[=!<>]=|.)",
    re.DOTALL,
)

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
PRECEDENCE = {"|": 1, "&": 2, **dict.fromkeys(COMPARISONS, 3), "+": 4, "-": 4, "*": 5, "/": 5, "**": 7}
NEGATION_PRECEDENCE = 6
FUNCTIONS = tuple(name for name, arity in ARITY.items() if arity == 1 and name != "neg")
BOOLEAN_LITERALS = {"TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0}
_FUNCTION_ALIASES = {"arcsinh": "asinh", "ln": "log"}
_TERM_FUNCTIONS = ("I", "C", "factor", "i", "poly", "ns", "cr", "Q")


def peek_function_name(tokens: TokenStream) -> str | None:
    """The name of the function that is called next, without a module such as `np.`."""
    if tokens.peek_token().kind != "name" or tokens.peek_token(1).text != "(":
        return None
    name = re.sub(r"^((np|numpy|math)\.|.*::)", "", tokens.peek_token().text)
    return _FUNCTION_ALIASES.get(name, name)


def parse_name(tokens: TokenStream) -> str:
    """Read a column's name: bare, in backticks, or as `Q("...")`."""
    if peek_function_name(tokens) == "Q" and tokens.peek_token(2).kind == "string":
        tokens.consume_token(), tokens.consume_token()
        name = _unquote_string(tokens.consume_token().text)
        tokens.expect_token(")")
        return name
    token = tokens.peek_token()
    if token.text == ".":
        raise tokens.build_error("'.' for all other columns is not supported. Name each column.")
    if token.kind not in ("name", "quoted") or peek_function_name(tokens):
        raise tokens.build_expected_error("a column's name", "Put an unusual name in backticks: `my name`.")
    return tokens.consume_token().text.strip("`")


def parse_constant(tokens: TokenStream) -> float | str:
    if tokens.peek_token().kind == "string":
        return _unquote_string(tokens.consume_token().text)
    if tokens.peek_token().text in BOOLEAN_LITERALS:
        return BOOLEAN_LITERALS[tokens.consume_token().text]
    sign = -1.0 if tokens.accept_token("-") else 1.0
    if tokens.peek_token().kind != "number" or not math.isfinite(float(tokens.peek_token().text)):
        raise tokens.build_expected_error("a number or a quoted value")
    return sign * float(tokens.consume_token().text)


def parse_call(tokens: TokenStream, allows_operators: bool = False) -> Expression:
    """Read a name, `I(...)` or a function of arithmetic; with `allows_operators`, any arithmetic."""
    start = tokens.peek_token()
    parser = _ExpressionParser(tokens)
    expression = parser.parse_expression() if allows_operators else parser.parse_operand()
    if _has_invalid_string_operand(expression):
        raise tokens.build_error("Text can only be compared with a column, by == or !=.", start)
    return expression


class _ExpressionParser:
    """Precedence climbing, with R's order of operators."""

    def __init__(self, tokens: TokenStream) -> None:
        self.tokens = tokens
        self.operation_count = 0

    def parse_expression(self, min_precedence: int = 1) -> Expression:
        with self.tokens.track_nesting():
            left = self.parse_operand()
            while PRECEDENCE.get(operator := self._peek_operator(), 0) >= min_precedence:
                self.tokens.consume_token()
                right = self.parse_expression(PRECEDENCE[operator] + (operator != "**"))
                left = self._build_operation(operator, left, right)
                if operator in COMPARISONS and self._peek_operator() in COMPARISONS:
                    raise self.tokens.build_error("Join two comparisons with &, as in (a < x) & (x < b).")
        return left

    def parse_operand(self) -> Expression:
        tokens = self.tokens
        if tokens.accept_token("-"):
            value = self.parse_expression(NEGATION_PRECEDENCE)
            if isinstance(value, Constant) and isinstance(value.value, float):
                return Constant(-value.value)
            return self._build_operation("neg", value)
        if tokens.accept_token("!"):
            return self._build_operation("==", self.parse_expression(PRECEDENCE["=="]), Constant(0.0))
        if tokens.peek_token().text == "(":
            return self._parse_parenthesized()
        if tokens.peek_token().kind in ("number", "string") or tokens.peek_token().text in BOOLEAN_LITERALS:
            return Constant(parse_constant(tokens))
        function = peek_function_name(tokens)
        if function in (None, "Q"):
            return Variable(parse_name(tokens))
        if function != "I" and function not in FUNCTIONS:
            raise tokens.build_error(_describe_unknown_function(function))
        tokens.consume_token()
        inner = self._parse_parenthesized()
        return inner if function == "I" else self._build_operation(function, inner)

    def _parse_parenthesized(self) -> Expression:
        self.tokens.expect_token("(")
        inner = self.parse_expression()
        self.tokens.expect_token(")")
        return inner

    def _peek_operator(self) -> str:
        text = self.tokens.peek_token().text
        return "**" if text == "^" else text

    def _build_operation(self, operator: str, *operands: Expression) -> Operation:
        self.operation_count += 1
        if self.operation_count > MAX_OPERATIONS:
            raise self.tokens.build_error(
                f"One term has more than {MAX_OPERATIONS} operations. Compute it as a column."
            )
        return Operation(operator, operands)


def _describe_unknown_function(function: str) -> str:
    if function in ("offset", "strata", "cluster"):
        return f"{function}() must be a term of its own, added with +."
    if function in _TERM_FUNCTIONS:
        return f"{function}() cannot be used inside arithmetic."
    return (
        f"{function}() is not supported: compute it as a column of the data. A formula may use "
        f"{format_list((*_TERM_FUNCTIONS, *FUNCTIONS), max_items=20)}."
    )


def _has_invalid_string_operand(expression: Expression) -> bool:
    if not isinstance(expression, Operation):
        return isinstance(expression, Constant) and isinstance(expression.value, str)
    kinds = {type(operand) for operand in expression.operands}
    if expression.operator in ("==", "!=") and kinds == {Variable, Constant}:
        return False
    return any(map(_has_invalid_string_operand, expression.operands))


def _unquote_string(text: str) -> str:
    return re.sub(r"""\\(["'\\])""", r"\1", text[1:-1])
