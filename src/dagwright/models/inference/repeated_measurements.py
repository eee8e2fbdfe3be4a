"""Detect repeated measurements that an analysis would treat as independent observations.

A column that the analysis does not use is a suspect if its name or its layout marks it as an identifier. The rows
that share a value are then tested for dependence, in a bounded sample of whole units that one pass collects.
"""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from dagwright.column_names import is_category_name, is_id_name, is_individual_name, is_time_name, is_unit_name
from dagwright.errors import DataError, is_installed
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table
from dagwright.tables.dataset import Array, Dataset
from dagwright.tables.parsing.frames import Frame, detect_library
from dagwright.tables.parsing.raw_column import RawColumn

MIN_DESIGN_EFFECT = 1.2
"""At this ratio of true to estimated variance, a 95% confidence interval covers 92.6% of the time."""
_MIN_INDIVIDUALS, _MIN_PANEL_UNITS, _MIN_GROUPS = 5, 10, 20
"""With fewer distinct values, a column is a category."""
_MAX_SAMPLED_UNITS, _MAX_SAMPLED_ROWS, _MAX_RELATIONS = 2_000, 20_000, 12
_MAX_SCREENED_CELLS = 200_000
"""Columns that are not named as identifiers are read, from the left, only up to this many cells."""


class Relation(NamedTuple):
    """The association of two columns given others, which the analysis estimates or tests."""

    x: str
    y: str
    given: tuple[str, ...]


def require_independent_rows(table: Table, rows: Dataset, relations: Sequence[Relation]) -> None:
    """Raise if an identifier in `table` repeats, and its rows are dependent in one of `relations`."""
    relations = relations[:: math.ceil(len(relations) / _MAX_RELATIONS) or 1]
    row_count = rows.n + rows.dropped
    time_names = list(filter(is_time_name, table.column_names))[:3]
    strata = rows.stratification and rows.stratification.name
    used_headers = set(map(table.find_column, [*rows.columns, strata or ""]))
    unused = [name for name in table.column_names if name not in used_headers and not is_time_name(name)]
    is_streamed_text = getattr(table, "unparsed_frame_loader", None)  # Other columns would cost a pass.
    screened_count = 0 if is_streamed_text else _MAX_SCREENED_CELLS // (row_count + 5_000)
    screened = unused[: max(screened_count, 2 * bool(time_names))]  # A panel's key is among its first columns.
    suspects = [name for name in unused if name in screened or is_unit_name(name)]
    if not (suspects and relations):
        return
    names = [*time_names, *(name for x, y, given in relations for name in (x, y, *given))]
    samples: dict[str, _UnitSample] = {}
    is_large = row_count > _MAX_SAMPLED_ROWS
    with suppress(DataError):  # An unreadable column must not stop an analysis that does not use it.
        indices = {name: table.get_column_index(name) for name in (*suspects, *names)}
        samples = table.map_reduce_frames(partial(_sample_units, indices, suspects, names, is_large), indices)
    discrete = {name for name, column in rows.columns.items() if column.kind != "number"}
    for name in sorted(samples, key=lambda name: not is_unit_name(name)):
        if _has_dependent_rows(name, samples[name], time_names, relations, discrete):
            raise DataError(
                f"Rows with the same {name} are correlated, as repeated measurements or clustered observations are. "
                "Treating them as independent gives wrong standard errors and p-values. Use "
                f"{format_option('cluster', name)} or, if the rows were sampled independently, "
                f"{format_option('cluster', False)}."
            )


@dataclass(frozen=True)
class _UnitSample:
    """The rows of the units with the smallest hashes. Partitions agree on those, so units may span partitions."""

    hashes: Array
    values: Mapping[str, Array]

    def __add__(self, other: "_UnitSample") -> "_UnitSample":
        hashes = np.concatenate([self.hashes, other.hashes])
        indices = _select_rows(hashes)
        values = {name: np.concatenate([column, other.values[name]])[indices] for name, column in self.values.items()}
        return _UnitSample(hashes[indices], values)


