# Records partykit's trees on model scores in model_trees.json. Run it in this folder.
source("../../benchmarks/model_scores.R")
library(jsonlite)

set.seed(2027)
n <- 400
trial <- data.frame(
  arm = rbinom(n, 1, 0.4), age = round(runif(n, 20, 80)), marker = round(rnorm(n), 2),
  clinic = sample(c("east", "north", "south", "west"), n, TRUE), noise = round(rnorm(n), 2),
  dose = sample(c("high", "low", "mid"), n, TRUE), years = round(runif(n, 0.5, 3), 1),
  count = sample(1:3, n, TRUE))
linear <- with(trial, arm * ifelse(marker > 0, 1.5, -1.5) + (clinic %in% c("east", "west")) + age / 50 - 1.5)
trial$y <- round(linear + rnorm(n), 2)
trial$cured <- rbinom(n, 1, plogis(1.5 * linear))
trial$falls <- rpois(n, trial$years * exp(linear / 2))
trial$time <- ceiling(30 * rexp(n, exp(linear)))
trial$event <- rbinom(n, 1, 0.8)
write.csv(trial, "trial.csv", row.names = FALSE, quote = FALSE)
trial <- transform(trial, clinic = factor(clinic), dose = factor(dose))

record <- function(model, family, parm = NULL, columns = parm, weighted = FALSE) {
  formula <- paste(model, "| marker + clinic + noise")
  arguments <- list(as.formula(sub(" + offset(log(years))", "", formula, fixed = TRUE)), trial,
                    ytrafo = scores_of(family, columns),
                    control = ctree_control(majority = TRUE, minbucket = 40, minsplit = 80))
  if (weighted) arguments[[2]] <- trial[rep(1:n, trial$count), ]
  if (family == "poisson") arguments$offset <- log(trial$years)
  tree <- do.call(ctree, arguments)
  list(formula = formula, parm = parm, weights = if (weighted) "count",
       leaves = unname(predict(tree, trial, type = "node")),
       statistic = as.list(info_node(node_party(tree))$criterion["statistic", ]))
}

models <- c(gaussian = "y ~ arm + age", binomial = "cured ~ arm + age",
            poisson = "falls ~ arm + age + offset(log(years))", cox = "Surv(time, event) ~ arm + age")
cases <- c(
  Map(record, models, names(models)),
  Map(record, models, names(models), "arm"),
  list(record("y ~ arm + dose", "gaussian"),
       record("cured ~ arm + dose", "binomial", c("arm", "dose"), c("arm", "doselow", "dosemid")),
       record("y ~ arm + age", "gaussian", weighted = TRUE)))
write_json(unname(cases), "model_trees.json", auto_unbox = TRUE, digits = 12, null = "null")
