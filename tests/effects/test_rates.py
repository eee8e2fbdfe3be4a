"""Effects on rates, from tables of strata and from individuals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from tests.tables.samples import force_streaming

GRAPH = "x [exposure] y [outcome] age -> {x y} x -> y"
DIAGRAM = dw.parse_diagram(f'{GRAPH} y [person_time="years"]')
TABLE = pd.DataFrame(
    {
        "age": [45, 55, 65, 75] * 2,
        "x": [0] * 4 + [1] * 4,
        "y": [3, 14, 30, 41, 25, 80, 170, 121],
        "years": [15_000, 9_000, 5_000, 2_100, 41_000, 35_000, 22_000, 6_000],
    }
)


def standardise_directly(table, standard):
    """Return each arm's standardised rate and its Poisson variance."""
    weights = table.age.map(standard / standard.sum()) / table.years
    return ((weights**power * table.y).groupby(table.x).sum().to_numpy() for power in (1, 2))


def simulate_individuals(row_count=1_500, frailty_variance=2.0):
    rng = np.random.default_rng(0)
    age, years = rng.normal(size=row_count), rng.uniform(0.2, 4, row_count)
    x = 1 * (rng.logistic(size=row_count) < 0.8 * age)
    frailty = rng.gamma(1 / frailty_variance, frailty_variance, row_count)
    y = rng.poisson(np.exp(0.4 * x + 0.5 * age) * years * frailty)
    return pd.DataFrame({"age": age, "x": x, "y": y, "years": years, "w": rng.integers(1, 4, row_count)})


@pytest.mark.parametrize("target", ["all", "treated"])
def test_table_is_standardised_directly_with_a_poisson_variance(target):
    standard = (TABLE if target == "all" else TABLE[TABLE.x == 1]).groupby("age").years.sum()
    rates, variances = standardise_directly(TABLE, standard)
    difference, ratio = (dw.estimate(DIAGRAM, TABLE, target=target, scale=scale) for scale in ("difference", "ratio"))
    assert (difference.estimate, difference.se) == approx((rates[1] - rates[0], np.sqrt(variances.sum())))
    margin = 1.959964 * np.sqrt((variances / rates**2).sum())
    assert ratio.interval == approx(rates[1] / rates[0] * np.exp([-margin, margin]))


def test_groups_of_a_table_and_a_table_of_two_rows_give_the_crude_rate_ratio():
    group = dw.estimate(DIAGRAM, TABLE, scale="ratio", by="age").groups[1]
    crude = dw.estimate(
        dw.parse_diagram('x -> y y [person_time="years"]'), TABLE[TABLE.age == 55], "x", "y", scale="ratio"
    )
    for actual in (group, crude):
        assert (actual.estimate, actual.se / actual.estimate) == approx((80 / 35 / (14 / 9), np.sqrt(1 / 80 + 1 / 14)))


def test_arm_without_events_has_an_upper_limit():
    effect = dw.estimate(DIAGRAM, TABLE.assign(y=TABLE.y * TABLE.x))
    assert effect.means[0].interval == approx((0, 3.688879 / 31_100))
    assert effect.interval[0] < effect.means[1].interval[0]
    assert effect.interval[1] == approx(effect.means[1].interval[1])


def test_individuals_with_single_events_agree_with_their_table():
    rng = np.random.default_rng(1)
    age, years = rng.integers(4, size=20_000), rng.uniform(0.5, 5, 20_000)
    x = 1 * (rng.random(20_000) < 0.3 + 0.1 * age)
    times = rng.exponential(size=20_000) / (0.01 * (1 + age) * (1 + x))
    rows = pd.DataFrame({"age": age, "x": x, "y": 1 * (times < years), "years": np.minimum(times, years)})
    diagram = dw.parse_diagram(f'{GRAPH} y [person_time="years"] age [categorical]')
    individual, aggregated = (dw.estimate(diagram, t) for t in (rows, rows.groupby(["age", "x"]).sum().reset_index()))
    assert individual.estimate == approx(aggregated.estimate)
    assert individual.se == approx(aggregated.se, rel=0.02)


def test_overdispersion_widens_the_interval():
    table = simulate_individuals()
    effect = dw.estimate(DIAGRAM, table, scale="ratio", method="regression", outcome_model="y ~ x + age")
    expected = dw.regress(table, "y ~ x + age + offset(log(years))", family="poisson").ratios["x"]
    assert effect.estimate == approx(expected.estimate)
    assert effect.se == approx(expected.se, rel=0.02)
    default = dw.estimate(DIAGRAM, table, scale="ratio")
    assert default.method == "aipw"
    assert default.interval[0] < np.exp(0.4) < default.interval[1]
    assert default.se == approx(expected.se, rel=0.25)


