"""Cox models, rates and case-control samples."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import log_ndtr

import dagwright as dw
from benchmarks.coverage import Scenario, expit

BASE = "x [exposure] y [outcome] c -> {x y} x -> y"
RATES = dw.parse_diagram(f'{BASE} y [person_time="t"]')
CASE_COHORT = dw.parse_diagram(f'{BASE} S [selected, weights="w"] y -> S')
MATCHED = dw.parse_diagram(f'{BASE} u [latent, constant_within="set"] u -> {{x y S}} S [selected] y -> S')
POPULATION_SIZE = 2_000_000


def draw_exposure(rng, c):
    return 1 * (rng.random(c.shape) < expit(0.8 * c))


def simulate_survival(rng, n=500, cluster_count=0, late_log_ratio=-0.5):
    """The log hazard ratio is -0.5 up to time 1. Censoring depends on the exposure and the confounder."""
    c, group = rng.normal(size=n), np.arange(n) % max(cluster_count, 1)
    x = draw_exposure(rng, c + rng.normal(size=n)[group] * bool(cluster_count))
    quantiles = rng.normal(size=n)
    if cluster_count:  # A Gaussian copula keeps the marginal hazards proportional.
        quantiles = 0.9 * quantiles + np.sqrt(0.19) * rng.normal(size=n)[group]
    threshold, early, late = -log_ndtr(quantiles), *(0.4 * np.exp(b * x + 0.7 * c) for b in (-0.5, late_log_ratio))
    event_times = np.where(threshold < early, threshold / early, 1 + (threshold - early) / late)
    times = np.minimum(event_times, rng.exponential(size=n) / (0.2 * np.exp(0.5 * c + 0.6 * x)))
    return {"c": c, "x": x, "t": times, "y": 1 * (times == event_times), "group": group}


def fit_cox(rng, extra_terms="", **settings):
    return dw.regress(simulate_survival(rng, **settings), f"Surv(t, y) ~ x + c{extra_terms}").coefficients["x"]


def compute_rate(x, c):
    return 0.5 * np.exp(0.4 * x + 0.5 * c + 0.3 * np.sin(2 * c))


def simulate_counts(rng, n=1_000, frailty_variance=1.0):
    c, t = rng.normal(size=n), rng.uniform(0.2, 4, n)
    x = draw_exposure(rng, c)
    frailty = rng.gamma(1 / frailty_variance, frailty_variance, n)
    return {"c": c, "x": x, "t": t, "y": rng.poisson(compute_rate(x, c) * t * frailty)}


def simulate_first_events(rng, n=1_000):
    c = rng.normal(size=n)
    x = draw_exposure(rng, c)
    event_times = rng.exponential(size=n) / compute_rate(x, c)
    times = np.minimum(event_times, rng.exponential(size=n) / (0.6 * np.exp(0.4 * c + 0.3 * x)))
    return {"c": c, "x": x, "t": times, "y": 1 * (times == event_times)}


def simulate_rate_table(rng, replicate_count=1, frailty_variance=1e-9):
    """Five age groups by exposure, with a rate ratio that falls with age."""
    c, x = (values.ravel().repeat(replicate_count) for values in np.indices((5, 2)))
    t = 4_000 * expit((2 * x - 1) * (0.4 * c - 0.4)) / (1 + c)
    frailty = rng.gamma(1 / frailty_variance, frailty_variance, len(t))
    return {"c": c, "x": x, "t": t, "y": rng.poisson(compute_table_rate(x, c) * t * frailty)}


def compute_table_rate(x, c):
    return 0.004 * np.exp(0.8 * c + (1 - 0.2 * c) * x)


def standardise_rates(table, rate_function):
    return [np.average(rate_function(x, table["c"]), weights=table["t"]) for x in (0, 1)]


def compute_risk(x, c):
    return expit(-3.5 + 0.7 * x + 0.6 * c)


def simulate_outcome_sample(rng, n=8_000, fraction=0.08):
    """Every case, and a random fraction of the others."""
    c = rng.normal(size=n)
    x = draw_exposure(rng, c)
    y = 1 * (rng.random(n) < compute_risk(x, c))
    is_sampled = (y == 1) | (rng.random(n) < fraction)
    table = {"c": c, "x": x, "y": y, "w": np.where(y, 1, 1 / fraction), "g": rng.integers(2, size=n)}
    return {name: values[is_sampled] for name, values in table.items()}


def simulate_matched_sets(rng, set_count=200, set_size=3):
    """Given one case in a set, each member is that case with probability proportional to its odds."""
    c = rng.normal(size=(set_count, set_size))
    x = draw_exposure(rng, c + 1.5 * rng.normal(size=(set_count, 1)))
    utilities = 0.7 * x + 0.6 * c + rng.gumbel(size=c.shape)
    y = utilities == utilities.max(axis=1, keepdims=True)
    return {"c": c.ravel(), "x": x.ravel(), "y": 1 * y.ravel(), "set": np.arange(set_count).repeat(set_size)}


def estimate_effect(rng, diagram, simulate, **options):
    return dw.estimate(diagram, simulate(rng), cluster=False, **options)


def estimate_in_group(rng):
    diagram = dw.parse_diagram(f"{BASE} g S [selected] y -> S")
    return estimate_effect(rng, diagram, simulate_outcome_sample, scale="odds-ratio", by="g").groups[0]


def generate_scenarios() -> Iterator[Scenario]:
    rng = np.random.default_rng(0)
    yield Scenario("Cox", "censoring depends on exposure and confounder; 500", -0.5, fit_cox)
    limit = fit_cox(rng, n=POPULATION_SIZE // 2, late_log_ratio=0.5).estimate
    yield Scenario(
        "Cox", "hazards cross, against the large-sample value; 500", limit, partial(fit_cox, late_log_ratio=0.5)
    )
    clustered = partial(fit_cox, extra_terms=" + cluster(group)", n=600, cluster_count=15)
    yield Scenario("Cox", "15 clusters of 40", -0.5, clustered)

    processes = {
        "overdispersed counts; 1,000": (simulate_counts, compute_rate),
        "first events, informative follow-up; 1,000": (simulate_first_events, compute_rate),
        "table of 10 rows": (simulate_rate_table, compute_table_rate),
        "table of 10 cells in 4 regions": (partial(simulate_rate_table, replicate_count=4), compute_table_rate),
        "the same, overdispersed": (
            partial(simulate_rate_table, replicate_count=4, frailty_variance=0.1),
            compute_table_rate,
        ),
    }
    for process, (simulate, rate_function) in processes.items():
        population = simulate(rng, POPULATION_SIZE) if rate_function is compute_rate else simulate(rng)
        unexposed, exposed = standardise_rates(population, rate_function)
        replicate = partial(estimate_effect, diagram=RATES, simulate=simulate)
        yield Scenario("Rate ratio", process, exposed / unexposed, partial(replicate, scale="ratio"))
        if "cells" not in process and "same" not in process:
            yield Scenario("Rate difference", process, exposed - unexposed, replicate)

    matched = partial(
        estimate_effect, diagram=MATCHED, simulate=simulate_matched_sets, matched="set", scale="odds-ratio"
    )
    yield Scenario("Conditional logit", "200 sets of 3, matched on an unmeasured confounder", np.exp(0.7), matched)
    yield Scenario("Case-control, one of two groups", "about 1,050", np.exp(0.7), estimate_in_group)
    c = rng.normal(size=POPULATION_SIZE)
    weighted = partial(estimate_effect, diagram=CASE_COHORT, simulate=simulate_outcome_sample, scale="ratio")
    ratio = compute_risk(1, c).mean() / compute_risk(0, c).mean()
    yield Scenario("Known selection weights, ratio", "all cases and 8% of the rest; about 1,050", ratio, weighted)
