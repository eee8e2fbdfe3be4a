"""Testing a diagram against data, beside R's dagitty doing the same tests."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import dagwright as dw
from benchmarks.diagrams import build_diagram
from benchmarks.harness import Benchmark, TimedResult, is_close, run_dagwright_command, run_rscript
from dagwright.examples import EXAMPLES_DIRECTORY

# dagitty receives Dagwright's list of tests, so that enumerating them is not timed.
R_TESTS = """
suppressMessages(library(dagitty)); args <- commandArgs(TRUE)
d <- read.csv(args[1]); implied <- jsonlite::fromJSON(args[2], simplifyDataFrame = FALSE)
tests <- lapply(implied, function(t) structure(
  list(X = t$x, Y = t$y, Z = as.character(unlist(t$given))), class = "dagitty.ci"))
run_tests <- function() localTests(data = d, tests = tests, type = args[3], abbreviate.names = FALSE)
seconds <- Inf
for (i in 1:4) {
  seconds <- min(seconds, system.time(r <- run_tests())[["elapsed"]])
  if (seconds > 1.5) break
}
cat(seconds, r[[args[4]]])
"""
R_NAMES = {"partial-correlation": ("cis", "estimate"), "chi-square": ("cis.chisq", "x2")}


def simulate_data(diagram: dw.Diagram, n: int, binary: bool = False) -> pl.DataFrame:
    equation = dw.Logistic if binary else dw.Linear
    equations = {node: equation(dict.fromkeys(diagram.parents(node), 0.3)) for node in diagram.nodes}
    return dw.StructuralModel(diagram, equations).sample(n).rechunk()


def build_dagitty_benchmark(shape: str, n: int, test: str, directory: Path) -> Benchmark:
    diagram = build_diagram(shape, 20)
    data = simulate_data(diagram, n, binary=test == "chi-square")

    def run_dagwright() -> list[float]:
        tests = dw.falsify(diagram, data, test).tests
        return [t.statistic if test == "chi-square" else t.effect for t in tests]

    def run_dagitty() -> TimedResult:
        data.write_csv(directory / "data.csv")
        independencies = [independency.to_dict() for independency in dw.independencies(diagram)]
        (directory / "tests.json").write_text(json.dumps(independencies))
        stdout = run_rscript(R_TESTS, directory / "data.csv", directory / "tests.json", *R_NAMES[test])
        seconds, *statistics = map(float, stdout.split())
        return TimedResult(statistics, seconds)

    label = f"falsify, {test}, 20 nodes ({shape}), {n:,} rows"
    return Benchmark(label, run_dagwright, {"dagitty": run_dagitty}, 5 if n == 100_000 else None, is_close)


def build_default_test_benchmark(shape: str, n: int) -> Benchmark:
    diagram = build_diagram(shape, 20)
    data = simulate_data(diagram, n)
    return Benchmark(
        f"falsify, default test, 20 nodes ({shape}), {n:,} rows",
        lambda: np.mean([test.p for test in dw.falsify(diagram, data).tests]),
    )


def generate_benchmarks() -> Iterator[Benchmark]:
    with TemporaryDirectory() as directory:
        for shape, n in (("sparse", 100_000), ("deep", 100_000), ("sparse", 1_000)):
            yield build_dagitty_benchmark(shape, n, "partial-correlation", Path(directory))
        yield build_dagitty_benchmark("chain", 100_000, "chi-square", Path(directory))
    yield build_default_test_benchmark("sparse", 700)
    yield build_default_test_benchmark("sparse", 100_000)
    example_stem = EXAMPLES_DIRECTORY / "voting-rights" / "voting-rights"
    yield Benchmark(
        "The whole falsify command, voting rights, 680 rows",
        lambda: run_dagwright_command("falsify", example_stem.with_suffix(".dag"), example_stem.with_suffix(".csv")),
    )
