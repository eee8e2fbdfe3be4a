"""Pearl's (2001) mediation formula, with one variance over all its models."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from dagwright.effects.estimators.contrasts import check_estimability, contrast_arm_means
from dagwright.effects.estimators.gformula.mediator_models import fit_nested_mean
from dagwright.effects.estimators.gformula.nested_mean import NestedCounterfactualMean
from dagwright.effects.estimators.gformula.positivity import PositivityCondition, require_positivity
from dagwright.effects.results.effect import Overlap
from dagwright.effects.results.mediation import EffectDecomposition
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import RowValues
from dagwright.models.inference.sampling_design import JointEstimate
from dagwright.models.inference.stacked_equations import WeightedAverage, solve_stacked_equations
from dagwright.models.inference.wald import Estimate, compute_critical_value
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array, Dataset

_COMPONENT_PAIRS = ((0, 1), (1, 2), (0, 2))
"""Direct, indirect and total, as contrasts of the three means of `_generate_nested_means`."""
_QUANTITIES_PER_CONTRAST = 5
"""Direct, indirect and total on the requested scale, then indirect and total as differences."""


@dataclass(frozen=True)
class DecompositionOutput:
    contrasts: tuple[EffectDecomposition, ...]
    groups: tuple[EffectDecomposition, ...]
    models: dict[str, str]
    overlap: Overlap | None
    notes: tuple[str, ...]


def _generate_positivity_conditions(spec: EstimationSpec, mediators: Sequence[str]) -> Iterator[PositivityCondition]:
    """The mediator values of the reference arm must occur in the others too; not the reverse."""
    reference, *other_interventions = interventions = spec.estimand.interventions
    yield PositivityCondition(interventions, spec.controls, subpopulation={})
    if other_interventions:
        yield PositivityCondition(other_interventions, spec.controls, subpopulation=reference, mediators=mediators)


def decompose_effects(rows: Dataset, spec: EstimationSpec, mediators: Sequence[str]) -> DecompositionOutput:
    estimand = spec.estimand
    positivity = require_positivity(rows, spec, _generate_positivity_conditions(spec, mediators))
    outcome_exposures = estimand.interventions if estimand.contrast_pairs else None
    nested_mean = fit_nested_mean(rows, spec, mediators, outcome_exposures, positivity.weightings)
    groups = spec.columns[estimand.group].levels if estimand.group else ()
    component_spec = spec.replace_estimand(contrast_pairs=_COMPONENT_PAIRS)

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        means = list(_generate_nested_means(context, spec, nested_mean))
        yield from map(WeightedAverage, means)
        for level_index in range(len(groups)):
            indicators = (context[estimand.group or ""] == level_index).astype(float)
            yield from (WeightedAverage(mean * indicators, indicators) for mean in means)

    def derive_quantities(means: Array) -> Array:
        triples = means.reshape(-1, 3)
        return np.concatenate([[*contrast_arm_means(component_spec, m), m[2] - m[1], m[2] - m[0]] for m in triples])

    joint = solve_stacked_equations(rows, spec.sampling, generate_averages, nested_mean.fits, derive_quantities)
    pairs = estimand.contrast_pairs or ((0, 0),)

    def build_decomposition(start: int, group: Level | None, pair: tuple[int, int]) -> EffectDecomposition:
        get_estimate = partial(joint.get_estimate, log_scale=estimand.scale != "difference", required=group is None)
        return EffectDecomposition(
            reference=estimand.arms[pair[0]].exposure,
            level=estimand.arms[pair[1]].exposure,
            group=group,
            direct=get_estimate(start),
            indirect=get_estimate(start + 1),
            total=get_estimate(start + 2),
            proportion_mediated=_estimate_fieller_ratio(joint, [start + 3, start + 4]),
        )

    cells = enumerate(product([None, *groups], pairs))
    parts = tuple(build_decomposition(index * _QUANTITIES_PER_CONTRAST, *cell) for index, cell in cells)
    notes = (*nested_mean.notes, *check_estimability(spec, joint), *positivity.notes)
    return DecompositionOutput(parts[: len(pairs)], parts[len(pairs) :], nested_mean.models, positivity.overlap, notes)


def _generate_nested_means(
    context: BlockContext, spec: EstimationSpec, nested_mean: NestedCounterfactualMean
) -> Iterator[RowValues]:
    """Yield E[Y(0, M(0))], E[Y(1, M(0))] and E[Y(1, M(1))] for each contrast.

    For a slope, yield 0, the direct slope and the total slope.
    """
    if not spec.estimand.contrast_pairs:
        direct = nested_mean.outcome_fit.predict_slope(context, spec.estimand.exposures[0])
        yield from (0.0, direct, direct + nested_mean.predict_slope(context, spec.estimand.exposures[0], {}))
    for pair in spec.estimand.contrast_pairs:
        reference, level = (spec.estimand.arms[arm_index].intervention for arm_index in pair)
        yield nested_mean.predict_mean(context, reference, reference)
        yield nested_mean.predict_mean(context, reference, level)
        yield nested_mean.predict_mean(context, level, level)


def _estimate_fieller_ratio(joint: JointEstimate, indices: list[int]) -> Estimate:
    """Return the ratio of the two `indices` with Fieller's (1954) interval, which is valid for a denominator near 0."""
    numerator, denominator = joint.values[indices].tolist()
    (numerator_variance, covariance), (_, denominator_variance) = joint.covariance[np.ix_(indices, indices)].tolist()
    ratio = numerator / denominator if denominator else math.nan
    variance = numerator_variance - 2 * ratio * covariance + ratio**2 * denominator_variance
    se = math.sqrt(max(variance, 0)) / abs(denominator or math.nan)
    critical_square = compute_critical_value(joint.df[indices].min()) ** 2
    a = denominator**2 - critical_square * denominator_variance
    b = numerator * denominator - critical_square * covariance
    c = numerator**2 - critical_square * numerator_variance
    root = math.sqrt(max(b * b - a * c, 0))
    interval = ((b - root) / a, (b + root) / a) if a > 0 else (-math.inf, math.inf)
    return Estimate(estimate=ratio, se=se, interval=interval, p=joint.get_estimate(indices[0], required=False).p)
