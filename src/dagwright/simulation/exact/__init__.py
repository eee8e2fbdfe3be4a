"""Exact distributions and moments of a structural model."""
