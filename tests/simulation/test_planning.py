import pytest
from scipy.stats import norm

import dagwright as dw
from dagwright.tables.progress import observe_progress
from tests.simulation.example_models import build_exercise_model, build_model

DIAGRAM_TEXT = """x [exposure] y [outcome]  x <- c -> y [beta=1]  x -> y [beta=0.2]
    p -> y [beta=2]  x -> k <- y [beta=1]"""


def test_a_plan_matches_the_theory_of_least_squares():
    model = build_model(DIAGRAM_TEXT)
    plan = dw.plan_study(model, n=200, repetitions=150, flexible=False)
    rows = {row.name: row for row in plan.results}
    assert {name: (row.controls, row.valid) for name, row in rows.items()} == {
        "none": ((), False),
        "minimal": (("c",), True),
        "recommended": (("c", "p"), True),
        "everything": (("c", "k", "p"), False),
    }
    for row in plan.results:
        expected_bias = model.regression("y ~ " + " + ".join(["x", *row.controls])).terms["x"].bias
        assert row.bias == pytest.approx(expected_bias, abs=4 * row.bias_error)
    for name, variance in (("minimal", 5), ("recommended", 1)):
        row, expected_se = rows[name], (variance / 200) ** 0.5
        assert row.spread == pytest.approx(expected_se, abs=4 * row.spread_error)
        assert row.coverage == pytest.approx(0.95, abs=0.06)
        assert row.power == pytest.approx(norm.cdf(0.2 / expected_se - 1.96), abs=4 * row.power_error)
    assert rows["everything"].coverage < 0.05
    assert "recommended: c and p" in str(plan)


def test_plan_is_reproducible_reports_progress_and_accepts_several_sizes():
    progress_events = []
    options = {"n": [80, 40], "controls": {"mine": ["c"]}, "repetitions": 3}
    with observe_progress(lambda task, done, total: progress_events.append((task, done, total))):
        plan = dw.plan_study(dw.parse_diagram(DIAGRAM_TEXT), **options)
    assert ("Simulating studies", 3, 3) in progress_events
    assert [(row.name, row.n) for row in plan.results] == [("mine", 40), ("mine", 80)]
    assert plan.to_dict() == dw.plan_study(build_model(DIAGRAM_TEXT), **options).to_dict()


def test_replicates_that_violate_positivity_are_counted():
    plan = dw.plan_study(build_exercise_model(), n=300, controls=[[], ["x"]], repetitions=4)
    naive, adjusted = plan.results
    assert naive.bias == pytest.approx(3.19, abs=0.3)
    assert (adjusted.refused, adjusted.power) == (4, 0)
    assert adjusted.to_dict()["bias"] is None
    assert "only against power: 4 with" in " ".join(str(plan).split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": ["c", "p"]}, "list of sets"),
        ({"controls": [["y"]]}, "cannot be in an adjustment set"),
        ({"controls": [["cc"]]}, "Did you mean"),
        ({"repetitions": 10**7}, "1,000,000"),
        ({"method": "magic"}, "method must be"),
    ],
)
def test_invalid_plan_options_are_rejected(options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.plan_study(build_model(DIAGRAM_TEXT), n=50, **options)
