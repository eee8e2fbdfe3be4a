"""Exact add, drop and swap moves among the selected terms and a shortlist of candidates."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dagwright.models.selection.terms import SELECTED, Product
from dagwright.models.selection.working_model import WorkingModel, join_symmetric_blocks
from dagwright.tables.dataset import Array

MIN_ADDITION_LIMIT = 8
TIE_BREAK_COST = 3e-3  # In chi-square units.
MIN_GAIN = 0.01  # In chi-square units. Stops moves between equivalent terms.


def run_stepwise_moves(
    model: WorkingModel,
    shortlist: Sequence[Product],
    knot_moves: Mapping[Product, Product],
    compute_cost: Callable[[Product], float],
    max_term_count: int,
) -> float:
    """Lower the penalised deviance plus the costs of the selected terms; return the reduction.

    The other groups stay in the model, so a term is credited only with what they cannot explain. `knot_moves` maps
    a candidate to the selected term that differs from it in one knot.
    """
    selected = model.get_indices(SELECTED)
    terms = [*(model.terms[index] for index in selected), *shortlist]
    values = model.evaluator.evaluate_terms(terms)
    tie_breaks = _compute_tie_breaks(model, values)
    values = model.standardize_values(values[len(selected) :])[0]
    tableau, projections = _build_tableau(model, selected, values)
    costs = np.array([compute_cost(term) for term in terms])
    costs *= _compute_variance_ratios(model, selected, values, projections)
    # A misplaced knot leaves large residuals just where its correction acts, which would inflate that cost.
    for index, term in enumerate(shortlist, len(selected)):
        if term in knot_moves:
            costs[index] = min(costs[index], costs[terms.index(knot_moves[term])])
    costs += tie_breaks
    is_included = np.arange(len(terms)) < len(selected)
    # Limited growth lets the next round offer products of the strong terms before weak ones enter.
    term_limit = min(max_term_count, len(selected) + max(MIN_ADDITION_LIMIT, len(selected) // 2))
    gain = _apply_moves(tableau, is_included, costs, model, term_limit)
    model.remove_terms([index for index, is_kept in zip(selected, is_included, strict=False) if not is_kept])
    added = [term for term, is_kept in zip(shortlist, is_included[len(selected) :], strict=True) if is_kept]
    model.add_terms(added, SELECTED, model.slab_penalty)
    return gain


def _compute_tie_breaks(model: WorkingModel, values: Array) -> Array:
    """Rank equivalent terms, such as a step and its complement, by properties that no coding of a column changes.

    The sparser term wins, then the one with lower responses, and then the earlier one.
    """
    row_costs = 1 + TIE_BREAK_COST * model.response / np.sqrt(model.null_variance)
    supports = (values != 0) @ (row_costs * model.sample.weights) / model.sample.effective_size
    return np.asarray(TIE_BREAK_COST * supports + TIE_BREAK_COST**4 * np.arange(len(values)))


def _build_tableau(model: WorkingModel, selected: list[int], values: Array) -> tuple[Array, Array]:
    """Return the Gram matrix of [selected, shortlist, response], swept on the model's terms."""
    cross, squares = model.compute_cross_products(np.vstack([values, model.working_response]))
    projections = model.inverse @ cross.T
    remainder = squares - cross @ projections
    remainder[np.diag_indices(len(values))] += model.slab_penalty
    inside = -model.inverse[np.ix_(selected, selected)]
    return join_symmetric_blocks(inside, projections[selected].T, remainder), projections[:, :-1]


def _compute_variance_ratios(model: WorkingModel, selected: list[int], values: Array, projections: Array) -> Array:
    """Return each term's ratio of sandwich to model-based score variance, at least 1.

    Scaling a cost by it turns the test into a robust score test, which counts clusters and does
    not select a term for fitting a few large residuals.
    """
    directions = np.hstack([model.inverse[:, selected], -projections]).T @ model.design
    directions[len(selected) :] += values
    robust = model.sample.compute_score_variances(directions, model.residuals)
    expected = model.dispersion * (np.square(directions, out=directions) @ model.working_weights)
    return np.asarray(np.maximum(robust / (expected + 1e-100), 1.0))


def _sweep_tableau(tableau: Array, index: int) -> None:
    """Move a term into the model if its pivot is positive, and out of it if negative."""
    pivot, column = tableau[index, index], tableau[:, index].copy()
    tableau -= np.outer(column / pivot, column)
    tableau[index] = tableau[:, index] = column / abs(pivot)
    tableau[index, index] = -1 / pivot


def _apply_moves(tableau: Array, is_included: Array, costs: Array, model: WorkingModel, max_term_count: int) -> float:
    """Apply the best move until none gains. Updates `tableau` and `is_included` in place."""
    total_gain, initial_squares = 0.0, max(tableau[-1, -1], 1e-8 * model.null_variance)
    for _ in range(3 * len(costs)):
        dispersion = model.dispersion
        if model.family == "gaussian":
            dispersion = max(dispersion * tableau[-1, -1] / initial_squares, 1e-8 * model.null_variance)
        pivots, scores = tableau.diagonal()[:-1], tableau[-1, :-1]
        inside, outside = np.flatnonzero(is_included), np.flatnonzero(~is_included)
        gains = scores**2 / pivots / dispersion + np.where(is_included, costs, -costs)
        allowed = gains if len(inside) < max_term_count else np.where(is_included, gains, -np.inf)
        move, gain = [allowed.argmax()], allowed.max()
        if len(inside) and len(outside):
            cross = tableau[np.ix_(inside, outside)]
            slopes = cross / pivots[inside, None]
            swap_pivots = pivots[outside] - slopes * cross
            swap_pivots[swap_pivots <= 0] = np.inf  # A response with no noise leaves collinear terms no penalty.
            statistics = (scores[outside] - slopes * scores[inside, None]) ** 2 / swap_pivots
            swap_gains = statistics / dispersion - costs[outside] + gains[inside, None]
            if swap_gains.max() > gain:
                row, column = np.unravel_index(swap_gains.argmax(), swap_gains.shape)
                move, gain = [inside[row], outside[column]], swap_gains.max()
        if gain < MIN_GAIN:
            break
        for index in move:
            _sweep_tableau(tableau, int(index))
            is_included[index] = ~is_included[index]
        total_gain += gain
    return total_gain
