"""Datasets in memory, streamed from a file, or on Dask."""
