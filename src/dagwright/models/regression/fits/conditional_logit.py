"""The exact conditional logit, for matched sets of any size and any number of events."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dagwright.errors import DataError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.design import Design
from dagwright.models.design.dual_array import DualArray, get_primal
from dagwright.models.design.gram import COLLINEARITY_TOLERANCE, GramMatrix, GramSolver
from dagwright.models.design.matrix import GroupSums
from dagwright.models.fitting.fitted_model import RowFunction
from dagwright.models.fitting.newton import Likelihood, find_maximum_likelihood
from dagwright.models.fitting.separation import SeparatedCells
from dagwright.models.regression.fits.regression_fit import RegressionFit
from dagwright.tables.dataset import Array, Dataset

MAX_RECURSION_STATES = 50_000_000
"""The limit on the sum, over matched sets, of the row count times the count of the rarer outcome."""
_BATCH_STATE_COUNT = 1_000_000
_LOG_ZERO = -1e200


@dataclass(frozen=True, eq=False, kw_only=True)
class ConditionalLogitFit(RegressionFit):
    """It predicts the log odds, up to each set's intercept, which the likelihood does not estimate."""

    strata: CrossClassification
    is_informative: Array
    """For each set, whether it has both outcomes."""
    mean_scores: Array
    """Each set's score divided by its observation count, so that any sum over whole sets is exact."""

    def compute_fit_weights(self, context: BlockContext) -> Array:
        return np.asarray(self.is_informative[self._get_set_indices(context)], float)

    def compute_scores(self, context: BlockContext) -> list[DualArray]:
        """Return the score of each parameter."""
        return [DualArray(scores) for scores in self.mean_scores[self._get_set_indices(context)].T]

    def compute_influence(self, context: BlockContext, directions: Array) -> Array:
        return np.asarray(directions.T @ self.mean_scores[self._get_set_indices(context)].T)

    def describe_collinearity(self, column: int) -> str:
        if self.solver.scales[column]:
            return super().describe_collinearity(column)
        return f"{self.design.public_labels[column]} does not vary within {format_list(self.strata.names)}"

    def _get_set_indices(self, context: BlockContext) -> Array:
        return self.strata.compute_codes(context.block.values, context.block.size)


def fit_conditional_logit(
    rows: Dataset, design: Design, strata: CrossClassification, response: RowFunction, offset: RowFunction | None
) -> ConditionalLogitFit:
    """Condition on the event count of each set. `design` must not contain `strata`; `response` is 0 or 1."""
    rows = rows.load_into_memory("A conditional logit")
    block, set_count, set_names = rows.block, strata.cell_count, format_list(strata.names)
    context, sets = BlockContext(block), strata.compute_codes(block.values, block.size)
    counts = np.ones(block.size) if block.counts is None else block.counts
    outcome = get_primal(response(context))
    if ((outcome != 0) & (outcome != 1)).any():
        raise DataError("A conditional logit needs a two-valued outcome.")
    sizes, event_counts = np.bincount(sets, counts, set_count), np.bincount(sets, counts * outcome, set_count)
    # The likelihood is symmetric in the two outcomes, and its cost is proportional to the count of the one chosen.
    rare_counts, signs = np.minimum(event_counts, sizes - event_counts), np.where(2 * event_counts > sizes, -1.0, 1.0)
    if not rare_counts.any():
        raise DataError(f"The outcome does not vary within any set of {set_names}, so nothing is left to fit.")
    if sizes @ rare_counts > MAX_RECURSION_STATES:
        raise DataError(
            f"The sets of {set_names} are too large for an exact conditional logit: their rows times events exceed "
            f"{MAX_RECURSION_STATES:,}. For large sets, fit a logit with {set_names} as a fixed effect."
        )
    set_weights = np.ones(set_count)
    if block.weights is not None:
        set_weights[sets] = block.weights
        if (set_weights[sets] != block.weights).any():
            raise DataError(f"A conditional logit needs weights that are constant within each set of {set_names}.")
    order = np.argsort(sets, kind="stable")
    order = order[rare_counts[sets[order]] > 0]
    order = np.repeat(order, counts[order].astype(np.intp))
    sets, signs = sets[order], signs[sets[order]]
    columns = design.build_matrix(BlockContext(block.take(order)).source).to_dense(design.parameter_count)
    likelihood = _ConditionalLikelihood(
        np.ascontiguousarray((_centre_within_sets(columns, sets, sizes) * signs).T),
        signs * get_primal(offset(context))[order] if offset else np.zeros(len(order)),
        np.where(signs > 0, outcome[order], 1 - outcome[order]),
        sets,
        set_weights,
        list(_generate_batches(sizes.astype(np.intp), rare_counts.astype(np.intp))),
    )
    optimum = find_maximum_likelihood(
        replace(rows, size=0),  # A subsample of rows would split the sets.
        lambda _: Likelihood(likelihood.evaluate_likelihood, lambda point: likelihood.evaluate_likelihood(point)[1]),
        np.zeros(design.parameter_count),
        lambda gram: GramSolver(gram, design.dense_column_count),
    )
    _, residuals, _ = likelihood.evaluate_sets(optimum.parameters)
    set_scores = GroupSums(likelihood.columns.T).sum_by_group(sets, set_count, residuals)
    return ConditionalLogitFit(
        family_name="clogit",
        design=design,
        parameters=optimum.parameters,
        solver=optimum.solver,
        separated_cells=SeparatedCells(),
        separation_direction=optimum.separation_direction,
        observation_count=len(order),
        strata=strata,
        is_informative=rare_counts > 0,
        mean_scores=set_scores / np.maximum(sizes, 1)[:, None],
    )


