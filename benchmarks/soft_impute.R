# Fill a wide CSV with softImpute:  Rscript soft_impute.R INPUT OUTPUT [RANK]
# With RANK, this is one unpenalized fit, as in the paper. Without it, the series are standardized
# and lambda is selected on a tenth of the observations.
suppressMessages({
  library(data.table)
  library(softImpute)
})

MAX_RANK <- 30
LAMBDA_FRACTIONS <- 2^-(1:10)

impute_with_tuned_lambda <- function(values) {
  centers <- colMeans(values, na.rm = TRUE)
  scales <- apply(values, 2, sd, na.rm = TRUE)
  scales[is.na(scales) | scales == 0] <- 1
  standardized <- t((t(values) - centers) / scales)
  observed <- which(!is.na(standardized))
  validation <- sample(observed, length(observed) %/% 10)
  training <- replace(standardized, validation, NA)
  rank <- max(1, min(MAX_RANK, dim(values) - 1))
  fit <- NULL
  best <- list(error = Inf)
  for (lambda in lambda0(training) * LAMBDA_FRACTIONS) {
    fit <- softImpute(training, rank, lambda, warm.start = fit)
    error <- mean((complete(training, fit)[validation] - standardized[validation])^2)
    if (error >= best$error) break
    best <- list(error = error, lambda = lambda, fit = fit)
  }
  fit <- softImpute(standardized, rank, best$lambda, warm.start = best$fit)
  t(t(complete(standardized, fit)) * scales + centers)
}

arguments <- commandArgs(trailingOnly = TRUE)
set.seed(0)
input <- fread(arguments[1])
values <- as.matrix(input[, -1])
filled <- if (length(arguments) > 2) {
  complete(values, softImpute(values, rank.max = as.integer(arguments[3])))
} else {
  impute_with_tuned_lambda(values)
}
fwrite(cbind(input[, 1], filled), arguments[2])
