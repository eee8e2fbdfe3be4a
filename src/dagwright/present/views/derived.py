"""The moral graph."""

from dagwright.present.describe import view
from dagwright.present.document import Document, Paragraph, Table
from dagwright.reasoning.graph.derived import UndirectedGraph


@view.register
def describe_undirected_graph(result: UndirectedGraph) -> Document:
    lead = "The moral graph joins nodes that share an edge or a child, and has no arrowheads."
    return [Paragraph(lead, "lead"), Table(["Node", "Joined to"], result.edges)]
