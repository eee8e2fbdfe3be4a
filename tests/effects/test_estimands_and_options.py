"""Held mediators, subgroups, doses, distributions, censoring, learners and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import dagwright as dw
from benchmarks.coverage import adjustment as generators
from benchmarks.coverage.adjustment import CONFOUNDED, DROPOUT, MEDIATED


def simulate_table(simulate, size):
    return pd.DataFrame(simulate(np.random.default_rng(0), size))


def test_direct_effect_changes_with_the_held_value():
    result = dw.estimate(MEDIATED, simulate_table(generators.simulate_mediation, 20_000), holding={"m": [0, 1]})
    assert [c.estimate for c in result.contrasts] == approx([1, 2], abs=0.08)
    (variation,) = result.variation
    assert variation.differences[0].estimate == approx(1, abs=0.1)
    assert variation.p < 1e-6


def test_continuous_mediator_can_be_held():
    data = simulate_table(generators.simulate_mediation, 20_000)
    m = data.x + np.random.default_rng(1).normal(size=len(data))
    data = data.assign(m=m, y=data.x + m + data.x * m + data.a + (data.index % 3 - 1))
    assert dw.estimate(MEDIATED, data, holding={"m": 0.5}).estimate == approx(1.5, abs=0.05)


def test_subgroups_equal_separate_estimates():
    data = simulate_table(generators.simulate_small_strata, 3_000)
    result = dw.estimate(CONFOUNDED, data, by="a")
    for group in result.groups:
        separate = dw.estimate(CONFOUNDED, data[data.a == group.group])
        assert (group.estimate, group.se) == approx((separate.estimate, separate.se), rel=1e-3)
    assert result.variation[0].p < 1e-6


def test_heterogeneity_test_controls_type_i_error():
    rng, p = np.random.default_rng(0), []
    for _ in range(100):
        data = generators.simulate_small_strata(rng, 600)
        p.append(dw.estimate(CONFOUNDED, data, by="b").variation[0].p)
    assert np.mean(np.array(p) < 0.05) < 0.11
    assert 0.35 < np.mean(p) < 0.65


def test_dose_response_band_covers_the_true_curve():
    curve = dw.dose_response(CONFOUNDED, simulate_table(generators.simulate_continuous_exposure, 5_000))
    for point in curve.doses:
        assert point.band[0] < point.dose + 0.25 * point.dose**2 + 0.7 < point.band[1]
        assert point.band[0] < point.interval[0]
    with pytest.raises(dw.NoOverlapError, match="outside the data"):
        dw.dose_response(CONFOUNDED, simulate_table(generators.simulate_continuous_exposure, 500), doses=[0, 50])


def test_distribution_equals_the_adjustment_formula():
    data = simulate_table(generators.simulate_small_strata, 3_000)
    data["y"] = np.array(["low", "mid", "high"])[np.digitize(data.y, [1, 3])]
    strata = data.groupby(["a", "b"]).size() / len(data)
    for level in dw.distribution(CONFOUNDED, data).levels:
        proportions = (data.y == level.level).groupby([data.x, data.a, data.b]).mean()
        expected = [proportions[x] @ strata for x in (0, 1)]
        assert [probability.estimate for probability in level.chances] == approx(expected)


def test_modelled_probabilities_sum_to_one():
    data = simulate_table(generators.simulate_nonlinear_confounding, 800)
    result = dw.distribution(CONFOUNDED, data.assign(y=np.digitize(data.y, [0, 1, 2])))
    assert sum(level.chances[1].estimate for level in result.levels) == approx(1)


@pytest.mark.parametrize("method", ["regression", "ipw", "aipw"])
def test_censoring_weights_remove_dropout_bias(method):
    data = simulate_table(generators.simulate_censoring, 40_000)
    result = dw.estimate(DROPOUT, data, method=method)
    assert result.estimate == approx(2, abs=0.08)
    assert "Complete cases alone would be biased" in " ".join(result.notes)
    with pytest.raises(dw.NotIdentifiedError):
        dw.estimate(DROPOUT, data.dropna(), method=method)


def test_outcome_dependent_censoring_raises():
    diagram = dw.parse_diagram('dag { stayed [observes="y"] a -> {x y} x -> y -> stayed }')
    with pytest.raises(dw.NotIdentifiedError, match="depends on y"):
        dw.estimate(diagram, simulate_table(generators.simulate_censoring, 500), "x", "y")


def test_learners_are_seeded_and_invariant_to_row_order():
    data = simulate_table(generators.simulate_nonlinear_confounding, 400)
    forest = RandomForestRegressor(8, min_samples_leaf=5)
    models = {"outcome_model": forest, "exposure_model": LogisticRegression()}
    first = dw.estimate(CONFOUNDED, data, **models)
    assert dw.estimate(CONFOUNDED, data[::-1], **models).estimate == approx(first.estimate)
    assert dw.estimate(CONFOUNDED, data, seed=1, **models).estimate != first.estimate
    assert not hasattr(forest, "estimators_")


def test_learners_give_the_slope_of_a_continuous_exposure():
    rng = np.random.default_rng(0)
    a, b, u, v = rng.normal(size=(4, 3_000))
    data = {"a": a, "b": b, "x": a + u, "y": 2 * (a + u) + a + b + v}
    models = dict.fromkeys(["outcome_model", "exposure_model"], LinearRegression())
    assert dw.estimate(CONFOUNDED, data, **models).estimate == approx(2, abs=0.06)


@pytest.mark.parametrize("cluster", [None, "group"])
def test_bootstrap_agrees_with_the_sandwich(cluster):
    data = pd.DataFrame(generators.simulate_clusters(np.random.default_rng(0)))
    options = {"flexible": False, "cluster": cluster, "bootstrap": 100}
    result = dw.estimate(CONFOUNDED, data, **options)
    assert result.bootstrap.se == approx(result.se, rel=0.2)
    assert dw.estimate(CONFOUNDED, data[::-1], **options).bootstrap.se == approx(result.bootstrap.se)


def test_bootstrap_raises_for_matching():
    with pytest.raises(dw.DagwrightError, match="not valid for matching"):
        dw.estimate(
            CONFOUNDED, simulate_table(generators.simulate_nonlinear_confounding, 100), method="matching", bootstrap=100
        )
