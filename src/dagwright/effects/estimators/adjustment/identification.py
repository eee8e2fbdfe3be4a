"""Select the best adjustment set available in the data, or validate the requested one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dagwright.effects.estimators.plan import IdentificationSummary
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import NotIdentifiedError, format_list
from dagwright.formula.tree import Formula
from dagwright.reasoning.adjustment.check import ControlCheck, check_controls
from dagwright.reasoning.adjustment.default_set import ControlChoice, choose_controls

AdjustmentCandidate = tuple[IdentificationSummary, tuple[str, ...]]
"""An identification summary and the columns of its adjustment set."""


def has_adjustment_set(query: EffectQuery) -> bool:
    check = _check_control_nodes(query, ())
    return check.valid or check.fixable


def generate_adjustment_candidates(query: EffectQuery) -> Iterator[AdjustmentCandidate]:
    """Yield the preferred adjustment set, then the minimal one as a fallback for limited overlap."""
    if (requested := get_requested_controls(query)) is not None:
        yield _validate_requested_controls(query, requested), requested
        return
    choice, notes = _select_available_controls(query)
    identification = IdentificationSummary(
        strategy="adjustment",
        controls=choice.controls,
        reasons=choice.reasons,
        minimal=choice.minimal,
        optimal=choice.optimal and not notes,
        population=choice.population,
        notes=notes,
    )
    yield identification, query.get_columns(choice.controls)
    if choice.precision_only:
        note = f"Omitted {format_list(choice.precision_only)}, which would add precision but reduce overlap."
        reasons = {node: choice.reasons[node] for node in choice.minimal}
        minimal_identification = replace(identification, controls=choice.minimal, reasons=reasons, optimal=False)
        yield replace(minimal_identification, notes=(*notes, note)), query.get_columns(choice.minimal)


def get_requested_controls(query: EffectQuery) -> tuple[str, ...] | None:
    """Return the covariate columns named in `controls` or in a formula, or None if neither is set."""
    options = query.options
    if options.controls is None and not options.formulas:
        return None
    requested_columns = [query.resolve_columns(name) for name in options.controls or ()]
    names = [
        name
        for column_names in (*requested_columns, *(formula.variables for formula in options.formulas))
        for name in column_names
    ]
    query.get_nodes(names)
    return tuple(n for n in dict.fromkeys(names) if n not in (*query.exposures, *query.holding))


def _validate_requested_controls(query: EffectQuery, columns: Sequence[str]) -> IdentificationSummary:
    options = query.options
    group_columns = query.resolve_columns(options.by) if options.by else ()
    check = _require_valid_controls(query, [*columns, *group_columns], "These covariates")
    # A doubly robust estimate needs only one of its two models to include all the confounders.
    models = {"regression": [options.outcome_model], "ipw": [options.exposure_model]}
    models |= {"matching": models["ipw"]}
    required_models = models.get(options.method or "", [options.outcome_model, options.exposure_model])
    if all(isinstance(model, Formula) for model in required_models):
        model_covariates = [
            [n for n in model.variables if n in columns] + list(group_columns)  # type: ignore[union-attr]
            for model in required_models
        ]
        if not any(all(_check_control_columns(query, column_names)) for column_names in model_covariates):
            _require_valid_controls(query, model_covariates[0], "The model's own variables")
    excluded_nodes = set(query.diagram.nodes) - {*check.controls, *_get_query_nodes(query)}
    choice = _choose_adjustment_set(query, (), excluded_nodes)
    assert choice is not None
    return IdentificationSummary(
        strategy="adjustment",
        controls=check.controls,
        reasons={node: choice.reasons.get(node, "your choice; it adds no bias") for node in check.controls},
        minimal=choice.minimal,
        population=check.population,
    )


def _require_valid_controls(query: EffectQuery, columns: Sequence[str], subject: str) -> ControlCheck:
    represented_check, complete_check = _check_control_columns(query, columns)
    if not (represented_check and complete_check):
        missing_columns = [c for c in query.get_columns(represented_check.controls) if c not in columns]
        hint = (
            f" A node blocks a path only with all its columns; add {format_list(missing_columns)}."
            if represented_check
            else ""
        )
        raise NotIdentifiedError(
            f"{subject} ({format_list(represented_check.controls) or 'none'}) do not identify the effect of "
            f"{format_list(query.exposures)} on {query.outcome}. "
            f"{(complete_check if represented_check else represented_check).explanation}{hint}"
        )
    return represented_check


def _check_control_columns(query: EffectQuery, columns: Sequence[str]) -> tuple[ControlCheck, ControlCheck]:
    """A node with only some of its columns blocks no path but can open one, so check both ways."""
    intervened_nodes = (*query.exposure_nodes, *query.held_nodes)
    represented_nodes = [node for node in query.get_nodes(columns) if node not in intervened_nodes]
    complete_nodes = [node for node in query.find_complete_nodes(columns) if node not in intervened_nodes]
    return _check_control_nodes(query, represented_nodes), _check_control_nodes(query, complete_nodes)


def _select_available_controls(query: EffectQuery) -> tuple[ControlChoice, tuple[str, ...]]:
    by = query.options.by
    include = query.get_nodes([by] if by else ())
    preferred = _choose_adjustment_set(query, include, ())
    if preferred is None:
        raise NotIdentifiedError(
            f"The effect cannot be estimated within groups of {by}. {_check_control_nodes(query, include).explanation}"
        )
    choice, notes, excluded = preferred, [], set[str]()
    if unavailable := query.find_unavailable_nodes(preferred.controls):
        excluded = set(query.find_unavailable_nodes(query.diagram.nodes)) - {*include, *_get_query_nodes(query)}
        choice = _choose_adjustment_set(query, include, excluded) or preferred
        query.require_columns(query.get_columns((*choice.minimal, *choice.controls)))
        notes.append(
            f"The data have no column for {format_list(unavailable)}, so a valid adjustment set without it is used."
        )
    while incomplete := _find_incomplete_precision_controls(query, choice):
        excluded.update(incomplete)
        choice = _choose_adjustment_set(query, include, excluded) or choice
        notes.append(f"Omitted {format_list(incomplete)}, which would add precision but has missing values.")
    return choice, tuple(notes)


def _find_incomplete_precision_controls(query: EffectQuery, choice: ControlChoice) -> list[str]:
    """Return the precision covariates whose missing values would drop further rows."""
    if not choice.precision_only:
        return []
    required_columns = [*query.exposures, query.outcome, *query.get_columns(choice.minimal)]
    query.require_columns(required_columns)
    incomplete_columns = query.table.find_incomplete_columns(
        query.get_columns(choice.precision_only), complete_in=required_columns
    )
    return [node for node in choice.precision_only if incomplete_columns.intersection(query.get_columns([node]))]


def _get_query_nodes(query: EffectQuery) -> tuple[str, ...]:
    return (*query.exposure_nodes, query.outcome_node, *query.held_nodes, *query.diagram.selected)


def _choose_adjustment_set(
    query: EffectQuery, include: Sequence[str], exclude: Sequence[str] | set[str]
) -> ControlChoice | None:
    query_nodes = query.exposure_nodes, query.outcome_node, query.held_nodes
    return choose_controls(query.diagram, *query_nodes, include, exclude)


def _check_control_nodes(query: EffectQuery, nodes: Sequence[str]) -> ControlCheck:
    query_nodes = query.exposure_nodes, query.outcome_node
    return check_controls(query.diagram, *query_nodes, nodes, query.held_nodes)
