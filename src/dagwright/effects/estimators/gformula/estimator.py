"""Load the data for an effect that a formula identifies, and select its estimator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from dagwright.effects.estimators.gformula.front_door import run_front_door
from dagwright.effects.estimators.gformula.identification import (
    FormulaIdentification,
    require_model_variables,
    select_formula,
    validate_mediator_models,
)
from dagwright.effects.estimators.gformula.plug_in import PlugInFormula, run_plug_in
from dagwright.effects.estimators.gformula.sequential import TreatmentStage, run_g_formula
from dagwright.effects.estimators.plan import EstimationPlan, EstimatorOutput
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import NotSupportedError, format_list
from dagwright.reasoning.identification.results import Identification
from dagwright.spelling import format_option
from dagwright.tables.dataset import Dataset

EstimatorFunction = Callable[[Dataset, EstimationSpec], EstimatorOutput]


def build_formula_plan(query: EffectQuery, identification: Identification) -> EstimationPlan:
    options = query.options
    reason = "is not available for an effect that no adjustment set identifies"
    options.reject_options("exposure_model", "clip", reason=reason)
    if options.has_learner:
        raise NotSupportedError(f"A learner {reason}. Give a formula, or omit it.")
    selection = select_formula(query, identification)
    formula = _build_plug_in_formula(query, selection)
    rows, spec = query.load_data(query.get_columns(selection.summary.controls), formula.column_names)
    run_estimator = _select_estimator(query, selection, spec, formula)
    # The formula does not show the baseline nodes, so it is not reported if there are any.
    reported_formula = None if selection.baseline_nodes else selection.identification.formula

    def run_plan(rows: Dataset, spec: EstimationSpec) -> EstimatorOutput:
        return replace(run_estimator(rows, spec), details=reported_formula)

    return EstimationPlan(query=query, identification=selection.summary, rows=rows, spec=spec, estimator=run_plan)


def _select_estimator(
    query: EffectQuery, selection: FormulaIdentification, spec: EstimationSpec, formula: PlugInFormula
) -> EstimatorFunction:
    options, identification = query.options, selection.identification
    continuous_columns = [name for name in formula.column_names if spec.columns[name].kind == "number"]
    supports_plug_in = not (continuous_columns or query.sibling_columns or options.formulas)
    if identification.strategy not in ("front-door", "g-formula") or (options.method == "formula" and supports_plug_in):
        options.reject_options("target", reason="is not available for a general formula")
        _require_discrete_formula(query, continuous_columns)
        return partial(run_plug_in, formula=formula)
    _validate_target(query, identification)
    mediators = query.get_columns(identification.mediators)
    if options.outcome_model is not None:
        required_names = [*spec.estimand.intervened_columns, *mediators, *spec.controls]
        require_model_variables(options.outcome_model, format_option("outcome_model"), required_names)
    if identification.strategy == "front-door":
        validate_mediator_models(query, mediators)
        return partial(run_front_door, mediators=mediators)
    options.reject_options("mediator_model", reason="is not used by the g-formula")
    return partial(run_g_formula, treatment_stages=_build_treatment_stages(query, selection))


def _validate_target(query: EffectQuery, identification: Identification) -> None:
    """Allow the ATT or ATU only if no intervention precedes the one on the exposure."""
    target = query.options.target
    first_nodes = tuple(stage.node for stage in identification.stages[:1])
    if target == "overlap" or (target != "all" and first_nodes not in ((), query.exposure_nodes)):
        raise NotSupportedError(
            f"{format_option('target', target)} is not available for this effect, which no adjustment set "
            "identifies. Omit it for the effect in the whole population (ATE)."
        )


def _require_discrete_formula(query: EffectQuery, continuous_columns: list[str]) -> None:
    subject = "Only a general formula identifies this effect, and it is evaluated by counting cells"
    if continuous_columns:
        verb = "is" if len(continuous_columns) == 1 else "are"
        raise NotSupportedError(
            f"{subject}, but {format_list(continuous_columns)} {verb} continuous. Group the values into a few "
            "levels or, if they are codes, mark it [categorical] in the diagram."
        )
    if query.sibling_columns:
        raise NotSupportedError(
            f"{subject}, which sets whole nodes. Give {format_list(query.sibling_columns)} a node of its "
            "own, or merge the node's columns into one."
        )
    reason = "is not used, as the formula is evaluated by counting cells"
    query.options.reject_options("outcome_model", "mediator_model", "family", "flexible", reason=reason)


def _build_plug_in_formula(query: EffectQuery, selection: FormulaIdentification) -> PlugInFormula:
    formula, outcome = selection.identification.formula, query.outcome_node
    assert formula is not None
    return PlugInFormula(
        expression=formula.expression,
        outcome=outcome,
        columns={n: query.get_columns([n]) for n in formula.variables if n != outcome},
        strata=query.get_columns(selection.baseline_nodes),
    )


def _build_treatment_stages(query: EffectQuery, selection: FormulaIdentification) -> list[TreatmentStage]:
    """The sibling columns of an intervened node are covariates of that node's stage."""
    stages, baseline_nodes = [], selection.baseline_nodes
    for stage in selection.identification.stages:
        node_columns = query.get_columns([stage.node])
        siblings = tuple(name for name in node_columns if name in query.sibling_columns)
        controls = query.get_columns([*baseline_nodes, *stage.controls]) + siblings
        stages.append(TreatmentStage(controls, tuple(name for name in node_columns if name not in siblings)))
        baseline_nodes = ()
    return stages
