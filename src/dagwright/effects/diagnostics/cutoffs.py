"""Find a cutoff that assigns the exposure, so that a positivity error can name the design that fits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dagwright.effects.designs import format_design_call
from dagwright.models.design.block_context import BlockContext
from dagwright.models.selection.subsample import get_selection_rows
from dagwright.tables.dataset import Array, Block, Dataset

_WINDOW_FRACTION, _MIN_JUMP, _MIN_Z = 0.05, 0.3, 5
"""Between windows of this fraction of the rows, a smooth propensity score seldom changes by so much."""


@dataclass(frozen=True)
class Cutoff:
    name: str
    gap: tuple[float, float]
    """The adjacent values between which the exposure changes."""
    is_sharp: bool

    def describe_design(self) -> str:
        call = format_design_call("rd", running=self.name, cutoff=choose_round_cutoff(*self.gap))
        premise = "This" if self.is_sharp else f"If a cutoff in {self.name} assigns the exposure, this"
        return f"{premise} is a regression discontinuity design. For the effect at the cutoff, use: {call}"


@dataclass(frozen=True)
class _Maxima:
    values: Array

    def __add__(self, other: "_Maxima") -> "_Maxima":
        return _Maxima(np.maximum(self.values, other.values))


def find_cutoff(
    rows: Dataset, names: Sequence[str], flag_groups: Callable[[BlockContext], tuple[Array, Array]]
) -> Cutoff | None:
    """Return a cutoff in `names` that separates the two groups, or else one at which their mix jumps."""
    names = [name for name in names if rows.columns[name].kind == "number"]

    def find_extremes(block: Block) -> _Maxima:
        masks, values = flag_groups(BlockContext(block)), np.array([block.values[name] for name in names])
        return _Maxima(np.array([[np.max(s * values, 1, where=m, initial=-np.inf) for m in masks] for s in (1, -1)]))

    if not names:
        return None
    maxima, negated_minima = rows.map_reduce(find_extremes).values
    for name, low, high in zip(names, maxima.min(axis=0).tolist(), (-negated_minima).max(axis=0).tolist(), strict=True):
        if -math.inf < low < high:
            return Cutoff(name, (low, high), is_sharp=True)
    block = get_selection_rows(rows).block
    jumps = (_find_jump(name, block.values[name], flag_groups(BlockContext(block))[0]) for name in names)
    return next(filter(None, jumps), None)


def _find_jump(name: str, values: Array, in_arm: Array) -> Cutoff | None:
    """Take the split with the largest difference in prevalence, and compare the windows beside it."""
    order, size = np.argsort(values), len(values)
    values, window = values[order], math.ceil(_WINDOW_FRACTION * size)
    sums = np.cumulative_sum(in_arm[order] - in_arm.mean(), include_initial=True)
    splits = np.flatnonzero(np.diff(values)) + 1
    if not len(splits := splits[(splits >= window) & (splits <= size - window)]):
        return None
    split = splits[np.argmax(sums[splits] ** 2 / (splits * (size - splits)))]
    jump = abs(sums[split + window] - 2 * sums[split] + sums[split - window]) / window
    if jump < max(_MIN_JUMP, _MIN_Z / math.sqrt(2 * window)):
        return None
    return Cutoff(name, (float(values[split - 1]), float(values[split])), is_sharp=False)


def choose_round_cutoff(low: float, high: float) -> float:
    """Return the number from `low` to `high` that has the fewest digits. Of adjacent integers, it is the higher."""
    for decimals in range(-15, 16):
        candidate = round(math.floor(high * 10.0**decimals + 1e-9) / 10.0**decimals, decimals)
        if low < candidate <= high + 1e-9 * abs(high) or (decimals >= 0 and math.isclose(candidate, low)):
            return int(candidate) if candidate.is_integer() else candidate
    return high
