"""Formulas as R, patsy and fixest write them (Wilkinson and Rogers 1973)."""

from collections.abc import Sized
from dataclasses import replace
from typing import Literal

from dagwright.formula.arithmetic import TOKEN_PATTERN, parse_call, parse_name, peek_function_name
from dagwright.formula.expansion import MAX_FACTORS, Product, TermExpander
from dagwright.formula.factors import parse_factors, parse_integer
from dagwright.formula.tokens import TokenStream
from dagwright.formula.tree import Expression, Factor, FollowUp, Formula, Term, collect_variables, join_operands
from dagwright.formula.write import make_column_term, make_numeric_factor, normalize_terms

_SYNTAX_HINT = "A formula looks like: outcome ~ exposure + covariate | fixed_effect."
_SURV_HINT = "A survival outcome is Surv(time, status) or Surv(start, stop, status), with right censoring."
_RESPONSE_FUNCTIONS = ("C", "factor", "as.factor")

SecondPart = Literal["fixed effects", "instruments"]


def parse_formula(text: str, second_part: SecondPart | None = None) -> Formula:
    """Parse `y ~ x`, fixest's `y ~ x | g | d ~ z`, lfe's `y ~ x | g | (d ~ z) | j` or ivreg's `y ~ d + x | z + x`.

    `second_part` says what follows the first `|`, if the caller knows the formula's program.
    """
    tokens = TokenStream(text, TOKEN_PATTERN)
    follow_up = _parse_follow_up(tokens) if peek_function_name(tokens) == "Surv" else None
    response = make_numeric_factor(follow_up.status or follow_up.time) if follow_up else _parse_response(tokens)
    parser = _TermParser(tokens)
    terms = parser.parse_terms()
    formula = Formula(
        text.strip(),
        response,
        terms,
        intercept=parser.intercept,
        offset=join_operands("+", parser.offsets) if parser.offsets else None,
        random_effects=tuple(dict.fromkeys(parser.random_effects)),
        strata=tuple(dict.fromkeys(parser.groups["strata"])),
        follow_up=follow_up,
        family="cox" if follow_up else None,
    )
    if clusters := tuple(dict.fromkeys(parser.groups["cluster"])):
        formula = replace(formula, errors="robust", cluster=clusters[0], extra_clusters=clusters[1:])
    if tokens.accept_token("|"):
        formula = _parse_later_parts(formula, parser, second_part)
    if tokens.peek_token().text in ("~", "|"):
        raise tokens.build_error("The parts of a formula are: y ~ covariates | fixed effects | exposure ~ instruments.")
    if tokens.peek_token().kind != "end":
        raise tokens.build_expected_error(
            "+ or the end", "Put arithmetic in I(...), and a name with spaces in backticks."
        )
    return formula


def _parse_follow_up(tokens: TokenStream) -> FollowUp:
    """Read `Surv(time)`, `Surv(time, status)` or `Surv(start, stop, status)`, and the `~` after it."""
    start, _ = tokens.consume_token(), tokens.consume_token()
    parameters, positional, named = ("time", "time2", "event"), list[Expression](), dict[str, Expression]()
    while not (positional or named) or tokens.accept_token(","):
        if tokens.peek_token(1).text != "=":
            positional.append(parse_call(tokens, allows_operators=True))
        elif tokens.peek_token().text == "type" and tokens.peek_token(2).text[1:-1] in ("right", "counting"):
            tokens.consume_token(), tokens.consume_token(), tokens.consume_token()
        elif (name := tokens.peek_token().text) in parameters and name not in named:
            tokens.consume_token(), tokens.consume_token()
            named[name] = parse_call(tokens, allows_operators=True)
        else:
            raise tokens.build_error(_SURV_HINT)
    tokens.expect_token(")", _SURV_HINT)
    tokens.expect_token("~", _SURV_HINT)
    arguments = [named.get(name) or positional.pop(0) for name in parameters if name in named or positional]
    if positional or not arguments or not all(map(collect_variables, arguments[-2:])):
        raise tokens.build_error(_SURV_HINT, start)
    if len(arguments) == 1:
        return FollowUp(arguments[0], None)
    return FollowUp(arguments[-2], arguments[-1], arguments[0] if len(arguments) == 3 else None)


def _parse_response(tokens: TokenStream) -> Factor:
    start = tokens.peek_token()
    if start.text == "~":
        raise tokens.build_error(f"The outcome is missing. {_SYNTAX_HINT}")
    if peek_function_name(tokens) in _RESPONSE_FUNCTIONS:
        ((factor, *_),) = parse_factors(tokens)
        if factor.reference is not None:
            raise tokens.build_error("The outcome must be one column, or arithmetic on columns.", start)
        response = make_column_term(factor.variables[0])[0]
    else:
        # R evaluates the left side as ordinary arithmetic. In patsy and fixest, `a + b` is several outcomes.
        response = make_numeric_factor(parse_call(tokens, allows_operators=_has_top_level_comparison(tokens)))
    if not response.variables:
        raise tokens.build_error("The outcome has no column.", start)
    tokens.expect_token("~", f"Put arithmetic on the outcome in I(...). {_SYNTAX_HINT}")
    return response


