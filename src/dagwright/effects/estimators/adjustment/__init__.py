"""Estimators of effects that an adjustment set identifies."""
