"""Layout invariants: causal order, no overlaps, and stored positions."""

from itertools import combinations

import pytest

from dagwright import DiagramError, parse_diagram
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.present.drawing.geometry import evaluate_curve, sample_curve
from dagwright.present.drawing.layout import MAX_NODE_COUNT, layout
from tests.present.diagrams import ALL_ROLES, FIGURE_2, LAGGED, build_random_diagram

UNPOSITIONED_DIAGRAMS = {
    "figure 2": FIGURE_2,
    "all roles": ALL_ROLES,
    "lagged": LAGGED,
    "one node": parse_diagram("dag { a }"),
    "complete": build_random_diagram(1, 10, 45),
    "40 nodes": build_random_diagram(1, 40, 70),
    "in layers": build_random_diagram(2, 70, 120),
}


def assert_legible(result):
    for first, second in combinations(result.boxes.values(), 2):
        assert not first.overlaps_box(second)
    for edge, curve in result.routes.items():
        assert result.boxes[edge.tail].add_margin(2.5).contains_point(curve[0])
        assert result.boxes[edge.head].add_margin(2.5).contains_point(curve[-1])
        points = sample_curve(curve, 2)
        assert [name for name, box in result.boxes.items() if box.contains_any_point(points)] == [], edge


@pytest.mark.parametrize("name", UNPOSITIONED_DIAGRAMS)
def test_edges_point_right_and_cross_no_node(name):
    diagram = UNPOSITIONED_DIAGRAMS[name]
    result = layout(diagram)
    assert_legible(result)
    assert result.routes.keys() == diagram.links.keys()
    assert all(result.positions[a][0] < result.positions[b][0] for a, b in diagram.edges)


def test_figure_2_has_straight_arrows_and_fits_a_page():
    result = layout(FIGURE_2)
    assert len(result.routes) == 22
    assert max(box.centre.real + box.width / 2 for box in result.boxes.values()) < 470
    for curve in result.routes.values():
        assert evaluate_curve(curve, 0.5) == pytest.approx((curve[0] + curve[-1]) / 2, abs=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_edges_avoid_nodes_with_stored_positions(seed):
    assert_legible(layout(build_random_diagram(seed, 10 + 5 * seed, 20 + 8 * seed, positions=True)))


@pytest.mark.parametrize("scale", [1e-6, 1, 300, 1e200])
def test_stored_positions_keep_their_shape_at_any_scale(scale):
    stored = {"a": -1 - 1j, "b": 0j, "c": 1 + 1j, "d": 1 - 0.5j}
    attributes = {n: {"pos": f"{p.real * scale},{p.imag * scale}"} for n, p in stored.items()}
    result = layout(Diagram(attributes, {Edge("c", "->", "a"): {}, Edge("a", "->", "d"): {}}))
    centres = {name: box.centre - result.boxes["b"].centre for name, box in result.boxes.items()}
    assert 25 < centres["c"].real < 200
    assert centres == pytest.approx({n: p * centres["c"].real for n, p in stored.items()})
    assert_legible(result)


def test_nodes_with_missing_or_equal_positions_do_not_overlap():
    diagram = parse_diagram(
        'dag { x [pos="0,0"] y [pos="2,0"] twin [pos="2,0"] near [pos="0.001,0"] x -> m -> y x -> y }'
    )
    result = layout(diagram)
    assert_legible(result)
    assert result.positions["x"][0] < result.positions["m"][0] < result.positions["y"][0] < 600


def test_stored_control_point_bends_its_arrow_and_can_be_ignored():
    diagram = parse_diagram('dag { a [pos="2,0"] b [pos="0,0"] a -> b [pos="1,1"] }')
    result = layout(diagram)
    assert evaluate_curve(result.routes[Edge("a", "->", "b")], 0.5).imag > result.positions["a"][1] + 15
    recomputed = layout(diagram, stored=False).positions
    assert recomputed["a"][0] < recomputed["b"][0]


def test_parallel_edges_do_not_coincide():
    routes = layout(LAGGED).routes
    midpoints = [evaluate_curve(c, 0.5) for edge, c in routes.items() if {edge.tail, edge.head} == {"crime", "police"}]
    assert len(midpoints) == 3
    assert all(abs(a - b) > 8 for a, b in combinations(midpoints, 2))


def test_oversized_diagram_raises():
    with pytest.raises(DiagramError, match="at most"):
        layout(Diagram({f"n{n}": {} for n in range(MAX_NODE_COUNT + 1)}, {}))