def _has_top_level_comparison(tokens: TokenStream) -> bool:
    return tokens.find_top_level_token("~", "==", "!=", "<", "<=", ">", ">=") != "~"


def _parse_later_parts(formula: Formula, parser: "_TermParser", second_part: SecondPart | None) -> Formula:
    tokens = parser.tokens
    if tokens.find_top_level_token("|", "~") == "~":
        return _parse_first_stage(formula, parser)
    if second_part == "instruments" or (second_part is None and _is_instrument_list(formula, parser)):
        return _parse_instrument_list(formula, parser)
    formula = _parse_fixed_effects(formula, tokens)
    if not tokens.accept_token("|"):
        return formula
    if tokens.find_top_level_token("|", "~") == "~":
        return _parse_first_stage(formula, parser)
    if tokens.accept_token("("):
        formula = _parse_first_stage(formula, parser)
        tokens.expect_token(")")
    elif not tokens.accept_token("0"):
        raise tokens.build_expected_error("instruments, as in y ~ x | fixed_effect | exposure ~ instrument")
    if tokens.accept_token("|") and not tokens.accept_token("0"):
        clusters = [_parse_absorbed_column(tokens)]
        while tokens.accept_token("+"):
            clusters.append(_parse_absorbed_column(tokens))
        formula = replace(formula, errors="robust", cluster=clusters[0], extra_clusters=tuple(clusters[1:]))
    return formula


def _parse_first_stage(formula: Formula, parser: "_TermParser") -> Formula:
    endogenous = parser.parse_later_terms()
    parser.tokens.expect_token("~")
    return _add_instruments(formula, parser, endogenous, parser.parse_later_terms())


def _is_instrument_list(formula: Formula, parser: "_TermParser") -> bool:
    """Whether the second part repeats a regressor, and has a new term for each regressor that it does not repeat."""
    tokens = parser.tokens
    if tokens.find_top_level_token("|", "^", "["):
        return False
    with tokens.look_ahead():
        if tokens.peek_token().text == ".":
            return True
        second = set(map(frozenset, _TermParser(tokens).parse_terms()))
    first = set(map(frozenset, formula.terms))
    return bool(first & second) and 0 < len(first - second) <= len(second - first)


def _parse_instrument_list(formula: Formula, parser: "_TermParser") -> Formula:
    """ivreg lists the exogenous regressors on both sides of `|`. There, `.` stands for all the regressors."""
    exogenous = parser.parse_later_terms(parser.products if parser.tokens.accept_token(".") else None)
    exogenous_keys = set(map(frozenset, exogenous))
    endogenous = tuple(term for term in formula.terms if frozenset(term) not in exogenous_keys)
    if not endogenous:
        raise parser.tokens.build_error("Every regressor is also an instrument, so none is instrumented.")
    return _add_instruments(formula, parser, endogenous, exogenous)


def _add_instruments(
    formula: Formula, parser: "_TermParser", endogenous: tuple[Term, ...], instruments: tuple[Term, ...]
) -> Formula:
    terms = normalize_terms((*endogenous, *formula.terms))
    regressors = set(map(frozenset, terms))
    excluded = tuple(term for term in instruments if frozenset(term) not in regressors)
    if not endogenous or not excluded:
        raise parser.tokens.build_error("Name an instrumented variable, and an instrument that is not a regressor.")
    return replace(formula, terms=terms, endogenous=endogenous, instruments=excluded)


