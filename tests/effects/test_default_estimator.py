"""Accuracy of the default estimator against simulated truth, and its invariance to the layout of the table."""

from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy.special import expit

import dagwright as dw
from dagwright.models.selection.subsample import MAX_SELECTION_ROWS

TRUE_EFFECT = 1.5


def estimate_effect(table, **options):
    """Adjust for every column whose name starts with "c"."""
    covariates = " ".join(name for name in table.columns if name.startswith("c"))
    diagram = dw.parse_diagram(f"x [exposure] y [outcome] x -> y {{{covariates}}} -> {{x y}}")
    return dw.estimate(diagram, table, **options)


def draw_covariates(rng, row_count, column_count):
    return pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("c")


def add_exposure_and_outcome(rng, table, confounding, *, is_binary=True, intercept=0.0):
    """Add x and y, which both depend on `confounding`. The column `oracle` holds it for a correctly specified fit."""
    row_count = len(table)
    x = rng.binomial(1, expit(intercept + 0.7 * confounding)) if is_binary else confounding + rng.normal(size=row_count)
    return table.assign(x=x, y=TRUE_EFFECT * x + confounding + rng.normal(size=row_count), oracle=confounding)


def draw_u_shape(rng, row_count):
    table = draw_covariates(rng, row_count, 12)
    return table, 2 * table.c7.abs() - 1.6


def draw_step(rng, row_count):
    table = draw_covariates(rng, row_count, 2).assign(c2=rng.uniform(0, 100, row_count))
    return table, np.where(table.c2 > 37.3, 1.2, -1.8)


def draw_interaction(rng, row_count):
    table = draw_covariates(rng, row_count, 6)
    return table, table.c1 * np.sign(table.c4)


def draw_nominal_codes(rng, row_count):
    codes = rng.integers(30, size=row_count)
    return draw_covariates(rng, row_count, 1).assign(c1=101 + codes), rng.normal(size=30)[codes]


@pytest.mark.parametrize(
    ("draw_confounder", "is_binary"),
    [*product([draw_u_shape, draw_step, draw_nominal_codes], [True, False]), (draw_interaction, True)],
)
def test_nonlinear_confounding_is_removed_as_by_the_true_model(draw_confounder, is_binary):
    rng = np.random.default_rng(1)
    table = add_exposure_and_outcome(rng, *draw_confounder(rng, 900), is_binary=is_binary)
    oracle = smf.ols("y ~ x + oracle", table).fit()
    effect = estimate_effect(table)
    assert estimate_effect(table, flexible=False).interval[0] > TRUE_EFFECT
    assert effect.estimate == approx(oracle.params.x, abs=2 * oracle.bse.x)
    assert effect.se == approx(oracle.bse.x, rel=0.35)


def test_rare_exposure_has_small_errors_and_nominal_coverage():
    rng, effects = np.random.default_rng(2), []
    for _ in range(20):
        table = draw_covariates(rng, 1200, 3)
        effects.append(estimate_effect(add_exposure_and_outcome(rng, table, table.c0, intercept=-4.2)))
    errors = np.array([effect.estimate - TRUE_EFFECT for effect in effects])
    # About 22 observations are exposed, so the true model has a standard error of 0.22.
    assert np.sqrt(np.mean(errors**2)) < 0.35
    assert sum(effect.interval[0] < TRUE_EFFECT < effect.interval[1] for effect in effects) >= 17
    assert np.median([effect.se for effect in effects]) < 0.4


def draw_study(row_count, is_binary=True):
    rng = np.random.default_rng(3)
    table = draw_covariates(rng, row_count, 3)
    return add_exposure_and_outcome(rng, table, table.c0.abs() + 0.5 * table.c1 - 0.8, is_binary=is_binary)


def assert_equal_effects(actual, expected):
    assert (actual.estimate, actual.se) == approx((expected.estimate, expected.se), rel=1e-6)
    assert (actual.n, actual.models) == (expected.n, expected.models)


@pytest.mark.parametrize("is_binary", [True, False], ids=["binary", "continuous"])
def test_row_order_does_not_change_the_estimate(is_binary):
    table = draw_study(500, is_binary)
    assert_equal_effects(estimate_effect(table.sort_values("y")), estimate_effect(table))


def test_covariate_units_do_not_change_the_estimate():
    table = draw_study(500)
    actual, expected = estimate_effect(table.assign(c0=1e6 * table.c0, c1=1990 - table.c1)), estimate_effect(table)
    assert (actual.estimate, actual.se) == approx((expected.estimate, expected.se), rel=1e-6)


def test_sorted_partitions_equal_the_in_memory_table_above_the_selection_limit():
    table = draw_study(MAX_SELECTION_ROWS + 5000)
    effect = estimate_effect(table)
    assert effect.estimate == approx(TRUE_EFFECT, abs=3 * effect.se)
    assert_equal_effects(estimate_effect(dd.from_pandas(table.sort_values("x", ignore_index=True), 3)), effect)


@pytest.mark.parametrize("min_count", [1, 0])
@pytest.mark.parametrize("is_binary", [True, False], ids=["binary", "continuous"])
def test_counts_equal_expanded_rows(is_binary, min_count):
    table = draw_study(300, is_binary).assign(frequency=np.random.default_rng(4).integers(min_count, 4, 300))
    expanded = table.loc[table.index.repeat(table.frequency)]
    assert_equal_effects(estimate_effect(table, counts="frequency"), estimate_effect(expanded, cluster=False))
    assert_equal_effects(estimate_effect(table, counts="frequency"), estimate_effect(expanded, cluster=False))


def test_frequency_table_equals_the_observations_that_it_counts():
    table = draw_study(3000)[["c0", "c1", "x", "y"]].round().assign(y=lambda rows: (rows.y > 1).astype(int))
    frequencies = table.value_counts().reset_index(name="frequency")
    assert_equal_effects(estimate_effect(frequencies, counts="frequency"), estimate_effect(table))
