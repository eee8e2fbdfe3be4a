"""The source variables of a script's derived columns, and the variables that its sample is selected on."""

from collections.abc import Container, Iterator
from dataclasses import replace
from typing import NamedTuple

from dagwright.formula.arithmetic import COMPARISONS
from dagwright.formula.tree import (
    ARITY,
    MISSING,
    UNKNOWN_COLUMN,
    UNKNOWN_SCALAR,
    Assignment,
    Constant,
    Expression,
    Factor,
    Filter,
    Formula,
    Operation,
    Term,
    Variable,
    collect_variables,
    count_nodes,
    has_operator,
    join_operands,
    list_term_variables,
    make_operation,
    negate_condition,
    substitute_variables,
)

MAX_INLINED_SIZE = 200
"""A larger definition is summarised by its variables, since repeated substitution can grow exponentially."""

_INEQUALITIES = ("<", "<=", ">", ">=")
_COARSENING_OPERATORS = (*_INEQUALITIES, "floor", "ceil", "trunc", "min", "max", "mod", "opaque", "is_missing")
_BOOLEAN_OPERATORS = (*COMPARISONS, "&", "|", "is_missing")
_SCALAR = Constant("scalar")


class Selection(NamedTuple):
    """One conjunct of a sample restriction."""

    variables: tuple[str, ...]
    is_exact: bool
    """Whether it holds its single variable at one value. Otherwise it conditions on a function of the variables."""


