# Records pooled leaf means and contrasts on imputed.csv in confirmation.json. Run it in this folder.
# The tree is: age <= 50 (leaf 2); else score <= 0 (leaf 4) or not (leaf 5).
suppressMessages({ library(mice); library(mitml); library(sandwich); library(jsonlite) })

long <- read.csv("imputed.csv")
tables <- split(long[long$.imp > 0, ], long$.imp[long$.imp > 0])
pooled <- function(covariance) {
  analyse <- function(formula) lapply(tables, function(table) {
    table$leaf <- factor(ifelse(table$age <= 50, 2, ifelse(table$score <= 0, 4, 5)))
    table$left <- table$leaf == 2
    table$cluster <- table$.id %% 16
    fit <- lm(formula, table)
    list(q = coef(fit), u = covariance(fit, table$cluster))
  })
  as_arrays <- function(fits) list(qhat = sapply(fits, `[[`, "q"), uhat = simplify2array(lapply(fits, `[[`, "u")))
  estimates <- function(fits) unname(do.call(testEstimates, as_arrays(fits))$estimates[, 1:2])
  omnibus <- do.call(testConstraints, c(as_arrays(analyse(y ~ leaf)), list(constraints = c("leaf4", "leaf5"))))
  list(leaves = estimates(analyse(y ~ 0 + leaf)), root = estimates(analyse(y ~ left))[2, ],
       omnibus = unname(omnibus$test[1, c("F.value", "RIV")]))
}
write_json(list(
  independent = pooled(function(fit, cluster) vcovHC(fit, type = "HC2")),
  clustered = pooled(function(fit, cluster) vcovCL(fit, cluster, type = "HC0"))
), "confirmation.json", digits = 12)
