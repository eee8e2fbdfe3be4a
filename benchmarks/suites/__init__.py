"""Each module has `generate_benchmarks()`, which yields the benchmarks of one topic."""
