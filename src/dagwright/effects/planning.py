"""Select an estimation plan from the identification strategy."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from dagwright.effects.estimators.adjustment.identification import has_adjustment_set
from dagwright.effects.estimators.adjustment.plans import generate_adjustment_plans
from dagwright.effects.estimators.plan import EstimationPlan, EstimatorOutput
from dagwright.effects.nuisance.censoring import find_censoring_node
from dagwright.effects.registry import ESTIMATORS
from dagwright.effects.specification.adoption import check_adoption
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import NoOverlapError, NotIdentifiedError, NotSupportedError
from dagwright.reasoning.identification.identify import identify
from dagwright.spelling import format_option

_NEGLIGIBLE_VIOLATION_FRACTION = 0.01


def run_estimation(query: EffectQuery, *, load_in_memory: bool = False) -> tuple[EstimationPlan, EstimatorOutput]:
    if query.follow_up:
        from dagwright.effects.estimators.survival.plans import generate_survival_plans

        return select_plan_by_overlap(generate_survival_plans(query, query.follow_up))
    plans = generate_plans(query)
    if load_in_memory:  # Fail before the first fit if the data cannot be loaded.
        plans = (replace(plan, rows=plan.rows.load_into_memory("The bootstrap")) for plan in plans)
    return select_plan_by_overlap(plans)


def select_plan_by_overlap(plans: Iterable[EstimationPlan]) -> tuple[EstimationPlan, EstimatorOutput]:
    """Run the first plan or, if it violates positivity, a later one with under half its violation fraction."""
    best: tuple[EstimationPlan, EstimatorOutput] | None = None
    overlap_error: NoOverlapError | None = None
    for plan in plans:
        try:
            output = plan.estimator(plan.rows, plan.spec)
        except NoOverlapError as error:
            check_adoption(plan.rows, plan.spec, None)
            overlap_error = error
            continue
        if best is None or _get_violation_fraction(output) < _get_violation_fraction(best[1]) / 2:
            best = plan, output
        if _get_violation_fraction(output) <= _NEGLIGIBLE_VIOLATION_FRACTION:
            break
        check_adoption(plan.rows, plan.spec, None, requires_panel=True)
    if best is None:
        assert overlap_error is not None
        raise overlap_error
    return best


def generate_plans(original_query: EffectQuery) -> Iterator[EstimationPlan]:
    """Yield estimation plans in order of preference."""
    if original_query.person_time:
        from dagwright.effects.estimators.rates import generate_rate_plans

        yield from generate_rate_plans(original_query)
        return
    module = original_query.options.estimator.load_module()
    if original_query.waves:
        from dagwright.effects.estimators.longitudinal.steps import has_incomplete_follow_up

        module = ESTIMATORS["msm"].load_module() if has_incomplete_follow_up(original_query) else module
    query, censoring_node = find_censoring_node(original_query)
    complete_case_query = censoring_node.to_complete_case_query(query) if censoring_node else query
    if hasattr(module, "validate"):
        module.validate(query)
    if query.options.matched:
        from dagwright.effects.estimators.matched import build_matched_plan

        yield build_matched_plan(complete_case_query)
    elif hasattr(module, "build_plan"):
        yield module.build_plan(complete_case_query)
    elif not has_adjustment_set(query):
        yield _build_formula_plan(complete_case_query)
    elif getattr(module, "SUPPORTS_CENSORING", True):
        yield from generate_adjustment_plans(query, censoring_node, module.fit)
    elif has_adjustment_set(complete_case_query):
        yield from generate_adjustment_plans(complete_case_query, None, module.fit)
    else:
        raise NotIdentifiedError(
            f"{format_option('method', query.options.method)} cannot weight for censoring, and the complete cases "
            "alone would be biased. Omit that option."
        )


def _build_formula_plan(query: EffectQuery) -> EstimationPlan:
    """Less common strategies are imported lazily."""
    options = query.options
    identification = identify(query.diagram, query.exposure_nodes, query.outcome_node, query.held_nodes)
    if identification.strategy == "odds-ratio":
        from dagwright.effects.estimators.case_control import build_case_control_plan

        return build_case_control_plan(query, identification)
    if not identification.identified:
        raise (NotIdentifiedError if identification.supported else NotSupportedError)(identification.explanation)
    if identification.strategy == "g-formula" and options.method == "ipw" and not query.holding:
        plan: EstimationPlan = ESTIMATORS["msm"].load_module().build_plan(query)
        return plan
    allowed_methods = [None, "formula"] + ["regression"] * (identification.strategy != "id-formula")
    if options.method not in allowed_methods or options.controls is not None:
        raise NotIdentifiedError(
            f"No adjustment set identifies this effect, but a formula does ({identification.strategy}). "
            f"Omit {format_option('controls')} and {format_option('method')} to use it."
        )
    from dagwright.effects.estimators.gformula.estimator import build_formula_plan

    return build_formula_plan(query, identification)


def _get_violation_fraction(output: EstimatorOutput) -> float:
    return output.overlap.share_without_counterpart if output.overlap else 0.0
