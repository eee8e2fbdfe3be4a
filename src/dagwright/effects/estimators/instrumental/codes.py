"""Detect an instrument whose integers are identifiers, such as judges numbered 1 to 100."""

import math
from collections.abc import Sequence

import numpy as np

from dagwright.column_names import is_unit_name
from dagwright.effects.results.instrumental import WEAK_STRENGTH_THRESHOLD
from dagwright.effects.specification.query import EffectQuery
from dagwright.tables.dataset import Array, Dataset

_SAMPLE_ROW_COUNT, _MIN_LEVEL_COUNT = 100_000, 10
_MAX_LINEAR_SHARE = 0.25


def find_coded_instruments(query: EffectQuery, rows: Dataset, instruments: Sequence[str]) -> list[str]:
    """A wrong guess costs only precision, since any function of a valid instrument is valid."""
    codes = []
    for name in instruments:
        column = rows.columns[name]
        if column.kind != "number" or column.low % 1 or query.table.parse_options.is_real_column(name):
            continue
        block = rows.sample_rows(_SAMPLE_ROW_COUNT).block
        values, counts = block.values[name], np.ones(block.size) if block.counts is None else block.counts
        is_named = is_unit_name(name) or name == query.sampling.cluster
        if not (values % 1).any() and (is_named or _is_nominal(values, block.values[query.exposures[0]], counts)):
            codes.append(name)
    return codes


def _is_nominal(values: Array, exposure: Array, counts: Array) -> bool:
    """Whether the exposure differs between many levels, and a line in their values explains little of that."""
    levels, indices = np.unique(values, return_inverse=True)
    level_count, sizes = len(levels), np.bincount(indices, counts)
    if not _MIN_LEVEL_COUNT <= level_count <= counts.sum() / 2:
        return False
    exposure, levels = exposure - np.average(exposure, weights=counts), levels - np.average(levels, weights=sizes)
    means = np.bincount(indices, counts * exposure) / sizes
    variance = counts @ (exposure - means[indices]) ** 2 / (counts.sum() - level_count)
    excess, linear = (
        sizes @ means**2 - (level_count - 1) * variance,
        (sizes * levels @ means) ** 2 / (sizes @ levels**2),
    )
    is_strong = excess > WEAK_STRENGTH_THRESHOLD * math.sqrt(2 * level_count) * variance
    return bool(is_strong and linear < _MAX_LINEAR_SHARE * excess)
