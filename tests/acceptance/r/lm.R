# Answers from lm(), summary() and predict(). `beyond` names a column to push outside the fitted range.
source("common.R")
library(splines)

cases <- list(
  numbers = case("datasets/LifeCycleSavings", "sr ~ pop15 + pop75 + dpi + ddpi"),
  dot = case("datasets/swiss", "Fertility ~ . - Examination"),
  dotted_names = case("datasets/iris", "Sepal.Length ~ Petal.Length * Species"),
  transforms = case("datasets/mtcars", "log(mpg) ~ sqrt(hp) + log10(disp) + I(wt^2) + I(1 / qsec) + exp(drat)"),
  comparison = case("datasets/mtcars", "mpg ~ wt + I(hp > 120) + abs(qsec - 18)"),
  crossed_numbers = case("datasets/mtcars", "mpg ~ (wt + hp + qsec)^2"),
  numbers_as_factor = case("MASS/Boston", "medv ~ lstat + C(rad) + rm", "medv ~ lstat + factor(rad) + rm"),
  code_point_levels = case("MASS/Insurance", "Claims ~ Holders + Group + Age"),

  two_factors = case("datasets/warpbreaks", "breaks ~ wool * tension"),
  three_factors = case("carData/Salaries", "salary ~ rank * discipline * sex"),
  terms_by_degree = case("carData/Salaries", "salary ~ sex:yrs.service + rank + yrs.service + sex"),
  slopes_without_margins = case("datasets/iris", "Sepal.Width ~ Species:Sepal.Length"),
  one_margin = case("datasets/warpbreaks", "breaks ~ tension + wool:tension"),
  cells_with_intercept = case("datasets/warpbreaks", "breaks ~ wool:tension"),
  nested_slopes = case("MASS/whiteside", "Gas ~ Insul / Temp"),
  nested_factors = case("MASS/genotype", "Wt ~ Litter / Mother"),
  empty_cell = case("datasets/mtcars", "mpg ~ wt + factor(cyl) * factor(gear)"),
  empty_cells = case("MASS/quine", "log1p(Days) ~ Eth + Sex * Age * Lrn"),
  confounded_blocks = case("datasets/npk", "yield ~ factor(block) + factor(N) * factor(P) * factor(K)"),

  through_origin = case("datasets/mtcars", "mpg ~ 0 + wt + qsec"),
  factor_without_intercept = case("carData/Duncan", "prestige ~ 0 + income + type"),
  two_factors_without_intercept = case("datasets/warpbreaks", "breaks ~ wool + tension - 1"),
  cell_means = case("datasets/ToothGrowth", "len ~ 0 + supp:factor(dose)"),
  nested_without_intercept = case("MASS/whiteside", "Gas ~ Insul / Temp - 1"),

  sum_contrasts = case("carData/Duncan", 'prestige ~ income + C(type, contrast="sum")',
    "prestige ~ income + type", contrasts = list(type = "contr.sum")),
  sum_contrasts_crossed = case("carData/Moore",
    'conformity ~ C(fcategory, contrast="sum") * C(partner.status, contrast="sum")',
    "conformity ~ fcategory * partner.status",
    contrasts = list(fcategory = "contr.sum", partner.status = "contr.sum")),
  reference_level = case("carData/Salaries", 'salary ~ yrs.since.phd * C(rank, ref="AsstProf")',
    'salary ~ yrs.since.phd * relevel(rank, "AsstProf")'),

  gaps = case("datasets/airquality", "Ozone ~ Solar.R + Wind * Temp"),
  gaps_in_factor = case("carData/Prestige", "prestige ~ education + log2(income) * type"),
  level_lost_to_gaps = case("MASS/Cars93", "Price ~ Luggage.room + Type"),

  weights = case("AER/CASchools", "read ~ log(income) + english + grades", weights = "students"),
  weights_and_factors = case("MASS/Insurance", "I(Claims / Holders) ~ factor(District) + Group + Age",
    weights = "Holders"),
  zero_weights_and_gaps = case("carData/Prestige", "prestige ~ education * type", weights = "women"),
  weights_through_origin = case("datasets/LifeCycleSavings", "sr ~ 0 + pop75 + ddpi", weights = "dpi"),
  offset = case("MASS/anorexia", "Postwt ~ Treat + offset(Prewt)"),
  offset_and_weights = case("AER/CASchools", "log1p(computer) ~ income + grades + offset(log(teachers))",
    weights = "students"),

  poly = case("ISLR/Wage", "wage ~ poly(age, 4) + education", beyond = "age"),
  poly_crossed = case("datasets/ChickWeight", "weight ~ poly(Time, 2) * factor(Diet)", beyond = "Time"),
  poly_raw = case("ISLR/Auto", "mpg ~ poly(horsepower, 3, raw=True)", "mpg ~ poly(horsepower, 3, raw=TRUE)",
    beyond = "horsepower"),
  poly_gaps_and_weights = case("datasets/airquality", "Ozone ~ poly(Wind, 3) + Solar.R", weights = "Temp",
    beyond = "Wind"),
  ns = case("ISLR/Wage", "logwage ~ ns(age, df=5) + year + jobclass", beyond = "age"),
  ns_gaps = case("datasets/airquality", "log(Ozone) ~ ns(Temp, df=3) + ns(Solar.R, df=2)", beyond = "Temp"),
  ns_crossed = case("datasets/iris", "Petal.Length ~ ns(Sepal.Width, df=2) * Species", beyond = "Sepal.Width"),
  bs = case("MASS/Boston", "medv ~ bs(lstat, df=6) + rm", beyond = "lstat"),
  bs_gaps_and_weights = case("carData/Prestige", "prestige ~ bs(income, df=4) + type", weights = "education",
    beyond = "income"),
  scale = case("datasets/airquality", "Ozone ~ scale(Wind) * scale(Temp)", beyond = "Wind"),
  center = case("ISLR/Auto", "mpg ~ center(weight) * center(year)",
    "mpg ~ scale(weight, scale=FALSE) * scale(year, scale=FALSE)", beyond = "weight")
)

