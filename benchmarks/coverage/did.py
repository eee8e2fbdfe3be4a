"""Difference-in-differences."""

from collections.abc import Iterator

import numpy as np

import dagwright as dw
from benchmarks.coverage import Scenario, expit

PERIOD_COUNT = 7
NEVER = 99


def build_diagram(covariates=""):
    return dw.parse_diagram(
        f'x [exposure] y [outcome] u [latent, constant_within="unit"] {{u period {covariates}}} -> {{x y}} x -> y'
    )


def simulate_panel(rng, starts, levels, *, effects=1.0, noise=None, trends=0.0):
    """Errors follow an AR(1) process within units. `effects` and `noise` have the shape (unit_count, period_count)."""
    periods = np.arange(PERIOD_COUNT)
    errors = rng.normal(size=(len(starts), PERIOD_COUNT)) if noise is None else noise
    for period in periods[1:]:
        errors[:, period] += 0.5 * errors[:, period - 1]
    x = periods >= starts[:, None]
    y = 2 * levels[:, None] + np.sin(periods) + np.multiply.outer(trends, periods) + effects * x + errors
    unit, period = np.divmod(np.arange(y.size), PERIOD_COUNT)
    return {"unit": unit, "period": period, "x": x.ravel() * 1, "y": y.ravel()}


def draw_starts(rng, log_odds):
    return np.where(rng.random(len(log_odds)) < expit(log_odds), rng.integers(2, 6, len(log_odds)), NEVER)


def compute_dynamic_effects(starts):
    """Effects grow with time since adoption, and faster for early cohorts."""
    return (1 + np.arange(PERIOD_COUNT) - starts[:, None]) * (7 - starts[:, None]) / 4


def compute_dynamic_att():
    starts = np.arange(2, 6)
    return compute_dynamic_effects(starts)[np.arange(PERIOD_COUNT) >= starts[:, None]].mean()


def simulate_dynamic_effects(rng, unit_count=200):
    levels = rng.normal(size=unit_count)
    starts = draw_starts(rng, levels)
    effects = compute_dynamic_effects(starts) * rng.uniform(0, 2, (unit_count, 1))
    return simulate_panel(rng, starts, levels, effects=effects)


def simulate_covariate_trends(rng, unit_count=400):
    c, levels = rng.normal(size=(2, unit_count))
    data = simulate_panel(rng, draw_starts(rng, 0.7 * c + 0.5 * levels), levels, trends=0.4 * c)
    return data | {"c": c[data["unit"]]}


def simulate_varying_covariate(rng, unit_count=400):
    c, levels = rng.normal(size=(unit_count, PERIOD_COUNT)).cumsum(axis=1), rng.normal(size=unit_count)
    data = simulate_panel(rng, draw_starts(rng, 0.3 * c[:, 4] + 0.5 * levels), levels)
    return data | {"c": c.ravel(), "y": data["y"] + c.ravel()}


def simulate_few_treated(rng, starts, unit_count=40, is_skewed=False, treated_sd=1.0):
    shape = (unit_count, PERIOD_COUNT)
    noise = rng.lognormal(size=shape) / 2 if is_skewed else rng.normal(size=shape)
    noise[: len(starts)] *= treated_sd
    starts = np.append(starts, np.full(unit_count - len(starts), NEVER))
    return simulate_panel(rng, starts, rng.normal(size=unit_count), noise=noise)


def simulate_unbalanced_panel(rng, unit_count=300):
    """Units with high levels tend to leave, and a tenth of the other rows are missing."""
    levels = rng.normal(size=unit_count)
    data = simulate_panel(rng, draw_starts(rng, levels), levels)
    exits = np.where(rng.random(unit_count) < expit(2 * levels - 1), rng.integers(3, 7, unit_count), NEVER)
    is_observed = (data["period"] < exits[data["unit"]]) & (rng.random(len(data["y"])) > 0.1)
    return {name: values[is_observed] for name, values in data.items()}


def simulate_cross_sections(rng, starts, state_count=40, shock_sd=0.15):
    """States have 5 to 100 people a period, and treated states age faster."""
    starts = np.append(starts, np.full(state_count - len(starts), NEVER))
    noise = shock_sd * rng.normal(size=(state_count, PERIOD_COUNT))
    cells = simulate_panel(rng, starts, rng.normal(size=state_count), noise=noise)
    sizes = rng.poisson(np.exp(rng.uniform(np.log(5), np.log(100), state_count))[cells["unit"]]) + 2
    data = {name: np.repeat(values, sizes) for name, values in cells.items()}
    c = rng.normal(size=sizes.sum()) + 0.1 * data["period"] * (starts < NEVER)[data["unit"]]
    return data | {"c": c, "y": data["y"] + c + rng.normal(size=len(c))}


def build_replicate(simulate, covariates="", simulation_options=None, **options):
    diagram = build_diagram(covariates)
    return lambda rng: dw.difference_in_differences(
        diagram, simulate(rng, **simulation_options or {}), unit="unit", period="period", **options
    )


def generate_scenarios() -> Iterator[Scenario]:
    name, staggered = "Difference-in-differences", np.arange(20) % 4 + 2
    for count in (200, 40):
        replicate = build_replicate(simulate_dynamic_effects, "", {"unit_count": count})
        yield Scenario(name, f"heterogeneous dynamic effects; {count} units", compute_dynamic_att(), replicate)
    for count in (400, 60):
        replicate = build_replicate(simulate_covariate_trends, "c", {"unit_count": count})
        yield Scenario(name, f"trends depend on a covariate; {count} units", 1, replicate)
    yield Scenario(name, "time-varying confounder; 400 units", 1, build_replicate(simulate_varying_covariate, "c"))
    yield Scenario(name, "unbalanced, with selective exit; 300 units", 1, build_replicate(simulate_unbalanced_panel))
    for process, options in {
        "1 treated unit of 40": {"starts": [4]},
        "1 treated unit of 40, skewed errors": {"starts": [4], "is_skewed": True},
        "2 treated units of 40": {"starts": [3, 5]},
        "3 treated units of 12": {"starts": [3, 4, 4], "unit_count": 12},
        "5 treated units of 40": {"starts": [2, 3, 4, 4, 5]},
        "5 treated units of 40, 1.5 times as noisy": {"starts": [2, 3, 4, 4, 5], "treated_sd": 1.5},
        "2 untreated units of 22": {"starts": staggered, "unit_count": 22},
    }.items():
        yield Scenario(name, process, 1, build_replicate(simulate_few_treated, "", options))
    for count in (20, 2):
        replicate = build_replicate(simulate_cross_sections, "c", {"starts": staggered[:count]})
        yield Scenario(name, f"cross-sections of unequal size; {count} of 40 states treated", 1, replicate)
    options = {"starts": [4], "state_count": 2, "shock_sd": 0}
    replicate = build_replicate(simulate_cross_sections, "c", options, cluster=False)
    yield Scenario(name, "cross-sections of 2 states, independent observations", 1, replicate)
