"""Which variables a formula holds fixed. `I(age > 50)` or `I(a / b)` fixes none."""

from collections.abc import Iterator

from dagwright.formula.arithmetic import COMPARISONS
from dagwright.formula.lineage import preserves_value
from dagwright.formula.tree import Factor, Formula, has_operator


def get_fixed_effect_variables(formula: Formula) -> set[str]:
    return {name for interacted in formula.fixed_effects for name in interacted}


def get_grouping_variables(formula: Formula) -> set[str]:
    """The variables that have an intercept for each level."""
    main_effects = (term[0] for term in formula.terms if len(term) == 1)
    return get_fixed_effect_variables(formula) | {factor.variables[0] for factor in main_effects if factor.categorical}


def get_controlled_variables(formula: Formula) -> set[str]:
    """`C(g):x` counts for x, which has a slope in every group, but not for g."""
    return get_fixed_effect_variables(formula) | {
        factor.variables[0]
        for term in formula.terms
        for factor in term
        if preserves_value(factor.expression) and all(other.categorical or other is factor for other in term)
    }


def get_interaction_only_variables(formula: Formula) -> set[str]:
    interacted = {f.variables[0] for f in _iterate_factors(formula) if preserves_value(f.expression)}
    return interacted - get_controlled_variables(formula)


def get_indicator_only_variables(formula: Formula) -> set[str]:
    """The variables that count as held fixed through `==` or `!=` alone."""
    non_indicators = {
        name for f in _iterate_factors(formula) if not has_operator(f.expression, "==", "!=") for name in f.variables
    }
    return get_controlled_variables(formula) - non_indicators - get_fixed_effect_variables(formula)


def get_comparison_variables(formula: Formula) -> set[str]:
    """The variables in comparisons, in which a prediction is discontinuous."""
    return {name for f in _iterate_factors(formula) if _has_comparison(f) for name in f.variables}


def get_numeric_variables(formula: Formula) -> set[str]:
    """The variables that some term takes with no `C()` and no comparison."""
    numeric_factors = (f for f in _iterate_factors(formula) if not f.categorical and not _has_comparison(f))
    return {name for factor in numeric_factors for name in factor.variables}


def _iterate_factors(formula: Formula) -> Iterator[Factor]:
    return (factor for term in formula.terms for factor in term)


def _has_comparison(factor: Factor) -> bool:
    return has_operator(factor.expression, *COMPARISONS)