# betahat centres R2 and F whenever the columns span a constant. R does so for the same span with an intercept.
overall <- function(fit) {
  spans_constant <- max(abs(qr.resid(qr(model.matrix(fit)), rep(1, nobs(fit))))) < 1e-9
  s <- summary(if (spans_constant) update(fit, . ~ . + 1) else fit)
  f <- unname(s$fstatistic)
  list(r2 = s$r.squared, adj_r2 = s$adj.r.squared,
    f = list(statistic = f[1], df = f[2:3], p = pf(f[1], f[2], f[3], lower.tail = FALSE)))
}

predictions <- function(fit, new, weights) {
  bounds <- function(...) unname(t(predict(fit, new, level = 0.9, ...)[, c("lwr", "upr")]))
  mean <- predict(fit, new, se.fit = TRUE)
  c(
    list(fitted = vec(mean$fit), se = vec(mean$se.fit), confidence = bounds(interval = "confidence"),
      prediction = bounds(interval = "prediction", weights = 1)),
    if (!is.null(weights)) list(weighted_prediction = bounds(interval = "prediction", weights = weights))
  )
}

# Half of the rows go below the smallest fitted value, and half above the largest.
outside <- function(fit, new, data, column) {
  ends <- range(data[[column]])
  new[[column]] <- rep(ends, each = 3) + diff(ends) * c(-0.3, -0.1, -0.01, 0.01, 0.1, 0.3)
  # bs() warns about exactly what is being asked.
  c(list(at = new[[column]]), suppressWarnings(predictions(fit, new, NULL)))
}

answer <- function(case) {
  data <- kept_rows(case)
  fit <- fit_lm(case, data)
  rows <- some_rows(data)
  new <- data[rows, ]
  table <- coef(summary(fit))
  table <- table[match(names(coef(fit)), rownames(table)), , drop = FALSE]
  c(
    list(coef = vec(coef(fit)), se = vec(table[, 2]), p = vec(table[, 4]),
      interval = unname(t(confint(fit, level = 0.99))), nobs = nobs(fit), df_resid = df.residual(fit),
      sigma = sigma(fit), rss = deviance(fit), loglik = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit)),
    overall(fit),
    list(rows = as.integer(rows), residuals = vec(residuals(fit)[rows]),
      predict = predictions(fit, new, weights_of(case, new))),
    if (!is.null(case$beyond)) list(outside = outside(fit, new, data, case$beyond))
  )
}

write_answers("lm.json", "splines", list(fits = answer_all(cases, answer)))
