"""Exact means, covariances and regressions of linear models (Wright's path rules)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dagwright.errors import DagwrightError, NotSupportedError, format_list
from dagwright.formula.tree import Formula, Variable
from dagwright.result import Result, result_dataclass
from dagwright.simulation.equations.base import ConstantEquation, DiscreteEquation, Equation
from dagwright.simulation.equations.linear import Linear
from dagwright.simulation.equations.system import EquationSystem
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

MAX_COVARIANCE_VARIABLES = 2_000


@result_dataclass
class Covariance(Result):
    variables: tuple[str, ...]
    means: tuple[float, ...]
    matrix: tuple[tuple[float, ...], ...]

    def __getitem__(self, pair: tuple[str, str]) -> float:
        if missing_names := [name for name in pair if name not in self.variables]:
            raise DagwrightError(f"This covariance matrix does not include {format_list(missing_names)}.")
        return self.matrix[self.variables.index(pair[0])][self.variables.index(pair[1])]


@result_dataclass
class TrueCoefficient(Result):
    """A coefficient's probability limit, with the total and direct effects for comparison."""

    coefficient: float
    total_effect: float
    direct_effect: float
    """The effect with the regression's other variables held fixed."""

    @property
    def bias(self) -> float:
        """The coefficient minus the total effect."""
        return _subtract_with_tolerance(self.coefficient, self.total_effect)

    @property
    def direct_bias(self) -> float:
        return _subtract_with_tolerance(self.coefficient, self.direct_effect)


@result_dataclass
class TrueRegression(Result):
    outcome: str
    terms: Mapping[str, TrueCoefficient]


@dataclass(frozen=True)
class Moments:
    means: Array
    covariance: Array
    effects: Mapping[str, Array]
    """For each variable, the total effect of a unit increase on each queried variable."""


def compute_linear_moments(
    system: EquationSystem, names: Sequence[str], interventions: Mapping[str, Level] | None = None
) -> Moments:
    """Trace paths backwards from k variables: O(k (nodes + edges) + k² nodes) time."""
    if len(names) > MAX_COVARIANCE_VARIABLES:
        raise DagwrightError(f"Name {MAX_COVARIANCE_VARIABLES:,} variables at most.")
    interventions = interventions or {}
    effects = dict(zip(names, np.eye(len(names)), strict=True))
    means, loadings = np.zeros(len(names)), {}
    for name in reversed(list(system.equations)):
        if name in effects:
            equation = ConstantEquation(interventions[name]) if name in interventions else system.equations[name]
            slopes, intercept, sd = _get_linear_parameters(name, equation, name in system.noise_model.loadings)
            means += intercept * effects[name]
            loadings[name] = sd * effects[name]
            for parent, slope in slopes:
                effects[parent] = effects.get(parent, 0) + slope * effects[name]
    loading_matrix = np.array(list(loadings.values()))
    covariance = loading_matrix.T @ loading_matrix
    for (first_name, second_name), correlation in system.noise_model.correlations.items():
        if first_name in loadings and second_name in loadings:
            cross_covariance = correlation * np.outer(loadings[first_name], loadings[second_name])
            covariance += cross_covariance + cross_covariance.T
    return Moments(means, covariance, {n: np.zeros(len(names)) for n in interventions} | effects)


def compute_implied_covariance(system: EquationSystem, names: tuple[str, ...]) -> Covariance:
    moments = _compute_sample_moments(system, names)
    return Covariance(
        variables=names, means=tuple(moments.means.tolist()), matrix=tuple(map(tuple, moments.covariance.tolist()))
    )


def compute_true_regression(system: EquationSystem, formula: Formula) -> TrueRegression:
    outcome, *regressors = _get_regression_variables(system, formula)
    moments = _compute_sample_moments(system, (outcome, *regressors))
    second_moments = moments.covariance + (not formula.intercept) * np.outer(moments.means, moments.means)
    scale = np.sqrt(np.diag(second_moments)[1:])
    if not scale.all() or np.linalg.cond(second_moments[1:, 1:] / np.outer(scale, scale)) > 1e12:
        raise DagwrightError(
            f"In this model, one of {format_list(regressors)} is constant or collinear with the others, "
            "so the coefficients are not unique. Remove it."
        )
    coefficients = np.linalg.solve(second_moments[1:, 1:], second_moments[1:, 0])
    direct_effects = compute_linear_moments(system, [outcome], dict.fromkeys(regressors, 0)).effects
    terms = {}
    for name, coefficient in zip(regressors, coefficients, strict=True):
        total, direct = float(moments.effects[name][0]), float(direct_effects[name][0])
        terms[name] = TrueCoefficient(coefficient=float(coefficient), total_effect=total, direct_effect=direct)
    return TrueRegression(outcome=outcome, terms=terms)


def _compute_sample_moments(system: EquationSystem, names: Sequence[str]) -> Moments:
    if system.selection_values:
        raise NotSupportedError(
            f"Selection on {format_list(system.selection_values)} makes the sample's moments nonlinear. Use "
            "model.population() for those before selection, or use a large sample."
        )
    return compute_linear_moments(system, names)


def _get_regression_variables(system: EquationSystem, formula: Formula) -> tuple[str, ...]:
    factors = [formula.response, *(factor for term in formula.terms for factor in term)]
    has_options = formula.fixed_effects or formula.weights or formula.counts or formula.family not in (None, "linear")
    has_transforms = any(f.categorical or f.spline_df or not isinstance(f.expression, Variable) for f in factors)
    if has_options or has_transforms or any(len(term) > 1 for term in formula.terms):
        raise NotSupportedError(
            "Exact coefficients need a linear regression on untransformed variables, such as y ~ x + z. "
            "For any other, fit it to a large sample."
        )
    outcome = system.resolve_variable(formula.response.variables[0])
    regressors = system.resolve_variables(formula.variables)
    if not regressors or outcome in regressors:
        raise DagwrightError(f"The regression needs variables other than {outcome} on its right-hand side.")
    return outcome, *regressors


def _get_linear_parameters(
    name: str, equation: Equation, is_correlated: bool
) -> tuple[list[tuple[str, float]], float, float]:
    """Slopes, intercept and the error's standard deviation."""
    if isinstance(equation, Linear) and all(len(term.names) == 1 and not term.levels for term in equation.terms):
        slopes = [(term.names[0], term.coefficients[0]) for term in equation.terms]
        return slopes, equation.intercept, equation.sd
    if isinstance(equation, ConstantEquation) and not isinstance(equation.value, str):
        return [], equation.value, 0
    is_independent = not (equation.inputs or is_correlated)
    if isinstance(equation, DiscreteEquation) and is_independent and not isinstance(equation.levels[0], str):
        levels, probabilities = np.array(equation.levels), equation.compute_probabilities({}, 1)[0]
        mean = float(probabilities @ levels)
        return [], mean, float(np.sqrt(probabilities @ (levels - mean) ** 2))
    raise NotSupportedError(
        f"Exact moments need Linear equations with numeric main effects, but {name} is {equation}. Use a large sample."
    )


def _subtract_with_tolerance(minuend: float, subtrahend: float) -> float:
    """Subtract, returning 0 if the difference is within rounding error."""
    return 0.0 if np.isclose(minuend, subtrahend, rtol=1e-11, atol=1e-13) else minuend - subtrahend
