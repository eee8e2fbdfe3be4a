"""Graph queries, which need no data."""
