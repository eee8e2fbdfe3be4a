"""Re-analysis beside statsmodels; audit, compare and fragility, which have no peer."""

import runpy
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import ndtr
from statsmodels.discrete.discrete_model import Probit

import dagwright as dw
from benchmarks.harness import Benchmark, run_dagwright_command
from dagwright.examples import EXAMPLES_DIRECTORY

VOTING = EXAMPLES_DIRECTORY / "voting-rights"
DIAGRAM_PATHS = VOTING / "voting-rights-simple.dag", VOTING / "voting-rights.dag"
MODELS, VOTES = VOTING / "voting-rights-models.txt", VOTING / "voting-rights.csv"
DIAGRAM = dw.read_diagram(DIAGRAM_PATHS[1])

CASE = ["appeal", "at_large", "reapportionment", "local", "black_plaintiffs", "covered"]
FACTORS = ["circuit", "year"]
BACKGROUND = ["age", "ivy", "elite_law", "clerk", "female", "black"]
FITS = [["democrat", *CASE], ["democrat", *CASE, *BACKGROUND], CASE]
"""The published model of Table 1 (2), and the two that its re-analysis adds."""


def run_dagwright(votes: pl.DataFrame) -> list[tuple[float, float]]:
    case = [*CASE, *(f"C({name})" for name in FACTORS)]
    formula = f"decision ~ democrat + {' + '.join(case)}"
    result = dw.reanalyze(DIAGRAM, votes, formula, "probit", columns={"case": case})
    pairs = zip(result.fits, FITS, strict=True)
    return [(fit.effects[n].estimate, fit.effects[n].se) for fit, names in pairs for n in names]


def run_statsmodels(votes: pl.DataFrame, compute_effects: Callable) -> list[tuple[float, float]]:
    """Its best case: arrays in place of formulas, and no check of the rank."""
    dummies = [votes[n].to_numpy()[:, None] == np.unique(votes[n])[1:] for n in FACTORS]
    results = []
    for names in FITS:
        design = np.column_stack([votes.select(names).to_numpy(), *dummies, np.ones(len(votes))])
        model = Probit(votes["decision"].to_numpy(), design, check_rank=False, hasconst=True)
        fit = model.fit(disp=0, cov_type="HC0")
        stata_factor = (len(votes) / (len(votes) - 1)) ** 0.5
        results += [(value, se * stata_factor) for value, se in compute_effects(fit, names)]
    return results


def compute_effects_with_margeff(fit, names):
    margins = fit.get_margeff("overall", dummy=True)
    return list(zip(margins.margeff, margins.margeff_se, strict=True))[: len(names)]


def compute_effects_analytically(fit, names):
    """`get_margeff` allocates rows x columns x columns floats: 18 GB at a million rows."""
    design, slopes = fit.model.exog, fit.params
    linear_predictor = design @ slopes
    for column_index, name in enumerate(names):
        if name == "age":
            density = fit.model.pdf(linear_predictor)
            value, mean_density = density.mean() * slopes[column_index], density.mean()
            gradient = -slopes[column_index] * (density * linear_predictor) @ design / len(linear_predictor)
            gradient[column_index] += mean_density
        else:
            low = linear_predictor - design[:, column_index] * slopes[column_index]
            high = low + slopes[column_index]
            value, density = (ndtr(high) - ndtr(low)).mean(), fit.model.pdf(high)
            gradient = (density - fit.model.pdf(low)) @ design / len(linear_predictor)
            gradient[column_index] = density.mean()
        yield value, (gradient @ fit.cov_params() @ gradient) ** 0.5


@cache
def simulate_million_rows() -> pl.DataFrame:
    script = runpy.run_path(str(VOTING / "voting-rights-simulation.py"))
    return script["model"].sample(1_000_000).select(script["COLUMNS"])


def build_deep_diagram(node_count: int, uncertain_count: int = 0) -> dw.Diagram:
    """Each node has up to three parents among the 30 before it, so most cause the last."""
    rng = np.random.default_rng(node_count)
    pairs = sorted({(int(rng.integers(max(0, b - 30), b)), b) for b in range(1, node_count) for _ in range(3)})
    uncertain_indices = set(rng.choice(len(pairs), uncertain_count, replace=False))
    edges = (f"v{a} -> v{b} {'[uncertain]' * (k in uncertain_indices)}" for k, (a, b) in enumerate(pairs))
    return dw.parse_diagram(f"v{node_count // 2} [exposure] v{node_count - 1} [outcome] {' '.join(edges)}")


def generate_graph_benchmarks(node_count: int) -> Iterator[Benchmark]:
    diagram, uncertain_diagram = build_deep_diagram(node_count), build_deep_diagram(node_count, uncertain_count=20)
    variables = [f"v{k}" for k in range(0, node_count - 1, node_count // 10)]
    formula = f"v{node_count - 1} ~ {' + '.join(variables)}"
    yield Benchmark(
        f"Audit {len(variables)} coefficients, verdicts only, {node_count:,} nodes", lambda: dw.audit(diagram, formula)
    )
    yield Benchmark(
        f"Audit {len(variables)} coefficients, with repairs, {node_count:,} nodes",
        lambda: str(dw.audit(diagram, formula)),
    )
    yield Benchmark(f"Compare, 20 uncertain edges, {node_count:,} nodes", lambda: dw.compare(uncertain_diagram))
    yield Benchmark(f"Fragility, up to 500 invalidating edges, {node_count:,} nodes", lambda: dw.fragility(diagram))


def generate_benchmarks() -> Iterator[Benchmark]:
    example_votes = pl.read_csv(VOTES)
    for label, get_votes, compute_effects, target_speedup in (
        ("680 rows", lambda: example_votes, compute_effects_with_margeff, 10),
        ("680 rows, the peer's analytic marginal effects", lambda: example_votes, compute_effects_analytically, None),
        ("1M rows, the peer's analytic marginal effects", simulate_million_rows, compute_effects_analytically, 10),
    ):
        yield Benchmark(
            f"Re-analyse a voting-rights probit, {label}",
            lambda get_votes=get_votes: run_dagwright(get_votes()),
            {
                "statsmodels": lambda get_votes=get_votes, compute_effects=compute_effects: run_statsmodels(
                    get_votes(), compute_effects
                )
            },
            target_speedup,
        )
    yield Benchmark("Re-analyse all 7 models, 680 rows", lambda: dw.reanalyze(DIAGRAM, example_votes, MODELS))
    yield Benchmark("Audit all 7 models under both figures", lambda: str(dw.audit(DIAGRAM_PATHS, MODELS)))
    for node_count in (20, 200, 1_000):
        yield from generate_graph_benchmarks(node_count)

    with TemporaryDirectory() as directory:
        simulate_million_rows().write_parquet(large_path := Path(directory, "votes.parquet"))
        for label, arguments in {
            "audit command, 7 models, 2 diagrams": ("audit", *DIAGRAM_PATHS, "--models", MODELS),
            "compare command, 2 diagrams": ("compare", *DIAGRAM_PATHS),
            "fragility command": ("fragility", DIAGRAM_PATHS[1]),
            "reanalyze command, 7 models, 680 rows": ("reanalyze", DIAGRAM_PATHS[1], VOTES, "--models", MODELS),
            "reanalyze command, 7 models, 1M rows": ("reanalyze", DIAGRAM_PATHS[1], large_path, "--models", MODELS),
        }.items():
            yield Benchmark(f"The whole {label}", partial(run_dagwright_command, *arguments))
