"""What an audit says of hazard ratios, censoring and person-time."""

from collections.abc import Iterator

from dagwright.errors import format_list
from dagwright.formula.history import list_source_columns
from dagwright.reasoning.audit.node_map import FormulaNodeMap


def describe_follow_up(node_map: FormulaNodeMap) -> Iterator[str]:
    diagram, formula, outcome = node_map.diagram, node_map.formula, node_map.outcome
    if formula.follow_up:
        yield (
            "A hazard ratio is conditional on the covariates, and is not collapsible: adding a cause of "
            f"{outcome} changes it even without confounding. It also compares only those who are still at risk. "
            "For the effect on risk in the whole population, use estimate."
        )
        if censoring := node_map.censoring_nodes:
            yield f"Each risk set holds only the uncensored, so the verdicts condition on {format_list(censoring)}."
        else:
            yield "The verdicts assume that censoring is independent of the event time, given the model's variables."
        return
    used_columns = list_source_columns(formula)
    if (time := diagram.get_declared_column(outcome, "time")) and time not in used_columns:
        yield (
            f"{outcome} has the follow-up time {time}, which this model ignores. The verdicts hold only if nobody is "
            f"censored early. Otherwise use Surv({time}, {formula.response.label}) as the outcome."
        )
    if (person_time := diagram.get_declared_column(outcome, "person_time")) and person_time not in used_columns:
        yield (
            f"{outcome} has the person-time {person_time}, which this model ignores, so the verdicts are on counts. "
            f"For rates, use a Poisson model with offset(log({person_time}))."
        )
