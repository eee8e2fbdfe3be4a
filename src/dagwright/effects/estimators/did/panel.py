"""Load the rows of a panel or of repeated cross-sections, and read each unit's adoption period from the exposure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dagwright.effects.specification.options import Options
from dagwright.effects.specification.outcome import flag_observed_values
from dagwright.effects.specification.periods import compute_period_times, order_periods
from dagwright.effects.specification.reference_level import find_reference_index
from dagwright.errors import DagwrightError, DataError, NotSupportedError, format_list
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table
from dagwright.tables.columns import Column, Level
from dagwright.tables.dataset import Array, Block, InMemoryDataset, raise_mmap_threshold

MAX_CELL_COUNT, MAX_PERIOD_COUNT = 50_000_000, 1_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Panel:
    """A cell is one unit in one period. Arrays of cells have the shape (period_count, unit_count)."""

    rows: InMemoryDataset
    """All rows with a unit, a period and an exposure."""
    block: Block
    """The complete rows."""
    units: Array
    periods: Array
    """The indices of each complete row's unit and period."""
    outcome: Array
    period_labels: tuple[Level, ...]
    period_times: Array
    first_treated: Array
    """For each unit, the first period in which it is seen treated, or `period_count`."""
    last_untreated: Array
    """For each unit, the last period in which it is seen untreated, or -1."""
    treated_level: Level

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.period_labels), len(self.first_treated)

    @cached_property
    def cell_indices(self) -> Array:
        return np.asarray(self.periods * self.shape[1] + self.units)

    @cached_property
    def cell_weights(self) -> Array:
        return self.sum_cells(self.block.total_weight)

    @cached_property
    def cell_outcomes(self) -> Array:
        return self.average_cells(self.outcome)

    @cached_property
    def row_weights(self) -> Array:
        return np.ones(self.block.size) if self.block.total_weight is None else self.block.total_weight

    @cached_property
    def is_cross_section(self) -> bool:
        """Whether a cell has two observations or more on average."""
        count = self.block.size if self.block.counts is None else self.block.counts.sum()
        return bool(count >= 2 * np.count_nonzero(self.cell_weights))

    def sum_cells(self, values: Array | None) -> Array:
        sums = np.bincount(self.cell_indices, values, self.shape[0] * self.shape[1])
        return sums.reshape(self.shape).astype(float, copy=False)

    def average_cells(self, values: Array) -> Array:
        """Return the weighted mean of each cell, or 0 if it is empty."""
        sums = self.sum_cells(values if self.block.total_weight is None else values * self.block.total_weight)
        return np.asarray(np.divide(sums, self.cell_weights, out=sums, where=self.cell_weights > 0))

    def find_unit_values(self, values: Array) -> Array | None:
        """Return each unit's value, or None if `values` varies within a unit."""
        return find_group_values(self.units, values, self.shape[1])


def find_group_values(groups: Array, values: Array, group_count: int) -> Array | None:
    """Return the value of each group, or None if `values` varies within a group."""
    group_values = np.zeros(group_count, values.dtype)
    group_values[groups] = values
    return group_values if np.array_equal(group_values[groups], values) else None


def load_panel(
    table: Table, options: Options, exposure: str, outcome: str, covariates: Mapping[str, bool], cluster: str | None
) -> Panel:
    """`covariates` maps each column to whether it is declared categorical. `cluster` is a column besides the unit."""
    unit, period = str(options.unit), str(options.period)
    raise_mmap_threshold()
    keys = [period, *([cluster] if cluster else [])]
    rows = table.load_dataset(
        [*keys, exposure, outcome, *covariates],
        categorical=[*keys, *(name for name in covariates if covariates[name]), *table.find_key_columns(covariates)],
        identifiers=[*keys, *covariates],
        incomplete=[outcome, *covariates],  # The exposure of an incomplete row still dates the adoption.
        events={} if options.event is None else {outcome: options.event},
        counts=options.counts,
        weights=options.weights,
        cluster=unit,
    ).load_into_memory("Difference-in-differences")
    block, period_column = rows.block, rows.columns[period]
    period_count, unit_count = len(period_column.levels), rows.clusters
    if period_count > MAX_PERIOD_COUNT or period_count * unit_count > MAX_CELL_COUNT:
        raise DataError(
            f"{unit_count:,} units by {period_count:,} periods is over the limit of {MAX_PERIOD_COUNT:,} periods or "
            f"{MAX_CELL_COUNT:,} unit-periods. Use longer periods, or the larger units that adopt {exposure}."
        )
    if rows.columns[outcome].kind == "category":
        raise DataError(
            f"The outcome {outcome} has the categories {rows.columns[outcome].format_levels(max_items=6)}. Name one "
            f"with {format_option('event')}."
        )
    order = order_periods(period_column)
    assert block.clusters is not None
    units, periods = block.clusters.astype(np.intp, copy=False), block.values[period]
    if (np.diff(order) < 0).any():
        periods = np.argsort(order)[periods]
    exposure_column = _require_binary_exposure(rows.columns[exposure])
    is_seen = np.zeros((2, period_count, unit_count), bool)
    is_seen[block.values[exposure], periods, units] = True
    treated_index, first_treated, last_untreated = _read_adoption(is_seen, exposure_column, options)
    is_complete = np.logical_and.reduce([flag_observed_values(block.values[name]) for name in (outcome, *covariates)])
    if not is_complete.all():
        indices = np.flatnonzero(is_complete)
        block, units, periods = block.take(indices), units[indices], periods[indices]
        rows = _count_incomplete_rows(rows, block, [outcome, *covariates])
    return Panel(
        rows=rows,
        block=block,
        units=units,
        periods=periods,
        outcome=block.values[outcome].astype(float, copy=False),
        period_labels=tuple(period_column.levels[index] for index in order),
        period_times=compute_period_times(period_column, order),
        first_treated=first_treated,
        last_untreated=last_untreated,
        treated_level=exposure_column.levels[treated_index],
    )


