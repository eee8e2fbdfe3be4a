"""The crude association, on the same rows and scale as the adjusted estimate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dagwright.effects.estimators.contrasts import contrast_arm_means
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.results.effect import Contrast
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.main_effects import build_main_effects_design
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.inference.stacked_equations import WeightedAverage, linearise_averages
from dagwright.tables.dataset import Array, Dataset

_NON_BACKDOOR_METHODS = ("iv", "front-door", "g-formula", "formula")


def add_unadjusted_estimates(rows: Dataset, spec: EstimationSpec, output: EstimatorOutput) -> EstimatorOutput:
    """Add the unadjusted estimate to each mean and contrast, with a note on any sign reversal."""
    try:
        means = _compute_crude_means(rows, spec)
        pairs = zip(output.means, means, strict=False)
        output = replace(output, means=tuple(replace(mean, unadjusted=float(value)) for mean, value in pairs))
        effects = contrast_arm_means(spec, means)
    except DataError:
        return output
    null, values = (0, effects) if spec.estimand.scale == "difference" else (1, np.exp(effects))
    contrasts = [replace(c, unadjusted=float(value)) for c, value in zip(output.contrasts, values, strict=True)]
    notes = output.notes
    if reversed_contrasts := [
        c for c in contrasts if (c.estimate - null) * ((c.unadjusted or 0) - null) < -1e-12 * c.se**2
    ]:
        is_adjusted = spec.controls and not spec.estimand.held_mediators and output.nuisance
        qualifier = " (Simpson's paradox)" if is_adjusted else ""
        if not any(_is_beyond_noise(contrast, null) for contrast in reversed_contrasts):
            qualifier = ", but the reversal is within sampling error"
        notes = (f"The unadjusted association is in the opposite direction{qualifier}.", *notes)
    return replace(output, contrasts=tuple(contrasts), notes=notes)


def _is_beyond_noise(contrast: Contrast, null: float) -> bool:
    """Whether both figures differ from `null`. The crude one is judged by the adjusted margin of error."""
    low, high = contrast.interval
    return not low <= null <= high and abs((contrast.unadjusted or 0) - null) > (high - low) / 2


def _compute_crude_means(rows: Dataset, spec: EstimationSpec) -> Array:
    """Return the outcome's mean at each arm's exposure, from a main-effects GLM if it is continuous."""
    estimand, outcome = spec.estimand, spec.outcome
    exposures = estimand.exposures
    if all(spec.columns[name].kind != "number" for name in exposures):

        def generate_observed_means(context: BlockContext) -> Iterator[WeightedAverage]:
            for arm in estimand.arms:
                in_arm = estimand.get_arm_indicators(context, arm, exposures) * outcome.flag_observed(context)
                yield WeightedAverage(outcome.get_values(context) * in_arm, in_arm)

        means = linearise_averages(rows, generate_observed_means, []).values
        if not np.isfinite(means).all():
            raise DataError("No row has this exposure.")
        return means
    design = build_main_effects_design(rows, exposures)
    fit = fit_glm(rows, design, outcome.family, outcome.get_values, name=outcome.name, weight=outcome.flag_observed)
    predict_slope = fit.predict_slope if estimand.scale == "difference" else fit.predict_linear_slope

    def generate_fitted_means(context: BlockContext) -> Iterator[WeightedAverage]:
        for intervention in estimand.interventions:
            if estimand.contrast_pairs:
                yield WeightedAverage(fit.predict_mean(context, intervention))
            else:
                yield WeightedAverage(predict_slope(context, exposures[0]))

    return linearise_averages(rows, generate_fitted_means, [fit]).values
