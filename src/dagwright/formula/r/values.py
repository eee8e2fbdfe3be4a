"""The abstract values of an R script, and the functions on constant vectors with which scripts build formulas."""

import math
import operator
import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

from dagwright.errors import FormulaError
from dagwright.formula.r.syntax import Argument, Call, Literal, Node, format_node, is_call, parse_single_expression
from dagwright.formula.script import ScriptLimitError
from dagwright.formula.tokens import MAX_LENGTH
from dagwright.formula.tree import DataChange, Expression, History, Survey

MAX_VECTOR_LENGTH = 10_000

Vector = tuple[float | str, ...]


class Unknown(Enum):
    VALUE = "any value"
    SCALAR = "one number or string"


class Coding(NamedTuple):
    """How a script made a column a factor."""

    reference: float | str | None = None
    is_position: bool = False
    is_ordered: bool = False


class SurveyDeclaration(NamedTuple):
    survey: Survey
    cluster: str | None
    weights: str | None
    history_length: int
    """The number of changes that precede the declaration."""


@dataclass(frozen=True)
class Frame:
    history: History = ()
    codings: Mapping[str, Coding] = field(default_factory=dict)
    groups: tuple[str, ...] = ()
    """The columns of dplyr's `group_by`."""
    panel: tuple[str | None, str | None] = (None, None)
    dataset: str = ""
    survey: SurveyDeclaration | None = None
    columns: tuple[str, ...] = ()
    """All the columns, if the last statement that changed the frame selected them by name."""

    def add_changes(self, *changes: DataChange) -> "Frame":
        return replace(self, history=(*self.history, *changes), columns=())


@dataclass(frozen=True)
class Column:
    """A vector that is computed from the columns of `frame`."""

    frame: Frame
    expression: Expression


@dataclass(frozen=True)
class Items:
    """A list, or a vector with names."""

    values: tuple["Value", ...]
    names: tuple[str | None, ...]


@dataclass(frozen=True, eq=False)
class Closure:
    definition: Call
    environment: "Environment"
    path: str


@dataclass(frozen=True)
class FittedModel:
    call: Call
    """The call that fitted it, with named arguments and the formula written out."""
    indices: range
    """The indices of its models in the script's log."""


Value = Vector | Call | Frame | Column | Items | Closure | FittedModel | Unknown
"""A `Call` is a formula. Logical values are the numbers 0 and 1."""
Environment = ChainMap[str, Value]
Evaluator = Callable[[Node], Value]

_BINARY_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    **dict.fromkeys(("&", "&&"), lambda left, right: bool(left and right)),
    **dict.fromkeys(("|", "||"), lambda left, right: bool(left or right)),
    "%%": operator.mod,
}
SCALAR_FUNCTIONS = ("mean", "median", "sd", "var", "min", "max", "sum", "quantile", "nrow", "length", "weighted.mean")


def match_arguments(arguments: Sequence[Argument], parameters: Sequence[str]) -> dict[str, Node]:
    """Match by name, then by unique prefix, then by position, as R does. Extra positional arguments get numbers."""
    matched: dict[str, Node] = {}
    for keyword, value in arguments:
        if keyword:
            completions = [parameter for parameter in parameters if parameter.startswith(keyword)]
            matched[completions[0] if len(completions) == 1 and keyword not in parameters else keyword] = value
    free_parameters = [parameter for parameter in parameters if parameter not in matched]
    for index, value in enumerate(value for keyword, value in arguments if not keyword):
        matched[free_parameters[index] if index < len(free_parameters) else str(index + 1)] = value
    return matched


def get_scalar(value: Value | None) -> float | str | None:
    return value[0] if isinstance(value, tuple) and len(value) == 1 else None


def to_vector(value: Value) -> Vector | None:
    if isinstance(value, Items):
        scalars = [get_scalar(item) for item in value.values]
        return None if None in scalars else tuple(scalar for scalar in scalars if scalar is not None)
    return value if isinstance(value, tuple) else None


def list_elements(value: Value) -> list[Value] | None:
    if isinstance(value, Items):
        return list(value.values)
    return [(element,) for element in value] if isinstance(value, tuple) else None


