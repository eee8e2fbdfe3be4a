"""A discrete model as a product of tables, one for each variable or correlated pair."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dagwright.errors import NotSupportedError, format_list
from dagwright.simulation.equations.base import DiscreteEquation, ValueArray, VariableValues
from dagwright.simulation.equations.function import FunctionEquation
from dagwright.simulation.equations.noise import group_correlations
from dagwright.simulation.equations.probability_table import MAX_TABLE_CELLS
from dagwright.simulation.equations.system import NO_NOISE, EquationSystem, annotate_equation_errors
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

MAX_FUNCTION_ROWS = 65_536

LevelsByVariable = dict[str, tuple[Level, ...]]


class Factor(NamedTuple):
    names: tuple[str, ...]
    table: Array


def build_factors(
    system: EquationSystem, names: Sequence[str], interventions: Mapping[str, Level]
) -> tuple[LevelsByVariable, list[Factor]]:
    """Build factors for `names` and their ancestors. Children receive the values in `interventions`."""
    ancestors = system.restrict_to_ancestors(names, cut=interventions).equations
    correlated_pairs = _find_correlated_pairs(system, ancestors)
    levels: LevelsByVariable = {}
    single_factors = [_build_factor(system, name, levels, interventions) for name in ancestors]
    paired_names = {name for pair in correlated_pairs for name in pair}
    factors = [factor for factor in single_factors if factor.names[-1] not in paired_names]
    factors += [_build_pair_factor(system, *pair, r, levels, interventions) for pair, r in correlated_pairs.items()]
    return levels, factors


def _find_correlated_pairs(system: EquationSystem, names: Iterable[str]) -> dict[tuple[str, str], float]:
    name_set = set(names)
    pairs = {p: r for p, r in system.noise_model.correlations.items() if r and name_set.issuperset(p)}
    for group in group_correlations(pairs):
        if len(group) > 2:
            raise NotSupportedError(
                f"The errors of {format_list(group)} are correlated, and exact probabilities allow only "
                "pairs. Add their common cause as a latent node, or use a large sample."
            )
    return pairs


def _build_level_grid(
    inputs: Iterable[str], levels: LevelsByVariable, interventions: Mapping[str, Level], cells_per_row: int
) -> tuple[tuple[str, ...], VariableValues, int]:
    """Enumerate the combinations of the levels of `inputs`, one per unit."""
    free_inputs = tuple(name for name in dict.fromkeys(inputs) if name not in interventions)
    size = math.prod(len(levels[name]) for name in free_inputs)
    require_table_size(size * cells_per_row)
    grid, stride = {name: ValueArray.from_constant(v, size) for name, v in interventions.items()}, size
    for name in free_inputs:
        stride //= len(levels[name])
        grid[name] = ValueArray.from_levels(levels[name], np.arange(size) // stride % len(levels[name]))
    return free_inputs, grid, size


def _build_factor(
    system: EquationSystem, name: str, levels: LevelsByVariable, interventions: Mapping[str, Level]
) -> Factor:
    """The table P(name | inputs). Records the variable's levels."""
    equation = system.equations[name]
    inputs, grid, size = _build_level_grid(equation.inputs, levels, interventions, len(equation.levels or (0,)))
    if isinstance(equation, DiscreteEquation):
        with annotate_equation_errors(name):
            levels[name], table = equation.levels, equation.compute_probabilities(grid, size)
    elif equation.noise_kind:
        levels[name], table = (0, 1), _tabulate_function(system, name, grid, size)
    else:
        values = system.evaluate_equation(name, grid, NO_NOISE, size).to_numpy()
        support, indices = np.unique(values, return_inverse=True)
        require_table_size(size * len(support))
        levels[name], table = (tuple(support.tolist()), 1.0 * (indices[:, None] == np.arange(len(support))))
    return Factor((*inputs, name), table.reshape([len(levels[n]) for n in (*inputs, name)]))


def _tabulate_function(system: EquationSystem, name: str, grid: VariableValues, size: int) -> Array:
    equation = system.equations[name]
    if (
        isinstance(equation, FunctionEquation)
        and name not in system.noise_model.loadings
        and size <= MAX_FUNCTION_ROWS
        and system.get_levels(name) == (0, 1)
        and (table := equation.compute_binary_probabilities(grid, size)) is not None
    ):
        return table
    raise NotSupportedError(
        "Exact probabilities need a ProbabilityTable, Logistic, Probit, a function with no error, or one that gives 0 "
        f"or 1 by a threshold in an uncorrelated error, but {name} is {equation}. Use a large sample instead."
    )


def _build_pair_factor(
    system: EquationSystem,
    first_name: str,
    second_name: str,
    correlation: float,
    levels: LevelsByVariable,
    interventions: Mapping[str, Level],
) -> Factor:
    """P(first_name, second_name | inputs of both): rectangle probabilities of the bivariate normal of their errors."""
    from scipy.stats import multivariate_normal

    first, second = system.equations[first_name], system.equations[second_name]
    assert isinstance(first, DiscreteEquation)
    assert isinstance(second, DiscreteEquation)
    cell_count = (len(first.levels) + 1) * (len(second.levels) + 1)
    inputs, grid, size = _build_level_grid(first.inputs + second.inputs, levels, interventions, 100 * cell_count)
    corners = np.broadcast_arrays(
        first.compute_thresholds(grid, size)[:, :, None], second.compute_thresholds(grid, size)[:, None]
    )
    normal = multivariate_normal(cov=[[1, correlation], [correlation, 1]])
    corner_cdf = np.reshape(normal.cdf(np.clip(np.stack(corners, -1), -12, 12)), corners[0].shape)
    table = np.maximum(np.diff(np.diff(corner_cdf, axis=1), axis=2), 0)
    # One of the pair may be the other's parent; its two axes are then merged.
    axes = (*inputs, first_name, second_name)
    names = tuple(dict.fromkeys(axes))
    table = table.reshape([len(levels[name]) for name in axes])
    return Factor(names, np.einsum(table, list(map(names.index, axes)), range(len(names))))


def require_table_size(cell_count: int) -> None:
    if cell_count > MAX_TABLE_CELLS:
        raise NotSupportedError(
            f"The exact result needs a table of over {MAX_TABLE_CELLS:,} cells. Query fewer "
            "variables, or use a large sample."
        )
