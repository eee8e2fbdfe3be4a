"""G-computation, augmented by weighted residuals (Robins, Rotnitzky and Zhao 1994)."""

from collections.abc import Iterator

import numpy as np

from dagwright.effects.diagnostics.overlap import OverlapDiagnostics
from dagwright.effects.estimators.adjustment.partially_linear import fit_partially_linear
from dagwright.effects.estimators.adjustment.problem import AdjustmentProblem
from dagwright.effects.estimators.contrasts import EstimatingEquations
from dagwright.effects.estimators.g_computation import build_weighted_average
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.estimators.propensity import add_diagnostics
from dagwright.effects.nuisance.learners import cross_fit_outcome
from dagwright.effects.nuisance.models import fit_outcome_model
from dagwright.effects.nuisance.protocol import NuisanceModel
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.effects.specification.options import is_learner
from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.stacked_equations import AveragesFunction, WeightedAverage


def fit(problem: AdjustmentProblem) -> EstimatorOutput:
    rows, spec, censoring_weight = problem.rows, problem.spec, problem.censoring.weight
    if spec.options.has_learner and not spec.is_discrete:
        return fit_partially_linear(rows, spec)
    weighting, diagnostics = problem.fit_weights(is_augmented=True)
    outcome = (
        cross_fit_outcome(rows, spec)
        if is_learner(spec.options.outcome_model)
        else fit_outcome_model(rows, spec, censoring_weight)
    )
    equations = EstimatingEquations(
        method="aipw",
        averages=build_augmented_averages(problem, outcome, weighting, diagnostics),
        fits=(*weighting.model.fits, *outcome.fits),
        models={spec.outcome.name: outcome.description} | weighting.describe_model(),
        notes=outcome.notes,
    )
    return add_diagnostics(problem.solve_equations(equations, outcome, weighting), diagnostics)


def build_augmented_averages(
    problem: AdjustmentProblem, outcome: NuisanceModel, weighting: BalancingWeights, diagnostics: OverlapDiagnostics
) -> AveragesFunction:
    spec, censoring_weight = problem.spec, problem.censoring.weight
    # Shrunken, bounded weights do not sum to the size of the population, so they are normalised.
    scales = 1 / diagnostics.weight_sum_ratios if weighting.model.is_selected else np.ones(len(spec.estimand.arms))

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        target_weights, residuals = weighting.get_target_weights(context), outcome.compute_residuals(context)
        residuals = residuals if censoring_weight is None else residuals * censoring_weight(context)
        for arm, weight, scale in zip(spec.estimand.arms, weighting.get_arm_weights(context), scales, strict=True):
            predictions = build_weighted_average(outcome.predict_mean(context, arm.intervention), target_weights)
            yield WeightedAverage(
                weight * (residuals if scale == 1 else residuals * scale) + predictions.numerator, target_weights
            )

    return generate_averages
