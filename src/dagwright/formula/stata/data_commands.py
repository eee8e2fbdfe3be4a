"""The effects of Stata's data-management commands, as `DataChange` records."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dagwright.errors import FormulaError
from dagwright.formula.history import is_pattern
from dagwright.formula.stata.commands import describe_unevaluable
from dagwright.formula.stata.expressions import UNKNOWN_VALUE, parse_expression
from dagwright.formula.stata.macros import UNKNOWN_TEXT
from dagwright.formula.stata.syntax import (
    CommandParts,
    index_abbreviations,
    split_command,
    split_top_level,
    split_varlist,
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
    Source,
    Variable,
    collect_variables,
    has_operator,
    join_operands,
    make_operation,
    negate_condition,
)

DATA_COMMANDS = index_abbreviations(
    "g|enerate replace egen gegen drop keep ren|ame clonevar recode en|code dec|ode destring tostring ta|bulate xi "
    "predict predictnl xtile fastxtile mkspline order aorder move placevar mvdecode mvencode winsor winsor2 ipolate "
    "fvset char recast revrs center zscore"
)
_MAX_RECODE_RULES = 100
_AGGREGATES = {"total": "sum", **{name: name for name in ("mean", "sum", "min", "max", "sd", "median", "count", "std")}}
SUMMARY_STATISTICS: dict[str, Any] = {
    **{f"r({name})": name for name in ("mean", "sd", "min", "max", "sum")},
    "r(p50)": "median",
}
_OUTPUT_PREFIXES = {"revrs": "rev", "center": "c_", "zscore": "z_"}
_OUTPUT_OPTION = re.compile(rf"(?<!\S)({'|'.join(index_abbreviations('g|enerate os|ample res|iduals'))})\(([\w ]*+)\)")
_TARGET = re.compile(
    r"(?:(byte|int|long|float|double|str[0-9L]*)\s+)?([^\s=:]+)(?:\s*:\s*\w+)?\s*=(?!=)(.*)", re.DOTALL
)


@dataclass(frozen=True)
class DataCommand:
    """One command in `DATA_COMMANDS`, with its macros expanded."""

    name: str
    arguments: str
    source: Source
    by: tuple[str, ...]
    panel: tuple[str | None, str | None]
    symbols: Mapping[str, Expression]

    def list_changes(self) -> list[DataChange]:
        """Return the command's effects. If it cannot be parsed, they are unknown changes to the columns it names."""
        try:
            parts = split_command(UNKNOWN_TEXT.sub(UNKNOWN_VALUE * 2, self.arguments))
            return list(self._generate_changes(parts))
        except FormulaError:
            target = _TARGET.match(self.arguments) if self.name in ("generate", "replace", "egen") else None
            return [self._make_unknown(target[2])] if target else [self._make_unknown()]

    def _generate_changes(self, parts: CommandParts) -> Iterator[DataChange]:
        name, names = self.name, tuple(split_varlist(parts.arguments))
        generated = (parts.find_option("g|enerate") or parts.find_option("into") or (None, None))[1]
        if name in ("generate", "replace", "clonevar", "egen", "gegen", "xtile", "fastxtile"):
            yield from self._generate_assignment(parts)
        elif name in ("keep", "drop"):
            if UNKNOWN_VALUE in parts.arguments:
                # An unknown macro may hold a condition, and makes it unknown which columns a wildcard matches.
                is_condition = names[0].startswith(UNKNOWN_VALUE) or name == "keep"
                yield self._make_unknown(*(() if is_condition else names))
            elif names:
                action: Any = name
                yield DataChange(action, names=names)
            else:
                condition = self._parse_condition(parts)
                yield self._make_step(Filter(condition if name == "keep" else negate_condition(condition)))
        elif name == "rename":
            yield from self._generate_renames(parts)
        elif name == "recode":
            yield from self._generate_recodes(parts, generated)
        elif name == "tabulate":
            if generated:
                yield self._make_dummies(generated, names[0] if names else "", parts)
        elif name == "xi":
            for variable in re.findall(r"\b[iI]\.(\w+)", parts.arguments):
                yield self._make_dummies(f"_I{variable}_", variable, parts)._replace(obstacle=self._describe_skipped())
        elif name in ("order", "aorder", "move", "placevar"):
            yield DataChange("order")
        elif name in ("predict", "predictnl"):
            yield from (
                self._assign(column, UNKNOWN_COLUMN) for column in names[:2] if column not in ("double", "float")
            )
        elif name == "encode" and generated and len(names) == 1 and len(parts.options) == 1 and not parts.qualifiers:
            yield self._make_step(Assignment(_require_name(generated), Constant(0.0), "group", names))
        elif name in ("encode", "decode", "destring", "tostring", "winsor", "ipolate") and generated:
            for new_name, old_name in zip(generated.split(), names, strict=False):
                copy = self._assign(new_name, Variable(old_name) if old_name.isidentifier() else UNKNOWN_COLUMN)
                if name == "destring" and len(parts.options) == 1 and old_name.isidentifier():
                    yield self._assign(new_name, make_operation("number", Variable(old_name)))
                else:
                    yield copy._replace(obstacle=self._describe_skipped())
        elif name == "mvdecode" and [option.name for option in parts.options] == ["mv"] and not parts.qualifiers:
            codes = parts.options[0].argument or ""
            for column in names:
                if column.isidentifier() and column != "_all" and re.fullmatch(r"[-0-9., ]{1,200}", codes):
                    is_code = _parse_recode_levels(codes, Variable(column))
                    yield self._assign(column, make_operation("if", is_code, MISSING, Variable(column)))
                else:
                    yield self._make_unknown("*" if column == "_all" else column)
        elif name in _OUTPUT_PREFIXES and all(option.name in ("replace", "inplace") for option in parts.options):
            yield self._make_unknown(
                *(column if parts.options else _OUTPUT_PREFIXES[name] + column for column in names)
            )
        elif name == "mkspline":
            yield from self._generate_splines(parts)
        elif name == "char":
            yield from (self._make_unknown(variable) for variable in re.findall(r"(\w+)\[omit\]", parts.arguments))
        elif name == "destring" and all(option.name == "replace" for option in parts.options):
            patterns = tuple("*" if column == "_all" else _to_pattern(column) for column in names)
            yield DataChange("destring", names=patterns or ("*",))
        elif name == "recast" and not parts.options:
            return  # Without force, no value changes.
        elif name == "winsor2" and not parts.find_option("replace"):
            suffix = (parts.find_option("s|uffix") or (None, "_tr" if parts.find_option("t|rim") else "_w"))[1]
            for column in filter(str.isidentifier, names):
                yield self._assign(f"{column}{suffix}", Variable(column))._replace(obstacle=self._describe_skipped())
        else:
            yield self._make_unknown(*(["*"] if "_all" in names or name in _OUTPUT_PREFIXES else names))

    def _generate_assignment(self, parts: CommandParts) -> Iterator[DataChange]:
        if not (match := _TARGET.fullmatch(parts.arguments)):
            raise FormulaError("Expected name = expression.")
        storage_type, name, text = match.groups()
        condition = self._parse_condition(parts) if parts.condition or parts.row_range else None
        if self.name in ("egen", "gegen"):
            yield self._make_egen(name, text.strip(), condition, parts)
            return
        value = parse_expression(text, self.symbols)
        if self.name in ("xtile", "fastxtile"):
            value = make_operation("opaque", value)
        elif storage_type in ("byte", "int", "long") and _may_be_fractional(value):
            value = make_operation("trunc", value)
        if self.name == "replace":
            # Rows are updated in order, so a lag of the target would read values that were just replaced.
            if has_operator(value, "lag") and name in collect_variables(value):
                value = make_operation("opaque", value)
            # The old value is an operand even without a condition: it marks the name as one that may be abbreviated.
            value = make_operation("if", condition or Constant(1.0), value, Variable(name))
        elif condition is not None:
            value = make_operation("if", condition, value, MISSING)
        yield self._assign(name, value)
        if parts.find_option("before") or parts.find_option("after"):
            yield DataChange("order")

    def _make_egen(self, name: str, call: str, condition: Expression | None, parts: CommandParts) -> DataChange:
        if not (match := re.fullmatch(r"(\w+)\s*\((.*)\)", call)):
            raise FormulaError("Expected a function after egen.")
        function, argument = match.groups()
        by_option = parts.find_option("by")
        by = self.by or tuple(split_varlist(by_option.argument or "") if by_option else ())
        is_plain = all(option.name in ("by", "label") for option in parts.options) and not parts.weight
        columns = split_varlist(argument)
        has_plain_columns = bool(columns) and all(map(str.isidentifier, columns))
        if not name.isidentifier() or not all(map(str.isidentifier, by)):
            return self._assign(name, UNKNOWN_COLUMN)
        if function in _AGGREGATES and is_plain and condition is None:
            aggregate: Any = _AGGREGATES[function]
            return self._make_step(Assignment(name, parse_expression(argument, self.symbols), aggregate, by))
        if function == "group" and has_plain_columns and not by:
            change = self._make_step(Assignment(name, Constant(0.0), "group", tuple(columns)))
            return change if is_plain and condition is None else change._replace(obstacle=self._describe_skipped())
        value: Expression = UNKNOWN_COLUMN
        variables = list(map(Variable, columns))
        if has_plain_columns and not by and function.startswith(("row", "rm", "rsum", "cut", "concat", "any", "xtile")):
            value = (is_plain and build_row_statistic(function, variables)) or Operation("opaque", tuple(variables))
        change = self._assign(name, value if condition is None else make_operation("if", condition, value, MISSING))
        has_patterns = not has_plain_columns and re.fullmatch(r"[\w*?~ -]+", argument)
        if has_patterns and is_plain and not by and condition is None and build_row_statistic(function, variables):
            return change._replace(action="row statistic", names=(function, *columns))
        return change

    def _generate_renames(self, parts: CommandParts) -> Iterator[DataChange]:
        groups = [group.strip("()").split() for group in re.findall(r"\([^()]*\)|[^\s()]+", parts.arguments)]
        names = [name for group in groups for name in group]
        if len(groups) != 2 or len(groups[0]) != len(groups[1]) or parts.options or len(set(names)) < len(names):
            yield self._make_unknown(*names, *(["*"] if parts.options else []))
            return
        for old_name, new_name in zip(*groups, strict=True):
            if old_name.isidentifier() and new_name.isidentifier():
                yield DataChange("rename", Assignment(new_name, Variable(old_name)))
            else:
                yield self._make_unknown(old_name, new_name.replace("#", "*"))

    def _generate_recodes(self, parts: CommandParts, generated: str | None) -> Iterator[DataChange]:
        text = re.sub(r'"[^"]*"', "", parts.arguments)
        if not (match := re.fullmatch(r"([^(=]+?)\s*(\(.*\))|(\w+)\s+([^()]*)", text)):
            raise FormulaError("Expected recode varlist (rule) ...")
        names = split_varlist(match[1] or match[3])
        rules = re.findall(r"([^=()]+)=\s*([^\s()]+)", match[2] or match[4])
        prefix = (parts.find_option("pre|fix") or (None, ""))[1]
        targets = generated.split() if generated else [f"{prefix}{name}" for name in names]
        if len(targets) != len(names) or len(rules) > _MAX_RECODE_RULES or parts.find_option("copy|rest"):
            raise FormulaError("This form of recode is not supported.")
        for name, target in zip(names, targets, strict=True):
            if not name.isidentifier():
                yield self._make_unknown(target)
                continue
            value: Expression = Variable(name)
            for levels, result in reversed(rules):
                new_value = UNKNOWN_SCALAR if result in ("min", "max") else parse_expression(result)
                value = make_operation("if", _parse_recode_levels(levels, Variable(name)), new_value, value)
            if parts.condition or parts.row_range:
                value = make_operation(
                    "if", self._parse_condition(parts), value, Variable(name) if target == name else MISSING
                )
            yield self._assign(target, value)

    def _generate_splines(self, parts: CommandParts) -> Iterator[DataChange]:
        targets, _, variable = (text.strip() for text in parts.arguments.partition("="))
        names = [word for word in targets.split() if word.isidentifier()]
        if len(names) == 1:
            yield self._make_dummies(names[0], variable, parts)._replace(obstacle=self._describe_skipped())
            return
        for name in names:
            yield self._assign(name, Variable(_require_name(variable)))._replace(obstacle=self._describe_skipped())

    def _parse_condition(self, parts: CommandParts) -> Expression:
        conditions = [parse_expression(parts.condition, self.symbols)] if parts.condition else []
        return join_operands("&", [*conditions, UNKNOWN_COLUMN] if parts.row_range or not conditions else conditions)

    def _make_dummies(self, prefix: str, variable: str, parts: CommandParts) -> DataChange:
        step = Assignment(f"{_require_name(prefix)}(all)", Constant(0.0), "group", (_require_name(variable),))
        is_plain = not parts.qualifiers and not parts.find_option("m|issing")
        return DataChange("dummies", step, (prefix,), "" if is_plain else self._describe_skipped())

    def _assign(self, name: str, value: Expression) -> DataChange:
        return self._make_step(Assignment(name, value)) if name.isidentifier() else self._make_unknown(name)

    def _make_step(self, step: Assignment | Filter) -> DataChange:
        expression = step.condition if isinstance(step, Filter) else step.expression
        return DataChange(
            "step", step, obstacle=describe_unevaluable(expression, f"{self.source}: {self.name}", self.panel)
        )

    def _make_unknown(self, *names: str) -> DataChange:
        return DataChange("unknown", names=tuple(map(_to_pattern, names)), obstacle=self._describe_skipped())

    def _describe_skipped(self) -> str:
        return describe_skipped_command(self.source, self.name)


