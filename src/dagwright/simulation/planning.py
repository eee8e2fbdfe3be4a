"""Study planning: the performance of adjustment sets on samples from a model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram, Names
from dagwright.effects.estimate import estimate
from dagwright.errors import DagwrightError, DataError, DiagramError, NoOverlapError, format_list, require_choice
from dagwright.reasoning.adjustment.check import check_controls
from dagwright.reasoning.adjustment.default_set import choose_controls
from dagwright.result import Result, result_dataclass
from dagwright.simulation.equations.system import EquationSystem
from dagwright.simulation.sampling import require_count
from dagwright.simulation.structural import StructuralModel
from dagwright.simulation.true_effect import TrueEffect
from dagwright.tables.io.read import read_data
from dagwright.tables.progress import track_progress

MAX_ESTIMATES = 1_000_000

ReplicateEstimate = tuple[float, float, float]
"""An estimate and its confidence limits."""


@result_dataclass
class Performance(Result):
    """One adjustment set at one sample size. Each `_error` is a Monte Carlo standard error.

    The measures are those of Morris, White and Crowther (2019). They describe the samples that
    gave an estimate, except `power`, for which a failed estimation counts as a non-rejection.
    """

    name: str
    controls: tuple[str, ...]
    valid: bool | None
    """Whether `controls` is a valid adjustment set; None if the query uses only some columns of a node."""
    n: int
    bias: float
    bias_error: float
    spread: float
    spread_error: float
    rmse: float
    coverage: float
    coverage_error: float
    power: float
    power_error: float
    refused: int
    refusal: str | None
    """The error message of the first failed estimation."""


@result_dataclass
class StudyPlan(Result):
    truth: TrueEffect
    repetitions: int
    methods: tuple[str, ...]
    results: tuple[Performance, ...]
    notes: tuple[str, ...]


def plan_study(
    model: StructuralModel | Diagram,
    exposure: str | None = None,
    outcome: str | None = None,
    *,
    n: int | Sequence[int],
    controls: Mapping[str, Names] | Iterable[Names] | None = None,
    repetitions: int = 500,
    method: str | None = None,
    flexible: bool = True,
    contrast: tuple[Any, Any] | None = None,
    target: str = "all",
    scale: str = "difference",
    event: Any = None,
    seed: int = 0,
) -> StudyPlan:
    """Draw `repetitions` samples of `n` units, and `estimate` the effect in each with each adjustment set.

    `controls` is a list of sets, or a mapping from labels to sets. The default compares the empty set, a minimal set,
    the recommended set and all measured variables. All sets use the same samples.
    """
    model = model if isinstance(model, StructuralModel) else StructuralModel(model)
    system = model._system
    sizes = sorted({require_count(size, "n", 4) for size in (n if isinstance(n, Iterable) else [n])})
    repetitions = require_count(repetitions, "repetitions", 2)
    query_options: dict[str, Any] = {"contrast": contrast, "target": target, "scale": scale, "event": event}
    require_choice("target", target, ("all", "treated", "untreated"))
    truth = model.effect(exposure, outcome, seed=seed, **query_options)
    x, y = truth.exposure, truth.outcome
    control_sets = _resolve_control_sets(system, x, y, controls)
    if not 0 < len(sizes) * len(control_sets) * repetitions <= MAX_ESTIMATES:
        raise DagwrightError(f"Sample sizes times sets times repetitions must be from 1 to {MAX_ESTIMATES:,}.")
    diagrams = {label: _build_analysis_diagram(system, x, y, names) for label, names in control_sets.items()}
    options: dict[str, Any] = query_options | {"contrast": truth.contrast, "event": truth.event, "cluster": False}
    estimates: dict[tuple[int, str], list[ReplicateEstimate | str]] = {key: [] for key in product(sizes, control_sets)}
    methods: set[str] = set()
    for repetition in track_progress(range(repetitions), "Simulating studies", repetitions):
        sample = model.sample(sizes[-1], seed=((repetition + 1) << 64) + seed)
        for size in sizes:
            table = read_data(sample.head(size))
            for label, diagram in diagrams.items():
                try:
                    result = estimate(
                        diagram, table, x, y, controls=diagram.adjusted, method=method, flexible=flexible, **options
                    )
                except (DataError, NoOverlapError) as error:
                    estimates[size, label].append(str(error))
                else:
                    estimates[size, label].append((result.estimate, *result.interval))
                    methods.add(result.method)
    results = tuple(
        _compute_performance(
            result, truth, label, control_sets[label], _is_valid_adjustment_set(system, x, y, control_sets[label]), size
        )
        for (size, label), result in estimates.items()
    )
    return StudyPlan(
        truth=truth, repetitions=repetitions, methods=tuple(sorted(methods)), results=results, notes=model.notes
    )


def _resolve_control_sets(
    system: EquationSystem, x: str, y: str, controls: Mapping[str, Names] | Iterable[Names] | None
) -> dict[str, tuple[str, ...]]:
    if latent_names := [name for name in (x, y) if name not in system.measured_variables]:
        raise DiagramError(f"{format_list(latent_names)} is latent, so a study would not measure it.")
    if controls is None:
        return _build_default_sets(system, x, y)
    if not isinstance(controls, Mapping):
        input_sets = [controls] if isinstance(controls, str) else list(controls)
        if len(input_sets) > 1 and all(isinstance(names, str) for names in input_sets):
            raise DagwrightError(
                f"controls is a list of sets. Write [{input_sets!r}] for one set, or "
                f"{[[name] for name in input_sets]!r} to compare them one by one."
            )
        controls = {", ".join(_normalize_names(names)) or "none": names for names in input_sets}
    control_sets = {str(label): _normalize_names(names) for label, names in controls.items()}
    for names in control_sets.values():
        for name in system.resolve_variables(names):
            if name in (x, y) or name not in system.measured_variables:
                role = "the exposure or the outcome" if name in (x, y) else "latent"
                raise DiagramError(f"{name} is {role}, so it cannot be in an adjustment set.")
    return control_sets


def _normalize_names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(sorted(set(names)))


def _build_default_sets(system: EquationSystem, x: str, y: str) -> dict[str, tuple[str, ...]]:
    diagram, (exposure, outcome) = system.diagram, (system.node_by_variable[name] for name in (x, y))
    control_sets: dict[str, tuple[str, ...]] = {"none": ()}
    descendants = system.find_descendants([x])
    siblings = tuple(name for name in system.columns[exposure] if name not in {y, *descendants})
    if exposure != outcome and (choice := choose_controls(diagram, exposure, outcome)):
        control_sets |= {"minimal": choice.minimal + siblings, "recommended": choice.controls + siblings}
    if diagram.adjusted:
        control_sets["marked"] = tuple(n for n in diagram.adjusted if n not in diagram.latent)
    excluded_nodes = {exposure, outcome, *diagram.latent, *diagram.selected}
    control_sets["everything"] = tuple(node for node in diagram.nodes if node not in excluded_nodes) + siblings
    label_by_set: dict[tuple[str, ...], str] = {}
    for label, names in control_sets.items():
        label_by_set.setdefault(_normalize_names(names), label)
    return {label: names for names, label in label_by_set.items()}


def _build_analysis_diagram(system: EquationSystem, x: str, y: str, names: Names) -> Diagram:
    """Build a diagram in which `names` is a valid adjustment set, because `estimate` validates it."""
    categorical = {c.name for node in system.columns for c in system.diagram.columns(node) if c.categorical}
    controls = [name for name in system.resolve_variables(names) if name not in system.selection_values]
    attributes = {
        name: ({"columns": f"C({name})"} if name in categorical else {})
        | ({"adjusted": "1"} if name in controls else {})
        for name in (x, y, *controls)
    }
    return Diagram(attributes, {Edge(tail, "->", head): {} for tail, head in [(x, y), *product(controls, (x, y))]})


def _is_valid_adjustment_set(system: EquationSystem, x: str, y: str, names: Names) -> bool | None:
    columns = system.resolve_variables(names)
    exposure, outcome, *controls = (system.node_by_variable[name] for name in (x, y, *columns))
    covers_whole_nodes = set(system.resolve_variables([exposure, outcome, *controls])) == {x, y, *columns}
    if not covers_whole_nodes or len(system.columns[exposure] + system.columns[outcome]) > 2:
        return None
    return check_controls(system.diagram, exposure, outcome, sorted(set(controls))).valid


def _compute_performance(
    replicates: Sequence[ReplicateEstimate | str],
    truth: TrueEffect,
    label: str,
    controls: tuple[str, ...],
    valid: bool | None,
    n: int,
) -> Performance:
    error_messages = [replicate for replicate in replicates if isinstance(replicate, str)]
    successes = [replicate for replicate in replicates if not isinstance(replicate, str)]
    # With fewer than two estimates the performance measures are undefined (NaN).
    estimates, lower_limits, upper_limits = np.array(successes if len(successes) > 1 else [(math.nan,) * 3] * 2).T
    estimate_count, null_value = len(estimates), float(truth.scale != "difference")
    estimation_errors, empirical_se = estimates - truth.value, float(estimates.std(ddof=1))
    is_covered = (lower_limits <= truth.value) & (truth.value <= upper_limits)
    coverage = float(is_covered.mean()) if len(successes) > 1 else math.nan
    power = sum(low > null_value or high < null_value for _, low, high in successes) / len(replicates)
    return Performance(
        name=label,
        controls=controls,
        valid=valid,
        n=n,
        bias=float(estimation_errors.mean()),
        bias_error=math.hypot(empirical_se / math.sqrt(estimate_count), truth.monte_carlo_error),
        spread=empirical_se,
        spread_error=empirical_se / math.sqrt(2 * (estimate_count - 1)),
        rmse=math.sqrt(np.mean(estimation_errors**2)),
        coverage=coverage,
        coverage_error=math.sqrt(coverage * (1 - coverage) / estimate_count),
        power=float(power),
        power_error=math.sqrt(power * (1 - power) / len(replicates)),
        refused=len(error_messages),
        refusal=error_messages[0] if error_messages else None,
    )
