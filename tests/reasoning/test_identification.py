"""Verdicts against brute force, and formulas against exact populations."""

import json
from collections import Counter
from itertools import combinations, pairwise
from random import Random

import networkx as nx
import pytest

import dagwright as dw
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.reasoning.graph.query import validate_query
from dagwright.reasoning.identification.formula import Formula
from dagwright.reasoning.identification.id_algorithm import build_id_expression, find_hedge
from dagwright.reasoning.identification.sample_query import build_sample_query
from tests.reasoning.population import Population, build_random_admg, list_measured_nodes

NAPKIN = "dag { w -> z -> x -> y; w <-> x; w <-> y }"


def list_subsets(items):
    items = sorted(items)
    return [set(c) for size in range(len(items) + 1) for c in combinations(items, size)]


def generate_queries(seed, count, *, given=0, **options):
    rng = Random(seed)
    while count:
        diagram = build_random_admg(rng, rng.randint(4, 7), **options)
        names = list_measured_nodes(diagram)
        if len(names) < 3 + given:
            continue
        y = [names.pop(rng.choice((-1, -1, -2)))]
        rng.shuffle(names)
        x = [names.pop() for _ in range(rng.choice((1, 1, 2)))]
        conditioned = [names.pop() for _ in range(given)]
        if names and rng.random() < 0.15:
            y.append(names.pop())
        count -= 1
        yield diagram, x, y, conditioned


def assert_formula_is_exact(diagram, formula, seed=0):
    rng, population = Random(seed), Population(diagram, seed)
    y, x, given = (
        {name: rng.randint(0, 1) for name in names} for names in (formula.outcome, formula.intervened, formula.given)
    )
    value = formula.evaluate(population.build_table(), y | x | given, "count")
    truth = population.compute_probability(y, x, given)
    assert value == pytest.approx(truth, abs=1e-10), (diagram.to_dict(), formula.text)


def has_hedge(diagram, x, y):
    """Try every pair of sets against the definition (Shpitser and Pearl 2006)."""
    directed, bidirected = nx.DiGraph(diagram.edges), nx.Graph(diagram.bidirected)
    for graph in (directed, bidirected):
        graph.add_nodes_from(diagram.nodes)

    def find_ancestors(nodes, within):
        return set(nodes).union(*(nx.ancestors(directed.subgraph(within), n) for n in nodes))

    connected_sets = [s for s in list_subsets(diagram.nodes) if s and nx.is_connected(bidirected.subgraph(s))]
    causes = find_ancestors(y, set(diagram.nodes) - set(x))
    return any(
        find_ancestors(small, large) == large
        for small in connected_sets
        if small <= causes
        for large in connected_sets
        if small < large and large & set(x)
    )


def test_verdicts_match_a_search_for_hedges():
    verdicts = Counter()
    for diagram, x, y, _ in generate_queries(1, 150, latent=0.1, bidirected=0.25):
        result = dw.identify(diagram, x, y)
        assert result.identified != has_hedge(dw.latent_projection(diagram), x, y), diagram.to_dict()
        assert result.supported
        verdicts[result.identified] += 1
    assert min(verdicts.values()) > 20


@pytest.mark.parametrize("given", [0, 1, 2])
@pytest.mark.parametrize("selected", [0, 1])
def test_formulas_give_the_true_effect(given, selected):
    strategies = Counter()
    options = {"given": given, "selected": selected, "latent": 0.1}
    for seed, (diagram, x, y, conditioned) in enumerate(generate_queries(2, 100 if given else 500, **options)):
        result = dw.identify(diagram, x[0], y, holding=x[1:], given=conditioned)
        json.dumps(result.to_dict())
        if result.identified and strategies[result.strategy] < 40:
            assert_formula_is_exact(diagram, result.formula, seed)
            strategies[result.strategy] += 1
    assert len(strategies) >= (2 if given else 3)


def test_the_id_algorithm_alone_gives_the_true_effect():
    checked_count = 0
    for seed, (diagram, x, y, _) in enumerate(generate_queries(3, 300, bidirected=0.3)):
        query = build_sample_query(validate_query(diagram, x, y), 0, 0)
        if not find_hedge(query):
            names = {"outcome": tuple(y), "intervened": tuple(x)}
            assert_formula_is_exact(
                diagram, Formula(**names, expression=build_id_expression(query), _diagram=diagram), seed
            )
            checked_count += 1
    assert checked_count > 100


@pytest.mark.parametrize(
    ("text", "strategy"),
    [
        (NAPKIN, "id-formula"),
        ("dag { x -> {m n} -> y; x <-> y }", "front-door"),
        ("dag { x -> m -> y; x <-> y; c -> {x m y} }", "front-door"),
        ("dag { x -> m -> y; x <-> y; x -> s; s [selected] }", "front-door"),
        ("dag { a -> b -> c -> d -> x -> y; a <-> c; a <-> x; a <-> y; c <-> x }", "id-formula"),
        ("dag { y -> x }", "id-formula"),
    ],
)
def test_known_diagrams_use_the_expected_strategy(text, strategy):
    diagram = dw.parse_diagram(text)
    result = dw.identify(diagram, "x", "y")
    assert result.strategy == strategy
    assert_formula_is_exact(diagram, result.formula)


