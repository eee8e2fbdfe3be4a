"""Stratified cluster samples, with unequal weights and an effect that varies between strata."""

from collections.abc import Iterator

import numpy as np

import dagwright as dw
from benchmarks.coverage import Scenario, expit

DIAGRAM = dw.parse_diagram("x [exposure]; y [outcome]; a -> {x y}; x -> y")
DESIGN = {"weights": "w", "strata": "stratum", "cluster": "psu"}


def simulate_survey(rng, stratum_count=15, psu_count=2, psu_size=40, single_count=0, exposed_psu_count=0):
    """The strata are equally large, and their effects average 1. Rows with a above 0 are sampled at twice the rate."""
    n = stratum_count * psu_count * psu_size
    psu = np.arange(n) // psu_size
    stratum, shocks = psu // psu_count, rng.normal(size=(3, psu[-1] + 1))[:, psu]
    is_oversampled = rng.random(n) < 2 / 3
    a = np.abs(rng.normal(size=n)) * np.where(is_oversampled, 1, -1)
    x = 1 * (rng.random(n) < expit(0.6 * a + 0.3 * shocks[0]))
    if exposed_psu_count:
        x = 1 * np.isin(psu, rng.choice(psu[-1] + 1, exposed_psu_count, replace=False))
    gradient = (0 if exposed_psu_count else 1) * np.linspace(-0.5, 0.5, stratum_count)[stratum]
    y = x * (1 + gradient + 0.3 * shocks[1]) + a + 0.4 * shocks[2] + rng.normal(size=n)
    is_single = stratum % (stratum_count // max(single_count, 1)) + (not single_count) == 0
    table = {"stratum": stratum, "psu": psu % psu_count, "a": a, "x": x, "y": y}
    table |= {
        "w": (2 - is_oversampled) * np.where(is_single, psu_count, 1),
        "urban": rng.random(psu[-1] + 1)[psu] < 0.6,
    }
    return {name: values[~is_single | (psu % psu_count == 0)] for name, values in table.items()}


def generate_scenarios() -> Iterator[Scenario]:
    def build_scenario(estimator, process, settings, **options):
        def run_replicate(rng):
            table = simulate_survey(rng, **settings)
            if estimator == "regress":
                return dw.regress(table, "y ~ x + a", **DESIGN | options).coefficients["x"]
            return dw.estimate(DIAGRAM, table, **DESIGN | options)

        return Scenario(f"Survey, {estimator}", process, 1, run_replicate)

    process = "15 strata of 2 PSUs"
    yield build_scenario("default", process, {})
    yield build_scenario("IPW", process, {}, method="ipw", flexible=False)
    yield build_scenario("regress", process, {})
    plain = {"method": "aipw", "flexible": False}
    yield build_scenario("AIPW", "a subpopulation in 60% of the PSUs", {}, subpopulation="urban", **plain)
    yield build_scenario("AIPW", "3 of 15 strata with one PSU", {"single_count": 3}, **plain)
    yield build_scenario("AIPW", "4 exposed PSUs of 30", {"exposed_psu_count": 4}, **plain)
    yield build_scenario(
        "AIPW",
        "30 strata of 20 observations",
        {"stratum_count": 30, "psu_count": 20, "psu_size": 1},
        cluster=False,
        **plain,
    )
