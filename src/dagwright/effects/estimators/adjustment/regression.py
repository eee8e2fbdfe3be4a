"""Regression standardisation, the one adjustment estimator that takes a continuous exposure or held mediator."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dagwright.effects.estimators.adjustment.problem import AdjustmentProblem
from dagwright.effects.estimators.g_computation import build_g_computation
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.estimators.propensity import add_diagnostics, try_diagnose_overlap
from dagwright.effects.nuisance.models import fit_outcome_model
from dagwright.effects.nuisance.treatment_coding import TreatmentCoding
from dagwright.effects.results.effect import Balance
from dagwright.effects.specification.arms import build_arms
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.effects.specification.validation import describe_extrapolation
from dagwright.errors import DagwrightError, NoOverlapError, format_list
from dagwright.formula.tree import Formula
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.gram import GramMatrix, GramSolver
from dagwright.models.design.main_effects import build_main_effects_design
from dagwright.models.design.quantile_sketch import compute_quantile_sketches
from dagwright.models.fitting.fitted_model import get_design_matrix
from dagwright.models.selection.default_design import select_scores
from dagwright.spelling import format_option
from dagwright.tables.dataset import Dataset

_MIN_RESIDUAL_VARIANCE_FRACTION = 0.05
_DETERMINED_VARIANCE_FRACTION = 0.001


def validate(query: EffectQuery) -> None:
    options = query.options
    if options.target != "overlap":
        options.reject_options("exposure_model", reason=f"is not used by {format_option('method', 'regression')}")


def fit(problem: AdjustmentProblem) -> EstimatorOutput:
    rows, spec, options = problem.rows, problem.spec, problem.spec.options
    weighting, diagnostics = problem.fit_weights() if spec.estimand.target == "overlap" else (None, None)
    coding = problem.coding if spec.is_discrete else None
    if coding is None:
        names = format_list(name for name in spec.estimand.intervened_columns if spec.columns[name].kind == "number")
        options.reject_options("exposure_model", "clip", reason=f"is not used, since {names} is continuous")
    _require_group_interaction(spec)
    if coding and not diagnostics:
        diagnostics = try_diagnose_overlap(rows, coding, problem.stratum_counts)
    if diagnostics and diagnostics.is_determined and options.flexible and not options.outcome_model:
        diagnostics.require_overlap()
    outcome = fit_outcome_model(rows, spec, problem.censoring.weight)
    output = problem.solve_equations(build_g_computation(spec, outcome, weighting), outcome, weighting)
    if coding:
        return add_diagnostics(output, diagnostics)
    if extrapolation := describe_extrapolation(spec):
        output = replace(output, notes=(*output.notes, f"{extrapolation} The model extrapolates."))
    if any(spec.columns[name].kind == "number" for name in spec.estimand.exposures):
        if outcome.is_selected and not spec.estimand.contrast_pairs:
            output = replace(output, notes=(*output.notes, *_describe_long_tail(rows, spec.estimand.exposures[0])))
        return _add_exposure_correlations(rows, spec, output)
    arms = build_arms(rows, spec.estimand.exposures, options.contrast, {}, options.target)
    exposure_spec = spec.replace_estimand(held_mediators=(), arms=arms.arms, contrast_pairs=arms.contrast_pairs)
    diagnostics = try_diagnose_overlap(rows, TreatmentCoding.from_rows(rows, exposure_spec))
    if diagnostics and options.method != "regression":
        diagnostics.require_overlap()
    return add_diagnostics(output, diagnostics)


def _describe_long_tail(rows: Dataset, exposure: str) -> Iterator[str]:
    """Yield a note if the SD of `exposure` exceeds its interquartile range; a normal SD is 0.74 times that range."""
    sketch = compute_quantile_sketches(rows, [exposure])[exposure]
    if sketch.sd > np.ptp(sketch.compute_quantiles([0.25, 0.75])):
        yield (
            f"{exposure} has a long tail, so its average slope is mostly that of the narrow range with most "
            f"observations. To compare two doses, use the {format_option('contrast')} option. For the slope of one "
            f"straight line, use {format_option('flexible', False)}."
        )


def _require_group_interaction(spec: EstimationSpec) -> None:
    model, group, exposure = spec.options.outcome_model, spec.estimand.group, spec.estimand.exposures[0]
    if not (group and spec.options.method == "regression" and isinstance(model, Formula)):
        return
    if not any({group, exposure} <= {name for factor in term for name in factor.variables} for term in model.terms):
        raise DagwrightError(
            f"{format_option('outcome_model')} gives every group the same effect. "
            f"Add the interaction {exposure}:{group}."
        )


def _add_exposure_correlations(rows: Dataset, spec: EstimationSpec, output: EstimatorOutput) -> EstimatorOutput:
    """Report each covariate's correlation with a continuous exposure, instead of balance and overlap."""
    exposure = next(name for name in spec.estimand.exposures if spec.columns[name].kind == "number")
    design = build_main_effects_design(rows, [*spec.controls, exposure], last_variables=[exposure])
    gram = rows.map_reduce(
        lambda block: GramMatrix.from_matrix(get_design_matrix(BlockContext(block), design), block.total_weight),
        design.block_row_count,
    )
    exposure_index, total_weight = design.dense_column_count - 1, gram.diagonal.sum()
    unit_vector = np.zeros((design.parameter_count, 1))
    unit_vector[exposure_index] = 1
    sums = np.concatenate([gram.border.sum(axis=0), gram.diagonal])
    squares = np.concatenate([gram.inner.diagonal(), gram.diagonal]) - sums**2 / total_weight
    products = gram.multiply_vectors(unit_vector)[:, 0] - sums * sums[exposure_index] / total_weight
    scales = np.sqrt(np.maximum(squares * squares[exposure_index], 0))
    correlations = np.divide(products, scales, np.zeros(design.parameter_count), where=scales > 0)
    correlations_by_name: dict[str, list[float]] = {name: [0.0] for name in spec.controls}
    for parameter in range(design.parameter_count):
        for name in design.get_parameter_variables(parameter):
            correlations_by_name.get(name, []).append(float(correlations[parameter]))
    balance = (
        Balance(variable=n, before=max(values, key=abs), after=None) for n, values in correlations_by_name.items()
    )
    inverse = GramSolver(gram, first_column=design.dense_column_count).solve_system(unit_vector)[exposure_index, 0]
    residual_fraction = 1 / (inverse * squares[exposure_index]) if inverse > 0 else 0.0
    if spec.options.flexible and not spec.options.outcome_model and squares[exposure_index] > 0:
        for score in select_scores(rows, exposure, spec.controls):
            nonlinear_fraction = score.model.dispersion * total_weight / squares[exposure_index]
            if nonlinear_fraction < _DETERMINED_VARIANCE_FRACTION:
                raise NoOverlapError(
                    f"The covariates explain over {1 - _DETERMINED_VARIANCE_FRACTION:.1%} of the variance of "
                    f"{exposure}, so its effect cannot be told from theirs. Any estimate would rest on a functional "
                    f"form; to assume one, give a formula in {format_option('outcome_model')}."
                )
            residual_fraction = min(residual_fraction, nonlinear_fraction)
    note = (
        f"The covariates explain {1 - residual_fraction:.1%} of the variance of {exposure}, so the estimate "
        "depends on little residual variation."
    )
    notes = (*output.notes, note) if residual_fraction < _MIN_RESIDUAL_VARIANCE_FRACTION else output.notes
    return replace(output, balance=tuple(balance), notes=notes)
