"""Covariate adjustment: validating, listing and choosing adjustment sets."""
