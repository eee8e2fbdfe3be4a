"""UJIVE (Kolesár 2013). The instrument is the leniency G x: the first stage's prediction that leaves out the row's own
unit, minus the covariates' prediction that does the same. The estimate is (G x)'y / (G x)'x.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dagwright.effects.estimators.instrumental.judge_sample import JudgeSample
from dagwright.effects.estimators.instrumental.projection import HatBlocks
from dagwright.effects.estimators.row_covariance import compute_row_covariance
from dagwright.errors import DataError, format_list
from dagwright.models.inference.influence import InfluenceTerm
from dagwright.models.inference.sampling_design import JointEstimate
from dagwright.tables.dataset import Array

_LEVERAGE_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Decomposition:
    """A response's residuals. Each array is linear in the response."""

    centred: Array
    adjusted: Array
    """The residuals from the covariates."""
    errors: Array
    """The residuals from the covariates and the instruments."""
    left_out_errors: Array
    own_contribution: Array
    """What the errors of the row's own unit add to the instruments' fitted value."""
    prediction: Array
    """G times the response."""


@dataclass(frozen=True, eq=False)
class JackknifeFit:
    sample: JudgeSample
    full: HatBlocks
    short: HatBlocks
    """`full` has the instruments and `short` does not. The blocks of both are the units that are left out."""
    exposure_values: Array
    nesting_cluster: str | None
    left_out_cluster: str | None

    @classmethod
    def from_sample(cls, sample: JudgeSample, exposure_values: Array) -> "JackknifeFit":
        """Drop the rows that have no prediction once their unit is left out. `exposure_values` covers every row."""
        nesting_cluster, left_out_cluster = sample.split_clusterings()
        while True:
            sample = sample.drop_singletons()
            full, short = (sample.build_projection(with_instruments=flag) for flag in (True, False))
            if full.rank == short.rank:
                raise DataError(
                    f"The instrument carries no information in the rows in use: {format_list(sample.instruments)} "
                    "does not vary, given the covariates."
                )
            if nesting_cluster and full.rank == short.rank + 1:
                raise DataError(
                    f"The instrument compares only two groups, each within one cluster of {nesting_cluster}, so no "
                    "clustered standard error is valid. Cluster by a smaller unit."
                )
            is_unpredictable, units = full.leverage > 1 - _LEVERAGE_TOLERANCE, sample.get_units(left_out_cluster)
            if units is not None:
                is_informative = full.leverage > short.leverage * (1 + _LEVERAGE_TOLERANCE)
                is_unpredictable |= sample.flag_single_unit_judges(units, is_informative)
            if not is_unpredictable.any():
                blocks = full.restrict_to_units(units), short.restrict_to_units(units)
                return cls(sample, *blocks, exposure_values[sample.indices], nesting_cluster, left_out_cluster)
            sample = sample.drop_rows(is_unpredictable)

    @property
    def instrument_count(self) -> int:
        return self.full.projection.rank - self.short.projection.rank

    @property
    def total_weights(self) -> Array:
        return self.full.projection.total_weights

    @cached_property
    def exposure(self) -> Decomposition:
        return self.decompose(self.exposure_values)

    @property
    def leniency(self) -> Array:
        return self.exposure.prediction

    def decompose(self, values: Array) -> Decomposition:
        # The leniencies sum to 0 only in expectation, so an uncentred outcome would add noise.
        centred = values - np.average(values, weights=self.total_weights)
        adjusted, errors = self.short.projection.residualize(centred), self.full.projection.residualize(centred)
        noise_floor = 1e-22 * float(centred**2 @ self.total_weights)
        left_out_errors = self.full.leave_out(errors, noise_floor)
        prediction = self.short.leave_out(adjusted, noise_floor) - left_out_errors
        own_contribution = self.full.multiply(errors) - self.short.multiply(errors)
        return Decomposition(centred, adjusted, errors, left_out_errors, own_contribution, prediction)

    def compute_moment(self, values: Array) -> float:
        centred = values - np.average(values, weights=self.total_weights)
        return float(self.leniency * centred @ self.total_weights)

    def compute_noise(self, first: Decomposition, second: Decomposition) -> float:
        """Estimate the part of the cross-product of two responses' fitted values that their errors contribute."""
        return float(first.left_out_errors * second.own_contribution @ self.total_weights)

    def compute_f_statistic(self, response: Decomposition) -> float:
        """Return the instruments' explained sum of squares over its expectation if they had no effect."""
        explained = float((response.adjusted - response.errors) ** 2 @ self.total_weights)
        noise = self.compute_noise(response, response)
        return explained / noise if noise > 1e-20 * explained else np.inf

    def compute_influences(self, response: Decomposition) -> Array:
        """Return each observation's influence on the moment of `response`.

        An observation acts through its own response, and through the leniency of others. If a cluster contains both,
        the sum over that cluster needs only the first part.
        """
        slope = self.leniency * response.adjusted @ self.total_weights / (self.leniency**2 @ self.total_weights)
        influences: Array = self.response_loadings * (response.adjusted - slope * self.leniency)
        return influences if self.nesting_cluster else influences + response.prediction * self._exposure_errors

    def compute_covariance(self, influences: Array, loadings: Array) -> JointEstimate:
        sample, term = self.sample, InfluenceTerm(influences, np.broadcast_to(loadings, influences.shape))
        joint = compute_row_covariance(sample.rows, sample.sampling, sample.indices, np.zeros(len(influences)), term)
        return replace(joint, df=joint.df.clip(max=self.instrument_count - 1)) if self.nesting_cluster else joint

    def compute_double_counted_covariance(self, responses: list[Decomposition], covariance: Array) -> Array:
        """Return the part of `covariance` from products of two units' errors, which the influences count twice.

        It is exact if the errors' covariance is the same for every judge, and is at most half of `covariance`.
        """
        if self.nesting_cluster:
            return np.zeros_like(covariance)
        noise = self._compute_noise_matrix(responses)
        excess = (noise[1:, 1:] * noise[0, 0] + np.outer(noise[0, 1:], noise[0, 1:])) / self.instrument_count
        return _limit_to_half(excess, covariance)

    def impose_null(self, responses: list[Decomposition], covariance: Array) -> Array:
        """Return `covariance` without its terms that are proportional to the moments, which are 0 under the null.

        They shrink the variance when the moment errs in one direction, so the test would reject too often.
        """
        if self.nesting_cluster:
            return covariance
        moments = [self.compute_moment(response.centred) for response in responses]
        excess = np.outer(moments, self._compute_noise_matrix(responses)[0, 1:]) / self.instrument_count
        return np.asarray(covariance - _limit_to_half(excess + excess.T, covariance))

    def _compute_noise_matrix(self, responses: list[Decomposition]) -> Array:
        """The first row and column are the exposure's."""
        terms = [self.exposure, *responses]
        noise = np.array([[self.compute_noise(first, second) for second in terms] for first in terms])
        return np.asarray((noise + noise.T) / 2)

    @cached_property
    def response_loadings(self) -> Array:
        """The leniency, inflated for the leverage that shrinks the residuals which it multiplies."""
        blocks = self.short
        if self.nesting_cluster:
            blocks = blocks.projection.restrict_to_units(self.sample.get_units(self.nesting_cluster), exact=False)
        return np.asarray(self.leniency * blocks.compute_inflation(self.leniency, includes_loadings=True))

    @cached_property
    def _exposure_errors(self) -> Array:
        return np.asarray(self.exposure.errors * self.full.compute_inflation(self.leniency, includes_loadings=False))


def _limit_to_half(excess: Array, covariance: Array) -> Array:
    """Scale `excess` down until it is at most half of `covariance` in every direction."""
    scales = np.sqrt(covariance.diagonal()).clip(1e-150)
    scales = np.outer(scales, scales)
    max_share = np.linalg.eigvals(np.linalg.lstsq(covariance / scales, excess / scales)[0]).real.max()
    return np.asarray(excess / max(2 * max_share, 1))
