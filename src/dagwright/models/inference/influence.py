"""Influence values, and their sums over independent units: the clusters, or else the observations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.matrix import GroupSums, compute_cross_products
from dagwright.models.fitting.fitted_model import (
    NEGLIGIBLE_LEVERAGE,
    FittedGLM,
    FittedModel,
    compute_hc2_factor,
    get_design_matrix,
)
from dagwright.tables.dataset import Array, Block, Dataset

_MAX_PROJECTION_ELEMENTS, _MAX_PROJECTION_OPERATIONS = 4e6, 2e9


class InfluenceTerm(NamedTuple):
    """The part of the influence values that comes from one random source, such as a model's residuals.

    Arrays have shape (quantity_count, row_count), and exclude counts and sampling weights.
    """

    values: Array
    loadings: Array
    """The derivative of `values` in the source."""
    fit: FittedGLM | None = None
    """The regression whose score residuals are the source."""


InfluenceFunction = Callable[[BlockContext], Sequence[InfluenceTerm]]
"""Returns the same terms, in the same order, on every block."""


def wrap_influence(influence: Callable[[BlockContext], Array]) -> InfluenceFunction:
    """Return influence values as one term, to which no leverage correction applies."""
    return lambda context: [InfluenceTerm(values := influence(context), values[:1])]


class UnitTerm(NamedTuple):
    values: Array
    variances: Array
    """Those of `values`, up to a factor, if the source were independent and homoskedastic."""
    leverage: Array | float


@dataclass(frozen=True, eq=False)
class InfluenceMoments:
    cross_products: Array
    """Of each unit's total influence, in which every term is divided by sqrt(1 - leverage)."""
    term_sums: Array
    """Of shape (5, term_count, quantity_count): squared values, variances, squared variances, variances x leverage,
    and squared values before the division."""
    leverage: Array | None = None
    """Each term's mean leverage within strata."""
    is_absorbed: Array | bool = False
    """True for each quantity whose model leaves no residual variation within strata."""

    def __add__(self, other: "InfluenceMoments") -> "InfluenceMoments":
        return InfluenceMoments(self.cross_products + other.cross_products, self.term_sums + other.term_sums)


def sum_influence_moments(rows: Dataset, influence: InfluenceFunction, block_row_count: int) -> InfluenceMoments:
    """Make one pass over `rows`, without regard to strata."""
    if rows.clusters:
        return _sum_moments(compute_cluster_terms(rows, influence, block_row_count), None)
    return rows.map_reduce(
        lambda block: _sum_moments(compute_observation_terms(influence, block), block.counts), block_row_count
    )


def compute_observation_terms(influence: InfluenceFunction, block: Block) -> list[UnitTerm]:
    context = BlockContext(block, track_residuals=True)
    return [
        UnitTerm(
            term.values if block.weights is None else term.values * block.weights,
            _compute_variances(context, term),
            _allow_for_selection(term.fit, term.fit.compute_leverage(context)) if term.fit else 0.0,
        )
        for term in influence(context)
    ]


def compute_model_influence(fit: FittedModel, context: BlockContext, directions: Array) -> Array:
    """Return each observation's influence through the parameters of `fit`. `directions` is H^-1 times the gradients."""
    matrix, parameter_count = get_design_matrix(context, fit.design), fit.design.parameter_count
    first_term, *other_terms = (
        matrix.multiply_parameters(directions[k * parameter_count : (k + 1) * parameter_count]) * get_primal(score)
        for k, score in enumerate(fit.compute_scores(context))
    )
    influence: Array = sum(other_terms, first_term)
    return influence


def build_model_term(fit: FittedGLM, context: BlockContext, directions: Array) -> InfluenceTerm:
    """Return `compute_model_influence` as a term."""
    loadings = get_design_matrix(context, fit.design).multiply_parameters(directions)
    if np.ndim(fit_weights := get_primal(fit.compute_fit_weights(context))):
        loadings *= fit_weights
    return InfluenceTerm(loadings * fit.get_likelihood_terms(context)[1], loadings, fit)


def _allow_for_selection(fit: FittedGLM, leverage: Array | float) -> Array | float:
    """Selected terms absorb more noise than fixed ones, so their residuals get the leave-one-out (HC3) factor."""
    return leverage * (2 - leverage) if fit.design.prior and fit.design.prior.is_selected else leverage


