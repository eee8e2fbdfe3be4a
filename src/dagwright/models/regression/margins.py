"""Marginal effects: derivatives for numeric variables, contrasts with the reference level for discrete ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dagwright.formula.tree import Formula, collect_variables
from dagwright.models.design.binding import get_indicated_levels
from dagwright.models.design.block_context import BlockContext, MeanContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.dual_array import DualArray, RowValues
from dagwright.models.inference.stacked_equations import WeightedAverage, linearise_averages
from dagwright.models.regression.coefficients import get_reference_index, is_absorbed
from dagwright.models.regression.fits.regression_fit import RegressionFit
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array, Block, Dataset


class _MarginalContrast(NamedTuple):
    label: str
    variable: str
    levels: tuple[int, int] | None = None
    """The reference and comparison level indices, or None for a derivative."""


@dataclass(frozen=True, eq=False)
class MarginalEffects:
    labels: tuple[str, ...]
    """The variable's name, or `name[level]` for each level of a category, then the outcome's level, if any."""
    variables: tuple[str, ...]
    values: Array
    gradients: Array
    """One column for each effect: its derivative in the fit's parameters."""


def compute_marginal_effects(
    rows: Dataset,
    fit: RegressionFit,
    formula: Formula,
    at: str,
    variables: Sequence[str] | None = None,
    *,
    include_separated: bool = False,
) -> MarginalEffects:
    """Compute the estimable effects, at the "means" or as an "average".

    They describe the rows in the fit or, with `include_separated`, also those in separated cells.
    """
    names = formula.variables if variables is None else variables
    contrasts = [c for name in names for c in _generate_contrasts(rows.columns[name], formula, fit)]
    if not contrasts:
        return MarginalEffects((), (), np.zeros(0), np.zeros((len(fit.parameters), 0)))

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        weights = 1.0 if at == "means" else _compute_averaging_weights(fit, context, include_separated)
        for contrast in contrasts:
            for effect in _compute_row_effects(fit, context, contrast):
                yield WeightedAverage(effect if isinstance(weights, float) else effect * weights, weights)

    source = _build_mean_context(rows, fit, formula, include_separated) if at == "means" else rows
    linearised = linearise_averages(source, generate_averages, [fit])
    labelled = [c._replace(label=c.label + suffix) for c in contrasts for suffix in fit.outcome_suffixes]
    estimable_indices = np.flatnonzero(_flag_estimable(fit, labelled, linearised.gradients[0]))
    return MarginalEffects(
        tuple(labelled[i].label for i in estimable_indices),
        tuple(labelled[i].variable for i in estimable_indices),
        linearised.values[estimable_indices],
        linearised.gradients[0][:, estimable_indices],
    )


def _compute_averaging_weights(fit: RegressionFit, context: BlockContext, include_separated: bool) -> RowValues:
    if not include_separated:
        return fit.compute_fit_weights(context)
    return fit.weight(context) if fit.weight else 1.0


def _generate_contrasts(column: Column, formula: Formula, fit: RegressionFit) -> Iterator[_MarginalContrast]:
    name = column.name
    if is_absorbed(column, formula) or not any(name in f.variables for t in formula.terms for f in t):
        return
    if column.kind == "number":
        yield _MarginalContrast(name, name)
        return
    is_fitted = np.ones(len(column.levels), bool)
    for table in fit.separated_cells:
        if table.cells.names == (name,) and fit.family_name != "mlogit":
            is_fitted &= ~table.separated_mask
    fitted_levels, reference = np.flatnonzero(is_fitted).tolist(), get_reference_index(column, formula)
    if column.kind == "category" and column.values and (codes := get_indicated_levels(formula).get(name)):
        indicated = [level for level in fitted_levels if column.values[level] in codes]
        fitted_levels = [level for level in fitted_levels if level not in indicated][:1] + indicated
    elif column.values and column.kind == "binary" and reference == 0:
        fitted_levels.sort(key=column.values.__getitem__)  # from low to high, as the coefficient is
    elif reference in fitted_levels:
        fitted_levels.sort(key=lambda index: index != reference)
    for level in fitted_levels[1:]:
        label = name if column.kind == "binary" else f"{name}[{column.levels[level]}]"
        yield _MarginalContrast(label, name, (fitted_levels[0], level))


def _compute_row_effects(fit: RegressionFit, context: BlockContext, contrast: _MarginalContrast) -> list[DualArray]:
    name = contrast.variable
    if contrast.levels is None:
        return fit.predict_slopes(context, name)
    reference, level = contrast.levels
    baselines = context.get_or_compute((name, reference), lambda: fit.predict_outcomes(context, {name: reference}))
    return [mean - base for mean, base in zip(fit.predict_outcomes(context, {name: level}), baselines, strict=True)]


def _flag_estimable(fit: RegressionFit, contrasts: Sequence[_MarginalContrast], gradients: Array) -> Array:
    """Flag the effects that do not depend on a dropped column of their own variable."""
    is_estimable = np.ones(len(contrasts), bool)
    if len(dropped_indices := fit.solver.dropped_indices):
        for parameter, is_dependent in zip(dropped_indices, fit.solver.flag_non_estimable(gradients), strict=True):
            if is_dependent.any():
                parameter_variables = fit.get_parameter_variables(parameter)
                is_estimable &= ~(is_dependent & [contrast.variable in parameter_variables for contrast in contrasts])
    return is_estimable


def _build_mean_context(rows: Dataset, fit: RegressionFit, formula: Formula, include_separated: bool) -> MeanContext:
    offset_names = collect_variables(formula.offset) if formula.offset else ()
    columns = [rows.columns[name] for name in dict.fromkeys((*fit.design.variables, *offset_names))]
    discrete = [CrossClassification((column,)) for column in columns if column.kind != "number"]
    groups = {cells.names: cells for cells in (*discrete, *fit.design.factors)}
    numeric_names = [column.name for column in columns if column.kind == "number"]

    def summarise_block(block: Block) -> tuple[float, dict[str, Array]]:
        context = BlockContext(block)
        fit_weights = _compute_averaging_weights(fit, context, include_separated)
        row_weights = context.apply_weights(np.ones(block.size) * fit_weights)
        sums = {name: context[name] @ row_weights for name in numeric_names}
        for cells in groups.values():
            sums[cells.key] = np.bincount(cells.compute_codes(block.values, block.size), row_weights, cells.cell_count)
        return row_weights.sum(), sums

    total_weight, sums = rows.map_reduce(summarise_block, 2**16)
    return MeanContext({name: total / total_weight for name, total in sums.items()})
