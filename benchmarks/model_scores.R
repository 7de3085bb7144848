# partykit's ctree on the scores of a model in each node.
suppressMessages({ library(partykit); library(survival) })

# `parm` names columns of the model matrix. Each loses its regression on the others.
scores_of <- function(family, parm = NULL) {
  function(y, x, start = NULL, weights = NULL, offset = NULL, ...) {
    weights <- if (length(weights)) weights else rep(1, NROW(y))
    if (family == "cox") {
      x <- cbind(1, x[, colnames(x) != "(Intercept)", drop = FALSE])
      fit <- coxph.fit(x[, -1, drop = FALSE], y, NULL, offset, NULL, coxph.control(eps = 1e-11),
                       weights, "breslow", NULL)
      residuals <- fit$residuals
      variances <- y[, "status"] - residuals
    } else {
      fit <- if (family == "gaussian") lm.wfit(x, y, weights, offset) else
        glm.fit(x, y, weights, offset = offset, family = get(family)(),
                control = list(epsilon = 1e-11))
      residuals <- y - fit$fitted.values
      variances <- get(family)()$variance(fit$fitted.values)
    }
    if (length(parm)) {
      others <- x[, !colnames(x) %in% parm, drop = FALSE]
      x <- as.matrix(lm.wfit(others, x[, parm, drop = FALSE], weights * variances)$residuals)
    }
    structure(list(scores = weights * residuals * x, coefficients = fit$coefficients), class = "scored")
  }
}

model_ctree <- function(formula, data, family, parm = NULL, ...) {
  ctree(formula, data, ytrafo = scores_of(family, parm), control = ctree_control(majority = TRUE, ...))
}

registerS3method("estfun", "scored", function(x, ...) x$scores, asNamespace("sandwich"))
registerS3method("logLik", "scored", function(object, ...) 0, asNamespace("stats"))
