"""The interface that coefficients, variances and marginal effects need from any fitted regression."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np

from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.dual_array import DualArray, RowValues
from dagwright.models.fitting.fitted_model import FittedGLM, FittedModel, RowFunction
from dagwright.models.fitting.multinomial import FittedMultinomial
from dagwright.models.inference.influence import InfluenceTerm, build_model_term, compute_model_influence
from dagwright.models.regression.hazards import ProportionalHazards
from dagwright.tables.dataset import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionFit(FittedModel):
    family_name: str
    equations: Mapping[str, int] = field(default_factory=lambda: {"": 0})
    """For each copy of the design's parameters, the suffix of its labels and the index at which it starts."""
    outcome_suffixes: tuple[str, ...] = ("",)
    """The suffix of the labels of each predicted quantity, such as " (y = 2)"."""
    weight: RowFunction | None = None
    """0 for a singleton that was dropped, else 1."""
    notes: tuple[str, ...] = ()
    proportional_hazards: ProportionalHazards | None = None

    @classmethod
    def from_model(cls, model: FittedModel, **changes: Any) -> Self:
        return cls(**{member.name: getattr(model, member.name) for member in fields(model) if member.init} | changes)

    def predict_outcomes(self, context: BlockContext, intervention: Intervention) -> list[DualArray]:
        """A model without a mean, such as a Cox model, predicts its linear predictor."""
        return [self._multiply_parameters(context, self.design.build_matrix(context.apply_intervention(intervention)))]

    def predict_slopes(self, context: BlockContext, variable: str) -> list[DualArray]:
        """Return the derivative of each predicted quantity in the numeric `variable`."""
        return [self._differentiate_predictor(context, variable, 0)]

    def compute_fit_weights(self, context: BlockContext) -> RowValues:
        """Return 0 for each row that the fit excludes, else 1."""
        return 1.0

    def compute_influence(self, context: BlockContext, directions: Array) -> Array:
        """Return each observation's influence on the quantities whose gradients, times H^-1, are `directions`."""
        return compute_model_influence(self, context, directions)

    def get_parameter_variables(self, parameter: int) -> tuple[str, ...]:
        index = parameter - min(self.equations.values())
        return self.design.get_parameter_variables(index % self.design.parameter_count) if index >= 0 else ()

    def _differentiate_predictor(self, context: BlockContext, variable: str, start: int) -> DualArray:
        return self._multiply_parameters(context, self.design.build_derivative_matrix(context.source, variable), start)


@dataclass(frozen=True, eq=False, kw_only=True)
class GLMFit(FittedGLM, RegressionFit):
    uses_expected_information: bool = False
    """For a two-valued outcome, in place of the observed information."""

    def get_likelihood_terms(self, context: BlockContext) -> tuple[Array, Array, Array | None]:
        log_likelihood, score, information = super().get_likelihood_terms(context)
        if self.uses_expected_information:
            predictor = self.predict_linear(context).value
            mean = self.family.apply_inverse_link(predictor)
            variance = np.maximum(mean * (1 - mean), np.finfo(float).eps)
            information = self.family.inverse_link_derivative(predictor, mean) ** 2 / variance
        return log_likelihood, score, information

    def predict_outcomes(self, context: BlockContext, intervention: Intervention) -> list[DualArray]:
        return [self.predict_mean(context, intervention)]

    def predict_slopes(self, context: BlockContext, variable: str) -> list[DualArray]:
        return [self.predict_slope(context, variable)]

    def build_influence_term(self, context: BlockContext, directions: Array) -> InfluenceTerm:
        return build_model_term(self, context, directions)


@dataclass(frozen=True, eq=False, kw_only=True)
class MultinomialFit(FittedMultinomial, RegressionFit):
    level_classes: tuple[int, ...]
    """The class index of each level of the outcome. That of the base level is 0."""

    def predict_outcomes(self, context: BlockContext, intervention: Intervention) -> list[DualArray]:
        probabilities = self.predict_probabilities(context, intervention)
        return [probabilities[index] for index in self.level_classes]

    def predict_slopes(self, context: BlockContext, variable: str) -> list[DualArray]:
        probabilities = self.predict_probabilities(context)
        slopes = [DualArray(np.zeros(1))]
        slopes += [self._differentiate_predictor(context, variable, start) for start in self.equations.values()]
        mean_slope = reduce(
            add, (probability * slope for probability, slope in zip(probabilities, slopes, strict=True))
        )
        return [probabilities[index] * (slopes[index] - mean_slope) for index in self.level_classes]
