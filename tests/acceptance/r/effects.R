# Varying slopes from fixest, and leverage under absorbed effects from estimatr.
source("common.R")
library(fixest)
library(estimatr)
setFixest_notes(FALSE)

# fixest counts every slope as free. `spare` is how many are not, so that both use the true rank.
slopes <- list(
  trends = case("plm/EmplUK", "log(emp) ~ log(wage) + capital | firm[year]", cluster = "firm", spare = 0),
  trends_and_years = case("plm/EmplUK", "log(emp) ~ log(wage) | firm[year] + year", cluster = "sector", spare = 1),
  two_slopes_weighted = case("plm/EmplUK", "log(emp) ~ log(wage) | sector[capital, output] + year",
    cluster = "firm", weights = "output", spare = 0),
  slopes_of_a_smaller_effect = case("sampleSelection/nlswork", "ln_wage ~ tenure | idcode + year[hours]",
    cluster = "idcode", spare = 0)
)

with_slopes <- function(case) {
  data <- kept_rows(c(case, list(vcov = list(by = case$cluster))))
  fit <- feols(as.formula(case$r), data, weights = weights_of(case, data), fixef.rm = "singletons", fixef.tol = 1e-11)
  df <- degrees_freedom(fit, "resid", vcov = "iid")
  list(coef = vec(coef(fit)), nobs = nobs(fit), df = df + case$spare, rss = sum(resid(fit)^2 * (weights(fit) %||% 1)),
    se = vec(se(fit, vcov = "iid") * sqrt(df / (df + case$spare))),
    clustered = if (!case$spare) vec(se(fit, cluster = case$cluster)))
}

employment <- function(effects, kind, ...) case("plm/EmplUK", paste("log(emp) ~ log(wage) + capital |", effects), kind = kind, ...)
robust <- list(
  hc2 = employment("firm + year", "HC2"),
  hc3 = employment("firm + year", "HC3"),
  hc3_weighted = employment("firm + year", "HC3", weights = "output"),
  cr2_nested = employment("firm + year", "CR2", cluster = "firm"),
  cr2_few = employment("firm + year", "CR2", cluster = "sector"),
  cr2_across = employment("firm", "CR2", cluster = "year"),
  cr2_two_across = case("wooldridge/wagepan", "lwage ~ union + married | nr + year", kind = "CR2", cluster = "exper"),
  cr2_nested_weighted = employment("firm + year", "CR2", cluster = "firm", weights = "output"),
  cr2_across_weighted = employment("firm + year", "CR2", cluster = "year", weights = "capital")
)

with_leverage <- function(case) {
  data <- kept_rows(c(case, list(vcov = list(by = case$cluster))))
  sides <- strsplit(case$r, " | ", fixed = TRUE)[[1]]
  options <- list(weights = weights_of(case, data), clusters = if (!is.null(case$cluster)) data[[case$cluster]])
  # estimatr absorbs no effects under CR2 with weights, so there they are dummies.
  model <- if (case$kind == "CR2" && !is.null(case$weights)) {
    list(as.formula(paste(sides[1], "+", gsub("(\\w+)", "factor(\\1)", sides[2]))))
  } else {
    list(as.formula(sides[1]), fixed_effects = as.formula(paste("~", sides[2])))
  }
  fit <- do.call(lm_robust, c(model, list(data = data, se_type = case$kind), Filter(Negate(is.null), options)))
  slopes <- attr(terms(as.formula(sides[1])), "term.labels")
  list(coef = vec(coef(fit)[slopes]), se = vec(fit$std.error[slopes]), p = vec(fit$p.value[slopes]))
}

write_answers("effects.json", c("fixest", "estimatr"),
  list(slopes = answer_all(slopes, with_slopes), robust = answer_all(robust, with_leverage)))
