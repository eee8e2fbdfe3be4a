"""The causal quantity: which interventions are compared, in which population, on which scale."""

from dataclasses import dataclass

import numpy as np

from dagwright.effects.specification.arms import Arm
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.tables.dataset import Array


@dataclass(frozen=True, kw_only=True)
class Estimand:
    exposures: tuple[str, ...]
    held_mediators: tuple[str, ...] = ()
    arms: tuple[Arm, ...]
    contrast_pairs: tuple[tuple[int, int], ...]
    """The reference arm and the compared arm of each contrast. Empty if each arm is a slope."""
    target: str = "all"
    scale: str = "difference"
    group: str | None = None
    """The column of `by`, which is also among the controls."""
    subpopulation: Arm | None = None
    """Values of earlier exposures that restrict the population, at one step of a formula."""

    @property
    def intervened_columns(self) -> tuple[str, ...]:
        return self.exposures + self.held_mediators

    @property
    def interventions(self) -> list[Intervention]:
        return [arm.intervention for arm in self.arms]

    @property
    def target_arm(self) -> Arm | None:
        """The arm whose exposure defines the population, for targets "treated" and "untreated"."""
        pair_index = {"untreated": 0, "treated": 1}.get(self.target)
        return None if pair_index is None else self.arms[self.contrast_pairs[0][pair_index]]

    def get_arm_indicators(self, context: BlockContext, arm: Arm, names: tuple[str, ...] | None = None) -> Array:
        """Return 1 for rows with `arm`'s values of `names` (by default `intervened_columns`), else 0."""
        matches, *other_matches = (context[name] == arm.intervention[name] for name in names or self.intervened_columns)
        for other_match in other_matches:
            matches &= other_match
        return np.asarray(matches, float)

    def get_target_indicators(self, context: BlockContext) -> Array | float:
        """Return the indicator of the target population; 1 for the targets "all" and "overlap"."""
        if self.subpopulation and (names := tuple(self.subpopulation.intervention)):
            return self.get_arm_indicators(context, self.subpopulation, names)
        return 1.0 if self.target_arm is None else self.get_arm_indicators(context, self.target_arm, self.exposures)
