"""From influence values to covariances, confidence intervals and p-values."""
