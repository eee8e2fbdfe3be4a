"""The design objects of R's survey and srvyr packages: data frames whose later subsets are subpopulations."""

from dataclasses import replace

from dagwright.formula.r.columns import ColumnTranslator
from dagwright.formula.r.syntax import Call, Literal, Name, Node, format_node, is_call
from dagwright.formula.r.values import Frame, SurveyDeclaration, get_scalar, match_arguments
from dagwright.formula.tree import (
    LATER_STAGES_OBSTACLE,
    Assignment,
    Constant,
    DataChange,
    Filter,
    History,
    Survey,
    Variable,
    make_operation,
)

DESIGN_PARAMETERS = {
    "svydesign": ("ids", "probs", "strata", "variables", "fpc", "data", "nest", "check.strata", "weights"),
    "svrepdesign": ("variables", "repweights", "weights", "data"),
    "as.svrepdesign": ("data",),
    **dict.fromkeys(
        ("as_survey_design", "as_survey", "as_survey_rep"),
        ("data", "ids", "probs", "strata", "variables", "fpc", "nest", "check_strata", "weights"),
    ),
}
LONELY_PSU_OPTION = "survey.lonely.psu"
SINGLE_PSU_RULES_BY_OPTION = {
    "adjust": "centered",
    "certainty": "certainty",
    "remove": "certainty",
    "average": "scaled",
}
_WEIGHT_COLUMN = "(survey weight)"


def match_design_arguments(call: Call) -> dict[str, Node]:
    arguments = match_arguments(call.arguments, DESIGN_PARAMETERS[call.function])
    if (data := arguments.pop(".data", arguments.pop("design", None))) is not None:
        arguments["data"] = data
    return {name: node for name, node in arguments.items() if node != Name("NULL")}


def declare_survey(function: str, arguments: dict[str, Node], translator: ColumnTranslator) -> Frame:
    """Return `translator.frame` with the design. What cannot be honoured becomes an obstacle to fitting."""
    known = {*DESIGN_PARAMETERS[function]} - {"variables"}
    obstacles = [f"The argument {name} of {function}() is not supported." for name in arguments.keys() - known]
    if "rep" in function or "repweights" in arguments:
        obstacles = [
            f"Replicate weights ({function}) are not supported. If the data have strata and PSUs, use svydesign()."
        ]
        arguments = {}
    ids, strata, fpc, weights, probabilities = (
        _read_stages(arguments.get(name), translator) for name in ("ids", "strata", "fpc", "weights", "probs")
    )
    if fpc and (ids[1:] or fpc[1:]):
        obstacles.append(LATER_STAGES_OBSTACLE)
    if weights[1:] or probabilities[1:]:
        obstacles.append(f"Weights for each stage of {function}() are not supported. Give their product.")
    if not weights and (probabilities or (fpc and strata)):
        _derive_weights(probabilities, ids[:1], strata[:1], fpc, translator)
        weights = [_WEIGHT_COLUMN]
    frame = translator.frame.add_changes(*(DataChange("unknown", obstacle=text) for text in sorted(obstacles)))
    stratum, correction, cluster, weight = (names[0] if names else None for names in (strata, fpc, ids, weights))
    return replace(frame, survey=SurveyDeclaration(Survey(stratum, correction), cluster, weight, len(frame.history)))


def mark_subpopulations(frame: Frame) -> History:
    """Return the frame's history, with each filter that follows the declaration of its design marked."""
    start = frame.survey.history_length if frame.survey else len(frame.history)
    return tuple(
        change._replace(step=replace(change.step, is_subpopulation=True))
        if index >= start and isinstance(change.step, Filter)
        else change
        for index, change in enumerate(frame.history)
    )


def _read_stages(node: Node | None, translator: ColumnTranslator) -> list[str]:
    """Return a column for each stage of `~a + b`, `c(a, b)`, `a` or `data$a`. `~1` and `~0` have none."""
    if node is None:
        return []
    if isinstance(node, Name) and is_call(value := translator.environment.get(node.name), "~"):
        node = value  # type: ignore[assignment]
    node = node.operands[-1] if isinstance(node, Call) and node.function == "~" else node
    columns = []
    for operand in node.operands if isinstance(node, Call) and node.function in ("+", "c") else [node]:
        if isinstance(operand, Literal):
            columns += [operand.value] if isinstance(operand.value, str) else []
        elif isinstance(operand, Name) and isinstance(text := get_scalar(translator.evaluate(operand)), str):
            columns.append(text)
        elif (column := translator.get_column_name(operand)) is not None:
            columns.append(column)
        else:
            columns.append(f"({format_node(operand)})")
            crossed = [translator.get_column_name(part) or "" for part in getattr(operand, "operands", ())]
            if is_call(operand, "interaction") and all(crossed):
                translator.add_step(Assignment(columns[-1], Constant(0.0), "group", tuple(crossed)))
            else:
                translator.assign_column(columns[-1], operand)
    return columns


def _derive_weights(
    probabilities: list[str], ids: list[str], strata: list[str], fpc: list[str], translator: ColumnTranslator
) -> None:
    """Without weights, R inverts the probabilities, or else each stratum's sampling fraction."""
    one, weight = Constant(1.0), Variable(_WEIGHT_COLUMN)
    if probabilities:
        translator.add_step(Assignment(_WEIGHT_COLUMN, make_operation("/", one, Variable(probabilities[0]))))
        return
    # The reciprocals of the PSUs' sizes sum to their number.
    translator.add_step(Assignment(_WEIGHT_COLUMN, one, "count" if ids else None, (*strata, *ids) if ids else ()))
    translator.add_step(Assignment(_WEIGHT_COLUMN, make_operation("/", one, weight), "sum", tuple(strata)))
    size = Variable(fpc[0])
    branches = make_operation("/", size, weight), make_operation("/", one, size)
    translator.add_step(Assignment(_WEIGHT_COLUMN, make_operation("if", make_operation(">", size, one), *branches)))
