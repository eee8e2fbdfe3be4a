"""Indicators of missingness, and the separation criteria of imputation and weighting (Mohan and Pearl 2021)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dagwright.diagram.attributes import parse_columns
from dagwright.diagram.graph import Graph, NodeSet, gather_union, iter_members
from dagwright.diagram.model import Diagram
from dagwright.errors import DiagramError
from dagwright.reasoning.graph.search import find_d_connected, find_minimal_separator, is_d_connected

Indicators = Mapping[str, tuple[str, ...]]
"""The nodes or columns that each indicator observes."""


def find_indicators(diagram: Diagram, *, strict: bool = False) -> Indicators:
    """Return the `observes` nodes, except those that draw the censoring of a time-to-event node.

    A value that names no variable is the author's own note, or an error if `strict`.
    """
    values = {node: each["observes"] for node, each in diagram.attributes.items() if "observes" in each}
    censoring = {name for node in diagram.nodes for name in diagram.find_censoring_nodes(node)} if values else ()
    indicators = {}
    for node, value in values.items():
        if node in censoring:
            continue
        try:
            is_one_name = value in diagram.attributes or value in diagram.column_names
            names = (value,) if is_one_name else tuple(column.name for column in parse_columns(value)) or (value,)
            if node in map(diagram.node_of, names):
                raise DiagramError(f'{node} observes itself. Draw a separate node, such as R [observes="{node}"].')
        except DiagramError:
            if strict:
                raise
        else:
            indicators[node] = names
    return indicators


def remove_indicators(diagram: Diagram, indicators: Iterable[str]) -> Diagram:
    """Return `diagram` with `indicators` as ordinary nodes. One that causes nothing is never a covariate."""
    attributes = {node: dict(values) for node, values in diagram.attributes.items()}
    indicators = set(indicators)
    for node in indicators:
        del attributes[node]["observes"]
        if "selected" not in attributes[node] and indicators.issuperset(diagram.children(node)):
            attributes[node]["latent"] = "1"
    return Diagram(attributes, diagram.links, diagram.source) if indicators else diagram


class WeightingStep(NamedTuple):
    """One factor of the probability of a complete row: a model of `indicator` where all of `given` are 1."""

    indicator: str
    predictors: tuple[str, ...]
    given: tuple[str, ...]


@dataclass(frozen=True)
class MissingnessGraph:
    graph: Graph
    observed_nodes: Mapping[int, NodeSet]
    """By the index of each indicator that is not selected."""
    measured: NodeSet
    """The nodes, other than indicators and selected nodes, that have data."""
    selected: NodeSet

    @classmethod
    def from_diagram(
        cls, diagram: Diagram, indicators: Indicators, unavailable: Iterable[str] = ()
    ) -> "MissingnessGraph":
        graph, selected = diagram.graph, diagram.selected_set
        observed_nodes = {
            graph.index[node]: diagram.to_bitset(map(diagram.node_of, names))
            for node, names in indicators.items()
            if node not in diagram.selected
        }
        unmeasured = diagram.latent_set | selected | diagram.to_bitset([*indicators, *unavailable])
        return cls(graph, observed_nodes, graph.all_nodes & ~unmeasured, selected)

    @cached_property
    def incomplete(self) -> NodeSet:
        return gather_union(self.observed_nodes, self.get_indicators(-1))

    def get_indicators(self, nodes: NodeSet) -> NodeSet:
        return sum(1 << index for index, observed in self.observed_nodes.items() if observed & nodes)

    def is_separable(self, node: NodeSet, indicators: NodeSet) -> bool:
        """Whether any measured nodes, complete or not, and other indicators separate `node` from `indicators`."""
        allowed = self.measured | self.get_indicators(-1)
        return find_minimal_separator(self.graph, indicators, node, allowed, self.selected) is not None

    def find_self_masking_nodes(self) -> NodeSet:
        """Return the nodes that their own indicator depends on, whatever else is measured."""
        nodes = (1 << index for index in iter_members(self.incomplete & self.measured))
        return sum(node for node in nodes if not self.is_separable(node, self.get_indicators(node)))

    def find_required_auxiliaries(self, variables: NodeSet) -> NodeSet | None:
        """Return a minimal set of further complete nodes given which `variables` are missing at random, or None."""
        incomplete = variables & self.incomplete
        allowed, given = self.measured & ~self.incomplete, variables & ~incomplete | self.selected
        return find_minimal_separator(self.graph, self.get_indicators(incomplete), incomplete, allowed, given)

    def extend_auxiliaries(self, variables: NodeSet, imputed: NodeSet, required: NodeSet = 0) -> NodeSet:
        """Add to `required` the complete nodes that predict `imputed` and open no path to their indicators."""
        graph, indicators = self.graph, self.get_indicators(imputed)
        base = variables & ~imputed | required | self.selected
        candidates = given = self.measured & ~(self.incomplete | variables | required)
        if indicators and is_d_connected(graph, indicators, imputed, base | given):
            given = 0
            for index in iter_members(candidates):
                if not is_d_connected(graph, indicators, imputed, base | given | 1 << index):
                    given |= 1 << index
        return required | given & find_d_connected(graph, imputed, base | given)

    def find_weighting_steps(self, variables: NodeSet) -> tuple[WeightingStep, ...] | None:
        """Factorise the probability of a complete row into models that can each be fitted, or return None."""
        ancestors = self.graph.get_ancestors(variables | self.get_indicators(variables) | self.selected) & self.measured
        auxiliary_sets = self.find_required_auxiliaries(variables) or 0, ancestors & ~self.incomplete, ancestors
        orderings = (self._order_indicators(variables | auxiliaries) for auxiliaries in auxiliary_sets)
        return next(filter(None, orderings), None)

    def _order_indicators(self, variables: NodeSet) -> tuple[WeightingStep, ...] | None:
        """Apply the chain rule. A factor may depend on incomplete nodes if it is independent of their indicators."""
        graph, pending, preceding, steps = self.graph, self.get_indicators(variables), 0, []
        while pending:
            for index in iter_members(pending):
                indicator, given = 1 << index, preceding | self.selected
                predictors = find_d_connected(graph, indicator, variables | given) & variables
                others = self.get_indicators(predictors) & ~preceding
                if not (
                    others & indicator or (others and is_d_connected(graph, indicator, others, predictors | given))
                ):
                    break
            else:
                return None
            steps.append(WeightingStep(graph.names[index], *map(graph.to_names, (predictors, preceding | others))))
            pending, preceding = pending ^ indicator, preceding | indicator
        return tuple(steps)
