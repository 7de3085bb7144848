# Simulates survey.csv, and records the survey package's domain means in survey.json.
# Run it in this folder. The domains are the values of x, and the last is in only some clusters.
suppressMessages({ library(survey); library(jsonlite) })

set.seed(1)
stratum <- rep(1:8, c(2, 2, 3, 2, 4, 2, 3, 6))
psu <- ave(stratum, stratum, FUN = seq_along)
id <- rep(seq_along(stratum), sample(6:24, length(stratum), TRUE))
n <- length(id)
x <- pmin(sample(0:2, n, TRUE), 1 + (id %% 3 > 0))
noise <- rnorm(length(stratum), sd = 0.6)[id] + rnorm(n)
table <- data.frame(
  stratum = stratum[id], psu = psu[id], id, x, y = round(5 * x + noise, 3),
  k = c("a", "b", "c")[1 + (noise + x > 0.5) + (runif(n) < 0.3)],
  w = round(exp(noise / 3 + runif(n)) * (runif(n) > 0.03), 3)
)
write.csv(table, "survey.csv", row.names = FALSE, quote = FALSE)

designs <- list(
  weights = svydesign(~1, weights = ~w, data = table),
  clusters = svydesign(~id, weights = rep(1, n), data = table),
  all = svydesign(~psu, strata = ~stratum, weights = ~w, data = table, nest = TRUE)
)
write_json(lapply(designs, function(design) {
  found <- svyby(~ y + factor(k), ~x, design, svymean)
  list(means = matrix(coef(found), 3), errors = unname(as.matrix(SE(found))))
}), "survey.json", digits = 13)