def test_drawn_person_time_is_no_covariate():
    drawn = dw.parse_diagram(f'{GRAPH} y [person_time="years"] years -> y')
    assert dw.estimate(drawn, TABLE).interval == approx(dw.estimate(DIAGRAM, TABLE).interval)


def test_counts_weights_and_the_unit_of_time():
    table, options = simulate_individuals(300), {"flexible": False, "scale": "ratio", "cluster": False}
    expected = dw.estimate(DIAGRAM, table.loc[table.index.repeat(table.w)], **options)
    counted = dw.estimate(DIAGRAM, table.assign(years=table.years * 365), counts="w", **options)
    assert (counted.estimate, counted.se) == approx((expected.estimate, expected.se))
    weighted = dw.estimate(DIAGRAM, table, weights="w", **options)
    assert weighted.estimate == approx(expected.estimate)
    assert weighted.se > expected.se


@pytest.mark.filterwarnings("ignore:.*rows in memory")
def test_streams_and_pickles(tmp_path, monkeypatch):
    table = simulate_individuals(400)
    table.loc[:4, ["years", "y"]] = 0
    table.to_csv(tmp_path / "data.csv", index=False)
    expected = dw.estimate(DIAGRAM, table[5:], weights="w", flexible=False)
    force_streaming(monkeypatch)
    actual = dw.estimate(DIAGRAM, tmp_path / "data.csv", weights="w", flexible=False)
    assert actual.interval == approx(expected.interval)
    assert "5 row(s) with no person-time" in " ".join(actual.notes)
    assert pickle.loads(pickle.dumps(actual)).to_dict() == actual.to_dict()


@pytest.mark.parametrize("outcome", [TABLE.y, TABLE.y / TABLE.years, (1_000 * TABLE.y / TABLE.years).round(1)])
def test_person_time_given_as_counts_is_refused(outcome):
    with pytest.raises(dw.DataError, match='person_time="years"'):
        dw.estimate(dw.parse_diagram(GRAPH), TABLE.assign(y=outcome), counts="years")


def test_rates_of_a_finer_table_given_with_counts_are_refused():
    table = pd.concat([TABLE, TABLE.assign(years=TABLE.years + 7)]).assign(y=lambda t: t.y / t.years)
    with pytest.raises(dw.DataError, match="far too narrow"):
        dw.estimate(dw.parse_diagram(GRAPH), table, counts="years")


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"counts": "years"}, "already the person-time"),
        ({}, {"method": "ipw"}, "model of the rate"),
        ({}, {"scale": "odds-ratio"}, "no odds"),
        ({}, {"bootstrap": 50}, "cells of a table"),
        ({"years": -TABLE.years}, {}, "negative"),
        ({"years": TABLE.years * TABLE.x}, {}, "infinite"),
        ({"y": TABLE.y - 5}, {}, "must be a count"),
        ({"y": 1 + TABLE.x}, {}, "name the event"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        dw.estimate(DIAGRAM, TABLE.assign(**changes), **options)


def test_other_commands_refuse_and_a_stored_note_changes_nothing():
    table = simulate_individuals(200)
    with pytest.raises(dw.NotSupportedError, match="only estimate"):
        dw.dose_response(DIAGRAM, table, "age", "y")
    noted, plain = (dw.estimate(dw.parse_diagram(GRAPH + note), table) for note in (' y [person_time="TBD"]', ""))
    assert noted.estimate == plain.estimate
    assert "read as a note" in " ".join(noted.notes)


def test_sensitivity_and_report():
    ratio, difference = (dw.estimate(DIAGRAM, TABLE, scale=scale) for scale in ("ratio", "difference"))
    expected = dw.e_value(ratio.estimate, *ratio.interval)
    for actual in (dw.sensitivity(effect).e_value for effect in (ratio, difference)):
        assert (actual.estimate, actual.limit) == approx((expected.estimate, expected.limit))
    assert [arm.events for arm in ratio.details.observed] == approx([88, 396])
    report = dw.report(DIAGRAM, TABLE)
    assert "Poisson variance" in report.methods
    assert "difference in rates" in " ".join(repr(report).split())
