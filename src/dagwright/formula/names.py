"""Resolve the wildcards, ranges and abbreviations of a Stata model against a list of columns."""

import re
from bisect import bisect_left
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import TypeVar

from dagwright.errors import FormulaError, format_list
from dagwright.formula.expansion import MAX_TERMS
from dagwright.formula.history import (
    PATTERN_CHARACTER,
    attach_history,
    is_pattern,
    list_source_columns,
    matches_wildcard,
)
from dagwright.formula.stata.data_commands import build_row_statistic
from dagwright.formula.tree import (
    MISSING,
    Assignment,
    Constant,
    DataChange,
    Expression,
    Factor,
    Filter,
    Formula,
    History,
    Step,
    Term,
    Variable,
    collect_variables,
    make_operation,
    substitute_variables,
)
from dagwright.formula.write import make_categorical_factor, make_numeric_factor, normalize_terms

_Item = TypeVar("_Item")
_NUMBERED_NAME = re.compile(r"(.*?)([0-9]{1,9})")


def resolve_names(formula: Formula, columns: Sequence[str]) -> Formula:
    """Return the model with full names only. `columns` are those of its data, in order."""
    _reject_masked_constants(formula, columns)
    return _resolve(_complete_prefixes(formula, columns), _DataScope(columns))


def resolve_names_without_data(
    formula: Formula, columns: Sequence[str], complete_names: Container[str] | None
) -> Formula:
    """Resolve against `columns`, which are unordered and may be incomplete, and note each assumption.

    A name in `complete_names` is never expanded, even if it is a wildcard or a range. With None, no name is an
    abbreviation, and a wildcard or range that cannot be expanded stays one variable.
    """
    if complete_names is not None and not formula.has_resolved_names:
        _reject_masked_constants(formula, complete_names)
        formula = _complete_prefixes(formula, columns, complete_names)
    if formula.dialect != "stata" or formula.has_resolved_names:
        return formula
    resolved = _resolve(formula, _PartialScope(columns, complete_names, formula.history))
    if complete_names is not None and is_pattern(outcome := resolved.response.variables[0]):
        raise FormulaError(
            f"The outcome {outcome} may match several variables, of which Stata takes the first. Name it."
        )
    return resolved


def _reject_masked_constants(formula: Formula, columns: Container[str]) -> None:
    for name in (name for change in formula.history if change.action == "constant" for name in change.names):
        if name in columns:
            raise FormulaError(
                f"{name} is both a variable of the data and a constant of the script. Rename the constant."
            )


def _complete_prefixes(
    formula: Formula, columns: Sequence[str], complete_names: Container[str] | None = None
) -> Formula:
    """Apply R's partial matching, by which `data$inc` is the column `income` if no other name starts with `inc`.

    If `complete_names` is None, `columns` are those of the data, so a column that they lack can be initialized.
    """
    actions = ("prefix", "initialize") if complete_names is None else ("prefix",)
    if not any(change.action in actions for change in formula.history):
        return formula
    existing, derived, history, notes = dict.fromkeys(columns), set(), [], {}
    for change in formula.history:
        if (
            change.action in actions
            and (name := change.names[0]) not in existing
            and name not in (complete_names or ())
        ):
            matches = [column for column in existing if column.startswith(name)]
            if len(matches) == 1:
                notes[name] = note = f"${name} is read as {matches[0]}, by R's partial matching."
                # The levels of a derived column are recorded under its full name only, and a tibble is not matched.
                is_exact = matches[0] not in derived and change.action == "prefix"
                obstacle = "" if is_exact else f"{note} Write the full name."
                history.append(DataChange("step", Assignment(name, Variable(matches[0])), obstacle=obstacle))
                continue
            if change.action == "initialize":
                notes[name] = f"The data have no column {name}, so it is missing in the rows that are not assigned."
                change = DataChange("step", Assignment(name, MISSING))
        history.append(change)
        if isinstance(change.step, Assignment):
            existing[change.step.name] = None
            derived.add(change.step.name)
    if not notes:
        return formula
    formula = attach_history(formula, tuple(history))
    used_notes = (notes[step.name] for step in formula.steps if isinstance(step, Assignment) and step.name in notes)
    return replace(formula, notes=tuple(dict.fromkeys((*formula.notes, *used_notes))))


