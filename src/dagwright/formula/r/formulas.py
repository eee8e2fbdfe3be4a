"""Rewrite the formula of an R call into text that `parse_formula` reads as the called function does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from dagwright.errors import FormulaError
from dagwright.formula.r.columns import CONSTANTS, ColumnTranslator, list_names
from dagwright.formula.r.survival import SURV_PARAMETERS, find_surv_call, name_surv_column, split_surv_call
from dagwright.formula.r.syntax import (
    Argument,
    Call,
    Literal,
    Name,
    Node,
    format_node,
    is_call,
    make_call,
    map_operands,
    parse_single_expression,
    walk_nodes,
)
from dagwright.formula.r.values import Evaluator, format_element, get_scalar, to_formula, to_literal, to_vector
from dagwright.formula.tokens import MAX_LENGTH
from dagwright.formula.wilkinson import parse_formula

MAX_ESTIMATIONS = 200

_FORMULA_OPERATORS = ("~", "+", "-", "*", "/", ":", "(", "|", "||")
_STEPWISE_FUNCTIONS = ("sw", "sw0", "csw", "csw0")


def split_parts(node: Node) -> list[Node]:
    """Split one side of a formula at each top-level `|`."""
    parts: list[Node] = []
    while isinstance(node, Call) and node.function == "|":
        node, last = node.operands
        parts.insert(0, last)
    return [node, *parts]


def update_formula_node(old: Call, new: Call) -> Call | None:
    """Apply `update(old, new)`, in which `.` stands for the same side of `old`."""
    if len(old.arguments) != 2 or any(is_call(node, "|", "~") for side in old.operands for node in walk_nodes(side)):
        return None

    def substitute_dot(node: Node, side: Node) -> Node:
        if node == Name("."):
            return side
        return map_operands(node, lambda operand: substitute_dot(operand, side)) if isinstance(node, Call) else node

    left, right = [Name("."), *new.operands][-2:]
    if (list(walk_nodes(left)) + list(walk_nodes(right))).count(Name(".")) * len(format_node(old)) > MAX_LENGTH:
        return None
    match right:
        case Name(".") | Call("+" | "-", [(_, Name(".")), _, *_]) if list(walk_nodes(right)).count(Name(".")) == 1:
            old_right = old.operands[1]  # Unbracketed, so that its intercept and offsets stay at the top level.
        case _:
            old_right = make_call("(", old.operands[1])
    updated = make_call("~", substitute_dot(left, old.operands[0]), substitute_dot(right, old_right))
    return to_formula((format_node(updated),))


def expand_fixest_formula(formula: Call, evaluate: Evaluator) -> list[Call]:
    """Interpolate each `.[names]`, and return one formula for each of fixest's multiple estimations."""
    interpolated = _interpolate(formula, evaluate, is_outcome=True)
    variants = [interpolated]
    for _ in range(MAX_ESTIMATIONS):
        expanded = [variant for node in variants for variant in _expand_first_stepwise(node, is_outcome=True) or [node]]
        if len(expanded) > MAX_ESTIMATIONS:
            break
        if expanded == variants:
            return [variant for variant in variants if isinstance(variant, Call)]
        variants = expanded
    raise FormulaError(f"The formula expands to more than {MAX_ESTIMATIONS} models.")


def _interpolate(node: Node, evaluate: Evaluator, is_outcome: bool) -> Node:
    if not isinstance(node, Call):
        if isinstance(node, Name) and re.match(r"\.\.\w", node.name):
            raise FormulaError(f"The formula macro {node.name} is not supported.")
        return node
    if node.function == "[" and isinstance(node.operands[0], Name) and node.operands[0].name.endswith("."):
        value = evaluate(node.operands[-1])
        if isinstance(value, Call) and len(value.arguments) == 1:
            return value.operands[0]
        if (elements := to_vector(value)) is None or len(node.arguments) != 2:
            raise FormulaError(f"The value of {format_node(node)} is not known without running the script.")
        texts = [node.operands[0].name[:-1] + format_element(element) for element in elements]
        terms = [parse_single_expression(text or "1") for text in texts or ["1"]]
        return terms[0] if len(terms) == 1 else make_call("c" if is_outcome else "+", *terms)
    first = node.operands[0] if node.function == "~" and is_outcome else None
    return map_operands(node, lambda operand: _interpolate(operand, evaluate, operand is first))


