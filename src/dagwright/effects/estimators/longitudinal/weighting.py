"""Mean outcomes under regimes by inverse probability weighting, among followers or in a marginal structural model.

A product of weights has a long tail that most samples miss, so the error of plain weighting is skewed, and no variance
gives it a valid interval. Default models therefore subtract from the outcome what the covariates predict of it, as
control variates with mean 0 (Bang and Robins 2005). The tail then multiplies only noise. Without default models, the
estimators are those of Robins, Hernán and Brumback (2000), whose variance treats the weights as known.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from dagwright.effects.estimators.contrasts import EstimatingEquations, compute_contrasts
from dagwright.effects.estimators.longitudinal.regressions import Stage, build_sequential_regressions
from dagwright.effects.estimators.longitudinal.weights import StepModel, multiply_weights
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.specification.arms import Arm
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.formula.tree import Formula
from dagwright.models.design.binding import bind_formula
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.design import Design
from dagwright.models.design.dual_array import RowValues, get_primal
from dagwright.models.design.main_effects import build_main_effect
from dagwright.models.design.matrix_builder import Term
from dagwright.models.families.glm import LINEAR
from dagwright.models.fitting.fitted_model import FittedGLM
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.inference.stacked_equations import WeightedAverage
from dagwright.models.inference.wald import Estimate
from dagwright.spelling import format_option
from dagwright.tables.dataset import Dataset


def build_weighted_means(rows: Dataset, spec: EstimationSpec, models: tuple[StepModel, ...]) -> EstimatingEquations:
    """The mean among each regime's followers, which is the saturated marginal structural model."""
    equations, stages = _fit_augmentation(rows, spec, models)

    def generate_hajek_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        for arm in spec.estimand.arms:
            weights = _flag_followers(models, arm, context) * _weight_observed_outcomes(spec, models, False, context)
            yield WeightedAverage(weights * spec.outcome.get_values(context), weights)

    def generate_augmented_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        for index, arm in enumerate(spec.estimand.arms):
            corrections = (
                stage.fits[index].compute_residuals(context)
                * (stage.in_fit(context) * _flag_followers(stage.models, arm, context))
                * multiply_weights(stage.models, False, context)
                for stage in stages
            )
            yield WeightedAverage(reduce(add, corrections, stages[0].predictions[index](context)))

    return replace(equations, averages=generate_augmented_averages if stages else generate_hajek_averages)


def fit_structural_model(
    rows: Dataset, spec: EstimationSpec, models: tuple[StepModel, ...]
) -> tuple[EstimatorOutput, dict[str, Estimate]]:
    """Regress the outcome on the exposures alone, with stabilised weights. Also return each exposure's own effect."""
    equations, stages = _fit_augmentation(rows, spec, models)
    outcome, formula = spec.outcome, spec.options.outcome_model
    weight = partial(_weight_observed_outcomes, spec, models, True)
    fit_weighted = partial(fit_glm, rows, name=outcome.name, weight=weight)
    design = main_effects = _build_main_effects(rows, spec)
    description = "a main effect for each exposure"
    if isinstance(formula, Formula):
        design, description = bind_formula(formula, rows), formula.text
    if not stages:
        fits = [fit_weighted(design, outcome.family, outcome.get_values)]
    elif design is main_effects and outcome.family is LINEAR:
        fits = [fit_weighted(design, LINEAR, lambda c: outcome.get_values(c) - _sum_control_variates(stages, c))]
    else:
        # The control variates are orthogonal to main effects alone, so they cannot enter another model's response.
        fits = [
            fit_weighted(design, outcome.family, outcome.get_values),
            fit_weighted(main_effects, LINEAR, lambda context: -_sum_control_variates(stages, context)),
        ]
    descriptions = {outcome.name: f"{outcome.family.name}, {description}, with stabilised weights"}
    equations = replace(equations, fits=[*equations.fits, *fits], models=descriptions)

    def solve_equations(spec: EstimationSpec) -> EstimatorOutput:
        def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
            return (WeightedAverage(_predict_mean(fits, stages, context, i)) for i in spec.estimand.interventions)

        return compute_contrasts(rows, spec, replace(equations, averages=generate_averages))

    estimand = spec.estimand
    reference, level = (estimand.arms[index].intervention for index in estimand.contrast_pairs[0])
    names = [name for name in estimand.exposures if reference[name] != level[name]]
    changes = [{}, *({name: level[name]} for name in names)]
    arms = tuple(Arm({**reference, **change}, index, {}) for index, change in enumerate(changes))
    pairs = tuple((0, index) for index in range(1, len(arms)))
    effects = solve_equations(spec.replace_estimand(arms=arms, contrast_pairs=pairs, group=None)).contrasts
    stage_effects: dict[str, Estimate] = {}
    for name, effect in zip(names, effects, strict=True):
        levels = spec.columns[name].levels
        stage_effects[name] = replace(effect, reference=levels[int(reference[name])], level=levels[int(level[name])])
    return solve_equations(spec), stage_effects


