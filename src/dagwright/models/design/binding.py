"""Bind a parsed formula to a dataset's columns, giving a design and a response function."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from dagwright.errors import DataError
from dagwright.formula.tree import Constant, Factor, Formula, Operation, Variable
from dagwright.models.design.bases import Basis, ExpressionBasis, IndicatorBasis, LinearBasis, NaturalSplineBasis
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.design import Design
from dagwright.models.design.matrix_builder import Term
from dagwright.models.design.quantile_sketch import compute_quantile_sketches
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array, Block, Dataset


@dataclass(frozen=True, eq=False)
class AbsorbedSlopeBasis(LinearBasis):
    """The numeric part of a group's trend, whose coefficients are not listed."""


@dataclass(frozen=True, eq=False)
class _ReferenceIndicatorBasis(IndicatorBasis):
    """The indicator of `reference` alone."""

    @cached_property
    def level_indices(self) -> Array:
        return np.array([self.reference])

    @property
    def is_binary_indicator(self) -> bool:
        return False


def get_categorical_names(formula: Formula) -> tuple[str, ...]:
    """Return the columns that `formula` treats as categorical, regardless of their type."""
    names = [f.variables[0] for term in (*formula.terms, *formula.instruments) for f in term if f.categorical]
    groups = (*formula.fixed_effects, formula.strata, *(group for group, _ in formula.slopes))
    return tuple(dict.fromkeys([*names, *(name for group in groups for name in group), *get_indicated_levels(formula)]))


def get_indicated_levels(formula: Formula) -> dict[str, set[float | str]]:
    """Return the codes of each variable that a Stata command uses only through levels, as in `2.g`."""
    codes: dict[str, set[float | str]] = {}
    other_names: set[str] = set()
    for factor in (factor for term in formula.terms for factor in term if formula.dialect == "stata"):
        match factor.expression:
            case Operation("==", (Variable(name), Constant(code))):
                codes.setdefault(name, set()).add(code)
            case _:
                other_names.update(factor.variables)
    return {name: levels for name, levels in codes.items() if name not in other_names}


def resolve_base_levels(formula: Formula, rows: Dataset) -> Formula:
    """Replace each rule for a base level, such as "last", by that level."""

    def resolve_factor(factor: Factor) -> Factor:
        if factor.reference_rule in (None, "none"):
            return factor
        column = rows.columns[factor.variables[0]]
        if factor.reference_rule == "frequent":
            index = int(rows.map_reduce(partial(sum_weights_by_level, column), 2**16).argmax())
        else:
            index = len(column.levels) - 1 if factor.reference_rule == "last" else int(factor.reference or 0) - 1
        if not 0 <= index < len(column.levels):
            raise DataError(f"{column.name} has {len(column.levels):,} levels, so none is number {index + 1}.")
        return replace(factor, reference=column.levels[index], reference_rule=None)

    if not any(factor.reference_rule for term in (*formula.terms, *formula.instruments) for factor in term):
        return formula
    terms, endogenous, instruments = (
        tuple(tuple(map(resolve_factor, term)) for term in part)
        for part in (formula.terms, formula.endogenous, formula.instruments)
    )
    return replace(formula, terms=terms, endogenous=endogenous, instruments=instruments)


def sum_weights_by_level(column: Column, block: Block) -> Array:
    return np.bincount(block.values[column.name], block.total_weight, len(column.levels))


def bind_formula(formula: Formula, rows: Dataset, last_variables: Collection[str] = ()) -> Design:
    """Build the design. A categorical factor gets contrast coding if its term's margin is in the model, else one
    indicator per level. Stata omits the base level, or the first cell, in either case.
    """
    formula, is_stata = resolve_base_levels(formula, rows), formula.dialect == "stata"
    model_terms = {frozenset(factor.label for factor in term) for term in formula.terms}
    has_constant = formula.intercept or bool(formula.fixed_effects) or is_stata
    coded_names = rows.columns if is_stata else get_categorical_names(formula)
    absorbed = {names[0] for names in formula.fixed_effects if len(names) == 1}
    terms = [_build_slope_term(rows, group, name, group in formula.fixed_effects) for group, name in formula.slopes]
    for term in formula.terms:
        factor_bases = []
        for factor in term:
            margin = [other for other in term if other != factor]
            is_margin_absorbed = len(margin) == 1 and margin[0].categorical and margin[0].variables[0] in absorbed
            has_margin = frozenset(other.label for other in margin) in model_terms or is_margin_absorbed
            use_contrasts = factor.omits_reference or (has_margin if margin else has_constant)
            factor_bases.append(list(_generate_bases(factor, rows, coded_names, use_contrasts)))
        has_constant |= len(term) == 1 and isinstance(factor_bases[0][0], IndicatorBasis)
        products = list(product(*factor_bases))
        is_all_cells = all(isinstance(basis, IndicatorBasis) and basis.reference is None for basis in products[0])
        if is_stata and is_all_cells and all(factor.categorical and not factor.reference_rule for factor in term):
            products = list(_omit_base_cell(term, rows))
        terms += products
    # A factor that is stored as codes always has a base level.
    unbased = [f.variables[0] for term in formula.terms for f in term if f.reference_rule and len(term) == 1]
    return Design.from_terms(
        rows, terms, formula.fixed_effects, intercept=formula.intercept, last_variables=[*last_variables, *unbased]
    )


