"""Add the verdict of the missingness graph to an identification."""

from collections.abc import Callable
from dataclasses import replace

from dagwright.diagram.model import Diagram
from dagwright.reasoning.identification.non_identifiability import NonIdentifiabilityReason
from dagwright.reasoning.identification.results import Identification
from dagwright.reasoning.missingness.graph import find_indicators
from dagwright.reasoning.missingness.recoverability import assess_recoverability


def add_recoverability(
    result: Identification, diagram: Diagram, identify_under: Callable[[Diagram], Identification]
) -> Identification:
    """`result` is that of `identify_under(diagram)`, which assumes that no value is missing."""
    indicators = find_indicators(diagram)
    incomplete = {diagram.node_of(name) for names in indicators.values() for name in names}

    def identify_without_optional_nodes(candidate: Diagram) -> Identification:
        """A covariate that only adds precision is not worth its missing values."""
        each = identify_under(candidate)
        while optional := incomplete.intersection(each.controls).difference(each.minimal):
            candidate = candidate.with_role("latent", [*candidate.latent, *optional])
            each = identify_under(candidate)
        return each

    def find_variables(candidate: Diagram) -> tuple[str, ...] | None:
        each = identify_without_optional_nodes(candidate)
        if each.formula is None and not each.strategy == result.strategy == "odds-ratio":
            return None
        nodes = each.formula.variables if each.formula else each.controls
        return (*nodes, *each.exposure, *each.outcome, *each.holding, *each.given)

    if result.strategy is None or not indicators:
        return result
    if (verdict := assess_recoverability(diagram, result._query, indicators, find_variables)) is None:
        return replace(identify_without_optional_nodes(diagram), _query=result._query, adjusted=result.adjusted)
    if verdict.method is None:
        kind = "missing" if verdict.supported else "undecided"
        obstacle = NonIdentifiabilityReason(kind=kind, nodes=verdict.incomplete, explanation=verdict.explanation)
        return Identification(
            _diagram=diagram, _query=result._query, given=result.given, obstacle=obstacle, missing_data=verdict
        )
    recovered = identify_without_optional_nodes(verdict._recoveries[verdict.method].diagram)
    population = result.population if verdict.population_wide else recovered.population
    return replace(
        recovered, _query=result._query, adjusted=result.adjusted, population=population, missing_data=verdict
    )