def _compute_variances(context: BlockContext, term: InfluenceTerm) -> Array:
    weights = context.block.weights
    variances: Array = np.square(term.loadings if weights is None else term.loadings * weights)
    if term.fit and (information := term.fit.get_likelihood_terms(context)[2]) is not None:
        variances *= information
    return variances


def _sum_moments(terms: Sequence[UnitTerm], counts: Array | None) -> InfluenceMoments:
    total, term_sums = np.zeros_like(terms[0].values), np.empty((5, len(terms), len(terms[0].values)))
    for index, (values, variances, leverage) in enumerate(terms):
        term_sums[4, index] = np.vecdot(values if counts is None else values * counts, values)
        values = values * compute_hc2_factor(leverage) if np.any(leverage) else values
        counted = variances if counts is None else variances * counts
        variance_sums = counted.sum(axis=1)
        total += values
        term_sums[0, index] = np.vecdot(values if counts is None else values * counts, values)
        term_sums[1, index] = variance_sums
        term_sums[2, index] = np.vecdot(counted, variances)
        term_sums[3, index] = np.vecdot(counted, leverage) if np.ndim(leverage) else variance_sums * leverage
    cross_products = compute_cross_products(total if counts is None else total * counts, total)
    return InfluenceMoments(cross_products, term_sums)


def compute_cluster_terms(rows: Dataset, influence: InfluenceFunction, block_row_count: int) -> list[UnitTerm]:
    """A cluster's leverage is that of its block of the hat matrix, in the direction of its loadings."""
    cluster_count, row_count = rows.clusters, rows.size
    block_row_count = max(block_row_count, min(cluster_count, 2**18))

    def summarise_block(block: Block) -> list[tuple[Array, Array, Array | None, Array | None]]:
        assert block.clusters is not None
        context, clusters = BlockContext(block, track_residuals=True), block.clusters.astype(np.intp, copy=False)
        counts = np.ones(block.size) if block.counts is None else block.counts
        row_weights, sums = context.apply_weights(np.ones(block.size)), []
        for term in influence(context):
            projections = norms = None
            if term.fit and _needs_cluster_leverage(term.fit, len(term.values), cluster_count, row_count):
                projections, norms = _project_loadings(context, term.fit, term.loadings, clusters, cluster_count)
            values = GroupSums(term.values).sum_by_group(clusters, cluster_count, row_weights)
            variances = GroupSums(_compute_variances(context, term)).sum_by_group(clusters, cluster_count, counts)
            sums.append((values.T, variances.T, projections, norms))
        return sums

    probe = BlockContext(rows.sample_rows(64).block.take(slice(1)), track_residuals=True)
    terms = []
    for term, (values, variances, projections, norms) in zip(
        influence(probe), rows.map_reduce(summarise_block, block_row_count), strict=True
    ):
        leverage: Array | float = 0.0
        if term.fit and projections is not None and norms is not None:
            explained = np.array([np.vecdot(each, term.fit.solver.solve_system(each.T).T) for each in projections])
            leverage = _allow_for_selection(
                term.fit, np.divide(explained, norms, np.zeros_like(norms), where=norms > 0)
            )
        terms.append(UnitTerm(values, variances, leverage))
    return terms


def _needs_cluster_leverage(fit: FittedGLM, quantity_count: int, cluster_count: int, row_count: int) -> bool:
    """If not, the covariance step uses the partial leverage, a lower bound that needs no projection."""
    return (
        fit.effective_rank / cluster_count >= NEGLIGIBLE_LEVERAGE
        and quantity_count * cluster_count * fit.design.parameter_count <= _MAX_PROJECTION_ELEMENTS
        and quantity_count * row_count * fit.design.dense_column_count <= _MAX_PROJECTION_OPERATIONS
    )


def _project_loadings(
    context: BlockContext, fit: FittedGLM, loadings: Array, clusters: Array, cluster_count: int
) -> tuple[Array, Array]:
    """Return X' W a and a' W a for each quantity and cluster, where `loadings` is a times the fit's own weights."""
    matrix, information = get_design_matrix(context, fit.design), fit.get_likelihood_terms(context)[2]
    fit_weights = get_primal(fit.compute_fit_weights(context))
    weighted = context.apply_weights(loadings * (fit_weights > 0) * (1.0 if information is None else information))
    squares = weighted * loadings / np.where(fit_weights > 0, fit_weights, 1)
    return (
        np.array([matrix.sum_by_group(clusters, cluster_count, row, fit.design.parameter_count) for row in weighted]),
        np.array([np.bincount(clusters, row, cluster_count) for row in squares]),
    )
