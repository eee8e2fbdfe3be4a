"""How much a benchmark adds to the variation of inverse-probability weights."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from dagwright.effects.nuisance.positivity import MIN_RELATIVE_PROPENSITY
from dagwright.effects.nuisance.protocol import NuisanceModel
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.dual_array import DualArray, get_primal
from dagwright.tables.dataset import Array, Block, Dataset


def compute_exposure_gain(
    rows: Dataset, long_model: BalancingWeights, short_model: BalancingWeights, effective_size: float
) -> float:
    """Return the squared distance between the two models' weights, over the short model's squared norm.

    Each row counts in both arms, weighted by its propensity score, so that no extreme weight dominates.
    """
    models, coding = (_shrink_log_odds(rows, long_model, short_model, effective_size), short_model), long_model.coding
    arms = list(coding.arm_classes[:2])
    floors = np.maximum(MIN_RELATIVE_PROPENSITY * coding.prevalences[arms, None], coding.spec.options.clip or 0)

    def sum_products(block: Block) -> tuple[Array, Array]:
        context = BlockContext(block)
        scores = np.array([[model.get_propensity_scores(context)[k].value for k in arms] for model in models])
        weights = 1 / np.maximum(scores, floors)
        for model_weights, model in zip(weights, models, strict=True):
            model_weights *= get_primal(model.evaluate_tilting_function(context))
        expected = context.apply_weights(weights * scores[0])
        return np.einsum("man,lan->aml", expected, weights), expected.sum(axis=2).T

    products, sums = rows.map_reduce(sum_products)
    (long_square, cross), (_, short_square) = (products / sums[:, None] / sums[..., None]).sum(axis=0)
    return float((long_square - 2 * cross + short_square) / short_square)


def _shrink_log_odds(rows: Dataset, long: BalancingWeights, short: BalancingWeights, n: float) -> BalancingWeights:
    """Shrink the long model's log odds towards the short model's, to remove overfitting.

    Each null parameter adds about 1 to the likelihood ratio statistic. Uncorrected, that noise
    would make any benchmark with many columns seem strong.
    """

    def sum_divergence(block: Block) -> Array:
        context = BlockContext(block)
        long_logs, short_logs = _compute_log_scores(context, long.model, short.model)
        row_divergence = (np.exp(long_logs) * (long_logs - short_logs)).sum(axis=0)
        return np.array([context.sum_weighted(row_divergence), context.sum_weighted(1.0)])

    divergence, total_weight = rows.map_reduce(sum_divergence)
    extra_parameter_count = long.model.parameter_count - short.model.parameter_count
    shrinkage = np.sqrt(max(1 - extra_parameter_count / max(2 * n * divergence / total_weight, 1e-300), 0))
    return replace(long, model=_ShrunkModel(description="", long=long.model, short=short.model, shrinkage=shrinkage))


@dataclass(frozen=True, eq=False, kw_only=True)
class _ShrunkModel(NuisanceModel):
    long: NuisanceModel
    short: NuisanceModel
    shrinkage: float

    def predict_probabilities(self, context: BlockContext, intervention: Intervention | None = None) -> list[DualArray]:
        long_logs, short_logs = _compute_log_scores(context, self.long, self.short)
        odds = np.exp(short_logs + self.shrinkage * (long_logs - short_logs))
        return list(map(DualArray, odds / odds.sum(axis=0)))

    def refit_without(self, rows: Dataset, omitted_columns: Collection[str]) -> NuisanceModel:
        long, short = (model.refit_without(rows, omitted_columns) for model in (self.long, self.short))
        return replace(self, long=long, short=short)


def _compute_log_scores(context: BlockContext, *models: NuisanceModel) -> Array:
    return np.log([[score.value.clip(1e-12) for score in model.predict_probabilities(context)] for model in models])
