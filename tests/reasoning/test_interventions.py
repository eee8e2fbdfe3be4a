"""Interventions and do-calculus, against exact populations."""

from random import Random

import pytest

import dagwright as dw
from tests.reasoning.population import Population, build_random_admg

CONFOUNDED = dw.parse_diagram('dag { x [exposure]; y [outcome]; c -> {x y}; x -> y [why="trial"]; x <-> y }')


def test_an_intervention_removes_every_arrowhead_and_nothing_else():
    mutilated = dw.intervene(CONFOUNDED, "x")
    assert (mutilated.edges, mutilated.bidirected) == ((("c", "y"), ("x", "y")), ())
    assert mutilated.exposures == ("x",)
    assert {"why": "trial"} in mutilated.links.values()


def test_random_assignment_identifies_or_gives_an_instrument():
    assert dw.identify(dw.randomize(CONFOUNDED)).minimal == ()
    imperfect = dw.identify(dw.randomize(CONFOUNDED, compliance=False))
    assert not imperfect.identified
    assert [instrument.node for instrument in imperfect.instruments] == ["x_assigned"]


def test_the_assignment_gets_a_new_name():
    diagram = dw.parse_diagram("dag { x_assigned -> y; x -> y }")
    assert dw.randomize(diagram, "x").parents("x") == ("x_assigned_",)


@pytest.mark.parametrize("rule", [1, 2, 3])
def test_a_rule_holds_when_its_equation_does(rule):
    rng, verdicts = Random(rule), []
    for seed in range(120):
        diagram = build_random_admg(rng, 5, arrows=0.4, bidirected=0.1)
        y, z, x, w = ({name: 1} for name in rng.sample(diagram.nodes, 4))
        x, w = (part if rng.random() < 0.7 else {} for part in (x, w))
        compute_probability = Population(diagram, seed).compute_probability
        baseline, observed, intervened = (
            compute_probability(y, x, w),
            compute_probability(y, x, z | w),
            compute_probability(y, x | z, w),
        )
        left, right = ((observed, baseline), (intervened, observed), (intervened, baseline))[rule - 1]
        check = dw.check_rule(diagram, rule, y, z, x, w)
        assert check.holds == (abs(left - right) < 1e-12), (diagram.to_dict(), check.equation)
        verdicts.append(check.holds)
    assert set(verdicts) == {False, True}


def test_factorisations_give_the_joint_distribution():
    rng = Random(4)
    for seed in range(60):
        diagram = build_random_admg(rng, 5)
        free = [node for node in diagram.nodes if not diagram.spouses(node)]
        do = dict.fromkeys(rng.sample(free, min(len(free), seed % 3)), 1)
        remaining = {node: rng.randint(0, 1) for node in diagram.nodes if node not in do}
        population = Population(diagram, seed)
        value = dw.factorize(diagram, do).evaluate(population.build_table(), remaining | do, "count")
        assert value == pytest.approx(population.compute_probability(remaining, do))


def test_intervening_on_a_confounded_node_adds_a_latent_factor():
    assert dw.factorize(CONFOUNDED, "x").text == ("P(c, y | do(x)) = Σ_{U1} P(U1) P(c) P(y | c, x, U1)")


def test_invalid_queries_are_rejected():
    with pytest.raises(dw.DagwrightError, match="rule must be"):
        dw.check_rule(CONFOUNDED, 4, "y", "x")
    with pytest.raises(dw.DiagramError, match="cannot be both"):
        dw.check_rule(CONFOUNDED, 1, "y", "x", do="x")
    with pytest.raises(dw.DiagramError, match="No node is left"):
        dw.factorize(CONFOUNDED, ["c", "x", "y"])
