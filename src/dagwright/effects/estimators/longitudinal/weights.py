"""Inverse probability weights for each step, and their products (Robins, Hernán and Brumback 2000)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from dagwright.effects.estimators.longitudinal.steps import END_COLUMN, NEVER, Step
from dagwright.effects.nuisance.models import UNDERSMOOTHING
from dagwright.effects.nuisance.positivity import MAX_VIOLATION_FRACTION, MIN_RELATIVE_PROPENSITY
from dagwright.effects.results.regimes import StabilizedWeights
from dagwright.effects.specification.arms import Arm
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import DualArray, RowValues, get_primal
from dagwright.models.families.glm import LOGIT
from dagwright.models.fitting.fitted_model import FittedGLM
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.selection.default_design import ModelRequest
from dagwright.tables.dataset import Array, Block, Dataset

_MIN_PROBABILITY = 1e-12


def read_end_phases(spec: EstimationSpec, context: BlockContext) -> Array:
    return context[END_COLUMN] if END_COLUMN in spec.columns else np.full(context.block.size, NEVER)


def flag_uncensored(spec: EstimationSpec, phase: int, context: BlockContext) -> Array:
    """Flag the rows that are at risk after `phase`, or whose outcome is known."""
    return np.asarray((read_end_phases(spec, context) > phase) | (spec.outcome.flag_observed(context) > 0))


@dataclass(frozen=True, eq=False)
class StepCoding:
    """The classes of a step: the exposure's levels, or dropping out (0) and staying (1)."""

    spec: EstimationSpec
    step: Step
    previous_exposure: str | None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of levels of the previous exposure, and of classes."""
        previous, own = (
            self.spec.columns[name].levels if name else () for name in (self.previous_exposure, self.step.exposure)
        )
        return len(previous) or 1, len(own) or 2

    def flag_at_risk(self, context: BlockContext) -> Array:
        ends, step = read_end_phases(self.spec, context), self.step
        return np.asarray(ends > (step.phase if step.exposure else max(step.phase - 1, step.entry_phase)))

    def get_classes(self, context: BlockContext) -> Array:
        if self.step.exposure:
            return context[self.step.exposure]
        return flag_uncensored(self.spec, self.step.phase, context).astype(np.intp)

    def get_previous_levels(self, context: BlockContext) -> Array:
        return context[self.previous_exposure] if self.previous_exposure else np.zeros(context.block.size, np.intp)

    def get_arm_class(self, arm: Arm) -> int:
        return int(arm.intervention[self.step.exposure]) if self.step.exposure else 1

    def sum_transitions(self, block: Block) -> Array:
        context = BlockContext(block)
        cells = self.get_previous_levels(context) * self.shape[1] + self.get_classes(context)
        weights = context.apply_weights(self.flag_at_risk(context).astype(float))
        return np.bincount(cells, weights, self.shape[0] * self.shape[1]).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class StepModel:
    coding: StepCoding
    transitions: Array
    """The probability of each class given the previous exposure alone."""
    numerators: Array
    """Those of the stabilised weights. Dropout's ignore the exposure, so that it does not reweight earlier stages."""
    fits: tuple[FittedGLM, ...]
    """A logit for each class, or for the second of two. They omit a previous level that leaves no choice."""
    description: str

    @classmethod
    def from_rows(cls, rows: Dataset, coding: StepCoding) -> "StepModel":
        totals = rows.map_reduce(coding.sum_transitions)
        transitions = totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300)
        numerators = (
            transitions
            if coding.step.exposure
            else np.broadcast_to(totals.sum(axis=0) / max(totals.sum(), 1e-300), totals.shape)
        )
        has_choice = np.count_nonzero(totals, axis=1) > 1
        if not has_choice.any():
            return cls(coding, transitions, numerators, (), "")
        weight = partial(_flag_undetermined, coding, has_choice)
        fits, descriptions, class_count = [], [], coding.shape[1]
        for index in range(class_count == 2, class_count):
            response = partial(_flag_class, coding, index)
            request = ModelRequest(response=response, family=LOGIT, controls=coding.step.predictors, weight=weight)
            design, terms = request.build_plain_design(rows), "main effects"
            if coding.spec.options.flexible and request.controls:
                selection = request.select_terms(rows)
                design = selection.build_design(rows, UNDERSMOOTHING, shrink_main_effects=False)
                terms = selection.describe_terms(rows)
            name = coding.step.label
            fits.append(fit_glm(rows, design, LOGIT, response, name=name, weight=weight, allow_separation=True))
            descriptions.append(terms)
        description = f"logit, {terms}" if class_count == 2 else "a logit for each level, normalised"
        return cls(coding, transitions, numerators, tuple(fits), description)

    def predict_probabilities(self, context: BlockContext) -> list[DualArray]:
        def predict() -> list[DualArray]:
            fixed = self.transitions[self.coding.get_previous_levels(context)].T
            if not self.fits:
                return list(map(DualArray, fixed))
            means = [fit.predict_mean(context) for fit in self.fits]
            scale = 1 / reduce(add, means).clip_lower(_MIN_PROBABILITY) if means[1:] else 1.0
            is_fixed = np.count_nonzero(fixed, axis=0) < 2
            means = means if means[1:] else [1 - means[0], means[0]]
            return [mean * scale * ~is_fixed + each * is_fixed for mean, each in zip(means, fixed, strict=True)]

        return context.get_or_compute(self, predict)

    def compute_weights(self, context: BlockContext, is_stabilized: bool) -> DualArray:
        """A row that drops out gets 0, and one that is no longer at risk gets 1."""
        coding, classes = self.coding, self.coding.get_classes(context)
        own = reduce(add, (p * (classes == k) for k, p in enumerate(self.predict_probabilities(context))))
        numerators = self.numerators[coding.get_previous_levels(context), classes] if is_stabilized else 1.0
        at_risk = coding.flag_at_risk(context)
        numerators = numerators * at_risk * (1 if coding.step.exposure else classes)
        weights: DualArray = numerators / own.clip_lower(coding.spec.options.clip or _MIN_PROBABILITY) + ~at_risk
        return weights

    def flag_followers(self, context: BlockContext, arm: Arm) -> Array:
        coding = self.coding
        return np.asarray((coding.get_classes(context) == coding.get_arm_class(arm)) | ~coding.flag_at_risk(context))


