"""Readers and writers for other programs' diagram formats."""
