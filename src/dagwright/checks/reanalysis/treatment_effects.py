"""Re-analyse a `teffects` command, by the same estimator with valid adjustment sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dagwright.checks.reanalysis.corrections import build_model_summary, compute_corrections
from dagwright.checks.reanalysis.plan import ReanalysisPlan
from dagwright.checks.reanalysis.result import Reanalysis
from dagwright.formula.history import attach_history
from dagwright.formula.tree import Variable, join_operands, make_operation, negate_condition
from dagwright.models.inference.wald import Estimate, build_wald_estimate
from dagwright.tables.backends.table import Table
from dagwright.tables.columns import Level


@dataclass(frozen=True)
class _TreatmentEffects:
    estimates: Mapping[str, Estimate]

    def get_variable(self, label: str) -> str:
        return label


def reanalyze_treatment_effects(plan: ReanalysisPlan, table: Table, event: Level | None) -> Reanalysis:
    from dagwright.effects.treatment_effects import fit_treatment_effects

    original = plan.formulas[0]
    names = dict.fromkeys(name for formula in plan.formulas for name in formula.variables)
    conditions = [negate_condition(make_operation("is_missing", Variable(name))) for name in names]
    restriction = join_operands("&", [*filter(None, [original.restriction]), *conditions])
    formulas = [attach_history(replace(formula, restriction=restriction), formula.history) for formula in plan.formulas]
    results = [fit_treatment_effects(table, formula, event) for formula in formulas]
    effects = [_TreatmentEffects(result.coefficients) for result in results]
    fits = tuple(build_model_summary(plan, index, effects[index], result) for index, result in enumerate(results))

    def bound_differences(pairs: Sequence[tuple[str, int]]) -> dict[tuple[str, int], Estimate]:
        estimates = {pair: (effects[0].estimates[pair[0]], effects[pair[1]].estimates[pair[0]]) for pair in pairs}
        return {pair: build_wald_estimate(a.estimate - b.estimate, a.se + b.se) for pair, (a, b) in estimates.items()}

    note = "The standard error of a difference is the sum of the two, an upper bound at any correlation."
    return Reanalysis(
        model=plan.name,
        outcome=original.response.label,
        family=original.command,
        errors=results[0].errors,
        n=results[0].n,
        at="average",
        fits=fits,
        variables=compute_corrections(plan, effects, fits, bound_differences),
        columns=tuple({column.name: column for result in results for column in result.columns}.values()),
        notes=tuple(
            dict.fromkeys([*(text for result in results for text in result.notes), note, *plan.audits[0].notes])
        ),
    )
