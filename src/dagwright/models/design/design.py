"""A model's terms and parameter layout, from which each block's design matrix is built."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, combinations, pairwise, product

import numpy as np

from dagwright.errors import DataError
from dagwright.models.design.bases import IndicatorBasis, NonlinearBasis
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.expressions import ColumnSource, MeanColumnSource
from dagwright.models.design.matrix import DesignMatrix
from dagwright.models.design.matrix_builder import DesignMatrixBuilder, Term, count_term_columns, get_term_variables
from dagwright.tables.dataset import BLOCK_ROWS, Array, Dataset

MAX_COLUMNS = 5_000
"""Columns and factor levels in one model, not counting the factor with the most levels."""
MAX_BORDER_ELEMENTS = 60_000_000
"""The limit on that column count times the level count of the absorbed factor."""
SAMPLE_ROW_COUNT = 16_384
MAX_REPORTED_LEVELS = 200
"""A factor with more levels is treated as a fixed effect, whose coefficients are not listed."""
_MAX_DUMMY_LEVELS = 6
_BLOCK_ELEMENT_COUNT = 2_000_000


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normal priors: a fit subtracts penalty * coefficient^2 / 2 from its log-likelihood."""

    penalties: Mapping[Term, float]
    scale: float
    """A coefficient's prior variance times its penalty."""
    is_selected: bool = False
    """Whether the terms were chosen on the response."""


