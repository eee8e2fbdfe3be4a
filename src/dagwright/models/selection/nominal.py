"""Detect numeric columns whose values are nominal codes, such as states numbered 1 to 50."""

import math
from collections.abc import Sequence

import numpy as np

from dagwright.models.selection.candidates import MAX_LEVEL_COUNT, CandidateColumn
from dagwright.models.selection.subsample import get_selection_rows
from dagwright.models.selection.working_model import WorkingModel
from dagwright.tables.dataset import Array, Dataset

LEVEL_GROUP_PREFIX = "levels of "
MIN_OBSERVATIONS_PER_LEVEL = 5
CHI_SQUARE_MEDIAN = 0.455  # With one degree of freedom.


def name_level_group(variable: CandidateColumn) -> str:
    return LEVEL_GROUP_PREFIX + variable.name


def find_nominal_variable(
    model: WorkingModel, variables: Sequence[CandidateColumn], min_gain: float
) -> CandidateColumn | None:
    """Return the variable with the highest deviance gain from random level effects, if over `min_gain`."""
    residuals = model.residuals
    gains = [_estimate_level_gain(model, variable, residuals) for variable in variables]
    return variables[int(np.argmax(gains))] if gains and max(gains) > min_gain else None


def find_many_level_codes(rows: Dataset, controls: Sequence[str], exposures: Sequence[str], outcome: str) -> list[str]:
    """Return the integer `controls` that have too many values for a shrunken block, and confound as nominal codes.

    An exposure that is constant within the codes is left to a curve, since fixed effects would absorb it.
    """
    columns = (rows.columns[name] for name in controls)
    codes = []
    for name in (each.name for each in columns if each.kind == "number" and each.high - each.low >= MAX_LEVEL_COUNT):
        block = get_selection_rows(rows).block
        distinct, indices = np.unique(block.values[name], return_inverse=True)
        if MAX_LEVEL_COUNT < len(distinct) <= rows.n / MIN_OBSERVATIONS_PER_LEVEL and not (distinct % 1).any():
            counts = np.ones(block.size) if block.counts is None else block.counts
            gains = [_estimate_marginal_gain(block.values[each], indices, counts) for each in (outcome, *exposures)]
            if min(gains[0], max(gains[1:])) > math.log(rows.n):
                codes.append(name)
    return codes


def _estimate_marginal_gain(values: Array, indices: Array, counts: Array) -> float:
    is_observed = np.isfinite(values)
    values, counts = values[is_observed], counts[is_observed]
    indices = np.unique(indices[is_observed], return_inverse=True)[1]
    sizes = np.bincount(indices, counts)
    means = np.bincount(indices, counts * values) / sizes
    variance = counts @ (values - means[indices]) ** 2 / max(counts.sum() - len(sizes), 1)
    if variance <= 1e-12 * values.var() or not values.var():
        return 0.0
    return _compute_gain(_estimate_variance_ratio(means, sizes / variance), len(sizes))


def _estimate_level_gain(model: WorkingModel, variable: CandidateColumn, residuals: Array) -> float:
    information = np.bincount(variable.value_indices, model.working_weights)
    means = np.bincount(variable.value_indices, model.sample.weights * residuals) / information
    variance_ratio = _estimate_variance_ratio(means, information / model.dispersion)
    # The design effect is measured within levels, or it would include the signal. Levels that are clusters have none.
    if variance_ratio > 1 and model.sample.has_design_effect:
        unit_count = model.sample.count_units_within_levels(variable.value_indices)
        if unit_count > len(means):
            indicators = model.standardize_terms([(level,) for level in variable.levels])[0]
            centred = residuals - means[variable.value_indices] * model.working_weights / model.sample.weights
            robust = model.sample.compute_score_variances(indicators, centred).sum() / (1 - len(means) / unit_count)
            variance_ratio /= max(robust / (model.dispersion * (indicators**2 @ model.working_weights).sum()), 1.0)
    return _compute_gain(variance_ratio, len(means))


def _estimate_variance_ratio(means: Array, precisions: Array) -> float:
    """Differences of adjacent levels cancel a smooth curve, and their median ignores a few steps."""
    statistics = np.diff(means) ** 2 / (1 / precisions[1:] + 1 / precisions[:-1])
    statistics.sort()  # `np.median` would import numpy.ma, which takes longer than a small fit.
    median = (statistics[len(statistics) // 2] + statistics[(len(statistics) - 1) // 2]) / 2
    return float(min(median / CHI_SQUARE_MEDIAN, statistics.mean()))


def _compute_gain(variance_ratio: float, level_count: int) -> float:
    """Overlapping differences carry about half a degree of freedom each."""
    return (level_count - 1) / 2 * (variance_ratio - 1 - math.log(variance_ratio)) if variance_ratio > 1 else 0.0
