"""The chi-square statistic that a term must exceed to be selected.

As in the risk inflation criterion (Foster and George 1994), the cost is about twice the log of the
number of alternative terms. Further factors pay half, since only selected terms are extended.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np

from dagwright.models.selection.candidates import CandidateColumn
from dagwright.models.selection.terms import Product, TermFactor
from dagwright.tables.dataset import Array

PARAMETER_COST = 2.0  # Akaike's cost of one coefficient.
FACTOR_COST = 0.5  # Prefers the shorter of two equivalent products.
EXPONENT_COST = 1.5


class TermCosts:
    def __init__(self, variables: Sequence[CandidateColumn], required: Collection[str]) -> None:
        self._required = required
        self._column_cost = math.log(len(variables))
        # Adjacent knots are strongly correlated, so they count as the square root of their number.
        self._knot_costs = {variable.name: math.log(variable.bin_count - 1) for variable in variables}

    def compute_term_cost(self, term: Product) -> float:
        return PARAMETER_COST + self._column_cost + sum(map(self.compute_factor_cost, term))

    def compute_factor_costs(self, variable: CandidateColumn) -> Array:
        """Return the cost of each of `variable.factors`. Powers come first, and all other factors cost the same."""
        costs = np.full(len(variable.factors), self.compute_factor_cost(variable.factors[-1]))
        costs[:3] = [self.compute_factor_cost(factor) for factor in variable.factors[:3]]
        return costs

    def compute_factor_cost(self, factor: TermFactor) -> float:
        is_power = factor.kind == "power"
        shape_cost = EXPONENT_COST * (factor.exponent - 1) if is_power else self._knot_costs[factor.column]
        return FACTOR_COST + shape_cost + (0.0 if factor.column in self._required else self._column_cost)
