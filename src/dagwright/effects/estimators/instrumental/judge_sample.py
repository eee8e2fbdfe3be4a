"""The rows of a design with many instruments, and the unit that a jackknife must leave out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dagwright.effects.estimators.instrumental.covariates import Covariates
from dagwright.effects.estimators.instrumental.crossed_factors import factorize
from dagwright.effects.estimators.instrumental.projection import Projection
from dagwright.errors import DataError, NotSupportedError
from dagwright.models.design.expressions import ColumnSource
from dagwright.models.inference.sampling_design import SamplingDesign
from dagwright.models.preparation.tables import name_cluster_copies
from dagwright.spelling import format_option
from dagwright.tables.backends.streaming import get_memory_limit
from dagwright.tables.dataset import Array, Block, InMemoryDataset

_WORKING_COPIES = 5


@dataclass(frozen=True, eq=False)
class Clustering:
    name: str
    units: Array


@dataclass(frozen=True, eq=False)
class JudgeSample:
    """The rows at `indices`. A judge is a level of the instrument with the most levels."""

    rows: InMemoryDataset
    sampling: SamplingDesign
    instruments: tuple[str, ...]
    covariates: Covariates
    indices: Array

    @cached_property
    def block(self) -> Block:
        return self.rows.block if len(self.indices) == self.rows.size else self.rows.block.take(self.indices)

    @cached_property
    def counts(self) -> Array:
        return np.ones(self.block.size) if self.block.counts is None else self.block.counts

    @cached_property
    def covariate_columns(self) -> tuple[list[Array], Array]:
        """The factors, and the dense columns."""
        block, design = self.block, self.covariates.design
        column_count = design.dense_column_count + len(self.instruments)
        if (size := 8 * _WORKING_COPIES * block.size * column_count) > get_memory_limit():
            raise DataError(f"{column_count:,} columns need about {size / 1e9:,.1f} GB of memory. Use fewer rows.")
        matrix = design.build_matrix(ColumnSource(block.values, block.size))
        factors = [codes for _, codes in matrix.factor_codes if codes is not None]
        return [
            *factors,
            *([cross_columns(block, self.covariates.crossed)] if self.covariates.crossed else []),
        ], matrix.dense

    @cached_property
    def instrument_columns(self) -> tuple[list[Array], Array]:
        """The same for the instruments. Indicators that exclude each other are the levels of one factor."""
        values, columns = self.block.values, [self.rows.columns[name] for name in self.instruments]
        factors = [values[column.name].astype(np.intp) for column in columns if column.kind == "category"]
        dense = [values[column.name] for column in columns if column.kind != "category"]
        if all(column.kind == "binary" for column in columns) and np.max(sum(dense)) == 1:
            factors, dense = [np.asarray(sum(row.astype(np.intp) * k for k, row in enumerate(dense, 1)))], []
        return sorted(factors, key=np.max), np.array(dense, float).reshape(-1, self.block.size)

    @cached_property
    def clusterings(self) -> list[Clustering]:
        names, block = (self.sampling.cluster, self.sampling.second_cluster), self.block
        if names[0] and names[1]:
            copies = name_cluster_copies((names[0], names[1]))
            return [Clustering(name, factorize(block.values[copy].astype(np.intp))) for copy, name in copies.items()]
        return [] if block.clusters is None else [Clustering(str(names[0]), factorize(block.clusters.astype(np.intp)))]

    def flag_single_unit_judges(self, units: Array, is_counted: Array) -> Array:
        """Flag the counted rows whose judge has counted rows in only one of `units`."""
        if not (factors := self.instrument_columns[0]):
            return np.zeros(len(units), bool)
        judges, some_unit = factors[-1], np.zeros(factors[-1].max() + 1, np.intp)
        some_unit[judges[is_counted]] = units[is_counted]
        return np.asarray(is_counted & (np.bincount(judges, is_counted & (units != some_unit[judges])) == 0)[judges])

    def split_clusterings(self) -> tuple[str | None, str | None]:
        """Return the clustering that contains the judges, and the one that must be left out.

        Errors that are correlated within a cluster bias a first stage that uses the row's own cluster. But a judge's
        leniency can be learnt only from that judge's rows, so a cluster that contains them all cannot be left out.
        """
        every_row = np.ones(self.block.size, bool)
        fractions = {
            clustering.name: np.average(self.flag_single_unit_judges(clustering.units, every_row), weights=self.counts)
            for clustering in self.clusterings
        }
        crossing = [name for name, fraction in fractions.items() if fraction <= 0.5]
        if len(crossing) > 1:
            raise NotSupportedError(
                f"UJIVE leaves out one kind of cluster, and both {crossing[0]} and {crossing[1]} cut across the "
                f"instrument. Give {format_option('cluster')} one of them, alone or with the judge, or use "
                f"{format_option('jackknife', False)}."
            )
        return next((name for name in fractions if name not in crossing), None), next(iter(crossing), None)

    def get_units(self, name: str | None) -> Array | None:
        return next((clustering.units for clustering in self.clusterings if clustering.name == name), None)

    def build_projection(self, *, with_instruments: bool) -> Projection:
        factors, dense = self.covariate_columns
        if with_instruments:
            factors, dense = [*factors, *self.instrument_columns[0]], np.vstack([dense, self.instrument_columns[1]])
        weights = np.ones(self.block.size) if self.block.weights is None else self.block.weights
        return Projection(factors, dense, self.counts, weights)

    def drop_rows(self, mask: Array) -> "JudgeSample":
        if mask.all():
            raise DataError(
                "No observation has a first stage once it is left out: each is alone with its level of the instrument "
                "or of a covariate. Merge levels."
            )
        return replace(self, indices=self.indices[~mask])

    def drop_singletons(self) -> "JudgeSample":
        sample = self
        while True:
            factors = (*sample.covariate_columns[0], *sample.instrument_columns[0])
            is_alone = np.any([np.bincount(codes, sample.counts)[codes] == 1 for codes in factors], axis=0)
            if not is_alone.any():
                return sample
            sample = sample.drop_rows(is_alone)


def cross_columns(block: Block, names: Sequence[str]) -> Array:
    """Return an index for each combination of the values of `names`."""
    cells = np.zeros(block.size, np.intp)
    for name in names:
        codes = factorize(block.values[name])
        cells = factorize(cells * (codes.max() + 1) + codes)
    return cells
