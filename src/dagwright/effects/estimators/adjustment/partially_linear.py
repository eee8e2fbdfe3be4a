"""The slope of a partially linear model, from cross-fitted residuals (Chernozhukov et al. 2018)."""

from dataclasses import replace
from operator import itemgetter

from dagwright.effects.estimators.contrasts import EstimatingEquations, compute_contrasts
from dagwright.effects.estimators.plan import EstimatorOutput, NuisanceFits
from dagwright.effects.nuisance.cross_fitting import LearningTask
from dagwright.effects.nuisance.learners import cross_fit_outcome, is_classifier
from dagwright.effects.specification.options import is_learner
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, NotSupportedError
from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.stacked_equations import WeightedAverage
from dagwright.spelling import format_option
from dagwright.tables.dataset import Dataset


def fit_partially_linear(rows: Dataset, spec: EstimationSpec) -> EstimatorOutput:
    options, estimand, (name, *_) = spec.options, spec.estimand, spec.estimand.exposures
    if estimand.contrast_pairs or estimand.held_mediators or spec.outcome.missingness_predictors is not None:
        raise NotSupportedError(
            "With a continuous exposure or mediator, learners give only the exposure's slope: no "
            "contrast, held mediator or censoring. Use the default models for those."
        )
    if not (is_learner(options.outcome_model) and is_learner(options.exposure_model)):
        raise DagwrightError(
            f"{name} is continuous, so give a learner to both "
            f"{format_option('outcome_model')} and {format_option('exposure_model')} options."
        )
    if is_classifier(options.exposure_model):
        raise DagwrightError(f"{name} is continuous, so {format_option('exposure_model')} must be a regressor.")
    task = LearningTask(
        learner=options.exposure_model, seed=options.seed, predictors=spec.controls, response=itemgetter(name)
    )
    exposure, outcome = task.cross_fit(rows), cross_fit_outcome(rows, spec, include_exposure=False)

    def generate_averages(context: BlockContext) -> list[WeightedAverage]:
        exposure_residuals = exposure.compute_residuals(context).value
        return [WeightedAverage(exposure_residuals * outcome.compute_residuals(context).value, exposure_residuals**2)]

    equations = EstimatingEquations(
        method="partially linear",
        averages=generate_averages,
        models={spec.outcome.name: outcome.description, name: exposure.description},
        notes=(f"If the slope varies, this is its average weighted by the conditional variance of {name}.",),
    )
    nuisance = NuisanceFits(spec=spec, outcome=outcome, continuous_exposure=exposure)
    return replace(compute_contrasts(rows, spec, equations), nuisance=nuisance)
