"""Imputation and weighting. Values are missing at random given the exposure and the outcome, unless stated."""

from collections.abc import Iterator

import numpy as np

import dagwright as dw
from benchmarks.coverage import Scenario, expit
from benchmarks.coverage.adjustment import draw_bernoulli

CONFOUNDED = "x [exposure] y [outcome] x -> y {a c} -> {x y}"


def mask_values(rng, values, log_odds):
    return np.where(rng.random(len(values)) < expit(log_odds), np.nan, values)


def simulate_linear(rng, n=800):
    a, c = rng.normal(size=(2, n))
    x = draw_bernoulli(rng, expit(0.7 * c))
    y = x + c + 0.5 * a + rng.normal(size=n)
    return {"a": a, "c": mask_values(rng, c, -1.5 + 0.6 * x * y), "x": x, "y": y}


def simulate_nonlinear(rng, n=800):
    a, c = rng.normal(size=(2, n))
    x = draw_bernoulli(rng, expit(0.6 * np.abs(c) + 0.4 * c - 0.5))
    y = x * (1 + c) + c**2 + 0.5 * a * c + rng.normal(size=n)
    return {"a": a, "c": mask_values(rng, c, -1.3 + x * np.tanh(y - 1)), "x": x, "y": y}


def simulate_mixed_types(rng, n=800, x=None):
    a, b = rng.normal(size=n), rng.integers(0, 2, n)
    c, g = rng.lognormal(0.3 * a, 0.6), np.digitize(a + rng.normal(size=n), [-0.7, 0.7])
    risk = np.log(c) + 0.8 * b + 0.7 * (g == 1) - 0.7
    x = draw_bernoulli(rng, expit(risk)) if x is None else np.full(n, x)
    y = draw_bernoulli(rng, expit(0.7 * x + 1.2 * risk + 0.3 * a - 0.5))
    masked = {name: mask_values(rng, values, -2.2 + 1.3 * x * y) for name, values in {"b": b, "c": c, "g": g}.items()}
    return {"a": a, "x": x, "y": y} | masked


