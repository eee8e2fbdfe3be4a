"""Diagrams of panel data: fixed effects, lagged edges and parallel trends."""
