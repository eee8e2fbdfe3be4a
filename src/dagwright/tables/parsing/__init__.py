"""Conversion of raw cells to numbers, dates and labels."""
