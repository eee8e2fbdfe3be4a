"""The properties that every registered estimator must have."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from dagwright.cli.app import main
from dagwright.editor.core.fields import FIELDS
from dagwright.effects.registry import ESTIMATORS, list_methods
from tests.tables.samples import force_streaming

ADJUSTMENT = "c -> {x y}; x -> y"
SETUPS = {
    "iv": ("c -> {x y}; z -> x -> y; x <-> y", {"method": "iv"}),
    "formula": ("x -> m -> y; x <-> y", {"method": "formula"}),
    "front-door": ("x -> m -> y; x <-> y", {}),
    "g-formula": ("x -> {c m y}; c -> {m y}; m -> y", {"holding": {"m": 1}}),
    "logit": ("c -> {x event}; x -> event -> s; s [selected]", {"scale": "odds-ratio"}),
    "mediation": ("c -> {x m y}; x -> m -> y; x -> y", {}),
    "partially linear": ("c -> {dose y}; dose -> y", {}),
}
"""An estimator that is not listed is run on `ADJUSTMENT`."""
# Matched sets take no weights or clusters that split them, so test_case_control.py has their own tests.
NAMES = [name for name in ESTIMATORS if name != "conditional logit"]
every_estimator = pytest.mark.parametrize("name", NAMES)
parametric_estimators = pytest.mark.parametrize("name", [name for name in NAMES if name != "partially linear"])


def simulate_table(seed=0, row_count=600, exposed_cluster_count=None):
    """Every effect is 0. With `exposed_cluster_count`, whole clusters are exposed and share a random effect."""
    rng = np.random.default_rng(seed)
    cluster, c = np.arange(row_count) // 20, rng.integers(2, size=row_count)
    z = rng.integers(2, size=row_count) if exposed_cluster_count is None else 1 * (cluster < exposed_cluster_count)
    x = z if exposed_cluster_count else 1 * (rng.random(row_count) < 0.1 + 0.6 * z + 0.2 * c)
    noise = rng.normal(size=row_count) + bool(exposed_cluster_count) * rng.normal(size=row_count)[cluster]
    columns = {
        "c": c,
        "z": z,
        "x": x,
        "m": 1 * (rng.random(row_count) < 0.3 + 0.4 * x),
        "y": c + noise,
        "event": 1 * (noise > 0),
    }
    columns |= {"dose": x + rng.normal(size=row_count), "g": cluster}
    return pd.DataFrame(columns | {"count": rng.integers(1, 4, row_count), "weight": rng.uniform(0.5, 2, row_count)})


def run_estimator(name, table, **options):
    text, setup_options = SETUPS.get(name, (ADJUSTMENT, {"method": name}))
    diagram, exposure, outcome = dw.parse_diagram(text), "x", "event" if name == "logit" else "y"
    if name == "mediation":
        return dw.mediate(diagram, table, exposure, outcome, "m", **options)
    if name == "partially linear":
        learner = pytest.importorskip("sklearn.linear_model").LinearRegression()
        exposure, setup_options = "dose", {"outcome_model": learner, "exposure_model": learner}
    result = dw.estimate(diagram, table, exposure, outcome, **setup_options, **options)
    assert result.method == name
    return result


def get_estimate(result):
    return getattr(result, "total", result)


def assert_same_estimate(actual, expected, tolerance=1e-6):
    actual, expected = get_estimate(actual), get_estimate(expected)
    assert (actual.estimate, *actual.interval) == approx((expected.estimate, *expected.interval), abs=tolerance)


@every_estimator
@pytest.mark.parametrize("cluster", [None, "g"])
def test_counts_equal_repeated_rows(name, cluster):
    table = simulate_table()
    repeated = table.loc[table.index.repeat(table["count"])]
    expected = run_estimator(name, repeated, cluster=cluster)
    assert_same_estimate(run_estimator(name, table, counts="count", cluster=cluster), expected)


@every_estimator
def test_weights_matter_but_their_scale_does_not(name):
    table = simulate_table()
    weighted = run_estimator(name, table, weights="weight")
    assert_same_estimate(run_estimator(name, table.assign(weight=table.weight * 1e4), weights="weight"), weighted)
    assert get_estimate(weighted).estimate != approx(get_estimate(run_estimator(name, table)).estimate, abs=1e-6)


@parametric_estimators
def test_duplicating_rows_within_clusters_adds_no_information(name):
    table = simulate_table()
    expected = run_estimator(name, table, cluster="g")
    actual = run_estimator(name, pd.concat([table] * 3), cluster="g")
    assert_same_estimate(actual, expected, get_estimate(expected).se / 10)


@every_estimator
def test_row_and_column_order_do_not_matter(name):
    table = simulate_table()
    shuffled = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert_same_estimate(run_estimator(name, shuffled, cluster="g"), run_estimator(name, table, cluster="g"))


@every_estimator
def test_psus_are_nested_in_strata_in_memory_and_in_a_stream(name, tmp_path, monkeypatch):
    table = simulate_table().assign(stratum=lambda t: t.g // 3, psu=lambda t: t.g % 3)
    table.to_csv(tmp_path / "data.csv", index=False)
    expected = run_estimator(name, table, strata="stratum", cluster="g", weights="weight")
    clustered = get_estimate(run_estimator(name, table, cluster="g", weights="weight"))
    assert get_estimate(expected).se != approx(clustered.se, rel=1e-4)
    assert get_estimate(expected).se == approx(clustered.se, rel=0.4)
    force_streaming(monkeypatch)
    actual = run_estimator(name, tmp_path / "data.csv", strata="stratum", cluster="psu", weights="weight")
    assert_same_estimate(actual, expected)
    assert pickle.loads(pickle.dumps(actual)).to_dict() == actual.to_dict()


@parametric_estimators
def test_one_exposed_cluster_is_refused(name):
    with pytest.raises(dw.DataError, match="cluster"):
        run_estimator(name, simulate_table(exposed_cluster_count=1), cluster="g")


@parametric_estimators
def test_intervals_cover_with_three_exposed_clusters(name):
    """A normal interval from the uncorrected sandwich covers about 75% here."""
    results = [run_estimator(name, simulate_table(seed, exposed_cluster_count=3), cluster="g") for seed in range(40)]
    null = 1 if name == "logit" else 0
    assert sum(low <= null <= high for low, high in (get_estimate(result).interval for result in results)) >= 35


@every_estimator
def test_result_survives_pickling(name):
    result = run_estimator(name, simulate_table().assign(unused="private text"))
    stored = pickle.dumps(result)
    restored = pickle.loads(stored)
    assert (restored.to_dict(), str(restored)) == (result.to_dict(), str(result))
    assert b"private text" not in stored
    if getattr(result, "strategy", None) == "adjustment":
        expected = dw.sensitivity(result, benchmark="c")
        assert dw.sensitivity(restored, benchmark="c").to_dict() == expected.to_dict()
        assert pickle.loads(pickle.dumps(expected)).to_dict() == expected.to_dict()


@every_estimator
def test_streaming_gives_the_same_result(name, tmp_path, monkeypatch):
    (table := simulate_table()).to_csv(tmp_path / "data.csv", index=False)
    expected = run_estimator(name, table, cluster="g", weights="weight")
    force_streaming(monkeypatch)
    actual = run_estimator(name, tmp_path / "data.csv", cluster="g", weights="weight")
    assert_same_estimate(actual, expected)
    assert pickle.loads(pickle.dumps(actual)).to_dict() == actual.to_dict()


@pytest.mark.parametrize("name", list_methods())
def test_method_appears_in_every_interface(name, tmp_path, capsys):
    (table := simulate_table()).to_csv(tmp_path / "data.csv", index=False)
    text = SETUPS.get(name, (ADJUSTMENT,))[0] + "; x [exposure]; y [outcome]"
    (tmp_path / "study.dag").write_text(text)
    assert main(["estimate", str(tmp_path / "study.dag"), str(tmp_path / "data.csv"), "--method", name]) == 0
    label = ESTIMATORS[name].label.split(" (")[0]
    assert label in " ".join(capsys.readouterr().out.split())
    assert label in " ".join(str(dw.report(dw.parse_diagram(text), table, method=name)).split())
    assert name in FIELDS["method"].choices
