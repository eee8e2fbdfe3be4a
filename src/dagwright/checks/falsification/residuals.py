"""Residuals of the tested columns' features, regressed on the conditioning set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np

from dagwright.checks.falsification.features import (
    Features,
    NumericFeatures,
    evaluate_legendre,
    get_feature_values,
    sum_by_group,
)
from dagwright.checks.falsification.hypotheses import Aggregation, ColumnNames, run_aggregations
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.design import Design
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.design.matrix import DesignMatrix, compute_cross_products
from dagwright.models.selection.bases import FactorBasis
from dagwright.tables.dataset import Array, Dataset

_NUMERIC_INDEX_DEGREE = 6
_CATEGORICAL_INDEX_DEGREE = 3
_MIN_UNITS_FOR_INDEX = 100
_MIN_RESIDUAL_FRACTION = 1e-9
"""A feature whose residual sum of squares is below this fraction of its total has no variation to test."""


@dataclass(frozen=True, eq=False)
class FeatureRegression:
    """The regressions of all the features of some columns on one design."""

    design: Design
    missing_columns: ColumnNames
    features: Sequence[Features]
    observation_count: int
    unit_count: int
    """The cluster count if a column is cluster-level; otherwise the observation count."""

    @cached_property
    def feature_slices(self) -> dict[str, slice]:
        bounds = pairwise(accumulate((feature.feature_count for feature in self.features), initial=0))
        return {f.column.name: slice(*e) for f, e in zip(self.features, bounds, strict=True)}

    @property
    def feature_count(self) -> int:
        return sum(feature.feature_count for feature in self.features)

    @property
    def is_saturated(self) -> bool:
        """Whether the design gives each combination of the given values a mean of its own."""
        return not self.design.terms and len(self.design.factors) == 1

    @property
    def element_count(self) -> int:
        """The approximate number of elements in its summaries."""
        columns: int = self.design.absorbed_factor.start
        return (self.design.parameter_count + self.feature_count) * (columns + 4 * self.feature_count)

    def build_matrices(self, context: BlockContext) -> tuple[DesignMatrix, Array]:
        values = [get_feature_values(feature, context.source) for feature in self.features]
        return self.design.build_matrix(context.source), np.concatenate(values)

    def compute_block_sums(self, context: BlockContext) -> tuple[GramMatrix, Array, Array]:
        matrix, values = self.build_matrices(context)
        weighted = context.apply_weights(values)
        gram = GramMatrix.from_matrix(matrix, context.block.total_weight)
        products = _multiply_transposed(matrix, weighted, self.design.parameter_count)
        return gram, products, compute_cross_products(weighted, values)


@dataclass(frozen=True, eq=False)
class SingleIndexBasis:
    """Polynomials in each column's fitted value, as further regressors for its own features.

    A probability, a rank or an arcsinh is a nonlinear function of a linear predictor. Low-order
    interactions approximate such a function poorly; a polynomial in the fitted value does so well.
    """

    coefficients: Array
    centres: Array
    scales: Array
    degrees: Sequence[tuple[slice, int]]
    """For each column: which fitted values are its own, and the degree of their polynomials."""

    def build_columns(self, matrix: DesignMatrix) -> Array:
        fitted = (matrix.multiply_parameters(self.coefficients) - self.centres) / self.scales
        powers = evaluate_legendre(fitted / np.sqrt(1 + fitted * fitted), _NUMERIC_INDEX_DEGREE)
        row_count = fitted.shape[1]
        return np.concatenate([powers[:d, fitted_slice].reshape(-1, row_count) for fitted_slice, d in self.degrees])


@dataclass(frozen=True, eq=False)
class FeatureFit:
    regression: FeatureRegression
    solver: GramSolver
    coefficients: Array
    residual_cross_products: Array
    """The residuals' sums of squares and products, including the penalty."""
    has_variance: Array
    misspecification: Array
    """For each feature, the fraction of its residual variance that may be due to misspecification."""
    index_basis: SingleIndexBasis | None = None
    index_coefficients: Array | None = None
    _whitening_cache: dict[int, Array] = field(default_factory=dict, init=False)

    @cached_property
    def total_weight(self) -> float:
        return float(self.solver.gram.diagonal.sum())

    @property
    def index_rank(self) -> int:
        return _NUMERIC_INDEX_DEGREE if self.index_basis else 0

    @cached_property
    def rank(self) -> float:
        """The effective degrees of freedom."""
        return self.solver.compute_effective_rank(self.regression.design.penalties) + self.index_rank

    def get_whitening_matrix(self, feature_slice: slice) -> Array:
        """The matrix that makes these residuals orthonormal, with a row for each dimension."""
        if feature_slice.start not in self._whitening_cache:
            eigenvalues, eigenvectors = np.linalg.eigh(self.residual_cross_products[feature_slice, feature_slice])
            mask = eigenvalues > _MIN_RESIDUAL_FRACTION * eigenvalues[-1]
            self._whitening_cache[feature_slice.start] = (eigenvectors[:, mask] / np.sqrt(eigenvalues[mask])).T
        return self._whitening_cache[feature_slice.start]

    def compute_residuals(self, matrix: DesignMatrix, values: Array) -> Array:
        residuals: Array = values - matrix.multiply_parameters(self.coefficients)
        if self.index_basis and self.index_coefficients is not None:
            residuals -= self.index_coefficients.T @ self.index_basis.build_columns(matrix)
        return residuals


