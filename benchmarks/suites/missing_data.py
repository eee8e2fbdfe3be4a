"""From incomplete data to a pooled estimate over 20 imputations, beside R's mice with its defaults and `lm`."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dagwright as dw
from benchmarks.harness import Benchmark, TimedResult, run_rscript

MICE_CODE = """
suppressMessages(library(mice))
data <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE, na.strings = "")
seconds <- system.time({
  imputed <- mice(data, m = 20, printFlag = FALSE, seed = 1)
  pooled <- summary(pool(lapply(1:20, function(k) lm(y ~ ., complete(imputed, k)))))
})[["user.self"]]
cat(pooled[pooled$term == "x", "estimate"], pooled[pooled$term == "x", "std.error"], seconds)
"""


def simulate_data(n: int, incomplete_names: str) -> pd.DataFrame:
    """Ten covariates: seven numbers, two binary ones and one with five levels. Each gap depends on the outcome."""
    rng = np.random.default_rng(n)
    values = rng.normal(size=(10, n)) + 0.5 * rng.normal(size=n)
    levels = np.digitize(values[9], [-1, -0.3, 0.3, 1])
    risk = 0.2 * values[:7].sum(axis=0) + 0.4 * (values[7:9] > 0).sum(axis=0) + 0.2 * levels - 0.8
    x = (rng.logistic(size=n) < 0.5 * risk).astype(int)
    y = x + risk + rng.normal(size=n)
    data = pd.DataFrame({f"c{k}": values[k] for k in range(7)} | {"x": x, "y": y})
    data["b1"], data["b2"] = np.where(values[7:9] > 0, "yes", "no")
    data["g"] = np.array(list("abcde"))[levels]
    return data.assign(**{k: data[k].mask(rng.logistic(size=n) < 0.3 * y - 2) for k in incomplete_names.split()})


def run_dagwright(data: pd.DataFrame, **options):
    covariates = " ".join(data.columns.drop(["x", "y"]))
    effect = dw.estimate(dw.parse_diagram(f"{{{covariates}}} -> {{x y}} x -> y"), data, "x", "y", **options)
    assert effect.missing_data.imputations == 20
    return effect.estimate, effect.se


def run_mice(data: pd.DataFrame) -> TimedResult:
    with tempfile.TemporaryDirectory() as directory:
        data.to_csv(path := Path(directory) / "data.csv", index=False)
        *result, seconds = map(float, run_rscript(MICE_CODE, path).split())
    return TimedResult(result, seconds)


def generate_benchmarks() -> Iterator[Benchmark]:
    for n, names in ((2_000, "c0"), (2_000, "c0 c1 b1 g"), (20_000, "c0 c1 b1 g")):
        data = simulate_data(n, names)
        yield Benchmark(
            f"20 imputations, {n:,} rows, {len(names.split())} of 10 covariates incomplete",
            partial(run_dagwright, data),
            {"mice": partial(run_mice, data)},
            target_speedup=10,
            results_match=lambda actual, expected: abs(actual[0] - expected[0]) < expected[1],
        )
