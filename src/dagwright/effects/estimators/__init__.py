"""The estimators, their registry and the steps that they share."""
