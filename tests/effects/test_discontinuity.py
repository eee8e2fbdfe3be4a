"""Regression discontinuity. Reference values are from rdrobust 2.1 on the shipped example."""

import json
import math
import pickle
import shlex

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from dagwright.cli.app import main
from dagwright.examples import EXAMPLES_DIRECTORY
from tests.tables.samples import force_streaming

ELECTIONS = EXAMPLES_DIRECTORY / "close-elections" / "close-elections"
EDGES = "x [exposure] y [outcome] r -> {x y}; x -> y; "


def simulate_table(seed=0, n=1_500, shift=np.inf):
    rng = np.random.default_rng(seed)
    r, u, c = rng.uniform(-1, 1, n), rng.normal(size=n), rng.normal(size=n)
    x = 1 * (np.where(r >= 0, shift, -shift) + u > 0)
    columns = {"r": r, "x": x, "c": c + r, "y": x + r - r**2 + 0.5 * u + 0.2 * c, "g": rng.integers(40, size=n)}
    return pd.DataFrame(columns | {"count": rng.integers(1, 4, n), "w": rng.uniform(0.5, 2, n)})


def run_design(table, edges="", **options):
    return dw.regression_discontinuity(
        dw.parse_diagram(EDGES + edges), table, **{"running": "r", "cutoff": 0} | options
    )


def summarise_result(result):
    return result.estimate, result.se, *result.interval, result.bandwidth


@pytest.mark.parametrize(
    ("running", "exposure", "bandwidth", "expected"),
    [
        ("margin", "won", None, (10.794008, 1.02122, 10.503279, 1.175045, 18.839474, 31.349677)),
        ("margin", "won", 15, (10.475378, 1.105504, 8.436675, 1.478258, 15, 15)),
        ("rounded", "won", None, (10.93853, 1.002012, 10.717655, 1.184857, 10.280376, 16.851531)),
        ("margin", "taken", 30, (21.70032, 2.186037, 22.839001, 3.015896, 30, 30)),
    ],
)
def test_estimates_match_rdrobust(running, exposure, bandwidth, expected):
    table = pd.read_csv(f"{ELECTIONS}.csv")
    table = table.assign(rounded=table.margin // 2, taken=table.won ^ (table.votes % 4 == 0))
    columns = {"r": table[running], "x": table[exposure], "y": table.next_share, "c": table.previous_share}
    result = run_design(columns, "c -> r", bandwidth=bandwidth)
    actual = (
        result.estimate,
        result.se,
        result.bias_corrected,
        result.robust_se,
        result.bandwidth,
        result.bias_bandwidth,
    )
    assert actual == approx(expected, rel=1e-3)
    assert result.kind == ("sharp" if exposure == "won" else "fuzzy")
    assert result.n == len(table)
    if bandwidth == 15:
        assert (result.balance[0].estimate, result.balance[0].se) == approx((-1.050562, 1.931723), rel=1e-3)


def test_clustered_error_includes_the_covariance_between_sides():
    table = simulate_table()
    table.y += np.random.default_rng(1).normal(size=40)[table.g]
    near = table[table.r.abs() < 0.6]
    design = np.c_[near.x, near.r, near.x * near.r, np.ones(len(near))]
    weighted = design.T * (near.w * (0.6 - near.r.abs())).to_numpy()
    loadings = np.linalg.solve(weighted @ design, weighted)
    scores = np.bincount(near.g, loadings[0] * (near.y - design @ loadings @ near.y))
    result = run_design(table, bandwidth=0.6, cluster="g", weights="w")
    assert result.estimate == approx(loadings[0] @ near.y)
    assert 1 < result.se / np.linalg.norm(scores) < 1.05


@pytest.mark.parametrize("shift", [np.inf, 1])
def test_sides_units_codes_and_order_do_not_matter(shift):
    table = simulate_table(shift=shift).assign(r=lambda t: (30 * t.r) // 1)
    expected = run_design(table)
    recoded = table.assign(r=0.7 - table.r / 10, x=table.x.map({0: "no", 1: "yes"}), y=table.y + 1e6)
    actual = run_design(recoded.sample(frac=1, random_state=0), cutoff=0.7)
    assert (*summarise_result(actual)[:-1], 10 * actual.bandwidth) == approx(summarise_result(expected), rel=1e-6)
    assert actual.density.p == approx(expected.density.p, rel=1e-6)
    assert (expected.exposed_side, actual.exposed_side) == ("above", "below")
    assert "count as below" in actual.notes[0]


@pytest.mark.parametrize("cluster", [None, "g"])
def test_counts_equal_repeated_rows(cluster):
    table = simulate_table(shift=1)
    actual = run_design(table, "c -> r", counts="count", weights="w", cluster=cluster)
    expected = run_design(table.loc[table.index.repeat(table["count"])], "c -> r", weights="w", cluster=cluster)
    assert summarise_result(actual) == approx(summarise_result(expected))
    assert (actual.density.p, actual.balance[0].p) == approx((expected.density.p, expected.balance[0].p))


def test_ties_with_both_exposures_are_left_out_of_a_sharp_design():
    table = simulate_table()
    result = run_design(pd.concat([table, table[:30].assign(r=0.0, y=50)]))
    assert summarise_result(result) == approx(summarise_result(run_design(table)))
    assert "left out" in result.notes[0]


def test_weak_first_stage_keeps_coverage():
    results = [run_design(simulate_table(seed, 600, 0.15), bandwidth=0.7) for seed in range(60)]
    assert sum(result.interval[0] <= 1 <= result.interval[1] for result in results) >= 54
    unbounded = next(result for result in results if math.inf in result.interval)
    assert unbounded.weak
    assert "too little to give a point estimate" in " ".join(str(unbounded).split())


@pytest.mark.parametrize("is_discrete", [False, True])
def test_density_test_detects_sorting_and_not_duplicates(is_discrete):
    def compute_p_value(seed, moved_fraction):
        rng = np.random.default_rng(seed)
        r = np.repeat(rng.normal(0.3, 1, 2_000), 2)
        r = np.round(10 * r) / 10 if is_discrete else r
        r[(r > -0.25) & (r < 0) & (rng.random(len(r)) < moved_fraction)] = 0
        return run_design({"r": r, "x": r >= 0, "y": rng.normal(size=len(r))}).density.p

    assert sum(compute_p_value(seed, 0) < 0.05 for seed in range(30)) <= 4
    assert sum(compute_p_value(seed, 0.7) < 0.05 for seed in range(5)) == 5


def test_density_is_never_negative():
    table = simulate_table(n=6_000)
    density = run_design(table[(table.r >= 0) | (table.w - 0.5 < 30 * (-table.r - 0.02))]).density
    assert (density.below, density.p < 0.05) == (0, True)


def test_diagram_chooses_the_balance_variables():
    table = simulate_table().assign(m=lambda t: t.x + t.w, other=lambda t: t.x + t.w, letter=lambda t: t.x)
    edges = "c -> r; x -> m -> y; r -> other -> y; r -> letter; absent -> y"
    result = run_design(table, edges)
    assert {test.variable: test.p_adjusted < 0.05 for test in result.balance} == {"c": False, "other": True}
    assert "Balance fails for other" in str(result)
    assert "absent" in result.notes[0]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("r -> y; x -> y", "not a cause"),
        ("r -> e -> {x y}; x -> y", "the cutoff -> e -> y"),
        ("r -> x -> {y s}; s <-> y; s [selected]", "is open"),
        ("r -> x -> y -> s; s [selected]", "s"),
        ("r -> x -> y; r [latent]", "latent"),
    ],
)
def test_invalid_design_is_refused(edges, message):
    with pytest.raises(dw.NotIdentifiedError, match=message):
        dw.regression_discontinuity(dw.parse_diagram(edges), simulate_table(), "x", "y", running="r", cutoff=0)


