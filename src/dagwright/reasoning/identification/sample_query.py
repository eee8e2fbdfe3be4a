"""The graph of the measured variables, in the population from which the rows come."""

from dagwright.diagram.graph import Graph, NodeSet, gather_union, iter_members
from dagwright.reasoning.graph.derived import project_latent_nodes
from dagwright.reasoning.graph.query import GraphQuery
from dagwright.reasoning.identification.id_algorithm import IdentificationQuery


def build_sample_query(query: GraphQuery, given: NodeSet, selected: NodeSet) -> IdentificationQuery:
    """Build the query for the selected population, with the unmeasured nodes projected out.

    Selection leaves each unit's mechanisms as they are, but associates the exogenous causes of all its ancestors. So
    the selected units have a causal diagram of their own, in which those nodes share an unmeasured confounder, and any
    formula that is valid for it is valid for them.
    """
    graph = query.graph
    if selected:
        ancestors = graph.get_ancestors(selected)
        associated = ancestors | gather_union(graph.spouses, ancestors)
        constant = selected & ~graph.get_descendants(query.intervened)
        graph = graph.remove_edges(out_of=constant)
        spouses = list(graph.spouses)
        for node in iter_members(associated):
            spouses[node] |= associated ^ 1 << node
        graph = Graph(graph.names, graph.parents, graph.children, spouses)
    latent = query.latent | selected & ~query.intervened
    return IdentificationQuery(project_latent_nodes(graph, latent), query.intervened, query.outcome, given)
