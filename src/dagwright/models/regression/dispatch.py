"""Fit a formula by the method of its family."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dagwright.errors import DataError, NotSupportedError, format_list
from dagwright.formula.tree import Constant, Expression, Formula, Operation, Variable
from dagwright.formula.write import make_numeric_factor
from dagwright.models.design.bases import ExpressionBasis
from dagwright.models.design.binding import bind_formula, build_response_function, read_basis, sum_weights_by_level
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.design import MAX_REPORTED_LEVELS, Design
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.families.ancillary import NegativeBinomialFamily, OrderedFamily, TobitFamily
from dagwright.models.families.glm import CLOGLOG, FAMILIES, LINEAR, LOGIT, POISSON, PROBIT, Family
from dagwright.models.fitting.fitted_model import RowFunction, get_design_matrix
from dagwright.models.fitting.glm import PerfectPredictionError, fit_glm
from dagwright.models.fitting.multinomial import fit_multinomial
from dagwright.models.regression.fits.ancillary import AncillaryProblem, fit_ancillary_model
from dagwright.models.regression.fits.conditional_logit import fit_conditional_logit
from dagwright.models.regression.fits.cox import fit_cox
from dagwright.models.regression.fits.regression_fit import GLMFit, MultinomialFit, RegressionFit
from dagwright.models.regression.fits.two_stage import fit_two_stage_least_squares
from dagwright.models.regression.sample import treats_nonzero_as_event
from dagwright.models.regression.singletons import exclude_singletons
from dagwright.spelling import format_option
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array, Block, Dataset

_GLM_FAMILIES = {**FAMILIES, CLOGLOG.name: CLOGLOG}


def fit_model(rows: Dataset, formula: Formula) -> RegressionFit:
    """`formula` names its family, and its terms use only the columns of `rows`."""
    fitter = _Fitter(rows, formula)
    fit = fitter.fit_two_stages() if formula.instruments else FITTERS[str(formula.family)](fitter)
    if fit.separation_direction is not None:
        verb = "predicts" if len(fit.separating_variables) == 1 else "together predict"
        raise PerfectPredictionError(
            f"{format_list(fit.separating_variables)} {verb} {formula.response.label} perfectly in part of the data, "
            f"so the {fit.family_name} model has no finite coefficients. "
            f"Simplify the model{', or use the linear family' * (formula.follow_up is None)}."
        )
    return fit


@dataclass(frozen=True, eq=False)
class _Fitter:
    rows: Dataset
    formula: Formula

    @cached_property
    def design(self) -> Design:
        return bind_formula(self.formula, self.rows)

    @cached_property
    def offset(self) -> RowFunction | None:
        return self._bind_expression(self.formula.offset) if self.formula.offset else None

    @property
    def outcome_column(self) -> Column | None:
        expression = self.formula.response.expression
        return self.rows.columns[expression.name] if isinstance(expression, Variable) else None

    def fit_glm(self, family: Family | None = None) -> GLMFit:
        rows, formula = self.rows, self.formula
        family = family or _GLM_FAMILIES[str(formula.family)]
        response = self._bind_response(as_event=family.mean_bounds[1] == 1)
        uses_expected_information = family in (PROBIT, CLOGLOG) and (
            formula.dialect == "r" or formula.command == "pyfixest"
        )
        fit = fit_glm(
            rows,
            self.design,
            family,
            response,
            name=formula.response.label,
            weight=self._exclude_singletons(response, family.mean_bounds),
            offset=self.offset,
            allow_separation=True,
            compute_meat=formula.errors != "model" and not rows.clusters and formula.family == family.name,
        )
        glm = GLMFit.from_model(fit, family_name=family.name)
        if not uses_expected_information:
            return glm
        glm = replace(glm, uses_expected_information=True)
        gram = rows.map_reduce(partial(_sum_information, glm), self.design.block_row_count)
        return replace(glm, solver=GramSolver(gram, self.design.dense_column_count))

    def fit_two_stages(self) -> RegressionFit:
        formula, response = self.formula, self._bind_response(as_event=False)
        self._reject_offset("Two-stage least squares")
        exogenous = tuple(term for term in formula.terms if term not in formula.endogenous)
        instruments = tuple(term for term in formula.instruments if term not in exogenous)
        endogenous_names = {name for term in formula.endogenous for factor in term for name in factor.variables}
        instrument_names = {name for term in instruments for factor in term for name in factor.variables}
        exogenous_names = replace(formula, terms=exogenous).variables
        design = bind_formula(formula, self.rows, endogenous_names.difference(exogenous_names))
        first_stage = replace(formula, terms=(*exogenous, *instruments))
        instrument_design = bind_formula(first_stage, self.rows, instrument_names.difference(exogenous_names))
        weight = self._exclude_singletons(response, LINEAR.mean_bounds)
        return fit_two_stage_least_squares(self.rows, design, instrument_design, response, weight)

    def fit_negative_binomial(self) -> RegressionFit:
        poisson = self.fit_glm(POISSON)
        if poisson.separation_direction is not None:
            return replace(poisson, family_name="nbreg")

        def sum_moments(block: Block) -> Array:
            context = BlockContext(block)
            outcome, mean = get_primal(poisson.response(context)), poisson.predict_mean(context).value
            weights = get_primal(poisson.compute_fit_weights(context))
            return np.array(
                [context.sum_weighted(weights * term) for term in ((outcome - mean) ** 2 - outcome, mean**2)]
            )

        # The excess variance is twice the score of alpha at 0.
        excess_variance, mean_squares = self.rows.map_reduce(sum_moments, self.design.block_row_count)
        if excess_variance <= 0:
            note = "The outcome is not overdispersed: alpha is 0, so this is the Poisson fit."
            return replace(poisson, family_name="nbreg", notes=(note,))
        problem = AncillaryProblem(self.design, NegativeBinomialFamily(), poisson.response, self.offset, poisson.weight)
        start = np.array([math.log(excess_variance / mean_squares), *poisson.parameters])
        fit = fit_ancillary_model(self.rows, problem, start)
        if self.formula.command != "glm.nb":
            return fit
        problem = replace(fit.problem, family=NegativeBinomialFamily(uses_expected_information=True))
        _, _, gram = problem.evaluate_likelihood(self.rows, fit.parameters)
        return replace(fit, solver=GramSolver(gram, 1 + self.design.dense_column_count))

    def fit_tobit(self) -> RegressionFit:
        column, (lower, upper) = self.outcome_column, self.formula.limits
        if "observed" in (lower, upper):
            if column is None or column.kind != "number":
                raise DataError(f"Give the censoring limit of {self.formula.response.label} as a number.")
            lower, upper = column.low if lower == "observed" else lower, column.high if upper == "observed" else upper
        low, high = -math.inf if lower is None else float(lower), math.inf if upper is None else float(upper)
        linear = self.fit_glm(LINEAR)

        def sum_moments(block: Block) -> Array:
            context = BlockContext(block)
            outcome, residuals = get_primal(linear.response(context)), linear.compute_residuals(context).value
            return np.array([context.sum_weighted(t) for t in ((low < outcome) & (outcome < high), residuals**2, 1.0)])

        uncensored, residual_squares, total = self.rows.map_reduce(sum_moments, self.design.block_row_count)
        if not (uncensored and residual_squares):
            raise DataError(f"A tobit needs uncensored values of {self.formula.response.label} with residual variance.")
        problem = AncillaryProblem(self.design, TobitFamily((low, high)), linear.response, self.offset, linear.weight)
        fit = fit_ancillary_model(
            self.rows, problem, np.array([math.log(residual_squares / total) / 2, *linear.parameters])
        )
        limits = [f"{side} {limit:g}" for side, limit in (("below", low), ("above", high)) if math.isfinite(limit)]
        note = f"{1 - uncensored / total:.1%} of the outcomes are censored, at or {' or '.join(limits)}."
        return replace(fit, notes=(note,) if limits else ())

    def fit_ordered(self, link: Family) -> RegressionFit:
        column, design = self._get_categorical_outcome(), bind_formula(replace(self.formula, intercept=True), self.rows)
        level_count, response = len(column.levels), partial(_read_classes, column.name, np.arange(len(column.levels)))
        totals = self.rows.map_reduce(partial(sum_weights_by_level, column), 2**16)
        cutpoints = np.array([link.apply_link(share) for share in np.cumsum(totals[:-1]) / totals.sum()])
        start = np.zeros(design.parameter_count)
        start[design.absorbed_factor] = -cutpoints[0]
        family = OrderedFamily(str(self.formula.family), link, (0, level_count - 1))
        problem = AncillaryProblem(design, family, response, self.offset)
        fit = fit_ancillary_model(self.rows, problem, np.concatenate([cutpoints[1:] - cutpoints[0], start]))
        return replace(fit, outcome_suffixes=_format_outcome_suffixes(column))

    def fit_multinomial(self) -> RegressionFit:
        self._reject_offset("A multinomial logit")
        column, base, base_level = self._get_categorical_outcome(), 0, self.formula.base_outcome
        if base_level is not None:
            base = column.get_level_index(base_level)
        elif self.formula.dialect == "stata":
            base = int(self.rows.map_reduce(partial(sum_weights_by_level, column), 2**16).argmax())
        indices, suffixes = np.arange(len(column.levels)), _format_outcome_suffixes(column)
        classes = np.where(indices == base, 0, indices + (indices < base))
        fit = fit_multinomial(self.rows, self.design, partial(_read_classes, column.name, classes), len(classes))
        starts = (classes - 1) * self.design.parameter_count
        return MultinomialFit.from_model(
            fit,
            family_name="mlogit",
            equations={suffix: start for suffix, start in zip(suffixes, starts.tolist(), strict=True) if start >= 0},
            outcome_suffixes=suffixes,
            level_classes=tuple(classes.tolist()),
            notes=(f"The base outcome is {column.name} = {column.levels[base]}.",),
        )

    def fit_conditional_logit(self) -> RegressionFit:
        formula, rows = self.formula, self.rows
        if formula.counts and formula.dialect == "stata":
            raise NotSupportedError("The frequency weights of clogit, which repeat whole sets, are not supported.")
        strata = CrossClassification.from_dataset(rows, formula.strata)
        design = bind_formula(replace(formula, fixed_effects=(*formula.fixed_effects, formula.strata)), rows)
        design = replace(design, factors=tuple(factor for factor in design.factors if factor.names != strata.names))
        if not design.parameter_count:
            raise DataError("A conditional logit needs a term that varies within the matched sets.")
        return fit_conditional_logit(rows, design, strata, self._bind_response(as_event=True), self.offset)

    def fit_cox(self) -> RegressionFit:
        return fit_cox(self.rows, self.formula, self.offset)

    def _bind_expression(self, expression: Expression) -> RowFunction:
        return partial(read_basis, ExpressionBasis(make_numeric_factor(expression), self.rows.columns))

    def _bind_response(self, *, as_event: bool) -> RowFunction:
        column, response = self.outcome_column, self.formula.response
        if column and column.kind == "number" and treats_nonzero_as_event(self.formula):
            return self._bind_expression(Operation("!=", (response.expression, Constant(0.0))))
        if column and column.kind == "category" and len(column.values or ()) > 1 and not as_event:
            return self._bind_expression(response.expression)
        return build_response_function(response, self.rows.columns, as_event=as_event)

    def _exclude_singletons(self, response: RowFunction, bounds: tuple[float, float]) -> RowFunction | None:
        if not self.formula.conventions.drops_singletons:
            return None
        return exclude_singletons(self.rows, self.formula, response, bounds)

    def _get_categorical_outcome(self) -> Column:
        column, label = self.outcome_column, self.formula.response.label
        if column is None or not 1 < len(column.levels) <= MAX_REPORTED_LEVELS:
            raise DataError(
                f"{format_option('family', self.formula.family)} needs an outcome that is one column with 2 to "
                f"{MAX_REPORTED_LEVELS} levels; {label} is not."
            )
        return column

    def _reject_offset(self, model: str) -> None:
        if self.offset:
            raise NotSupportedError(f"{model} takes no offset. Without its offset this would be another model.")


FITTERS: dict[str, Callable[[_Fitter], RegressionFit]] = {
    **dict.fromkeys(_GLM_FAMILIES, _Fitter.fit_glm),
    "nbreg": _Fitter.fit_negative_binomial,
    "ologit": partial(_Fitter.fit_ordered, link=LOGIT),
    "oprobit": partial(_Fitter.fit_ordered, link=PROBIT),
    "mlogit": _Fitter.fit_multinomial,
    "clogit": _Fitter.fit_conditional_logit,
    "tobit": _Fitter.fit_tobit,
    "cox": _Fitter.fit_cox,
}


def _read_classes(name: str, level_classes: Array, context: BlockContext) -> Array:
    return level_classes.take(context[name])


def _sum_information(fit: GLMFit, block: Block) -> GramMatrix:
    context = BlockContext(block)
    weights = get_primal(fit.compute_fit_weights(context)) * fit.get_likelihood_terms(context)[2]
    return GramMatrix.from_matrix(get_design_matrix(context, fit.design), context.apply_weights(weights))


def _format_outcome_suffixes(column: Column) -> tuple[str, ...]:
    return tuple(f" ({column.name} = {level})" for level in column.levels)
