"""Group-time effects, against R's did 2.5.1 and fixest 0.14, brute force and simulated truth."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import dagwright as dw
from dagwright.cli.app import main
from dagwright.examples import EXAMPLES_DIRECTORY

CASTLE = pd.read_csv(EXAMPLES_DIRECTORY / "castle-doctrine" / "castle-doctrine.csv")
CASTLE_DIAGRAM = dw.read_diagram(EXAMPLES_DIRECTORY / "castle-doctrine" / "castle-doctrine.dag")


def build_diagram(extra=""):
    return dw.parse_diagram(
        f'x [exposure] y [outcome] u [latent, constant_within="unit"] {{u period}} -> {{x y}} x -> y {extra}'
    )


def estimate_effect(data, extra="", **options):
    return dw.difference_in_differences(build_diagram(extra), data, **{"unit": "unit", "period": "period"} | options)


def simulate_panel(seed=0, unit_count=120, starts=None, trend=0.0):
    """The effect is 1. Units with high c adopt more often, and trend upward by `trend`."""
    rng = np.random.default_rng(seed)
    c, level = rng.normal(size=(2, unit_count))
    if starts is None:
        starts = np.where(rng.logistic(size=unit_count) < 0.7 * c + 0.5 * level, rng.integers(2, 5, unit_count), 9)
    unit, period = np.divmod(np.arange(unit_count * 5), 5)
    x = 1 * (period >= np.asarray(starts)[unit])
    y = x + 2 * level[unit] + trend * c[unit] * period + rng.normal(size=len(x))
    weights = rng.uniform(0.5, 2, unit_count)[unit]
    return pd.DataFrame({"unit": unit, "period": period, "c": c[unit], "x": x, "y": y, "w": weights})


@pytest.mark.parametrize(
    ("options", "expected", "expected_se"),
    [
        ({}, 0.01741206, 0.039620),
        ({"comparison": "never-treated"}, 0.01940282, 0.038389),
        ({"weights": "population"}, 0.07503594, 0.051567),
    ],
)
def test_castle_doctrine_matches_r(options, expected, expected_se):
    result = dw.difference_in_differences(CASTLE_DIAGRAM, CASTLE, unit="state", period="year", **options)
    assert result.estimate == pytest.approx(expected, rel=1e-4)
    assert expected_se < result.se < 1.04 * expected_se
    if not options:
        assert (result.twfe.estimate, result.twfe.se) == pytest.approx((0.069398, 0.055860), rel=1e-4)
        assert [result.event_study[e].estimate for e in (-3, -1, 2)] == pytest.approx([-0.0374245, 0, 0.0306546], 1e-4)


def test_doubly_robust_estimate_and_standard_error_match_r():
    data = simulate_panel(unit_count=5_000, trend=0.4).assign(y=lambda d: d.y + 0.3 * d.c**2 * d.period)
    result = estimate_effect(data, "c -> {x y}", weights="w")
    assert (result.estimate, result.se) == pytest.approx((0.95766992, 0.045399042), rel=1e-4)
    assert (result.event_study[1].estimate, result.event_study[1].se) == pytest.approx(
        (0.94640182, 0.05742363), rel=1e-4
    )


def test_unbalanced_panel_compares_the_units_seen_in_both_periods():
    data = simulate_panel().sample(frac=0.8, random_state=1)
    y, x = (data.pivot(index="unit", columns="period", values=name) for name in "yx")
    starts, bases = (x == 1).idxmax(axis=1), (x == 0).iloc[:, ::-1].idxmax(axis=1)
    effects = [
        y.at[unit, period] - y.at[unit, bases[unit]] - (y[period] - y[bases[unit]])[x[period] == 0].mean()
        for unit, period in data[data.x == 1][["unit", "period"]].to_numpy()
        if (x.loc[unit] == 0).any() and period >= starts[unit]
    ]
    result = estimate_effect(data)
    assert result.estimate == pytest.approx(np.mean(effects))
    assert all(word in " ".join(result.notes) for word in ("always treated", "unbalanced", "during a gap"))


def test_missing_outcomes_still_date_the_adoption():
    data = simulate_panel()
    result = estimate_effect(data.assign(y=data.y.where(data.index % 7 > 0)))
    assert result.dropped == 86
    assert not any("gap" in note for note in result.notes)


def test_time_varying_confounder_is_adjusted_for_in_both_periods():
    data = simulate_panel(unit_count=1_500)
    data["v"] = np.random.default_rng(1).normal(size=len(data)) + 0.2 * data.period * data.groupby("unit").x.transform(
        "max"
    )
    data["y"] += 2 * data.v
    assert estimate_effect(data, "v -> {x y}").estimate == pytest.approx(1, abs=0.15)
    assert estimate_effect(data).estimate > 1.4


def simulate_cross_sections(unit_count):
    rng = np.random.default_rng(2)
    cells = simulate_panel(starts=np.resize([2, 9, 3, 9], unit_count), unit_count=unit_count)
    data = cells.loc[cells.index.repeat(rng.integers(20, 60, len(cells)))]
    age = rng.normal(size=len(data)) + 0.5 * data.x
    return data.assign(age=age, y=data.x + data.c + 2 * age + rng.normal(size=len(data)))


def test_cross_sections_adjust_for_composition():
    data = simulate_cross_sections(20)
    result = estimate_effect(data, "age -> {x y}")
    assert result.estimate == pytest.approx(1, abs=0.2)
    assert result.clusters == 20
    expected = dw.regress(data, "y ~ x + age | unit + period", cluster="unit").coefficients["x"]
    assert (result.twfe.estimate, result.twfe.se) == pytest.approx((expected.estimate, expected.se), rel=1e-3)


def test_two_groups_need_independent_observations():
    data = simulate_cross_sections(2).query("period in (1, 2)").assign(y=lambda d: d.y.round())
    with pytest.raises(dw.DataError, match="cluster=False"):
        estimate_effect(data)
    cells = data.groupby(["unit", "period"]).y
    result = estimate_effect(data, cluster=False)
    assert (result.estimate, result.se) == pytest.approx((cells.mean() @ [-1, 1, 1, -1], np.hypot.reduce(cells.sem())))
    counted = estimate_effect(
        data.value_counts(["unit", "period", "x", "y"]).reset_index(), cluster=False, counts="count"
    )
    assert (counted.se, counted.twfe.se, counted.n) == pytest.approx((result.se, result.twfe.se, result.n))


def test_clusters_of_identical_units_add_no_information():
    data = simulate_panel(unit_count=40)
    copies = pd.concat([data.assign(unit=data.unit + 100 * k, state=data.unit) for k in range(3)])
    expected, actual = estimate_effect(data, "c -> {x y}"), estimate_effect(copies, "c -> {x y}", cluster="state")
    assert (actual.estimate, *actual.interval) == pytest.approx((expected.estimate, *expected.interval))


def test_one_treated_unit_gets_its_permutation_p_value():
    data = simulate_panel(unit_count=30, starts=[2] + [9] * 29)
    assert estimate_effect(data.assign(y=data.y + 100 * data.x)).p == pytest.approx(1 / 30)
    result = estimate_effect(data[data.unit < 10])
    assert result.interval == (-np.inf, np.inf)
    assert result.p >= 0.1
    assert "Assuming normal errors" in result.notes[0]
    assert "<svg" in dw.plot(result).svg()
    assert json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("starts", [[2, 3] + [9] * 22, [2, 3, 4] * 8 + [9]], ids=["two treated", "one untreated"])
def test_coverage_with_few_units_in_an_arm(starts):
    results = [estimate_effect(simulate_panel(seed, len(starts), starts)) for seed in range(60)]
    assert np.mean([result.interval[0] < 1 < result.interval[1] for result in results]) >= 0.88


def test_pretrend_test_and_breakdown_detect_a_linear_trend():
    data = simulate_panel(unit_count=3_000, starts=np.resize([3, 9], 3_000))
    assert estimate_effect(data).pretrend_p > 0.05
    result = estimate_effect(data.assign(y=data.y - data.x + 0.5 * data.period * (data.unit % 2 == 0)))
    sensitivity = dw.sensitivity(result)
    assert result.pretrend_p < 1e-6
    assert "already differed" in str(result)
    assert (result.trend_to_null, sensitivity.multiple_to_null) == pytest.approx((0.5, 1), rel=0.2)
    assert result.event_study[1].band[0] < result.event_study[1].interval[0]
    with pytest.raises(dw.NotSupportedError, match="benchmark"):
        dw.sensitivity(result, "c")


@pytest.mark.parametrize(
    "labels",
    [
        ["Q32019", "Q42019", "Q12020", "Q22020", "Q32020"],
        ["Nov 2019", "Dec 2019", "Jan 2020", "Feb 2020", "March 2020"],
        ["Nov-19", "Dec-19", "Jan-20", "Feb-20", "Mar-20"],
        ["wave 8", "wave 9", "wave 10", "wave 11", "wave 12"],
        ["11/2019", "12/2019", "01/2020", "02/2020", "03/2020"],
        [201911, 201912, 202001, 202002, 202003],
        list(pd.date_range("2019-11-01", periods=5, freq="MS")),
    ],
    ids=lambda labels: str(labels[0]),
)
def test_result_is_invariant_to_coding_and_row_order(labels):
    data = simulate_panel(unit_count=40)
    recoded = data.assign(period=[labels[t] for t in data.period], unit=[f"s{-u}" for u in data.unit], x=data.x + 1)
    expected = estimate_effect(data, "c -> {x y}")
    actual = estimate_effect(recoded.assign(c=1e6 + 1e3 * data.c).sample(frac=1, random_state=0), "c -> {x y}")
    assert actual.interval == pytest.approx(expected.interval, rel=1e-6)
    assert actual.event_study[1].band == pytest.approx(expected.event_study[1].band, rel=1e-6)


def test_cohort_marker_is_differenced_out():
    data = simulate_panel().assign(treated=lambda d: d.groupby("unit").x.transform("max"))
    result = estimate_effect(data, "treated -> {x y}")
    assert result.estimate == estimate_effect(data).estimate
    assert result.additive == ("treated", "u")


def test_confounder_that_is_constant_within_a_coarser_column():
    data = simulate_panel().assign(state=lambda d: d.unit // 4, shift=lambda d: d.index % 3)
    assert estimate_effect(data, 'v [latent, constant_within="state"] v -> {x y}').additive == ("u", "v")
    with pytest.raises(dw.NotIdentifiedError, match="shift varies within unit"):
        estimate_effect(data, 'v [latent, constant_within="shift"] v -> {x y}')


@pytest.mark.parametrize(
    ("change", "options", "error", "message"),
    [
        (lambda d: d.assign(x=d.x * (d.period < 4)), {}, dw.NotSupportedError, "switches off"),
        (lambda d: d.assign(x=1 - d.x), {}, dw.NotSupportedError, r"contrast=\(1, 0\)"),
        (lambda d: d.assign(x=d.x * d.c), {}, dw.NotSupportedError, "two values"),
        (lambda d: d.assign(x=d.unit % 2), {}, dw.DataError, "never changes"),
        (lambda d: d.assign(unit=d.unit // 2), {}, dw.DataError, "varies within"),
        (lambda d: d.assign(x=1 * (d.period > 2)), {}, dw.NoOverlapError, "at once"),
        (lambda d: d.assign(c=d.c + 9 * d.groupby("unit").x.transform("max")), {}, dw.NoOverlapError, "Positivity"),
        (lambda d: d.assign(period=np.array(list("qwert"))[d.period]), {}, dw.DataError, "order of the periods"),
        (lambda d: d.assign(x=d.x | (d.period > 3)), {"comparison": "never-treated"}, dw.NoOverlapError, "not-yet"),
        (lambda d: d, {"cluster": "period"}, dw.DataError, "single observation"),
        (lambda d: d, {"cluster": ["unit", "period"]}, dw.NotSupportedError, "one cluster column"),
        (lambda d: d, {"controls": []}, dw.NotIdentifiedError, "add c"),
        (lambda d: d, {"unit": None}, dw.DagwrightError, "needs unit="),
        (lambda d: d.drop(columns="c"), {}, dw.DataError, "no column"),
    ],
)
def test_refusals(change, options, error, message):
    with pytest.raises(error, match=message):
        estimate_effect(change(simulate_panel()), "c -> {x y}", **options)


def test_estimate_names_the_design(examples, capsys):
    diagram = dw.parse_diagram(
        "law [exposure] log_homicide [outcome] {state year} -> {law log_homicide} law -> log_homicide"
    )
    for options in (
        {},
        {"method": "regression"},
        {"method": "regression", "outcome_model": "log_homicide ~ law + state + year"},
    ):
        with pytest.raises(dw.NoOverlapError, match=r'differences\(diagram, data, unit="state", period="year"\)'):
            dw.estimate(diagram, CASTLE, **options)
    assert main(["estimate", "castle-doctrine.dag", "castle-doctrine.csv"]) == 1
    command = capsys.readouterr().err.partition("use dagwright ")[2].split()
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["estimate"] == pytest.approx(0.01741206, rel=1e-4)


def test_estimate_adjusts_for_fixed_effects():
    rng, data = np.random.default_rng(3), simulate_panel(unit_count=60)
    data["x"] = data.c + rng.normal(size=len(data))
    data["y"] = data.x + 3 * data.c + rng.normal(size=len(data))
    effect = dw.estimate(build_diagram(), data)
    assert effect.estimate == pytest.approx(1, abs=0.15)
    assert effect.clusters == 60
    assert not dw.report(build_diagram(), data).missing.keys() & {"estimate", "controls"}
    with pytest.raises(dw.NotIdentifiedError):
        dw.estimate(build_diagram(), data.drop(columns="unit"))


def test_report_plan_and_pickling():
    options = {"unit": "state", "period": "year"}
    report = dw.report(CASTLE_DIAGRAM, CASTLE, **options)
    assert not report.missing
    assert "--period year" in report.command
    assert "Callaway, B." in str(report)
    assert "Event study" in str(report)
    assert "additively" in report.methods
    assert "implies parallel trends" in dw.report(CASTLE_DIAGRAM, **options).methods
    result = report.results["design_estimate"]
    assert pickle.loads(pickle.dumps(result)).interval == result.interval
    with pytest.raises(dw.DagwrightError, match="does not take target"):
        dw.report(CASTLE_DIAGRAM, CASTLE, target="overlap", **options)


@pytest.mark.parametrize("period", ["fyear", "k"])
def test_estimate_names_the_design_whatever_the_columns_are_called(period):
    diagram = dw.parse_diagram(f"x [exposure] y [outcome] {{s {period}}} -> {{x y}} x -> y")
    data = {"s": CASTLE.state.factorize()[0], period: CASTLE.year, "x": CASTLE.law, "y": CASTLE.log_homicide}
    with pytest.raises(dw.NoOverlapError, match=f'unit="s", period="{period}"'):
        dw.estimate(diagram, pd.DataFrame(data), method="regression")


def test_estimate_names_a_call_that_works_for_two_groups():
    data = simulate_cross_sections(2).query("period in (1, 2)")
    with pytest.raises(dw.NoOverlapError, match='period="period", cluster=False'):
        dw.estimate(dw.parse_diagram("x [exposure] y [outcome] {unit period} -> {x y} x -> y"), data)


def test_rare_exposure_in_late_rows_is_not_adoption():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"income": np.arange(120) // 3, "year": rng.integers(2000, 2015, 120)})
    data["x"] = 1 * data.index.isin(data.groupby("income").year.idxmax()[::8])
    diagram = dw.parse_diagram("x [exposure] y [outcome] {income year} -> {x y} x -> y")
    effect = dw.estimate(diagram, data.assign(y=data.x + rng.normal(0, 0.1, 120)), method="regression", cluster=False)
    assert effect.estimate == pytest.approx(1, abs=0.2)


def test_time_varying_category_nested_in_units_is_not_differenced_out():
    data = simulate_panel(unit_count=30).assign(governor=lambda d: [f"g{k}" for k in 2 * d.unit + (d.period > 2)])
    with pytest.raises(dw.NoOverlapError, match="governor"):
        estimate_effect(data, "governor -> {x y}")


def test_bands_widen_if_few_treated_units_are_noisier():
    data = simulate_panel(unit_count=40, starts=[3, 3, 3, 3, 4] + [9] * 35)
    results = [estimate_effect(data.assign(y=data.y * np.where(data.unit < 5, scale, 1))) for scale in (1, 5)]
    usual, noisy = (np.ptp(r.event_study[-4].band) / np.ptp(r.event_study[-4].interval) for r in results)
    assert noisy > 1.4 * usual


def test_notes_state_further_assumptions():
    assert "steady state" in " ".join(estimate_effect(simulate_panel(), "y -> y [lag=1]").notes)
    data = simulate_cross_sections(4).assign(household=lambda d: np.arange(len(d)) // 2)
    report = dw.report(build_diagram("age -> {x y}"), data, unit="unit", period="period", cluster="household")
    assert "shocks of its own" in " ".join(report.results["design_estimate"].notes)
    assert "age by regression alone" in report.methods


def test_command_writes_the_event_study(examples, tmp_path):
    options = ["--unit", "state", "--period", "year", "--plot", str(path := tmp_path / "event-study.svg")]
    assert main(["did", "castle-doctrine.dag", "castle-doctrine.csv", *options]) == 0
    assert "<svg" in path.read_text()
