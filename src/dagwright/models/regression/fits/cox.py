"""The Cox model. It needs all rows in memory, since every risk set spans them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.errors import DataError, format_list
from dagwright.formula.tree import Constant, Expression, FollowUp, Formula, Variable, make_operation
from dagwright.formula.write import make_numeric_factor
from dagwright.models.design.bases import ExpressionBasis
from dagwright.models.design.binding import bind_formula, read_basis
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.design import Design
from dagwright.models.design.dual_array import DualArray, get_primal
from dagwright.models.design.gram import GramSolver
from dagwright.models.fitting.fitted_model import RowFunction, compute_fit_weights
from dagwright.models.fitting.newton import Likelihood, find_maximum_likelihood
from dagwright.models.fitting.separation import SeparatedCells, find_separated_cells
from dagwright.models.inference.influence import InfluenceTerm
from dagwright.models.regression.fits.partial_likelihood import (
    LikelihoodPoint,
    PartialLikelihood,
    ScoreTable,
    SurvivalRows,
)
from dagwright.models.regression.fits.proportional_hazards import assess_proportional_hazards
from dagwright.models.regression.fits.regression_fit import RegressionFit
from dagwright.models.regression.fits.risk_sets import RiskSets, add_tie_tolerance
from dagwright.tables.dataset import Array, Dataset

MAX_DESIGN_CELLS = 200_000_000


@dataclass(frozen=True, eq=False)
class _RowReader:
    design: Design
    time: RowFunction
    entry: RowFunction | None
    status: RowFunction
    offset: RowFunction | None
    strata: CrossClassification | None
    separated_cells: SeparatedCells = SeparatedCells()
    centres: Array | float = 0.0

    def flag_followed(self, context: BlockContext) -> Array:
        """Return 0 for an interval that does not end after it starts, else 1."""
        if self.entry is None:
            return np.ones(context.block.size)
        return np.asarray(add_tie_tolerance(get_primal(self.entry(context))) < self.time(context), float)

    def flag_outcome_classes(self, context: BlockContext) -> Array:
        is_followed = self.flag_followed(context) > 0
        return np.array([is_followed, is_followed & (get_primal(self.status(context)) == 1)])

    def flag_fitted(self, context: BlockContext) -> Array:
        return np.asarray(get_primal(compute_fit_weights(context, self.flag_followed, self.separated_cells)))

    def read_rows(self, context: BlockContext) -> SurvivalRows:
        block, matrix = context.block, self.design.build_matrix(context.source)
        columns = matrix.to_dense(self.design.parameter_count)
        columns -= self.centres
        return SurvivalRows(
            columns,
            get_primal(self.offset(context)) if self.offset else 0.0,
            get_primal(self.time(context)),
            get_primal(self.entry(context)) if self.entry else None,
            get_primal(self.status(context)) == 1,
            self.strata.compute_codes(block.values, block.size) if self.strata else None,
            block.counts,
            context.apply_weights(self.flag_fitted(context)),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxFit(RegressionFit):
    """It predicts the log hazard, up to the baseline hazard, which the likelihood does not estimate."""

    reader: _RowReader
    risk_sets: RiskSets
    score_table: ScoreTable
    predictor_shift: float

    def compute_fit_weights(self, context: BlockContext) -> Array:
        return self.reader.flag_fitted(context)

    def compute_scores(self, context: BlockContext) -> list[DualArray]:
        """Return the score of each parameter."""
        return list(map(DualArray, self._compute_residuals(context)[1]))

    def compute_influence(self, context: BlockContext, directions: Array) -> Array:
        return np.asarray(directions.T @ self._compute_residuals(context)[1])

    def build_influence_term(self, context: BlockContext, directions: Array) -> InfluenceTerm:
        """A row's variance is its expected number of events times its squared distance from its risk sets' means."""
        columns, scores, accrued = self._compute_residuals(context)
        deviations = (columns * accrued[0] - accrued[1:]) / np.sqrt(np.maximum(accrued[0], 1e-12))
        return InfluenceTerm(directions.T @ scores, directions.T @ deviations)

    def describe_collinearity(self, column: int) -> str:
        if self.solver.scales[column]:
            return super().describe_collinearity(column)
        return f"{self.design.public_labels[column]} does not vary within any risk set"

    def _compute_residuals(self, context: BlockContext) -> tuple[Array, Array, Array]:
        rows = self.reader.read_rows(context)
        risks = np.exp(np.minimum(self.parameters @ rows.columns + rows.offsets - self.predictor_shift, 0))
        spans, is_fitted = self.risk_sets.find_spans(rows.times, rows.entries, rows.strata), rows.weights > 0
        rows = rows._replace(is_event=rows.is_event & is_fitted)
        return rows.columns, *self.score_table.compute_scores(rows, spans, risks * is_fitted)


def fit_cox(rows: Dataset, formula: Formula, offset: RowFunction | None) -> CoxFit:
    follow_up, rows = formula.follow_up, rows.load_into_memory("A Cox model")
    assert follow_up is not None
    reader = _build_reader(rows, formula, follow_up, offset)
    design, uses_efron = reader.design, follow_up.ties == "efron"
    likelihood = PartialLikelihood(reader.read_rows(BlockContext(rows.block)), uses_efron)

    def build_likelihood(subset: Dataset) -> Likelihood:
        own = likelihood
        if subset is not rows:
            own = PartialLikelihood(reader.read_rows(BlockContext(subset.load_into_memory("").block)), uses_efron)
        return Likelihood(own.evaluate_likelihood, own.compute_gradient)

    build_solver = partial(GramSolver, first_column=design.dense_column_count)
    optimum = find_maximum_likelihood(rows, build_likelihood, np.zeros(design.parameter_count), build_solver)
    point, is_finite = LikelihoodPoint(likelihood, optimum.parameters), optimum.separation_direction is None
    is_fitted = likelihood.rows.weights > 0
    ties = f", with {follow_up.ties.capitalize()}'s method for ties" if likelihood.event_counts.max() > 1 else ""
    strata = f" Each stratum of {format_list(formula.strata)} has its own baseline hazard." if formula.strata else ""
    events = f"{likelihood.event_counts.sum():,.0f} observations have the event{_describe_event(rows, follow_up)}"
    return CoxFit(
        family_name="cox",
        design=design,
        parameters=optimum.parameters,
        solver=optimum.solver,
        separated_cells=reader.separated_cells,
        separation_direction=optimum.separation_direction,
        observation_count=float(is_fitted.sum() if rows.block.counts is None else is_fitted @ rows.block.counts),
        notes=(f"{events}{ties}.{strata}",),
        proportional_hazards=(
            assess_proportional_hazards(point, design, optimum.solver, rows.block) if is_finite else None
        ),
        reader=reader,
        risk_sets=likelihood.risk_sets,
        score_table=point.build_score_table(),
        predictor_shift=point.shift,
    )


def needs_robust_errors(rows: Dataset, fit: RegressionFit) -> bool:
    """coxph's default: whether a weight is not a whole number, or a subject has several events."""
    assert isinstance(fit, CoxFit)
    block = rows.load_into_memory("A Cox model").block
    if block.weights is not None and (block.weights % 1).any():
        return True
    event_counts = fit.reader.flag_outcome_classes(BlockContext(block))[1] * (
        1 if block.counts is None else block.counts
    )
    return block.clusters is not None and bool(np.bincount(block.clusters, event_counts).max() > 1)


