"""Averages of predictions, with one M-estimation variance over all the models that they use.

Stefanski and Boos (2002). Two passes over the rows, and one more for each chained fit.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import DualArray, ResidualLeaf, RowValues, get_primal
from dagwright.models.families.glm import PROBIT
from dagwright.models.fitting.fitted_model import FittedGLM, FittedModel, get_design_matrix
from dagwright.models.inference.influence import InfluenceTerm, build_model_term, compute_model_influence
from dagwright.models.inference.sampling_design import JointEstimate, SamplingDesign
from dagwright.tables.dataset import BLOCK_ROWS, Array, Block, Dataset


class WeightedAverage(NamedTuple):
    """The quantity sum(numerator) / sum(weight), both sums taken with counts and sampling weights."""

    numerator: RowValues
    weight: RowValues = 1.0


AveragesFunction = Callable[[BlockContext], Iterable[WeightedAverage]]
SmoothTransform = Callable[[Array], Sequence[complex] | Array]
"""A smooth function of the averages. It must accept complex input, for complex-step differentiation."""


@dataclass(frozen=True, eq=False)
class LinearisedAverages:
    values: Array
    weights: Array
    gradients: list[Array]
    """For each fit, the derivative of each average (a column) in each parameter."""


def linearise_averages(
    rows: Dataset | BlockContext, averages: AveragesFunction, fits: Sequence[FittedModel]
) -> LinearisedAverages:
    """Compute the averages and their derivatives in one pass, or on a single `BlockContext`."""

    def summarise_block(context: BlockContext) -> tuple[Array, list[Array]]:
        return _compute_sums_and_gradients(
            context, (summand for average in averages(context) for summand in average), fits
        )

    if isinstance(rows, BlockContext):
        sums, gradients = summarise_block(rows)
    else:
        sums, gradients = rows.map_reduce(
            lambda block: summarise_block(BlockContext(block, track_derivatives=True)), get_block_row_count(fits)
        )
    weights = sums[1::2]
    with np.errstate(all="ignore"):
        values = sums[::2] / weights
        return LinearisedAverages(
            values, weights, [(gradient[:, ::2] - gradient[:, 1::2] * values) / weights for gradient in gradients]
        )


def solve_stacked_equations(
    rows: Dataset,
    sampling: SamplingDesign,
    averages: AveragesFunction,
    fits: Sequence[FittedModel],
    transform: SmoothTransform | None = None,
    small_sample_factor: Callable[[BlockContext], Array | float] | None = None,
) -> JointEstimate:
    """Estimate the averages, or `transform` applied to them.

    `fits` are all the models that they use, in fitting order. `small_sample_factor` multiplies each observation's
    influence, for estimators that use no fit's residuals.
    """
    linearised = linearise_averages(rows, averages, fits)
    values, jacobian = evaluate_with_jacobian(linearised.values, transform)
    gradients = [gradient @ jacobian.T for gradient in linearised.gradients]
    directions, non_estimable_parameters = _backpropagate_gradients(rows, fits, gradients)
    means, scaled_jacobian = linearised.values, jacobian / linearised.weights

    def compute_influence(context: BlockContext) -> list[InfluenceTerm]:
        direct_term, residual_terms = _split_direct_influence(context, averages(context), means, scaled_jacobian)
        terms = [direct_term]
        for fit, direction in zip(fits, directions, strict=True):
            if isinstance(fit, FittedGLM):
                terms.append(term := build_model_term(fit, context, direction))
                if residual_term := residual_terms.pop(fit, None):
                    term.values[:] += residual_term.values
                    term.loadings[:] += residual_term.loadings
            else:
                direct_term.values[:] += compute_model_influence(fit, context, direction)
        terms += residual_terms.values()
        if small_sample_factor is None:
            return terms
        factor = small_sample_factor(context)
        return [term._replace(values=term.values * factor) for term in terms]

    joint = sampling.compute_covariance(rows, values, compute_influence, get_block_row_count(fits))
    # Shrinkage bias, squared and averaged over the prior, is part of the error (Wahba 1983; Nychka 1988).
    squared_bias = sum(
        fit.design.prior.scale * (direction.T * fit.design.penalties) @ direction
        for fit, direction in zip(fits, directions, strict=True)
        if fit.design.prior
    )
    return replace(joint, covariance=joint.covariance + squared_bias, non_estimable_parameters=non_estimable_parameters)


def _split_direct_influence(
    context: BlockContext, averages: Iterable[WeightedAverage], means: Array, jacobian: Array
) -> tuple[InfluenceTerm, dict[object, InfluenceTerm]]:
    """Return the influence at fixed parameters: a remainder, and a term for each model whose residuals are averaged."""
    deviations, weights = np.empty((2, len(means), context.block.size))
    partials: dict[ResidualLeaf, Array] = {}
    for index, (numerator, weight) in enumerate(averages):
        weights[index] = get_primal(weight)
        np.subtract(get_primal(numerator), means[index] * get_primal(weight), out=deviations[index])
        for leaf, derivative in numerator.partials.items() if isinstance(numerator, DualArray) else ():
            if leaf not in partials:
                partials[leaf] = np.zeros_like(deviations)
            partials[leaf][index] = derivative
    direct_term, residual_terms = InfluenceTerm(jacobian @ deviations, np.abs(jacobian) @ weights), {}
    for leaf, derivatives in partials.items():
        loadings, fit = jacobian @ derivatives, leaf.model if isinstance(leaf.model, FittedGLM) else None
        direct_term.values[:] -= (values := loadings * leaf.residuals)
        if fit and fit.family.name == PROBIT.name:  # The only link whose score is not the residual.
            scores = fit.get_likelihood_terms(context)[1]
            loadings *= np.divide(leaf.residuals, scores, np.zeros_like(scores), where=scores != 0)
        residual_terms[leaf.model] = InfluenceTerm(values, loadings, fit)
    return direct_term, residual_terms


def get_block_row_count(fits: Sequence[FittedModel]) -> int:
    return min((fit.design.block_row_count for fit in fits), default=BLOCK_ROWS)


def evaluate_with_jacobian(values: Array, transform: SmoothTransform | None) -> tuple[Array, Array]:
    """Apply `transform`, with its Jacobian by the complex step, which is exact to rounding."""
    if transform is None:
        return values, np.eye(len(values))
    steps = 1e-20 * np.where(values == 0, 1, np.abs(values))
    perturbed_values = np.array([transform(values + 1j * step) for step in np.diag(steps)])
    return perturbed_values[0].real, (perturbed_values.imag / steps[:, None]).T


def _compute_sums_and_gradients(
    context: BlockContext, summands: Iterable[RowValues], fits: Sequence[FittedModel]
) -> tuple[Array, list[Array]]:
    """Consume `summands` one at a time, so that memory use is independent of their count."""
    sums: list[float] = []
    gradients_by_fit: dict[object, list[Array]] = {fit: [] for fit in fits}
    for summand in summands:
        sums.append(context.sum_weighted(get_primal(summand)))
        for fit in fits:
            gradients_by_fit[fit].append(np.zeros(len(fit.parameters)))
        if isinstance(summand, DualArray):
            for leaf, derivative in summand.partials.items():
                out = gradients_by_fit[leaf.fit][-1][leaf.offset :]
                leaf.matrix.add_transposed_product(context.apply_weights(derivative), out)
    return np.array(sums), [np.array(gradients_by_fit[fit]).T for fit in fits]


def _backpropagate_gradients(
    rows: Dataset, fits: Sequence[FittedModel], gradients: list[Array]
) -> tuple[list[Array], tuple[tuple[FittedModel, int], ...]]:
    """In reverse fitting order, solve for H^-1 times each gradient, and add a chained fit's cross-derivatives to the
    gradients of earlier fits.
    """
    directions: list[Array] = []
    non_estimable_parameters: list[tuple[FittedModel, int]] = []
    for fit_index, fit in reversed(list(enumerate(fits))):
        directions.insert(0, fit.solver.solve_system(gradients[fit_index]))
        if len(fit.solver.dropped_indices):
            is_required = fit.solver.flag_non_estimable(gradients[fit_index]).any(axis=1)
            non_estimable_parameters += [(fit, int(parameter)) for parameter in fit.solver.dropped_indices[is_required]]
        if fit.depends_on_fits:
            for gradient, cross_derivative in zip(
                gradients, _compute_cross_derivatives(rows, fit, directions[0], fits), strict=True
            ):
                gradient += cross_derivative
    return directions, tuple(non_estimable_parameters)


def _compute_cross_derivatives(
    rows: Dataset, fit: FittedModel, direction: Array, fits: Sequence[FittedModel]
) -> list[Array]:
    def summarise_block(block: Block) -> list[Array]:
        context = BlockContext(block, track_derivatives=True)
        (score,) = fit.compute_scores(context)
        summands = (score * row for row in get_design_matrix(context, fit.design).multiply_parameters(direction))
        return _compute_sums_and_gradients(context, summands, fits)[1]

    return rows.map_reduce(summarise_block, get_block_row_count(fits))
