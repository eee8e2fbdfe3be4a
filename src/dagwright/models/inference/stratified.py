"""Sums of influence values over PSUs, centred within strata: Taylor linearisation (Binder 1983).

A PSU with no row in the analysis has a total of 0, so it enters through its stratum's count alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dagwright.models.design.matrix import GroupSums, compute_cross_products
from dagwright.models.fitting.fitted_model import compute_hc2_factor
from dagwright.models.inference.influence import (
    InfluenceFunction,
    InfluenceMoments,
    UnitTerm,
    compute_cluster_terms,
    compute_observation_terms,
)
from dagwright.tables.dataset import Array, Block, Dataset, Stratification

_MAX_ABSORBED_SHARE = 0.9


def sum_stratified_moments(
    rows: Dataset, influence: InfluenceFunction, block_row_count: int, needs_leverage: bool
) -> InfluenceMoments:
    """Make one pass over `rows`, and a second for the leverage of the strata if `needs_leverage`."""
    design = rows.stratification
    assert design is not None
    if design.cluster_strata is None:
        summarise_block = partial(_summarise_observations, design, influence)
        cross_products, unit_sums, sums = rows.map_reduce(summarise_block, block_row_count)
    else:
        terms = compute_cluster_terms(rows, influence, block_row_count)
        cross_products, unit_sums, sums = _summarise_units(design, terms, design.cluster_strata, None)
    # Each of `sums` has shape (term_count, quantity_count, stratum_count).
    values, raw_values, variances, squared_variances, leverage_sums = sums
    centring, bessel = _compute_centring(design)
    totals = values.sum(axis=0)
    term_sums = np.array(
        [
            np.maximum(unit_sums[0] - values**2 @ (centring * bessel), 0),
            variances.sum(axis=-1),
            # Half the variance of the variance estimator, under normality (Satterthwaite 1946).
            squared_variances @ ((1 - 2 * centring) * bessel**2) + variances**2 @ (centring * bessel) ** 2,
            leverage_sums.sum(axis=-1),
            np.maximum(unit_sums[1] - raw_values**2 @ (centring * bessel), 0),
        ]
    )
    moments = InfluenceMoments(cross_products - totals * (centring * bessel) @ totals.T, term_sums)
    if not needs_leverage:
        return moments
    # Centring restores what a fit absorbs of a whole stratum's total, so only its leverage within strata is a loss.
    absorbed = leverage_sums - centring * variances * _compute_stratum_leverage(rows, influence, block_row_count)
    denominators = np.where(term_sums[1] > 0, term_sums[1], np.inf)
    partial_leverage = (squared_variances - centring * variances**2) @ bessel / denominators**2
    leverage = np.maximum(absorbed @ bessel / denominators, partial_leverage)
    is_absorbed = (unit_sums[0] * (leverage > _MAX_ABSORBED_SHARE)).sum(axis=0) > unit_sums[0].sum(axis=0) / 2
    return replace(moments, leverage=leverage, is_absorbed=is_absorbed)


def _compute_centring(design: Stratification) -> tuple[Array, Array]:
    """Return 1 / n and n / (n - 1) for each stratum of n PSUs. A single PSU is centred on 0, the overall mean."""
    counts = design.unit_counts
    return (counts > 1) / counts, counts / np.maximum(counts - 1, 1)


def _summarise_observations(design: Stratification, influence: InfluenceFunction, block: Block) -> tuple[Array, ...]:
    assert block.strata is not None
    return _summarise_units(design, compute_observation_terms(influence, block), block.strata, block.counts)


def _summarise_units(
    design: Stratification, terms: Sequence[UnitTerm], strata: Array, counts: Array | None
) -> tuple[Array, ...]:
    """Return the uncentred cross-products, each term's uncentred squares, and each term's sums by stratum."""
    counts = np.ones(len(strata)) if counts is None else counts
    factors, multipliers = design.variance_factors[strata], counts * _compute_centring(design)[1][strata]
    total, unit_sums, sums = np.zeros_like(terms[0].values), [], []
    for term in terms:
        raw_values, variances = term.values * np.sqrt(factors), term.variances * factors
        total += (values := raw_values * compute_hc2_factor(term.leverage))
        unit_sums.append([values**2 @ multipliers, raw_values**2 @ multipliers])
        variances = np.broadcast_to(variances, values.shape)
        summands = values, raw_values, variances, variances**2, variances * term.leverage
        sums.append([GroupSums(each).sum_by_group(strata, len(design.unit_counts), counts).T for each in summands])
    return compute_cross_products(total * multipliers, total), np.swapaxes(unit_sums, 0, 1), np.swapaxes(sums, 0, 1)


def _compute_stratum_leverage(rows: Dataset, influence: InfluenceFunction, block_row_count: int) -> Array:
    assert rows.stratification is not None
    by_stratum = rows.map_blocks(lambda block: replace(block, clusters=block.strata))
    by_stratum = replace(by_stratum, clusters=len(rows.stratification.unit_counts))
    terms = compute_cluster_terms(by_stratum, influence, block_row_count)
    return np.array([np.broadcast_to(term.leverage, term.values.shape) for term in terms])
