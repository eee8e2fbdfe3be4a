"""Datasets and fits, shared among the models of a re-analysis where that changes no result."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from dagwright.checks.reanalysis.plan import ReanalysisPlan, get_formula_key
from dagwright.errors import DataError
from dagwright.formula.tree import Formula
from dagwright.models.design.binding import get_categorical_names
from dagwright.models.inference.wald import Estimate
from dagwright.models.regression.margins import MarginalEffects, compute_marginal_effects
from dagwright.models.regression.regress import fit_formula
from dagwright.models.regression.result import build_term_estimates
from dagwright.models.regression.sample import get_cluster_columns, list_design_columns, load_formula_dataset
from dagwright.models.regression.variance import RegressionVariance
from dagwright.tables.backends.collapse import is_collapsible
from dagwright.tables.backends.table import Table
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array, Dataset

_MIN_ROWS_TO_COLLAPSE = 50_000


class ModelEffects(Protocol):
    @property
    def estimates(self) -> Mapping[str, Estimate]: ...

    def get_variable(self, label: str) -> str: ...


@dataclass(frozen=True, eq=False)
class EstimableEffects:
    """The marginal effects of one fit, excluding those that are not estimable."""

    variance: RegressionVariance
    marginal_effects: MarginalEffects

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        effects = self.marginal_effects
        estimates = build_term_estimates(effects.labels, effects.values, effects.gradients, self.variance)
        # An effect that needs a dropped column depends on which of the collinear ones was dropped.
        non_estimable = self.variance.fit.solver.flag_non_estimable(effects.gradients).any(axis=0)
        usable = ~non_estimable & np.any(effects.gradients, axis=0)
        return {label: estimates[label] for label, is_usable in zip(effects.labels, usable, strict=True) if is_usable}

    def get_variable(self, label: str) -> str:
        return self.marginal_effects.variables[self.marginal_effects.labels.index(label)]

    def get_gradient(self, label: str) -> Array:
        return self.marginal_effects.gradients[:, self.marginal_effects.labels.index(label)]


class FitCache:
    def __init__(self, table: Table, plans: Sequence[ReanalysisPlan], event: Level | None) -> None:
        self._table, self._plans, self._event = table, plans, event
        self._datasets: dict[Hashable, Dataset] = {}
        self._fits: dict[Hashable, RegressionVariance] = {}
        self._effects: dict[Hashable, EstimableEffects] = {}

    def get_dataset(self, plan: ReanalysisPlan) -> Dataset:
        """The rows that are complete for a model and its corrections, regardless of the other plans."""
        same_sample = [f for p in self._plans if _get_sample_key(p) == _get_sample_key(plan) for f in p.formulas]
        # Another model of a script may need a column that the data lack, and must not fail this one.
        is_shareable = _has_consistent_categoricals(same_sample) and not plan.formulas[0].source
        if is_shareable and not (rows := self._load_dataset(plan, same_sample)).dropped:
            return rows
        return self._load_dataset(plan, plan.formulas)

    def get_collapsed_dataset(self, plan: ReanalysisPlan, rows: Dataset, formula: Formula) -> Dataset:
        """The same observations for one model, collapsed into cells if its own columns are all discrete."""
        variables = (*list_design_columns(formula), *get_cluster_columns(formula))
        model_rows = replace(rows, columns={name: rows.columns[name] for name in variables})
        is_same_sample = not rows.dropped and _has_consistent_categoricals(plan.formulas)
        if rows.size > _MIN_ROWS_TO_COLLAPSE and is_same_sample and is_collapsible(model_rows):
            return self._load_dataset(plan, [formula])
        return rows

    def get_effects(self, rows: Dataset, formula: Formula, at: str, variables: Sequence[str]) -> EstimableEffects:
        fit = rows, get_formula_key(formula)
        if fit not in self._fits:
            try:
                self._fits[fit] = fit_formula(rows, formula)
            except DataError as error:
                raise DataError(f"{error} The model is: {formula.text}") from None
        if (key := (fit, at, frozenset(variables))) not in self._effects:
            variance = self._fits[fit]
            effects = compute_marginal_effects(
                rows, variance.fit, variance.formula, at, variables, include_separated=True
            )
            self._effects[key] = EstimableEffects(variance, effects)
        return self._effects[key]

    def _load_dataset(self, plan: ReanalysisPlan, formulas: Sequence[Formula]) -> Dataset:
        names = frozenset(name for formula in formulas for name in list_design_columns(formula))
        categories = frozenset(name for formula in formulas for name in get_categorical_names(formula))
        if (key := (_get_sample_key(plan), names, categories)) not in self._datasets:
            self._datasets[key] = load_formula_dataset(self._table, formulas, self._event)
        return self._datasets[key]


def _get_sample_key(plan: ReanalysisPlan) -> Hashable:
    original = plan.formulas[0]
    options = original.counts, original.weights, original.cluster, original.extra_clusters, original.survey
    return (
        original.response,
        original.family,
        original.follow_up,
        original.dialect,
        original.steps,
        original.restriction,
        original.source,
        options,
    )


def _has_consistent_categoricals(formulas: Sequence[Formula]) -> bool:
    categoricals = {name for formula in formulas for name in get_categorical_names(formula)}
    return all(categoricals & set(f.variables) == set(get_categorical_names(f)) for f in formulas)
