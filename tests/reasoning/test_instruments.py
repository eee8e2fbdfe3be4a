"""Instruments against the algebra of linear models, and against brute force."""

from itertools import combinations
from random import Random

import numpy as np
import pytest

import dagwright as dw
from dagwright.reasoning.identification.instruments import check_instruments
from tests.reasoning.population import build_random_admg, list_measured_nodes


class LinearModel:
    def __init__(self, diagram, seed):
        rng, self.index = np.random.default_rng(seed), {n: i for i, n in enumerate(diagram.nodes)}
        coefficients, noise = np.zeros((2, len(diagram.nodes), len(diagram.nodes)))
        for a, b in diagram.edges:
            coefficients[self.index[b], self.index[a]] = rng.uniform(0.5, 1.5)
        for pair in diagram.bidirected:
            loading = [rng.uniform(0.5, 1.5) * (node in pair) for node in diagram.nodes]
            noise += np.outer(loading, loading)
        self.effects = np.linalg.inv(np.eye(len(diagram.nodes)) - coefficients)
        self.covariance = self.effects @ (noise + np.eye(len(diagram.nodes))) @ self.effects.T
        self.selected = diagram.selected

    def identifies_effect(self, x, y, z, given):
        w, c = [self.index[n] for n in (*given, *self.selected)], self.covariance
        x, y, z = self.index[x], self.index[y], self.index[z]
        partial = c[z] - c[z, w] @ np.linalg.solve(c[np.ix_(w, w)], c[w])
        return abs(partial[x]) > 1e-9 and abs(partial[y] / partial[x] - self.effects[y, x]) < 1e-8


def generate_queries(count):
    rng = Random(7)
    for seed in range(count):
        diagram = build_random_admg(rng, 7, arrows=0.35, bidirected=0.12, latent=0.1, selected=seed % 4 // 3)
        names = list_measured_nodes(diagram)
        if len(names) > 3 and names[-1] in diagram.descendants(x := rng.choice(names[1:-1])):
            yield diagram, x, names[-1], [n for n in names[:-1] if n != x], LinearModel(diagram, seed)


def list_subsets(names):
    return [c for size in range(len(names) + 1) for c in combinations(names, size)]


def test_the_check_agrees_with_linear_algebra():
    valid_count = 0
    for diagram, x, y, others, model in generate_queries(150):
        for z in others:
            for given in list_subsets([n for n in others if n != z]):
                check = check_instruments(diagram, x, y, z, given)
                assert check.valid == model.identifies_effect(x, y, z, given), (diagram.to_dict(), x, z, given)
                valid_count += check.valid
    assert valid_count > 100


def test_every_ancestral_instrument_is_found_and_each_is_valid():
    conditional_count = 0
    for diagram, x, y, others, model in generate_queries(600):
        actual = list(dw.instruments(diagram, x, y))
        assert all(model.identifies_effect(x, y, instrument.node, instrument.given) for instrument in actual)
        conditional_count += any(instrument.given for instrument in actual)
        for z in set(others) - {instrument.node for instrument in actual}:
            trial = diagram if x in diagram.ancestors(z) else dw.intervene(diagram, x)
            causes = [n for n in others if n != z and n in trial.ancestors([y, z, *diagram.selected])]
            for given in list_subsets(causes):
                assert not model.identifies_effect(x, y, z, given), (diagram.to_dict(), x, z, given)
    assert conditional_count > 30


def test_descendant_of_mediator_is_never_a_covariate():
    diagram = dw.parse_diagram("dag { t -> m -> r; t <-> r; z <-> t; m -> d -> z }")
    assert not dw.instruments(diagram, "t", "r")
    assert "descendant of a mediator" in check_instruments(diagram, "t", "r", "z", "d").explanation


def test_controls_are_found_for_several_instruments_at_once():
    diagram = dw.parse_diagram("dag { {a b} -> x -> y; x <-> y; c -> {a y}; e -> {b y} }")
    assert check_instruments(diagram, "x", "y", ["a", "b"]).controls == ("c", "e")
    assert check_instruments(diagram, "x", "y", ["a", "b"], "c").open_path.text == "b <- e -> y"


def test_invalid_queries_are_rejected():
    diagram = dw.parse_diagram("dag { z -> x -> y }")
    with pytest.raises(dw.NotSupportedError, match="one exposure"):
        dw.instruments(diagram, ["z", "x"], "y")
    with pytest.raises(dw.DiagramError, match="both the outcome and an instrument"):
        check_instruments(diagram, "x", "y", "y")
