"""The nested counterfactual mean under user-specified mediator models (Imai, Keele and Tingley 2010).

Nothing is simulated: the levels of a discrete mediator are summed over, and a continuous one is
its fitted mean plus the observed residual.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from operator import add, itemgetter

import numpy as np

from dagwright.effects.estimators.gformula.interpolation import InterpolationNodes
from dagwright.effects.estimators.gformula.nested_mean import (
    NestedCounterfactualMean,
    fit_outcome_given_mediators,
    fit_regression_nested_mean,
)
from dagwright.effects.estimators.gformula.regressions import build_step_spec, filter_discrete_columns
from dagwright.effects.nuisance.models import fit_conditional_mean, fit_probability_model
from dagwright.effects.nuisance.treatment_coding import BalancingWeights, TreatmentCoding
from dagwright.effects.specification.arms import MAX_ARM_COUNT
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, NotSupportedError, format_list
from dagwright.formula.tree import Formula
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.dual_array import DualArray, RowValues
from dagwright.models.design.expressions import is_discontinuous_in
from dagwright.models.families.glm import LINEAR
from dagwright.models.fitting.fitted_model import FittedModel
from dagwright.models.fitting.separation import describe_separation
from dagwright.models.selection.default_design import ModelRequest
from dagwright.spelling import format_option
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Dataset

_RELATIVE_STEP_SIZE = 1e-5
"""The central-difference step as a fraction of the exposure's range; accurate to about nine digits."""


def fit_nested_mean(
    rows: Dataset,
    spec: EstimationSpec,
    mediators: Sequence[str],
    outcome_exposures: Sequence[Intervention] | None,
    weightings: Sequence[BalancingWeights],
) -> NestedCounterfactualMean:
    """Use the user's mediator models if there are any; otherwise call `fit_regression_nested_mean`."""
    formulas = spec.options.mediator_model
    if not formulas:
        return fit_regression_nested_mean(rows, spec, mediators, outcome_exposures, weightings)
    _validate_mediators(spec, mediators)
    if outcome_exposures is None:
        outcome_exposures = InterpolationNodes.from_rows(rows, spec).interventions if spec.is_discrete else ()
    outcome = fit_outcome_given_mediators(rows, spec, mediators, outcome_exposures)
    mediator_models = [_fit_mediator_model(rows, spec, formula) for formula in _sort_mediator_formulas(formulas)]
    mediator_notes = [note for model in mediator_models for note in model.notes]
    return _ParametricNestedMean(
        outcome_fit=outcome.fit,
        fits=(outcome.fit, *(fit for model in mediator_models for fit in model.fits)),
        models={spec.outcome.name: outcome.description} | {model.name: model.description for model in mediator_models},
        notes=(*outcome.notes, *mediator_notes, *_describe_independent_mediators(spec)),
        mediator_models=mediator_models,
        exposure=spec.columns[spec.estimand.exposures[0]],
    )


@dataclass(frozen=True)
class _MediatorModel:
    name: str
    distribution: Callable[[BlockContext, Intervention], list[tuple[RowValues, RowValues]]]
    """Each value that the mediator can take under an intervention, with its probability."""
    fits: tuple[FittedModel, ...]
    description: str
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class _ParametricNestedMean(NestedCounterfactualMean):
    mediator_models: Sequence[_MediatorModel]
    exposure: Column

    def predict_mean(
        self, context: BlockContext, mediator_exposure: Intervention, outcome_exposure: Intervention
    ) -> DualArray:
        support = self._enumerate_mediator_values(context, mediator_exposure, len(self.mediator_models))
        terms = (self.outcome_fit.predict_mean(context, {**values, **outcome_exposure}) * p for values, p in support)
        total: DualArray = reduce(add, terms)
        return total

    def predict_slope(self, context: BlockContext, exposure: str, mediator_exposure: Intervention) -> DualArray:
        observed, column = context[exposure], self.exposure
        step = np.full(len(observed), _RELATIVE_STEP_SIZE * (column.high - column.low))
        if column.low > 0:  # so that a logarithm stays defined
            step = np.minimum(step, observed * 1e-4)
        upper_mean, lower_mean = (
            self.predict_mean(context, {**mediator_exposure, exposure: observed + s}, {}) for s in (step, -step)
        )
        slope: DualArray = (upper_mean - lower_mean) / (2 * step)
        return slope

    def _enumerate_mediator_values(
        self, context: BlockContext, intervention: Intervention, mediator_count: int
    ) -> Iterator[tuple[Intervention, RowValues]]:
        """Yield each combination of values of the first `mediator_count` mediators, with its probability."""
        if not mediator_count:
            yield {}, 1.0
            return
        model = self.mediator_models[mediator_count - 1]
        for earlier_values, probability in self._enumerate_mediator_values(context, intervention, mediator_count - 1):
            for value, conditional_probability in model.distribution(context, {**intervention, **earlier_values}):
                yield {**earlier_values, model.name: value}, probability * conditional_probability