def _build_reader(rows: Dataset, formula: Formula, follow_up: FollowUp, offset: RowFunction | None) -> _RowReader:
    def bind_expression(expression: Expression) -> RowFunction:
        return partial(read_basis, ExpressionBasis(make_numeric_factor(expression), rows.columns))

    design = bind_formula(replace(formula, intercept=True), rows)
    reader = _RowReader(
        replace(design, factors=tuple(factor for factor in design.factors if factor.names)),
        bind_expression(follow_up.time),
        bind_expression(follow_up.entry) if follow_up.entry else None,
        _bind_status(rows, follow_up.status),
        offset,
        CrossClassification.from_dataset(rows, formula.strata) if formula.strata else None,
    )
    if not (parameter_count := reader.design.parameter_count):
        raise DataError("A Cox model needs a term other than its strata and offset.")
    if parameter_count * rows.size > MAX_DESIGN_CELLS:
        raise DataError(
            f"A Cox model holds its design in memory, and {rows.size:,} rows times {parameter_count:,} columns exceed "
            f"{MAX_DESIGN_CELLS:,}. Put a factor with many levels in strata()."
        )
    sample = reader.design.build_matrix(BlockContext(rows.sample_rows(2**14).block).source).to_dense(parameter_count)
    separated_cells = find_separated_cells(rows, design, reader.flag_outcome_classes)
    return replace(reader, separated_cells=separated_cells, centres=sample.mean(axis=1, keepdims=True))


def _bind_status(rows: Dataset, status: Expression | None) -> RowFunction:
    if status is None:
        return _flag_every_row
    if isinstance(status, Variable) and rows.columns[status.name].kind == "binary":
        return partial(_read_column, status.name)
    if isinstance(status, Variable):  # It has one value.
        status = make_operation("!=", status, Constant(0.0))
    factor = make_numeric_factor(status)
    return partial(_convert_status, factor.label, partial(read_basis, ExpressionBasis(factor, rows.columns)))


def _flag_every_row(context: BlockContext) -> Array:
    return np.ones(context.block.size)


def _read_column(name: str, context: BlockContext) -> Array:
    return context[name]


def _convert_status(label: str, read_values: RowFunction, context: BlockContext) -> Array:
    values: Array = get_primal(read_values(context))
    if ((values != 0) & (values != 1)).any():
        raise DataError(f"The status {label} must be 0 or 1. Write a comparison, as in Surv(time, status == 2).")
    return values


def _describe_event(rows: Dataset, follow_up: FollowUp) -> str:
    column = rows.columns[follow_up.status.name] if isinstance(follow_up.status, Variable) else None
    return f" ({column.name} = {column.event})" if column and column.kind == "binary" else ""
