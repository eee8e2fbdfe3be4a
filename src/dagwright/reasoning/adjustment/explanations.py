"""Explanations of why an adjustment set is invalid, for results and error messages."""

from dagwright.diagram.graph import NodeSet
from dagwright.errors import format_list
from dagwright.reasoning.adjustment.criterion import find_canonical_set
from dagwright.reasoning.graph.paths import Path, find_open_path
from dagwright.reasoning.graph.query import GraphQuery


def describe_violations(query: GraphQuery, controls: NodeSet, path: Path | None) -> list[str]:
    """List the criterion's violations by `controls`, given the non-causal path that they leave open."""
    sentences = []
    if latent := controls & query.latent:
        sentences.append(f"Cannot adjust for {query.format_nodes(latent)}, marked [latent].")
    sentences += _describe_forbidden_nodes(query, "Adjusting for", controls & ~latent)
    sentences += _describe_forbidden_nodes(query, "Selecting the sample on", query.selected)
    if path is not None and path.opened_by:
        sentences.append(f"Conditioning on {format_list(path.opened_by)} opens the non-causal path {path.text}.")
    elif path is not None:
        sentences.append(f"The non-causal path {path.text} is open.")
    return sentences


def explain_no_adjustment_set(query: GraphQuery, allowed: NodeSet, include: NodeSet = 0) -> list[str]:
    """Explain why no allowed set is valid, by the violations of the canonical set."""
    candidate = 0 if include & query.forbidden else find_canonical_set(query, allowed, include)
    given = candidate | include | query.selected
    path = find_open_path(query.graph, query.intervened, query.outcome, given, query.causal)
    if (include | query.selected) & query.forbidden:
        return describe_violations(query, include, None)
    assert path is not None
    # A collider that was added only as an ancestor is needed to block some other path.
    required_colliders = query.graph.to_bitset(path.colliders) & candidate & ~include
    if not required_colliders:
        return [f"The non-causal path {path.text} cannot be blocked."]
    names = query.format_nodes(required_colliders)
    return [f"Conditioning on {names} opens the non-causal path {path.text}, and not doing so leaves another open."]


def _describe_forbidden_nodes(query: GraphQuery, action: str, nodes: NodeSet) -> list[str]:
    outcome_descendants = query.forbidden & query.graph.get_descendants(query.outcome)
    nodes_by_consequence = {
        "blocks a causal path, and so removes part of the effect": query.causal,
        "distorts the effect, as it is a descendant of the outcome": outcome_descendants & ~query.causal,
        "distorts the effect, as it is a descendant of a mediator": query.forbidden
        & ~(query.causal | outcome_descendants),
    }
    return [
        f"{action} {query.format_nodes(nodes & members, 'or')} {consequence}."
        for consequence, members in nodes_by_consequence.items()
        if nodes & members
    ]
