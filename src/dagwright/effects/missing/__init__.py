"""Missing data: complete cases, weighting or multiple imputation around any estimator."""
