# Estimate the ATE of z on y with dbarts and grf, on one thread.
# Arguments: this script's path, a CSV file with the columns y, z and the covariates, and grf's tree count.
# Prints one line for each method: estimate, standard error, CPU seconds.
suppressMessages({library(dbarts); library(grf)})
arguments <- commandArgs(trailingOnly = TRUE)
study <- read.csv(arguments[2])
x <- as.matrix(study[, -(1:2)])
y <- study$y
z <- study$z

estimate_with_dbarts <- function() {
  score <- colMeans(pnorm(bart(x, z, verbose = FALSE)$yhat.train))
  fit <- bart(cbind(x, score, z = z), y, cbind(x, score, z = 1 - z), verbose = FALSE)
  inverse_link <- if (all(y %in% 0:1)) pnorm else identity
  effects <- sweep(inverse_link(fit$yhat.train) - inverse_link(fit$yhat.test), 2, 2 * z - 1, "*")
  draws <- rowMeans(effects)
  # The second term is the sampling variance of the covariates, which a population interval needs.
  c(mean(draws), sqrt(var(draws) + mean(apply(effects, 1, var)) / length(y)))
}

estimate_with_grf <- function() {
  forest <- causal_forest(x, y, z, num.trees = as.integer(arguments[3]), num.threads = 1, seed = 1)
  suppressWarnings(average_treatment_effect(forest))
}

set.seed(1)
for (estimate_effect in c(estimate_with_dbarts, estimate_with_grf)) {
  durations <- system.time(result <- estimate_effect())
  cat(sprintf("%g %g %g\n", result[1], result[2], sum(durations[1:2])))
}
