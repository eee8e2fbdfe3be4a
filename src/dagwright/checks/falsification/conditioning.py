"""The design of the regression on the conditioning set.

The flexible design has the terms selected for either tested side: the double selection of Belloni, Chernozhukov and
Hansen (2014). Only a term that both selections omit can cause a false rejection.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import combinations

import numpy as np

from dagwright.checks.falsification.features import Features, NumericFeatures, get_feature_values
from dagwright.checks.falsification.hypotheses import ColumnNames, Hypothesis
from dagwright.effects.specification.outcome import flag_observed_values
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.design import Design, Prior
from dagwright.models.design.main_effects import build_main_effect
from dagwright.models.design.matrix_builder import Term
from dagwright.models.families.glm import LINEAR
from dagwright.models.selection.bases import FactorBasis
from dagwright.models.selection.default_design import MAX_SHRUNKEN_LEVELS, ModelRequest
from dagwright.models.selection.nominal import LEVEL_GROUP_PREFIX
from dagwright.models.selection.subsample import MAX_SELECTION_ROWS, draw_selection_rows, get_selection_rows
from dagwright.models.selection.terms import SELECTED, Product
from dagwright.tables.dataset import Array, Block, Dataset, InMemoryDataset

_OBSERVATIONS_PER_COLUMN = 7
_OBSERVATIONS_PER_STRATUM = 4
_MAX_STRATA = 20_000
_UNDERSMOOTHING = 4
"""Divides the estimated penalties, since shrinkage leaves the same bias in the residuals of both sides."""

TermPenalties = tuple[tuple[Term, float], ...]


class ConditioningDesignBuilder:
    """Selects once for each column and conditioning set, and shares one design among tests with the same terms."""

    def __init__(
        self, rows: Dataset, features: Mapping[str, Features], observation_counts: Mapping[ColumnNames, int]
    ) -> None:
        self._dataset, self._sample = rows, rows.sample_rows(128)
        self._features, self._observation_counts = features, observation_counts
        self._main_effects = {
            name: build_main_effect(f.column, f.sketch.mean if isinstance(f, NumericFeatures) else 0.0)
            for name, f in features.items()
        }
        self._get_design, self._get_penalties = cache(self._build_design), cache(self._select_penalties)
        self._get_basis, self._get_complete_rows = cache(FactorBasis), lru_cache(4)(self._sample_complete_rows)

    def build_linear_design(self, hypothesis: Hypothesis) -> Design:
        return self._get_design(hypothesis.given, (), ())

    def build_saturated_design(self, hypothesis: Hypothesis) -> Design:
        return self._get_design((), hypothesis.given, ())

    def build_flexible_design(self, hypothesis: Hypothesis) -> Design:
        x, y, given, missing = hypothesis
        discrete = tuple(name for name in given if not isinstance(self._features[name], NumericFeatures))
        stratum_count = math.prod(len(self._dataset.columns[name].levels) for name in discrete)
        max_strata = min(self._observation_counts[missing] / _OBSERVATIONS_PER_STRATUM, _MAX_STRATA)
        if discrete == given and stratum_count <= max_strata:
            return self.build_saturated_design(hypothesis)
        strata = discrete if len(discrete) > 1 and stratum_count <= max_strata / _OBSERVATIONS_PER_STRATUM else ()
        penalties: dict[Term, float] = {}
        for name in x + y:
            for term, penalty in self._get_penalties(name, given, missing):
                penalties[term] = min(penalty, penalties.get(term, penalty))
        return self._get_design(tuple(name for name in given if name not in strata), strata, tuple(penalties.items()))

    def is_simplified(self, hypothesis: Hypothesis, design: Design) -> bool:
        """Whether the sample is too small to estimate an interaction for every pair of the given columns."""
        if not design.terms and len(design.factors) == 1:
            return False
        widths = [len(self._main_effects[name].labels) for name in hypothesis.given]
        column_count = sum(widths) + sum(a * b for a, b in combinations(widths, 2))
        max_column_count = self._observation_counts[hypothesis.missing_columns] / _OBSERVATIONS_PER_COLUMN
        return len(widths) > 1 and (column_count > max_column_count or max(widths) >= MAX_SHRUNKEN_LEVELS)

    def _build_design(self, main_effects: ColumnNames, strata: ColumnNames, penalties: TermPenalties) -> Design:
        terms = [*((self._main_effects[name],) for name in main_effects), *dict(penalties)]
        design = Design.from_terms(self._dataset if strata else self._sample, terms, [strata] * bool(strata))
        return replace(design, prior=Prior(dict(penalties), 1.0))

    def _select_penalties(self, name: str, given: ColumnNames, missing: ColumnNames) -> TermPenalties:
        """Return the terms, other than main effects, that predict `name`. Individually selected ones have penalty 0."""
        features, sample = self._features[name], self._get_complete_rows(missing)
        penalties: list[tuple[Term, float]] = []
        for index in features.linear_ranges[0] if features.feature_count and sample.size > 1 else ():
            request = ModelRequest(response=partial(_get_feature, features, index), family=LINEAR, controls=given)
            selection = request.select_terms(self._dataset, sample)
            model = selection.model
            estimates = model.penalties * model.scales**2 * selection.penalty_units / _UNDERSMOOTHING
            # Levels as fine as the clusters would absorb the other variable, if that describes whole clusters.
            cluster_groups = {
                group
                for group, size in Counter(model.groups).items()
                if group.startswith(LEVEL_GROUP_PREFIX) and 0 < sample.clusters < 2 * size
            }
            for product, group, penalty in zip(model.terms, model.groups, estimates.tolist(), strict=True):
                if not (self._is_main_effect(product) or group in cluster_groups):
                    term = tuple(
                        self._get_basis(sample.columns[f.column], f, model.bounds[f.column] if f.exponent > 1 else None)
                        for f in product
                    )
                    penalties.append((term, 0.0 if group == SELECTED else penalty))
        return tuple(penalties)

    def _is_main_effect(self, product: Product) -> bool:
        return len(product) < 2 and all(
            (f.kind, f.exponent) == ("power", 1) or self._dataset.columns[f.column].kind != "number" for f in product
        )

    def _sample_complete_rows(self, missing: ColumnNames) -> InMemoryDataset:
        """Filter the shared selection sample, or make a pass if it has few of a large table's complete rows."""
        rows, sample = self._dataset, get_selection_rows(self._dataset)
        if not missing:
            return sample
        block = _drop_incomplete_rows(missing, sample.block)
        if sample.n < rows.n and block.size < MAX_SELECTION_ROWS / 2:
            return draw_selection_rows(rows, partial(_drop_incomplete_rows, missing))
        return replace(sample, block=block, size=block.size)


def _get_feature(features: Features, index: int, context: BlockContext) -> Array:
    return np.asarray(get_feature_values(features, context.source)[index])


def _drop_incomplete_rows(missing: ColumnNames, block: Block) -> Block:
    return block.take(np.flatnonzero(np.all([flag_observed_values(block.values[name]) for name in missing], axis=0)))
