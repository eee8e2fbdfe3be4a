"""Judge designs, by UJIVE."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import NormalDist

import numpy as np

import dagwright as dw
from benchmarks.coverage import Scenario

DIAGRAM = dw.parse_diagram("""dag {
  x [exposure]  y [outcome]  judge [categorical]  court [categorical]  period [categorical]
  {court period} -> {judge x y}  judge -> x -> y  x <-> y
}""")


def simulate_judges(
    rng, n=3_000, judge_count=100, court_count=5, leniency_sd=0.35, heterogeneity=0.0, side_effect=0.0, batch_size=1
):
    """Judges sit in one court. The observations of a batch share their judge, period and half of the confounder.

    The effect is 1 + `heterogeneity` * confounder. The design is symmetric, so its average over compliers is 1.
    """
    batch = np.arange(n) // batch_size
    judge, period = rng.integers(judge_count, size=n)[batch], rng.integers(4, size=n)[batch]
    court = judge % court_count
    cell_effect = 0.3 * rng.normal(size=(court_count, 4))[court, period]
    confounder = (rng.normal(size=n) + rng.normal(size=n)[batch]) / np.sqrt(2)
    quantiles = np.array([NormalDist().inv_cdf((k + 0.5) / judge_count) for k in range(judge_count)])
    x = 1 * (leniency_sd * quantiles[judge] + (not heterogeneity) * cell_effect + confounder > 0)
    y = (1 + heterogeneity * confounder) * x + cell_effect + 0.8 * confounder + 0.6 * rng.normal(size=n)
    y += side_effect * rng.normal(size=judge_count)[judge]
    return {"judge": judge, "court": court, "period": period, "batch": batch, "x": x, "y": y}


def build_replicate(cluster=False, **parameters):
    simulate = partial(simulate_judges, **parameters)
    return lambda rng: dw.estimate(DIAGRAM, simulate(rng), method="iv", cluster=cluster)


def run_weak(rng):
    """Report the part of the confidence set that is nearest to the truth. The span of the parts is often infinite."""
    effect = build_replicate(leniency_sd=0.15)(rng)
    nearest = min(effect.details.anderson_rubin, key=lambda limits: max(limits[0] - 1, 1 - limits[1]))
    return replace(effect, interval=nearest)


def generate_scenarios() -> Iterator[Scenario]:
    def build_scenario(process, **parameters):
        return Scenario("Judges, UJIVE", process, 1, build_replicate(**parameters))

    yield build_scenario("30 judges, F about 17; 3,000", judge_count=30, leniency_sd=0.55)
    yield build_scenario("100 judges in 20 court-periods, F about 3; 3,000")
    yield build_scenario("600 judges, F about 2; 3,000", judge_count=600, leniency_sd=0.6)
    yield Scenario("Judges, UJIVE, confidence set", "100 judges, weak, F about 1.4 (so no mean); 3,000", 1, run_weak)
    yield build_scenario("100 judges, heterogeneous effects; 3,000", heterogeneity=2)
    yield build_scenario("100 judges, clustered by judge; 3,000", cluster="judge")
    yield build_scenario("the same, each with a random side effect", cluster="judge", side_effect=0.2)
    yield build_scenario("the same, two to a court", cluster="judge", side_effect=0.2, court_count=50, leniency_sd=0.6)
    yield build_scenario("100 judges, 1,500 batches of 4, clustered by batch", cluster="batch", n=6_000, batch_size=4)
    two_way = {"cluster": ("judge", "batch"), "n": 6_000, "batch_size": 4, "side_effect": 0.2}
    yield build_scenario("the same, with side effects, clustered by judge and batch", **two_way)