class Lineage:
    """Definitions of derived columns in terms of `known_names` and of columns that the script does not derive."""

    def __init__(self, formula: Formula, known_names: Container[str]) -> None:
        self._known_names = known_names
        self._is_stata = formula.dialect == "stata"
        self._values: dict[str, Expression] = dict(_find_aliases(formula, known_names))
        self._guarded_values: dict[str, Expression] = {}
        """The definitions with the conditions under which they are missing."""
        self._guards: dict[str, tuple[Expression, ...]] = {}
        """The conditions that a row must meet for a column not to be missing."""
        self._tested_guards: dict[str, tuple[Expression, ...]] = {}
        """For an indicator of other columns' missing values, the guards of those columns."""
        self._ancestors: dict[str, frozenset[str]] = {}
        self._empty_columns: set[str] = set()
        self.trimmed_variables: set[str] = set()
        """The columns in which a range of the column's own values was set to missing."""
        conditions = []
        for step in formula.steps:
            if isinstance(step, Filter):
                conditions += self._inline_condition(step.condition)
            else:
                self._apply_assignment(step)
        conditions += self._inline_condition(formula.restriction) if formula.restriction else []
        instruments = list_term_variables(formula.instruments)
        for name in (*formula.response.variables, *formula.variables, *instruments, formula.weights, formula.counts):
            conditions += self._guards.get(name or "", ())
        selections = (selection for condition in conditions for selection in _split_condition(condition, True))
        self.selections = tuple(dict.fromkeys(selections))

    def get_definition(self, name: str) -> Expression:
        """Return the column's definition, or the column itself if it is not a function of other columns."""
        value = self._values.get(name)
        if value is None or not collect_variables(value) or _contains(value, UNKNOWN_COLUMN):
            return Variable(name)
        return value

    def expand_factor(self, factor: Factor) -> Term:
        """Return the factor in terms of source variables. A derived product becomes an interaction."""
        expression = substitute_variables(factor.expression, self.get_definition)
        if expression == factor.expression and not (self._values and factor.label.isidentifier()):
            return (factor,)
        is_crossed = isinstance(expression, Operation) and expression.operator == "group"
        return tuple(
            Factor(factor.label, part, categorical=(factor.categorical or is_crossed) and preserves_value(part))
            for part in _split_product(expression)
        )

    def expand_formula(self, formula: Formula) -> Formula:
        """Return the model in terms of source variables. It serves the audit, and cannot be fitted."""

        def expand_terms(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            return tuple(tuple(part for factor in term for part in self.expand_factor(factor)) for term in terms)

        def expand_names(names: tuple[str, ...]) -> Term:
            return expand_terms((tuple(Factor(name, Variable(name), categorical=True) for name in names),))[0]

        groups = [expand_names(names) for names in (*formula.fixed_effects, formula.strata) if names]
        slopes = [(*expand_names(group), *self.expand_factor(Factor(n, Variable(n)))) for group, n in formula.slopes]
        exact_groups = (tuple(f.variables[0] for f in group if f.categorical) for group in groups)
        coarse_terms = ((factor,) for group in groups for factor in group if not factor.categorical)
        label = formula.response.label
        response = substitute_variables(formula.response.expression, self.get_definition)
        response = Variable(label) if label in self._known_names else response
        return replace(
            formula,
            response=Factor(label, response),
            terms=(*expand_terms(formula.terms), *coarse_terms, *slopes),
            endogenous=expand_terms(formula.endogenous),
            instruments=expand_terms(formula.instruments),
            fixed_effects=tuple(filter(None, exact_groups)),
            slopes=(),
            strata=(),
        )

    def _apply_assignment(self, step: Assignment) -> None:
        name, guarded = step.name, _simplify(_convert_aggregate(step))
        if name in self._empty_columns:  # The first replacement in an empty column defines it.
            guarded = substitute_variables(guarded, lambda source: MISSING if source == name else Variable(source))
        (self._empty_columns.add if guarded == MISSING else self._empty_columns.discard)(name)
        value, own_guards = _strip_guards(guarded)
        inputs = collect_variables(value) or collect_variables(guarded)
        ancestors = frozenset(inputs).union(*(self._ancestors.get(source, ()) for source in inputs))
        propagating = _find_propagating_variables(value, self._is_stata)
        guards = [guard for source in propagating for guard in self._guards.get(source, ())]
        # A replacement of some rows may not fill every range that was left missing.
        is_trimmed = not self.trimmed_variables.isdisjoint(propagating | ({name} & set(inputs)))
        for guard in own_guards:
            # A condition on a column's own sources marks missing-value codes, and selects on nothing else.
            if not set(collect_variables(guard)) <= ancestors | {name}:
                guards += self._inline_condition(guard)
            elif has_operator(guard, *_INEQUALITIES):
                is_trimmed = True
        tested = set(inputs) - {name, *_collect_tested_variables(guarded)} if name not in self._known_names else ()
        revealed = (guard for source in inputs if source in tested for guard in self._list_revealed_guards(source))
        inherited = (guard for source in inputs for guard in self._tested_guards.get(source, ()))
        self._tested_guards[name] = tuple(dict.fromkeys([*revealed, *inherited]))
        if name in self._known_names:
            inlined_value: Expression = Variable(name)
            inlined_guarded: Expression = inlined_value
        else:
            inlined_guarded = self._inline(guarded)
            inlined_value = self._inline(value, propagating) if collect_variables(value) else inlined_guarded
        self._values[name], self._guarded_values[name] = inlined_value, inlined_guarded
        self._guards[name], self._ancestors[name] = tuple(dict.fromkeys(guards)), ancestors
        (self.trimmed_variables.add if is_trimmed else self.trimmed_variables.discard)(name)

    def _list_revealed_guards(self, name: str) -> tuple[Expression, ...]:
        return (*self._guards.get(name, ()), *self._tested_guards.get(name, ()))

    def _inline_condition(self, condition: Expression) -> list[Expression]:
        """Return the condition on source variables, and those under which its columns are missing."""
        if isinstance(condition, Operation) and condition.operator == "&":  # The size limit applies to each conjunct.
            return [part for operand in condition.operands for part in self._inline_condition(operand)]
        names = collect_variables(condition)
        # A constant column, such as a label for one of several appended files, varies for reasons that are not known.
        constants = {name for name in names if _is_constant(self._guarded_values.get(name, Variable(name)))}
        guards = (guard for name in names for guard in self._list_revealed_guards(name))
        marginal_guards = (make_operation("opaque", *map(Variable, collect_variables(guard))) for guard in guards)
        return [self._inline(condition, own_columns=constants), *marginal_guards]

    def _inline(
        self, expression: Expression, unguarded: Container[str] = (), own_columns: Container[str] = ()
    ) -> Expression:
        def get_value(name: str) -> Expression:
            if name in own_columns:
                return Variable(name)
            value = self._values.get(name, Variable(name))
            return value if name in unguarded else self._guarded_values.get(name, value)

        inlined = substitute_variables(_simplify(expression), get_value)
        if count_nodes(inlined) <= MAX_INLINED_SIZE:
            return inlined
        unknown = (UNKNOWN_COLUMN,) if _contains(inlined, UNKNOWN_COLUMN) else ()
        tested_names = set(_collect_tested_variables(inlined))
        operands = (
            Variable(name) if name in tested_names else make_operation("is_missing", Variable(name))
            for name in collect_variables(inlined)
        )
        return Operation("opaque", (*operands, *unknown))


def preserves_value(expression: Expression) -> bool:
    """Whether a term with this expression holds its variable fixed. `x > 50` and `a / b` hold none fixed."""
    return len(collect_variables(expression)) == 1 and not _coarsens(expression)


def inline_arithmetic(formula: Formula, name: str) -> Expression:
    """Return smooth arithmetic on the model's final columns that equals the column `name`, or else that column."""
    definitions: dict[str, Expression] = {}

    def get_definition(column: str) -> Expression:
        return definitions.get(column, Variable(column))

    for step in formula.steps:
        if isinstance(step, Assignment):
            value = substitute_variables(step.expression, get_definition)
            definitions = {k: v for k, v in definitions.items() if step.name not in (k, *collect_variables(v))}
            is_new = step.aggregate is None and step.name not in collect_variables(value)
            if is_new and collect_variables(value) and count_nodes(value) <= MAX_INLINED_SIZE and _is_smooth(value):
                definitions[step.name] = value
    return get_definition(name)


def _is_constant(expression: Expression) -> bool:
    """A statistic of the data, such as a mean, does not count."""
    return not (
        collect_variables(expression) or _contains(expression, UNKNOWN_COLUMN) or _contains(expression, _SCALAR)
    )


def _is_smooth(expression: Expression) -> bool:
    return not isinstance(expression, Operation) or (
        expression.operator in ARITY
        and expression.operator not in _BOOLEAN_OPERATORS
        and all(map(_is_smooth, expression.operands))
    )


def _coarsens(expression: Expression) -> bool:
    if not isinstance(expression, Operation) or not collect_variables(expression):
        return False
    operands = expression.operands
    if expression.operator == "if" and _is_missing_test(operands[0]):
        branches = [branch for branch in operands[1:] if collect_variables(branch)]
        return not branches or any(map(_coarsens, branches))
    if expression.operator == "trunc" and not has_operator(operands[0], "/", "*", "**", "log", "log10", "sqrt"):
        return _coarsens(operands[0])  # An integer storage type, as in `generate int y = year - 1900`.
    if expression.operator in ("&", "|"):
        operands = tuple(operand for operand in operands if not _is_missing_test(operand)) or operands
    return expression.operator in _COARSENING_OPERATORS or any(map(_coarsens, operands))


def _find_aliases(formula: Formula, known_names: Container[str]) -> Iterator[tuple[str, Variable]]:
    """Yield the old name of each column that is later renamed to a known name."""
    aliases: dict[str, str] = {}
    for change in reversed(formula.history):
        if change.action == "rename" and isinstance(change.step, Assignment):
            (old_name,), new_name = collect_variables(change.step.expression), change.step.name
            if old_name not in known_names and (new_name in known_names or new_name in aliases):
                aliases[old_name] = aliases.get(new_name, new_name)
                yield old_name, Variable(aliases[old_name])


def _convert_aggregate(step: Assignment) -> Expression:
    groups = tuple(map(Variable, step.by))
    if step.aggregate == "group":
        return groups[0] if len(groups) == 1 else Operation("group", groups)
    if step.aggregate is None or (step.aggregate == "std" and not groups):
        return step.expression
    return make_operation("opaque", step.expression, *groups, UNKNOWN_COLUMN) if groups else UNKNOWN_SCALAR


def _simplify(expression: Expression) -> Expression:
    """Rewrite comparisons with the missing value as `is_missing`, and remove constant conditions."""
    if expression == UNKNOWN_SCALAR:
        return _SCALAR
    if not isinstance(expression, Operation):
        return expression
    match expression.operator, tuple(map(_simplify, expression.operands)):
        case ("if", (Constant(1.0), value, _)) | ("number", (value,)):
            return value
        case "==" | ">=", (value, Operation("na")):
            return make_operation("is_missing", value)
        case "!=" | "<", (value, Operation("na")):
            return negate_condition(make_operation("is_missing", value))
        case operator, operands:
            return Operation(operator, operands)
    raise AssertionError


def _strip_guards(expression: Expression) -> tuple[Expression, list[Expression]]:
    """Split `value if condition, else missing` into the value and the conditions."""
    guards: list[Expression] = []
    while isinstance(expression, Operation) and expression.operator == "if" and MISSING in expression.operands[1:]:
        condition, if_true, if_false = expression.operands
        guards.append(condition if if_false == MISSING else negate_condition(condition))
        expression = if_true if if_false == MISSING else if_false
    return expression, guards


def _find_propagating_variables(expression: Expression, is_stata: bool) -> set[str]:
    """Return the variables whose missing values make the expression missing."""
    if not isinstance(expression, Operation):
        return set(collect_variables(expression))
    operator, operands = expression.operator, expression.operands
    if operator == "is_missing" or (is_stata and operator in (*_BOOLEAN_OPERATORS, "min", "max")):
        return set()
    inputs = [_find_propagating_variables(operand, is_stata) for operand in operands]
    if operator != "if":
        return set().union(*inputs)
    # Recoding a column by its own values, as in top-coding, leaves its missing values missing.
    is_recode = set(collect_variables(operands[0])) <= inputs[2] and not _accepts_missing(operands[0])
    return inputs[2] if is_recode else inputs[1] & inputs[2]


def _accepts_missing(condition: Expression) -> bool:
    match condition:
        case Operation("&" | "|", operands):
            return any(map(_accepts_missing, operands))
    return isinstance(condition, Operation) and condition.operator == "is_missing"


def _is_missing_test(condition: Expression) -> bool:
    match condition:
        case Operation("is_missing"):
            return True
        case Operation("==", (Operation() as inner, Constant(0.0))):
            return _is_missing_test(inner)
        case Operation("&" | "|", operands):
            return all(map(_is_missing_test, operands))
    return False


def _holds_for_complete_rows(missing_test: Expression) -> bool:
    match missing_test:
        case Operation("==", (inner, _)):
            return not _holds_for_complete_rows(inner)
        case Operation("&" | "|" as operator, operands):
            return (all if operator == "&" else any)(map(_holds_for_complete_rows, operands))
    return False


def _split_condition(condition: Expression, is_true: bool) -> Iterator[Selection]:
    """Yield the selections that are implied by `condition` having the truth value `is_true`."""
    match condition:
        case Operation("is_missing", (Operation("if", (inner, Constant(), Operation("na"))),)):
            yield from _split_condition(inner, not is_true)
        case Operation("==", (Operation("is_missing") as inner, Constant(0.0))):
            yield from _split_condition(inner, not is_true)
        case Operation("is_missing"):
            if is_true:  # Otherwise it selects complete cases, which are the audit's default assumption.
                yield Selection(collect_variables(condition), False)
        case Operation("&" | "|" as operator, operands) if (operator == "&") == is_true:
            for operand in operands:
                yield from _split_condition(operand, is_true)
        case Operation("==", (Operation("if", (inner, Constant(1.0), Operation("na"))), Constant(1.0))) | Operation(
            "if", (inner, Constant(1.0), Constant(0.0))
        ):
            yield from _split_condition(inner, is_true)
        case Operation("==" | "!=" as operator, (inner, Constant(0.0 | 1.0 as value))) if _is_boolean(inner):
            yield from _split_condition(inner, is_true == ((operator == "==") == bool(value)))
        case Operation("==" | "!=" as operator, (Variable(name), Constant()) | (Constant(), Variable(name))):
            yield Selection((name,), (operator == "==") == is_true)
        case Operation("==" | "!=" as operator, (Operation("group", operands), Constant())):
            for operand in operands if (operator == "==") == is_true else [make_operation("opaque", *operands)]:
                yield from _split_condition(make_operation("==", operand, _SCALAR), True)
        case Variable(name):
            yield Selection((name,), True)  # A bare variable is an indicator.
        case Operation() if _is_missing_test(condition) and _holds_for_complete_rows(condition) != is_true:
            yield Selection(collect_variables(condition), False)
        case Operation() if (names := _collect_tested_variables(condition)) or _contains(condition, UNKNOWN_COLUMN):
            yield Selection(names, False)


def _collect_tested_variables(condition: Expression) -> tuple[str, ...]:
    if not isinstance(condition, Operation):
        return collect_variables(condition)
    operands = () if condition.operator == "is_missing" else condition.operands
    return tuple(dict.fromkeys(name for operand in operands for name in _collect_tested_variables(operand)))


def _is_boolean(expression: Expression) -> bool:
    match expression:
        case Operation("if", (_, Constant(1.0), Constant(0.0))):
            return True
    return isinstance(expression, Operation) and expression.operator in _BOOLEAN_OPERATORS


def _split_product(expression: Expression) -> list[Expression]:
    """Split a product, a conjunction or a crossed grouping of several variables into its factors."""
    match expression:
        case Operation("if", (Operation("&") as condition, Constant(1.0), Constant(0.0))):
            return _split_product(condition)
        case Operation("*" | "&" | "group", operands) if len(collect_variables(expression)) > 1:
            parts = [part for operand in operands if collect_variables(operand) for part in _split_product(operand)]
            by_variables: dict[tuple[str, ...], list[Expression]] = {}
            for part in parts:
                by_variables.setdefault(collect_variables(part), []).append(part)
            return [join_operands("*", same_variable) for same_variable in by_variables.values()]
    return [expression]


def _contains(expression: Expression, target: Expression) -> bool:
    return expression == target or (
        isinstance(expression, Operation) and any(_contains(operand, target) for operand in expression.operands)
    )
