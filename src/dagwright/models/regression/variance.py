"""Variances of a regression's coefficients and their combinations, by the conventions of the model's own program."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dagwright.errors import DataError, NotSupportedError, format_list
from dagwright.formula.tree import Formula
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.gram import GramMatrix
from dagwright.models.fitting.fitted_model import compute_meat_matrix, get_design_matrix
from dagwright.models.inference.influence import wrap_influence
from dagwright.models.inference.sampling_design import (
    SamplingDesign,
    compute_variance_floor,
    count_design_df,
    has_few_clusters,
    sum_cross_products,
)
from dagwright.models.inference.stacked_equations import get_block_row_count
from dagwright.models.inference.wald import Estimate, build_wald_estimate
from dagwright.models.regression.clusters import count_groups, find_nested_factors, sum_multiway_cross_products
from dagwright.models.regression.coefficients import flag_absorbed_slopes
from dagwright.models.regression.cr2 import compute_cr2_variances
from dagwright.models.regression.fits.cox import CoxFit
from dagwright.models.regression.fits.regression_fit import GLMFit, RegressionFit
from dagwright.models.regression.sample import get_cluster_columns
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Block, Dataset

ERROR_TYPES = ("robust", "model", "hc0", "hc2", "hc3")
_FIXEST_COMMANDS = ("feols", "feglm", "fepois", "fenegbin", "pyfixest")


@dataclass(frozen=True, eq=False)
class RegressionVariance:
    rows: Dataset
    fit: RegressionFit
    formula: Formula

    @property
    def error_type(self) -> str:
        return self.formula.errors or "robust"

    @property
    def error_label(self) -> str:
        if self.rows.stratification:
            return "design-based"
        return "clustered" if self.rows.clusters and self.error_type != "model" else self.error_type

    @property
    def is_linear(self) -> bool:
        return self.fit.family_name == "linear"

    @cached_property
    def groupings(self) -> list[CrossClassification]:
        """The dimensions of multiway clustering, or else the matched sets if they are the independent units."""
        names: list[tuple[str, ...]] = [(name,) for name in get_cluster_columns(self.formula)]
        if self.fit.family_name == "clogit" and not self.rows.clusters:
            names = [self.formula.strata]
        return [CrossClassification.from_dataset(self.rows, crossed_names) for crossed_names in names]

    @cached_property
    def cluster_counts(self) -> list[int]:
        """The number of clusters in each dimension that have rows in the fit."""
        if self.groupings:
            return [count_groups(self.rows, self.fit, grouping) for grouping in self.groupings]
        if self.rows.clusters and self.fit.observation_count < self.rows.n:
            return [count_groups(self.rows, self.fit, None)]
        return [self.rows.clusters]

    @property
    def cluster_count(self) -> int:
        return min(self.cluster_counts)

    @cached_property
    def residual_df(self) -> float:
        """Fixed effects that are nested in the clusters use no degrees of freedom, except in `areg` and the like."""
        model_df = self.fit.solver.rank
        absorbed = [f for f in self.fit.design.factors if f.names in self.formula.fixed_effects]
        if self.rows.clusters and absorbed and not self.formula.conventions.counts_nested_fixed_effects:
            model_df -= max(0, self._count_nested_levels(absorbed) - 1)
        if self.formula.slopes and self.formula.command:  # No program looks for redundant slopes.
            slopes = min(self.fit.equations.values()) + np.flatnonzero(flag_absorbed_slopes(self.fit))
            model_df += len(np.intersect1d(slopes, self.fit.solver.dropped_indices))
        if self.fit.observation_count <= model_df:
            raise DataError(
                f"The model has {model_df:,} parameters but only {self.fit.observation_count:,.0f} usable rows, "
                "so no standard error can be computed."
            )
        return self.fit.observation_count - model_df

    @property
    def df(self) -> float:
        if design := self.rows.stratification:
            if self.formula.dialect != "r":
                return design.df
            # R counts only the PSUs that have rows, and subtracts the slopes.
            return max((self.rows.clusters or self.rows.n) - len(design.unit_counts) + 1 - self.fit.solver.rank, 1)
        if self.fit.family_name == "tobit" and self.formula.dialect == "stata":
            return self.residual_df + 2  # Stata counts neither the intercept nor sigma.
        if not (self.is_linear and self.formula.conventions.has_small_sample_correction):
            return math.inf
        return self.cluster_count - 1 if self.cluster_count else self.residual_df

    @cached_property
    def small_sample_factor(self) -> float:
        observation_count, formula = self.fit.observation_count, self.formula
        if (unit_count := self.cluster_count or observation_count) < 2:
            raise DataError("A standard error needs at least two independent rows or clusters.")
        is_statsmodels = formula.command == "statsmodels"
        if self.error_type.startswith("hc") or not formula.conventions.has_small_sample_correction:
            return 1.0
        if self.rows.stratification:  # Each stratum has its own factor.
            return 1.0
        if formula.follow_up and formula.dialect != "stata":
            return 1.0
        if is_statsmodels and not (self.is_linear or self.cluster_count):
            return 1.0
        counts_parameters = self.is_linear or is_statsmodels or formula.command in _FIXEST_COMMANDS
        return unit_count / (unit_count - 1) * ((observation_count - 1) / self.residual_df if counts_parameters else 1)

    def validate_errors(self) -> None:
        """Reject a type of standard error that this fit does not have."""
        option, strata = format_option("errors", self.error_type), self.formula.strata
        if self.error_type in ("hc2", "hc3"):
            is_cr2 = self.error_type == "hc2" and self.is_linear and not self.groupings
            if type(self.fit) is not GLMFit or (self.rows.clusters and not is_cr2):
                raise NotSupportedError(
                    f"{option} is not supported for this model: hc2 and hc3 need a generalised linear model without "
                    f"instruments, and clusters need hc2 and a linear model. Use {format_option('errors', 'robust')}."
                )
        if self.fit.family_name == "clogit" and self.rows.clusters:
            sets = [CrossClassification.from_dataset(self.rows, strata)]
            if not all(find_nested_factors(self.rows, sets, grouping) for grouping in self.groupings or (None,)):
                raise DataError(f"Each set of {format_list(strata)} must lie within one cluster. Use larger clusters.")

    def build_estimates(self, values: Array, gradients: Array) -> list[Estimate]:
        """With few clusters, an interval uses at least the variance of independent rows."""
        estimates = self._build_conventional_estimates(values, gradients)
        if self.has_bias_reduced_intervals or self.error_type == "model" or not has_few_clusters(self.rows):
            return estimates
        fit, df = self.fit, count_design_df(self.rows)
        directions = fit.solver.solve_system(gradients)
        floors = compute_variance_floor(
            self.rows, wrap_influence(partial(fit.compute_influence, directions=directions)), fit.design.block_row_count
        )
        return [
            replace(build_wald_estimate(each.estimate, floor, df), se=each.se) if each.se < floor else each
            for each, floor in zip(estimates, np.sqrt(floors).tolist(), strict=True)
        ]

    def _build_conventional_estimates(self, values: Array, gradients: Array) -> list[Estimate]:
        fit = self.fit
        if self.error_type == "hc2" and self.rows.clusters:
            assert isinstance(fit, GLMFit)
            variances, dfs = compute_cr2_variances(self.rows, fit, gradients)
            return list(map(build_wald_estimate, values, np.sqrt(variances), dfs))
        if not self.has_bias_reduced_intervals:
            errors = np.sqrt(np.maximum(self.compute_covariance(gradients).diagonal(), 0)).tolist()
            return [build_wald_estimate(value, se, self.df) for value, se in zip(values, errors, strict=True)]
        assert isinstance(fit, GLMFit | CoxFit)
        directions, factor = fit.solver.solve_system(gradients), self.small_sample_factor
        joint = SamplingDesign(cluster=self.formula.cluster).compute_covariance(
            self.rows,
            values,
            lambda context: [fit.build_influence_term(context, directions)],
            fit.design.block_row_count,
        )
        errors = np.sqrt(joint.uncorrected_term_variances[0] * factor).tolist()
        return [replace(joint.get_estimate(index, required=False), se=se) for index, se in enumerate(errors)]

    @property
    def has_bias_reduced_intervals(self) -> bool:
        is_one_way = self.error_type == "robust" and not self.groupings
        return self.formula.has_bias_reduced_intervals and is_one_way and type(self.fit) in (GLMFit, CoxFit)

    def compute_covariance(self, gradients: Array) -> Array:
        """The covariance of quantities, given their gradients (columns) in the parameters."""
        if self.error_type != "model" and (
            self.rows.clusters or self.rows.stratification or type(self.fit) is not GLMFit
        ):
            return compute_joint_covariance([(self, gradients)])
        directions = self.fit.solver.solve_system(gradients)
        if self.error_type == "model":
            return np.asarray(gradients.T @ directions * self._dispersion)
        return np.asarray(directions.T @ self._meat.multiply_vectors(directions) * self.small_sample_factor)

    @cached_property
    def _meat(self) -> GramMatrix:
        fit, exponent = self.fit, {"hc2": 0.5, "hc3": 1.0}.get(self.error_type)
        assert isinstance(fit, GLMFit)

        def summarise_block(block: Block) -> GramMatrix:
            context = BlockContext(block)
            scores = fit.compute_scores(context)[0].value
            if exponent:
                scores = scores * _compute_leverage_factors(fit, context, exponent)
            return compute_meat_matrix(context, get_design_matrix(context, fit.design), scores)

        return (None if exponent else fit.meat) or self.rows.map_reduce(summarise_block, fit.design.block_row_count)

    @cached_property
    def _dispersion(self) -> float:
        """Weights are analytic weights that average 1, except in the likelihoods of R and Python libraries."""
        fit, formula, observation_count = self.fit, self.formula, self.fit.observation_count
        if self.is_linear:
            assert isinstance(fit, GLMFit)
            total = self.rows.map_reduce(partial(_sum_squared_residuals, fit), fit.design.block_row_count)
            return total / (self.residual_df if formula.conventions.has_small_sample_correction else observation_count)
        if formula.command in _FIXEST_COMMANDS:
            return (observation_count - 1) / self.residual_df
        if not self.rows.weighted or formula.dialect == "r" or formula.reference_fit:
            return 1.0
        return self.rows.map_reduce(partial(_sum_fit_weights, fit), fit.design.block_row_count) / observation_count

    def _count_nested_levels(self, factors: Sequence[CrossClassification]) -> int:
        """Count the free parameters of the factors whose every level lies in one cluster of some dimension."""
        nested = {f.names for g in self.groupings or (None,) for f in find_nested_factors(self.rows, factors, g)}
        if nested and self.formula.command == "felm":  # If one is nested, it counts none.
            nested = {factor.names for factor in factors}
        is_free, design = np.ones(len(self.fit.parameters), bool), self.fit.design
        is_free[self.fit.solver.dropped_indices] = False
        is_free = is_free[-design.parameter_count :]
        nested_slices = [span for factor, span in design.factor_slices if factor.names in nested]
        excludes_absorbed_factor = bool(nested_slices) and design.absorbed_factor not in nested_slices
        return sum(int(is_free[span].sum()) for span in nested_slices) + excludes_absorbed_factor


def compute_joint_covariance(model_gradients: Sequence[tuple[RegressionVariance, Array]]) -> Array:
    """The robust covariance of quantities from several fits to the same rows, in their order."""
    fit_directions = [
        (variance.fit, variance.fit.solver.solve_system(gradients) * math.sqrt(variance.small_sample_factor))
        for variance, gradients in model_gradients
    ]

    def compute_influence(context: BlockContext) -> Array:
        influences = [fit.compute_influence(context, directions) for fit, directions in fit_directions]
        return influences[0] if len(influences) == 1 else np.vstack(influences)

    first, block_row_count = model_gradients[0][0], get_block_row_count([fit for fit, _ in fit_directions])
    if first.groupings:
        scales_terms = first.formula.command in ("felm", "statsmodels") and first.error_type == "robust"
        return sum_multiway_cross_products(
            first.rows, compute_influence, first.groupings, block_row_count, scales_terms
        )
    return sum_cross_products(first.rows, compute_influence, block_row_count)


def _compute_leverage_factors(fit: GLMFit, context: BlockContext, exponent: float) -> Array:
    """Return (1 - leverage) ** -exponent, and 0 for a row that is fitted exactly (MacKinnon and White 1985)."""
    leverage = fit.solver.compute_quadratic_forms(get_design_matrix(context, fit.design))
    for weights in (fit.get_likelihood_terms(context)[2], context.block.weights):
        leverage = leverage if weights is None else leverage * weights
    return np.asarray(np.where(leverage < 1 - 1e-9, 1 - leverage, np.inf) ** -exponent)


def _sum_squared_residuals(fit: GLMFit, block: Block) -> float:
    context = BlockContext(block)
    return context.sum_weighted(fit.compute_scores(context)[0].value ** 2)


def _sum_fit_weights(fit: RegressionFit, block: Block) -> float:
    context = BlockContext(block)
    return context.sum_weighted(get_primal(fit.compute_fit_weights(context)))
