"""Column types: profiling, inference and encoding."""
