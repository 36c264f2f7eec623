# Answers from fixest. Each is also checked here against lm() with a dummy for every level.
source("common.R")
library(fixest)
setFixest_notes(FALSE)

cluster <- function(...) list(kind = "CR1", by = vec(c(...)))
hac <- function(lags, time) list(kind = "HAC", lags = lags, time = time)
hc1 <- list(kind = "HC1")

# A panel under the classical covariance, HC1 and any others that are named.
panel <- function(model, ...) c(model, list(vcovs = list(classical = list(kind = "classical"), HC1 = hc1, ...)))

cases <- list(
  one_effect = panel(case("plm/Grunfeld", "inv ~ value + capital | firm"),
    nested = cluster("firm"), not_nested = cluster("year"), two_way = cluster("firm", "year"),
    driscoll_kraay = hac(2, "year")),
  one_effect_weighted = panel(case("AER/Fatalities", "I(fatal / pop * 10000) ~ beertax + jail | state",
    weights = "pop"), nested = cluster("state"), not_nested = cluster("year")),
  nested_in_coarser_clusters = panel(case("plm/Produc", "log(gsp) ~ log(pcap) + log(emp) + unemp | state"),
    nested = cluster("region")),
  two_effects = panel(case("AER/Guns", "log(violent) ~ law + income + density | state + year"),
    nested = cluster("state"), two_way = cluster("state", "year"), driscoll_kraay = hac(3, "year")),
  two_effects_unbalanced = panel(case("plm/EmplUK", "log(emp) ~ log(wage) * log(capital) | firm + year"),
    nested = cluster("firm"), coarser = cluster("sector"), two_way = cluster("firm", "year")),
  two_effects_weighted = panel(case("plm/Cigar", "log(sales) ~ log(price) + log(ndi) | state + year",
    weights = "pop"), nested = cluster("state"), two_way = cluster("state", "year"),
    driscoll_kraay = hac(4, "year")),
  three_effects = panel(case("plm/Males", "wage ~ union + married + I(exper * exper) | nr + year + industry"),
    nested = cluster("nr"), not_nested = cluster("occupation"), two_way = cluster("nr", "occupation")),
  three_effects_weighted = panel(case("plm/Males", "wage ~ union + health | nr + year + occupation",
    weights = "school"), nested = cluster("nr")),
  combined = panel(case("plm/Produc", "log(gsp) ~ log(pc) + unemp | region:year"),
    nested = cluster("region"), not_nested = cluster("state")),
  # Each region's states and years form a group of their own, so nine dummies are redundant and not one.
  disconnected = panel(case("plm/Produc", "log(gsp) ~ log(pc) + unemp | state + region:year")),
  singletons = panel(case("AER/CASchools", "read ~ income + english | county"), nested = cluster("county")),
  singletons_combined = panel(case("plm/Males", "wage ~ union + married | nr:industry + year"),
    nested = cluster("nr")),
  singletons_and_gaps = panel(case("plm/Males", "wage ~ union + exper | nr + residence", weights = "school"),
    nested = cluster("nr")),
  absorbed_predictor = panel(case("plm/Males", "wage ~ union + school + married | nr"), nested = cluster("nr"))
)

# K.exact counts the true rank of the dummies. G.df = "conventional" gives each way of clustering its own G.
errors <- function(v, fit, dummies, data) {
  s <- switch(v$kind,
    classical = summary(fit, vcov = "iid", ssc = ssc(K.exact = TRUE)),
    HC1 = summary(fit, vcov = "hetero", ssc = ssc(K.exact = TRUE)),
    CR1 = summary(fit, cluster = reformulate(v$by), ssc = ssc(G.df = "conventional"), vcov_fix = FALSE),
    HAC = summary(fit, vcov = as.formula(sprintf("DK(%d) ~ %s", v$lags, v$time)),
      ssc = ssc(K.adj = FALSE, G.adj = FALSE))
  )
  # Clusters are left out: nested effects count in k for the dummies, and not for fixest.
  twin <- switch(v$kind,
    classical = vcov(dummies),
    HC1 = sandwich::vcovHC(dummies, type = "HC1"),
    HAC = sandwich::vcovPL(dummies, order.by = data[[v$time]], lag = v$lags, adjust = FALSE)
  )
  if (!is.null(twin)) agree(se(s), sqrt(diag(twin)[names(coef(fit))]))
  c(list(vcov = v, se = vec(se(s))), if (v$kind != "HAC") list(p = vec(pvalue(s))))
}

agree <- function(a, b) stopifnot(max(abs(a / b - 1)) < 1e-9)

answer <- function(case) {
  complete <- kept_rows(case)
  sides <- strsplit(case$r, " | ", fixed = TRUE)[[1]]
  fit <- feols(as.formula(paste(sides[1], "|", gsub(":", "^", sides[2]))), complete,
    weights = weights_of(case, complete), fixef.rm = "singletons", fixef.tol = 1e-11, fixef.keep_names = TRUE)
  data <- droplevels(complete[obs(fit), ])
  effects <- paste0("factor(paste(", gsub(":", ",", strsplit(sides[2], " + ", fixed = TRUE)[[1]]), "))")
  slopes <- sub("~", paste("~", paste(effects, collapse = " + "), "+"), sides[1])
  dummies <- fit_lm(case, data, slopes)
  agree(coef(fit), coef(dummies)[names(coef(fit))])
  agree(r2(fit, "r2"), summary(dummies)$r.squared)
  rows <- some_rows(data)
  predicted <- predict(fit, data[rows, ])
  agree(predicted, fitted(dummies)[rows])
  list(coef = vec(coef(fit)), aliased = vec(as.character(fit$collin.var)), nobs = nobs(fit),
    singletons = nrow(complete) - nobs(fit), df_resid = df.residual(dummies), sigma = sigma(dummies),
    r2 = r2(fit, "r2")[[1]], adj_r2 = summary(dummies)$adj.r.squared, within_r2 = r2(fit, "wr2")[[1]],
    rows = as.integer(rows), fitted = vec(predicted), errors = lapply(case$vcovs, errors, fit, dummies, data))
}

answers <- lapply(answer_all(cases, answer), function(case) case[names(case) != "vcovs"])
write_answers("fixest.json", c("fixest", "sandwich"), list(panels = answers))
