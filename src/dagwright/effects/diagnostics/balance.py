"""Covariate balance between arms, before and after weighting."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dagwright.effects.results.effect import Balance
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.matrix import compute_cross_products
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array


@dataclass(frozen=True, eq=False)
class CovariateMoments:
    """Weighted sums of one covariate, with one row per weighting; unadjusted weightings come first.

    A numeric covariate has one column, and a discrete covariate has one per level.
    """

    unadjusted_count: int
    total_weights: Array
    sums: Array
    sums_of_squares: Array
    """For the unadjusted weightings only."""

    def __add__(self, other: "CovariateMoments") -> "CovariateMoments":
        return CovariateMoments(
            self.unadjusted_count,
            self.total_weights + other.total_weights,
            self.sums + other.sums,
            self.sums_of_squares + other.sums_of_squares,
        )

    @property
    def means(self) -> Array:
        means: Array = self.sums / np.maximum(self.total_weights, 1e-300)[:, None]
        return means

    @property
    def pooled_sd(self) -> Array:
        """The square root of the mean unadjusted variance; infinite if that variance is 0."""
        unadjusted = slice(self.unadjusted_count)
        variance = (self.sums_of_squares / self.total_weights[unadjusted, None] - self.means[unadjusted] ** 2).mean(
            axis=0
        )
        return np.where(variance > 0, np.sqrt(np.abs(variance)), np.inf)

    def describe_difference(self, column: Column, weighting_index: int) -> tuple[float, str]:
        """Return the standardised difference of weighting `weighting_index` from the first, and its description."""
        overall_means, subset_means = self.means[0], self.means[self.unadjusted_count + weighting_index]
        differences = (subset_means - overall_means) / self.pooled_sd
        if column.kind != "number":
            level = int(differences.argmax())
            return differences[level], f"{column.name} = {column.format_level(level)}"
        direction, origin = "high" if differences[0] > 0 else "low", _compute_midrange(column)
        decimals = int(np.clip(1 - np.floor(np.log10(abs(subset_means[0] - overall_means[0]) or 1)), 0, 12))
        subset_mean, overall_mean = (f"{origin + mean[0]:.{decimals}f}" for mean in (subset_means, overall_means))
        means = f"mean {subset_mean}, against {overall_mean} overall"
        return abs(differences[0]), f"{direction} {column.name} ({means})"


def sum_covariate_moments(
    context: BlockContext, controls: Sequence[Column], base_weights: Array, adjusted_weights: Array
) -> list[CovariateMoments]:
    """Sum each of `controls` under each row of `base_weights` and `adjusted_weights`."""
    weights = np.vstack([base_weights, adjusted_weights])
    total_weights, moments_by_name = weights.sum(axis=1), {}
    scalar_controls = [column for column in controls if column.kind != "category"]
    values = np.empty((len(scalar_controls), context.block.size))
    for column, row in zip(scalar_controls, values, strict=True):
        row[:] = context[column.name]
        if column.kind == "number":
            row -= _compute_midrange(column)
    first_moments = compute_cross_products(values, weights)
    second_moments = compute_cross_products(np.square(values, out=values), base_weights)
    for column, sums, squares in zip(scalar_controls, first_moments, second_moments, strict=True):
        if column.kind == "number":
            moments_by_name[column.name] = sums[:, None], squares[:, None]
        else:
            level_sums = np.array([total_weights - sums, sums]).T
            moments_by_name[column.name] = level_sums, level_sums[: len(base_weights)]
    for column in (column for column in controls if column.kind == "category"):
        codes = context[column.name].astype(np.intp)
        sums = np.array([np.bincount(codes, row, len(column.levels)) for row in weights])
        moments_by_name[column.name] = sums, sums[: len(base_weights)]
    return [CovariateMoments(len(base_weights), total_weights, *moments_by_name[column.name]) for column in controls]


def compute_balance(controls: Sequence[Column], moments: Sequence[CovariateMoments]) -> tuple[Balance, ...]:
    """Return standardised mean differences from the first arm, by the unadjusted SD (Austin 2009)."""
    balance = []
    for column, covariate_moments in zip(controls, moments, strict=True):
        before, after = (
            ((means[1:] - means[0]) / covariate_moments.pooled_sd)[:, int(column.kind == "binary") :].ravel()
            for means in np.split(covariate_moments.means, 2)
        )
        balance.append(
            Balance(variable=column.name, before=_get_largest_difference(before), after=_get_largest_difference(after))
        )
    return tuple(balance)


def _get_largest_difference(differences: Array) -> float:
    """Return a single difference with its sign, or the largest absolute value of several."""
    return float(differences[0] if len(differences) == 1 else np.abs(differences).max())


def _compute_midrange(column: Column) -> float:
    return (column.low + column.high) / 2
