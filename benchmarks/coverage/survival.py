"""Time-to-event outcomes. In every process, a confounder and the exposure both drive censoring."""

from dataclasses import dataclass
from functools import partial

import numpy as np

import dagwright as dw
from benchmarks.coverage import Scenario, expit

HORIZON = 2.0


@dataclass(frozen=True)
class Cohort:
    """Weibull event times. `shapes` holds the shape without the exposure, and with it."""

    shapes: tuple[float, float] = (1.0, 1.0)
    competing_rate: float = 0.0
    has_delayed_entry: bool = False

    def draw_outcomes(self, rng, x, c):
        """Return the time of the first event, and its cause."""
        shapes = np.where(x, self.shapes[1], self.shapes[0])
        event_times = (rng.exponential(size=len(c)) / (0.3 * np.exp(0.7 * c - 0.5 * x))) ** (1 / shapes)
        competing_times = rng.exponential(size=len(c)) / (self.competing_rate * np.exp(0.4 * x - 0.5 * c) + 1e-12)
        return np.minimum(event_times, competing_times), np.where(event_times < competing_times, 1, 2)

    def compute_true_effects(self):
        """Return the effects on the risk and on the restricted mean."""
        c = np.random.default_rng(0).normal(size=2_000_000)
        outcomes = (self.draw_outcomes(np.random.default_rng(1), np.full(len(c), x), c) for x in (0, 1))
        event_times = [np.where(causes == 1, times, np.inf) for times, causes in outcomes]
        return np.diff([[np.mean(t <= HORIZON), np.minimum(t, HORIZON).mean()] for t in event_times], axis=0)[0]

    def estimate_effect(self, rng, row_count=800):
        c = rng.normal(size=row_count)
        x = 1 * (rng.random(row_count) < expit(0.8 * c))
        times, causes = self.draw_outcomes(rng, x, c)
        is_delayed = self.has_delayed_entry & (rng.random(row_count) < expit(0.5 + 0.5 * c))
        entries = is_delayed * rng.uniform(0, 1.5, row_count)
        censoring_times = entries + rng.exponential(size=row_count) / (0.15 * np.exp(0.5 * c + 0.6 * x))
        table = {"c": c, "x": x, "entry": entries, "t": np.minimum(times, censoring_times)}
        table["y"] = causes * (times < censoring_times)
        attributes = 'time="t", entry="entry"' if self.has_delayed_entry else 'time="t"'
        diagram = dw.parse_diagram(f'y [{attributes}] C [observes="y"] c -> {{x y C}} x -> {{y C}}')
        table = {name: column[times > entries] for name, column in table.items()}
        return dw.estimate(diagram, table, "x", "y", horizon=HORIZON, event=1)


def estimate_restricted_mean(cohort, rng):
    return cohort.estimate_effect(rng).restricted_mean


def generate_scenarios():
    crossing = Cohort(shapes=(0.7, 2.0))
    cohorts = {
        "informative censoring": Cohort(),
        "informative censoring, crossing hazards": crossing,
        "informative censoring, a competing event": Cohort(competing_rate=0.2),
        "informative censoring, delayed entry that the confounder drives": Cohort(has_delayed_entry=True),
    }
    for process, cohort in cohorts.items():
        true_effect = cohort.compute_true_effects()[0]
        yield Scenario("Risk by a horizon", f"{process}, n = 800", true_effect, cohort.estimate_effect)
    process, true_effect = "informative censoring, crossing hazards, n = 800", crossing.compute_true_effects()[1]
    yield Scenario("Restricted mean", process, true_effect, partial(estimate_restricted_mean, crossing))
