"""Write a model as a Stata command, with the qualifiers and options of the command that it was read from."""

from collections.abc import Iterable
from dataclasses import replace

from dagwright.formula.tree import Constant, Conventions, Factor, Formula, Operation, Term

_POOLED_COMMANDS = {"linear": "regress", "logit": "logit", "poisson": "poisson"}
_GROUPED_COMMANDS = ("areg", "xtreg", "clogit", "xtlogit", "xtpoisson", "xtivreg", "xtivreg2")
_BASE_PREFIXES = {"last": "ib(last).", "frequent": "ib(freq).", "none": "ibn."}


def write_stata_command(formula: Formula) -> Formula:
    is_ungrouped = not (formula.fixed_effects or formula.strata or formula.random_effects)
    if formula.command in _GROUPED_COMMANDS and is_ungrouped:
        formula = _convert_to_pooled(formula)
    prefix, qualifiers, options = formula.syntax
    if not formula.command.startswith("xt"):
        absorbed = ["#".join(columns) for columns in formula.fixed_effects]
        absorbed += [f"{'#'.join(group)}#c.{name}" for group, name in formula.slopes]
        default = "noabsorb" if formula.command == "reghdfe" else ""
        absorb_option = f"absorb({' '.join(absorbed)})" if absorbed else default
        options = f"{absorb_option} {options}".strip()
    if formula.follow_up and formula.strata:
        options = f"strata({' '.join(formula.strata)}) {options}".strip()
    text = " ".join(filter(None, (prefix, _format_variables(formula), qualifiers)))
    return replace(formula, text=f"{text}, {options}" if options else text)


def _convert_to_pooled(formula: Formula) -> Formula:
    """Return the equivalent, without groups, of a command that requires them."""
    command = "ivregress 2sls" if formula.instruments else _POOLED_COMMANDS[str(formula.family)]
    options = f"vce(cluster {formula.cluster})" if formula.cluster else f"vce({formula.errors})"
    options = ("" if formula.errors == "model" else options) + (" small" if formula.instruments else "")
    syntax = formula.syntax._replace(prefix=command, options=options.strip())
    return replace(formula, command=command.split()[0], syntax=syntax, conventions=Conventions())


def _format_variables(formula: Formula) -> str:
    outcome = "" if formula.follow_up else formula.response.label
    if formula.treatment:
        covariates = _format_terms(term for term in formula.terms if term[0].variables != (formula.treatment,))
        estimator = formula.command.split()[-1]
        outcome_model = outcome if estimator in ("ipw", "psmatch") else f"{outcome} {covariates}"
        treatment_model = formula.treatment if estimator in ("ra", "nnmatch") else f"{formula.treatment} {covariates}"
        return f"({outcome_model.strip()}) ({treatment_model.strip()})"
    exogenous = _format_terms(term for term in formula.terms if term not in formula.endogenous)
    first_stage = f"({_format_terms(formula.endogenous)} = {_format_terms(formula.instruments)})"
    return " ".join(filter(None, (outcome, first_stage if formula.instruments else "", exogenous)))


def _format_terms(terms: Iterable[Term]) -> str:
    return " ".join("#".join(_format_factor(factor, len(term) > 1) for factor in term) for term in terms)


def _format_factor(factor: Factor, is_interacted: bool) -> str:
    name, expression = factor.variables[0], factor.expression
    if isinstance(expression, Operation) and factor.label.isidentifier():
        name = factor.label  # A derived column, whose definition was substituted.
    elif isinstance(expression, Operation):
        constant = expression.operands[1]
        assert isinstance(constant, Constant)
        number = int(constant.value)
        return f"{number}.{name}" if expression.operator == "==" else "#".join([f"c.{name}"] * number)
    if name.endswith("(all)"):
        return name.removesuffix("(all)") + "*"
    if not factor.categorical:
        return f"c.{name}" if is_interacted else name
    if factor.reference is None:
        return _BASE_PREFIXES.get(str(factor.reference_rule), "i.") + name
    number = int(factor.reference)
    return f"ib(#{number}).{name}" if factor.reference_rule == "position" else f"ib{number}.{name}"