@dataclass(frozen=True, eq=False)
class Design:
    """Parameters are ordered as dense columns, then each factor's levels. The last (absorbed) factor has the most
    levels and replaces the intercept.
    """

    terms: tuple[Term, ...]
    factors: tuple[CrossClassification, ...]
    centres: Array
    """The offset subtracted from each dense column to avoid catastrophic cancellation."""
    column_scales: Array
    """The approximate standard deviation of each dense column."""
    prior: Prior | None = None
    _builders: dict[frozenset[str] | None, DesignMatrixBuilder] = field(default_factory=dict, init=False)

    @classmethod
    def from_terms(
        cls,
        rows: Dataset,
        terms: Sequence[Term],
        fixed_effects: Sequence[Sequence[str]] = (),
        *,
        intercept: bool = True,
        last_variables: Collection[str] = (),
        prior: Prior | None = None,
    ) -> "Design":
        """Order the terms. Of collinear columns the later ones are dropped, so terms with a variable in
        `last_variables` go last, where the caller can detect and reject their collinearity.
        """
        factors, dense = [CrossClassification.from_dataset(rows, names) for names in fixed_effects], []
        # A factor stored as codes implies an intercept.
        max_dummy_levels = _MAX_DUMMY_LEVELS if intercept or fixed_effects else MAX_REPORTED_LEVELS
        for term in terms:
            column = term[0].discrete_column if len(term) == 1 else None
            if column and len(column.levels) > max_dummy_levels and column.name not in last_variables:
                factors.append(CrossClassification((column,)))
            elif count_term_columns(term):
                dense.append(term)
        dense.sort(key=lambda term: (_contains_any_variable(term, last_variables), not _is_categorical_term(term)))
        factors = sorted({f.names: f for f in factors}.values(), key=lambda f: f.cell_count)
        if intercept and not factors:
            factors = [CrossClassification(())]
        design = cls(tuple(dense), tuple(factors), np.zeros(0), np.zeros(0), prior)
        design._check_size()
        return design._centre_columns(rows)

    @cached_property
    def parameter_slices(self) -> tuple[slice, ...]:
        """The parameters of each term, then of each factor."""
        widths = [*map(count_term_columns, self.terms), *(factor.cell_count for factor in self.factors)]
        return tuple(slice(*bounds) for bounds in pairwise(accumulate(widths, initial=0)))

    @cached_property
    def dense_column_count(self) -> int:
        return self.parameter_slices[len(self.terms) - 1].stop if self.terms else 0

    @cached_property
    def parameter_count(self) -> int:
        return self.parameter_slices[-1].stop if self.parameter_slices else 0

    @property
    def factor_slices(self) -> Iterator[tuple[CrossClassification, slice]]:
        return zip(self.factors, self.parameter_slices[len(self.terms) :], strict=True)

    @cached_property
    def absorbed_factor(self) -> slice:
        return self.parameter_slices[-1] if self.factors else slice(self.parameter_count, self.parameter_count)

    @cached_property
    def penalties(self) -> Array:
        """One for each parameter; 0 for those without a prior."""
        penalties = np.zeros(self.parameter_count)
        for term, parameter_slice in zip(self.terms, self.parameter_slices, strict=False):
            penalties[parameter_slice] = self.prior.penalties.get(term, 0) if self.prior else 0
        return penalties

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The name of each dense column."""
        return tuple(":".join(p) for term in self.terms for p in product(*(b.labels for b in term)))

    @cached_property
    def public_labels(self) -> tuple[str, ...]:
        """`labels` for messages, which name no private level."""
        return tuple(":".join(p) for term in self.terms for p in product(*(b.public_labels for b in term)))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        names = [name for term in self.terms for name in get_term_variables(term)]
        return tuple(dict.fromkeys(names + [name for f in self.factors for name in f.names]))

    @cached_property
    def indicator_variables(self) -> frozenset[str]:
        """The binary variables that enter only as uncentred 0/1 multipliers of columns."""
        non_indicators = {name for factor in self.factors for name in factor.names}
        for term, parameter_slice in zip(self.terms, self.parameter_slices, strict=False):
            is_uncentred = not self.centres[parameter_slice].any()
            non_indicators.update(n for b in term if not (is_uncentred and b.is_binary_indicator) for n in b.variables)
        return frozenset(self.variables) - non_indicators

    @cached_property
    def block_row_count(self) -> int:
        """Rows per block: few enough for the CPU cache, yet enough to amortise summing large Gram matrices."""
        cache_row_count = min(2 * BLOCK_ROWS, max(2_048, _BLOCK_ELEMENT_COUNT // (self.dense_column_count + 1)))
        gram_row_count = self.parameter_count * self.absorbed_factor.start // max(self.dense_column_count, 4)
        return max(cache_row_count, gram_row_count)

    def get_parameter_variables(self, parameter: int) -> tuple[str, ...]:
        term_variables = [*map(get_term_variables, self.terms), *(factor.names for factor in self.factors)]
        return term_variables[self._find_term_index(parameter)]

    def drop_variables(self, rows: Dataset, names: Collection[str]) -> "Design":
        """Return this design without the terms that contain any of `names`, and with the others in the same order."""
        terms = tuple(term for term in self.terms if not _contains_any_variable(term, names))
        factor_names = ([name for name in factor.names if name not in names] for factor in self.factors)
        factors = Design.from_terms(rows, [], list(filter(None, factor_names))).factors
        return replace(self, terms=terms, factors=factors)._centre_columns(rows)

    def is_main_effect(self, column: int) -> bool:
        term = self.terms[self._find_term_index(column)]
        return len(term) == 1 and not isinstance(term[0], NonlinearBasis)

    def build_matrix(self, source: ColumnSource, variables: Collection[str] | None = None) -> DesignMatrix:
        """Build all columns, or only those that involve one of `variables`."""
        builder = self._get_builder(variables)
        dense, parameter_indices = builder.build_columns(source), builder.parameter_indices
        coded_factors = [(f, span) for f, span in self.factor_slices if variables is None or {*f.names} & {*variables}]
        if isinstance(source, MeanColumnSource):
            return self._add_level_proportions(DesignMatrix(dense, parameter_indices), coded_factors, source)
        codes = [(span, f.compute_codes(source.values, source.size) if f.names else None) for f, span in coded_factors]
        return DesignMatrix(dense, parameter_indices, tuple(codes))

    def build_derivative_matrix(self, source: ColumnSource, variable: str) -> DesignMatrix:
        """Build the derivative of each column in a numeric variable."""
        builder = self._get_builder((variable,))
        return DesignMatrix(builder.compute_derivatives(source, variable), builder.parameter_indices)

    def iter_saturated_partitions(self) -> Iterator[CrossClassification]:
        """Yield each cross-classification in which the model is saturated."""
        if not self.factors:
            return
        yield from (factor for factor in self.factors if factor.names)
        term_columns = [[basis.discrete_column for basis in term] for term in self.terms]
        discrete_terms = [tuple(filter(None, columns)) for columns in term_columns if all(columns)]
        model_terms = {frozenset(column.name for column in columns) for columns in discrete_terms}
        model_terms |= {frozenset(factor.names) for factor in self.factors}
        for columns in discrete_terms:
            names = [column.name for column in columns]
            margins = (m for size in range(1, len(names)) for m in combinations(names, size))
            if all(frozenset(margin) in model_terms for margin in margins):
                yield CrossClassification(columns)

    def _find_term_index(self, parameter: int) -> int:
        return next(index for index, span in enumerate(self.parameter_slices) if parameter < span.stop)

    def _get_builder(self, variables: Collection[str] | None) -> DesignMatrixBuilder:
        key = None if variables is None else frozenset(variables)
        if key not in self._builders:
            term_slices = zip(self.terms, self.parameter_slices, strict=False)
            selected = [(term, span) for term, span in term_slices if key is None or _contains_any_variable(term, key)]
            selected_indices = np.array([p for _, span in selected for p in range(span.start, span.stop)], int)
            parameter_indices = slice(0, self.dense_column_count) if key is None else selected_indices
            self._builders[key] = DesignMatrixBuilder([term for term, _ in selected], parameter_indices, self.centres)
        return self._builders[key]

    def _add_level_proportions(
        self, matrix: DesignMatrix, coded_factors: Sequence[tuple[CrossClassification, slice]], source: MeanColumnSource
    ) -> DesignMatrix:
        dense = matrix.to_dense(self.parameter_count)
        for factor, parameter_slice in coded_factors:
            dense[parameter_slice, 0] = source.values[factor.key]
        return DesignMatrix(dense, slice(0, self.parameter_count))

    def _centre_columns(self, rows: Dataset) -> "Design":
        uncentred_design = self._replace_centres(np.zeros(self.dense_column_count), self.column_scales)
        sample = rows.sample_rows(SAMPLE_ROW_COUNT).block
        subsample = sample.take(slice(None, None, max(1, sample.size // 128)))
        matrix = uncentred_design.build_matrix(ColumnSource(subsample.values, subsample.size))
        values = np.nan_to_num(matrix.dense, copy=False)
        means, sds = values.mean(axis=1), values.std(axis=1)
        needs_centring = (np.abs(means) > 3 * sds) & (means != 1) & bool(self.factors)
        design = self._replace_centres(np.where(needs_centring, means, 0), np.where(sds, sds, 1))
        if not needs_centring.any():
            design._builders.update(uncentred_design._builders)
        return design

    def _replace_centres(self, centres: Array, column_scales: Array) -> "Design":
        design = replace(self, centres=centres, column_scales=column_scales)
        vars(design)["parameter_slices"] = self.parameter_slices  # The layout is unchanged, so its cache is kept.
        return design

    def _check_size(self) -> None:
        column_count, level_count = (self.absorbed_factor.start, self.parameter_count - self.absorbed_factor.start)
        if not self.parameter_count:
            raise DataError("The model has no terms and no intercept.")
        if column_count > MAX_COLUMNS or column_count * level_count > MAX_BORDER_ELEMENTS:
            raise DataError(
                f"The model is too large: {column_count:,} columns beside a factor of {level_count:,} "
                f"levels. The limits are {MAX_COLUMNS:,} columns, and {MAX_BORDER_ELEMENTS:,} for "
                "columns times levels. Drop an interaction with a factor, or merge levels."
            )


def _contains_any_variable(term: Term, variables: Collection[str]) -> bool:
    return bool(variables) and any(name in variables for basis in term for name in basis.variables)


def _is_categorical_term(term: Term) -> bool:
    return len(term) == 1 and isinstance(term[0], IndicatorBasis) and count_term_columns(term) > 1
