# Times one expression for harness.py, and writes its seconds, its peak heap and a tree's size.
suppressMessages({ library(partykit); library(mice); library(survival); library(jsonlite) })

folder <- commandArgs(TRUE)[1]
job <- fromJSON(file.path(folder, "job.json"))
data <- read.csv(file.path(folder, "data.csv"), check.names = FALSE)
for (name in names(job$factors))
  data[[name]] <- factor(data[[name]], job$factors[[name]]$levels, ordered = job$factors[[name]]$ordered)
invisible(eval(parse(text = job$setup)))
code <- parse(text = job$code)

before <- sum(gc(reset = TRUE)[, 2])
times <- c()
while (!length(times) || sum(times) < 1 || (length(times) < 4 && sum(times) < 5)) {
  start <- Sys.time()
  value <- eval(code)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  if (length(times) == 1) { used <- gc(); peak <- sum(used[, ncol(used)]) - before }
}
write_json(list(
  seconds = median(if (length(times) > 1) times[-1] else times),
  megabytes = peak,
  leaves = if (inherits(value, "party")) width(value) else NA,
  value = if (is.data.frame(value)) value else NA
), file.path(folder, "result.json"), auto_unbox = TRUE, digits = NA, na = "null")
