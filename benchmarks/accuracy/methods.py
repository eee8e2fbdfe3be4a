"""Run Dagwright and its peers on one study."""

import csv
import math
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

import dagwright as dw
from benchmarks.accuracy.studies import Study
from benchmarks.harness import run_rscript

DAGWRIGHT = "Dagwright"
NORMAL_CRITICAL_VALUE = 1.959964


class MethodResult(NamedTuple):
    """An estimate of the ATE with its 95% confidence limits. A refusal has NaN in all but `cpu_seconds`."""

    estimate: float
    se: float
    lower: float
    upper: float
    cpu_seconds: float


def run_dagwright(study: Study, **options: object) -> MethodResult:
    edges = ["z -> y", *(f"{name} -> {child}" for name in study.covariates for child in "zy")]
    diagram = dw.parse_diagram("\n".join(edges))
    table = study.covariates.assign(z=study.exposure, y=study.outcome)
    with threadpool_limits(1):
        start = time.process_time()
        try:
            effect = dw.estimate(diagram, table, "z", "y", **options)
            values = (effect.estimate, effect.se, *effect.interval)
        except dw.DagwrightError as error:
            print(f"{type(error).__name__}: {error}", file=sys.stderr)
            values = (math.nan,) * 4
        return MethodResult(*values, time.process_time() - start)


def run_oracle(study: Study) -> MethodResult:
    """Regress on the true prognostic score alone, which leaves no covariate function to learn."""
    covariates = pd.DataFrame({"score": study.prognostic_score})
    return run_dagwright(replace(study, covariates=covariates), method="regression", flexible=False)


class PeerRunner:
    """Runs dbarts and grf through Rscript, unless `cache_path` has their results.

    The cache is a CSV file with no header: study, method, estimate, standard error, CPU seconds.
    """

    def __init__(self, grf_tree_count: int, cache_path: Path | None) -> None:
        self.grf_tree_count = grf_tree_count
        self.methods = ("dbarts", f"grf-{grf_tree_count}")
        self.cache_path = cache_path
        lines = cache_path.read_text().splitlines() if cache_path and cache_path.exists() else []
        self.cached_values = {(name, method): values for name, method, *values in csv.reader(lines)}

    def get_results(self, study_name: str, study: Study) -> dict[str, MethodResult]:
        """Raises FileNotFoundError if the study is not in the cache and Rscript is not installed."""
        if any((study_name, method) not in self.cached_values for method in self.methods):
            for method, line in zip(self.methods, self._run_script(study).splitlines(), strict=True):
                self.cached_values[study_name, method] = values = line.split()
                if self.cache_path:
                    with self.cache_path.open("a") as file:
                        print(study_name, method, *values, sep=",", file=file)
        results = {}
        for method in self.methods:
            estimate, se, cpu_seconds = map(float, self.cached_values[study_name, method])
            margin = NORMAL_CRITICAL_VALUE * se
            results[method] = MethodResult(estimate, se, estimate - margin, estimate + margin, cpu_seconds)
        return results

    def _run_script(self, study: Study) -> str:
        with tempfile.TemporaryDirectory() as directory:
            table_path = Path(directory, "study.csv")
            build_peer_table(study).to_csv(table_path, index=False)
            script_path = Path(__file__).with_name("peers.R")
            return run_rscript("source(commandArgs(TRUE)[1])", script_path, table_path, self.grf_tree_count)


def build_peer_table(study: Study) -> pd.DataFrame:
    responses = pd.DataFrame({"y": study.outcome, "z": study.exposure})
    return responses.join(pd.get_dummies(study.covariates, dtype=float))
