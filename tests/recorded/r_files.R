# Writes R's objects to r_files, and the completed tables that R gives for each. Run it in this folder.
suppressMessages({library(mice); library(haven); library(bit64)})
keep <- function(object, name) saveRDS(object, file.path("r_files", paste0(name, ".rds")), compress = "xz")

columns <- tibble::tibble(
  whole = c(1L, NA, 3L),
  flag = c(TRUE, NA, FALSE),
  text = c("Z\u00fcrich", NA, iconv("caf\u00e9", "UTF-8", "latin1")),
  digits = as.character(c(1.5, NA, 3)),
  stage = ordered(c("low", NA, "high"), c("low", "high")),
  with_na = addNA(factor(c("a", NA, "b"))),
  scaled = scale(c(1, 2, 3)),
  pair = cbind(a = 1:3, b = 4:6),
  long_id = as.integer64(c("9007199254740993", NA, "-5")),
  day = as.Date(c("1500-03-01", NA, "2024-02-29")),
  instant = as.POSIXct(c("2024-07-01 12:00:00", NA, "2024-01-01 00:00:01"), tz = "Europe/Zurich"),
  wait = as.difftime(c(1.5, NA, 48), units = "hours"),
  clock = hms::hms(c(61, NA, 3600)),
  age = labelled_spss(c(30, 999, -1), c(Refused = 999), na_values = 999, na_range = c(-Inf, -1), label = "Age"),
  region = labelled(c(1, tagged_na("a"), 2), c(North = 1, South = 2, Unknown = tagged_na("a")))
)
keep(columns, "columns")
keep(tibble::tibble(x = 1:2, visits = list(1:2, 3)), "list_column")

set.seed(1)
n <- 24
cases <- data.frame(x = round(rnorm(n), 2), count = rpois(n, 20), group = factor(sample(c("a", "b"), n, TRUE)), flag = runif(n) < 0.5)
for (k in 1:4) cases[3 * k + 0:2, k] <- NA
run <- function(table, ...) mice(table, m = 2, maxit = 1, printFlag = FALSE, ...)
imputed <- run(cases)
objects <- list(
  ibind = ibind(imputed, run(cases)),
  cbind = cbind(imputed, run(data.frame(u = c(NA, 2:n), v = round(rnorm(n), 2)))),
  rbind = suppressWarnings(rbind(imputed, run(cases))),
  passive = run(transform(cases, total = NA), method = c("pmm", "norm", "logreg", "logreg", "~I(x + count)"))
)
for (name in names(objects)) {
  keep(objects[[name]], name)
  keep(complete(objects[[name]], "long", include = TRUE), paste0(name, "_long"))
}

tables <- complete(imputed, "all")
keep(complete(imputed, "long", include = TRUE), "lists_long")
keep(complete(imputed, "all", include = TRUE), "mild")
keep(unname(unclass(tables)), "plain")
keep(mitml::mids2mitml.list(imputed), "mitml")
keep(mitools::imputationList(tables), "mitools")
keep(split(cases, rep(1:2, each = n / 2)), "halves")
# The parts of Amelia's result that hold data, as its manual describes them.
amelia <- structure(list(imputations = setNames(unclass(tables), c("imp1", "imp2")), m = 2, missMatrix = is.na(cases)), class = "amelia")
save(amelia, file = "r_files/amelia.RData")
