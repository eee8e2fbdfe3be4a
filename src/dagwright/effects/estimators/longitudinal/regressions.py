"""The g-formula by sequential regression, with each step fitted to the units that are still at risk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.effects.estimators.contrasts import EstimatingEquations
from dagwright.effects.estimators.gformula.regressions import (
    build_step_spec,
    filter_discrete_columns,
    restrict_intervention,
)
from dagwright.effects.estimators.longitudinal.steps import NEVER, Step
from dagwright.effects.estimators.longitudinal.weights import (
    StepModel,
    flag_uncensored,
    multiply_weights,
    read_end_phases,
)
from dagwright.effects.nuisance.models import UNDERSMOOTHING, build_outcome_request, fit_conditional_mean
from dagwright.effects.nuisance.positivity import MIN_RELATIVE_PROPENSITY
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.dual_array import DualArray, RowValues, get_primal
from dagwright.models.families.glm import LINEAR
from dagwright.models.fitting.fitted_model import FittedGLM, FittedModel, RowFunction
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.inference.stacked_equations import WeightedAverage
from dagwright.models.selection.default_design import ModelRequest
from dagwright.tables.dataset import Array, Dataset


@dataclass(frozen=True, eq=False)
class Stage:
    """The steps that share a history, with the regression of each arm's later predictions on it."""

    models: tuple[StepModel, ...]
    """Those of all steps up to the end of this stage."""
    in_fit: RowFunction
    fits: Sequence[FittedGLM]
    predictions: Sequence[RowFunction]


def build_sequential_regressions(
    rows: Dataset, spec: EstimationSpec, steps: Sequence[Step], models: tuple[StepModel, ...]
) -> tuple[EstimatingEquations, list[Stage]]:
    """The earlier regressions are weighted, as those of `gformula.iterated_expectation` are, and for that reason."""
    starts = [i for i, step in enumerate(steps) if not i or step.controls or step.entry_phase > steps[i - 1].phase]
    fits: list[FittedModel] = [fit for model in models for fit in model.fits]
    descriptions, next_phase, predictions = {}, NEVER, list[RowFunction]()
    stages: list[Stage] = []
    for start, end in reversed(list(zip(starts, [*starts[1:], len(steps)], strict=True))):
        exposures = [step.exposure for step in steps[:end] if step.exposure]
        controls = [name for step in steps[:end] for name in step.controls]
        step_spec = build_step_spec(spec, exposures, controls, spec.estimand.interventions)
        phase = steps[start].entry_phase
        in_fit = partial(_flag_fitted_rows, spec, phase, next_phase)
        earlier = tuple(model for model in models if model.coding.step in steps[:end])
        if not predictions:
            request = _build_request(step_spec, in_fit)
            outcome = fit_conditional_mean(rows, request, spec.outcome.name, flexible=spec.options.flexible)
            arm_fits, descriptions[spec.outcome.name] = [outcome.fit] * len(spec.estimand.arms), outcome.description
        else:
            arm_fits, terms = _regress_predictions(rows, step_spec, predictions, in_fit, earlier)
            descriptions[f"the predictions at {steps[end].label}"] = terms
        fits += dict.fromkeys(arm_fits)
        names = [*filter_discrete_columns(spec, exposures), *(s.exposure for s in steps[start:end] if s.exposure)]
        predictions = [
            partial(_predict_outcome, spec, fit, restrict_intervention(arm.intervention, names), phase)
            for fit, arm in zip(arm_fits, spec.estimand.arms, strict=True)
        ]
        stages.insert(0, Stage(earlier, in_fit, arm_fits, predictions))
        next_phase = phase

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        return (WeightedAverage(predict(context)) for predict in predictions)

    return EstimatingEquations(method="g-formula", averages=generate_averages, fits=fits, models=descriptions), stages


def _build_request(spec: EstimationSpec, in_fit: RowFunction) -> ModelRequest:
    """Where weights remove the confounding, only the last exposure needs its interactions, and none needs a score.

    The number of terms then grows linearly with the periods.
    """
    request = build_outcome_request(spec, weight=in_fit)
    if spec.options.method not in ("ipw", "msm"):
        return request
    earlier = request.exposures[:-1]
    return replace(
        request,
        exposures=request.exposures[-1:],
        controls=(*request.controls, *earlier),
        modifiers=(*request.modifiers, *earlier),
        scores=(),
    )


def _regress_predictions(
    rows: Dataset,
    spec: EstimationSpec,
    responses: Sequence[RowFunction],
    in_fit: RowFunction,
    models: tuple[StepModel, ...],
) -> tuple[list[FittedGLM], str]:
    def average_responses(context: BlockContext) -> Array:
        return np.asarray(np.mean([get_primal(response(context)) for response in responses], axis=0))

    request = replace(_build_request(spec, in_fit), response=average_responses, family=LINEAR)
    design, terms = request.build_plain_design(rows), "main effects"
    if spec.options.flexible:
        selection = request.select_terms(rows)
        design, terms = selection.build_design(rows, UNDERSMOOTHING), selection.describe_terms(rows)
    # Under bounded weights the residuals need not average 0 in the pseudo-population, which a structural model needs.
    max_weight = np.inf if spec.options.method == "msm" else 1 / MIN_RELATIVE_PROPENSITY
    is_weighted = spec.options.method != "regression" and bool(models)
    weight = partial(_weight_rows, in_fit, models, max_weight) if is_weighted else in_fit
    fits = [fit_glm(rows, design, LINEAR, response, name="a prediction", weight=weight) for response in responses]
    return fits, f"linear, {terms}" + "; weighted by the inverse probability of the history" * is_weighted


def _flag_fitted_rows(spec: EstimationSpec, phase: int, next_phase: int, context: BlockContext) -> Array:
    return np.asarray((read_end_phases(spec, context) > phase) & flag_uncensored(spec, next_phase, context), float)


def _weight_rows(
    in_fit: RowFunction, models: tuple[StepModel, ...], max_weight: float, context: BlockContext
) -> DualArray:
    weights = multiply_weights(models, True, context)
    assert isinstance(weights, DualArray)
    return weights.clip_upper(max_weight) * in_fit(context)


def _predict_outcome(
    spec: EstimationSpec, fit: FittedGLM, intervention: Intervention, phase: int, context: BlockContext
) -> RowValues:
    """A unit whose event has occurred by `phase` keeps that outcome."""
    at_risk = read_end_phases(spec, context) > phase
    return fit.predict_mean(context, intervention) * at_risk + spec.outcome.get_values(context) * ~at_risk
