from collections import Counter

import pytest

import dagwright as dw
from dagwright.diagram.model import Diagram
from dagwright.reasoning.adjustment.alternative_diagrams import remove_edges
from tests.reasoning import oracle


def format_edge(edge):
    return f"{edge.tail} {edge.mark} {edge.head}"


def test_alternative_groups_match_enumeration():
    split_count = 0
    for base, x, y, rng in oracle.generate_random_queries(90, size=6, arrows=0.45):
        uncertain = rng.sample(list(base.links), min(4, len(base.links)))
        edges = {edge: {"uncertain": "1"} if edge in uncertain else {} for edge in base.links}
        proposed = [node for node in oracle.list_measured_nodes(base, (x, y)) if rng.random() < 0.3]
        result = dw.compare(Diagram(base.attributes, edges), x, y, controls=proposed)
        assert result.implied == 2 ** len(uncertain)
        assert str(result)
        counts, common = Counter(), set(oracle.generate_subsets(base.nodes))
        for absent in oracle.generate_subsets(uncertain):
            diagram, removed = remove_edges(base, absent), set(map(format_edge, absent))
            valid = oracle.list_valid_adjustment_sets(diagram, x, y)
            common &= set(valid)
            for index, alternative in enumerate(result.rivals):
                if removed >= set(alternative.absent) and removed.isdisjoint(alternative.present):
                    counts[index] += 1
                    assert alternative.controls in (oracle.filter_minimal_sets(valid) or [None])
                    assert alternative.valid == (tuple(proposed) in valid)
                    assert alternative.identified == dw.identify(diagram, x, y).identified
        assert [counts[k] for k in range(len(result.rivals))] == [r.covers for r in result.rivals]
        assert result.common_controls in (common or [None])
        split_count += len(result.rivals) > 1
    assert split_count > 30


def test_common_controls_match_brute_force():
    counts = Counter()
    for seed in range(300):
        shape = {"size": 6, "arrows": 0.4, "bidirected": 0.1, "latent": 0}
        diagrams = [oracle.build_random_diagram(3 * seed + k, **shape) for k in range(2)]
        diagrams = [remove_edges(d, [k for k in d.links if {k.tail, k.head} == {"a", "b"}]) for d in diagrams]
        common = set.intersection(*(set(oracle.list_valid_adjustment_sets(d, "a", "b")) for d in diagrams))
        controls = dw.compare(diagrams, "a", "b").common_controls
        assert controls in (common or [None])
        for node in controls or ():
            assert tuple(name for name in controls if name != node) not in common
        counts[controls and "some"] += 1
    assert min(counts[None], counts["some"]) > 30


def build_twenty_edge_diagram(template):
    edges = " ".join(f"c{k} -> y {template.format(k)} [uncertain]" for k in range(20))
    return dw.parse_diagram(f"x [exposure] y [outcome] x -> y {edges}")


def test_twenty_decisive_edges_truncate_the_listing():
    result = dw.compare(build_twenty_edge_diagram("c{} -> x"))
    assert (result.implied, result.complete, len(result.common_controls)) == (2**20, False, 20)
    assert [len(alternative.controls) for alternative in result.rivals] == [20, 0]
    assert {alternative.controls for alternative in result.decisive} == {(f"c{k}",) for k in range(20)}


def test_twenty_irrelevant_edges_form_one_group():
    (alternative,) = dw.compare(build_twenty_edge_diagram("x -> c{}")).rivals
    assert (alternative.covers, alternative.controls) == (2**20, ())


def test_effect_is_estimated_under_each_diagram():
    truth = dw.parse_diagram("x [exposure] y [outcome] x -> m -> y [beta=1] x -> y [beta=1]")
    alternatives = {
        "mediator": truth,
        "confounder": dw.parse_diagram("m -> {x y} x -> y"),
        "hidden": dw.parse_diagram("m x -> y x <-> y"),
    }
    result = dw.compare(alternatives, data=dw.StructuralModel(truth).sample(4_000), flexible=False)
    mediator, confounder, unmeasured = result.rivals
    assert mediator.effect.estimate == pytest.approx(2, abs=0.1)
    assert confounder.effect.estimate == pytest.approx(1, abs=0.1)
    assert (unmeasured.effect, result.common_controls) == (None, None)
    assert "hidden: no estimate" in str(result)


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ("z [exposure] z -> y x", {}, "different nodes as the exposure"),
        ("z -> y", {}, "In diagram 2"),
        ("x -> y", {"method": "ipw"}, "only be used with data"),
    ],
)
def test_invalid_input_raises(second, options, message):
    diagrams = map(dw.parse_diagram, ["x [exposure] y [outcome] x -> y", second])
    with pytest.raises(dw.DagwrightError, match=message):
        dw.compare(diagrams, **options)
