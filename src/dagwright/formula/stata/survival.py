"""`stset`, as the assignments with which Stata creates `_t0`, `_t`, `_d` and `_st`."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dagwright.errors import FormulaError
from dagwright.formula.stata.expressions import UNKNOWN_VALUE, evaluate_scalar, parse_expression
from dagwright.formula.stata.syntax import CommandParts, index_abbreviations, parse_numlist, split_command
from dagwright.formula.tree import (
    MISSING,
    Assignment,
    Constant,
    DataChange,
    Expression,
    History,
    Variable,
    has_operator,
    join_operands,
    make_operation,
    negate_condition,
)

_OPTIONS = index_abbreviations("f|ailure id o|rigin en|ter ex|it sc|ale time0 nos|how s|how")
STCOX_OPTIONS = index_abbreviations(
    "st|rata bre|slow efr|on exactm exactp sh|ared nohr hr nosh|ow noadj|ust esti|mate "
    "mg|ale sch|oenfeld sca|ledsch esr bases|urv basehc basec|hazard"  # These save residuals or baseline estimates.
)
_CREATED_COLUMNS = ("_t0", "_t", "_d", "_st")
_CONDITION = "stset (if)"
_MAX_FAILURE_CODES = 100
_STARTS = ("origin", "enter")


class SurvivalSettings(NamedTuple):
    """What `stset` passes to `stcox`. The defaults describe a data file that was saved after `stset`."""

    outcome: str = "_d"
    """The failure variable or, if every record ends in failure, the time variable."""
    subject: str | None = None
    weight: tuple[str, str] | None = None
    restriction: Expression | None = None
    changes: History = ()


def read_stset(arguments: str, symbols: Mapping[str, Expression]) -> SurvivalSettings:
    """Options that cannot be honoured become an obstacle to any model that uses the created columns."""
    settings = SurvivalSettings()
    try:
        parts = split_command(arguments)
        options = {_OPTIONS.get(option.name, option.name): option.argument or "" for option in parts.options}
        time, failure = [*parts.arguments.split(), "", ""][:2]
        failure = options.setdefault("failure", failure)
        outcome = re.match(r"\w*", failure or time)[0]  # type: ignore[index]
        settings = SurvivalSettings(outcome or "_d", options.get("id"), parts.weight)
        steps = []
        if parts.condition:
            steps.append(Assignment(_CONDITION, parse_expression(parts.condition, symbols)))
            settings = settings._replace(restriction=Variable(_CONDITION))
        settings = settings._replace(changes=tuple(DataChange("step", step) for step in steps))
        _validate_stset(parts, options, time)
        steps += _generate_steps(Variable(time), options, settings, symbols)
        if any(has_operator(step.expression, "opaque", "lag") for step in steps):
            raise FormulaError("It uses an unsupported function, another row or a stored result.")
        return settings._replace(changes=tuple(DataChange("step", step) for step in steps))
    except FormulaError as error:
        obstacle = f"stset {arguments.replace(UNKNOWN_VALUE, '?')[:100]} cannot be reproduced. {error}"
        change = DataChange("unknown", names=_CREATED_COLUMNS, obstacle=obstacle)
        return settings._replace(changes=(*settings.changes, change))


def _validate_stset(parts: CommandParts, options: Mapping[str, str], time: str) -> None:
    if unknown := sorted(options.keys() - _OPTIONS.values()):
        raise FormulaError(f"The option {unknown[0]} is not supported.")
    names = [time, *(options[name] for name in ("id", "time0") if name in options)]
    if parts.row_range or parts.arguments.split()[2:] or not all(map(str.isidentifier, names)):
        raise FormulaError("Expected one variable for the time, and one in each of id() and time0().")


def _generate_steps(
    time: Expression, options: Mapping[str, str], settings: SurvivalSettings, symbols: Mapping[str, Expression]
) -> Iterator[Assignment]:
    """A record covers the time since the subject's previous one. By default a subject exits at its first failure."""
    subject = (settings.subject,) if settings.subject else ()
    for condition in filter(None, (settings.restriction, *(_is_observed(Variable(name)) for name in subject))):
        time = _keep_if(condition, time)
    has_failed = _parse_failure(options["failure"])
    bounds: dict[str, Expression] = {"origin": Constant(0.0)}
    for name in ("origin", "enter", "exit"):
        if name in options and (name, options[name]) != ("exit", "failure"):
            bounds[name] = _parse_time(name, options[name], symbols)
        elif name == "exit" and subject:
            started = make_operation(">", time, make_operation("max", *(bounds.get(n, MISSING) for n in _STARTS)))
            bounds[name] = _keep_if(make_operation("&", has_failed, started), time)
        if subject and not isinstance(bounds.get(name, Constant(0.0)), Constant):
            yield Assignment(f"stset ({name})", _keep_if(_is_observed(time), bounds[name]), "min", subject)
            bounds[name] = Variable(f"stset ({name})")
    required = [bounds[name] for name in _STARTS if name in bounds]
    starts = required = [*required, *([Variable(options["time0"])] if "time0" in options else [])]
    if subject and "time0" not in options:
        yield Assignment("stset (previous)", time, "previous", subject)
        starts = [*required, Variable("stset (previous)")]
    start, stop = join_operands("max", starts), make_operation("min", time, bounds.get("exit", MISSING))
    scale = evaluate_scalar(options.get("scale", "1"), symbols)
    if not (isinstance(scale, float) and scale > 0):
        raise FormulaError("Give a positive number in scale().")
    is_used = join_operands("&", [*map(_is_observed, (time, *required)), make_operation(">", stop, start)])
    yield Assignment("_st", is_used)
    # The subtraction precedes the division, so that equal durations remain tied.
    for name, value in (("_t0", start), ("_t", stop)):
        duration = make_operation("/", make_operation("-", value, bounds["origin"]), Constant(scale))
        yield Assignment(name, _keep_if(Variable("_st"), duration))
    yield Assignment("_d", _keep_if(Variable("_st"), make_operation("&", has_failed, make_operation("<=", time, stop))))


def _parse_failure(text: str) -> Expression:
    """Without a list of codes, any value but 0 and missing is a failure."""
    if not text:
        return Constant(1.0)
    if not (match := re.fullmatch(r"(\w+)\s*(?:==?(.+))?", text)):
        raise FormulaError("Expected failure(variable) or failure(variable == numbers).")
    variable = Variable(match[1])
    if match[2] is None:
        return make_operation("&", _is_observed(variable), make_operation("!=", variable, Constant(0.0)))
    if not 0 < len(codes := parse_numlist(match[2])) <= _MAX_FAILURE_CODES:
        raise FormulaError(f"failure() takes from 1 to {_MAX_FAILURE_CODES} codes.")
    return join_operands("|", [make_operation("==", variable, Constant(code)) for code in codes])


def _parse_time(option: str, text: str, symbols: Mapping[str, Expression]) -> Expression:
    if text == "min" or re.search(r"=|\btime\b.*\btime\b|^failure\b", text) or not text:
        raise FormulaError(f"Only a time is supported in {option}(), as in {option}(time date).")
    return parse_expression(re.sub(r"^t(?:i|im|ime)?\s+(?![-+*/]\s)", "", text), symbols)


def _is_observed(expression: Expression) -> Expression:
    return negate_condition(make_operation("is_missing", expression))


def _keep_if(condition: Expression, value: Expression) -> Expression:
    return make_operation("if", condition, value, MISSING)
