"""Factors with their standard labels, and formulas as text that parses to the same formula."""

import re
from collections.abc import Iterable
from dataclasses import replace

from dagwright.formula.arithmetic import BOOLEAN_LITERALS, COMPARISONS, NAME, NEGATION_PRECEDENCE, PRECEDENCE
from dagwright.formula.history import attach_history
from dagwright.formula.stata_text import write_stata_command
from dagwright.formula.tree import (
    Assignment,
    CallSyntax,
    Constant,
    Expression,
    Factor,
    Formula,
    Operation,
    Polynomial,
    Term,
    Variable,
)


def make_numeric_factor(expression: Expression) -> Factor:
    label = expression.name if isinstance(expression, Variable) else _format_term(expression)
    return Factor(label, expression)


def make_categorical_factor(name: str, reference: float | str | None = None) -> Factor:
    return Factor(f"C({name})", Variable(name), categorical=True, reference=reference)


def make_spline_factor(name: str, df: int) -> Factor:
    return Factor(f"ns({name}, {df})", Variable(name), spline_df=df)


def make_power_factor(expression: Expression, exponent: int) -> Factor:
    power = Operation("**", (expression, Constant(float(exponent))))
    return make_numeric_factor(expression if exponent == 1 else power)


def make_orthogonal_factor(polynomial: Polynomial, power: int) -> Factor:
    label = f"poly({_format_term(polynomial.argument)}, {polynomial.degree}){power}"
    return replace(make_power_factor(polynomial.argument, power), label=label, polynomial=(polynomial, power))


def make_column_term(name: str, is_categorical: bool = False) -> Term:
    """The main effect of one column."""
    return (make_categorical_factor(name) if is_categorical else make_numeric_factor(Variable(name)),)