def format_element(element: float | str) -> str:
    return element if isinstance(element, str) else f"{element:.15g}"


def to_formula(value: Value) -> Call | None:
    """Return the formula that `value` is, or whose text it is."""
    if isinstance(text := get_scalar(value), str):
        try:
            node = parse_single_expression(text)
        except FormulaError:
            return None
        return node if isinstance(node, Call) and node.function == "~" else None
    return value if isinstance(value, Call) and is_call(value, "~") else None


def apply_function(name: str, values: Sequence[Value], keywords: Mapping[str, Value]) -> Value | None:
    """Return the result of a function on constants, or None if this function or these arguments are not supported."""
    try:
        result = _apply_list_function(name, values, keywords)
        if result is not None:
            return result
        vectors, options = (
            [_coerce(value, name) for value in values],
            {k: _coerce(v, name) for k, v in keywords.items()},
        )
        result = _apply_string_function(name, vectors, options)
        result = _apply_vector_function(name, vectors, options) if result is None else result
    except (ArithmeticError, ValueError, TypeError, LookupError):
        return None
    if isinstance(result, tuple):
        if len(result) > MAX_VECTOR_LENGTH or not all(isinstance(e, str) or math.isfinite(e) for e in result):
            return None
        _require_length(sum(len(element) for element in result if isinstance(element, str)))
    return result


def interpolate_template(template: str, evaluate: Evaluator) -> Value:
    """Substitute each `{expression}` of a glue template."""
    pieces = re.split(r"\{([^{}]*)\}", template)
    try:
        values = [evaluate(parse_single_expression(text)) if i % 2 else (text,) for i, text in enumerate(pieces)]
    except ScriptLimitError:
        raise
    except FormulaError:
        return Unknown.VALUE
    return apply_function("paste0", values, {}) or Unknown.VALUE


def to_literal(value: Value) -> Node | None:
    scalar = get_scalar(value)
    return None if scalar is None else Literal(scalar)


def _coerce(value: Value, function: str) -> Vector:
    if isinstance(value, Call) and function in ("deparse", "deparse1", "format"):
        return (format_node(value),)
    if (vector := to_vector(value)) is None:
        raise TypeError
    return vector


def _require_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise ScriptLimitError(f"The script builds a text of more than {MAX_LENGTH:,} characters.")


def _apply_list_function(name: str, values: Sequence[Value], keywords: Mapping[str, Value]) -> Value | None:
    match name, [*values, *keywords.values()]:
        case "as.formula" | "formula" | "Formula" | "as.Formula", [FittedModel(call), *_]:
            return to_formula(call.operands[0]) if isinstance(call.operands[0], Call) else None
        case "as.formula" | "formula" | "Formula" | "as.Formula", [value, *_]:
            return to_formula(value)
        case "names", [Items(names=names)] if None not in names:
            return tuple(map(str, names))
        case "length" | "seq_along", [Items(items) | tuple(items)]:
            return (float(len(items)),) if name == "length" else _build_sequence(1, len(items), 1)
        case "[[" | "[", [Items(items, names), (float(index),)] if index >= 1:
            item = items[int(index) - 1]
            return item if name == "[[" or isinstance(item, tuple) else Items((item,), (names[int(index) - 1],))
        case "[[" | "[", [Items(items, names), (str(key),)]:
            return items[names.index(key)]
    return None


def _apply_string_function(name: str, vectors: list[Vector], options: dict[str, Vector]) -> Value | None:
    if name in ("paste", "paste0", "str_c") and set(options) <= {"sep", "collapse"}:
        separator = str(options.get("sep", (" " if name == "paste" else "",))[0])
        rows = _recycle([vector or ("",) for vector in vectors] if any(vectors) else [])
        _require_length(sum(len(separator) + len(str(element)) for row in rows for element in row))
        pasted = tuple(separator.join(map(format_element, row)) for row in rows)
        if not options.get("collapse"):
            return pasted
        _require_length(len(str(options["collapse"][0])) * len(pasted))
        return (str(options["collapse"][0]).join(pasted),)
    if name == "sprintf" and not options:
        return tuple(_format_template(str(template), elements) for template, *elements in _recycle(vectors))
    if name == "reformulate" and set(options) <= {"termlabels", "response"}:
        remaining = iter(vectors)
        labels, response = (options.get(key) or next(remaining, ("",)) for key in ("termlabels", "response"))
        return to_formula((f"{response[0]} ~ {' + '.join(map(format_element, labels))}",))
    if name in ("deparse", "deparse1", "format", "as.character") and not options:
        return tuple(map(format_element, vectors[0]))
    return None


