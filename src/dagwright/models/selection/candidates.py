"""The candidate factors of each column, tabulated on the column's bins."""

from dataclasses import dataclass, replace

import numpy as np

from dagwright.models.selection.sample import Sample
from dagwright.models.selection.terms import TermFactor, evaluate_factor
from dagwright.tables.dataset import Array

QUANTILE_BIN_COUNT = 24
MAX_LEVEL_COUNT = 300
MIN_NOMINAL_LEVEL_COUNT = 10  # With fewer values, steps can fit any pattern.


@dataclass(frozen=True)
class CandidateColumn:
    """One column's candidates. `factor_table[i, b]` is `factors[i]` at the mean of bin `b`.

    `main_effects` enter every model. `levels` are indicators that may enter as one shrunken
    block, for a numeric column whose values could be nominal codes.
    """

    name: str
    bins: Array
    factors: list[TermFactor]
    factor_table: Array
    main_effects: list[TermFactor]
    levels: list[TermFactor]
    distinct_values: Array
    value_indices: Array
    is_numeric: bool

    @property
    def bin_count(self) -> int:
        return int(self.factor_table.shape[1])


def build_variable(
    name: str, values: Array, is_categorical: bool, sample: Sample, is_differentiable: bool
) -> CandidateColumn | None:
    """Return the candidates of one column, or None if it is constant."""
    distinct, indices = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return None
    level_weights = np.bincount(indices, sample.weights)
    if len(distinct) == 2:
        factors = [TermFactor(name, "power", float(sample.compute_mean(values)))]
        factors += [
            TermFactor(name, "level", level) for level in distinct.tolist() if is_categorical or not is_differentiable
        ]
        table = _tabulate_factors(factors, distinct)
        return CandidateColumn(name, indices, factors, table, factors[:1], [], distinct, indices, False)
    if is_categorical:
        return _build_categorical_variable(name, distinct, indices, level_weights)
    variable = _build_numeric_variable(name, distinct, indices, level_weights)
    if not is_differentiable:
        return variable
    smooth = [index for index, factor in enumerate(variable.factors) if not factor.kind.startswith("step")]
    return replace(
        variable, factors=[variable.factors[index] for index in smooth], factor_table=variable.factor_table[smooth]
    )


def _tabulate_factors(factors: list[TermFactor], bin_values: Array) -> Array:
    return np.array([evaluate_factor(factor, bin_values) for factor in factors])


def _build_categorical_variable(name: str, distinct: Array, indices: Array, level_weights: Array) -> CandidateColumn:
    # Only the most frequent levels are searched for products.
    by_frequency = np.argsort(-level_weights, kind="stable")
    frequent = by_frequency[:QUANTILE_BIN_COUNT]
    bin_of_value = np.full(len(distinct), len(frequent))
    bin_of_value[frequent] = np.arange(len(frequent))
    bin_values = np.append(distinct[frequent], np.inf)[: bin_of_value.max() + 1]
    factors = [
        TermFactor(name, kind, level) for kind in ("level", "other_levels") for level in distinct[frequent].tolist()
    ]
    main_effects = [TermFactor(name, "level", level) for level in distinct[by_frequency[:MAX_LEVEL_COUNT]].tolist()]
    table = _tabulate_factors(factors, bin_values)
    return CandidateColumn(name, bin_of_value[indices], factors, table, main_effects, [], distinct, indices, False)


def _build_numeric_variable(name: str, distinct: Array, indices: Array, level_weights: Array) -> CandidateColumn:
    total = level_weights.sum()
    bin_of_value = np.arange(len(distinct))
    if len(distinct) > QUANTILE_BIN_COUNT:
        # Mid-ranks make the bins symmetric under a change of sign. The arcsine gives the tails
        # narrower bins, because a bin's mean represents its rows poorly there.
        ranks = (np.cumsum(level_weights) - level_weights / 2) / total
        offsets = QUANTILE_BIN_COUNT * np.arcsin(2 * ranks - 1) / np.pi
        bin_of_value = np.unique(np.sign(offsets) * np.ceil(np.abs(offsets) - 1e-9), return_inverse=True)[1]
    first = np.flatnonzero(np.diff(bin_of_value)) + 1
    bin_values = np.bincount(bin_of_value, level_weights * distinct) / np.bincount(bin_of_value, level_weights)
    thresholds = (distinct[first - 1] + distinct[first]) / 2
    mean = float(level_weights @ distinct / total)
    factors = [TermFactor(name, "power", mean, exponent) for exponent in (1, 2, 3)]
    tables = [_tabulate_factors(factors, bin_values)]
    for kind in ("hinge_above", "hinge_below", "step_above", "step_below"):
        knots = bin_values if kind.startswith("hinge") else thresholds
        factors += [TermFactor(name, kind, knot) for knot in knots.tolist()]
        tables.append(evaluate_factor(TermFactor(name, kind, 0.0), bin_values - knots[:, None]))
    could_be_nominal = MIN_NOMINAL_LEVEL_COUNT <= len(distinct) <= MAX_LEVEL_COUNT
    levels = [TermFactor(name, "level", level) for level in distinct.tolist()] if could_be_nominal else []
    table = np.concatenate(tables)
    return CandidateColumn(name, bin_of_value[indices], factors, table, factors[:1], levels, distinct, indices, True)
