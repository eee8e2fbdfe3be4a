"""The part of a script's changes to its data on which one model depends."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from dagwright.formula.tree import (
    Assignment,
    DataChange,
    Expression,
    Filter,
    Formula,
    History,
    Operation,
    Step,
    collect_variables,
    has_operator,
    list_term_variables,
)

PATTERN_CHARACTER = re.compile(r"[*?~-]")
_SAMPLE = ""
"""Stands for the selection of rows, among the names of columns."""


class Uncertainty(NamedTuple):
    """What may differ between a model as it was read and the model that its script fits."""

    affects_sample: bool
    columns: tuple[str, ...]


def attach_history(formula: Formula, history: History) -> Formula:
    """Set `history`, and derive `steps` and their obstacles from it."""
    if not history and not formula.history:
        return formula
    changes = [change for change, _ in _trace_dependencies(formula, history)]
    obstacles = [change.obstacle for change in changes]
    previous = set() if formula.has_resolved_names else {change.obstacle for change in formula.history}
    obstacles += [obstacle for obstacle in reversed(formula.refit_obstacles) if obstacle not in previous]
    distinct = tuple(dict.fromkeys(filter(None, reversed(obstacles))))
    steps = tuple(change.step for change in reversed(changes) if change.step is not None)
    return replace(formula, history=history, steps=steps, refit_obstacles=distinct)


def find_uncertainty(formula: Formula) -> Uncertainty:
    """Return the parts of a model that depend on a change which was not reproduced."""
    traced = _trace_dependencies(formula, formula.history)
    affected = {name for change, dependents in traced if change.obstacle for name in dependents}
    is_opaque = formula.restriction is not None and has_operator(formula.restriction, "opaque")
    columns = tuple(name for name in list_term_columns(formula) if name in affected)
    return Uncertainty(_SAMPLE in affected or is_opaque, columns)


def _trace_dependencies(formula: Formula, history: History) -> Iterator[tuple[DataChange, frozenset[str]]]:
    """Yield, last first, each change that the model depends on, with its dependent columns or `_SAMPLE`.

    This is backward liveness analysis.
    """
    dependents = {name: frozenset([name]) for name in list_term_columns(formula)}
    everything = frozenset([*dependents, _SAMPLE])

    def add_inputs(names: Iterable[str], affected: frozenset[str]) -> None:
        dependents.update({name: affected.union(dependents.get(name, ())) for name in names})

    if formula.restriction:
        add_inputs(_list_expression_inputs(formula.restriction, formula), frozenset([_SAMPLE]))
    for change in reversed(history):
        if (step := change.step) is not None:
            affected = frozenset([_SAMPLE]) if isinstance(step, Filter) else dependents.pop(step.name, frozenset())
            if affected:
                add_inputs(_list_step_inputs(step, formula), affected)
                yield change, affected
        elif change.action == "unknown" and not change.names:
            yield change, everything
        elif change.action == "unknown" and (names := _match_names(change.names, dependents)):
            yield change, frozenset().union(*(dependents[name] for name in names))


def list_model_columns(formula: Formula) -> tuple[str, ...]:
    """Return the columns that the model reads after its steps have run."""
    restricted = _list_expression_inputs(formula.restriction, formula) if formula.restriction else []
    return tuple(dict.fromkeys([*list_term_columns(formula), *restricted]))


def list_term_columns(formula: Formula) -> tuple[str, ...]:
    names = [*formula.response.variables, *formula.variables, *formula.random_effects]
    names += list_term_variables(formula.instruments)
    names += formula.follow_up.variables if formula.follow_up else ()
    names += filter(None, (formula.cluster, *formula.extra_clusters, formula.weights, formula.counts))
    names += filter(None, (formula.survey.strata, formula.survey.fpc)) if formula.survey else ()
    names += _list_expression_inputs(formula.offset, formula) if formula.offset else []
    return tuple(dict.fromkeys(names))


def list_source_columns(formula: Formula) -> tuple[str, ...]:
    """Return the columns that the model and its steps read from the data."""
    names = dict.fromkeys(list_model_columns(formula))
    for step in reversed(formula.steps):
        if isinstance(step, Assignment):
            names.pop(step.name, None)
        names.update(dict.fromkeys(_list_step_inputs(step, formula)))
    return tuple(names)


def weaken_filters(history: Iterable[DataChange]) -> History:
    """Mark each filter as one that some rows may not satisfy, as after rows are appended."""
    return tuple(
        change._replace(step=Filter(Operation("opaque", (change.step.condition,))))
        if isinstance(change.step, Filter) and not _is_opaque(change.step.condition)
        else change
        for change in history
    )


def merge_histories(initial: History, outcomes: Sequence[History], obstacle: str) -> History:
    """Return a history that covers each of `outcomes`, of which it is not known which follows `initial`."""
    length = len(initial)
    if any(history[:length] != initial for history in outcomes):
        return (*weaken_filters(outcomes[0]), DataChange("unknown", obstacle=obstacle))
    changes = weaken_filters(change for history in outcomes for change in history[length:])
    flagged = (
        DataChange("unknown", names=change.names, obstacle=obstacle)
        if change.action == "drop"
        else change._replace(action="step", obstacle=obstacle)
        if change.action == "row statistic"
        else change._replace(obstacle=change.obstacle or obstacle)
        for change in changes
        if change.action != "keep"
    )
    return (*initial, *flagged)


def summarize_changes(changes: Iterable[DataChange], obstacle: str) -> History:
    """Return at most one unknown change that covers `changes`."""
    names: list[str] = []
    for change in changes:
        if isinstance(change.step, Filter) or (change.action == "unknown" and not change.names):
            return (DataChange("unknown", obstacle=obstacle),)
        names += [change.step.name] if change.step else change.names if change.action == "unknown" else []
    return (DataChange("unknown", names=tuple(dict.fromkeys(names)), obstacle=obstacle),) if names else ()


def is_pattern(name: str) -> bool:
    """Whether a name in a Stata variable list is a wildcard or a range. A derived column's name may contain both."""
    return bool(PATTERN_CHARACTER.search(name)) and "(" not in name


def matches_wildcard(name: str, wildcard: str) -> bool:
    return fnmatchcase(name, wildcard.replace("~", "*").replace("[", "[[]"))


def _is_opaque(expression: Expression) -> bool:
    return isinstance(expression, Operation) and expression.operator == "opaque"


def _match_names(patterns: Sequence[str], names: Collection[str]) -> list[str]:
    """Return the `names` that any of `patterns` may match. A range may match any name."""
    wildcards = [pattern for pattern in patterns if is_pattern(pattern)]
    matches = (name for pattern in wildcards for name in names if "-" in pattern or matches_wildcard(name, pattern))
    return [*(name for name in patterns if name in names), *matches]


def _list_step_inputs(step: Step, formula: Formula) -> list[str]:
    if isinstance(step, Filter):
        return _list_expression_inputs(step.condition, formula)
    return [*_list_expression_inputs(step.expression, formula), *step.by]


def _list_expression_inputs(expression: Expression, formula: Formula) -> list[str]:
    panel = filter(None, formula.panel) if any(formula.panel) and has_operator(expression, "lag") else ()
    return [*collect_variables(expression), *panel]
