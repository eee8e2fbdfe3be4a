"""Graph queries that need no data, through the public API.

Every library builds its graph beforehand, and none caches a result between calls.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import dagwright as dw
from benchmarks.diagrams import SHAPES, build_diagram, get_node_names
from benchmarks.graph_peers import CiflyAdapter, NetworkxAdapter
from benchmarks.harness import Benchmark, TimedResult, run_rscript
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram

QUERY_COUNT = 20
TASK_LABELS = {
    "is_separated": "Separation",
    "is_valid_set": "Adjustment set validity",
    "find_minimal_set": "One minimal adjustment set",
}
LISTINGS = {
    "Minimal adjustment sets": (dw.adjustment_sets, "adjustmentSets(g, max.results = {limit})"),
    "Implied independencies": (
        partial(dw.independencies, every=True),
        "impliedConditionalIndependencies(g, max.results = {limit})",
    ),
}


def draw_queries(diagram: Diagram, task: str) -> list[tuple]:
    """Draw pairs whose outcome is late in topological order. Half of the sets are valid by construction."""
    rng, node_count, queries = random.Random(1), len(diagram.nodes), []
    while len(queries) < QUERY_COUNT:
        outcome_index = rng.randrange(node_count * 3 // 4, node_count)
        exposure_index = rng.randrange(node_count // 4, outcome_index)
        x, y = get_node_names(node_count)[exposure_index], get_node_names(node_count)[outcome_index]
        if task == "find_minimal_set":
            queries.append((x, y))
            continue
        candidates = [
            n
            for n in get_node_names(node_count)[: exposure_index if task == "is_valid_set" else node_count]
            if n not in (x, y)
        ]
        if len(queries) % 2:
            queries.append((x, y, rng.sample(candidates, 5)))
            continue
        if task == "is_separated":  # listings start near their first node, so try both ends
            listing = dw.separators(diagram, *rng.sample((x, y), 2))
        else:
            listing = dw.adjustment_sets(diagram, x, y)
        if valid_sets := list(islice(listing, 10)):
            queries.append((x, y, list(rng.choice(valid_sets))))
    return queries


def run_dagwright(task: str, batches: Sequence[tuple[Diagram, list[tuple]]]) -> list:
    if task == "is_separated":
        return [dw.separated(diagram, *query) for diagram, queries in batches for query in queries]
    if task == "is_valid_set":
        return [dw.check_controls(diagram, *query).valid for diagram, queries in batches for query in queries]
    return [next(iter(dw.adjustment_sets(diagram, *query)), None) for diagram, queries in batches for query in queries]


def build_peer_runner(peer: type, task: str, batches: Sequence[tuple[Diagram, list[tuple]]]):
    calls = []
    for diagram, queries in batches:
        program = peer(diagram)
        for x, y, *sets in queries:
            index_sets = [[program.node_indices[node] for node in nodes] for nodes in sets]
            calls.append(partial(getattr(program, task), program.node_indices[x], program.node_indices[y], *index_sets))
    return lambda: [call() for call in calls]


def results_match(node_indices: Mapping[str, int], actual: list, expected: list) -> bool:
    return expected == [
        set(map(node_indices.get, result)) if isinstance(result, tuple) else result for result in actual
    ]


def build_search_benchmark(
    task: str, shapes: Sequence[str], node_count: int, peer: type, target_speedup: float
) -> Benchmark:
    batches = [
        (diagram, draw_queries(diagram, task)) for diagram in (build_diagram(shape, node_count) for shape in shapes)
    ]
    shape_label = "all shapes" if len(shapes) == len(SHAPES) else " and ".join(shapes)
    node_indices = {node: index for index, node in enumerate(batches[0][0].nodes)}
    return Benchmark(
        f"{TASK_LABELS[task]}, {shape_label}, {node_count:,} nodes, {QUERY_COUNT * len(shapes)} queries",
        partial(run_dagwright, task, batches),
        {"ciflypy" if peer is CiflyAdapter else "networkx": build_peer_runner(peer, task, batches)},
        target_speedup,
        partial(results_match, node_indices),
    )


def build_confounded_diagram(shape: str, node_count: int) -> Diagram:
    """Put the whole graph on a back-door path: its middle node causes x, and its last causes y."""
    subgraph, node_names = build_diagram(shape, node_count - 2), get_node_names(node_count - 2)
    pairs = [("x", "y"), *((node, "x") for node in node_names[node_count // 2 :][:2]), (node_names[-1], "y")]
    edges = {**subgraph.links, **{Edge(a, "->", b): {} for a, b in pairs}}
    return Diagram({**subgraph.attributes, "x": {"exposure": "1"}, "y": {"outcome": "1"}}, edges)


def run_dagitty(call: str, diagrams: Sequence[Diagram]) -> TimedResult:
    """Count what an R call on the diagram g lists. Start-up, parsing and warm-up are not timed."""
    code = f"""
        library(dagitty)
        diagrams <- lapply(readLines(commandArgs(TRUE)[1]), dagitty)
        count <- function(g) length({call})
        invisible(count(dagitty("dag {{ x [exposure] y [outcome] x <- a -> y a -> b }}")))
        min_seconds <- Inf
        total_seconds <- 0
        while (total_seconds < 0.5) {{
            seconds <- system.time(counts <- sapply(diagrams, count), gcFirst = FALSE)[["elapsed"]]
            min_seconds <- min(min_seconds, seconds)
            total_seconds <- total_seconds + seconds
        }}
        cat(min_seconds, counts)"""
    with TemporaryDirectory() as directory:
        path = Path(directory, "diagrams.txt")
        path.write_text("".join(" ".join(dw.format_diagram(diagram, "dagitty").split()) + "\n" for diagram in diagrams))
        seconds, *counts = run_rscript(code, path).split()
    return TimedResult(list(map(int, counts)), float(seconds))


def build_listing_benchmark(task: str, shapes: Sequence[str], node_count: int, limit: int | None = None) -> Benchmark:
    list_results, call = LISTINGS[task]
    diagrams = [build_confounded_diagram(shape, node_count) for shape in shapes]
    shape_label = "all shapes" if len(shapes) == len(SHAPES) else " and ".join(shapes)
    return Benchmark(
        f"{task}, {f'first {limit}, ' if limit else ''}{shape_label}, {node_count:,} nodes",
        lambda: [len(list(islice(list_results(diagram), limit))) for diagram in diagrams],
        {"dagitty": partial(run_dagitty, call.format(limit=limit or "Inf"), diagrams)},
        target_speedup=10,
    )


def run_non_listing_queries(diagram: Diagram) -> None:
    """Run each non-listing query on a diagram whose caches are empty."""
    uncached = Diagram(diagram.attributes, diagram.links)
    dw.check_controls(uncached, controls=uncached.nodes[:5]).to_dict()
    for kind in ("canonical", "optimal", "smallest", "cheapest"):
        dw.adjustment_sets(uncached, kind=kind).to_dict()
    dw.markov_blanket(uncached, "y")
    for run_query in (dw.roles, dw.equivalence_class, dw.moral_graph, dw.latent_projection):
        run_query(uncached)


def generate_benchmarks() -> Iterator[Benchmark]:
    all_shapes = list(SHAPES)
    for task in TASK_LABELS:
        yield build_search_benchmark(task, all_shapes, 50, CiflyAdapter, 1)
        for node_count in (200, 1000):
            for shape in SHAPES:
                yield build_search_benchmark(task, [shape], node_count, CiflyAdapter, 2)
        # On the other shapes networkx's is_d_separator can take exponential time.
        yield build_search_benchmark(task, ["sparse", "chain"], 200, NetworkxAdapter, 10)
    yield build_listing_benchmark("Minimal adjustment sets", all_shapes, 15)
    yield build_listing_benchmark("Minimal adjustment sets", all_shapes, 200, limit=20)
    yield build_listing_benchmark("Minimal adjustment sets", ["sparse", "chain"], 1000, limit=20)
    yield build_listing_benchmark("Implied independencies", all_shapes, 15)
    yield build_listing_benchmark("Implied independencies", ["sparse", "chain"], 200, limit=100)
    yield build_listing_benchmark("Implied independencies", ["sparse"], 1000, limit=100)
    for shape, node_count in (("dense", 40), ("layered", 200)):
        label = f"Ten non-listing queries, {shape}, {node_count} nodes"
        yield Benchmark(label, partial(run_non_listing_queries, build_confounded_diagram(shape, node_count)))
