"""The effects of base R, dplyr and data.table on a data frame."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from dagwright.formula.history import merge_histories, weaken_filters
from dagwright.formula.r.columns import MAX_CASES, ColumnTranslator, list_names
from dagwright.formula.r.syntax import (
    EMPTY,
    Argument,
    Call,
    Literal,
    Name,
    Node,
    is_call,
    make_call,
    map_operands,
    walk_nodes,
)
from dagwright.formula.r.values import Coding, Frame, get_scalar, match_arguments, to_vector
from dagwright.formula.tree import (
    UNKNOWN_SCALAR,
    Assignment,
    DataChange,
    Filter,
    History,
    Variable,
    make_operation,
    negate_condition,
)

_UNGROUPING_FUNCTIONS = (
    *("ungroup", "as.data.frame", "data.frame", "as_tibble", "tibble", "as.data.table", "data.table", "setDT"),
)
_UNCHANGING_FUNCTIONS = (
    *("copy", "arrange", "relocate", "collect", "droplevels", "zap_label", "zap_formats", "zap_labels", "glimpse"),
    *("invisible", "st_drop_geometry"),
)
_COLUMN_FUNCTIONS = ("mutate_all", "mutate_if", "clean_names", "rename_with", "rename_all", "rename_at", "setNames")
"""These may change any column, but keep every row."""
_STACKING_FUNCTIONS = ("rbind", "bind_rows", "union")
_APPENDING_FUNCTIONS = (*_STACKING_FUNCTIONS, "rbindlist", "full_join", "right_join", "complete", "add_row")
_RESTRICTING_JOINS = ("merge", "inner_join", "semi_join", "anti_join", "right_join", "full_join")
_ROW_NUMBER_FUNCTIONS = ("slice", "head", "tail", "sample_n", "sample_frac", "slice_sample", "distinct")


def apply_frame_function(call: Call, translator: ColumnTranslator) -> Frame:
    """Return the result of a function whose first argument is `translator.frame`."""
    function, arguments = call.function, call.arguments[1:]
    keywords = [keyword for keyword, _ in arguments if keyword]
    names = None if keywords else list_names(call.operands[1:])
    columns, translator.frame = translator.frame.columns, replace(translator.frame, columns=())
    translator.is_grouped = function in ("filter", "mutate", "transmute", "mutate_at")
    if function in _UNGROUPING_FUNCTIONS and not arguments:
        return replace(translator.frame, groups=())
    if function in _UNCHANGING_FUNCTIONS and (not arguments or function in ("arrange", "relocate")):
        pass
    elif function == "filter" and not keywords:
        for _, condition in arguments:
            translator.filter_rows(condition)
    elif function == "subset":
        if (subset := match_arguments(arguments, ("subset", "select", "drop")).get("subset")) is not None:
            translator.filter_rows(subset)
    elif function in ("mutate", "transmute", "transform", "update") and ".by" not in keywords:
        _apply_mutations(call, translator)
    elif function == "mutate_at":
        _apply_across(arguments, translator)
    elif function in _COLUMN_FUNCTIONS:
        mark_unknown_change(translator, "*")
    elif function == "within" and (assignments := _list_assignments(call.operands[-1])):
        for name, value in assignments:
            translator.assign_column(name, value)
    elif function in ("select", "rename"):
        _apply_renames(arguments, translator)
        if function == "rename" and len(keywords) < len(arguments):
            mark_unknown_change(translator, "*")
        elif function == "select" and not translator.frame.groups:  # Grouping columns are always retained.
            selected = _list_selected_names(Call("c", arguments), translator)
            return replace(translator.frame, columns=tuple(selected))
    elif function == "group_by" and names is not None:
        return replace(translator.frame, groups=tuple(names))
    elif (function == "drop_na" and names) or (function in ("drop_na", "na.omit") and columns and not arguments):
        for name in names or columns:
            translator.add_step(Filter(negate_condition(make_operation("is_missing", Variable(name)))))
    elif function in ("panel", "pdata.frame") and arguments and (panel := read_panel(arguments[0].value, translator)):
        frame = replace(translator.frame, panel=panel)
        return convert_to_factors(frame, panel) if function == "pdata.frame" else frame
    else:
        if function in _ROW_NUMBER_FUNCTIONS:
            translator.filter_rows(Literal(1.0))
        translator.frame = replace(translator.frame, history=_combine_histories(call, translator))
        mark_unknown_change(translator)
    return translator.frame


def apply_frame_index(call: Call, translator: ColumnTranslator) -> Frame:
    """Return `frame[rows, columns]`, or data.table's `frame[rows]` or `frame[rows, column := value]`."""
    rows, *rest = (value for keyword, value in call.arguments[1:] if keyword != "drop")
    translator.frame = replace(translator.frame, columns=())
    if not rest and (columns := _list_column_strings(rows, translator)):
        return replace(
            translator.frame, columns=columns
        )  # A selection of columns. In a data.table, numbers would select rows.
    # Only data.table evaluates bare column names inside brackets.
    translator.is_masked = not any(is_call(node, "$", "[[", "[") for node in walk_nodes(rows)) and _has_unbound_name(
        rows, translator
    )
    match rest:
        case [Call(":=", [(_, Name(name) | Literal(str(name))), (_, value)])]:
            translator.is_masked = True
            if rows == EMPTY:
                translator.assign_column(name, value)
            else:
                translator.replace_rows(name, rows, Call("[", (Argument(None, value), Argument(None, rows))))
            return translator.frame
    if rows != EMPTY and not is_call(rows, "order"):
        translator.filter_rows(rows)
    if len(rest) > 1 or any(is_call(node, ":=", ".", "list", ".call", "lapply") for node in rest):
        mark_unknown_change(translator)
    elif rest:
        return replace(translator.frame, columns=_list_column_strings(rest[0], translator))
    return translator.frame


