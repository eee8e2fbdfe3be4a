"""Seeded diagrams of five shapes, since random sparse graphs alone understate worst-case costs."""

import random
from collections.abc import Callable
from functools import cache

from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram

EdgeSet = set[tuple[int, int]]


def generate_sparse(node_count: int, rng: random.Random) -> EdgeSet:
    """Two edges per node, between uniformly random pairs."""
    return {tuple(sorted(rng.sample(range(node_count), 2))) for _ in range(2 * node_count)}


def generate_dense(node_count: int, rng: random.Random) -> EdgeSet:
    """Each possible edge with probability 0.3, capped at about 30 edges per node."""
    edge_probability = min(0.3, 60 / node_count)
    return {(a, b) for b in range(node_count) for a in range(b) if rng.random() < edge_probability}


def generate_layered(node_count: int, rng: random.Random) -> EdgeSet:
    """Layers of five nodes, each fully connected to the next."""
    return {(b - b % 5 - 5 + k, b) for b in range(5, node_count) for k in range(5)}


def generate_chain(node_count: int, rng: random.Random) -> EdgeSet:
    return {(b - 1, b) for b in range(1, node_count)}


def generate_deep(node_count: int, rng: random.Random) -> EdgeSet:
    """Each node causes three of the next twenty, so all are ancestors of the last."""
    return {(a, rng.randrange(a + 1, min(a + 21, node_count))) for a in range(node_count - 1) for _ in range(3)}


SHAPES: dict[str, Callable[[int, random.Random], EdgeSet]] = {
    "sparse": generate_sparse,
    "dense": generate_dense,
    "layered": generate_layered,
    "chain": generate_chain,
    "deep": generate_deep,
}


@cache
def get_node_names(node_count: int) -> tuple[str, ...]:
    """Return node names in topological order, shuffled so that it differs from their sort order."""
    return tuple(f"v{index:04}" for index in random.Random(0).sample(range(node_count), node_count))


@cache
def build_diagram(shape: str, node_count: int, seed: int = 0) -> Diagram:
    index_pairs = SHAPES[shape](node_count, random.Random(seed))
    node_names = get_node_names(node_count)
    edges = {Edge(node_names[a], "->", node_names[b]): {} for a, b in index_pairs}
    return Diagram({node: {} for node in node_names}, edges)
