"""The immutable causal diagram, and its ancestry queries."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

from dagwright.diagram.attributes import (
    COLUMN_KEYS,
    ROLES,
    Attributes,
    NodeColumn,
    get_column_reference,
    normalize_name,
    normalize_node_attributes,
    parse_columns,
)
from dagwright.diagram.edges import Edge, NodePair, normalize_edges, sort_topologically
from dagwright.diagram.graph import Graph, NodeSet, gather_union
from dagwright.diagram.limits import MAX_EDGES, MAX_NODES, require_within_limit
from dagwright.errors import DiagramError, format_list, format_suggestions, require_choice
from dagwright.result import Result
from dagwright.spelling import format_option

Names = str | Iterable[str]


@dataclass(frozen=True, repr=False, init=False)
class Diagram(Result):
    """A causal diagram: an acyclic graph with directed and bidirected edges.

    `attributes` maps each node, and `links` each edge, to its attributes as text. A role is an attribute named in
    `ROLES` with the value "1". Listings are sorted by name.
    """

    attributes: Mapping[str, Attributes]
    links: Mapping[Edge, Attributes]
    source: str | None = field(default=None, compare=False)
    """The text that this was read from, so that writing it back can keep its comments."""

    def __init__(
        self, attributes: Mapping[str, Attributes], links: Mapping[Edge, Attributes], source: str | None = None
    ) -> None:
        raw_names = {*attributes, *(edge[0] for edge in links), *(edge[2] for edge in links)}
        require_within_limit(MAX_NODES, len(raw_names), "nodes")
        require_within_limit(MAX_EDGES, len(links), "arrows")
        names = {name: normalize_name(name) for name in raw_names}
        nodes: dict[str, dict[str, str]] = {name: {} for name in sorted(names.values())}
        for name, values in attributes.items():
            if values:
                nodes[names[name]].update(normalize_node_attributes(values))
        vars(self).update(
            attributes=MappingProxyType({n: MappingProxyType(values) for n, values in nodes.items()}),
            links=MappingProxyType(normalize_edges(links, names)),
            source=source,
        )
        vars(self)["order"] = sort_topologically(self.nodes, self.edges)

    order: tuple[str, ...] = field(init=False, compare=False)
    """The nodes in topological order."""

    def __hash__(self) -> int:
        return hash((self.nodes, tuple(self.links)))

    def __reduce__(self) -> tuple[Any, ...]:
        nodes = {node: dict(attributes) for node, attributes in self.attributes.items()}
        return Diagram, (nodes, {k: dict(attributes) for k, attributes in self.links.items()}, self.source)

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(self.attributes)

    @cached_property
    def edges(self) -> tuple[NodePair, ...]:
        return tuple((a, b) for a, edge_type, b, lag in self.links if edge_type == "->" and not lag)

    @cached_property
    def bidirected(self) -> tuple[NodePair, ...]:
        return tuple((a, b) for a, edge_type, b, lag in self.links if edge_type == "<->" and not lag)

    @cached_property
    def lagged(self) -> tuple[Edge, ...]:
        """The edges with a lag. They are in neither `edges` nor `bidirected`."""
        return tuple(edge for edge in self.links if edge.lag)

    @cached_property
    def exposures(self) -> tuple[str, ...]:
        return self._get_nodes_with_role("exposure")

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        return self._get_nodes_with_role("outcome")

    @cached_property
    def latent(self) -> tuple[str, ...]:
        return self._get_nodes_with_role("latent")

    @cached_property
    def adjusted(self) -> tuple[str, ...]:
        return self._get_nodes_with_role("adjusted")

    @cached_property
    def selected(self) -> tuple[str, ...]:
        return self._get_nodes_with_role("selected")

    @cached_property
    def isolated(self) -> tuple[str, ...]:
        """Nodes with no arrows: often one word of a name that was typed with a space."""
        endpoints = {end for edge in self.links for end in (edge.tail, edge.head)}
        return tuple(node for node in self.nodes if node not in endpoints)

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """Warnings about probable mistakes: an isolated node, a misspelt or misplaced role."""
        from dagwright.diagram.lint import lint_diagram

        return tuple(lint_diagram(self.attributes, self.links, self.isolated, self.source or ""))

    @cached_property
    def graph(self) -> Graph:
        if self.lagged:
            raise DiagramError(
                "This diagram has lagged arrows. Unroll it over a number of waves first, with "
                f"dw.unroll or `dagwright convert` and, for example, {format_option('waves', 3)}."
            )
        index = {name: i for i, name in enumerate(self.order)}
        parents, children, spouses = ([0] * len(index) for _ in range(3))
        for tail, head in self.edges:
            parents[index[head]] |= 1 << index[tail]
            children[index[tail]] |= 1 << index[head]
        for first, second in self.bidirected:
            spouses[index[first]] |= 1 << index[second]
            spouses[index[second]] |= 1 << index[first]
        return Graph(self.order, parents, children, spouses)

    @cached_property
    def latent_set(self) -> NodeSet:
        return self.to_bitset(self.latent)

    @cached_property
    def selected_set(self) -> NodeSet:
        return self.to_bitset(self.selected)

    @cached_property
    def selection_weights(self) -> Mapping[str, str]:
        """For each selected node whose inverse probabilities are known, their column."""
        return {node: name for node in self.selected if (name := self.get_declared_column(node, "weights"))}

    def to_bitset(self, names: Names | None) -> NodeSet:
        """Check one name or several against the diagram, and return them as a bitset."""
        bits, nodes = self.graph.bits, 0
        if type(names) is str and names in bits:
            return bits[names]
        try:
            for name in (names,) if isinstance(names, str) else () if names is None else names:
                nodes |= bits.get(name) or bits[normalize_name(name)]
        except KeyError as error:
            raise self._build_unknown_node_error(error.args[0]) from None
        except TypeError:
            raise DiagramError(f"Give a node's name or a list of names, not {names!r}.") from None
        return nodes

    def require_node(self, name: str) -> None:
        if name not in self.attributes:
            raise self._build_unknown_node_error(name)

    def parents(self, nodes: Names) -> tuple[str, ...]:
        return self._get_related_nodes(self.graph.parents, nodes)

    def children(self, nodes: Names) -> tuple[str, ...]:
        return self._get_related_nodes(self.graph.children, nodes)

    def spouses(self, nodes: Names) -> tuple[str, ...]:
        """The nodes that share an unmeasured confounder, `<->`, with these."""
        return self._get_related_nodes(self.graph.spouses, nodes)

    def ancestors(self, nodes: Names) -> tuple[str, ...]:
        """The direct and indirect causes. A node is not its own ancestor."""
        return self._get_related_nodes(self.graph.ancestors, self.parents(nodes))

    def descendants(self, nodes: Names) -> tuple[str, ...]:
        """The direct and indirect effects. A node is not its own descendant."""
        return self._get_related_nodes(self.graph.descendants, self.children(nodes))

    def columns(self, node: str) -> tuple[NodeColumn, ...]:
        """The data columns that a node represents: its `columns` attribute, else its own name."""
        self.require_node(node)
        columns = parse_columns(self.attributes[node].get("columns", "")) or (NodeColumn(node),)
        # With any other value, as in categorical="5 levels", the attribute is the author's own note.
        if self.attributes[node].get("categorical") == "1":
            return tuple(NodeColumn(column.name, categorical=True) for column in columns)
        return columns

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """Every data column that some node represents, or declares in an attribute such as `time`."""
        declared = (get_column_reference(values, key) for values in self.attributes.values() for key in COLUMN_KEYS)
        return tuple(dict.fromkeys([*self._nodes_by_column, *filter(None, declared)]))

    def get_declared_column(self, node: str, key: str) -> str | None:
        """The column that attribute `key`, one of `COLUMN_KEYS`, names. With data, use `resolve_declared_column`."""
        self.require_node(node)
        return get_column_reference(self.attributes[node], key)

    def find_censoring_nodes(self, node: str) -> tuple[str, ...]:
        """The nodes that draw the censoring of a time-to-event `node`: they observe its status or its time."""
        if not (time := self.get_declared_column(node, "time")):
            return ()
        names = {node, time, *(column.name for column in self.columns(node))}
        return tuple(name for name, values in self.attributes.items() if values.get("observes") in names)

    def node_of(self, name: str) -> str:
        """The node that has this name, or that represents the column of this name."""
        owners = self._nodes_by_column.get(name, [])
        if len(owners) > 1:
            raise DiagramError(f"The column {name} belongs to {format_list(owners)}. Give it to one node.")
        if name in self.attributes and owners not in ([], [name]):
            raise DiagramError(f"{name} is both a node and a column of {owners[0]}. Rename the node.")
        if name not in self.attributes and not owners:
            suggestions = format_suggestions(str(name), [*self.nodes, *self._nodes_by_column])
            remedy = suggestions or """ Add it as a node, or to a node's columns="..."."""
            raise DiagramError(f"The diagram has no variable {name!r}.{remedy}")
        return owners[0] if owners else name

    def unwrap_names(self, names: Names) -> tuple[str, ...]:
        """Return `names` with each `C(name)` reduced to `name`."""
        return tuple(self._unwrap_name(name) for name in ((names,) if isinstance(names, str) else names))

    def with_categorical(self, controls: Names | None) -> "Diagram":
        """Return a copy in which each node or column that `controls` writes as `C(name)` is categorical."""
        diagram = self
        for control in (controls,) if isinstance(controls, str) else controls or ():
            if (name := self._unwrap_name(control)) != control:
                node = self.node_of(name)
                columns = (
                    c._replace(categorical=c.categorical or name in (node, c.name)) for c in diagram.columns(node)
                )
                attributes = {**self.attributes[node], "columns": ", ".join(column.to_text() for column in columns)}
                diagram = Diagram({**diagram.attributes, node: attributes}, self.links, self.source)
        return diagram

    def _unwrap_name(self, name: str) -> str:
        is_wrapped = isinstance(name, str) and name.startswith("C(") and name.endswith(")")
        is_literal = not is_wrapped or name in self.attributes or name in self._nodes_by_column
        return name if is_literal else name[2:-1].strip().strip("`")

    def with_role(self, role: str, nodes: Names) -> "Diagram":
        """Return a copy in which exactly these nodes have the role."""
        require_choice("role", role, ROLES)
        role_nodes = dict.fromkeys((nodes,) if isinstance(nodes, str) else nodes)
        for node in role_nodes:
            self.require_node(node)
        attributes = {
            node: {k: v for k, v in values.items() if k != role} | ({role: "1"} if node in role_nodes else {})
            for node, values in self.attributes.items()
        }
        return Diagram(attributes, self.links, self.source)

    def to_dict(self) -> dict[str, Any]:
        names = ("nodes", "latent", "selected", "adjusted", "exposures", "outcomes")
        return {name: list(getattr(self, name)) for name in names} | {
            "edges": [list(pair) for pair in self.edges],
            "bidirected": [list(pair) for pair in self.bidirected],
            "lagged": [edge._asdict() for edge in self.lagged],
        }

    @cached_property
    def _nodes_by_column(self) -> dict[str, list[str]]:
        owners: dict[str, list[str]] = {}
        for node in self.nodes:
            for column in self.columns(node):
                owners.setdefault(column.name, []).append(node)
        return owners

    def _build_unknown_node_error(self, name: object) -> DiagramError:
        if owners := self._nodes_by_column.get(str(name)):
            return DiagramError(f"{name!r} is a column, not a node. Name its node, {owners[0]!r}.")
        waves = [repr(node) for node in self.nodes if node.rpartition("_")[0] == name]
        remedy = f" Did you mean {format_list(waves, 'or', max_items=4)}?" if waves else ""
        remedy = remedy or format_suggestions(str(name), self.nodes) or " Add it to the diagram."
        return DiagramError(f"The diagram has no variable {name!r}.{remedy}")

    def _get_nodes_with_role(self, role: str) -> tuple[str, ...]:
        return tuple(node for node, attributes in self.attributes.items() if role in attributes)

    def _get_related_nodes(self, table: Sequence[NodeSet], nodes: Names) -> tuple[str, ...]:
        return self.graph.to_names(gather_union(table, self.to_bitset(nodes)))


def require_diagram(diagram: object) -> Diagram:
    """Raise unless `diagram` is a `Diagram`, for example if it is a file name or text."""
    if not isinstance(diagram, Diagram):
        raise DiagramError(
            "The first argument must be a diagram, from dw.read_diagram(path) or dw.parse_diagram(text)."
        )
    return diagram
