"""Regression tests for bugs reported in other causal inference software."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import dagwright as dw
from tests.pitfall_tables import TRIANGLE, build_binary_table, build_continuous_table

METHODS = ["stratify", "regression", "ipw", "aipw"]
parametrize_method = pytest.mark.parametrize("method", METHODS)


def estimate_effect(data, method, **options):
    saturated = {"outcome_model": "y ~ x * c"} if method in ("regression", "aipw") else {}
    return dw.estimate(TRIANGLE, data, method=method, **(saturated | options))


@parametrize_method
@pytest.mark.parametrize(("target", "truth"), [("all", 3), ("treated", 3.5), ("untreated", 2.75)])
def test_weights_are_normalised(method, target, truth):
    for shift in (0, 1000):
        result = estimate_effect(build_continuous_table().assign(y=lambda t, s=shift: t.y + s), method, target=target)
        assert (result.estimate, result.unadjusted) == approx((truth, 4.5))


def test_clipping_is_reported():
    clipped = estimate_effect(build_continuous_table(), "ipw", clip=0.3)
    assert clipped.estimate == approx(3.35227, abs=1e-5)
    assert "changed 8 rows" in " ".join(clipped.notes)


@parametrize_method
def test_standard_error_accounts_for_estimated_weights(method):
    """On many copies of the table the small-sample correction vanishes."""
    result = estimate_effect(build_continuous_table().assign(n=10**6), method, counts="n")
    assert result.se * 1000 == approx(0.74120, abs=1e-5)
    assert 0.74120 < estimate_effect(build_continuous_table(), method).se < 1.15


def test_input_table_is_neither_modified_nor_cached():
    data = build_continuous_table()
    first = dw.estimate(TRIANGLE, data)
    pd.testing.assert_frame_equal(data, build_continuous_table())
    assert dw.estimate(TRIANGLE, data.assign(propensity_score=0.9)).estimate == first.estimate
    data["x"] = 1 - data.x
    assert dw.estimate(TRIANGLE, data).estimate == approx(-first.estimate)


@pytest.mark.parametrize("method", [None, "stratify", "ipw", "aipw"])
def test_no_overlap_names_the_stratum(method):
    data = build_continuous_table().query("not (c == 1 and x == 0)")
    with pytest.raises(dw.NoOverlapError, match="x = 0 where c = 1"):
        dw.estimate(TRIANGLE, data, method=method)
    assert dw.estimate(TRIANGLE, data, method=method, target="untreated").estimate == approx(2)


def test_only_ratios_require_positive_means():
    data = build_continuous_table().assign(y=lambda t: t.y - 5)
    assert estimate_effect(data, "aipw").estimate == approx(3)
    with pytest.raises(dw.DataError, match="above 0"):
        estimate_effect(data, "aipw", scale="ratio")


def test_interval_is_centred_on_the_estimate_and_scales_with_the_contrast():
    result = estimate_effect(build_continuous_table(), "regression")
    assert (result.estimate, np.mean(result.interval)) == approx((3, 3))
    additive = {"outcome_model": "y ~ x + c"}
    unit = estimate_effect(build_continuous_table(), "regression", **additive)
    ten = estimate_effect(build_continuous_table(), "regression", contrast=(0, 10), **additive)
    assert (ten.estimate, ten.se) == approx((32, 10 * unit.se))
    assert "extrapolates" in " ".join(ten.notes)


def test_categorical_codes_are_not_treated_as_numeric():
    diagram = dw.parse_diagram('dag { x [columns="C(x)"] x -> y }')
    data = {"x": [1, 2, 3] * 2, "y": [-1, 4, 0, 1, 6, 2]}
    result = dw.estimate(diagram, data, "x", "y")
    assert [(c.reference, c.level, c.estimate) for c in result.contrasts] == [(1, 2, approx(5)), (1, 3, approx(1))]


def test_fit_is_stable_with_timestamp_sized_values():
    data = build_continuous_table().assign(c=lambda t: 1.7e18 + 1e16 * t.c)
    assert estimate_effect(data, "regression", outcome_model="y ~ x + c").estimate == approx(3.2)


TWO_CONTROLS = dw.parse_diagram("dag { x [exposure] y [outcome] {c copy} -> {x y} x -> y }")


@pytest.mark.parametrize("method", [None, *METHODS])
def test_duplicate_of_the_exposure_raises(method):
    with pytest.raises(dw.DagwrightError, match=r"\bx\b.*copy|copy.*\bx\b"):
        dw.estimate(TWO_CONTROLS, build_continuous_table().assign(copy=lambda t: t.x), method=method)


@parametrize_method
def test_duplicate_covariate_is_dropped_with_a_note(method):
    result = dw.estimate(TWO_CONTROLS, build_continuous_table().assign(copy=lambda t: t.c), method=method)
    assert result.interval == approx(dw.estimate(TRIANGLE, build_continuous_table(), method=method).interval)
    assert "copy is collinear with c" in " ".join(result.notes)


def test_missing_values_are_counted():
    data = build_continuous_table().assign(unused=np.nan)
    data.loc[0, "y"] = np.nan
    result = estimate_effect(data, "regression", outcome_model="y ~ x + c")
    assert (result.n, result.dropped, result.estimate) == approx((11, 1, 3.11765), abs=1e-5)


@parametrize_method
def test_cluster_labels_stay_aligned_after_dropping_rows(method):
    data = build_continuous_table().assign(label=list("pqrs") * 3, number=[3, 1, 2, 0] * 3)
    data.loc[0, "y"] = np.nan
    expected = estimate_effect(data.iloc[1:], method, cluster="number").se
    assert estimate_effect(data, method, cluster="label").se == approx(expected)


@parametrize_method
def test_weights_apply_to_the_average(method):
    data = build_continuous_table().assign(pop=lambda t: 1 + 2 * t.c)
    assert estimate_effect(data, method, weights="pop").estimate == approx(2 * 0.4 + 5 * 0.6)


@pytest.mark.parametrize("levels", [(False, True), ("No", "Yes"), ("alive", "dead")])
def test_event_level_is_reported(levels):
    data = build_binary_table().assign(y=lambda t: [levels[y] for y in t.y], c=lambda t: t.c == 1)
    result = dw.estimate(TRIANGLE, data)
    assert (result.event, result.estimate) == (levels[1], approx(0.4))
    assert dw.estimate(TRIANGLE, data, event=levels[0]).estimate == approx(-0.4)


def test_separated_rows_are_reported_and_retained():
    result = dw.estimate(TRIANGLE, build_binary_table().assign(y=lambda t: t.y | t.x), method="regression")
    assert result.estimate == approx(0.7)
    assert "predicted perfectly where (x = 1)" in " ".join(result.notes)


def test_confidence_interval_of_a_small_risk_is_positive():
    data = {"x": [0] * 200 + [1] * 200, "y": [1] + [0] * 394 + [1] * 5}
    diagram = dw.parse_diagram("dag { x -> y }")
    low, high = dw.estimate(diagram, data, "x", "y").means[0].interval
    assert 0 < low < 0.005 < high < 0.15
    data["y"][0] = 0
    assert dw.estimate(diagram, data, "x", "y").means[0].interval == approx((0, 3.84 / 203.84), rel=0.02)
