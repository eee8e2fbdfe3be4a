"""Nuisance models: of the outcome, of the exposure and of censoring."""
