"""Regression discontinuity beside rdrobust. The checks are the density test, the bins and four more bandwidths."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from rdrobust import rdrobust

import dagwright as dw
from benchmarks.coverage.discontinuity import DIAGRAM, simulate_fuzzy, simulate_sharp
from benchmarks.harness import Benchmark, is_close


def build_benchmark(
    n: int, kind: str, bandwidth: float | None = None, cluster: str | None = None, with_checks: bool = False
) -> Benchmark:
    rng = np.random.default_rng(n)
    data = pd.DataFrame((simulate_fuzzy if kind == "fuzzy" else simulate_sharp)(rng, n))
    data = data.assign(group=rng.integers(2_000, size=n)) if cluster else data

    def run_dagwright():
        result = dw.regression_discontinuity(DIAGRAM, data, running="r", cutoff=0, bandwidth=bandwidth, cluster=cluster)
        if with_checks:
            result.to_dict()
        return result.estimate, result.se

    def run_rdrobust():
        fuzzy, clusters = data.x if kind == "fuzzy" else None, data[cluster] if cluster else None
        result = rdrobust(data.y, data.r, fuzzy=fuzzy, h=bandwidth, cluster=clusters)
        return result.coef.iloc[0, 0], result.se.iloc[0, 0]

    details = (
        ", given bandwidth" * bool(bandwidth) + ", 2,000 clusters" * bool(cluster) + ", with our checks" * with_checks
    )
    return Benchmark(
        f"Regression discontinuity, {kind}, {n:,} rows{details}",
        run_dagwright,
        {"rdrobust": run_rdrobust},
        target_speedup=None if with_checks else 2,
        results_match=partial(is_close, tolerance=0.02),
    )


def generate_benchmarks() -> Iterator[Benchmark]:
    yield build_benchmark(1_000_000, "sharp")
    yield build_benchmark(1_000_000, "sharp", cluster="group")
    yield build_benchmark(1_000_000, "fuzzy", bandwidth=0.2)
    yield build_benchmark(1_000_000, "sharp", with_checks=True)
