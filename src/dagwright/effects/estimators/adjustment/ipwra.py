"""G-computation from an outcome model that is fitted with inverse probability weights (Wooldridge 2007)."""

import operator
from dataclasses import replace
from functools import partial, reduce

from dagwright.effects.estimators.adjustment.problem import AdjustmentProblem
from dagwright.effects.estimators.g_computation import build_g_computation
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.estimators.propensity import add_diagnostics
from dagwright.effects.nuisance.models import fit_outcome_model
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import DualArray
from dagwright.models.fitting.fitted_model import RowFunction


def fit(problem: AdjustmentProblem) -> EstimatorOutput:
    spec = problem.spec
    weighting, diagnostics = problem.fit_weights(is_augmented=True)
    outcome = fit_outcome_model(problem.rows, spec, partial(_compute_row_weights, weighting, problem.censoring.weight))
    equations = replace(
        build_g_computation(spec, outcome, weighting, "ipwra"),
        fits=(*weighting.model.fits, outcome.fit),
        models={spec.outcome.name: outcome.description} | weighting.describe_model(),
    )
    return add_diagnostics(problem.solve_equations(equations, outcome, weighting), diagnostics)


def _compute_row_weights(
    weighting: BalancingWeights, censoring_weight: RowFunction | None, context: BlockContext
) -> DualArray:
    weights: DualArray = reduce(operator.add, weighting.get_arm_weights(context))
    return weights if censoring_weight is None else weights * censoring_weight(context)
