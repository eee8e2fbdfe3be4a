"""Instruments and matching."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import dagwright as dw
from benchmarks.coverage import Scenario, expit
from benchmarks.coverage.adjustment import (
    build_replicate,
    compute_true_att,
    compute_true_risk,
    draw_bernoulli,
    simulate_binary_outcome,
    simulate_clusters,
    simulate_nonlinear_confounding,
    simulate_weighted_sample,
)

ONE_INSTRUMENT = dw.parse_diagram("dag { x [exposure] y [outcome] a -> {z x y} z -> x -> y x <-> y }")
THREE_INSTRUMENTS = dw.parse_diagram("dag { x [exposure] y [outcome] {u v w} -> x -> y x <-> y }")


def simulate_continuous_instrument(rng, n=1_000, strength=0.6):
    a, confounder = rng.normal(size=(2, n))
    z = 0.5 * a**2 + rng.normal(size=n)
    x = strength * z + a + confounder + rng.normal(size=n)
    y = x + 0.5 * a**2 + confounder + rng.normal(size=n) * (0.5 + expit(z))
    return {"a": a, "z": z, "x": x, "y": y}


def simulate_partial_compliance(rng, n=1_500):
    """Half comply, with risks of 0.25 and 0.5. The exposure has no effect in the other compliance types."""
    a, compliance_type = rng.integers(0, 2, n), rng.choice(3, n, p=[0.25, 0.5, 0.25])
    z = draw_bernoulli(rng, 0.4 + 0.2 * a)
    x = np.choose(compliance_type, [0, z, 1])
    return {"a": a, "z": z, "x": x, "y": draw_bernoulli(rng, np.choose(compliance_type, [0.1, 0.25 + 0.25 * x, 0.8]))}


def simulate_cluster_instrument(rng, cluster_count=50, cluster_size=20):
    group = np.repeat(np.arange(cluster_count), cluster_size)
    z, cluster_effect = rng.normal(size=(2, cluster_count))[:, group]
    a, confounder = rng.normal(size=(2, len(group)))
    x = z + a + 0.5 * cluster_effect + confounder + rng.normal(size=len(group))
    y = x + a + cluster_effect + confounder + rng.normal(size=len(group))
    return {"a": a, "z": z, "x": x, "y": y, "group": group}


def simulate_three_instruments(rng, n=1_000):
    u, v, w, confounder = rng.normal(size=(4, n))
    x = 0.5 * u + 0.4 * v + 0.3 * w + confounder + rng.normal(size=n)
    return {"u": u, "v": v, "w": w, "x": x, "y": x + confounder + rng.normal(size=n)}


def simulate_prognostic_covariate(rng, n=1_000):
    """The outcome varies widely at a fixed propensity score, so estimating it reduces the standard error."""
    a, b = rng.uniform(-1.7, 1.7, size=(2, n))
    x = draw_bernoulli(rng, expit(0.5 * a + 0.2 * b))
    return {"a": a, "b": b, "x": x, "y": x + 2 * b + rng.normal(size=n)}


def generate_scenarios() -> Iterator[Scenario]:
    two_stage = partial(build_replicate, diagram=ONE_INSTRUMENT, method="iv")
    yield Scenario(
        "Instrument", "nonlinear covariate, heteroskedastic; 1,000", 1, two_stage(simulate_continuous_instrument)
    )
    weak = partial(simulate_continuous_instrument, strength=0.08)
    yield Scenario("Instrument", "weak, F about 4 (so no mean); 1,000", 1, two_stage(weak))
    complier_label = "binary, effect on compliers; 1,500"
    yield Scenario("Instrument", complier_label, 0.25, two_stage(simulate_partial_compliance))
    yield Scenario("Instrument, ratio", complier_label, 2, two_stage(simulate_partial_compliance, scale="ratio"))
    by_cluster = two_stage(simulate_cluster_instrument, cluster="group")
    yield Scenario("Instrument", "50 clusters of 20", 1, by_cluster)
    overidentified = two_stage(simulate_three_instruments, diagram=THREE_INSTRUMENTS)
    yield Scenario("Three instruments", "linear; 1,000", 1, overidentified)

    matching = partial(build_replicate, method="matching")
    name, process = "Matching on covariates", "nonlinear, heterogeneous effect; 1,000"
    yield Scenario(name, process, 1, matching(simulate_nonlinear_confounding))
    att_replicate = matching(simulate_nonlinear_confounding, target="treated", neighbours=4)
    yield Scenario(f"{name}, ATT, 4 neighbours", process, compute_true_att(), att_replicate)
    ratio = compute_true_risk(1) / compute_true_risk(0)
    yield Scenario(f"{name}, ratio", "binary; 1,000", ratio, matching(simulate_binary_outcome, scale="ratio"))
    yield Scenario(name, "40 clusters of 25", 1, matching(simulate_clusters, cluster="group"))
    weighted = matching(simulate_weighted_sample, weights="w")
    yield Scenario(name, "outcome-dependent sample, with weights; about 1,000", 1, weighted)

    propensity_matching, name = partial(matching, match_on="propensity"), "Matching on the propensity score"
    yield Scenario(name, process, 1, propensity_matching(simulate_nonlinear_confounding))
    yield Scenario(
        f"{name}, ATT",
        process,
        compute_true_att(),
        propensity_matching(simulate_nonlinear_confounding, target="treated"),
    )
    uncorrected = partial(
        propensity_matching, simulate_prognostic_covariate, outcome_model="y ~ x", exposure_model="x ~ a + b"
    )
    yield Scenario(f"{name}, no bias correction", "a strong predictor; 1,000", 1, uncorrected())
    att_replicate = uncorrected(target="treated")
    yield Scenario(f"{name}, no bias correction, ATT", "a strong predictor; 1,000", 1, att_replicate)
