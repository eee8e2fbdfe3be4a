"""Read the models of an R script by abstract interpretation: constants and formulas are computed, and no data."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from dagwright.errors import FormulaError
from dagwright.formula.history import merge_histories, summarize_changes
from dagwright.formula.r.calls import FIXEST_FUNCTIONS, SIGNATURES, UNSUPPORTED_FUNCTIONS, CallReader
from dagwright.formula.r.columns import CONSTANTS, ColumnTranslator
from dagwright.formula.r.formulas import expand_fixest_formula, update_formula_node
from dagwright.formula.r.frames import apply_frame_function, apply_frame_index, apply_replacement, select_unknown_group
from dagwright.formula.r.function_names import (
    DESCRIPTIVE_FUNCTIONS,
    IN_PLACE_FUNCTIONS,
    LABEL_CONVERTING_FUNCTIONS,
    READING_FUNCTIONS,
    READING_OPTIONS,
    WRITING_FUNCTIONS,
)
from dagwright.formula.r.survey import DESIGN_PARAMETERS, LONELY_PSU_OPTION, declare_survey, match_design_arguments
from dagwright.formula.r.survival import move_into_frame
from dagwright.formula.r.syntax import (
    EMPTY,
    MAX_DEPTH,
    Argument,
    Call,
    Literal,
    Name,
    Node,
    ParseFailure,
    format_node,
    is_call,
    make_call,
    parse_program,
    parse_single_expression,
    walk_nodes,
)
from dagwright.formula.r.values import (
    MAX_VECTOR_LENGTH,
    SCALAR_FUNCTIONS,
    Closure,
    Column,
    Environment,
    FittedModel,
    Frame,
    Items,
    Unknown,
    Value,
    apply_function,
    get_scalar,
    interpolate_template,
    list_elements,
    match_arguments,
    to_formula,
    to_vector,
)
from dagwright.formula.script import MAX_UNROLLED_LOOP, Jump, ScriptLimitError, ScriptLog, get_file_stem
from dagwright.formula.tokens import MAX_LENGTH
from dagwright.formula.tree import DataChange, Formula, Source, Variable

_MODEL_CALL = re.compile(r"\s*(?:[\w.]+\s*(?:<-|=)\s*)?(?:[\w.]+::)?([\w.]+)\s*\(")
_CHUNK_START = re.compile(r"\s*```+\s*\{r\b(.*)", re.IGNORECASE)
_CHUNK_CONDITION = re.compile(r"\beval\s*[=:]\s*([^\s,}]+)")
_MAPPING_FUNCTIONS = (
    "lapply",
    "sapply",
    "vapply",
    "map",
    "map_df",
    "map_dfr",
    "map_dbl",
    "map_chr",
    "walk",
    "mclapply",
)
_VARIANCE_FUNCTIONS = ("vcovHC", "vcovCL", "vcovCR", "NeweyWest", "cluster.vcov", "coef_test", "vcovHAC")
_FRAME_VERBS = (
    *("subset", "filter", "mutate", "transform", "within", "select", "rename", "group_by", "na.omit", "split"),
    "pdata.frame",
)
_COLUMN_OPERATORS = ("==", "!=", "<", "<=", ">", ">=", "&", "|", "!", "%in%", "which", "is.na", "(")
_Snapshot = list[tuple[MutableMapping[str, Value], dict[str, Value]]]
"""Each scope of an environment, with a copy of its variables."""


def is_model_call(text: str) -> bool:
    match = _MODEL_CALL.match(text[:1000])
    return match is not None and match[1] in SIGNATURES


def parse_r_call(text: str) -> Formula:
    """Parse one call, such as `lm(y ~ x, subset = z > 0)`. Its `data` is the data that the model will be given."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"The model has more than {MAX_LENGTH:,} characters.")
    log = ScriptLog(Path("the call"))
    _Interpreter(log, is_single_call=True).evaluate(parse_single_expression(text), ChainMap())
    for skipped in log.skipped.values():
        if skipped.is_model:
            raise FormulaError(skipped.reason)
    if len(log.models) != 1:
        raise FormulaError(f"Expected a call that fits one model, but found {len(log.models)}. Put it in a script.")
    return replace(log.models[0], source=None, dataset="")


def read_r_script(log: ScriptLog, text: str) -> None:
    """Add the models and the skipped lines of `text`, the content of `log.path`, to `log`."""
    interpreter = _Interpreter(log)
    try:
        interpreter.run_file(text if log.path.suffix.lower() == ".r" else _extract_chunks(text), ChainMap())
        interpreter.read_unreached_models()
    except RecursionError:
        raise ScriptLimitError(f"{log.path} nests calls too deeply.") from None


def _extract_chunks(text: str) -> str:
    """Blank every line outside R chunks. A chunk that is not evaluated gets a scope of its own."""
    lines, start = re.split(r"\r\n?|\n", text), None
    code = [""] * len(lines)
    for index, line in enumerate(lines):
        if start is None:
            start = index if _CHUNK_START.match(line) else None
        elif line.lstrip().startswith("```"):
            options = [lines[start], *(option for option in code[start:index] if option.startswith("#|"))]
            condition = match[1].upper() if (match := _CHUNK_CONDITION.search(" ".join(options))) else "T"
            if condition in ("F", "FALSE"):
                code[start], code[index] = "local({", "})"
            elif condition not in ("T", "TRUE"):
                code[start], code[index] = "if (.is_evaluated) {", "}"
            if child := re.search(r"\bchild\s*[=:]", " ".join(options)):
                code[start] += f"source({child[0][:5]});"
            start = None
        else:
            code[index] = line
    return "\n".join(code)


