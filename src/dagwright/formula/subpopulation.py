"""The condition that selects a survey's subpopulation."""

from collections.abc import Container

from dagwright.errors import DagwrightError
from dagwright.formula.arithmetic import TOKEN_PATTERN, parse_call
from dagwright.formula.tokens import TokenStream
from dagwright.formula.tree import Constant, Expression, Operation, Variable
from dagwright.spelling import format_option


def parse_subpopulation(text: str, column_names: Container[str] = ()) -> Expression:
    """Read a condition in the syntax of a formula's `I(...)`, or the name of an indicator column."""
    if not isinstance(text, str):
        example = format_option("subpopulation", "age >= 20")
        raise DagwrightError(f"{format_option('subpopulation')} must be a condition written as text, as in {example}.")
    if text in column_names:
        return Operation("!=", (Variable(text), Constant(0.0)))
    tokens = TokenStream(text, TOKEN_PATTERN)
    condition = parse_call(tokens, allows_operators=True)
    if tokens.peek_token().kind != "end":
        raise tokens.build_expected_error("the end of the condition", "Compare with ==, and join with & or |.")
    return condition
