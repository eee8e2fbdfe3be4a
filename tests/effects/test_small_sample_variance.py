"""The covariance step against CR2 and Bell and McCaffrey's degrees of freedom, computed with full hat matrices."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import dagwright as dw

DIAGRAM = dw.parse_diagram("x [exposure] y [outcome] c -> {x y} x -> y")


def compute_cr2_margin(design, outcome, clusters):
    """Return the standard error and the margin of error of the first coefficient."""
    projection = np.linalg.pinv(design)
    residual_maker = np.eye(len(design)) - design @ projection
    contrasts = []
    for cluster in np.unique(clusters):
        rows = clusters == cluster
        values, vectors = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        root = vectors * np.where(values > 1e-9, values.clip(1e-9) ** -0.5, 0) @ vectors.T
        contrasts.append(residual_maker[:, rows] @ root @ projection[0, rows])
    contrasts = np.array(contrasts)
    gram, se = contrasts @ contrasts.T, np.linalg.norm(contrasts @ outcome)
    return se, se * stats.t.ppf(0.975, np.trace(gram) ** 2 / (gram**2).sum())


def simulate_clusters(sizes, exposed_count):
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(len(sizes)), sizes)
    c = rng.normal(size=len(g)) + rng.normal(size=len(sizes))[g]
    x = 1.0 * (g < exposed_count) if exposed_count else c + rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "c": c, "x": x, "y": c + rng.normal(size=len(sizes))[g] + rng.normal(size=len(g))})


@pytest.mark.parametrize(
    ("sizes", "exposed_count"),
    [([10] * 40, 20), ([10] * 40, 3), ([10] * 8, 4), (range(5, 35), 0), (range(5, 35), 6), ([1] * 60, 5)],
)
def test_regression_standardisation_and_regress_match_cr2(sizes, exposed_count):
    table = simulate_clusters(list(sizes), exposed_count)
    design = np.column_stack([table.x, table.c, np.ones(len(table))])
    se, margin = compute_cr2_margin(design, table.y.to_numpy(), table.g.to_numpy())
    effect = dw.estimate(DIAGRAM, table, method="regression", flexible=False, cluster="g")
    coefficient = dw.regress(table, "y ~ x + c", cluster="g").coefficients["x"]
    assert effect.se == approx(se, rel=0.02)
    assert effect.interval[1] - effect.estimate == approx(margin, rel=0.06)
    assert coefficient.interval == approx(effect.interval)


def test_unclustered_errors_are_hc2():
    table = simulate_clusters([1] * 60, 5)
    design = np.column_stack([table.x, table.c, np.ones(60)])
    se, margin = compute_cr2_margin(design, table.y.to_numpy(), np.arange(60))
    effect = dw.estimate(DIAGRAM, table, method="regression", flexible=False)
    assert (effect.se, effect.interval[1] - effect.estimate) == (approx(se), approx(margin, rel=0.03))


def test_fixed_effects_nested_in_clusters_cost_no_degrees_of_freedom():
    table = simulate_clusters([7] * 30, 0)
    table["x"] += 5 * np.random.default_rng(1).normal(size=30)[table.g]
    design = np.column_stack([table.x, pd.get_dummies(table.g, dtype=float)])
    se, margin = compute_cr2_margin(design, table.y.to_numpy(), table.g.to_numpy())
    diagram = dw.parse_diagram('x [exposure] y [outcome] g [columns="C(g)"] g -> {x y} x -> y')
    effect = dw.estimate(diagram, table, flexible=False, cluster="g")
    assert (effect.se, effect.interval[1] - effect.estimate) == approx((se, margin), rel=0.02)


def test_pasted_command_keeps_its_own_interval():
    table = simulate_clusters([10] * 40, 3)
    coefficient = dw.regress(table, "regress y x c, vce(cluster g)").coefficients["x"]
    assert coefficient.interval[1] - coefficient.estimate == approx(coefficient.se * stats.t.ppf(0.975, 39))


def test_dose_that_varies_in_one_cluster_is_refused():
    table = simulate_clusters([10] * 40, 1)
    table["x"] *= np.arange(400)
    with pytest.raises(dw.DataError, match="single cluster of g"):
        dw.estimate(DIAGRAM, table, flexible=False, cluster="g")


@pytest.mark.parametrize("wrapper", ["pipeline", "search", "unweighted"])
def test_learners_get_the_sampling_weights(wrapper):
    pytest.importorskip("sklearn")
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rng = np.random.default_rng(0)
    c, u, v = rng.normal(size=(3, 30_000))
    probability = 0.1 + 0.8 / (1 + np.exp(-1.5 * (u + v)))
    table = pd.DataFrame({"c": c, "x": c + u, "y": 2 * c + u + v, "w": 1 / probability})[
        rng.random(30_000) < probability
    ]
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    learner = {
        "pipeline": pipeline,
        "search": GridSearchCV(pipeline, {"standardscaler__with_std": [True]}, cv=2),
        "unweighted": TransformedTargetRegressor(pipeline),
    }[wrapper]
    effect = dw.estimate(DIAGRAM, table, weights="w", outcome_model=learner, exposure_model=learner)
    assert effect.estimate == approx(1, abs=0.04)
