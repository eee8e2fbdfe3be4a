"""Impute the rows that an analysis loads, with a model that the diagram orders and supplies with auxiliary columns."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dagwright.effects.missing.follow_up import summarize_follow_up
from dagwright.effects.missing.queries import RestrictedQuery, RowRequest, list_node_columns
from dagwright.effects.specification.follow_up import find_person_column
from dagwright.effects.specification.ordering import sort_rows_by_value
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError
from dagwright.models.imputation.sampler import ImputationModel, Imputations, flag_missing_values, impute_rows
from dagwright.models.imputation.terms import MAX_LEVEL_COUNT
from dagwright.spelling import format_option
from dagwright.tables.backends.collapse import collapse_dataset, is_collapsible
from dagwright.tables.dataset import Array, Dataset, InMemoryDataset

MAX_DEFAULT_OBSERVATIONS = 1_000_000
MIN_IMPUTATION_COUNT, MAX_IMPUTATION_COUNT = 5, 20
_MAX_IMPUTED_ROWS = 1_000_000
"""In all imputations together, down to `MIN_IMPUTATION_COUNT`. The degrees of freedom allow for their number."""
_SURVIVAL_COST = 20
"""How many times more a row costs to analyse if the outcome is a time to event."""
_MAX_AUXILIARY_COUNT = 20
_MAX_AUXILIARY_MISSING_FRACTION = 0.5
MIN_OBSERVED_COUNT = 10

Draw = Mapping[str, Array]


@dataclass
class ImputationCache:
    """What the runs of one analysis on its imputations share."""

    imputations: dict[str, Imputations] = field(default_factory=dict)
    loads: dict[Hashable, tuple[Dataset, EstimationSpec, Imputations]] = field(default_factory=dict)
    selections: dict[Hashable, Any] = field(default_factory=dict)
    latest: Imputations | None = None


@dataclass(frozen=True, kw_only=True)
class ImputingQuery(RestrictedQuery):
    auxiliary: tuple[str, ...]
    optional_auxiliary: tuple[str, ...]
    """Columns that only add precision, so one that is unreadable or mostly missing is omitted."""
    cache: ImputationCache = field(default_factory=ImputationCache)
    imputation_index: int = 0
    adjust_draw: Callable[[Imputations, Draw], Draw] | None = None

    def load_data(self, *arguments: Any, **keywords: Any) -> tuple[Dataset, EstimationSpec]:
        """Check the rows and fix the estimand on the first imputation alone."""
        if (key := (self.diagram, repr((arguments, keywords)))) not in self.cache.loads:
            rows, spec = super().load_data(*arguments, **keywords)
            assert self.cache.latest is not None
            self.cache.loads[key] = rows, spec, self.cache.latest
            return rows, spec
        rows, spec, self.cache.latest = self.cache.loads[key]
        censored = () if spec.outcome.missingness_predictors is None else [self.outcome]
        completed = self._complete_rows(self.cache.latest, list(rows.columns), censored)
        return replace(completed, columns=rows.columns, notes=rows.notes), spec

    def load_rows(self, names: Sequence[str], **coding: Any) -> Dataset:
        request = RowRequest(list(dict.fromkeys(names)), coding)
        if (key := repr(request)) not in self.cache.imputations:
            self.cache.imputations[key] = self._impute(request)
        imputations = self.cache.latest = self.cache.imputations[key]
        extra = {*self.required, *self.auxiliary, *self.optional_auxiliary} - {*names}
        return self._complete_rows(
            imputations, [n for n in imputations.rows.columns if n not in extra], request.censored
        )

    def _complete_rows(self, imputations: Imputations, names: Sequence[str], censored: Sequence[str]) -> Dataset:
        draw = imputations.draws[self.imputation_index]
        draw = self.adjust_draw(imputations, draw) if self.adjust_draw else draw
        block = imputations.fill_block({name: draw[name] for name in names if name in draw and name not in censored})
        rows = replace(
            imputations.rows,
            block=replace(block, values={name: block.values[name] for name in names}),
            columns={name: imputations.rows.columns[name] for name in names},
        )
        return collapse_dataset(rows) if is_collapsible(rows) else rows

    def _impute(self, request: RowRequest) -> Imputations:
        auxiliary = [*self.auxiliary, *self._select_optional_auxiliary(request)]
        rows = self._expand_rows(load_imputable_rows(self, request, auxiliary))
        names = list_node_columns(self, rows.columns)
        for name in names:
            observed_count = np.count_nonzero(~flag_missing_values(rows.block.values[name]))
            if observed_count < min(MIN_OBSERVED_COUNT, rows.size):
                raise DataError(
                    f"{name} has only {observed_count} observed values, too few to impute from. "
                    f"Use {format_option('missing_data', 'complete-case')}, or mark it [latent]."
                )
        order, group = self._order_columns(rows, names), self.options.matched
        if group is None or group not in rows.columns or flag_missing_values(rows.block.values[group]).any():
            group = None
        if follow_up := _find_follow_up_columns(self, request):
            identifiers = [name for name in request.censored if not flag_missing_values(rows.block.values[name]).any()]
            entry = follow_up.get("entry")
            group = find_person_column(rows.block, entry, follow_up["time"], identifiers) if entry else None
            summaries = summarize_follow_up(rows, self.outcome, follow_up, group)
            rows = replace(rows, block=replace(rows.block, values={**rows.block.values, **summaries}))
            order = [*summaries, *(name for name in order if name != self.outcome)]
        model = ImputationModel(
            order=order,
            group=group,
            exposures=(*self.exposures, *self.holding),
            outcome=self.outcome,
            modifiers=self.resolve_columns(self.options.by) if self.options.by else (),
        )
        cost = rows.size * (_SURVIVAL_COST if "time" in follow_up else 1)
        count = min(max(_MAX_IMPUTED_ROWS // cost, MIN_IMPUTATION_COUNT), MAX_IMPUTATION_COUNT)
        return impute_rows(rows, model, count, self.options.seed)

    def _select_optional_auxiliary(self, request: RowRequest) -> list[str]:
        def is_usable(name: str) -> bool:
            try:
                rows = self.load_incomplete_rows(RowRequest([self.outcome], {}), [self.outcome, name], [name])
            except DataError:
                return False
            column = rows.columns[name]
            return column.missing <= _MAX_AUXILIARY_MISSING_FRACTION * rows.n and len(column.levels) <= MAX_LEVEL_COUNT

        candidates = [name for name in self.optional_auxiliary if name not in (*request.names, *self.auxiliary)]
        return list(filter(is_usable, candidates[:_MAX_AUXILIARY_COUNT]))

    def _order_columns(self, rows: InMemoryDataset, names: Sequence[str]) -> list[str]:
        """Put causes first, except that complete baseline columns precede all others, and so need no model."""
        diagram = self.diagram
        roots = (*self.exposure_nodes, *self.held_nodes, self.outcome_node)
        later_nodes = {*roots, *diagram.descendants(roots)}

        def get_sort_key(name: str) -> tuple[int, int, int]:
            node = diagram.node_of(name)
            depth = len(diagram.ancestors(node))
            if node in later_nodes:
                return 2, depth, rows.columns[name].missing
            return bool(rows.columns[name].missing), depth, rows.columns[name].missing

        return sorted(names, key=get_sort_key)

    def _expand_rows(self, source: Dataset) -> InMemoryDataset:
        """Return one row for each observation, or for each of a random sample if there are too many."""
        is_sampled = source.size > MAX_DEFAULT_OBSERVATIONS and self.options.missing_data == "auto"
        rows = source.sample_rows(MAX_DEFAULT_OBSERVATIONS) if is_sampled else source.load_into_memory("Imputation")
        if rows.block.counts is not None:
            block = sort_rows_by_value(rows.block)
            counts = np.asarray(block.counts, np.int64)
            if rows.n > MAX_DEFAULT_OBSERVATIONS:
                counts = np.random.default_rng(self.options.seed).binomial(counts, MAX_DEFAULT_OBSERVATIONS / rows.n)
            block = replace(block.take(np.repeat(np.arange(block.size), counts)), counts=None)
            rows = replace(rows, block=block, size=block.size, n=block.size)
        if rows.n == source.n:
            return rows
        remedy = f" {format_option('missing_data', 'impute')} imputes them all, in memory." * is_sampled
        note = f"Imputation and estimation use a random sample of {rows.n:,} of the {source.n:,} observations.{remedy}"
        return replace(rows, notes=(note, *rows.notes))


def load_imputable_rows(query: RestrictedQuery, request: RowRequest, auxiliary: Sequence[str] = ()) -> Dataset:
    """Keep the missing values that can be imputed: not those of an identifier, or of an outcome with a follow-up."""
    excluded = [query.outcome] * bool(_find_follow_up_columns(query, request))
    names = [name for name in list_node_columns(query, [*request.names, *auxiliary]) if name not in excluded]
    rows = query.load_incomplete_rows(request, names, auxiliary)
    imputable = [n for n in names if len(rows.columns[n].levels) <= MAX_LEVEL_COUNT or not rows.columns[n].missing]
    return rows if imputable == names else query.load_incomplete_rows(request, imputable, auxiliary)


def _find_follow_up_columns(query: RestrictedQuery, request: RowRequest) -> dict[str, str]:
    if query.person_time:
        return {"person_time": query.person_time}
    columns = {key: query.diagram.get_declared_column(query.outcome_node, key) for key in ("time", "entry")}
    return {key: name for key, name in columns.items() if name and name in request.names}
