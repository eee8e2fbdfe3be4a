"""Select a minimal adjustment set for natural effects, or validate the user's."""

from collections.abc import Sequence

from dagwright.effects.estimators.adjustment.identification import get_requested_controls
from dagwright.effects.estimators.gformula.identification import (
    get_group_columns,
    require_model_variables,
    validate_mediator_models,
)
from dagwright.effects.estimators.plan import IdentificationSummary
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import DagwrightError, DiagramError, NotIdentifiedError, format_list
from dagwright.reasoning.adjustment.check import check_controls
from dagwright.reasoning.identification.mediation import MediationCheck, check_mediation
from dagwright.spelling import format_option


def resolve_mediator_columns(query: EffectQuery, names: Sequence[str]) -> tuple[str, ...]:
    named_columns = {column for name in names for column in query.resolve_columns(name)}
    columns = query.get_columns(sorted(query.get_nodes(names)))
    if unnamed_columns := [name for name in columns if name not in named_columns]:
        raise DiagramError(
            f"The diagram does not say how {format_list(unnamed_columns)} relates to the rest of its node. Name "
            f"the whole node ({format_list(query.get_nodes(unnamed_columns))}) as the mediator, or split it."
        )
    return columns


def identify_natural_effects(
    query: EffectQuery, mediators: Sequence[str]
) -> tuple[IdentificationSummary, tuple[str, ...]]:
    """Return the identification summary and the columns to adjust for."""
    check, notes = _require_identification(query, mediators, None), []
    validate_mediator_models(query, mediators)
    requested_controls, by = get_requested_controls(query), query.options.by
    if requested_controls is None and (unavailable_controls := query.find_unavailable_nodes(check.controls)):
        unavailable = query.find_unavailable_nodes(query.diagram.nodes)
        check = _check_identification(query, mediators, None, unavailable) or check
        missing = format_list(unavailable_controls)
        notes.append(f"The data have no column for {missing}, so a valid adjustment set without it is used.")
    columns = query.get_columns(check.controls) if requested_controls is None else requested_controls
    columns = tuple(n for n in dict.fromkeys([*columns, *get_group_columns(query)]) if n not in mediators or n == by)
    # A node with only some of its columns blocks no path but can open one, so check both ways.
    exposures = query.exposure_nodes
    check = _require_identification(query, mediators, [n for n in query.get_nodes(columns) if n not in exposures])
    _require_identification(query, mediators, [n for n in query.find_complete_nodes(columns) if n not in exposures])
    _validate_outcome_model(query, mediators)
    _require_controls_in_models(query, columns)
    summary = IdentificationSummary(
        strategy="mediation", controls=check.controls, population=check.population, notes=tuple(notes)
    )
    return summary, columns


def _check_identification(
    query: EffectQuery, mediators: Sequence[str], controls: Sequence[str] | None, exclude: Sequence[str] = ()
) -> MediationCheck:
    mediator_nodes = query.get_nodes(mediators)
    return check_mediation(query.diagram, query.exposure_nodes, query.outcome_node, mediator_nodes, controls, exclude)


def _require_identification(
    query: EffectQuery, mediators: Sequence[str], controls: Sequence[str] | None
) -> MediationCheck:
    if check := _check_identification(query, mediators, controls):
        return check
    if controls is None:
        raise NotIdentifiedError(check.explanation)
    raise NotIdentifiedError(
        f"These covariates ({format_list(controls) or 'none'}) do not identify the natural effects. {check.explanation}"
    )


def _validate_outcome_model(query: EffectQuery, mediators: Sequence[str]) -> None:
    if (model := query.options.outcome_model) is None:
        return
    option = format_option("outcome_model")
    mediator_nodes = query.get_nodes(mediators)
    excluded = query.exposure_nodes + mediator_nodes
    require_model_variables(model, option, [*query.exposures, *mediators, *get_group_columns(query)])
    covariates = [n for n in query.find_complete_nodes(model.variables) if n not in excluded]
    check = check_controls(query.diagram, query.exposure_nodes, query.outcome_node, covariates, mediator_nodes)
    if not check:
        raise NotIdentifiedError(f"The variables of {option} do not identify the natural effects. {check.explanation}")


def _require_controls_in_models(query: EffectQuery, controls: Sequence[str]) -> None:
    """If the user specified every model, a covariate that is in none would not be adjusted for."""
    options = query.options
    model_variables = {name for formula in options.formulas for name in formula.variables}
    unused_names = [name for name in (*controls, *query.sibling_columns) if name not in model_variables]
    if unused_names and options.outcome_model and options.mediator_model:
        raise DagwrightError(f"{format_list(unused_names)} must be adjusted for, but is in no model. Add it.")
