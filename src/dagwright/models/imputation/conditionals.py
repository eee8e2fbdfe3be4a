"""The distribution of one column given those before it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from dagwright.models.imputation.regression import Batch, BayesianRegression, apply_logistic
from dagwright.models.imputation.residuals import ResidualDensity
from dagwright.tables.dataset import Array

_MIN_POINT_MASS = 0.05
_MAX_ROUNDED_VALUE_COUNT = 200

Response = Callable[[Mapping[str, Array]], tuple[Array, Array | None]]
RegressionBuilder = Callable[[Response, bool], BayesianRegression]
"""Takes the response, and whether it is binomial."""


class Conditional(ABC):
    name: str
    regressions: list[BayesianRegression]

    @abstractmethod
    def draw_values(self, predictors: Sequence[Array], shape: tuple[int, int], rng: np.random.Generator) -> Array:
        """Draw an array of `shape`, given the linear predictor of each regression."""

    def compute_log_likelihood(self, batch: Batch, predictors: Sequence[Array], *, is_parametric: bool) -> Array:
        pairs = zip(self.regressions, predictors, strict=True)
        return np.asarray(sum(regression.compute_log_likelihood(batch, predictor) for regression, predictor in pairs))

    def update_donors(self, donors: Batch) -> None:  # noqa: B027
        """Take the values to draw from, out of a random sample of the completed rows."""

    def update_density(self, donors: Batch) -> None:  # noqa: B027
        """Estimate the shape of the likelihood, from such a sample."""


class DiscreteConditional(Conditional):
    """Continuation-ratio logits: each level, from the most frequent, against all the rarer ones."""

    def __init__(self, name: str, observed: Array, build_regression: RegressionBuilder) -> None:
        counts = np.bincount(observed.astype(np.intp))
        self.name, self._levels = name, np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        self._ranks = np.zeros(len(counts), np.int8)
        self._ranks[self._levels] = np.arange(len(self._levels))
        responses = (partial(self._get_response, rank) for rank in range(len(self._levels) - 1))
        self.regressions = [build_regression(response, True) for response in responses]

    def _get_response(self, rank: int, values: Mapping[str, Array]) -> tuple[Array, Array | None]:
        column = values[self.name]
        return column == self._levels[rank], self._ranks[column.astype(np.intp)] >= rank if rank else None

    def draw_values(self, predictors: Sequence[Array], shape: tuple[int, int], rng: np.random.Generator) -> Array:
        uniforms, ranks, survival = rng.random(shape), np.zeros(shape, np.intp), np.ones(1)
        for predictor in predictors:
            survival = survival * apply_logistic(-predictor)
            ranks += uniforms < survival
        return np.asarray(self._levels.astype(float)[ranks])


class ContinuousConditional(Conditional):
    """A prediction plus the residual of a donor with a similar prediction (Schenker and Taylor 1996).

    This retains skewness and heteroscedasticity. A donor at a point mass, such as no earnings, gives its own value.
    """

    def __init__(self, name: str, observed: Array, build_regression: RegressionBuilder) -> None:
        self.name, self._mean = name, float(observed.mean())
        self._density: ResidualDensity | None = None
        self._support, counts = np.unique(observed, return_counts=True)
        self._point_masses = self._support[(counts >= _MIN_POINT_MASS * len(observed)) & (counts > 2)]
        self.regressions = [build_regression(lambda values: (values[name] - self._mean, None), False)]

    def compute_log_likelihood(self, batch: Batch, predictors: Sequence[Array], *, is_parametric: bool) -> Array:
        if is_parametric or self._density is None:
            return super().compute_log_likelihood(batch, predictors, is_parametric=True)
        return self._density.compute_log_density(batch.values[self.name] - self._mean - predictors[0], batch)

    def update_density(self, donors: Batch) -> None:
        (regression,) = self.regressions
        if not regression.is_group_level:
            predictions = regression.predict_linear(donors, regression.mode, regression.residual_intercepts)
            terms = regression.terms[: regression.main_effect_count + 1]
            self._density = ResidualDensity.from_residuals(
                donors.values[self.name] - self._mean - predictions, donors, terms
            )

    def update_donors(self, donors: Batch) -> None:
        # Residuals from the drawn coefficients would cancel the uncertainty that the draw adds.
        (regression,) = self.regressions
        predictions = regression.predict_linear(donors, regression.mode, regression.residual_intercepts)
        order = np.argsort(predictions, kind="stable")
        predictions, values = predictions[order], donors.values[self.name][order]
        self._slopes = 1.0 - np.isin(values, self._point_masses)
        self._offsets = values - self._slopes * predictions
        bin_count = round(donors.size ** (1 / 3))
        # Tied predictions share a bin, so the bins are found by value.
        self._edges = np.unique(predictions[np.arange(1, bin_count) * donors.size // bin_count])
        self._starts = np.unique([0, *np.searchsorted(predictions, self._edges), donors.size])
        self._edges = (predictions[self._starts[1:-1] - 1] + predictions[self._starts[1:-1]]) / 2

    def draw_values(self, predictors: Sequence[Array], shape: tuple[int, int], rng: np.random.Generator) -> Array:
        (predictor,), support = predictors, self._support
        bins = np.searchsorted(self._edges, predictor)
        donors = self._starts[bins] + (rng.random(shape) * np.diff(self._starts)[bins]).astype(np.intp)
        values: Array = self._offsets[donors] + self._slopes[donors] * predictor
        if len(support) > _MAX_ROUNDED_VALUE_COUNT:
            return values.clip(support[0], support[-1])
        return np.asarray(support[np.searchsorted((support[:-1] + support[1:]) / 2, values)])
