"""Run the benchmarks, check that the results match, and print a Markdown table."""

import argparse
import pkgutil
import sys
from importlib import import_module

from benchmarks import suites
from benchmarks.harness import Benchmark, measure_runner

HEADER = "| Work | Dagwright | Peers | Fastest peer / ours | Target |\n|---|--:|---|--:|--:|"


def format_duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def run_benchmark(benchmark: Benchmark) -> tuple[str, bool]:
    result = measure_runner(benchmark.runner)
    peer_results = {name: measure_runner(runner) for name, runner in benchmark.peers.items()}
    mismatches = [name for name, peer in peer_results.items() if not benchmark.results_match(result.value, peer.value)]
    peer_times = ", ".join(f"{name} {format_duration(peer.seconds)}" for name, peer in peer_results.items())
    ratio = target = ""
    if mismatches:
        ratio = f"**results differ: {', '.join(mismatches)}**"
    elif peer_results:
        speedup = min(peer.seconds for peer in peer_results.values()) / result.seconds
        ratio = f"{speedup:,.1f}x"
        if benchmark.target_speedup:
            target = f"{benchmark.target_speedup:g}x" + ("" if speedup >= benchmark.target_speedup else " **missed**")
    return (
        f"| {benchmark.label} | {format_duration(result.seconds)} | {peer_times} | {ratio} | {target} |",
        not mismatches,
    )


def main() -> int:
    suite_names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suite_names)}; default: all")
    parser.add_argument("--only", default="", help="run the benchmarks whose label contains this text")
    options = parser.parse_args()
    all_match = True
    for name in options.suites or suite_names:
        print(f"\n### {name.replace('_', ' ').capitalize()}\n\n{HEADER}")
        for benchmark in import_module(f"benchmarks.suites.{name}").generate_benchmarks():
            if options.only in benchmark.label:
                row, results_match = run_benchmark(benchmark)
                print(row, flush=True)
                all_match &= results_match
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
