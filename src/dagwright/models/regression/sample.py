"""The rows and columns that a regression reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dagwright.errors import DataError, NotSupportedError, format_list
from dagwright.formula.history import attach_history, list_source_columns
from dagwright.formula.tree import Expression, Filter, Formula, Variable, collect_variables
from dagwright.models.design.binding import get_categorical_names
from dagwright.models.inference.sampling_design import SamplingDesign
from dagwright.models.preparation.tables import describe_steps, extract_data_terms, name_cluster_copies, prepare_table
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table
from dagwright.tables.columns import Column, Level, find_level
from dagwright.tables.dataset import Dataset
from dagwright.tables.messages import format_read_option
from dagwright.tables.parsing.missing_codes import is_non_answer
from dagwright.tables.parsing.raw_column import ColumnMetadata

ORDERED_FAMILIES = ("ologit", "oprobit")
_CATEGORICAL_FAMILIES = (*ORDERED_FAMILIES, "mlogit")
_NONZERO_IS_EVENT_COMMANDS = ("logit", "logistic", "probit", "dprobit", "cloglog", "clogit", "xtlogit")


def list_design_columns(formula: Formula) -> list[str]:
    """Return the columns of the outcome, terms, instruments and offset, once lags are columns."""
    formula, _ = extract_data_terms(formula)
    instruments = (name for term in formula.instruments for factor in term for name in factor.variables)
    offset = collect_variables(formula.offset) if formula.offset else ()
    return list(
        dict.fromkeys((*(formula.follow_up or formula.response).variables, *formula.variables, *instruments, *offset))
    )


def get_cluster_columns(formula: Formula) -> dict[str, str]:
    return name_cluster_copies((str(formula.cluster), *formula.extra_clusters) if formula.extra_clusters else ())


def treats_nonzero_as_event(formula: Formula) -> bool:
    is_binary_model = formula.family in ("logit", "probit", "cloglog", "clogit")
    return formula.dialect == "stata" and is_binary_model and formula.command in _NONZERO_IS_EVENT_COMMANDS


def merge_formulas(formulas: Sequence[Formula]) -> Formula:
    """Return the first formula with the terms of all, and the steps that those need."""
    terms = tuple(dict.fromkeys(term for formula in formulas for term in formula.terms))
    return attach_history(replace(formulas[0], terms=terms), formulas[0].history)


def open_formula_table(
    table: Table, formulas: Sequence[Formula], event: Level | None
) -> tuple[Table, Mapping[str, ColumnMetadata]]:
    """Return `table` as these formulas read it, with the metadata that reading it will collect."""
    merged = merge_formulas(formulas)
    reject_obstacles(merged)
    columns: dict[str, Expression] = {copy: Variable(name) for copy, name in get_cluster_columns(merged).items()}
    columns |= extract_data_terms(merged)[1]
    # The event of a formula's binary outcome is the same as in `estimate`.
    is_plain_outcome = merged.dialect == "formula" and merged.family not in _CATEGORICAL_FAMILIES
    return prepare_table(table, merged, columns, merged.response.variables * (is_plain_outcome or event is not None))


def reject_obstacles(formula: Formula) -> None:
    if formula.refit_obstacles:
        raise NotSupportedError(" ".join(["This model can be audited but not refitted.", *formula.refit_obstacles]))


def load_formula_dataset(table: Table, formulas: Sequence[Formula], event: Level | None = None) -> Dataset:
    """Read the rows that are complete for all these formulas, with the first one's options."""
    sampling = SamplingDesign(counts=formulas[0].counts, weights=formulas[0].weights, cluster=formulas[0].cluster)
    if survey := formulas[0].survey:
        sampling = sampling.declare_survey(_open_whole_sample(table, formulas[0]), survey)
    table, metadata = open_formula_table(table, formulas, event)
    formulas = [extract_data_terms(formula)[0] for formula in formulas]
    first, clusters = formulas[0], get_cluster_columns(formulas[0])
    names = list(dict.fromkeys(name for formula in formulas for name in list_design_columns(formula)))
    outcome = first.response.variables[0]
    if first.follow_up and event is not None and first.follow_up.status != Variable(outcome):
        raise DataError(f"{format_option('event')} needs a status that is one column, as in Surv(time, status).")
    events = {} if event is None else {outcome: event}
    identifiers = [*clusters, *(name for formula in formulas for name in _list_group_columns(formula))]
    categorical = [*clusters, *(name for formula in formulas for name in get_categorical_names(formula))]
    categorical += [outcome] if first.family in _CATEGORICAL_FAMILIES else []
    rows = sampling.load_dataset(
        table, [*names, *clusters], categorical=categorical, identifiers=identifiers, events=events
    )
    if first.dialect != "formula":
        _reject_converted_labels(merge_formulas(formulas), metadata)
        labelled = {n: _restore_labels(c, metadata[n]) for n, c in rows.columns.items() if n in metadata}
        assigned = {getattr(step, "name", None) for formula in formulas for step in formula.steps}
        labelled = {name: column for name, column in labelled.items() if name not in assigned and name not in events}
        label_notes = (note for n, c in labelled.items() for note in _describe_labels(c, metadata[n], first.dialect))
        notes = (*describe_steps(first), *rows.notes, *label_notes)
        rows = replace(rows, columns={**rows.columns, **labelled}, notes=notes)
    if first.follow_up:
        if event is None and isinstance(first.follow_up.status, Variable):
            _validate_status(rows.columns[first.follow_up.status.name])
    elif event is None and isinstance(first.response.expression, Variable):
        _validate_outcome(first, rows.columns[outcome])
    return rows


