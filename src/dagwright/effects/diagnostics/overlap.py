"""Positivity diagnostics: whether each required arm occurs throughout the target population."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from dagwright.effects.diagnostics.balance import CovariateMoments, compute_balance, sum_covariate_moments
from dagwright.effects.diagnostics.violations import CONFOUNDED_RELATIVE_RATE, SAMPLING_ZERO_PROBABILITY, Violations
from dagwright.effects.nuisance.models import fit_probability_model
from dagwright.effects.nuisance.positivity import MAX_VIOLATION_FRACTION, MIN_RELATIVE_PROPENSITY
from dagwright.effects.nuisance.treatment_coding import BalancingWeights, TreatmentCoding
from dagwright.effects.results.effect import Balance, Overlap
from dagwright.errors import NoOverlapError
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.fitting.separation import CellCounts
from dagwright.tables.dataset import Array, Block, Dataset

_BIN_COUNT = 40
_MIN_EFFECTIVE_SIZE_RATIO = 0.25
_NEAR_MISS_FRACTION = 0.1
_MAX_UNCERTAIN_FRACTION = 0.25


@dataclass(frozen=True)
class OverlapDiagnostics:
    violations: Violations
    rows: Dataset
    overlap: Overlap
    balance: tuple[Balance, ...]
    violates_positivity: bool
    is_determined: bool
    """Whether the covariates determine the exposure in every row, so that no population has overlap."""
    separated_classes: tuple[int, int] | None
    """Two arms that share no covariate values. Sought only if the overlap population is the target or a remedy."""
    notes: tuple[str, ...]
    weight_sum_ratios: Array
    """The sum of each arm's weights, divided by the total weight of the target population."""

    def require_overlap(self) -> None:
        if self.is_determined:
            raise NoOverlapError(self.violations.describe_determination(self.rows))
        if self.violates_positivity:
            raise NoOverlapError(
                f"{self.overlap.share_without_counterpart:.0%} of the target population violates positivity: "
                f"{self.overlap.lacking}. The data do not identify the effect in that subgroup. "
                f"{self.violations.describe_remedies(self.rows, has_overlap_population=not self.separated_classes)}"
            )
        if self.separated_classes:
            raise NoOverlapError(self.violations.describe_determination(self.rows, self.separated_classes))


def diagnose_overlap(
    rows: Dataset, weighting: BalancingWeights, stratum_counts: CellCounts | None = None
) -> OverlapDiagnostics:
    """Measure overlap, balance and effective sample size in one pass.

    `stratum_counts` holds the class counts in each covariate stratum, if all covariates are discrete.
    """
    coding, spec = weighting.coding, weighting.coding.spec
    arms, clip, controls = coding.arm_classes, spec.options.clip, [spec.columns[name] for name in spec.controls]
    violations = Violations.from_weighting(rows, weighting, stratum_counts)

    def summarise_block(block: Block) -> tuple[list[Any], Array, Array, list[CovariateMoments]]:
        context = BlockContext(block)
        scores = [score.value for score in weighting.get_propensity_scores(context)]
        target_weights = get_primal(weighting.get_target_weights(context))
        counts = np.ones(block.size) if block.counts is None else block.counts
        arm_weights = np.array([weight.value for weight in weighting.get_arm_weights(context)])
        is_changed: Array | float = 0.0
        if clip or weighting.max_weights is not None:
            is_changed = np.any(np.less(scores, clip) if clip else arm_weights >= weighting.max_weights, axis=0)
        weights = context.apply_weights(arm_weights)
        indicators = context.apply_weights(np.array([coding.get_indicators(context, index) for index in arms]))
        bins = np.minimum(scores[arms[1]] * _BIN_COUNT, _BIN_COUNT - 1).astype(np.intp)
        bins += coding.get_class_indices(context) * _BIN_COUNT
        totals = [
            context.sum_weighted(target_weights),
            violations.sum_target_weights(context),
            (counts * is_changed).sum(),
            counts @ (weighting.get_observed_arm_propensity(context) <= 0.5),
        ]
        return (
            totals,
            np.array([weights.sum(axis=1), np.einsum("ij,ij->i", weights, weights / counts)]),
            np.bincount(bins, block.counts, _BIN_COUNT * len(scores)),
            sum_covariate_moments(context, controls, indicators, weights),
        )

    totals, (sums, squares), histograms, moments = rows.map_reduce(summarise_block)
    target_total, violating_total, changed_count, misclassified_count = totals
    is_overlap_target = spec.estimand.target == "overlap"
    fraction = (
        violating_total / target_total if violating_total > 1e-9 * target_total and not is_overlap_target else 0.0
    )
    overlap = Overlap(
        share_without_counterpart=float(fraction),
        lacking=violations.describe_subgroups(rows) if fraction else None,
        arms=tuple(map(coding.format_class, arms)),
        cases=tuple(int(coding.class_counts[class_index]) for class_index in arms),
        effective_n=tuple((sums**2 / np.maximum(squares, 1e-300)).tolist()),
        histograms=tuple(map(tuple, histograms.reshape(-1, _BIN_COUNT)[list(arms)].tolist())),
    )
    notes = build_overlap_notes(overlap)
    if clip:
        notes.append(
            f"Propensity scores were clipped to {clip:g}-{1 - clip:g}, which changed {changed_count:,.0f} rows."
        )
    elif changed_count and not weighting.model.is_selected:
        notes.append(
            f"The extreme weights of {changed_count:,.0f} observation(s) were bounded, at "
            f"{1 / MIN_RELATIVE_PROPENSITY:g} times the inverse of their arm's prevalence."
        )
    sampling_zero_fraction = _estimate_sampling_zero_fraction(coding, weighting.model.separated_cells)
    if weighting.model.is_selected and fraction - sampling_zero_fraction > MAX_VIOLATION_FRACTION:
        # A subgroup too empty for random assignment may still be a sampling zero under confounding.
        certain = Violations.from_weighting(rows, weighting, stratum_counts, CONFOUNDED_RELATIVE_RATE)
        certain_total = rows.map_reduce(lambda block: certain.sum_target_weights(BlockContext(block)))
        sampling_zero_fraction += min(fraction - certain_total / target_total, _MAX_UNCERTAIN_FRACTION)
    is_violated = fraction - sampling_zero_fraction > MAX_VIOLATION_FRACTION or fraction > 0.5
    return OverlapDiagnostics(
        violations=violations,
        rows=rows,
        overlap=overlap,
        balance=compute_balance(controls, moments),
        violates_positivity=is_violated,
        is_determined=len(set(arms)) > 1 and _is_determined(rows, weighting, misclassified_count),
        separated_classes=_find_separated_classes(rows, weighting) if is_overlap_target or is_violated else None,
        notes=tuple(notes),
        weight_sum_ratios=sums / max(target_total, 1e-300),
    )