def _expand_first_stepwise(node: Node, is_outcome: bool) -> list[Node] | None:
    if not isinstance(node, Call):
        return None
    operands = node.operands
    if operands and (node.function in _STEPWISE_FUNCTIONS or (node.function == "c" and is_outcome)):
        if node.function.startswith("csw"):
            operands = [
                make_call("+", *operands[: count + 1]) if count else operands[0]
                for count in range(len(operands[: MAX_ESTIMATIONS + 1]))
            ]
        return [Literal(1.0), *operands] if node.function.endswith("0") else operands
    for index, operand in enumerate(operands if node.function in ("~", "+", "|") else ()):
        if variants := _expand_first_stepwise(operand, is_outcome and node.function == "~" and index == 0):
            return [
                make_call(node.function, *operands[:index], variant, *operands[index + 1 :]) for variant in variants
            ]
    return None


@dataclass
class FormulaRewriter:
    """A term that `parse_formula` does not know becomes a derived column, named by the term's code."""

    translator: ColumnTranslator
    is_fixest: bool
    is_cox: bool = False
    strata: list[str] = field(default_factory=list)

    def rewrite_formula(self, formula: Call) -> str:
        """Return the text of a two-sided formula. R parses fixest's `y ~ x | d ~ z` as `(y ~ x | d) ~ z`."""
        if len(formula.arguments) != 2:
            raise FormulaError("The formula has no outcome.")
        left, right = formula.operands
        if isinstance(left, Call) and left.function == "~":
            *parts, endogenous = split_parts(left.operands[-1])
            if not parts or len(left.arguments) != 2 or is_call(left.operands[0], "~"):
                raise FormulaError(
                    "The parts of a formula are: y ~ covariates | fixed effects | exposure ~ instruments."
                )
            head = self._join_parts(left.operands[0], parts)
            return f"{head} | {self._format_terms(endogenous)} ~ {self._format_terms(right)}"
        return self._join_parts(left, split_parts(right))

    def _join_parts(self, outcome: Node, parts: list[Node]) -> str:
        if self.is_cox:
            return f"{format_node(self._rewrite_survival_outcome(outcome))} ~ {self._format_terms(parts[0])}"
        if is_call(outcome, "cbind", "Surv", "c") or (is_call(outcome, "|") and not self.is_fixest):
            raise FormulaError(f"The outcome {format_node(outcome)[:50]} has several columns, which is not supported.")
        texts = [self._format_terms(parts[0])]
        for index, part in enumerate(parts[1:], 1):
            if not (self.is_fixest and index == 1):
                texts.append(self._format_terms(part))
            elif absorbed := " + ".join(self._generate_absorbed_terms(part)):
                texts.append(absorbed)
        return f"{format_node(self._rewrite_variable(outcome))} ~ {' | '.join(texts)}"

    def _rewrite_survival_outcome(self, outcome: Node) -> Call:
        if call := find_surv_call(outcome):
            return make_call("Surv", *map(self._rewrite_variable, split_surv_call(call).values()))
        name = outcome.name if isinstance(outcome, Name) else self.translator.get_column_name(outcome) or ""
        assigned = {getattr(change.step, "name", None) for change in self.translator.frame.history}
        if columns := [column for key in SURV_PARAMETERS if (column := name_surv_column(name, key)) in assigned]:
            return make_call("Surv", *map(Name, columns))
        raise FormulaError(f"The outcome {format_node(outcome)[:50]} is not a Surv() of the model's data.")

    def _generate_absorbed_terms(self, node: Node) -> Iterator[str]:
        if isinstance(node, Call) and node.function == "+":
            for operand in node.operands:
                yield from self._generate_absorbed_terms(operand)
        elif not isinstance(node, Literal):
            yield format_node(node)

    def _format_terms(self, node: Node) -> str:
        return format_node(self._rewrite_terms(node))

    def _rewrite_terms(self, node: Node) -> Node:
        match node:
            case Call("^", [(_, Call("(")), (_, Literal())]):
                return make_call("^", self._rewrite_terms(node.operands[0]), node.operands[1])
            case Call("^", [(_, base), _]) if not self.is_fixest:
                return self._rewrite_terms(base)  # A term crossed with itself is that term.
            case Call("(", [(_, Call("~", [(_, endogenous), (_, instruments)]))]):
                first_stage = make_call("+", *map(self._rewrite_terms, split_parts(endogenous)))
                return make_call("(", make_call("~", first_stage, self._rewrite_terms(instruments)))
            case Call("+") if any(is_call(operand, "strata") for operand in node.operands):
                for operand in node.operands:
                    if isinstance(operand, Call) and operand.function == "strata":
                        self.strata += list_names(operand.operands) or self._derive_strata(operand)
                others = [operand for operand in node.operands if not is_call(operand, "strata")]
                return self._rewrite_terms(make_call("+", *others) if others else Literal(1.0))
            case Call("+", [(_, operand)]):
                return self._rewrite_terms(operand)
            case Call(function) if function in _FORMULA_OPERATORS:
                return map_operands(node, self._rewrite_terms)
            case Call("l" | "f" | "L", [(_, variable), (_, orders)]):
                lags = to_vector(self.translator.evaluate(orders)) or ()
                calls = [make_call(node.function, variable, Literal(lag)) if lag else variable for lag in lags[:100]]
                if not 0 < len(lags) <= 100:
                    raise FormulaError(f"The lags in {format_node(node)} are not known, or are more than 100.")
                return make_call("(", make_call("+", *map(self._rewrite_variable, calls)))
            case Call("offset", [(_, operand)]):
                return make_call("offset", self._rewrite_variable(operand))
            case Call("cluster", [(_, operand)]) if self.is_cox:
                return make_call("cluster", self._rewrite_variable(operand))
            case Call("frailty", [(_, operand), *_]) if self.is_cox:
                return make_call("(", make_call("|", Literal(1.0), self._rewrite_variable(operand)))
            case Call("s" | "te" | "ti" | "t2") if not _is_plain_smooth(node):
                raise FormulaError(f"The smooth {format_node(node)[:50]} is not a function of one variable alone.")
            case Call("%in%" | "cluster" | "strata" | "Error" | "mvsw" | "sw" | "csw" | "sw0" | "csw0"):
                raise FormulaError(f"The term {format_node(node)[:50]} is not supported.")
        return self._rewrite_variable(node)

    def _rewrite_variable(self, node: Node) -> Node:
        if (name := self.translator.read_column_name(node)) is not None:
            return Name(name)
        if not isinstance(node, Call):
            return node
        inlined = self._inline_constants(node)
        if not isinstance(inlined, Call):
            return inlined
        if any(is_call(part, "[", "[[", "$") for part in walk_nodes(inlined)):
            raise FormulaError(f"The term {format_node(node)[:50]} is not a column of the model's data.")
        candidate = inlined if inlined.function.replace(".", "").isidentifier() else make_call("I", inlined)
        if candidate.function == "poly" and "raw" not in dict(candidate.arguments):
            orthogonal = Call("poly", (*candidate.arguments, Argument("raw", Name("FALSE"))))
            return orthogonal if _is_parsable(orthogonal) else self._derive_column(candidate)
        uses_factor = any(
            isinstance(part, Name) and part.name in self.translator.frame.codings for part in walk_nodes(candidate)
        )
        if not (uses_factor and is_call(candidate, "relevel", "factor", "as.factor")) and _is_parsable(candidate):
            return candidate
        if candidate.function == "i" and len(candidate.arguments) > 1 and not candidate.arguments[1].keyword:
            interacted = candidate.operands[1]
            if isinstance(interacted, Name):
                base = self._derive_column(candidate)
                return make_call(":", base, Name(interacted.name.removeprefix("i.")))
        return self._derive_column(candidate)

    def _inline_constants(self, node: Node) -> Node:
        """Replace the script's scalars by their values, and `data$column` by the column."""
        if (name := self.translator.read_column_name(node)) is not None:
            return Name(name)
        if isinstance(node, Name):
            self.translator.record_constant(node)
            return (
                Name("TRUE" if CONSTANTS[node.name] else "FALSE")
                if node.name in CONSTANTS
                else to_literal(self.translator.evaluate(node)) or node
            )
        if is_call(node, "[", "[[", "$") and get_scalar(value := self.translator.evaluate(node)) is not None:
            return to_literal(value) or node
        return map_operands(node, self._inline_constants) if isinstance(node, Call) else node

    def _derive_strata(self, call: Call) -> list[str]:
        match call.arguments:
            case [(None, Call() as operand)]:
                return [self.translator.get_column_name(operand) or self._derive_column(operand).name]
        return [self._derive_column(call).name]

    def _derive_column(self, call: Call) -> Name:
        name = format_node(call)
        if "`" in name:
            raise FormulaError(f"The term {name[:50]} is not supported. Compute it as a column.")
        self.translator.assign_column(name, call)
        return Name(name)


def _is_plain_smooth(call: Call) -> bool:
    """Whether a term of mgcv has one variable, and is no random effect."""
    has_one_variable = bool(call.arguments) and all(key in ("k", "bs", "fx", "m") for key, _ in call.arguments[1:])
    return has_one_variable and Literal("re") not in call.operands


def _is_parsable(term: Call) -> bool:
    try:
        parse_formula(f"`.outcome` ~ {format_node(term)}")
    except FormulaError:
        return False
    return True
