"""Exact populations of random binary models, on which formulas can be checked numerically."""

from itertools import combinations, product

import numpy as np

from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram


def build_random_admg(rng, size, *, arrows=0.45, bidirected=0.2, latent=0.0, selected=0):
    """Return a random diagram with at most six `<->`, so that its population stays small."""
    names = rng.sample("abcdefghijklmnop", size)
    pairs = list(combinations(names, 2))
    edges = [Edge(a, "->", b) for a, b in pairs if rng.random() < arrows]
    edges += [Edge(a, "<->", b) for a, b in pairs if rng.random() < bidirected][:6]
    roles = {name: {"latent": "1"} if rng.random() < latent else {} for name in names}
    roles |= {name: {"selected": "1"} for name in rng.sample(names, selected)}
    return Diagram(roles, {edge: {} for edge in edges})


def list_measured_nodes(diagram):
    return [n for n in diagram.order if n not in diagram.latent + diagram.selected]


def list_assignments(names):
    return [dict(zip(names, bits, strict=True)) for bits in product((0, 1), repeat=len(names))]


class Population:
    """A node is 1 when its own uniform noise is below a random function of its causes."""

    def __init__(self, diagram, seed):
        rng = np.random.default_rng(seed)
        self.diagram = diagram
        self.order = [*diagram.bidirected, *diagram.order]
        self.causes = {pair: [] for pair in diagram.bidirected} | {
            node: [*diagram.parents(node), *(pair for pair in diagram.bidirected if node in pair)]
            for node in diagram.order
        }
        self.probability_tables = {n: rng.uniform(0.05, 0.95, (2,) * len(self.causes[n])) for n in self.order}
        self.grid = dict(zip(self.order, np.indices((2,) * len(self.order), sparse=True), strict=True))

    def compute_joint(self, do=()):
        """The distribution after `do`, of the units that are selected when nobody intervenes."""
        do, total = dict(do), 0
        for natural_values in self._list_natural_values(do):
            weight = np.ones((2,) * len(self.order))
            for node in self.order:
                low, high = self._get_noise_interval(node, self.grid[node], self.grid)
                if node in do:
                    weight = weight * (self.grid[node] == do[node])
                    low, high = 0, 1
                if node in natural_values:
                    natural_low, natural_high = self._get_noise_interval(
                        node, natural_values[node], self.grid | natural_values
                    )
                    low, high = np.maximum(low, natural_low), np.minimum(high, natural_high)
                weight = weight * np.maximum(high - low, 0)
            total = total + weight
        return total / total.sum()

    def compute_probability(self, values, do=(), given=()):
        joint = self.compute_joint(do) * self._build_mask(dict(given))
        return float((joint * self._build_mask(values)).sum() / joint.sum())

    def build_table(self):
        """One row for each combination of the measured nodes, with its probability in `count`."""
        names = sorted(list_measured_nodes(self.diagram))
        joint, rows = self.compute_joint(), list_assignments(names)
        probabilities = np.einsum(joint, range(joint.ndim), [self.order.index(n) for n in names])
        return {n: [row[n] for row in rows] for n in names} | {"count": probabilities.ravel().tolist()}

    def _list_natural_values(self, do):
        """List the possible values, without `do`, of the ancestors of selection that `do` affects."""
        selected = self.diagram.selected
        changed = {*do, *self.diagram.descendants(list(do))}
        free = sorted(changed.intersection(self.diagram.ancestors(selected)).difference(selected))
        return [natural_values | dict.fromkeys(selected, 1) for natural_values in list_assignments(free)]

    def _get_noise_interval(self, node, value, values):
        threshold = self.probability_tables[node][tuple(values[cause] for cause in self.causes[node])]
        return np.where(value, 0, threshold), np.where(value, threshold, 1)

    def _build_mask(self, values):
        mask = 1
        for node, value in values.items():
            mask = mask * (self.grid[node] == value)
        return mask
