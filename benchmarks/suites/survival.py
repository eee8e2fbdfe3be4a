"""Adjusted risk curves with simultaneous bands, against `ate` in R's riskRegression."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import dagwright as dw
from benchmarks.harness import Benchmark, TimedResult, run_rscript

DIAGRAM = dw.parse_diagram('x [exposure] y [outcome, time="time"] {a b c d e} -> {x y} x -> y')
HORIZON = 2.0
_R_CODE = """
suppressMessages({library(survival); library(riskRegression)})
arguments <- commandArgs(TRUE)
cohort <- transform(read.csv(arguments[1]), x = factor(x))
seconds <- system.time({
  event <- coxph(Surv(time, y) ~ x + a + b + c + d + e, cohort, x = TRUE)
  censoring <- coxph(Surv(time, y == 0) ~ x + a + b + c + d + e, cohort, x = TRUE)
  propensity <- glm(x ~ a + b + c + d + e, binomial, cohort)
  result <- ate(event, treatment = propensity, censor = censoring, data = cohort, estimator = "AIPTW",
                times = as.numeric(arguments[2]) * (1:10) / 10, band = TRUE, verbose = FALSE)
})
cat(tail(result$diffRisk$estimate, 1), tail(result$diffRisk$se, 1), seconds[1] + seconds[2])
"""


def simulate_cohort(row_count):
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(5, row_count))
    score = 0.3 * covariates.sum(axis=0)
    x = 1 * (rng.logistic(size=row_count) < score)
    event_times = rng.exponential(size=row_count) / (0.3 * np.exp(score - 0.5 * x))
    censoring_times = rng.exponential(size=row_count) / (0.15 * np.exp(0.5 * score + 0.6 * x))
    outcome = {"x": x, "time": np.minimum(event_times, censoring_times), "y": 1 * (event_times < censoring_times)}
    return pl.DataFrame(dict(zip("abcde", covariates, strict=True)) | outcome)


def estimate_curves(table):
    effect = dw.estimate(DIAGRAM, table, horizon=HORIZON)
    return effect.estimate, effect.se


def run_risk_regression(table):
    with tempfile.TemporaryDirectory() as directory:
        table.write_csv(path := Path(directory) / "cohort.csv")
        estimate, se, seconds = map(float, run_rscript(_R_CODE, path, HORIZON).split())
    return TimedResult((estimate, se), seconds)


def is_within_noise(actual, expected):
    """The two programs fit different models, so they agree only to a fraction of the standard error."""
    return bool(np.allclose(actual, expected, rtol=0, atol=expected[1] / 2))


def generate_benchmarks():
    """The time and memory of `ate` grow with the square of the row count: it needs 2.5 GB for 2,000 rows."""
    table = simulate_cohort(2_000)
    yield Benchmark(
        "Adjusted risk curves with bands, 2,000 rows",
        partial(estimate_curves, table),
        {"riskRegression": partial(run_risk_regression, table)},
        target_speedup=20,
        results_match=is_within_noise,
    )
    yield Benchmark("Adjusted risk curves with bands, 100,000 rows", partial(estimate_curves, simulate_cohort(100_000)))
