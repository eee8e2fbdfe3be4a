"""Small random diagrams, and brute-force reference implementations of the definitions.

Nothing here uses Dagwright's searches: only a diagram's nodes, edges and roles.
"""

import random
from functools import cache
from itertools import chain, combinations

import numpy as np

from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram


def build_random_diagram(seed, size=7, arrows=0.35, bidirected=0.08, latent=0.12, selected=0.0):
    """Return a diagram on the nodes a, b, c..., in a shuffled causal order. Rates are probabilities."""
    rng = random.Random(seed)
    nodes = rng.sample("abcdefghijklmnopqrstuvwxyz"[:size], size)
    edges = {
        Edge(a, edge_type, b): {}
        for a, b in combinations(nodes, 2)
        for edge_type, probability in (("->", arrows), ("<->", bidirected))
        if rng.random() < probability
    }
    roles = {node: {} for node in nodes}
    for node in rng.sample(nodes, size - 2):
        if rng.random() < latent:
            roles[node] = {"latent": "1"}
        elif rng.random() < selected:
            roles[node] = {"selected": "1"}
    return Diagram(roles, edges)


def generate_random_queries(count, **options):
    """Yield (diagram, exposure, outcome, rng); the exposure usually comes first in causal order."""
    for seed in range(count):
        rng = random.Random(-seed - 1)
        diagram = build_random_diagram(seed, **options)
        pair = sorted(rng.sample(list_measured_nodes(diagram), 2), key=diagram.order.index)
        yield diagram, *(pair if rng.random() < 0.9 else pair[::-1]), rng


def list_measured_nodes(diagram, exclude=()):
    return [n for n in diagram.nodes if n not in {*diagram.latent, *diagram.selected, *exclude}]


def generate_subsets(items):
    items = sorted(items)
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))


def filter_minimal_sets(sets):
    sets = list(sets)
    return [s for s in sets if not any(set(other) < set(s) for other in sets)]


@cache
def find_descendants(diagram, node):
    """Return the node and its descendants."""
    return frozenset({node}).union(*(find_descendants(diagram, b) for a, b in diagram.edges if a == node))


@cache
def list_paths(diagram, x, y):
    """Return (nodes, edge_types) for each path from the tuple x to y with no interior node in either."""
    adjacency = {node: [] for node in diagram.nodes}
    for a, edge_type, b, _ in diagram.links:
        adjacency[a].append((edge_type, b))
        adjacency[b].append(("<-" if edge_type == "->" else edge_type, a))
    paths, pending = [], [((start,), ()) for start in x]
    while pending:
        nodes, edge_types = pending.pop()
        for edge_type, node in adjacency[nodes[-1]]:
            if node not in nodes and node not in x:
                (paths if node in y else pending).append(((*nodes, node), (*edge_types, edge_type)))
    return paths


def is_causal(path):
    return set(path[1]) == {"->"}


def is_open(diagram, path, given):
    nodes, edge_types = path
    for node, before, after in zip(nodes[1:], edge_types, edge_types[1:], strict=False):
        if before.endswith(">") and after.startswith("<"):
            if find_descendants(diagram, node).isdisjoint(given):
                return False
        elif node in given:
            return False
    return True


def is_separated(diagram, x, y, given=()):
    """x and y are names or tuples of names. Selected nodes count as given."""
    given = {*given, *diagram.selected}
    return not any(is_open(diagram, p, given) for p in list_paths(diagram, _to_tuple(x), _to_tuple(y)))


def is_valid_adjustment(diagram, x, y, controls):
    """Apply the adjustment criterion to the covariates and the selected nodes."""
    x, given = _to_tuple(x), {*controls, *diagram.selected}
    paths = [path for end in _to_tuple(y) for path in list_paths(diagram, x, (end,))]
    causal_nodes = {node for path in paths if is_causal(path) for node in path[0][1:]}
    return all(find_descendants(diagram, node).isdisjoint(given) for node in causal_nodes) and not any(
        is_open(diagram, path, given) for path in paths if not is_causal(path)
    )


def list_valid_adjustment_sets(diagram, x, y):
    candidates = list_measured_nodes(diagram, exclude=_to_tuple(x) + _to_tuple(y))
    return [s for s in generate_subsets(candidates) if is_valid_adjustment(diagram, x, y, s)]


class LinearModel:
    """A linear Gaussian model with random coefficients, and its exact population regressions."""

    def __init__(self, diagram, seed=0):
        rng = np.random.default_rng(seed)
        self.index = index = {node: k for k, node in enumerate(diagram.nodes)}
        self.coefficients = np.zeros((len(index), len(index)))
        noise = np.diag(rng.uniform(0.2, 2, len(index)))
        for a, b in diagram.edges:
            self.coefficients[index[b], index[a]] = rng.uniform(0.3, 2) * rng.choice([-1, 1])
        for pair in diagram.bidirected:
            loading = np.zeros(len(index))
            loading[[index[n] for n in pair]] = rng.uniform(0.3, 2, 2) * rng.choice([-1, 1], 2)
            noise += np.outer(loading, loading)
        total_effects = np.linalg.inv(np.eye(len(index)) - self.coefficients)
        self.covariance = total_effects @ noise @ total_effects.T

    def compute_effect(self, x, y, holding=()):
        coefficients = self.coefficients.copy()
        coefficients[[self.index[node] for node in holding]] = 0
        return np.linalg.inv(np.eye(len(coefficients)) - coefficients)[self.index[y], self.index[x]]

    def compute_coefficient(self, x, y, others):
        precision = self._compute_precision(y, x, *others)
        return -precision[0, 1] / precision[0, 0]

    def compute_variance(self, x, y, others):
        """Return n times the variance of x's fitted coefficient."""
        return self._compute_precision(x, *others)[0, 0] / self._compute_precision(y, x, *others)[0, 0]

    def _compute_precision(self, *nodes):
        rows = [self.index[node] for node in nodes]
        return np.linalg.inv(self.covariance[np.ix_(rows, rows)])


def _to_tuple(names):
    return (names,) if isinstance(names, str) else tuple(names)
