"""Build the dense columns of many terms in few array operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from dagwright.models.design.bases import Basis
from dagwright.models.design.expressions import ColumnSource
from dagwright.tables.dataset import Array

Term = tuple[Basis, ...]


def count_term_columns(term: Term) -> int:
    count = 1
    for basis in term:  # Three times as fast as `math.prod` of a generator, and called for every term of every design.
        count *= basis.column_count
    return count


def get_term_variables(term: Term) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for basis in term for name in basis.variables))


@dataclass(frozen=True, eq=False)
class _StackedBasis(Basis):
    """The last bases of all interactions, stacked so that adjacent ones are multiplied in one operation."""

    bases: tuple[Basis, ...]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(label for basis in self.bases for label in basis.labels)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return get_term_variables(self.bases)

    @cached_property
    def row_slices(self) -> dict[Basis, slice]:
        ends = accumulate(basis.column_count for basis in self.bases)
        return {basis: slice(end - basis.column_count, end) for basis, end in zip(self.bases, ends, strict=True)}

    def build_columns(self, source: ColumnSource) -> Array:
        stacked_columns = np.empty((sum(basis.column_count for basis in self.bases), source.size))
        for basis, row_slice in self.row_slices.items():
            basis.write_columns(source, stacked_columns[row_slice])
        return stacked_columns


class DesignMatrixBuilder:
    """Builds the columns of `terms`, which belong to the parameters at `parameter_indices`."""

    def __init__(self, terms: Sequence[Term], parameter_indices: slice | Array, centres: Array) -> None:
        self.parameter_indices = parameter_indices
        self._centres = [(row, centre) for row, centre in enumerate(centres[parameter_indices]) if centre]
        self._stacked_basis = _StackedBasis(tuple(dict.fromkeys(term[-1] for term in terms if len(term) > 1)))
        self._terms: list[tuple[Term, slice]] = []
        self._products: list[tuple[Term, slice, slice]] = []
        self._single_terms: list[tuple[Basis, slice]] = []
        self._column_count = 0
        for term in terms:
            row_slice = slice(self._column_count, self._column_count + count_term_columns(term))
            self._column_count = row_slice.stop
            self._terms.append((term, row_slice))
            if term[-1] in self._stacked_basis.row_slices:
                self._add_product(term[:-1], self._stacked_basis.row_slices[term[-1]], row_slice)
            else:
                self._single_terms.append((term[0], row_slice))

    def build_columns(self, source: ColumnSource) -> Array:
        dense = np.empty((self._column_count, source.size))
        for basis, row_slice in self._single_terms:
            basis.write_columns(source, dense[row_slice])
        stacked, slices = self._stacked_basis.get_columns(source), self._stacked_basis.row_slices
        for leading_factors, stacked_slice, row_slice in self._products:
            factors = [stacked[slices[b]] if b in slices else b.get_columns(source) for b in leading_factors]
            _multiply_factors([*factors, stacked[stacked_slice]], dense[row_slice])
        for row, centre in self._centres:
            dense[row] -= centre
        return dense

    def compute_derivatives(self, source: ColumnSource, variable: str) -> Array:
        """Build the derivative of each column in a numeric variable, by the product rule."""
        dense = np.zeros((self._column_count, source.size))
        for term, row_slice in self._terms:
            for index in (index for index, basis in enumerate(term) if variable in basis.variables):
                factors = [basis.get_columns(source) for basis in term]
                factors[index] = term[index].compute_derivatives(source, variable)
                dense[row_slice] += _multiply_factors(factors, np.empty_like(dense[row_slice]))
        return dense

    def _add_product(self, leading_factors: Term, stacked_slice: slice, row_slice: slice) -> None:
        if self._products and count_term_columns(leading_factors) == 1:
            previous_leading, previous_input, previous_output = self._products[-1]
            is_adjacent = previous_input.stop == stacked_slice.start and previous_output.stop == row_slice.start
            if is_adjacent and previous_leading == leading_factors:
                self._products.pop()
                stacked_slice = slice(previous_input.start, stacked_slice.stop)
                row_slice = slice(previous_output.start, row_slice.stop)
        self._products.append((leading_factors, stacked_slice, row_slice))


def _multiply_factors(factors: Sequence[Array], out: Array) -> Array:
    """Write the product of each combination of the factors' rows."""
    *leading_factors, last = factors
    left = leading_factors[0] if leading_factors else np.ones((1, 1))
    for factor in leading_factors[1:]:
        left = (left[:, None] * factor).reshape(len(left) * len(factor), -1)
    np.multiply(left[:, None], last, out=out.reshape(len(left), len(last), -1))
    return out
