"""Difference-in-differences by group-time effects (Callaway and Sant'Anna 2021)."""
