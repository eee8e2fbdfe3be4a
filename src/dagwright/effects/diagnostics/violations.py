"""Which rows violate positivity, who they are, and what can be done about it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dagwright.effects.diagnostics.balance import CovariateMoments, sum_covariate_moments
from dagwright.effects.nuisance.positivity import MAX_VIOLATION_FRACTION, MIN_RELATIVE_PROPENSITY, describe_empty_cells
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.errors import format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.main_effects import build_main_effects_design
from dagwright.models.fitting.separation import CellCounts, find_separated_cells
from dagwright.models.selection.subsample import MAX_SELECTION_ROWS
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Block, Dataset

if TYPE_CHECKING:
    from dagwright.effects.diagnostics.cutoffs import Cutoff

_MIN_SUPPORT_RATIO = 0.1
"""A score under this fraction of the lowest score within an arm is far outside that arm's support."""
SAMPLING_ZERO_PROBABILITY = 0.01
"""An empty cell is a sampling zero if, with the exposure assigned at random, it would arise more often than this."""
CONFOUNDED_RELATIVE_RATE = 1 / 3
"""An ordinary confounder can lower an arm's rate in a subgroup to this fraction of its prevalence."""


@dataclass(frozen=True, eq=False)
class Violations:
    weighting: BalancingWeights
    count_tables: tuple[CellCounts, ...]
    """Class counts in the covariate strata, and in each covariate that has a level without some class."""
    strata: CellCounts | None
    min_scores: Array
    """For each arm, the propensity score below which a row violates positivity."""
    null_rates: Array
    """For each arm, its rate under the hypothesis that an empty subgroup is a sampling zero."""

    @classmethod
    def from_weighting(
        cls, rows: Dataset, weighting: BalancingWeights, strata: CellCounts | None, relative_rate: float = 1.0
    ) -> "Violations":
        """A subgroup is flagged if it would rarely be empty at `relative_rate` times the arm's prevalence."""
        coding, tables = weighting.coding, weighting.model.separated_cells
        min_scores = MIN_RELATIVE_PROPENSITY * coding.prevalences[list(coding.arm_classes)]
        null_rates = relative_rate * coding.class_counts[list(coding.arm_classes)] / coding.class_counts.sum()
        if weighting.model.is_selected:  # A penalty smooths over empty levels and keeps scores from the extremes.
            if rows.size <= MAX_SELECTION_ROWS:
                min_scores = _fit_score_bounds(rows, weighting, min_scores, null_rates)
            design = build_main_effects_design(
                rows, [name for name in coding.spec.controls if rows.columns[name].levels]
            )
            classes = np.arange(len(coding.class_counts))[:, None]
            tables = find_separated_cells(rows, design, lambda context: coding.get_class_indices(context) == classes)
        return cls(weighting, (*tables, *([strata] if strata else [])), strata, min_scores, null_rates)

    def flag_rows(self, context: BlockContext) -> Array:
        """Return a boolean array of shape (arm_count, row_count), true where a row could not have had that arm."""
        coding, scores = self.weighting.coding, self.weighting.get_propensity_scores(context)
        arms = list(coding.arm_classes)
        flags: Array = np.array([scores[index].value for index in arms]) < self.min_scores[:, None]
        other_fractions = 1 - self.null_rates[:, None]
        for table in (table for table in self.count_tables if not table.excludes_separated_rows):
            cell_sizes = table.counts.sum(axis=0)
            is_unlikely = other_fractions**cell_sizes * np.count_nonzero(cell_sizes) < SAMPLING_ZERO_PROBABILITY
            if table is self.strata:  # With discrete covariates alone, no curve can be extended into a large stratum.
                target_sizes = table.counts[coding.target_classes].sum(axis=0)
                is_unlikely |= target_sizes > 2 * MAX_VIOLATION_FRACTION * target_sizes.sum()
            if (is_structural_zero := is_unlikely & (table.counts[arms] == 0)).any():
                flags |= is_structural_zero[:, table.cells.compute_codes(context.block.values, context.block.size)]
        return flags

    def sum_target_weights(self, context: BlockContext) -> float:
        """Return the weight of the flagged rows in the target population."""
        target_weights = get_primal(self.weighting.get_target_weights(context))
        return context.sum_weighted(target_weights * self.flag_rows(context).any(axis=0))

    def describe_subgroups(self, rows: Dataset) -> str:
        """Name the empty cells, or else count the arm among the violating rows and name what sets them apart."""
        weighting, coding = self.weighting, self.weighting.coding
        controls = [coding.spec.columns[name] for name in coding.spec.controls]

        def summarise_block(block: Block) -> tuple[Array, list[CovariateMoments]]:
            context, ones = BlockContext(block), np.ones(block.size)
            flags, counts = self.flag_rows(context), ones if block.counts is None else block.counts
            weights = flags * context.apply_weights(get_primal(weighting.get_target_weights(context)) * ones)
            in_arm = np.array([coding.get_indicators(context, index) for index in coding.arm_classes])
            sums = np.array([weights.sum(axis=1), flags @ counts, flags * in_arm @ counts])
            return sums, sum_covariate_moments(context, controls, context.apply_weights(ones[None]), weights)

        (weights, sizes, arm_counts), moments = rows.map_reduce(summarise_block)
        tables, parts = [table for table in self.count_tables if not table.excludes_separated_rows], []
        for arm in np.argsort(-weights, kind="stable")[:2]:
            if weights[arm] <= 0.1 * weights.sum():
                continue
            index = coding.arm_classes[arm]
            label, empty_sizes = coding.format_class(index), (t.counts[:, t.counts[index] == 0].sum() for t in tables)
            if explaining := [table for table, size in zip(tables, empty_sizes, strict=True) if size >= sizes[arm] / 2]:
                cells = describe_empty_cells(explaining, index, coding.target_classes)
                parts.append(f"no row has {label} where {format_list(cells, 'or', max_items=4)}")
            else:
                feature = max(m.describe_difference(column, arm) for column, m in zip(controls, moments, strict=True))[
                    1
                ]
                count = f"only {arm_counts[arm]:,.0f}" if arm_counts[arm] else "none"
                parts.append(f"{count} of {sizes[arm]:,.0f} observations, marked by {feature}, had {label}")
        return ", and ".join(dict.fromkeys(parts))

    def describe_remedies(self, rows: Dataset, *, has_overlap_population: bool = True) -> str:
        """Offer only the targets that have overlap in these rows."""
        coding, extrapolation = self.weighting.coding, f"extrapolate with {format_option('method', 'regression')}"
        if not has_overlap_population:
            return f"{_describe_contrast_remedy()}, or {extrapolation}."

        def sum_violations(block: Block) -> Array:
            context = BlockContext(block)
            in_arm = context.apply_weights(np.array([coding.get_indicators(context, k) for k in coding.arm_classes]))
            return np.array([in_arm @ self.flag_rows(context).any(axis=0), in_arm.sum(axis=1)])

        violating, total = rows.map_reduce(sum_violations)
        targets = ["overlap"]
        if len(coding.arm_classes) == 2 and not coding.spec.estimand.held_mediators:
            has_overlap = violating <= MAX_VIOLATION_FRACTION * total
            targets += [
                target for target, is_valid in zip(("untreated", "treated"), has_overlap, strict=True) if is_valid
            ]
        options = format_list((format_option("target", target) for target in targets), "or")
        design = self._describe_design(self._find_cutoff(rows))
        return f"Choose a target with overlap ({options}), or {extrapolation}.{design}"

    def describe_determination(self, rows: Dataset, separated_classes: tuple[int, int] | None = None) -> str:
        """Name the cutoff or the covariates that determine the exposure, or that separate two of its classes."""
        coding, spec = self.weighting.coding, self.weighting.coding.spec
        exposure, cutoff = format_list(spec.estimand.intervened_columns), self._find_cutoff(rows, separated_classes)
        if separated_classes:
            exposure = "whether " + " or ".join(map(coding.format_class, separated_classes))
        separated = (
            t.cells.names for t in self.count_tables if not t.excludes_separated_rows and not t.counts.all(axis=0).any()
        )
        names = next(separated, spec.controls)
        cause = f"{format_list(names)} {'together determine' if len(names) > 1 else 'fully determines'} {exposure}"
        if cutoff and cutoff.is_sharp:
            low, high = cutoff.gap
            cause = f"{cutoff.name} fully determines {exposure}, by a cutoff between {low:.4g} and {high:.4g}"
        if separated_classes:
            return (
                f"{cause}. No observation could have had both levels, so the overlap population is empty. "
                f"{_describe_contrast_remedy()}."
            )
        return (
            f"{cause}. Positivity is violated for everyone, and the overlap population is empty. Any estimate would "
            f"rest on a functional form; to assume one, give {format_option('method', 'regression')} a formula in "
            f"{format_option('outcome_model')}.{self._describe_design(cutoff)}"
        )

    def _find_cutoff(self, rows: Dataset, classes: tuple[int, int] | None = None) -> "Cutoff | None":
        """Between two `classes` or, by default, between the first arm and the rest."""
        from dagwright.effects.diagnostics.cutoffs import find_cutoff

        coding = self.weighting.coding

        def flag_groups(context: BlockContext) -> tuple[Array, Array]:
            indices, first = coding.get_class_indices(context), (classes or coding.arm_classes)[0]
            return indices == first, indices == classes[1] if classes else indices != first

        return find_cutoff(rows, coding.spec.controls, flag_groups)

    def _describe_design(self, cutoff: "Cutoff | None") -> str:
        coding = self.weighting.coding
        is_binary = len(coding.class_counts) == 2 and len(coding.spec.estimand.intervened_columns) == 1
        return f" {cutoff.describe_design()}" if cutoff and is_binary else ""


