"""`dose_response`: the mean potential outcome at each dose of a continuous exposure."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from dagwright.diagram.model import Diagram, Names
from dagwright.effects.estimators.contrasts import check_estimability
from dagwright.effects.estimators.g_computation import build_g_computation
from dagwright.effects.missing.dispatch import run_analysis
from dagwright.effects.nuisance.censoring import fit_censoring_weights
from dagwright.effects.nuisance.collinearity import drop_collinear_controls
from dagwright.effects.nuisance.models import fit_outcome_model
from dagwright.effects.planning import generate_plans
from dagwright.effects.results.missing_data import MissingData
from dagwright.effects.specification.arms import MAX_ARM_COUNT, Arm, encode_value
from dagwright.effects.specification.options import Options, document_options
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.effects.specification.validation import describe_extrapolation
from dagwright.errors import DagwrightError, DataError, NoOverlapError, NotSupportedError
from dagwright.models.design.quantile_sketch import compute_quantile_sketches
from dagwright.models.inference.bands import compute_band_factor
from dagwright.models.inference.sampling_design import JointEstimate
from dagwright.models.inference.stacked_equations import solve_stacked_equations
from dagwright.models.inference.wald import Estimate
from dagwright.result import Result, result_dataclass
from dagwright.spelling import format_option
from dagwright.tables.columns import Column, Level
from dagwright.tables.dataset import Dataset

_DEFAULT_DOSE_COUNT = 21


@result_dataclass
class DoseEstimate(Estimate):
    dose: float
    band: tuple[float, float]
    """The limits at this dose of the simultaneous 95% confidence band."""


@result_dataclass
class DoseResponse(Result):
    exposure: str
    outcome: str
    event: Level | None
    doses: tuple[DoseEstimate, ...]
    n: int
    controls: tuple[str, ...]
    model: str
    columns: tuple[Column, ...]
    population: str | None
    notes: tuple[str, ...]
    missing_data: MissingData | None = None


@document_options
def dose_response(
    diagram: Diagram,
    data: Any,
    exposure: str | None = None,
    outcome: str | None = None,
    *,
    doses: Sequence[float] | None = None,
    controls: Names | None = None,
    family: str | None = None,
    outcome_model: str | None = None,
    flexible: bool = True,
    event: Level | None = None,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | Literal[False] | None = None,
    strata: str | None = None,
    subpopulation: str | None = None,
    fpc: str | None = None,
    single_psu: str | None = None,
    missing_data: str = "auto",
    seed: int = 0,
) -> DoseResponse:
    """Standardise a regression at each of `doses`: by default 21, from the 5th to the 95th
    percentile. The other options are those of `estimate`."""
    options = Options.from_arguments(locals())
    return run_analysis(partial(_estimate_curve, doses), diagram, data, exposure, outcome, None, options)


def _estimate_curve(doses: Sequence[float] | None, query: EffectQuery) -> DoseResponse:
    plan, options = next(generate_plans(query)), query.options
    rows, spec = plan.rows, plan.spec
    if plan.identification.strategy != "adjustment":
        raise NotSupportedError(
            "A dose-response curve needs a valid adjustment set, and this effect has none. "
            f"Use estimate with {format_option('contrast')} to compare two doses instead."
        )
    spec = spec.replace_estimand(arms=_build_dose_arms(rows, spec, doses), contrast_pairs=((0, 0),))
    if extrapolation := describe_extrapolation(spec):
        raise NoOverlapError(f"{extrapolation} Choose doses within that range.")
    spec, notes = (spec, []) if options.formulas else drop_collinear_controls(rows, spec)
    joint, description, model_notes = _fit_dose_curve(rows, spec)
    return DoseResponse(
        exposure=spec.estimand.exposures[0],
        outcome=spec.outcome.name,
        event=spec.columns[spec.outcome.name].event if spec.outcome.is_binary else None,
        doses=_build_dose_estimates(spec, joint),
        n=rows.n,
        controls=plan.identification.controls,
        model=description,
        columns=tuple(rows.columns.values()),
        population=plan.identification.population,
        notes=(*notes, *model_notes, *plan.identification.notes, *rows.notes),
    )


def _build_dose_arms(rows: Dataset, spec: EstimationSpec, doses: Sequence[float] | None) -> tuple[Arm, ...]:
    column = rows.columns[spec.estimand.exposures[0]]
    if column.kind != "number" or len(spec.estimand.exposures) > 1:
        raise DataError(
            f"A dose-response curve needs one continuous exposure, and {column.name} is discrete. Use estimate."
        )
    if doses is None:
        low, high = compute_quantile_sketches(rows, [column.name])[column.name].compute_quantiles([0.05, 0.95])
        low, high = (column.low, column.high) if low == high else (low, high)
        grid = np.linspace(low, high, _DEFAULT_DOSE_COUNT).round(2 - int(np.floor(np.log10(high - low))))
        doses = grid.clip(column.low, column.high).tolist()
    values = sorted({encode_value(column, dose) for dose in doses})
    if not 0 < len(values) <= MAX_ARM_COUNT:
        raise DagwrightError(f"{format_option('doses')} takes 1 to {MAX_ARM_COUNT} values, not {len(values):,}.")
    return tuple(Arm({column.name: value}, value, {}) for value in values)


def _fit_dose_curve(rows: Dataset, spec: EstimationSpec) -> tuple[JointEstimate, str, list[str]]:
    censoring = fit_censoring_weights(rows, spec)
    model = fit_outcome_model(rows, spec, censoring.weight)
    equations = build_g_computation(spec, model)
    joint = solve_stacked_equations(rows, spec.sampling, equations.averages, (*censoring.fits, *equations.fits))
    return joint, model.description, [*model.notes, *check_estimability(spec, joint)]


def _build_dose_estimates(spec: EstimationSpec, joint: JointEstimate) -> tuple[DoseEstimate, ...]:
    band_factor = compute_band_factor(joint.covariance)
    estimates = []
    for arm_index, arm in enumerate(spec.estimand.arms):
        point = joint.get_estimate(arm_index)
        half_width = (point.interval[1] - point.estimate) * band_factor
        band = (point.estimate - half_width, point.estimate + half_width)
        estimates.append(DoseEstimate(**vars(point), dose=arm.exposure, band=band))
    return tuple(estimates)
