"""Three graph queries in ciflypy and networkx, with graphs and rule tables built beforehand."""

import ciflypy
import networkx as nx

from dagwright.diagram.model import Diagram


def _build_rule_table(sets: str, start: str, *rules: str) -> ciflypy.Ruletable:
    lines = ["EDGES --> <--", f"SETS {sets}", f"START {start} AT X", "OUTPUT ...", *rules]
    return ciflypy.Ruletable("\n".join(lines), table_as_string=True)


ANCESTOR_RULES = _build_rule_table("X, W", "<--", "... | <-- | next not in W")
DESCENDANT_RULES = _build_rule_table("X", "-->", "... | --> | true")
OPEN_PATH_RULES = _build_rule_table("X, Z", "<--", "--> | <-- | current in Z", "... | ... | current not in Z")
OPEN_NON_CAUSAL_PATH_RULES = _build_rule_table(
    "X, Z, C",
    "<--",
    "--> | <-- | current in Z and next not in X",
    "... | --> | current not in Z and next not in X and (current not in X or next not in C)",
    "... | <-- | current not in Z and next not in X",
)
CLOSURE_RULES = _build_rule_table(
    "X, Z, A, T, C",
    "<--",
    "--> | <-- | next not in T or current not in C",
    "... | --> | current not in Z and next in A and (current not in T or next not in C)",
    "... | <-- | current not in Z and (next not in T or current not in C)",
)


class CiflyAdapter:
    """Nodes are integer indices, so that name lookup is not timed."""

    def __init__(self, diagram: Diagram) -> None:
        self.node_indices = {node: index for index, node in enumerate(diagram.nodes)}
        edges = [(self.node_indices[a], self.node_indices[b]) for a, b in diagram.edges]
        node_count = len(self.node_indices)  # an edge between two dummy nodes allocates the isolated nodes
        self.graph = ciflypy.Graph({"-->": [*edges, (node_count, node_count + 1)]}, ANCESTOR_RULES)
        self.children = [{self.node_indices[c] for c in diagram.children(node)} for node in diagram.nodes]

    def is_separated(self, x: int, y: int, conditioning_set: list[int]) -> bool:
        return y not in ciflypy.reach(self.graph, {"X": x, "Z": conditioning_set}, OPEN_PATH_RULES)

    def is_valid_set(self, x: int, y: int, controls: list[int]) -> bool:
        causal_children, forbidden = self._find_causal_nodes(x, y)
        if not set(controls).isdisjoint(forbidden):
            return False
        sets = {"X": x, "Z": controls, "C": causal_children}
        return y not in ciflypy.reach(self.graph, sets, OPEN_NON_CAUSAL_PATH_RULES)

    def find_minimal_set(self, x: int, y: int) -> set[int] | None:
        causal_children, forbidden = self._find_causal_nodes(x, y)
        ancestors = ciflypy.reach(self.graph, {"X": [x, y], "W": []}, ANCESTOR_RULES)
        allowed = set(ancestors).difference(forbidden, (x, y))
        sets = {"A": ancestors, "T": x, "C": causal_children}
        reached = ciflypy.reach(self.graph, sets | {"X": x, "Z": list(allowed)}, CLOSURE_RULES)
        if y in reached:
            return None
        nearest = allowed.intersection(reached)
        if not nearest:
            return nearest
        sets |= {"X": y, "Z": list(nearest)}
        return nearest.intersection(ciflypy.reach(self.graph, sets, CLOSURE_RULES))

    def _find_causal_nodes(self, x: int, y: int) -> tuple[list[int], list[int]]:
        outcome_ancestors = ciflypy.reach(self.graph, {"X": y, "W": x}, ANCESTOR_RULES)
        causal_children = list(self.children[x].intersection(outcome_ancestors))
        return causal_children, causal_children and ciflypy.reach(self.graph, {"X": causal_children}, DESCENDANT_RULES)


class NetworkxAdapter:
    """Edges are removed in place and restored, which is faster than a copy or a view."""

    def __init__(self, diagram: Diagram) -> None:
        self.node_indices = {node: index for index, node in enumerate(diagram.nodes)}
        self.graph = nx.DiGraph((self.node_indices[a], self.node_indices[b]) for a, b in diagram.edges)
        self.graph.add_nodes_from(self.node_indices.values())

    def is_separated(self, x: int, y: int, conditioning_set: list[int]) -> bool:
        return nx.is_d_separator(self.graph, x, y, set(conditioning_set))

    def is_valid_set(self, x: int, y: int, controls: list[int]) -> bool:
        edges, forbidden = self._remove_causal_edges(x, y)
        result = forbidden.isdisjoint(controls) and self.is_separated(x, y, controls)
        self.graph.add_edges_from(edges)
        return result

    def find_minimal_set(self, x: int, y: int) -> set[int] | None:
        edges, forbidden = self._remove_causal_edges(x, y)
        result = nx.find_minimal_d_separator(self.graph, x, y, restricted=set(self.graph) - forbidden)
        self.graph.add_edges_from(edges)
        return result

    def _remove_causal_edges(self, x: int, y: int) -> tuple[list[tuple[int, int]], set[int]]:
        causal_children = (nx.ancestors(self.graph, y) | {y}).intersection(self.graph[x])
        forbidden = {node for layer in nx.bfs_layers(self.graph, list(causal_children)) for node in layer}
        edges = [(x, node) for node in causal_children]
        self.graph.remove_edges_from(edges)
        return edges, forbidden
