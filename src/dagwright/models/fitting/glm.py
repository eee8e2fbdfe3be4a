"""Fit linear, logit, probit and Poisson models by blocks."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dagwright.errors import DataError
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.design import SAMPLE_ROW_COUNT, Design
from dagwright.models.design.dual_array import DualArray, get_primal
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.families.glm import LINEAR, PROBIT, Family
from dagwright.models.fitting.fitted_model import (
    FittedGLM,
    RowFunction,
    compute_fit_weights,
    compute_meat_matrix,
    get_design_matrix,
)
from dagwright.models.fitting.newton import Likelihood, Optimum, find_maximum_likelihood
from dagwright.models.fitting.separation import SeparatedCells, describe_separation, find_separated_cells
from dagwright.tables.dataset import Array, Block, Dataset


class PerfectPredictionError(DataError):
    """The data show (quasi-)complete separation, so the maximum likelihood estimate does not exist."""


def fit_glm(
    rows: Dataset,
    design: Design,
    family: Family,
    response: RowFunction,
    *,
    name: str,
    weight: RowFunction | None = None,
    offset: RowFunction | None = None,
    allow_separation: bool = False,
    compute_meat: bool = False,
) -> FittedGLM:
    """Fit a model of `response`, which messages call `name`.

    Separated cells are predicted at the bound of the mean. Any other separation raises an error, unless
    `allow_separation` is true: the fit then stops close to its limit. `compute_meat` saves a large fit the extra pass
    for its robust variance.
    """
    accumulate_meat = compute_meat and family.name != LINEAR.name and rows.size > 4 * SAMPLE_ROW_COUNT
    problem = _GLMProblem(design, family, response, weight, [] if accumulate_meat else None, offset=offset)
    if family.name != LINEAR.name:
        problem = replace(problem, separated_cells=find_separated_cells(rows, design, problem.flag_outcome_classes))
    observation_count, mean = problem.validate_response(rows, name)
    start = np.zeros(design.parameter_count)
    start[design.absorbed_factor] = family.apply_link(mean) - problem.estimate_typical_offset(rows)
    solve = problem.solve_least_squares if family.name == LINEAR.name else problem.maximize_likelihood
    optimum = solve(rows, start)
    probe_context = BlockContext(rows.sample_rows(SAMPLE_ROW_COUNT).block.take(slice(1)), track_derivatives=True)
    inputs = [row_function(probe_context) for row_function in (response, weight) if row_function]
    fit = FittedGLM(
        design=design,
        family=family,
        response=response,
        weight=weight,
        offset=offset,
        separated_cells=problem.separated_cells,
        parameters=optimum.parameters,
        solver=optimum.solver,
        separation_direction=optimum.separation_direction,
        observation_count=observation_count,
        meat=problem.meat_matrices[-1] if problem.meat_matrices else None,
        depends_on_fits=any(isinstance(row_values, DualArray) and bool(row_values.partials) for row_values in inputs),
    )
    if fit.separation_direction is not None and not allow_separation:
        raise PerfectPredictionError(
            f"{describe_separation(fit.separating_variables, name)} in part of the data, so the "
            f"{family.name} model has no finite coefficients. Simplify the model, or use the linear family."
        )
    return fit


@dataclass(frozen=True, eq=False)
class _GLMProblem:
    design: Design
    family: Family
    response: RowFunction
    weight: RowFunction | None
    meat_matrices: list[GramMatrix] | None
    """Unless None, holds the meat matrix from the latest pass that computed the information matrix."""
    separated_cells: SeparatedCells = SeparatedCells()
    offset: RowFunction | None = None
    penalty_share: float = 1.0
    """The fraction of the rows that this problem has, when a sample gives starting values."""

    def add_offset(self, context: BlockContext, predictor: Array) -> Array:
        return predictor if self.offset is None else predictor + get_primal(self.offset(context))

    def estimate_typical_offset(self, rows: Dataset) -> float:
        """Return the constant offset that gives the same average mean, for a starting value."""
        if self.offset is None:
            return 0.0
        offsets = get_primal(self.offset(BlockContext(rows.sample_rows(SAMPLE_ROW_COUNT).block)))
        centre = float(np.median(offsets))
        return centre + self.family.apply_link(self.family.apply_inverse_link(offsets - centre).mean())

    def get_fit_weights(self, context: BlockContext) -> Any:
        return get_primal(compute_fit_weights(context, self.weight, self.separated_cells))

    def flag_outcome_classes(self, context: BlockContext) -> Array:
        outcome, (low, high) = get_primal(self.response(context)), self.family.mean_bounds
        indicators = np.array([outcome < high, outcome > low])
        return indicators if self.weight is None else indicators & (get_primal(self.weight(context)) > 0)

    def validate_response(self, rows: Dataset, name: str) -> tuple[float, float]:
        """Check the outcome's range. Return the observation count of the fit and an initial mean."""
        low, high = self.family.mean_bounds

        def summarise_block(block: Block) -> Array:
            context = BlockContext(block)
            outcome = get_primal(self.response(context))
            fit_weights = self.get_fit_weights(context)
            is_out_of_range = ((outcome < low) | (outcome > high)).any()
            if self.family.name == PROBIT.name:
                is_out_of_range = ((outcome != 0) & (outcome != 1)).any()
            is_included = np.broadcast_to(fit_weights > 0, block.size)
            included_count = is_included.sum() if block.counts is None else is_included @ block.counts
            weighted_sums = [context.sum_weighted(values) for values in (fit_weights, outcome * fit_weights)]
            return np.array([is_out_of_range, included_count, *weighted_sums])

        is_out_of_range, observation_count, total_weight, outcome_sum = rows.map_reduce(summarise_block, 2**16)
        if is_out_of_range:
            requirement = "never negative" if high == math.inf else "two-valued"
            raise DataError(f"A {self.family.name} model needs an outcome that is {requirement}; {name} is not.")
        mean = outcome_sum / total_weight if total_weight else 0.5
        return observation_count, mean if low < mean < high else 0.5

    def compute_gradient(self, rows: Dataset, parameters: Array) -> Array:
        def summarise_block(block: Block) -> Array:
            context = BlockContext(block)
            matrix = get_design_matrix(context, self.design)
            predictor = self.add_offset(context, matrix.multiply_parameters(parameters))
            score = self.family.compute_score(get_primal(self.response(context)), predictor)
            row_weights = context.apply_weights(self.get_fit_weights(context))
            return matrix.multiply_transposed(score * row_weights if np.ndim(row_weights) else score, len(parameters))

        gradient: Array = rows.map_reduce(summarise_block, self.design.block_row_count)
        return np.asarray(gradient - self.penalty_share * self.design.penalties * parameters)

    def evaluate_likelihood(self, rows: Dataset, parameters: Array) -> tuple[float, Array, GramMatrix]:
        def summarise_block(block: Block) -> tuple[float, Array, GramMatrix, GramMatrix | None]:
            context = BlockContext(block)
            matrix = get_design_matrix(context, self.design)
            outcome, predictor = get_primal(self.response(context)), matrix.multiply_parameters(parameters)
            log_likelihood, score, information = self.family.evaluate_likelihood(
                outcome, self.add_offset(context, predictor)
            )
            fit_weights = self.get_fit_weights(context)
            meat = None if self.meat_matrices is None else compute_meat_matrix(context, matrix, score * fit_weights)
            if np.ndim(row_weights := context.apply_weights(fit_weights)):
                log_likelihood, score = log_likelihood * row_weights, score * row_weights
                information = row_weights if information is None else information * row_weights
            gradient = matrix.multiply_transposed(score, len(parameters))
            return log_likelihood.sum(), gradient, GramMatrix.from_matrix(matrix, information), meat

        log_likelihood, gradient, information, meat = rows.map_reduce(summarise_block, self.design.block_row_count)
        if meat and self.meat_matrices is not None:
            self.meat_matrices[:] = [meat]
        if self.design.prior is None:
            return log_likelihood, gradient, information
        penalties = self.penalty_share * self.design.penalties
        log_likelihood -= penalties @ parameters**2 / 2
        return log_likelihood, gradient - penalties * parameters, information.add_penalties(penalties)

    def build_solver(self, information: GramMatrix) -> GramSolver:
        if not np.isfinite(information.inner).all():
            raise DataError("Some values are too large to square. Rescale the columns in use.")
        return GramSolver(information, first_column=self.design.dense_column_count)

    def solve_least_squares(self, rows: Dataset, start: Array) -> Optimum:
        _, gradient, information = self.evaluate_likelihood(rows, start)
        solver = self.build_solver(information)
        parameters = start + solver.solve_system(gradient)
        if solver.min_pivot < 1e-4:
            # Nearly collinear columns lose precision, which one step of iterative refinement restores.
            parameters += solver.solve_system(self.compute_gradient(rows, parameters))
        return Optimum(parameters, solver)

    def maximize_likelihood(self, rows: Dataset, start: Array) -> Optimum:
        def build_likelihood(subset: Dataset) -> Likelihood:
            problem = self
            if subset is not rows:
                separated_cells = find_separated_cells(subset, self.design, self.flag_outcome_classes)
                problem = replace(
                    self, separated_cells=separated_cells, meat_matrices=None, penalty_share=subset.n / rows.n
                )
            return Likelihood(partial(problem.evaluate_likelihood, subset), partial(problem.compute_gradient, subset))

        return find_maximum_likelihood(rows, build_likelihood, start, self.build_solver)