def _centre_within_sets(columns: Array, sets: Array, sizes: Array) -> Array:
    """Subtract set means. A column that is constant within sets becomes exactly zero, not rounding error."""
    means = GroupSums(columns).sum_by_group(sets, len(sizes), 1 / sizes[sets])
    centred = columns - means[sets].T
    has_variance = np.vecdot(centred, centred) > COLLINEARITY_TOLERANCE**2 * np.vecdot(columns, columns)
    return np.asarray(centred * has_variance[:, None])


def _generate_batches(sizes: Array, event_counts: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the row indices, of shape (max_size, set_count) and padded with -1, and event counts of similar sets."""
    sizes, event_counts = sizes[event_counts > 0], event_counts[event_counts > 0]
    starts, shapes = np.cumsum(sizes) - sizes, 64 * np.frexp(sizes)[1] + np.frexp(event_counts)[1]
    for shape in np.unique(shapes):
        members = np.flatnonzero(shapes == shape)
        positions = np.arange(sizes[members].max())[:, None]
        batch_size = max(1, _BATCH_STATE_COUNT // (len(positions) * event_counts[members].max()))
        for batch in np.split(members, range(batch_size, len(members), batch_size)):
            yield np.where(positions < sizes[batch], starts[batch] + positions, -1), event_counts[batch]


@dataclass(frozen=True, eq=False)
class _ConditionalLikelihood:
    columns: Array
    """Of shape (row_count, parameter_count), sorted by set."""
    offsets: Array
    outcome: Array
    sets: Array
    set_weights: Array
    batches: list[tuple[Array, Array]]

    def evaluate_likelihood(self, parameters: Array) -> tuple[float, Array, GramMatrix]:
        log_likelihood, residuals, information = self.evaluate_sets(parameters)
        row_weights = self.set_weights[self.sets]
        gram = GramMatrix(information, np.zeros((0, len(parameters))), np.zeros(0), row_weights.sum())
        return log_likelihood, (row_weights * residuals) @ self.columns, gram

    def evaluate_sets(self, parameters: Array) -> tuple[float, Array, Array]:
        """Return the log-likelihood, each row's residual and the information.

        Given a set's total, the event count among its first rows is a Markov chain. The information is the
        variance of the sufficient statistic, which is the sum of the variances of the chain's steps.
        """
        predictor, row_weights = self.columns @ parameters + self.offsets, self.set_weights[self.sets]
        log_likelihood, residuals = float(row_weights @ (self.outcome * predictor)), self.outcome.astype(float)
        information = np.zeros((len(parameters), len(parameters)))
        for indices, event_counts in self.batches:
            weights, is_row = row_weights[indices[0]], indices >= 0
            log_denominators, transitions = _run_forward(np.where(is_row, predictor[indices], _LOG_ZERO), event_counts)
            events = _run_backward(transitions, event_counts)
            log_likelihood -= weights @ log_denominators
            residuals[indices[is_row]] -= events.sum(axis=2)[is_row]
            means = np.zeros((len(weights), transitions.shape[2] + 1, len(parameters)))
            for row_indices, transition, event in zip(indices, transitions, events, strict=True):
                jumps = means[:, :-1] + self.columns[row_indices][:, None] - means[:, 1:]
                means[:, 1:] += transition[..., None] * jumps
                jumps *= np.sqrt(event * (1 - transition) * weights[:, None])[..., None]
                information += (scaled := jumps.reshape(-1, len(parameters))).T @ scaled
        return log_likelihood, residuals, information


def _run_forward(predictors: Array, event_counts: Array) -> tuple[Array, Array]:
    """Return each set's log denominator, and P(row i is an event | k + 1 events up to row i), indexed [i, set, k]."""
    log_sums = np.full((len(event_counts), event_counts.max() + 1), _LOG_ZERO)
    log_sums[:, 0], transitions = 0, np.empty((*predictors.shape, event_counts.max()))
    for predictor, transition in zip(predictors, transitions, strict=True):
        with_event = log_sums[:, :-1] + predictor[:, None]
        log_sums[:, 1:] = np.logaddexp(log_sums[:, 1:], with_event)
        np.exp(with_event - log_sums[:, 1:], out=transition)
    return log_sums[np.arange(len(event_counts)), event_counts], transitions


def _run_backward(transitions: Array, event_counts: Array) -> Array:
    """Return P(row i is event number k + 1 | the set's total), indexed [i, set, k]."""
    states = (np.arange(transitions.shape[2] + 1) == event_counts[:, None]).astype(float)
    events = np.empty_like(transitions)
    for transition, event in zip(transitions[::-1], events[::-1], strict=True):
        np.multiply(states[:, 1:], transition, out=event)
        states[:, 1:] -= event
        states[:, :-1] += event
    return events
