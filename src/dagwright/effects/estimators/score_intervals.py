"""Confidence intervals for risks and risk differences that stay valid with few events, or none.

Each risk gets Wilson's (1927) limits, and a difference combines them as in Newcombe (1998).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dagwright.effects.results.effect import Contrast
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.wald import Estimate, compute_critical_value, compute_two_sided_p_value
from dagwright.tables.dataset import Array, Block, Dataset

_MAX_CRITICAL_VALUE = 8.0
"""Beyond this the p-value is the Wald test's, since both are negligible."""


@dataclass(frozen=True)
class Risk:
    value: float
    se: float
    observation_count: float

    def compute_distances(self, critical_value: float) -> tuple[float, float]:
        """Return the distances to the limits, at which the variance has moved along the binomial variance function."""
        risk, count = min(max(self.value, 0), 1), self.observation_count
        effective_size = min(count, (risk * (1 - risk) + 1 / count) / max(self.se**2, 1e-300))
        ratio = critical_value**2 / effective_size
        shift = ratio * (0.5 - risk)
        root = math.sqrt(shift**2 + (1 + ratio) * (critical_value * self.se) ** 2)
        return (root - shift) / (1 + ratio), (root + shift) / (1 + ratio)

    def apply_interval(self, estimate: Estimate, df: float) -> Estimate:
        below, above = self.compute_distances(compute_critical_value(df))
        return replace(estimate, interval=(max(self.value - below, 0.0), min(self.value + above, 1.0)))


def apply_difference_interval(difference: Contrast, reference: Risk, level: Risk, df: float) -> Contrast:
    product = reference.se * level.se
    correlation = (reference.se**2 + level.se**2 - difference.se**2) / (2 * product) if product > 1e-12 else 0.0

    def compute_margins(critical_value: float) -> list[float]:
        distances = zip(
            level.compute_distances(critical_value), reference.compute_distances(critical_value)[::-1], strict=True
        )
        return [math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0)) for a, b in distances]

    side, distance = int(difference.estimate < 0), abs(difference.estimate)
    low, high = 0.0, _MAX_CRITICAL_VALUE
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if compute_margins(middle)[side] < distance else (low, middle)
    p = compute_two_sided_p_value(high, df)
    below, above = compute_margins(compute_critical_value(df))
    interval = difference.estimate - below, difference.estimate + above
    return replace(
        difference, interval=interval, p=difference.p if high == _MAX_CRITICAL_VALUE and difference.p < p else p
    )


def count_arm_observations(rows: Dataset, spec: EstimationSpec) -> Array:
    """Return the observations in each arm, with a row for the whole sample and one for each group."""
    estimand = spec.estimand
    group_count = len(spec.columns[estimand.group].levels) if estimand.group else 1

    def count_block(block: Block) -> Array:
        context = BlockContext(block)
        groups = context[estimand.group] if estimand.group else np.zeros(block.size, np.intp)
        counts = spec.outcome.flag_observed(context) * (1.0 if block.counts is None else block.counts)
        return np.array(
            [
                np.bincount(groups, estimand.get_arm_indicators(context, arm) * counts, group_count)
                for arm in estimand.arms
            ]
        )

    counts = rows.map_reduce(count_block, 2**16).T
    return np.vstack([counts.sum(axis=0), counts]).clip(1)
