"""Structural equations and systems of them."""