def _flag_undetermined(coding: StepCoding, has_choice: Array, context: BlockContext) -> Array:
    return np.asarray(coding.flag_at_risk(context) & has_choice[coding.get_previous_levels(context)], float)


def _flag_class(coding: StepCoding, index: int, context: BlockContext) -> Array:
    return np.asarray(coding.get_classes(context) == index, float)


def fit_step_models(rows: Dataset, spec: EstimationSpec, steps: Sequence[Step]) -> Iterator[StepModel]:
    """A continuous exposure gets no model."""
    previous_exposure = None
    for step in steps:
        if step.exposure is None or spec.columns[step.exposure].kind != "number":
            yield StepModel.from_rows(rows, StepCoding(spec, step, previous_exposure))
            previous_exposure = step.exposure or previous_exposure


def multiply_weights(models: tuple[StepModel, ...], is_stabilized: bool, context: BlockContext) -> RowValues:
    if not models:
        return 1.0
    return context.get_or_compute(
        (models, is_stabilized),
        lambda: (
            models[-1].compute_weights(context, is_stabilized) * multiply_weights(models[:-1], is_stabilized, context)
        ),
    )


def summarise_weights(rows: Dataset, models: tuple[StepModel, ...]) -> Iterator[StabilizedWeights]:
    """Describe the cumulative weights of the rows that are still at risk after each step."""

    def summarise_block(block: Block) -> list[tuple[Array, _Maximum]]:
        context, summaries = BlockContext(block), []
        for count, model in enumerate(models, 1):
            weights = get_primal(multiply_weights(models[:count], True, context))
            remains = model.coding.flag_at_risk(context) & (weights > 0)
            sums = np.array([context.sum_weighted(remains * weights**power) for power in range(3)])
            summaries.append((sums, _Maximum(weights[remains].max(initial=0))))
        return summaries

    for model, ((total, first, second), maximum) in zip(models, rows.map_reduce(summarise_block), strict=True):
        if model.fits:
            mean = float(first / total)
            sd = float(max(second / total - mean**2, 0) ** 0.5)
            yield StabilizedWeights(stage=model.coding.step.label, mean=mean, sd=sd, maximum=float(maximum.value))


@dataclass(frozen=True)
class _Maximum:
    value: float

    def __add__(self, other: "_Maximum") -> "_Maximum":
        return _Maximum(max(self.value, other.value))


def find_positivity_violation(rows: Dataset, spec: EstimationSpec, models: Sequence[StepModel]) -> tuple[float, str]:
    """Return the largest fraction of a regime's followers that can hardly continue it at some step, and where.

    A fraction counts only beyond what sampling would leave without a follower.
    """
    arms = spec.estimand.arms

    def sum_block(block: Block) -> Array:
        context, sums = BlockContext(block), np.zeros((len(arms), len(models), 2))
        counts = np.ones(block.size) if block.counts is None else block.counts
        for arm, arm_sums in zip(arms, sums, strict=True):
            follows = np.ones(block.size, bool)
            for model, step_sums in zip(models, arm_sums, strict=True):
                index, at_risk = model.coding.get_arm_class(arm), follows & model.coding.flag_at_risk(context)
                prevalences = model.transitions[model.coding.get_previous_levels(context), index]
                scores = model.predict_probabilities(context)[index].value
                step_sums[:] = np.array([at_risk & (scores <= MIN_RELATIVE_PROPENSITY * prevalences), at_risk]) @ counts
                follows &= model.flag_followers(context, arm)
        return sums

    violating, totals = np.moveaxis(rows.map_reduce(sum_block), -1, 0)
    fractions = np.where(violating > 1 / MAX_VIOLATION_FRACTION, violating, 0) / np.maximum(totals, 1)
    if not fractions.any():
        return 0.0, ""
    arm_index, model_index = np.unravel_index(fractions.argmax(), fractions.shape)
    step = models[model_index].coding.step
    action = f"have that value of {step.exposure}" if step.exposure else f"avoid {step.label}"
    return float(fractions.max()), f"followers of {arms[arm_index].exposure} who are very unlikely to {action}"
