"""Nonparametric standardisation: the adjustment formula, evaluated in each covariate stratum."""

from dagwright.effects.diagnostics.overlap import diagnose_overlap
from dagwright.effects.estimators.adjustment.problem import AdjustmentProblem
from dagwright.effects.estimators.g_computation import build_g_computation
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.estimators.propensity import add_diagnostics
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.errors import DataError, format_list
from dagwright.spelling import format_option


def fit(problem: AdjustmentProblem) -> EstimatorOutput:
    rows, spec, strata = problem.rows, problem.spec, problem.strata
    if strata is None:
        names = format_list(name for name in spec.controls if spec.columns[name].kind == "number")
        cause = f"{names} is continuous" if names else "they have too many combinations"
        raise DataError(
            f"{format_option('method', 'stratify')} needs discrete covariates, and {cause}. Omit that option."
        )
    strata.require_positivity()
    weighting = BalancingWeights(problem.coding, strata.fit_class_proportions(rows))
    diagnostics = diagnose_overlap(rows, weighting, strata.cell_counts)
    if diagnostics.is_determined and spec.estimand.target == "overlap":
        diagnostics.require_overlap()
    outcome = strata.fit_outcome_means(rows, problem.censoring.weight)
    equations = build_g_computation(spec, outcome, weighting, "stratify")
    return add_diagnostics(problem.solve_equations(equations, outcome, weighting), diagnostics)
