"""Repeated exposures in long format, with a confounder that earlier exposure affects."""

from collections.abc import Iterator
from functools import cache

import numpy as np

import dagwright as dw
from benchmarks.coverage import Scenario, expit

DIAGRAM = dw.parse_diagram("""
    x [exposure]; y [outcome]; frailty [latent]
    age -> {x y}; frailty -> {c y}; c -> {x y}; x -> y
    c -> c [lag=1]; x -> {c x} [lag=1]
""")


def simulate_cohort(rng, n=1_500, periods=3, *, dropout=False, is_event=False, strength=0.4, regime=None):
    """Return a long table. `y` is measured in the last period or, with `is_event`, ends follow-up."""
    age, frailty = rng.normal(size=(2, n))
    c, x, total = np.zeros((3, n))
    is_present, tables = np.ones(n, bool), []
    for period in range(periods):
        c = 0.5 * c + 0.6 * frailty - 0.6 * x + 0.7 * rng.normal(size=n)
        x = (
            1.0 * (rng.random(n) < expit(strength * c + 0.3 * age + 1.2 * x - 0.6))
            if regime is None
            else np.full(n, regime)
        )
        total = total + 0.5 * c - 0.4 * x
        if is_event:
            y = 1.0 * (rng.random(n) < expit(-2 + 0.5 * c + 0.3 * age + 0.4 * frailty - 0.4 * x))
        else:
            y = total + 0.5 * age + frailty + rng.normal(size=n) if period == periods - 1 else np.full(n, np.nan)
        columns = {"id": np.arange(n), "visit": np.full(n, period), "age": age, "c": c, "x": x, "y": y}
        tables.append({name: values[is_present] for name, values in columns.items()})
        is_present = is_present & (y != 1) & (rng.random(n) >= dropout * expit(-2 + c - 0.8 * x * c))
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


@cache
def compute_true_effect(periods=3, *, is_event=False, n=1_000_000):
    tables = (simulate_cohort(np.random.default_rng(0), n, periods, is_event=is_event, regime=x) for x in (0, 1))
    never, always = (np.nansum(table["y"]) / n for table in tables)
    return always - never


def generate_scenarios() -> Iterator[Scenario]:
    names = {None: "G-formula, long format", "ipw": "Weighting of regimes", "msm": "Marginal structural model"}
    processes = [
        ("3 periods, 1,500 units", {}, ("ipw", "msm")),
        ("3 periods, informative dropout", {"dropout": True}, (None, "ipw", "msm")),
        ("3 periods, terminal event and dropout", {"dropout": True, "is_event": True}, (None, "ipw")),
        ("3 periods, strong confounding", {"strength": 0.6}, ("ipw", "msm")),
        ("8 periods, 1,500 units", {"periods": 8, "strength": 0.3}, ("msm",)),
    ]
    for process, settings, methods in processes:
        truth = compute_true_effect(settings.get("periods", 3), is_event=settings.get("is_event", False))
        for method in methods:

            def run_replicate(rng, settings=settings, method=method):
                return dw.estimate(DIAGRAM, simulate_cohort(rng, **settings), unit="id", period="visit", method=method)

            yield Scenario(names[method], process, truth, run_replicate)
