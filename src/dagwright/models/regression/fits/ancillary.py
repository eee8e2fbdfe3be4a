"""Fit a family with ancillary parameters by blocks. They precede the design's parameters."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.design import Design
from dagwright.models.design.dual_array import DualArray, RowValues, get_primal
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.design.matrix import DesignMatrix
from dagwright.models.families.ancillary import AncillaryFamily, LikelihoodTerms, Predictions
from dagwright.models.fitting.fitted_model import FittedModel, RowFunction, compute_fit_weights, get_design_matrix
from dagwright.models.fitting.newton import Likelihood, find_maximum_likelihood
from dagwright.models.fitting.separation import SeparatedCells, find_separated_cells
from dagwright.models.regression.fits.regression_fit import RegressionFit
from dagwright.tables.dataset import Array, Block, Dataset

_SEPARATED_PREDICTOR = 1e100
"""Replaces the infinite linear predictor of a separated cell, so that its product with 0 is 0."""


@dataclass(frozen=True, eq=False)
class AncillaryProblem:
    design: Design
    family: AncillaryFamily
    response: RowFunction
    offset: RowFunction | None = None
    weight: RowFunction | None = None
    separated_cells: SeparatedCells = SeparatedCells()

    def exclude_separated_cells(self, rows: Dataset) -> "AncillaryProblem":
        def flag_outcome_classes(context: BlockContext) -> Array:
            outcome, (low, high) = get_primal(self.response(context)), self.family.outcome_bounds
            is_included = True if self.weight is None else get_primal(self.weight(context)) > 0
            return np.asarray(np.array([outcome < high, outcome > low]) & is_included)

        return replace(self, separated_cells=find_separated_cells(rows, self.design, flag_outcome_classes))

    def compute_fit_weights(self, context: BlockContext) -> RowValues:
        return compute_fit_weights(context, self.weight, self.separated_cells)

    def evaluate_rows(self, context: BlockContext, parameters: Array) -> LikelihoodTerms:
        ancillary, coefficients = np.split(parameters, [len(parameters) - self.design.parameter_count])
        predictor = get_design_matrix(context, self.design).multiply_parameters(coefficients)
        if self.offset:
            predictor += get_primal(self.offset(context))
        with np.errstate(all="ignore"):  # An infeasible step has a log-likelihood of NaN, and is shortened.
            terms = self.family.evaluate_likelihood(get_primal(self.response(context)), predictor, ancillary)
        if not np.ndim(fit_weights := get_primal(self.compute_fit_weights(context))):
            return terms
        return LikelihoodTerms._make(None if term is None else np.where(fit_weights, term, 0) for term in terms)

    def compute_gradient(self, rows: Dataset, parameters: Array) -> Array:
        def summarise_block(block: Block) -> Array:
            context = BlockContext(block)
            return self._sum_scores(context, self.evaluate_rows(context, parameters))

        return rows.map_reduce(summarise_block, self.design.block_row_count)

    def evaluate_likelihood(self, rows: Dataset, parameters: Array) -> tuple[float, Array, GramMatrix]:
        def summarise_block(block: Block) -> tuple[float, Array, GramMatrix, Array, Array, Array]:
            context = BlockContext(block)
            terms, matrix = self.evaluate_rows(context, parameters), get_design_matrix(context, self.design)
            with np.errstate(all="ignore"):
                gram = GramMatrix.from_matrix(matrix, context.apply_weights(terms.information))
                cross = np.zeros((len(terms.cross_information), self.design.parameter_count))
                for row, out in zip(context.apply_weights(terms.cross_information), cross, strict=True):
                    matrix.add_transposed_product(row, out)
                corner = np.diag(context.apply_weights(terms.ancillary_information).sum(axis=1))
                if terms.superdiagonal_information is not None and len(corner):
                    upper = np.diag(context.apply_weights(terms.superdiagonal_information).sum(axis=1), 1)
                    corner += upper + upper.T
                return (
                    context.sum_weighted(terms.log_likelihood),
                    self._sum_scores(context, terms),
                    replace(gram, total_weight=context.sum_weighted(1.0)),
                    cross,
                    corner,
                    context.apply_weights(terms.ancillary_scores**2).sum(axis=1),
                )

        log_likelihood, gradient, gram, cross, corner, score_squares = rows.map_reduce(
            summarise_block, self.design.block_row_count
        )
        if not all(np.isfinite(part).all() for part in (log_likelihood, gradient, gram.inner, corner)):
            return np.nan, gradient, gram
        if len(corner) == 1:
            # Far from its maximum, the likelihood need not be concave in a scale parameter.
            explained = cross @ GramSolver(gram).solve_system(cross.T)
            corner = corner if corner.item() > explained.item() else explained + score_squares
        inner_cross, absorbed_cross = np.split(cross, [len(gram.inner)], axis=1)
        inner = np.block([[corner, inner_cross], [inner_cross.T, gram.inner]])
        return log_likelihood, gradient, replace(gram, inner=inner, border=np.hstack([absorbed_cross.T, gram.border]))

    def _sum_scores(self, context: BlockContext, terms: LikelihoodTerms) -> Array:
        matrix = get_design_matrix(context, self.design)
        with np.errstate(all="ignore"):
            gradient = matrix.multiply_transposed(context.apply_weights(terms.score), self.design.parameter_count)
            return np.concatenate([context.apply_weights(terms.ancillary_scores).sum(axis=1), gradient])


@dataclass(frozen=True, eq=False, kw_only=True)
class AncillaryFit(RegressionFit):
    problem: AncillaryProblem

    @property
    def ancillary_count(self) -> int:
        return len(self.parameters) - self.design.parameter_count

    def compute_fit_weights(self, context: BlockContext) -> RowValues:
        return self.problem.compute_fit_weights(context)

    def compute_scores(self, context: BlockContext) -> list[DualArray]:
        """Return the score of the linear predictor, then those of the ancillary parameters."""
        terms = self.problem.evaluate_rows(context, self.parameters)
        return [DualArray(score) for score in (terms.score, *terms.ancillary_scores)]

    def compute_influence(self, context: BlockContext, directions: Array) -> Array:
        terms, count = self.problem.evaluate_rows(context, self.parameters), self.ancillary_count
        loadings = get_design_matrix(context, self.design).multiply_parameters(directions[count:])
        return np.asarray(loadings * terms.score + directions[:count].T @ terms.ancillary_scores)

    def predict_outcomes(self, context: BlockContext, intervention: Intervention) -> list[DualArray]:
        return self._predict(context, intervention).means

    def predict_slopes(self, context: BlockContext, variable: str) -> list[DualArray]:
        slope = self._differentiate_predictor(context, variable, self.ancillary_count)
        predictions = context.get_or_compute((self, "predictions"), lambda: self._predict(context, {}))
        return [derivative * slope for derivative in predictions.derivatives]

    def describe_collinearity(self, column: int) -> str:
        gram, count = self.solver.gram, self.ancillary_count
        design_gram = replace(gram, inner=gram.inner[count:, count:], border=gram.border[:, count:])
        solver = GramSolver(design_gram, self.design.dense_column_count)
        return FittedModel.describe_collinearity(replace(self, solver=solver), column)

    def _predict(self, context: BlockContext, intervention: Intervention) -> Predictions:
        source = context.apply_intervention(intervention)
        matrix = self.design.build_matrix(source) if intervention else get_design_matrix(context, self.design)
        predictor = self._multiply_parameters(context, matrix, self.ancillary_count)
        if self.problem.offset:
            predictor += self.problem.offset(context)
        if (possible_outcomes := self.separated_cells.flag_possible_outcomes(source)) is not None:
            is_fitted, limits = possible_outcomes.all(axis=0), (2 * possible_outcomes[1] - 1) * _SEPARATED_PREDICTOR
            predictor = predictor.apply_chain_rule(np.where(is_fitted, predictor.value, limits), is_fitted)
        constant = DesignMatrix(np.ones((1, context.block.size)), slice(0, 1))
        ancillary = [self._multiply_parameters(context, constant, index) for index in range(self.ancillary_count)]
        return self.problem.family.predict_outcomes(predictor, ancillary)


def fit_ancillary_model(rows: Dataset, problem: AncillaryProblem, start: Array) -> AncillaryFit:
    """Maximise the likelihood from `start`. Under separation the fit has a `separation_direction`."""
    design, problem = problem.design, problem.exclude_separated_cells(rows)
    ancillary_count = len(start) - design.parameter_count

    def build_likelihood(subset: Dataset) -> Likelihood:
        part = problem if subset is rows else problem.exclude_separated_cells(subset)
        return Likelihood(partial(part.evaluate_likelihood, subset), partial(part.compute_gradient, subset))

    def count_observations(block: Block) -> float:
        counts = np.ones(block.size) if block.counts is None else block.counts
        return float(np.sum(counts * get_primal(problem.compute_fit_weights(BlockContext(block)))))

    build_solver = partial(GramSolver, first_column=ancillary_count + design.dense_column_count)
    optimum = find_maximum_likelihood(rows, build_likelihood, start, build_solver)
    direction = optimum.separation_direction
    return AncillaryFit(
        family_name=problem.family.name,
        equations={"": ancillary_count},
        design=design,
        problem=problem,
        weight=problem.weight,
        parameters=optimum.parameters,
        solver=optimum.solver,
        separated_cells=problem.separated_cells,
        separation_direction=None if direction is None else direction[ancillary_count:],
        observation_count=rows.map_reduce(count_observations, 2**16),
    )