def _find_separated_classes(rows: Dataset, weighting: BalancingWeights) -> tuple[int, int] | None:
    """Return two arms whose observations are all told apart by the ratio of their two propensity scores."""
    coding = weighting.coding
    if len(coding.class_counts) == 2:  # `_is_determined` covers this.
        return None

    def count_confusions(block: Block) -> Array:
        context = BlockContext(block)
        scores = np.array([score.value for score in weighting.get_propensity_scores(context)])
        classes = coding.get_class_indices(context)
        is_confused = scores >= scores[classes, np.arange(block.size)]
        return np.array([np.bincount(classes, each, len(scores)) for each in is_confused])

    confusions = rows.map_reduce(count_confusions)
    pairs = combinations(sorted(set(coding.arm_classes)), 2)
    return next(((a, b) for a, b in pairs if not confusions[a, b] + confusions[b, a]), None)


def _is_determined(rows: Dataset, weighting: BalancingWeights, misclassified_count: float) -> bool:
    """A penalty blurs a boundary that runs across several covariates, so a near miss is refitted without one."""
    coding = weighting.coding
    smallest_count, controls = coding.class_counts.min(), coding.spec.controls
    if not misclassified_count:
        return True
    if not weighting.model.is_selected or misclassified_count > _NEAR_MISS_FRACTION * smallest_count:
        return False
    model = fit_probability_model(
        rows, coding.get_class_indices, len(coding.class_counts), "the exposure", controls, flexible=False
    )
    if smallest_count <= 2 * model.fits[0].design.parameter_count:  # So few rows can be separated by accident.
        return False
    plain = BalancingWeights(coding, model, None)
    return not rows.map_reduce(lambda block: (plain.get_observed_arm_propensity(BlockContext(block)) <= 0.5).sum())


def _estimate_sampling_zero_fraction(coding: TreatmentCoding, count_tables: Iterable[CellCounts]) -> float:
    """Return the fraction of the target population in small cells that lack an arm.

    It is capped at twice the fraction expected if the arms were independent of the cells.
    """
    arms, target_classes = list(coding.arm_classes), coding.target_classes
    population, sampling_zero_fraction = coding.class_counts[target_classes].sum(), 0.0
    other_arm_fractions = 1 - coding.class_counts[arms] / coding.class_counts.sum()
    for table in count_tables:
        target_fractions = table.counts[target_classes].sum(axis=0) / population
        other_counts = np.maximum(table.counts.sum(axis=0) - (len(target_classes) < len(coding.class_counts)), 0)
        required_fractions = [
            fraction
            for fraction, class_index in zip(other_arm_fractions, arms, strict=True)
            if [class_index] != target_classes
        ]
        empty_probability = np.minimum(sum(fraction**other_counts for fraction in required_fractions), 1)
        is_small = target_fractions < np.where(
            empty_probability > SAMPLING_ZERO_PROBABILITY, 2 * MAX_VIOLATION_FRACTION, MAX_VIOLATION_FRACTION
        )
        observed = target_fractions[is_small & (table.counts[arms] == 0).any(axis=0)].sum()
        expected = (target_fractions * empty_probability)[is_small].sum()
        sampling_zero_fraction += min(observed, 2 * expected)
    return sampling_zero_fraction


def build_overlap_notes(overlap: Overlap, population: str = "the target population") -> list[str]:
    notes = []
    if violation_fraction := overlap.share_without_counterpart:
        percentage = f"{violation_fraction:.1%}" if violation_fraction >= 0.001 else "Under 0.1%"
        notes.append(
            f"{percentage} of {population} violates positivity ({overlap.lacking}), "
            "so the estimate extrapolates to that subgroup."
        )
    for arm, observation_count, effective_n in zip(overlap.arms, overlap.cases, overlap.effective_n, strict=True):
        if effective_n < _MIN_EFFECTIVE_SIZE_RATIO * observation_count:
            notes.append(
                f"Overlap is limited: after weighting, the {observation_count:,} observations with {arm} "
                f"have an effective sample size of {effective_n:,.0f}."
            )
    return notes
