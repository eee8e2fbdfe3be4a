"""An estimate as a weighted sum of outcomes: its weights, and the outcome's residuals.

Their norms bound the bias from any unmeasured confounder (Chernozhukov, Cinelli, Newey, Sharma
and Syrgkanis, "Long story short", theorem 2, where the weights are the Riesz representer).
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from dagwright.effects.estimators.g_computation import build_g_computation
from dagwright.effects.nuisance.protocol import GLMModel, NuisanceModel
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.bases import NonlinearBasis
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.matrix_builder import get_term_variables
from dagwright.models.families.glm import LINEAR, PROBIT
from dagwright.models.fitting.fitted_model import FittedGLM, get_design_matrix
from dagwright.models.inference.stacked_equations import linearise_averages
from dagwright.tables.dataset import Array, Block, Dataset


@dataclass(frozen=True, eq=False)
class RieszRepresenter:
    """The weights come from the balancing weights, or from a continuous exposure's model, or else from `outcome`."""

    spec: EstimationSpec
    outcome: NuisanceModel
    balancing_weights: BalancingWeights | None = None
    continuous_exposure: NuisanceModel | None = None
    coefficients: Array | None = None
    """Without balancing weights: those on the outcome's design matrix, or the slope and the exposure's variance."""

    @classmethod
    def from_models(
        cls,
        rows: Dataset,
        spec: EstimationSpec,
        outcome: NuisanceModel,
        weighting: BalancingWeights | None,
        exposure: NuisanceModel | None,
    ) -> "RieszRepresenter":
        if weighting:
            return cls(spec, outcome, weighting)
        if exposure:

            def sum_products(block: Block) -> Array:
                context = BlockContext(block)
                residuals = [model.compute_residuals(context).value for model in (outcome, exposure)]
                return np.array([context.sum_weighted(values * residuals[1]) for values in residuals])

            product, square = rows.map_reduce(sum_products)
            return cls(spec, outcome, None, exposure, np.array([product / square, square]))
        assert isinstance(outcome, GLMModel)
        averages, mean_count = build_g_computation(spec, outcome).averages, 1 + bool(spec.estimand.contrast_pairs)
        linearization = linearise_averages(rows, lambda context: islice(averages(context), mean_count), outcome.fits)
        return cls(spec, outcome, coefficients=outcome.fit.solver.solve_system(linearization.gradients[0]))

    def refit_without(self, rows: Dataset, omitted_columns: Collection[str]) -> "RieszRepresenter":
        weighting, exposure = self.balancing_weights, self.continuous_exposure
        weighting = weighting and replace(weighting, model=weighting.model.refit_without(rows, omitted_columns))
        exposure = exposure and exposure.refit_without(rows, omitted_columns)
        return self.from_models(rows, self.spec, self.outcome.refit_without(rows, omitted_columns), weighting, exposure)

    def compute_weights_and_residuals(self, context: BlockContext) -> list[Array]:
        """Return the weights of the first contrast's two means, or of a slope, and then the outcome's residuals."""
        residuals = self.outcome.compute_residuals(context).value
        if self.balancing_weights:
            return [*(weights.value for weights in self.balancing_weights.get_arm_weights(context)[:2]), residuals]
        assert self.coefficients is not None
        if self.continuous_exposure:
            (slope, square), exposure = self.coefficients, self.continuous_exposure.compute_residuals(context).value
            return [exposure / square, residuals - slope * exposure]
        assert isinstance(self.outcome, GLMModel)
        fit = self.outcome.fit
        weights = get_design_matrix(context, fit.design).multiply_parameters(self.coefficients)
        if fit.family.name == PROBIT.name:
            mean = fit.predict_mean(context).value.clip(1e-12, 1 - 1e-12)
            weights *= PROBIT.inverse_link_derivative(fit.predict_linear(context).value, mean) / (mean * (1 - mean))
        return [*(weights * (get_primal(fit.compute_fit_weights(context)) > 0)), residuals]


def is_additive(fit: FittedGLM, spec: EstimationSpec) -> bool:
    """Whether a linear model gives the exposure the same effect in every row."""
    exposures = set(spec.estimand.exposures)
    exposure_terms = [term for term in fit.design.terms if exposures.intersection(get_term_variables(term))]
    if len(exposure_terms) != 1 or fit.family.name != LINEAR.name or spec.estimand.scale != "difference":
        return False
    return len(get_term_variables(exposure_terms[0])) == 1 and not isinstance(exposure_terms[0][0], NonlinearBasis)
