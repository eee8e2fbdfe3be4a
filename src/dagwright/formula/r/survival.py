"""The arguments of `Surv()`, in a model's formula or in an earlier assignment."""

from dagwright.errors import FormulaError
from dagwright.formula.r.syntax import Call, Literal, Name, Node, format_node, is_call, make_call, walk_nodes
from dagwright.formula.r.values import match_arguments

SURV_PARAMETERS = ("time", "time2", "event")


def split_surv_call(call: Call) -> dict[str, Node]:
    """Return those of `SURV_PARAMETERS` that `call` gives, in that order."""
    arguments = match_arguments(call.arguments, (*SURV_PARAMETERS, "type", "origin"))
    kind = arguments.pop("type", None)
    if kind not in (None, Literal("right"), Literal("counting")) or not {"time"} <= arguments.keys() <= {
        *SURV_PARAMETERS
    }:
        raise FormulaError(
            f"{format_node(call)[:80]} is not supported. Write Surv(time, status) or Surv(start, stop, status)."
        )
    return {name: arguments[name] for name in SURV_PARAMETERS if name in arguments}


def find_surv_call(node: Node) -> Call | None:
    """Return the call in `Surv(...)` or `with(data, Surv(...))`."""
    inner = node.operands[-1] if isinstance(node, Call) and node.function == "with" and node.operands else node
    return inner if isinstance(inner, Call) and inner.function == "Surv" else None


def name_surv_column(name: str, parameter: str) -> str:
    """Return the derived column that holds one argument of the survival object `name`."""
    return f"{name} ({parameter})"


def list_surv_columns(name: str, call: Call) -> list[tuple[str, Node]]:
    """Return the columns that assigning `call` to `name` defines. An unsupported call gives an unknown time."""
    try:
        return [(name_surv_column(name, key), node) for key, node in split_surv_call(call).items()]
    except FormulaError:
        return [(name_surv_column(name, "time"), make_call("unsupported", call))]


def move_into_frame(target: Node, value: Node) -> Node:
    """Return `d$s` for `s <- Surv(d$time, ...)`, since a model of `d` finds the object in either scope."""
    if not (isinstance(target, Name) and isinstance(value, Call) and find_surv_call(value)):
        return target
    calls = (part for part in walk_nodes(value) if isinstance(part, Call) and is_call(part, "$", "with"))
    owners = {call.operands[0] for call in calls}
    return make_call("$", owner, target) if len(owners) == 1 and isinstance(owner := owners.pop(), Name) else target