def _sample_units(
    column_indices: Mapping[str, int], suspects: Sequence[str], names: Sequence[str], is_large: bool, frame: Frame
) -> dict[str, _UnitSample]:
    columns = {name: frame.parse_column(column_indices[name], name) for name in dict.fromkeys(names)}
    samples = {}
    for suspect in suspects:
        keys = np.empty(0)
        with suppress(DataError):
            index = column_indices[suspect]
            text_keys = _hash_text(frame, index) if is_large and is_installed("polars") else None
            keys = _to_numbers(frame.parse_column(index, suspect)) if text_keys is None else text_keys
        # Unless it is named as a key, a column with fractions is a measurement.
        is_measurement = not is_id_name(suspect) and (keys > np.floor(keys)).any()
        present = np.flatnonzero(~np.isnan(keys) & (not is_measurement))
        hashes = keys[present].view(np.uint64)
        hashes = (hashes ^ (hashes >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        indices = _select_rows(hashes)
        values = {name: _to_numbers(column.take(present[indices])) for name, column in columns.items()}
        samples[suspect] = _UnitSample(hashes[indices], values)
    return samples


def _hash_text(frame: Frame, column_index: int) -> Array | None:
    """Return a text column as numbers or hashes, else None. Parsing a million distinct labels would take seconds."""
    import polars as pl

    column = frame.column_getter(column_index)
    library = detect_library(column)
    if isinstance(column, list) or (library == "pandas" and column.dtype.kind == "O"):
        column = pl.Series(list(map(str, np.asarray(column, object))), dtype=pl.String)
    elif library == "pyarrow":
        column = pl.Series(column)
    if not (isinstance(column, pl.Series) and column.dtype in (pl.String, pl.Categorical)):
        return None
    text = column.cast(pl.String).fill_null("")
    is_missing = text.str.to_lowercase().is_in([*frame.parse_options.missing_tokens, "none"]).to_numpy()
    numbers = text.cast(pl.Float64, strict=False).to_numpy()
    return np.where(is_missing, np.nan, np.where(np.isnan(numbers), text.hash().to_numpy() >> 11, numbers))


def _to_numbers(column: RawColumn) -> Array:
    """Represent a label by its code or else its checksum, which is the same in every partition."""
    if not column.strings or column.numbers is None:
        return column.to_floats()
    codes = column.metadata.label_codes
    label_values = [codes.get(label, zlib.crc32(ascii(label).encode())) for label in column.strings]
    numbers: Array = np.concatenate([column.numbers, label_values, [np.nan]])[column.data]
    return numbers


def _select_rows(hashes: Array) -> Array:
    ordered = np.sort(hashes)
    thresholds = ordered[1:][ordered[1:] != ordered[:-1]][_MAX_SAMPLED_UNITS:]
    indices = np.flatnonzero(hashes < thresholds[0]) if thresholds.size else np.arange(len(hashes))
    if len(indices) > _MAX_SAMPLED_ROWS:
        indices = np.random.default_rng(0).choice(indices, _MAX_SAMPLED_ROWS, replace=False)
    return indices


def _has_dependent_rows(
    name: str, sample: _UnitSample, time_names: Sequence[str], relations: Sequence[Relation], discrete: set[str]
) -> bool:
    _, units, sizes = np.unique(sample.hashes, return_inverse=True, return_counts=True)
    repeated_count = np.count_nonzero(sizes > 1)
    is_repeated_measurement = (is_individual_name(name) and repeated_count >= _MIN_INDIVIDUALS) or (
        repeated_count >= _MIN_PANEL_UNITS and any(_is_panel_key(units, sample.values[time]) for time in time_names)
    )
    is_balanced = len(np.unique(sizes)) == 1 and not is_category_name(name)
    is_grouping = repeated_count >= _MIN_GROUPS and (is_unit_name(name) or is_balanced)
    if not (is_repeated_measurement or is_grouping):
        return False
    # Bonferroni's correction by the normal tail bound. Repeated measurements are expected to be dependent.
    critical_value = math.sqrt(2 * math.log((30 if is_repeated_measurement else 100) * len(relations)))
    for unit_indices, x, y in _generate_residuals(units, sample.values, relations, discrete):
        # The score x * y decides an effect's variance, and y alone that of a mean or of a within-unit contrast.
        for terms in (x * y, y) if is_repeated_measurement else (x * y,):
            design_effect, z = _estimate_design_effect(unit_indices, terms)
            if design_effect > MIN_DESIGN_EFFECT and z > critical_value:
                return True
    return False


def _is_panel_key(units: Array, times: Array) -> bool:
    """Whether each unit has at most one row at each time, and over half of the combinations occur."""
    time_count = len(np.unique(times))
    return bool(2 * len(units) > (units.max() + 1) * time_count and _count_pairs(units, times) == len(units))


def _count_pairs(first: Array, second: Array) -> int:
    return len(np.unique(_factorize(first) * len(first) + _factorize(second)))


def _factorize(values: Array) -> Array:
    codes: Array = np.unique(values, return_inverse=True)[1]
    return codes


def _generate_residuals(
    units: Array, values: Mapping[str, Array], relations: Sequence[Relation], discrete: set[str]
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the units, the residuals of x on the given columns, and those of y on x too, for each relation."""

    @cache
    def has_fixed_effects(name: str) -> bool:
        return name in discrete and _count_pairs(values[name], units) == len(np.unique(values[name]))

    for x, y, given in relations:
        is_complete = np.all([np.isfinite(values[name]) for name in (x, y, *given)], axis=0)
        row_count = np.count_nonzero(is_complete)
        if row_count < 2 * len(given) + 10 or any(map(has_fixed_effects, given)):
            continue
        columns = {name: values[name][is_complete] for name in (x, y, *given)}
        factors = [_factorize(columns[name]) for name in given if name in discrete]
        numeric = [_standardize(columns[name]) for name in given if name not in discrete]
        if row_count > 30 * len(numeric):  # A nonlinear effect of a unit-level covariate is no dependence.
            ranks = [_standardize(_factorize(column)) for column in numeric]
            numeric += [rank**power for rank in ranks for power in (1, 2, 3)]
        responses = (_flag_mode(columns[name]) if name in discrete else columns[name] for name in (x, y))
        matrix = np.array([*map(_standardize, responses), *map(_standardize, numeric)])
        for codes in factors * (4 if factors[1:] else 1):  # Alternating projections.
            matrix -= np.array([np.bincount(codes, row) for row in matrix])[:, codes] / np.bincount(codes)[codes]
        residual_x, residual_y = _residualize(matrix[0], matrix[2:]), _residualize(matrix[1], np.delete(matrix, 1, 0))
        if min(residual_x.std(), residual_y.std()) > 1e-6:
            yield units[is_complete], residual_x, residual_y


def _flag_mode(values: Array) -> Array:
    codes = _factorize(values)
    is_mode: Array = codes == np.bincount(codes).argmax()
    return is_mode


def _standardize(values: Array) -> Array:
    standardized: Array = (values - values.mean()) / (values.std() or 1)
    return standardized


def _residualize(response: Array, predictors: Array) -> Array:
    residuals: Array = response - np.linalg.lstsq(predictors @ predictors.T, predictors @ response)[0] @ predictors
    return residuals


def _estimate_design_effect(units: Array, terms: Array) -> tuple[float, float]:
    """Return the clustered variance of a sum of zero-mean terms over the unclustered, and the z of their difference."""
    sums, squares, fourth_powers = (np.bincount(units, terms**power) for power in (1, 2, 4))
    cross_products = float((sums**2 - squares).sum())
    null_variance = 2 * float((squares**2 - fourth_powers).sum())
    if null_variance <= 1e-12 * fourth_powers.sum():
        return 1.0, 0.0
    return 1 + cross_products / float(squares.sum()), cross_products / math.sqrt(null_variance)