def _resolve(formula: Formula, scope: "_DataScope") -> Formula:
    if formula.dialect != "stata" or formula.has_resolved_names:
        return formula
    for change in formula.history:
        scope.apply_change(change)
    response, *extra_responses = scope.expand_factor(formula.response)
    if extra_responses or response.categorical:
        raise FormulaError(f"The outcome {formula.response.label} matches several variables. Name one.")
    resolve, expand_terms = scope.resolve_name, scope.expand_terms
    scope.has_intercept = formula.intercept
    resolved = replace(
        formula,
        response=response,
        terms=expand_terms(formula.terms),
        endogenous=expand_terms(formula.endogenous),
        instruments=expand_terms(formula.instruments),
        fixed_effects=tuple(group for names in formula.fixed_effects for group in scope.expand_group(names)),
        slopes=tuple(
            (group[:-1], group[-1]) for names, name in formula.slopes for group in scope.expand_group((*names, name))
        ),
        strata=tuple(map(resolve, formula.strata)),
        random_effects=tuple(map(resolve, formula.random_effects)),
        extra_clusters=tuple(map(resolve, formula.extra_clusters)),
        cluster=formula.cluster and resolve(formula.cluster),
        weights=formula.weights and resolve(formula.weights),
        counts=formula.counts and resolve(formula.counts),
        survey=(survey := formula.survey)
        and replace(survey, strata=survey.strata and resolve(survey.strata), fpc=survey.fpc and resolve(survey.fpc)),
        treatment=formula.treatment and resolve(formula.treatment),
        panel=(formula.panel[0] and resolve(formula.panel[0]), formula.panel[1] and resolve(formula.panel[1])),
        offset=formula.offset and scope.resolve_expression(formula.offset),
        restriction=formula.restriction and scope.resolve_expression(formula.restriction),
    )
    if response.variables[0] in resolved.variables:
        raise FormulaError(f"{response.label} is on both sides of the model: {formula.text}")
    resolved = attach_history(resolved, tuple(scope.history))
    used_names = {*list_source_columns(resolved), *resolved.variables}
    notes = [note for note, names in scope.notes.items() if not used_names.isdisjoint(names)]
    return replace(
        resolved,
        has_resolved_names=True,
        notes=(*formula.notes, *notes),
        refit_obstacles=tuple(dict.fromkeys((*resolved.refit_obstacles, *scope.obstacles))),
    )


