"""Notes on what a fit dropped, and on the strength of its instruments."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dagwright.errors import format_list
from dagwright.formula.tree import Formula
from dagwright.models.regression.coefficients import find_arbitrary_variables, flag_absorbed_slopes
from dagwright.models.regression.fits.regression_fit import RegressionFit
from dagwright.models.regression.fits.two_stage import TwoStageLeastSquaresFit
from dagwright.models.regression.variance import RegressionVariance

_WEAK_INSTRUMENT_F = 10


def generate_fit_notes(variance: RegressionVariance) -> Iterator[str]:
    fit, formula = variance.fit, variance.formula
    yield from fit.notes
    yield from describe_separation(fit, formula)
    if dropped_count := variance.rows.n - round(fit.observation_count):
        yield _describe_dropped_rows(variance, dropped_count)
    if isinstance(fit, TwoStageLeastSquaresFit):
        yield from _describe_first_stages(variance, fit)
    if fit.family_name == "mlogit":
        is_unidentified = (
            fit.solver.dropped_indices % fit.design.parameter_count < fit.design.dense_column_count
        ).any()
        if is_unidentified or fit.separated_cells.tables:
            yield "Coefficients that collinearity or separation leaves unidentified are not listed."
        return
    columns, is_slope = fit.solver.dropped_indices - fit.equations[""], flag_absorbed_slopes(fit)
    if reasons := [
        fit.describe_collinearity(c) for c in columns.tolist() if 0 <= c < len(is_slope) and not is_slope[c]
    ]:
        yield f"Left out as collinear: {format_list(reasons, max_items=6)}."
    if names := find_arbitrary_variables(fit, formula):
        yield (
            f"The levels of {format_list(names)} are collinear with those of another factor, so "
            "their coefficients depend on an arbitrary choice of which to omit. Merge levels, or drop a factor."
        )


def describe_separation(fit: RegressionFit, formula: Formula) -> Iterator[str]:
    for table in fit.separated_cells:
        cells = [table.cells.describe_cell(cell) for cell in np.flatnonzero(table.separated_mask).tolist()]
        yield (
            f"{format_list(table.cells.names)} predicts {formula.response.label} perfectly in part of the "
            f"data ({format_list(cells, max_items=4)})."
        )


def _describe_dropped_rows(variance: RegressionVariance, count: int) -> str:
    if variance.formula.follow_up:
        cause = " or are in a level without events" * bool(variance.fit.separated_cells.tables)
        return f"{count:,} rows that have no time at risk{cause} were dropped."
    if strata := variance.formula.strata:
        return f"{count:,} rows were dropped, in sets of {format_list(strata)} whose outcome does not vary."
    if variance.fit.weight is None:
        return f"{count:,} rows that are predicted perfectly were dropped, as Stata drops them."
    separated = "" if variance.is_linear else " or predicted perfectly"
    return f"{count:,} rows that are alone in a level of a fixed effect (singletons){separated} were dropped."


def _describe_first_stages(variance: RegressionVariance, fit: TwoStageLeastSquaresFit) -> Iterator[str]:
    statistics, exogenous_labels = {}, set(fit.design.labels)
    formula = replace(
        variance.formula, conventions=replace(variance.formula.conventions, has_small_sample_correction=True)
    )
    for column, stage in fit.first_stages.items():
        instruments = [index for index, label in enumerate(stage.design.labels) if label not in exogenous_labels]
        if not len(excluded := np.setdiff1d(instruments, stage.solver.dropped_indices).astype(np.intp)):
            continue
        gradients = (np.arange(len(stage.parameters))[:, None] == excluded).astype(float)
        covariance = RegressionVariance(variance.rows, stage, formula).compute_covariance(gradients)
        scales = np.sqrt(covariance.diagonal()) + 1e-150
        ratios = stage.parameters[excluded] / scales
        wald = ratios @ np.linalg.lstsq(covariance / np.outer(scales, scales), ratios)[0]
        statistics[fit.design.public_labels[column]] = wald / len(excluded)
    if statistics:
        listed = format_list((f"{value:,.1f} for {label}" for label, value in statistics.items()), max_items=4)
        yield f"Two-stage least squares. The first-stage F of the excluded instruments is {listed}."
    if min(statistics.values(), default=np.inf) < _WEAK_INSTRUMENT_F:
        yield "The instruments are weak, so these confidence intervals may be too narrow. Use estimate for a valid one."
