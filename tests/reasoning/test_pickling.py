import copy
import pickle

import pytest

import dagwright as dw
from dagwright.reasoning.adjustment.default_set import choose_controls

CONFOUNDED = dw.parse_diagram("x [exposure] y [outcome] i -> x -> m -> y [why=a] z -> {x y}  # A comment")
FRONT_DOOR = dw.parse_diagram("x [exposure] y [outcome] x -> m -> y x <-> y")
UNIDENTIFIED = dw.parse_diagram("x [exposure] y [outcome] i -> x -> y x <-> y")

QUERIES = [
    (dw.parse_diagram, "x [exposure] x -> y [lag=1]"),
    (dw.adjustment_sets, CONFOUNDED),
    (dw.audit, CONFOUNDED, "y ~ x + m"),
    (dw.audit, CONFOUNDED, ["y ~ x", "y ~ x + z"]),
    (dw.check_controls, CONFOUNDED),
    (dw.check_instruments, CONFOUNDED, "x", "y", "i"),
    (dw.check_mediation, CONFOUNDED, "x", "y", "m"),
    (dw.check_rule, CONFOUNDED, 2, "y", "x"),
    (choose_controls, CONFOUNDED),
    (dw.disjunctive_cause, CONFOUNDED),
    (dw.equivalence_class, CONFOUNDED),
    (dw.equivalent_diagrams, CONFOUNDED),
    (dw.factorize, CONFOUNDED),
    (dw.fragility, CONFOUNDED),
    (dw.identify, CONFOUNDED),
    (dw.identify, FRONT_DOOR),
    (dw.identify, UNIDENTIFIED),
    (dw.independencies, CONFOUNDED),
    (dw.instruments, CONFOUNDED),
    (dw.local_markov, CONFOUNDED),
    (dw.moral_graph, CONFOUNDED),
    (dw.paths, CONFOUNDED),
    (dw.roles, CONFOUNDED),
    (dw.separators, CONFOUNDED, "i", "y"),
]


def round_trip_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("copy_result", [round_trip_pickle, copy.deepcopy])
@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query[0].__name__)
def test_result_can_be_copied_before_and_after_its_properties_are_cached(query, copy_result):
    function, *arguments = query
    result = function(*arguments)
    assert copy_result(result).to_dict() == result.to_dict()
    text = repr(result)
    assert repr(copy_result(result)) == text


@pytest.mark.parametrize("copy_result", [round_trip_pickle, copy.deepcopy])
def test_copy_of_partly_consumed_listing_restarts(copy_result):
    listing = dw.paths(CONFOUNDED)
    first, second = listing
    assert next(listing) == first
    assert next(copy_result(listing)) == first
    assert next(listing) == second
