"""Regressions of several responses on instruments and covariates, and the ratio of two of them.

One pass fits them all, and one more gives their joint robust covariance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dagwright.errors import DataError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.design import Design
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.families.glm import LINEAR
from dagwright.models.fitting.fitted_model import FittedGLM, RowFunction, get_design_matrix
from dagwright.models.fitting.separation import SeparatedCells
from dagwright.models.inference.influence import InfluenceTerm
from dagwright.tables.dataset import Array, Block, Dataset

ResponseFunction = Callable[[BlockContext], Array]
"""Three rows: the exposure, and the denominator and the numerator of the estimated ratio."""


@dataclass(frozen=True, eq=False)
class TwoStageFit:
    first_stage: FittedGLM
    """The regression of the exposure. All the regressions share its design, weights and solver."""
    responses: ResponseFunction
    parameters: Array
    """A column for each response."""
    instrument_indices: Array
    """The parameter indices of the instruments, excluding collinear ones."""

    @classmethod
    def from_rows(
        cls,
        rows: Dataset,
        design: Design,
        instruments: Sequence[str],
        responses: ResponseFunction,
        subgroup_indicator: RowFunction | None,
    ) -> "TwoStageFit":
        """Fit on the rows selected by `subgroup_indicator`, or on all rows if it is None."""

        def sum_cross_products(block: Block) -> tuple[GramMatrix, Array, float]:
            context = BlockContext(block)
            matrix = get_design_matrix(context, design)
            indicators = 1.0 if subgroup_indicator is None else get_primal(subgroup_indicator(context))
            weights = block.total_weight if subgroup_indicator is None else context.apply_weights(indicators)
            values, products = responses(context), np.zeros((3, design.parameter_count))
            for row, out in zip(values if weights is None else values * weights, products, strict=True):
                matrix.add_transposed_product(row, out)
            counts = np.ones(block.size) if block.counts is None else block.counts
            return GramMatrix.from_matrix(matrix, weights), products.T, float(np.sum(counts * indicators))

        gram, products, observation_count = rows.map_reduce(sum_cross_products, design.block_row_count)
        if not (np.isfinite(gram.inner).all() and np.isfinite(products).all()):
            raise DataError("Some values are too large to square. Rescale the columns in use.")
        solver = GramSolver(gram, first_column=design.dense_column_count)
        parameters = solver.solve_system(products)
        first_stage = FittedGLM(
            design=design,
            family=LINEAR,
            response=lambda context: responses(context)[0],
            weight=subgroup_indicator,
            separated_cells=SeparatedCells(),
            parameters=parameters[:, 0],
            solver=solver,
            observation_count=observation_count,
        )
        columns = [p for p in range(design.dense_column_count) if design.get_parameter_variables(p)[0] in instruments]
        instrument_indices = np.setdiff1d(columns, solver.dropped_indices).astype(np.intp)
        if not len(instrument_indices):
            collinearities = format_list(map(first_stage.describe_collinearity, columns), max_items=3)
            reason = collinearities or f"{format_list(instruments)} does not vary"
            raise DataError(f"The instrument carries no information in the rows in use: {reason}.")
        if observation_count <= solver.rank:
            raise DataError(f"{observation_count:,.0f} observations are too few for {solver.rank:,} coefficients.")
        return cls(first_stage, responses, parameters, instrument_indices)

    @cached_property
    def coefficients(self) -> Array:
        """The instruments' coefficients, with a row for each response."""
        return self.parameters[self.instrument_indices].T

    @cached_property
    def _inverse_gram_columns(self) -> Array:
        unit_vectors = np.zeros((self.first_stage.design.parameter_count, len(self.instrument_indices)))
        unit_vectors[self.instrument_indices, np.arange(len(self.instrument_indices))] = 1
        return self.first_stage.solver.solve_system(unit_vectors)

    @cached_property
    def instrument_gram(self) -> Array:
        """The Gram matrix of the instruments, residualised on the covariates."""
        return np.linalg.inv(self._inverse_gram_columns[self.instrument_indices])

    @cached_property
    def _instrument_weights(self) -> Array:
        """The weight of each instrument, proportional to `instrument_gram` times the first-stage coefficients."""
        weights = self.instrument_gram @ self.coefficients[0]
        return np.asarray(weights / (weights @ self.coefficients[1]))

    @cached_property
    def ratio(self) -> float:
        return float(self._instrument_weights @ self.coefficients[2])

    def compute_influences(self, context: BlockContext) -> InfluenceTerm:
        """Return each observation's influence on `ratio`, then on the instruments' coefficients for the exposure, the
        denominator, and numerator - `ratio` * denominator.
        """
        matrix, first_stage = get_design_matrix(context, self.first_stage.design), self.first_stage
        influence_factors = matrix.multiply_parameters(self._inverse_gram_columns)
        influence_factors *= first_stage.compute_fit_weights(context)
        residuals = self.responses(context) - matrix.multiply_parameters(self.parameters)
        residuals[2] -= self.ratio * residuals[1]
        structural_residuals = residuals[2]
        if len(self.instrument_indices) > 1:
            residual_coefficients = self.coefficients[2] - self.ratio * self.coefficients[1]
            residual_parameters = self._inverse_gram_columns @ (self.instrument_gram @ residual_coefficients)
            structural_residuals = structural_residuals + matrix.multiply_parameters(residual_parameters)
        loadings = np.vstack([self._instrument_weights @ influence_factors, *[influence_factors] * 3])
        all_residuals = np.vstack([structural_residuals, residuals.repeat(len(influence_factors), axis=0)])
        return InfluenceTerm(loadings * all_residuals, loadings, first_stage)
