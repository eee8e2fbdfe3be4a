"""The disjunctive cause criterion, for a partially known diagram."""

from dagwright.diagram.graph import find_reachable
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import DiagramError, format_list, format_suggestions
from dagwright.reasoning.graph.query import validate_query
from dagwright.result import Result, result_dataclass
from dagwright.spelling import format_option


@result_dataclass
class DisjunctiveCause(Result):
    controls: tuple[str, ...]
    causes_of_exposure: tuple[str, ...]
    causes_of_outcome: tuple[str, ...]
    instruments: tuple[str, ...]
    """The known instruments, which are excluded."""

    @property
    def assumptions(self) -> tuple[str, ...]:
        assumptions = [
            "Some set of the measured variables would remove all confounding, though you need "
            "not know which. Data cannot check this.",
            "No listed variable is affected by the exposure.",
            "Every measured pre-exposure cause of the exposure or the outcome is listed, indirect causes too.",
            "Selection into the sample does not bias the effect.",
        ]
        if self.instruments:
            assumptions.append(
                f"For {format_list(self.instruments)}: no effect on the outcome except through the "
                "exposure, and no cause shared with the outcome."
            )
        return tuple(assumptions)


def disjunctive_cause(
    diagram: Diagram | None = None,
    exposure: Names | None = None,
    outcome: Names | None = None,
    *,
    causes_of_exposure: Names = (),
    causes_of_outcome: Names = (),
    instruments: Names = (),
) -> DisjunctiveCause:
    """Adjust for each measured pre-exposure cause of exposure or outcome, except known instruments.

    If any set of the measured variables is valid, so is this one (VanderWeele and Shpitser 2011; VanderWeele 2019).
    Name the causes, or draw them in a diagram whose other arrows may be missing.
    """
    if diagram is not None and not isinstance(diagram, Diagram):
        options = format_list(map(format_option, ("causes_of_exposure", "causes_of_outcome")))
        raise DiagramError(f"Give a diagram, or use {options} instead.")
    exposure_causes, outcome_causes = _to_name_set(causes_of_exposure), _to_name_set(causes_of_outcome)
    if diagram is not None:
        query = validate_query(diagram, exposure, outcome)
        graph = query.graph
        pre_exposure = query.allowed & ~graph.get_descendants(query.exposure)
        exposure_causes.update(graph.to_names(graph.get_ancestors(query.exposure) & pre_exposure))
        causes = find_reachable(graph.parents, query.outcome, ~query.exposure)
        outcome_causes.update(graph.to_names(causes & pre_exposure))
    instrument_names = sorted(_to_name_set(instruments))
    for name in instrument_names:
        if name in outcome_causes:
            raise DiagramError(
                f"{name} is given as a cause of the outcome, so it cannot be an instrument. List "
                "an instrument only among the causes of the exposure."
            )
        if name not in exposure_causes:
            suggestions = format_suggestions(name, sorted(exposure_causes))
            raise DiagramError(
                f"The instrument {name!r} is not among the measured causes of the exposure.{suggestions}"
            )
    return DisjunctiveCause(
        controls=tuple(sorted((exposure_causes | outcome_causes).difference(instrument_names))),
        causes_of_exposure=tuple(sorted(exposure_causes)),
        causes_of_outcome=tuple(sorted(outcome_causes)),
        instruments=tuple(instrument_names),
    )


def _to_name_set(names: Names) -> set[str]:
    return {names} if isinstance(names, str) else set(names)