class _Interpreter:
    def __init__(self, log: ScriptLog, is_single_call: bool = False) -> None:
        self.log = log
        self.path = log.format_path(log.path)
        self.is_single_call = is_single_call
        self.depth = 0
        self.is_translating = False
        self.possible_jumps: list[tuple[str, Call, _Snapshot, int]] = []
        """Each `next`, `break` or `return` whose condition is not known, with its branch, state and model count."""
        self.saved: dict[str, Frame] = {}
        """The data that the script wrote, by the stem of the file's name."""
        self.unread_obstacle = self.contrast_obstacle = ""
        self.stale_values: dict[str, Value] = {}
        """The variables that the unread code of `unread_obstacle` may have reassigned."""
        self.attached: Frame | None = None
        self.fixest_obstacle = ""
        self.unreached: dict[int, tuple[str, Call]] = {}
        """The model calls that have not been evaluated, by the identity of their node."""
        self.untaken_nodes: dict[int, Node] = {}
        """The nodes in branches whose condition was false, by identity."""
        self.calls_by_obstacle: dict[str, tuple[str, Call]] = {}

    def run_file(self, text: str, environment: Environment) -> None:
        for node in parse_program(text.replace("\r\n", "\n").replace("\r", "\n")):
            if isinstance(node, ParseFailure):
                source = Source(self.path, node.line)
                is_model = any(name in SIGNATURES for name in re.findall(r"([\w.]++)\(", node.text[:1000]))
                self.log.add_skipped(source, node.text, node.reason, is_model)
                self._skip_code(environment, f"{source} is not valid R, and was skipped.")
                continue
            for part in walk_nodes(node):
                if isinstance(part, Call) and part.function in (*SIGNATURES, *UNSUPPORTED_FUNCTIONS):
                    self.unreached[id(part)] = (self.path, part)
            with suppress(Jump):
                self.evaluate(node, environment)

    def read_unreached_models(self) -> None:
        """Read the calls in functions that the script passes elsewhere or never calls. No variable is known there."""
        while self.unreached:
            self.path, call = self.unreached.pop(next(iter(self.unreached)))
            if id(call) in self.untaken_nodes:
                source = Source(self.path, call.line)
                self.log.add_skipped(source, format_node(call), "The script never runs this line.", is_model=True)
                continue
            environment: Environment = ChainMap({".unreached": Unknown.VALUE})
            with suppress(Jump):
                self.evaluate(call, environment)

    def evaluate(self, node: Node, environment: Environment) -> Value:
        self.log.count_statements()
        if isinstance(node, Literal):
            return (node.value,)
        if isinstance(node, Name):
            if node.name in ("next", "break"):
                raise Jump(node.name)
            default = (
                (CONSTANTS[node.name],) if node.name in CONSTANTS else () if node.name == "NULL" else Unknown.VALUE
            )
            return environment.get(node.name, default)
        self.depth += 1
        try:
            if self.depth > MAX_DEPTH + 20:
                raise ScriptLimitError(f"{self.log.path} nests calls more than {MAX_DEPTH} levels deep.")
            return self._evaluate_call(node, environment)
        finally:
            self.depth -= 1

    def _bind(self, environment: Environment) -> Callable[[Node], Value]:
        return lambda node: self.evaluate(node, environment)

    def _evaluate_call(self, call: Call, environment: Environment) -> Value:
        function, operands = call.function, call.operands
        if isinstance(closure := environment.get(function), Closure):
            self.unreached.pop(id(call), None)
            return self._call_closure(
                closure, [(k, self._evaluate_data(v, environment, False)) for k, v in call.arguments]
            )
        if function in SIGNATURES or function in UNSUPPORTED_FUNCTIONS:
            return self._read_model(call, environment)
        if function in DESIGN_PARAMETERS:
            return self._declare_survey(call, environment)
        if function == "options" and (rule := dict(call.arguments).get(LONELY_PSU_OPTION)):
            environment.maps[-1][LONELY_PSU_OPTION] = self.evaluate(rule, environment)
        match function, operands:
            case "~", _:
                return call
            case "function", _:
                return Closure(call, environment, self.path)
            case "<-" | "<<-", [target, node]:
                return self._assign(call, move_into_frame(target, node), node, environment)
            case "{", _:
                return [Unknown.VALUE, *(self.evaluate(operand, environment) for operand in operands)][-1]
            case "if", [condition, *branches]:
                return self._run_conditional(call, condition, branches, environment)
            case "for", [Name(name), sequence, body]:
                self._run_loop(call, name, self.evaluate(sequence, environment), body, environment)
                return Unknown.VALUE
            case "while" | "repeat", [*_, body]:
                self._run_loop(call, ".iteration", Unknown.VALUE, body, environment)
                return Unknown.VALUE
            case "return", _:
                raise Jump("return", self.evaluate(operands[0], environment) if operands else ())
            case ".pipe", [value_node, body]:
                value = self._evaluate_data(value_node, environment)
                result = self.evaluate(body, environment.new_child({".": value}))
                return self._call_closure(result, [(None, value)]) if isinstance(result, Closure) else result
            case "eval" | "evalq", [code, *scopes]:
                return self._evaluate_code(call, code, bool(scopes), environment)
            case "options", _ if any(keyword == "contrasts" for keyword, _ in call.arguments):
                self.contrast_obstacle = self._describe_skipped(call)
            case "local", [body]:
                return self.evaluate(body, environment.new_child())
            case "switch", [selector, *_]:
                return self._run_switch(call, get_scalar(self.evaluate(selector, environment)), environment)
            case "with", [data, body] if isinstance(frame := self._evaluate_data(data, environment), Frame):
                return self.evaluate(body, environment.new_child({".with": frame}))
            case "update", [_, *_]:
                return self._update_model(call, environment)
            case _ if function in ("data", "load", "source", "attach", "detach", "rm", *IN_PLACE_FUNCTIONS):
                self._run_session_function(call, environment)
                return Unknown.VALUE
        if function.startswith("setFixest_") and function not in (
            "setFixest_dict",
            "setFixest_etable",
            "setFixest_notes",
        ):
            self.fixest_obstacle = self._describe_skipped(call)
        return self._apply_function(call, environment)

    def _evaluate_code(self, call: Call, code: Node, has_scope: bool, environment: Environment) -> Value:
        """Apply `eval(parse(text = ...))`, or `eval` of a formula or a call. Other code may change any variable."""
        match code:
            case Call("parse", [("text", text_node)]) | Call("str2lang", [(_, text_node)]):
                text = get_scalar(self.evaluate(text_node, environment))
                if isinstance(text, str) and not has_scope:
                    self.log.count_characters(10 * len(text))
                    nodes = list(parse_program("\n" * (call.line - 1) + text))
                    if not any(isinstance(node, ParseFailure) for node in nodes):
                        return self.evaluate(make_call("{", *nodes), environment)  # type: ignore[arg-type]
            case _ if (value := self.evaluate(code, environment)) is not Unknown.VALUE and not has_scope:
                return value
        self._skip_code(environment, self._describe_skipped(call))
        return Unknown.VALUE

    def _get_file_name(self, node: Node, environment: Environment) -> str:
        literals = (part.value for part in walk_nodes(node) if isinstance(part, Literal))
        path = get_scalar(self.evaluate(node, environment)) or [format_node(node), *literals][-1]
        return re.split(r"[/\\]", str(path))[-1]

    def _read_data(self, call: Call, environment: Environment) -> Frame:
        path_node = next((node for key, node in call.arguments if key in (None, "file", "path")), call.operands[0])
        file_name = self._get_file_name(path_node, environment)
        if saved := self.saved.get(get_file_stem(file_name)):
            obstacle = f"{Source(self.path, call.line)}: the script wrote these data itself, and reads them again."
            return self._add_obstacle(replace(saved, groups=()), obstacle)
        frame = Frame(dataset=file_name)
        if call.function in LABEL_CONVERTING_FUNCTIONS:
            frame = frame.add_changes(DataChange("factors", names=(call.function,)))
        positional_count = sum(keyword is None for keyword, _ in call.arguments)
        is_plain = positional_count <= 2 and all(
            keyword is None
            or any(option.startswith(keyword) for option in READING_OPTIONS)
            or (keyword.startswith("na") and set(to_vector(self.evaluate(node, environment)) or [0]) <= {"", "NA"})
            for keyword, node in call.arguments
        )
        return frame if is_plain else self._add_obstacle(frame, self._describe_skipped(call))

    def _apply_function(self, call: Call, environment: Environment) -> Value:
        function, operands = call.function, call.operands
        if function in READING_FUNCTIONS and operands:
            return self._read_data(call, environment)
        self._report_indirect_model(call)
        is_frame_verb = function in _FRAME_VERBS or (function == "[" and operands[2:3] == [EMPTY])
        is_frame = is_frame_verb or function in ("$", "[", "[[")
        first = self._evaluate_data(operands[0], environment, is_frame) if operands else Unknown.VALUE
        if is_frame_verb and operands and (first is Unknown.VALUE or _is_member_frame(function, first)):
            first = self._assume_frame(call, operands[0], environment)
        if isinstance(first, Frame) and function in WRITING_FUNCTIONS and len(operands) > 1:
            path_node = next((node for key, node in call.arguments if key in ("file", "path")), operands[1])
            self.saved[get_file_stem(self._get_file_name(path_node, environment))] = first
        if function not in _MAPPING_FUNCTIONS or isinstance(first, Frame):
            self._forget_outer_assignments(call, environment)
        if isinstance(first, Frame):
            return self._apply_to_frame(call, first, environment)
        if function == "$" and isinstance(member := operands[-1], Name):
            return apply_function("[[", [first, (member.name,)], {}) or Unknown.VALUE
        values = [first, *(self.evaluate(operand, environment) for operand in operands[1:])][: len(operands)]
        arguments = [(keyword, value) for (keyword, _), value in zip(call.arguments, values, strict=True)]
        if function in _COLUMN_OPERATORS and (column := next((v for v in values if isinstance(v, Column)), None)):
            return Column(
                column.frame, self._make_translator(call, column.frame, environment, False).translate_rows(call)
            )
        self._note_later_variance(call, arguments)
        match function, values:
            case "(" | "print" | "invisible" | "suppressWarnings" | "suppressMessages" | "try", [value, *_]:
                return value
            case "c" | "list", _:
                return _combine_values(function, arguments)
            case "glue" | "str_glue", [(str(template),)]:
                return interpolate_template(template, self._bind(environment))
            case "get", [(str(name),)]:
                return environment.get(name, Unknown.VALUE)
            case "assign", [name_value, value, *_]:
                if isinstance(target := get_scalar(name_value), str):
                    is_global = any(".GlobalEnv" in format_node(n) or is_call(n, "globalenv") for n in operands[2:])
                    environment.maps[-1 if is_global else 0][target] = value
                else:
                    self._skip_code(environment, self._describe_skipped(call))
            case _, [sequence, Closure() | Call("~", [_]) as mapped, *_] if function in _MAPPING_FUNCTIONS:
                return self._map_function(call, sequence, mapped, arguments[2:], environment)
        result = apply_function(function, [v for k, v in arguments if not k], {k: v for k, v in arguments if k})
        if result is not None:
            self.log.count_statements(len(result) // 100 if isinstance(result, tuple) else 0)
            return result
        if frame_argument := next(
            (value for key, value in arguments if isinstance(value, Frame) and key == "data"), None
        ):
            return self._add_obstacle(frame_argument, self._describe_skipped(call))
        is_scalar = all(value is Unknown.SCALAR or get_scalar(value) is not None for value in values)
        return (
            Unknown.SCALAR
            if function in SCALAR_FUNCTIONS or (is_scalar and function in ("+", "-", "*", "/", "round"))
            else Unknown.VALUE
        )

    def _report_indirect_model(self, call: Call) -> None:
        """List a call that may fit a model: it is given an estimation function, or starts with a formula."""
        source, function = Source(self.path, call.line), call.function
        if any(key != "method" and isinstance(n, Name) and n.name in SIGNATURES for key, n in call.arguments) and (
            function in (*_MAPPING_FUNCTIONS, "do.call", "Map", "mapply", "map2", "exec")
        ):
            reason = f"A model that is fitted through {function}() is not supported."
            self.log.add_skipped(source, format_node(call), reason, is_model=True)
        elif function[0].isalpha() and function not in (*DESCRIPTIVE_FUNCTIONS, "list", "c", "formula", "as.formula"):
            match call.operands:
                case [Call("~", [_, _]), _, *_]:
                    reason = f"If {function}() fits a model, that model is not audited."
                    self.log.add_skipped(source, format_node(call), reason)

    def _forget_outer_assignments(self, call: Call, environment: Environment) -> None:
        """A function that is passed to an unknown one may be called any number of times, and may assign with `<<-`."""
        for operand in call.operands:
            value = environment.get(operand.name) if isinstance(operand, Name) else None
            definition = value.definition if isinstance(value, Closure) else operand
            for node in walk_nodes(definition) if is_call(definition, "function") else ():
                self.log.count_characters(10)
                if isinstance(node, Call) and node.function == "<<-":
                    root = next((part.name for part in walk_nodes(node) if isinstance(part, Name)), "")
                    scope = next((scope for scope in environment.maps if root in scope), environment.maps[-1])
                    current, obstacle = scope.get(root), self._describe_skipped(call)
                    scope[root] = self._add_obstacle(current, obstacle) if isinstance(current, Frame) else Unknown.VALUE

    def _evaluate_data(self, node: Node, environment: Environment, is_frame: bool = True) -> Value:
        """With `is_frame`, a name that the script never assigned is a data frame from a package or the workspace."""
        if is_frame and isinstance(node, Name) and node.name not in environment and node.name not in ("", ".", "NULL"):
            frame = Frame(dataset=node.name)
            frame = self._add_obstacle(frame, self.unread_obstacle) if self.unread_obstacle else frame
            environment.maps[-1][node.name] = Unknown.VALUE if ".unreached" in environment else frame
        return self.evaluate(node, environment)

    def _assume_frame(self, call: Call, node: Node, environment: Environment) -> Frame:
        """Return a frame for an unknown value that is used as one, so that what follows is still recorded."""
        obstacle = f"{Source(self.path, call.line)}: these data were not read from a file, and may be restricted."
        frame = self._add_obstacle(Frame(), obstacle)
        if isinstance(node, Name) and node.name != ".":
            environment[node.name] = frame
        return frame

    def _apply_to_frame(self, call: Call, frame: Frame, environment: Environment) -> Value:
        self.log.count_data_changes(len(frame.history) // 20)
        translator = self._make_translator(call, frame, environment)
        if call.function == "$":
            return (
                Column(frame, Variable(member.name)) if isinstance(member := call.operands[-1], Name) else Unknown.VALUE
            )
        if call.function == "[[" or (
            call.function == "[" and call.operands[1:2] == [EMPTY] and len(call.arguments) == 3
        ):
            name_value = (
                get_scalar(self.evaluate(call.operands[-1], environment))
                if not is_call(call.operands[-1], ":=")
                else None
            )
            if isinstance(name_value, str) or call.function == "[[":
                return Column(frame, Variable(name_value)) if isinstance(name_value, str) else Unknown.VALUE
        if call.function == "[" and any(keyword != "drop" for keyword, _ in call.arguments[1:]):
            result = replace(apply_frame_index(call, translator))
            if any(is_call(node, ":=") for operand in call.operands[1:] for node in walk_nodes(operand)):
                is_plain = len(call.arguments) == 3 and is_call(call.operands[2], ":=")
                result = result if is_plain else self._add_obstacle(frame, translator.obstacle)
                for scope in environment.maps:  # data.table assigns in place, so every alias changes.
                    self.log.count_characters(len(scope))
                    scope.update({name: result for name, value in scope.items() if value is frame})
            return result
        if call.function in (*SCALAR_FUNCTIONS, "ncol"):
            return Unknown.SCALAR
        if call.function in ("split", "group_split"):
            return Items((select_unknown_group(call, translator),), (None,))
        if call.function in ("list", "("):
            values = [frame, *(self.evaluate(operand, environment) for operand in call.operands[1:])]
            return frame if call.function == "(" else Items(tuple(values), tuple(key for key, _ in call.arguments))
        result = apply_frame_function(call, translator)
        self.log.count_data_changes(max(0, len(result.history) - len(frame.history)))
        return result if call.function in ("setDT", "invisible") else replace(result)  # A copy is no alias.

    def _make_translator(
        self, call: Call, frame: Frame, environment: Environment, is_masked: bool = True
    ) -> ColumnTranslator:
        def evaluate_constant(node: Node) -> Value:
            """The translator may evaluate a node several times, so it must not add models."""
            was_translating, self.is_translating = self.is_translating, True
            try:
                return self.evaluate(node, environment)
            finally:
                self.is_translating = was_translating

        return ColumnTranslator(frame, environment, evaluate_constant, self._describe_skipped(call), is_masked)

    def _describe_skipped(self, call: Call) -> str:
        """Return the obstacle for `call`, which is listed as skipped once a model depends on it."""
        subject = f"{call.function}()" if call.function[0].isalpha() else "this statement"
        obstacle = f"{Source(self.path, call.line)}: {subject} changes the data in a way that cannot be reproduced."
        self.calls_by_obstacle[obstacle] = (self.path, call)
        return obstacle

    def _add_obstacle(self, frame: Frame, obstacle: str) -> Frame:
        self.log.count_data_changes(1 + len(frame.history) // 20)
        return frame.add_changes(DataChange("unknown", obstacle=obstacle))

    def _invalidate_frames(self, environment: Environment, obstacle: str) -> None:
        self.log.count_data_changes(len(environment))
        for scope in environment.maps:
            scope.update({name: self._add_obstacle(v, obstacle) for name, v in scope.items() if isinstance(v, Frame)})

    def _skip_code(self, environment: Environment, obstacle: str) -> None:
        """Account for code that is not read, which may assign any variable."""
        self._invalidate_frames(environment, obstacle)
        self.unread_obstacle, self.stale_values = obstacle, dict(environment)

    def _assign(self, call: Call, target: Node, node: Node, environment: Environment) -> Value:
        root = target
        while isinstance(root, Call) and root.arguments:
            root = root.operands[0]
        if isinstance(root, Call):
            return Unknown.VALUE
        name = root.name if isinstance(root, Name) else str(root.value)
        value = self.evaluate(node, environment)
        if (
            value is Unknown.VALUE
            and isinstance(node, Name)
            and node.name not in environment
            and not isinstance(target, Call)
        ):
            value = self._evaluate_data(node, environment)
        if isinstance(target, Call):
            current = self._evaluate_data(root, environment)
            if current is Unknown.VALUE and any(is_call(part, "$") for part in walk_nodes(target)):
                current = self._assume_frame(call, root, environment)
            if isinstance(current, Frame):
                self.log.count_data_changes(len(current.history) // 20)
                value = apply_replacement(target, node, self._make_translator(call, current, environment))
            else:
                value = self._replace_item(current, target, value, environment)
        scope = environment.maps[0]
        if call.function == "<<-":
            scope = next((outer for outer in environment.maps[1:] if name in outer), environment.maps[-1])
        scope[name] = value
        return value

    def _replace_item(self, current: Value, target: Call, value: Value, environment: Environment) -> Value:
        """Apply `items$name <- value`, `items[[key]] <- value` or `names(items) <- value`."""
        elements = list_elements(current)
        if elements is None or not isinstance(target.operands[0], Name) or len(elements) >= MAX_VECTOR_LENGTH:
            return Unknown.VALUE
        self.log.count_statements(len(elements) // 100)
        names: list[str | None] = list(current.names) if isinstance(current, Items) else [None] * len(elements)
        member = target.operands[-1]
        if target.function == "names" and isinstance(value, tuple) and len(value) == len(elements):
            return Items(tuple(elements), tuple(map(str, value)))
        if target.function not in ("$", "[[") or value == ():
            return Unknown.VALUE
        key = (
            member.name
            if target.function == "$" and isinstance(member, Name)
            else get_scalar(self.evaluate(member, environment))
        )
        index = (names.index(key) if key in names else len(names)) if isinstance(key, str) else int(key or 0) - 1
        if not 0 <= index <= len(elements):
            return Unknown.VALUE
        elements[index : index + 1] = [value]
        names[index : index + 1] = [key] if isinstance(key, str) else names[index : index + 1] or [None]
        return Items(tuple(elements), tuple(names))

    def _call_closure(self, closure: Closure, arguments: Sequence[tuple[str | None, Value]]) -> Value:
        *parameters, (_, body) = closure.definition.arguments
        defaults = {key or format_node(node): node if key else EMPTY for key, node in parameters}
        # Each argument is matched as the literal of its index, since match_arguments takes nodes.
        indexed = [Argument(keyword, Literal(float(index))) for index, (keyword, _) in enumerate(arguments)]
        matched = match_arguments(indexed, list(defaults))
        scope = closure.environment.new_child(
            {name: arguments[int(node.value)][1] for name, node in matched.items() if isinstance(node, Literal)}
        )
        outer_path, self.path, jump_count = self.path, closure.path, len(self.possible_jumps)
        try:
            for name in defaults.keys() - matched.keys():
                scope[name] = Unknown.VALUE
            for name, default in defaults.items():
                if name not in matched:
                    scope[name] = self.evaluate(default, scope)
            value = self.evaluate(body, scope)
        except Jump as jump:
            value = jump.value if jump.kind == "return" else Unknown.VALUE
        if len(self.possible_jumps) > jump_count:
            obstacle = f"{Source(self.path, self.possible_jumps[-1][1].line)}: the function may return here."
            value = self._add_obstacle(value, obstacle) if isinstance(value, Frame) else Unknown.VALUE
        self._merge_possible_jumps(jump_count, "return", "next", "break")
        self.path = outer_path
        return value

    def _map_function(
        self,
        call: Call,
        sequence: Value,
        mapped: Closure | Call,
        extra_arguments: Sequence[tuple[str | None, Value]],
        environment: Environment,
    ) -> Value:
        def apply_to(element: Value) -> Value:
            if isinstance(mapped, Closure):
                return self._call_closure(mapped, [(None, element), *extra_arguments])
            return self.evaluate(mapped.operands[0], environment.new_child({".x": element, ".": element}))

        if (elements := _list_loop_elements(sequence)) is None:
            return self._run_uncertain(call, [partial(apply_to, Unknown.VALUE), EMPTY], environment, is_loop=True)
        results = list(map(apply_to, elements))
        names = sequence.names if isinstance(sequence, Items) else (None,) * len(results)
        is_list = call.function in ("lapply", "sapply", "map", "map_chr")
        return Items(tuple(results), names) if is_list else Unknown.VALUE

    def _run_conditional(self, call: Call, condition: Node, branches: list[Node], environment: Environment) -> Value:
        truth = get_scalar(self.evaluate(condition, environment))
        if_true, if_false = (*branches, Name("NULL"))[:2]
        if isinstance(truth, float):
            if id(untaken := if_false if truth else if_true) not in self.untaken_nodes:
                self.untaken_nodes.update((id(node), node) for node in walk_nodes(untaken))
            return self.evaluate(if_true if truth else if_false, environment)
        return self._run_uncertain(call, [if_true, if_false], environment)

    def _run_switch(self, call: Call, selector: float | str | None, environment: Environment) -> Value:
        cases = call.arguments[1:]
        matches = [node for keyword, node in cases if keyword == selector and node != EMPTY and selector]
        return (
            self.evaluate(matches[0], environment)
            if matches
            else self._run_uncertain(call, [*call.operands[1:], EMPTY], environment)
        )

    def _run_loop(self, call: Call, name: str, sequence: Value, body: Node, environment: Environment) -> None:
        elements = _list_loop_elements(sequence)
        if elements is None:
            for node in walk_nodes(body):
                # A variable that the body assigns has another value in each iteration.
                match node:
                    case Call("<-", [(_, Name(target)), _]) if not isinstance(environment.get(target, Frame()), Frame):
                        environment[target] = Unknown.VALUE
            environment[name] = Unknown.SCALAR
            self._run_uncertain(call, [body, EMPTY], environment, is_loop=True)
        jump_count = len(self.possible_jumps)
        with self.log.track_loop(len(elements or ())):
            for element in elements or ():
                environment[name] = element
                try:
                    self.evaluate(body, environment)
                except Jump as jump:
                    if jump.kind == "return":
                        raise
                    if jump.kind == "break":
                        break
                self._merge_possible_jumps(jump_count, "next")
        self._merge_possible_jumps(jump_count, "next", "break")

    def _run_uncertain(
        self,
        call: Call,
        branches: Sequence[Node | Callable[[], Value]],
        environment: Environment,
        is_loop: bool = False,
    ) -> Value:
        """Run each branch from the current state. Whatever differs between branches is unknown afterwards."""
        initial, outcomes = self._copy_scopes(environment.maps), []
        model_count, jump_count = len(self.log.models), len(self.possible_jumps)
        for branch in branches:
            for scope, variables in initial:
                scope.clear()
                scope.update(variables)
            try:
                branch() if callable(branch) else self.evaluate(branch, environment)
            except Jump as jump:
                self.possible_jumps.append((jump.kind, call, self._copy_scopes(environment.maps), len(self.log.models)))
            if is_loop:
                self._merge_possible_jumps(jump_count, "next", "break")
            outcomes.append(self._copy_scopes(environment.maps))
        changes = list(self._merge_snapshots(call, initial, outcomes))
        if is_loop:
            obstacle = f"{Source(self.path, call.line)}: an earlier iteration of this loop may change the data."
            self.log.append_changes(model_count, summarize_changes(changes, obstacle))
        else:
            self.log.mark_conditional(model_count, Source(self.path, call.line))
        return Unknown.VALUE

    def _copy_scopes(self, scopes: Sequence[MutableMapping[str, Value]]) -> _Snapshot:
        self.log.count_characters(2 * sum(map(len, scopes)))
        return [(scope, dict(scope)) for scope in scopes]

    def _merge_possible_jumps(self, first_index: int, *kinds: str) -> None:
        """At the target of a jump that may have been taken, whatever has changed since the jump is uncertain."""
        jumps = self.possible_jumps[first_index:]
        self.possible_jumps[first_index:] = [jump for jump in jumps if jump[0] not in kinds]
        for kind, call, snapshot, model_count in reversed(jumps):
            if kind in kinds:
                self.log.mark_conditional(model_count, Source(self.path, call.line))
                current = self._copy_scopes([scope for scope, _ in snapshot])
                list(self._merge_snapshots(call, snapshot, [current, snapshot]))

    def _merge_snapshots(self, call: Call, initial: _Snapshot, outcomes: Sequence[_Snapshot]) -> Iterator[DataChange]:
        """Set each variable to a value that covers all `outcomes`, and yield the changes to the frames of `initial`."""
        obstacle = f"{Source(self.path, call.line)}: this block changes the data, and may or may not run."
        for index, (scope, before) in enumerate(initial):
            variants = [outcome[index][1] for outcome in outcomes]
            for name in {name: None for variables in variants for name in variables}:
                values = [variables[name] for variables in variants if name in variables]
                frames = [value for value in values if isinstance(value, Frame)]
                is_same = all(value is values[0] for value in values)
                if not frames or (is_same and len(values) == len(variants)):
                    scope[name] = values[0] if is_same else Unknown.VALUE
                    continue
                base = frame if isinstance(frame := before.get(name), Frame) else Frame()
                self.log.count_data_changes(len(base.history) // 20)
                history = merge_histories(base.history, [frame.history for frame in frames], obstacle)
                if len(frames) < len(values) or len({(frame.dataset, frame.groups) for frame in frames}) > 1:
                    history = (*history, DataChange("unknown", obstacle=obstacle))
                scope[name] = replace(frames[0], history=history, columns=())
                is_input = name in before or frames[0].dataset == name  # An unassigned name is bound at its first use.
                yield from history[len(base.history) :] if is_input else ()

    def _run_session_function(self, call: Call, environment: Environment) -> None:
        function, operands = call.function, call.operands
        if function in ("data", "rm"):
            for keyword, operand in call.arguments:
                if keyword == "list" and function == "rm" and operand == make_call("ls"):
                    environment.maps[0].clear()
                elif keyword is None and not isinstance(operand, Call):
                    environment.maps[0].pop(format_node(operand).strip('"'), None)
        elif function in ("attach", "detach"):
            frame = self._evaluate_data(operands[0], environment) if operands and function == "attach" else None
            if isinstance(frame, Frame) and self.attached and self.attached.dataset != frame.dataset:
                frame = self._add_obstacle(frame, self._describe_skipped(call))  # A column may come from either.
            self.attached = frame if isinstance(frame, Frame) else None
        elif function == "source" and operands and (path := self._find_sourced_file(operands[0], environment)):
            outer_path, self.path = self.path, self.log.format_path(path)
            self.run_file(self.log.read_file(path), ChainMap(environment.maps[-1]))
            self.path = outer_path
        elif function in ("source", "sys.source", "list2env"):
            if function == "source":
                reason = "The file is not in the script's directory."
                self.log.add_skipped(Source(self.path, call.line), format_node(call), reason)
            self._skip_code(environment, self._describe_skipped(call))
        else:
            self._invalidate_frames(environment, self._describe_skipped(call))

    def _find_sourced_file(self, node: Node, environment: Environment) -> Path | None:
        literals = "/".join(str(part.value) for part in walk_nodes(node) if isinstance(part, Literal))
        return self.log.find_included_file(str(get_scalar(self.evaluate(node, environment)) or literals), (".r",))

    def _declare_survey(self, call: Call, environment: Environment) -> Frame:
        arguments = match_design_arguments(call)
        frame = self._evaluate_data(data := arguments.get("data", EMPTY), environment)
        frame = frame if isinstance(frame, Frame) else self._assume_frame(call, data, environment)
        return declare_survey(call.function, arguments, self._make_translator(call, frame, environment))

    def _update_model(self, call: Call, environment: Environment) -> Value:
        arguments = match_arguments(call.arguments, ("object", "formula."))
        original = self.evaluate(arguments.pop("object", EMPTY), environment)
        if isinstance(original, Frame) and original.survey:
            return self._apply_to_frame(call, original, environment)
        formula = original.call.operands[0] if isinstance(original, FittedModel) else original
        if not isinstance(formula, Call):
            if any(is_call(operand, "~") for operand in call.operands):
                reason = "The model that it updates is not known."
                self.log.add_skipped(Source(self.path, call.line), format_node(call), reason, is_model=True)
            return Unknown.VALUE
        updated: Node | None = formula
        if "formula." in arguments:
            change = to_formula(self.evaluate(arguments.pop("formula."), environment))
            updated = change and update_formula_node(formula, change)
        if not isinstance(original, FittedModel):
            return updated if isinstance(updated, Call) else Unknown.VALUE
        first, *others = original.call.arguments
        merged = {str(key): value for key, value in others} | arguments
        updated_arguments = (first._replace(value=updated or call), *(Argument(*item) for item in merged.items()))
        if updated is None:
            reason = "This update of a formula is not supported."
            self.log.add_skipped(Source(self.path, call.line), format_node(call), reason, is_model=True)
            return Unknown.VALUE
        return self._read_model(Call(original.call.function, updated_arguments, call.line), environment)

    def _read_model(self, call: Call, environment: Environment) -> Value:
        if self.is_translating:
            return Unknown.VALUE
        self.unreached.pop(id(call), None)
        source, first_index = Source(self.path, call.line), len(self.log.models)
        try:
            if call.function not in SIGNATURES:
                raise FormulaError(f"The function {call.function}() is not supported.")
            parameters = SIGNATURES[call.function].parameters.split()
            arguments = match_arguments(call.arguments, parameters)
            formula_name = "fml" if "fml" in parameters else "formula"
            if "..." in map(format_node, call.operands):
                raise FormulaError("The arguments in ... are not known without running the script.")
            formula = to_formula(self.evaluate(arguments.pop(formula_name, EMPTY), environment))
            if formula is None:
                raise FormulaError("The formula is not known without running the script.")
            frame = self._get_model_frame(call, formula, arguments, environment)
            if isinstance(data := arguments.get("data"), Name):
                environment = environment.new_child({data.name: frame})  # So that data$x is a column of `frame`.
            is_fixest = call.function in FIXEST_FUNCTIONS
            for variant in expand_fixest_formula(formula, self._bind(environment)) if is_fixest else [formula]:
                self.log.count_characters(10 * len(format_node(variant)))
                translator = self._make_translator(call, frame, environment)
                translator.frame = frame.add_changes(*self._generate_session_changes(call, environment))
                translator.obstacle = (
                    f"{source}: a term, weight or cluster of this model cannot be computed from the data."
                )
                self._add_model(CallReader(call.function, arguments, translator).read_model(variant), source, frame)
        except ScriptLimitError:
            raise
        except FormulaError as error:
            self.log.add_skipped(source, format_node(call), str(error), is_model=True)
            return Unknown.VALUE
        named_arguments = (Argument(formula_name, formula), *(Argument(*item) for item in arguments.items()))
        return FittedModel(Call(call.function, named_arguments), range(first_index, len(self.log.models)))

    def _generate_session_changes(self, call: Call, environment: Environment) -> Iterator[DataChange]:
        """Yield the effects on a model's call of earlier statements that changed none of its data."""
        if self.fixest_obstacle and call.function in FIXEST_FUNCTIONS:
            yield DataChange("unknown", obstacle=self.fixest_obstacle)
        if self.contrast_obstacle:
            yield DataChange("unknown", names=("*",), obstacle=self.contrast_obstacle)
        names = (node.name for node in walk_nodes(call) if isinstance(node, Name) and node.name in self.stale_values)
        if any(isinstance(v := environment.get(n), tuple | Call | Items) and v is self.stale_values[n] for n in names):
            yield DataChange("unknown", obstacle=self.unread_obstacle)

    def _add_model(self, formula: Formula, source: Source, frame: Frame) -> None:
        if set(formula.response.variables) <= set(formula.variables):
            raise FormulaError(f"{formula.response.label} is on both sides of the model.")
        self.log.add_model(formula, source, frame.dataset)
        for obstacle in formula.refit_obstacles:
            if obstacle in self.calls_by_obstacle:
                path, call = self.calls_by_obstacle[obstacle]
                self.log.add_skipped(Source(path, call.line), format_node(call), "Its result cannot be computed.")

    def _get_model_frame(
        self, call: Call, formula: Call, arguments: dict[str, Node], environment: Environment
    ) -> Frame:
        source = Source(self.path, call.line)
        node = arguments.get("design") or arguments.get("data")
        owners = [part.operands[0] for part in walk_nodes(formula) if is_call(part, "$") and isinstance(part, Call)]
        has_data = node is not None or ".with" in environment
        if node is None and owners:
            node = arguments["data"] = owners[0]
        frame = self._evaluate_data(node, environment) if node else environment.get(".with") or self.attached
        if self.is_single_call and node is None:
            return Frame()
        if not isinstance(frame, Frame):
            return self._assume_frame(call, EMPTY, environment.new_child())
        names = (name for part in (formula, *arguments.values()) for name in _list_bare_names(part))
        if not has_data and any(not isinstance(environment.get(name, frame), Frame) for name in names):
            return self._add_obstacle(frame, f"{source}: the call has no data, and uses a variable of the script.")
        return frame

    def _note_later_variance(self, call: Call, arguments: Sequence[tuple[str | None, Value]]) -> None:
        """Note on a model that a later call reports it with other standard errors."""
        has_variance = any(keyword in ("vcov", "vcov.", "cluster", "se", "robust") for keyword, _ in arguments)
        if (
            call.function not in _VARIANCE_FUNCTIONS
            and not has_variance
            and (call.function, len(arguments)) != ("coeftest", 2)
        ):
            return
        note = f"Line {call.line} computes other standard errors. A refit has those of the model's own call."
        for index in (index for _, value in arguments if isinstance(value, FittedModel) for index in value.indices):
            model = self.log.models[index]
            if not any(existing.startswith("Line ") for existing in model.notes):
                self.log.models[index] = replace(model, notes=(*model.notes, note))


def _list_bare_names(node: Node) -> list[str]:
    """Return the names in `node`, except for those after `$`."""
    if not isinstance(node, Call):
        return [node.name] if isinstance(node, Name) else []
    return [
        name for operand in node.operands[: 1 if node.function == "$" else None] for name in _list_bare_names(operand)
    ]


def _is_member_frame(function: str, value: Value) -> bool:
    """Whether `value` was taken for a column, as in `tables$first`, but is used as a data frame."""
    return isinstance(value, Column) and function not in ("subset", "split", "na.omit")


def _list_loop_elements(sequence: Value) -> list[Value] | None:
    is_long = isinstance(sequence, tuple) and len(sequence) > MAX_UNROLLED_LOOP and isinstance(sequence[0], float)
    return None if is_long else list_elements(sequence)


def _combine_values(function: str, arguments: Sequence[tuple[str | None, Value]]) -> Value:
    values: list[Value] = []
    names: list[str | None] = []
    for keyword, value in arguments:
        elements = list_elements(value) if function == "c" else None
        if function == "c" and isinstance(value, Unknown | Column) and value is not Unknown.SCALAR:
            return Unknown.VALUE
        values += [value] if elements is None else elements
        names += (
            [keyword] if elements is None else value.names if isinstance(value, Items) else [keyword] * len(elements)
        )
        if len(values) > MAX_VECTOR_LENGTH:
            return Unknown.VALUE
    items = Items(tuple(values), tuple(names))
    return (to_vector(items) or ()) if function == "c" and not any(names) and to_vector(items) is not None else items
