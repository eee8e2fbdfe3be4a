"""Cross-fitting, which makes any scikit-learn estimator a nuisance model (Chernozhukov et al. 2018)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dagwright.effects.nuisance.protocol import NuisanceModel
from dagwright.effects.specification.options import Learner
from dagwright.effects.specification.ordering import ROW_INDEX_COLUMN, add_row_index, sort_rows_by_value
from dagwright.errors import DataError, import_extra
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.dual_array import DualArray, get_primal
from dagwright.models.design.expressions import ColumnSource
from dagwright.models.design.main_effects import build_main_effect
from dagwright.models.fitting.fitted_model import RowFunction
from dagwright.tables.dataset import Array, Dataset, InMemoryDataset
from dagwright.tables.progress import track_progress

FOLD_COUNT = 5
MAX_OBSERVATION_COUNT = 20_000_000
MAX_FEATURE_VALUES = 1_000_000_000


def prepare_cross_fitting(rows: Dataset) -> InMemoryDataset:
    """Return one indexed row per observation, sorted by value so that the folds do not depend on the row order."""
    if rows.n > MAX_OBSERVATION_COUNT:
        raise DataError(f"A learner needs one row per observation; the limit is {MAX_OBSERVATION_COUNT:,}.")
    if (rows.clusters or rows.n) < 2 * FOLD_COUNT:
        raise DataError(f"Cross-fitting needs at least {2 * FOLD_COUNT} independent rows or clusters.")
    dataset = rows.load_into_memory("A scikit-learn model")
    block = sort_rows_by_value(dataset.block)
    if block.counts is not None:
        block = replace(block.take(np.repeat(np.arange(block.size), block.counts.astype(np.intp))), counts=None)
    return add_row_index(replace(dataset, block=block, size=block.size))


@dataclass(frozen=True, kw_only=True)
class LearningTask:
    learner: Learner
    seed: int
    predictors: tuple[str, ...]
    response: RowFunction
    class_count: int = 0
    """0 for a regressor."""
    interventions: Sequence[Intervention] = ({},)
    """Those under which predictions are needed."""
    training_mask: RowFunction | None = None

    def cross_fit(self, dataset: Dataset) -> "CrossFittedModel":
        """`dataset` must come from `prepare_cross_fitting`."""
        rows = dataset.load_into_memory("A scikit-learn model")
        context = BlockContext(rows.block)
        folds = np.random.default_rng(self.seed).permutation(rows.clusters or rows.size) % FOLD_COUNT
        folds = folds if rows.block.clusters is None else folds[rows.block.clusters]
        features, target = self._build_features(rows, context.source), get_primal(self.response(context))
        is_usable = True if self.training_mask is None else get_primal(self.training_mask(context)) > 0
        predictions = np.zeros((len(self.interventions), max(self.class_count, 1), rows.size))
        for fold in track_progress(range(FOLD_COUNT), "Cross-fitting", FOLD_COUNT):
            is_held_out, is_training = folds == fold, (folds != fold) & is_usable
            weights = None if rows.block.weights is None else rows.block.weights[is_training]
            model = self._fit_learner(features[is_training], target[is_training], weights)
            test_context = BlockContext(rows.block.take(np.flatnonzero(is_held_out)))
            for prediction, intervention in zip(predictions, self.interventions, strict=True):
                test_features = self._build_features(rows, test_context.apply_intervention(intervention))
                if self.class_count:
                    probabilities = model.predict_proba(test_features).T
                    prediction[np.ix_(model.classes_.astype(np.intp), is_held_out)] = probabilities
                else:
                    prediction[0, is_held_out] = np.ravel(model.predict(test_features))
        description = f"{type(self.learner).__name__}, cross-fitted in {FOLD_COUNT} folds"
        return CrossFittedModel(description=description, task=self, predictions=predictions)

    def _build_features(self, rows: Dataset, source: ColumnSource) -> Array:
        bases = [build_main_effect(rows.columns[name]) for name in sorted(self.predictors)]
        if sum(len(basis.labels) for basis in bases) * source.size > MAX_FEATURE_VALUES:
            raise DataError("The covariates have too many levels to encode as dummy variables for a learner.")
        columns = [np.broadcast_to(basis.build_columns(source), (len(basis.labels), source.size)) for basis in bases]
        return np.vstack(columns or [np.zeros(source.size)]).T

    def _fit_learner(self, features: Array, target: Array, weights: Array | None) -> Any:
        model, fit_options = import_extra("sklearn.base", "learners").clone(self.learner), {}
        parameters = model.get_params()
        model.set_params(**{k: self.seed for k, v in parameters.items() if k.endswith("random_state") and v is None})
        if weights is not None and (parameter := _find_weight_parameter(model)):
            fit_options[parameter] = weights / weights.mean()
        elif weights is not None:  # Systematic resampling gives any learner the weighted distribution.
            positions = (np.arange(len(weights)) + 0.5) * weights.mean()
            order = np.random.default_rng(self.seed).permutation(len(weights))
            indices = order[np.searchsorted(weights[order].cumsum(), positions)]
            features, target = features[indices], target[indices]
        try:
            return model.fit(features, target, **fit_options)
        except (ValueError, TypeError) as error:
            raise DataError(f"{type(self.learner).__name__} could not be fitted: {error}") from error


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossFittedModel(NuisanceModel):
    task: LearningTask
    predictions: Array
    """Of shape (intervention_count, class_count, row_count); a regressor has one class."""

    def predict_probabilities(self, context: BlockContext, intervention: Intervention | None = None) -> list[DualArray]:
        predictions = self.predictions[self.task.interventions.index(intervention or {})]
        return [DualArray(values[context[ROW_INDEX_COLUMN]]) for values in predictions]

    def compute_residuals(self, context: BlockContext) -> DualArray:
        return context.mark_residuals(self, self.task.response(context) - self.predict_mean(context))

    def refit_without(self, rows: Dataset, omitted_columns: Collection[str]) -> "CrossFittedModel":
        predictors = tuple(name for name in self.task.predictors if name not in omitted_columns)
        return replace(self.task, predictors=predictors).cross_fit(rows)


def _find_weight_parameter(model: Any) -> str | None:
    """Return the keyword with which `model.fit` takes sampling weights, looking inside pipelines and searches."""
    if import_extra("sklearn.utils.validation", "learners").has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    if hasattr(model, "steps"):
        name, final_step = model.steps[-1]
        return (parameter := _find_weight_parameter(final_step)) and f"{name}__{parameter}"
    is_search = hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    return _find_weight_parameter(model.estimator) if is_search else None
