# Records survey's regressions on the table that this script makes. Run it in this folder.
library(survey)
library(jsonlite)
set.seed(1)
n <- 240
d <- data.frame(site = rep(1:24, each = 10), x = rep(0:1, n / 2), arm = rbinom(n, 1, 0.5))
d$region <- (d$site - 1) %/% 8
d$age <- round(rnorm(n, 50, 10))
d$w <- round(runif(n, 1, 4), 1)
linear <- d$arm * (2 * d$x - 1) * 1.5 + (d$age - 50) / 40 + rnorm(24, 0, 0.3)[d$site]
d$y <- round(linear + rnorm(n), 2)
d$sick <- rbinom(n, 1, plogis(1.3 * linear))
d$years <- round(runif(n, 1, 3), 1)
d$visits <- rpois(n, d$years * exp(linear))
d$time <- ceiling(20 * rexp(n, exp(linear)))
d$died <- rbinom(n, 1, 0.8)
design <- svydesign(~site, strata = ~region, weights = ~w, data = d)
tight <- glm.control(epsilon = 1e-13)
record <- function(fit) list(estimate = unname(coef(fit)), std_error = unname(sqrt(diag(vcov(fit)))))
in_leaf <- function(side) {
  own <- subset(design, x == side)
  list(
    gaussian = record(svyglm(y ~ arm + age, own)),
    binomial = record(svyglm(sick ~ arm + age, own, family = quasibinomial, control = tight)),
    poisson = record(
      svyglm(visits ~ arm + age + offset(log(years)), own, family = quasipoisson, control = tight)
    ),
    cox = record(svycoxph(Surv(time, died) ~ arm + age, own, method = "breslow"))
  )
}
write_json(list(table = as.list(d), leaves = lapply(0:1, in_leaf)), "leaf_models.json", digits = 10)
