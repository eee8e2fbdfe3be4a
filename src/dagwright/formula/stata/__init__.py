"""Stata commands and do-files."""
