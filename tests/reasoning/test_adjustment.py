import json

import pytest

import dagwright as dw
from dagwright.reasoning.adjustment.default_set import choose_controls
from dagwright.reasoning.adjustment.selection import find_case_control_set
from tests.reasoning import oracle


def generate_queries(count, **options):
    """Yield a diagram, the intervened nodes (exposure first), the outcome, and all valid sets."""
    options = {"size": 8, "arrows": 0.3, "bidirected": 0.04, "selected": 0.04} | options
    for diagram, x, y, rng in oracle.generate_random_queries(count, **options):
        remaining = oracle.list_measured_nodes(diagram, (x, y))
        intervened = (x, rng.choice(remaining)) if remaining and rng.random() < 0.25 else (x,)
        yield diagram, intervened, y, oracle.list_valid_adjustment_sets(diagram, intervened, y), rng


QUERIES = list(generate_queries(250))


def test_valid_controls_give_the_true_linear_effect():
    for diagram, (x, *holding), y, valid, _ in QUERIES:
        model = oracle.LinearModel(diagram)
        for controls in valid[:4]:
            fitted = model.compute_coefficient(x, y, [*holding, *controls, *diagram.selected])
            assert fitted == pytest.approx(model.compute_effect(x, y, holding), abs=1e-7)


def test_listings_match_brute_force():
    for diagram, intervened, y, valid, rng in QUERIES:
        remaining = oracle.list_measured_nodes(diagram, (*intervened, y))
        include = [node for node in remaining if rng.random() < 0.1]
        exclude = [node for node in remaining if node not in include and rng.random() < 0.1]
        expected = [s for s in valid if set(include) <= set(s) and set(exclude).isdisjoint(s)]
        actual = {
            kind: sorted(dw.adjustment_sets(diagram, intervened[0], y, intervened[1:], kind, include, exclude))
            for kind in ("all", "minimal", "smallest", "canonical")
        }
        assert actual["all"] == sorted(expected)
        assert actual["minimal"] == sorted(oracle.filter_minimal_sets(expected))
        for kind in ("smallest", "canonical"):
            assert len(actual[kind]) == bool(expected)
            assert set(actual[kind]) <= set(expected)
        assert not expected or len(actual["smallest"][0]) == len(expected[0])
        listing = dw.adjustment_sets(diagram, intervened, y, include=include, exclude=exclude)
        assert (listing.explanation is None) == bool(expected)


def test_multiple_outcomes_match_brute_force():
    for diagram, x, y, rng in oracle.generate_random_queries(80, size=7, arrows=0.25, selected=0.04):
        for other in rng.sample(remaining := oracle.list_measured_nodes(diagram, (x, y)), min(len(remaining), 1)):
            actual = dw.adjustment_sets(diagram, x, [y, other], kind="all")
            assert sorted(actual) == sorted(oracle.list_valid_adjustment_sets(diagram, x, (y, other)))


def test_cheapest_set_has_minimum_cost():
    for diagram, intervened, y, valid, rng in QUERIES:
        costs = {node: rng.choice([0, 0.1, 0.25, 1, 3, 7]) for node in diagram.nodes}
        attributes_by_node = {n: {**attributes, "cost": str(costs[n])} for n, attributes in diagram.attributes.items()}
        for actual in dw.adjustment_sets(dw.Diagram(attributes_by_node, diagram.links), intervened, y, kind="cheapest"):
            assert actual in oracle.filter_minimal_sets(valid)
            min_cost = min(sum(map(costs.get, candidate)) for candidate in valid)
            assert sum(map(costs.get, actual)) == pytest.approx(min_cost)


def test_check_returns_open_path_and_minimum_correction():
    for diagram, intervened, y, valid, rng in QUERIES:
        remaining = [n for n in diagram.nodes if n not in (*intervened, y, *diagram.selected)]
        for _ in range(5):
            controls = {node for node in remaining if rng.random() < 0.45}
            check = dw.check_controls(diagram, intervened, y, controls)
            assert check.valid == (tuple(sorted(controls)) in valid)
            assert check.fixable == bool(valid)
            assert check.explanation
            if path := check.open_path:
                assert path.open
                assert not path.causal
            else:
                assert check.valid or check.forbidden or controls & set(diagram.latent)
            if valid:
                assert tuple(sorted(controls - set(check.drop) | set(check.add))) in valid
                assert len(check.add + check.drop) == min(len(controls ^ set(s)) for s in valid)


def test_pearls_criterion_matches_its_definition():
    for diagram, (x, *holding), y, valid, _ in QUERIES:
        backdoor_paths = [p for p in oracle.list_paths(diagram, (x,), (y,)) if p[1][0] != "->"]
        for controls in [] if holding else valid:
            given = {*controls, *diagram.selected}
            expected = given.isdisjoint(oracle.find_descendants(diagram, x)) and not any(
                oracle.is_open(diagram, path, given) for path in backdoor_paths
            )
            assert dw.check_controls(diagram, x, y, controls).backdoor == expected


