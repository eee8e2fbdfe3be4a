import pytest

import dagwright as dw
from dagwright.reasoning.adjustment.roles import find_confounders
from dagwright.reasoning.graph.query import validate_query
from tests.reasoning import oracle


def test_each_textbook_role_is_assigned():
    diagram = dw.parse_diagram(
        """i -> x -> m -> y -> after; far -> c -> {x y}; p -> y; x -> side; m -> trace
        x <- a -> k <- b -> y; k -> echo; {x y} -> both; alone"""
    )
    actual = dw.roles(diagram, "x", "y")
    by_role = {
        "exposure": "x",
        "outcome": "y",
        "mediator": "m",
        "confounder": "c",
        "collider": "k both",
        "instrument": "i a",
        "improves precision": "p b",
        "harmless": "far side alone",
        "harmful": "after trace echo",
    }
    expected = {node: role for role, nodes in by_role.items() for node in nodes.split()}
    assert {node: actual[node].role for node in actual} == expected


def test_confounders_are_the_nodes_on_open_back_door_paths():
    for diagram, x, y, _ in oracle.generate_random_queries(400, size=8, arrows=0.3):
        paths = oracle.list_paths(diagram, (x,), (y,))
        open_path_nodes = {
            node for path in paths if path[1][0] != "->" and oracle.is_open(diagram, path, ()) for node in path[0][1:-1]
        }
        mediators = {node for path in filter(oracle.is_causal, paths) for node in path[0]}
        actual = diagram.graph.to_names(find_confounders(validate_query(diagram, x, y)))
        assert set(actual) == open_path_nodes - mediators


def test_node_is_harmful_exactly_when_it_invalidates_a_minimal_set():
    for diagram, x, y, _ in oracle.generate_random_queries(300, size=8, arrows=0.3, selected=0.05):
        actual = dw.roles(diagram, x, y)
        for baseline in dw.adjustment_sets(diagram, x, y).shown[:1]:
            for node in oracle.list_measured_nodes(diagram, (x, y)):
                invalidates = not oracle.is_valid_adjustment(diagram, x, y, {*baseline, node})
                assert invalidates == (actual[node].role in ("mediator", "collider", "harmful"))


def test_disjunctive_cause_from_lists():
    actual = dw.disjunctive_cause(
        causes_of_exposure=["age", "lottery"], causes_of_outcome=["sex", "age"], instruments="lottery"
    )
    assert actual.controls == ("age", "sex")
    assert "lottery" in actual.assumptions[-1]
    with pytest.raises(dw.DiagramError, match="cannot be an instrument"):
        dw.disjunctive_cause(causes_of_exposure="a", causes_of_outcome="a", instruments="a")


def test_disjunctive_cause_is_valid_whenever_a_pre_exposure_set_is():
    for diagram, x, y, _ in oracle.generate_random_queries(200):
        descendants = oracle.find_descendants(diagram, x)
        if any(descendants.isdisjoint(candidate) for candidate in oracle.list_valid_adjustment_sets(diagram, x, y)):
            assert oracle.is_valid_adjustment(diagram, x, y, dw.disjunctive_cause(diagram, x, y).controls)
