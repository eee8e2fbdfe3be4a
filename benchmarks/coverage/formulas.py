"""The g-formula, the front door, general formulas and natural effects.

Each data generator accepts interventions, from which the true effect is computed.
"""

from collections.abc import Iterator

import numpy as np

import dagwright as dw
from benchmarks.coverage import Scenario, expit
from benchmarks.coverage.adjustment import build_replicate, draw_bernoulli

ROLES = "x [exposure] y [outcome]"
RECANTING = dw.parse_diagram(f"dag {{ {ROLES} a -> {{x b m y}} x -> {{b m y}} b -> {{m y}} m -> y }}")
TIME_VARYING = dw.parse_diagram(
    """dag { x1 [exposure] x2 [exposure] x3 [exposure] y [outcome] h [latent]
    h -> {b1 b2 b3 y} b1 -> x1 -> b2 -> x2 -> b3 -> x3 x1 -> x2 -> x3 {x1 x2 x3 b3} -> y }"""
)
FRONT_DOOR = dw.parse_diagram(f"dag {{ {ROLES} a -> {{x m y}} x -> m -> y x <-> y }}")
TWO_MEDIATOR_FRONT_DOOR = dw.parse_diagram(f"dag {{ {ROLES} x -> {{m k}} -> y m -> k x <-> y }}")
NAPKIN = dw.parse_diagram(f"dag {{ {ROLES} a -> b -> x -> y a <-> x a <-> y }}")
MEDIATED = dw.parse_diagram(f"dag {{ {ROLES} a -> {{x m y}} x -> {{m y}} m -> y }}")
NONLINEAR_COMPOSITION = dw.parse_diagram(f"dag {{ {ROLES} {{a b}} -> {{x m y}} x -> {{m y}} m -> y }}")
TWO_MEDIATORS = dw.parse_diagram(f"dag {{ {ROLES} a -> {{x m k y}} x -> {{m k y}} m -> k {{m k}} -> y }}")


def apply_intervention(value, natural_values):
    return natural_values if value is None else np.full(len(natural_values), value)


def simulate_recanting_witness(rng, n=1_000, x=None, m=None, cluster_effects=(0, 0)):
    a = rng.normal(size=n)
    x = apply_intervention(x, draw_bernoulli(rng, expit(0.5 * a)))
    b = 0.8 * x + 0.4 * a + rng.normal(size=n) + 0.5 * cluster_effects[0]
    m = apply_intervention(m, draw_bernoulli(rng, expit(0.5 * x + 0.5 * b - 0.2 * a - 0.4)))
    y = x * (1 + cluster_effects[1] / 2) + m + x * m + b + 0.4 * b**2 + 0.5 * a * b + rng.normal(size=n)
    return {"a": a, "x": x, "b": b, "m": m, "y": y}


def simulate_recanting_witness_dose(rng, n=1_000, x=None, m=None):
    a = rng.normal(size=n)
    x = apply_intervention(x, 0.4 * a + rng.normal(size=n))
    b = 0.6 * x + 0.3 * a + rng.normal(size=n)
    m = apply_intervention(m, 0.3 * x + 0.4 * b + rng.normal(size=n))
    y = x + m + 0.5 * x * m + b + 0.3 * b**2 + a + rng.normal(size=n)
    return {"a": a, "x": x, "b": b, "m": m, "y": y}


def simulate_time_varying_exposure(rng, n=2_000, x=None):
    confounder, previous_exposure, table = rng.normal(size=n), np.zeros(n), {}
    for time_index in (1, 2, 3):
        table[f"b{time_index}"] = b = 0.6 * confounder - 0.6 * previous_exposure + rng.normal(size=n)
        table[f"x{time_index}"] = previous_exposure = apply_intervention(
            x, draw_bernoulli(rng, expit(0.5 * b + 1.2 * previous_exposure - 0.4))
        )
    cumulative_exposure = table["x1"] + table["x2"] + table["x3"]
    return table | {"y": draw_bernoulli(rng, expit(0.3 - 0.3 * cumulative_exposure + 0.4 * b + 0.7 * confounder))}