def fit_feature_regressions(
    rows: Dataset, regressions: Sequence[FeatureRegression], nonlinear: bool
) -> list[FeatureFit]:
    """Fit by penalised least squares in one pass and, if `nonlinear`, add single-index terms in a second."""
    aggregations = [Aggregation(r.missing_columns, r.compute_block_sums, r.element_count) for r in regressions]
    sums = list(run_aggregations(rows, aggregations))
    fits = [_solve_regression(regression, *totals) for regression, totals in zip(regressions, sums, strict=True)]
    bases = {
        index: _build_index_basis(fit)
        for index, fit in enumerate(fits)
        if nonlinear and not fit.regression.is_saturated and fit.regression.unit_count >= _MIN_UNITS_FOR_INDEX
    }
    aggregations = [
        aggregations[index]._replace(map_block=partial(_compute_index_sums, regressions[index], basis))
        for index, basis in bases.items()
    ]
    for (index, basis), totals in zip(bases.items(), run_aggregations(rows, aggregations), strict=True):
        fits[index] = _add_index_terms(fits[index], basis, *totals)
    return fits


def _multiply_transposed(matrix: DesignMatrix, weighted: Array, size: int) -> Array:
    """X'v for each row v."""
    products = np.empty((size, len(weighted)))
    products[matrix.parameter_indices] = compute_cross_products(matrix.dense, weighted)
    for factor_slice, codes in matrix.factor_codes:
        products[factor_slice] = sum_by_group(codes, weighted, factor_slice.stop - factor_slice.start).T
    return products


def _solve_regression(regression: FeatureRegression, gram: GramMatrix, products: Array, squares: Array) -> FeatureFit:
    solver = GramSolver(gram.add_penalties(regression.design.penalties))
    coefficients = solver.solve_system(products)
    residual_squares = squares - products.T @ coefficients
    has_variance = residual_squares.diagonal() > _MIN_RESIDUAL_FRACTION * squares.diagonal()
    for feature, feature_slice in zip(regression.features, regression.feature_slices.values(), strict=True):
        if isinstance(feature, NumericFeatures):
            has_variance[feature_slice] &= has_variance[feature_slice.stop - 1]
    return FeatureFit(regression, solver, coefficients, residual_squares, has_variance, np.zeros(len(residual_squares)))


