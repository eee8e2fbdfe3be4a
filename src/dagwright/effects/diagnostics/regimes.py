"""Count the observations that followed each regime, stage by stage."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dagwright.effects.results.effect import Overlap
from dagwright.effects.results.regimes import Regime, Regimes
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.fitting.fitted_model import RowFunction
from dagwright.tables.dataset import Array, Block, Dataset

StageFlags = Callable[[BlockContext, str], Array]


def count_followers(
    rows: Dataset,
    spec: EstimationSpec,
    stages: Sequence[str],
    weight: RowFunction | None = None,
    flag_ended: StageFlags | None = None,
    flag_at_risk: StageFlags | None = None,
) -> Regimes:
    """`weight` is the inverse probability of each row's own history.

    A row whose outcome has ended its follow-up before a stage cannot depart from a regime there, and one that is
    neither ended nor at risk is censored.
    """
    arms = spec.estimand.arms

    def sum_block(block: Block) -> Array:
        context = BlockContext(block)
        counts = np.ones(block.size) if block.counts is None else block.counts
        follows, sums = np.ones((len(arms), block.size), bool), []
        for name in stages:
            matches = np.array([context[name] == arm.intervention[name] for arm in arms])
            if flag_ended and flag_at_risk:
                matches = (matches & flag_at_risk(context, name)) | flag_ended(context, name)
            follows &= matches
            sums.append(follows @ counts)
        observed = follows * spec.outcome.flag_observed(context)
        weights = context.apply_weights(observed * (get_primal(weight(context)) if weight else 1.0))
        return np.array([*sums, observed @ counts, weights.sum(axis=1), weights**2 @ (1 / counts)]).T

    regimes = (
        Regime(
            exposure=arm.exposure,
            holding=arm.holding,
            followers=round(count),
            by_stage=tuple(map(round, by_stage)),
            effective_n=total**2 / max(squares, 1e-300) if weight else None,
        )
        for arm, (*by_stage, count, total, squares) in zip(arms, rows.map_reduce(sum_block).tolist(), strict=True)
    )
    return Regimes(stages=tuple(stages), regimes=tuple(regimes))


def build_regime_overlap(spec: EstimationSpec, summary: Regimes, first_stage: Overlap | None) -> Overlap:
    """Return the overlap of whole regimes. The histograms remain those of `first_stage`."""
    labels = (
        ", ".join(f"{name} = {spec.columns[name].levels[int(arm.intervention[name])]}" for name in summary.stages)
        for arm in spec.estimand.arms
    )
    overlap = Overlap(
        share_without_counterpart=0.0,
        lacking=None,
        arms=tuple(labels),
        cases=tuple(regime.followers for regime in summary.regimes),
        effective_n=tuple(regime.effective_n or 0.0 for regime in summary.regimes),
        histograms=(),
    )
    if first_stage is None:
        return overlap
    sizes = {name: getattr(overlap, name) for name in ("arms", "cases", "effective_n")}
    return replace(first_stage, **sizes, histogram_arms=first_stage.arms)
