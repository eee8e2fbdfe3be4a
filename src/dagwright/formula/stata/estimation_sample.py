"""Stata's `e(sample)`: the rows that the last model used."""

from typing import NamedTuple

from dagwright.formula.history import list_term_columns
from dagwright.formula.stata.syntax import index_abbreviations
from dagwright.formula.tree import (
    UNKNOWN_COLUMN,
    Assignment,
    Expression,
    Formula,
    History,
    Variable,
    collect_variables,
    count_nodes,
    has_operator,
    join_operands,
    make_operation,
    negate_condition,
)

MAX_CONDITION_NODES = 1_000
SAMPLE_PRESERVING_COMMANDS = index_abbreviations(
    "g|enerate egen replace keep drop sort loc|al gl|obal sca|lar mat|rix di|splay la|bel su|mmarize ta|bulate tabstat "
    "cou|nt predict te|st testparm lincom estat est|imates eststo estadd esttab estout outreg2 foreach forv|alues"
)
# The others also drop singletons or perfectly predicted rows.
_COMPLETE_ROW_COMMANDS = ("regress", "areg", "xtreg", "ivregress", "poisson", "nbreg", "ologit", "oprobit", "tobit")


class EstimationSample(NamedTuple):
    condition: Expression
    history: History
    """The changes to the data that precede the model."""

    def is_current(self, history: History) -> bool:
        """Whether `condition` still selects the model's rows after `history`."""
        names, length = collect_variables(self.condition), len(self.history)
        assigned = (change.step.name for change in history[length:] if isinstance(change.step, Assignment))
        # A name in the condition may be an abbreviation.
        return history[:length] == self.history and not any(name.startswith(names) for name in assigned)


def build_exact_sample(formula: Formula, history: History) -> EstimationSample | None:
    """Return the model's restriction and its complete rows, or None if Stata may drop other rows too."""
    names, restrictions = list_term_columns(formula), [formula.restriction] if formula.restriction else []
    if (
        formula.command not in _COMPLETE_ROW_COMMANDS
        or formula.refit_obstacles
        or any((formula.weights, formula.counts, formula.offset, formula.survey))
        or not all(map(str.isidentifier, names))
    ):
        return None
    observed = [negate_condition(make_operation("is_missing", Variable(name))) for name in names]
    condition = join_operands("&", [*restrictions, *observed])
    is_supported = count_nodes(condition) <= MAX_CONDITION_NODES and not has_operator(condition, "lag")
    return EstimationSample(condition, history) if is_supported else None


def build_approximate_sample(restriction: Expression | None) -> Expression:
    return make_operation("&", restriction or UNKNOWN_COLUMN, UNKNOWN_COLUMN)
