"""Detection of subtotal rows by their arithmetic, whatever their label.

A row is a subtotal if its numbers equal the sums of an adjacent run of rows more closely than
coincidence explains. The evidence is a Bayes factor, so it does not depend on the table's size or units.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from dagwright.errors import DataError, format_list
from dagwright.tables.backends.streaming import PartitionedTable
from dagwright.tables.backends.table import InMemoryTable, Table
from dagwright.tables.dataset import Array, Dataset
from dagwright.tables.messages import format_read_option
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.schema.request import ColumnRequest

_SKETCH_ROWS = 1_024
_MIN_OUTLIER_RATIO = 8
"""An outlier exceeds this multiple of its column's mean absolute value."""
_MAX_COLUMNS = 8
_HIDDEN_GRID = 0.003
"""Rescaled or differenced values lie on a grid that rounding hides. Its assumed step, relative to their median."""
_MIN_LOG_ODDS = np.log(1e4)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class _SubtotalCheckedTable(Table):
    footer: int | None

    def _build_dataset(self, request: ColumnRequest) -> Dataset:
        if self.footer != 0 and (column_indices := request.column_indices):
            _reject_subtotals(self._map_reduce(partial(_RowSketch.from_frame, column_indices), column_indices))
        return super()._build_dataset(request)  # type: ignore[safe-super]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class InMemorySheet(_SubtotalCheckedTable, InMemoryTable):
    """A worksheet or a text file of one chunk. The columns in use are checked for subtotals."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PartitionedSheet(_SubtotalCheckedTable, PartitionedTable):
    """A text file of several chunks. The columns in use are checked for subtotals."""


@dataclass(frozen=True)
class _RowSketch:
    """The first rows of a table, where short groups show, and the largest outliers, which bound long groups.

    A row's `terms` are its numbers (0 if missing), a flag for each that is not 0, and the constant 1.
    """

    origin: str | None
    names: tuple[str, ...]
    row_numbers: Array
    outlier_ratios: Array
    terms: Array
    prefix_sums: Array
    """The sums of the terms of all the table's rows above each row."""
    total: Array

    @classmethod
    def from_frame(cls, column_indices: Mapping[str, int], frame: Frame) -> "_RowSketch":
        assert frame.row_numbers is not None
        columns = [_parse_summands(frame, index, name) for name, index in column_indices.items()]
        ratios = np.zeros(frame.size)
        for magnitudes in map(np.abs, columns):
            if (mean := magnitudes.sum() / max(frame.size, 1)) * _MIN_OUTLIER_RATIO < magnitudes.max(initial=0):
                np.maximum(ratios, magnitudes / mean, out=ratios)
        rows = _select_sketch_rows(ratios)
        series = [*columns, *(column != 0 for column in columns), np.ones(frame.size, bool)]
        segment_sums = np.column_stack([np.add.reduceat(values, rows, dtype=float) for values in series])
        return cls(
            frame.origin,
            tuple(column_indices),
            np.array([frame.row_numbers[row] for row in rows.tolist()], np.intp),
            ratios[rows],
            np.column_stack([values[rows] for values in series]),
            segment_sums.cumsum(0) - segment_sums,
            segment_sums.sum(0),
        )

    def __add__(self, below: "_RowSketch") -> "_RowSketch":
        rows = _select_sketch_rows(np.concatenate([self.outlier_ratios, below.outlier_ratios]))
        pairs = (
            (self.row_numbers, below.row_numbers),
            (self.outlier_ratios, below.outlier_ratios),
            (self.terms, below.terms),
            (self.prefix_sums, below.prefix_sums + self.total),
        )
        row_numbers, ratios, terms, prefix_sums = (np.concatenate(pair)[rows] for pair in pairs)
        return _RowSketch(self.origin, self.names, row_numbers, ratios, terms, prefix_sums, self.total + below.total)


def _parse_summands(frame: Frame, index: int, name: str) -> Array:
    with suppress(DataError):  # Raised again when the column is encoded.
        if (raw_column := frame.parse_column(index, name)).metadata.unit != "date":
            numbers = raw_column.to_floats()
            is_summable = np.abs(numbers) < 1e150
            return numbers if is_summable.all() else np.where(is_summable, numbers, 0)
    return np.zeros(frame.size)


def _select_sketch_rows(outlier_ratios: Array) -> Array:
    outliers = np.flatnonzero(outlier_ratios[_SKETCH_ROWS:] > _MIN_OUTLIER_RATIO) + _SKETCH_ROWS
    largest = outliers[np.argsort(-outlier_ratios[outliers], kind="stable")[:_SKETCH_ROWS]]
    return np.concatenate([np.arange(min(_SKETCH_ROWS, outlier_ratios.size)), np.sort(largest)])


def _reject_subtotals(sketch: _RowSketch) -> None:
    width = len(sketch.names)
    distinct_counts = np.array([np.unique(column).size for column in sketch.terms.T[:width]])
    columns = np.sort(np.argsort(-distinct_counts, kind="stable")[:_MAX_COLUMNS])
    if not (columns := columns[distinct_counts[columns] > 2]).size:
        return
    selected = np.concatenate([columns, columns + width, [-1]])
    terms, suffix_sums = sketch.terms[:, selected], sketch.total - sketch.prefix_sums - sketch.terms
    coincidence = _CoincidenceModel.from_values(terms[:, : columns.size])
    for side, sums, step in (("above", sketch.prefix_sums, 1), ("below", suffix_sums, -1)):
        if subtotal := _find_subtotal(terms[::step], sums[::step, selected], coincidence[::step]):
            row, row_count, is_sum = subtotal
            raise DataError(
                f"{sketch.origin}, row {sketch.row_numbers[::step][row]} is a subtotal or total: in "
                f"{format_list(repr(sketch.names[column]) for column in columns[is_sum])} it holds the sums of the "
                f"{row_count:,} rows {side} it. Delete every such row. If it is data, use "
                f"{format_read_option('footer', 0)}."
            )