def simulate_front_door(rng, n=1_000, x=None, cluster_effects=(0, 0)):
    a, confounder = rng.normal(size=(2, n))
    x = apply_intervention(x, draw_bernoulli(rng, expit(0.4 * a + confounder)))
    m = x * (0.8 + cluster_effects[0] / 4) + 0.3 * a + (0.8 + 0.2 * x) * rng.normal(size=n)
    y = m + 0.3 * m**2 + 0.5 * m * confounder + confounder + a + cluster_effects[1] + rng.normal(size=n)
    return {"a": a, "x": x, "m": m, "y": y}


def simulate_front_door_dose(rng, n=1_000, x=None, is_binary=False):
    a, confounder = rng.normal(size=(2, n))
    x = apply_intervention(x, 0.3 * a + 0.6 * confounder + 0.8 * rng.normal(size=n))
    m = 0.7 * x + 0.3 * a + rng.normal(size=n)
    linear_predictor = m + 0.2 * m**2 + confounder + 0.5 * a
    y = (
        draw_bernoulli(rng, expit(0.7 * linear_predictor))
        if is_binary
        else linear_predictor + m * confounder / 2 + rng.normal(size=n)
    )
    return {"a": a, "x": x, "m": m, "y": y}


def simulate_two_mediator_front_door(rng, n=1_000, x=None):
    confounder = rng.normal(size=n)
    x = apply_intervention(x, draw_bernoulli(rng, expit(confounder)))
    m = draw_bernoulli(rng, 0.3 + 0.35 * x)
    k = 0.6 * x + 0.5 * m + rng.normal(size=n)
    return {"x": x, "m": m, "k": k, "y": draw_bernoulli(rng, expit(0.7 * m + 0.6 * k + confounder - 0.8))}


def simulate_napkin(rng, n=400, x=None, cluster_effects=(0, 0)):
    first_confounder, second_confounder = rng.integers(0, 2, size=(2, n))
    a = draw_bernoulli(rng, 0.2 + 0.3 * first_confounder + 0.3 * second_confounder)
    b = draw_bernoulli(rng, 0.35 + 0.3 * a)
    x = apply_intervention(x, draw_bernoulli(rng, 0.25 + 0.2 * b + 0.3 * first_confounder))
    return {
        "a": a,
        "b": b,
        "x": x,
        "y": x * (1 + second_confounder + cluster_effects[1] / 2) + second_confounder + rng.normal(size=n),
    }


def simulate_mediation(rng, n=1_000, x=None, mediator_exposure=None, cluster_effects=(0, 0), is_binary=False):
    a = rng.normal(size=n)
    x = apply_intervention(x, draw_bernoulli(rng, expit(0.5 * a)))
    m = apply_intervention(mediator_exposure, x) * (0.8 + cluster_effects[0] / 4) + 0.4 * a + rng.normal(size=n)
    linear_predictor = 0.5 * x + 0.6 * m + 0.4 * x * m + 0.2 * m**2 + 0.5 * a + 0.3 * a**2 + cluster_effects[1] / 2
    y = draw_bernoulli(rng, expit(linear_predictor - 1.2)) if is_binary else linear_predictor + rng.normal(size=n)
    return {"a": a, "x": x, "m": m, "y": y}


def simulate_two_mediators(rng, n=1_000, x=None, mediator_exposure=None):
    a = rng.normal(size=n)
    x = apply_intervention(x, draw_bernoulli(rng, expit(0.5 * a)))
    m = draw_bernoulli(rng, expit(apply_intervention(mediator_exposure, x) + 0.6 * a - 0.5))
    k = 0.6 * apply_intervention(mediator_exposure, x) + 0.5 * m + 0.3 * a + rng.normal(size=n)
    y = x + m + k + 0.5 * m * k + 0.5 * x * k + a + rng.normal(size=n)
    return {"a": a, "x": x, "m": m, "k": k, "y": y}


