"""The rows of a design, divided at the cutoff, and the estimates from them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dagwright.effects.estimators.instrumental.anderson_rubin import AndersonRubinTest
from dagwright.effects.estimators.instrumental.inference import STRONG_F_PER_INSTRUMENT
from dagwright.effects.estimators.rd.bandwidth import Bandwidths, compute_pilot_bandwidth
from dagwright.effects.estimators.rd.jumps import Jumps
from dagwright.effects.estimators.rd.side import Side
from dagwright.effects.estimators.row_covariance import compute_row_covariance
from dagwright.effects.results.discontinuity import CutoffEstimate
from dagwright.errors import DataError
from dagwright.models.inference.influence import InfluenceTerm
from dagwright.models.inference.sampling_design import JointEstimate, SamplingDesign
from dagwright.models.inference.wald import Estimate, build_wald_estimate
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, InMemoryDataset


@dataclass(frozen=True, eq=False)
class CutoffSample:
    rows: InMemoryDataset
    sampling: SamplingDesign
    running: str
    cutoff: float
    responses: Array
    """The exposure and the outcome, or one placebo outcome. Rows where the last is NaN are left out."""
    tie_side: int | None
    """Where rows at the cutoff belong: 0 below, 1 above, or None if they are left out."""
    radius: float = 0.0
    window: float = math.inf
    """Rows nearer to the cutoff than `radius`, or as far as `window`, are left out."""

    @cached_property
    def offsets(self) -> Array:
        """The running variable minus the cutoff. A cutoff of 0.6 equals a single-precision 0.6."""
        values = self.rows.block.values[self.running]
        offsets: Array = values - self.cutoff
        if not self.cutoff.is_integer():
            offsets[(abs(offsets) <= 1e-14 * abs(self.cutoff)) | (values == float(np.float32(self.cutoff)))] = 0
        return offsets

    @cached_property
    def sides(self) -> tuple[Side, Side]:
        def build_side(side_index: int, distances: Array) -> Side:
            is_member = distances >= self.radius if self.radius or self.tie_side == side_index else distances > 0
            indices = np.flatnonzero(is_member & (distances < self.window) & is_observed)
            return Side.from_rows(self.rows.block, indices[np.argsort(distances[indices])], distances, self.responses)

        is_observed = ~np.isnan(self.responses[-1])
        return build_side(0, -self.offsets), build_side(1, self.offsets)

    def assign_ties(self) -> "CutoffSample":
        """Put the rows at the cutoff on the side whose exposure they resemble.

        In a design that is otherwise sharp, ties with both exposures were decided by some other rule, and are left out.
        """
        tied = np.flatnonzero(self.offsets == 0)
        untied = replace(self, tie_side=None)
        if not len(tied) or min(side.value_count for side in untied.sides) < 2:
            return self
        ties = Side.from_rows(self.rows.block, tied, self.offsets, self.responses)
        if np.ptp(ties.responses[0]) and not any(np.ptp(side.responses[0]) for side in untied.sides):
            return untied
        pilot, mean = compute_pilot_bandwidth(untied.sides), np.average(ties.responses[0], weights=ties.total_weights)
        below, above = (abs(side.fit_polynomial(1, pilot).coefficients[0, 0] - mean) for side in untied.sides)
        return replace(self, tie_side=int(above <= below))

    def estimate_effect(self, bandwidths: Bandwidths) -> CutoffEstimate:
        """Divide the outcome's jump by the exposure's. The bias correction is that of the linearised ratio."""
        jumps = Jumps.from_sides(self.sides, bandwidths)
        exposures = [side.responses[0, : side.count_rows_within(max(bandwidths))] for side in self.sides]
        is_sharp = not any(map(np.ptp, exposures))
        (exposure_jump, outcome_jump), corrected = jumps.values
        if abs(exposure_jump) <= 1e-9 * np.ptp(self.responses[0]):
            raise DataError(
                f"The exposure does not change where {self.running} is {self.cutoff:.10g}. "
                f"Check {format_option('cutoff')} and {format_option('running')}."
            )
        effect = outcome_jump / exposure_jump
        combinations = np.array([[-effect / exposure_jump, 1 / exposure_jump], [1, 0]])[: 2 - is_sharp]
        joint = self._compute_covariance(jumps, combinations)
        estimate = _build_robust_estimate(joint, 0, effect)
        first_stage, f, interval_method = None, None, "wald"
        if not is_sharp:
            first_stage = _build_robust_estimate(joint, 1)
            f = (first_stage.estimate / first_stage.se) ** 2 if first_stage.se else math.inf
            if f < STRONG_F_PER_INSTRUMENT or first_stage.interval[0] <= 0 <= first_stage.interval[1]:
                scales = np.array([1 / exposure_jump, 1])
                covariance = joint.covariance[np.ix_([3, 1], [3, 1])] * np.outer(scales, scales)
                test = AndersonRubinTest(
                    effect, corrected[:1] / exposure_jump, joint.values[1:2], covariance, joint.df[1]
                )
                limits = [limit for interval in test.compute_confidence_set() for limit in interval]
                estimate = replace(estimate, interval=(min(limits), max(limits)), p=test.compute_p_value(0))
                interval_method = "anderson-rubin"
        below, above = (int(side.counts[: side.count_rows_within(bandwidths.main)].sum()) for side in self.sides)
        return CutoffEstimate(
            **vars(estimate),
            bandwidth=bandwidths.main,
            bias_bandwidth=bandwidths.bias,
            bias_corrected=float(effect + joint.values[1]),
            robust_se=joint.get_estimate(1).se,
            effective_cases=(below, above),
            first_stage=first_stage,
            f=f,
            interval_method=interval_method,
        )

    def estimate_jump(self, bandwidths: Bandwidths) -> Estimate:
        """Return the jump in the only response."""
        jumps = Jumps.from_sides(self.sides, bandwidths)
        return _build_robust_estimate(self._compute_covariance(jumps, np.ones((1, 1))), 0)

    def _compute_covariance(self, jumps: Jumps, combinations: Array) -> JointEstimate:
        """Each of `combinations` of the responses gives two quantities: local linear, then bias-corrected."""
        influences = np.concatenate([row @ jumps.residuals * jumps.loadings for row in combinations])
        term = InfluenceTerm(influences, np.tile(jumps.loadings, (len(combinations), 1)))
        values = (combinations @ jumps.values.T).ravel()
        return compute_row_covariance(self.rows, self.sampling, jumps.row_indices, values, term)


def _build_robust_estimate(joint: JointEstimate, combination_index: int, offset: float = 0.0) -> Estimate:
    conventional, index = joint.get_estimate(2 * combination_index), 2 * combination_index + 1
    robust = build_wald_estimate(offset + joint.values[index], joint.get_estimate(index).se, joint.df[index])
    return replace(robust, estimate=float(offset + conventional.estimate), se=conventional.se)
