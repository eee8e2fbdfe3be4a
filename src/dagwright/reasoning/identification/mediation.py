"""When natural direct and indirect effects are identified.

The mediation formula is right exactly when one adjustment set is valid both for the effect of the exposure on the
mediators, and for their joint effect on the outcome (Shpitser and VanderWeele 2011). A recanting witness rules out
every formula (Avin, Shpitser and Pearl 2005).
"""

from dagwright.diagram.graph import NodeSet
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import DiagramError
from dagwright.reasoning.adjustment.criterion import (
    find_canonical_set,
    has_adjustment_set,
    is_valid_adjustment,
    validate_controls,
)
from dagwright.reasoning.adjustment.explanations import describe_violations, explain_no_adjustment_set
from dagwright.reasoning.adjustment.selection import describe_population
from dagwright.reasoning.graph.minimal_subset import find_minimal_subset
from dagwright.reasoning.graph.paths import find_open_path
from dagwright.reasoning.graph.query import GraphQuery, find_causal_nodes, require_disjoint, validate_query
from dagwright.reasoning.identification.identify import identify
from dagwright.result import Result, result_dataclass


@result_dataclass
class MediationCheck(Result):
    valid: bool
    mediators: tuple[str, ...]
    controls: tuple[str, ...]
    """Those that were checked, or else a minimal valid set."""
    witnesses: tuple[str, ...]
    """Effects of the exposure that cause both a mediator and, by another path, the outcome."""
    controlled: bool
    """Whether the controlled direct effect is identified."""
    population: str | None
    explanation: str

    def __bool__(self) -> bool:
        return self.valid


def check_mediation(
    diagram: Diagram,
    exposure: Names | None = None,
    outcome: Names | None = None,
    mediator: Names = (),
    controls: Names | None = None,
    exclude: Names = (),
) -> MediationCheck:
    """Check `controls` for the natural effects, or find some that avoid `exclude`.

    Several mediators are taken jointly: the indirect effect is all that passes through any.
    """
    total_query, mediators = validate_query(diagram, exposure, outcome), diagram.to_bitset(mediator)
    _require_mediators(total_query, mediators)
    graph = total_query.graph
    x, m, y = map(graph.to_names, (total_query.exposure, mediators, total_query.outcome))
    subqueries = validate_query(diagram, x, m), validate_query(diagram, x, y, m)
    descendants = graph.get_descendants(total_query.exposure)
    allowed = subqueries[0].allowed & subqueries[1].allowed & ~(descendants | diagram.to_bitset(exclude))
    latent = total_query.latent & (total_query.exposure | mediators | total_query.outcome)

    def is_valid(nodes: NodeSet) -> bool:
        return not (latent | nodes & total_query.latent) and all(is_valid_adjustment(q, nodes) for q in subqueries)

    canonical = find_canonical_set(subqueries[1], allowed)
    if controls is not None:
        covariates = validate_controls(diagram, subqueries[1], controls)
    else:
        covariates = find_minimal_subset(canonical, is_valid) if is_valid(canonical) else canonical
    valid = is_valid(covariates)
    witnesses = find_causal_nodes(graph, total_query.exposure, total_query.outcome, mediators)
    witnesses &= graph.get_ancestors(mediators)
    controlled = valid or identify(diagram, x, y, m).identified
    if valid:
        sentences = ["Nothing else confounds the exposure, the mediators and the outcome."]
    elif is_valid(canonical):
        sentences = _explain_invalid_controls(subqueries, covariates)
        minimal_names = total_query.format_nodes(find_minimal_subset(canonical, is_valid)) or "nothing"
        sentences.append(f"Adjust for {minimal_names} instead.")
    else:
        sentences = _explain_unidentified_effects(subqueries, allowed, canonical, witnesses, latent)
        if controlled:
            names = total_query.format_nodes(mediators)
            sentences.append(
                f"The controlled direct effect is identified: estimate it holding {names} at a chosen value."
            )
    return MediationCheck(
        valid=valid,
        mediators=m,
        controls=graph.to_names(covariates) if valid or controls is not None else (),
        witnesses=graph.to_names(witnesses),
        controlled=controlled,
        population=describe_population(total_query) if valid else None,
        explanation=" ".join(sentences),
    )


def _require_mediators(query: GraphQuery, mediators: NodeSet) -> None:
    if not mediators:
        raise DiagramError("Name at least one mediator.")
    endpoints = {"the exposure": query.exposure, "the outcome": query.outcome}
    require_disjoint(query.graph, endpoints | {"a mediator": mediators, "selected": query.selected})
    if non_mediators := mediators & ~query.causal:
        raise DiagramError(
            f"No causal path from {query.format_nodes(query.exposure)} to "
            f"{query.format_nodes(query.outcome)} passes through {query.format_nodes(non_mediators, 'or')}. "
            "Draw the arrows into and out of it, or name another mediator."
        )


def _explain_invalid_controls(subqueries: tuple[GraphQuery, GraphQuery], controls: NodeSet) -> list[str]:
    sentences = []
    for query in subqueries:
        given = controls & ~query.latent | query.selected
        path = find_open_path(query.graph, query.intervened, query.outcome, given, query.causal)
        sentences += describe_violations(query, controls, path)
    return list(dict.fromkeys(sentences))


def _explain_unidentified_effects(
    subqueries: tuple[GraphQuery, GraphQuery], allowed: NodeSet, canonical: NodeSet, witnesses: NodeSet, latent: NodeSet
) -> list[str]:
    mediator_query, outcome_query = subqueries
    x, m, y = map(mediator_query.format_nodes, (mediator_query.exposure, mediator_query.outcome, outcome_query.outcome))
    if latent:
        return [f"The natural effects need data on {mediator_query.format_nodes(latent)}, marked [latent]."]
    if witnesses:
        remedy = "" if witnesses & mediator_query.latent else " Counting it among the mediators removes this."
        return [
            f"The natural effects through {m} are not identified. The exposure, {x}, has a "
            f"recanting witness in {mediator_query.format_nodes(witnesses)}: a descendant that affects {y} both "
            f"through {m} and by another path.{remedy}"
        ]
    invalid = next((query for query in subqueries if not has_adjustment_set(query, allowed)), None)
    reasons = (
        explain_no_adjustment_set(invalid, allowed) if invalid else _explain_invalid_controls(subqueries, canonical)
    )
    return [f"No adjustment set identifies the natural effects through {m}.", *reasons]
