"""A model's errors: one seeded random stream per variable, combined linearly where errors are correlated."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from dagwright.diagram.edges import NodePair
from dagwright.errors import DagwrightError, format_list
from dagwright.simulation.equations.base import NoiseKind
from dagwright.tables.dataset import Array

MAX_CORRELATED_VARIABLES = 2_000

Loadings = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class NoiseModel:
    """Standard normal errors with the given correlations (a Gaussian copula)."""

    correlations: Mapping[NodePair, float]
    loadings: Loadings
    """Each correlated variable's error, as a weighted sum of independent streams."""
    reseed_counts: Mapping[str, int] = field(default_factory=dict)
    """The number of times that each variable's stream has been reseeded."""

    @classmethod
    def from_correlations(cls, correlations: Mapping[NodePair, float]) -> "NoiseModel":
        return cls(correlations, compute_loadings(correlations))

    def decorrelate_variables(self, names: Collection[str]) -> "NoiseModel":
        """Give `names` new independent errors, leaving the draws of all other variables unchanged."""
        return replace(
            self,
            correlations={p: r for p, r in self.correlations.items() if set(p).isdisjoint(names)},
            loadings={name: row for name, row in self.loadings.items() if name not in names},
            reseed_counts={**self.reseed_counts, **{name: self.reseed_counts.get(name, 0) + 1 for name in names}},
        )


class NoiseGenerator:
    """Successive blocks of errors. A stream depends on the seed and its variable's name alone."""

    def __init__(self, noise_model: NoiseModel, kinds: Mapping[str, NoiseKind], seed: int) -> None:
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise DagwrightError(f"The seed must be a non-negative integer, not {seed!r}.")
        self._kinds = kinds
        self._loadings = {name: noise_model.loadings[name] for name in kinds if name in noise_model.loadings}
        shared_sources = {source for row in self._loadings.values() for source in row}
        self._shared_generators = {source: _create_generator(seed, source, 0) for source in shared_sources}
        self._independent_generators = {
            name: _create_generator(seed, name, noise_model.reseed_counts.get(name, 0))
            for name in kinds
            if name not in self._loadings
        }

    def draw_noise(self, size: int) -> dict[str, Array]:
        noise = {
            name: (rng.standard_normal if self._kinds[name] == "normal" else rng.random)(size)
            for name, rng in self._independent_generators.items()
        }
        sources = {name: rng.standard_normal(size) for name, rng in self._shared_generators.items()}
        for name, row in self._loadings.items():
            normal = np.asarray(sum(weight * sources[source] for source, weight in row.items()))
            noise[name] = transform_noise(normal, self._kinds[name])
        return noise


def transform_noise(normal_noise: Array, kind: NoiseKind | None) -> Array:
    if kind != "uniform":
        return normal_noise
    from scipy.special import ndtr

    return np.asarray(ndtr(normal_noise))


def group_correlations(correlations: Mapping[NodePair, float]) -> dict[tuple[str, ...], dict[NodePair, float]]:
    """Group `correlations` by connected component."""
    group_by_name: dict[str, set[str]] = {}
    for pair in correlations:
        smaller_group, larger_group = sorted((group_by_name.setdefault(name, {name}) for name in pair), key=len)
        if smaller_group is not larger_group:
            larger_group |= smaller_group
            group_by_name.update(dict.fromkeys(smaller_group, larger_group))
    correlations_by_group: dict[int, dict[NodePair, float]] = {}
    for pair, correlation in correlations.items():
        correlations_by_group.setdefault(id(group_by_name[pair[0]]), {})[pair] = correlation
    return {tuple(sorted({n for pair in pairs for n in pair})): pairs for pairs in correlations_by_group.values()}


def compute_loadings(correlations: Mapping[NodePair, float], sort_key: Callable[[str], Any] | None = None) -> Loadings:
    """Express each error as a weighted sum of its own innovation and those that precede it by `sort_key`."""
    loadings = {}
    for group, pairs in group_correlations(correlations).items():
        names = sorted(group, key=sort_key)
        for name, row in zip(names, _compute_cholesky(pairs, names), strict=True):
            loadings[name] = {names[column]: float(row[column]) for column in np.flatnonzero(row)}
    return loadings


def _compute_cholesky(correlations: Mapping[NodePair, float], names: list[str]) -> Array:
    if len(names) > MAX_CORRELATED_VARIABLES:
        raise DagwrightError(
            f"{len(names):,} variables are joined by <->; the limit is {MAX_CORRELATED_VARIABLES:,}. "
            "Add their common causes as latent nodes."
        )
    index_by_name, matrix = {name: index for index, name in enumerate(names)}, np.eye(len(names))
    for (first_name, second_name), correlation in correlations.items():
        i, j = index_by_name[first_name], index_by_name[second_name]
        matrix[i, j] = matrix[j, i] = correlation
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise DagwrightError(
            f"The errors of {format_list(names)} cannot have these correlations: the correlation matrix is not "
            "positive definite. Make the correlations weaker."
        ) from None


def _create_generator(seed: int, name: str, reseed_count: int) -> np.random.Generator:
    key = int.from_bytes(blake2b(name.encode(), digest_size=16).digest())
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(reseed_count, key))))
