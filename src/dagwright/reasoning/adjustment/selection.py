"""Sample selection: the population that an effect describes, and case-control samples."""

from functools import partial

from dagwright.diagram.graph import NodeSet, find_reachable, gather_union
from dagwright.diagram.model import Diagram, Names
from dagwright.reasoning.adjustment.criterion import (
    find_canonical_set,
    is_valid_adjustment,
    resolve_constraints,
    validate_controls,
)
from dagwright.reasoning.graph.minimal_subset import find_minimal_subset
from dagwright.reasoning.graph.query import GraphQuery, validate_query
from dagwright.reasoning.graph.search import is_d_connected


def describe_population(query: GraphQuery, controls: NodeSet | None = None) -> str | None:
    """Describe the population to which the adjusted effect applies, or return None if no node is selected."""
    selection = _describe_selection(query, controls)
    if not query.weighted:
        return selection
    weighting = f"Use the known weights of {query.format_nodes(query.weighted)}, which undo that selection."
    return f"{weighting} {selection or 'The effect then describes the whole population.'}"


def _describe_selection(query: GraphQuery, controls: NodeSet | None) -> str | None:
    """The effect is that among those in the sample.

    The whole population has the same average effect if selection shares no
    cause with the outcome once the exposure is set. It has the same effect within each stratum if the covariates are
    valid alone and d-separate the outcome from selection (Correa, Tian and Bareinboim 2018).
    """
    graph, selected = query.graph, query.selected
    if not selected:
        return None
    population = f"the population selected on {query.format_nodes(selected)}"
    outcome_ancestors = find_reachable(graph.parents, query.outcome, ~query.intervened)
    if not (outcome_ancestors | gather_union(graph.spouses, outcome_ancestors)) & graph.get_ancestors(selected):
        return (
            f"The effect describes {population}. Selection is unrelated to the outcome's other "
            "causes, so the average effect is the same in the whole population."
        )
    if (
        controls
        and is_valid_adjustment(query._replace(selected=0), controls)
        and not is_d_connected(graph, query.outcome, selected, controls | query.intervened)
    ):
        return (
            f"The effect describes {population}. At given values of the covariates it is the same in "
            "the whole population, but the average there may differ."
        )
    return f"The effect describes {population}. In the whole population it may differ."


def find_case_control_set(
    diagram: Diagram,
    exposure: Names | None = None,
    outcome: Names | None = None,
    controls: Names | None = None,
    exclude: Names = (),
    holding: Names = (),
) -> tuple[str, ...] | None:
    """Return covariates under which a case-control sample gives the conditional odds ratio.

    They must be valid before that sampling and, with the outcome, separate the exposure from it (Didelez, Kreiner and
    Keiding 2010). Given `controls` are checked; otherwise a minimal set is found. The result is None if there is none,
    or if no selected node descends from the outcome.
    """
    query = validate_query(diagram, exposure, outcome, holding)
    allowed, _ = resolve_constraints(diagram, query, (), exclude)
    if controls is not None:
        covariates = validate_controls(diagram, query, controls)
        is_valid = not covariates & query.latent and is_odds_ratio_causal(query, covariates)
        return query.graph.to_names(covariates) if is_valid else None
    covariates = find_canonical_set(query, allowed)
    if not is_odds_ratio_causal(query, covariates):
        return None
    return query.graph.to_names(find_minimal_subset(covariates, partial(is_odds_ratio_causal, query)))


def find_odds_ratio_set(query: GraphQuery, required: NodeSet, allowed: NodeSet) -> NodeSet | None:
    """Return `required` with a minimal subset of `allowed` given which the odds ratio is causal, or None."""

    def is_sufficient(added: NodeSet) -> bool:
        return is_odds_ratio_causal(query, required | added) or is_valid_adjustment(query, required | added)

    added = find_canonical_set(query, allowed, required) & ~required
    return required | find_minimal_subset(added, is_sufficient) if is_sufficient(added) else None


def is_odds_ratio_causal(query: GraphQuery, controls: NodeSet) -> bool:
    """Return whether sampling depends on the outcome, and its odds ratio given `controls` is causal."""
    graph = query.graph
    sampling_nodes = query.selected & graph.get_descendants(query.outcome)
    source_query = query._replace(selected=query.selected & ~sampling_nodes)
    given = controls | source_query.selected | query.outcome | query.holding
    return (
        bool(sampling_nodes)
        and is_valid_adjustment(source_query, controls)
        and not is_d_connected(graph, query.exposure, sampling_nodes, given)
    )
