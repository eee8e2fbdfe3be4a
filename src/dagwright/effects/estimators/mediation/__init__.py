"""Natural direct and indirect effects."""
