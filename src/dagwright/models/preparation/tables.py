"""The table that a model reads: its source after the model's steps, lags and restriction."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dagwright.errors import NotSupportedError, format_list
from dagwright.formula.tree import (
    DATA_ARITY,
    MISSING,
    Assignment,
    Expression,
    Factor,
    Filter,
    Formula,
    Operation,
    Step,
    Term,
    Variable,
    collect_variables,
    has_operator,
)
from dagwright.formula.write import make_numeric_factor
from dagwright.models.preparation.workspace import DataProgram, concatenate_columns
from dagwright.tables.backends.partitions import LocalPartitions, Partitions
from dagwright.tables.backends.streaming import PartitionedTable
from dagwright.tables.backends.table import InMemoryTable, Table
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.raw_column import ColumnMetadata, RawColumn

_NO_MODEL = Formula("", Factor("", MISSING), ())


def extract_data_terms(formula: Formula) -> tuple[Formula, dict[str, Expression]]:
    """Replace each lag, or other operation on raw data, by a column. Return the formula and those columns."""
    factors = (formula.response, *(factor for term in (*formula.terms, *formula.instruments) for factor in term))
    labels = {factor.expression: factor.label for factor in factors if not factor.categorical}
    columns: dict[str, Expression] = {}

    def rewrite_expression(expression: Expression) -> Expression:
        if not isinstance(expression, Operation):
            return expression
        if expression.operator not in DATA_ARITY:
            return Operation(expression.operator, tuple(map(rewrite_expression, expression.operands)))
        columns[name := labels.get(expression) or make_numeric_factor(expression).label] = expression
        return Variable(name)

    def rewrite_factor(factor: Factor) -> Factor:
        return replace(factor, expression=rewrite_expression(factor.expression))

    def rewrite_terms(terms: Sequence[Term]) -> tuple[Term, ...]:
        return tuple(tuple(map(rewrite_factor, term)) for term in terms)

    rewritten = replace(
        formula,
        response=rewrite_factor(formula.response),
        terms=rewrite_terms(formula.terms),
        endogenous=rewrite_terms(formula.endogenous),
        instruments=rewrite_terms(formula.instruments),
        offset=formula.offset and rewrite_expression(formula.offset),
    )
    return rewritten, columns


def prepare_table(
    table: Table, formula: Formula, columns: Mapping[str, Expression], verbatim_names: Collection[str]
) -> tuple[Table, Mapping[str, ColumnMetadata]]:
    """Apply the steps of `formula`, add `columns`, and restrict the rows.

    A command reads a labelled column by its codes, unless it is in `verbatim_names`. The mapping that is returned
    receives each source column's metadata when the table is read.
    """
    steps = [*formula.steps, *(Assignment(name, expression) for name, expression in columns.items())]
    steps += [Filter(formula.restriction)] if formula.restriction else []
    program = DataProgram(steps, formula.dialect, formula.panel, frozenset(verbatim_names), {})
    step_sources = {name: table.get_column_index(name) for name in _iter_source_names(steps, formula)}
    assigned_names = [step.name for step in steps if isinstance(step, Assignment)]
    headers = [*table.headers, *(name for name in dict.fromkeys(assigned_names) if name not in table.column_names)]
    source_indices = {name: index for index, name in enumerate(table.headers)} | step_sources
    transform = partial(program.transform_frame, headers, source_indices)
    if isinstance(table, InMemoryTable):
        return replace(table, headers=headers, frame=transform(table.frame)), program.metadata
    assert isinstance(table, PartitionedTable)
    needs_all_rows = any(_has_lag(step) or (isinstance(step, Assignment) and step.aggregate) for step in steps)

    def load_frames(column_indices: Mapping[str, int]) -> Partitions[Frame]:
        indices = {name: index for name, index in column_indices.items() if index < len(table.headers)}
        indices = indices | step_sources or {table.headers[0]: 0}
        if not needs_all_rows:
            return table.frame_loader(indices).map(transform)
        frame = transform(collect_frame(table, indices))
        return LocalPartitions(lambda task: [frame])

    return replace(table, headers=headers, frame_loader=load_frames), program.metadata


def collect_frame(table: Table, column_indices: Mapping[str, int]) -> Frame:
    """Read whole columns into memory."""
    return table.map_reduce_frames(partial(_FrameList.from_frame, column_indices), column_indices).to_frame()


def name_cluster_copies(names: Sequence[str]) -> dict[str, str]:
    """Map a copy of each dimension of multiway clustering to its source, which a model may use as a number."""
    return {f"{name} (cluster)": name for name in names}


def copy_columns(table: Table, sources: Mapping[str, str]) -> Table:
    columns = {name: Variable(source) for name, source in sources.items()}
    return prepare_table(table, _NO_MODEL, columns, table.headers)[0]


def filter_rows(table: Table, condition: Expression) -> Table:
    return prepare_table(table, replace(_NO_MODEL, restriction=condition), {}, table.headers)[0]


def describe_steps(formula: Formula) -> Iterator[str]:
    if names := dict.fromkeys(step.name for step in formula.steps if isinstance(step, Assignment)):
        yield f"Computed from the data, as the script does: {format_list(names)}."
    conditions = [step.condition for step in formula.steps if isinstance(step, Filter)]
    conditions += [formula.restriction] if formula.restriction else []
    if names := dict.fromkeys(name for condition in conditions for name in collect_variables(condition)):
        yield f"The sample is restricted by {format_list(names)}."


def _get_expression(step: Step) -> Expression:
    return step.condition if isinstance(step, Filter) else step.expression


def _has_lag(step: Step) -> bool:
    return has_operator(_get_expression(step), "lag")


def _iter_source_names(steps: Sequence[Step], formula: Formula) -> Iterator[str]:
    """Yield the columns that `steps` read before any step assigns them."""
    assigned: set[str] = set()
    for step in steps:
        names = [*collect_variables(_get_expression(step)), *(filter(None, formula.panel) if _has_lag(step) else ())]
        if isinstance(step, Assignment):
            names += step.by
            if formula.dialect == "stata" and _lags_variable(step.expression, step.name):
                raise NotSupportedError(
                    f"{step.name} is replaced by its own lag, which Stata does one row at a time. "
                    "Compute it as a column of the data."
                )
        yield from (name for name in names if name not in assigned)
        assigned.update([step.name] if isinstance(step, Assignment) else [])


def _lags_variable(expression: Expression, name: str) -> bool:
    if not isinstance(expression, Operation):
        return False
    if expression.operator == "lag":
        return name in collect_variables(expression)
    return any(_lags_variable(operand, name) for operand in expression.operands)


@dataclass(frozen=True)
class _FrameList:
    """The parsed columns of consecutive partitions, as a summary."""

    first_frame: Frame
    partitions: tuple[dict[int, RawColumn], ...]

    @classmethod
    def from_frame(cls, column_indices: Mapping[str, int], frame: Frame) -> "_FrameList":
        columns = {
            index: frame.parse_column(index, name, keep_non_answers=True) for name, index in column_indices.items()
        }
        return cls(Frame(0, columns.__getitem__, frame.parse_options, frame.origin), (columns,))

    def __add__(self, other: "_FrameList") -> "_FrameList":
        return _FrameList(self.first_frame, self.partitions + other.partitions)

    def to_frame(self) -> Frame:
        columns = {index: concatenate_columns([p[index] for p in self.partitions]) for index in self.partitions[0]}
        return replace(self.first_frame, size=len(next(iter(columns.values())).data), column_getter=columns.__getitem__)
