"""What to estimate: the query, the estimand, the outcome type and the options."""
