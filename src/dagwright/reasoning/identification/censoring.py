"""Whether the drawn censoring of a time-to-event outcome is independent of it, given measured variables."""

from collections.abc import Iterable
from dataclasses import replace

from dagwright.diagram.model import Diagram
from dagwright.errors import format_list
from dagwright.reasoning.graph.paths import find_open_path
from dagwright.reasoning.identification.non_identifiability import NonIdentifiabilityReason
from dagwright.reasoning.identification.results import Identification
from dagwright.reasoning.implications.independence import separators


def unselect_censoring_nodes(diagram: Diagram, outcome: str) -> Diagram:
    """Censored observations stay in the sample, so a censoring node is neither selected nor a covariate."""
    if not (nodes := diagram.find_censoring_nodes(outcome)):
        return diagram
    diagram = diagram.with_role("selected", set(diagram.selected) - set(nodes))
    return diagram.with_role("latent", {*diagram.latent, *nodes})


def judge_censoring(diagram: Diagram, result: Identification) -> Identification:
    """Add the verdict on censoring to `result`, which holds the verdict had no one been censored."""
    (outcome,) = result.outcome
    given = (*result.exposure, *result.holding, *result.given, *result.controls)
    if (predictors := find_censoring_predictors(diagram, outcome, given)) is not None:
        return replace(result, censoring=describe_independent_censoring(diagram, outcome, [*given, *predictors]))
    nodes, explanation = diagram.find_censoring_nodes(outcome), explain_informative_censoring(diagram, outcome)
    obstacle = NonIdentifiabilityReason(kind="censoring", nodes=nodes, explanation=explanation)
    return Identification(_query=result._query, _diagram=diagram, given=result.given, obstacle=obstacle)


def describe_independent_censoring(diagram: Diagram, outcome: str, given: Iterable[str]) -> str:
    nodes = format_list(diagram.find_censoring_nodes(outcome))
    return f"Censoring ({nodes}) is independent of {outcome} given {format_list(given)}, so weighting corrects for it."


def find_censoring_predictors(
    diagram: Diagram, outcome: str, given: Iterable[str], unavailable: Iterable[str] = ()
) -> tuple[str, ...] | None:
    """Return a minimal set that, with `given`, separates `outcome` from its censoring, or None if there is none."""
    if not (nodes := diagram.find_censoring_nodes(outcome)):
        return ()
    # What the event or the censoring causes is not known at the start of follow-up.
    excluded = {*diagram.latent, *unavailable, *nodes, outcome, *diagram.descendants([outcome, *nodes])}
    allowed = [node for node in diagram.nodes if node not in excluded]
    separator = next(iter(separators(diagram, nodes, outcome, tuple(given), allowed=allowed)), None)
    return None if separator is None else tuple(sorted(separator))


def explain_informative_censoring(diagram: Diagram, outcome: str, unavailable: Iterable[str] = ()) -> str:
    nodes, graph = diagram.find_censoring_nodes(outcome), diagram.graph
    unmeasured = {*diagram.latent, *unavailable} - set(nodes)
    ancestors = set(diagram.ancestors([outcome, *nodes])) - {outcome, *nodes}
    given = diagram.to_bitset(ancestors - unmeasured) | diagram.selected_set
    path = find_open_path(graph, diagram.to_bitset(nodes), diagram.to_bitset(outcome), given)
    cause = f" No measured variable blocks the path {path.text}." if path else ""
    remedy = "Measure a variable on that path" if path and len(path.nodes) > 2 else "Measure their common causes"
    return (
        f"Censoring ({format_list(nodes)}) is informative about {outcome}, beyond what is measured.{cause} Those who "
        f"remain under observation then do not represent those who are censored. {remedy}, or follow them up."
    )
