"""The default design: unpenalised terms for the exposures, and selected, penalised terms for the covariates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations, compress, product
from operator import itemgetter

import numpy as np

from dagwright.models.design.bases import Basis
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.design import Design, Prior
from dagwright.models.design.dual_array import get_primal
from dagwright.models.design.main_effects import build_main_effect, build_main_effects_design
from dagwright.models.design.matrix_builder import Term, get_term_variables
from dagwright.models.design.quantile_sketch import compute_quantile_sketches
from dagwright.models.families.glm import LINEAR, LOGIT, POISSON, PROBIT, Family
from dagwright.models.fitting.fitted_model import RowFunction
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.selection.bases import FactorBasis, ScoreBasis, describe_selection
from dagwright.models.selection.reuse import get_or_select
from dagwright.models.selection.selection import select_model
from dagwright.models.selection.subsample import get_selection_rows
from dagwright.models.selection.terms import REQUIRED, SELECTED, SelectedModel, TermEvaluator, TermFactor
from dagwright.models.selection.working_model import REQUIRED_LOG_ODDS_SD
from dagwright.tables.dataset import Array, Block, Dataset, InMemoryDataset

MAX_SHRUNKEN_LEVELS = 60
"""A covariate with more levels gets unpenalised fixed effects, which need no dense columns."""
_MAX_SCORED_LEVELS = 12
_PROBIT_TO_LOGIT = 1.7


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    response: RowFunction
    family: Family
    controls: tuple[str, ...]
    exposures: tuple[str, ...] = ()
    """The columns that are set by interventions. They interact with each other and with `modifiers`."""
    modifiers: tuple[str, ...] = ()
    """Controls that define subgroups."""
    mediators: tuple[str, ...] = ()
    """Controls whose own effect matters, so that they are treated as exposures are."""
    weight: RowFunction | None = None
    needs_slopes: bool = False
    has_constant_effect: bool = False
    scores: Sequence[ScoreBasis] | None = None
    """Balancing scores that were selected on other rows, to use instead of selecting them."""
    sibling_responses: tuple[RowFunction, ...] = ()
    """Responses that must all have the same design, so that their fits add up."""

    def build_required_terms(self, rows: Dataset, controls: Sequence[str], modifiers: Sequence[str]) -> list[Term]:
        """Return the main effects of `controls` and the exposures, and the interactions that the estimand needs."""
        pairs = [*combinations(self.exposures, 2), *product(self.exposures, modifiers)]
        numbers = [name for pair in pairs for name in pair if rows.columns[name].kind == "number"]
        means = {name: sketch.mean for name, sketch in compute_quantile_sketches(rows, numbers).items()}
        main = {
            name: build_main_effect(rows.columns[name], means.get(name, 0.0)) for name in (*controls, *self.exposures)
        }
        return [*((basis,) for basis in main.values()), *((main[a], main[b]) for a, b in pairs)]

    def build_plain_design(self, rows: Dataset) -> Design:
        terms = self.build_required_terms(rows, self.controls, self.modifiers)
        return Design.from_terms(rows, terms, last_variables=self.exposures)

    def select_terms(self, rows: Dataset, sample: InMemoryDataset | None = None) -> "Selection":
        """Select on `sample`, which defaults to the selection sample of `rows`."""
        if self.sibling_responses:
            requests = (replace(self, response=response, sibling_responses=()) for response in self.sibling_responses)
            selections = (request.select_terms(rows) for request in requests)
            key = self.sibling_responses, self.controls, self.exposures
            return rows.get_or_compute(key, lambda: reduce(Selection.merge_terms, selections))
        roles = self.family.name, self.controls, self.exposures, self.mediators, self.needs_slopes
        selection = get_or_select(roles, rows.columns, partial(self.search_terms, rows, sample))
        return replace(selection, request=self)

    def search_terms(self, rows: Dataset, sample: InMemoryDataset | None = None) -> "Selection":
        sample = sample or get_selection_rows(rows)
        fixed_effects = [
            name
            for name in self.controls
            if len(rows.columns[name].levels) > MAX_SHRUNKEN_LEVELS and name not in self.mediators
        ]
        covariates = tuple(sorted({*self.controls} - {*fixed_effects, *self.mediators}))
        focus = (*self.exposures, *self.mediators)
        if (scores := self.scores) is None:
            scores = [s for name in focus if covariates for s in select_scores(rows, name, self.controls, focus)]
        block, response = self._get_training_rows(sample, fixed_effects)
        source = BlockContext(block).source
        columns = {name: block.values[name].astype(float) for name in (*covariates, *focus)}
        score_values = {f"\0score {index}": score.build_columns(source)[0] for index, score in enumerate(scores)}
        model = select_model(
            columns | score_values,
            response,
            "binomial" if self.family.mean_bounds == LOGIT.mean_bounds else "gaussian",
            categorical=[name for name in columns if rows.columns[name].kind != "number"],
            required=focus,
            additive=self.exposures * self.has_constant_effect,
            curved=() if self.needs_slopes else self.exposures,
            differentiable=focus * self.needs_slopes,
            balancing_scores=list(score_values),
            suggested_terms=[term for score in scores for term in score.model.get_terms(SELECTED)],
            weights=block.weights,
            counts=block.counts,
            clusters=block.clusters,
            is_subsample=sample.n < rows.n,
            candidate_cache=None if self.weight else sample.get_or_compute(select_model, dict),
        )
        return Selection(
            self, model, dict(zip(score_values, scores, strict=True)), fixed_effects, self._get_units(block, model)
        )

    def _get_training_rows(self, sample: InMemoryDataset, fixed_effects: Sequence[str]) -> tuple[Block, Array]:
        """Return the rows in the fit, with their total sampling weight, and the response to select on."""
        block = sample.block.take(slice(None))
        if self.weight and np.ndim(weights := get_primal(self.weight(BlockContext(block)))):
            block = replace(block, weights=weights * (1.0 if block.weights is None else block.weights))
            block = block.take(np.flatnonzero(weights))
        context = BlockContext(block)
        response = get_primal(self.response(context))
        if self.family.name == POISSON.name:  # Near the mean, this has the slope of the logarithm.
            response = 2 * np.log(response.clip(0) + (response.mean() or 1))
        if fixed_effects and self.family.mean_bounds != LOGIT.mean_bounds:
            values = {**block.values, "\0response": response}
            rows = replace(sample, block=replace(block, values=values), size=block.size)
            design = build_main_effects_design(rows, (*self.controls, *self.exposures))
            fit = fit_glm(rows, design, LINEAR, itemgetter("\0response"), name="the outcome")
            for factor, parameters in design.factor_slices:
                if set(factor.names) & set(fixed_effects):
                    response = response - fit.parameters[parameters][factor.compute_codes(values, block.size)]
        return block, response

    def _get_units(self, block: Block, model: SelectedModel) -> float:
        """Return the penalty in the engine's likelihood that equals a unit penalty in the selection's."""
        context = BlockContext(block)
        units = context.sum_weighted(1.0) / model.effective_size
        if self.family.name == POISSON.name:
            return units * float(get_primal(self.response(context)).mean())
        return units * _PROBIT_TO_LOGIT**2 if self.family.name == PROBIT.name else units


@dataclass(frozen=True, eq=False)
class Selection:
    request: ModelRequest
    model: SelectedModel
    scores: dict[str, ScoreBasis]
    fixed_effects: Sequence[str]
    penalty_units: float

    def _build_penalised_terms(
        self, rows: Dataset, model: SelectedModel, unpenalised: Sequence[str]
    ) -> dict[Term, float]:
        """Return each term with its penalty, omitting the required terms and the main effects of `unpenalised`."""

        def is_spanned(factor: TermFactor) -> bool:
            is_linear = factor.kind == "power" and factor.exponent == 1
            return factor.column in unpenalised and (is_linear or rows.columns[factor.column].kind != "number")

        bases: dict[TermFactor, Basis] = {}
        for factor in {factor for term in model.terms for factor in term}:
            bounds = model.bounds.get(factor.column) if factor.exponent > 1 else None
            bases[factor] = self.scores.get(factor.column) or FactorBasis(rows.columns[factor.column], factor, bounds)
        penalties = (model.penalties * model.scales**2 * self.penalty_units).tolist()
        return {
            tuple(bases[factor] for factor in term): penalty
            for term, group, penalty in zip(model.terms, model.groups, penalties, strict=True)
            if (group != REQUIRED or (term and term[0].column in self.scores))
            and not (len(term) == 1 and is_spanned(term[0]))
        }

    def build_design(self, rows: Dataset, undersmoothing: float = 1.0, *, shrink_main_effects: bool = True) -> Design:
        """`undersmoothing` divides the estimated penalties, which are tuned for prediction and not for bias."""
        request, modifiers = self.request, (*self.request.modifiers, *self.request.mediators)
        # A subsample can miss a rare level, and a table that large needs no shrinkage of its main effects.
        shrink_main_effects &= get_selection_rows(rows).n == rows.n
        unpenalised = (*self.fixed_effects, *modifiers) if shrink_main_effects else request.controls
        required = request.build_required_terms(rows, unpenalised, modifiers)
        terms = self._build_penalised_terms(rows, self.model.relax_penalties(undersmoothing), unpenalised)
        penalties = dict(terms)
        if request.family.name != LINEAR.name:
            penalties |= build_weak_penalties(rows, required, self.penalty_units)
        prior = Prior(penalties, self.model.dispersion * self.penalty_units, is_selected=True)
        return Design.from_terms(rows, [*terms, *required], last_variables=request.exposures, prior=prior)

    def merge_terms(self, other: "Selection") -> "Selection":
        """Return a selection with the terms of both, each with the smaller of its penalties."""
        return replace(self, model=self.model.merge_terms(other.model))

    def add_covariate_terms(self, rows: Dataset, other: "Selection") -> "Selection":
        """Add the terms selected in `other`, without their exposure factors, under the slab prior of a logit."""
        terms = dict.fromkeys(
            tuple(factor for factor in term if factor.column in self.request.controls)
            for term in other.model.get_terms(SELECTED)
        )
        if not terms:
            return self
        block = get_selection_rows(rows).block
        values = TermEvaluator(block.values, block.size).evaluate_terms(list(terms))
        centres = np.average(values, axis=1, weights=block.total_weight)
        scales = np.sqrt(np.average((values - centres[:, None]) ** 2, axis=1, weights=block.total_weight))
        is_varying = scales > 1e-9 * np.abs(centres)
        added = replace(
            self.model,
            terms=tuple(compress(terms, is_varying)),
            groups=(SELECTED,) * int(is_varying.sum()),
            centres=centres[is_varying],
            scales=scales[is_varying],
            penalties=np.ones(int(is_varying.sum())),
        )
        return replace(self, model=self.model.merge_terms(added))

    def describe_terms(self, rows: Dataset) -> str:
        request = self.request
        names = dict.fromkeys((*request.exposures, *request.mediators, *request.modifiers, *self.fixed_effects))
        interactions = [
            *combinations(request.exposures, 2),
            *product(request.exposures, request.modifiers + request.mediators),
        ]
        scores = dict.fromkeys(score.labels[0] for score in self.scores.values())
        unpenalised = ", ".join([*names, *map(" × ".join, interactions), *scores])
        phrases = [unpenalised] * bool(unpenalised) + describe_selection(self.model, rows.columns)
        return "; ".join(phrases) or "intercept only"


def select_exposure_terms(rows: Dataset, request: ModelRequest, name: str, class_index: int | None) -> Selection:
    """Select once for both the propensity model and the outcome model that contains its score."""
    key = select_exposure_terms, name, class_index, request.family.name, frozenset(request.controls)
    select = partial(get_or_select, key, rows.columns, partial(request.search_terms, rows))
    return replace(rows.get_or_compute(key, select), request=request)


def select_scores(rows: Dataset, name: str, controls: Sequence[str], excluded: Sequence[str] = ()) -> list[ScoreBasis]:
    """Return the scores of `name` given `controls`. With them in a model, shrinkage leaves no confounding of `name`.

    See Hahn, Carvalho, Puelz and He (2018) on regularisation-induced confounding.
    """
    level_count, controls = len(rows.columns[name].levels), tuple(c for c in controls if c not in excluded)
    if 1 < level_count <= _MAX_SCORED_LEVELS:
        indices = range(level_count == 2, level_count)
        requests = {
            k: ModelRequest(response=partial(flag_level, name, k), family=LOGIT, controls=controls) for k in indices
        }
        selections = [select_exposure_terms(rows, request, name, k) for k, request in requests.items()]
    elif not level_count:
        request = ModelRequest(response=itemgetter(name), family=LINEAR, controls=controls)
        selections = [select_exposure_terms(rows, request, name, None)]
    else:
        selections = []
    return [ScoreBasis(name, selection.model) for selection in selections if len(selection.model.terms) > 1]


def build_weak_penalties(rows: Dataset, terms: Sequence[Term], units: float) -> dict[Term, float]:
    """Return the penalties of a prior with SD `REQUIRED_LOG_ODDS_SD` over each term's range, against separation."""
    ranges = {name: (c.high - c.low) if c.kind == "number" else 1 for name, c in rows.columns.items()}
    return {
        term: units * (math.prod(map(ranges.__getitem__, get_term_variables(term))) / REQUIRED_LOG_ODDS_SD) ** 2
        for term in terms
    }


def flag_level(name: str, level_index: int, context: BlockContext) -> Array:
    indicators: Array = (context[name] == level_index).astype(float)
    return indicators
