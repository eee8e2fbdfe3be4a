"""Estimating the correlation of two errors, from the covariance of their residuals.

For functions of two standard normals with correlation r, that covariance is the sum of
a_k b_k r^k over the functions' Hermite coefficients (Mehler's formula). For two continuous
variables this gives the residual correlation; for binary ones, a tetrachoric or biserial one.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.polynomial import Polynomial
from scipy.optimize import brentq

from dagwright.errors import DataError, NotSupportedError
from dagwright.models.design.block_context import BlockContext
from dagwright.simulation.equations.base import ContinuousEquation, DiscreteEquation, Equation, VariableValues
from dagwright.simulation.fitting.fitted_equations import to_variable_values
from dagwright.tables.dataset import Array, Block, Dataset

HERMITE_TERM_COUNT = 300
MAX_CORRELATION = 0.99


def estimate_error_correlation(dataset: Dataset, equation_pair: dict[str, Equation]) -> float:
    columns, (x, y) = dataset.columns, equation_pair
    if any(equation.noise_kind is None for equation in equation_pair.values()):
        return 0.0
    if any(equation.levels and len(equation.levels) > 2 for equation in equation_pair.values()):
        raise NotSupportedError(f"{x} <-> {y} can be fitted only between continuous or binary variables.")

    def summarise_block(block: Block) -> tuple[float, float, list[float]]:
        context, values = BlockContext(block), to_variable_values(block, columns)
        x_terms, y_terms = (
            _iter_residual_and_hermite_terms(n, e, values, block.size) for n, e in equation_pair.items()
        )
        sums = [context.sum_weighted(a * b) for a, b in islice(zip(x_terms, y_terms, strict=False), HERMITE_TERM_COUNT)]
        return context.sum_weighted(1.0), sums[0], sums[1:]

    total_weight, covariance, terms = dataset.map_reduce(summarise_block)
    covariance_residual = Polynomial(np.array([-covariance, *terms]) / total_weight)
    max_correlation = MAX_CORRELATION if len(terms) > 1 else 1 - 1e-9
    if covariance_residual(-max_correlation) * covariance_residual(max_correlation) >= 0:
        raise DataError(
            f"Given their parents, {x} and {y} are almost perfectly associated, so no "
            f"correlation of errors fits {x} <-> {y}. Add a directed edge between them."
        )
    return float(brentq(covariance_residual, -max_correlation, max_correlation))


def _iter_residual_and_hermite_terms(
    name: str, equation: Equation, values: VariableValues, size: int
) -> Iterator[Array]:
    if isinstance(equation, ContinuousEquation):
        yield values[name].data - equation.compute_predictor(values, size)
        yield np.full(size, equation.sd)
        return
    assert isinstance(equation, DiscreteEquation)
    yield (values[name].match_level(equation.levels[-1]) - equation.compute_probabilities(values, size)[:, -1])
    threshold = np.clip(equation.compute_thresholds(values, size)[:, -2], -30, 30)
    previous, current = np.zeros(size), np.exp(-(threshold**2) / 2) / np.sqrt(2 * np.pi)
    for order in range(1, HERMITE_TERM_COUNT):
        yield current / np.sqrt(order)
        previous, current = (current, (threshold * current - np.sqrt(order - 1) * previous) / np.sqrt(order))
