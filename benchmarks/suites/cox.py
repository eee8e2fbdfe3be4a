"""Cox models against R's survival and lifelines, in CPU seconds.

Each runner returns the first coefficient and its standard error. Dagwright's time includes its test of proportional
hazards, and the peers' does not.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dagwright as dw
from benchmarks.harness import Benchmark, TimedResult, is_close, run_rscript

COVARIATES = [f"x{index}" for index in range(10)]
FORMULA = f"Surv(time, status) ~ {' + '.join(COVARIATES)}"
R_COXPH = """
suppressMessages(library(survival))
a <- commandArgs(TRUE); names <- strsplit(a[2], ",")[[1]]
values <- readBin(a[1], "double", file.size(a[1]) / 8)
data <- setNames(as.data.frame(matrix(values, ncol = length(names))), names)
timing <- system.time(model <- coxph(as.formula(a[3]), data))
cat(sprintf("[%.12g, %.12g, %.6g]", coef(model)[1], sqrt(vcov(model)[1, 1]), timing[[1]] + timing[[2]]))
"""


def simulate_cohort(row_count: int, is_rounded: bool) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(row_count, len(COVARIATES)))
    event_times = rng.exponential(1_000, row_count) / np.exp(0.2 * covariates.sum(axis=1))
    times = np.minimum(event_times, rng.uniform(0, 3_000, row_count))
    table = pd.DataFrame(covariates, columns=COVARIATES)
    return table.assign(time=np.ceil(times) if is_rounded else times, status=1 * (times == event_times))


def run_dagwright(data: pd.DataFrame) -> TimedResult:
    durations = []
    for _ in range(2):
        start = time.process_time()
        coefficient = dw.regress(data, FORMULA, errors="model").coefficients["x0"]
        durations.append(time.process_time() - start)
    return TimedResult((coefficient.estimate, coefficient.se), min(durations))


def run_survival(data: pd.DataFrame) -> TimedResult:
    with tempfile.TemporaryDirectory() as directory:
        data.to_numpy(float).T.tofile(path := Path(directory) / "table")
        *result, seconds = json.loads(run_rscript(R_COXPH, path, ",".join(data), FORMULA))
    return TimedResult(result, seconds)


def run_lifelines(data: pd.DataFrame) -> TimedResult:
    from lifelines import CoxPHFitter

    start = time.process_time()
    model = CoxPHFitter().fit(data, "time", "status")
    return TimedResult((model.params_["x0"], model.standard_errors_["x0"]), time.process_time() - start)


def generate_benchmarks() -> Iterator[Benchmark]:
    for label, is_rounded in (("times in whole days", True), ("continuous times", False)):
        data = simulate_cohort(1_000_000, is_rounded)
        # lifelines loops in Python over the distinct times, and is far slower than survival if they are continuous.
        peers = [run_survival, run_lifelines] if is_rounded else [run_survival]
        yield Benchmark(
            f"Cox model, 1,000,000 rows, 10 covariates, {label}",
            partial(run_dagwright, data),
            {peer.__name__.removeprefix("run_"): partial(peer, data) for peer in peers},
            2,
            partial(is_close, tolerance=1e-3),
        )
