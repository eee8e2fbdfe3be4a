"""A seeded nonparametric bootstrap, as a cross-check on the standard error."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dagwright.effects.results.effect import Bootstrap
from dagwright.effects.specification.ordering import sort_rows_by_value
from dagwright.errors import DagwrightError, DataError
from dagwright.tables.dataset import Array, Block, Dataset, InMemoryDataset, Stratification
from dagwright.tables.progress import track_progress


def run_bootstrap(rows: Dataset, statistic: Callable[[Dataset], float], replicate_count: int, seed: int) -> Bootstrap:
    """Resample observations or whole clusters, within any strata, and recompute `statistic` on each replicate."""
    dataset = rows.load_into_memory("The bootstrap")
    dataset = replace(dataset, block=sort_rows_by_value(dataset.block))
    rng, estimates = np.random.default_rng(seed), []
    for _ in track_progress(range(replicate_count), "Bootstrap", replicate_count):
        with suppress(DagwrightError):
            estimates.append(statistic(_resample_rows(dataset, rng)))
    failure_count = replicate_count - len(estimates)
    if len(estimates) < replicate_count / 2:
        raise DataError(f"The estimate failed in {failure_count} of {replicate_count} bootstrap samples.")
    lower, upper = np.quantile(estimates, [0.025, 0.975]).tolist()
    se = float(np.std(estimates, ddof=1))
    return Bootstrap(replicates=replicate_count, failed=failure_count, se=se, interval=(lower, upper))


def _resample_rows(rows: InMemoryDataset, rng: np.random.Generator) -> InMemoryDataset:
    """Draw one replicate. Multiplicities are weights, since term selection would take copies for new evidence."""
    block = rows.block
    counts = np.ones(block.size) if block.counts is None else block.counts
    if rows.stratification:
        weights = _draw_survey_multipliers(rows.stratification, block, counts, rng)
    elif block.clusters is None:
        weights = rng.multinomial(rows.n, counts / counts.sum()) / counts
    else:
        weights = rng.multinomial(rows.clusters, np.full(rows.clusters, 1 / rows.clusters))[block.clusters]
    weights = weights * (1.0 if block.weights is None else block.weights)
    resampled = replace(block, weights=weights).take(np.flatnonzero(weights))
    return replace(rows, block=resampled, size=resampled.size, n=int(counts[weights > 0].sum()), weighted=True)


def _draw_survey_multipliers(design: Stratification, block: Block, counts: Array, rng: np.random.Generator) -> Array:
    """Draw n - 1 of each stratum's n PSUs, including those with no rows, and rescale (Rao, Wu and Yue 1992)."""
    strata, sizes = np.asarray(block.strata), counts
    if design.cluster_strata is not None:
        strata, sizes = design.cluster_strata, np.ones(len(design.cluster_strata))
    multipliers, order = np.empty(len(strata)), np.argsort(strata, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        stratum = strata[members[0]]
        unit_count = max(int(design.unit_counts[stratum]), 2)  # A single PSU is paired with an empty one.
        draws = rng.multinomial(unit_count - 1, [*(sizes[members] / unit_count), 0])[:-1] / sizes[members]
        deviations = draws * unit_count / (unit_count - 1) - 1
        multipliers[members] = np.maximum(1 + np.sqrt(design.variance_factors[stratum]) * deviations, 0)
    return multipliers if block.clusters is None else multipliers[block.clusters]
