"""The default estimate against dbarts and grf, on real covariates with simulated outcomes."""
