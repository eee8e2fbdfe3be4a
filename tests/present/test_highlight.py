"""`classify_edges`, against a brute-force enumeration of paths."""

import random
from itertools import combinations, pairwise

import pytest

from dagwright import DiagramError, parse_diagram
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.reasoning.graph.edge_classification import classify_edges


def has_arrowhead_at(edge, node):
    return edge.mark == "<->" or edge.head == node


def generate_proper_paths(diagram, exposures, outcomes):
    stack = [([start], []) for start in exposures]
    while stack:
        nodes, edges = stack.pop()
        if nodes[-1] in outcomes:
            yield nodes, edges
        for edge in diagram.links:
            for source, target in ((edge.tail, edge.head), (edge.head, edge.tail)):
                if source == nodes[-1] and target not in nodes and target not in exposures:
                    stack.append(([*nodes, target], [*edges, edge]))


def classify_by_enumeration(diagram, exposures, outcomes, conditioned):
    conditioned_ancestors = {*conditioned, *diagram.ancestors(conditioned)}
    causal, biasing, always_biasing = set(), set(), set()
    for nodes, edges in generate_proper_paths(diagram, exposures, outcomes):
        edge_pairs = dict(zip(nodes[1:], pairwise(edges), strict=False))
        colliders = {n for n, pair in edge_pairs.items() if all(has_arrowhead_at(edge, n) for edge in pair)}
        if colliders - conditioned_ancestors or (edge_pairs.keys() - colliders) & set(conditioned):
            continue
        if not any(map(has_arrowhead_at, edges, nodes)):
            causal.update(edges)
            continue
        biasing.update(edges)
        always_biasing.update(edges if has_arrowhead_at(edges[0], nodes[0]) else ())
        always_biasing.update(edge for node in colliders for edge in edge_pairs[node])
    return causal, (biasing - causal) | always_biasing, bool(biasing)


def test_classification_matches_path_enumeration():
    rng, biased_count = random.Random(7), 0
    for _ in range(1500):
        names = rng.sample("abcdefgh", rng.randint(3, 8))
        density = rng.uniform(0.2, 0.55)
        edges = {
            Edge(a, edge_type, b): {}
            for a, b in combinations(names, 2)
            for edge_type, probability in (("->", density), ("<->", 0.06))
            if rng.random() < probability
        }
        diagram = Diagram({name: {} for name in names}, edges)
        rng.shuffle(names)
        exposures = [names.pop() for _ in range(1 + (len(names) > 3 and rng.random() < 0.25))]
        outcomes = [names.pop() for _ in range(1 + (len(names) > 1 and rng.random() < 0.25))]
        conditioned = [name for name in names if rng.random() < 0.3]
        causal, biasing, any_bias = classify_by_enumeration(diagram, exposures, outcomes, conditioned)
        actual = classify_edges(diagram, exposures, outcomes, conditioned)
        assert actual == (causal, biasing), (diagram, exposures, outcomes, conditioned)
        assert bool(actual.biasing) == any_bias
        biased_count += any_bias
    assert 300 < biased_count < 1200


def test_marked_controls_selected_and_held_nodes_all_count():
    diagram = parse_diagram(
        "dag { x [exposure] y [outcome] c [adjusted] s [selected] c -> {x y}  x -> {m s y}  y -> s  m -> y  m <-> y }"
    )
    actual = classify_edges(diagram, holding="m")
    assert actual.causal == {Edge("x", "->", "y")}
    assert {edge.tail + edge.head for edge in actual.biasing} == {"xs", "ys", "xm", "my"}
    assert Edge("c", "->", "y") in classify_edges(diagram, controls=[]).biasing
    with pytest.raises(DiagramError, match="both the exposure and a covariate"):
        classify_edges(diagram, controls="x")


def test_classification_scales_to_exponentially_many_paths():
    layers = [["x"], *([f"a{n}", f"b{n}"] for n in range(1500)), ["y"]]
    edges = {Edge(a, "->", b): {} for layer, next_layer in pairwise(layers) for a in layer for b in next_layer}
    actual = classify_edges(Diagram({}, edges), "x", "y")
    assert actual == (set(edges), set())
