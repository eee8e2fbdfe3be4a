"""Whether a diagram allows a regression discontinuity design.

Crossing the cutoff is a function of the running variable. Near the cutoff it must be an instrument given that variable
(Hahn, Todd and van der Klaauw 2001), which may itself be confounded with the outcome, and may affect it.
"""

from dagwright.column_names import is_time_name, is_unit_name
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.errors import format_list
from dagwright.reasoning.identification.instruments import check_instruments


def explain_invalid_discontinuity(diagram: Diagram, exposure: str, outcome: str, running: str) -> str | None:
    """Return why a cutoff in `running` does not identify the effect, or None if it does. Arguments are nodes."""
    if latent := [node for node in (running, exposure, outcome) if node in diagram.latent]:
        return f"There are no data on {format_list(latent)}, marked [latent]."
    causes = diagram.ancestors(exposure)
    if running not in causes:
        return f"{running} is not a cause of {exposure} in the diagram. If a cutoff assigns it, add that edge."
    if running in diagram.selected:
        return f"{running} is marked [selected], so the sample has only one value of it."
    is_parent = running in diagram.parents(exposure)
    if is_parent and not diagram.selected:
        return None
    assigned = [exposure] if is_parent else [node for node in diagram.children(running) if node in causes]
    cutoff = "the cutoff"
    while cutoff in diagram.attributes:
        cutoff += "'"
    edges = [Edge(running, "->", cutoff), *(Edge(cutoff, "->", node) for node in assigned)]
    extended = Diagram(diagram.attributes, {**diagram.links, **{edge: {} for edge in edges}})
    if check := check_instruments(extended, exposure, outcome, cutoff, running):
        return None
    remedy = f" If the cutoff assigns {format_list(assigned, 'or')}, make that the exposure." * (not is_parent)
    return check.explanation + remedy


def find_running_variables(diagram: Diagram, exposure: str, outcome: str) -> tuple[str, ...]:
    """Return the parents of `exposure` that could be a running variable, unlike a category or an identifier."""
    parents = (p for p in diagram.parents(exposure) if not all(column.categorical for column in diagram.columns(p)))
    return tuple(
        p
        for p in parents
        if p != outcome and not is_unit_name(p) and not explain_invalid_discontinuity(diagram, exposure, outcome, p)
    )


def find_pre_exposure_nodes(diagram: Diagram, exposure: str, outcome: str, running: str) -> tuple[str, ...]:
    """Return the measured nodes that must be continuous at the cutoff.

    An effect of `running` may change at the cutoff, as eligibility does, unless it has its own path to `outcome`.
    """
    graph = diagram.graph
    x, y, r = (diagram.to_bitset(node) for node in (exposure, outcome, running))
    outcome_causes = graph.remove_edges(out_of=x).get_ancestors(y)
    may_jump = graph.get_descendants(x | y) | (graph.get_descendants(r) & ~outcome_causes)
    return graph.to_names(graph.all_nodes & ~(may_jump | r | diagram.latent_set | diagram.selected_set))


def describe_discontinuity_design(diagram: Diagram, exposure: str, outcome: str, is_identified: bool) -> str | None:
    """Describe the design if it would identify the effect, or if one cause alone may leave adjustment no overlap."""
    causes = (*diagram.parents(exposure), *diagram.spouses(exposure))
    if is_identified:
        other_causes = diagram.graph.remove_edges(out_of=diagram.to_bitset(exposure)).get_ancestors(
            diagram.to_bitset(outcome)
        )
        if len(causes) > 1 or not diagram.to_bitset(causes) & other_causes:
            return None
    candidates = find_running_variables(diagram, exposure, outcome)
    if any(diagram.get_declared_column(node, "constant_within") for node in diagram.nodes):
        candidates = tuple(name for name in candidates if not is_time_name(name))  # A panel's period is no cutoff.
    if not candidates:
        return None
    return (
        f"If a cutoff in {format_list(candidates, 'or', max_items=5)} assigns {exposure}, regression discontinuity "
        "identifies the effect at that cutoff."
    )
