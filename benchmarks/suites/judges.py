"""UJIVE beside pyfixest's two-stage least squares, which is another estimator and adds no check."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyfixest

import dagwright as dw
from benchmarks.coverage.judges import DIAGRAM
from benchmarks.harness import Benchmark


def build_benchmark(n: int, judge_count: int, court_count: int, cluster: str, peer_instrument: str) -> Benchmark:
    """The peer's instrument is "indicators", one for each judge, or a leave-out mean "score" that pandas computes."""
    rng = np.random.default_rng(n)
    judge, period, confounder = rng.integers(judge_count, size=n), rng.integers(60, size=n), rng.normal(size=n)
    x = 1 * (0.35 * rng.normal(size=judge_count)[judge] + confounder > 0)
    data = pd.DataFrame({"judge": judge, "court": judge % court_count, "period": period, "x": x})
    data = data.assign(y=x + confounder + rng.normal(size=n), defendant=rng.integers(n // 2, size=n))

    def run_pyfixest():
        table = data.assign(cell=data.court * 60 + data.period)
        if peer_instrument == "score":
            groups = (residuals := table.x - table.groupby("cell").x.transform("mean")).groupby(table.judge)
            columns = {"z": (groups.transform("sum") - residuals) / (groups.transform("size") - 1)}
        else:
            columns = {f"z{k}": 1.0 * (judge == k) for k in range(court_count, judge_count)}
        formula = f"y ~ 1 + [x ~ {' + '.join(columns)}] | cell"
        return pyfixest.feols(formula, table.assign(**columns), vcov={"CRV1": cluster}, copy_data=False).coef()["x"]

    return Benchmark(
        f"UJIVE, {n:,} rows, {judge_count:,} judges, {60 * court_count:,} court-periods, clustered by {cluster}",
        lambda: dw.estimate(DIAGRAM, data, method="iv", cluster=cluster).estimate,
        {f"pyfixest, 2SLS on {'a leniency score' if peer_instrument == 'score' else 'indicators'}": run_pyfixest},
        results_match=lambda actual, expected: abs(actual - expected) < 0.05,
    )


def generate_benchmarks() -> Iterator[Benchmark]:
    yield build_benchmark(1_000_000, 40, 4, "judge", "indicators")
    yield build_benchmark(1_000_000, 3_000, 100, "judge", "score")
    yield build_benchmark(1_000_000, 3_000, 100, "defendant", "score")
