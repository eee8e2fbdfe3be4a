"""Estimation of a structural model from data."""