def _build_slope_term(rows: Dataset, group: Sequence[str], name: str, has_intercepts: bool) -> Term:
    column = rows.columns[name]
    values = column.values or (column.low, column.high)
    slope = AbsorbedSlopeBasis(column, (min(values) + max(values)) / 2 if has_intercepts else 0.0)
    return (*(IndicatorBasis(rows.columns[group_name], None) for group_name in group), slope)


def _omit_base_cell(factors: Sequence[Factor], rows: Dataset) -> Iterator[Term]:
    """Partition the other cells by the first factor that is not at its base level."""
    bases = [(column := rows.columns[f.variables[0]], _get_reference_index(f, column)) for f in factors]
    for index in reversed(range(len(bases))):
        leading = (_ReferenceIndicatorBasis(*base) for base in bases[:index])
        trailing = (IndicatorBasis(column, None) for column, _ in bases[index + 1 :])
        yield (*leading, IndicatorBasis(*bases[index]), *trailing)


def _get_reference_index(factor: Factor, column: Column) -> int:
    return 0 if factor.reference is None else column.get_level_index(factor.reference)


def _generate_bases(
    factor: Factor, rows: Dataset, coded_names: Collection[str], use_contrasts: bool
) -> Iterator[Basis]:
    """A category in `coded_names` is its numeric codes, unless `factor` is categorical."""
    if not isinstance(factor.expression, Variable):
        yield ExpressionBasis(factor, rows.columns)
        return
    column = rows.columns[factor.expression.name]
    is_also_numeric = column.name in coded_names and column.values is not None
    is_binary_text = column.kind == "binary" and column.values is None
    if factor.spline_df:
        if column.kind != "number":
            raise DataError(f"{factor.label} needs a continuous column, and {column.name} is not.")
        yield LinearBasis(column)
        knots = compute_quantile_sketches(rows, [column.name])[column.name].select_knots(factor.spline_df + 1)
        if len(knots) > 2:
            yield NaturalSplineBasis(column, knots)
    elif factor.categorical or (column.kind == "category" and not is_also_numeric):
        keeps_all_levels = factor.reference_rule == "none" or (len(column.levels) == 1 and not factor.categorical)
        reference = _get_reference_index(factor, column)
        yield IndicatorBasis(column, reference if use_contrasts and not keeps_all_levels else None)
    else:
        yield (IndicatorBasis(column, None) if is_binary_text and not use_contrasts else LinearBasis(column))


def build_response_function(
    factor: Factor, columns: Mapping[str, Column], *, as_event: bool
) -> Callable[[BlockContext], Array]:
    """Return a function that reads the outcome. With `as_event`, a binary column is 1 at its second level."""
    if not isinstance(factor.expression, Variable):
        return partial(read_basis, ExpressionBasis(factor, columns))
    column = columns[factor.expression.name]
    if column.kind == "category" and not (column.values and column._order == "ranked" and column.levels[1:]):
        if len(column.levels) == 1:
            raise DataError(f"The outcome {column.name} is {column.levels[0]} in every row in use.")
        raise DataError(
            f"The outcome {column.name} has {len(column.levels):,} categories "
            f"({column.format_levels(max_items=6)}). Name one of them as the event."
        )
    return partial(read_basis, IndicatorBasis(column) if as_event and column.kind == "binary" else LinearBasis(column))


def read_basis(basis: Basis, context: BlockContext) -> Array:
    values: Array = basis.get_columns(context.source)[0]
    return values
