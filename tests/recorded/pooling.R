# Records mice's and mitml's pooled regressions on imputed.csv in pooling.json. Run it in this folder.
suppressMessages({ library(mice); library(mitml); library(jsonlite) })

table <- read.csv("table.csv", stringsAsFactors = TRUE)[1:80, c("y", "age", "score", "clinic")]
set.seed(1)
for (name in names(table)) table[runif(80) < 0.2, name] <- NA
imputed <- mice(table, m = 5, seed = 1, printFlag = FALSE)
write.csv(complete(imputed, "long", include = TRUE), "imputed.csv", row.names = FALSE, quote = FALSE, na = "")

fits <- with(imputed, lm(y ~ age + score + clinic))
pooled <- pool(fits)
d1 <- function(models, terms, df = NULL)
  as.list(testConstraints(models, constraints = terms, method = "D1", df.com = df)$test[1, ])
clinics <- grep("clinic", names(coef(fits$analyses[[1]])), value = TRUE)
write_json(list(
  table = cbind(pooled$pooled[c("estimate", "ubar", "b", "df", "riv", "lambda", "fmi")],
                summary(pooled, conf.int = TRUE)[c("std.error", "p.value", "2.5 %", "97.5 %")]),
  large_sample_df = unname(testEstimates(fits$analyses)$estimates[, "df"]),
  reiter = d1(fits$analyses, clinics, 73),
  li = d1(fits$analyses, clinics),
  few = d1(fits$analyses[1:2], c("age", "score"))
), "pooling.json", auto_unbox = TRUE, digits = 12)