@pytest.mark.parametrize("edges", ["r -> e -> x -> y; r <-> y; x <-> y", "r -> {x s y}; x -> y; s [selected]"])
def test_valid_design_is_accepted(edges):
    result = dw.regression_discontinuity(dw.parse_diagram(edges), simulate_table(), "x", "y", running="r", cutoff=0)
    assert result.estimate == approx(1, abs=0.3)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"cutoff": None}, "needs cutoff="),
        ({}, {"cutoff": 5}, "range of r"),
        ({}, {"cutoff": 0.5}, "suggest cutoff=0"),
        ({}, {"bandwidth": 1e-5}, "at least"),
        ({"r": lambda t: (4 * t.r) // 1}, {}, "Choosing a bandwidth needs 5"),
        ({"r": lambda t: (2 * t.r) // 1}, {}, "needs 3"),
        ({"r": lambda t: t.x}, {}, "must be a number"),
        ({"x": lambda t: t["count"].map({1: "a", 2: "b", 3: "c"})}, {}, "two levels"),
    ],
)
def test_unusable_input_is_refused(changes, options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        run_design(simulate_table().assign(**changes), **options)


@pytest.mark.filterwarnings("ignore:.*in memory")
def test_streaming_and_pickling_give_the_same_result(tmp_path, monkeypatch):
    (table := simulate_table(shift=1)).to_csv(tmp_path / "data.csv", index=False)
    expected = run_design(table, "c -> r", cluster="g")
    force_streaming(monkeypatch)
    actual = pickle.loads(pickle.dumps(run_design(tmp_path / "data.csv", "c -> r", cluster="g")))
    assert summarise_result(actual) == approx(summarise_result(expected))
    assert str(dw.sensitivity(actual)) == str(dw.sensitivity(expected))


def test_sensitivity_leaves_out_the_nearest_rows():
    table = simulate_table()
    result = dw.sensitivity(run_design(table, bandwidth=0.5))
    assert summarise_result(result.donuts[-1]) == approx(
        summarise_result(run_design(table[table.r.abs() >= 0.1], bandwidth=0.5))
    )
    assert [each.bandwidth for each in result.bandwidths] == [0.25, 0.375, 0.5, 0.75, 1]


def test_command_and_report(tmp_path, capsys):
    arguments = [f"{ELECTIONS}.dag", f"{ELECTIONS}.csv", "--running", "margin", "--cutoff", "0"]
    assert main(["rd", *arguments, "--json", "--plot", str(tmp_path / "plot.svg")]) == 0
    assert json.loads(capsys.readouterr().out)["estimate"] == approx(10.794008, rel=1e-3)
    assert "local linear fit" in (tmp_path / "plot.svg").read_text("utf-8")
    report = " ".join(str(dw.report(dw.parse_diagram(EDGES), simulate_table(shift=1), running="r", cutoff=0)).split())
    assert all(text in report for text in ("fuzzy regression discontinuity", "Calonico, S.", "monotonicity", "Radius"))
    assert "Sensitivity analysis" in report
    assert "Sensitivity to unmeasured confounding" not in report


def test_cutoff_may_be_a_date():
    table = simulate_table().assign(r=lambda t: (200 * t.r) // 1)
    dated = table.assign(r=(pd.Timestamp("2020-03-31") + pd.to_timedelta(table.r, "D")).dt.strftime("%Y-%m-%d"))
    result = run_design(dated, cutoff="2020-03-31")
    assert summarise_result(result) == approx(summarise_result(run_design(table)))
    assert str(result).startswith("Where r is 2020-03-31,")


@pytest.mark.parametrize(
    ("assign_exposure", "message"),
    [
        (lambda t: t.r >= 0.25, "This is a regression discontinuity design"),
        (lambda t: (t.r >= 0.25) & (t.w > 0.8), "If a cutoff in r assigns"),
    ],
)
def test_positivity_error_prints_the_command(assign_exposure, message, tmp_path, capsys):
    (tmp_path / "d.dag").write_text(EDGES)
    simulate_table().assign(r=lambda t: t.r.round(2)).assign(x=assign_exposure).to_csv(tmp_path / "d.csv", index=False)
    files = [str(tmp_path / "d.dag"), str(tmp_path / "d.csv")]
    assert main(["estimate", *files]) == 1
    error = capsys.readouterr().err.strip()
    assert message in error
    assert error.endswith(shlex.join(["dagwright", "rd", *files, "--running", "r", "--cutoff", "0.25"]))


def test_smooth_positivity_violation_names_no_design():
    table = simulate_table().assign(x=lambda t: 8 * t.r > np.random.default_rng(1).logistic(size=len(t)))
    with pytest.raises(dw.NoOverlapError) as error:
        dw.estimate(dw.parse_diagram(EDGES), table)
    assert "discontinuity" not in str(error.value)


@pytest.mark.parametrize("name", ["y", "r"])
def test_attrition_at_the_cutoff_is_refused(name):
    table = simulate_table()
    table[name] = table[name].where(table.y < 1)
    with pytest.raises(dw.NotIdentifiedError, match="seen"):
        run_design(table, f'seen [observes="{name}"]; x -> seen; seen <-> y')


@pytest.mark.parametrize(
    ("edges", "is_mentioned"),
    [
        ("", True),
        ("x <-> y", True),
        ("c -> {x y}", False),
        ("x <-> y; r [categorical]", False),
        ("x <-> y; r [categorical]; judge -> x", False),
    ],
)
def test_identify_mentions_the_design(edges, is_mentioned):
    assert (
        "regression discontinuity" in " ".join(str(dw.identify(dw.parse_diagram(EDGES + edges))).split())
    ) == is_mentioned


def test_identify_proposes_no_cutoff_in_the_period_of_a_panel():
    text = 'x [exposure]; y [outcome]; u [latent, constant_within="state"]; {u NAME} -> {x y}; x -> y'
    for name, is_proposed in (("year", False), ("score", True)):
        output = " ".join(str(dw.identify(dw.parse_diagram(text.replace("NAME", name)))).split())
        assert (f"cutoff in {name}" in output) == is_proposed
