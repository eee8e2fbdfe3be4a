"""Positivity checks for each step of an identifying formula."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from dagwright.effects.diagnostics.overlap import OverlapDiagnostics, build_overlap_notes
from dagwright.effects.estimators.gformula.regressions import (
    build_step_spec,
    filter_discrete_columns,
    restrict_intervention,
)
from dagwright.effects.estimators.propensity import fit_propensity_model
from dagwright.effects.nuisance.strata import Strata
from dagwright.effects.nuisance.treatment_coding import BalancingWeights, TreatmentCoding
from dagwright.effects.results.effect import Overlap
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.effects.specification.validation import describe_extrapolation
from dagwright.errors import DataError, NoOverlapError, format_list
from dagwright.models.design.block_context import Intervention
from dagwright.spelling import format_option
from dagwright.tables.dataset import Dataset

_MAX_MEDIATOR_VIOLATION_FRACTION = 0.5
"""Any strong effect on a continuous mediator separates the arms' tails, so a smaller fraction only gives a note."""


@dataclass(frozen=True)
class PositivityCondition:
    """Rows in `subpopulation` must have a positive probability of each of the `interventions`."""

    interventions: Sequence[Intervention]
    covariates: Sequence[str]
    subpopulation: Intervention
    mediators: Sequence[str] = ()


@dataclass(frozen=True)
class PositivityDiagnostics:
    overlap: Overlap | None
    """The exposure's overlap, with the largest violation fraction of any step."""
    notes: tuple[str, ...]
    weightings: tuple[BalancingWeights, ...]
    """The model of each discrete exposure or held mediator, given the covariates that precede it."""


def require_positivity(
    rows: Dataset, spec: EstimationSpec, conditions: Iterable[PositivityCondition]
) -> PositivityDiagnostics:
    """Check each condition as for covariate adjustment, skipping continuous interventions.

    Raises `NoOverlapError` unless method="regression" requests extrapolation.
    """
    notes = [f"{extrapolation} The model extrapolates."] if (extrapolation := describe_extrapolation(spec)) else []
    overlaps, exposure_overlap, weightings = [], None, {}
    for condition in conditions:
        if not (names := filter_discrete_columns(spec, list(condition.interventions[0]))):
            continue
        try:
            weighting, diagnostics = _diagnose_condition(rows, spec, condition, names)
        except DataError:
            notes.append(
                f"Overlap was not checked for {format_list(names)}: no propensity score model could be fitted."
            )
            continue
        _raise_on_violation(spec, condition, diagnostics)
        if condition.covariates and not condition.mediators:
            weightings[names] = weighting
        overlaps.append(diagnostics.overlap)
        notes += build_overlap_notes(diagnostics.overlap, _describe_subpopulation(spec, condition))
        if not (exposure_overlap or condition.subpopulation) and len(set(diagnostics.overlap.arms)) > 1:
            exposure_overlap = diagnostics.overlap
    if exposure_overlap:
        worst = max(overlaps, key=lambda overlap: overlap.share_without_counterpart)
        exposure_overlap = replace(
            exposure_overlap, share_without_counterpart=worst.share_without_counterpart, lacking=worst.lacking
        )
    return PositivityDiagnostics(exposure_overlap, tuple(dict.fromkeys(notes)), tuple(weightings.values()))


def deduplicate_interventions(interventions: Iterable[Intervention]) -> list[Intervention]:
    return list({tuple(intervention.items()): intervention for intervention in interventions}.values())


def _diagnose_condition(
    rows: Dataset, spec: EstimationSpec, condition: PositivityCondition, names: Sequence[str]
) -> tuple[BalancingWeights, OverlapDiagnostics]:
    interventions = deduplicate_interventions(restrict_intervention(i, names) for i in condition.interventions)
    # The diagnostics compare arms, so a single arm is duplicated.
    interventions *= 2 if len(interventions) == 1 else 1
    step_spec = build_step_spec(spec, names, [*condition.covariates, *condition.mediators], interventions)
    subpopulation_columns = filter_discrete_columns(spec, list(condition.subpopulation))
    (subpopulation,) = build_step_spec(spec, subpopulation_columns, (), [condition.subpopulation]).estimand.arms
    coding = TreatmentCoding.from_rows(rows, step_spec.replace_estimand(subpopulation=subpopulation))
    strata = Strata.from_rows(rows, coding)
    return fit_propensity_model(rows, coding, strata.cell_counts if strata else None)


def _raise_on_violation(spec: EstimationSpec, condition: PositivityCondition, diagnostics: OverlapDiagnostics) -> None:
    violation_fraction = diagnostics.overlap.share_without_counterpart
    has_continuous_mediator = len(filter_discrete_columns(spec, condition.mediators)) < len(condition.mediators)
    is_tolerated = has_continuous_mediator and violation_fraction <= _MAX_MEDIATOR_VIOLATION_FRACTION
    if spec.options.method == "regression" or not diagnostics.violates_positivity or is_tolerated:
        return
    raise NoOverlapError(
        f"{violation_fraction:.1%} of {_describe_subpopulation(spec, condition)} violates positivity: "
        f"{diagnostics.overlap.lacking}. The data do not identify their counterfactual outcomes. Merge rare levels, "
        f"restrict the data to the region of overlap, or extrapolate with {format_option('method', 'regression')}."
    )


def _describe_subpopulation(spec: EstimationSpec, condition: PositivityCondition) -> str:
    values = [
        f"{name} = {spec.columns[name].levels[int(condition.subpopulation[name])]}"  # type: ignore[arg-type]
        for name in filter_discrete_columns(spec, list(condition.subpopulation))
    ]
    return f"the population with {format_list(values)}" if values else "the population"
