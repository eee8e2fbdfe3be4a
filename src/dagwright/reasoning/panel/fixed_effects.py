"""What the fixed effects of a column block: the nodes that are declared `constant_within` it."""

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations

from dagwright.column_names import is_panel_unit_name
from dagwright.diagram.attributes import NodeColumn
from dagwright.diagram.edges import Edge, make_edge
from dagwright.diagram.model import Diagram
from dagwright.errors import format_list


def get_constant_nodes(diagram: Diagram) -> dict[str, str]:
    """Return each node that is declared `constant_within` a column, with that column."""
    declaring = (node for node, attributes in diagram.attributes.items() if "constant_within" in attributes)
    return {node: column for node in declaring if (column := diagram.get_declared_column(node, "constant_within"))}


def find_column_node(diagram: Diagram, column: str) -> str | None:
    """Return the node that represents `column`, if any."""
    owners = (node for node in diagram.nodes if any(each.name == column for each in diagram.columns(node)))
    return next(owners, None)


def find_determined_nodes(diagram: Diagram, columns: Iterable[str]) -> set[str]:
    """Return the nodes that are constant within one of `columns`, directly or through a coarser column."""
    constant_nodes, fixed_columns, determined = get_constant_nodes(diagram), set(columns), set[str]()
    while new_nodes := {node for node, column in constant_nodes.items() if column in fixed_columns} - determined:
        determined |= new_nodes
        fixed_columns.update(column.name for node in new_nodes for column in diagram.columns(node))
    return determined


def add_column_node(diagram: Diagram, column: str) -> tuple[Diagram, str]:
    """Return the diagram with a node for `column`, and that node's name."""
    if node := find_column_node(diagram, column):
        return diagram, node
    node = f"{column} (column)" if column in diagram.attributes else column
    attributes = {**diagram.attributes, node: {"columns": NodeColumn(column).to_text()}}
    edges = {Edge(node, "->", each): dict[str, str]() for each in find_determined_nodes(diagram, [column])}
    return Diagram(attributes, {**diagram.links, **edges}), node


def absorb_constant_nodes(diagram: Diagram, column: str, retained: Collection[str] = ()) -> Diagram:
    """Return the diagram for analyses that condition on `column`, whose node replaces the nodes that it determines.

    Those in `retained` keep their edges. Conditioning on a node also connects its parents, so they gain `<->` edges.
    """
    determined = find_determined_nodes(diagram, [column])
    diagram, identifier = add_column_node(diagram, column)
    absorbed = determined - {identifier, *retained, *diagram.selected}
    edges = {edge: values for edge, values in diagram.links.items() if absorbed.isdisjoint((edge.tail, edge.head))}
    causes = {*diagram.parents(absorbed), *diagram.spouses(absorbed)} - {identifier, *absorbed}
    edges |= {make_edge(first, "<->", second): {} for first, second in combinations(sorted(causes), 2)}
    neighbours = {*determined, *causes, *diagram.ancestors(absorbed), *diagram.children(absorbed)}
    reason = {"why": f"its fixed effects block {format_list(sorted(determined))}"}
    edges |= {Edge(identifier, "->", n): reason for n in neighbours - {identifier, *diagram.ancestors(identifier)}}
    attributes = {node: {**diagram.attributes[node], "latent": "1"} for node in absorbed}
    categorical = (
        each._replace(categorical=each.categorical or each.name == column) for each in diagram.columns(identifier)
    )
    attributes[identifier] = {**diagram.attributes[identifier], "columns": ", ".join(c.to_text() for c in categorical)}
    return Diagram({**diagram.attributes, **attributes}, edges)


def suggest_constant_within(diagram: Diagram, unit_columns: Collection[str] = ()) -> Iterator[str]:
    """Suggest the attribute for each latent node whose only parent is one of `unit_columns`, or is named as a unit."""
    constant_nodes = get_constant_nodes(diagram)
    for node in diagram.latent:
        parents = [edge.tail for edge in diagram.links if edge.head == node and edge.mark == "->"]
        if node not in constant_nodes and len(parents) == 1 and parents[0] not in diagram.latent:
            (column, *others) = (column.name for column in diagram.columns(parents[0]))
            if not others and (column in unit_columns or is_panel_unit_name(column)):
                yield (
                    f"The only parent of {node} is {parents[0]}. If {node} does not change within a {column}, mark it "
                    f'[constant_within="{column}"], so that fixed effects block it.'
                )