def describe_skipped_command(source: Source, name: str) -> str:
    return f"{source}: {name} was skipped, and may change the data."


def generate_option_outputs(source: Source, name: str, arguments: str) -> Iterator[DataChange]:
    """Yield the columns that options create, as in `teffects ..., osample(v)` or `duplicates tag, generate(v)`."""
    for option in _OUTPUT_OPTION.finditer(" ".join(split_top_level(arguments, ",")[1:])):
        obstacle = f"{source}: the option {option[1]}() of {name} creates a variable that cannot be computed."
        for column in filter(str.isidentifier, option[2].split()):
            yield DataChange("step", Assignment(column, UNKNOWN_COLUMN), obstacle=obstacle)


def list_summary_steps(
    label: str, arguments: str, statistics: Iterable[str], symbols: Mapping[str, Expression]
) -> dict[str, Assignment]:
    """Return the step that computes each of the stored `statistics` of an unweighted `summarize` of one variable."""
    try:
        parts = split_command(UNKNOWN_TEXT.sub(UNKNOWN_VALUE * 2, arguments))
        value: Expression = Variable(_require_name(parts.arguments))
        value = (
            make_operation("if", parse_expression(parts.condition, symbols), value, MISSING)
            if parts.condition
            else value
        )
    except FormulaError:
        return {}
    if parts.weight or parts.row_range or has_operator(value, "opaque", "lag"):
        return {}
    available = set(SUMMARY_STATISTICS) - ({"r(p50)"} if not parts.find_option("d|etail") else set())
    available -= {"r(sd)"} if parts.find_option("mean|only") else set()
    return {s: Assignment(f"{s} of {label}", value, SUMMARY_STATISTICS[s]) for s in statistics if s in available}


