"""`regress` against statsmodels, pyfixest, glum and R's fixest.

Each runner returns the first coefficient and its standard error. Peers get their factors absorbed
or as categories, whichever is faster, and all the cores.
"""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import dagwright as dw
from benchmarks.harness import Benchmark, TimedResult, is_close, run_rscript
from benchmarks.samples import simulate_regression_table

R_FIXEST = """
suppressMessages(library(fixest)); setFixest_nthreads(0); setFixest_notes(FALSE)
a <- commandArgs(TRUE); names <- strsplit(a[2], ",")[[1]]
values <- readBin(a[1], "double", file.size(a[1]) / 8)
data <- setNames(as.data.frame(matrix(values, ncol = length(names))), names)
for (f in grep("^f", names)) data[[f]] <- as.integer(data[[f]])
errors <- if (a[5] == "robust") "hetero" else ~f0
family <- if (a[4] == "poisson") poisson() else if (a[4] != "linear") binomial(a[4])
fit <- function() {
  if (a[4] == "linear") feols(as.formula(a[3]), data, vcov = errors, lean = TRUE)
  else feglm(as.formula(a[3]), data, family, vcov = errors, lean = TRUE)
}
times <- c()
while (length(times) < 2 || sum(times) < 1) {
  start <- Sys.time(); model <- fit(); times <- c(times, as.numeric(Sys.time() - start, "secs"))
}
cat(sprintf("[%.12g, %.12g, %.6g]", coef(model)[1], se(model)[1], min(times)))
"""


def get_column_names(data: pd.DataFrame, prefix: str) -> list[str]:
    return [name for name in data if name.startswith(prefix)]


def build_formula(data: pd.DataFrame) -> str:
    return f"y ~ {' + '.join(get_column_names(data, 'v'))} | {' + '.join(get_column_names(data, 'f'))}"


def run_dagwright(data: pd.DataFrame, family: str, se_type: str):
    cluster = "f0" if se_type == "clustered" else None
    coefficient = dw.regress(data, build_formula(data), family, cluster=cluster).coefficients["v0"]
    return coefficient.estimate, coefficient.se


def run_fixest(data: pd.DataFrame, family: str, se_type: str) -> TimedResult:
    with tempfile.TemporaryDirectory() as directory:
        data.to_numpy(float).T.tofile(path := Path(directory) / "table")
        stdout = run_rscript(R_FIXEST, path, ",".join(data), build_formula(data), family, se_type)
    *result, seconds = json.loads(stdout)
    return TimedResult(result, seconds)


def run_pyfixest(data: pd.DataFrame, family: str, se_type: str):
    import pyfixest as pf

    fit = {"linear": pf.feols, "poisson": pf.fepois}.get(family, partial(pf.feglm, family=family))
    vcov = "hetero" if se_type == "robust" else {"CRV1": "f0"}
    model = fit(build_formula(data), data, vcov=vcov, lean=True, copy_data=False, store_data=False)
    return model.coef()["v0"], model.se()["v0"]


def run_statsmodels(data: pd.DataFrame, family: str, se_type: str):
    import statsmodels.api as sm

    dummies = [pd.get_dummies(data[f], drop_first=True, dtype=float) for f in get_column_names(data, "f")]
    matrix = pd.concat([data[get_column_names(data, "v")], *dummies], axis=1).assign(one=1.0).to_numpy(float)
    model = {"probit": sm.Probit, "logit": sm.Logit}[family]
    fit = model(data.y.to_numpy(), matrix, check_rank=False).fit(cov_type="HC0", disp=0)
    return fit.params[0], fit.bse[0]


def run_glum(data: pd.DataFrame, family: str, se_type: str):
    from glum import GeneralizedLinearRegressor

    features = data.drop(columns="y").astype(dict.fromkeys(get_column_names(data, "f"), "category"))
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, robust=True)
    model.fit(features, data.y, store_covariance_matrix=True)
    return model.coef_[0], model.covariance_matrix_[1, 1] ** 0.5


def results_match(actual, expected) -> bool:
    """Programs differ in their small-sample factor, and in observed or expected information."""
    return is_close(actual[0], expected[0], 1e-3) and is_close(actual[1], expected[1], 0.03)


def build_benchmark(family, row_count, column_count, level_counts, se_type, peers, target_speedup=None) -> Benchmark:
    arguments = simulate_regression_table(row_count, column_count, level_counts, family), family, se_type
    level_label = " and ".join(f"{count:,}" for count in level_counts)
    return Benchmark(
        f"{family.capitalize()}, {se_type} standard errors, {row_count:,} rows, {column_count} columns, "
        f"{level_label} fixed-effect levels" + (", against glum" if peers == [run_glum] else ""),
        partial(run_dagwright, *arguments),
        {peer.__name__.removeprefix("run_"): partial(peer, *arguments) for peer in peers},
        target_speedup,
        results_match,
    )


def generate_benchmarks() -> Iterator[Benchmark]:
    all_peers, absorbing_peers = [run_fixest, run_pyfixest, run_statsmodels], [run_fixest, run_pyfixest]
    yield build_benchmark("probit", 1_000_000, 16, (12, 24), "robust", all_peers, 20)
    yield build_benchmark("logit", 1_000_000, 16, (12, 24), "robust", [run_glum], 5)
    yield build_benchmark("linear", 1_000_000, 16, (2_000, 40), "clustered", absorbing_peers, 2)
    yield build_benchmark("logit", 1_000_000, 16, (2_000, 40), "clustered", absorbing_peers, 2)
    yield build_benchmark("poisson", 1_000_000, 3, (500,), "clustered", absorbing_peers)
    yield build_benchmark("logit", 100_000, 200, (12,), "robust", all_peers)
    yield build_benchmark("probit", 500, 16, (6, 8), "robust", all_peers)
    yield build_benchmark("probit", 100_000, 16, (12, 24), "robust", all_peers)
    yield build_benchmark("probit", 10_000_000, 16, (12, 24), "robust", [])
