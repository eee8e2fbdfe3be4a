"""The multinomial logit, for the probability of each level of a column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from dagwright.errors import DataError
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.design import MAX_COLUMNS, Design
from dagwright.models.design.dual_array import DualArray
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.fitting.fitted_model import FittedModel, get_design_matrix
from dagwright.models.fitting.newton import Likelihood, find_maximum_likelihood
from dagwright.models.fitting.separation import SeparatedCells, find_separated_cells
from dagwright.tables.dataset import Array, Block, Dataset

ClassIndexFunction = Callable[[BlockContext], Array]
"""Returns each row's zero-based class index."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedMultinomial(FittedModel):
    """The parameters are those of class 1 against class 0, then of class 2, and so on."""

    get_class_indices: ClassIndexFunction

    def predict_probabilities(self, context: BlockContext, intervention: Intervention | None = None) -> list[DualArray]:
        if not intervention:
            return context.get_or_compute(self, lambda: self._compute_probabilities(context, {}))
        return self._compute_probabilities(context, intervention)

    def compute_scores(self, context: BlockContext) -> list[DualArray]:
        class_indices, probabilities = self.get_class_indices(context), self.predict_probabilities(context)
        return [DualArray((class_indices == k) - probabilities[k].value) for k in range(1, len(probabilities))]

    def compute_leverage(self, context: BlockContext) -> float:
        return self.solver.rank * self.design.parameter_count / len(self.parameters) / self.observation_count

    def _compute_probabilities(self, context: BlockContext, intervention: Intervention) -> list[DualArray]:
        source = context.apply_intervention(intervention)
        matrix = self.design.build_matrix(source) if intervention else get_design_matrix(context, self.design)
        offsets = range(0, len(self.parameters), self.design.parameter_count)
        predictors = [self._multiply_parameters(context, matrix, offset) for offset in offsets]
        possible_outcomes = self.separated_cells.flag_possible_outcomes(source)
        probabilities = _compute_softmax(np.array([p.value for p in predictors]), possible_outcomes)
        if not context.track_derivatives:
            return [DualArray(probability) for probability in probabilities]
        differentials = [p.apply_chain_rule(np.zeros(context.block.size), 1.0) for p in predictors]
        mean_differential = reduce(add, (d * p for d, p in zip(differentials, probabilities[1:], strict=True)))
        log_differentials = [-mean_differential, *(differential - mean_differential for differential in differentials)]
        return [d.apply_chain_rule(p, p) for d, p in zip(log_differentials, probabilities, strict=True)]


def fit_multinomial(
    rows: Dataset, design: Design, get_class_indices: ClassIndexFunction, class_count: int
) -> FittedMultinomial:
    """Fit `class_count` classes. Under separation the fit stops close to its limit; see `separating_variables`."""
    parameter_count = design.parameter_count * (class_count - 1)
    if parameter_count > MAX_COLUMNS:
        raise DataError(
            f"A model of {class_count} levels with {design.parameter_count:,} columns has {parameter_count:,} "
            f"parameters; the limit is {MAX_COLUMNS:,}. Merge levels, or use the regression method."
        )

    def flag_classes(context: BlockContext) -> Array:
        return np.asarray(get_class_indices(context) == np.arange(class_count)[:, None])

    separated_cells = find_separated_cells(rows, design, flag_classes)

    def build_likelihood(subset: Dataset) -> Likelihood:
        subset_cells = separated_cells if subset is rows else find_separated_cells(subset, design, flag_classes)
        problem = _MultinomialProblem(design, get_class_indices, subset_cells)
        return Likelihood(partial(problem.evaluate_likelihood, subset), partial(problem.compute_gradient, subset))

    optimum = find_maximum_likelihood(rows, build_likelihood, np.zeros(parameter_count), GramSolver)
    return FittedMultinomial(
        design=design,
        get_class_indices=get_class_indices,
        separated_cells=separated_cells,
        parameters=optimum.parameters,
        solver=optimum.solver,
        separation_direction=optimum.separation_direction,
        observation_count=rows.n,
    )


@dataclass(frozen=True, eq=False)
class _MultinomialProblem:
    design: Design
    get_class_indices: ClassIndexFunction
    separated_cells: SeparatedCells

    def compute_gradient(self, rows: Dataset, parameters: Array) -> Array:
        row_count = self.design.block_row_count
        return rows.map_reduce(lambda block: self._evaluate_block(BlockContext(block), parameters)[1], row_count)

    def evaluate_likelihood(self, rows: Dataset, parameters: Array) -> tuple[float, Array, GramMatrix]:
        def summarise_block(block: Block) -> tuple[float, Array, GramMatrix]:
            context = BlockContext(block)
            probabilities, gradient = self._evaluate_block(context, parameters)
            observed_probabilities = probabilities[self.get_class_indices(context), np.arange(block.size)]
            information = _compute_information(context, probabilities[1:], self.design)
            return context.sum_weighted(np.log(np.maximum(observed_probabilities, 1e-300))), gradient, information

        return rows.map_reduce(summarise_block, self.design.block_row_count)

    def _evaluate_block(self, context: BlockContext, parameters: Array) -> tuple[Array, Array]:
        """Return each class's probabilities, and the gradient."""
        matrix = get_design_matrix(context, self.design)
        class_indices = self.get_class_indices(context)
        size = self.design.parameter_count
        predictors = matrix.multiply_parameters(parameters.reshape(-1, size).T)
        probabilities = _compute_softmax(predictors, self.separated_cells.flag_possible_outcomes(context.source))
        scores = (context.apply_weights((class_indices == k) - probabilities[k]) for k in range(1, len(probabilities)))
        return probabilities, np.concatenate([matrix.multiply_transposed(score, size) for score in scores])


def _compute_information(context: BlockContext, probabilities: Array, design: Design) -> GramMatrix:
    matrix = get_design_matrix(context, design)
    blocks = np.zeros((len(probabilities), design.parameter_count) * 2)
    size = len(probabilities) * design.parameter_count
    for a, probability in enumerate(probabilities):
        for b in range(a + 1):
            weights = context.apply_weights(probability * (1 - probability if a == b else probabilities[b]))
            gram = GramMatrix.from_matrix(matrix, weights).to_dense()
            blocks[a, :, b] = blocks[b, :, a] = gram if a == b else -gram
    total_weight = context.sum_weighted((probabilities * (1 - probabilities)).sum(axis=0))
    return GramMatrix(blocks.reshape(size, size), np.zeros((0, size)), np.zeros(0), total_weight)


def _compute_softmax(predictors: Array, possible_outcomes: Array | None) -> Array:
    scores = np.vstack([np.zeros(predictors.shape[1]), predictors])
    if possible_outcomes is not None:
        scores[~possible_outcomes] = -np.inf
    odds: Array = np.exp(scores - scores.max(axis=0))
    odds /= odds.sum(axis=0)
    return odds
