"""Select the adjustment estimator from the data and the options."""

from dagwright.effects.estimators.adjustment import aipw, regression, stratify
from dagwright.effects.estimators.adjustment.problem import AdjustmentProblem
from dagwright.effects.estimators.plan import EstimatorOutput


def fit(problem: AdjustmentProblem) -> EstimatorOutput:
    options = problem.spec.options
    if options.has_learner:
        return aipw.fit(problem)
    if not problem.spec.is_discrete:
        return regression.fit(problem)
    has_model_options = options.outcome_model or options.exposure_model or options.clip
    if not has_model_options and problem.strata and (options.method or problem.strata.has_min_cell_counts):
        return stratify.fit(problem)
    return aipw.fit(problem)