def _require_binary_exposure(column: Column) -> Column:
    if len(column.levels) == 1:
        raise DataError(
            f"The exposure {column.name} is {column.levels[0]} in every row, so there is nothing to compare."
        )
    if column.kind != "binary":
        raise NotSupportedError(
            f"Difference-in-differences needs an exposure with two values, and {column.name} has "
            "more. For a dose or a year of adoption, add a column that is 1 from the period of adoption on, and else 0."
        )
    return column


def _read_adoption(is_seen: Array, column: Column, options: Options) -> tuple[int, Array, Array]:
    """Return the treated level's index, and each unit's first treated and last untreated period.

    `is_seen` flags the cells that have a row at each level of the exposure.
    """
    name, unit, period_count = column.name, options.unit, is_seen.shape[1]
    if mixed_count := np.count_nonzero(is_seen[0] & is_seen[1]):
        raise DataError(
            f"{name} varies within {mixed_count:,} combination(s) of {unit} and {options.period}. "
            f"{format_option('unit')} must be the level at which it is adopted, such as the state for a state law."
        )
    positions = np.arange(1, period_count + 1, dtype=np.int16)[:, None]
    last = (is_seen * positions).max(axis=1).astype(np.intp) - 1
    first = period_count - (is_seen * positions[::-1]).max(axis=1).astype(np.intp)
    exit_counts = [int((first[level] < last[1 - level]).sum()) for level in (0, 1)]
    if not any(exit_counts):
        raise DataError(
            f"{name} never changes within a {unit}. The exposure must be untreated before adoption and treated from "
            f"then on, as treated × post is. With cross-sections, {format_option('unit')} is the group that adopts it."
        )
    treated = 1 - _find_untreated_index(column, options.contrast, exit_counts)
    if exit_counts[treated]:
        reverse = format_option("contrast", (column.levels[treated], column.levels[1 - treated]))
        remedy = (
            "Drop each unit's rows from its first switch on, or use an exposure that marks having ever been treated."
            if exit_counts[1 - treated]
            else f"No unit adopts it. For the effect of its removal, use {reverse}."
        )
        raise NotSupportedError(
            f"{name} switches off in {exit_counts[treated]:,} of the {len(first[0]):,} units of {unit}. "
            f"Difference-in-differences needs an exposure that stays on once it is adopted. {remedy}"
        )
    return treated, first[treated], last[1 - treated]


def _find_untreated_index(column: Column, contrast: Sequence[Level] | None, exit_counts: Sequence[int]) -> int:
    if contrast is not None:
        reference, level = map(column.get_level_index, contrast)
        if reference == level:
            raise DagwrightError(f"The contrast compares {contrast[0]!r} with itself.")
        return reference
    try:
        return find_reference_index(column.name, column.levels, column.values, "treated")
    except DagwrightError:  # The labels do not say, so the treatment is the level that units switch to.
        return int(np.argmax(exit_counts))


def _count_incomplete_rows(rows: InMemoryDataset, complete: Block, names: Sequence[str]) -> InMemoryDataset:
    n = complete.size if complete.counts is None else int(complete.counts.sum())
    missing = format_list(f"{name} ({count:,})" for name in names if (count := rows.columns[name].missing))
    if not n:
        raise DataError(f"No rows are left. Every row has a missing value in {missing}.")
    note = f"{rows.n - n:,} of {rows.n:,} observations were left out for missing values in {missing}."
    return replace(rows, n=n, dropped=rows.dropped + rows.n - n, notes=(*rows.notes, note))
