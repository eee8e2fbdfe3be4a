"""Repeated exposures in long format, against the wide format, statsmodels and simulated truth."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import dagwright as dw
from benchmarks.coverage.repeated_exposures import DIAGRAM, compute_true_effect, simulate_cohort
from dagwright.cli.app import main
from tests.tables.samples import force_streaming

WIDE_DIAGRAM = dw.parse_diagram("""
    x_1 [exposure]; x_2 [exposure]; y [outcome]; frailty [latent]
    age -> {x_1 x_2 y}; frailty -> {c_1 c_2 y}; c_1 -> {x_1 c_2 y}; x_1 -> {c_2 x_2 y}; c_2 -> {x_2 y}; x_2 -> y
""")


def simulate_table(n=600, periods=2, **settings):
    return pd.DataFrame(simulate_cohort(np.random.default_rng(0), n, periods, **settings))


def pivot_table(table):
    wide = table.pivot(index="id", columns="visit", values=["c", "x"])
    wide.columns = [f"{name}_{visit + 1}" for name, visit in wide.columns]
    return wide.join(table.groupby("id")[["age", "y"]].first()).reset_index(drop=True)


def estimate_long(table, diagram=DIAGRAM, **options):
    return dw.estimate(diagram, table, **{"unit": "id", "period": "visit", "flexible": False} | options)


def extend_diagram(text):
    return dw.parse_diagram(f"{dw.format_diagram(DIAGRAM)}\n{text}")


LAYOUTS = {
    "unsorted": lambda t: t.sample(frac=1, random_state=0),
    "outcome in every row": lambda t: t.assign(y=t.groupby("id").y.transform("max")),
    "baseline in the first row": lambda t: t.assign(age=t.age.where(t.visit == 0)),
    "age that advances": lambda t: t.assign(age=t.age + t.visit),
    "a column named like a wave": lambda t: t.assign(x_1=t.groupby("id").x.shift()),
    "text": lambda t: t.assign(id="p" + t.id.astype(str), visit=t.visit.map({0: "wave 9", 1: "wave 10"})),
    "signed labels": lambda t: t.assign(visit=t.visit.map({0: "week -4", 1: "week 2"})),
    "hyphenated labels": lambda t: t.assign(visit=t.visit.map({0: "wave-1", 1: "wave-2"})),
    "a baseline label": lambda t: t.assign(visit=t.visit.map({0: "Baseline", 1: "Month 6"})),
    "dates": lambda t: t.assign(visit=pd.to_datetime(t.visit.map({0: "2020-12-01", 1: "2021-02-01"}))),
    "labelled exposure": lambda t: t.assign(x=t.x.map({0: "no", 1: "yes"})),
    "a last row for the outcome": lambda t: pd.concat(
        [t.assign(y=np.nan), t[t.visit == 1][["id", "y"]].assign(visit=2)]
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_long_format_equals_the_pivoted_table(layout):
    table = simulate_table()
    expected = dw.estimate(WIDE_DIAGRAM, pivot_table(table), flexible=False)
    assert estimate_long(LAYOUTS[layout](table)).interval == approx(expected.interval)


def test_unrolled_diagram_stream_and_dask_give_the_same_result(tmp_path, monkeypatch):
    table = simulate_table(dropout=True).assign(
        w=lambda t: 1 + t.id % 3, site=lambda t: t.id % 2, ward=lambda t: t.id % 30
    )
    design = {"weights": "w", "strata": "site", "cluster": "ward"}
    expected = estimate_long(table, **design)
    assert expected.clusters == 30
    assert estimate_long(table, WIDE_DIAGRAM, **design).interval == approx(expected.interval)
    frame = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=3)
    assert estimate_long(frame, **design).interval == approx(expected.interval)
    table.to_csv(tmp_path / "data.csv", index=False)
    force_streaming(monkeypatch)
    assert estimate_long(tmp_path / "data.csv", **design).interval == approx(expected.interval)


@pytest.mark.parametrize("method", [None, "ipw", "msm"])
def test_followers_are_counted_over_whole_regimes(method):
    wide = pivot_table(simulate_table())
    effect = dw.estimate(WIDE_DIAGRAM, wide, method=method, flexible=False)
    counts = [((wide.x_1 == x) & (wide.x_2 == x)).sum() for x in (0, 1)]
    assert [regime.followers for regime in effect.regimes.regimes] == list(effect.overlap.cases) == counts
    assert effect.effective_n < sum(counts)


def test_weighting_matches_statsmodels():
    wide = pivot_table(simulate_table())

    def predict_own(formula):
        scores = smf.logit(formula, wide).fit(disp=0).predict()
        return np.where(wide[formula[:3]] == 1, scores, 1 - scores)

    weights = predict_own("x_1 ~ 1") / predict_own("x_1 ~ age + c_1")
    weights *= predict_own("x_2 ~ x_1") / predict_own("x_2 ~ age + c_2 + x_1")
    for options, formula, contrast in [
        ({"method": "msm"}, "y ~ x_1 + x_2", [0, 1, 1]),
        ({"method": "msm", "outcome_model": "y ~ I(x_1 + x_2)"}, "y ~ I(x_1 + x_2)", [0, 2]),
        ({"method": "ipw"}, "y ~ x_1 * x_2", [0, 1, 1, 1]),
    ]:
        effect = estimate_long(simulate_table(), **options)
        expected = smf.wls(formula, wide, weights=weights).fit(cov_type="HC2").t_test(contrast)
        assert effect.estimate == approx(expected.effect.item())
        assert effect.se == approx(expected.sd.item(), rel=0.03)
        assert (effect.regimes.weights[-1].mean, effect.regimes.weights[-1].maximum) == approx(
            (weights.mean(), weights.max())
        )


@pytest.mark.parametrize(
    "options", [{"method": "ipw"}, {"method": "msm"}, {"method": "msm", "outcome_model": "y ~ I(x_1 + x_2 + x_3)"}]
)
def test_augmentation_removes_the_error_of_extreme_weights(options):
    table = simulate_table(1_500, 3, strength=0.6)
    effect, plain = (estimate_long(table, flexible=flexible, **options) for flexible in (True, False))
    assert effect.estimate == approx(compute_true_effect(3, n=200_000), abs=2 * effect.se)
    assert effect.se < 0.6 * plain.se


@pytest.mark.parametrize("is_event", [False, True])
@pytest.mark.parametrize("method", [None, "ipw"])
def test_informative_dropout_and_terminal_events_match_the_truth(method, is_event):
    table = simulate_table(12_000, 3, dropout=True, is_event=is_event)
    effect = estimate_long(table, method=method, flexible=method == "ipw")
    assert effect.n == 12_000
    assert effect.estimate == approx(compute_true_effect(3, is_event=is_event, n=200_000), abs=3 * effect.se)


def test_standard_error_with_dropout_and_events_matches_the_bootstrap():
    effect = estimate_long(simulate_table(dropout=True, is_event=True), bootstrap=30)
    assert effect.se == approx(effect.bootstrap.se, rel=0.3)


def test_a_gap_or_a_missing_cell_ends_follow_up():
    table = simulate_table(periods=3)
    is_affected = table.id % 5 == 0
    expected = estimate_long(table[~(is_affected & (table.visit > 0))])
    assert estimate_long(table[~(is_affected & (table.visit == 1))]).interval == approx(expected.interval)
    with_missing = table.assign(c=table.c.mask(is_affected & (table.visit == 1)))
    assert estimate_long(with_missing).interval == approx(expected.interval)
    assert "120 of 600 units drop out" in str(expected)
    assert estimate_long(with_missing[(table.id > 9) | (table.visit > 0)]).dropped == 10


@pytest.mark.parametrize("method", [None, "ipw", "msm"])
def test_absorbing_exposure_that_nobody_has_at_first(method):
    rng, n, tables = np.random.default_rng(0), 3_000, []
    x, total = np.zeros((2, n))
    for visit in range(4):
        c = rng.normal(size=n) - x
        x = np.maximum(x, (visit > 0) * (rng.random(n) < 0.2 + 0.2 * (c > 0)))
        total = total + c + 2 * x
        tables.append(pd.DataFrame({"id": range(n), "visit": visit, "c": c, "x": x, "age": np.arange(n) % 7}))
    table = pd.concat(tables).assign(y=np.tile(total, 4)).query("visit < 3 or id % 10 > 0")
    effect = estimate_long(table, method=method, flexible=True)
    assert effect.exposure == ("x_2", "x_3", "x_4")
    assert effect.estimate == approx(4, abs=3 * effect.se + 0.05)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: pd.concat([t, t[:3]]), {}, "3 row.s. repeat the id and visit"),
        (lambda t: t.assign(visit=t.visit + t.id / 1e4), {}, "periods that the units share"),
        (lambda t: t.assign(visit=t.visit.map({0: "start", 1: "end"})), {}, "order of the periods"),
        (lambda t: t.assign(visit=t.visit + t.id % 5), {}, "from each unit's own start"),
        (lambda t: t.assign(w=1 + t.visit), {"weights": "w"}, "varies within units"),
        (lambda t: t.assign(x=t.id % 2), {}, "never changes"),
        (lambda t: t, {"period": None}, "two columns"),
        (lambda t: t.assign(x=t.x + t.c), {"method": "msm", "contrast": (0, 1)}, "continuous exposure"),
        (lambda t: t, {"method": "msm", "outcome_model": "y ~ x_1 + c_2"}, "Remove c_2"),
        (lambda t: t[:-50], {"method": "aipw"}, "cannot allow for dropout"),
        (lambda t: t[:-50], {"target": "treated"}, "target"),
        (lambda t: t.assign(x=t.x * (t.c > 0))[:-50], {"flexible": True}, "Positivity is violated"),
    ],
)
def test_invalid_input_is_refused(change, options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        estimate_long(change(simulate_table()), **options)


def test_event_that_is_repeated_in_every_row_is_refused():
    table = simulate_table(periods=4, is_event=True)
    with pytest.raises(dw.DataError, match="ends follow-up"):
        estimate_long(table.assign(y=table.groupby("id").y.transform("max")))


def test_event_that_is_carried_forward_after_the_exposure_ends_is_no_dropout():
    table = simulate_table(periods=3, is_event=True)
    ended = table[table.y == 1]
    later_rows = [ended.loc[ended.visit < visit, ["id", "y"]].assign(visit=visit) for visit in (1, 2)]
    assert estimate_long(pd.concat([table, *later_rows])).interval == approx(estimate_long(table).interval)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(y=t.y * (1 + t.id % 2)), "competing events"),
        (lambda t: pd.concat([t, t[t.y == 1][:1].assign(visit=1, y=0)]), "remove each unit's rows after"),
        (lambda t: t.assign(visit=t.visit.map({0: "Nov", 1: "Dec", 2: "Jan"})), "order of the periods"),
        (lambda t: pd.concat([t, t[t.visit == 2][:3].assign(visit=1.5)]), "2 throughout"),
    ],
)
def test_unclear_follow_up_is_refused(change, message):
    with pytest.raises(dw.DataError, match=message):
        estimate_long(change(simulate_table(periods=3, is_event=True)))


def test_diagram_decides_whether_dropout_is_ignorable():
    table = simulate_table(dropout=True)
    assert estimate_long(table, extend_diagram('r [observes="y"]; c -> r')).estimate == approx(
        estimate_long(table).estimate
    )
    for cause in ("y", "frailty"):
        with pytest.raises(dw.NotIdentifiedError, match=r"(?i)dropout"):
            estimate_long(table, extend_diagram(f'r [observes="y"]; {cause} -> r'))


def test_report_sensitivity_plot_and_command(tmp_path, capsys):
    (table := simulate_table(dropout=True)).to_csv(tmp_path / "data.csv", index=False)
    options = {"unit": "id", "period": "visit", "method": "msm", "flexible": False}
    effect, report = dw.estimate(DIAGRAM, table, **options), dw.report(DIAGRAM, table, **options)
    assert report.missing == {}
    assert "a marginal structural model (Robins et al. 2000)" in report.methods
    assert f"{effect.regimes.regimes[1].followers} followed the regime (1, 1)" in report.methods
    assert "--unit id" in report.command
    assert "Regimes." in dw.plot(effect, "regimes").description
    dw.write_diagram(DIAGRAM, tmp_path / "study.dag")
    flags = ["--unit", "id", "--period", "visit", "--method", "msm", "--no-flexible", "--json"]
    assert main(["sensitivity", str(tmp_path / "study.dag"), str(tmp_path / "data.csv"), *flags]) == 0
    assert json.loads(capsys.readouterr().out)["e_value"]["estimate"] == approx(dw.sensitivity(effect).e_value.estimate)
