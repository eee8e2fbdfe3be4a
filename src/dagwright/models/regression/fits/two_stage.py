"""Two-stage least squares with any number of endogenous columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from dagwright.errors import DataError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.design import Design
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.design.matrix import DesignMatrix
from dagwright.models.families.glm import LINEAR
from dagwright.models.fitting.fitted_model import RowFunction, compute_fit_weights, get_design_matrix
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.regression.fits.regression_fit import GLMFit
from dagwright.tables.dataset import Array, Block, Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoStageLeastSquaresFit(GLMFit):
    """Predictions and residuals use the observed columns, and `solver` their projections on the instruments."""

    first_stages: Mapping[int, GLMFit]
    """The regression of each endogenous column, by its index in the design."""

    def compute_influence(self, context: BlockContext, directions: Array) -> Array:
        loadings = _project_columns(context, self.design, self.first_stages).multiply_parameters(directions)
        return loadings * self.compute_scores(context)[0].value


def fit_two_stage_least_squares(
    rows: Dataset, design: Design, instrument_design: Design, response: RowFunction, weight: RowFunction | None
) -> TwoStageLeastSquaresFit:
    """`instrument_design` has the exogenous terms of `design` and the excluded instruments."""
    ordinary = fit_glm(rows, design, LINEAR, response, name="", weight=weight)
    exogenous_labels, first_stages = set(instrument_design.labels), {}
    for column, label in enumerate(design.labels):
        if label not in exogenous_labels and column not in ordinary.solver.dropped_indices:
            read_column = partial(_read_column, design, column)
            stage = fit_glm(rows, instrument_design, LINEAR, read_column, name=label, weight=weight)
            first_stages[column] = GLMFit.from_model(stage, family_name=LINEAR.name)
    if not first_stages:
        raise DataError("No endogenous column varies once the covariates and fixed effects are held constant.")

    def sum_normal_equations(parameters: Array, block: Block) -> tuple[GramMatrix, Array]:
        context = BlockContext(block)
        matrix = _project_columns(context, design, first_stages)
        residuals = get_primal(response(context)) - get_design_matrix(context, design).multiply_parameters(parameters)
        weights = context.apply_weights(get_primal(compute_fit_weights(context, weight, ordinary.separated_cells)))
        weights = weights + 0 * residuals
        return GramMatrix.from_matrix(matrix, weights), matrix.multiply_transposed(residuals * weights, len(parameters))

    gram, gradient = rows.map_reduce(partial(sum_normal_equations, ordinary.parameters), design.block_row_count)
    solver = GramSolver(_exclude_columns(gram, ordinary.solver), design.dense_column_count)
    if solver.rank < ordinary.solver.rank:
        raise DataError(
            f"The instruments do not identify {format_list(design.public_labels[column] for column in first_stages)}. "
            "Each endogenous column needs an excluded instrument of its own that the covariates do not determine."
        )
    parameters = ordinary.parameters + solver.solve_system(gradient)
    return TwoStageLeastSquaresFit.from_model(
        ordinary, family_name=LINEAR.name, parameters=parameters, solver=solver, first_stages=first_stages
    )


def _read_column(design: Design, column: int, context: BlockContext) -> Array:
    values: Array = get_design_matrix(context, design).dense[column]
    return values


def _project_columns(context: BlockContext, design: Design, first_stages: Mapping[int, GLMFit]) -> DesignMatrix:
    matrix = get_design_matrix(context, design)
    dense = matrix.dense.copy()
    for column, stage in first_stages.items():
        dense[column] = stage.predict_linear(context).value
    return replace(matrix, dense=dense)


def _exclude_columns(gram: GramMatrix, solver: GramSolver) -> GramMatrix:
    """Zero the columns that `solver` dropped, which were not projected."""
    inner, border = gram.inner.copy(), gram.border.copy()
    dropped = solver.dropped_indices[solver.dropped_indices < len(inner)]
    inner[dropped], inner[:, dropped], border[:, dropped] = 0, 0, 0
    return replace(gram, inner=inner, border=border)
