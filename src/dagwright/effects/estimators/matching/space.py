"""The standardised coordinates on which rows are matched."""

import numpy as np

from dagwright.effects.estimators.matching.blocks import evaluate_by_block
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.main_effects import build_main_effects_design
from dagwright.tables.dataset import Array, InMemoryDataset

MAX_DEFAULT_DIMENSIONS = 6
"""Up to this many columns, matching on them is the default: matches are close and a k-d tree is fast."""
_MAX_DIMENSIONS = 200
_MAX_SEARCH_COST = 3e10


def count_dimensions(spec: EstimationSpec) -> int:
    """Count the covariates' design columns. Subgroups of `by` are matched exactly, so they add none."""
    return sum(len(spec.columns[name].levels[1:]) or 1 for name in _get_matching_covariates(spec))


def is_search_feasible(rows: InMemoryDataset, spec: EstimationSpec) -> bool:
    """Estimate the search cost: in high dimensions a k-d tree visits nearly all pairs."""
    dimension_count = count_dimensions(spec)
    continuous_count = sum(spec.columns[name].kind == "number" for name in spec.controls)
    visited_count = min(rows.size / 2, 8 * 2.0 ** min(continuous_count + (dimension_count - continuous_count) / 4, 60))
    return dimension_count <= _MAX_DIMENSIONS and rows.size * visited_count * dimension_count <= _MAX_SEARCH_COST


def whiten_covariates(rows: InMemoryDataset, spec: EstimationSpec) -> Array:
    """Return the covariates, rotated and scaled to be uncorrelated with unit variance."""
    design, context = build_main_effects_design(rows, _get_matching_covariates(spec)), BlockContext(rows.block)
    values = design.build_matrix(context.source).to_dense(design.parameter_count)
    values = values[np.ptp(values, axis=1) > 0]
    if not len(values):
        return np.zeros((rows.size, 1))
    values = _standardize_values(context, values)
    eigenvalues, eigenvectors = np.linalg.eigh(context.apply_weights(values) @ values.T / context.sum_weighted(1.0))
    is_nonzero = eigenvalues > 1e-10
    return np.asarray(values.T @ (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])))


def compute_propensity_logits(rows: InMemoryDataset, weighting: BalancingWeights, class_index: int) -> Array:
    """The log odds of a class against the rest of the target population.

    With several levels each has a score of its own (Yang, Imbens, Cui, Faries and Kadziola 2016).
    """

    def compute_logits(context: BlockContext) -> Array:
        scores = [score.value.clip(1e-12) for score in weighting.get_propensity_scores(context)]
        other_probability = sum(scores[index] for index in weighting.coding.target_classes if index != class_index)
        return np.asarray(np.log(scores[class_index] / other_probability))

    context, logits = BlockContext(rows.block), evaluate_by_block(rows, compute_logits)[None]
    return _standardize_values(context, logits).T if np.ptp(logits) > 1e-7 else np.zeros((context.block.size, 1))


def _standardize_values(context: BlockContext, values: Array) -> Array:
    total_weight = context.sum_weighted(1.0)
    centred: Array = values - context.apply_weights(values).sum(axis=1, keepdims=True) / total_weight
    centred /= np.sqrt(context.apply_weights(centred**2).sum(axis=1, keepdims=True) / total_weight)
    return centred


def _get_matching_covariates(spec: EstimationSpec) -> list[str]:
    return [name for name in spec.controls if name != spec.estimand.group]
