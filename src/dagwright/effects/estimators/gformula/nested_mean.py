"""The nested counterfactual mean E[Y(a, M(a'))], from which natural effects and the front-door formula follow."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dagwright.effects.estimators.gformula.interpolation import InterpolationNodes
from dagwright.effects.estimators.gformula.iterated_expectation import IteratedExpectationStep
from dagwright.effects.estimators.gformula.regressions import build_step_spec, fit_outcome_regression
from dagwright.effects.nuisance.protocol import GLMModel
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import format_list
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.dual_array import DualArray
from dagwright.models.fitting.fitted_model import FittedGLM, FittedModel
from dagwright.tables.dataset import Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class NestedCounterfactualMean(ABC):
    outcome_fit: FittedGLM
    fits: tuple[FittedModel, ...]
    models: dict[str, str]
    notes: tuple[str, ...]

    @abstractmethod
    def predict_mean(
        self, context: BlockContext, mediator_exposure: Intervention, outcome_exposure: Intervention
    ) -> DualArray:
        """Return each row's expected outcome, with the mediators distributed as under `mediator_exposure`.

        `outcome_exposure` is the exposure along all other paths; if empty, the observed exposure is used.
        """

    @abstractmethod
    def predict_slope(self, context: BlockContext, exposure: str, mediator_exposure: Intervention) -> DualArray:
        """Return the derivative of `predict_mean` in the mediators' `exposure`, at its observed value."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _RegressionNestedMean(NestedCounterfactualMean):
    outcome_exposures: Sequence[Intervention]
    expectation_fits: Sequence[FittedGLM]
    """For each of `outcome_exposures`, the regression of its predictions on exposure and covariates."""
    interpolation_nodes: InterpolationNodes | None

    def predict_mean(
        self, context: BlockContext, mediator_exposure: Intervention, outcome_exposure: Intervention
    ) -> DualArray:
        if outcome_exposure:
            expectation_fit = self.expectation_fits[self.outcome_exposures.index(outcome_exposure)]
            return expectation_fit.predict_mean(context, mediator_exposure)

        def compute_remainder() -> DualArray:
            return self.outcome_fit.predict_mean(context) - self._interpolate(context, lambda f: f.response(context))

        # Only the mediated change is interpolated, so the remainder is exact.
        interpolated = self._interpolate(context, lambda fit: fit.predict_mean(context, mediator_exposure))
        return interpolated + context.get_or_compute((self, "remainder"), compute_remainder)

    def predict_slope(self, context: BlockContext, exposure: str, mediator_exposure: Intervention) -> DualArray:
        return self._interpolate(context, lambda fit: fit.predict_slope(context, exposure, mediator_exposure))

    def _interpolate(self, context: BlockContext, predict: Callable[[FittedGLM], Any]) -> DualArray:
        assert self.interpolation_nodes is not None
        pairs = zip(self.expectation_fits, self.interpolation_nodes.compute_weights(context), strict=True)
        return sum((predict(fit) * weight for fit, weight in pairs), DualArray(np.zeros(context.block.size)))


def fit_outcome_given_mediators(
    rows: Dataset, spec: EstimationSpec, mediators: Sequence[str], outcome_exposures: Sequence[Intervention]
) -> GLMModel:
    """Regress the outcome on the exposures, covariates and `mediators`."""
    step_spec = build_step_spec(spec, spec.estimand.intervened_columns, [*spec.controls, *mediators], outcome_exposures)
    return fit_outcome_regression(rows, step_spec, mediators)


def fit_regression_nested_mean(
    rows: Dataset,
    spec: EstimationSpec,
    mediators: Sequence[str],
    outcome_exposures: Sequence[Intervention] | None,
    weightings: Sequence[BalancingWeights],
) -> NestedCounterfactualMean:
    """Average over `mediators` by regressing predictions, which assumes nothing about their distribution.

    If `outcome_exposures` is None, fit at interpolation nodes so that the observed exposure can be used.
    """
    nodes = None
    if outcome_exposures is None:
        nodes = InterpolationNodes.from_rows(rows, spec)
        outcome_exposures = nodes.interventions
    outcome = fit_outcome_given_mediators(rows, spec, mediators, outcome_exposures)
    predictions = [partial(outcome.fit.predict_mean, intervention=intervention) for intervention in outcome_exposures]
    step = IteratedExpectationStep.from_predictions(rows, spec, predictions, outcome.fit.family, weightings)
    expectation_fits = [step.regress_predictions(rows, prediction) for prediction in predictions]
    step_label = f"the predictions, averaged over {format_list(mediators)}"
    return _RegressionNestedMean(
        outcome_fit=outcome.fit,
        fits=(*step.upstream_fits, outcome.fit, *expectation_fits),
        models={spec.outcome.name: outcome.description, step_label: step.description},
        notes=outcome.notes,
        outcome_exposures=outcome_exposures,
        expectation_fits=expectation_fits,
        interpolation_nodes=nodes,
    )
