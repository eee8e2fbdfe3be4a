"""Implied conditional independencies and Markov equivalence."""
