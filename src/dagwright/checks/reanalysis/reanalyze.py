"""Refit a regression with valid adjustment sets, and report the differences."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, TypeVar

from dagwright.checks.reanalysis.corrections import build_model_summary, compute_corrections, estimate_differences
from dagwright.checks.reanalysis.fitting import EstimableEffects, FitCache
from dagwright.checks.reanalysis.plan import ReanalysisPlan, build_reanalysis_plan
from dagwright.checks.reanalysis.result import ModelSummary, Reanalyses, Reanalysis
from dagwright.checks.reanalysis.treatment_effects import reanalyze_treatment_effects
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.effects.regress import list_unread_models, map_specifications, open_model_data, resolve_model
from dagwright.errors import DataError, DiagramError, format_list, format_suggestions, require_choice
from dagwright.formula.history import list_source_columns
from dagwright.formula.read import Specification
from dagwright.formula.specifications import ColumnOverrides, is_single_model, read_specifications
from dagwright.formula.tree import Formula
from dagwright.models.regression.notes import generate_fit_notes
from dagwright.models.regression.sample import list_design_columns
from dagwright.reasoning.audit.formula_variables import get_comparison_variables
from dagwright.reasoning.audit.node_map import FormulaNodeMap, map_formula_to_nodes
from dagwright.tables.backends.table import Table
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Dataset

_Result = TypeVar("_Result")
MAX_DISPLAYED_LEVELS = 6
"""Unless requested, a categorical variable with more levels is treated as a fixed effect."""


def reanalyze(
    diagram: Diagram,
    data: Any,
    formula: Any,
    family: str | None = None,
    errors: str | None = None,
    cluster: str | Sequence[str] | None = None,
    weights: str | None = None,
    counts: str | None = None,
    *,
    variables: Names | None = None,
    columns: ColumnOverrides | None = None,
    at: Literal["average", "means"] = "average",
    event: Level | None = None,
    limits: tuple[float | None, float | None] | None = None,
    strata: str | None = None,
    subpopulation: str | None = None,
    fpc: str | None = None,
    single_psu: str | None = None,
) -> Reanalysis | Reanalyses:
    """Fit a model and, for each variable, the nearest ones that give its total and direct effect.

    All are fitted to the same rows, and compared by their average marginal effects. `formula` and
    `columns` are as in `audit`, and the other options as in `regress`. `variables` names the
    columns or nodes to report. `at="means"` changes the side-by-side table, not the comparison.
    """
    require_diagram(diagram)
    require_choice("at", at, ("average", "means"))
    options = {"family": family, "errors": errors, "cluster": cluster, "weights": weights, "counts": counts}
    options |= {"strata": strata, "subpopulation": subpopulation, "fpc": fpc, "single_psu": single_psu}
    specifications, is_single = read_specifications(formula, columns), is_single_model(formula)
    table = open_model_data(data, specifications, diagram.column_names)

    def map_to_nodes(specification: Specification) -> FormulaNodeMap:
        model = resolve_model(table, specification.formula, event, limits=limits, **options)
        return map_formula_to_nodes(diagram, model, specification.columns)

    def map_models(function: Callable[[Specification], _Result], names: Container[str]) -> dict[str, _Result]:
        if is_single:
            return {specifications[0].name: function(specifications[0])}
        results, reasons = map_specifications(function, [s for s in specifications if s.name in names], table)
        skipped.update(reasons)
        return results

    skipped = list_unread_models(specifications)
    node_maps = map_models(map_to_nodes, {specification.name for specification in specifications})
    requested = None if variables is None else _validate_variables(variables, node_maps.values())
    plans = map_models(
        lambda s: build_reanalysis_plan("" if is_single else s.name, node_maps[s.name], requested), node_maps
    )
    if not (plans := {name: plan for name, plan in plans.items() if plan.targets}):
        raise DiagramError(
            "There is nothing to re-analyse: a fixed effect, or a variable that one absorbs, has "
            "no marginal effect. For an interaction such as treated:post, make a column and a node."
        )
    map_models(lambda specification: _require_controls(table, plans[specification.name]), plans)
    cache = FitCache(table, list(plans.values()), event)

    def execute_plan(specification: Specification) -> Reanalysis:
        if (plan := plans[specification.name]).formulas[0].treatment:
            return reanalyze_treatment_effects(plan, table, event)
        return _execute_plan(plan, cache, at, requested)

    results = tuple(map_models(execute_plan, plans.keys() - skipped.keys()).values())
    return results[0] if is_single else Reanalyses(models=results, skipped=skipped)


def _validate_variables(variables: Names, node_maps: Iterable[FormulaNodeMap]) -> frozenset[str]:
    requested = frozenset([variables] if isinstance(variables, str) else variables)
    known = {name for m in node_maps for name in (*m.variables_by_node, *m.to_column_formula().variables)}
    for name in sorted(requested - known):
        raise DiagramError(f"No model has the variable {name!r}.{format_suggestions(name, known)}")
    return requested


def _require_controls(table: Table, plan: ReanalysisPlan) -> None:
    for audit, formula in zip(plan.audits[1:], plan.formulas[1:], strict=True):
        for name in sorted(
            (audit.terms.keys() - plan.audits[0].terms.keys()).intersection(list_source_columns(formula))
        ):
            try:
                table.get_column_index(name)
            except DataError as error:
                raise DataError(
                    f"{error} A corrected model needs it. If {audit.terms[name].node} was not "
                    "measured, mark it [latent] in the diagram."
                ) from None


def _execute_plan(
    plan: ReanalysisPlan, cache: FitCache, at: Literal["average", "means"], requested: frozenset[str] | None
) -> Reanalysis:
    rows = cache.get_dataset(plan)
    _reject_linear_trends(plan, rows)
    reported = _select_reported_variables(plan, rows, requested)

    def get_effects(effect_type: str) -> list[EstimableEffects]:
        return [
            cache.get_effects(cache.get_collapsed_dataset(plan, rows, formula), formula, effect_type, names)
            for formula, names in zip(plan.formulas, reported, strict=True)
        ]

    averages = get_effects("average")
    fits = tuple(
        build_model_summary(plan, index, effects, effects.variance) for index, effects in enumerate(get_effects(at))
    )
    original = averages[0].variance
    notes = list(_generate_notes(plan, rows, averages, fits, reported))
    if not averages[0].estimates:
        raise DataError(" ".join([f"{plan.formulas[0].text} has no effect to report.", *notes]))
    used_names = (n for f in plan.formulas for n in list_design_columns(f))
    return Reanalysis(
        model=plan.name,
        outcome=plan.formulas[0].response.label,
        family=original.fit.family_name,
        errors=original.error_label,
        n=rows.n,
        at=at,
        fits=fits,
        variables=compute_corrections(plan, averages, fits, partial(estimate_differences, rows, averages)),
        columns=tuple(rows.columns[name] for name in dict.fromkeys(used_names)),
        notes=tuple(dict.fromkeys((*rows.notes, *notes))),
    )


def _reject_linear_trends(plan: ReanalysisPlan, rows: Dataset) -> None:
    """A trend in a category's codes leaves its confounding in every corrected model."""
    for column in (rows.columns[name] for name in plan.linear_trend_columns):
        if column.kind == "number" or (column.kind == "category" and column.values is not None):
            raise DiagramError(
                f"The diagram has {column.name} as categories, but the model treats it as a number. "
                f"Write C({column.name}) or i.{column.name} in the model. If a trend is enough, "
                "declare the node's columns without C()."
            )


