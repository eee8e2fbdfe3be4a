"""Time-to-event outcomes: against product-limit estimates by brute force, and against simulated truth."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from tests.tables.samples import force_streaming

HORIZON = 2


def build_diagram(text="", attributes='time="t"'):
    return dw.parse_diagram(f"x [exposure] y [outcome, {attributes}] x -> y {text}")


def draw_event_times(rng, x, c):
    """The hazards of the two arms cross."""
    return (rng.exponential(size=len(c)) / (0.4 * np.exp(0.8 * c - 0.5 * x))) ** np.where(x, 0.5, 1.3)


def simulate_cohort(row_count=400, decimals=6, has_entry=False, competing_rate=1e-9):
    rng = np.random.default_rng(0)
    c = rng.normal(size=row_count)
    x = 1 * (rng.logistic(size=row_count) < 0.8 * c)
    entry = has_entry * rng.uniform(-0.5, 1.5, row_count).clip(0).round(decimals)
    censoring = entry + rng.exponential(size=row_count) / (0.25 * np.exp(0.8 * c + 0.5 * x))
    times = np.array([censoring, draw_event_times(rng, x, c), rng.exponential(1 / competing_rate, row_count)])
    columns = {"c": c, "x": x, "g": rng.integers(2, size=row_count), "w": rng.integers(1, 4, row_count)}
    table = pd.DataFrame(columns | {"e": entry, "t": times.min(axis=0).round(decimals), "y": times.argmin(axis=0)})
    return table[table.t > table.e] if has_entry else table


def compute_true_effects():
    c = np.random.default_rng(1).normal(size=400_000)
    times = [draw_event_times(np.random.default_rng(2), np.full(len(c), x), c) for x in (0, 1)]
    return np.diff([[np.mean(t <= HORIZON), t.clip(0, HORIZON).mean()] for t in times], axis=0)[0]


def compute_aalen_johansen(table, weights=None, horizon=HORIZON, has_entry=False):
    """Return the risk of cause 1 and the restricted mean time without it."""
    t, y, entry = table.t.to_numpy(), table.y.to_numpy(), table.e.to_numpy() if has_entry else -1
    weights = np.ones(len(t)) if weights is None else np.asarray(weights, float)
    survival, risk, lost_time = 1.0, 0.0, 0.0
    for time in np.unique(t[(y > 0) & (t <= horizon)]):
        at_risk = weights @ ((t >= time) & (entry < time))
        increment = survival * (weights @ ((t == time) & (y == 1))) / at_risk
        risk, lost_time = risk + increment, lost_time + increment * (horizon - time)
        survival *= 1 - weights @ ((t == time) & (y > 0)) / at_risk
    return np.array([risk, horizon - lost_time])


@pytest.mark.parametrize("decimals", [1, 6])
@pytest.mark.parametrize("has_entry", [False, True])
@pytest.mark.parametrize("competing_rate", [1e-9, 0.3])
def test_no_covariates_gives_aalen_johansen_and_its_jackknife(decimals, has_entry, competing_rate):
    table = simulate_cohort(160, decimals, has_entry, competing_rate)
    diagram = build_diagram(attributes='time="t", entry="e"' if has_entry else 'time="t"')
    effect = dw.estimate(diagram, table, horizon=HORIZON, event=1, weights="w")
    for index, (_, arm) in enumerate(table.groupby("x")):
        expected = compute_aalen_johansen(arm, arm.w, has_entry=has_entry)
        perturbed = (arm.w * (1 + 1e-6 * row) for row in np.eye(len(arm)))
        influence = [(compute_aalen_johansen(arm, w, has_entry=has_entry) - expected) / 1e-6 for w in perturbed]
        actual = effect.means[index], effect.restricted_mean.means[index]
        assert [mean.estimate for mean in actual] == approx(expected)
        assert [mean.unadjusted for mean in actual] == approx(expected)
        assert [mean.se for mean in actual] == approx(np.linalg.norm(influence, axis=0), rel=0.06)
        for point in effect.curves[index].points[::7]:
            risk = compute_aalen_johansen(arm, arm.w, point.time, has_entry)[0]
            assert (point.estimate, point.unadjusted) == approx((risk, risk), abs=1e-9)
            assert point.band[0] <= point.interval[0] <= point.estimate <= point.interval[1] <= point.band[1]


def test_groups_have_their_own_kaplan_meier():
    table = simulate_cohort()
    effect = dw.estimate(build_diagram("g -> y"), table, horizon=HORIZON, by="g", scale="ratio")
    for index, (_, group) in enumerate(table.groupby("g")):
        reference, level = (compute_aalen_johansen(arm) for _, arm in group.groupby("x"))
        actual = effect.groups[index].estimate, effect.restricted_mean.groups[index].estimate
        assert actual == approx(level / reference)


@pytest.mark.parametrize(
    ("has_entry", "options"),
    [
        (False, {}),
        (True, {}),
        (False, {"method": "ipw"}),
        (False, {"method": "regression"}),
        (False, {"outcome_model": "y ~ x + I(c^2)"}),
        (False, {"exposure_model": "x ~ I(c^2)"}),
    ],
)
def test_confounding_and_dependent_censoring_are_removed(has_entry, options):
    """With either formula, one model is wrong."""
    diagram = build_diagram("c -> {x y}", 'time="t", entry="e"' if has_entry else 'time="t"')
    effect = dw.estimate(diagram, simulate_cohort(6_000, has_entry=has_entry), horizon=HORIZON, **options)
    risk_difference, mean_difference = compute_true_effects()
    assert effect.estimate == approx(risk_difference, abs=2.5 * effect.se)
    assert effect.se < 0.03
    assert effect.restricted_mean.estimate == approx(mean_difference, abs=2.5 * effect.restricted_mean.se)
    assert abs(effect.unadjusted - risk_difference) > 3 * effect.se


def test_censoring_by_a_mediator_is_weighted_for():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=5_000)
    m = 1 * (rng.random(5_000) < 0.1 + 0.5 * x)
    event, censoring = rng.exponential(size=(2, 5_000)) / [0.1 + 0.9 * m, 0.05 + m]
    table = {"x": x, "m": m, "t": np.minimum(event, censoring), "y": 1 * (event < censoring)}
    effect = dw.estimate(build_diagram('C [observes="t"] x -> m -> {y C}'), table, horizon=HORIZON)
    true_effect = 0.5 * (np.exp(-0.2) - np.exp(-2))
    assert effect.estimate == approx(true_effect, abs=2.5 * effect.se)
    assert effect.unadjusted < true_effect - 3 * effect.se


@pytest.mark.parametrize("attributes", ['observes="y"', 'observes="t", selected'])
def test_informative_censoring_is_refused(attributes):
    text = f"C [{attributes}] u -> {{y C}} x -> C"
    assert "given x and u" in dw.identify(build_diagram(text)).explanation
    identification = dw.identify(build_diagram(f"{text} u [latent]"))
    assert not identification
    assert identification.obstacle.kind == "censoring"
    for diagram in (build_diagram(text), build_diagram(f"{text} u [latent]")):  # The table has no column u.
        with pytest.raises(dw.NotIdentifiedError, match="C <- u -> y"):
            dw.estimate(diagram, simulate_cohort())


def test_drawn_censoring_leaves_other_outcomes_alone():
    table = simulate_cohort()
    effect = dw.estimate(build_diagram('C [observes="t"] x -> {g C}'), table, "x", "g")
    assert effect.estimate == approx(np.diff(table.groupby("x").g.mean())[0])


def test_same_answer_from_counts_streams_other_units_and_split_rows(tmp_path, monkeypatch):
    table, diagram = simulate_cohort(), build_diagram("c -> {x y}")
    expanded = table.loc[table.index.repeat(table.w)].drop(columns="w")
    counted = dw.estimate(diagram, table, counts="w")
    expected = dw.estimate(diagram, expanded)
    assert (counted.estimate, counted.se, counted.horizon) == approx((expected.estimate, expected.se, expected.horizon))

    expected, table = dw.estimate(diagram, table), table.assign(id=table.index)
    rescaled = dw.estimate(diagram, table.assign(t=365 * table.t)[::-1])
    assert rescaled.restricted_mean.estimate == approx(365 * expected.restricted_mean.estimate)
    split = pd.concat([table.assign(t=table.t / 2, y=0), table.assign(e=table.t / 2)])
    joined = dw.estimate(build_diagram("c -> {x y}", 'time="t", entry="e"'), split)
    table.to_csv(path := tmp_path / "cohort.csv", index=False)
    force_streaming(monkeypatch)
    with pytest.warns(UserWarning, match="in memory"):
        streamed = dw.estimate(diagram, path)
    for actual in (rescaled, joined, streamed):
        assert (actual.estimate, actual.se, actual.n) == approx((expected.estimate, expected.se, expected.n))


def test_clusters_and_strata_reach_the_standard_error():
    table, diagram = simulate_cohort(200).assign(id=range(200)), build_diagram()
    expected = dw.estimate(diagram, table, horizon=HORIZON)
    clustered = dw.estimate(diagram, pd.concat([table] * 4), horizon=HORIZON, cluster="id")
    assert (clustered.se, clustered.restricted_mean.se) == approx((expected.se, expected.restricted_mean.se), rel=0.02)
    stratified = dw.estimate(diagram, table.assign(s=table.y + 2 * table.x), horizon=HORIZON, strata="s")
    assert stratified.estimate == approx(expected.estimate)
    assert stratified.se < 0.95 * expected.se


def test_overlapping_rows_of_one_identifier_are_repeated_measurements():
    table = simulate_cohort(200, has_entry=True).reset_index(names="id")
    with pytest.raises(dw.DataError, match="same id are correlated"):
        dw.estimate(build_diagram("", 'time="t", entry="e"'), pd.concat([table] * 2))


@pytest.mark.parametrize("method", ["aipw", "ipw"])
def test_people_who_change_exposure_count_once(method):
    rng, row_count = np.random.default_rng(0), 6_000
    c = rng.integers(2, size=row_count)
    switch = rng.exponential(size=row_count) / (0.1 + 3 * c) * (rng.random(row_count) > 0.2)
    before, after = rng.exponential(size=(2, row_count)) / [0.1 + 0.9 * c, 0.1 + 0.2 * c]
    people = pd.DataFrame({"id": range(row_count), "c": c})
    unexposed = people.assign(x=0, e=0.0, t=np.minimum(before, switch), y=1 * (before < switch))[switch > 0]
    table = pd.concat([unexposed, people.assign(x=1, e=switch, t=switch + after, y=1)[switch < before]])
    diagram = build_diagram("c -> {x y}", 'time="t", entry="e"')
    effect = dw.estimate(diagram, table, horizon=0.5, method=method)
    for mean, rates in zip(effect.means, ([0.1, 1], [0.1, 0.3]), strict=True):
        assert mean.estimate == approx(1 - np.exp(-0.5 * np.array(rates)).mean(), abs=2.5 * mean.se)
    with pytest.raises(dw.NotSupportedError, match="exposure changes"):
        dw.estimate(diagram, table, target="treated")


def test_dates_keep_events_on_the_day_of_entry():
    table = simulate_cohort(decimals=0).assign(e=pd.date_range("2020-01-01", periods=400))
    expected = dw.estimate(build_diagram(), table, horizon=HORIZON)
    table = table.assign(t=table.e + pd.to_timedelta(table.t, unit="D"))
    actual = dw.estimate(build_diagram("", 'time="t", entry="e"'), table, horizon=HORIZON)
    assert (actual.estimate, actual.n) == approx((expected.estimate, 400))


def test_follow_up_missing_at_random_is_left_out():
    table = simulate_cohort().assign(t=lambda t: t.t.mask(t.index % 7 == 0), y=lambda t: t.y.mask(t.index % 9 == 0))
    assert dw.estimate(build_diagram(), table).estimate == approx(dw.estimate(build_diagram(), table.dropna()).estimate)
    table = table.assign(t=table.t.where(table.y == 1))
    assert dw.estimate(build_diagram(), table, missing_data="complete-case").n == len(table.dropna())


@pytest.mark.parametrize("name", ["CNSR", "is_alive", "cens"])
def test_indicator_of_censoring_stops_and_asks(name):
    table = simulate_cohort().assign(y=lambda t: 1 * (t.t < 1), t=lambda t: t.t.clip(0, 1))
    expected, text = dw.estimate(build_diagram(), table).estimate, f'x [exposure] x -> {name} {name} [outcome, time="t"'
    reversed_table = table.assign(**{name: 1 - table.y})
    with pytest.raises(dw.DataError, match='add censored="1"'):
        dw.estimate(dw.parse_diagram(f"{text}]"), reversed_table)
    assert dw.estimate(dw.parse_diagram(f'{text}, censored="1"]'), reversed_table).estimate == approx(expected)
    declaration = "" if name == "cens" else ', censored="0"'
    assert dw.estimate(dw.parse_diagram(f"{text}{declaration}]"), table.assign(**{name: table.y})).estimate == expected


def test_targets_and_doses():
    table, diagram = simulate_cohort(), build_diagram("c -> {x y}")
    risks = [
        dw.estimate(diagram, table, horizon=1, target=t).means[0].estimate for t in ("untreated", "overlap", "treated")
    ]
    assert risks == sorted(risks)
    dose = dw.estimate(diagram, table, "c", horizon=1, contrast=(-1, 1))
    assert dose.interval[0] > 0.2
    assert dose.restricted_mean.estimate < 0
    assert not dose.curves


def test_default_horizon_is_supported_and_in_the_headline():
    table = simulate_cohort()
    effect = dw.estimate(build_diagram(), table)
    assert (table.t >= effect.horizon).groupby(table.x).mean().min() == approx(0.25, abs=0.01)
    assert f"by t = {effect.horizon:g}" in " ".join(str(effect).split())[:120]


@pytest.mark.parametrize(("horizon", "message"), [(500, "does not support"), (-1, "No event occurs")])
def test_unsupported_horizon_is_refused(horizon, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.estimate(build_diagram(), simulate_cohort(), horizon=horizon)


def test_horizon_past_the_follow_up_of_some_covariate_values():
    table, diagram = simulate_cohort(1_000), build_diagram("g -> {x y}")
    is_cut = (table.g == 1) & (table.t > 0.6)
    table = table.assign(t=table.t.mask(is_cut, 0.6), y=table.y.mask(is_cut, 0))
    with pytest.raises(dw.NoOverlapError, match="almost no one is under observation"):
        dw.estimate(diagram, table, horizon=HORIZON)
    assert dw.estimate(diagram, table).horizon <= 0.6


@pytest.mark.parametrize(
    ("levels", "attributes", "options"),
    [
        ([False, True], "", {}),
        (["no", "yes"], "", {}),
        (["Censored", "relapse"], "", {}),
        ([1, 2], ', censored="1"', {}),
        ([1, 2], "", {"event": 2}),
        ([1, 0], ', censored="1"', {}),
    ],
)
def test_status_codings(levels, attributes, options):
    table = simulate_cohort()
    expected = dw.estimate(build_diagram(), table).estimate
    table = table.assign(y=np.array(levels)[table.y])
    assert dw.estimate(build_diagram("", f'time="t"{attributes}'), table, **options).estimate == approx(expected)


@pytest.mark.parametrize(
    ("changes", "attributes", "message"),
    [
        ({"y": lambda t: t.y + 1}, 'time="t"', "name the level that means censored"),
        ({"y": lambda t: t.y + t.y * t.g}, 'time="t"', "several events"),
        ({"t": lambda t: t.t - 1}, 'time="t"', "negative"),
        ({"e": 1.0}, 'time="t", entry="e"', "one time scale"),
        ({}, 'time="t", entry="start"', "no column 'start'"),
        ({"t": lambda t: pd.to_datetime(t.t * 365, unit="D").dt.date}, 'time="t"', "holds dates"),
        ({"start": lambda t: t.t / 2, "stop": lambda t: t.t}, 'time="stop"', 'add entry="start"'),
        ({"t": lambda t: t.t.where(t.y == 1)}, 'time="t"', "t is missing in .* with y = 0"),
        ({"y": lambda t: t.y.where(t.y == 1)}, 'time="t"', "code them as censored"),
        ({"y": lambda t: t.y.where((t.y == 1) | (t.t > 1))}, 'time="t"', "code them as censored"),
        ({"t": lambda t: t.t * t.y}, 'time="t"', "Every censored observation has no follow-up"),
        ({"days": lambda t: t.t}, 'time="dyas"', "Did you mean 'days'"),
    ],
)
def test_bad_follow_up_is_refused(changes, attributes, message):
    with pytest.raises(dw.DataError, match=message):
        dw.estimate(build_diagram("", attributes), simulate_cohort().assign(**changes))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"y": "death", "t": "dtime"}, 'death [time="dtime"]'),
        ({"y": "stroke", "t": "time_to_stroke"}, 'stroke [time="time_to_stroke"]'),
        ({"y": "event", "t": "tstop", "e": "tstart"}, 'event [time="tstop", entry="tstart"]'),
    ],
)
def test_undeclared_status_stops_and_asks(names, message):
    table, outcome = simulate_cohort().rename(columns=names), names["y"]
    with pytest.raises(dw.DataError) as error:
        dw.estimate(dw.parse_diagram(f"x -> {outcome}"), table, "x", outcome)
    assert message in str(error.value)
    effect = dw.estimate(dw.parse_diagram(f'x -> {outcome} {outcome} [time="none"]'), table, "x", outcome)
    assert effect.estimate == approx(np.diff(table.groupby("x")[outcome].mean())[0])
    assert dw.estimate(dw.parse_diagram("x -> g"), table, "x", "g").n == len(table)


@pytest.mark.parametrize(("outcome", "note"), [("y", '"baseline"'), ("y", "2"), ("c", '"w"'), ("c", '"weeks"')])
def test_stored_notes_keep_their_answers(outcome, note):
    table = simulate_cohort().assign(week=1)
    expected = dw.estimate(dw.parse_diagram(f"x -> {outcome}"), table, "x", outcome)
    diagram = dw.parse_diagram(f'x -> {outcome} {outcome} [time={note}, censored="rarely"] x [time="t"]')
    assert dw.estimate(diagram, table, "x", outcome).estimate == expected.estimate
    with pytest.raises(dw.DagwrightError, match="needs a time-to-event outcome"):
        dw.estimate(diagram, table, "x", outcome, horizon=1)


@pytest.mark.parametrize(
    "run_command",
    [
        lambda d, t: dw.mediate(d, t, "x", "y", "g"),
        lambda d, t: dw.estimate(d, t, method="iv"),
        lambda d, t: dw.estimate(d, t, method="matching"),
        lambda d, t: dw.distribution(d, t),
        lambda d, t: dw.dose_response(d, t, "c"),
        lambda d, t: dw.effect_bounds(d, t),
        lambda d, t: dw.StructuralModel.fit(d, t),
    ],
)
def test_other_commands_refuse_a_censored_outcome(run_command):
    with pytest.raises(dw.NotSupportedError, match=r"time.to.event"):
        run_command(build_diagram("c -> x -> g -> y"), simulate_cohort())


def test_falsify_does_not_test_a_status():
    result = dw.falsify(build_diagram('g -> w -> x C [observes="y"] x -> C'), simulate_cohort())
    assert [(test.x, test.y) for test in result.tests] == [("g", "x")]
    assert "y is a time to event" in result.notes[0]


def test_sensitivity_to_censoring_matches_imputing_the_higher_hazard():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=4_000)
    rates = 0.5 - 0.2 * x
    event, censoring = rng.exponential(1 / rates), rng.exponential(2, 4_000)
    table = {"x": x, "t": np.minimum(event, censoring).round(2), "y": 1 * (event < censoring)}
    result = dw.sensitivity(dw.estimate(build_diagram(), table, horizon=HORIZON)).censoring
    imputed = np.where(event < censoring, event, censoring + rng.exponential(1 / (rates * result.hazard_ratio**x)))
    assert result.exposure == 1
    assert 1 < result.hazard_ratio_limit < result.hazard_ratio
    assert np.mean(imputed[x == 1] <= HORIZON) == approx(np.mean(imputed[x == 0] <= HORIZON), abs=0.03)


def test_result_is_pickled_serialised_plotted_and_reported():
    table, diagram = simulate_cohort(200, competing_rate=0.2), build_diagram("c -> {x y}")
    effect = pickle.loads(pickle.dumps(dw.estimate(diagram, table, horizon=1, event=1)))
    assert json.loads(json.dumps(effect.to_dict()))["curves"][1]["points"][-1]["estimate"] == effect.means[1].estimate
    assert dw.sensitivity(effect, "c").bounds
    assert "Risk that y is 1" in dw.plot(effect).svg()
    text = " ".join(str(dw.report(diagram, table, horizon=1, event=1)).split())
    assert all(part in text for part in ("compare risks by t = 1", "Aalen, O. O.", "The risk over time"))
