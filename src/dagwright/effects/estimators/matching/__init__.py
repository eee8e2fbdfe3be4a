"""Nearest-neighbour matching estimators."""
