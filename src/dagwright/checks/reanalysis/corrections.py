"""Each variable's original and corrected effects, and the difference between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from string import ascii_lowercase

import numpy as np

from dagwright.checks.reanalysis.fitting import EstimableEffects, ModelEffects
from dagwright.checks.reanalysis.plan import ReanalysisPlan
from dagwright.checks.reanalysis.result import AuditedEstimate, CorrectedEstimate, Correction, ModelSummary
from dagwright.models.inference.wald import Estimate, build_wald_estimate
from dagwright.models.regression.result import Regression
from dagwright.models.regression.variance import RegressionVariance, compute_joint_covariance
from dagwright.tables.dataset import Dataset


def build_model_summary(
    plan: ReanalysisPlan, index: int, effects: ModelEffects, fit: RegressionVariance | Regression
) -> ModelSummary:
    original, formula, audit = plan.formulas[0], plan.formulas[index], plan.audits[index]
    cells = {}
    for label, estimate in effects.estimates.items():
        term = audit.terms[effects.get_variable(label)]
        cells[label] = AuditedEstimate(**vars(estimate), verdict=term.verdict, holding=term.holding)
    cycle_count, letter = divmod(index - 1, len(ascii_lowercase))
    return ModelSummary(
        name=f"({ascii_lowercase[letter] * (cycle_count + 1)})" if index else "original",
        formula=formula.text,
        added=tuple(name for name in formula.variables if name not in original.variables),
        dropped=tuple(name for name in original.variables if name not in formula.variables),
        n=fit.n if isinstance(fit, Regression) else round(fit.fit.observation_count),
        effects=cells,
        _fit=fit,
    )


def compute_corrections(
    plan: ReanalysisPlan,
    average_effects: Sequence[ModelEffects],
    fits: Sequence[ModelSummary],
    estimate_pairs: Callable[[Sequence[tuple[str, int]]], Mapping[tuple[str, int], Estimate]],
) -> dict[str, Correction]:
    """`estimate_pairs` gives the original minus the corrected effect, for each label and model index."""
    original = average_effects[0]
    targets = {
        label: {
            effect: target
            for effect, target in plan.targets[original.get_variable(label)].items()
            if label in average_effects[target.model_index].estimates
        }
        for label in original.estimates
    }
    pairs = [(label, t.model_index) for label in targets for t in targets[label].values() if t.model_index]
    differences = estimate_pairs(pairs)
    corrections = {}
    for label, label_targets in targets.items():
        corrected = {
            effect: CorrectedEstimate(
                **vars(average_effects[target.model_index].estimates[label]),
                effect=effect,
                holding=target.holding,
                fit=fits[target.model_index].name,
                difference=differences.get((label, target.model_index)),
            )
            for effect, target in label_targets.items()
        }
        audit = plan.audits[0].terms[original.get_variable(label)]
        corrections[label] = Correction(
            variable=label,
            verdict=audit.verdict,
            holding=audit.holding,
            original=original.estimates[label],
            total=corrected.get("total"),
            direct=corrected.get("direct"),
        )
    return corrections


def estimate_differences(
    rows: Dataset, effects: Sequence[EstimableEffects], pairs: Sequence[tuple[str, int]]
) -> dict[tuple[str, int], Estimate]:
    """Estimate original minus corrected, with one sandwich variance over all the fits (White 1982)."""
    if not pairs:
        return {}
    entries = sorted({(model, label) for label, corrected_model in pairs for model in (0, corrected_model)})
    fit_gradients = []
    for model, model_effects in enumerate(effects):
        if gradients := [model_effects.get_gradient(label) for entry_model, label in entries if entry_model == model]:
            fit_gradients.append((replace(model_effects.variance, rows=rows), np.column_stack(gradients)))
    covariance, indices = compute_joint_covariance(fit_gradients), {entry: index for index, entry in enumerate(entries)}
    differences = {}
    for label, model in pairs:
        i, j = indices[0, label], indices[model, label]
        variance = covariance[i, i] + covariance[j, j] - 2 * covariance[i, j]
        difference = effects[0].estimates[label].estimate - effects[model].estimates[label].estimate
        df = min(effects[0].variance.df, effects[model].variance.df)
        differences[label, model] = build_wald_estimate(difference, max(variance, 0) ** 0.5, df)
    return differences
