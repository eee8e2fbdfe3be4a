"""Stata's variable lists: factor variables, interactions, time-series operators, wildcards and ranges."""

import re
from collections import Counter
from dataclasses import replace
from itertools import product
from math import comb, prod
from typing import Literal

from dagwright.errors import FormulaError
from dagwright.formula.expansion import MAX_TERMS, Product, TermExpander
from dagwright.formula.history import is_pattern
from dagwright.formula.stata.syntax import parse_numlist
from dagwright.formula.tokens import NAME_CHARACTER, Token, TokenStream
from dagwright.formula.tree import Constant, Expression, Factor, Term, Variable, join_operands, make_operation
from dagwright.formula.write import make_categorical_factor, make_numeric_factor, make_power_factor, normalize_terms

MAX_DIFFERENCE_ORDER = 5

_NAME = rf"(?:{NAME_CHARACTER}|[*?~])++"
_TOKEN_PATTERN = re.compile(
    r"(?P<space>[\s\ufeff]+)"
    r"|(?P<prefix>(?:[A-Za-z0-9]|\((?:[-0-9/ ,#]|\([-0-9]+\)|first|last|freq(?:uent)?)++\)){1,40}+\.)"
    rf"|(?P<name>{_NAME})|(?P<sign>\#\#|.)",
    re.DOTALL,
)
_TIME_OPERATOR = re.compile(r"([LFDS])([0-9]{0,4})", re.IGNORECASE)
_TIME_OPERATOR_LIST = re.compile(r"([LFDS])(?:\((.+?)\)(?![0-9])|([0-9]{0,4}))", re.IGNORECASE)
_FACTOR_OPERATOR = re.compile(
    r"(?P<continuous>c)|i?b(?:(?P<base>[0-9]{1,15})|\((?P<bracketed>[0-9]{1,15})\)|\(#(?P<position>[0-9]{1,4})\)"
    r"|\(?(?P<rule>n|first|last|freq)(?:uent)?\)?)|i?(?P<level>[0-9]{1,15})|i?\((?P<levels>.+)\)|i|I"
)
_BASE_RULES: dict[str, Literal["last", "frequent", "none"]] = {"last": "last", "freq": "frequent", "n": "none"}


def apply_time_operators(operators: str, variable: Variable) -> Expression | None:
    """Return the expression for a prefix such as `L2` or `LD`, or None if it is not a time-series operator."""
    matches = list(_TIME_OPERATOR.finditer(operators))
    if "".join(match[0] for match in matches) != operators or len(matches) > MAX_DIFFERENCE_ORDER:
        return None
    weight_by_lag = {0: 1}
    for match in matches:
        letter, order = match[1].upper(), int(match[2] or 1)
        if letter == "D" and order > MAX_DIFFERENCE_ORDER:
            return None
        if letter == "D":
            polynomial = {lag: (-1) ** lag * comb(order, lag) for lag in range(order + 1)}
        else:
            polynomial = {"L": {order: 1}, "F": {-order: 1}, "S": {order: -1, 0: 1}}[letter]
        combined: Counter[int] = Counter()
        for (lag, weight), (other_lag, other_weight) in product(weight_by_lag.items(), polynomial.items()):
            combined[lag + other_lag] += weight * other_weight
        weight_by_lag = dict(combined)
    addends: list[Expression] = []
    for lag, weight in sorted(weight_by_lag.items()):
        lagged = make_operation("lag", variable, Constant(float(lag))) if lag else variable
        addends.append(lagged if weight == 1 else make_operation("*", Constant(float(weight)), lagged))
    return join_operands("+", addends)


def convert_xi_interactions(text: str) -> str:
    """Rewrite the `i.a*x`, `i.a*i.b` and `i.a|x` of the `xi` prefix as factor variables."""
    text = re.sub(r"\b[iI]\.(\w+)\*[iI]\.(\w+)", r"i.\1##i.\2", text)
    text = re.sub(r"\b[iI]\.(\w+)\*(\w+)", r"i.\1##c.\2", text)
    return re.sub(r"\b[iI]\.(\w+)\|(\w+)", r"\2 i.\1#c.\2", text)


