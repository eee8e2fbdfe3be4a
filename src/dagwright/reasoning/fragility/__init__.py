"""Sensitivity of an adjustment set to one misspecified edge."""

from dagwright.reasoning.fragility.analysis import fragility

__all__ = ["fragility"]