def _apply_vector_function(name: str, vectors: list[Vector], options: dict[str, Vector]) -> Vector | None:
    if name == "seq" and set(options) <= {"from", "to", "by"} and len(vectors) + len(options) > 1:
        remaining = iter(vectors)
        (start,), (end,) = (options.get(key) or next(remaining, ()) for key in ("from", "to"))
        (increment,) = options.get("by") or next(remaining, (math.copysign(1, float(end) - float(start)),))
        return _build_sequence(float(start), float(end), float(increment))
    match name, vectors:
        case _ if options:
            return None
        case "-" | "!" | "+", [vector]:
            return tuple(float(not e) if name == "!" else float(e) * (-1 if name == "-" else 1) for e in vector)
        case _, [_, _, *_] if name in _BINARY_OPERATORS:
            return tuple(_reduce_row(name, row) for row in _recycle(vectors))
        case ":", [(float(start),), (float(end),)]:
            return _build_sequence(start, end, 1 if end >= start else -1)
        case "seq_len", [(float(end),)]:
            return _build_sequence(1, end, 1)
        case "%in%", [elements, table]:
            members = set(table)
            return tuple(float(element in members) for element in elements)
        case "setdiff", [elements, table]:
            members = set(table)
            return tuple(element for element in dict.fromkeys(elements) if element not in members)
        case "unique" | "union", _:
            return tuple(dict.fromkeys(element for vector in vectors for element in vector))
        case "unlist" | "unname", [vector]:
            return vector
        case "ifelse", [(float(condition),), (if_true,), (if_false,)]:
            return (if_true if condition else if_false,)
        case "[" | "[[", [elements, indices]:
            return _select_elements(elements, [int(index) for index in indices])
    return None


def _select_elements(elements: Vector, indices: list[int]) -> Vector | None:
    if len(indices) > 1 and set(indices) <= {0, 1}:  # A logical mask.
        return tuple(element for element, is_selected in zip(elements, indices, strict=True) if is_selected)
    if all(index < 0 for index in indices):
        excluded = set(indices)
        return tuple(element for index, element in enumerate(elements, 1) if -index not in excluded)
    return tuple(elements[index - 1] for index in indices) if all(index > 0 for index in indices) else None


def _reduce_row(name: str, row: Sequence[float | str]) -> float:
    if len(set(map(type, row))) > 1 or (isinstance(row[0], str) and name not in ("==", "!=")):
        raise TypeError
    result: Any = row[0]
    for element in row[1:]:
        result = _BINARY_OPERATORS[name](result, element)
    return float(result)


def _recycle(vectors: Sequence[Vector]) -> list[list[float | str]]:
    length = max(map(len, vectors), default=0)
    if length * len(vectors) > 10 * MAX_VECTOR_LENGTH:
        raise ValueError
    return [[vector[index % len(vector)] for vector in vectors] for index in range(length)]


def _build_sequence(start: float, end: float, increment: float) -> Vector:
    count = math.floor((end - start) / increment + 1e-9) + 1
    if count > MAX_VECTOR_LENGTH:
        raise ValueError
    return tuple(float(start + index * increment) for index in range(count))


def _format_template(template: str, elements: Sequence[float | str]) -> str:
    pieces = re.split("%[sdi]", template)
    if "%" in "".join(pieces) or len(pieces) != len(elements) + 1:
        raise ValueError
    _require_length(len(template) * 10)
    return "".join(piece + text for piece, text in zip(pieces, [*map(format_element, elements), ""], strict=True))
