"""The `identify` command, instruments, and every query that is not a listing."""

import json
import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dagwright as dw
from benchmarks.diagrams import build_diagram
from benchmarks.harness import Benchmark, TimedResult, run_dagwright_command, run_rscript
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram

R_COMMAND = """
suppressMessages(library(dagitty))
g <- dagitty(paste(readLines(commandArgs(TRUE)[1]), collapse = "\\n"))
cat(unlist(adjustmentSets(g, max.results = 1)), sep = "\\n")
"""
R_INSTRUMENTS = """
suppressMessages(library(dagitty))
g <- dagitty(paste(readLines(commandArgs(TRUE)[1]), collapse = "\\n"))
times <- c()
while (sum(times) < 0.5) times <- c(times, system.time(result <- instrumentalVariables(g), FALSE)[3])
cat(mean(times), vapply(result, function(iv) iv$I, ""), sep = "\\n")
"""


def build_query_diagram(shape: str, node_count: int, bidirected_count: int = 0) -> Diagram:
    """Mark a middle node's effect on its last descendant, and add `bidirected_count` random `<->` edges."""
    diagram, rng = build_diagram(shape, node_count), random.Random(2)
    middle = diagram.nodes[node_count // 3 : 2 * node_count // 3]
    x = max(middle, key=lambda n: min(len(diagram.ancestors(n)), len(diagram.descendants(n))))
    y = diagram.descendants(x)[-1]
    pairs = [rng.sample(diagram.nodes, 2) for _ in range(bidirected_count)]
    attributes = {**diagram.attributes, x: {"exposure": "1"}, y: {"outcome": "1"}}
    return Diagram(attributes, {**diagram.links, **{Edge(a, "<->", b): {} for a, b in pairs}})


def add_confounding(diagram: Diagram, other_node: str | None = None) -> Diagram:
    bidirected_edge = Edge(diagram.exposures[0], "<->", other_node or diagram.outcomes[0])
    return Diagram(diagram.attributes, {**diagram.links, bidirected_edge: {}})


def write_dagitty_file(diagram: Diagram, directory: str) -> Path:
    path = Path(directory, "study.dag")
    path.write_text(dw.format_diagram(diagram, "dagitty"), encoding="utf-8")
    return path


def build_command_benchmark(title: str, diagram: Diagram, directory: str) -> Benchmark:
    path = write_dagitty_file(diagram, directory)

    def are_both_valid(actual: str, expected: str) -> bool:
        sets = json.loads(actual)["controls"], expected.split()
        return all(dw.check_controls(diagram, controls=controls) for controls in sets)

    return Benchmark(
        f"The whole identify command, {title}",
        partial(run_dagwright_command, "identify", path, "--json"),
        {"Rscript with dagitty": partial(run_rscript, R_COMMAND, path)},
        2,
        are_both_valid,
    )


def build_instrument_benchmark(shape: str, node_count: int, directory: str) -> Benchmark:
    diagram = add_confounding(build_query_diagram(shape, node_count))
    path = write_dagitty_file(diagram, directory)

    def run_dagitty() -> TimedResult:
        seconds, *nodes = run_rscript(R_INSTRUMENTS, path).split()
        return TimedResult(nodes, float(seconds))

    # dagitty also returns descendants of the exposure, which unmeasured confounding makes invalid.
    invalid = set(diagram.descendants(diagram.exposures))
    return Benchmark(
        f"Instruments, {shape}, {node_count:,} nodes",
        lambda: {instrument.node for instrument in dw.instruments(diagram)},
        {"dagitty": run_dagitty},
        10,
        lambda actual, expected: actual == set(expected) - invalid,
    )


def build_queries(dag: Diagram, admg: Diagram) -> dict[str, Callable[[], object]]:
    (x,), (y,) = dag.exposures, dag.outcomes
    mediator = next(node for node in dag.children(x) if node in dag.ancestors(y))
    return {
        "identify by adjustment": partial(dw.identify, dag),
        "identify by the front door": partial(dw.identify, add_confounding(dag)),
        "identify, holding a mediator": partial(dw.identify, dag, holding=dag.parents(y)[-1]),
        "identify, with unmeasured confounders": partial(dw.identify, admg),
        "identify, given a mediator": partial(dw.identify, admg, given=mediator),
        "identify, not identified": partial(dw.identify, add_confounding(admg, mediator)),
        "check_controls, with a repair": partial(dw.check_controls, dag, controls=mediator),
        **{
            f"the {kind} set": partial(dw.adjustment_sets, dag, kind=kind)
            for kind in ("optimal", "smallest", "cheapest")
        },
        "roles": partial(dw.roles, admg),
        "check_mediation": partial(dw.check_mediation, dag, mediator=mediator),
        "check_rule": partial(dw.check_rule, admg, 3, y, x, given=mediator),
        "factorize": partial(dw.factorize, admg, x),
        "intervene": partial(dw.intervene, admg, x),
        "equivalence_class": partial(dw.equivalence_class, dag),
        "moral_graph": partial(dw.moral_graph, admg),
        "latent_projection": partial(dw.latent_projection, dag.with_role("latent", mediator)),
    }


def generate_benchmarks() -> Iterator[Benchmark]:
    with TemporaryDirectory() as directory:
        yield build_command_benchmark("15 nodes", build_query_diagram("sparse", 15), directory)
        yield build_command_benchmark("deep, 200 nodes", build_query_diagram("deep", 200), directory)
        for shape, node_count in (
            *((shape, 15) for shape in ("sparse", "dense")),
            *((shape, 100) for shape in ("sparse", "layered", "chain", "deep")),
            ("sparse", 1000),
        ):
            yield build_instrument_benchmark(shape, node_count, directory)
    for shape, node_count in (("dense", 40), ("layered", 200)):
        dag, admg = (
            build_query_diagram(shape, node_count),
            build_query_diagram(shape, node_count, bidirected_count=node_count // 2),
        )
        for title, run_query in build_queries(dag, admg).items():
            yield Benchmark(f"{title}, {shape}, {node_count} nodes", lambda run_query=run_query: run_query().to_dict())
        yield Benchmark(f"markov_blanket, {shape}, {node_count} nodes", partial(dw.markov_blanket, admg, dag.exposures))
