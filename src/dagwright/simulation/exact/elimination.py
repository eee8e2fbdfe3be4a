"""Exact probabilities in discrete models, by variable elimination (Zhang and Poole 1994).

Time and memory grow with the largest intermediate table, which the greedy order keeps small.
"""

import heapq
import math
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from dagwright.errors import DagwrightError, NotSupportedError, format_list
from dagwright.result import Result, result_dataclass
from dagwright.simulation.equations.base import format_assignments
from dagwright.simulation.equations.probability_table import MAX_TABLE_CELLS
from dagwright.simulation.equations.system import EquationSystem
from dagwright.simulation.exact.factors import Factor, LevelsByVariable, build_factors, require_table_size
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

MAX_LISTED_ROWS = 1_000_000


@result_dataclass
class ExactDistribution(Result):
    variables: tuple[str, ...]
    given: Mapping[str, Level]
    """The conditioning values, including those of selection."""
    values: tuple[tuple[Level, ...], ...]
    probabilities: tuple[float, ...]

    def __getitem__(self, value: Level | tuple[Level, ...]) -> float:
        key = value if isinstance(value, tuple) else (value,)
        if key not in self.values:
            raise DagwrightError(f"{value!r} is not a value of {format_list(self.variables)}.")
        return self.probabilities[self.values.index(key)]


def compute_distribution(
    system: EquationSystem, names: tuple[str, ...], given: Mapping[str, Level]
) -> ExactDistribution:
    given = _add_selection_condition(system, given)
    levels, table = compute_joint_table(system, names, given)
    if table.size > MAX_LISTED_ROWS:
        raise NotSupportedError(f"That is over {MAX_LISTED_ROWS:,} rows. Name fewer variables.")
    return ExactDistribution(
        variables=names, given=given, values=tuple(product(*levels)), probabilities=tuple(table.ravel().tolist())
    )


def compute_probability(system: EquationSystem, event: Mapping[str, Level], given: Mapping[str, Level]) -> float:
    given = _add_selection_condition(system, given)
    log_evidence = _compute_log_probability(system, given)
    if log_evidence == -math.inf:
        raise _build_zero_probability_error(given)
    if any(given.get(name, value) != value for name, value in event.items()):
        return 0.0
    return min(1.0, math.exp(_compute_log_probability(system, {**given, **event}) - log_evidence))


def compute_joint_table(
    system: EquationSystem,
    names: Sequence[str],
    given: Mapping[str, Level],
    interventions: Mapping[str, Level] | None = None,
) -> tuple[list[tuple[Level, ...]], Array]:
    """Return the levels of `names`, and their joint probabilities conditional on `given`.

    A variable in `interventions` keeps its natural value, but its children receive the intervened value, as in a
    single-world intervention graph. Conditioning on it then gives effects on the treated.
    """
    levels, table, _ = _compute_unnormalized_table(system, names, given, interventions or {})
    if not table.any():
        raise _build_zero_probability_error(given)
    return [levels[name] for name in names], table / table.sum()


def _add_selection_condition(system: EquationSystem, given: Mapping[str, Level]) -> dict[str, Level]:
    if any(given.get(name, value) != value for name, value in system.selection_values.items()):
        raise DagwrightError(
            f"The sample has only {format_assignments(system.selection_values)}. Use model.population() for others."
        )
    return {**given, **system.selection_values}


def _build_zero_probability_error(given: Mapping[str, Level]) -> DagwrightError:
    return DagwrightError(f"In this model, {format_assignments(given)} has probability 0.")


def _compute_log_probability(system: EquationSystem, values: Mapping[str, Level]) -> float:
    _, table, log_scale = _compute_unnormalized_table(system, (), values, {})
    return math.log(table) + log_scale if table else -math.inf


