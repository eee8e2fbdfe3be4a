"""The bias-corrected matching estimator, and its variance.

Abadie and Imbens (2011): predict each row's outcome in each arm by regression, and add its
matches' residuals. The variance is that of Abadie and Imbens (2006), applied to those residuals,
with their (2016) correction for an estimated propensity score.

Array axes are the subgroup (the whole sample, then each level of `by`), the arm, and the row.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dagwright.effects.estimators.contrasts import ContrastIndex
from dagwright.effects.estimators.matching.arm_matches import ArmMatches
from dagwright.effects.estimators.matching.blocks import evaluate_by_block
from dagwright.effects.nuisance.models import build_outcome_request, fit_conditional_mean
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.effects.specification.ordering import ROW_INDEX_COLUMN, add_row_index
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import NoOverlapError
from dagwright.models.design.block_context import BlockContext
from dagwright.models.families.glm import POISSON
from dagwright.models.fitting.fitted_model import FittedGLM, compute_hc2_factor
from dagwright.models.inference.influence import InfluenceTerm, compute_model_influence
from dagwright.models.inference.sampling_design import JointEstimate, sum_cross_products
from dagwright.models.inference.stacked_equations import WeightedAverage, evaluate_with_jacobian, linearise_averages
from dagwright.tables.dataset import BLOCK_ROWS, Array, InMemoryDataset


@dataclass(frozen=True, eq=False)
class MatchedSample:
    rows: InMemoryDataset
    spec: EstimationSpec
    arms: Sequence[ArmMatches]
    matched_mask: Array
    """Flags the rows of the target population that have a match in every arm."""
    usage_weights: Array
    """For each arm, the weight of each observation as a donor."""
    weights: Array
    """For each arm, the total weight of each observation's outcome, excluding its sampling weight."""

    @classmethod
    def from_matches(
        cls, rows: InMemoryDataset, spec: EstimationSpec, arms: Sequence[ArmMatches], matched_mask: Array
    ) -> "MatchedSample":
        sampling_weights = rows.block.weights
        recipient_weights = matched_mask if sampling_weights is None else matched_mask * sampling_weights
        donor_weights = usage_weights = np.array([arm.sum_usage_weights(recipient_weights) for arm in arms])
        if sampling_weights is not None:
            donor_weights = usage_weights * _predict_inverse_sampling_weight(rows, spec)
        weights = donor_weights + [arm.indicators * matched_mask for arm in arms]
        return cls(rows, spec, arms, matched_mask, usage_weights, weights)

    @property
    def has_abadie_imbens_errors(self) -> bool:
        """The Abadie-Imbens variance assumes independent, identically distributed observations."""
        return not (self.rows.clusters or self.rows.weighted or self.rows.stratification)


