"""G-computation: predict every row under each arm, and average."""

from collections.abc import Iterator

from dagwright.effects.estimators.contrasts import EstimatingEquations
from dagwright.effects.nuisance.protocol import GLMModel
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import RowValues
from dagwright.models.inference.stacked_equations import WeightedAverage


def build_g_computation(
    spec: EstimationSpec, outcome: GLMModel, weighting: BalancingWeights | None = None, method: str = "regression"
) -> EstimatingEquations:
    """Predict every row under each arm, and average over the target population.

    Only the overlap population needs the `weighting`.
    """
    overlap_weighting = weighting if spec.estimand.target == "overlap" else None

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        target_weights = (
            overlap_weighting.get_target_weights(context)
            if overlap_weighting
            else spec.estimand.get_target_indicators(context)
        )
        for arm in spec.estimand.arms:
            if spec.estimand.contrast_pairs:
                yield build_weighted_average(outcome.fit.predict_mean(context, arm.intervention), target_weights)
            else:
                yield build_weighted_average(
                    outcome.fit.predict_slope(context, spec.estimand.exposures[0], arm.intervention), target_weights
                )

    return EstimatingEquations(
        method=method,
        averages=generate_averages,
        fits=(*(overlap_weighting.model.fits if overlap_weighting else ()), outcome.fit),
        models={spec.outcome.name: outcome.description}
        | (overlap_weighting.describe_model() if overlap_weighting else {}),
        notes=outcome.notes,
    )


def build_weighted_average(values: RowValues, weight: RowValues) -> WeightedAverage:
    return WeightedAverage(values if isinstance(weight, float) and weight == 1 else values * weight, weight)
