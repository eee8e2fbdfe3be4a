"""The conditions for natural effects, against brute force and cross-world truth."""

from itertools import combinations
from random import Random

import numpy as np
import pandas as pd
import pytest

import dagwright as dw
from dagwright.reasoning.identification.mediation import check_mediation
from tests.reasoning.population import Population, build_random_admg, list_measured_nodes


def generate_queries(count):
    rng = Random(8)
    for _ in range(count):
        diagram = build_random_admg(rng, 6, arrows=0.5, bidirected=0.08, latent=0.08)
        names = list_measured_nodes(diagram)
        if len(names) > 3:
            x, y = rng.choice(names[:3]), names[-1]
            candidates = [n for n in names if n in diagram.descendants(x) and n in diagram.ancestors(y)]
            if candidates:
                mediators = rng.sample(candidates, rng.randint(1, min(2, len(candidates))))
                yield diagram, x, y, mediators, [n for n in names if n not in (x, y, *mediators)]


def simulate_cross_world_mean(population, x, y, mediators, size=100_000):
    """Simulate the mean outcome under x = 1, with the mediators as they would be under x = 0."""
    noise = np.random.default_rng(0).random((len(population.order), size))

    def simulate_values(fixed):
        values = {}
        for node, node_noise in zip(population.order, noise, strict=True):
            probability = population.probability_tables[node][tuple(values[c] for c in population.causes[node])]
            values[node] = fixed.get(node, (node_noise < probability).astype(int))
        return values

    untreated = simulate_values({x: 0})
    return simulate_values({x: 1} | {m: untreated[m] for m in mediators})[y].mean()


def evaluate_mediation_formula(table, x, y, mediators, controls):
    def compute_mean(rows):
        return np.average(rows[y], weights=rows["count"])

    total = 0
    for _, stratum in pd.DataFrame(table).assign(all=0).groupby(["all", *controls]):
        weight = stratum["count"].sum() / stratum["count"][stratum[x] == 0].sum()
        for _, cell in stratum.groupby(mediators):
            total += weight * cell["count"][cell[x] == 0].sum() * compute_mean(cell[cell[x] == 1])
    return total


def test_accepted_controls_give_the_cross_world_mean():
    checked_count = 0
    for seed, (diagram, x, y, mediators, _) in enumerate(generate_queries(120)):
        if check := check_mediation(diagram, x, y, mediators):
            population = Population(diagram, seed)
            value = evaluate_mediation_formula(population.build_table(), x, y, mediators, check.controls)
            assert value == pytest.approx(simulate_cross_world_mean(population, x, y, mediators), abs=0.006)
            checked_count += 1
    assert checked_count > 15


def test_controls_are_found_whenever_some_exist():
    verdicts = set()
    for diagram, x, y, mediators, others in generate_queries(500):
        sets = [c for size in range(len(others) + 1) for c in combinations(others, size)]
        exists = any(check_mediation(diagram, x, y, mediators, controls) for controls in sets)
        assert check_mediation(diagram, x, y, mediators).valid == exists, (diagram.to_dict(), x, mediators)
        verdicts.add(exists)
    assert verdicts == {False, True}


def test_a_recanting_witness_is_named_and_the_controlled_effect_offered():
    diagram = dw.parse_diagram("dag { x -> {l y}; l -> {m y}; m -> y }")
    check = check_mediation(diagram, "x", "y", "m")
    assert (check.valid, check.witnesses, check.controlled) == (False, ("l",), True)
    assert "recanting witness" in check.explanation
    assert check_mediation(diagram, "x", "y", ["l", "m"])


def test_invalid_covariates_report_open_path_and_correction():
    diagram = dw.parse_diagram("dag { x -> {m y}; m -> y; c -> {m y} }")
    explanation = check_mediation(diagram, "x", "y", "m", controls=[]).explanation
    assert "m <- c -> y" in explanation
    assert "Adjust for c" in explanation
    assert not check_mediation(diagram, "x", "y", "m", exclude="c")


def test_a_mediator_must_be_on_a_causal_path():
    with pytest.raises(dw.DiagramError, match="passes through c"):
        check_mediation(dw.parse_diagram("dag { c -> x -> y }"), "x", "y", "c")
