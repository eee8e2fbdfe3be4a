"""Structural causal models: a diagram with an equation for each variable."""
