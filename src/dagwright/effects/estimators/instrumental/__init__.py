"""Instrumental variable estimation, by two-stage least squares or by UJIVE."""
