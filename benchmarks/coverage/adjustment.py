"""Estimators that adjust for covariates."""

from collections.abc import Callable, Iterator

import numpy as np

import dagwright as dw
from benchmarks.coverage import Scenario, expit

CONFOUNDED = dw.parse_diagram("dag { x [exposure] y [outcome] {a b} -> {x y} x -> y }")
MEDIATED = dw.parse_diagram("dag { x [exposure] y [outcome] a -> {x m y} x -> {m y} m -> y }")
DROPOUT = dw.parse_diagram(
    """dag { x [exposure] y [outcome] stayed [selected]
    a -> {x y} x -> {b y} b -> {y stayed} }"""
)

DataGenerator = Callable[[np.random.Generator], dict]


def draw_bernoulli(rng, probability):
    return (rng.random(len(probability)) < probability).astype(int)


def simulate_nonlinear_confounding(rng, n=1_000):
    a, b = rng.normal(size=(2, n))
    x = draw_bernoulli(rng, expit(0.5 * a + 0.6 * np.cos(1.5 * b) - 0.3))
    y = x * (1 + 0.5 * a) + a + 0.7 * b**2 + np.sin(a) + rng.normal(size=n)
    return {"a": a, "b": b, "x": x, "y": y}


def simulate_interacting_confounders(rng, n=1_000):
    a, b = rng.uniform(-1.7, 1.7, size=(2, n))
    x = draw_bernoulli(rng, expit(0.6 * a * b + 0.3 * a))
    return {"a": a, "b": b, "x": x, "y": x + 1.5 * a * b + b + rng.normal(size=n)}


def simulate_clusters(rng, cluster_count=40, cluster_size=25):
    group = np.repeat(np.arange(cluster_count), cluster_size)
    a, b = rng.normal(size=cluster_count)[group], rng.normal(size=len(group))
    x = draw_bernoulli(rng, expit(0.4 * a + 0.4 * b + 0.7 * rng.normal(size=cluster_count)[group]))
    cluster_effect, random_slope = rng.normal(size=(2, cluster_count))[:, group]
    y = x * (1 + 0.5 * random_slope) + a + b + cluster_effect + rng.normal(size=len(group))
    return {"a": a, "b": b, "x": x, "y": y, "group": group}


def simulate_cluster_exposure(rng, cluster_count=50, cluster_size=20):
    group = np.repeat(np.arange(cluster_count), cluster_size)
    a, b = rng.normal(size=cluster_count), rng.normal(size=len(group))
    x, cluster_effect = draw_bernoulli(rng, expit(0.4 * a)), 0.7 * rng.normal(size=cluster_count)
    y = (x + a + cluster_effect)[group] + b + 0.3 * b**2 + rng.normal(size=len(group))
    return {"a": a[group], "b": b, "x": x[group], "y": y, "group": group}


def simulate_weighted_sample(rng):
    population = simulate_nonlinear_confounding(rng, 2_400)
    probability = 0.15 + 0.5 * expit(population["y"] - 1)
    is_sampled = rng.random(len(probability)) < probability
    return {name: values[is_sampled] for name, values in (population | {"w": 1 / probability}).items()}


def simulate_small_strata(rng, n=200):
    a, b = rng.integers(0, 4, n), rng.integers(0, 2, n)
    x = draw_bernoulli(rng, 0.35 + 0.06 * a + 0.12 * b)
    y = x * (1 + 0.4 * (a - 1.5)) + a + b * (a % 2) + rng.normal(size=n)
    return {"a": np.array(list("pqrs"))[a], "b": b, "x": x, "y": y}


def simulate_binary_outcome(rng, n=1_000):
    a, b = rng.normal(size=n), rng.integers(0, 2, n)
    x = draw_bernoulli(rng, expit(0.6 * a + 0.5 * b - 0.4))
    return {"a": a, "b": b, "x": x, "y": draw_bernoulli(rng, compute_risk(x, a, b))}


def compute_risk(x, a, b):
    return expit(0.8 * x + 0.7 * a - 0.3 * a**2 + 0.5 * b - 1)


def compute_true_risk(x):
    quadrature_nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    return np.mean([compute_risk(x, quadrature_nodes, b) @ weights / weights.sum() for b in (0, 1)])


def simulate_categorical_exposure(rng, n=1_000):
    a, b = rng.normal(size=(2, n))
    x = np.argmax(np.outer([0, 0.5, -0.4], a) + rng.gumbel(size=(3, n)), axis=0)
    y = np.array([0, 1, 3])[x] + a + 0.5 * a**2 + b + rng.normal(size=n)
    return {"a": a, "b": b, "x": np.array(list("pqr"))[x], "y": y}


def simulate_continuous_exposure(rng, n=1_000):
    a, b = rng.normal(size=(2, n))
    x = 0.5 * a + 0.3 * (b**2 - 1) + rng.normal(size=n)
    y = x + 0.25 * x**2 + 0.5 * x * a + a + 0.7 * b**2 + rng.normal(size=n)
    return {"a": a, "b": b, "x": x, "y": y}


