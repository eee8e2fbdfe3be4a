"""Pictures and reports. The peers draw another layout, so only the count of nodes must agree."""

import runpy
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pygraphviz

import dagwright as dw
from benchmarks.harness import Benchmark, TimedResult, run_dagwright_command, run_rscript

R_DRAW = """
suppressMessages(library(dagitty)); g <- dagitty(commandArgs(TRUE)[1])
draw <- function() { pdf(NULL); plot(graphLayout(g)); dev.off() }
invisible(draw())
cat(system.time(draw())[["elapsed"]], length(names(g)))
"""


def generate_benchmarks() -> Iterator[Benchmark]:
    with TemporaryDirectory() as name:
        directory = Path(name)
        for example in ("nhefs", "voting-rights"):
            dw.copy_example(example, directory)
        voting_diagram = dw.read_diagram(directory / "voting-rights.dag")
        yield _build_drawing_benchmark(voting_diagram)
        yield _build_drawing_benchmark(_build_random_diagram(40, 70))
        yield _build_drawing_benchmark(_build_random_diagram(200, 350))
        yield Benchmark(
            "The whole draw command, 8 nodes to PNG",
            lambda: run_dagwright_command("draw", directory / "voting-rights.dag", "-o", directory / "a.png"),
        )
        input_paths = directory / "nhefs.dag", directory / "nhefs.csv"
        for suffix in ("html", "docx"):
            yield Benchmark(
                f"The whole report command, NHEFS to {suffix}",
                lambda output_path=directory / f"a.{suffix}": run_dagwright_command(
                    "report", *input_paths, "-o", output_path
                ),
            )
        model = runpy.run_path(str(directory / "voting-rights-simulation.py"))["model"]
        data = model.sample(5_000)
        yield Benchmark(
            "Report on voting-rights, 5,000 rows, to HTML", lambda: dw.report(voting_diagram, data).files("a.html")
        )


def _build_random_diagram(node_count: int, edge_count: int) -> dw.Diagram:
    pairs = [(a, b) for a in range(node_count) for b in range(a + 1, min(a + 13, node_count))]
    edges = np.random.default_rng(7).choice(pairs, edge_count, replace=False)
    statements = [*(f"v{n}" for n in range(node_count)), *(f"v{a} -> v{b}" for a, b in edges)]
    return dw.parse_diagram("\n".join(statements))


def _build_drawing_benchmark(diagram: dw.Diagram) -> Benchmark:
    statements = "; ".join([*diagram.nodes, *(f"{tail} -> {head}" for tail, head in diagram.edges)])

    def run_dagwright() -> int:
        picture = dw.draw(diagram)
        picture.svg()
        return len(picture.layout.boxes)

    def run_graphviz() -> int:
        graph = pygraphviz.AGraph(string=f"digraph {{ rankdir=LR; {statements} }}")
        return int(graph.draw(format="svg", prog="dot").count(b'class="node"'))

    def run_dagitty() -> TimedResult:
        seconds, node_count = run_rscript(R_DRAW, f"dag {{ {statements} }}").split()
        return TimedResult(int(node_count), float(seconds))

    label = f"Lay out and draw {len(diagram.nodes)} nodes and {len(diagram.edges)} edges"
    return Benchmark(label, run_dagwright, {"Graphviz": run_graphviz, "dagitty": run_dagitty})
