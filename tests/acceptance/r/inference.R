# Answers from sandwich, estimatr, car, lmtest and R's own influence measures.
source("common.R")
suppressPackageStartupMessages({
  library(sandwich)
  library(car)
  library(lmtest)
})

hc <- function(kind) list(kind = kind)
cluster <- function(..., kind = "CR1") list(kind = kind, by = vec(c(...)))
hac <- function(lags = NULL, time = NULL) list(kind = "HAC", lags = lags, time = time)

# Covariances ---------------------------------------------------------------------------------------------

# The covariance and, where a convention fixes them, the degrees of freedom of its t and F.
covariance <- function(case, fit, data) {
  v <- case$vcov
  if (is.null(v)) return(list(cov = vcov(fit), df = df.residual(fit)))
  switch(v$kind,
    CR1 = list(cov = vcovCL(fit, cluster = data[v$by], type = "HC1", cadjust = TRUE, multi0 = FALSE),
      df = min(sapply(data[v$by], function(labels) length(unique(labels)))) - 1),
    CR2 = do.call(estimatr::lm_robust, list(formula(fit), data, weights = weights_of(case, data),
      clusters = data[[v$by]], se_type = "CR2"))[c("vcov", "df")] |> setNames(c("cov", "df")),
    CR3 = list(cov = vcovJK(fit, cluster = data[[v$by]], center = "estimate")),
    HAC = list(cov = bartlett(fit, v$lags, if (!is.null(v$time)) data[[v$time]])),
    list(cov = vcovHC(fit, type = v$kind), df = df.residual(fit))
  )
}

bartlett <- function(fit, lags, time) {
  if (is.null(lags)) lags <- floor(4 * (nobs(fit) / 100)^(2 / 9))
  if (anyDuplicated(time)) return(vcovPL(fit, order.by = time, lag = lags, adjust = FALSE))
  NeweyWest(fit, lag = lags, order.by = time, prewhite = FALSE, adjust = FALSE)
}

answer_covariance <- function(case) {
  data <- kept_rows(case)
  fit <- fit_lm(case, data)
  v <- covariance(case, fit, data)
  answer <- list(coef = vec(coef(fit)), cov = unname(v$cov))
  if (is.null(v$df)) return(answer)
  se <- sqrt(diag(v$cov))
  c(answer, list(df = vec(rep_len(v$df, length(se))), p = vec(2 * pt(-abs(coef(fit) / se), v$df)),
    low = vec(coef(fit) - qt(0.975, v$df) * se)))
}

# One model under several covariances, each without and with weights.
under <- function(name, model, weights, ...) {
  plain <- lapply(list(...), function(vcov) c(model, list(vcov = vcov)))
  names(plain) <- paste(name, names(plain), sep = "_")
  c(plain, setNames(lapply(plain, c, list(weights = weights)), paste0(names(plain), "_weighted")))
}

covariances <- c(
  under("schools", case("AER/CASchools", "read ~ log(income) + english + grades"), "students",
    HC0 = hc("HC0"), HC1 = hc("HC1"), HC2 = hc("HC2"), HC3 = hc("HC3"), CR1 = cluster("county"),
    CR2 = cluster("county", kind = "CR2"), CR3 = cluster("county", kind = "CR3")),
  under("prestige", case("carData/Prestige", "prestige ~ education + type"), "women",
    HC1 = hc("HC1"), HC3 = hc("HC3")),
  under("guns", case("AER/Guns", "log(violent) ~ law + income + density"), "population",
    CR1 = cluster("state"), two_way = cluster("state", "year"), CR2 = cluster("state", kind = "CR2"),
    CR3 = cluster("year", kind = "CR3"), driscoll_kraay = hac(3, "year")),
  under("males", case("plm/Males", "wage ~ exper + union"), "school",
    three_way = cluster("nr", "year", "industry"), gaps_in_clusters = cluster("residence")),
  under("firms", case("plm/EmplUK", "log(emp) ~ log(wage) + log(capital)"), "output",
    CR2 = cluster("sector", kind = "CR2"), driscoll_kraay = hac(2, "year")),
  under("macro", case("AER/USMacroG", "inflation ~ unemp + tbill"), "population",
    default_lags = hac(), no_lags = hac(0), newey_west = hac(8)),
  under("phillips", case("wooldridge/phillips", "cinf ~ unem"), "unem_1", newey_west = hac(2, "year"))
)

# Hypotheses and functions of coefficients ----------------------------------------------------------------

# `ask` is betahat's spelling. R's has no "[T.level]", and brackets round the intercept.
in_r <- function(text) gsub("\\[T\\.(\\w+)\\]", "\\1", sub("Intercept", "(Intercept)", text))