def simulate_nonlinear_composition(rng, n=1_000, x=None, mediator_exposure=None):
    """Each equation has the default form, but their composition does not."""
    a, b = rng.normal(size=(2, n))
    x = apply_intervention(x, draw_bernoulli(rng, expit(0.4 * a + 0.4 * b + 0.3 * a * b)))
    m = apply_intervention(mediator_exposure, x) * (0.7 + 0.3 * a) + 0.4 * a * b + 0.3 * b**2 + rng.normal(size=n)
    return {"a": a, "b": b, "x": x, "m": m, "y": x + m + 0.3 * m**2 + m * b + rng.normal(size=n)}


def binarize_outcome(generate_data):
    return lambda *args, **kwargs: generate_data(*args, **kwargs, is_binary=True)


def add_clusters(generate_data, cluster_count=50, cluster_size=20):
    def draw_sample(rng, n=cluster_count * cluster_size, **intervention):
        group = np.arange(n) // cluster_size
        cluster_effects = rng.normal(size=(2, group[-1] + 1))[:, group]
        return generate_data(rng, n, cluster_effects=cluster_effects, **intervention) | {"group": group}

    return draw_sample


def add_outcome_dependent_sampling(generate_data):
    def draw_sample(rng):
        population = generate_data(rng, 2_400)
        inclusion_probability = 0.2 + 0.45 * expit(population["y"] - 1.5)
        is_sampled = rng.random(len(inclusion_probability)) < inclusion_probability
        return {name: values[is_sampled] for name, values in (population | {"w": 1 / inclusion_probability}).items()}

    return draw_sample


def compute_true_effect(generate_data, reference, comparison, n=4_000_000):
    """Return the difference in mean outcome between two interventions, using common random numbers."""
    reference_mean, comparison_mean = (
        generate_data(np.random.default_rng(0), n, **intervention)["y"].mean()
        for intervention in (reference, comparison)
    )
    return comparison_mean - reference_mean


def build_mediation_replicate(name, generate_data, diagram=MEDIATED, mediator="m", **options):
    return lambda rng: getattr(dw.mediate(diagram, generate_data(rng), mediator=mediator, **options), name)


def generate_sampling_scenarios(
    estimator, process, generate_data, interventions, replicate_factory
) -> Iterator[Scenario]:
    true_effect, generate_clustered = compute_true_effect(generate_data, *interventions), add_clusters(generate_data)
    yield Scenario(estimator, process, true_effect, replicate_factory(generate_data))
    weighted = replicate_factory(add_outcome_dependent_sampling(generate_data), weights="w")
    yield Scenario(estimator, "outcome-dependent sample, with weights", true_effect, weighted)
    cluster_replicate = replicate_factory(generate_clustered, cluster="group")
    yield Scenario(
        estimator, "50 clusters of 20", compute_true_effect(generate_clustered, *interventions), cluster_replicate
    )


def generate_scenarios() -> Iterator[Scenario]:
    yield from generate_g_formula_scenarios()
    yield from generate_front_door_scenarios()
    yield from generate_sampling_scenarios(
        "General formula",
        "the napkin diagram, 400 rows",
        simulate_napkin,
        ({"x": 0}, {"x": 1}),
        lambda generate_data, **options: build_replicate(generate_data, NAPKIN, **options),
    )
    yield from generate_mediation_scenarios()


def generate_g_formula_scenarios() -> Iterator[Scenario]:
    yield from generate_sampling_scenarios(
        "G-formula",
        "a nonlinear confounder that the exposure causes, 1,000 rows",
        simulate_recanting_witness,
        ({"x": 0, "m": 1}, {"x": 1, "m": 1}),
        lambda generate_data, **options: build_replicate(generate_data, RECANTING, holding={"m": 1}, **options),
    )
    # The slope is 1 + 0.5 m + 0.6 (1 + 0.6 b), and b averages 0.
    slope = build_replicate(simulate_recanting_witness_dose, RECANTING, holding={"m": 1})
    yield Scenario("G-formula, slope", "all continuous, 1,000 rows", 2.1, slope)
    sustained_effect = compute_true_effect(simulate_time_varying_exposure, {"x": 0}, {"x": 1})
    yield Scenario(
        "G-formula",
        "three time points, binary outcome, 2,000 rows",
        sustained_effect,
        build_replicate(simulate_time_varying_exposure, TIME_VARYING),
    )


