# Writes what R's survival gives for a simulated table. Run it in this folder.
library(survival)
set.seed(1)
n <- 120
d <- data.frame(start = round(runif(n, 0, 6)) * rbinom(n, 1, 0.6), status = sample(0:2, n, TRUE, c(1, 1, 4)),
                site = rep(1:60, 2), w = round(runif(n, 1, 3), 1), x = rep(0:1, each = n / 2))
d$stop <- d$start + ceiling(rexp(n, 1 / 8))
d$martingale <- resid(coxph(Surv(start, stop, status == 2) ~ 1, d, ties = "breslow"))
write.csv(d, "survfit_rows.csv", row.names = FALSE)
right <- Surv(stop, status == 2) ~ 1
late <- Surv(start, stop, status == 2) ~ 1
fits <- list(
  right = survfit(right, d, conf.type = "log-log"),
  late = survfit(late, d, conf.type = "log-log"),
  weights = survfit(right, d, weights = w, robust = TRUE, conf.type = "log-log"),
  cluster = survfit(right, d, cluster = site, robust = TRUE, conf.type = "log-log"),
  late_cluster = survfit(late, d, id = seq_len(n), cluster = site, robust = TRUE, conf.type = "log-log")
)
curves <- lapply(names(fits), function(name) with(fits[[name]], {
  median <- quantile(fits[[name]], 0.5)
  data.frame(case = name, time, survival = signif(surv, 9), lower = signif(lower, 9), upper = signif(upper, 9),
             at_risk = n.risk, censored = n.censor, median_lower = median$lower[[1]], median_upper = median$upper[[1]])
}))
write.csv(do.call(rbind, curves), "survfit_curves.csv", row.names = FALSE)
