"""Sampling and querying structural models, beside R's dagitty and a plain NumPy script."""

import runpy
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import dagwright as dw
from benchmarks.harness import Benchmark, TimedResult, run_dagwright_command, run_rscript
from dagwright.examples import EXAMPLES_DIRECTORY

R_SIMULATE = """
suppressMessages(library(dagitty)); args <- commandArgs(TRUE); g <- dagitty(args[1])
draw <- function() simulateSEM(g, N = as.integer(args[2]), standardized = FALSE)
invisible(simulateSEM(g, N = 10, standardized = FALSE))
seconds <- system.time(d <- draw())[["elapsed"]]
cat(seconds, mean(sapply(d, sd)))
"""
R_COVARIANCE = """
suppressMessages(library(dagitty)); g <- dagitty(commandArgs(TRUE)[1])
seconds <- system.time(m <- impliedCovarianceMatrix(g, standardized = FALSE))[["elapsed"]]
cat(seconds, sum(m))
"""

EdgeList = list[tuple[int, int]]


def draw_edges(node_count: int, max_lag: int) -> EdgeList:
    rng = np.random.default_rng(node_count)
    pairs = ((int(rng.integers(max(0, i - max_lag), i)), i) for i in range(1, node_count) for _ in "ab")
    return list(dict.fromkeys(pairs))


def format_edges(edges: EdgeList, extra: str = "") -> str:
    return "dag { " + " ".join(f"v{a} -> v{b} [beta=0.4]" for a, b in edges) + extra + " }"


def run_timed_r(code: str, *arguments: object) -> TimedResult:
    seconds, result = map(float, run_rscript(code, *arguments).split())
    return TimedResult(result, seconds)


def build_sampling_benchmark(node_count: int, n: int) -> Benchmark:
    edges = draw_edges(node_count, node_count)
    diagram = dw.parse_diagram(format_edges(edges))

    def run_numpy() -> float:
        values = np.random.default_rng(0).standard_normal((node_count, n))
        for parent, child in edges:
            values[child] += 0.4 * values[parent]
        return float(values[:, :20_000].std(axis=1).mean())

    return Benchmark(
        f"Sample a linear model, {node_count} nodes, {n:,} rows",
        lambda: dw.StructuralModel(diagram).sample(n).head(20_000).std().to_numpy().mean(),
        {"dagitty": lambda: run_timed_r(R_SIMULATE, format_edges(edges), n), "NumPy script": run_numpy},
        results_match=lambda actual, expected: abs(actual / expected - 1) < 0.02,
    )


def generate_benchmarks() -> Iterator[Benchmark]:
    yield build_sampling_benchmark(20, 1_000_000)
    yield build_sampling_benchmark(200, 20_000)

    diagram_text = format_edges(draw_edges(200, 200))
    yield Benchmark(
        "Implied covariance, 200 nodes",
        lambda: np.sum(dw.StructuralModel(dw.parse_diagram(diagram_text)).covariance().matrix),
        {"dagitty": lambda: run_timed_r(R_COVARIANCE, diagram_text)},
    )

    binary_nodes = "".join(f" v{node} [family=logit]" for node in range(500))
    deep_model = dw.StructuralModel(dw.parse_diagram(format_edges(draw_edges(500, 8), binary_nodes)))
    yield Benchmark(
        "Exact conditional probability, 500 binary nodes", lambda: deep_model.probability({"v0": 1}, {"v499": 1})
    )

    voting_model = runpy.run_path(str(EXAMPLES_DIRECTORY / "voting-rights/voting-rights-simulation.py"))["model"]
    yield Benchmark("Sample the voting-rights model, 1M rows", lambda: voting_model.sample(1_000_000).height)
    yield Benchmark("True effect in the voting-rights model", lambda: voting_model.effect().value)

    study = dw.parse_diagram("x [family=logit] x <- c -> y <- x [beta=0.5] p -> y [beta=1]")
    yield Benchmark(
        "Plan a study: 3 adjustment sets, 100 samples of 500",
        lambda: dw.plan_study(study, "x", "y", n=500, repetitions=100).results[0].bias,
    )

    with TemporaryDirectory() as directory:
        path = Path(directory, "model.dag")
        path.write_text(format_edges(draw_edges(20, 20)))
        for n, name in ((1_000, "small.csv"), (1_000_000, "large.parquet")):
            yield Benchmark(
                f"The whole simulate command, 20 nodes, {n:,} rows to {Path(name).suffix[1:]}",
                lambda n=n, name=name: run_dagwright_command("simulate", path, "-n", n, "-o", Path(directory, name)),
            )
