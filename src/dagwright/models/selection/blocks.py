"""Dense blocks of terms, which carry the effects that are too weak to be selected one by one."""

from collections.abc import Sequence
from itertools import combinations

from dagwright.models.selection.candidates import CandidateColumn
from dagwright.models.selection.terms import Product, TermFactor, multiply_factors
from dagwright.models.selection.working_model import WorkingModel

MAX_POOLED_LEVEL_COUNT = 8  # A column with more levels can estimate a penalty of its own.
CURVE_KNOT_POSITIONS = (0.25, 0.42, 0.58, 0.75)  # About the 15th, 38th, 62nd and 85th percentiles.
FINE_KNOT_POSITIONS = tuple(index / 11 for index in range(12))


def rank_variables(model: WorkingModel, variables: Sequence[CandidateColumn]) -> list[CandidateColumn]:
    """Order `variables` by the summed squared standardised coefficients of the terms that use them."""
    importance = dict.fromkeys((variable.name for variable in variables), 0.0)
    for term, coefficient in zip(model.terms, model.coefficients, strict=True):
        for name in importance.keys() & {factor.column for factor in term}:
            importance[name] += coefficient**2
    return sorted(variables, key=lambda variable: -importance[variable.name])


def list_main_effects(variables: Sequence[CandidateColumn]) -> list[TermFactor]:
    return [
        factor for each in variables if len(each.main_effects) <= MAX_POOLED_LEVEL_COUNT for factor in each.main_effects
    ]


def build_curve_terms(
    variables: Sequence[CandidateColumn], knot_positions: Sequence[float] = CURVE_KNOT_POSITIONS
) -> list[Product]:
    """Return hinges that point away from the mean, at a few bin means of each numeric variable."""
    terms: list[Product] = []
    for variable in variables:
        if variable.is_numeric:
            mean = variable.main_effects[0].location
            knots = [factor.location for factor in variable.factors if factor.kind == "hinge_above"][1:-1]
            positions = sorted({round((len(knots) - 1) * position) for position in knot_positions})
            terms += [
                (TermFactor(variable.name, "hinge_above" if knots[index] > mean else "hinge_below", knots[index]),)
                for index in positions
                if knots
            ]
    return terms


def build_refinement_terms(
    variables: Sequence[CandidateColumn], terms: Sequence[Product], knot_positions: Sequence[float], max_count: int
) -> list[Product]:
    """Return `terms` with the factors of one numeric column replaced by a spline, up to about `max_count` products."""
    splines = {
        each.name: [(each.main_effects[0],), *build_curve_terms([each], knot_positions)]
        for each in variables
        if each.is_numeric
    }
    refinements: dict[Product, None] = {}
    for term in terms:
        for factor in term:
            if len(refinements) < max_count:
                rest = [each for each in term if each.column != factor.column]
                refinements |= dict.fromkeys(multiply_factors(*rest, *each) for each in splines.get(factor.column, ()))
    return list(refinements)


def build_pair_terms(variables: Sequence[CandidateColumn]) -> list[Product]:
    factors = [variable.main_effects[0] for variable in variables if len(variable.main_effects) == 1]
    return [multiply_factors(*pair) for pair in combinations(factors, 2)]


def build_modifier_terms(required: Sequence[CandidateColumn], terms: Sequence[Product]) -> list[Product]:
    """Return the products of `terms` with the main effects of the required variables."""
    return [
        multiply_factors(factor, *term)
        for factor in list_main_effects(required)
        for term in terms
        if all(each.column != factor.column for each in term)
    ]
