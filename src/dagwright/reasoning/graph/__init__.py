"""Bitset searches that the other graph queries are built on."""