class _DataScope:
    """The columns that exist, in order, as a script's changes are replayed."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.columns = dict.fromkeys(columns)
        self.history: list[DataChange] = []
        self.level_columns: dict[str, str] = {}
        """For each prefix of generated indicators, the column that numbers their levels."""
        self.unknown_patterns: dict[str, str] = {}
        """The wildcards that match columns which skipped lines may have created, each with its obstacle."""
        self.is_reordered = False
        self.has_intercept = True
        self.notes: dict[str, Sequence[str]] = {}
        self.obstacles: list[str] = []

    def apply_change(self, change: DataChange) -> None:
        if change.action == "create" and isinstance(change.step, Assignment) and change.step.name in self.columns:
            return
        change = self._expand_row_statistic(change) if change.action == "row statistic" else change
        step = change.step and self._resolve_step(change.step)
        if change.action == "rename":
            assert isinstance(step, Assignment)
            (old_name,) = collect_variables(step.expression)
            self.columns = {step.name if name == old_name else name: None for name in self.columns}
        elif change.action in ("drop", "keep"):
            self._select_columns(change)
        elif change.action == "dummies":
            assert isinstance(step, Assignment)
            self.level_columns[change.names[0]] = step.name
        elif change.action == "unknown":
            change = change._replace(names=tuple(n if is_pattern(n) else self.resolve_name(n) for n in change.names))
            self.unknown_patterns.update((name, change.obstacle) for name in change.names if name not in self.columns)
        elif change.action == "destring":
            self._convert_to_numbers(change)
        self.is_reordered |= change.action == "order"
        if isinstance(step, Assignment):
            self.columns[step.name] = None
        self.history.append(change._replace(step=step))

    def resolve_name(self, name: str) -> str:
        if name in self.columns:
            return name
        match = _NUMBERED_NAME.fullmatch(name)
        if match and match[1] in self.level_columns:
            level = Variable(self.level_columns[match[1]])
            indicator = make_operation("==", level, Constant(float(match[2])))
            expression = make_operation("if", make_operation("is_missing", level), MISSING, indicator)
            self.history.append(DataChange("step", Assignment(name, expression)))
            return name
        return self._complete_abbreviation(name)

    def resolve_expression(self, expression: Expression) -> Expression:
        names = {name: self.resolve_name(name) for name in collect_variables(expression)}
        if list(names) == list(names.values()):
            return expression
        return substitute_variables(expression, lambda name: Variable(names[name]))

    def expand_terms(self, terms: Sequence[Term]) -> tuple[Term, ...]:
        products = (expanded for term in terms for expanded in product(*map(self.expand_factor, term)))
        return normalize_terms(_take_within_limit(products))

    def expand_group(self, names: Sequence[str]) -> list[tuple[str, ...]]:
        return _take_within_limit(product(*map(self._expand_name, names)))

    def expand_factor(self, factor: Factor) -> list[Factor]:
        factors = []
        for name in self._expand_name(factor.variables[0]):
            if name in self.level_columns.values():
                # Stata omits the last of a full set of indicators, as collinear with the intercept.
                categorical = make_categorical_factor(name)
                factors.append(replace(categorical, reference_rule="last" if self.has_intercept else "none"))
            elif factor.categorical:
                factors.append(replace(factor, label=make_categorical_factor(name).label, expression=Variable(name)))
            else:
                factors.append(make_numeric_factor(_rename_variable(factor.expression, name)))
        return factors

    def _expand_row_statistic(self, change: DataChange) -> DataChange:
        """Return the exact step, unless a skipped line or a reordering may change what the patterns match."""
        function, *patterns = change.names
        matches = [self._match_pattern(name) if is_pattern(name) else [self.resolve_name(name)] for name in patterns]
        names = [name for group in matches for name in group]
        is_ambiguous = self.unknown_patterns or (self.is_reordered and any("-" in name for name in patterns))
        if is_ambiguous or not all(matches) or not all(map(str.isidentifier, names)) or len(names) > MAX_TERMS:
            return change
        expression = build_row_statistic(function, list(map(Variable, names)))
        assert expression is not None
        assert isinstance(change.step, Assignment)
        return DataChange("step", Assignment(change.step.name, expression))

    def _convert_to_numbers(self, change: DataChange) -> None:
        for pattern in change.names:
            names = self._match_pattern(pattern) if is_pattern(pattern) else [self.resolve_name(pattern)]
            steps = (
                Assignment(name, make_operation("number", Variable(name))) for name in names if name in self.columns
            )
            self.history += [DataChange("step", step, obstacle=change.obstacle) for step in steps]

    def _resolve_step(self, step: Step) -> Step:
        if isinstance(step, Filter):
            return Filter(self.resolve_expression(step.condition))
        if not step.by and all(name in self.columns for name in collect_variables(step.expression)):
            return step
        expression, by = self.resolve_expression(step.expression), tuple(map(self.resolve_name, step.by))
        name = self.resolve_name(step.name) if _is_replacement(step) else step.name
        return Assignment(name, expression, step.aggregate, by)

    def _complete_abbreviation(self, name: str) -> str:
        matches = self._list_completions(name)
        return matches[0] if len(matches) == 1 else name

    def _list_completions(self, name: str) -> list[str]:
        return [column for column in self.columns if column.startswith(name) and column.isidentifier()]

    def _expand_name(self, name: str) -> list[str]:
        if not is_pattern(name):
            return [self.resolve_name(name)]
        if "-" in name and self.is_reordered:
            self.obstacles.append(f"The script reorders the columns, so the range {name} cannot be resolved.")
        self._check_unknown_columns(name)
        if names := self._match_pattern(name):
            return names
        raise FormulaError(f"No variable matches {name}.")

    def _check_unknown_columns(self, pattern: str) -> None:
        prefix = PATTERN_CHARACTER.split(pattern)[0]
        for other, obstacle in self.unknown_patterns.items():
            other_prefix = PATTERN_CHARACTER.split(other)[0]
            if "-" in pattern or prefix.startswith(other_prefix) or other_prefix.startswith(prefix):
                self.obstacles.append(obstacle)

    def _match_pattern(self, pattern: str) -> list[str]:
        if "-" in pattern:
            return self._match_range(*pattern.split("-", 1))
        # A set of indicators matches if members with one and two digits do.
        prefixes = {column: prefix for prefix, column in self.level_columns.items()}
        start = PATTERN_CHARACTER.split(pattern)[0]
        return [
            name
            for name in self.columns
            if (
                all(matches_wildcard(prefixes[name] + number, pattern) for number in ("1", "10", "2"))
                if name in prefixes
                else name.startswith(start) and name.isidentifier() and matches_wildcard(name, pattern)
            )
        ]

    def _match_range(self, first: str, last: str) -> list[str]:
        numbered = _list_numbered_names(first, last)
        if numbered and numbered[0].rstrip("0123456789") in self.level_columns:
            return list(map(self.resolve_name, numbered))
        names = list(self.columns)
        first, last = self.resolve_name(first), self.resolve_name(last)
        if first not in self.columns or last not in self.columns:
            return []
        selected = names[names.index(first) : names.index(last) + 1]
        return [name for name in selected if name.isidentifier() or name in self.level_columns.values()]

    def _select_columns(self, change: DataChange) -> None:
        matches = [
            self._match_pattern(name) if is_pattern(name) else [self.resolve_name(name)] for name in change.names
        ]
        selected = {name for names in matches for name in names}
        for prefix, column in list(self.level_columns.items()):
            if column not in selected and any(re.fullmatch(rf"{re.escape(prefix)}\d+", name) for name in selected):
                # A wildcard would match only some of the indicators.
                obstacle = f"The script drops some of the indicators {prefix}*."
                self.history.append(DataChange("unknown", names=(column,), obstacle=obstacle))
                if change.action == "keep":
                    selected.add(column)
            elif (column in selected) == (change.action == "drop"):
                del self.level_columns[prefix]
        if change.action == "drop":
            for name in selected:
                self.columns.pop(name, None)
        elif all(matches):
            self.columns = {name: None for name in self.columns if name in selected}


class _PartialScope(_DataScope):
    """A scope without data: a name that is not known may still be a column."""

    def __init__(self, columns: Sequence[str], complete_names: Container[str] | None, history: History) -> None:
        super().__init__(columns)
        steps = (change.step for change in history if change.action != "create")
        self.pending_columns = {s.name for s in steps if isinstance(s, Assignment) and not _is_replacement(s)}
        """The columns that the script has yet to create, which no name can abbreviate until then."""
        self.known_columns = [] if complete_names is None else sorted(filter(str.isidentifier, set(columns)))
        self.complete_names = complete_names
        self.creation_order: dict[str, None] = {}

    def apply_change(self, change: DataChange) -> None:
        step = change.step
        if isinstance(step, Assignment) and change.action != "rename" and not _is_replacement(step):
            self.creation_order[step.name] = None
        elif change.action == "drop":
            for name in change.names:
                self.creation_order.pop(name, None)
        super().apply_change(change._replace(action="step") if change.action == "create" else change)
        if isinstance(step, Assignment):
            self.pending_columns.discard(step.name)

    def _expand_row_statistic(self, change: DataChange) -> DataChange:
        return change  # The data may have other matching columns.

    def _convert_to_numbers(self, change: DataChange) -> None:
        """An audit does not depend on a column's type."""

    def _complete_abbreviation(self, name: str) -> str:
        if self.complete_names is not None and name in self.complete_names:
            return name
        index = bisect_left(self.known_columns, name)
        is_prefix = "".join(self.known_columns[index : index + 1]).startswith(name)
        matches = [c for c in self._list_completions(name) if c not in self.pending_columns] if is_prefix else []
        # The data may have the name itself, so only a column of the diagram is accepted as its completion.
        if len(matches) != 1 or matches[0] not in (self.complete_names or ()):
            self.columns[name] = None
            return name
        self.notes[f"{name} is read as an abbreviation of {matches[0]}."] = matches
        return matches[0]

    def _expand_name(self, name: str) -> list[str]:
        if not is_pattern(name):
            return [self.resolve_name(name)]
        if self.complete_names is not None and name in self.complete_names:
            return [name]
        self._check_unknown_columns(name)
        names = self._match_pattern(name)
        if not names and self.complete_names is None:
            return [name]
        if not names:
            raise FormulaError(
                f'The variables in {name} cannot be determined without the data. Add a node "{name}" to the diagram, '
                "or write them out."
            )
        if "-" in name or not set(names) <= set(self.level_columns.values()):
            self.notes[f"{name} is read as {format_list(names)}. The data may have other columns in it."] = names
        return names

    def _match_range(self, first: str, last: str) -> list[str]:
        numbered = _list_numbered_names(first, last)
        if numbered and numbered[0].rstrip("0123456789") in self.level_columns:
            return list(map(self.resolve_name, numbered))
        if first in self.creation_order and last in self.creation_order and not self.is_reordered:
            names = [name for name in self.creation_order if name in self.columns and name.isidentifier()]
            return names[names.index(first) : names.index(last) + 1] if first in names and last in names else []
        if first in self.columns and last in self.columns:
            return [name for name in numbered if name in self.columns]
        return []


def _is_replacement(step: Assignment) -> bool:
    return step.name in collect_variables(step.expression)


def _rename_variable(expression: Expression, name: str) -> Expression:
    return substitute_variables(expression, lambda _: Variable(name))


def _list_numbered_names(first: str, last: str) -> list[str]:
    """Return x2, x3 and x4 for x2 and x4, or [] unless the names differ only in a final number."""
    start, end = _NUMBERED_NAME.fullmatch(first), _NUMBERED_NAME.fullmatch(last)
    if not start or not end or start[1] != end[1]:
        return []
    numbers = range(int(start[2]), int(end[2]) + 1)[: MAX_TERMS + 1]
    return [f"{start[1]}{number:0{len(start[2])}}" for number in numbers]


def _take_within_limit(items: Iterable[tuple[_Item, ...]]) -> list[tuple[_Item, ...]]:
    expanded = list(islice(items, MAX_TERMS + 1))
    if len(expanded) > MAX_TERMS:
        raise FormulaError(f"The model expands to more than {MAX_TERMS:,} terms.")
    return expanded
