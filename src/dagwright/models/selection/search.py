"""The search for sparse structure: propose terms, then accept, drop or swap them."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from dagwright.models.selection.candidates import CandidateColumn
from dagwright.models.selection.costs import TermCosts
from dagwright.models.selection.knots import refine_knot
from dagwright.models.selection.nominal import find_nominal_variable, name_level_group
from dagwright.models.selection.screening import Screener
from dagwright.models.selection.stepwise import run_stepwise_moves
from dagwright.models.selection.terms import SELECTED, FactorKind, Product, TermFactor, multiply_factors, remove_factor
from dagwright.models.selection.working_model import WorkingModel

MAX_ROUND_COUNT = 20
MAX_SELECTED_COUNT = 120
MAX_DEGREE = 3
MIN_UNITS_PER_LEVEL = 2
MAX_SHORTLIST_SIZE = 80
CONVERGENCE_GAIN = 5.0  # In chi-square units.
MAX_ALWAYS_EXHAUSTIVE_COLUMN_COUNT = 20
OPPOSITE_KINDS: dict[FactorKind, FactorKind] = {
    "hinge_above": "hinge_below",
    "hinge_below": "hinge_above",
    "step_above": "step_below",
    "step_below": "step_above",
    "level": "other_levels",
    "other_levels": "level",
}


class TermSearch:
    """Adds terms to `model`. Products with a `required` column cost less and do not count in the degree."""

    def __init__(self, model: WorkingModel, variables: Sequence[CandidateColumn], required: Collection[str]) -> None:
        self._model, self._required = model, required
        self._variables = {variable.name: variable for variable in variables}
        self._costs = TermCosts(variables, required)
        self._screener = Screener(variables, [self._costs.compute_factor_costs(each) for each in variables])
        self._nominal_groups: list[str] = []
        # Levels as fine as the clusters would absorb an exposure that is assigned by cluster.
        sizes = [model.sample.count_independent_values(each.bins) for each in variables if each.name in required]
        max_level_count = min(sizes, default=model.sample.effective_size) / MIN_UNITS_PER_LEVEL
        self._nominal_candidates = [
            each for each in variables if 0 < len(each.levels) <= max_level_count and each.name not in required
        ]

    def run_rounds(self) -> None:
        model, is_exhaustive = self._model, True
        shortlist_size = int(np.clip(1.5 * math.sqrt(model.sample.effective_size), 30, MAX_SHORTLIST_SIZE))
        for _ in range(MAX_ROUND_COUNT):
            self._add_nominal_blocks()
            if model.family == "binomial":
                self._screener.clear_cache()
            knot_moves = self._propose_knot_moves()
            reduced = (remove_factor(term, index) for term in self._get_selected_terms() for index in range(len(term)))
            proposals = [*self._propose_products(is_exhaustive, shortlist_size), *reduced, *knot_moves]
            shortlist = sorted(set(proposals) - set(model.terms))
            if not shortlist:
                break
            gain = run_stepwise_moves(model, shortlist, knot_moves, self._costs.compute_term_cost, MAX_SELECTED_COUNT)
            model.fit_coefficients(step_count=1, penalty_step_count=2)
            # A level block can stand in for a curve until that curve is selected.
            model.remove_inactive_groups(self._nominal_groups, min_degrees=1.0)
            model.evaluator.retain_factors(model.terms)
            # Linear parents, which find interactions without main effects, are screened only in
            # the first round and to confirm convergence.
            has_stalled = gain < CONVERGENCE_GAIN
            if has_stalled and is_exhaustive:
                break
            is_exhaustive = has_stalled or len(self._variables) <= MAX_ALWAYS_EXHAUSTIVE_COLUMN_COUNT

    def _add_nominal_blocks(self) -> None:
        while variable := find_nominal_variable(
            self._model, self._nominal_candidates, self._costs.compute_term_cost(())
        ):
            self._nominal_candidates = [each for each in self._nominal_candidates if each is not variable]
            self._nominal_groups.append(name_level_group(variable))
            levels = [(level,) for level in variable.levels]
            self._model.add_terms(levels, name_level_group(variable), len(levels), share_scale=True)
            self._model.fit_coefficients(step_count=2, penalty_step_count=3)

    def _count_degree(self, term: Product) -> int:
        return sum(factor.column not in self._required for factor in term)

    def _get_selected_terms(self) -> list[Product]:
        return [self._model.terms[index] for index in self._model.get_indices(SELECTED)]

    def _list_parents(self, is_exhaustive: bool) -> list[Product]:
        parents: list[Product] = [()]
        for variable in self._variables.values():
            if variable.name in self._required:
                parents += [(factor,) for factor in variable.factors if factor.kind == "level"] or [
                    (variable.factors[0],)
                ]
            elif is_exhaustive and variable.factors[0].kind == "power":
                parents.append((variable.factors[0],))
        for term in self._get_selected_terms():
            parents += [term, *(remove_factor(term, index) for index in range(len(term)))]
            parents += [(factor,) for factor in term]
            if len(term) == 1:
                parents += [(factor,) for factor in self._list_orientations(term[0])]
        return [parent for parent in dict.fromkeys(parents) if self._count_degree(parent) < MAX_DEGREE]

    def _list_orientations(self, factor: TermFactor) -> list[TermFactor]:
        """Return `factor` and its complements, which screening cannot tell apart.

        Trying them all keeps rounding error and the coding of a column from deciding between them.
        """
        variable = self._variables[factor.column]
        if variable.bin_count == 2 and not variable.is_numeric:
            return variable.factors
        return [factor] if factor.kind == "power" else [factor, factor._replace(kind=OPPOSITE_KINDS[factor.kind])]

    def _propose_products(self, is_exhaustive: bool, proposal_count: int) -> list[Product]:
        model, parents = self._model, self._list_parents(is_exhaustive)
        proposals = self._screener.propose_products(
            parents,
            model.evaluator.evaluate_terms(parents),
            np.array([self._costs.compute_term_cost(parent) for parent in parents]),
            model.sample.weights * model.residuals / math.sqrt(model.dispersion),
            model.working_weights,
            proposal_count,
        )
        return [
            multiply_factors(*parent, oriented)
            for parent, factor in proposals
            if self._variables[factor.column].is_numeric or all(each.column != factor.column for each in parent)
            for oriented in self._list_orientations(factor)
        ]

    def _propose_knot_moves(self) -> dict[Product, Product]:
        """Map each selected term with one knot moved to the original."""
        model, moves = self._model, {}
        scores = model.sample.weights * model.residuals
        for index in model.get_indices(SELECTED):
            term, slope = model.terms[index], model.coefficients[index] / model.scales[index]
            for position, factor in enumerate(term):
                if factor.kind.startswith(("step", "hinge")):
                    rest = remove_factor(term, position)
                    refined = refine_knot(model, self._variables[factor.column], factor, rest, slope, scores)
                    moves[multiply_factors(*rest, refined)] = term
        return moves
