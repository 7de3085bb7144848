# Writes one set of imputations in each of mice's forms. Run it in this folder.
suppressMessages(library(mice))

table <- read.csv("table.csv", stringsAsFactors = TRUE)[1:120, c("y", "age", "clinic", "stage")]
table <- transform(table, stage = ordered(stage, labels = c("none", "low", "mid", "high")), age = as.integer(age))
set.seed(1)
for (name in names(table)) table[runif(120) < 0.15, name] <- NA
imputed <- mice(table, m = 3, seed = 1, printFlag = FALSE)
saveRDS(imputed, "mids.rds", compress = "xz")
write.csv(complete(imputed, "long", include = TRUE), "mice_long.csv")
write.csv(complete(imputed, "broad", include = TRUE), "mice_broad.csv", row.names = FALSE)
