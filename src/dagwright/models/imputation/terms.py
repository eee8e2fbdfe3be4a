"""The terms of each regression of the imputation model, which are selected once, as those of the analysis are."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from dagwright.models.imputation.conditionals import Response
from dagwright.models.imputation.regression import Batch, BayesianRegression
from dagwright.models.selection.selection import select_model
from dagwright.models.selection.terms import REQUIRED, SELECTED, Product, TermEvaluator, TermFactor, multiply_factors
from dagwright.tables.dataset import Array

MAX_LEVEL_COUNT = 60
"""A column with more levels is not imputed. As a predictor, it is a random intercept or has its commonest levels."""
_MIN_SELECTION_ROWS = 30
_LOG_ODDS_SD = 2.5
"""The prior SD of a logit's main effect over the range of its column. It keeps a separated fit finite."""
_MAX_FORCED_INTERACTION_COUNT = 40


@dataclass(frozen=True)
class TermSelector:
    sample: Batch
    """The rows to select on."""
    main_effects: Mapping[str, Sequence[TermFactor]]
    categorical: Collection[str]
    group_count: int

    def build_regression(
        self,
        response: Response,
        is_binomial: bool,
        *,
        predictors: Sequence[str],
        exposures: Sequence[str],
        modifiers: Sequence[str],
        is_group_level: bool,
        is_selected: bool,
    ) -> BayesianRegression:
        """Every predictor has a main effect, and each of `modifiers` has an interaction with each of `exposures`."""
        terms: list[Product] = [(factor,) for name in predictors for factor in self.main_effects[name]]
        pairs = product(*([f for name in names for f in self.main_effects[name]] for names in (exposures, modifiers)))
        terms += [multiply_factors(*pair) for pair in pairs][:_MAX_FORCED_INTERACTION_COUNT]
        matrix = TermEvaluator(self.sample.values, self.sample.size).evaluate_terms(terms)
        is_indicator = np.array([all(factor.kind == "level" for factor in term) for term in terms], bool)
        spreads = np.where(is_indicator, 1.0, np.ptp(matrix, axis=1) if is_binomial else 2 * matrix.std(axis=1))
        prior = (np.where(spreads > 0, spreads, 1.0) / (_LOG_ODDS_SD if is_binomial else 2)) ** 2
        penalties = {(): 1e-2 if is_binomial else 1e-9} | dict(zip(terms, prior.tolist(), strict=True))
        if is_selected and predictors:
            penalties |= self._select_terms(response, is_binomial, predictors, exposures, penalties)
        matrix = TermEvaluator(self.sample.values, self.sample.size).evaluate_terms(list(penalties))
        return BayesianRegression(
            terms=list(penalties),
            main_effect_count=sum(len(self.main_effects[name]) for name in predictors),
            penalties=np.array(list(penalties.values())),
            get_response=response,
            is_binomial=is_binomial,
            group_count=0 if is_group_level else self.group_count,
            is_group_level=is_group_level,
            term_ranges=np.abs(matrix).max(axis=1),
        )

    def _select_terms(
        self,
        response: Response,
        is_binomial: bool,
        predictors: Sequence[str],
        exposures: Sequence[str],
        known_terms: Collection[Product],
    ) -> dict[Product, float]:
        mask = response(self.sample.values)[1]
        sample = self.sample if mask is None else self.sample.take(np.flatnonzero(mask))
        values = response(sample.values)[0].astype(float)
        if sample.size < _MIN_SELECTION_ROWS or not np.ptp(values):
            return {}
        model = select_model(
            {name: sample.values[name] for name in predictors},
            values,
            "binomial" if is_binomial else "gaussian",
            categorical=self.categorical,
            required=exposures,
            weights=sample.weights if np.ptp(sample.weights) else None,
            clusters=sample.groups,
        )

        def is_main_effect(term: Product) -> bool:
            is_linear = term[0].kind == "power" and term[0].exponent == 1
            return len(term) == 1 and (is_linear or term[0].column in self.categorical)

        # A term whose prior outweighs the sample changes no imputation enough to repay its cost.
        information = model.effective_size * (values.var() if is_binomial else 1)
        return {
            term: penalty * scale**2
            for term, group, penalty, scale in zip(
                model.terms, model.groups, model.penalties, model.scales, strict=True
            )
            if group != REQUIRED
            and (group == SELECTED or penalty < information)
            and not (term in known_terms or is_main_effect(term))
        }


def build_main_effect(name: str, values: Array, is_categorical: bool) -> list[TermFactor]:
    if not is_categorical:
        return [TermFactor(name, "power", float(values.mean()))]
    counts = np.bincount(values.astype(np.intp))
    levels = np.argsort(-counts, kind="stable")[1 : min(np.count_nonzero(counts), MAX_LEVEL_COUNT)]
    return [TermFactor(name, "level", float(level)) for level in levels]
