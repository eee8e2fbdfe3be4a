"""Two-stage least squares beside fixest and pyfixest; matching beside scikit-learn scripts."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
import pyfixest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

import dagwright as dw
from benchmarks.harness import Benchmark, TimedResult, is_close, run_rscript

R_FIXEST = """
suppressMessages(library(fixest)); args <- commandArgs(TRUE); setFixest_nthreads(0)
d <- read.csv(args[1], colClasses = "numeric")
fit_model <- function() {
  fit <- feols(as.formula(args[2]), d, vcov = "hetero")
  c(coef(fit)[["fit_x"]], se(fit)[["fit_x"]], fitstat(fit, "ivwald")[[1]]$stat)
}
result <- fit_model(); repeats <- max(1, 1e5 %/% nrow(d))
cat(system.time(for (i in seq_len(repeats)) fit_model())[["elapsed"]] / repeats, result)
"""


def simulate_covariates(n: int, covariate_count: int) -> tuple[np.random.Generator, pd.DataFrame]:
    rng = np.random.default_rng(n)
    return rng, pd.DataFrame({f"c{k}": rng.normal(size=n) for k in range(covariate_count)})


def build_instrument_benchmark(n: int) -> Benchmark:
    rng, data = simulate_covariates(n, 10)
    names, covariate_sum = list(data), 0.2 * data.sum(axis=1)
    z, confounder, noise, error = rng.normal(size=(4, n))
    x, region = 0.5 * z + covariate_sum + confounder + noise, rng.integers(0, 50, n)
    data = data.assign(z=z + covariate_sum, x=x, y=x + covariate_sum + region / 50 + confounder + error, region=region)
    diagram = dw.parse_diagram(
        f"""dag {{ x [exposure] y [outcome] region [columns="C(region)"]
        {{region {" ".join(names)}}} -> {{z x y}} z -> x -> y x <-> y }}"""
    )
    formula = f"y ~ {' + '.join(names)} | region | x ~ z"

    def run_dagwright():
        effect = dw.estimate(diagram, data, method="iv", flexible=False)
        return effect.estimate, effect.se, effect.details.f

    def run_pyfixest():
        fit = pyfixest.feols(formula, data, vcov="hetero", copy_data=False)
        return fit.coef()["x"], fit.se()["x"], fit._f_stat_1st_stage

    def run_fixest():
        with TemporaryDirectory() as directory:
            pl.from_pandas(data).write_csv(path := Path(directory) / "data.csv", float_precision=7)
            seconds, *result = map(float, run_rscript(R_FIXEST, path, formula).split())
        return TimedResult(result, seconds)

    return Benchmark(
        f"Two-stage least squares, {n:,} rows, 10 covariates, 50 regions",
        run_dagwright,
        {"fixest": run_fixest, "pyfixest": run_pyfixest},
        target_speedup=10,
        results_match=partial(is_close, tolerance=0.01),
    )


def build_matching_benchmark(n: int, covariate_count: int, match_on: str) -> Benchmark:
    """The peer returns only a point estimate. Dagwright adds a standard error, balance and overlap."""
    rng, data = simulate_covariates(n, covariate_count)
    names, covariate_sum = list(data), data.sum(axis=1)
    x = (rng.logistic(size=n) < 0.2 * covariate_sum).astype(int)
    data = data.assign(x=x, y=x + 0.3 * covariate_sum + rng.normal(size=n))
    diagram = dw.parse_diagram(f"dag {{ x [exposure] y [outcome] {{{' '.join(names)}}} -> {{x y}} x -> y }}")

    def run_sklearn():
        points, y, imputed = data[names].to_numpy(), data.y.to_numpy(), np.empty((2, n))
        if match_on == "propensity":
            points = LogisticRegression().fit(points, x).decision_function(points)[:, None]
        for arm, in_arm in enumerate((x == 0, x == 1)):
            tree = NearestNeighbors(n_neighbors=1, algorithm="kd_tree", n_jobs=-1).fit(points[in_arm])
            imputed[arm, in_arm] = y[in_arm]
            imputed[arm, ~in_arm] = y[in_arm][tree.kneighbors(points[~in_arm], return_distance=False)[:, 0]]
        return (imputed[1] - imputed[0]).mean()

    metric = "the propensity score" if match_on == "propensity" else match_on
    options = {"method": "matching", "match_on": match_on, "flexible": False}
    return Benchmark(
        f"Matching on {metric}, {n:,} rows, {covariate_count} covariates",
        lambda: dw.estimate(diagram, data, **options).estimate,
        {"scikit-learn, no standard error": run_sklearn},
        results_match=partial(is_close, tolerance=0.05),
    )


def generate_benchmarks() -> Iterator[Benchmark]:
    yield from map(build_instrument_benchmark, (3_000, 500_000))
    for n in (10_000, 500_000):
        yield build_matching_benchmark(n, 10, "propensity")
        yield build_matching_benchmark(n, 3, "covariates")
