"""Inverse probability weighting, by Hajek's estimator: each arm's weights are normalised to sum to one."""

from collections.abc import Iterator

from dagwright.effects.estimators.adjustment.aipw import build_augmented_averages
from dagwright.effects.estimators.adjustment.problem import AdjustmentProblem
from dagwright.effects.estimators.contrasts import EstimatingEquations
from dagwright.effects.estimators.g_computation import build_weighted_average
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.estimators.propensity import add_diagnostics
from dagwright.effects.nuisance.models import build_outcome_request, fit_conditional_mean
from dagwright.models.design.block_context import BlockContext
from dagwright.models.fitting.fitted_model import compute_hc2_factor
from dagwright.models.inference.stacked_equations import WeightedAverage


def fit(problem: AdjustmentProblem) -> EstimatorOutput:
    rows, spec, censoring_weight = problem.rows, problem.spec, problem.censoring.weight
    has_default_model = spec.options.flexible and spec.controls and not spec.options.exposure_model
    request = build_outcome_request(spec, weight=censoring_weight)
    selection = request.select_terms(rows) if has_default_model else None
    weighting, diagnostics = problem.fit_weights(outcome_selection=selection)
    fits, augmented_averages = weighting.model.fits, None
    if weighting.model.is_selected:
        # Weights with a heavy tail leave an imbalance that their sandwich variance does not show.
        outcome = fit_conditional_mean(rows, request, spec.outcome.name, selection=selection)
        augmented_averages = build_augmented_averages(problem, outcome, weighting, diagnostics)

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        for weight in weighting.get_arm_weights(context):
            yield build_weighted_average(
                spec.outcome.get_values(context),
                weight if censoring_weight is None else weight * censoring_weight(context),
            )

    equations = EstimatingEquations(
        method="ipw",
        averages=generate_averages,
        unbiased_averages=augmented_averages,
        fits=fits,
        # An observation's leverage on its own weight equals its leverage in a regression within its arm.
        leverage_correction=lambda context: compute_hc2_factor(
            sum(fit.compute_leverage(context) for fit in fits)
            / len(fits)
            / weighting.get_observed_arm_propensity(context)
        ),
        models=weighting.describe_model(),
    )
    return add_diagnostics(problem.solve_equations(equations, None, weighting), diagnostics)