@dataclass(frozen=True)
class _CoincidenceModel:
    """For each cell, what determines the probability that it equals a sum by coincidence."""

    last_digit: Array
    """The place value of the last nonzero digit, of at most nine significant digits."""
    resolution: Array
    """The largest of `last_digit`, the smallest difference in the column, and the step of a hidden grid."""
    frequency: Array
    """The share of the other rows with the same value."""
    tail: Array
    """The share of rows with at least this magnitude, extrapolated from the next smaller one by a 1/x tail."""

    @classmethod
    def from_values(cls, values: Array) -> "_CoincidenceModel":
        magnitudes = np.maximum(np.abs(values), 1e-150)
        last_digit = 10 ** (np.floor(np.log10(magnitudes)) - 8)
        digits = np.rint(magnitudes / last_digit).astype(np.int64)
        last_digit *= 10.0 ** sum(digits % 10**power == 0 for power in range(1, 9))
        resolution, frequency, tail = np.empty((3, *values.shape))
        for column, cells in enumerate(magnitudes.T):
            distinct, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
            resolution[:, column] = max(
                np.diff(distinct, prepend=-distinct[-1]).min(), _HIDDEN_GRID * np.median(distinct)
            )
            gap_ratios = np.append(1, np.where(distinct[:-1] > 1e-150, distinct[:-1] / distinct[1:], 1))
            frequency[:, column], tail[:, column] = counts[codes] - 1, (counts[::-1].cumsum()[::-1] * gap_ratios)[codes]
        return cls(last_digit, np.maximum(resolution, last_digit), frequency / len(values), tail / len(values))

    def __getitem__(self, rows: Array | slice) -> "_CoincidenceModel":
        return _CoincidenceModel(self.last_digit[rows], self.resolution[rows], self.frequency[rows], self.tail[rows])

    def compute_log_bayes_factors(self, values: Array, sums: Array, term_counts: Array) -> tuple[Array, Array]:
        """Return the evidence that each row of `values` is a subtotal, and which of its cells match `sums`.

        A subtotal sums each column with probability 1/2. Magnitudes are correlated between columns,
        so only one column's `tail` counts.
        """
        errors, magnitudes = np.abs(values - sums), np.maximum(np.abs(values), 1e-150)
        rounding_error = np.sqrt(term_counts) * np.minimum(self.last_digit, np.maximum(1, magnitudes * 1e-8))
        is_sum = (values != 0) & (term_counts >= 2) & (errors <= rounding_error)
        width = self.resolution + np.where(errors > magnitudes * 1e-9, 4 * rounding_error, 0)
        probability = np.maximum(width / magnitudes, self.frequency)
        tail_probability = np.maximum(width / magnitudes * self.tail, self.frequency)
        log_factors = np.where(values != 0, np.log(0.5 + 0.5 * is_sum / probability), 0)
        tail_factors = np.where(is_sum, probability / tail_probability, 1).max(1)
        return log_factors.sum(1) + np.log(tail_factors), is_sum


def _find_subtotal(terms: Array, prefix_sums: Array, coincidence: _CoincidenceModel) -> tuple[int, int, Array] | None:
    """Return the index of a row that sums a run of rows just above it, the run's length, and the summed columns.

    A run's prior probability is inversely proportional to its length. Its start is uniform, unless it
    is the top of the table, or follows another subtotal, whose evidence then adds to its own.
    """
    size, width = len(terms), terms.shape[1] // 2
    boundaries = np.vstack([np.zeros(terms.shape[1]), prefix_sums + terms, prefix_sums])
    candidates = [np.arange(size) * len(boundaries)]  # Each encodes a row and the boundary at which its run starts.
    for column in range(width):
        order = np.lexsort((boundaries[:, -1], boundaries[:, column]))
        targets, tolerance = prefix_sums[:, column] - terms[:, column], np.abs(terms[:, column]) * 1e-7
        starts = order[np.searchsorted(boundaries[order, column], targets + tolerance, "right") - 1]
        has_terms = prefix_sums[:, width + column] - boundaries[starts, width + column] >= 2
        rows = np.flatnonzero(has_terms & (np.abs(boundaries[starts, column] - targets) < tolerance))
        candidates.append(rows * len(boundaries) + starts[rows])
    rows, starts = np.divmod(np.unique(np.concatenate(candidates)), len(boundaries))
    sums = prefix_sums[rows] - boundaries[starts]
    evidence, is_sum = coincidence[rows].compute_log_bayes_factors(
        terms[rows, :width], sums[:, :width], sums[:, width:-1]
    )
    evidence -= np.log(np.maximum(sums[:, -1], 1))
    log_odds_by_boundary, uniform_log_odds = {0.0: 0.0}, -np.log(size)
    first_row_by_values: dict[bytes, int] = {}
    for index in np.flatnonzero(is_sum.any(1) & (evidence > 0)).tolist():
        if (
            first_row_by_values.setdefault((terms[rows[index], :width] * is_sum[index]).tobytes(), rows[index])
            < rows[index]
        ):
            continue  # A periodic pattern is one coincidence, however often it repeats.
        start, end = boundaries[starts[index], -1], prefix_sums[rows[index], -1] + 1
        log_odds = log_odds_by_boundary.get(start, uniform_log_odds) + evidence[index]
        if log_odds > _MIN_LOG_ODDS:
            return rows[index], int(sums[index, -1]), is_sum[index]
        log_odds_by_boundary[end] = max(log_odds, log_odds_by_boundary.get(end, uniform_log_odds))
    return None
