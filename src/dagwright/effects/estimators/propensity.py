"""The propensity score model and its overlap diagnostics."""

import math
from dataclasses import replace

import numpy as np

from dagwright.effects.diagnostics.overlap import OverlapDiagnostics, diagnose_overlap
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.nuisance.learners import cross_fit_exposure
from dagwright.effects.nuisance.models import fit_probability_model
from dagwright.effects.nuisance.positivity import MIN_RELATIVE_PROPENSITY
from dagwright.effects.nuisance.protocol import NuisanceModel
from dagwright.effects.nuisance.strata import StratumProportions
from dagwright.effects.nuisance.treatment_coding import BalancingWeights, TreatmentCoding
from dagwright.effects.specification.options import is_learner
from dagwright.errors import DataError, format_list
from dagwright.models.fitting.separation import CellCounts, describe_separation
from dagwright.models.selection.default_design import Selection
from dagwright.models.selection.subsample import get_selection_rows
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Dataset

MAX_CLASS_COUNT = 40
"""The most exposure levels (times held levels) for which an exposure model is fitted."""
_SELECTED_RELATIVE_BOUND = 0.1


def fit_propensity_model(
    rows: Dataset,
    coding: TreatmentCoding,
    stratum_counts: CellCounts | None = None,
    *,
    is_augmented: bool = False,
    outcome_selection: Selection | None = None,
) -> tuple[BalancingWeights, OverlapDiagnostics]:
    """Fit the propensity score and diagnose overlap. If `is_augmented` by an outcome model, weights are bounded."""
    options, name = coding.spec.options, format_list(coding.spec.estimand.intervened_columns)
    if (class_count := len(coding.class_counts)) > MAX_CLASS_COUNT:
        raise DataError(
            f"{name} has {class_count} levels; an exposure model takes at most "
            f"{MAX_CLASS_COUNT}. Merge levels, or use {format_option('method', 'regression')}."
        )
    if is_learner(options.exposure_model):
        model: NuisanceModel = cross_fit_exposure(rows, coding)
    elif options.flexible and not options.exposure_model and stratum_counts and _has_every_arm(coding, stratum_counts):
        model = StratumProportions.from_strata(rows, coding, coding.spec.controls)
    else:
        model = fit_probability_model(
            rows,
            coding.get_class_indices,
            class_count,
            name,
            coding.spec.controls,
            formula=options.exposure_model,
            flexible=options.flexible,
            is_sole_adjustment=options.method in ("ipw", "matching"),
            outcome_selection=outcome_selection,
            format_class=coding.format_class,
        )
    max_weights = _compute_max_weights(rows, coding, model) if is_augmented and not options.clip else None
    weighting = BalancingWeights(coding, model, max_weights)
    diagnostics = diagnose_overlap(rows, weighting, stratum_counts)
    notes = [*model.notes, *diagnostics.notes]
    if model.separating_variables:
        notes.append(
            f"{describe_separation(model.separating_variables, name)} in part of the data (quasi-complete separation)."
        )
    return weighting, replace(diagnostics, notes=tuple(notes))


def _has_every_arm(coding: TreatmentCoding, strata: CellCounts) -> bool:
    """Whether each stratum of the target population has each arm, so that no model is needed."""
    return bool(strata.counts[list(coding.arm_classes)][:, strata.counts[coding.target_classes].any(axis=0)].all())


def _compute_max_weights(rows: Dataset, coding: TreatmentCoding, model: NuisanceModel) -> Array:
    """A selected outcome model can be trusted with the tails, though less so once it is selected on a subsample."""
    prevalences = coding.prevalences[list(coding.arm_classes), None]
    min_scores = MIN_RELATIVE_PROPENSITY * prevalences
    if model.is_selected and coding.spec.options.outcome_model is None:
        bounds = _SELECTED_RELATIVE_BOUND * np.minimum(prevalences, 1 / len(coding.prevalences))
        min_scores = np.maximum(min_scores, bounds * math.sqrt(get_selection_rows(rows).n / rows.n))
    return 1 / min_scores


def try_diagnose_overlap(
    rows: Dataset, coding: TreatmentCoding, stratum_counts: CellCounts | None = None
) -> OverlapDiagnostics | None:
    """Return overlap diagnostics for regression, or None if no propensity score model can be fitted."""
    try:
        return fit_propensity_model(rows, coding, stratum_counts)[1]
    except DataError:
        return None


def add_diagnostics(output: EstimatorOutput, diagnostics: OverlapDiagnostics | None) -> EstimatorOutput:
    if diagnostics is None:
        note = "Overlap was not checked, as no exposure model could be fitted."
        return replace(output, notes=(*output.notes, note))
    notes = (*output.notes, *diagnostics.notes)
    return replace(output, overlap=diagnostics.overlap, balance=diagnostics.balance, notes=notes)
