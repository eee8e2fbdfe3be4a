from itertools import combinations, product

import networkx as nx
import pytest

import dagwright as dw
from dagwright.diagram.edges import Edge
from tests.reasoning import oracle

DIAGRAMS = [oracle.build_random_diagram(seed, selected=0.06) for seed in range(70)]
FULLY_OBSERVED_DIAGRAMS = [oracle.build_random_diagram(seed, 6, 0.4, bidirected=0, latent=0) for seed in range(40)]


def list_separators(diagram, x, y):
    sets = oracle.generate_subsets(oracle.list_measured_nodes(diagram, (x, y)))
    return [given for given in sets if oracle.is_separated(diagram, x, y, given)]


def test_independencies_and_separators_match_brute_force():
    for diagram in DIAGRAMS:
        expected = {
            pair: list_separators(diagram, *pair) for pair in combinations(oracle.list_measured_nodes(diagram), 2)
        }
        actual = list(dw.independencies(diagram))
        assert [(i.x, i.y) for i in actual] == [pair for pair in expected if expected[pair]]
        for statement in actual:
            assert statement.given in expected[statement.x, statement.y]
            assert len(statement.given) == len(expected[statement.x, statement.y][0])
        every = sorted((i.x, i.y, i.given) for i in dw.independencies(diagram, every=True))
        assert every == sorted((*pair, s) for pair in expected for s in oracle.filter_minimal_sets(expected[pair]))
        for pair, sets in list(expected.items())[:3]:
            actual = dw.separators(diagram, *pair, kind="all", allowed=list("abcd"))
            assert sorted(actual) == sorted(s for s in sets if set(s) <= set("abcd"))


def test_smallest_separators_are_as_small_as_networkx_finds():
    for seed in range(25):
        diagram = oracle.build_random_diagram(seed, 26, 0.15, bidirected=0, latent=0)
        for statement in dw.independencies(diagram).shown[::5]:
            ancestors = {statement.x, statement.y, *diagram.ancestors([statement.x, statement.y])}
            moral = nx.moral_graph(nx.DiGraph(diagram.edges).subgraph(ancestors))
            moral.add_nodes_from(ancestors)
            assert len(statement.given) == nx.node_connectivity(moral, statement.x, statement.y)
            assert dw.separated(diagram, statement.x, statement.y, statement.given)


def test_local_markov_statements_are_true():
    for diagram in DIAGRAMS + FULLY_OBSERVED_DIAGRAMS:
        for statement in dw.local_markov(diagram):
            assert oracle.is_separated(diagram, statement.x, statement.y, statement.given)
    actual = dw.local_markov(dw.parse_diagram("a -> b -> c; a -> d"))
    assert [(s.x, s.y, s.given) for s in actual] == [
        ("b", ("d",), ("a",)),
        ("c", ("a", "d"), ("b",)),
        ("d", ("b", "c"), ("a",)),
    ]


def test_markov_blanket_matches_brute_force():
    for diagram in DIAGRAMS:
        for node in oracle.list_measured_nodes(diagram):
            remaining = set(oracle.list_measured_nodes(diagram, [node]))
            expected = [n for n in sorted(remaining) if not oracle.is_separated(diagram, node, n, remaining - {n})]
            assert list(dw.markov_blanket(diagram, node)) == expected


def find_v_structures(edges):
    adjacent = set(map(frozenset, edges))
    pairs = combinations(sorted(edges), 2)
    return {(a, b, c) for (a, c), (b, diagram) in pairs if c == diagram and frozenset((a, b)) not in adjacent}


def test_the_equivalence_class_matches_brute_force():
    for diagram in FULLY_OBSERVED_DIAGRAMS:
        expected = [
            sorted(edges)
            for edges in product(*[(edge, edge[::-1]) for edge in diagram.edges])
            if find_v_structures(edges) == find_v_structures(diagram.edges)
            and nx.is_directed_acyclic_graph(nx.DiGraph(edges))
        ]
        assert sorted(list(member.edges) for member in dw.equivalent_diagrams(diagram)) == sorted(expected)
        compelled = [edge for edge in diagram.edges if all(edge in edges for edges in expected)]
        assert list(dw.equivalence_class(diagram).compelled) == compelled


@pytest.mark.parametrize("text", ["a <-> b", "a -> b; a [latent]", "a -> b; b [selected]"])
@pytest.mark.parametrize("function_name", ["equivalence_class", "equivalent_diagrams"])
def test_equivalence_rejects_latent_and_selected_nodes(text, function_name):
    with pytest.raises(dw.NotSupportedError, match="not supported"):
        getattr(dw, function_name)(dw.parse_diagram(text))


def test_the_moral_graph_matches_networkx_and_joins_collider_paths():
    for diagram in FULLY_OBSERVED_DIAGRAMS:
        expected = nx.moral_graph(nx.DiGraph(diagram.edges)).edges
        assert list(dw.moral_graph(diagram).edges) == sorted(tuple(sorted(e)) for e in expected)
    assert ("a", "d") in dw.moral_graph(dw.parse_diagram("a -> b <-> c <- d")).edges


def test_latent_projection_connects_endpoints_of_latent_paths():
    for seed in range(150):
        diagram = oracle.build_random_diagram(seed, latent=0.5)
        expected = set()
        for a, b in combinations(oracle.list_measured_nodes(diagram), 2):
            for nodes, edge_types in oracle.list_paths(diagram, (a,), (b,)):
                if set(nodes[1:-1]) <= set(diagram.latent) and oracle.is_open(diagram, (nodes, edge_types), ()):
                    end_marks = edge_types[0][0] + edge_types[-1][-1]
                    expected.add({"->": Edge(a, "->", b), "<-": Edge(b, "->", a)}.get(end_marks, Edge(a, "<->", b)))
        assert set(dw.latent_projection(diagram).links) == expected


def test_ancestor_graph_keeps_roles_and_selected_nodes():
    diagram = dw.parse_diagram("x [exposure]; y [outcome]; s [selected]; x -> y -> z; c -> s")
    actual = dw.ancestor_graph(diagram)
    assert (actual.nodes, actual.exposures) == (("c", "s", "x", "y"), ("x",))


def test_data_frame_is_not_truncated():
    listing = dw.independencies(dw.parse_diagram(" -> ".join("abcdefghijklmn")))
    assert listing.cut_short
    assert len(listing.to_frame()) == 78


def test_pairs_with_a_latent_cause_are_not_searched():
    items = " ".join(f"item{number}" for number in range(2000))
    diagram = dw.parse_diagram(f"trait [latent]; trait -> {{{items}}}")
    assert not dw.independencies(diagram)
    assert not dw.local_markov(diagram)
