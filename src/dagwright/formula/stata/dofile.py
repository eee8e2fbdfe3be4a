"""Read the models of a do-file by abstract interpretation: macros and loops are expanded, and no data are touched."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from dagwright.errors import FormulaError, format_list
from dagwright.formula.history import is_pattern, matches_wildcard, merge_histories, summarize_changes, weaken_filters
from dagwright.formula.script import MAX_CALL_DEPTH, MAX_UNROLLED_LOOP, Jump, ScriptLimitError, ScriptLog, get_file_stem
from dagwright.formula.stata.blocks import BLOCK_COMMANDS, Block, parse_blocks
from dagwright.formula.stata.command_names import (
    APPENDING_COMMANDS,
    DATA_NEUTRAL_PREFIXES,
    IMPORT_OPTIONS,
    LOADING_COMMANDS,
    OTHER_MODEL_COMMANDS,
    READ_ONLY_COMMANDS,
)
from dagwright.formula.stata.commands import COMMANDS, CommandContext, get_by_variables, parse_command, split_prefixes
from dagwright.formula.stata.data_commands import (
    DATA_COMMANDS,
    SUMMARY_STATISTICS,
    DataCommand,
    describe_skipped_command,
    generate_collapse_assignments,
    generate_option_outputs,
    list_summary_steps,
)
from dagwright.formula.stata.estimation_sample import (
    SAMPLE_PRESERVING_COMMANDS,
    EstimationSample,
    build_approximate_sample,
    build_exact_sample,
)
from dagwright.formula.stata.expressions import LAST_SAMPLE, UNKNOWN_VALUE, evaluate_scalar
from dagwright.formula.stata.macros import UNKNOWN_TEXT, Macros, describe_markers, mark_unknown
from dagwright.formula.stata.survival import SurvivalSettings, read_stset
from dagwright.formula.stata.syntax import (
    MAX_LIST_LENGTH,
    format_number,
    index_abbreviations,
    is_abbreviation,
    mask_nested_text,
    parse_numlist,
    remove_quotes,
    split_command_name,
    split_top_level,
    split_varlist,
    split_words,
)
from dagwright.formula.tree import (
    UNKNOWN_COLUMN,
    UNKNOWN_SCALAR,
    Assignment,
    DataChange,
    Filter,
    History,
    Source,
    Variable,
    has_operator,
)

_SCRIPT_COMMANDS = index_abbreviations(
    "loc|al gl|obal sca|lar tempvar tempname tempfile args syntax tokenize gettoken levelsof unab marksample "
    "do ru|n include preserve restore sa|ve saveold xtset tsset iis tis svyset stset e|xit continue"
)
_RESULT_PRESERVING_COMMANDS = index_abbreviations("g|enerate replace loc|al gl|obal sca|lar di|splay la|bel")
_LOCAL_DEFINITION = re.compile(r"\bloc(?:al?)?\s+(\w+)")
_ONE_LINE_IF = re.compile(r"(?<=[\w)_'.])\s+(?=[A-Za-z])")
_LOCAL_OUTPUT = re.compile(r"""(?:\bloc(?:al?)?\(|\bst_(?:local|global)\(\s*")\s*(\w+)""")


@dataclass(frozen=True)
class DataState:
    history: History = ()
    panel: tuple[str | None, str | None] = (None, None)
    dataset: str = ""
    survey_design: str = ""
    survival: SurvivalSettings | None = None


class _PossibleJump(NamedTuple):
    """The state at a `continue` or an `exit` whose condition is not known."""

    kind: str
    source: Source
    data: DataState
    macros: list[dict[str, Any]]
    model_count: int


def read_do_file(log: ScriptLog, text: str) -> None:
    """Add the models and the skipped lines of `text`, the content of `log.path`, to `log`."""
    interpreter = _Interpreter(log, log.format_path(log.path))
    interpreter.run_file(text, Macros())
    interpreter.report_unreached_models()


@dataclass
class _Interpreter:
    log: ScriptLog
    path: str
    macros: Macros = field(default_factory=Macros)
    data: DataState = DataState()
    preserved: list[DataState] = field(default_factory=list)
    saved: dict[str, DataState] = field(default_factory=dict)
    programs: dict[str, tuple[str, list[Block]]] = field(default_factory=dict)
    unreached: dict[Source, str] = field(default_factory=dict)
    """The estimation commands that have not been run."""
    reached: set[Source] = field(default_factory=set)
    depth: int = 0
    possible_jumps: list[_PossibleJump] = field(default_factory=list)
    used_statistics: set[str] = field(default_factory=set)
    """The results of `summarize` that the script mentions."""
    statistic_changes: dict[str, tuple[int, DataChange]] = field(default_factory=dict)
    """For each column that holds a result of `summarize`, the change that computes it and its index in the history."""
    uses_last_sample: bool = False
    exact_sample: EstimationSample | None = None
    """Set while the value of `LAST_SAMPLE` is exact."""
    stale_globals: dict[str, str] = field(default_factory=dict)
    """The globals that a file which was not found may redefine, each with its obstacle."""
    temporary_count: int = 0

    def run_file(self, text: str, macros: Macros) -> None:
        blocks = parse_blocks(text)
        self._register_models(blocks)
        self.used_statistics.update(name for name in SUMMARY_STATISTICS if name in text)
        self.uses_last_sample |= LAST_SAMPLE in text
        macros.declared_locals |= frozenset(_LOCAL_DEFINITION.findall(text))
        self._run_scope(blocks, macros)

    def report_unreached_models(self) -> None:
        for source, text in self.unreached.items():
            if source not in self.reached:
                self.log.add_skipped(source, text, "The script never runs this line.", is_model=True)

    def _register_models(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            name, arguments = split_command_name(split_prefixes(block.text)[1])
            if (name in COMMANDS or name in OTHER_MODEL_COMMANDS) and arguments:
                self.unreached[Source(self.path, block.line)] = block.text
            self._register_models(block.body or ())

    def _run_scope(self, blocks: Sequence[Block], macros: Macros) -> None:
        """Run a file or a program. Stata restores preserved data when it ends."""
        outer_macros, outer_preserved = self.macros, self.preserved
        self.macros, self.preserved = macros, []
        jump_count = len(self.possible_jumps)
        with suppress(Jump):
            self._run_blocks(blocks)
        self._merge_possible_jumps(jump_count, "exit", "continue", "break")
        self.data = self.preserved[0] if self.preserved else self.data
        self.macros, self.preserved = outer_macros, outer_preserved

    def _run_blocks(self, blocks: Sequence[Block]) -> None:
        self.depth += 1
        if self.depth > 2 * MAX_CALL_DEPTH:
            raise ScriptLimitError(f"{self.path} nests blocks, programs and files more than {2 * MAX_CALL_DEPTH} deep.")
        try:
            index = 0
            while index < len(blocks):
                end = index + 1
                while end < len(blocks) and split_command_name(blocks[end].text)[0] == "else":
                    end += 1
                self._run_statement(blocks[index], blocks[index + 1 : end])
                index = end
        finally:
            self.depth -= 1

    def _expand(self, text: str) -> str:
        try:
            expanded = self.macros.expand(text)
        except FormulaError as error:
            raise ScriptLimitError(f"{self.path}: {error}") from None
        self.log.count_characters(len(expanded))
        return expanded.strip()

    def _run_statement(self, block: Block, alternatives: Sequence[Block]) -> None:
        self.log.count_statements()
        source, text = Source(self.path, block.line), self._expand(block.text)
        self.reached.add(source)
        prefixes, command = split_prefixes(text)
        name, arguments = split_command_name(command)
        if text.startswith(("*", "//")):
            return
        if self.stale_globals and not _is_read_only(name, arguments):
            obstacles = (self.stale_globals.get(used) for used in re.findall(r"(?:\$\{?|of global )(\w+)", block.text))
            self._append_changes(*(DataChange("unknown", obstacle=o) for o in dict.fromkeys(obstacles) if o))
        self._forget_discarded_statistics(text)
        is_sample_preserving = name in COMMANDS or name in SAMPLE_PRESERVING_COMMANDS or not command
        if self.exact_sample and (
            not is_sample_preserving
            or any(prefix == "estpost" for prefix, _ in prefixes)
            or (LAST_SAMPLE in text and not self.exact_sample.is_current(self.data.history))
        ):
            self._discard_exact_sample()
        reads_results = name in COMMANDS or name in ("keep", "drop") or _is_summary(name, prefixes)
        if name not in _RESULT_PRESERVING_COMMANDS and not reads_results:
            self._forget_statistics()
        other_prefixes = [kind for kind, prefix in prefixes if not _is_data_neutral(kind, prefix)]
        if name == "if":
            self._run_conditional(source, arguments, block, alternatives)
        elif block.body is not None:
            self._run_block(source, name, arguments, block)
        elif other_prefixes:
            if name in COMMANDS:
                self._read_model(source, text, arguments)
            elif name in self.programs:
                self._call_program(source, name, arguments, other_prefixes)
            self._skip_command(source, text, other_prefixes[0])
        elif name in self.programs:
            self._call_program(source, name, arguments, [kind for kind, _ in prefixes])
        elif name in COMMANDS:
            self._read_model(source, text, arguments)
            self._append_option_outputs(source, name, arguments)
            self._forget_statistics()
        elif _is_summary(name, prefixes):
            self._store_statistics(source, arguments)
        elif any(prefix == "estpost" for prefix, _ in prefixes) or not command:
            return
        elif any(prefix == "frame" for prefix, _ in prefixes):  # The named frame may be the current one.
            self._run_other_command(source, text, name, arguments)
        elif name in _SCRIPT_COMMANDS:
            self._run_script_command(source, text, _SCRIPT_COMMANDS[name], arguments)
        elif name in LOADING_COMMANDS or (name, arguments) == ("drop", "_all"):
            self._load_data(source, LOADING_COMMANDS.get(name, "clear"), arguments)
        elif name in DATA_COMMANDS:
            by = [
                variable for kind, prefix in prefixes if kind.startswith("by") for variable in get_by_variables(prefix)
            ]
            self._change_data(source, text, DATA_COMMANDS[name], arguments, tuple(by))
            if reads_results:
                self._forget_statistics()
        elif name in OTHER_MODEL_COMMANDS:
            self.log.add_skipped(source, describe_markers(text), f"The command {name} is not supported.", is_model=True)
            self.macros.symbols.pop(LAST_SAMPLE, None)
            self._append_option_outputs(source, name, arguments)
            if name == "psmatch2":  # It writes _weight, _support, _pscore and other columns, without an option.
                obstacle = describe_skipped_command(source, name)
                self._append_changes(DataChange("unknown", names=("_*",), obstacle=obstacle))
        else:
            self._run_other_command(source, text, name or describe_markers(command.split()[0]), arguments)

    def _store_statistics(self, source: Source, arguments: str) -> None:
        label = f"{source} ({len(self.statistic_changes)})"
        steps = list_summary_steps(label, arguments, sorted(self.used_statistics), self.macros.symbols)
        self._forget_statistics()
        for statistic, step in steps.items():
            self._append_changes(*self._list_scalar_uses(arguments), DataChange("step", step))
            self.statistic_changes[step.name] = (len(self.data.history) - 1, self.data.history[-1])
            self.macros.symbols[statistic] = Variable(step.name)

    def _forget_discarded_statistics(self, text: str) -> None:
        """A statistic that `text` uses is unknown if the data from which it was computed have been replaced."""
        for name in re.findall(rf"r\(\w+\)|{UNKNOWN_VALUE}?\w+", text) if self.statistic_changes else ():
            if isinstance(column := self.macros.symbols.get(name), Variable):
                index, change = self.statistic_changes[column.name]
                if self.data.history[index : index + 1] != (change,):
                    self.macros.symbols[name] = UNKNOWN_SCALAR

    def _discard_exact_sample(self) -> None:
        if self.exact_sample and (condition := self.macros.symbols.get(LAST_SAMPLE)):
            self.macros.symbols[LAST_SAMPLE] = build_approximate_sample(condition)
        self.exact_sample = None

    def _forget_statistics(self) -> None:
        for statistic in self.used_statistics:
            self.macros.symbols.pop(statistic, None)

    def _run_other_command(self, source: Source, text: str, name: str, arguments: str) -> None:
        """Skip a command, and forget whatever it may change."""
        wrapped = split_top_level(arguments, ":")[-1] if ":" in arguments else arguments * (name == "asdoc")
        if split_command_name(split_prefixes(wrapped.strip())[1])[0] in COMMANDS:
            self.log.add_skipped(source, describe_markers(text), f"The prefix {name} is not supported.", is_model=True)
        if not _is_read_only(name, arguments) or re.match(r"est\w*\s+(res|use)", f"{name} {arguments}"):
            self.macros.symbols.pop(LAST_SAMPLE, None)
        self._forget_output_macros(name, arguments)
        if name in ("export", "outsheet"):
            path = _normalize_file_name(split_top_level(split_top_level(arguments, ",")[0], r"\busing\b")[-1])
            self.saved[f"(exported)/{path}"] = self.data
        if _is_read_only(name, arguments):
            self._append_option_outputs(source, name, arguments)
        else:
            self._skip_command(source, text, name)

    def _forget_output_macros(self, name: str, arguments: str) -> None:
        subcommand, rest = split_command_name(arguments)
        patterns = _LOCAL_OUTPUT.findall(arguments)
        if name in ("macro", "ma") and subcommand == "shift":
            patterns += [key for key in self.macros.local_values if key.isdigit()]
        elif (name in ("macro", "ma") and subcommand.startswith(("dr", "de"))) or (name, subcommand) == (
            "file",
            "read",
        ):
            patterns += [word.replace("_all", "*").lstrip("_") for word in rest.split()[:100]]
        for values in (self.macros.local_values, self.macros.global_values) if patterns else ():
            self.log.count_characters(len(values) * len(patterns))
            names = [
                *filter(str.isidentifier, patterns),
                *(n for n in values for p in patterns if matches_wildcard(n, p)),
            ]
            values.update({name: mark_unknown(name) for name in names})

    def _append_option_outputs(self, source: Source, name: str, arguments: str) -> None:
        if changes := tuple(generate_option_outputs(source, name, arguments)):
            self._append_changes(*changes)

    def _read_model(self, source: Source, text: str, arguments: str) -> None:
        if not arguments or arguments.startswith(","):
            return  # This redisplays the last model.
        history = (*self.data.history, *self._list_scalar_uses(arguments))
        context = CommandContext(
            history, self.data.panel, self.macros.symbols, True, self.data.survey_design, self.data.survival
        )
        try:
            # The name and the title under which estimates are stored are no part of the model.
            if unknown := UNKNOWN_TEXT.findall(re.sub(r"\beststo\b[^:]*+:", "", text)):
                names = format_list(dict.fromkeys(unknown))
                raise FormulaError(f"The value of the macro {names} is not known without running the script.")
            formula = parse_command(text, context)
            self._discard_exact_sample()
            if self.uses_last_sample and (sample := build_exact_sample(formula, self.data.history)):
                self.exact_sample, self.macros.symbols[LAST_SAMPLE] = sample, sample.condition
            elif LAST_SAMPLE not in text:
                self.macros.symbols[LAST_SAMPLE] = build_approximate_sample(formula.restriction)
            self.log.add_model(replace(formula, text=describe_markers(formula.text)), source, self.data.dataset)
        except ScriptLimitError:
            raise
        except FormulaError as error:
            self.macros.symbols.pop(LAST_SAMPLE, None)
            self.log.add_skipped(source, describe_markers(text), describe_markers(str(error)), is_model=True)

    def _list_scalar_uses(self, text: str) -> list[DataChange]:
        names = [word for word in re.findall(r"(?<!scalar\()\b\w++(?!\()", text) if word in self.macros.symbols]
        return [DataChange("constant", names=tuple(names))] if names else []

    def _append_changes(self, *changes: DataChange) -> None:
        self.log.count_data_changes(len(self.data.history) // 100)
        self.data = replace(self.data, history=(*self.data.history, *changes))

    def _change_data(self, source: Source, text: str, name: str, arguments: str, by: tuple[str, ...] = ()) -> None:
        if name == "generate" and text.startswith("cap") and self._is_generated(arguments):
            return  # The command fails, since the variable exists.
        changes = DataCommand(name, arguments, source, by, self.data.panel, self.macros.symbols).list_changes()
        if name in ("generate", "egen") and text.startswith("cap") and changes[0].action == "step":
            changes[0] = changes[0]._replace(action="create")
        self._append_changes(*self._list_scalar_uses(arguments), *changes)
        for step in (change.step for change in changes):
            if isinstance(step, Assignment):
                self.macros.symbols.pop(step.name, None)  # A variable masks a scalar.
        if any(change.obstacle for change in changes):
            self.log.add_skipped(source, describe_markers(text), "Its result cannot be computed.")

    def _is_generated(self, arguments: str) -> bool:
        """Whether the target of `generate` was created by the script, and has not been dropped or renamed since."""
        name = "".join(arguments.partition("=")[0].split()[-1:])
        self.log.count_data_changes(len(self.data.history) // 10)
        for change in reversed(self.data.history):
            if isinstance(change.step, Assignment) and change.step.name == name:
                return True
            is_dropped = change.action == "drop" and any(n == name or is_pattern(n) for n in change.names)
            if is_dropped or change.action in ("keep", "rename", "unknown"):
                break
        return False

    def _skip_command(self, source: Source, text: str, name: str) -> None:
        self.log.add_skipped(source, describe_markers(text), "It is not interpreted, and may change the data.")
        obstacle = describe_skipped_command(source, name)
        if name in APPENDING_COMMANDS:
            self.log.count_data_changes(len(self.data.history))
            self.data = replace(self.data, history=weaken_filters(self.data.history))
        arguments = split_command_name(split_prefixes(text)[1])[1]
        if name in ("collapse", "gcollapse"):
            if condition := re.search(r"\bif\b.*", split_top_level(arguments, ",")[0]):
                self._change_data(source, text, "keep", condition[0])
            self._append_changes(*(DataChange("step", step) for step in generate_collapse_assignments(arguments)))
        elif name == "merge":
            generated = re.search(r"\bgen\w*\((\w+)\)", arguments)
            self._append_changes(
                DataChange("step", Assignment(generated[1] if generated else "_merge", UNKNOWN_COLUMN))
            )
        self._append_changes(DataChange("unknown", obstacle=obstacle))

    def _load_data(self, source: Source, name: str, arguments: str) -> None:
        if name == "clear":
            if arguments in ("", "all", "*", "_all"):
                self.data = DataState()
            return
        main, *options = split_top_level(arguments, ",")
        selection, *after_using = split_top_level(main, r"\busing\b")
        file_name, *qualifiers = split_top_level(
            (after_using[0] if after_using else selection).strip(), r"\s(?=i[fn]\b)"
        )
        if name == "import" and not after_using:
            file_name = split_command_name(file_name)[1]
        key = _normalize_file_name(file_name)
        self.data = self.saved.get(key) or self._find_saved_data(source, key)
        self.macros.symbols.pop(LAST_SAMPLE, None)
        columns, *leading_qualifiers = split_top_level(selection if after_using else "", r"(?:^|\s)(?=i[fn]\b)")
        for kept in filter(None, (" ".join([*leading_qualifiers, *qualifiers]), columns.strip() * (name == "use"))):
            self._change_data(source, f"{name} {arguments}", "keep", kept)
        if any(word not in IMPORT_OPTIONS for word in re.findall(r"[^\s()_]+", mask_nested_text(" ".join(options)))):
            self._skip_command(source, f"{name} {arguments}", f"an option of {name}")

    def _find_saved_data(self, source: Source, key: str) -> DataState:
        """Return the state of a file that was not saved under the same path, but may be one that the script wrote."""
        dataset = describe_markers(key).rpartition("/")[2]
        matches = [state for path, state in self.saved.items() if get_file_stem(path) == get_file_stem(key)]
        stem = key.rpartition("/")[2]
        has_unknown_name = UNKNOWN_VALUE in stem or UNKNOWN_TEXT.search(stem)
        if not (matches or stem.startswith("__") or (has_unknown_name and self.saved)):
            return DataState(dataset=dataset)
        state = matches[-1] if matches else DataState(dataset=dataset)
        obstacle = f"{source}: the script may have written these data itself, with changes that are not known."
        return replace(state, history=(*state.history, DataChange("unknown", obstacle=obstacle)))

    def _run_script_command(self, source: Source, text: str, name: str, arguments: str) -> None:
        macros = self.macros
        if name in ("local", "global"):
            macros.define(arguments, name == "global")
            self.stale_globals.pop(split_command_name(arguments)[0] * (name == "global"), None)
        elif name == "scalar":
            if match := re.fullmatch(r"(?:de\w*\s+)?(\w+)\s*=(.*)", arguments):
                macros.set_scalar(match[1], match[2])
        elif name in ("tempvar", "tempname", "tempfile", "marksample"):
            for word in arguments.partition(",")[0].split():
                self.temporary_count += 1
                macros.local_values[word] = f"__{word}_{self.temporary_count}"
                if name == "marksample":
                    macros.local_values[word] = mark_unknown(word)
        elif name == "args":
            for number, word in enumerate(arguments.split(), 1):
                macros.local_values[word] = macros.expand(f"`{number}'")
        elif name == "tokenize":
            macros.local_values = {key: value for key, value in macros.local_values.items() if not key.isdigit()}
            if "," not in mask_nested_text(arguments):
                macros.local_values.update(_number_arguments(remove_quotes(arguments)))
        elif name in ("syntax", "gettoken", "levelsof", "unab"):
            self._define_computed_locals(name, arguments)
        elif name in ("do", "run", "include"):
            self._run_included_file(source, text, name, arguments)
        elif name == "preserve":
            self.preserved.append(self.data)
        elif name == "restore":
            self._restore_data(source, text, arguments)
        elif name in ("save", "saveold"):
            self.saved[_normalize_file_name(split_top_level(arguments, ",")[0])] = self.data
        elif name in ("xtset", "tsset", "iis", "tis"):
            self._declare_panel(source, name, arguments)
        elif name == "stset":
            if arguments:  # Without arguments, it displays the settings.
                survival = read_stset(UNKNOWN_TEXT.sub(UNKNOWN_VALUE, arguments), macros.symbols)
                self._append_changes(*survival.changes)
                self.data = replace(self.data, survival=survival)
        elif name == "svyset":
            if arguments:  # Without arguments, it displays the design.
                self.data = replace(self.data, survey_design=UNKNOWN_TEXT.sub(UNKNOWN_VALUE, arguments))
        else:
            raise Jump("break" if name == "continue" and "break" in arguments else name)

    def _define_computed_locals(self, name: str, arguments: str) -> None:
        values = self.macros.local_values
        if name == "levelsof":
            if match := re.search(r"\bl(?:o|oc|oca|ocal)?\(\s*(\w+)\s*\)", arguments):
                values[match[1]] = mark_unknown("levelsof")
        elif name == "unab" and ":" in arguments:
            target, _, variables = arguments.partition(":")
            is_literal = not any(map(is_pattern, split_varlist(variables))) and "_all" not in variables
            values[target.strip()] = variables.strip() if is_literal else mark_unknown(target.strip())
        else:
            targets = re.findall(r"\w+", arguments.lower() if name == "syntax" else arguments.partition(":")[0])
            values.update({target: mark_unknown(target) for target in targets})

    def _restore_data(self, source: Source, text: str, arguments: str) -> None:
        if not self.preserved:
            self._skip_command(source, text, "restore")
        elif "not" in arguments:
            self.preserved.pop()
        else:
            self.data = self.preserved[-1] if "pres" in arguments else self.preserved.pop()

    def _declare_panel(self, source: Source, name: str, arguments: str) -> None:
        variables, _, options = arguments.partition(",")
        names: list[str | None] = [word if word.isidentifier() else None for word in variables.split()[:2]]
        if not names and "clear" not in options:
            return
        unit, time = self.data.panel
        if name in ("iis", "tis") and names:
            panel = (names[0], time) if name == "iis" else (unit, names[0])
        else:
            names = [None, *names] if name == "tsset" and len(names) == 1 else names
            has_unit_period = not re.search(r"\bde\w*\((?!1\))", options)
            panel = ((*names, None)[0], (*names, None, None)[1] if has_unit_period else None)
        history = self.data.history
        if panel != self.data.panel:
            self.log.count_data_changes(len(history))
            obstacle = f"{source}: {name} changes the panel after a lag was computed."
            history = tuple(change._replace(obstacle=obstacle) if _has_lag(change) else change for change in history)
        self.data = replace(self.data, history=history, panel=panel)

    def _run_included_file(self, source: Source, text: str, name: str, arguments: str) -> None:
        written_path, *words = split_words(split_top_level(arguments, ",")[0]) or [""]
        has_suffix = written_path.lower().endswith((".do", ".doh", ".ado"))
        path = self.log.find_included_file(written_path + ("" if has_suffix else ".do"), (".do", ".doh", ".ado"))
        if path is None:
            self._skip_command(source, text, name)
            obstacle = f"{source}: the file was not found, and may redefine a global that is used later."
            self.stale_globals = dict.fromkeys(self.macros.global_values, obstacle)
            return
        macros = self.macros if name == "include" else self._make_call_macros(" ".join(f'"{word}"' for word in words))
        self._run_in_file(path, macros)

    def _run_in_file(self, path: Path, macros: Macros) -> None:
        outer_path, self.path = self.path, self.log.format_path(path)
        self.run_file(self.log.read_file(path), macros)
        self.path = outer_path

    def _make_call_macros(self, arguments: str) -> Macros:
        local_values = {"0": arguments, **_number_arguments(arguments)}
        return replace(self.macros, local_values=local_values)

    def _call_program(self, source: Source, name: str, arguments: str, prefixes: Sequence[str]) -> None:
        """A prefix such as `by` or `bootstrap` runs the program on samples of the data."""
        if sampling := [prefix for prefix in prefixes if prefix not in ("xi", "eststo", "_eststo", "version")]:
            self._skip_command(source, f"{sampling[0]}: {name} {arguments}", sampling[0])
        outer_path = self.path
        self.path, body = self.programs[name]
        self._run_scope(body, self._make_call_macros(arguments))
        self.path = outer_path

    def _run_block(self, source: Source, name: str, arguments: str, block: Block) -> None:
        command, body = BLOCK_COMMANDS.get(name), block.body or []
        if command == "program":
            words = arguments.partition(",")[0].split()
            self.programs[words[-1] if words else ""] = (self.path, body)
        elif command in ("foreach", "forvalues"):
            self._run_loop(source, body, *self._list_loop_values(command, arguments))
        elif command == "while":
            self._run_while(source, block)
        elif not name and not arguments:
            initial = self.data
            self._run_blocks(body)
            if block.text.startswith("cap"):  # An error ends the block silently.
                self.data = _merge_data(initial, [self.data], source)
        else:
            self._skip_command(source, block.text, name)

    def _list_loop_values(self, command: str, arguments: str) -> tuple[str, list[str]]:
        """Return the loop's macro and its values. A marker stands for any number of unknown values."""
        name, rest = split_command_name(arguments)
        kind, items = ("numlist", rest.removeprefix("=")) if command == "forvalues" else split_command_name(rest)
        if kind == "of":
            kind, items = split_command_name(items)
        if is_abbreviation(kind, "loc|al") or is_abbreviation(kind, "g|lobal"):
            items = self._expand(f"`{items}'" if kind.startswith("l") else f"${{{items}}}")
        elif is_abbreviation(kind, "num|list"):
            try:
                numbers = parse_numlist(items)
            except FormulaError as error:
                if "more than" in str(error):
                    raise ScriptLimitError(f"{self.path}: {error}") from None
                return name, [UNKNOWN_VALUE]
            is_empty = command == "forvalues" and "/" in items and numbers[:1] > numbers[-1:]
            return name, [] if is_empty else list(map(format_number, numbers))
        elif kind != "in":
            words = split_varlist(items)
            return name, [
                mark_unknown(f"{name} (over {word})") if is_pattern(word) or word == "_all" else word for word in words
            ]
        items = items.replace(mark_unknown("levelsof"), UNKNOWN_VALUE)
        return name, split_words(UNKNOWN_TEXT.sub(lambda match: match[0].replace(" ", "_"), items))

    def _run_loop(self, source: Source, body: list[Block], name: str, values: list[str]) -> None:
        if len(values) > MAX_UNROLLED_LOOP and values[0].lstrip("-").isdigit() and not _has_indexed_model(body, name):
            values = [UNKNOWN_VALUE]
        jump_count = len(self.possible_jumps)
        with self.log.track_loop(len(values)):
            for value in values:
                self.log.count_statements()
                self.macros.local_values[name] = value
                if UNKNOWN_VALUE in value or UNKNOWN_TEXT.search(value):
                    self._run_uncertain(source, [body, []], is_loop=True)
                elif not self._run_iteration(body):
                    break
        self._merge_possible_jumps(jump_count, "break")
        self.macros.local_values[name] = ""

    def _run_while(self, source: Source, block: Block) -> None:
        jump_count = len(self.possible_jumps)
        for _ in range(MAX_LIST_LENGTH):
            self.log.count_statements()
            condition = self._evaluate_condition(split_command_name(split_prefixes(self._expand(block.text))[1])[1])
            if condition is None:
                self._run_uncertain(source, [block.body or [], []], is_loop=True)
            if not condition or not self._run_iteration(block.body or []):
                self._merge_possible_jumps(jump_count, "break")
                return
        raise ScriptLimitError(f"{source}: the loop runs more than {MAX_LIST_LENGTH:,} times.")

    def _run_iteration(self, body: list[Block]) -> bool:
        """Run a loop's body, and return whether the loop continues."""
        jump_count, continues = len(self.possible_jumps), True
        try:
            self._run_blocks(body)
        except Jump as jump:
            if jump.kind == "exit":
                raise
            continues = jump.kind != "break"
        self._merge_possible_jumps(jump_count, "continue")
        return continues

    def _merge_possible_jumps(self, first_index: int, *kinds: str) -> None:
        """At the target of a jump that may have been taken, whatever has changed since the jump is uncertain."""
        jumps = self.possible_jumps[first_index:]
        self.possible_jumps[first_index:] = [jump for jump in jumps if jump.kind not in kinds]
        for jump in (jump for jump in reversed(jumps) if jump.kind in kinds):
            self.log.count_data_changes(len(self.data.history) // 10)
            self.log.mark_conditional(jump.model_count, jump.source)
            self.data = _merge_data(jump.data, [self.data], jump.source)
            _restore_macros(self.macros, _merge_macros([jump.macros, self._copy_macros()]))

    def _copy_macros(self) -> list[dict[str, Any]]:
        tables: list[dict[str, Any]] = [self.macros.local_values, self.macros.global_values, self.macros.symbols]
        self.log.count_characters(10 * sum(map(len, tables)))
        return [dict(values) for values in tables]

    def _evaluate_condition(self, text: str) -> bool | None:
        value = None if UNKNOWN_TEXT.search(text) else evaluate_scalar(text, self.macros.symbols)
        return None if value is None else bool(value)

    def _run_conditional(self, source: Source, arguments: str, block: Block, alternatives: Sequence[Block]) -> None:
        """Run the branch of `if ... else if ... else` that is taken, or every branch that may be."""
        branches: list[list[Block]] = []
        for branch in (block, *alternatives):
            text, has_condition = arguments, True
            if branch is not block:
                text = split_command_name(self._expand(branch.text))[1]
                if has_condition := split_command_name(text)[0] == "if":
                    text = split_command_name(text)[1]
            body = branch.body
            if body is None:
                boundary = _ONE_LINE_IF.search(mask_nested_text(text)) if has_condition else None
                index = boundary.end() if boundary else len(text) * has_condition
                text, body = text[:index], [Block(branch.line, text[index:])]
            condition = self._evaluate_condition(text) if has_condition else True
            if condition is not False:
                branches.append(body)
            if condition:
                break
        else:
            branches.append([])
        if len(branches) == 1:
            self._run_blocks(branches[0])
        else:
            self._run_uncertain(source, branches)

    def _run_uncertain(self, source: Source, branches: list[list[Block]], is_loop: bool = False) -> None:
        """Run each branch from the current state. Whatever differs between branches is unknown afterwards."""
        data, macros, model_count, jump_count = self.data, self.macros, len(self.log.models), len(self.possible_jumps)
        if is_loop:
            self._forget_loop_macros(branches[0])
        self._discard_exact_sample()
        snapshots = self._copy_macros()
        results: list[tuple[DataState, list[dict[str, Any]]]] = []
        for body in branches:
            self.data = data
            _restore_macros(macros, snapshots)
            try:
                self._run_blocks(body)
            except Jump as jump:
                state = (self.data, self._copy_macros(), len(self.log.models))
                self.possible_jumps.append(_PossibleJump(jump.kind, source, *state))
            if is_loop:
                self._merge_possible_jumps(jump_count, "continue", "break")
            self._discard_exact_sample()
            results.append((self.data, self._copy_macros()))
        _restore_macros(macros, _merge_macros([values for _, values in results]))
        self.log.count_data_changes(len(data.history) // 10)
        self.data = _merge_data(data, [state for state, _ in results], source)
        if is_loop:
            obstacle = f"{source}: an earlier iteration of this loop may change the data."
            self.log.append_changes(model_count, summarize_changes(self.data.history[len(data.history) :], obstacle))
        else:
            self.log.mark_conditional(model_count, source)

    def _forget_loop_macros(self, body: Sequence[Block]) -> None:
        """A macro that the body reads and reassigns has another value in each iteration."""
        for block in body:
            if match := re.match(r"(loc|gl)\w*\s+(?:\+\+|--)?(\w+)", split_prefixes(block.text)[1]):
                values = self.macros.local_values if match[1] == "loc" else self.macros.global_values
                is_number = values.get(match[2], "").lstrip("-").isdigit()
                values[match[2]] = UNKNOWN_VALUE if is_number else mark_unknown(match[2])
            self._forget_loop_macros(block.body or ())


def _restore_macros(macros: Macros, snapshots: Sequence[dict[str, Any]]) -> None:
    """Restore in place, since callers' scopes share the globals and the scalars."""
    current: tuple[dict[str, Any], ...] = (macros.local_values, macros.global_values, macros.symbols)
    for values, snapshot in zip(current, snapshots, strict=True):
        values.clear()
        values.update(snapshot)


def _merge_macros(results: Sequence[Sequence[dict[str, Any]]]) -> list[dict[str, Any]]:
    merged: list[dict[str, Any]] = []
    for index, variants in enumerate(zip(*results, strict=True)):
        merged.append({})
        for name in {name: None for values in variants for name in values}:
            first, *others = (values.get(name) for values in variants)
            unknown = mark_unknown(name) if index < 2 else UNKNOWN_COLUMN if name == LAST_SAMPLE else UNKNOWN_SCALAR
            merged[-1][name] = first if all(other is first or other == first for other in others) else unknown
    return merged


def _merge_data(initial: DataState, states: Sequence[DataState], source: Source) -> DataState:
    changed = [state for state in states if state != initial]
    if not changed:
        return initial
    obstacle = f"{source}: this block changes the data, and may or may not run."
    history = merge_histories(initial.history, [state.history for state in changed], obstacle)
    if any(state.dataset != initial.dataset for state in changed):
        history = (*history, DataChange("unknown", obstacle=obstacle))
    panel = changed[0].panel if all(state.panel == changed[0].panel for state in changed) else (None, None)
    return replace(changed[0], history=history, panel=panel)


def _has_indexed_model(body: Sequence[Block], index_name: str) -> bool:
    """Whether an estimation command in `body` uses the macro `index_name` in its variables."""
    for block in body:
        name, arguments = split_command_name(split_prefixes(block.text)[1])
        is_indexed = name in COMMANDS and f"`{index_name}'" in re.split(r"\bif\b|,", arguments)[0]
        if is_indexed or _has_indexed_model(block.body or (), index_name):
            return True
    return False


def _is_summary(name: str, prefixes: Sequence[tuple[str, str]]) -> bool:
    return READ_ONLY_COMMANDS.get(name) == "summarize" and not prefixes


def _is_data_neutral(kind: str, prefix: str) -> bool:
    if kind == "mi":
        return is_abbreviation(split_command_name(prefix[2:])[0], "est|imate")
    return kind in DATA_NEUTRAL_PREFIXES or "saving(" in prefix


def _is_read_only(name: str, arguments: str) -> bool:
    command = READ_ONLY_COMMANDS.get(name)
    if command == "regsave":
        return "using" in arguments
    if command in ("describe", "table"):
        return not re.search(r"\breplace\b", arguments)
    if command == "matrix":
        return not arguments.startswith("sco")
    if name in ("frame", "frames"):
        return split_command_name(arguments)[0] in ("create", "drop", "dir", "put", "pwf")
    if name == "set":
        return not arguments.startswith("ob")
    if BLOCK_COMMANDS.get(name) == "program":
        return True
    if name == "duplicates":
        return not arguments.startswith("drop")
    return name in READ_ONLY_COMMANDS


def _has_lag(change: DataChange) -> bool:
    step = change.step
    return step is not None and has_operator(step.condition if isinstance(step, Filter) else step.expression, "lag")


def _number_arguments(text: str) -> dict[str, str]:
    """Return the positional macros. The first nine are empty if absent, unless `text` is only partly known."""
    if UNKNOWN_TEXT.search(text):
        return {}
    return {str(number): "" for number in range(1, 10)} | {str(n): word for n, word in enumerate(split_words(text), 1)}


def _normalize_file_name(text: str) -> str:
    return re.sub(r"[\\/]+", "/", remove_quotes(text.strip())).removesuffix(".dta")
