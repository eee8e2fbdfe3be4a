from itertools import islice

import pytest

import dagwright as dw
from dagwright.diagram.graph import iter_members
from dagwright.reasoning.graph import search
from dagwright.reasoning.graph.paths import find_open_path
from dagwright.reasoning.graph.separators import generate_minimal_separators
from tests.reasoning import oracle


def generate_queries(count, **options):
    for diagram, x, y, rng in oracle.generate_random_queries(count, selected=0.08, **options):
        remaining = rng.sample(
            oracle.list_measured_nodes(diagram, (x, y)), len(oracle.list_measured_nodes(diagram)) - 2
        )
        xs = (x, *[remaining.pop() for _ in range(bool(remaining) and rng.random() < 0.25)])
        ys = (y, *[remaining.pop() for _ in range(bool(remaining) and rng.random() < 0.25)])
        yield diagram, xs, ys, [node for node in remaining if rng.random() < 0.4], rng


def test_separation_and_its_witness_match_the_definition():
    for diagram, x, y, given, _ in generate_queries(500, size=8, arrows=0.25, bidirected=0.06):
        conditioned = [*given, *diagram.selected]
        paths = [p for p in oracle.list_paths(diagram, x, y) if oracle.is_open(diagram, p, conditioned)]
        assert dw.separated(diagram, x, y, given) == (not paths)
        witness = find_open_path(diagram.graph, *map(diagram.to_bitset, (x, y, conditioned)))
        if paths:
            assert (witness.nodes, witness.marks) in paths
            assert len(witness.nodes) == min(len(nodes) for nodes, _ in paths)
        else:
            assert witness is None


def test_cut_is_equivalent_to_removing_edges():
    for diagram, x, y, given, rng in generate_queries(400, size=8):
        cut = [node for node in diagram.nodes if rng.random() < 0.6]
        edges = {k: {} for k in diagram.links if k.mark != "->" or k.tail not in x or k.head not in cut}
        expected = oracle.is_separated(dw.Diagram(diagram.attributes, edges), x, y, given)
        sets = [diagram.to_bitset(names) for names in (x, y, [*given, *diagram.selected], cut)]
        assert search.is_d_connected(diagram.graph, *sets) != expected
        assert (find_open_path(diagram.graph, *sets) is None) == expected


@pytest.mark.parametrize(("arrows", "bidirected"), [(0.08, 0), (0.12, 0.01), (0.25, 0.005)])
def test_moral_graph_search_agrees_with_breadth_first_search(arrows, bidirected):
    for diagram, x, y, _, rng in generate_queries(150, size=26, arrows=arrows, bidirected=bidirected):
        graph, x, y = diagram.graph, diagram.to_bitset(x), diagram.to_bitset(y)
        given = rng.getrandbits(26) & rng.getrandbits(26) & ~(x | y)
        cut, allowed = rng.getrandbits(26), rng.getrandbits(26) | rng.getrandbits(26)

        def is_connected(extra, sets=(graph, x, y), given=given, cut=cut):
            return find_open_path(*sets, given | extra, cut) is not None

        assert search.is_d_connected(graph, x, y, given, cut) == is_connected(0)
        actual = list(islice(generate_minimal_separators(graph, x, y, allowed, given, cut), 10))
        assert search.find_minimal_separator(graph, x, y, allowed, given, cut) == [*actual, None][0]
        assert bool(actual) != is_connected(graph.get_ancestors(x | y | given) & allowed & ~(x | y))
        for separator in actual:
            assert not search.is_d_connected(graph, x, y, given | separator, cut)
            assert not is_connected(separator)
            assert all(is_connected(separator ^ 1 << node) for node in iter_members(separator))


def test_remove_edges_removes_incoming_and_outgoing_edges():
    diagram = dw.parse_diagram("a -> b -> c -> d; a <-> b; c <-> d")
    graph = diagram.graph.remove_edges(into=diagram.to_bitset("b"), out_of=diagram.to_bitset("c"))
    expected = dw.parse_diagram("a; b -> c; c <-> d").graph
    assert (graph.parents, graph.children, graph.spouses) == (expected.parents, expected.children, expected.spouses)


@pytest.mark.parametrize("kind", ["all", "open", "backdoor", "causal"])
def test_paths_are_listed_once_each_with_open_ones_first(kind):
    for diagram, x, y, given, _ in generate_queries(150):
        conditioned = [*given, *diagram.selected]
        is_open_by_path = {p: oracle.is_open(diagram, p, conditioned) for p in oracle.list_paths(diagram, x, y)}
        expected = {
            "all": list(is_open_by_path),
            "open": [p for p in is_open_by_path if is_open_by_path[p]],
            "backdoor": [p for p in is_open_by_path if p[1][0] != "->"],
            "causal": list(filter(oracle.is_causal, is_open_by_path)),
        }
        listing = dw.paths(diagram, x, y, given, kind)
        actual = list(listing)
        assert sorted((p.nodes, p.marks) for p in actual) == sorted(expected[kind])
        assert all(p.open == is_open_by_path[p.nodes, p.marks] for p in actual)
        assert actual == sorted(actual, key=lambda p: not p.open)
        if not listing.biasing_path and not listing.distorting:
            assert all(map(oracle.is_causal, expected["open"]))


def test_a_path_names_what_blocks_and_opens_it():
    diagram = dw.parse_diagram("x <- a -> k <-> b -> y; k -> d")
    (path,) = dw.paths(diagram, "x", "y", given=["b", "d"])
    assert path.text == "x <- a -> k <-> b -> y"
    assert (path.colliders, path.opened_by, path.blocked_by) == (("k",), ("d",), ("b",))
    assert next(dw.paths(diagram, "x", "y")).closed_colliders == ("k",)


def test_biasing_path_is_listed_before_causal_paths():
    layers = " -> ".join(f"{{a{k} b{k}}}" for k in range(60))
    listing = dw.paths(dw.parse_diagram(f"t -> {layers} -> r; t <- z -> r"), "t", "r")
    assert next(listing).text == "t <- z -> r"
    assert listing.cut_short
    assert len(listing.showing(3).to_dict()["shown"]) == 3
    assert "cut short" in repr(listing)


def test_dead_ends_do_not_delay_the_next_path():
    layers = " -> ".join(f"{{a{k} b{k}}}" for k in range(60))
    assert len(list(dw.paths(dw.parse_diagram(f"t -> {layers}; t -> r"), "t", "r"))) == 1


def test_a_long_chain_needs_no_recursion():
    names = [f"n{k}" for k in range(5000)]
    diagram = dw.parse_diagram("\n".join([" -> ".join(names), "x <- n0; n4999 -> y <- x"]))
    assert dw.separated(diagram, "n1", "n4999", "n2500")
    assert sorted(len(path.nodes) for path in dw.paths(diagram, "x", "y")) == [2, 5002]
    assert len(set(islice(dw.adjustment_sets(diagram, "x", "y"), 20))) == 20
    assert len(dw.check_controls(diagram, "x", "y", []).add) == 1
    assert dw.roles(diagram, "x", "y")["n77"].role == "confounder"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a", "a"), "cannot be both"),
        (("a", "b", "a"), "cannot be both"),
        (("a", []), "at least one"),
        (("a", "bb"), "Did you mean 'b'"),
    ],
)
def test_invalid_separation_query_is_rejected(arguments, message):
    with pytest.raises(dw.DiagramError, match=message):
        dw.separated(dw.parse_diagram("a -> b"), *arguments)