def generate_front_door_scenarios() -> Iterator[Scenario]:
    zero_to_one = {"x": 0}, {"x": 1}
    yield from generate_sampling_scenarios(
        "Front door",
        "a nonlinear, heteroskedastic mediator, 1,000 rows",
        simulate_front_door,
        zero_to_one,
        lambda generate_data, **options: build_replicate(generate_data, FRONT_DOOR, **options),
    )
    true_effect = compute_true_effect(simulate_two_mediator_front_door, *zero_to_one)
    yield Scenario(
        "Front door",
        "two mediators, 1,000 rows",
        true_effect,
        build_replicate(simulate_two_mediator_front_door, TWO_MEDIATOR_FRONT_DOOR),
    )
    # The slope is 0.7 (1 + 0.4 m + confounder / 2), and both average 0.
    slope = build_replicate(simulate_front_door_dose, FRONT_DOOR)
    yield Scenario("Front door, slope", "all continuous, 1,000 rows", 0.7, slope)
    generate_binary = binarize_outcome(simulate_front_door_dose)
    yield Scenario(
        "Front door, dose 1 against 0",
        "binary outcome, 1,000 rows",
        compute_true_effect(generate_binary, *zero_to_one),
        build_replicate(generate_binary, FRONT_DOOR, contrast=(0, 1)),
    )


def generate_mediation_scenarios() -> Iterator[Scenario]:
    unexposed, direct_only, exposed = ({"x": x, "mediator_exposure": c} for x, c in ((0, 0), (1, 0), (1, 1)))
    for name, interventions in (("direct", (unexposed, direct_only)), ("indirect", (direct_only, exposed))):
        estimator = f"Natural {name} effect"
        yield from generate_sampling_scenarios(
            estimator,
            "a nonlinear mediator with an interaction, 1,000 rows",
            simulate_mediation,
            interventions,
            lambda generate_data, name=name, **options: build_mediation_replicate(name, generate_data, **options),
        )
        generate_binary = binarize_outcome(simulate_mediation)
        true_effect = compute_true_effect(generate_binary, *interventions)
        yield Scenario(
            estimator, "binary outcome, 1,000 rows", true_effect, build_mediation_replicate(name, generate_binary)
        )
        joint_replicate = build_mediation_replicate(name, simulate_two_mediators, TWO_MEDIATORS, ["m", "k"])
        true_effect = compute_true_effect(simulate_two_mediators, *interventions)
        yield Scenario(estimator, "two mediators, 1,000 rows", true_effect, joint_replicate)
    formula_replicate = build_mediation_replicate(
        "indirect",
        binarize_outcome(simulate_mediation),
        outcome_model="y ~ x * m + I(m**2) + a + I(a**2)",
        mediator_model="m ~ x + a",
    )
    true_effect = compute_true_effect(binarize_outcome(simulate_mediation), direct_only, exposed)
    yield Scenario(
        "Natural indirect effect", "binary outcome, correctly specified models", true_effect, formula_replicate
    )
    yield Scenario(
        "Natural indirect effect",
        "interacting confounders of a nonlinear mediator, 1,000 rows",
        compute_true_effect(simulate_nonlinear_composition, direct_only, exposed),
        build_mediation_replicate("indirect", simulate_nonlinear_composition, NONLINEAR_COMPOSITION),
    )
    yield Scenario(
        "Proportion mediated",
        "a nonlinear mediator with an interaction, 1,000 rows",
        compute_true_effect(simulate_mediation, direct_only, exposed)
        / compute_true_effect(simulate_mediation, unexposed, exposed),
        build_mediation_replicate("proportion_mediated", simulate_mediation),
    )