def simulate_clusters(rng, n=800, is_cluster_level=False):
    site = np.arange(n) // 10
    a, site_effects = rng.normal(size=n), rng.normal(size=(3, n // 10))[:, site]
    c = site_effects[0] if is_cluster_level else 0.7 * (site_effects[0] + rng.normal(size=n))
    x = draw_bernoulli(rng, expit(0.7 * c + 0.7 * site_effects[2]))
    y = x + c + 0.5 * a + site_effects[1] + rng.normal(size=n)
    is_missing = (rng.random(n // 10) < 0.3)[site] if is_cluster_level else rng.random(n) < expit(-1.5 + 0.5 * x * y)
    return {"a": a, "c": np.where(is_missing, np.nan, c), "x": x, "y": y, "site": site}


def simulate_weighted(rng, n=800):
    a, c = rng.normal(size=(2, 2 * n))
    x = draw_bernoulli(rng, expit(0.7 * c))
    y = x * (1 + c) + c + 0.5 * a + rng.normal(size=2 * n)
    probabilities = 0.15 + 0.7 * expit(1.5 * c)
    data = {"a": a, "c": mask_values(rng, c, -1.5 + 0.4 * x * y), "x": x, "y": y, "w": 1 / probabilities}
    is_sampled = rng.random(2 * n) < probabilities
    return {name: values[is_sampled] for name, values in data.items()}


def simulate_instrument(rng, n=800):
    c, u = rng.normal(size=(2, n))
    z = draw_bernoulli(rng, expit(c))
    x = z + 0.5 * c + 0.5 * u + 0.5 * rng.normal(size=n)
    y = x + c + u + 0.5 * rng.normal(size=n)
    return {"c": mask_values(rng, c, -1.5 + 0.4 * z * y), "z": z, "x": x, "y": y}


def simulate_mediator(rng, n=800):
    a = rng.normal(size=n)
    x = draw_bernoulli(rng, expit(0.5 * a))
    m = x + 0.5 * a + rng.normal(size=n)
    y = x + m + a + rng.normal(size=n)
    return {"a": a, "m": mask_values(rng, m, -1.6 + 0.4 * y), "x": x, "y": y}


def simulate_cross_masking(rng, n=1_500):
    a, c = rng.normal(size=(2, n))
    x = draw_bernoulli(rng, expit(0.7 * c))
    y = x * (1 + c) + c + 0.5 * a + rng.normal(size=n)
    return {"a": a, "c": mask_values(rng, c, -1.8 + 0.3 * y), "x": x, "y": mask_values(rng, y, -1.8 + 0.6 * c)}


def simulate_self_masking(rng, n=800):
    a, c = rng.normal(size=(2, n))
    x = draw_bernoulli(rng, expit(0.7 * c))
    return {"a": a, "c": mask_values(rng, c, -1.3 + c), "x": x, "y": x + c + 0.5 * a + rng.normal(size=n)}


def compute_survival_hazard(x, c):
    return 0.3 * np.exp(-0.5 * x + 0.7 * c)


def simulate_survival(rng, n=800):
    a, c = rng.normal(size=(2, n))
    x = draw_bernoulli(rng, expit(0.8 * c))
    event_times, censoring_times = rng.exponential(size=(2, n)) / [
        compute_survival_hazard(x, c),
        0.15 * np.exp(0.3 * a),
    ]
    y = 1 * (event_times < censoring_times)
    times = np.minimum(event_times, censoring_times)
    return {"a": a, "c": mask_values(rng, c, -1.5 + 1.5 * x * y), "x": x, "y": y, "t": times}


def build_replicate(text, simulate, **options):
    diagram = dw.parse_diagram(text)
    return lambda rng: dw.estimate(diagram, simulate(rng), **options)


def generate_scenarios() -> Iterator[Scenario]:
    drawn = f'{CONFOUNDED} R [observes="c"] {{x y}} -> R'
    yield Scenario("Imputation", "25% of a confounder, 800 rows", 1, build_replicate(CONFOUNDED, simulate_linear))
    run = build_replicate(drawn, simulate_nonlinear)
    yield Scenario("Imputation", "the same, with a curve and interactions", 1, run)
    risks = [simulate_mixed_types(np.random.default_rng(0), 2_000_000, x)["y"].mean() for x in (0, 1)]
    run = build_replicate(f"{CONFOUNDED} g [categorical] {{b g}} -> {{x y}} a -> {{c g}}", simulate_mixed_types)
    yield Scenario("Imputation", "skewed, binary and categorical gaps; binary outcome", risks[1] - risks[0], run)
    run = build_replicate(CONFOUNDED, simulate_clusters, cluster="site")
    yield Scenario("Imputation", "80 clusters of 10", 1, run)
    run = build_replicate(CONFOUNDED, lambda rng: simulate_clusters(rng, is_cluster_level=True), cluster="site")
    yield Scenario("Imputation", "a cluster-level confounder, missing for random clusters", 1, run)
    yield Scenario("Imputation", "sampling weights", 1, build_replicate(CONFOUNDED, simulate_weighted, weights="w"))
    run = build_replicate(CONFOUNDED, simulate_linear, method="matching")
    yield Scenario("Imputation, matching", "25% of a confounder, 800 rows", 1, run)
    run = build_replicate("x [exposure] y [outcome] z -> x -> y x <-> y c -> {z x y}", simulate_instrument, method="iv")
    yield Scenario("Imputation, instrument", "25% of a covariate, 800 rows", 1, run)
    mediated = dw.parse_diagram("x [exposure] y [outcome] a -> {x m y} x -> {m y} m -> y")
    yield Scenario(
        "Imputation, indirect effect",
        "25% of the mediator, 800 rows",
        1,
        lambda rng: dw.mediate(mediated, simulate_mediator(rng), mediator="m").indirect,
    )
    c = np.random.default_rng(0).normal(size=2_000_000)
    truth = np.mean(np.exp(-2 * compute_survival_hazard(0, c)) - np.exp(-2 * compute_survival_hazard(1, c)))
    run = build_replicate(f'{CONFOUNDED} y [time="t"]', simulate_survival, horizon=2)
    yield Scenario("Imputation, time to event", "25% of a confounder, 800 rows", truth, run)
    run = build_replicate(drawn, simulate_linear, missing_data="weight")
    yield Scenario("Weighted complete cases", "25% of a confounder, 800 rows", 1, run)
    run = build_replicate(f'{CONFOUNDED} R [observes="c"] S [observes="y"] y -> R c -> S', simulate_cross_masking)
    yield Scenario("Weighted complete cases", "confounder and outcome drive each other's gaps", 1, run)
    run = build_replicate(f'{CONFOUNDED} R [observes="c"] c -> R', simulate_self_masking)
    yield Scenario("Complete cases", "a confounder causes its own missingness, 800 rows", 1, run)
