"""Apply the known weights of a selected node to a query."""

from dataclasses import replace

from dagwright.diagram.declarations import describe_ignored_declarations, resolve_declared_column
from dagwright.diagram.model import Diagram
from dagwright.diagram.selection_weights import remove_selection
from dagwright.effects.specification.options import Options
from dagwright.errors import DagwrightError, DataError, format_list
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table


def resolve_selection_weights(diagram: Diagram, table: Table, options: Options) -> tuple[Diagram, Options, list[str]]:
    """Return the diagram of the weighted population, the options with its weights, and notes."""
    notes = [note for node in diagram.selection_weights for note in describe_ignored_declarations(diagram, node, table)]
    columns = {node: resolve_declared_column(diagram, node, "weights", table) for node in diagram.selection_weights}
    weighted = {node: column for node, column in columns.items() if column}
    for node, column in weighted.items():
        _require_selected_rows(diagram, node, column, table)
    if len(names := dict.fromkeys(filter(None, (*weighted.values(), options.weights)))) > 1:
        raise DagwrightError(
            f"{format_list(names)} are all given as weights, in the diagram or in {format_option('weights')}. "
            "Multiply them into one column, and name that in the diagram."
        )
    if weighted:
        options = replace(options, weights=next(iter(names)))
        notes.append(
            f"Rows are weighted by {options.weights}, which undoes the selection on {format_list(weighted)}. The "
            "effect describes the population that was sampled from."
        )
    return remove_selection(diagram, weighted), options, notes


def _require_selected_rows(diagram: Diagram, node: str, weights: str, table: Table) -> None:
    name = diagram.columns(node)[0].name
    if not table.find_column(name) or name == weights:
        return
    if (
        len(table.load_dataset([name], categorical=[name], identifiers=[name], weights=weights).columns[name].levels)
        > 1
    ):
        raise DataError(
            f"{node} is marked [selected], so the sample should hold one value of it, but rows with several values of "
            f"{name} have a weight. Keep only the selected rows, or set {weights} to 0 in the others."
        )