@dataclass(frozen=True, eq=False)
class _SubgroupAggregator:
    """Aggregates values for each arm and row into subgroup means and per-observation contributions."""

    rows: InMemoryDataset
    group: str | None
    total_weights: Array

    @classmethod
    def from_sample(cls, sample: MatchedSample) -> "_SubgroupAggregator":
        aggregator = cls(add_row_index(sample.rows), sample.spec.estimand.group, np.empty(0))
        total_weights = aggregator.sum_by_subgroup(sample.matched_mask[None])
        if not total_weights.all():
            raise NoOverlapError(f"A group of {aggregator.group} has no matched row to describe.")
        return replace(aggregator, total_weights=total_weights)

    def sum_by_subgroup(self, values: Array) -> Array:
        context = BlockContext(self.rows.block)
        values = context.apply_weights(values)
        if self.group is None:
            return np.atleast_2d(np.asarray(values.sum(axis=1)))
        level_count = len(self.rows.columns[self.group].levels)
        subgroup_sums = np.array([np.bincount(context[self.group], row, level_count) for row in values]).T
        return np.vstack([values.sum(axis=1), subgroup_sums])

    def compute_contributions(self, context: BlockContext, values: Array) -> Array:
        """Scale a block's values, with a row for each subgroup and arm."""
        indicators = np.ones((1, context.block.size))
        if self.group is not None:
            indicators = np.vstack([indicators, context[self.group] == np.arange(len(self.total_weights) - 1)[:, None]])
        return np.reshape(values * (indicators / self.total_weights)[:, None], (-1, context.block.size))

    @property
    def block_row_count(self) -> int:
        return max(1_024, BLOCK_ROWS // len(self.total_weights))

    def sum_products(self, influence: Callable[[BlockContext], Array]) -> Array:
        return sum_cross_products(self.rows, influence, self.block_row_count)


def _take_rows(values: Array, context: BlockContext) -> Array:
    return values.take(context[ROW_INDEX_COLUMN], axis=-1)


def compute_matching_estimate(
    sample: MatchedSample, outcome: FittedGLM, contrast_index: ContrastIndex, propensity: BalancingWeights | None
) -> JointEstimate:
    """Estimate the quantities of `contrast_index`. `propensity` is None unless rows were matched on it."""
    spec, matched_mask, aggregator = sample.spec, sample.matched_mask, _SubgroupAggregator.from_sample(sample)

    def compute_fitted_values(context: BlockContext) -> Array:
        raw_residuals = outcome.compute_residuals(context).value
        means = (outcome.predict_mean(context, arm.intervention).value for arm in spec.estimand.arms)
        return np.array([raw_residuals, raw_residuals * compute_hc2_factor(outcome.compute_leverage(context)), *means])

    fitted_values = evaluate_by_block(sample.rows, compute_fitted_values)
    raw_residuals, residuals, predicted = fitted_values[0], fitted_values[1], fitted_values[2:] * matched_mask
    means = aggregator.sum_by_subgroup(predicted + sample.weights * raw_residuals) / aggregator.total_weights
    values, jacobian = evaluate_with_jacobian(means.ravel(), contrast_index.derive_quantities)

    def build_centred_influence(outcomes: Array) -> Callable[[BlockContext], Array]:
        return lambda context: aggregator.compute_contributions(
            context, _take_rows(outcomes, context) - means[..., None] * _take_rows(matched_mask, context)
        )

    prediction_influence = build_centred_influence(predicted)

    def compute_influence(context: BlockContext) -> list[InfluenceTerm]:
        """Each residual counts as often as it is used (Otsu and Rai 2017)."""
        indices = context[ROW_INDEX_COLUMN]
        loadings = jacobian @ aggregator.compute_contributions(context, sample.weights[:, indices])
        shares = aggregator.compute_contributions(context, np.tile(matched_mask[indices], (len(sample.arms), 1)))
        return [
            InfluenceTerm(jacobian @ prediction_influence(context), np.abs(jacobian) @ shares),
            InfluenceTerm(loadings * raw_residuals[indices], loadings, outcome),
        ]

    joint = spec.sampling.compute_covariance(aggregator.rows, values, compute_influence, aggregator.block_row_count)
    if not sample.has_abadie_imbens_errors:
        return joint
    imputed_outcomes = predicted + [matched_mask * arm.impute_values(residuals) for arm in sample.arms]
    known_score_covariance, score_correction = _compute_abadie_imbens_covariance(
        sample, aggregator, build_centred_influence(imputed_outcomes), residuals, propensity
    )
    covariance = jacobian @ (known_score_covariance + score_correction) @ jacobian.T
    if (covariance.diagonal() < 0).any():
        # In a small sample the propensity score correction can make a variance negative, so omit it.
        covariance = jacobian @ known_score_covariance @ jacobian.T
    return replace(joint, covariance=covariance)


def _compute_abadie_imbens_covariance(
    sample: MatchedSample,
    aggregator: _SubgroupAggregator,
    imputed_influence: Callable[[BlockContext], Array],
    residuals: Array,
    propensity: BalancingWeights | None,
) -> tuple[Array, Array | float]:
    """Return the means' covariance for a known propensity score, and the correction for estimating it."""
    arms, matched_mask, usage_weights = sample.arms, sample.matched_mask, sample.usage_weights
    # The variance of the imputed outcomes omits the cross-products between different uses of one donor.
    squared_weights = [arm.sum_usage_weights(matched_mask, power=2) for arm in arms]
    reuse_factors = usage_weights * (usage_weights + 2 * matched_mask) - squared_weights
    masks = [arm.indicators for arm in arms] if propensity else reuse_factors > 1e-12
    local_estimates = [arm.estimate_local_variance(residuals, mask) for arm, mask in zip(arms, masks, strict=True)]
    deviations, variances = np.stack(local_estimates, axis=1)
    excess_variance = aggregator.sum_by_subgroup(reuse_factors * variances) / aggregator.total_weights**2
    known_score_covariance = aggregator.sum_products(imputed_influence) + np.diag(excess_variance.ravel())
    if propensity is None:
        return known_score_covariance, 0.0
    propensity_influence = _build_propensity_influence(propensity, aggregator, deviations)
    weighted_deviations = usage_weights * deviations

    def stack_influences(context: BlockContext) -> Array:
        score_term = propensity_influence(context)
        deviation_term = aggregator.compute_contributions(context, _take_rows(weighted_deviations, context))
        return np.vstack([score_term, imputed_influence(context) + deviation_term + score_term / 2])

    cross_products = aggregator.sum_products(stack_influences)[: excess_variance.size, excess_variance.size :]
    return known_score_covariance, cross_products + cross_products.T


def _build_propensity_influence(
    propensity: BalancingWeights, aggregator: _SubgroupAggregator, deviations: Array
) -> Callable[[BlockContext], Array]:
    """Return a function for each observation's influence on the means through the fitted propensity score.

    A mean has the same derivative in the score as the inverse-probability-weighted mean of `deviations`, the part of
    the residuals that the score does not explain.
    """

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        weights = propensity.get_arm_weights(context)
        for index, contribution in enumerate(
            aggregator.compute_contributions(context, _take_rows(deviations, context))
        ):
            yield WeightedAverage(weights[index % len(weights)] * contribution)

    fits = propensity.model.fits
    linearization = linearise_averages(aggregator.rows, generate_averages, fits)
    directions = {
        fit: fit.solver.solve_system(gradient * linearization.weights)
        for fit, gradient in zip(fits, linearization.gradients, strict=True)
    }
    return lambda context: np.sum([compute_model_influence(fit, context, directions[fit]) for fit in fits], axis=0)


def _predict_inverse_sampling_weight(rows: InMemoryDataset, spec: EstimationSpec) -> Array:
    """Return the expected inverse sampling weight of each observation, given exposure and covariates.

    A nearest neighbour is a draw from the sample, not from the population. Its sampling weight times this value
    corrects for that; the product is 1 if the weights depend on nothing else.
    """
    mean_weight = BlockContext(rows.block).sum_weighted(1.0) / rows.n

    def compute_inverse_weight(context: BlockContext) -> Array:
        assert context.block.weights is not None
        return mean_weight / context.block.weights

    request = build_outcome_request(spec, response=compute_inverse_weight, family=POISSON)
    fit = fit_conditional_mean(rows, request, "the weights", flexible=spec.options.flexible).fit
    return evaluate_by_block(rows, lambda context: fit.predict_mean(context).value / mean_weight)
