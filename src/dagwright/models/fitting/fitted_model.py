"""A fitted generalised linear model: its predictions, scores and leverages."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dagwright.errors import format_list
from dagwright.models.design.block_context import BlockContext, Intervention, MeanContext
from dagwright.models.design.design import Design
from dagwright.models.design.dual_array import DualArray, PredictorLeaf, RowValues, get_primal
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.design.matrix import DesignMatrix
from dagwright.models.families.glm import Family
from dagwright.models.fitting.separation import SeparatedCells
from dagwright.tables.dataset import Array

RowFunction = Callable[[BlockContext], RowValues]
"""Returns a value per row. It may use earlier fits, but must not hold a reference to the dataset."""

_MAX_LEVERAGE = 0.9
NEGLIGIBLE_LEVERAGE = 1 / 200
_MAX_LEVERAGE_OPERATIONS = 3e10


def compute_meat_matrix(context: BlockContext, matrix: DesignMatrix, scores: Array) -> GramMatrix:
    """Return the meat of the sandwich for independent observations: the summed outer products of the scores."""
    squares = context.apply_weights(scores * scores)
    return GramMatrix.from_matrix(matrix, squares if context.block.weights is None else squares * context.block.weights)


def get_design_matrix(context: BlockContext, design: Design) -> DesignMatrix:
    """Return the observed design matrix, which a small dataset caches between passes."""
    if design not in context.block.cache:
        context.block.cache[design] = design.build_matrix(context.source)
    matrix: DesignMatrix = context.block.cache[design]
    return matrix


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel(ABC):
    """The interface that variance estimation needs from a fitted model."""

    design: Design
    parameters: Array
    solver: GramSolver
    separated_cells: SeparatedCells
    observation_count: float
    """The number of observations used in the fit."""
    separation_direction: Array | None = None
    depends_on_fits: bool = False
    """Whether its response or weights come from an earlier fit."""

    @abstractmethod
    def compute_scores(self, context: BlockContext) -> list[DualArray]:
        """Return each observation's score for each linear predictor, before counts and sampling weights."""

    @cached_property
    def effective_rank(self) -> float:
        return self.solver.compute_effective_rank(self.design.penalties) if self.design.prior else self.solver.rank

    def compute_leverage(self, context: BlockContext) -> Array | float:
        """Return each observation's leverage (hat value), or the mean leverage."""
        return self.effective_rank / max(self.observation_count, 1)

    @cached_property
    def separating_variables(self) -> tuple[str, ...]:
        """The variables that jointly cause (quasi-)complete separation."""
        if self.separation_direction is None:
            return ()
        directions = self.separation_direction.reshape(-1, self.design.parameter_count)
        magnitudes = np.abs(directions).max(axis=0)
        magnitudes[: self.design.dense_column_count] *= self.design.column_scales
        dominant_indices = np.flatnonzero(magnitudes > 0.1 * magnitudes.max(initial=0)).tolist()
        names = [name for p in dominant_indices for name in self.design.get_parameter_variables(p)]
        return tuple(dict.fromkeys(names)) or self.design.variables

    def describe_collinearity(self, column: int) -> str:
        """Explain why a dropped dense column has no coefficient."""
        get_variables = self.design.get_parameter_variables
        collinear = dict.fromkeys(n for p in self.solver.find_collinear_parameters(column) for n in get_variables(p))
        names = [name for name in collinear if name not in get_variables(column)] or collinear
        label = self.design.public_labels[column]
        return f"{label} is determined by {format_list(names)}" if names else f"{label} does not vary"

    def _multiply_parameters(self, context: BlockContext, matrix: DesignMatrix, offset: int = 0) -> DualArray:
        value = matrix.multiply_parameters(self.parameters[offset:])
        return DualArray(value, {PredictorLeaf(self, matrix, offset): 1.0} if context.track_derivatives else None)


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedGLM(FittedModel):
    family: Family
    response: RowFunction
    weight: RowFunction | None = None
    """An additional weight per row; 0 excludes the row from the fit, but it is still predicted."""
    offset: RowFunction | None = None
    """A term of the linear predictor with coefficient 1. An intervention does not change it."""
    meat: GramMatrix | None = None
    """The meat of the sandwich, if it was computed during fitting."""

    def predict_linear(self, context: BlockContext, intervention: Intervention | None = None) -> DualArray:
        """Return the linear predictor under `intervention`. Only the affected columns are rebuilt."""
        observed = context.get_or_compute((self, "predictor"), lambda: self._compute_observed_predictor(context))
        names = frozenset(intervention or ()).intersection(self.design.variables)
        if not (intervention and names):
            return observed
        if len(names) == 1 and names <= self.design.indicator_variables and not isinstance(context, MeanContext):
            (name,) = names
            if isinstance(level_index := intervention[name], int):
                return observed + self._get_indicator_effect(context, name) * (float(level_index) - context[name])
        unaffected_predictor = context.get_or_compute(
            (self, names),
            lambda: observed - self._multiply_parameters(context, self.design.build_matrix(context.source, names)),
        )
        source = context.apply_intervention(intervention)
        predictor = unaffected_predictor + self._multiply_parameters(context, self.design.build_matrix(source, names))
        for name in names:
            if isinstance(value := intervention[name], DualArray) and value.partials:
                slope = self.design.build_derivative_matrix(source, name).multiply_parameters(self.parameters)
                predictor += value.apply_chain_rule(np.zeros(context.block.size), slope)
        return predictor

    def predict_mean(self, context: BlockContext, intervention: Intervention | None = None) -> DualArray:
        """Return the predicted mean, at the observed values or under `intervention`."""
        if not intervention:
            return context.get_or_compute((self, "mean"), lambda: self._compute_mean(context, None))
        return self._compute_mean(context, intervention)

    def predict_slope(
        self, context: BlockContext, variable: str, intervention: Intervention | None = None
    ) -> DualArray:
        """Return the derivative of the predicted mean with respect to the numeric `variable`, over all terms."""
        compute = partial(self._compute_mean_derivative, context, intervention)
        derivative = compute() if intervention else context.get_or_compute((self, "mean_derivative"), compute)
        return derivative * self.predict_linear_slope(context, variable, intervention)

    def predict_linear_slope(
        self, context: BlockContext, variable: str, intervention: Intervention | None = None
    ) -> DualArray:
        source = context.apply_intervention(intervention or {})
        return self._multiply_parameters(context, self.design.build_derivative_matrix(source, variable))

    def compute_residuals(self, context: BlockContext) -> DualArray:
        return context.mark_residuals(self, self.response(context) - self.predict_mean(context))

    def compute_scores(self, context: BlockContext) -> list[DualArray]:
        response = self.response(context)
        score: DualArray = DualArray(self.get_likelihood_terms(context)[1])
        if isinstance(response, DualArray):
            # Exact for the canonical links, the only ones that take a fitted response.
            score += response.apply_chain_rule(np.zeros(context.block.size), 1.0)
        return [score * self.compute_fit_weights(context)]

    def compute_fit_weights(self, context: BlockContext) -> RowValues:
        """Each row's weight in the fit, apart from its count and sampling weight."""
        return compute_fit_weights(context, self.weight, self.separated_cells)

    def compute_leverage(self, context: BlockContext) -> Array | float:
        mean_leverage = self.effective_rank / max(self.observation_count, 1)
        operation_count = self.observation_count * len(self.solver.pivot_indices) ** 2
        if mean_leverage < NEGLIGIBLE_LEVERAGE or operation_count > _MAX_LEVERAGE_OPERATIONS:
            return mean_leverage
        leverage = self.solver.compute_quadratic_forms(get_design_matrix(context, self.design))
        information = self.get_likelihood_terms(context)[2]
        for weights in (information, get_primal(self.compute_fit_weights(context)), context.block.weights):
            leverage = leverage if weights is None else leverage * weights
        return leverage

    def _compute_observed_predictor(self, context: BlockContext) -> DualArray:
        predictor = self._multiply_parameters(context, get_design_matrix(context, self.design))
        return predictor if self.offset is None else predictor + self.offset(context)

    def _get_indicator_effect(self, context: BlockContext, name: str) -> DualArray:
        """Return the change in the linear predictor as the indicator `name` goes from 0 to 1."""
        return context.get_or_compute(
            (self, name, "indicator_effect"),
            lambda: self._multiply_parameters(
                context, self.design.build_matrix(context.apply_intervention({name: 1}), (name,))
            ),
        )

    def get_likelihood_terms(self, context: BlockContext) -> tuple[Array, Array, Array | None]:
        return context.get_or_compute(
            (self, "likelihood"),
            lambda: self.family.evaluate_likelihood(
                get_primal(self.response(context)), self.predict_linear(context).value
            ),
        )

    def _compute_mean(self, context: BlockContext, intervention: Intervention | None) -> DualArray:
        predictor = self.predict_linear(context, intervention)
        mean = self.family.apply_inverse_link(predictor.value)
        compute_slope = partial(self.family.inverse_link_derivative, predictor.value, mean)
        source = context.apply_intervention(intervention) if intervention else context.source
        if (possible_outcomes := self.separated_cells.flag_possible_outcomes(source)) is None:
            return predictor.apply_chain_rule(mean, compute_slope)
        is_unseparated = possible_outcomes.all(axis=0)
        limit_mean = np.where(is_unseparated, mean, possible_outcomes[1])
        return predictor.apply_chain_rule(limit_mean, lambda: compute_slope() * is_unseparated)

    def _compute_mean_derivative(self, context: BlockContext, intervention: Intervention | None) -> DualArray:
        predictor = self.predict_linear(context, intervention)
        mean = self.family.apply_inverse_link(predictor.value)
        slope = np.broadcast_to(self.family.inverse_link_derivative(predictor.value, mean), mean.shape)
        source = context.apply_intervention(intervention or {})
        if (possible_outcomes := self.separated_cells.flag_possible_outcomes(source)) is not None:
            slope = slope * possible_outcomes.all(axis=0)
        return predictor.apply_chain_rule(
            slope, lambda: slope * self.family.second_derivative_ratio(predictor.value, mean)
        )


def compute_fit_weights(
    context: BlockContext, weight: RowFunction | None, separated_cells: SeparatedCells
) -> RowValues:
    fit_weights = 1.0 if weight is None else weight(context)
    possible = context.get_or_compute(separated_cells, lambda: separated_cells.flag_possible_outcomes(context.source))
    return fit_weights if possible is None else fit_weights * np.asarray(possible.all(axis=0))


def compute_hc2_factor(leverage: Array | float) -> Array | float:
    """The factor that restores a residual's variance (MacKinnon and White 1985, HC2)."""
    factor: Array | float = 1 / np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE))
    return factor
