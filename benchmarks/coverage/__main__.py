"""Estimate from many simulated samples with known truth, and print a Markdown table."""

import argparse
import json
import pkgutil
import zlib
from importlib import import_module
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import dagwright as dw
from benchmarks import coverage
from benchmarks.coverage import Scenario

HEADER = (
    "| Estimator | Data-generating process | Truth | Bias | Empirical SE | Coverage | Refused |\n"
    "|---|---|--:|--:|--:|--:|--:|"
)
SEEDS = json.loads(Path(__file__).with_name("seeds.json").read_text(encoding="utf-8"))
"""The seed of each row in docs/methods.md. Other rows are seeded by the checksum of their label."""


def run_scenario(scenario: Scenario, sample_count: int) -> str:
    label = f"{scenario.estimator} | {scenario.process}"
    seed, results = SEEDS.get(label, zlib.crc32(label.encode())), []
    for sample_index in range(sample_count):
        try:
            result = scenario.run_replicate(np.random.default_rng([seed, sample_index]))
        except dw.NoOverlapError:
            continue
        results.append((result.estimate, *result.interval))
    estimates, lower_limits, upper_limits = np.array(results).T
    coverage_rate = np.mean((lower_limits <= scenario.true_effect) & (scenario.true_effect <= upper_limits))
    return (
        f"| {scenario.estimator} | {scenario.process} | {scenario.true_effect:.3f} "
        f"| {estimates.mean() - scenario.true_effect:+.3f} | {estimates.std():.3f} | {coverage_rate:.1%} "
        f"| {sample_count - len(results)} |"
    )


def main() -> None:
    module_names = [module.name for module in pkgutil.iter_modules(coverage.__path__) if module.name != "__main__"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"any of {', '.join(module_names)}; default: all")
    parser.add_argument("--samples", type=int, default=1_000)
    parser.add_argument("--only", default="", help="run the rows whose label contains this text")
    options = parser.parse_args()
    print(HEADER)
    with threadpool_limits(1):
        for name in options.modules or module_names:
            for scenario in import_module(f"benchmarks.coverage.{name}").generate_scenarios():
                if options.only in f"{scenario.estimator} {scenario.process}":
                    print(run_scenario(scenario, options.samples), flush=True)


if __name__ == "__main__":
    main()
