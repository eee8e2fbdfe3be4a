"""Maximum likelihood by Newton's method, in as few passes over the rows as possible."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from dagwright.errors import DataError
from dagwright.models.design.design import SAMPLE_ROW_COUNT
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.tables.dataset import Array, Dataset

CONVERGENCE_TOLERANCE = 5e-9
"""The bound on the root-mean-square change in the linear predictor from one more step.

That step is then taken, so the parameters are far more accurate; the variance is accurate to about 1e-9.
"""
_MAX_ITERATIONS = 200
_SAMPLE_ROWS_PER_PARAMETER = 48
_HESSIAN_SAMPLE_DIVISOR, _MAX_HESSIAN_SAMPLE_ROWS = 8, 2**18
_MAX_CONTRACTION_RATE = 0.25

SolverFactory = Callable[[GramMatrix], GramSolver]


@dataclass(frozen=True)
class Likelihood:
    """The full pass and the gradient-only pass over a dataset, as functions of the parameters."""

    evaluate_likelihood: Callable[[Array], tuple[float, Array, GramMatrix]]
    """Returns the log-likelihood, its gradient and the information."""
    compute_gradient: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Optimum:
    parameters: Array
    solver: GramSolver
    separation_direction: Array | None = None
    """Under separation, the direction in which the parameters diverge."""


def find_maximum_likelihood(
    rows: Dataset, build_likelihood: Callable[[Dataset], Likelihood], start: Array, build_solver: SolverFactory
) -> Optimum:
    """Maximise the likelihood from `start`, using subsamples on large data.

    A small subsample gives a warm start, and a larger one an approximate Hessian for gradient-only passes over all
    rows. The full information matrix is then usually computed only once.
    """
    likelihood, sample_size = build_likelihood(rows), max(SAMPLE_ROW_COUNT, _SAMPLE_ROWS_PER_PARAMETER * len(start))
    if rows.size > 4 * sample_size:
        # A subsample can be unrepresentative, so only the full-data fit from `start` may report a failure.
        with suppress(DataError):
            sample = rows.sample_rows(sample_size)
            warm_start = _run_newton(build_likelihood(sample), start, build_solver, tolerance=0.03)
            hessian_sample_size = min(rows.size // _HESSIAN_SAMPLE_DIVISOR, _MAX_HESSIAN_SAMPLE_ROWS)
            if hessian_sample_size > 2 * sample_size:
                sample = rows.sample_rows(hessian_sample_size)
                warm_start = _run_newton(build_likelihood(sample), warm_start.parameters, build_solver, tolerance=0.3)
            if warm_start.separation_direction is None:
                approximate_solver = build_solver(warm_start.solver.gram.scale_by(rows.n / sample.n))
                parameters, _ = _run_anderson_acceleration(likelihood, warm_start.parameters, approximate_solver)
                optimum = _run_newton(likelihood, parameters, build_solver, use_acceleration=True)
                if optimum.separation_direction is None:
                    return optimum
    return _run_newton(likelihood, start, build_solver)


def _run_newton(
    likelihood: Likelihood,
    start: Array,
    build_solver: SolverFactory,
    *,
    tolerance: float = CONVERGENCE_TOLERANCE,
    use_acceleration: bool = False,
) -> Optimum:
    parameters, step, best_log_likelihood, previous_norm = start, np.zeros_like(start), -math.inf, math.inf
    solver = initial_solver = None
    for _ in range(_MAX_ITERATIONS):
        log_likelihood, gradient, information = likelihood.evaluate_likelihood(parameters + step)
        if not log_likelihood >= best_log_likelihood - 1e-11 * abs(best_log_likelihood):
            step, previous_norm, use_acceleration = step / 4, math.inf, False
            continue
        parameters, best_log_likelihood, current_solver = parameters + step, log_likelihood, build_solver(information)
        initial_solver = initial_solver or current_solver
        if solver and current_solver.rank < initial_solver.rank:
            return Optimum(parameters, solver, step)
        solver, last_step, step = current_solver, step, current_solver.solve_system(gradient)
        step_norm = _compute_step_norm(gradient, step, initial_solver)
        # Newton's method converges quadratically to a finite maximum, but linearly under separation.
        is_converging_linearly = step_norm > 0.45 * previous_norm
        if step_norm < tolerance:
            return Optimum(parameters + step, solver)
        if is_converging_linearly and step_norm < 1e-5:
            return Optimum(parameters, solver, last_step)
        previous_norm = step_norm
        if use_acceleration and tolerance < step_norm**2 and step_norm < _MAX_CONTRACTION_RATE:
            accelerated_parameters, use_acceleration = _run_anderson_acceleration(likelihood, parameters + step, solver)
            step, previous_norm = accelerated_parameters - parameters, math.inf
    raise DataError("The model did not converge. Remove terms that few rows inform, or rescale it.")


def _run_anderson_acceleration(
    likelihood: Likelihood, start: Array, approximate_solver: GramSolver
) -> tuple[Array, bool]:
    """Iterate with a fixed Hessian while the steps contract quickly. Return the parameters and whether they converged.

    Each step starts from the affine combination of earlier iterates with the smallest gradient (Anderson 1965).
    """
    parameters, previous_norm = start, math.inf
    gradients, steps, iterates = np.zeros((3, 0, len(start)))
    while True:
        gradient = likelihood.compute_gradient(parameters)
        step = approximate_solver.solve_system(gradient)
        contraction_rate = _compute_step_norm(gradient, step, approximate_solver) / previous_norm
        if not contraction_rate < 1:
            return (iterates[-1] - steps[-1] if len(iterates) else start), False
        gradients, steps = np.vstack([gradients, gradient]), np.vstack([steps, step])
        iterates, products = np.vstack([iterates, parameters + step]), gradients @ steps.T
        norms = np.sqrt(np.abs(products.diagonal())) + 1e-150
        weights = np.linalg.lstsq(products / np.outer(norms, norms), 1 / norms)[0] / norms
        weights = weights / weights.sum() if weights.any() else np.eye(len(weights))[-1]
        parameters = weights @ iterates
        previous_norm = _compute_step_norm(weights @ gradients, weights @ steps, approximate_solver)
        has_converged = previous_norm * (contraction_rate or 1) < CONVERGENCE_TOLERANCE
        if has_converged or contraction_rate > _MAX_CONTRACTION_RATE:
            return parameters, has_converged


def _compute_step_norm(gradient: Array, step: Array, solver: GramSolver) -> float:
    return math.sqrt(abs(gradient @ step) / (solver.gram.total_weight or 1))
