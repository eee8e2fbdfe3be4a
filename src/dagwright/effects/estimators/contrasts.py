"""From the mean outcome under each arm to contrasts, subgroups and their tests."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.estimators.score_intervals import Risk, apply_difference_interval, count_arm_observations
from dagwright.effects.results.effect import Contrast, HeterogeneityTest, Mean
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError, NoOverlapError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.fitting.fitted_model import FittedGLM, FittedModel
from dagwright.models.inference.sampling_design import JointEstimate
from dagwright.models.inference.stacked_equations import AveragesFunction, WeightedAverage, solve_stacked_equations
from dagwright.models.inference.wald import apply_logit_interval, compute_wald_p_value
from dagwright.spelling import format_option
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array, Block, Dataset

_LINK_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "difference": lambda means: means,
    "ratio": np.log,
    "odds-ratio": lambda means: np.log(means / (1 - means)),
}


@dataclass(frozen=True, kw_only=True)
class EstimatingEquations:
    """`averages` yields one weighted average per arm of the spec: its mean outcome, or its slope."""

    method: str
    averages: AveragesFunction
    unbiased_averages: AveragesFunction | None = None
    """The same averages with a bias correction. The squared difference is added to the variance."""
    fits: Sequence[FittedModel] = ()
    leverage_correction: Callable[[BlockContext], Array | float] | None = None
    models: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    is_link_scale: bool = False
    """Whether the averages are already on the scale of the contrasts, as log odds are."""


def contrast_arm_means(spec: EstimationSpec, means: Array, is_link_scale: bool = False) -> Array:
    """Return the contrasts of the arm `means` that `spec` defines; ratios on the log scale."""
    if not spec.estimand.contrast_pairs:
        return means
    scale = "difference" if is_link_scale else spec.estimand.scale
    upper_bound = 1 - 1e-12 if scale == "odds-ratio" else np.inf
    if scale != "difference" and not ((means.real > 1e-12 * abs(means).max()) & (means.real < upper_bound)).all():
        valid_range = "between 0 and 1" if scale == "odds-ratio" else "above 0"
        formatted_means = format_list(f"{mean:.4g}" for mean in means.real)
        raise DataError(
            f"The {scale} scale needs every adjusted mean of {spec.outcome.name} to be {valid_range}, and "
            f"they are {formatted_means}. Use {format_option('scale', 'difference')} instead."
        )
    values = _LINK_FUNCTIONS[scale](means)
    return np.array([values[level] - values[reference] for reference, level in spec.estimand.contrast_pairs])


def compute_contrasts(
    rows: Dataset, spec: EstimationSpec, equations: EstimatingEquations, upstream_fits: Sequence[FittedModel] = ()
) -> EstimatorOutput:
    """Solve `equations` for the target population and within each group of `by`.

    `upstream_fits` are models on which its fits or weights depend, such as the censoring model.
    """
    contrast_index = ContrastIndex(spec, equations.is_link_scale)

    def generate_averages(
        context: BlockContext, averages: AveragesFunction = equations.averages
    ) -> Iterator[WeightedAverage]:
        overall = list(averages(context))
        yield from overall
        for group_index in range(len(contrast_index.group_levels)):
            in_group = (context[spec.estimand.group or ""] == group_index).astype(float)
            yield from (WeightedAverage(total * in_group, weight * in_group) for total, weight in overall)

    fits = (*upstream_fits, *equations.fits)
    joint = solve_stacked_equations(
        rows, spec.sampling, generate_averages, fits, contrast_index.derive_quantities, equations.leverage_correction
    )
    if equations.unbiased_averages:
        averages = partial(generate_averages, averages=equations.unbiased_averages)
        sums = rows.map_reduce(partial(_sum_averages, averages))
        with suppress(DataError):  # A corrected risk can be negative, and then has no ratio.
            bias = joint.values - contrast_index.derive_quantities(sums[:, 0] / sums[:, 1])
            joint = replace(joint, covariance=joint.covariance + np.outer(bias, bias))
    notes = (*equations.notes, *check_estimability(spec, joint))
    return contrast_index.build_output(rows, joint, equations.method, models=equations.models, notes=notes)


def _sum_averages(averages: AveragesFunction, block: Block) -> Array:
    context = BlockContext(block)
    return np.array([[context.sum_weighted(get_primal(each)) for each in average] for average in averages(context)])


class ContrastIndex:
    """The order of the quantities: means, contrasts, contrasts by group, their differences, and subgroup means."""

    def __init__(self, spec: EstimationSpec, is_link_scale: bool = False) -> None:
        self.spec, self.is_link_scale = spec, is_link_scale
        self.group_levels = spec.columns[spec.estimand.group].levels if spec.estimand.group else ()
        self.contrast_count = len(spec.estimand.contrast_pairs or spec.estimand.arms)
        level_count = len({spec.estimand.arms[level].exposure for _, level in spec.estimand.contrast_pairs}) or 1
        self.difference_pairs: dict[str, list[tuple[int, int]]] = {}
        if self.contrast_count > level_count:
            self.difference_pairs[format_list(spec.estimand.held_mediators)] = [
                (k % level_count, k) for k in range(level_count, self.contrast_count)
            ]
        if spec.estimand.group:
            later_indices = range(2 * self.contrast_count, (len(self.group_levels) + 1) * self.contrast_count)
            self.difference_pairs[spec.estimand.group] = [
                (self.contrast_count + k % self.contrast_count, k) for k in later_indices
            ]

    def derive_quantities(self, means: Array) -> Array:
        """Compute the reported quantities from `means`: the overall arm means, then those of each group."""
        if not np.isfinite(means).all():
            raise NoOverlapError(
                f"Some level of {format_list(self.spec.estimand.intervened_columns)} has no observations in the target "
                "population, or for one of its groups."
            )
        subgroup_means = means.reshape(-1, len(self.spec.estimand.arms))
        effects = np.concatenate(
            [contrast_arm_means(self.spec, arm_means, self.is_link_scale) for arm_means in subgroup_means]
        )
        differences = [effects[b] - effects[a] for pairs in self.difference_pairs.values() for a, b in pairs]
        return np.concatenate([subgroup_means[0], effects, differences, means])

    def build_output(
        self, rows: Dataset | None, joint: JointEstimate, method: str, notes: tuple[str, ...] = (), **output_fields: Any
    ) -> EstimatorOutput:
        """Label the quantities of `derive_quantities`. `rows` is None if the estimator has no arm means."""
        spec, start = self.spec, len(self.spec.estimand.arms)
        effects = [
            self._build_contrast(joint, start + k, k) for k in range((len(self.group_levels) + 1) * self.contrast_count)
        ]
        start, variation = start + len(effects), []
        for across, pairs in self.difference_pairs.items():
            indices = list(range(start, start := start + len(pairs)))
            tested = [index for index in indices if not joint.is_unreplicated[index]]
            covariance, df = joint.covariance[np.ix_(tested, tested)], joint.df[tested].min(initial=np.inf)
            p = compute_wald_p_value(joint.values[tested], covariance, df) if tested else np.nan
            differences = (self._build_contrast(joint, index, k) for index, (_, k) in zip(indices, pairs, strict=True))
            variation.append(HeterogeneityTest(across=across, p=p, differences=tuple(differences)))
        arms = spec.estimand.arms if spec.estimand.contrast_pairs else ()
        arm_estimates = [joint.get_estimate(k, required=False) for k in range(len(arms))]
        if rows and arms and spec.outcome.is_binary and not self.is_link_scale:
            if spec.is_discrete:
                risks = self._build_risks(rows, joint, start)
                arm_estimates = [
                    risk.apply_interval(m, df) for risk, m, df in zip(risks[0], arm_estimates, joint.df, strict=False)
                ]
                for k, effect in enumerate(effects if spec.estimand.scale == "difference" else ()):
                    subgroup_risks, pair = (
                        risks[k // self.contrast_count],
                        spec.estimand.contrast_pairs[k % self.contrast_count],
                    )
                    if np.isfinite(effect.se):
                        reference, level = (subgroup_risks[arm_index] for arm_index in pair)
                        effects[k] = apply_difference_interval(effect, reference, level, joint.df[len(arms) + k])
            else:
                arm_estimates = list(map(apply_logit_interval, arm_estimates))
        means = [
            Mean(**vars(m), exposure=arm.exposure, holding=arm.holding)
            for m, arm in zip(arm_estimates, arms, strict=True)
        ]
        return EstimatorOutput(
            method=method,
            contrasts=tuple(effects[: self.contrast_count]),
            groups=tuple(effects[self.contrast_count :]),
            means=tuple(means),
            variation=tuple(variation),
            notes=notes,
            **output_fields,
        )

    def _build_risks(self, rows: Dataset, joint: JointEstimate, start: int) -> list[list[Risk]]:
        counts = count_arm_observations(rows, self.spec)[: len(self.group_levels) + 1]
        values, variances = (each[start:].reshape(counts.shape) for each in (joint.values, joint.covariance.diagonal()))
        subgroups = zip(values.tolist(), np.sqrt(variances.clip(0)).tolist(), counts.tolist(), strict=True)
        return [list(map(Risk, *subgroup)) for subgroup in subgroups]

    def _build_contrast(self, joint: JointEstimate, quantity_index: int, effect_index: int) -> Contrast:
        spec, (subgroup_index, pair_index) = self.spec, divmod(effect_index, self.contrast_count)
        reference, level = (
            spec.estimand.contrast_pairs[pair_index] if spec.estimand.contrast_pairs else (pair_index, pair_index)
        )
        group: Level | None = self.group_levels[subgroup_index - 1] if subgroup_index else None
        return Contrast(
            **vars(
                joint.get_estimate(
                    quantity_index, log_scale=spec.estimand.scale != "difference", required=not subgroup_index
                )
            ),
            reference=spec.estimand.arms[reference].exposure,
            level=spec.estimand.arms[level].exposure,
            holding=spec.estimand.arms[level].holding,
            group=group,
        )


def check_estimability(spec: EstimationSpec, joint: JointEstimate) -> list[str]:
    """Raise if the effect depends on a non-estimable coefficient; return a note on other such terms."""
    non_estimable_labels = []
    for fit, parameter in joint.non_estimable_parameters:
        if not isinstance(fit, FittedGLM):
            continue
        variables = fit.design.get_parameter_variables(parameter)
        if parameter >= fit.design.dense_column_count:
            raise NoOverlapError(
                f"Some levels of {format_list(variables)} have no rows from which to predict {spec.outcome.name}."
            )
        if set(variables) <= set(spec.estimand.intervened_columns):
            raise DataError(
                f"The effect of {format_list(variables)} cannot be separated from the other terms: "
                f"{fit.describe_collinearity(parameter)} in the rows in use. Check that neither is a copy of "
                "the other."
            )
        non_estimable_labels.append(fit.design.public_labels[parameter])
    if not non_estimable_labels:
        return []
    return [
        f"The coefficient of {format_list(non_estimable_labels, max_items=4)} is not estimable from the data, "
        "so the model extrapolates as if it were zero."
    ]
