"""Restrict an analysis to a subpopulation, which the diagram then treats as a selected sample."""

from dagwright.diagram.edges import make_edge
from dagwright.diagram.editing import add_link, add_node
from dagwright.diagram.model import Diagram
from dagwright.formula.subpopulation import parse_subpopulation
from dagwright.formula.tree import collect_variables
from dagwright.models.preparation.tables import filter_rows
from dagwright.tables.backends.table import Table


def restrict_to_subpopulation(diagram: Diagram, table: Table, text: str) -> tuple[Diagram, Table]:
    """Keep the rows that meet the condition `text`, and add a selected child of the nodes that it reads."""
    condition = parse_subpopulation(text, table.column_names)
    table = filter_rows(table, condition)
    headers = set(map(table.find_column, collect_variables(condition)))
    parents = [
        node for node in diagram.nodes if any(table.find_column(c.name) in headers for c in diagram.columns(node))
    ]
    if parents:
        name = "subpopulation"
        while name in diagram.nodes or table.find_column(name):
            name += "_"
        diagram = add_node(diagram, name).with_role("selected", [*diagram.selected, name])
        for parent in parents:
            diagram = add_link(diagram, make_edge(parent, "->", name))
    return diagram, table