answer_hypothesis <- function(case) {
  data <- kept_rows(case)
  fit <- fit_lm(case, data)
  v <- covariance(case, fit, data)
  whole_term <- match(case$ask[1], labels(terms(fit)))
  text <- if (is.na(whole_term)) in_r(case$ask) else names(coef(fit))[fit$assign == whole_term]
  test <- linearHypothesis(fit, text, vcov. = v$cov, test = "F")[2, ]
  list(statistic = test$F, df = c(test$Df, v$df), p = pf(test$F, test$Df, v$df, lower.tail = FALSE))
}

answer_estimate <- function(case) {
  data <- kept_rows(case)
  fit <- fit_lm(case, data)
  v <- covariance(case, fit, data)
  rows <- do.call(rbind, lapply(in_r(case$ask), function(text) deltaMethod(fit, text, vcov. = v$cov)))
  list(estimate = vec(rows$Estimate), se = vec(rows$SE), p = vec(2 * pt(-abs(rows$Estimate / rows$SE), v$df)),
    low = vec(rows$Estimate - qt(0.975, v$df) * rows$SE))
}

duncan <- function(ask, ...) case("carData/Duncan", "prestige ~ income + education + type", ask = vec(ask), ...)
guns <- function(ask, ...) case("AER/Guns", "log(violent) ~ afam + cauc + male + law", ask = vec(ask), ...)

hypotheses <- list(
  equal_slopes = duncan("income = education"),
  constants = duncan("2*income - 0.5*education = 1"),
  joint = duncan(c("income + education = 1", "Intercept = 0")),
  levels = duncan("type[T.prof] = type[T.wc]"),
  whole_term = duncan("type"),
  whole_term_HC3 = duncan("type", vcov = hc("HC3")),
  whole_interaction = case("carData/Prestige", "prestige ~ income * type", ask = vec("income:type")),
  joint_weighted = guns(c("afam = cauc", "male = 0"), weights = "population"),
  joint_clustered = guns(c("afam = cauc", "male = 0"), vcov = cluster("state")),
  joint_two_way_weighted = guns(c("afam = 0", "cauc = 0"), vcov = cluster("state", "year"), weights = "population")
)

estimates <- list(
  linear = duncan(c("income - 2*education", "Intercept + 50*income + 60*education + type[T.wc]")),
  ratios = duncan(c("income / education", "income / (income + education)")),
  functions = duncan(c("exp(income) - 1", "log(income) * sqrt(education)", "income^2")),
  ratio_HC2 = duncan("income / education", vcov = hc("HC2")),
  clustered_weighted = guns(c("afam - cauc", "exp(law[T.yes]) - 1"), vcov = cluster("state"), weights = "population")
)

# Analysis of variance ------------------------------------------------------------------------------------

answer_anova <- function(case) {
  data <- kept_rows(case)
  fit <- fit_lm(case, data)
  if (case$type == 3) fit <- fit_lm(case, data, contrasts = lapply(fit$contrasts, function(old) "contr.sum"))
  if (!is.null(case$vcov)) return(wald_anova(fit, case$type, covariance(case, fit, data)))
  table <- if (case$type == 1) anova(fit) else suppressMessages(Anova(fit, type = case$type))
  table <- table[rownames(table) != "(Intercept)", ]
  list(term = rownames(table), df = table$Df, ss = table$`Sum Sq`, f = table$`F value`, p = table$`Pr(>F)`)
}

# Wald tests have no sums of squares, and only the terms' rows are stored.
wald_anova <- function(fit, type, v) {
  table <- suppressMessages(Anova(fit, type = type, vcov. = v$cov))[labels(terms(fit)), ]
  list(term = rownames(table), df = table$Df, f = table$F, p = pf(table$F, table$Df, v$df, lower.tail = FALSE))
}

of_types <- function(name, types, model) {
  setNames(lapply(types, function(type) c(model, list(type = type))), paste0(name, "_type", types))
}

anovas <- c(
  of_types("unbalanced", 1:3, case("carData/Moore", "conformity ~ fcategory * partner.status")),
  of_types("three_way", 1:3, case("carData/Salaries", "salary ~ rank * discipline * sex + yrs.service")),
  of_types("slopes_and_gaps", 1:3, case("carData/Prestige", "prestige ~ (education + income) * type")),
  of_types("weighted", 1:3, case("MASS/Insurance", "I(Claims / Holders) ~ Group * Age", weights = "Holders")),
  of_types("basis", 1:3, case("ISLR/Wage", "wage ~ poly(age, 3) + education * jobclass")),
  of_types("empty_cell", 1:2, case("datasets/mtcars", "mpg ~ wt + C(cyl) * C(gear)",
    "mpg ~ wt + factor(cyl) * factor(gear)")),
  of_types("empty_cells", 1:2, case("MASS/quine", "log1p(Days) ~ Eth + Sex * Age * Lrn"))
)

