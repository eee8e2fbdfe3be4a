import itertools

import pytest

import dagwright as dw

LOOP = dw.parse_diagram(
    """
    police [exposure]; crime [outcome, columns="thefts, C(grade)"]
    police -> crime
    crime -> police [lag=1]
    crime -> fear
    town -> crime
    """
)


def test_unroll_copies_time_varying_nodes():
    assert dw.unroll(LOOP, 2) == dw.parse_diagram(
        """
        {police_1 police_2} [exposure]
        crime_1 [columns="thefts_1, C(grade_1)"]
        crime_2 [outcome, columns="thefts_2, C(grade_2)"]
        police_1 -> crime_1 -> police_2 -> crime_2
        crime_1 -> fear_1; crime_2 -> fear_2
        town -> {crime_1 crime_2}
        """
    )


def test_exposure_that_cannot_affect_the_outcome_is_not_marked():
    diagram = dw.parse_diagram("x [e] y [o] x -> y [lag=1] y -> x")
    assert dw.unroll(diagram, 3).exposures == ("x_1", "x_2")


def test_unroll_handles_varying_nodes_and_lagged_bidirected_edges():
    diagram = dw.unroll(dw.parse_diagram("w [varying] w -> x; z <-> x [lag=1]"), 2)
    assert diagram == dw.parse_diagram("w_1 -> x_1 w_2 -> x_2 z_1 <-> x_2 z_2")


def test_underway_independencies_hold_in_a_longer_process():
    diagram = dw.parse_diagram("x -> y [lag=1] y -> x [lag=2] c -> x; h <-> y")
    short, long = dw.unroll(diagram, 3, underway=True), dw.unroll(diagram, 7)
    shifted_names = {f"{v}_{t}": f"{v}_{t + 4}" for v in "xy" for t in (1, 2, 3)} | {"c": "c", "h": "h"}
    independence_count = 0
    for a, b, *given in itertools.chain(*(itertools.permutations(shifted_names, k) for k in (2, 3, 4))):
        if dw.separated(short, a, b, given):
            independence_count += 1
            assert dw.separated(long, shifted_names[a], shifted_names[b], [shifted_names[g] for g in given])
    assert independence_count


@pytest.mark.parametrize(
    ("text", "waves", "message"),
    [
        ("a -> b", 2, "Nothing in this diagram changes"),
        ("a -> b [lag=2]", 2, "at least 3"),
        ("a -> b [lag=1]; a_1", 2, "two of 'a_1'"),
        ("a -> b [lag=1]", 10**12, "limit"),
    ],
)
def test_invalid_unrolling_is_rejected(text, waves, message):
    with pytest.raises(dw.DiagramError, match=message):
        dw.unroll(dw.parse_diagram(text), waves)


def test_query_on_lagged_diagram_requires_unrolling():
    with pytest.raises(dw.DiagramError, match="Unroll"):
        LOOP.parents("crime")