@pytest.mark.parametrize("latent_rate", [0, 0.12])
def test_optimal_set_has_minimum_variance(latent_rate):
    proven = unproven = 0
    for diagram, (x, *holding), y, valid, _ in generate_queries(
        200, bidirected=latent_rate, latent=latent_rate, size=7
    ):
        choice = choose_controls(diagram, x, y, holding)
        assert (choice is not None) == bool(valid)
        if choice is None:
            continue
        assert choice.controls in valid
        assert choice.minimal in oracle.filter_minimal_sets(valid)
        assert set(choice.controls) == {*choice.minimal, *choice.precision_only} == {*choice.reasons}
        proven, unproven = proven + choice.optimal, unproven + (not choice.optimal)
        for seed in range(3 * choice.optimal):
            model, fixed = oracle.LinearModel(diagram, seed), [*holding, *diagram.selected]
            variances = {candidate: model.compute_variance(x, y, [*candidate, *fixed]) for candidate in valid}
            assert variances[choice.controls] <= min(variances.values()) * (1 + 1e-7)
    assert proven > 4 * unproven


@pytest.mark.parametrize(
    ("text", "optimal"),
    [
        ("i -> x -> m -> y; c -> {x y}; p -> m", [("c", "p")]),
        ("x -> y <-> proxy", [("proxy",)]),
        ("x -> y <-> o <-> k <-> x", [("o",)]),
        ("x -> y <-> o <- a -> x", []),
    ],
)
def test_optimal_sets_with_and_without_unmeasured_confounders(text, optimal):
    listing = dw.adjustment_sets(dw.parse_diagram(text), "x", "y", kind="optimal")
    assert list(listing) == optimal
    assert listing.exists


def test_empty_set_is_distinguished_from_no_valid_set():
    none_needed = dw.adjustment_sets(dw.parse_diagram("x [exposure]; y [outcome]; x -> y"))
    none_valid = dw.adjustment_sets(dw.parse_diagram("x -> y; x <-> y"), "x", "y")
    assert (list(none_needed), list(none_valid)) == ([()], [])
    assert "No adjustment is needed" in repr(none_needed)
    assert "x <-> y cannot be blocked" in none_valid.explanation
    assert json.loads(json.dumps(none_needed.to_dict()))["shown"] == [[]]


def test_a_failed_check_is_explained():
    diagram = dw.parse_diagram("x <- a -> k <- b -> y; x -> m -> y; x <- c -> y")
    assert dw.check_controls(diagram, "x", "y", ["k", "m", "c"]).explanation == (
        "Adjusting for m blocks a causal path, and so removes part of the effect. Conditioning "
        "on k opens the non-causal path x <- a -> k <- b -> y. The smallest fix is to drop k and m."
    )


def test_correction_prefers_one_addition_to_many_removals():
    diagram = dw.parse_diagram("x <- a -> k <-> y; x -> y; k -> {d1 d2 d3}")
    check = dw.check_controls(diagram, "x", "y", ["d1", "d2", "d3"])
    assert (check.add, check.drop) == (("a",), ())


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("x -> {y s}", "the average effect is the same"),
        ("x -> {y s}; c -> {x y}", "At given values of the covariates"),
        ("x -> y <- u -> s; u [latent]", "it may differ"),
    ],
)
def test_non_biasing_selection_describes_the_population(text, phrase):
    assert phrase in choose_controls(dw.parse_diagram(f"{text}; s [selected]"), "x", "y").population


def test_berkson_selection_has_no_adjustment_set():
    listing = dw.adjustment_sets(dw.parse_diagram("x -> y; {x y} -> s; s [selected]"), "x", "y")
    assert not listing
    assert "Selecting the sample on s" in listing.explanation


@pytest.mark.parametrize(
    ("text", "controls"),
    [
        ("x -> y -> s; c -> {x y}; p -> y", ("c",)),
        ("x -> y -> s; age -> {y s}", ("age",)),
        ("x -> y -> s; x -> s", None),
        ("x -> m -> y -> s; m -> s", None),
        ("x -> y -> s; x <-> y", None),
        ("x -> {y s}", None),
    ],
)
def test_case_control_adjustment_set_is_found(text, controls):
    assert find_case_control_set(dw.parse_diagram(f"{text}; s [selected]"), "x", "y") == controls


def test_case_control_search_misses_no_set():
    solved_count = 0
    for diagram, x, y, _ in oracle.generate_random_queries(400, selected=0.2, arrows=0.3, bidirected=0.03):
        sets = oracle.generate_subsets(oracle.list_measured_nodes(diagram, (x, y)))
        valid_sets = [s for s in sets if find_case_control_set(diagram, x, y, s) is not None]
        assert find_case_control_set(diagram, x, y) in (oracle.filter_minimal_sets(valid_sets) or [None])
        solved_count += bool(valid_sets)
    assert solved_count > 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome": None}, "no outcome"),
        ({"holding": "y"}, "cannot be both"),
        ({"outcome": "s"}, "marked .selected."),
        ({"include": "u"}, "marked .latent."),
        ({"include": "x"}, "cannot be both"),
        ({"include": "c", "exclude": "c"}, "cannot be both"),
        ({"kind": "cheapest"}, "cost of c is 'high'"),
        ({"kind": "best"}, "kind must be"),
    ],
)
def test_invalid_query_raises_with_its_cause(arguments, message):
    diagram = dw.parse_diagram("u [latent]; s [selected]; c [cost=high]; {u c} -> x -> y; u -> s")
    with pytest.raises(dw.DagwrightError, match=message):
        dw.adjustment_sets(diagram, **{"exposure": "x", "outcome": "y"} | arguments)