robust_anovas <- c(
  of_types("HC3", 2:3, case("carData/Moore", "conformity ~ fcategory * partner.status", vcov = hc("HC3"))),
  of_types("HC1_weighted", 2:3, case("carData/Prestige", "prestige ~ education * type + income",
    vcov = hc("HC1"), weights = "census")),
  of_types("clustered", 2:3, case("plm/Males", "wage ~ exper + ethn * union", vcov = cluster("nr")))
)

# `formula` is the largest model, and `smaller` are those before it.
answer_nested <- function(case) {
  data <- kept_rows(case)
  table <- do.call(anova, lapply(c(case$smaller, case$r), function(formula) fit_lm(case, data, formula)))
  list(df_resid = table$Res.Df, rss = table$RSS, df = table$Df, ss = table$`Sum of Sq`, f = table$F,
    p = table$`Pr(>F)`)
}

nested <- list(
  two = case("datasets/LifeCycleSavings", "sr ~ pop15 + pop75 + dpi + ddpi", smaller = vec("sr ~ pop15 + ddpi")),
  four = case("datasets/warpbreaks", "breaks ~ wool * tension",
    smaller = c("breaks ~ 1", "breaks ~ tension", "breaks ~ wool + tension")),
  by_span = case("ISLR/Wage", "wage ~ poly(age, 4)", smaller = c("wage ~ age", "wage ~ poly(age, 2)")),
  weighted = case("AER/CASchools", "read ~ income * grades + english", smaller = vec("read ~ income"),
    weights = "students")
)

# Diagnostics ---------------------------------------------------------------------------------------------

answer_influence <- function(case) {
  data <- kept_rows(case)
  fit <- fit_lm(case, data)
  rows <- union(some_rows(data), names(which.max(cooks.distance(fit))))
  columns <- list(fitted = fitted, residual = residuals, leverage = hatvalues, std_residual = rstandard,
    student_residual = rstudent, cooks_d = cooks.distance, dffits = dffits)
  inflation <- as.matrix(suppressMessages(vif(fit)))
  list(rows = as.integer(rows), augment = lapply(columns, function(measure) vec(measure(fit)[rows])),
    dfbetas = unname(dfbetas(fit)[rows, ]), gvif = vec(inflation[, 1]), term_df = tabulate(fit$assign))
}

influence <- list(
  numbers = case("datasets/LifeCycleSavings", "sr ~ pop15 + pop75 + dpi + ddpi"),
  factor_and_gaps = case("carData/Prestige", "prestige ~ education + log(income) + type"),
  interaction = case("carData/Duncan", "prestige ~ income * type + education"),
  basis = case("datasets/airquality", "Ozone ~ poly(Temp, 2) + Wind + Solar.R"),
  weighted = case("AER/CASchools", "read ~ income + english + lunch + grades", weights = "students"),
  zero_weights = case("carData/Prestige", "prestige ~ education + type", weights = "women")
)

answer_checks <- function(case) {
  fit <- fit_lm(case)
  e <- residuals(fit)
  moment <- function(power) mean((e - mean(e))^power)
  jb <- length(e) / 6 * (moment(3)^2 / moment(2)^3 + (moment(4) / moment(2)^2 - 3)^2 / 4)
  tests <- list(breusch_pagan = bptest(fit, studentize = TRUE), reset = resettest(fit, power = 2:3),
    breusch_godfrey = bgtest(fit, order = 1),
    jarque_bera = list(statistic = jb, p.value = pchisq(jb, 2, lower.tail = FALSE)))
  list(statistic = lapply(c(tests, list(durbin_watson = dwtest(fit))), function(test) unname(test$statistic)),
    p = lapply(tests, function(test) unname(test$p.value)))
}

checks <- list(
  well_behaved = case("datasets/LifeCycleSavings", "sr ~ pop15 + pop75 + dpi + ddpi"),
  curved = case("ISLR/Auto", "mpg ~ horsepower"),
  factor = case("carData/Salaries", "salary ~ rank + discipline + yrs.service"),
  gaps = case("datasets/airquality", "Ozone ~ Solar.R + Wind + Temp"),
  autocorrelated = case("AER/USMacroG", "consumption ~ dpi + tbill")
)

write_answers("inference.json", c("sandwich", "estimatr", "car", "lmtest"), list(
  covariances = answer_all(covariances, answer_covariance),
  hypotheses = answer_all(hypotheses, answer_hypothesis),
  estimates = answer_all(estimates, answer_estimate),
  anovas = answer_all(anovas, answer_anova),
  robust_anovas = answer_all(robust_anovas, answer_anova),
  nested = answer_all(nested, answer_nested),
  influence = answer_all(influence, answer_influence),
  checks = answer_all(checks, answer_checks)
))