class _TermParser:
    """One method for each level of precedence: `+ -`, then `* /`, then `:`, then `^`."""

    def __init__(self, tokens: TokenStream) -> None:
        self.tokens = tokens
        self.expander = TermExpander(tokens)
        self.intercept = True
        self.products: list[Product] = []
        self.offsets: list[Expression] = []
        self.random_effects: list[str] = []
        self.groups: dict[str, list[str]] = {"strata": [], "cluster": []}

    def parse_terms(self, initial: list[Product] | None = None) -> tuple[Term, ...]:
        self.products = self.parse_sum(top_level=True, initial=initial)
        return normalize_terms(self.expander.to_terms(self.products))

    def parse_later_terms(self, initial: list[Product] | None = None) -> tuple[Term, ...]:
        """Parse a list of instruments or of instrumented terms, which may not change the rest of the model."""
        lists: tuple[Sized, ...] = (self.offsets, self.random_effects, *self.groups.values())
        state = (self.intercept, *map(len, lists))
        terms = self.parse_terms(initial)
        if state != (self.intercept, *map(len, lists)):
            raise self.tokens.build_error(
                "The intercept, offsets, strata and random effects belong before the first |."
            )
        return terms

    def parse_sum(self, top_level: bool = False, initial: list[Product] | None = None) -> list[Product]:
        products = {frozenset(product): product for product in initial or ()}
        sign = self.tokens.accept_token("+", "-") or (None if initial else "+")
        while sign:
            if sign == "+":
                sign = self.tokens.accept_token("-") or "+"
            if top_level and (number := self.tokens.accept_token("0", "1")):
                self.intercept = (number == "1") == (sign == "+")
            elif not (top_level and sign == "+" and self._accept_special_term()):
                for product in self._parse_product():
                    if sign == "+":
                        products.setdefault(frozenset(product), product)
                    else:
                        products.pop(frozenset(product), None)
            sign = self.tokens.accept_token("+", "-")
        return self.expander.deduplicate_products(products.values())

    def _accept_special_term(self) -> bool:
        tokens = self.tokens
        if (names := self.groups.get(peek_function_name(tokens) or "")) is None:
            return self._accept_offset() or self._accept_random_effect()
        tokens.consume_token(), tokens.consume_token()
        names.append(_parse_absorbed_column(tokens))
        while tokens.accept_token(","):
            names.append(_parse_absorbed_column(tokens))
        tokens.expect_token(")")
        return True

    def _accept_offset(self) -> bool:
        tokens = self.tokens
        if peek_function_name(tokens) != "offset":
            return False
        start, _ = tokens.consume_token(), tokens.consume_token()
        self.offsets.append(parse_call(tokens, allows_operators=True))
        if not collect_variables(self.offsets[-1]):
            raise tokens.build_error("This offset has no column.", start)
        tokens.expect_token(")")
        return True

    def _accept_random_effect(self) -> bool:
        """Read lme4's `(1 + x | group)`."""
        tokens = self.tokens
        with tokens.look_ahead():
            if not tokens.accept_token("(") or tokens.find_top_level_token("|") != "|":
                return False
        tokens.consume_token()
        with tokens.track_nesting():
            _TermParser(tokens).parse_terms()
        tokens.expect_token("|")
        tokens.accept_token("|")
        self.random_effects.append(_parse_absorbed_column(tokens))
        while tokens.accept_token("/", ":"):
            self.random_effects.append(_parse_absorbed_column(tokens))
        tokens.expect_token(")")
        return True

    def _parse_product(self) -> list[Product]:
        left = self._parse_interaction()
        while operator := self.tokens.accept_token("*", "/"):
            right = self._parse_interaction()
            if operator == "*":
                added = right + self.expander.cross_products(left, right)
            else:
                self.expander.count_products(len(left))
                all_factors = tuple(number for product in left for number in product)
                added = self.expander.cross_products([tuple(dict.fromkeys(all_factors))], right)
            left = self.expander.deduplicate_products(left + added)
        return left

    def _parse_interaction(self) -> list[Product]:
        left = self._parse_power()
        while self.tokens.accept_token(":"):
            left = self.expander.cross_products(left, self._parse_power())
        return left

    def _parse_power(self) -> list[Product]:
        base = self._parse_atom()
        sign = self.tokens.peek_token()
        if not self.tokens.accept_token("^", "**"):
            return base
        if len(base) == 1:
            raise self.tokens.build_error(
                "R reads x^2 as x, and fixest as its square. For the square, write I(x^2).", sign
            )
        products = base
        for _ in range(parse_integer(self.tokens, 1, MAX_FACTORS) - 1):
            products = self.expander.cross_products(products, base)
        return products

    def _parse_atom(self) -> list[Product]:
        tokens = self.tokens
        if not tokens.accept_token("("):
            return [sum(map(self.expander.register_factor, term), ()) for term in parse_factors(tokens)]
        with tokens.track_nesting():
            products = self.parse_sum()
        tokens.expect_token(")", "Put arithmetic and comparisons in I(...).")
        return products


def _parse_fixed_effects(formula: Formula, tokens: TokenStream) -> Formula:
    """Read `a + b^c + d[t] + e[[t]]`. Single brackets absorb an intercept and slopes, double brackets slopes alone."""
    if tokens.accept_token("0"):
        return formula
    fixed_effects: dict[frozenset[str], tuple[str, ...]] = {}
    slopes: list[tuple[tuple[str, ...], str]] = []
    while not (fixed_effects or slopes) or tokens.accept_token("+"):
        columns = [_parse_absorbed_column(tokens)]
        while tokens.accept_token("^", ":"):
            columns.append(_parse_absorbed_column(tokens))
        group, is_slope_only = tuple(dict.fromkeys(columns)), False
        if tokens.accept_token("["):
            is_slope_only = bool(tokens.accept_token("["))
            slopes.append((group, parse_name(tokens)))
            while tokens.accept_token(","):
                slopes.append((group, parse_name(tokens)))
            for _ in range(1 + is_slope_only):
                tokens.expect_token("]")
        if not is_slope_only:
            fixed_effects.setdefault(frozenset(group), group)
    return replace(formula, fixed_effects=tuple(fixed_effects.values()), slopes=tuple(dict.fromkeys(slopes)))


def _parse_absorbed_column(tokens: TokenStream) -> str:
    if peek_function_name(tokens) in _RESPONSE_FUNCTIONS:
        return parse_factors(tokens)[0][0].variables[0]
    return parse_name(tokens)
