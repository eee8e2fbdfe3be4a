"""Nonparametric standardisation: outcome means and class proportions in each covariate stratum."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dagwright.effects.nuisance.positivity import describe_empty_cells
from dagwright.effects.nuisance.protocol import GLMModel, NuisanceModel
from dagwright.effects.nuisance.treatment_coding import TreatmentCoding
from dagwright.errors import NoOverlapError, format_list
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.cross_classification import MAX_COMBINATIONS, CrossClassification
from dagwright.models.design.design import Design
from dagwright.models.design.dual_array import DualArray
from dagwright.models.families.glm import LINEAR
from dagwright.models.fitting.fitted_model import FittedGLM, FittedModel, RowFunction
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.fitting.separation import CellCounts
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Block, Dataset

MIN_CELL_COUNT = 5


@dataclass(frozen=True, eq=False)
class Strata:
    coding: TreatmentCoding
    cell_counts: CellCounts
    """The number of observations with an observed outcome, by class and stratum."""

    @classmethod
    def from_rows(cls, rows: Dataset, coding: TreatmentCoding) -> "Strata | None":
        """Count the strata, or return None if a covariate is continuous or the strata are too many."""
        spec, class_count = coding.spec, len(coding.class_counts)
        level_counts = [len(spec.columns[name].levels) for name in (*spec.controls, *spec.estimand.intervened_columns)]
        if not 0 < math.prod(level_counts) <= MAX_COMBINATIONS:
            return None
        cells = CrossClassification.from_dataset(rows, spec.controls)

        def count_cells(block: Block) -> Array:
            context = BlockContext(block)
            codes = coding.get_class_indices(context) * cells.cell_count + cells.compute_codes(block.values, block.size)
            counts = np.ones(block.size) if block.counts is None else block.counts
            return np.bincount(codes, counts * spec.outcome.flag_observed(context), class_count * cells.cell_count)

        return cls(
            coding,
            CellCounts(cells, rows.map_reduce(count_cells, max(2**16, cells.cell_count)).reshape(class_count, -1)),
        )

    @property
    def has_min_cell_counts(self) -> bool:
        """Whether every stratum of the target population has `MIN_CELL_COUNT` observations in every arm."""
        counts, coding = self.cell_counts.counts, self.coding
        is_target_stratum = counts[coding.target_classes].any(axis=0)
        return bool((counts[list(coding.arm_classes)][:, is_target_stratum] >= MIN_CELL_COUNT).all())

    def require_positivity(self) -> None:
        coding = self.coding
        if coding.spec.estimand.target == "overlap":
            return
        for class_index in coding.arm_classes:
            if cells := describe_empty_cells([self.cell_counts], class_index, coding.target_classes):
                raise NoOverlapError(
                    f"No row has {coding.format_class(class_index)} where {format_list(cells, 'or', max_items=4)}, so "
                    f"positivity is violated there. Use the overlap population ({format_option('target', 'overlap')}), "
                    f"or extrapolate with {format_option('method', 'regression')}."
                )

    def fit_outcome_means(self, rows: Dataset, weight: RowFunction | None) -> GLMModel:
        spec = self.coding.spec
        design = Design.from_terms(rows, [], [(*spec.controls, *spec.estimand.intervened_columns)])
        fit = fit_glm(rows, design, LINEAR, spec.outcome.get_values, name=spec.outcome.name, weight=weight)
        return GLMModel(fit=fit, description="its mean in each stratum" if spec.controls else "its mean in each arm")

    def fit_class_proportions(self, rows: Dataset) -> "StratumProportions":
        return StratumProportions.from_strata(rows, self.coding, self.coding.spec.controls)


@dataclass(frozen=True, eq=False, kw_only=True)
class StratumProportions(NuisanceModel):
    coding: TreatmentCoding
    class_fits: tuple[FittedGLM, ...]

    @classmethod
    def from_strata(cls, rows: Dataset, coding: TreatmentCoding, names: Sequence[str]) -> "StratumProportions":
        design = Design.from_terms(rows, [], [names] if names else [])
        fits = (
            fit_glm(rows, design, LINEAR, partial(coding.get_indicators, class_index=index), name="exposure")
            for index in range(len(coding.class_counts))
        )
        return cls(description="its proportion in each stratum", coding=coding, class_fits=tuple(fits))

    @property
    def fits(self) -> tuple[FittedModel, ...]:
        return self.class_fits

    @property
    def parameter_count(self) -> float:
        """The other classes determine the last."""
        return sum(fit.solver.rank for fit in self.class_fits[:-1])

    def predict_probabilities(self, context: BlockContext, intervention: Intervention | None = None) -> list[DualArray]:
        # Rounding must not give an absent arm a positive probability.
        proportions = (fit.predict_mean(context, intervention) for fit in self.class_fits)
        return [proportion * (proportion.value > 1e-13) for proportion in proportions]

    def refit_without(self, rows: Dataset, omitted_columns: Collection[str]) -> "StratumProportions":
        names = [name for name in self.class_fits[0].design.variables if name not in omitted_columns]
        return self.from_strata(rows, self.coding, names)
