"""Move a selected knot off the screening grid, to any observed value."""

import numpy as np

from dagwright.models.selection.candidates import CandidateColumn
from dagwright.models.selection.terms import Product, TermFactor
from dagwright.models.selection.working_model import WorkingModel
from dagwright.tables.dataset import Array


def refine_knot(
    model: WorkingModel, variable: CandidateColumn, factor: TermFactor, rest: Product, slope: float, scores: Array
) -> TermFactor:
    """Propose a better knot for `factor` in the fitted term `slope * rest * factor`.

    `scores` are the weighted residuals. The stepwise moves test the proposal exactly.
    """
    rest_values, factor_values = model.evaluator.evaluate_terms([rest, (factor,)])
    refine = _refine_hinge if factor.kind.startswith("hinge") else _refine_step
    return factor._replace(location=refine(model, variable, factor, slope * rest_values, factor_values, scores))


def _refine_hinge(
    model: WorkingModel,
    variable: CandidateColumn,
    factor: TermFactor,
    multipliers: Array,
    factor_values: Array,
    scores: Array,
) -> float:
    """Take one Gauss-Newton step, if it is larger than its standard error."""
    weights = model.working_weights
    derivative = multipliers * (factor_values > 0) * (-1 if factor.kind == "hinge_above" else 1)
    # The intercept and the term's own coefficient are refitted when the knot moves.
    for direction in (np.ones(len(weights)), multipliers * factor_values):
        weighted = weights * direction
        derivative -= direction * (derivative @ weighted) / (direction @ weighted + 1e-100)
    score, information = derivative @ scores, derivative @ (weights * derivative)
    if score**2 <= information * model.dispersion:
        return factor.location
    values = variable.distinct_values
    return float(values[np.abs(values - factor.location - score / information).argmin()])


def _refine_step(
    model: WorkingModel,
    variable: CandidateColumn,
    factor: TermFactor,
    multipliers: Array,
    factor_values: Array,
    scores: Array,
) -> float:
    """Search every threshold. Moving it across a value flips the indicator in that value's rows."""
    values = variable.distinct_values
    changes = multipliers * (1 - 2 * factor_values)
    gains = np.bincount(variable.value_indices, 2 * changes * scores - model.working_weights * changes**2)
    cumulative = np.cumsum(gains)[:-1]
    current = min(int(np.searchsorted(values, factor.location, side="right")) - 1, len(cumulative) - 1)
    totals = (cumulative - cumulative[current]) * np.sign(np.arange(len(cumulative)) - current)
    best = int(totals.argmax())
    return float(values[best] + values[best + 1]) / 2 if totals[best] > 0 else factor.location