def apply_replacement(target: Call, value: Node, translator: ColumnTranslator) -> Frame:
    """Return the frame after `target <- value`, where `target` is a part of it, such as `d$x[d$x < 0]`."""
    translator.is_masked, translator.frame = False, replace(translator.frame, columns=())
    column = _get_replaced_column(target, translator)
    rows: Node = EMPTY
    match target:
        case Call("[", [(_, Name()), (_, rows), (_, key)]):
            column = name if isinstance(name := get_scalar(translator.evaluate(key)), str) else None
        case Call("[", [(_, inner), (_, rows)]):
            column = _get_replaced_column(inner, translator)
        case Call("$", [(_, Call("[", [(_, Name()), (_, rows), (_, Name(""))])), (_, Name(name))]):
            column = name
    if column is None:
        # A replacement function on one column, such as levels(d$g), changes that column only.
        inner_column = _get_replaced_column(target.operands[0], translator) if target.arguments else None
        is_label = target.function == "attr" and target.operands[-1] in (Literal("label"), Literal("format.stata"))
        if not is_label and target.function not in ("label", "var_label", "rownames", "row.names"):
            mark_unknown_change(translator, *filter(None, [inner_column]))
    elif rows == EMPTY:
        translator.assign_column(column, value)
    else:
        if is_call(target.operands[0], "$") and not any(is_call(node, "which") for node in walk_nodes(rows)):
            # A logical index extends the vector to its own length, whereas row numbers may not.
            translator.frame = translator.frame.add_changes(DataChange("initialize", names=(column,)))
        translator.replace_rows(column, rows, value)
    return translator.frame


def select_unknown_group(call: Call, translator: ColumnTranslator) -> Frame:
    """Return one part of `split(d, d$g)` or `group_split(d, g)`, which stands for each of them."""
    nodes = (node for operand in call.operands[1:] for node in walk_nodes(operand))
    names = [node.name for node in nodes if isinstance(node, Name) and node.name not in (".", *translator.environment)]
    for name in names or translator.frame.groups:
        translator.add_step(Filter(make_operation("==", Variable(name), UNKNOWN_SCALAR)))
    mark_unknown_change(translator)
    return translator.frame


def mark_unknown_change(translator: ColumnTranslator, *names: str) -> None:
    translator.frame = translator.frame.add_changes(DataChange("unknown", names=names, obstacle=translator.obstacle))


def convert_to_factors(frame: Frame, names: Sequence[str | None]) -> Frame:
    """Mark columns as factors, as plm does with its index columns."""
    return replace(frame, codings={**dict.fromkeys(filter(None, names), Coding()), **frame.codings})


def read_panel(node: Node, translator: ColumnTranslator) -> tuple[str, str | None] | None:
    """Read the unit and time columns of `~unit + time` or `c("unit", "time")`."""
    match translator.evaluate(node):
        case Call("~", [(_, Call("+", [(_, Name(unit)), (_, Name(time))]))]) | (str(unit), str(time)):
            return unit, time
        case (str(unit),):
            return unit, None
    return None


def _combine_histories(call: Call, translator: ColumnTranslator) -> History:
    """Return the history of a call's result. The filters of a stacked or joined frame also select its rows."""
    history = translator.frame.history
    own = weaken_filters(history) if call.function in _APPENDING_FUNCTIONS else history
    if call.function not in (*_STACKING_FUNCTIONS, *_RESTRICTING_JOINS):
        return own
    values = [translator.evaluate(value) for keyword, value in call.arguments[1:] if keyword in (None, "y")]
    others = [value.history for value in values if isinstance(value, Frame)]
    shared_count = min((_count_shared_changes(history, other) for other in others), default=0)
    shared = history[:shared_count]
    # The first frame's changes come last, so that its definitions of derived columns prevail.
    merged = merge_histories(shared, others, translator.obstacle)[shared_count:]
    is_shared_exact = len(others) == len(values)
    return (*(shared if is_shared_exact else own[:shared_count]), *merged, *own[shared_count:])