class VarlistParser:
    """Inside `#`, a variable with no prefix is categorical. A lagged variable becomes a derived column."""

    def __init__(self, text: str) -> None:
        self.tokens = TokenStream(text, _TOKEN_PATTERN)
        self.expander = TermExpander(self.tokens)
        self.derived_columns: dict[str, Expression] = {}

    def parse_terms(self) -> tuple[Term, ...]:
        """Parse variables up to the end, an `=`, a closing bracket or a bracket that contains `=`."""
        return self._to_terms(self._parse_list((), False))

    def parse_outcome(self) -> Factor:
        start = self.tokens.peek_token()
        match self._to_terms(self._parse_atom((), False)):
            case ((Factor(expression=Variable(), categorical=False) as outcome,),):
                return outcome
        raise self.tokens.build_error("The outcome must be one variable, without i. or a level.", start)

    def is_first_stage_next(self) -> bool:
        with self.tokens.look_ahead():
            return bool(self.tokens.accept_token("(") and self.tokens.find_top_level_token("="))

    def expect_end(self) -> None:
        if self.tokens.peek_token().kind != "end":
            hint = "Macros are read only in a do-file." if self.tokens.peek_token().text in ("$", "`") else ""
            raise self.tokens.build_expected_error("a variable, an option or the end", hint)

    def _to_terms(self, products: list[Product]) -> tuple[Term, ...]:
        return normalize_terms(map(_collapse_powers, self.expander.to_terms(products)))

    def _parse_list(self, prefixes: tuple[Token, ...], in_interaction: bool) -> list[Product]:
        products: list[Product] = []
        while (token := self.tokens.peek_token()).kind in ("name", "prefix") or token.text == "(":
            if self.is_first_stage_next():
                break
            products += self._parse_factorial(prefixes, in_interaction)
        return self.expander.deduplicate_products(products)

    def _parse_factorial(self, prefixes: tuple[Token, ...], in_interaction: bool) -> list[Product]:
        """`#` binds more tightly than `##`."""
        left = self._parse_interaction(prefixes, in_interaction or self._is_interaction_next())
        while self.tokens.accept_token("##"):
            right = self._parse_interaction(prefixes, True)
            interactions = self.expander.cross_products(left, right, keep_repeats=True)
            left = self.expander.deduplicate_products(left + right + interactions)
        return left

    def _parse_interaction(self, prefixes: tuple[Token, ...], in_interaction: bool) -> list[Product]:
        left = self._parse_atom(prefixes, in_interaction)
        while self.tokens.accept_token("#"):
            left = self.expander.cross_products(left, self._parse_atom(prefixes, True), keep_repeats=True)
        return left

    def _is_interaction_next(self) -> bool:
        """Whether `#` follows the next variable or bracket."""
        offset, depth = 0, 0
        while (token := self.tokens.peek_token(offset)).kind != "end":
            depth += (token.text == "(") - (token.text == ")")
            offset += 1
            if depth <= 0 and token.kind != "prefix":
                break
        return self.tokens.peek_token(offset).text in ("#", "##")

    def _parse_atom(self, prefixes: tuple[Token, ...], in_interaction: bool) -> list[Product]:
        tokens = self.tokens
        while tokens.peek_token().kind == "prefix" and len(prefixes) <= MAX_DIFFERENCE_ORDER:
            prefixes += (tokens.consume_token(),)
        if not tokens.accept_token("("):
            factors = self._parse_factors(prefixes, in_interaction)
            self.expander.count_products(len(factors))
            return list(map(self.expander.register_factor, factors))
        with tokens.track_nesting():
            products = self._parse_list(prefixes, in_interaction)
        if not products:
            raise tokens.build_expected_error("a variable's name")
        tokens.expect_token(")")
        return products

    def _parse_name(self) -> str:
        if self.tokens.peek_token().kind != "name" or self.tokens.peek_token().text[0].isdigit():
            self.expect_end()
            raise self.tokens.build_expected_error("a variable's name")
        return self.tokens.consume_token().text

    def _parse_factors(self, prefixes: tuple[Token, ...], in_interaction: bool) -> list[Factor]:
        name = self._parse_name()
        if self.tokens.accept_token("-"):
            name += f"-{self._parse_name()}"
        factor_operator, time_operators = "i" if in_interaction else "c", ""
        for prefix in prefixes:
            match = _FACTOR_OPERATOR.match(prefix.text)
            factor_operator = match[0] if match else factor_operator
            time_text = prefix.text[match.end() if match else 0 : -1]
            time_operators += time_text
            if _TIME_OPERATOR_LIST.sub("", time_text):
                raise self.tokens.build_error(
                    "The prefixes that are read are i., c., a base (ib2.), a level (2.), and L., F., D. and S.", prefix
                )
        names = self._derive_lagged_columns(time_operators, name) if time_operators else [name]
        return [factor for name in names for factor in _make_factors(factor_operator, name)]

    def _derive_lagged_columns(self, operators: str, name: str) -> list[str]:
        if is_pattern(name):
            raise self.tokens.build_error(f"Write out the variables in {name}, since they have a time-series operator.")
        choices = [
            [_format_time_operator(letter.upper(), order) for order in parse_numlist(orders or order or "1")]
            for letter, orders, order in _TIME_OPERATOR_LIST.findall(operators)
        ]
        if prod(map(len, choices)) > MAX_TERMS:
            raise self.tokens.build_error(f"The model expands to more than {MAX_TERMS:,} terms.")
        names = []
        for operator in map("".join, product(*choices)):
            expression = apply_time_operators(operator, Variable(name))
            if expression is None:
                raise self.tokens.build_error(f"The time-series operator {operator}. is not supported.")
            names.append(f"{operator}.{name}" if operator else name)
            if operator:
                self.derived_columns[names[-1]] = expression
        return names


def _format_time_operator(letter: str, order: float) -> str:
    if order < 0 and letter in "LF":
        letter, order = "F" if letter == "L" else "L", -order
    return "" if order == 0 else letter if order == 1 else f"{letter}{order:g}"


def _make_factors(operator: str, name: str) -> list[Factor]:
    match = _FACTOR_OPERATOR.fullmatch(operator)
    assert match is not None
    if match["continuous"]:
        return [make_numeric_factor(Variable(name))]
    if levels := match["level"] or match["levels"]:
        indicators = (make_operation("==", Variable(name), Constant(level)) for level in parse_numlist(levels))
        return list(map(make_numeric_factor, indicators))
    base = match["base"] or match["bracketed"] or match["position"]
    factor = make_categorical_factor(name, float(base) if base else None)
    return [replace(factor, reference_rule="position" if match["position"] else _BASE_RULES.get(match["rule"]))]


def _collapse_powers(term: Term) -> Term:
    """`c.age#c.age` is the square of age, while a category times itself is itself."""
    factors: list[Factor] = []
    for factor, exponent in Counter(term).items():
        if not isinstance(factor.expression, Variable) or factor.categorical:
            factors.append(factor)
        elif exponent > 1 and is_pattern(factor.expression.name):
            raise FormulaError(f"Write out the variables in {factor.label}, since they are interacted with each other.")
        else:
            factors.append(make_power_factor(factor.expression, exponent))
    return tuple(factors)