def generate_collapse_assignments(arguments: str) -> Iterator[Assignment]:
    """Yield the renamings in `collapse (mean) new = old`."""
    for new_name, old_name in re.findall(r"\b(\w++)\s*=\s*(\w++)", split_top_level(arguments, r",|\[|\bif\b")[0]):
        yield Assignment(new_name, Variable(old_name))


def _to_pattern(name: str) -> str:
    return re.sub(f"{UNKNOWN_VALUE}+", "*", UNKNOWN_TEXT.sub("*", name))


def _require_name(text: str) -> str:
    if not text.isidentifier() or is_pattern(text):
        raise FormulaError("Expected a variable's name.")
    return text


def _may_be_fractional(value: Expression) -> bool:
    if isinstance(value, Operation):
        return value.operator not in ("==", "!=", "<", "<=", ">", ">=", "&", "|", "is_missing", "na", "floor", "trunc")
    return isinstance(value, Variable) or (isinstance(value.value, float) and not value.value.is_integer())


def build_row_statistic(function: str, variables: list[Variable]) -> Expression | None:
    missing = [make_operation("is_missing", variable) for variable in variables]
    total = join_operands(
        "+", [make_operation("if", m, Constant(0.0), v) for m, v in zip(missing, variables, strict=True)]
    )
    count = join_operands("+", list(map(negate_condition, missing)))
    statistics = {
        **dict.fromkeys(("rowtotal", "rsum"), total),
        **dict.fromkeys(("rowmean", "rmean"), make_operation("/", total, count)),
        **dict.fromkeys(("rowmiss", "rmiss"), join_operands("+", missing)),
        **dict.fromkeys(("rowmin", "rmin"), join_operands("min", variables)),
        **dict.fromkeys(("rowmax", "rmax"), join_operands("max", variables)),
        "rownonmiss": count,
    }
    return statistics.get(function)


def _parse_recode_levels(text: str, variable: Variable) -> Expression:
    is_missing = make_operation("is_missing", variable)
    conditions: list[Expression] = []
    for word in re.sub(r" ?/ ?", "/", " ".join(text.replace(",", " ").split())).split() or [""]:
        lower, separator, upper = word.partition("/")
        if word in ("else", "*"):
            conditions.append(Constant(1.0))
        elif word in ("miss", "missing", "nonm", "nonmiss", "nonmissing"):
            conditions.append(negate_condition(is_missing) if word.startswith("non") else is_missing)
        elif separator:
            above = Constant(1.0) if lower == "min" else make_operation(">=", variable, parse_expression(lower))
            below = (
                negate_condition(is_missing)
                if upper == "max"
                else make_operation("<=", variable, parse_expression(upper))
            )
            conditions.append(make_operation("&", above, below))
        else:
            conditions.append(
                make_operation("==", variable, UNKNOWN_SCALAR if word in ("min", "max") else parse_expression(word))
            )
    return join_operands("|", conditions)
