# Writes the R files in this folder: Rscript write.R. The values are made up.
study <- data.frame(
  dose = factor(c("low", "high", "mid", "low", NA, "high"), levels = c("low", "mid", "high", "unused")),
  cured = c(TRUE, FALSE, TRUE, NA, TRUE, FALSE),
  visits = c(3L, NA, 0L, 7L, 2L, 1L),
  weight = c(61.5, 70.25, NA, 80, 55, 90.125),
  town = c("Z\u00fcrich", "Bern", NA, "Bern", "Chur", "Chur"),
  seen = as.Date("1970-01-01") + c(1, 2, 3, 40, NA, 365)
)
study$vote <- structure(c(1, 2, 3, 9, 2, 1), labels = c(Left = 1, Right = 2, Green = 3, Refused = 9),
  na_values = 9, class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double"))
class(study) <- c("tbl_df", "tbl", "data.frame")
saveRDS(study, "study.rds")
other <- data.frame(a = 1:3)
level <- 0.95
save(study, other, level, file = "two.RData", compress = "xz")
saveRDS(list(1, 2), "list.rds")

claims <- data.frame(claims = bit64::as.integer64(c(5e9, NA, -2)))
claims$scaled <- scale(1:3)
claims$nested <- list(1, 2:3, "a")
double <- function(x) 2 * x
fit <- lm(scaled ~ 1, claims)
save(double, claims, fit, file = "workspace.RData")

spss <- function(x, ...) structure(x, ..., class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", typeof(x)))
survey <- data.frame(row = 1:4)
survey$income <- spss(c(10, -9, 30, 45), na_values = -9)
survey$age <- spss(c(20L, 998L, NA, 40L), na_range = c(900, Inf))
survey$town <- spss(c("a", "zz", "b", NA), na_values = "zz")
survey$vote <- spss(c("l", "r", "x", "l"), labels = c(Left = "l", Right = "r", Refused = "x"), na_values = "x")
survey$arm <- structure(factor(c("b", "a", "b", "a")), label = "Arm", class = c("labelled", "factor"))
saveRDS(survey, "survey.rds")
