from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest

import dagwright as dw
from dagwright.diagram.edges import Edge, make_edge
from dagwright.diagram.model import Diagram
from tests.reasoning import oracle


def generate_perturbations(diagram):
    for tail, head in permutations(diagram.nodes, 2):
        forward, backward = Edge(tail, "->", head), Edge(head, "->", tail)
        kind = "reversal" if backward in diagram.links else "arrow"
        for name, edge, removed in ((kind, forward, backward), ("hidden cause", Edge(tail, "<->", head), None)):
            if edge in diagram.links or edge != make_edge(*edge):
                continue
            edges = {candidate: {} for candidate in (*diagram.links, edge) if candidate != removed}
            try:
                yield (name, edge), Diagram(diagram.attributes, edges)
            except dw.DiagramError:  # a cycle
                continue


def index_by_perturbation(result):
    edge_types = {"hidden cause": "<->"}
    return {(t.kind, make_edge(t.tail, edge_types.get(t.kind, "->"), t.head)): t for t in result}


def test_invalidating_edges_and_corrections_match_brute_force():
    kinds = Counter()
    for diagram, x, y, rng in oracle.generate_random_queries(70, size=6, selected=0.08):
        if not (sets := oracle.list_valid_adjustment_sets(diagram, x, y)):
            continue
        controls = rng.choice(sets)
        result = dw.fragility(diagram, x, y, controls)
        threats = index_by_perturbation(result)
        perturbed = dict(generate_perturbations(diagram))
        invalidating = {
            key for key, candidate in perturbed.items() if not oracle.is_valid_adjustment(candidate, x, y, controls)
        }
        assert set(threats) == invalidating, (diagram, x, y, controls)
        assert len(threats) == len(result.threats)
        for key, threat in threats.items():
            valid = oracle.list_valid_adjustment_sets(perturbed[key], x, y)
            assert threat.repairable == bool(valid)
            assert threat.open_path or threat.forbidden
            if valid:
                assert tuple(sorted({*controls, *threat.add} - {*threat.drop})) in valid
                min_changes = min(len(set(candidate) ^ set(controls)) for candidate in valid)
                assert len(threat.add) + len(threat.drop) == min_changes
            kinds[threat.kind] += 1
    assert min(kinds.values()) > 20


def test_invalidating_edges_are_complete_for_larger_diagrams_and_direct_effects():
    checked_count = 0
    for diagram, x, y, rng in oracle.generate_random_queries(60, size=10, arrows=0.22, bidirected=0.03):
        holding = rng.sample(oracle.list_measured_nodes(diagram, exclude=(x, y)), rng.randrange(2))
        if not (sets := list(dw.adjustment_sets(diagram, x, y, holding, kind="all"))):
            continue
        controls = rng.choice(sets)
        invalidating = {
            key
            for key, perturbed in generate_perturbations(diagram)
            if not dw.check_controls(perturbed, x, y, controls, holding)
        }
        assert set(index_by_perturbation(dw.fragility(diagram, x, y, controls, holding))) == invalidating
        checked_count += 1
    assert checked_count > 20


def test_truncation_is_reported():
    diagram = dw.parse_diagram("c -> {x y} x -> y p -> y z -> x")
    result = dw.fragility(diagram, "x", "y", "c", limit=2)
    assert (len(result.threats), result.cut_short) == (2, True)
    assert result.threats[0].link == "x <-> y"


def add_random_signs(diagram, rng):
    return Diagram(diagram.attributes, {edge: {"sign": rng.choice("+++-")} for edge in diagram.links})


def compute_linear_bias(diagram, x, y, controls, seed):
    rng, model = np.random.default_rng(seed), oracle.LinearModel(diagram)
    size = len(diagram.nodes)
    noise = np.diag(rng.uniform(0.2, 2, size))
    for (tail, edge_type, head, _), attributes in diagram.links.items():
        a, b = model.index[tail], model.index[head]
        coefficient = rng.uniform(0.2, 2) * int(f"{attributes['sign']}1")
        if edge_type == "->":
            model.coefficients[b, a] = coefficient
        else:
            loading = np.zeros(size)
            loading[[a, b]] = 1, coefficient
            noise += np.outer(loading, loading)
    total_effects = np.linalg.inv(np.eye(size) - model.coefficients)
    model.covariance = total_effects @ noise @ total_effects.T
    return model.compute_coefficient(x, y, [*controls, *diagram.selected]) - model.compute_effect(x, y)


def test_bias_direction_holds_in_linear_models():
    direction_counts = Counter()
    for unsigned, x, y, rng in oracle.generate_random_queries(700, size=6, arrows=0.45, selected=0.05):
        diagram = add_random_signs(unsigned, rng)
        controls = [node for node in oracle.list_measured_nodes(diagram, (x, y)) if rng.random() < 0.25]
        result = dw.fragility(diagram, x, y, controls)
        predictions = [(diagram, result.bias.direction)] if result.bias else []
        for threat in (edge for edge in result if edge.direction):
            edges = {**diagram.links, make_edge(threat.tail, "<->", threat.head): {"sign": "+"}}
            predictions.append((Diagram(diagram.attributes, edges), threat.direction))
        for (variant, direction), seed in product(predictions, range(2)):
            if direction:
                bias = compute_linear_bias(variant, x, y, controls, seed)
                assert bias * (1 if direction == "upward" else -1) > 0, (variant, x, y, controls)
                direction_counts[direction, variant is diagram] += 1
    assert len(direction_counts) == 4
    assert min(direction_counts.values()) > 30


@pytest.mark.parametrize("signs", list(product("+-", repeat=3)))
def test_bias_direction_holds_in_simulated_binary_data(signs):
    text = 'u [latent] u -> x [sign="{}"] u -> w [sign="{}"] w -> y [sign="{}"] c -> {{x y}} x -> y'
    direction = dw.fragility(dw.parse_diagram(text.format(*signs)), "x", "y", "c").bias.direction
    a, b, diagram = (int(f"{sign}1") for sign in signs)
    u, c, *noise = np.random.default_rng(0).standard_normal((5, 40_000))
    c = c > 0
    x, w = a * u**3 + c + noise[0] > 0, b * u + noise[1] > 0
    y0, y1 = (diagram * w * (1 + c) + 0.5 * level + noise[2] > 0 for level in (0, 1))
    adjusted = sum(s.mean() * (y1[s & x].mean() - y0[s & ~x].mean()) for s in (c, ~c))
    bias = adjusted - (y1.mean() - y0.mean())
    assert bias * (1 if direction == "upward" else -1) > 0.03


def test_no_direction_without_agreeing_signs():
    def infer_bias(text):
        return dw.fragility(dw.parse_diagram(f"x -> y {text}"), "x", "y", []).bias

    assert "no sign" in infer_bias('u -> x [sign="+"] u -> y').reason
    assert "opposite" in infer_bias('u -> {x y} [sign="+"] x <-> y [sign="-"]').reason
    with pytest.raises(dw.DiagramError, match="sign of u -> x"):
        infer_bias('u -> x [sign="up"]')
