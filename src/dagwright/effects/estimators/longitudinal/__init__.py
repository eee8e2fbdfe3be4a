"""Repeated exposures with dropout or an event that ends follow-up, and marginal structural models."""
