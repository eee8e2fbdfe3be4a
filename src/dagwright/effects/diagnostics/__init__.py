"""Positivity and covariate balance."""
