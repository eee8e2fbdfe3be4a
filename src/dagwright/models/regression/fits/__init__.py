"""Fitted regressions behind one interface, and the likelihoods that only `regress` uses."""
