"""Regression discontinuity: local polynomial estimates of the jumps at a cutoff."""