def simulate_mediation(rng, n=1_000):
    a = rng.normal(size=n)
    x = draw_bernoulli(rng, expit(0.5 * a))
    m = draw_bernoulli(rng, expit(0.8 * x + 0.4 * a - 0.4))
    return {"a": a, "x": x, "m": m, "y": x + m + x * m + a + 0.4 * a**2 + rng.normal(size=n)}


def simulate_censoring(rng, n=1_000):
    a = rng.normal(size=n)
    x = draw_bernoulli(rng, expit(0.5 * a))
    b = x + rng.normal(size=n)
    is_observed = draw_bernoulli(rng, expit(1.5 - 0.8 * b))
    y = np.where(is_observed, a + b + x * b + rng.normal(size=n), np.nan)
    return {"a": a, "b": b, "x": x, "y": y, "stayed": is_observed}


def build_replicate(generate_data: DataGenerator, diagram=CONFOUNDED, **options):
    return lambda rng: dw.estimate(diagram, generate_data(rng), **options)


def compute_true_att() -> float:
    sample = simulate_nonlinear_confounding(np.random.default_rng(0), 4_000_000)
    return 1 + 0.5 * sample["a"][sample["x"] == 1].mean()


def estimate_with_learners(rng):
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    return dw.estimate(
        CONFOUNDED,
        simulate_interacting_confounders(rng),
        outcome_model=make_pipeline(PolynomialFeatures(2), RidgeCV()),
        exposure_model=make_pipeline(PolynomialFeatures(2), LogisticRegression()),
    )


def generate_scenarios() -> Iterator[Scenario]:
    nonlinear_label = "nonlinear confounders, 1,000 rows"
    interaction_label = "interacting confounders, 1,000 rows"
    binary_label = "binary outcome, 1,000 rows"
    yield Scenario("Default (AIPW)", nonlinear_label, 1, build_replicate(simulate_nonlinear_confounding))
    yield Scenario("Default (AIPW)", interaction_label, 1, build_replicate(simulate_interacting_confounders))
    yield Scenario("Default (AIPW)", "40 clusters of 25", 1, build_replicate(simulate_clusters, cluster="group"))
    cluster_exposure = build_replicate(simulate_cluster_exposure, cluster="group")
    yield Scenario("Default (AIPW)", "50 clusters of 20, cluster-level exposure", 1, cluster_exposure)
    weighted = build_replicate(simulate_weighted_sample, weights="w")
    yield Scenario("Default (AIPW)", "outcome-dependent sample, with weights", 1, weighted)
    yield Scenario("Default", "8 small strata, 200 rows", 1, build_replicate(simulate_small_strata))
    stratified = build_replicate(simulate_small_strata, method="stratify")
    yield Scenario("Nonparametric standardisation", "8 small strata, 200 rows", 1, stratified)
    yield Scenario(
        "Regression", nonlinear_label, 1, build_replicate(simulate_nonlinear_confounding, method="regression")
    )
    yield Scenario("IPW", interaction_label, 1, build_replicate(simulate_interacting_confounders, method="ipw"))
    yield Scenario(
        "AIPW, ATT",
        nonlinear_label,
        compute_true_att(),
        build_replicate(simulate_nonlinear_confounding, target="treated"),
    )
    yield Scenario(
        "AIPW, ATO", interaction_label, 1, build_replicate(simulate_interacting_confounders, target="overlap")
    )
    yield Scenario(
        "AIPW, difference",
        binary_label,
        compute_true_risk(1) - compute_true_risk(0),
        build_replicate(simulate_binary_outcome),
    )
    ratio = build_replicate(simulate_binary_outcome, scale="ratio")
    yield Scenario("AIPW, ratio", binary_label, compute_true_risk(1) / compute_true_risk(0), ratio)
    yield Scenario("AIPW", "three exposure levels, 1,000 rows", 1, build_replicate(simulate_categorical_exposure))
    yield Scenario("Cross-fitted learners", interaction_label, 1, estimate_with_learners)
    yield Scenario("Average slope", "nonlinear dose, 1,000 rows", 1, build_replicate(simulate_continuous_exposure))
    yield Scenario(
        "Dose 1 against 0",
        "nonlinear dose, 1,000 rows",
        1.25,
        build_replicate(simulate_continuous_exposure, contrast=(0, 1)),
    )
    controlled_direct = build_replicate(simulate_mediation, MEDIATED, holding={"m": 1})
    yield Scenario("Controlled direct effect", "exposure-mediator interaction, 1,000 rows", 2, controlled_direct)

    def estimate_subgroup(rng):
        return dw.estimate(CONFOUNDED, simulate_small_strata(rng, 1_000), by="a").groups[0]

    yield Scenario("Subgroup", "one of four groups, 1,000 rows", 0.4, estimate_subgroup)
    yield Scenario(
        "Censoring weights", "censoring depends on a mediator", 2, build_replicate(simulate_censoring, DROPOUT)
    )
