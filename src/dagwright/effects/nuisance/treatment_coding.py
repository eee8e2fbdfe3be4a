"""The treatment class of each row, and the balancing weights for the target population."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from dagwright.effects.nuisance.protocol import NuisanceModel
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError, NoOverlapError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.dual_array import DualArray, RowValues
from dagwright.tables.dataset import Array, Block, Dataset

_MIN_PROBABILITY = 1e-12


@dataclass(frozen=True, eq=False)
class TreatmentCoding:
    """The combinations of exposure and held mediators that occur, numbered as classes."""

    spec: EstimationSpec
    cells: CrossClassification
    observed_cells: Array
    """The cell of each class."""
    class_counts: Array
    prevalences: Array
    """Each class's proportion of the population, with sampling weights."""
    arm_classes: tuple[int, ...]
    """The class of each arm of `spec`."""

    @classmethod
    def from_rows(cls, rows: Dataset, spec: EstimationSpec) -> "TreatmentCoding":
        cells = CrossClassification.from_dataset(rows, spec.estimand.intervened_columns)

        def count_cells(block: Block) -> Array:
            codes = cells.compute_codes(block.values, block.size)
            return np.array(
                [np.bincount(codes, weights, cells.cell_count) for weights in (block.counts, block.total_weight)]
            )

        counts, total_weights = rows.map_reduce(count_cells, 2**16)
        observed_cells = np.flatnonzero(counts)
        arm_cells = [int(cells.compute_codes(arm.intervention, 1)[0]) for arm in spec.estimand.arms]
        for arm, cell in zip(spec.estimand.arms, arm_cells, strict=True):
            if not counts[cell]:
                condition = ", ".join(
                    f"{name} = {spec.columns[name].levels[int(level_index)]}"
                    for name, level_index in arm.intervention.items()
                )
                raise NoOverlapError(f"No row has {condition}, so positivity is violated for that combination.")
        if len(observed_cells) < 2:
            raise DataError(f"{format_list(spec.estimand.intervened_columns)} does not vary in the rows in use.")
        arm_classes = tuple(np.searchsorted(observed_cells, arm_cells).tolist())
        return cls(
            spec,
            cells,
            observed_cells,
            counts[observed_cells],
            total_weights[observed_cells] / total_weights.sum(),
            arm_classes,
        )

    def get_class_indices(self, context: BlockContext) -> Array:
        def compute_indices() -> Array:
            codes = self.cells.compute_codes(context.block.values, context.block.size)
            return (
                codes
                if len(self.observed_cells) == self.cells.cell_count
                else np.searchsorted(self.observed_cells, codes)
            )

        return context.get_or_compute(self, compute_indices)

    def get_indicators(self, context: BlockContext, class_index: int) -> Array:
        return context.get_or_compute(
            (self, class_index), lambda: np.asarray(self.get_class_indices(context) == class_index, float)
        )

    def format_class(self, class_index: int) -> str:
        return self.cells.describe_cell(self.observed_cells[class_index])

    @property
    def target_classes(self) -> list[int]:
        """The classes that make up the target population."""
        arm, exposures = self.spec.estimand.target_arm, self.spec.estimand.exposures
        if arm is None:
            return list(range(len(self.observed_cells)))
        level_indices = self.cells.decode_cells(self.observed_cells)
        matches = np.all([level_indices[name] == arm.intervention[name] for name in exposures], axis=0)
        return list(np.flatnonzero(matches).tolist())


@dataclass(frozen=True, eq=False)
class BalancingWeights:
    """Balancing weights, h(controls) / P(own arm | controls) (Li, Morgan and Zaslavsky 2018)."""

    coding: TreatmentCoding
    model: NuisanceModel
    max_weights: Array | None = None
    """An upper bound on the weights of each arm, with shape (arm_count, 1)."""

    def get_propensity_scores(self, context: BlockContext) -> list[DualArray]:
        """Return the unclipped propensity score of each class."""
        return context.get_or_compute(self, lambda: list(self.model.predict_probabilities(context)))

    def describe_model(self) -> dict[str, str]:
        return {format_list(self.coding.spec.estimand.intervened_columns): self.model.description}

    def get_target_weights(self, context: BlockContext) -> RowValues:
        """Each row's weight in the target population."""
        spec = self.coding.spec
        return (
            self.evaluate_tilting_function(context)
            if spec.estimand.target == "overlap"
            else spec.estimand.get_target_indicators(context)
        )

    def get_arm_weights(self, context: BlockContext) -> list[DualArray]:
        """For each arm, the weight of its rows, and 0 for the others."""

        def compute_weights() -> list[DualArray]:
            tilting_values, clipped_scores = self.evaluate_tilting_function(context), self._get_clipped_scores(context)
            get_indicators = self.coding.get_indicators
            weights = [tilting_values * get_indicators(context, k) / clipped_scores[k] for k in self.coding.arm_classes]
            if self.max_weights is None:
                return weights
            return [weight.clip_upper(bound) for weight, (bound,) in zip(weights, self.max_weights, strict=True)]

        return context.get_or_compute((self, "weights"), compute_weights)

    def get_observed_arm_propensity(self, context: BlockContext) -> Array:
        values = np.array([score.value for score in self._get_clipped_scores(context)])
        observed_scores: Array = values[self.coding.get_class_indices(context), np.arange(context.block.size)]
        return observed_scores

    def _get_clipped_scores(self, context: BlockContext) -> list[DualArray]:
        """Return the scores that the weights use. Without `clip`, the lower bound only avoids 0 / 0."""
        lower_bound = self.coding.spec.options.clip

        def clip_scores() -> list[DualArray]:
            bounded_scores = [
                score.clip_lower(lower_bound or _MIN_PROBABILITY) for score in self.get_propensity_scores(context)
            ]
            return [score.clip_upper(1 - lower_bound) for score in bounded_scores] if lower_bound else bounded_scores

        return context.get_or_compute((self, "clipped"), clip_scores)

    def evaluate_tilting_function(self, context: BlockContext) -> RowValues:
        """Return h(controls), proportional to the ratio of the target's covariate density to the sample's."""
        coding, target = self.coding, self.coding.spec.estimand.target
        if target == "all":
            return 1.0
        clipped_scores = self._get_clipped_scores(context)
        if target == "overlap":
            return context.get_or_compute(
                (self, "tilt"), lambda: 1 / reduce(add, (1 / clipped_scores[k] for k in coding.arm_classes))
            )
        total: DualArray = reduce(add, (clipped_scores[class_index] for class_index in coding.target_classes))
        return total
