# Stores what R's terms() makes of each formula. Run from this folder: Rscript terms.R
chosen <- c(
  "a", "1", "0", "-1", "a - 1", "0 + a", "-1 + a", "a + -1", "a - 0", "0 + a + 1", "1 + a + 0", "(a - 1) + b",
  "a - (b - 1)", "a + + b", "a + a", "a - b", "a - a + a", "b - b + a:b", "a:b + b + a", "b:a + a:b", "a:a",
  "a*b*c", "a*b*c - a:b:c", "a*b - b:a", "a*(b + c)*d", "(a + b):(c + d)", "a*b:c", "a:b*c",
  "a/b", "a/b/c", "a/(b + c)", "(a + b)/c", "a*b/c", "a/b*c", "a + b %in% a", "(a + b) %in% (c + d)",
  "a:b %in% c", "a*b %in% c", "(a + b + c)^2", "(a + b + c + d)^3", "(a + b)^9", "(a:b + c)^2",
  "(a + b + c)^2 - a:b", "(a + b)^2:c", "(d + c + b + a)**2", ".", ". - b", ". - 1", ".^2", "(. - a)^2", ".*a",
  "d:a + .", ". + d:a", ".:b", "log(a)*b", "b:log(a) + log(a)", "a + offset(b)", "offset(b) + a*c - 1"
)

leaf <- function() sample(c(letters[1:5], "."), 1, prob = c(rep(1, 5), 0.2))
random <- function(depth) {
  if (depth == 0) return(leaf())
  parts <- replicate(sample(2:3, 1), random(sample(depth, 1) - 1))
  operators <- sample(c("+", "+", "*", ":", "/", "%in%"), length(parts) - 1, replace = TRUE)
  text <- paste(c(rbind(parts, c(operators, ""))), collapse = " ")
  switch(sample(4, 1),
    trimws(text),
    sprintf("(%s)", trimws(text)),
    sprintf("(%s+ a + d - %s)", text, sample(c("b", "c", "a:b", "e:a"), 1)),
    sprintf("(%s+ c + b)^%d", text, sample(2:3, 1))
  )
}
set.seed(1)
formulas <- paste("y ~", unique(c(chosen, replicate(250, random(3)))))

data <- data.frame(a = 0, b = 0, y = 0, c = 0, d = 0, e = 0)
rows <- vapply(formulas, function(text) {
  expanded <- terms(as.formula(text), data = data)
  paste(text, attr(expanded, "intercept"), paste(attr(expanded, "term.labels"), collapse = " "), sep = ";")
}, "")
writeLines(c(paste("# formula;intercept;terms from", R.version.string), rows), "terms.txt")
