"""Sensitivity to informative censoring: a higher hazard after censoring (Jackson et al. 2014)."""

from typing import TYPE_CHECKING

import numpy as np

from dagwright.checks.sensitivity.result import CensoringSensitivity
from dagwright.effects.estimators.contrasts import contrast_arm_means
from dagwright.effects.estimators.survival.timeline import CENSORED
from dagwright.effects.estimators.survival.transformation import EventModel, TransformedOutcome
from dagwright.models.design.block_context import BlockContext
from dagwright.tables.dataset import Array, Block

if TYPE_CHECKING:
    from dagwright.effects.results.effect import Effect

_HAZARD_RATIOS = 2 ** (np.arange(41) / 4)
_BLOCK_ROW_COUNT = 2_048


def analyse_censoring(effect: "Effect") -> CensoringSensitivity | None:
    """Raise the hazard of the censored in the arm with the lower risk. None without weights, or without censoring."""
    nuisance = effect._analysis.nuisance
    if not (nuisance and (weighting := nuisance.weighting)):
        return None
    spec, outcome = nuisance.spec, nuisance.spec.outcome.response
    assert isinstance(outcome, TransformedOutcome)
    events, risks = outcome.transformation.events, np.array([mean.estimate for mean in effect.means])
    arm_index = min(spec.estimand.contrast_pairs[0], key=risks.__getitem__)

    def sum_added_risks(block: Block) -> tuple[Array, float]:
        context = BlockContext(block)
        weights, spells = (
            context.apply_weights(weighting.get_arm_weights(context)[arm_index].value),
            events.grid.locate_rows(block),
        )
        indices = np.flatnonzero((spells.causes == CENSORED) & (spells.stops < events.grid.step_count) & (weights > 0))
        later_risks = _predict_later_risks(events, block.take(indices), spells.stops[indices].round().astype(np.intp))
        return weights[indices] @ (later_risks - later_risks[:, :1]), weights.sum()

    rows = effect._analysis.rows
    added_risks, total_weight = rows.map_reduce(
        sum_added_risks, _BLOCK_ROW_COUNT if events.has_covariates else rows.size
    )
    if not added_risks.any() or not risks.min() > 0:
        return None
    shifted = np.minimum(risks + np.outer(added_risks / total_weight, np.arange(len(risks)) == arm_index), 1 - 1e-9)
    contrasts = np.array([contrast_arm_means(spec, means)[0] for means in shifted])
    limits = np.array(effect.interval) if effect.scale == "difference" else np.log(effect.interval)
    sign = np.sign(contrasts[0])
    shifts = sign * (contrasts[0] - contrasts)

    def find_hazard_ratio(distance: float) -> float:
        return float(np.exp(np.interp(distance, shifts, np.log(_HAZARD_RATIOS), left=0, right=np.inf)))

    doubled = float(contrasts[_HAZARD_RATIOS == 2][0])
    return CensoringSensitivity(
        exposure=spec.estimand.arms[arm_index].exposure,
        hazard_ratio=find_hazard_ratio(abs(contrasts[0])),
        hazard_ratio_limit=find_hazard_ratio((sign * limits).min()),
        estimate_if_doubled=doubled if effect.scale == "difference" else float(np.exp(doubled)),
    )


def _predict_later_risks(events: EventModel, block: Block, steps: Array) -> Array:
    """Return each row's risk from its step to the horizon, with a column for each of `_HAZARD_RATIOS`."""
    if not block.size:
        return np.zeros((0, len(_HAZARD_RATIOS)))
    prediction = events.predict_steps(block if events.has_covariates else None, {})
    columns = np.arange(block.size) if events.has_covariates else events.event.get_strata(block, {})
    risks = np.zeros((len(prediction.risks) + 1, prediction.risks.shape[1], len(_HAZARD_RATIOS)))
    for step in reversed(range(len(prediction.risks))):
        hazards, total_hazards = prediction.event_hazards[step, :, None], prediction.total_hazards[step, :, None]
        scaled = hazards * _HAZARD_RATIOS
        risks[step] = (scaled + (1 - total_hazards) * risks[step + 1]) / (1 - hazards + scaled)
    return risks[steps, columns]
