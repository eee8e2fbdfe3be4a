"""True effects of interventions in a model whose equations are known."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np

from dagwright.errors import DagwrightError, NotSupportedError, require_choice
from dagwright.result import Result, result_dataclass
from dagwright.simulation.equations.base import DiscreteEquation, ValueArray, VariableValues
from dagwright.simulation.equations.system import EquationSystem
from dagwright.simulation.exact.elimination import compute_joint_table
from dagwright.simulation.exact.moments import compute_linear_moments
from dagwright.simulation.query import TrueEffectQuery
from dagwright.simulation.sampling import draw_units, require_count
from dagwright.spelling import format_option
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

TARGETS = ("all", "treated", "untreated", "selected")
SCALES = ("difference", "ratio", "odds-ratio")
MIN_DRAWS, MAX_DRAWS = 100_000, 1_000_000
RELATIVE_TOLERANCE = 1e-3
"""By default, sampling stops once the Monte Carlo standard error is this fraction of the effect."""

EffectKind = Literal["total", "controlled direct", "natural direct"]


@result_dataclass
class TrueEffect(Result):
    """`means` are the mean outcomes under the two exposures of `contrast`, reference first."""

    exposure: str
    outcome: str
    contrast: tuple[Level, Level] | None
    """None for the average slope of a continuous exposure."""
    event: Level | None
    kind: EffectKind
    holding: Mapping[str, Level | None]
    target: str
    scale: str
    value: float
    means: tuple[float, float] | None
    draws: int
    """0 if the value is exact."""
    monte_carlo_error: float

    def __float__(self) -> float:
        return self.value


def compute_true_effect(
    system: EquationSystem, query: TrueEffectQuery, target: str, scale: str, draws: int | None, seed: int
) -> TrueEffect:
    """Exact for linear and discrete models; otherwise a Monte Carlo mean with common random numbers."""
    require_choice("target", target, TARGETS)
    require_choice("scale", scale, SCALES)
    max_draws = None if draws is None else require_count(draws, "draws", minimum=2)
    if query.contrast is None and scale != "difference":
        raise DagwrightError(f"A ratio needs two exposure values. Give {format_option('contrast')}, reference first.")
    condition = _get_target_condition(system, query, target)
    subsystem = system.restrict_to_ancestors([query.exposure, query.outcome, *query.holding, *condition])
    means, draw_count, error = _compute_means_by_path_rules(subsystem, query, condition), 0, 0.0
    means = _compute_means_by_elimination(subsystem, query, condition) if means is None else means
    if means is None:
        for draw_count, means, covariance in _simulate_means(subsystem, query, condition, max_draws or MAX_DRAWS, seed):
            value, gradient = _convert_to_scale(means, scale)
            error = float(np.sqrt(max(0, gradient @ covariance @ gradient) / draw_count))
            if not max_draws and draw_count >= MIN_DRAWS and error <= RELATIVE_TOLERANCE * abs(value):
                break
    assert means is not None
    value = _convert_to_scale(means, scale)[0]
    kind: EffectKind = "natural direct" if query.natural_mediators else "controlled direct"
    return TrueEffect(
        exposure=query.exposure,
        outcome=query.outcome,
        contrast=query.contrast,
        event=query.event,
        kind=kind if query.holding else "total",
        holding=query.holding,
        target=target,
        scale=scale,
        value=value,
        means=query.contrast and (float(means[0]), float(means.sum())),
        draws=draw_count,
        monte_carlo_error=error if error > 1e-13 * abs(value) else 0.0,
    )


def _get_target_condition(system: EquationSystem, query: TrueEffectQuery, target: str) -> Mapping[str, Level]:
    """The factual values that define the target population."""
    if target in ("all", "selected"):
        return system.selection_values if target == "selected" else {}
    if query.contrast is None:
        raise DagwrightError(f"{format_option('target', target)} needs an exposure with two levels, or a contrast.")
    return {query.exposure: query.contrast[target == "treated"]}


def _compute_means_by_path_rules(
    system: EquationSystem, query: TrueEffectQuery, condition: Mapping[str, Level]
) -> Array | None:
    """The mean under the reference exposure and the change from it, if the model is linear."""
    x, y, contrast = query.exposure, query.outcome, query.contrast
    if condition or query.event is not None or (contrast and (query.natural_mediators or system.is_text(x))):
        return None
    reference, level = map(float, contrast or (0, 1))
    held_values = {**dict.fromkeys(query.natural_mediators, 0), **query.controlled_mediators}
    try:
        moments = compute_linear_moments(system, [y], {x: reference, **held_values})
    except NotSupportedError:
        return None
    return np.array([moments.means[0], (level - reference) * moments.effects[x][0]])


def _compute_means_by_elimination(
    system: EquationSystem, query: TrueEffectQuery, condition: Mapping[str, Level]
) -> Array | None:
    """The reference mean and the change from it, if the model is discrete and the query is not cross-world."""
    x, y = query.exposure, query.outcome
    affected_names = system.find_descendants([x]) - {x} | system.find_descendants(query.holding)
    if query.contrast is None or query.natural_mediators or not affected_names.isdisjoint(condition):
        return None
    means = []
    for value in query.contrast:
        try:
            (levels,), pmf = compute_joint_table(system, [y], condition, {x: value, **query.controlled_mediators})
        except NotSupportedError:
            return None
        means.append(pmf @ _encode_levels(levels, query.event))
    return np.array([means[0], means[1] - means[0]])


def _simulate_means(
    system: EquationSystem, query: TrueEffectQuery, condition: Mapping[str, Level], draws: int, seed: int
) -> Iterator[tuple[int, Array, Array]]:
    """Yield the running draw count, and the mean and covariance of (reference outcome, change)."""
    # Averaging the outcome's probabilities, not its draws, removes most of the Monte Carlo error (Rao-Blackwell).
    # This is valid if the outcome's error is independent of its parents and of the target condition.
    x, y = query.exposure, query.outcome
    use_probabilities = y not in {*system.noise_model.loadings, *system.restrict_to_ancestors(condition).equations}
    n, centre, sums, products = 0, np.zeros(2), np.zeros(2), np.zeros((2, 2))
    for factual, noise in draw_units(system, draws, seed, condition):
        step = 1.0 if query.contrast else _choose_step_size(factual[x].data)
        unit_effects = _compute_unit_effects(system, query, factual, noise, step, use_probabilities)
        centre = centre if n else unit_effects.mean(axis=1)
        unit_effects -= centre[:, None]
        n, sums = n + unit_effects.shape[1], sums + unit_effects.sum(axis=1)
        products += unit_effects @ unit_effects.T
        if n >= min(draws, MIN_DRAWS):
            yield (n, centre + sums / n, (products - np.outer(sums, sums) / n) / (n - 1))


def _choose_step_size(exposures: Array) -> Array | float:
    """Return the central-difference step. The truncation error is quadratic in it.

    It is large enough that binary variables change for some units. Integer exposures stay integers, and positive ones
    stay positive, because the equations may be undefined otherwise.
    """
    if exposures.dtype.kind == "i":
        return 2.0
    sd = float(exposures.std()) or 1.0
    step: Array | float = 0.1 * (np.minimum(exposures, sd) if exposures.min() > 0 else sd)
    return step


def _compute_unit_effects(
    system: EquationSystem,
    query: TrueEffectQuery,
    factual: VariableValues,
    noise: Mapping[str, Array],
    step: Array | float,
    use_probabilities: bool,
) -> Array:
    x, y = query.exposure, query.outcome
    exposure = factual[x].data
    contrast = query.contrast or [ValueArray((exposure + k * step).astype(exposure.dtype)) for k in (-0.5, 0.5)]
    try:
        reference = system.apply_intervention(factual, noise, {x: contrast[0], **query.controlled_mediators})
        natural = reference
        if query.natural_mediators and not query.contrast:
            # The derivative is evaluated at the unit's factual exposure, so mediators are held at their values there.
            natural = system.apply_intervention(factual, noise, query.controlled_mediators)
        held_values = {name: natural[name] for name in query.holding}
        if natural is not reference:
            reference = system.apply_intervention(factual, noise, {x: contrast[0], **held_values})
        comparison = system.apply_intervention(factual, noise, {x: contrast[1], **held_values})
    except DagwrightError as error:
        raise DagwrightError(f"{error} This occurred under an intervention on {x}: try another contrast.") from error
    equation = system.equations[y]
    if use_probabilities and isinstance(equation, DiscreteEquation):
        level_values, size = _encode_levels(equation.levels, query.event), len(factual[y].data)
        y0, y1 = (equation.compute_probabilities(values, size) @ level_values for values in (reference, comparison))
    else:
        y0, y1 = (_encode_outcome(values[y], query.event) for values in (reference, comparison))
    return np.array([y0, (y1 - y0) / step])


def _encode_levels(levels: tuple[Level, ...], event: Level | None) -> Array:
    return _encode_outcome(ValueArray.from_levels(levels, np.arange(len(levels))), event)


def _encode_outcome(values: ValueArray, event: Level | None) -> Array:
    return (values.data if event is None else values.match_level(event)).astype(float)


def _convert_to_scale(means: Array, scale: str) -> tuple[float, Array]:
    """The effect, and its gradient in (reference mean, change)."""
    reference_mean, comparison_mean = float(means[0]), float(means.sum())
    if scale == "difference":
        return float(means[1]), np.array([0.0, 1.0])
    upper_bound = 1 if scale == "odds-ratio" else np.inf
    if not (0 < reference_mean < upper_bound and 0 < comparison_mean < upper_bound):
        raise DagwrightError(
            f"The outcome's means are {reference_mean:.4g} and {comparison_mean:.4g}, so the {scale} is undefined. "
            f"Use {format_option('scale', 'difference')}."
        )
    odds = [p / (1 - p) if upper_bound == 1 else p for p in (reference_mean, comparison_mean)]
    log_derivatives = [1 / (p * (1 - p)) if upper_bound == 1 else 1 / p for p in (reference_mean, comparison_mean)]
    ratio = odds[1] / odds[0]
    return ratio, ratio * np.array([log_derivatives[1] - log_derivatives[0], log_derivatives[1]])
