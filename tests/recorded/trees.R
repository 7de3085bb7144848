# Records partykit's trees on table.csv in trees.json. Run it in this folder.
suppressMessages({ library(partykit); library(survival); library(jsonlite) })

set.seed(2027)
n <- 260
table <- data.frame(
  age = round(runif(n, 20, 80)), dose = round(rlnorm(n), 2), score = round(rnorm(n), 1),
  clinic = sample(c("east", "north", "south", "west", "hill"), n, TRUE),
  stage = sample(1:4, n, TRUE), visits = sample(1:3, n, TRUE))
table$marker <- round(table$age / 20 + rnorm(n, sd = 0.5), 2)
risk <- with(table, 1.4 * (age > 55) + 1.2 * (clinic %in% c("north", "hill")) + 0.4 * stage)
table$y <- round(risk + rnorm(n), 2)
table$group <- c("a", "b", "c")[findInterval(risk + rnorm(n), c(1.5, 2.8)) + 1]
table$time <- ceiling(40 * rexp(n, exp(risk - 2)))
table$event <- rbinom(n, 1, 0.75)
table$gappy <- ifelse(runif(n) < 0.2, NA, table$age)
write.csv(table, "table.csv", row.names = FALSE, quote = FALSE, na = "")
table <- transform(table, clinic = factor(clinic), group = factor(group), stage = ordered(stage))

record <- function(formula, ...) {
  options <- list(...)
  control <- options[setdiff(names(options), c("weights", "blocks", "scores"))]
  if (!is.null(control$testtype))
    control$testtype <- c(teststatistic = "Teststatistic", montecarlo = "MonteCarlo")[[control$testtype]]
  arguments <- list(as.formula(formula), table, control = do.call(ctree_control, c(control, majority = TRUE)))
  if (!is.null(options$weights)) arguments$weights <- table[[options$weights]]
  if (!is.null(options$blocks)) arguments$cluster <- table[[options$blocks]]
  arguments$scores <- options$scores
  tree <- do.call(ctree, arguments)
  root <- info_node(node_party(tree))$criterion
  list(formula = formula, options = options, leaves = unname(predict(tree, table, type = "node")),
       statistic = as.list(root["statistic", ]), p_value = as.list(root["p.value", ]))
}

rest <- "dose + score + clinic + stage"
cases <- list(
  record(paste("y ~ age +", rest)),
  record(paste("y ~ gappy +", rest), minbucket = 12),
  record(paste("group ~ age +", rest), alpha = 0.2),
  record(paste("stage ~ age + y + group"), alpha = 0.2),
  record(paste("y + group ~ age +", rest), maxdepth = 3),
  record(paste("y ~ age +", rest), weights = "visits", intersplit = TRUE),
  record(paste("group ~ age +", rest), teststat = "maximum", splitstat = "maximum"),
  record(paste("Surv(time, event) ~ age +", rest)),
  record(paste("y ~ age +", rest), multiway = TRUE, minbucket = 25),
  record("y ~ age + dose + score + stage", blocks = "clinic"),
  record("group ~ gappy + dose + clinic", blocks = "stage", alpha = 0.2),
  record("y ~ gappy + marker + clinic", maxsurrogate = 2, maxdepth = 2),
  record(paste("y ~ age +", rest), maxvar = 2),
  record(paste("y ~ age +", rest), stump = TRUE, mincriterion = 0.99),
  record(paste("y ~ age +", rest), testtype = "teststatistic", mincriterion = 9),
  record(paste("y ~ age +", rest), scores = list(stage = c(1, 2, 5, 20))),
  record(paste("y ~ age +", rest), testtype = "montecarlo", stump = TRUE),
  record(paste("group ~ age +", rest), testtype = "montecarlo", splittest = TRUE, stump = TRUE)
)
writeLines(c("[", paste(sapply(cases, toJSON, auto_unbox = TRUE, digits = 12), collapse = ",\n"), "]"), "trees.json")