def _compute_unnormalized_table(
    system: EquationSystem, names: Sequence[str], given: Mapping[str, Level], interventions: Mapping[str, Level]
) -> tuple[LevelsByVariable, Array, float]:
    levels, factors = build_factors(system, [*names, *given], interventions)
    # Observed variables are sliced out, so that they connect no factors.
    observed = {name: value for name, value in given.items() if name not in names}
    if any(value not in levels[name] for name, value in given.items()):
        return levels, np.zeros([len(levels[name]) for name in names]), 0
    factors = [_reduce_factor(factor, observed, levels) for factor in factors]
    for name in given.keys() - observed.keys():
        factors.append(Factor((name,), np.array([v == given[name] for v in levels[name]], float)))
    return levels, *_eliminate_variables(factors, tuple(names), {n: len(v) for n, v in levels.items()})


def _reduce_factor(factor: Factor, observed: Mapping[str, Level], levels: LevelsByVariable) -> Factor:
    indices = tuple(levels[name].index(observed[name]) if name in observed else slice(None) for name in factor.names)
    return Factor(tuple(n for n in factor.names if n not in observed), factor.table[indices])


def _eliminate_variables(
    factors: list[Factor], names: tuple[str, ...], sizes: Mapping[str, int]
) -> tuple[Array, float]:
    """Sum out all but `names`. Return the table, rescaled to avoid underflow, and the log of its scale."""
    order = _choose_elimination_order([factor.names for factor in factors], names, sizes)
    order_index = {name: index for index, name in enumerate(order)}
    buckets: list[list[Factor]] = [[] for _ in range(len(order) + 1)]

    def add_to_bucket(factor: Factor) -> None:
        buckets[min((order_index[n] for n in factor.names if n in order_index), default=-1)].append(factor)

    for factor in factors:
        add_to_bucket(factor)
    log_scale = 0.0
    for index, name in enumerate(order):
        scope = tuple(dict.fromkeys([name, *(n for f in buckets[index] for n in f.names)]))
        table, scale = _multiply_factors(buckets[index], scope, sizes)
        buckets[index], log_scale = [], log_scale + scale
        add_to_bucket(Factor(scope[1:], table.sum(axis=0)))
    table, scale = _multiply_factors(buckets[-1], names, sizes)
    return table, log_scale + scale


def _choose_elimination_order(
    scopes: Sequence[tuple[str, ...]], query_names: tuple[str, ...], sizes: Mapping[str, int]
) -> list[str]:
    """Order greedily by smallest table size. Raise before an oversized table is allocated."""
    require_table_size(math.prod(sizes[name] for name in query_names))
    neighbours: dict[str, set[str]] = {}
    for scope in scopes:
        for name in scope:
            neighbours.setdefault(name, set()).update(scope)

    def count_cells(name: str) -> int:
        is_too_wide = len(neighbours[name]) > 60
        return MAX_TABLE_CELLS + 1 if is_too_wide else math.prod(sizes[neighbour] for neighbour in neighbours[name])

    queue, order = sorted((count_cells(name), name) for name in neighbours if name not in query_names), []
    while queue:
        cell_count, name = heapq.heappop(queue)
        if name in neighbours and cell_count == count_cells(name):
            require_table_size(cell_count)
            order.append(name)
            adjacent_names = neighbours.pop(name) - {name}
            for neighbour in adjacent_names:
                neighbours[neighbour] |= adjacent_names
                neighbours[neighbour].remove(name)
                if neighbour not in query_names:
                    heapq.heappush(queue, (count_cells(neighbour), neighbour))
    return order


def _multiply_factors(
    factors: Sequence[Factor], scope: tuple[str, ...], sizes: Mapping[str, int]
) -> tuple[Array, float]:
    table, log_scale = np.ones([1] * len(scope)), 0.0
    for names, factor_table in factors:
        transposed = np.transpose(factor_table, [names.index(name) for name in scope if name in names])
        table = table * transposed.reshape([sizes[name] if name in names else 1 for name in scope])
        if (max_entry := float(table.max())) and not 1e-50 < max_entry < 1e50:
            table, log_scale = table / max_entry, log_scale + math.log(max_entry)
    return table, log_scale
