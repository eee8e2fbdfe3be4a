"""Bounds on an effect with no assumption about confounding (Manski 1990)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from dagwright.checks.sensitivity.published_estimate import parse_number_pair
from dagwright.diagram.model import Diagram, Names
from dagwright.effects.specification.options import Options, document_options
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, DataError, NotSupportedError, format_list, require_choice
from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.sampling_design import JointEstimate
from dagwright.models.inference.stacked_equations import WeightedAverage, solve_stacked_equations
from dagwright.models.inference.wald import CONFIDENCE_LEVEL, compute_critical_value
from dagwright.result import Result, result_dataclass
from dagwright.spelling import format_option
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Dataset


@result_dataclass
class EffectBounds(Result):
    """The range of a difference in means over all possible values of the unobserved potential outcomes."""

    exposure: tuple[str, ...]
    outcome: str
    event: Level | None
    reference: Any
    level: Any
    holding: Mapping[str, Level]
    target: str
    limits: tuple[float, float]
    """The outcome's minimum and maximum possible values."""
    low: float
    high: float
    interval: tuple[float, float]
    """A 95% confidence interval for the effect, wherever it lies within the bounds (Imbens and Manski 2004)."""
    n: int
    notes: tuple[str, ...]


@document_options
def effect_bounds(
    diagram: Diagram,
    data: Any,
    exposure: Names | None = None,
    outcome: Names | None = None,
    *,
    limits: Sequence[float] | None = None,
    contrast: Sequence[Any] | None = None,
    target: str = "all",
    event: Level | None = None,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | Literal[False] | None = None,
    strata: str | None = None,
    subpopulation: str | None = None,
    fpc: str | None = None,
    single_psu: str | None = None,
) -> EffectBounds:
    """Bound the effect of a discrete exposure, whether or not the diagram identifies it.

    `limits` are the outcome's minimum and maximum possible values; a binary outcome needs none. A missing
    outcome may take any value within them. The other options are those of `estimate`.
    """
    options = Options.from_arguments(locals())
    query = EffectQuery.from_arguments(diagram, data, exposure, outcome, None, options)
    return compute_effect_bounds(*query.load_data((), missingness_predictors=()), query.diagram.selected, limits)


def compute_effect_bounds(
    rows: Dataset, spec: EstimationSpec, selected_nodes: Sequence[str], limits: Sequence[float] | None
) -> EffectBounds:
    estimand = spec.estimand
    require_choice("target", estimand.target, ("all", "treated", "untreated"))
    if not spec.is_discrete:
        raise NotSupportedError(
            f"Assumption-free bounds need discrete levels, and {format_list(estimand.intervened_columns)} is "
            "continuous. If its numbers are codes, mark it [categorical] in the diagram."
        )
    minimum, maximum = _validate_outcome_limits(spec, limits)
    reference, level = (estimand.arms[index] for index in estimand.contrast_pairs[0])

    def generate_bounds(context: BlockContext) -> Iterator[WeightedAverage]:
        in_target, outcome = estimand.get_target_indicators(context), spec.outcome.get_values(context)
        observed = spec.outcome.flag_observed(context)
        in_reference, in_level = (estimand.get_arm_indicators(context, arm) * observed for arm in (reference, level))
        for reference_fill, level_fill in ((maximum, minimum), (minimum, maximum)):
            difference = np.where(in_level, outcome, level_fill) - np.where(in_reference, outcome, reference_fill)
            yield WeightedAverage(difference * in_target, in_target)

    joint = solve_stacked_equations(rows, spec.sampling, generate_bounds, [])
    notes = list(rows.notes)
    if missing_count := rows.columns[spec.outcome.name].missing:
        notes.append(f"{missing_count:,} observations lack {spec.outcome.name}; the bounds allow it any value.")
    if selected_nodes:
        notes.append(f"The bounds describe only those selected on {format_list(selected_nodes)}.")
    low, high = joint.values.tolist()
    lower_margin, upper_margin = _compute_margins_of_error(joint)
    return EffectBounds(
        exposure=estimand.exposures,
        outcome=spec.outcome.name,
        event=spec.columns[spec.outcome.name].event,
        reference=reference.exposure,
        level=level.exposure,
        holding=level.holding,
        target=estimand.target,
        limits=(minimum, maximum),
        low=low,
        high=high,
        interval=(max(low - lower_margin, minimum - maximum), min(high + upper_margin, maximum - minimum)),
        n=rows.n,
        notes=tuple(notes),
    )


def _validate_outcome_limits(spec: EstimationSpec, requested: Sequence[float] | None) -> tuple[float, float]:
    column, option = spec.columns[spec.outcome.name], format_option("limits")
    limits = None if requested is None else parse_number_pair(option, requested, "the minimum and the maximum")
    if spec.outcome.is_binary:
        if limits not in (None, (0, 1)):
            raise DagwrightError(f"{column.name} is binary, so omit {option}.")
        return 0.0, 1.0
    if limits is None:
        raise DataError(
            f"Bounds need the minimum and maximum possible values of {column.name}: give {option}. In "
            f"the data it ranges from {column.low:g} to {column.high:g}."
        )
    if not -math.inf < limits[0] <= column.low <= column.high <= limits[1] < math.inf:
        raise DataError(
            f"{option} must be finite and contain every value of {column.name}, which ranges from "
            f"{column.low:g} to {column.high:g}."
        )
    return limits


def _compute_margins_of_error(joint: JointEstimate) -> tuple[float, float]:
    """Return the margin of error of each bound; the critical value is one-sided if they are far apart."""
    se, normal = np.sqrt(joint.covariance.diagonal()), NormalDist()
    if not se.max():
        return 0.0, 0.0
    distance, critical = np.ptp(joint.values) / se.max(), compute_critical_value()
    for _ in range(50):
        critical = normal.inv_cdf(CONFIDENCE_LEVEL + normal.cdf(-critical - distance)) / 2 + critical / 2
    lower_margin, upper_margin = se * critical * compute_critical_value(joint.df.min()) / compute_critical_value()
    return float(lower_margin), float(upper_margin)