def normalize_terms(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Drop repeats (`a:b` is `b:a`), and put main effects first."""
    distinct: dict[frozenset[Factor], Term] = {}
    for term in terms:
        distinct.setdefault(frozenset(term), term)
    return tuple(sorted(distinct.values(), key=len))


def update_formula(formula: Formula, add: Iterable[Term] = (), drop: Iterable[str] = ()) -> Formula:
    """Remove every term and fixed effect that contains a column in `drop`, then add terms.

    The options are retained, and the text is written in the model's own syntax.
    """
    dropped = set(drop)

    def filter_terms(terms: Iterable[Term]) -> tuple[Term, ...]:
        return tuple(term for term in terms if all(dropped.isdisjoint(factor.variables) for factor in term))

    revised = replace(
        formula,
        terms=normalize_terms([*filter_terms(formula.terms), *add]),
        endogenous=filter_terms(formula.endogenous),
        instruments=filter_terms(formula.instruments),
        fixed_effects=tuple(columns for columns in formula.fixed_effects if dropped.isdisjoint(columns)),
        slopes=tuple((group, name) for group, name in formula.slopes if dropped.isdisjoint((*group, name))),
        strata=tuple(name for name in formula.strata if name not in dropped),
    )
    if formula.strata and not (revised.strata or formula.follow_up):
        revised = replace(revised, family="logit")
    if formula.command == "plm" and revised.fixed_effects != formula.fixed_effects:
        return regenerate_text(attach_history(revised, revised.history))  # Its options name the fixed effects.
    if revised == formula and formula.dialect != "formula":
        return formula
    return rewrite_text(attach_history(revised, revised.history))


def rewrite_text(formula: Formula) -> Formula:
    """Return the formula with its text regenerated as a Stata command, an R call or a formula, as it was written."""
    if formula.dialect == "stata":
        return write_stata_command(formula)
    if formula.dialect == "formula":
        return regenerate_text(formula)
    prefix, _, options = formula.syntax
    if formula.command in ("lm_robust", "iv_robust") and formula.fixed_effects:
        options += f", fixed_effects = ~{' + '.join(_format_name(group[0]) for group in formula.fixed_effects)}"
    if formula.command == "clogit" and not formula.strata:
        prefix, options = "glm(", f", family = binomial{options}"
        formula = replace(formula, command="glm", syntax=CallSyntax(prefix, options=options))
    return replace(formula, text=f"{prefix}{_format_formula(formula)}{options})")


def regenerate_text(formula: Formula) -> Formula:
    """Return the formula with its text regenerated from its parts, as a bare formula."""
    return replace(formula, text=_format_formula(replace(formula, dialect="formula", command="")))


def _format_formula(formula: Formula) -> str:
    is_r = formula.dialect == "r"

    def format_terms(terms: Iterable[Term]) -> list[str]:
        return list(dict.fromkeys(":".join(_format_factor(factor, is_r) for factor in term) for term in terms))

    endogenous, instruments = format_terms(formula.endogenous), format_terms(formula.instruments)
    exogenous = format_terms(term for term in formula.terms if term not in formula.endogenous)
    exogenous = exogenous if formula.intercept else ["0", *exogenous]
    absorbed = ["^".join(map(_format_name, columns)) for columns in formula.fixed_effects]
    absorbed += [f"{'^'.join(map(_format_name, group))}[[{_format_name(name)}]]" for group, name in formula.slopes]
    extras = [f"(1 | {_format_name(name)})" for name in formula.random_effects if formula.command != "plm"]
    if formula.offset is not None:
        extras.append(f"offset({_format_expression(formula.offset)})")
    if formula.strata:
        extras.append(f"strata({', '.join(map(_format_name, formula.strata))})")
    if formula.follow_up and formula.cluster and not re.search(r"\b(cluster|id) =", formula.syntax.options):
        extras.append(f"cluster({', '.join(map(_format_name, (formula.cluster, *formula.extra_clusters)))})")
    first_stage = f"{' + '.join(endogenous)} ~ {' + '.join(instruments)}" if instruments else ""
    parts = [" + ".join(exogenous + extras) or "1", " + ".join(absorbed), first_stage]
    if formula.command in ("ivreg", "iv_robust", "plm", "dynlm") and instruments:
        parts = [" + ".join(endogenous + exogenous + extras), " + ".join(instruments + exogenous)]
    elif formula.command in ("lm_robust", "plm"):
        parts = parts[:1]  # Their fixed effects are in the options.
    elif formula.command == "felm":
        clusters = " + ".join(_format_name(name) for name in (formula.cluster, *formula.extra_clusters) if name)
        parts = [
            parts[0],
            parts[1].replace("^", ":") or "0",
            f"({first_stage})" if instruments else "0",
            clusters or "0",
        ]
    text = f"{format_outcome(formula)} ~ {' | '.join(filter(None, parts))}"
    for change in formula.history if is_r else ():
        # A term that was converted to a derived column is named by its own R code.
        if isinstance(change.step, Assignment) and change.step.name.endswith(")"):
            text = text.replace(_format_name(change.step.name), change.step.name)
    return text


def format_outcome(formula: Formula) -> str:
    if (follow_up := formula.follow_up) is None:
        return _format_factor(formula.response, formula.dialect == "r")
    arguments = filter(None, (follow_up.entry, follow_up.time, follow_up.status))
    return follow_up.text or f"Surv({', '.join(map(_format_expression, arguments))})"


def _format_factor(factor: Factor, is_r: bool) -> str:
    if factor.polynomial:
        argument, degree = factor.polynomial[0]
        return f"poly({_format_term(argument)}, {degree}{'' if is_r else ', raw=FALSE'})"
    if not factor.categorical and not factor.spline_df:
        return _format_term(factor.expression)
    name = _format_expression(factor.expression)
    if factor.spline_df:
        return f"ns({name}, {factor.spline_df})"
    if factor.reference is None:
        return f"factor({name})" if is_r else f"C({name})"
    reference = _format_constant(factor.reference)
    if factor.omits_reference:
        return f"i({name}, ref={reference})"
    if factor.reference_rule == "position":
        return f"relevel(factor({name}), ref={reference})"
    if is_r:
        level = reference if isinstance(factor.reference, str) else f'"{reference}"'
        return f"relevel(factor({name}), ref={level})"
    return f"C({name}, Treatment({reference}))"


def _format_term(expression: Expression) -> str:
    is_bare = isinstance(expression, Operation) and expression.operator in (*PRECEDENCE, "neg")
    return f"I({_format_expression(expression)})" if is_bare else _format_expression(expression)


def _format_expression(expression: Expression, min_precedence: int = 0) -> str:
    """Write arithmetic, in brackets if it has a precedence below `min_precedence`."""
    if isinstance(expression, Variable):
        return _format_name(expression.name)
    if isinstance(expression, Constant):
        text = _format_constant(expression.value)
        return f"({text})" if text.startswith("-") and min_precedence > NEGATION_PRECEDENCE else text
    operator, operands = expression.operator, expression.operands
    if operator == "neg":
        precedence, text = NEGATION_PRECEDENCE, f"-{_format_expression(operands[0], NEGATION_PRECEDENCE)}"
    elif operator in PRECEDENCE:
        precedence = PRECEDENCE[operator]
        left = _format_expression(operands[0], precedence + (operator in ("**", *COMPARISONS)))
        right = _format_expression(operands[1], precedence + (operator != "**"))
        text = f"{left}**{right}" if operator == "**" else f"{left} {operator} {right}"
    else:
        return f"{operator}({_format_expression(operands[0])})"
    return f"({text})" if precedence < min_precedence else text


def _format_name(name: str) -> str:
    if re.fullmatch(NAME, name) and name not in (".", *BOOLEAN_LITERALS):
        return name
    return f"`{name}`" if name and "`" not in name else f"Q({_format_constant(name)})"


def _format_constant(value: float | str) -> str:
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return repr(value).removesuffix(".0")
