"""What a report says about a time-to-event outcome."""

from collections.abc import Iterator

from dagwright.effects.results.survival import SurvivalEffect
from dagwright.present.report.results import ReportResults


def find_time_column(results: ReportResults) -> str | None:
    """Return the outcome's column of follow-up times. With an estimate, the data have told it from a note."""
    if results.effect is not None:
        return results.effect.details.time if isinstance(results.effect, SurvivalEffect) else None
    diagram, outcomes = results.request.diagram, results.request.outcome
    time = diagram.get_declared_column(outcomes[0], "time") if len(outcomes) == 1 else None
    return time if time and (results.request.table is None or results.request.table.find_column(time)) else None


def describe_survival_outcome(results: ReportResults) -> str | None:
    """Define the potential outcome, and state the assumption about censoring."""
    if not (time := find_time_column(results)):
        return None
    horizon = getattr(results.effect, "horizon", results.request.options.get("horizon"))
    limit = "a horizon that the follow-up supports" if horizon is None else f"{time} = {horizon:g}"
    return (
        f"It is 1 if the event occurs by {limit}, had no one been censored, and otherwise 0, so its mean is a risk. "
        "Censoring must be independent of the event given the covariates, and must leave some follow-up to the horizon "
        "at each of their values."
    )


def describe_survival_methods(results: ReportResults) -> Iterator[str]:
    if not (time := find_time_column(results)):
        return
    effect = results.effect
    horizon = getattr(effect, "horizon", results.request.options.get("horizon"))
    limit = "the last time at which a quarter of each group is at risk" if horizon is None else f"{time} = {horizon:g}"
    yield f"The outcome is a time to event. We compare risks by {limit}, and restricted mean survival times."
    yield (
        "We allow for censoring by inverse probability of censoring weights, augmented by a model of the hazard (Rubin "
        "and van der Laan 2007), and do not assume proportional hazards."
    )
    if isinstance(effect, SurvivalEffect) and effect.details.competing_levels:
        yield "Other events compete, so risks are cumulative incidences (Aalen and Johansen 1978)."
    if isinstance(effect, SurvivalEffect) and effect.details.entry:
        yield f"Observations are at risk from {effect.details.entry} (delayed entry)."
    if results.sensitivity is not None and results.sensitivity.censoring:
        yield "We assess sensitivity to informative censoring by raising the hazard after it (Jackson et al. 2014)."