def _fit_mediator_model(rows: Dataset, spec: EstimationSpec, formula: Formula) -> _MediatorModel:
    name = formula.response.variables[0]
    if spec.columns[name].kind == "number":
        return _fit_continuous_mediator_model(rows, name, formula)
    coding = TreatmentCoding.from_rows(rows, build_step_spec(spec, [name], (), ()))
    model = fit_probability_model(rows, coding.get_class_indices, len(coding.class_counts), name, (), formula=formula)
    notes = model.notes
    if separating := model.separating_variables:
        notes += (f"{describe_separation(separating, name)} in part of the data (separation).",)

    def compute_distribution(context: BlockContext, intervention: Intervention) -> list[tuple[RowValues, RowValues]]:
        probabilities = model.predict_probabilities(context, intervention)
        return list(zip(coding.observed_cells.tolist(), probabilities, strict=True))

    return _MediatorModel(name, compute_distribution, model.fits, model.description, notes)


def _fit_continuous_mediator_model(rows: Dataset, name: str, formula: Formula) -> _MediatorModel:
    if formula.family not in (None, LINEAR.name):
        raise NotSupportedError(
            f"{name} is continuous, so its model must be linear, not {formula.family}. Omit "
            f"{format_option('mediator_model')} to assume nothing about its distribution."
        )
    model = fit_conditional_mean(
        rows, ModelRequest(response=itemgetter(name), family=LINEAR, controls=()), name, formula=formula
    )
    fit = model.fit

    def compute_distribution(context: BlockContext, intervention: Intervention) -> list[tuple[RowValues, RowValues]]:
        return [(fit.predict_mean(context, intervention) - fit.predict_mean(context) + context[name], 1.0)]

    return _MediatorModel(name, compute_distribution, (fit,), model.description, model.notes)


def _sort_mediator_formulas(formulas: Sequence[Formula]) -> list[Formula]:
    by_name = {formula.response.variables[0]: formula for formula in formulas}
    dependencies = {name: sorted(by_name.keys() & by_name[name].variables) for name in sorted(by_name)}
    try:
        return [by_name[name] for name in TopologicalSorter(dependencies).static_order()]
    except CycleError as error:
        raise DagwrightError(
            f"The models of {format_list(sorted(set(error.args[1])))} contain each other. Put only the "
            "earlier mediator in the model of the later one."
        ) from None


def _describe_independent_mediators(spec: EstimationSpec) -> Iterator[str]:
    """Note the pairs assumed independent. Two continuous mediators keep their residuals' dependence."""
    predictors = {f.response.variables[0]: f.variables for f in spec.options.mediator_model}
    for first, second in combinations(sorted(predictors), 2):
        are_dependent = first in predictors[second] or second in predictors[first]
        if filter_discrete_columns(spec, [first, second]) and not are_dependent:
            yield (
                f"Neither of the models of {first} and {second} contains the other, so they are assumed "
                "independent, given the exposure and covariates."
            )


def _validate_mediators(spec: EstimationSpec, mediators: Sequence[str]) -> None:
    combination_count = math.prod(len(spec.columns[name].levels) or 1 for name in mediators)
    if combination_count > MAX_ARM_COUNT:
        raise NotSupportedError(
            f"{format_list(mediators)} have {combination_count:,} combinations of levels; "
            f"{format_option('mediator_model')} takes at most {MAX_ARM_COUNT}. Omit it."
        )
    factors = (f for model in spec.options.mediator_model for term in model.terms for f in term)
    for factor in () if spec.estimand.contrast_pairs else factors:
        if is_discontinuous_in(factor.expression, spec.estimand.exposures[0]):
            raise DagwrightError(
                f"{factor.label} is discontinuous, so a slope would miss part of the effect. Compare two "
                f"values instead: give a reference and a level with {format_option('contrast')}."
            )
