"""Regression tests for bugs reported in other regression software."""

import tracemalloc

import numpy as np
import pytest
from pytest import approx

import dagwright as dw
from tests.pitfall_tables import build_binary_table, build_continuous_table


def fit_x_coefficient(data, formula="y ~ x + c", **options):
    coefficient = dw.regress(data, formula, **options).coefficients["x"]
    return coefficient.estimate, coefficient.se


def test_robust_and_classical_standard_errors_match_known_values():
    assert fit_x_coefficient(build_continuous_table()) == approx((3.2, 0.93865), abs=1e-5)
    assert fit_x_coefficient(build_continuous_table(), errors="model") == approx((3.2, 0.82731), abs=1e-5)


def test_fit_is_stable_with_timestamp_sized_values():
    data = build_continuous_table().assign(c=lambda t: 1.7e18 + 1e16 * t.c)
    assert fit_x_coefficient(data) == approx((3.2, 0.93865), abs=1e-5)


@pytest.mark.parametrize("cluster", [None, "label"])
def test_duplicate_covariate_is_dropped_with_a_note(cluster):
    data = build_continuous_table().assign(copy=lambda t: t.c, label=list("pqrs") * 3)
    fit = dw.regress(data, "y ~ x + c + copy", cluster=cluster)
    expected = dw.regress(data, "y ~ x + c", cluster=cluster)
    assert fit.coefficients["x"].interval == approx(expected.coefficients["x"].interval)
    assert "copy is determined by c" in " ".join(fit.notes)
    with pytest.raises(dw.DataError, match="collinear"):
        fit.coefficients["copy"]


def test_missing_values_drop_rows_only_for_columns_in_use():
    data = build_continuous_table().assign(unused=np.nan)
    data.loc[0, "y"] = np.nan
    fit = dw.regress(data, "y ~ x + c")
    assert (fit.n, fit.coefficients["x"].estimate) == approx((11, 3.11765), abs=1e-5)
    assert "11 of 12" in " ".join(fit.notes)


def test_cluster_labels_stay_aligned_after_dropping_rows():
    data = build_continuous_table().assign(label=list("pqrs") * 3)
    data.loc[0, "y"] = np.nan
    assert fit_x_coefficient(data, cluster="label")[1] == approx(1.26321, abs=1e-5)


def test_missing_label_is_not_a_cluster():
    data = build_continuous_table().assign(label=[None, *"qrs", *"pqrs", *"pqrs"])
    fit = dw.regress(data, "y ~ x + c", cluster="label")
    assert (fit.clusters, fit.coefficients["x"].se) == approx((4, 1.26321), abs=1e-5)
    assert "label" in " ".join(fit.notes)


@pytest.mark.parametrize("labels", [list("pqrs"), [7, 8, 9, 10]])
def test_cluster_labels_may_be_text(labels):
    assert fit_x_coefficient(build_continuous_table().assign(g=labels * 3), cluster="g")[1] == approx(1.24921, abs=1e-5)


@pytest.mark.parametrize("name", ["pop", "weights", "w 1"])
def test_weights_apply_to_the_fit_and_its_variance(name):
    data = build_continuous_table().assign(**{name: lambda t: 1 + 2 * t.c})
    assert fit_x_coefficient(data, weights=name) == approx((4, 1.00206), abs=1e-5)


@pytest.mark.parametrize("levels", [(False, True), ("no", "yes"), (0, 1)])
def test_event_coding_preserves_the_sign(levels):
    data = build_binary_table().assign(y=lambda t: [levels[y] for y in t.y], x=lambda t: t.x == 1)
    fit = dw.regress(data, "y ~ x", family="probit")
    assert fit.coefficients["x"].estimate == approx(1.04880, abs=1e-5)
    assert fit.columns[0].event == levels[1]


@pytest.mark.parametrize("at", ["average", "means"])
def test_binary_regressor_gets_a_discrete_change(at):
    fit = dw.regress(build_binary_table(), "y ~ x", family="probit")
    assert fit.marginal_effects(at=at)["x"].estimate == approx(0.4)


@pytest.mark.parametrize("formula", ["y ~ x * c", "y ~ c:x + c + x"])
def test_marginal_effect_includes_every_term(formula):
    fit = dw.regress(build_binary_table(), formula, family="probit", errors="model")
    effect = fit.marginal_effects()["x"]
    assert (effect.estimate, effect.se) == approx((0.4, 0.13601), abs=1e-5)


def test_weights_apply_to_the_average_marginal_effect():
    data = build_binary_table().assign(w=lambda t: 1 + 2 * t.c)
    fit = dw.regress(data, "y ~ x * c", family="probit", weights="w")
    assert fit.marginal_effects()["x"].estimate == approx(0.45)


@pytest.mark.parametrize("origin", [0, 2000])
def test_slopes_do_not_depend_on_the_origin(origin):
    data = build_binary_table().assign(year=lambda t: origin + t.x + 2 * t.c)
    effect = dw.regress(data, "y ~ year", "probit", "model").marginal_effects()["year"]
    assert (effect.estimate, effect.se) == approx((0.18649, 0.04390), abs=1e-5)


def test_separation_by_a_level_is_reported():
    data = build_binary_table().assign(y=lambda t: t.y | t.x)
    fit = dw.regress(data, "y ~ x + c")
    assert "x predicts y perfectly" in " ".join(fit.notes)
    assert fit.n == 20
    assert "x" not in fit.coefficients
    with pytest.raises(dw.DataError, match="x predicts y perfectly"):
        dw.regress(data, "y ~ x")


def test_separation_by_a_continuous_variable_raises():
    rng = np.random.default_rng(0)
    dose, covariate = rng.normal(size=(2, 200))
    with pytest.raises(dw.DataError, match=r"dose.* predicts? y perfectly"):
        dw.regress({"dose": dose, "other": covariate, "y": dose > 0.3}, "y ~ other + dose")


def test_marginal_effects_have_bounded_peak_memory():
    rng = np.random.default_rng(0)
    data = {f"v{k}": rng.normal(size=100_000) for k in range(50)}
    formula = f"y ~ {' + '.join(data)}"
    fit = dw.regress(data | {"y": rng.integers(0, 2, 100_000)}, formula)
    tracemalloc.start()
    effects = fit.marginal_effects()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(effects) == 50
    assert peak < 3 * 100_000 * 50 * 8