def _reject_converted_labels(formula: Formula, metadata: Mapping[str, ColumnMetadata]) -> None:
    for function in (change.names[0] for change in formula.history if change.action == "factors"):
        if names := [name for name in list_source_columns(formula) if name in metadata and metadata[name].label_codes]:
            raise NotSupportedError(
                f"{function}() converts the value labels of {format_list(names)} to factor levels, which is not "
                "reproduced. Read the data with haven, and write factor() for each categorical variable."
            )


def _open_whole_sample(table: Table, formula: Formula) -> Table:
    """Return a survey's rows, within its subpopulation or not."""
    steps = tuple(step for step in formula.steps if not (isinstance(step, Filter) and step.is_subpopulation))
    return prepare_table(table, replace(formula, steps=steps, restriction=None), {}, ())[0]


def _list_group_columns(formula: Formula) -> list[str]:
    groups = (*formula.fixed_effects, formula.strata, *(group for group, _ in formula.slopes))
    return [name for names in groups for name in names]


def _restore_labels(column: Column, metadata: ColumnMetadata) -> Column:
    """Name the levels of a column that was read by its codes, which remain its `values`."""
    labels = {code: label for label, code in metadata.label_codes.items()}
    if not (labels and column.values):
        return column
    return replace(column, levels=tuple(map(labels.get, column.values, column.levels)))


def _describe_labels(column: Column, metadata: ColumnMetadata, dialect: str) -> Iterator[str]:
    if column.kind != "number":
        return
    codes = {label: code for label, code in metadata.label_codes.items() if column.low <= code <= column.high}
    if non_answers := [f"{code:g} ({label})" for label, code in codes.items() if is_non_answer(label, code)]:
        yield (
            f"The command takes {format_list(non_answers)} in {column.name} as a number, if any row in use has it. "
            f"To drop such rows, declare the code with {format_read_option('missing', f'{column.name}=CODE')}."
        )
    if dialect == "r" and metadata.discrete and codes:
        yield f"{column.name} has value labels, and is read by its codes, as haven reads it. For levels, use factor()."


def _validate_status(column: Column) -> None:
    """Accept R's codes, 0/1, 1/2 and logical values, and labels that say yes and no."""
    is_numeric_code = column.values is not None and set(column.values) in ({0, 1}, {1, 2})
    if column.kind == "binary" and (is_numeric_code or find_level(0, column.levels, None) == 0):
        return
    if set((column.low, column.high) if column.kind == "number" else column.values or ()) in ({0}, {1}, {2}):
        return
    values = f"values from {column.low:g} to {column.high:g}" if column.kind == "number" else column.format_levels(6)
    example = "'...'" if column.levels and isinstance(column.levels[0], str) else "2"
    raise DataError(
        f"The status {column.name} has {values}, not 0/1, 1/2 or false/true. Name the event with "
        f"{format_option('event')}, or write a comparison, as in Surv(time, {column.name} == {example}). Other values "
        "then count as censored."
    )


def _validate_outcome(formula: Formula, column: Column) -> None:
    lowest = column.low if column.kind == "number" else (column.values or (0,))[0]
    if treats_nonzero_as_event(formula) and (lowest > 0 or (lowest and column.kind == "binary")):
        raise DataError(
            f"Stata's {formula.command} takes 0 as no event and any other value as an event, but the lowest value of "
            f"{column.name} is {lowest:g}. Recode it, or name the event with {format_option('event')}."
        )
    is_unordered = column.kind == "category" and not column.values and column._order == "sorted"
    if formula.family in ORDERED_FAMILIES and is_unordered:
        raise DataError(
            f"The levels of {column.name} are text with no declared order, which an ordered model needs. "
            "Code them as numbers, or as an ordered categorical."
        )
