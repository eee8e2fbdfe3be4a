"""Average the group-time effects, overall and by event time, and estimate their covariance."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from dagwright.effects.estimators.did.covariates import CompositionModel
from dagwright.effects.estimators.did.group_time import Cohort, Comparison
from dagwright.effects.estimators.did.panel import MAX_CELL_COUNT, Panel
from dagwright.effects.estimators.did.placebo import (
    PlaceboPool,
    borrow_variance,
    estimate_excess_noise,
    sum_cluster_moments,
)
from dagwright.effects.estimators.did.reference import ReferenceDistribution
from dagwright.errors import DataError
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array

_MANY_CLUSTERS = 500
"""With this effective number in every arm, the hidden variance is under 0.1% of a standard error, and is skipped."""


@dataclass(eq=False)
class Average:
    """Running sums for a weighted average of group-time effects. Arrays have an entry for each cluster."""

    influence: Array
    treated_weights: Array
    cell_loadings: Array | None
    """The weight of each cell's mean outcome, if the variance needs it."""
    weight: float = 0.0
    effect_sum: float = 0.0
    moments: dict[Cohort, Array] = field(default_factory=dict)

    @property
    def estimate(self) -> float:
        return self.effect_sum / self.weight


class AverageAccumulator:
    """Accumulates the overall average, under the key None, and that of each event time.

    If `unit_clusters` is None, clusters lie within cells: `row_clusters` gives them, or else rows are independent.
    """

    def __init__(
        self,
        panel: Panel,
        cohorts: list[Cohort],
        unit_clusters: Array | None,
        row_clusters: Array | None,
        composition: CompositionModel | None,
    ) -> None:
        self.panel, self.composition, self.row_clusters = panel, composition, row_clusters
        self.nests_units = unit_clusters is not None
        self.clusters = np.arange(panel.shape[1]) if unit_clusters is None else unit_clusters
        self.cluster_count = int(self.clusters.max()) + 1
        self.has_unit_clusters = np.array_equal(self.clusters, np.arange(panel.shape[1]))
        self.is_small = self.nests_units and self._count_smallest_arm(cohorts) < _MANY_CLUSTERS
        self.averages: dict[int | None, Average] = defaultdict(self._create_average)

    def add_comparison(self, comparison: Comparison, keys: list[int | None]) -> None:
        model, fit, cohort = comparison.model, comparison.fit, comparison.cohort
        if model is None or fit is None:
            return
        weight, treated = model.treated_weight, slice(model.treated_count)
        clusters = model.units if self.has_unit_clusters else self.clusters.take(model.units)
        influence = weight * fit.influence
        influence[treated] += fit.estimate * model.weights[treated]
        if self.is_small:
            moments = weight * sum_cluster_moments(model, fit.residuals, self.clusters, self.cluster_count)
        for average in (self.averages[key] for key in keys):
            average.weight += weight
            average.effect_sum += weight * fit.estimate
            np.add.at(average.influence, clusters, influence)
            np.add.at(average.treated_weights, clusters[treated], model.weights[treated])
            if self.is_small:
                average.moments[cohort] = average.moments.get(cohort, 0) + moments
            if average.cell_loadings is not None:
                average.cell_loadings[comparison.period, model.units] += weight * model.loadings
                average.cell_loadings[cohort.base, model.units] -= weight * model.loadings

    def compute_covariance(self) -> tuple[Array, list[ReferenceDistribution]]:
        """Return the covariance of the averages, in the order of `averages`, and their reference distributions."""
        averages = list(self.averages.values())
        if not self.nests_units:
            return self._compute_within_cell_covariance(averages)
        influence = np.empty((len(averages), self.cluster_count))
        for values, average in zip(influence, averages, strict=True):
            np.divide(average.influence - average.estimate * average.treated_weights, average.weight, out=values)
        if self.composition is not None:
            clusters = self.clusters[self.panel.units]
            influence += [np.bincount(clusters, self._compute_row_influence(a), self.cluster_count) for a in averages]
        covariance = influence @ influence.T
        if not self.is_small:
            return covariance, [ReferenceDistribution(self.cluster_count - 1)] * len(averages)
        pools = [[PlaceboPool.from_moments(moments) for moments in a.moments.values()] for a in averages]
        sds = [p.standard_deviations.mean() for group in pools for p in group if p.standard_deviations is not None]
        if (count := len(np.unique(self.clusters[self.panel.cell_weights.any(axis=0)]))) < 3 or not sds:
            raise DataError(
                f"{count} clusters are too few for a clustered standard error{' with these covariates' * (count > 2)}. "
                f"If each unit has many independently sampled observations, {format_option('cluster', False)} gives "
                "the textbook standard error, which assumes that no unit has shocks of its own. Or name smaller "
                f"clusters with {format_option('cluster')}."
            )
        starts, default_sd = self._find_cluster_starts(), float(np.median(sds))
        borrowed = [
            borrow_variance(p, a.treated_weights, starts, default_sd) for p, a in zip(pools, averages, strict=True)
        ]
        covariance += np.diag([each.variance for each in borrowed])
        leads = [
            (values[average.treated_weights > 0], each)
            for key, average, values, each in zip(self.averages, averages, influence, borrowed, strict=True)
            if key is not None and key < 0
        ]
        excess = estimate_excess_noise(leads) * np.array([each.treated_hidden for each in borrowed])
        factors = np.sqrt(1 + excess / (covariance.diagonal() + 1e-300)).tolist()
        return covariance, [replace(b.reference, noise_factor=f) for b, f in zip(borrowed, factors, strict=True)]

    def _create_average(self) -> Average:
        needs_loadings = self.composition is not None or not self.nests_units
        self._require_memory(len(self.averages) + 1, self.panel.cell_weights.size * needs_loadings)
        loadings = np.zeros(self.panel.shape) if needs_loadings else None
        return Average(np.zeros(self.cluster_count), np.zeros(self.cluster_count), loadings)

    @staticmethod
    def _require_memory(average_count: int, size: int) -> None:
        if average_count * size > 4 * MAX_CELL_COUNT:
            raise DataError(
                f"The standard errors need over {4 * MAX_CELL_COUNT:,} values. Use longer periods, or larger clusters."
            )

    def _count_smallest_arm(self, cohorts: list[Cohort]) -> float:
        """Return Kish's effective number of clusters, in the cohort or last comparison group that has the fewest."""
        starts, weights = self.panel.first_treated, self.panel.cell_weights.min(axis=0)
        arms = [*(cohort.units for cohort in cohorts), np.flatnonzero(starts == starts.max())]
        sums = (np.bincount(self.clusters[units], weights[units]) for units in arms)
        return min(float(each.sum() ** 2 / (each @ each + 1e-300)) for each in sums)

    def _find_cluster_starts(self) -> Array:
        starts = np.zeros(self.cluster_count, np.intp)
        starts[self.clusters] = self.panel.first_treated
        starts[self.clusters[starts[self.clusters] != self.panel.first_treated]] = -1
        return starts

    def _compute_row_influence(self, average: Average) -> Array | float:
        """Return each row's influence on `average` through the composition model."""
        if self.composition is None or average.cell_loadings is None:
            return 0.0
        gradients = np.einsum("tu,tuk->tk", average.cell_loadings, self.composition.cell_means) / average.weight
        return np.asarray(-np.einsum("rk,rk->r", self.composition.influence, gradients[self.panel.periods]))

    def _compute_within_cell_covariance(self, averages: list[Average]) -> tuple[Array, list[ReferenceDistribution]]:
        panel, clusters, counts = self.panel, self.row_clusters, self.panel.block.counts
        if clusters is None:
            sizes = panel.sum_cells(counts).ravel()
        else:
            cells = np.unique(clusters * panel.cell_weights.size + panel.cell_indices) % panel.cell_weights.size
            sizes = np.bincount(cells, minlength=panel.cell_weights.size)
        self._require_memory(len(averages), panel.block.size if clusters is None else int(clusters.max()))
        outcome = panel.outcome if self.composition is None else self.composition.outcome
        scales = np.sqrt(sizes / np.maximum(sizes - 1, 1)) / np.maximum(panel.cell_weights.ravel(), 1e-300)
        scores = (outcome - panel.average_cells(outcome).take(panel.cell_indices)) * panel.row_weights
        scores *= scales[panel.cell_indices]
        influence, references = [], []
        for average in averages:
            assert average.cell_loadings is not None
            loadings = average.cell_loadings.ravel() / average.weight
            variances = loadings**2 / np.maximum(sizes, 1)
            if variances[sizes == 1].sum() > 0.01 * variances.sum():
                raise DataError(
                    "Some units have a single observation or cluster in a period, so they have no variance "
                    f"within it. Omit {format_option('cluster')} to cluster by unit, or name groups of whole units."
                )
            values = scores * loadings[panel.cell_indices] + self._compute_row_influence(average)
            if clusters is not None:
                values = np.bincount(clusters, values)
            elif counts is not None:
                values /= np.sqrt(counts)
            influence.append(values)
            df = variances.sum() ** 2 / (variances**2 / np.maximum(sizes - 1, 1)).sum()
            references.append(ReferenceDistribution(min(df, len(values) - 1 if clusters is not None else math.inf)))
        return np.array(influence) @ np.array(influence).T, references