def _describe_contrast_remedy() -> str:
    return f"Name two levels that share covariate values in the {format_option('contrast')} option"


def _fit_score_bounds(rows: Dataset, weighting: BalancingWeights, min_scores: Array, null_rates: Array) -> Array:
    """Raise `min_scores` towards each arm's support. Drop a bound if the rows below it could be a sampling zero."""
    coding, context = weighting.coding, BlockContext(rows.sample_rows(rows.size).block)
    scores, classes, bounds = weighting.get_propensity_scores(context), coding.get_class_indices(context), []
    counts = np.ones(rows.size) if context.block.counts is None else context.block.counts
    if (clusters := context.block.clusters) is not None:
        sizes = np.bincount(clusters, counts)[clusters]
        if np.allclose(np.bincount(clusters, counts * classes)[clusters], classes * sizes):  # Assigned by cluster.
            counts = counts / sizes
    for index, min_score, null_rate in zip(coding.arm_classes, min_scores, null_rates, strict=True):
        bound = max(min_score, _MIN_SUPPORT_RATIO * scores[index].value[classes == index].min())
        size = counts @ (scores[index].value < bound)
        # The model could have found a region of this size anywhere along any covariate.
        region_count = len(coding.spec.controls) * counts.sum() / max(size, 1)
        probability = (1 - null_rate) ** size * region_count
        bounds.append(bound if probability < SAMPLING_ZERO_PROBABILITY else 0.0)
    return np.array(bounds)
