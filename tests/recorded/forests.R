# Records partykit's forests on table.csv in forests.json. Run it in this folder.
suppressMessages({ library(partykit); library(survival); library(jsonlite) })

table <- transform(read.csv("table.csv"),
  clinic = factor(clinic), group = factor(group), grade = ordered(group), stage = ordered(stage))
train <- table[1:230, ]
new <- table[231:260, ]
set.seed(19)
samples <- replicate(6, as.integer(seq_len(230) %in% sample(230, 145)))
times <- c(5, 20, 60)

grow <- function(outcome) cforest(
  as.formula(paste(outcome, "~ age + dose + score + clinic + stage + marker")), train,
  weights = samples, ntree = ncol(samples), mtry = Inf,
  control = ctree_control(testtype = "Univariate", mincriterion = 0, majority = TRUE))
quantiles <- function(y, w) {
  shares <- cumsum(w[order(y)]) / sum(w)
  sapply(c(0.13, 0.52, 0.91), function(p) sort(y)[which(shares >= p)[1]])
}

numeric <- grow("y")
curves <- predict(grow("Surv(time, event)"), new, type = "prob")
write_json(list(
  samples = apply(samples, 2, paste, collapse = ""),
  means = unname(predict(numeric, new)),
  out_of_bag = unname(predict(numeric, OOB = TRUE))[1:40],
  quantiles = unname(predict(numeric, new, FUN = quantiles)),
  group = unname(predict(grow("group"), new, type = "prob")),
  grade = unname(predict(grow("grade"), new, type = "prob")),
  survival = unname(t(sapply(curves, function(fit) summary(fit, times, extend = TRUE)$surv)))
), "forests.json", digits = 10, na = "null")