def _find_discontinuous_variables(formula: Formula, rows: Dataset) -> list[str]:
    return sorted(name for name in get_comparison_variables(formula) if rows.columns[name].kind == "number")


def _select_reported_variables(
    plan: ReanalysisPlan, rows: Dataset, requested: frozenset[str] | None
) -> list[list[str]]:
    """For each fit, the variables whose effects are reported."""
    discontinuous = _find_discontinuous_variables(plan.formulas[0], rows)

    def is_reported(name: str, node: str) -> bool:
        if name in discontinuous:
            return False
        if requested is not None:
            return name in requested or node in requested
        is_focus = name in plan.exposures or list(plan.targets) == [name]
        column = rows.columns[name]
        return is_focus or (len(column.levels) <= MAX_DISPLAYED_LEVELS and not column.has_private_levels())

    return [
        [name for name, m in audit.terms.items() if not m.fixed_effect and is_reported(name, m.node)]
        for audit in plan.audits
    ]


def _generate_notes(
    plan: ReanalysisPlan,
    rows: Dataset,
    averages: Sequence[EstimableEffects],
    fits: Sequence[ModelSummary],
    reported: list[list[str]],
) -> Iterator[str]:
    fits_by_note: dict[str, list[str]] = {}
    for fit, effects, names in zip(fits, averages, reported, strict=True):
        notes = list(generate_fit_notes(effects.variance))
        estimated = set(map(effects.get_variable, effects.estimates))
        if unestimated := [name for name in names if name not in estimated]:
            notes.append(f"The data give no marginal effect of {format_list(unestimated)}.")
        for note in notes:
            fits_by_note.setdefault(note, []).append(fit.name)
    for note, names in fits_by_note.items():
        yield note if len(names) == len(fits) else f"In {format_list(names)}: {note}"
    if discontinuous := _find_discontinuous_variables(plan.formulas[0], rows):
        yield (
            f"The model compares {format_list(discontinuous)} with a value, so no slope describes the effect. "
            "To re-analyse the comparison, store it as a column."
        )
    if unreported := [name for name in plan.targets if name not in (*reported[0], *discontinuous)]:
        yield f"Fitted but not shown, as fixed effects: {format_list(unreported)}."
    yield from plan.audits[0].notes