def _build_index_basis(fit: FeatureFit) -> SingleIndexBasis:
    regression, selected, degrees = fit.regression, list[int](), []
    for feature in regression.features:
        count = 1 if isinstance(feature, NumericFeatures) else feature.feature_count
        start = regression.feature_slices[feature.column.name].start
        degree = _NUMERIC_INDEX_DEGREE if count == 1 else _CATEGORICAL_INDEX_DEGREE * (len(feature.linear_ranges) == 1)
        degrees.append((slice(len(selected), len(selected) + count), degree))
        selected += range(start, start + count)
    coefficients = fit.coefficients[:, selected]
    products = fit.solver.gram.multiply_vectors(coefficients) / fit.total_weight
    means = products[regression.design.absorbed_factor].sum(axis=0)
    variances = np.maximum((products * coefficients).sum(axis=0) - means**2, _MIN_RESIDUAL_FRACTION)
    return SingleIndexBasis(coefficients, means[:, None], 2 * np.sqrt(variances)[:, None], degrees)


def _compute_index_sums(
    regression: FeatureRegression, basis: SingleIndexBasis, context: BlockContext
) -> tuple[Array, Array, Array]:
    matrix, values = regression.build_matrices(context)
    index_columns = basis.build_columns(matrix)
    weighted = context.apply_weights(index_columns)
    products = _multiply_transposed(matrix, weighted, regression.design.parameter_count)
    return (products, compute_cross_products(weighted, index_columns), compute_cross_products(weighted, values))


def _add_index_terms(
    fit: FeatureFit, basis: SingleIndexBasis, products: Array, squares: Array, value_products: Array
) -> FeatureFit:
    """Add each column's index terms to its regressions, by the Frisch-Waugh-Lovell theorem."""
    projection = fit.solver.solve_system(products)
    gram = squares - products.T @ projection
    moments = value_products - products.T @ fit.coefficients
    slopes, start = np.zeros_like(moments), 0
    for features, (fitted, degree) in zip(fit.regression.feature_slices.values(), basis.degrees, strict=True):
        terms = slice(start, start := start + degree * (fitted.stop - fitted.start))
        # A small ridge penalty handles terms collinear with the design, with no rank threshold.
        ridge = np.eye(terms.stop - terms.start) * (1e-6 * fit.total_weight)
        slopes[terms, features] = np.linalg.solve(gram[terms, terms] + ridge, moments[terms, features])
    gain = slopes.T @ moments
    residual_squares = fit.residual_cross_products - gain - gain.T + slopes.T @ gram @ slopes
    # Estimate the remaining misspecification from the gains of the index terms and the nonlinear terms.
    variances, n = np.maximum(residual_squares.diagonal(), 1e-300), fit.regression.observation_count
    index_gain = np.maximum(gain.diagonal() / variances - _NUMERIC_INDEX_DEGREE / n, 0)
    nonlinear_gain = np.maximum(_compute_nonlinear_gain(fit) / variances - fit.rank / n, 0)
    return replace(
        fit,
        coefficients=fit.coefficients - projection @ slopes,
        residual_cross_products=residual_squares,
        has_variance=fit.has_variance
        & (residual_squares.diagonal() > _MIN_RESIDUAL_FRACTION * fit.residual_cross_products.diagonal()),
        misspecification=index_gain / 2 + nonlinear_gain / 50,
        index_basis=basis,
        index_coefficients=slopes,
    )


def _compute_nonlinear_gain(fit: FeatureFit) -> Array:
    """The sums of squares that the design explains beyond its main effects."""
    design, gram = fit.regression.design, fit.solver.gram
    mask = np.ones(len(gram.inner))
    for term, parameter_slice in zip(design.terms, design.parameter_slices, strict=False):
        mask[parameter_slice] = not isinstance(term[0], FactorBasis)
    main_effects = GramMatrix(gram.inner * np.outer(mask, mask), gram.border * mask, gram.diagonal, gram.total_weight)
    products = gram.multiply_vectors(fit.coefficients)
    return np.asarray((products * (fit.coefficients - GramSolver(main_effects).solve_system(products))).sum(axis=0))
