"""Unit-level counterfactuals by abduction, action and prediction (Pearl 2009, 7.1).

The observed values restrict each error to a point or an interval. Undetermined errors are sampled in topological order,
with importance weights (the Geweke-Hajivassiliou-Keane simulator).
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from dagwright.errors import DagwrightError, NotSupportedError, format_list
from dagwright.result import Result, result_dataclass
from dagwright.simulation.equations.base import ValueArray, VariableValues, format_assignments
from dagwright.simulation.equations.function import FunctionEquation
from dagwright.simulation.equations.noise import Loadings, compute_loadings, transform_noise
from dagwright.simulation.equations.system import EquationSystem, annotate_equation_errors
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

MIN_EFFECTIVE_DRAWS = 200
MAX_LISTED_LEVELS = 30
POINT_TOLERANCE = 1e-7


@result_dataclass
class Counterfactual(Result):
    outcome: str
    observed: Mapping[str, Level]
    do: Mapping[str, Level]
    value: Level | None
    """The counterfactual outcome, or None if the observed values do not determine it."""
    mean: float | None
    sd: float | None
    probabilities: Mapping[Level, float] | None
    monte_carlo_error: float
    """The Monte Carlo standard error of `mean`, or the largest among `probabilities`."""
    thresholds: tuple[str, ...]
    """Discrete variables for which the result assumes rank preservation in a single error."""

    @property
    def determined(self) -> bool:
        return self.value is not None


def compute_counterfactual(
    system: EquationSystem, observed: Mapping[str, Level], do: Mapping[str, Level], outcome: str, seed: int
) -> Counterfactual:
    if not observed or not do:
        raise DagwrightError("A counterfactual needs the unit's values in observed, and an intervention in do.")
    system.require_valid_intervention(do)
    evidence = {**system.selection_values, **observed}
    subsystem = system.restrict_to_ancestors([outcome, *evidence, *do])
    affected_names = subsystem.find_descendants(name for name in do if evidence.get(name) != do[name])
    affected_names = (affected_names - set(do)) & set(subsystem.restrict_to_ancestors([outcome], cut=do).equations)
    values_by_name, noise, weights = _abduct_noise(subsystem, evidence, affected_names, subsystem.block_size, seed)
    unit_indices = np.flatnonzero(weights)
    values_by_name = {name: values.take_units(unit_indices) for name, values in values_by_name.items()}
    noise = {name: errors[unit_indices] for name, errors in noise.items()}
    values_by_name |= {name: ValueArray.from_constant(value, len(unit_indices)) for name, value in do.items()}
    outcome_values = subsystem.recompute_variables(values_by_name, affected_names, noise, len(unit_indices))[outcome]
    thresholds = [n for n, e in subsystem.equations.items() if n in affected_names and e.levels and e.noise_kind]
    return _summarize_draws(outcome_values, weights[unit_indices], outcome, observed, do, tuple(thresholds))


def _abduct_noise(
    system: EquationSystem, evidence: Mapping[str, Level], affected_names: set[str], size: int, seed: int
) -> tuple[dict[str, ValueArray], dict[str, Array], Array]:
    """Sample units consistent with `evidence`. Return their values, errors and importance weights."""
    uniforms = system.draw_independent_uniforms(seed, size)
    loadings, innovations = _compute_causal_loadings(system), dict[str, Array]()
    values, noise, log_weight = dict[str, ValueArray](), dict[str, Array](), np.zeros(size)
    unobserved_names: set[str] = set()
    for name, equation in system.equations.items():
        weights = loadings.get(name, {name: 1.0})
        mean = sum(loading * innovations[source] for source, loading in weights.items() if source != name)
        low, high = np.full(size, -np.inf), np.full(size, np.inf)
        unobserved = unobserved_names.intersection(equation.inputs)
        # A function may not be invertible in its error, so it is inverted only if the result depends on it.
        must_invert = name in affected_names or name in loadings or unobserved
        if name in evidence and (must_invert or not (isinstance(equation, FunctionEquation) and equation.noise_kind)):
            low, high, log_jacobian = _compute_noise_bounds(system, name, values, evidence[name], unobserved, size)
            log_weight -= log_jacobian
        innovations[name], log_probability = _sample_truncated_normal(
            (low - mean) / weights[name], (high - mean) / weights[name], uniforms[name]
        )
        log_weight += log_probability
        if not np.isfinite(log_weight).any():
            hint = f" Give the value of {format_list(sorted(unobserved))} too." if unobserved else ""
            raise NotSupportedError(
                f"No simulated unit has {format_assignments({name: evidence[name]})} with the other observed "
                f"values.{hint or ' These values are impossible under the model.'}"
            )
        noise[name] = transform_noise(mean + weights[name] * innovations[name], equation.noise_kind)
        if name in evidence:
            values[name] = ValueArray.from_constant(evidence[name], size)
        else:
            values[name] = system.evaluate_equation(name, values, noise[name], size)
            unobserved_names.add(name)
    return values, noise, np.exp(log_weight - log_weight.max())


def _compute_causal_loadings(system: EquationSystem) -> Loadings:
    causal_index = {name: index for index, name in enumerate(system.equations)}
    correlations = {p: r for p, r in system.noise_model.correlations.items() if causal_index.keys() >= set(p)}
    return compute_loadings(correlations, causal_index.get)


def _compute_noise_bounds(
    system: EquationSystem, name: str, values: VariableValues, value: Level, unobserved: set[str], size: int
) -> tuple[Array, Array, Array | float]:
    """Return the bounds on the errors that produce `value`, and the log Jacobian of the change of variables."""
    equation, unit_count = system.equations[name], size if unobserved else 1
    inputs = {parent: values[parent].take_units(slice(unit_count)) for parent in equation.inputs}
    try:
        with annotate_equation_errors(name), np.errstate(all="ignore"):
            low, high = equation.compute_noise_bounds(inputs, value, unit_count)
            log_jacobian: Array | float = 0.0
            if isinstance(equation, FunctionEquation) and equation.noise_kind:
                is_point = high - low < POINT_TOLERANCE
                log_jacobian = np.where(is_point, np.log(equation.compute_noise_derivative(inputs, low)), 0)
                log_jacobian = np.where(np.isfinite(log_jacobian), log_jacobian, 0)
    except DagwrightError as error:
        raise NotSupportedError(str(error)) from error
    return np.broadcast_to(low, size), np.broadcast_to(high, size), log_jacobian


def _sample_truncated_normal(low: Array, high: Array, uniform: Array) -> tuple[Array, Array]:
    """Sample truncated standard normals. Also return each interval's log probability (a point's log density)."""
    with np.errstate(all="ignore"):
        # The lower tail keeps its precision, so intervals above 0 are mirrored.
        sign = np.where(low > 0, -1, 1)
        log_cdf_low, log_cdf_high = (log_ndtr(f(sign * low, sign * high)) for f in (np.minimum, np.maximum))
        interval_fraction = -np.expm1(log_cdf_low - log_cdf_high)
        samples = sign * ndtri_exp(log_cdf_high + np.log1p(-interval_fraction * uniform))
        is_point = np.isfinite(low) & (high - low < POINT_TOLERANCE)
        samples = np.where(is_point, low, samples)
        log_probability = np.where(is_point, -(low**2) / 2, log_cdf_high + np.log(interval_fraction))
    is_valid = np.isfinite(samples) & np.isfinite(log_probability)
    return np.where(is_valid, samples, 0), np.where(is_valid, log_probability, -np.inf)


def _summarize_draws(
    draws: ValueArray,
    weights: Array,
    outcome: str,
    observed: Mapping[str, Level],
    do: Mapping[str, Level],
    thresholds: tuple[str, ...],
) -> Counterfactual:
    weights = weights / weights.sum()
    data = draws.data
    is_determined = bool(np.ptp(data) <= 1e-9 * np.abs(data).max() + 1e-12)
    if (len(weights) if is_determined else 1 / (weights @ weights)) < MIN_EFFECTIVE_DRAWS:
        raise NotSupportedError(
            "The effective sample size is too small: the observed values are too rare, or are compatible with too "
            "few values of the unobserved variables. Give the values of more of the outcome's causes."
        )
    unique_values, first_indices = np.unique(data, return_index=True)
    list_levels = not is_determined and len(unique_values) <= MAX_LISTED_LEVELS
    indicators = [data == value for value in unique_values] if list_levels else []
    probabilities = {draws.get_level(i): float(weights @ s) for i, s in zip(first_indices, indicators, strict=False)}
    mean = None if draws.labels else float(weights @ data)
    standard_errors = [np.linalg.norm(weights * (s - weights @ s)) for s in (indicators if mean is None else [data])]
    return Counterfactual(
        outcome=outcome,
        observed=observed,
        do=do,
        value=draws.get_level(0) if is_determined else None,
        mean=mean,
        sd=None if mean is None else 0.0 if is_determined else float(np.sqrt(weights @ (data - mean) ** 2)),
        probabilities=probabilities or None,
        monte_carlo_error=0.0 if is_determined else float(max(standard_errors, default=0)),
        thresholds=thresholds,
    )
