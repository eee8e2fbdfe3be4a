"""Checks of a result: falsification tests, sensitivity analysis and re-analysis."""
