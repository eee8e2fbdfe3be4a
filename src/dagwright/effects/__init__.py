"""Effect estimation from a query, a diagram and a dataset."""
