"""Regression discontinuity, with the bandwidth chosen from the data."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import dagwright as dw
from benchmarks.coverage import Scenario, expit

DIAGRAM = dw.parse_diagram("dag { x [exposure] y [outcome] r -> {x y} x -> y x <-> y }")


def compute_trend(r):
    """Curved in opposite directions on the two sides, so that a local linear fit is biased."""
    return np.where(r < 0, r + 2 * r**2 + 1.2 * r**3, 0.8 * r - 1.5 * r**2 + r**3)


def draw_running_variable(rng, n):
    return 2 * rng.beta(2, 3, n) - 1


def simulate_sharp(rng, n=2_000):
    r = draw_running_variable(rng, n)
    x = 1 * (r >= 0)
    return {"r": r, "x": x, "y": x * (1 + r) + compute_trend(r) + rng.normal(size=n) * (0.3 + 0.2 * x)}


def simulate_binary_outcome(rng, n=3_000):
    r = draw_running_variable(rng, n)
    x = 1 * (r <= 0)
    return {"r": r, "x": x, "y": 1 * (rng.random(n) < 0.15 * x + 0.7 * expit(2 * r))}


def simulate_fuzzy(rng, n=4_000, shift=1.5):
    r, confounder = draw_running_variable(rng, n), rng.normal(size=n)
    x = 1 * (shift * ((r >= 0) - 0.5) + 0.5 * r + confounder > 0)
    return {"r": r, "x": x, "y": x + compute_trend(r) + 0.4 * confounder + 0.4 * rng.normal(size=n)}


def simulate_clusters(rng, cluster_count=150, cluster_size=20):
    """The rows of a cluster have similar values of the running variable, and share an effect."""
    group = np.repeat(np.arange(cluster_count), cluster_size)
    r = draw_running_variable(rng, cluster_count)[group] + 0.05 * rng.normal(size=len(group))
    noise = 0.3 * rng.normal(size=cluster_count)[group] + 0.4 * rng.normal(size=len(group))
    return {"r": r, "x": 1 * (r >= 0), "y": (r >= 0) + compute_trend(r) + noise, "group": group}


def simulate_mass_points(rng, n=3_000):
    r = np.round(20 * draw_running_variable(rng, n))
    return {"r": r, "x": 1 * (r >= 0), "y": (r >= 0) + compute_trend(r / 20) + 0.5 * rng.normal(size=n)}


def simulate_weighted_sample(rng):
    table = simulate_sharp(rng, 5_000)
    probability = 0.2 + 0.6 * expit(2 * table["y"] - 1)
    is_sampled = rng.random(len(probability)) < probability
    return {name: values[is_sampled] for name, values in (table | {"w": 1 / probability}).items()}


def build_replicate(simulate, **options):
    return lambda rng: dw.regression_discontinuity(DIAGRAM, simulate(rng), running="r", cutoff=0, **options)


def generate_scenarios() -> Iterator[Scenario]:
    sharp, fuzzy = "Discontinuity, sharp", "Discontinuity, fuzzy"
    yield Scenario(sharp, "curved, heteroskedastic; 2,000", 1, build_replicate(simulate_sharp))
    yield Scenario(sharp, "the same; 300", 1, build_replicate(partial(simulate_sharp, n=300)))
    yield Scenario(sharp, "binary, exposed below the cutoff; 3,000", 0.15, build_replicate(simulate_binary_outcome))
    yield Scenario(sharp, "150 clusters of 20", 1, build_replicate(simulate_clusters, cluster="group"))
    yield Scenario(sharp, "40 mass points; 3,000", 1, build_replicate(simulate_mass_points))
    weighted = build_replicate(simulate_weighted_sample, weights="w")
    yield Scenario(sharp, "outcome-dependent sample, with weights; about 2,400", 1, weighted)
    yield Scenario(fuzzy, "55% comply; 4,000", 1, build_replicate(simulate_fuzzy))
    weak = build_replicate(partial(simulate_fuzzy, shift=0.6))
    yield Scenario(fuzzy, "weak, F about 10 (so no mean); 4,000", 1, weak)
