"""Sensitivity to an omitted variable that affects the outcome and is associated with the instrument.

It is a confounder of the instrument, or a side effect that breaks exclusion. At the true effect b, the instrument has
no coefficient for outcome - b * exposure, so the bias bound of that regression is inverted (Cinelli and Hazlett 2025).
Several instruments are combined in their first-stage index.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from dagwright.checks.sensitivity.bias import ConfoundingBias
from dagwright.checks.sensitivity.measures import BenchmarkGain
from dagwright.effects.estimators.instrumental.inference import compute_contrast_width
from dagwright.effects.estimators.instrumental.jackknife_fit import JackknifeFit
from dagwright.effects.estimators.instrumental.judge_sample import JudgeSample
from dagwright.effects.results.effect import Effect
from dagwright.effects.results.instrumental import InstrumentSummary
from dagwright.models.design.block_context import BlockContext
from dagwright.tables.dataset import Array


@dataclass(frozen=True, eq=False)
class InstrumentBias(ConfoundingBias):
    """`bias_scale_matrix` is the residual covariance of outcome - estimate * exposure, and of the exposure, given the
    instrument. Its unit is the exposure's variance that the instrument explains.
    """

    @property
    def factor_to_null(self) -> float:
        return min(self._compute_factor(-self.point_estimate), self._compute_factor(math.inf))

    @property
    def factor_to_limit(self) -> float:
        if abs(self.point_estimate) <= self.margin_of_error:
            return 0.0
        return max(self.factor_to_null - self._compute_factor(-self.sign * self.margin_of_error), 0.0)

    def compute_worst_case(self, factors: Array) -> Array:
        return self._solve_effect(factors, -self.sign)

    def compute_worst_interval(self, factors: Array) -> Array:
        """Each confidence limit is the worst case at some factor, to which the omitted variable's is added."""
        sides = zip((-1, 1), self.interval_offsets, strict=True)
        return np.array([self._solve_effect(factors + self._compute_factor(offset), side) for side, offset in sides])

    def _compute_factor(self, offset: float) -> float:
        """Return the bias factor at which the true effect could be `offset` from the estimate."""
        contrast = np.array([0.0, 1.0] if math.isinf(offset) else [1.0, -offset])
        sd = math.sqrt(max(contrast @ self.bias_scale_matrix @ contrast, 0))
        return abs(float(contrast[1])) / sd if sd else math.inf if offset else 0.0

    def _solve_effect(self, factors: Array, side: float) -> Array:
        """Invert `_compute_factor`. A factor that could explain the first stage away leaves the effect unbounded."""
        (outcome, cross), (_, exposure) = self.bias_scale_matrix
        squares = np.square(factors)
        with np.errstate(all="ignore"):
            leading = 1 - squares * exposure
            root = np.sqrt((squares * cross) ** 2 + leading * squares * outcome)
            offsets = np.where(leading > 1e-12, (side * root - squares * cross) / leading, side * np.inf)
        return np.asarray(self.point_estimate + offsets)


@dataclass(frozen=True, eq=False)
class InstrumentAnalysis:
    effect: Effect
    sample: JudgeSample
    responses: Array
    """The exposure, in units of the contrast, and the outcome, for every row."""
    is_jackknife: bool

    @classmethod
    def from_effect(cls, effect: Effect) -> "InstrumentAnalysis":
        details, spec = effect.details, effect._analysis.spec
        assert isinstance(details, InstrumentSummary)
        rows = effect._analysis.rows.load_into_memory("The sensitivity analysis of an instrument")
        exposure = rows.block.values[details.exposure] / compute_contrast_width(spec)
        sample = JudgeSample(rows, spec.sampling, details.instruments, details._covariates, np.arange(rows.size))
        responses = np.array([exposure, spec.outcome.get_values(BlockContext(rows.block))])
        return cls(effect, sample, responses, details.jackknife is not None)

    def compute_bias(self) -> InstrumentBias:
        sample, index = self._build_index(self.sample)
        products, effect = self._compute_products(sample, index), self.effect
        transform = np.array([[-effect.estimate, 1], [1, 0]])
        matrix = transform @ _remove_index(products) @ transform.T / (products[0, 1] ** 2 / products[0, 0])
        offsets = np.array(effect.interval) - effect.estimate
        return InstrumentBias("difference", effect.estimate, offsets, np.zeros(1), matrix, math.inf)

    def compute_gain(self, columns: Collection[str]) -> BenchmarkGain:
        """The gain for the outcome is the largest over every value of the effect."""
        covariates = self.sample.covariates
        sample, index = self._build_index(
            replace(self.sample, covariates=covariates.drop_variables(self.sample.rows, columns))
        )
        short, full = (self._compute_products(each, index) for each in (sample, replace(sample, covariates=covariates)))
        short_residuals, residuals = _remove_index(short), _remove_index(full)
        scales = np.sqrt(np.outer(short.diagonal()[1:], short.diagonal()[1:]))
        gains = np.linalg.eigvals(np.linalg.lstsq(residuals / scales, (short_residuals - residuals) / scales, 1e-12)[0])
        return BenchmarkGain(exposure=max(short[0, 0] / full[0, 0] - 1, 0), outcome=max(float(gains.real.max()), 0))

    def _build_index(self, sample: JudgeSample) -> tuple[JudgeSample, Array]:
        exposure = self.responses[0]
        if self.is_jackknife:
            fit = JackknifeFit.from_sample(sample, exposure)
            return fit.sample, fit.leniency
        short, full = (sample.build_projection(with_instruments=flag).residualize(exposure) for flag in (False, True))
        return sample, short - full

    def _compute_products(self, sample: JudgeSample, index: Array) -> Array:
        """Return the cross-products of the index, the exposure and the outcome, given the covariates of `sample`."""
        projection = sample.build_projection(with_instruments=False)
        residuals = np.array([projection.residualize(row) for row in (index, *self.responses[:, sample.indices])])
        return np.asarray(residuals * projection.total_weights @ residuals.T)


def _remove_index(products: Array) -> Array:
    return np.asarray(products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / products[0, 0])