def test_front_door_sets_are_minimal():
    diagram = dw.parse_diagram("dag { x -> m -> y; x <-> y; c -> {m y}; idle -> x }")
    result = dw.identify(diagram, "x", "y")
    assert (result.mediators, result.controls) == (("m",), ("c",))


def test_a_front_door_is_found_whenever_one_exists():
    def is_front_door(diagram, x, y, m, w):
        def remove_outgoing_edges(nodes):
            edges = {k: {} for k in diagram.links if k.mark == "<->" or k.tail not in nodes}
            return Diagram(diagram.attributes, edges)

        return (
            y not in remove_outgoing_edges(m).descendants(x)
            and dw.separated(remove_outgoing_edges({x}), x, m, w)
            and dw.separated(remove_outgoing_edges(m), m, y, w | {x})
        )

    rng, front_door_count = Random(4), 0
    for _ in range(400):
        diagram = build_random_admg(rng, 6, bidirected=0.1)
        x, y = diagram.order[2], diagram.order[-1]
        diagram = Diagram(diagram.attributes, {**diagram.links, Edge(x, "<->", y): {}})
        descendants = set(diagram.descendants(x))
        if y in descendants and (x, y) not in diagram.edges:
            mediator_sets, others = (
                list_subsets(descendants - {y})[1:],
                list_subsets(set(diagram.nodes) - descendants - {x}),
            )
            exists = any(is_front_door(diagram, x, y, m, w) for m in mediator_sets for w in others)
            assert (dw.identify(diagram, x, y).strategy == "front-door") == exists, diagram.to_dict()
            front_door_count += exists
    assert front_door_count > 10


def test_g_formula_stages_list_their_covariates():
    diagram = dw.parse_diagram("dag { c -> {a y}; a -> {l y}; l -> b -> y; l <-> y }")
    result = dw.identify(diagram, "a", "y", holding="b")
    assert [(s.node, s.controls) for s in result.stages] == [("a", ("c",)), ("b", ("l",))]
    assert_formula_is_exact(diagram, result.formula)


def test_required_measurements_are_sufficient_and_minimal():
    def mark_measured(diagram, nodes, pairs):
        edges = {k: {} for k in diagram.links if k.mark == "->" or (k.tail, k.head) not in pairs}
        edges |= {Edge(a + b, "->", end): {} for a, b in pairs for end in (a, b)}
        return Diagram(diagram.attributes, edges).with_role("latent", set(diagram.latent) - nodes)

    unidentified_count = 0
    for diagram, x, y, conditioned in [
        *generate_queries(5, 200, latent=0.3),
        *generate_queries(5, 100, latent=0.2, given=1),
    ]:
        result = dw.identify(diagram, x, y, given=conditioned)
        if not result.identified:
            nodes, pairs = set(result.measure), set(result.measure_links)
            assert dw.identify(mark_measured(diagram, nodes, pairs), x, y, given=conditioned)
            for omitted in nodes | pairs:
                reduced = mark_measured(diagram, nodes - {omitted}, pairs - {omitted})
                assert not dw.identify(reduced, x, y, given=conditioned)
            unidentified_count += 1
    assert unidentified_count > 50


def test_unidentified_result_has_reason_and_remedies():
    result = dw.identify(dw.parse_diagram("dag { u [latent]; z -> x -> y; u -> {x y} }"), "x", "y")
    assert (result.strategy, result.formula, result.measure) == (None, None, ("u",))
    assert result.obstacle.path.text == "x <- u -> y"
    assert [instrument.node for instrument in result.instruments] == ["z"]
    assert "Measuring u" in result.explanation


def test_a_latent_outcome_must_be_measured():
    result = dw.identify(dw.parse_diagram("dag { y [latent]; x -> y }"), "x", "y")
    assert (result.identified, result.measure) == (False, ("y",))


@pytest.mark.parametrize(
    ("text", "strategy"),
    [
        ("{x y} -> s; x -> y", None),
        ("{x y} -> s", None),
        ("c -> {x y}; x -> y -> s", "odds-ratio"),
        ("x -> s; s <-> y; x -> y", None),
        ("x -> m -> {y s}", None),
    ],
)
def test_selection_that_prevents_identification(text, strategy):
    result = dw.identify(dw.parse_diagram(f"dag {{ s [selected]; {text} }}"), "x", "y")
    assert (result.identified, result.strategy, result.supported) == (False, strategy, True)


def test_undecided_query_is_reported_as_unsupported():
    diagram = dw.parse_diagram("dag { s [selected]; w -> x -> {y s}; w <-> y }")
    result = dw.identify(diagram, ["w", "x"], "y")
    assert (result.identified, result.supported) == (False, False)
    assert "cannot tell" in result.explanation


def test_node_with_two_roles_is_rejected():
    with pytest.raises(dw.DiagramError, match="both the exposure and given"):
        dw.identify(dw.parse_diagram(NAPKIN), "x", "y", given="x")


@pytest.mark.parametrize("confounding", ["x <-> y", "w -> z -> x; w <-> x; w <-> y", "x <-> v0"])
def test_long_chain_gives_a_short_formula(confounding):
    names = ["x", *(f"v{i}" for i in range(5000)), "y"]
    chain = "; ".join(f"{a} -> {b}" for a, b in pairwise(names))
    result = dw.identify(dw.parse_diagram(f"dag {{ {chain}; {confounding} }}"), "x", "y")
    assert result.identified == ("v0" not in confounding)
    assert len(json.dumps(result.to_dict())) < 2000
