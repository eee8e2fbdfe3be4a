"""The moral graph, in which d-separation is ordinary separation. It is searched, never built.

Among the ancestors of x, y and the given nodes, join two nodes if an edge joins them, or a path whose inner nodes are
all colliders. The given nodes d-separate x from y exactly when they cut that undirected graph (Lauritzen et al. 1990;
Richardson 2003 for `<->`).
"""

from dagwright.diagram.graph import Graph, NodeSet, find_reachable, gather_union

MAX_DIRECT_VISIT_COUNT = 6
"""Up to this many nodes, visiting each is faster than any shortcut."""


class MoralGraph:
    """The moral graph of the ancestral set `within`, without the arrows from `x` into `cut`."""

    __slots__ = ("cut", "graph", "within", "x")

    def __init__(self, graph: Graph, within: NodeSet, x: NodeSet = 0, cut: NodeSet = 0) -> None:
        self.graph = graph
        self.within = within
        self.x = x
        self.cut = cut

    def get_neighborhood(self, nodes: NodeSet) -> NodeSet:
        """Return the nodes and their neighbours."""
        graph = self.graph
        heads = nodes | self._get_children(nodes, self.within)
        if heads & graph.confounded_nodes:
            heads = find_reachable(graph.spouses, heads, self.within)
        return heads | self._get_parents(heads)

    def find_reachable_local(self, start: NodeSet, blockers: NodeSet) -> NodeSet:
        """Equivalent to `find_reachable`, but faster where nearly every node is a blocker."""
        neighborhood = self.get_neighborhood(start)
        return self.find_reachable(start, blockers) if neighborhood & ~(blockers | start | self.x) else neighborhood

    def find_reachable(self, start: NodeSet, blockers: NodeSet, targets: NodeSet = 0) -> NodeSet:
        """Return the nodes reachable from `start` without passing a blocker or x, and the blockers reached.

        The search visits the ancestors of `heads`, takes their children as the new `heads`, and repeats. A blocker
        reached from a parent is a collider, so it joins `heads` too. The search returns early on reaching `targets`. It
        is one function because calls would take a third of its time.
        """
        graph, x, cut = self.graph, self.x, self.cut
        ancestors, ancestor_children, parents = graph.ancestors, graph.ancestor_children, graph.parents
        blockers |= x
        unvisited = self.within
        passable = unvisited & ~blockers | start
        reached = heads = start
        while heads:
            previously_unvisited = unvisited
            children = unexplored = 0  # the children known so far, and the nodes that may have more
            while heads:
                node = heads.bit_length() - 1
                node_ancestors = ancestors[node]
                if not (remaining := node_ancestors & blockers):
                    visited = node_ancestors & unvisited
                    children |= ancestor_children[node]
                else:
                    # An ancestor that is no blocker's ancestor is reached for certain. Of those, only
                    # the children of the other ancestors have further parents.
                    blocker_ancestors = blocker_children = 0
                    while remaining:
                        blocker = remaining.bit_length() - 1
                        blocker_ancestors |= ancestors[blocker]
                        blocker_children |= ancestor_children[blocker]
                        remaining &= ~blocker_ancestors
                    visited = (node_ancestors ^ blocker_ancestors | heads & node_ancestors) & unvisited
                    unexplored |= visited
                    remaining = visited & (blocker_children | blocker_ancestors)
                    next_parents = self._get_parents(remaining) if remaining & cut else gather_union(parents, remaining)
                    reached |= next_parents
                    heads |= next_parents & passable
                unvisited ^= visited
                reached |= visited
                if reached & targets:
                    return reached
                heads &= unvisited
            heads = children & unvisited
            if unvisited and (unexplored := unexplored & passable):
                heads |= self._get_children(unexplored, unvisited)
            if confounded := (previously_unvisited ^ unvisited) & graph.confounded_nodes:
                heads |= gather_union(graph.spouses, confounded) & unvisited
            if heads & passable and unvisited.bit_count() > MAX_DIRECT_VISIT_COUNT:
                heads |= self._find_unblocked_descendants(heads & passable, blockers) & unvisited
        return reached

    def _find_unblocked_descendants(self, heads: NodeSet, blockers: NodeSet) -> NodeSet:
        """Return the descendants of the first head that descend from no blocker."""
        descendants = self.graph.descendants[(heads & -heads).bit_length() - 1] & self.within
        return descendants & ~self.graph.get_descendants(descendants & blockers)

    def _get_parents(self, nodes: NodeSet) -> NodeSet:
        parents, cut_nodes = self.graph.parents, nodes & self.cut
        if not cut_nodes:
            return gather_union(parents, nodes)
        return gather_union(parents, nodes ^ cut_nodes) | gather_union(parents, cut_nodes) & ~self.x

    def _get_children(self, nodes: NodeSet, candidates: NodeSet) -> NodeSet:
        graph, children = self.graph, 0
        if cut_nodes := nodes & self.x:
            children = gather_union(graph.children, cut_nodes) & candidates & ~self.cut
            nodes ^= cut_nodes
        budget = nodes.bit_count()
        if budget > MAX_DIRECT_VISIT_COUNT:
            # Scan the candidates' parents instead, if few of them descend from the nodes.
            ancestors, parents = graph.ancestors, graph.parents
            while candidates and budget:
                node = candidates.bit_length() - 1
                if parents[node] & nodes:
                    children |= 1 << node
                candidates &= ~(1 << node if ancestors[node] & nodes else ancestors[node])
                budget -= 1
        return children | gather_union(graph.children, nodes) & candidates if candidates else children
