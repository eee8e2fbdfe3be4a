"""The g-formula by sequential regression (Robins 1986; Bang and Robins 2005).

Predict the outcome under an arm, regress the predictions on the history one stage earlier, predict
again, and so back to the start. No confounder's distribution is modelled. Takes one fit for the
outcome, and one for each arm at each stage that adds covariates.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.effects.diagnostics.regimes import build_regime_overlap, count_followers
from dagwright.effects.estimators.contrasts import EstimatingEquations, compute_contrasts
from dagwright.effects.estimators.g_computation import build_weighted_average
from dagwright.effects.estimators.gformula.iterated_expectation import IteratedExpectationStep
from dagwright.effects.estimators.gformula.positivity import (
    PositivityCondition,
    deduplicate_interventions,
    require_positivity,
)
from dagwright.effects.estimators.gformula.regressions import (
    build_step_spec,
    filter_discrete_columns,
    fit_outcome_regression,
    restrict_intervention,
)
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.nuisance.treatment_coding import BalancingWeights, TreatmentCoding
from dagwright.effects.specification.arms import Arm
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.families.glm import LINEAR
from dagwright.models.fitting.fitted_model import FittedGLM, FittedModel, RowFunction
from dagwright.models.inference.stacked_equations import WeightedAverage
from dagwright.tables.dataset import Array, Dataset


@dataclass(frozen=True)
class TreatmentStage:
    """The columns that are conditioned on, and then those that are set."""

    controls: tuple[str, ...]
    intervened_columns: tuple[str, ...]


def run_g_formula(rows: Dataset, spec: EstimationSpec, treatment_stages: Sequence[TreatmentStage]) -> EstimatorOutput:
    names = filter_discrete_columns(spec, spec.estimand.intervened_columns)
    if names and spec.options.method != "regression":
        # Raises an error if no row follows the treatment regime of an arm.
        TreatmentCoding.from_rows(rows, build_step_spec(spec, names, (), spec.estimand.interventions))
    positivity = require_positivity(rows, spec, _generate_positivity_conditions(spec, treatment_stages))
    stages = _merge_stages(treatment_stages)
    outcome = fit_outcome_regression(rows, _build_history_spec(spec, stages))
    fits: list[FittedModel] = [outcome.fit]
    models = {spec.outcome.name: outcome.description}
    arm_fits, family = [outcome.fit] * len(spec.estimand.arms), outcome.fit.family
    while True:
        *stages, last_stage = stages
        predictions = [
            _build_prediction_function(spec, fit, arm, last_stage)
            for fit, arm in zip(arm_fits, spec.estimand.arms, strict=True)
        ]
        if not stages:
            break
        family = LINEAR if _is_slope_stage(spec, last_stage) else family
        history_spec = _build_history_spec(spec, stages)
        step = IteratedExpectationStep.from_predictions(rows, history_spec, predictions, family, positivity.weightings)
        arm_fits, family = [step.regress_predictions(rows, prediction) for prediction in predictions], step.family
        fits = [*dict.fromkeys([*step.upstream_fits, *fits]), *arm_fits]
        models[f"the predictions, averaged over {format_list(last_stage.controls)}"] = step.description

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        for prediction in predictions:
            yield build_weighted_average(prediction(context), spec.estimand.get_target_indicators(context))

    notes = (*outcome.notes, *positivity.notes)
    equations = EstimatingEquations(
        method="g-formula", averages=generate_averages, fits=fits, models=models, notes=notes
    )
    output = replace(compute_contrasts(rows, spec, equations), overlap=positivity.overlap)
    if not spec.is_discrete:
        return output
    weight = partial(_compute_inverse_probabilities, positivity.weightings)
    summary = count_followers(rows, spec, [n for stage in treatment_stages for n in stage.intervened_columns], weight)
    overlap = build_regime_overlap(spec, summary, positivity.overlap)
    return replace(output, overlap=overlap, regimes=summary)


def _compute_inverse_probabilities(weightings: Sequence[BalancingWeights], context: BlockContext) -> Array:
    return np.asarray(1 / np.prod([weighting.get_observed_arm_propensity(context) for weighting in weightings], axis=0))


def _build_prediction_function(spec: EstimationSpec, fit: FittedGLM, arm: Arm, stage: TreatmentStage) -> RowFunction:
    """Set earlier discrete exposures too, so that no history outside `arm` is predicted.

    Earlier continuous exposures keep their observed values until their own stage, to avoid extrapolation.
    """
    discrete_columns = filter_discrete_columns(spec, spec.estimand.intervened_columns)
    intervention = restrict_intervention(arm.intervention, [*discrete_columns, *stage.intervened_columns])
    if _is_slope_stage(spec, stage):
        return lambda context: fit.predict_slope(context, spec.estimand.exposures[0], intervention)
    return lambda context: fit.predict_mean(context, intervention)


def _is_slope_stage(spec: EstimationSpec, stage: TreatmentStage) -> bool:
    return not spec.estimand.contrast_pairs and spec.estimand.exposures[0] in stage.intervened_columns


def _merge_stages(treatment_stages: Sequence[TreatmentStage]) -> list[TreatmentStage]:
    """Merge each stage that has no covariates into the previous one, as there is nothing to average over."""
    stages = [treatment_stages[0]]
    for stage in treatment_stages[1:]:
        if stage.controls:
            stages.append(stage)
        else:
            stages[-1] = TreatmentStage(stages[-1].controls, stages[-1].intervened_columns + stage.intervened_columns)
    return stages


def _build_history_spec(spec: EstimationSpec, stages: Sequence[TreatmentStage]) -> EstimationSpec:
    intervened_columns = [name for stage in stages for name in stage.intervened_columns]
    controls = [name for stage in stages for name in stage.controls]
    return build_step_spec(spec, intervened_columns, controls, spec.estimand.interventions)


def _generate_positivity_conditions(
    spec: EstimationSpec, treatment_stages: Sequence[TreatmentStage]
) -> Iterator[PositivityCondition]:
    """Require positivity only among rows that have followed the regime so far.

    An absorbing treatment therefore still allows "always" to be compared with "never".
    """
    regimes = spec.estimand.interventions
    history: list[str] = []
    for stage in treatment_stages:
        history += stage.controls
        earlier = filter_discrete_columns(spec, [name for name in history if name in spec.estimand.intervened_columns])
        for subpopulation in deduplicate_interventions(restrict_intervention(regime, earlier) for regime in regimes):
            followed = (regime for regime in regimes if restrict_intervention(regime, earlier) == subpopulation)
            interventions = [restrict_intervention(regime, stage.intervened_columns) for regime in followed]
            yield PositivityCondition(interventions, tuple(history), subpopulation)
        history += stage.intervened_columns
