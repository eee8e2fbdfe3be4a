"""UJIVE against leave-out regressions fitted one at a time, and the sensitivity of instruments."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from dagwright.cli.app import main
from tests.tables.samples import force_streaming

EDGES = "x [exposure] y [outcome] judge -> x -> y; x <-> y; "
COURTS = "court [categorical] period [categorical] {court period} -> {judge y}; "


def simulate_table(seed=0, n=240, judge_count=12, batch_size=3, leniency_sd=1.0):
    """The effect is 0. A batch shares its judge and its confounder, and a day cuts across the judges of one court."""
    rng, batch = np.random.default_rng(seed), np.arange(n) // batch_size
    judge, period, u = (
        each[batch] for each in (rng.integers(judge_count, size=n), rng.integers(2, size=n), rng.normal(size=n))
    )
    age, leniency = rng.normal(size=n), leniency_sd * rng.normal(size=judge_count)[judge]
    columns = {"judge": judge, "court": judge % 2, "period": period, "batch": batch, "age": age, "leniency": leniency}
    columns |= {"day": 20 * period + 10 * (judge % 2) + rng.integers(6, size=n), "offence": rng.integers(8, size=n)}
    columns |= {"x": 1 * (leniency + u + 0.3 * rng.normal(size=n) > 0), "y": u + 0.3 * age + 0.3 * rng.normal(size=n)}
    return pd.DataFrame(columns | {"count": rng.integers(1, 4, n), "w": rng.uniform(0.5, 2, n)})


def estimate_judges(table, edges="", **options):
    return dw.estimate(dw.parse_diagram(EDGES + edges), table, method="iv", **{"cluster": False} | options)


def summarise_result(result):
    return result.estimate, result.se, *result.interval, result.details.f


def compute_reference_ujive(table, factors, numbers, units):
    covariates = np.c_[*(pd.get_dummies(factor, dtype=float) for factor in factors), table[numbers]]
    x, root, leniency = table.x.to_numpy(), np.sqrt(table.w.to_numpy()), np.zeros(len(table))
    for sign, design in ((1, np.c_[covariates, pd.get_dummies(table.judge, dtype=float)]), (-1, covariates)):
        for unit in np.unique(units):
            kept = np.asarray(units != unit)
            coefficients = np.linalg.lstsq((design * root[:, None])[kept], (x * root)[kept])[0]
            residuals, own = x[~kept] - design[~kept] @ coefficients, design[~kept]
            own = own[:, ~design[kept].any(axis=0)]  # A fixed effect that lies within the unit is fitted to it.
            weighted = np.linalg.lstsq(own * root[~kept, None], residuals * root[~kept])[0]
            leniency[~kept] -= sign * (residuals - own @ weighted)
    y, x = (values - np.average(values, weights=table.w) for values in (table.y, x))
    return (table.w * leniency) @ y / ((table.w * leniency) @ x)


@pytest.mark.parametrize(
    ("fixed_effects", "cluster"),
    [
        ("court^period", False),
        ("court^period + offence", "batch"),
        ("offence", "day"),
        ("day + offence", "day"),
        ("day", "judge"),
    ],
)
def test_estimate_matches_leave_out_regressions(fixed_effects, cluster):
    table = simulate_table()
    names = fixed_effects.replace("^", " ").replace("+", " ")
    result = estimate_judges(
        table, f"{{age {names}}} -> y", outcome_model=f"y ~ x + age | {fixed_effects}", weights="w", cluster=cluster
    )
    factors = [table.groupby(term.split("^")).ngroup() for term in fixed_effects.split(" + ")]
    units = table[cluster] if cluster in ("batch", "day") else table.index
    assert (result.details.estimator, result.details.jackknife.n) == ("ujive", len(table))
    assert result.estimate == approx(compute_reference_ujive(table, factors, ["age"], units), rel=1e-6)


def test_default_crosses_the_columns_of_assignment():
    table = simulate_table()
    expected = estimate_judges(table, COURTS, outcome_model="y ~ x | court^period")
    assert summarise_result(estimate_judges(table, COURTS)) == approx(summarise_result(expected))


@pytest.mark.parametrize(("cluster", "batch_size"), [(False, 1), ("judge", 1), ("batch", 4), (("judge", "batch"), 4)])
def test_intervals_cover_with_many_judges(cluster, batch_size):
    """Two-stage least squares covers under 30% here, as does leaving out one row of a batch."""
    tables = (simulate_table(seed, 1_200 * batch_size, 80, batch_size, 0.5) for seed in range(40))
    results = [estimate_judges(table, cluster=cluster) for table in tables]
    assert sum(result.interval[0] <= 0 <= result.interval[1] for result in results) >= 35
    assert np.median([result.details.f for result in results]) == approx(3.1, abs=0.5)


def test_few_judges_and_strong_confounding_keep_coverage():
    """A variance that does not impose the null rejects in 12 of these samples."""
    diagram, judge = dw.parse_diagram(EDGES), np.repeat(np.arange(5), 40)

    def compute_p_value(rng):
        y, noise = rng.normal(size=(2, len(judge)))
        table = {"judge": judge, "x": 0.2 * judge + y + 0.2 * noise, "y": y}
        return dw.estimate(diagram, table, method="iv", cluster=False).p

    assert sum(compute_p_value(np.random.default_rng(seed)) < 0.05 for seed in range(150)) <= 9


def test_judges_who_do_not_differ_are_weak():
    results = [estimate_judges(simulate_table(seed, 600, 40, 1, 0), cluster="judge") for seed in range(20)]
    assert all(result.details.weak for result in results)
    assert sum(math.inf in result.interval for result in results) >= 15


@pytest.mark.parametrize("cluster", [False, "judge", "batch"])
def test_counts_order_and_units_do_not_matter(cluster):
    table = simulate_table()
    repeated = table.loc[table.index.repeat(table["count"])].sample(frac=1, random_state=0)
    repeated = repeated.assign(y=repeated.y + 1e5, w=repeated.w * 100, judge=40 - repeated.judge)
    expected = estimate_judges(repeated, COURTS, weights="w", cluster=cluster)
    actual = estimate_judges(table, COURTS, weights="w", counts="count", cluster=cluster)
    assert summarise_result(actual) == approx(summarise_result(expected), rel=1e-6)


def test_indicator_columns_equal_the_category():
    table = simulate_table()
    wide = table.join(indicators := pd.get_dummies(table.judge, prefix="j", drop_first=True))
    actual = estimate_judges(wide, f'judge [columns="{", ".join(indicators)}"]', cluster="judge")
    assert summarise_result(actual) == approx(summarise_result(estimate_judges(table, cluster="judge")))


def test_observations_without_a_first_stage_are_left_out():
    table = simulate_table()
    extended = pd.concat([table, table[:3].assign(judge=50, batch=900), table[:1].assign(judge=51, batch=901)])
    result = estimate_judges(extended, cluster="batch")
    assert result.estimate == approx(estimate_judges(table, cluster="batch").estimate)
    assert result.details.jackknife.n == len(table)


def test_subgroups_and_ratios():
    table = simulate_table(n=900, batch_size=1).assign(y=lambda t: 1 * (t.y + t.x > 0))
    result = estimate_judges(table, "period -> y", by="period")
    for group, (_, rows) in zip(result.groups, table.groupby("period"), strict=True):
        assert (group.estimate, *group.interval) == approx(
            (e := estimate_judges(rows)).estimate * np.eye(3)[0] + [0, *e.interval]
        )
    unexposed, exposed = estimate_judges(table).details.jackknife.complier_probabilities
    assert estimate_judges(table, scale="ratio").estimate == approx(exposed.estimate / unexposed.estimate)


def test_checks_detect_sorting_and_defiers():
    table, rng = simulate_table(n=4_000, batch_size=1), np.random.default_rng(1)
    table["prior"], table["minor"] = table.leniency + 3 * rng.normal(size=len(table)), rng.random(len(table)) < 0.2
    table.loc[:99, "age"] = np.nan
    table.loc[table.minor, "x"] = 1 - table.x
    result = estimate_judges(table, "{age prior minor} -> {x y}")
    failed = [test.variable for test in result.details.jackknife.balance if test.p_adjusted < 0.05]
    assert (failed, result.n) == (["prior"], len(table))
    assert "the first stage is negative in minor = True." in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ("", {"cluster": "judge", "jackknife": False}, "use UJIVE"),
        ("", {"cluster": ("batch", "day")}, "both batch and day"),
        ("copy [categorical] copy -> {judge y}", {}, "no information"),
    ],
)
def test_invalid_designs_are_refused(edges, options, message):
    with pytest.raises(dw.DagwrightError, match=message):
        estimate_judges(simulate_table().assign(copy=lambda t: t.judge), edges, **options)


@pytest.mark.filterwarnings("ignore:.*in memory")
def test_streaming_and_pickling_give_the_same_result(tmp_path, monkeypatch):
    (table := simulate_table()).to_csv(tmp_path / "data.csv", index=False)
    expected = estimate_judges(table, COURTS, cluster="batch")
    force_streaming(monkeypatch)
    actual = pickle.loads(pickle.dumps(estimate_judges(tmp_path / "data.csv", COURTS, cluster="batch")))
    assert (str(actual), str(dw.sensitivity(actual, "period"))) == (
        str(expected),
        str(dw.sensitivity(expected, "period")),
    )


def test_command_and_report(tmp_path, capsys):
    (tmp_path / "d.dag").write_text(EDGES + COURTS)
    simulate_table(batch_size=1).to_csv(tmp_path / "d.csv", index=False)
    arguments = [str(tmp_path / "d.dag"), str(tmp_path / "d.csv"), "--method", "iv", "--no-cluster"]
    for command, expected in [
        (["estimate", *arguments], "(UJIVE)"),
        (["estimate", *arguments, "--no-jackknife"], "two-stage least squares"),
        (["report", *arguments], "Kolesár, M."),
    ]:
        assert main(command) == 0
        assert expected in " ".join(capsys.readouterr().out.split())


def test_sensitivity_bound_is_attained_by_the_omitted_variable():
    rng = np.random.default_rng(0)
    omitted, c, u, z, x, y = rng.normal(size=(6, 2_000))
    z += 0.3 * omitted + 0.3 * c
    x += z + u
    y += x + u + c + 0.6 * omitted
    table = {"z": z, "x": x, "y": y, "c": c, "omitted": omitted}
    diagram = dw.parse_diagram("x [exposure] y [outcome] z -> x -> y; x <-> y; c -> {z y}; omitted -> y")
    short, full = (
        dw.estimate(diagram, table, method="iv", flexible=False, controls=s) for s in (["c"], ["c", "omitted"])
    )

    def compute_partial_r2(response, *given):
        design = np.c_[np.ones(len(z)), *given]
        residuals = (each - design @ np.linalg.lstsq(design, each)[0] for each in (response, omitted))
        return np.corrcoef(*residuals)[0, 1] ** 2

    strength = compute_partial_r2(z, c), compute_partial_r2(y - full.estimate * x, c, z)
    result = dw.sensitivity(short, strength=strength)
    assert result.bounds[0].estimate == approx(full.estimate)
    assert dw.sensitivity(short, strength=(0, 0)).bounds[0].interval == approx(short.interval)
    at_limit = dw.sensitivity(short, strength=[result.robustness_value_limit] * 2)
    assert at_limit.bounds[0].interval[0] == approx(0, abs=1e-9)
    assert dw.sensitivity(full, "omitted").bounds[0].r2_exposure == approx(strength[0] / (1 - strength[0]))
    assert "Partial R² with z" in dw.plot(result).svg()


def test_integers_are_judges_unless_a_line_explains_them():
    table = simulate_table(n=1_200, judge_count=30, batch_size=1)
    diagram = dw.parse_diagram("x [exposure] y [outcome] z -> x -> y; x <-> y")
    for z, expected in ((table.judge, "ujive"), (table.leniency.rank(method="dense"), "2sls")):
        assert dw.estimate(diagram, table[["x", "y"]].assign(z=z), method="iv").details.estimator == expected
