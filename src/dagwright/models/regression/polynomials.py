"""R's orthogonal polynomials, whose coefficients depend on the data."""

from dataclasses import replace

import numpy as np

from dagwright.errors import DataError
from dagwright.formula.tree import Constant, Expression, Factor, Formula, Polynomial, Term, make_operation
from dagwright.models.design.expressions import ColumnSource
from dagwright.models.preparation.tables import prepare_table
from dagwright.tables.backends.table import Table
from dagwright.tables.dataset import Array, Block

_COLUMN = "the argument of poly()"


def bind_polynomials(table: Table, formula: Formula) -> Formula:
    """Replace each raw power of an orthogonal polynomial by its basis function.

    As in R, the basis is orthonormal over all rows of the data, before `subset=` and without weights.
    """
    factors = (factor for term in (*formula.terms, *formula.instruments) for factor in term)
    polynomials = dict.fromkeys(factor.polynomial[0] for factor in factors if factor.polynomial)
    if not polynomials:
        return formula
    bases = {polynomial: _compute_basis(table, formula, polynomial) for polynomial in polynomials}

    def bind_factor(factor: Factor) -> Factor:
        if factor.polynomial is None:
            return factor
        polynomial, power = factor.polynomial
        return replace(factor, expression=bases[polynomial][power])

    def bind_terms(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(tuple(map(bind_factor, term)) for term in terms)

    terms, endogenous, instruments = map(bind_terms, (formula.terms, formula.endogenous, formula.instruments))
    return replace(formula, terms=terms, endogenous=endogenous, instruments=instruments)


def _compute_basis(table: Table, formula: Formula, polynomial: Polynomial) -> list[Expression]:
    """Orthonormalise the powers of the rescaled argument, by the Cholesky factor of their moment matrix."""
    argument = make_operation("*", polynomial.argument, Constant(1.0))
    prepared, _ = prepare_table(table, replace(formula, restriction=None), {_COLUMN: argument}, ())
    rows = prepared.load_dataset([_COLUMN], counts=formula.counts)
    column, powers = rows.columns[_COLUMN], np.arange(polynomial.degree + 1)
    error = DataError(f"poly() of degree {polynomial.degree} needs more than {polynomial.degree} distinct values.")
    values = (column.low, column.high) if column.kind == "number" else column.values or ()
    if column.kind != "number" and len(values) <= polynomial.degree:
        raise error
    low, high = min(values), max(values)
    center, scale = (low + high) / 2, (high - low) / 2

    def sum_moments(block: Block) -> Array:
        values = ColumnSource(block.values, block.size).get_numeric_values(column)
        matrix = ((values - center) / scale)[:, None] ** powers
        moments: Array = matrix.T @ (matrix if block.counts is None else matrix * block.counts[:, None])
        return moments

    try:
        coefficients = np.linalg.inv(np.linalg.cholesky(rows.map_reduce(sum_moments)))
    except np.linalg.LinAlgError:
        raise error from None
    rescaled = make_operation("/", make_operation("-", polynomial.argument, Constant(center)), Constant(scale))
    basis = []
    for power, row in enumerate(coefficients.tolist()):
        expression: Expression = Constant(row[power])
        for coefficient in reversed(row[:power]):
            expression = make_operation("+", make_operation("*", expression, rescaled), Constant(coefficient))
        basis.append(expression)
    return basis
