"""Sample units in blocks."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from dagwright.errors import DagwrightError
from dagwright.simulation.equations.base import ValueArray, VariableValues, format_assignments
from dagwright.simulation.equations.system import EquationSystem
from dagwright.tables.backends.streaming import get_memory_limit
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

MIN_ACCEPTANCE_RATE = 1e-4


def require_count(value: object, name: str, minimum: int = 1) -> int:
    is_integer = isinstance(value, int | np.integer) or (isinstance(value, float) and value.is_integer())
    if not is_integer or (count := int(value)) < minimum:  # type: ignore[call-overload]
        raise DagwrightError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(count)


def require_memory(n: int, column_count: int) -> None:
    """Raise if a data frame of `n` rows and `column_count` columns cannot fit in memory."""
    if (required_bytes := 8 * require_count(n, "n") * column_count) > (memory_limit := get_memory_limit()):
        raise DagwrightError(
            f"A sample of {int(n):,} rows needs about {required_bytes // 10**9:,} GB of memory, and this machine has "
            f"{memory_limit / 1e9:,.1f} GB. Draw fewer rows, or stream them with write_sample or iter_blocks."
        )


def draw_units(
    system: EquationSystem, n: int, seed: int, required_values: Mapping[str, Level]
) -> Iterator[tuple[VariableValues, Mapping[str, Array]]]:
    """Yield the values and errors of the first `n` units that match `required_values`, in blocks.

    The units do not depend on the size of the blocks, so a larger sample extends a smaller one.
    """
    noise_generator, drawn_count, accepted_count = system.create_noise_generator(seed), 0, 0
    while remaining_count := n - accepted_count:
        expected_draws = remaining_count * (drawn_count + 1) // (accepted_count + 1)
        size = min(system.block_size, max(256, expected_draws))
        noise = noise_generator.draw_noise(size)
        values_by_name = system.solve_equations(noise, size)
        matches = [values_by_name[name].match_level(value) for name, value in required_values.items()]
        indices = np.flatnonzero(np.all(matches, axis=0))[:remaining_count] if matches else slice(remaining_count)
        count = min(size, remaining_count) if isinstance(indices, slice) else len(indices)
        drawn_count, accepted_count = drawn_count + size, accepted_count + count
        if accepted_count < n and (accepted_count + 50) < MIN_ACCEPTANCE_RATE * drawn_count:
            raise DagwrightError(
                f"Only {accepted_count:,} of {drawn_count:,} units had {format_assignments(required_values)}; "
                f"the limit is 1 in {1 / MIN_ACCEPTANCE_RATE:,.0f}. Make that more likely."
            )
        if count:
            accepted_values = {name: values.take_units(indices) for name, values in values_by_name.items()}
            yield accepted_values, {name: errors[indices] for name, errors in noise.items()}


def draw_sample(system: EquationSystem, n: int, seed: int) -> Iterator[tuple[VariableValues, Mapping[str, Array]]]:
    return draw_units(system, require_count(n, "n"), seed, system.selection_values)


def sample_potential_outcomes(
    system: EquationSystem, exposure: str, outcome: str, levels: Any, n: int, seed: int, names: tuple[str, ...]
) -> pl.DataFrame:
    levels = system.get_levels(exposure) if levels is None else levels
    if isinstance(levels, str) or not isinstance(levels, Iterable):
        raise DagwrightError(f"Specify the values of {exposure}, such as levels=[0, 1].")
    system.require_valid_intervention([exposure])
    interventions = [system.validate_assignments({exposure: level}) for level in levels]
    labels = [f"{outcome}({exposure}={do[exposure]})" for do in interventions]

    require_memory(n, len(names) + len(labels))

    def generate_blocks() -> Iterator[pl.DataFrame]:
        for values, noise in draw_sample(system, n, seed):
            outcomes = [system.apply_intervention(values, noise, do)[outcome] for do in interventions]
            outcome_columns = dict(zip(labels, outcomes, strict=True))
            yield to_frame({**values, **outcome_columns}, [*names, *outcome_columns])

    return concat_blocks(generate_blocks())


def to_frame(values_by_name: VariableValues, names: Iterable[str]) -> pl.DataFrame:
    return pl.DataFrame([_to_series(name, values_by_name[name]) for name in names])


def concat_blocks(generate_blocks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(generate_blocks, how="vertical_relaxed", rechunk=False)


def _to_series(name: str, values: ValueArray) -> pl.Series:
    if values.labels:
        return pl.Series(name, values.labels).gather(values.data)
    return pl.Series(name, values.data)
