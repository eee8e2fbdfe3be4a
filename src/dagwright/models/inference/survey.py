"""A survey's strata and primary sampling units (PSUs), counted on the whole sample before any row is excluded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.errors import DataError
from dagwright.formula.tree import Operation, Survey, Variable, negate_condition
from dagwright.models.design.cross_classification import UniqueKeys
from dagwright.models.preparation.tables import copy_columns, filter_rows
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array, Block, Dataset, Stratification

_PASS_BLOCK_ROWS = 2**18
_SINGLE_PSU_TREATMENTS = {
    "centered": "is centred on the overall mean, which is conservative",
    "certainty": "is taken to be sampled with certainty, and adds no variance",
    "scaled": "gets the average variance of the other strata",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class SurveySample:
    """The PSUs that each stratum supplied. Without clusters, each observation is a PSU."""

    survey: Survey
    stratum_column: Column | None
    unit_counts: Array
    sampling_fractions: Array

    @classmethod
    def from_table(
        cls, table: Table, survey: Survey, cluster: str | None, weights: str | None, counts: str | None
    ) -> "SurveySample":
        """A row belongs to the sample if it has its design columns, even with a weight of 0."""
        if weights:
            table = filter_rows(table, negate_condition(Operation("is_missing", (Variable(weights),))))
        strata, fpc = ([name] if name else [] for name in (survey.strata, survey.fpc))
        if {*strata, cluster} & {*fpc}:
            raise DataError(f"{format_option('fpc')} needs a column of its own, and {survey.fpc} names the groups.")
        rows = table.load_dataset(
            [*strata, *fpc],
            categorical=strata,
            identifiers=strata,
            numeric=fpc,
            counts=counts,
            cluster=cluster,
            allow_frequency_table=True,
        )
        column = rows.columns[survey.strata] if survey.strata else None
        stratum_count = len(column.levels) if column else 1
        if cluster:
            unit_counts = np.bincount(_find_psu_keys(rows, survey.strata) // rows.clusters, minlength=stratum_count)
        else:
            unit_counts = rows.map_reduce(partial(_count_observations, survey.strata, stratum_count), _PASS_BLOCK_ROWS)
        fractions = _read_sampling_fractions(rows, survey, unit_counts) if fpc else np.zeros(stratum_count)
        return cls(survey=survey, stratum_column=column, unit_counts=unit_counts, sampling_fractions=fractions)

    def add_stratum_column(self, table: Table, names: list[str]) -> tuple[Table, str | None]:
        """Return the column to load as the strata: a copy, if a model reads the original in its own way."""
        if (name := self.survey.strata) is None or name not in names:
            return table, name
        return copy_columns(table, {f"{name} (stratum)": name}), f"{name} (stratum)"

    def stratify_dataset(self, rows: Dataset, name: str | None) -> Dataset:
        """Move the column `name` to `Block.strata`, and number the clusters within the strata."""
        indices = self._find_stratum_indices(rows.columns[name]) if name else [0]
        unit_counts, factors = self.unit_counts[indices], 1 - self.sampling_fractions[indices]
        is_single = (unit_counts == 1) & (factors > 0)
        if (unit_counts == 1).all():
            raise DataError(
                f"Every stratum has a single PSU, so no standard error can be computed. {format_option('strata')} "
                f"names the groups within which PSUs were sampled, and {format_option('cluster')} the PSUs."
            )
        if self.survey.single_psu != "centered":
            factors = factors * ~is_single / (1 - is_single.mean() * (self.survey.single_psu == "scaled"))
        keys = _find_psu_keys(rows, name) if rows.clusters else None
        stratification = Stratification(
            name=self.survey.strata,
            unit_counts=unit_counts,
            variance_factors=factors,
            cluster_strata=None if keys is None else keys // rows.clusters,
        )
        stratified = rows.map_blocks(partial(_stratify_block, name, rows.clusters, keys))
        return replace(
            stratified,
            columns={key: column for key, column in rows.columns.items() if key != name},
            clusters=0 if keys is None else len(keys),
            stratification=stratification,
            notes=(*self._generate_notes(stratification, int(is_single.sum()), keys), *rows.notes),
        )

    def _find_stratum_indices(self, column: Column) -> list[int]:
        assert self.stratum_column is not None
        indices = {level: index for index, level in enumerate(self.stratum_column.levels)}
        return [indices[key] if key in indices else self.stratum_column.get_level_index(key) for key in column.levels]

    def _generate_notes(self, stratification: Stratification, single_count: int, keys: Array | None) -> Iterator[str]:
        survey, unit_count = self.survey, int(stratification.unit_counts.sum())
        units = f"{unit_count:,} {'observations' if keys is None else 'PSUs'}"
        strata = f" in {len(stratification.unit_counts):,} strata of {survey.strata}" if survey.strata else ""
        empty_count = 0 if keys is None else unit_count - len(keys)
        yield (
            f"Survey design: {units}{strata}, with {stratification.df:,} design degrees of freedom."
            + f" That includes {empty_count:,} with no row in this analysis." * bool(empty_count)
        )
        if single_count:
            subject = "1 stratum has" if single_count == 1 else f"{single_count:,} strata have"
            yield (
                f"{subject} a single PSU. Such a stratum {_SINGLE_PSU_TREATMENTS[survey.single_psu]}. "
                f"{format_option('single_psu')} selects another rule."
            )
        if survey.fpc:
            yield (
                f"With the finite-population correction ({survey.fpc}), confidence intervals are for the value that a "
                "census of this population would give. Omit it for inference about the process that generated it."
            )


def _get_stratum_indices(name: str | None, block: Block) -> Array:
    return block.values[name].astype(np.intp, copy=False) if name else np.zeros(block.size, np.intp)


def _count_observations(name: str | None, stratum_count: int, block: Block) -> Array:
    return np.bincount(_get_stratum_indices(name, block), block.counts, stratum_count)


def _compute_psu_keys(name: str | None, cluster_count: int, block: Block) -> Array:
    return np.asarray(_get_stratum_indices(name, block) * cluster_count + block.clusters)


def _find_psu_keys(rows: Dataset, name: str | None) -> Array:
    """Return the sorted pairs of a stratum and a cluster, each as one integer."""
    compute_keys = partial(_compute_psu_keys, name, rows.clusters)
    return rows.map_reduce(lambda block: UniqueKeys(np.unique(compute_keys(block))), _PASS_BLOCK_ROWS).keys


def _stratify_block(name: str | None, cluster_count: int, keys: Array | None, block: Block) -> Block:
    return replace(
        block,
        values={key: values for key, values in block.values.items() if key != name},
        clusters=None if keys is None else np.searchsorted(keys, _compute_psu_keys(name, cluster_count, block)),
        strata=_get_stratum_indices(name, block),
    )


def _read_sampling_fractions(rows: Dataset, survey: Survey, unit_counts: Array) -> Array:
    """The column holds each stratum's sampling fraction if no value exceeds 1, and otherwise its population of PSUs."""
    name, column, stratum_count = survey.strata, rows.columns[str(survey.fpc)], len(unit_counts)

    def sum_powers(block: Block) -> Array:
        strata, values = _get_stratum_indices(name, block), block.values[column.name]
        return np.array([np.bincount(strata, values**power, stratum_count) for power in range(3)])

    row_counts, sums, squares = rows.map_reduce(sum_powers, _PASS_BLOCK_ROWS)
    values: Array = sums / row_counts
    rule = f"{format_option('fpc')} needs each stratum's sampling fraction, or the number of PSUs in its population"
    if column.low < 0 or (squares / row_counts - values**2 > 1e-9 * values**2).any():
        raise DataError(f"{rule}, but {column.name} {'is negative' if column.low < 0 else 'varies within a stratum'}.")
    if column.high > 1 and (values < unit_counts - 1e-6).any():
        raise DataError(f"{rule}, but in some stratum {column.name} is less than the number sampled.")
    return np.minimum(values if column.high <= 1 else unit_counts / values, 1)
