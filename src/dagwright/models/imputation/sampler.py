"""Draw missing values and parameters in turn (Tanner and Wong 1987), from a sequence of conditional models.

Each column is modelled given those before it, and a missing value is drawn in proportion to the product of all the
models. So the outcome's curves and interactions shape the imputed covariates (Bartlett et al. 2015).
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.models.imputation.conditionals import Conditional, ContinuousConditional, DiscreteConditional
from dagwright.models.imputation.regression import Batch
from dagwright.models.imputation.terms import MAX_LEVEL_COUNT, TermSelector, build_main_effect
from dagwright.models.selection.sample import normalize_weights
from dagwright.tables.dataset import Array, Block, InMemoryDataset
from dagwright.tables.progress import track_progress

_CANDIDATE_COUNT = 6
_BATCH_ROWS = 4_096
_MAX_SELECTION_ROWS, _MAX_DONOR_COUNT = 10_000, 50_000
_MAX_SELECTED_LEVEL_COUNT = 6
"""A column with more levels gets main effects alone, since each level would need a search of its own."""
_MAX_AUTOCORRELATION = 0.05
_WARMUP_INTERVAL_COUNT = 4
_WEIGHT_COLUMN, _STRATUM_COLUMN = "\0weight", "\0stratum"


@dataclass(frozen=True, kw_only=True)
class ImputationModel:
    order: Sequence[str]
    """The columns, causes first. Those before the first incomplete column need no model.

    One that `Dataset.columns` does not describe is a complete number.
    """
    group: str | None = None
    """The column of the random intercept. By default the clusters, or a category with many levels."""
    exposures: Sequence[str] = ()
    outcome: str | None = None
    modifiers: Sequence[str] = ()
    """Columns whose interaction with the exposures the analysis reports."""


@dataclass(frozen=True, eq=False)
class Imputations:
    rows: InMemoryDataset
    """One row for each observation, still with its missing values."""
    missing_indices: Mapping[str, Array]
    draws: Sequence[Mapping[str, Array]]
    """For each imputation, the values at `missing_indices`."""

    def fill_block(self, draw: Mapping[str, Array]) -> Block:
        values = dict(self.rows.block.values)
        for name, imputed in draw.items():
            values[name] = values[name].copy()
            values[name][self.missing_indices[name]] = imputed
        return replace(self.rows.block, values=values)


def flag_missing_values(values: Array) -> Array:
    return np.asarray(np.isnan(values) if values.dtype.kind == "f" else values < 0)


def flag_incomplete_rows(block: Block, names: Sequence[str]) -> Array:
    masks = (flag_missing_values(block.values[name]) for name in names)
    return np.asarray(np.any([np.zeros(block.size, bool), *masks], axis=0))


def impute_rows(rows: InMemoryDataset, model: ImputationModel, imputation_count: int, seed: int) -> Imputations:
    """`rows` must have no counts. Their order does not affect the result."""
    rng, block = np.random.default_rng(seed), rows.block
    design = [each for each in (block.clusters, block.weights, block.strata) if each is not None]
    design += [block.values[model.group]] if model.group else []
    order = np.lexsort([*design, *(block.values[name] for name in model.order)])[rng.permutation(block.size)]
    masks = [flag_missing_values(block.values[name][order]) for name in model.order]
    # Complete rows come first. The others are grouped by pattern, so that most columns of a batch have no candidates.
    block = block.take(order[np.lexsort([mask for mask in masks if mask.any()])])
    rows = replace(rows, block=block)
    sampler = _Sampler(rows, model, rng)
    indices = {name: np.flatnonzero(mask) for name, mask in sampler.source_masks.items()}
    # Successive draws are correlated by about the fraction of missing values.
    fraction = max(len(each) for each in indices.values()) / block.size
    interval = min(max(math.ceil(math.log(_MAX_AUTOCORRELATION) / math.log(min(fraction, 0.9))), 2), 20)
    draws = []
    for index in track_progress(range(-_WARMUP_INTERVAL_COUNT, imputation_count), "Imputing", imputation_count):
        for _ in range(interval):
            sampler.run_iteration(is_warmup=index < 0)
        if index >= 0:
            draws.append({name: sampler.rows.values[name][each] for name, each in indices.items()})
    return Imputations(rows, indices, draws)


class _Sampler:
    def __init__(self, rows: InMemoryDataset, model: ImputationModel, rng: np.random.Generator) -> None:
        block, self._rng = rows.block, rng
        values = {name: block.values[name].astype(float) for name in model.order}
        masks = {name: flag_missing_values(block.values[name]) for name in model.order}
        self.source_masks = {name: mask for name, mask in masks.items() if mask.any()}
        categorical = {name for name, column in rows.columns.items() if column.kind != "number"}
        groups, order = _choose_groups(rows, model)
        weights = np.ones(block.size)
        if block.weights is not None and np.ptp(block.weights):
            weights = normalize_weights(block.weights, weights)
            values[_WEIGHT_COLUMN], order = np.log(weights), [_WEIGHT_COLUMN, *order]
        if block.strata is not None and np.ptp(block.strata):
            values[_STRATUM_COLUMN], order = block.strata.astype(float), [_STRATUM_COLUMN, *order]
            categorical.add(_STRATUM_COLUMN)
        shares = None if groups is None else 1 / np.bincount(groups)[groups]
        self.rows = Batch(block.size, values, weights, groups, shares, {})
        first = next(index for index, name in enumerate(order) if name in self.source_masks)
        observed = {name: values[name][~masks[name]] for name in order[first:]}
        self._masks = dict(self.source_masks)
        self._group_level = {name for name in observed if self._fill_from_groups(name, masks[name])}
        for name, mask in self._masks.items():
            values[name][mask] = rng.choice(observed[name], np.count_nonzero(mask))
        complete_count = int(np.count_nonzero(~np.any(list(self.source_masks.values()), axis=0)))
        self._complete, self._incomplete = _split_range(0, complete_count), _split_range(complete_count, block.size)

        # The random starting values dilute a curve, so their rows are used only if complete rows are too few.
        selection_count = min(max(complete_count, block.size // 3), _MAX_SELECTION_ROWS)
        selection_order = np.r_[:complete_count, complete_count + rng.permutation(block.size - complete_count)]
        main_effects = {name: build_main_effect(name, values[name], name in categorical) for name in order}
        group_count = 0 if groups is None else int(groups.max()) + 1
        selector = TermSelector(
            self.rows.take(selection_order[:selection_count]), main_effects, categorical, group_count
        )
        self._conditionals: list[Conditional] = []
        for index, name in enumerate(order[first:], first):
            predictors = order[:index]
            exposures = [each for each in model.exposures if each in predictors]
            modifiers = [n for n in predictors if n in (*model.modifiers, *self.source_masks) and n not in exposures]
            build_regression = partial(
                selector.build_regression,
                predictors=predictors,
                exposures=exposures,
                modifiers=modifiers if name == model.outcome else (),
                is_group_level=name in self._group_level,
                is_selected=len(rows.columns[name].levels) <= _MAX_SELECTED_LEVEL_COUNT,
            )
            conditional_type = DiscreteConditional if name in categorical else ContinuousConditional
            self._conditionals.append(conditional_type(name, observed[name], build_regression))
        for _ in range(4):
            self._draw_parameters(self._incomplete if selection_count > complete_count else (), is_warmup=True)
        self._draw_values(self._group_level & self._masks.keys(), by_group=True)

    def run_iteration(self, *, is_warmup: bool) -> None:
        for _ in range(1 + is_warmup):
            self._draw_values(self._masks.keys() - self._group_level, by_group=False)
        self._draw_values(self._group_level & self._masks.keys(), by_group=True)
        self._draw_parameters(self._incomplete, is_warmup=is_warmup)

    def _fill_from_groups(self, name: str, mask: Array) -> bool:
        """Return whether `name` is constant within groups. If so, a group's observed value fills its other rows."""
        if self.rows.groups is None:
            return False
        values, groups = self.rows.values[name], self.rows.groups
        by_group = np.full(groups.max() + 1, np.nan)
        by_group[groups[~mask]] = values[~mask]
        repeat_count = np.count_nonzero(~mask) - np.count_nonzero(~np.isnan(by_group))
        if repeat_count < 10 or (by_group[groups[~mask]] != values[~mask]).any():
            return False
        values[:] = by_group[groups]
        if self._masks.pop(name, None) is not None and np.isnan(values).any():
            self._masks[name] = np.isnan(values)
        return True

    def _generate_batches(self, ranges: Sequence[slice]) -> Iterator[Batch]:
        return map(self.rows.take, ranges)

    def _draw_parameters(self, incomplete: Sequence[slice], *, is_warmup: bool) -> None:
        size, rng = self.rows.size, self._rng
        donors = self.rows if size <= _MAX_DONOR_COUNT else self.rows.take(rng.integers(size, size=_MAX_DONOR_COUNT))
        for conditional in self._conditionals:
            for regression in conditional.regressions:
                complete_batches, incomplete_batches = map(self._generate_batches, (self._complete, incomplete))
                regression.draw_parameters(complete_batches, incomplete_batches, rng, is_warmup=is_warmup)
            if conditional.name in self._masks:
                conditional.update_donors(donors._replace(factor_cache={}))
            if is_warmup and incomplete and any(each.depends_on(self._masks) for each in conditional.regressions):
                conditional.update_density(donors._replace(factor_cache={}))

    def _draw_values(self, names: Collection[str], *, by_group: bool) -> None:
        if not names:
            return
        if not by_group:
            for rows in self._incomplete:
                self._resample_rows(names, rows, None)
            return
        assert self.rows.groups is not None
        indices = np.flatnonzero(np.any([self._masks[name] for name in names], axis=0))
        indices = indices[np.argsort(self.rows.groups[indices], kind="stable")]
        self._resample_rows(names, indices, np.unique(self.rows.groups[indices], return_inverse=True)[1])

    def _resample_rows(self, names: Collection[str], rows: slice | Array, units: Array | None) -> None:
        """Propose all missing values of `names` together, causes first, and choose by the other columns' likelihood.

        The current values are one candidate, so the posterior is invariant (conditional importance resampling).
        `units` are sorted group indices, if whole groups share one value.
        """
        batch, rng = self.rows.take(rows), self._rng
        starts = None if units is None else np.flatnonzero(np.diff(units, prepend=-1))

        def sum_units(values: Array) -> Array:
            return values if starts is None else np.add.reduceat(values, starts, axis=-1)

        log_weights = sum_units(np.zeros((_CANDIDATE_COUNT + 1, batch.size)))
        proposed: list[str] = []
        for conditional in self._conditionals:
            name, regressions = conditional.name, conditional.regressions
            mask = self._masks[name][rows] if name in names else np.zeros(batch.size, bool)
            is_informative = not mask.all() and any(each.depends_on(proposed) for each in regressions)
            if not (is_informative or mask.any()):
                continue
            predictors = [each.predict_linear(batch, each.coefficients, each.intercepts) for each in regressions]
            if is_informative:
                terms = conditional.compute_log_likelihood(batch, predictors, is_parametric=starts is not None)
                log_weights += sum_units(terms * ~mask)
            for regression, predictor in zip(regressions, predictors, strict=True):
                if is_informative and starts is not None and regression.group_count:
                    log_weights += regression.integrate_intercepts(batch, predictor, sum_units)
            if mask.any():
                candidates = conditional.draw_values(predictors, (_CANDIDATE_COUNT + 1, batch.size), rng)
                candidates = candidates if starts is None else candidates[:, starts[units]]
                candidates[0] = batch.values[name]
                batch.values[name] = np.where(mask, candidates, batch.values[name])
                proposed.append(name)
        cumulative = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
        choices = (cumulative < cumulative[-1] * rng.random(cumulative.shape[1])).sum(axis=0)
        for name in proposed:
            self.rows.values[name][rows] = batch.values[name][
                choices if units is None else choices[units], np.arange(batch.size)
            ]


def _choose_groups(rows: InMemoryDataset, model: ImputationModel) -> tuple[Array | None, list[str]]:
    """Return each row's group for the random intercept, and the other columns."""
    level_counts = {name: len(rows.columns[name].levels) for name in model.order if name in rows.columns}
    finest, cluster_count = max(level_counts, key=level_counts.__getitem__), rows.clusters * (rows.clusters < rows.size)
    if group := model.group or (level_counts[finest] > max(MAX_LEVEL_COUNT, cluster_count - 1) and finest):
        return rows.block.values[group].astype(np.intp), [name for name in model.order if name != group]
    return (np.asarray(rows.block.clusters, np.intp) if cluster_count else None), list(model.order)


def _split_range(start: int, stop: int) -> list[slice]:
    return [slice(first, min(first + _BATCH_ROWS, stop)) for first in range(start, stop, _BATCH_ROWS)]
