"""Choose a basis and a diagonal penalty for one response."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from dagwright.models.selection import blocks
from dagwright.models.selection.candidates import CandidateColumn, build_variable
from dagwright.models.selection.nominal import name_level_group
from dagwright.models.selection.sample import Sample
from dagwright.models.selection.search import TermSearch
from dagwright.models.selection.terms import (
    REQUIRED,
    SELECTED,
    Product,
    SelectedModel,
    SelectionFamily,
    TermEvaluator,
    TermFactor,
)
from dagwright.models.selection.working_model import WorkingModel
from dagwright.tables.dataset import Array

# How many of the most important controls enter each dense block. These bound the basis size.
CURVE_COLUMN_COUNT, PAIR_COLUMN_COUNT, MODIFIER_COLUMN_COUNT = 15, 10, 15
MAX_REFINEMENT_COUNT, MAX_SUBSAMPLE_REFINEMENT_COUNT = 60, 150
EXPOSURE_SPLINES, REFINEMENTS = "splines of the exposure", "splines of selected terms"
INITIAL_BLOCK_PENALTY = 200.0
NEGLIGIBLE_DEGREES = 0.02
MIN_DISTINCT_ROW_COUNT = 100
MAX_PURE_ERROR_OF_COPIES = 0.01  # As a fraction of the variance of the response.
BALANCING_SCORE_PENALTY = 1.0  # One pseudo-observation: the score may be collinear with other terms.


def select_model(
    columns: Mapping[str, Array],
    response: Array,
    family: SelectionFamily,
    *,
    categorical: Collection[str] = (),
    required: Collection[str] = (),
    additive: Collection[str] = (),
    curved: Collection[str] = (),
    differentiable: Collection[str] = (),
    balancing_scores: Collection[str] = (),
    suggested_terms: Sequence[Product] = (),
    weights: Array | None = None,
    counts: Array | None = None,
    clusters: Array | None = None,
    is_subsample: bool = False,
    candidate_cache: dict[tuple[str, bool], CandidateColumn | None] | None = None,
) -> SelectedModel:
    """Select a model of `response` given `columns`, which must be finite float arrays.

    Args:
        categorical: Columns that hold level codes.
        required: Columns, such as the exposure, whose main effects are not shrunk and whose
            products with the other columns get dense blocks.
        additive: Required columns that get a main effect and nothing else.
        curved: Required columns whose splines are barely shrunk, since the estimate is read off their curve.
        differentiable: Numeric columns that get no step or level, since their slope is needed.
        balancing_scores: Columns, such as the exposure model's linear predictor, that enter only
            as an unshrunk linear term.
        suggested_terms: Terms, such as those selected for the exposure, that form a dense block.
        weights: Positive sampling weights.
        counts: Positive frequency counts.
        clusters: Each row's cluster code.
        is_subsample: Whether the model will be fitted to more rows, in which weak effects may become visible.
        candidate_cache: Shared by selections on the same rows and weights, which have the same candidates.
    """
    if counts is not None and _are_copies(columns, response, counts):
        weights, counts = counts * (1.0 if weights is None else weights), None
    sample = Sample(response, weights, counts, clusters)
    cache, variables = {} if candidate_cache is None else candidate_cache, []
    for name in (name for name in columns if name not in balancing_scores):
        if (key := (name, name in differentiable)) not in cache:
            cache[key] = build_variable(name, columns[name], name in categorical, sample, name in differentiable)
        if variable := cache[key]:
            variables.append(variable)
    exposures = [variable for variable in variables if variable.name in required]
    controls = [variable for variable in variables if variable.name not in required]
    model = WorkingModel(sample, family, TermEvaluator(columns, sample.row_count))

    _add_main_effects(model, exposures, controls)
    main_effect_groups = set(model.groups)
    model.fit_coefficients(step_count=3, penalty_step_count=3)
    exposures = [variable for variable in exposures if variable.name not in additive]
    if variables := [variable for variable in variables if variable.name not in additive]:
        TermSearch(model, variables, required).run_rounds()

    refinements = _build_refinements(model, variables, suggested_terms, is_subsample)
    curves = blocks.build_curve_terms([variable for variable in exposures if variable.name in curved])
    model.add_terms(curves, SELECTED, model.slab_penalty)
    _add_dense_blocks(model, exposures, controls)
    model.add_terms(suggested_terms, "terms of the exposure model", INITIAL_BLOCK_PENALTY / 4)
    model.add_terms(refinements, REFINEMENTS, INITIAL_BLOCK_PENALTY)
    score_terms = [(TermFactor(name, "power", float(sample.compute_mean(columns[name]))),) for name in balancing_scores]
    model.add_terms(
        [term for term in score_terms if np.ptp(columns[term[0].column]) > 0], REQUIRED, BALANCING_SCORE_PENALTY
    )
    model.fit_coefficients(step_count=3, penalty_step_count=8 if family == "gaussian" else 3)
    # However weak they look, the covariates matter by the diagram, and the exposure's curve is part of the estimand.
    # So these groups stay, with a prior that may not outweigh the sample.
    retained_groups = {*main_effect_groups, EXPOSURE_SPLINES, *[REFINEMENTS] * is_subsample}
    model.remove_inactive_groups(set(model.groups) - {SELECTED, *retained_groups}, NEGLIGIBLE_DEGREES)
    is_capped = is_subsample | np.array([group in retained_groups for group in model.groups])
    model.penalties[is_capped] = np.minimum(model.penalties, model.working_weights.sum())[is_capped]
    return model.export_model(
        {
            each.name: (float(each.distinct_values[0]), float(each.distinct_values[-1]))
            for each in controls
            if each.is_numeric
        }
    )


def _are_copies(columns: Mapping[str, Array], response: Array, counts: Array) -> bool:
    """Whether observations with equal predictors share their noise too, as duplicated rows and cell means do.

    Taken as independent, they would make that noise significant. Too few rows to search on are exempt.
    """
    if len(counts) < MIN_DISTINCT_ROW_COUNT or counts.max() == 1 or not columns:
        return False
    patterns = np.unique(np.column_stack(list(columns.values())), axis=0, return_inverse=True)[1].ravel()
    means = np.bincount(patterns, counts * response) / np.bincount(patterns, counts)
    pure_error = counts @ (response - means[patterns]) ** 2 / (counts.sum() - len(means))
    return bool(pure_error < MAX_PURE_ERROR_OF_COPIES * np.cov(response, aweights=counts, ddof=0))


def _add_main_effects(
    model: WorkingModel, exposures: Sequence[CandidateColumn], controls: Sequence[CandidateColumn]
) -> None:
    for exposure in exposures:
        # The first of several levels is the reference.
        model.add_required_terms((factor,) for factor in exposure.main_effects[1:] or exposure.main_effects)
    model.add_terms([(factor,) for factor in blocks.list_main_effects(controls)], "main effects", len(controls))
    for control in controls:
        if len(control.main_effects) > blocks.MAX_POOLED_LEVEL_COUNT:
            levels = [(factor,) for factor in control.main_effects]
            model.add_terms(levels, name_level_group(control), len(levels), share_scale=True)


def _build_refinements(
    model: WorkingModel, variables: Sequence[CandidateColumn], suggested_terms: Sequence[Product], is_subsample: bool
) -> list[Product]:
    """The approximation error of a few knots is small beside a subsample's noise, but not beside the table's."""
    indices = sorted(model.get_indices(SELECTED), key=lambda index: -abs(model.coefficients[index]))
    terms = [*(model.terms[index] for index in indices), *suggested_terms]
    if is_subsample:
        return blocks.build_refinement_terms(
            variables, terms, blocks.FINE_KNOT_POSITIONS, MAX_SUBSAMPLE_REFINEMENT_COUNT
        )
    return blocks.build_refinement_terms(variables, terms, blocks.CURVE_KNOT_POSITIONS, MAX_REFINEMENT_COUNT)


def _add_dense_blocks(
    model: WorkingModel, exposures: Sequence[CandidateColumn], controls: Sequence[CandidateColumn]
) -> None:
    ranked = blocks.rank_variables(model, controls)
    selected = [model.terms[index] for index in model.get_indices(SELECTED)]
    modifiers = [(factor,) for factor in blocks.list_main_effects(ranked[:MODIFIER_COLUMN_COUNT])]
    terms_by_group = {
        EXPOSURE_SPLINES: blocks.build_curve_terms(exposures),
        "splines": blocks.build_curve_terms(ranked[:CURVE_COLUMN_COUNT]),
        "interactions": blocks.build_pair_terms(ranked[:PAIR_COLUMN_COUNT]),
        "effect modifiers": blocks.build_modifier_terms(exposures, modifiers),
        "selected terms as effect modifiers": blocks.build_modifier_terms(exposures, selected),
    }
    for group, terms in terms_by_group.items():
        model.add_terms(terms, group, INITIAL_BLOCK_PENALTY)
