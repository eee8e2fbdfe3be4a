"""The specification of each step of a formula, and the outcome regression."""

from collections.abc import Sequence
from dataclasses import replace

from dagwright.effects.nuisance.models import build_outcome_request, fit_conditional_mean
from dagwright.effects.nuisance.protocol import GLMModel
from dagwright.effects.nuisance.strata import Strata
from dagwright.effects.nuisance.treatment_coding import TreatmentCoding
from dagwright.effects.specification.arms import Arm
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.block_context import Intervention
from dagwright.tables.dataset import Dataset


def build_step_spec(
    spec: EstimationSpec, exposures: Sequence[str], controls: Sequence[str], interventions: Sequence[Intervention]
) -> EstimationSpec:
    """Return the specification of one step of a formula, with an arm for each of the `interventions`."""
    arms = tuple(Arm(restrict_intervention(i, exposures), None, {}) for i in interventions)  # type: ignore[arg-type]
    # Only the last average is over the target population.
    return replace(spec, controls=tuple(controls)).replace_estimand(
        exposures=tuple(exposures), held_mediators=(), arms=arms, target="all"
    )


def restrict_intervention(intervention: Intervention, names: Sequence[str]) -> Intervention:
    return {name: intervention[name] for name in names if name in intervention}


def filter_discrete_columns(spec: EstimationSpec, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in names if spec.columns[name].kind != "number")


def fit_outcome_regression(rows: Dataset, spec: EstimationSpec, mediators: Sequence[str] = ()) -> GLMModel:
    """Fit stratum means if all strata are well populated, and otherwise an outcome model.

    The `mediators`, which are in `spec.controls`, interact with the exposure at any sample size.
    """
    options = spec.options
    if options.outcome_model is None and (strata := find_well_populated_strata(rows, spec)):
        return strata.fit_outcome_means(rows, None)
    request = build_outcome_request(
        spec, mediators=tuple(mediators), needs_slopes=bool(options.mediator_model) or not spec.estimand.contrast_pairs
    )
    return fit_conditional_mean(
        rows, request, spec.outcome.name, formula=options.outcome_model, flexible=options.flexible
    )


def find_well_populated_strata(rows: Dataset, spec: EstimationSpec) -> Strata | None:
    options, names = spec.options, (*spec.controls, *spec.estimand.intervened_columns)
    if options.method == "regression" or not options.flexible or filter_discrete_columns(spec, names) != names:
        return None
    strata = Strata.from_rows(rows, TreatmentCoding.from_rows(rows, spec))
    return strata if strata and strata.has_min_cell_counts else None
