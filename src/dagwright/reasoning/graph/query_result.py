"""The base class of results for an exposure and an outcome."""

from dagwright.diagram.graph import NodeSet
from dagwright.reasoning.graph.query import GraphQuery
from dagwright.result import Result, result_dataclass


@result_dataclass
class QueryResult(Result):
    """A result that exposes the nodes of its query."""

    _query: GraphQuery

    @property
    def exposure(self) -> tuple[str, ...]:
        return self._get_names(self._query.exposure)

    @property
    def outcome(self) -> tuple[str, ...]:
        return self._get_names(self._query.outcome)

    @property
    def holding(self) -> tuple[str, ...]:
        return self._get_names(self._query.holding)

    def _get_names(self, nodes: NodeSet) -> tuple[str, ...]:
        return self._query.graph.to_names(nodes)
