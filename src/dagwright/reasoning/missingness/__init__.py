"""The missingness graph: which methods recover an effect from incomplete data."""
