"""Group-time effects beside R's did, diff-diff and pyfixest. Each returns the overall effect and its standard error."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import diff_diff
import numpy as np
import pandas as pd
import polars as pl
import pyfixest

import dagwright as dw
from benchmarks.harness import Benchmark, TimedResult, is_close, run_rscript

R_DID = """
suppressMessages(library(did)); args <- commandArgs(TRUE); d <- read.csv(args[1], colClasses = "numeric")
seconds <- system.time({
  fit <- att_gt("y", "period", "unit", "start", xformla = as.formula(args[2]), data = d, control_group = args[3],
                base_period = "universal", bstrap = FALSE, cband = FALSE)
  overall <- aggte(fit, "simple"); dynamic <- aggte(fit, "dynamic")
})[["elapsed"]]
cat(seconds, overall$overall.att, overall$overall.se)
"""


def simulate_panel(unit_count: int, period_count: int = 10) -> pd.DataFrame:
    rng = np.random.default_rng(unit_count)
    a, b, level = rng.normal(size=(3, unit_count))
    start = np.where(rng.logistic(size=unit_count) < 0.5 * (a + level), rng.integers(4, 9, unit_count), 0)
    unit, period = np.divmod(np.arange(unit_count * period_count), period_count)
    data = pd.DataFrame({"unit": unit + 1, "period": period + 1, "start": start[unit], "a": a[unit], "b": b[unit]})
    x = ((data.start > 0) & (data.period >= data.start)) * 1
    y = x * (1 + data.period - data.start) + level[unit] + 0.1 * (data.a + data.b) * period + rng.normal(size=len(x))
    return data.assign(x=x, y=y)


def build_peers(data: pd.DataFrame, covariates: list[str], comparison: str) -> dict:
    def run_r():
        with TemporaryDirectory() as directory:
            pl.from_pandas(data).write_csv(path := Path(directory) / "data.csv", float_precision=7)
            formula = f"~{'+'.join(covariates) or 1}"
            seconds, *result = map(float, run_rscript(R_DID, path, formula, comparison.replace("-", "")).split())
        return TimedResult(result, seconds)

    def run_diff_diff():
        model = diff_diff.CallawaySantAnna(comparison.replace("-", "_"), base_period="universal")
        with warnings.catch_warnings(action="ignore"):
            fit = model.fit(data, "y", "unit", "period", "start", covariates or None, aggregate="event_study")
        return fit.overall_att, fit.overall_se

    def run_pyfixest():
        """The saturated event study has the group-time effects of never-treated comparisons with no covariates."""
        with warnings.catch_warnings(action="ignore"):
            fit = pyfixest.event_study(data, "y", "unit", "period", "start", estimator="saturated")
        return (fit.aggregate().loc[0:, "Estimate"].iloc[0],)

    return {"did": run_r, "diff-diff": run_diff_diff, "pyfixest": run_pyfixest}


def generate_benchmarks() -> Iterator[Benchmark]:
    data = simulate_panel(100_000)
    for covariates, comparison in (([], "never-treated"), (["a", "b"], "not-yet-treated")):
        causes = " ".join(["u", "period", *covariates])
        diagram = dw.parse_diagram(
            f'x [exposure] y [outcome] u [latent, constant_within="unit"] {{{causes}}} -> {{x y}} x -> y'
        )

        def run_dagwright(diagram=diagram, comparison=comparison):
            result = dw.difference_in_differences(diagram, data, unit="unit", period="period", comparison=comparison)
            return result.estimate, result.se, result.event_study[0].estimate

        def match_results(ours, peer):
            """pyfixest gives no overall effect, so its effect at adoption is compared."""
            return is_close(ours[:2] if len(peer) == 2 else ours[2:], peer, 1e-3)

        peers = build_peers(data, covariates, comparison)
        label = f"Difference-in-differences, 1M rows, 5 cohorts, {len(covariates)} covariates, {comparison}"
        yield Benchmark(f"{label}; R", run_dagwright, {"did": peers.pop("did")}, 20, match_results)
        if covariates:
            del peers["pyfixest"]
        yield Benchmark(f"{label}; Python", run_dagwright, peers, 2, match_results)
