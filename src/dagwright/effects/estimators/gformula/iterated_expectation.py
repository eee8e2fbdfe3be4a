"""One step of an iterated conditional expectation: regress predictions on the earlier history.

This regression can be misspecified even if every structural equation has the default form, since their composition does
not. It is therefore weighted by the inverse propensity score, which makes the omitted terms independent of the
exposures (Robins et al. 2007). A continuous exposure needs no weights, since the regression partials out the
covariates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from operator import add, mul

import numpy as np

from dagwright.effects.estimators.gformula.regressions import find_well_populated_strata
from dagwright.effects.nuisance.models import UNDERSMOOTHING, build_outcome_request
from dagwright.effects.nuisance.positivity import MIN_RELATIVE_PROPENSITY
from dagwright.effects.nuisance.treatment_coding import BalancingWeights
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.design import Design
from dagwright.models.design.dual_array import DualArray, get_primal
from dagwright.models.families.glm import LINEAR, LOGIT, PROBIT, Family
from dagwright.models.fitting.fitted_model import FittedGLM, FittedModel, RowFunction
from dagwright.models.fitting.glm import fit_glm
from dagwright.tables.dataset import Array, Block, Dataset


@dataclass(frozen=True)
class IteratedExpectationStep:
    """All arms share one design, so that misspecification errors cancel in their contrast."""

    design: Design
    family: Family
    description: str
    weightings: tuple[BalancingWeights, ...] = ()
    transitions: tuple[Array, ...] = ()
    """The numerators of the stabilised weights: each exposure's probabilities given the one before."""

    @classmethod
    def from_predictions(
        cls,
        rows: Dataset,
        spec: EstimationSpec,
        predictions: Sequence[RowFunction],
        family: Family,
        weightings: Sequence[BalancingWeights],
    ) -> "IteratedExpectationStep":
        """`family` is that of the predictions, which keeps the fitted values of a plain model in their range."""
        names = spec.estimand.intervened_columns
        if find_well_populated_strata(rows, spec):
            return cls(Design.from_terms(rows, [], [(*spec.controls, *names)]), LINEAR, "their mean in each stratum")
        request = build_outcome_request(spec, response=partial(_average_predictions, predictions), family=LINEAR)
        if not spec.options.flexible:
            family = LOGIT if family.name == PROBIT.name else family  # The probit family takes only a binary response.
            return cls(request.build_plain_design(rows), family, f"{family.name}, main effects")
        # Predictions are far less noisy than a binary or count likelihood assumes, so their model is linear.
        selection = request.select_terms(rows)
        design, description = selection.build_design(rows, UNDERSMOOTHING), f"linear, {selection.describe_terms(rows)}"
        columns = {weighting: weighting.coding.spec.estimand.intervened_columns for weighting in weightings}
        weightings = [weighting for weighting in weightings if {*columns[weighting]} <= {*names}]
        if not weightings or spec.options.method == "regression":
            return cls(design, LINEAR, description)
        weighted_names = format_list(name for weighting in weightings for name in columns[weighting])
        description += f"; weighted by the inverse probability of {weighted_names}"
        totals = rows.map_reduce(partial(_sum_transitions, weightings))
        transitions = tuple(each / each.sum(axis=1, keepdims=True) for each in totals)
        return cls(design, LINEAR, description, tuple(weightings), transitions)

    @property
    def upstream_fits(self) -> tuple[FittedModel, ...]:
        """The fits on which the weights depend."""
        return tuple(fit for weighting in self.weightings for fit in weighting.model.fits)

    def regress_predictions(self, rows: Dataset, predictions: RowFunction) -> FittedGLM:
        weight = partial(_compute_stabilized_weights, self.weightings, self.transitions) if self.weightings else None
        return fit_glm(
            rows, self.design, self.family, predictions, name="a prediction", weight=weight, allow_separation=True
        )


def _list_class_pairs(weightings: Sequence[BalancingWeights], context: BlockContext) -> list[tuple[Array, Array]]:
    """Return each row's previous class, which is 0 for the first exposure, and its own."""
    classes = [weighting.coding.get_class_indices(context) for weighting in weightings]
    return list(pairwise([np.zeros_like(classes[0]), *classes]))


def _sum_transitions(weightings: Sequence[BalancingWeights], block: Block) -> list[Array]:
    shapes = pairwise([1, *(len(weighting.coding.class_counts) for weighting in weightings)])
    return [
        np.bincount(np.ravel_multi_index(pair, shape), block.total_weight, math.prod(shape)).reshape(shape)
        for pair, shape in zip(_list_class_pairs(weightings, BlockContext(block)), shapes, strict=True)
    ]


def _compute_stabilized_weights(
    weightings: tuple[BalancingWeights, ...], transitions: Sequence[Array], context: BlockContext
) -> DualArray:
    """The weights only protect against misspecification, so clipping them does not change the estimand."""

    def compute_relative_propensity(weighting: BalancingWeights, table: Array, pair: tuple[Array, Array]) -> DualArray:
        scores = enumerate(weighting.get_propensity_scores(context))
        own_score: DualArray = reduce(add, (score * (pair[1] == k) for k, score in scores))
        return own_score / table[pair]

    def compute_weights() -> DualArray:
        scores = map(compute_relative_propensity, weightings, transitions, _list_class_pairs(weightings, context))
        return 1 / reduce(mul, scores).clip_lower(MIN_RELATIVE_PROPENSITY)

    return context.get_or_compute(weightings, compute_weights)


def _average_predictions(predictions: Sequence[RowFunction], context: BlockContext) -> Array:
    return np.asarray(np.mean([get_primal(predict(context)) for predict in predictions], axis=0))