def _fit_augmentation(
    rows: Dataset, spec: EstimationSpec, models: tuple[StepModel, ...]
) -> tuple[EstimatingEquations, list[Stage]]:
    """Return the fits and notes that precede the weighted means, and the stages, of which plain weighting has none."""
    method, plain_option = str(spec.options.method), format_option("flexible", False)
    if not spec.options.flexible:
        note = (
            f"With {plain_option}, standard errors treat the weights as known. That is conservative with moderate "
            "weights, and too small with extreme ones."
        )
        return EstimatingEquations(method=method, averages=lambda _: (), notes=(note,)), []
    spec = replace(spec, options=replace(spec.options, outcome_model=None))
    equations, stages = build_sequential_regressions(rows, spec, [model.coding.step for model in models], models)
    note = f"The weighting is augmented by a default outcome model for each stage. {plain_option} omits them."
    return replace(equations, method=method, models={}, notes=(note,)), stages


def _build_main_effects(rows: Dataset, spec: EstimationSpec) -> Design:
    terms: list[Term] = [(build_main_effect(spec.columns[name], 0.0),) for name in spec.estimand.exposures]
    if group := spec.estimand.group:
        terms += [(*term, build_main_effect(spec.columns[group], 0.0)) for term in [(), *terms]]
    return Design.from_terms(rows, terms)


def _sum_control_variates(stages: Sequence[Stage], context: BlockContext) -> RowValues:
    """Return the baseline prediction plus what each later stage's covariates add to it, averaged over the arms.

    Given the exposures, its mean in the pseudo-population is that of the baseline prediction.
    """
    residuals = (
        (fit.response(context) - fit.predict_mean(context)) * (1 / len(stage.fits))
        for stage in stages[:-1]
        for fit in stage.fits
    )
    return reduce(add, residuals, _predict_baseline(stages, context))


def _predict_baseline(stages: Sequence[Stage], context: BlockContext) -> RowValues:
    predictions = stages[0].predictions
    return context.get_or_compute(
        stages[0], lambda: reduce(add, (predict(context) for predict in predictions)) * (1 / len(predictions))
    )


def _predict_mean(
    fits: Sequence[FittedGLM], stages: Sequence[Stage], context: BlockContext, intervention: Intervention
) -> RowValues:
    means = (fit.predict_mean(context, intervention) for fit in fits)
    return reduce(add, means, _predict_baseline(stages, context) if stages else 0.0)


def _flag_followers(models: Sequence[StepModel], arm: Arm, context: BlockContext) -> RowValues:
    return np.asarray(np.all([model.flag_followers(context, arm) for model in models], axis=0))


def _weight_observed_outcomes(
    spec: EstimationSpec, models: tuple[StepModel, ...], is_stabilized: bool, context: BlockContext
) -> RowValues:
    weights = multiply_weights(models, is_stabilized, context) * spec.outcome.flag_observed(context)
    return weights if spec.options.flexible else get_primal(weights)
