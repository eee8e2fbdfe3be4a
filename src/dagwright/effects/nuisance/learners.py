"""Fit the user's scikit-learn estimators as the outcome and exposure models."""

import numpy as np

from dagwright.effects.nuisance.cross_fitting import CrossFittedModel, LearningTask
from dagwright.effects.nuisance.treatment_coding import TreatmentCoding
from dagwright.effects.specification.options import Learner
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, DataError, import_extra
from dagwright.models.design.block_context import BlockContext
from dagwright.spelling import format_option
from dagwright.tables.dataset import Dataset


def cross_fit_outcome(rows: Dataset, spec: EstimationSpec, *, include_exposure: bool = True) -> CrossFittedModel:
    learner, estimand = spec.options.outcome_model, spec.estimand
    class_count = 2 * is_classifier(learner)
    if class_count and not (spec.outcome.is_binary and hasattr(learner, "predict_proba")):
        raise DagwrightError(
            f"{format_option('outcome_model')} must be a regressor or, for a binary outcome, have predict_proba."
        )
    return LearningTask(
        learner=learner,
        seed=spec.options.seed,
        predictors=spec.controls + estimand.intervened_columns * include_exposure,
        response=spec.outcome.get_values,
        class_count=class_count,
        interventions=[{}, *(arm.intervention for arm in estimand.arms if include_exposure)],
        training_mask=spec.outcome.flag_observed,
    ).cross_fit(rows)


def cross_fit_exposure(rows: Dataset, coding: TreatmentCoding) -> CrossFittedModel:
    options = coding.spec.options
    if not hasattr(options.exposure_model, "predict_proba"):
        raise DagwrightError(f"{format_option('exposure_model')} must be a classifier that has predict_proba.")
    model = LearningTask(
        learner=options.exposure_model,
        seed=options.seed,
        predictors=coding.spec.controls,
        response=coding.get_class_indices,
        class_count=len(coding.class_counts),
    ).cross_fit(rows)
    class_indices = coding.get_class_indices(BlockContext(rows.load_into_memory("A scikit-learn model").block))
    zero_score_count = (model.predictions[0, class_indices, np.arange(rows.size)] < 1e-6).sum()
    if zero_score_count and not options.clip:
        raise DataError(
            f"{format_option('exposure_model')} gives {zero_score_count:,} rows zero probability of their observed "
            "exposure, so their weights are infinite. Use a smoother learner (for trees, larger leaves), or "
            f"the {format_option('clip')} option."
        )
    return model


def is_classifier(learner: Learner) -> bool:
    return bool(import_extra("sklearn.base", "learners").is_classifier(learner))
