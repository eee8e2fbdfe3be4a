"""`estimate` against DoubleML, and the whole command against a DoWhy script."""

import json
import sys
from collections.abc import Iterator
from functools import partial

import pandas as pd

import dagwright as dw
from benchmarks.harness import Benchmark, is_close, run_command, run_dagwright_command
from benchmarks.samples import simulate_confounded_table
from dagwright.examples import EXAMPLES_DIRECTORY

NHEFS = EXAMPLES_DIRECTORY / "nhefs" / "nhefs.dag", EXAMPLES_DIRECTORY / "nhefs" / "nhefs.csv"

DOWHY_SCRIPT = """
import sys
import networkx, pandas
from dowhy import CausalModel
data = pandas.read_csv(sys.argv[1]).dropna(subset="wt82_71")
data = data.astype(dict.fromkeys(["education", "exercise", "active"], "category") | {"qsmk": bool})
controls = "sex race age education smokeintensity smokeyrs exercise active wt71".split()
edges = [(c, end) for c in controls for end in ("qsmk", "wt82_71")] + [("qsmk", "wt82_71")]
model = CausalModel(data, "qsmk", "wt82_71", networkx.DiGraph(edges))
effect = model.estimate_effect(model.identify_effect(), method_name="backdoor.linear_regression")
effect.get_confidence_intervals()
print(effect.value)
"""


def run_dagwright(diagram: dw.Diagram, data: pd.DataFrame, **options):
    effect = dw.estimate(diagram, data, **options)
    return effect.estimate, effect.se


def run_doubleml(data: pd.DataFrame):
    """Its best case: one fit of each logistic model, with no cross-fitting."""
    import doubleml as dml
    import numpy as np
    from sklearn.linear_model import LogisticRegression

    learner = LogisticRegression(C=np.inf)
    model = dml.DoubleMLIRM(dml.DoubleMLData(data, "y", "x"), learner, learner, draw_sample_splitting=False)
    all_indices = np.arange(len(data))
    model.set_sample_splitting((all_indices, all_indices))
    model.fit(store_predictions=False)
    return model.coef[0], model.se[0]


def results_match(actual, expected) -> bool:
    """DoubleML fits the outcome separately in each arm, which changes the estimate slightly."""
    return abs(actual[0] - expected[0]) < 0.3 * actual[1] and is_close(actual[1], expected[1], 0.15)


def build_benchmark(
    label, row_count, covariate_count, target_speedup=None, *, with_peer=True, discrete=False, **options
) -> Benchmark:
    diagram, data = simulate_confounded_table(row_count, covariate_count, discrete=discrete)
    return Benchmark(
        f"{label}, {row_count:,} rows, {covariate_count} covariates",
        partial(run_dagwright, diagram, data, **options),
        {"DoubleML": partial(run_doubleml, data)} if with_peer else {},
        target_speedup,
        results_match,
    )


def run_estimate_command(*options: str) -> float:
    return json.loads(run_dagwright_command("estimate", *NHEFS, "--json", *options))["estimate"]


def generate_benchmarks() -> Iterator[Benchmark]:
    main_effects_label = "AIPW with standard error, main-effects models"
    yield build_benchmark(main_effects_label, 1_000_000, 15, 20, flexible=False)
    yield build_benchmark("AIPW, flexible against main-effects models", 1_000_000, 15, 1)
    yield build_benchmark(main_effects_label, 500, 15, flexible=False)
    yield build_benchmark(main_effects_label, 100_000, 15, flexible=False)
    yield build_benchmark(main_effects_label, 100_000, 150, flexible=False)
    yield build_benchmark(main_effects_label, 10_000_000, 15, with_peer=False, flexible=False)
    yield build_benchmark("All-discrete data, the default", 1_000_000, 6, discrete=True)
    peers = {"DoWhy": lambda: float(run_command(sys.executable, "-c", DOWHY_SCRIPT, NHEFS[1]).split()[-1])}
    same_model = partial(run_estimate_command, "--method", "regression", "--no-flexible")
    yield Benchmark("The whole `estimate` command on NHEFS, DoWhy's model", same_model, peers, 4)
    is_within_tolerance = partial(is_close, tolerance=0.15)
    yield Benchmark(
        "The whole `estimate` command on NHEFS, the default", run_estimate_command, peers, 4, is_within_tolerance
    )
