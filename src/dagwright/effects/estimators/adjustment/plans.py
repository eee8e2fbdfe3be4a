"""Build the plans of any estimator that works from an adjustment set."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from dagwright.effects.estimators.adjustment.identification import generate_adjustment_candidates
from dagwright.effects.estimators.adjustment.problem import AdjustmentProblem
from dagwright.effects.estimators.plan import EstimationPlan, EstimatorOutput
from dagwright.effects.nuisance.censoring import CensoringNode
from dagwright.effects.nuisance.cross_fitting import prepare_cross_fitting
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import DagwrightError
from dagwright.formula.tree import Formula, Variable
from dagwright.spelling import format_option


def generate_adjustment_plans(
    query: EffectQuery, censoring_node: CensoringNode | None, fit: Callable[[AdjustmentProblem], EstimatorOutput]
) -> Iterator[EstimationPlan]:
    """Yield the plan with the preferred adjustment set, then a fallback for limited overlap."""
    validate_adjustment_options(query)
    for identification, columns in generate_adjustment_candidates(query):
        predictors, notes = None, identification.notes
        if censoring_node:
            predictors, note = censoring_node.find_missingness_predictors(query, identification.controls)
            notes = (note, *notes)
        rows, spec = query.load_data(columns, missingness_predictors=predictors)
        yield EstimationPlan(
            query=query,
            identification=replace(identification, notes=notes),
            rows=prepare_cross_fitting(rows) if query.options.has_learner else rows,
            spec=spec,
            estimator=lambda rows, spec: fit(AdjustmentProblem.from_spec(rows, spec)),
        )


def validate_adjustment_options(query: EffectQuery) -> None:
    options, model = query.options, query.options.exposure_model
    options.reject_options("mediator_model", reason="is not used when an adjustment set identifies the effect")
    if options.has_learner and options.method not in (None, "aipw"):
        raise DagwrightError(
            f"A learner has a valid confidence interval only with {format_option('method', 'aipw')}. "
            f"Omit the {format_option('method')} option."
        )
    intervened_variables = [Variable(name) for name in (*query.exposures, *query.holding)]
    if isinstance(model, Formula) and [model.response.expression] != intervened_variables:
        raise DagwrightError(
            f"{format_option('exposure_model')} takes a single exposure, with {query.exposures[0]} as its response."
        )
