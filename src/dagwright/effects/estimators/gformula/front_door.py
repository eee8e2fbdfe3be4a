"""The front-door formula (Pearl 1995), with covariates as in Fulcher et al. (2020).

The mediators respond to the intervention. The outcome model uses the observed exposure, which blocks
the back-door paths through the unmeasured confounders.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dagwright.effects.estimators.contrasts import EstimatingEquations, compute_contrasts
from dagwright.effects.estimators.g_computation import build_weighted_average
from dagwright.effects.estimators.gformula.interpolation import InterpolationNodes
from dagwright.effects.estimators.gformula.mediator_models import fit_nested_mean
from dagwright.effects.estimators.gformula.positivity import PositivityCondition, require_positivity
from dagwright.effects.estimators.gformula.regressions import build_step_spec, filter_discrete_columns
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.stacked_equations import WeightedAverage
from dagwright.tables.dataset import Dataset


def run_front_door(rows: Dataset, spec: EstimationSpec, mediators: Sequence[str]) -> EstimatorOutput:
    estimand = spec.estimand
    positivity = require_positivity(rows, spec, _generate_positivity_conditions(rows, spec, mediators))
    nested_mean = fit_nested_mean(rows, spec, mediators, None, positivity.weightings)

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        for intervention in estimand.interventions:
            if estimand.contrast_pairs:
                mean = nested_mean.predict_mean(context, intervention, {})
                yield build_weighted_average(mean, estimand.get_target_indicators(context))
            else:
                yield WeightedAverage(nested_mean.predict_slope(context, estimand.exposures[0], intervention))

    equations = EstimatingEquations(
        method="front-door",
        averages=generate_averages,
        fits=nested_mean.fits,
        models=nested_mean.models,
        notes=(*nested_mean.notes, *positivity.notes),
    )
    return replace(compute_contrasts(rows, spec, equations), overlap=positivity.overlap)


def _generate_positivity_conditions(
    rows: Dataset, spec: EstimationSpec, mediators: Sequence[str]
) -> Iterator[PositivityCondition]:
    """Require every exposure level at every value of the covariates, and then of the mediators too."""
    if names := filter_discrete_columns(spec, spec.estimand.intervened_columns):
        yield PositivityCondition(spec.estimand.interventions, spec.controls, subpopulation={})
        observed_levels = InterpolationNodes.from_rows(rows, build_step_spec(spec, names, (), ())).interventions
        yield PositivityCondition(observed_levels, spec.controls, subpopulation={}, mediators=mediators)