def _list_column_strings(node: Node, translator: ColumnTranslator) -> tuple[str, ...]:
    elements = to_vector(translator.evaluate(node)) or ()
    return tuple(map(str, elements)) if all(isinstance(element, str) for element in elements) else ()


def _count_shared_changes(first: History, second: History) -> int:
    return sum(1 for _ in takewhile(bool, map(operator.eq, first, second)))


def _has_unbound_name(node: Node, translator: ColumnTranslator) -> bool:
    names = (part.name for part in walk_nodes(node) if isinstance(part, Name))
    return isinstance(node, Call) and any(name not in translator.environment for name in names)


def _get_replaced_column(target: Node, translator: ColumnTranslator) -> str | None:
    match target:
        case Call("$", [(_, Name()), (_, Name(name))]):
            return name
        case Call("[[", [(_, Name()), (_, key)]) if isinstance(text := get_scalar(translator.evaluate(key)), str):
            return text
    return None


def _apply_mutations(call: Call, translator: ColumnTranslator) -> None:
    assigned: list[str] = []
    for keyword, value in call.arguments[1:]:
        if keyword is None:
            _apply_across(value.arguments if isinstance(value, Call) and value.function == "across" else (), translator)
        elif not keyword.startswith("."):
            translator.assign_column(keyword, value)
            # transform evaluates every argument in the original frame.
            if call.function == "transform" and any(Name(name) in walk_nodes(value) for name in assigned):
                mark_unknown_change(translator, keyword)
            assigned.append(keyword)


def _apply_across(arguments: Sequence[Argument], translator: ColumnTranslator) -> None:
    """Apply `across(columns, function)`, if its columns are written out. Otherwise any column may change."""
    match arguments:
        case [(None, selection), (None, Name() | Call("~", [_]) as function)] if names := _list_selected_names(
            selection, translator
        ):
            for name in names:
                body = function.operands[0] if isinstance(function, Call) else make_call(function.name, Name("."))
                translator.assign_column(name, _substitute_column(body, name))
                # Every column is computed from the original values.
                if any(Name(other) in walk_nodes(body) for other in names):
                    mark_unknown_change(translator, name)
        case _:
            mark_unknown_change(translator, "*")


def _list_selected_names(selection: Node, translator: ColumnTranslator) -> list[str]:
    is_list = isinstance(selection, Call) and selection.function in ("c", "vars", "all_of")
    arguments = selection.arguments if isinstance(selection, Call) and is_list else [Argument(None, selection)]
    names: list[float | str] = []
    for keyword, node in arguments:
        is_column = isinstance(node, Name) and node.name not in translator.environment
        values = (node.name,) if isinstance(node, Name) and is_column else to_vector(translator.evaluate(node))
        if keyword or not values or not all(isinstance(value, str) for value in values):
            return []
        names += values
    return list(map(str, names)) if len(names) <= MAX_CASES else []


def _substitute_column(node: Node, name: str) -> Node:
    if isinstance(node, Call):
        return map_operands(node, lambda operand: _substitute_column(operand, name))
    return make_call("$", Name(".data"), Name(name)) if node in (Name("."), Name(".x")) else node


def _list_assignments(block: Node) -> list[tuple[str, Node]]:
    """Return the name and the value of each statement, or [] unless all are plain assignments."""
    assignments = []
    for statement in block.operands if isinstance(block, Call) and block.function == "{" else [block]:
        match statement:
            case Call("<-", [(_, Name(name)), (_, value)]):
                assignments.append((name, value))
            case _:
                return []
    return assignments


def _apply_renames(arguments: Sequence[Argument], translator: ColumnTranslator) -> None:
    new_names = {keyword for keyword, _ in arguments}
    for keyword, value in arguments:
        text = get_scalar(translator.evaluate(value)) if keyword and isinstance(value, Call) else None
        old_names = [text] if isinstance(text, str) else list_names([value])
        if keyword and old_names and old_names[0] not in new_names:
            frame = translator.frame.add_changes(DataChange("rename", Assignment(keyword, Variable(old_names[0]))))
            codings = {keyword if name == old_names[0] else name: coding for name, coding in frame.codings.items()}
            translator.frame = replace(frame, codings=codings)
        elif keyword:
            mark_unknown_change(translator, keyword)
        elif any(isinstance(node, Call) and _may_rename(node) for node in walk_nodes(value)):
            mark_unknown_change(translator, "*")


def _may_rename(call: Call) -> bool:
    """Whether a part of a selection may give new names, as in `c("old" = "new")` or `!!new := old`."""
    return call.function == ":=" or (call.function == "c" and any(keyword for keyword, _ in call.arguments))
