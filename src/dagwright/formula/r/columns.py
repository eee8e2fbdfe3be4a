"""Translate R expressions on a data frame's columns into `Expression` trees and `DataChange` records."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dagwright.formula.arithmetic import COMPARISONS
from dagwright.formula.r.survival import find_surv_call, list_surv_columns
from dagwright.formula.r.syntax import EMPTY, Call, Literal, Name, Node, format_node, is_call, walk_nodes
from dagwright.formula.r.values import (
    SCALAR_FUNCTIONS,
    Closure,
    Coding,
    Column,
    Environment,
    Evaluator,
    Frame,
    Items,
    Unknown,
    Value,
    format_element,
    get_scalar,
    match_arguments,
    to_vector,
)
from dagwright.formula.tree import (
    MISSING,
    UNKNOWN_COLUMN,
    UNKNOWN_SCALAR,
    Assignment,
    Constant,
    DataChange,
    Expression,
    Filter,
    Operation,
    Variable,
    count_nodes,
    has_operator,
    join_operands,
    make_operation,
    negate_condition,
)

MAX_CASES = 50
MAX_STORED_NODES = 100
MAX_EXPRESSION_NODES = 2_000

CONSTANTS = {"TRUE": 1.0, "T": 1.0, "FALSE": 0.0, "F": 0.0}
_MISSING_NAMES = ("NA", "NA_real_", "NA_integer_", "NA_character_", "NaN")
_OPERATORS = {
    **{name: name for name in ("+", "-", "*", "/", "==", "!=", "<", "<=", ">", ">=", "&", "|")},
    "^": "**",
    "%%": "mod",
}
_UNARY_FUNCTIONS = {
    **{name: name for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "asinh", "floor", "trunc")},
    "ceiling": "ceil",
    "is.na": "is_missing",
    "-": "neg",
}
_FACTOR_FUNCTIONS = ("factor", "as.factor", "ordered", "as.ordered", "as.character")
# These keep all the information in their first argument, but are not reproduced.
_BASIS_FUNCTIONS = (
    "bs",
    "ns",
    "lspline",
    "rcs",
    "poly",
    "pspline",
    "s",
    "scale",
    "zap_labels",
    "as.Date",
    "unclass",
    "ts",
)
_RECODING_FUNCTIONS = ("as_factor", "fct_rev", "fct_relevel", "fct_reorder", "reorder", "droplevels", "relevel", "i")
_ROW_WISE_FUNCTIONS = (
    *("round", "pmin", "pmax", "cut", "ntile", "recode", "case_match", "substr", "str_sub", "grepl", "str_detect"),
    *("paste", "paste0", "interaction", "coalesce", "sign", "year", "month", "%/%", "%in%", "plogis", "qlogis", "log"),
    *("ifelse", "if_else", "case_when", "factor", "fct_recode", "fct_collapse", "between", "tolower", "gsub", "cbind"),
)
_AGGREGATES = ("mean", "median", "sd", "min", "max", "sum")


@dataclass
class ColumnTranslator:
    """Accumulates changes to `frame`. With `is_masked`, a bare name is a column, as in `mutate` and `subset`."""

    frame: Frame
    environment: Environment
    evaluate: Evaluator
    obstacle: str
    """The obstacle of a change that cannot be reproduced."""
    is_masked: bool = True
    is_grouped: bool = False
    """Whether statistics are computed within `frame.groups`, as only dplyr's verbs do."""
    _initial_frame: Frame = field(init=False)
    _is_inexact: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        self._initial_frame = self.frame

    def assign_column(self, name: str, node: Node) -> None:
        if node == Name("NULL"):
            return
        if call := find_surv_call(node):
            was_masked, self.is_masked = self.is_masked, self.is_masked or call is not node
            for column, argument in list_surv_columns(name, call):
                self.assign_column(column, argument)
            self.is_masked = was_masked
        self._is_inexact = False
        expression, coding = self._translate_factor(node) if _is_within_limit(node) else (UNKNOWN_COLUMN, None)
        self.add_step(Assignment(name, expression))
        codings = {key: value for key, value in self.frame.codings.items() if key != name}
        self.frame = replace(self.frame, codings=codings | ({name: coding} if coding else {}))

    def replace_rows(self, name: str, rows: Node, node: Node) -> None:
        """Apply `column[rows] <- node`. The value must be a scalar, or be indexed by the same rows."""
        condition = self.translate_rows(rows)
        is_aligned = isinstance(node, Call) and node.function == "[" and node.operands[1:] == [rows]
        value = self._translate(node.operands[0] if is_aligned and isinstance(node, Call) else node)
        self._is_inexact |= not (is_aligned or isinstance(value, Constant) or value == MISSING)
        self.add_step(Assignment(name, make_operation("if", _exclude_missing(condition), value, Variable(name))))

    def filter_rows(self, node: Node) -> None:
        self.add_step(Filter(self.translate_rows(node)))

    def translate_rows(self, node: Node) -> Expression:
        """Translate a logical index. An index by row number is unknown."""
        self._is_inexact = False
        match node:
            case Call("which", [(_, condition)]):
                return self.translate_rows(condition)
            case Call("-", [(_, Call("which", [(_, condition)]))]):
                return negate_condition(_exclude_missing(self.translate_rows(condition)))
        condition_expression = self._translate(node) if _is_within_limit(node) else UNKNOWN_COLUMN
        if isinstance(condition_expression, Constant) or condition_expression == UNKNOWN_SCALAR:
            return UNKNOWN_COLUMN
        is_logical = _is_logical(condition_expression) and (
            self.is_masked or isinstance(condition_expression, Operation)
        )
        if is_logical and not self._is_inexact:
            return condition_expression
        return make_operation("opaque", condition_expression)

    def add_step(self, step: Assignment | Filter) -> None:
        expression = step.condition if isinstance(step, Filter) else step.expression
        lacks_panel = self.frame.panel[1] is None and has_operator(expression, "lag")
        is_inexact = self._is_inexact or lacks_panel or has_operator(expression, "opaque")
        self.frame = self.frame.add_changes(DataChange("step", step, obstacle=self.obstacle if is_inexact else ""))

    @property
    def groups(self) -> tuple[str, ...]:
        return self.frame.groups if self.is_grouped else ()

    def record_constant(self, node: Node) -> None:
        value = self.environment.get(node.name) if self.is_masked and isinstance(node, Name) else None
        if isinstance(node, Name) and (value is Unknown.SCALAR or get_scalar(value) is not None):
            self.frame = self.frame.add_changes(DataChange("constant", names=(node.name,)))

    def read_column_name(self, node: Node) -> str | None:
        """Return the column that `node` names, and record what else R may take the name for."""
        name = self.get_column_name(node)
        if name is None or (isinstance(node, Name) and name not in self.environment) or self._is_assigned(name):
            return name
        value = self.environment.get(name) if isinstance(node, Name) else None
        if is_call(node, "$"):
            self.frame = self.frame.add_changes(DataChange("prefix", names=(name,)))
        elif isinstance(value, Column) and value.expression != Variable(name):
            step = Assignment(name, self._translate_value(value))
            self.frame = self.frame.add_changes(DataChange("step", step, obstacle=self.obstacle))
        elif value is Unknown.VALUE or isinstance(value, Items):
            self.frame = self.frame.add_changes(DataChange("unknown", names=(name,), obstacle=self.obstacle))
        return name

    def _is_computed_value(self, name: str, column: Node) -> bool:
        """Whether a name that is compared with `column` is a variable of the script whose value is not known."""
        is_unknown = self.environment.get(name) is Unknown.VALUE and not self._is_assigned(name)
        return is_unknown and self.is_masked and self.get_column_name(column) is not None

    def _is_assigned(self, name: str) -> bool:
        return any(isinstance(change.step, Assignment) and change.step.name == name for change in self.frame.history)

    def get_constant(self, node: Node) -> Value | None:
        """Return the value of an expression that reads no column, or None."""
        for part in walk_nodes(node) if self.is_masked else ():
            if isinstance(part, Name) and self._is_column_name(part.name):
                return None
        return self.evaluate(node)

    def _is_column_name(self, name: str) -> bool:
        """A column masks a variable of the script, but only the columns that the script assigns are known."""
        value = self.environment.get(name)
        if name in CONSTANTS or name == "NULL" or not self.is_masked:
            return False
        if not (isinstance(value, tuple) or value is Unknown.SCALAR):
            return True
        return self._is_assigned(name) or DataChange("prefix", names=(name,)) in self.frame.history

    def _translate_factor(self, node: Node) -> tuple[Expression, Coding | None]:
        if (name := self.read_column_name(node)) is not None:
            return Variable(name), self.frame.codings.get(name)
        if not isinstance(node, Call) or not node.arguments:
            return self._translate(node), None
        if node.function in _FACTOR_FUNCTIONS:
            return self._translate_levels(node)
        if node.function in _RECODING_FUNCTIONS:
            arguments = match_arguments(node.arguments, ("x", "ref"))
            expression, coding = self._translate_factor(arguments.get("x", EMPTY))
            reference = get_scalar(self.get_constant(arguments["ref"])) if "ref" in arguments else None
            is_position = isinstance(reference, float)
            is_exact = node.function in ("relevel", "fct_relevel") and reference is not None
            self._is_inexact |= not is_exact or (is_position and coding not in (None, Coding()))
            return expression, Coding(reference, is_position) if is_exact else Coding()
        return self._translate(node), Coding() if node.function in ("cut", "interaction") else None

    def _translate_levels(self, call: Call) -> tuple[Expression, Coding]:
        arguments = match_arguments(call.arguments, ("x", "levels", "labels", "ordered"))
        expression, coding = self._translate_factor(arguments.pop("x", EMPTY))
        is_ordered = "ordered" in call.function or arguments.pop("ordered", Name("F")) not in (Name("F"), Name("FALSE"))
        if not arguments:
            return expression, (coding or Coding())._replace(is_ordered=is_ordered)
        levels = to_vector(self.get_constant(arguments["levels"]) or Unknown.VALUE) if "levels" in arguments else None
        labels = to_vector(self.get_constant(arguments["labels"]) or Unknown.VALUE) if "labels" in arguments else None
        has_labels = bool(levels and labels) and len(levels or ()) == len({*map(format_element, labels or ())})
        if (
            not levels
            or len(arguments) > 1 + has_labels
            or len(levels) > MAX_CASES
            or not isinstance(expression, Variable)
        ):
            self._is_inexact = True
            return expression, Coding(is_ordered=is_ordered)
        is_level = join_operands("|", [make_operation("==", expression, Constant(level)) for level in levels])
        if labels:
            labelled: Expression = Constant(format_element(labels[-1]))
            for level, label in zip(levels[:-1], labels, strict=False):
                matches = make_operation("==", expression, Constant(level))
                labelled = make_operation("if", matches, Constant(format_element(label)), labelled)
            coding = Coding(format_element(labels[0]), is_ordered=is_ordered)
            return make_operation("if", is_level, labelled, MISSING), coding
        is_sorted = all(isinstance(level, float) for level in levels) and list(levels) == sorted(levels)
        coding = Coding(None if is_sorted else levels[0], is_ordered=is_ordered)
        return make_operation("if", is_level, expression, MISSING), coding

    def get_column_name(self, node: Node) -> str | None:
        match node:
            case Name(name) if self._is_column_name(name) and name not in (
                *_MISSING_NAMES,
                "",
                "Inf",
                "pi",
                "...",
                ".",
            ):
                return name
            case Call("$", [(_, Name() as owner), (_, Name(name))]) if self._is_own_frame(owner):
                return name
            case Call("[[", [(_, Name() as owner), (_, key)]) | Call(
                "[", [(_, Name() as owner), (_, Name("")), (_, key)]
            ):
                name_value = get_scalar(self.evaluate(key)) if self._is_own_frame(owner) else None
                return name_value if isinstance(name_value, str) else None
            case Call("get", [(_, key)]) if self.is_masked and isinstance(text := get_scalar(self.evaluate(key)), str):
                return text
        return None

    def _is_own_frame(self, owner: Name) -> bool:
        return owner.name == ".data" or self.environment.get(owner.name) is self._initial_frame

    def _translate(self, node: Node) -> Expression:
        if isinstance(node, Literal):
            return Constant(node.value)
        if (name := self.read_column_name(node)) is not None:
            return Variable(name)
        if isinstance(node, Name) and node.name in _MISSING_NAMES:
            return MISSING
        if isinstance(node, Name) or is_call(node, "$", "[", "[["):
            self.record_constant(node)
            return self._translate_value(self.evaluate(node))
        assert isinstance(node, Call)
        return self._translate_call(node)

    def _translate_value(self, value: Value) -> Expression:
        if isinstance(value, Column) and count_nodes(value.expression) <= MAX_STORED_NODES:
            is_current = value.frame is self._initial_frame
            return value.expression if is_current else make_operation("opaque", value.expression, UNKNOWN_COLUMN)
        if (scalar := get_scalar(value)) is not None:
            return Constant(scalar)
        return UNKNOWN_SCALAR if value is Unknown.SCALAR else UNKNOWN_COLUMN

    def _translate_call(self, call: Call) -> Expression:
        function, operands = call.function, call.operands
        is_positional = not any(keyword for keyword, _ in call.arguments)
        match function, operands:
            case "(" | "I" | "+", [operand]:
                return self._translate(operand)
            case "-", [Literal(float(number))]:
                return Constant(-number)
            case "!", [Call("!", [(_, Name(name) as operand)])] if self.is_masked and name in self.environment:
                return self._translate_value(self.evaluate(operand))  # rlang's !! injects the script's variable.
            case "!", [operand]:
                return negate_condition(self._translate(operand))
            case _ if function != "~" and isinstance(self.environment.get(function), Closure):
                return Operation("opaque", (*map(self._translate, operands), UNKNOWN_COLUMN))
            case _, [operand] if function in _UNARY_FUNCTIONS:
                return make_operation(_UNARY_FUNCTIONS[function], self._translate(operand))
            case _, [column, Name(name)] if function in COMPARISONS and self._is_computed_value(name, column):
                return make_operation(function, self._translate(column), UNKNOWN_SCALAR)
            case "complete.cases", [operand] if self.get_column_name(operand) and is_call(operand, "$", "[["):
                return negate_condition(make_operation("is_missing", self._translate(operand)))
            case "is.nan" | "is.infinite" | "is.finite", [operand]:
                self._is_inexact = True
                is_missing = make_operation("is_missing", self._translate(operand))
                return negate_condition(is_missing) if function == "is.finite" else is_missing
            case _, [_, _, *_] if function in _OPERATORS:
                return join_operands(_OPERATORS[function], list(map(self._translate, operands)))
            case "as.numeric" | "as.double" | "as.integer", [operand]:
                return self._translate_numeric(operand, function == "as.integer")
            case "ifelse" | "if_else" | "fifelse", [_, _, _] if is_positional:
                return make_operation("if", *map(self._translate, operands))
            case "between", [Name() | Call("$"), _, _] if is_positional:
                value, lower, upper = map(self._translate, operands)
                return make_operation("&", make_operation(">=", value, lower), make_operation("<=", value, upper))
            case "%in%", [operand, table] if levels := to_vector(self.get_constant(table) or Unknown.VALUE):
                value = self._translate(operand)
                if isinstance(value, Variable) and len(levels) <= MAX_CASES * 10:
                    is_level = join_operands("|", [make_operation("==", value, Constant(level)) for level in levels])
                    return make_operation("&", is_level, negate_condition(make_operation("is_missing", value)))
            case "case_when", _ if len(operands) <= MAX_CASES:
                return self._translate_cases(call)
            case "with", [Name() as owner, operand] if self._is_own_frame(owner):
                was_masked, self.is_masked = self.is_masked, True
                expression = self._translate(operand)
                self.is_masked = was_masked
                return expression
            case "l" | "f" | "d" | "L", [_] | [_, _] if self.is_masked and function not in self.environment:
                return self._translate_lag(call)
            case "scale", [operand] if not self.groups:
                return self._add_aggregate(call, "std")
            case _, [_, *options] if function in _AGGREGATES and [k for k, _ in call.arguments[1:]] in ([], ["na.rm"]):
                return self._add_aggregate(call, function, has_groups_with_missing=not options)
        return self._translate_unsupported(call)

    def _translate_unsupported(self, call: Call) -> Expression:
        function, operands = call.function, call.operands
        if operands and function in (*_BASIS_FUNCTIONS, *_FACTOR_FUNCTIONS, *_RECODING_FUNCTIONS):
            self._is_inexact = True
            return self._translate(operands[0])
        if function in SCALAR_FUNCTIONS and not self.groups:
            return UNKNOWN_SCALAR
        if function in ("c", ":", "seq", "function") and not any(map(self.get_column_name, operands)):
            return UNKNOWN_SCALAR if self.is_masked or function == "function" else UNKNOWN_COLUMN
        if function == "complete.cases":
            return negate_condition(make_operation("is_missing", UNKNOWN_COLUMN))
        inputs = tuple(self._translate(node) for node in operands if not is_call(node, "c", ":", "seq"))
        is_row_wise = inputs and function in (*_ROW_WISE_FUNCTIONS, "~")
        return Operation("opaque", inputs if is_row_wise else (*inputs, UNKNOWN_COLUMN))

    def _translate_lag(self, call: Call) -> Expression:
        """Translate the lag `l(x, k)` or `L(x, k)`, lead `f(x, k)` or difference `d(x, k)` of fixest or dynlm."""
        operand, order, *_ = *call.operands, Literal(1.0)
        value, periods = self._translate(operand), get_scalar(self.get_constant(order))
        if not isinstance(periods, float) or not isinstance(value, Variable):
            return make_operation("opaque", value, UNKNOWN_COLUMN)
        lagged = make_operation("lag", value, Constant(-periods if call.function == "f" else periods))
        return make_operation("-", value, lagged) if call.function == "d" else lagged

    def _translate_numeric(self, node: Node, truncates: bool) -> Expression:
        expression, coding = self._translate_factor(node)
        # R returns the indices of a factor's levels.
        self._is_inexact |= coding is not None and not is_call(node, "as.character")
        if isinstance(expression, Variable):
            expression = make_operation("*", expression, Constant(1.0))  # Arithmetic rejects a text column.
        is_logical = isinstance(expression, Operation) and expression.operator in (*COMPARISONS, "&", "|")
        self._is_inexact |= truncates and not is_logical
        return expression

    def _translate_cases(self, call: Call) -> Expression:
        result: Expression = MISSING
        for keyword, case in sorted(call.arguments, key=lambda argument: argument.keyword is not None)[::-1]:
            if keyword == ".default":
                result = self._translate(case)
            elif isinstance(case, Call) and case.function == "~" and len(case.arguments) == 2:
                condition, value = map(self._translate, case.operands)
                result = (
                    value
                    if condition == Constant(1.0)
                    else make_operation("if", _exclude_missing(condition), value, result)
                )
            else:
                return self._translate_unsupported(call)
        return result

    def _add_aggregate(self, call: Call, aggregate: Any, has_groups_with_missing: bool = False) -> Expression:
        """Store a statistic in a column that is named by its code."""
        operand = self._translate(call.operands[0])
        if has_operator(operand, "opaque"):
            return make_operation("opaque", operand, UNKNOWN_COLUMN) if self.groups else UNKNOWN_SCALAR
        groups = self.groups if self.is_masked else ()
        self._is_inexact |= has_groups_with_missing and bool(groups)  # Without na.rm, such a group's statistic is NA.
        self.add_step(Assignment(format_node(call), operand, aggregate, groups))
        return Variable(format_node(call))


def list_names(nodes: Sequence[Node]) -> list[str] | None:
    """Return the column names that are written as bare names or strings, or None if any is not."""
    names = [
        node.name if isinstance(node, Name) else node.value if isinstance(node, Literal) else None for node in nodes
    ]
    return [name for name in names if isinstance(name, str)] if all(isinstance(n, str) for n in names) else None


def _is_logical(expression: Expression) -> bool:
    """Whether an index may be logical. A numeric one, such as `-rows`, selects rows by number."""
    return not isinstance(expression, Operation) or expression.operator in (
        *COMPARISONS,
        "&",
        "|",
        "is_missing",
        "opaque",
    )


def _exclude_missing(condition: Expression) -> Expression:
    """Return a condition that is false, not missing, where `condition` is missing."""
    if isinstance(condition, Operation) and condition.operator == "is_missing":
        return condition
    return make_operation("&", condition, negate_condition(make_operation("is_missing", condition)))


def _is_within_limit(node: Node) -> bool:
    """Conditions are duplicated in translation, so nested ones would grow exponentially."""
    nodes = list(walk_nodes(node))
    return len(nodes) <= MAX_EXPRESSION_NODES and sum(is_call(part, "case_when") for part in nodes) <= 5
