"""How the rows were sampled, and the one step from influence values to a covariance and degrees of freedom."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dagwright.errors import DataError, NotSupportedError
from dagwright.formula.tree import Survey
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.fitting.fitted_model import FittedModel, compute_hc2_factor
from dagwright.models.inference.dominant_weight import compute_pooled_variances
from dagwright.models.inference.influence import (
    InfluenceFunction,
    InfluenceMoments,
    sum_influence_moments,
    wrap_influence,
)
from dagwright.models.inference.wald import Estimate, build_wald_estimate
from dagwright.models.preparation.tables import copy_columns, name_cluster_copies
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table
from dagwright.tables.dataset import Array, Dataset

if TYPE_CHECKING:
    from dagwright.models.inference.survey import SurveySample

_MIN_DF = 0.1
"""Below this, one unit hides over nine tenths of the variance, which even 1 degree of freedom cannot make up for."""
_MAX_FEW_CLUSTER_DF = 4
"""Up to this, over 1 in 100 clustered variances are below a tenth of the true one."""


@dataclass(frozen=True, kw_only=True)
class SamplingDesign:
    """The columns that describe the sample."""

    counts: str | None = None
    weights: str | None = None
    cluster: str | None = None
    second_cluster: str | None = None
    sample: "SurveySample | None" = None

    def declare_survey(self, table: Table, survey: Survey) -> "SamplingDesign":
        """Count the PSUs of `table`, which must not yet be restricted to a subpopulation."""
        from dagwright.models.inference.survey import SurveySample

        if self.second_cluster:
            raise NotSupportedError(
                f"A survey design takes one column in {format_option('cluster')}: that of the first-stage units (PSUs)."
            )
        return replace(self, sample=SurveySample.from_table(table, survey, self.cluster, self.weights, self.counts))

    def load_dataset(self, table: Table, names: list[str], **coding: Any) -> Dataset:
        group_names, stratum_name, notes = [], None, []
        if self.second_cluster:
            copies = name_cluster_copies((str(self.cluster), self.second_cluster))
            table, group_names = copy_columns(table, copies), list(copies)
            notes.append(f"Standard errors are clustered two ways, by {self.cluster} and by {self.second_cluster}.")
        if self.sample:
            table, stratum_name = self.sample.add_stratum_column(table, names)
            group_names += [stratum_name] if stratum_name else []
        coding |= {role: [*coding.get(role, ()), *group_names] for role in ("categorical", "identifiers")}
        rows = table.load_dataset(
            [*names, *group_names], counts=self.counts, weights=self.weights, cluster=self.cluster, **coding
        )
        rows = self.sample.stratify_dataset(rows, stratum_name) if self.sample else rows
        if has_few_clusters(rows):
            remedy = f" If the numbers in {self.cluster} repeat across strata, name those in {format_option('strata')}."
            notes.append(
                f"{rows.clusters} clusters give an unreliable variance, so no confidence interval uses a smaller one "
                f"than independent rows would have.{remedy * (stratum_name is None)}"
            )
        return replace(rows, notes=(*notes, *rows.notes)) if notes else rows

    def compute_covariance(
        self, rows: Dataset, values: Array, influence: InfluenceFunction, block_row_count: int
    ) -> "JointEstimate":
        """Return `values` with their bias-reduced covariance and Satterthwaite's df (Bell and McCaffrey 2002).

        Each unit's residual term is divided by sqrt(1 - leverage). A term's df is its effective number of units
        times (1 - mean leverage), and the terms' df are pooled as by Welch. A survey's units are centred within
        their strata, and the df are at most the design's.
        """
        if self.second_cluster:
            return self._compute_two_way_covariance(rows, values, influence, block_row_count)
        if rows.clusters == 1:
            raise DataError("All rows are in one cluster, so no standard error can be computed.")
        assert rows.stratification or not self.sample, "The rows must keep the strata that load_dataset gave them."
        moments = _sum_moments(rows, influence, block_row_count)
        variances, totals, squares, leverage_sums, uncorrected = moments.term_sums
        partial_leverage = _divide(squares, totals**2, 0)
        applied_leverage = _divide(leverage_sums, totals, 0)
        # Any estimator absorbs at least a unit's share of the loadings, even where no leverage was computed.
        leverage = np.maximum(applied_leverage, partial_leverage) if moments.leverage is None else moments.leverage
        corrected = variances * (compute_hc2_factor(leverage) / compute_hc2_factor(applied_leverage)) ** 2
        shares = _divide(corrected, corrected.sum(axis=0), 0)
        inverse_term_df = partial_leverage / np.maximum(1 - leverage, 1e-6)
        inverse_df = (shares**2 * inverse_term_df).sum(axis=0)
        df = np.minimum(_divide(1, inverse_df, np.inf), max(count_design_df(rows), 1))
        factors = np.sqrt(_divide(corrected.sum(axis=0), variances.sum(axis=0), 1))
        covariance = moments.cross_products * np.outer(factors, factors)
        if rows.weighted and not (rows.clusters or rows.stratification) and (df < 1).any():
            pooled_variances, pooled_df = compute_pooled_variances(rows, influence, block_row_count)
            is_pooled = (df < 1) & (pooled_df >= 1)
            covariance += np.diag((pooled_variances - covariance.diagonal()).clip(0) * is_pooled)
            df = np.where(is_pooled, pooled_df, df)
        # A subgroup can lie in a few of many clusters. If its term is small by accident, the pooled df hide that.
        rests_on_few_clusters = (inverse_term_df >= 1 / _MAX_FEW_CLUSTER_DF).any(axis=0)
        rests_on_few_clusters &= bool(rows.clusters)
        if (is_floored := rests_on_few_clusters | has_few_clusters(rows)).any():
            shortfall = compute_variance_floor(rows, influence, block_row_count) - covariance.diagonal()
            covariance += np.diag(shortfall.clip(0) * is_floored)
        return JointEstimate(
            sampling=self,
            values=values,
            covariance=covariance,
            df=np.maximum(df, 1),
            is_unreplicated=(df < _MIN_DF) | moments.is_absorbed,
            uncorrected_term_variances=uncorrected,
        )

    def _compute_two_way_covariance(
        self, rows: Dataset, values: Array, influence: InfluenceFunction, block_row_count: int
    ) -> "JointEstimate":
        """Add the covariances of the two dimensions, less that of their intersection (Cameron et al. 2011).

        No variance is taken below either dimension's own, and the df are the smaller.
        """
        first, second = name_cluster_copies((str(self.cluster), str(self.second_cluster)))
        one_way = replace(self, second_cluster=None)
        by_first, by_second, by_both = (
            one_way.compute_covariance(_cluster_by_columns(rows, names), values, influence, block_row_count)
            for names in ([first], [second], [first, second])
        )
        own_variances = np.maximum(by_first.covariance.diagonal(), by_second.covariance.diagonal())
        covariance = by_first.covariance + by_second.covariance - by_both.covariance
        scales = np.sqrt(own_variances) + 1e-150
        eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(scales, scales))
        projection = eigenvectors * np.maximum(eigenvalues, 1e-12) @ eigenvectors.T
        scales = np.sqrt(np.maximum(own_variances, covariance.diagonal()) / projection.diagonal())
        return replace(
            by_first,
            sampling=replace(self, cluster=f"{self.cluster} or {self.second_cluster}"),
            covariance=projection * np.outer(scales, scales),
            df=np.minimum(by_first.df, by_second.df),
            is_unreplicated=by_first.is_unreplicated | by_second.is_unreplicated,
        )

    def describe_single_unit(self) -> str:
        if self.sample and (strata := self.sample.survey.strata):
            return (
                f"Within the strata of {strata}, one PSU determines the estimate or the model absorbs all variation, "
                f"so no design-based standard error is valid. If {strata} holds the pairs or blocks of an experiment, "
                f"use {format_option('cluster', strata)} instead. Otherwise merge strata, or compare other levels."
            )
        if self.cluster:
            return (
                f"The estimate cannot be separated from the effect of a single cluster of {self.cluster}, or of each "
                "cluster, so no clustered standard error is valid. Cluster by a smaller unit, or compare other levels."
            )
        remedy = f"Check the largest sampling weight in {self.weights}" if self.weights else "Check for an outlier"
        return f"One observation determines the estimate, so no standard error is valid. {remedy}."


@dataclass(frozen=True, eq=False, kw_only=True)
class JointEstimate:
    sampling: SamplingDesign
    values: Array
    covariance: Array
    df: Array
    is_unreplicated: Array
    """True for each quantity that a single unit determines."""
    uncorrected_term_variances: Array
    """The plain sandwich variance (HC0 or CR0) from each influence term, of shape (term_count, quantity_count)."""
    non_estimable_parameters: tuple[tuple[FittedModel, int], ...] = ()
    """Dropped parameters on which these quantities depend."""

    def take_quantities(self, span: slice) -> "JointEstimate":
        return replace(
            self,
            values=self.values[span],
            covariance=self.covariance[span, span],
            df=self.df[span],
            is_unreplicated=self.is_unreplicated[span],
            uncorrected_term_variances=self.uncorrected_term_variances[:, span],
        )

    def get_estimate(self, index: int, *, log_scale: bool = False, required: bool = True) -> Estimate:
        """An unreplicated quantity is an error if `required`, and otherwise has an infinite standard error."""
        if self.is_unreplicated[index] and required:
            raise DataError(self.sampling.describe_single_unit())
        se = math.inf if self.is_unreplicated[index] else math.sqrt(max(self.covariance[index, index], 0))
        return build_wald_estimate(self.values[index], se, self.df[index], log_scale=log_scale)


def sum_cross_products(rows: Dataset, influence: Callable[[BlockContext], Array], block_row_count: int) -> Array:
    """Return the uncorrected sandwich, for a variance whose small-sample factor another convention prescribes.

    That of a survey has each stratum's own factor, n / (n - 1).
    """
    return _sum_moments(rows, wrap_influence(influence), block_row_count, needs_leverage=False).cross_products


def _sum_moments(
    rows: Dataset, influence: InfluenceFunction, block_row_count: int, *, needs_leverage: bool = True
) -> InfluenceMoments:
    if rows.stratification is None:
        return sum_influence_moments(rows, influence, block_row_count)
    from dagwright.models.inference.stratified import sum_stratified_moments

    return sum_stratified_moments(rows, influence, block_row_count, needs_leverage)


def count_design_df(rows: Dataset) -> int:
    return rows.stratification.df if rows.stratification else (rows.clusters or rows.n) - 1


def has_few_clusters(rows: Dataset) -> bool:
    return rows.clusters > 1 and count_design_df(rows) <= _MAX_FEW_CLUSTER_DF


def compute_variance_floor(rows: Dataset, influence: InfluenceFunction, block_row_count: int) -> Array:
    """Return the variances if the rows were independent, with the average finite-population correction."""
    independent_rows = replace(rows, clusters=0, stratification=None)
    variances: Array = sum_influence_moments(independent_rows, influence, block_row_count).cross_products.diagonal()
    return variances * compute_mean_variance_factor(rows)


def compute_mean_variance_factor(rows: Dataset) -> float:
    return float(rows.stratification.variance_factors.mean()) if rows.stratification else 1.0


def _cluster_by_columns(rows: Dataset, names: list[str]) -> Dataset:
    cells = CrossClassification.from_dataset(rows, names)
    rows = rows.map_blocks(lambda block: replace(block, clusters=cells.compute_codes(block.values, block.size)))
    return replace(rows, clusters=cells.cell_count)


def _divide(numerator: Array | float, denominator: Array, default: float) -> Array:
    shape = np.broadcast_shapes(np.shape(numerator), denominator.shape)
    return np.asarray(np.divide(numerator, denominator, np.full(shape, float(default)), where=denominator > 0))
