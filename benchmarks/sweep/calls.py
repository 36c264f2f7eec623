"""What the sweep times. Each call is an expression, which is also its label in the table.

Besides the names in `cases.Case`, it may use those of SUBJECTS. These are made anew, outside the clock,
for each repetition, so that no call finds its answer cached.
"""

PLAIN = "bh.ols(F, data)"

SUBJECTS = {
    "fit": PLAIN,
    "short": "bh.ols(SHORT, data)",
    "logged": 'bh.ols("log(w) ~ kind + x0 + x1", data)',
    "clustered": 'bh.ols(F, data, vcov=bh.Cluster("day"))',
    "absorbed": 'bh.ols(F + " | firm + day", data)',
    "event": 'bh.ols("y ~ i(day, treated, ref=0)", data)',
    "fits": 'bh.ols_each(F, data, "group")',
    "listed": "bh.ols_each([SHORT, F], data)",
    "summary": "fit.summary()",
    "diagnosis": "fit.diagnose()",
    "tested": 'fit.test("kind")',
    "means": 'fit.means("kind")',
    "slope": 'fit.slopes("x0")',
    "explanation": 'fit.explain("x0")',
    "effect": 'bh.ols("y ~ x0 * kind", data).explain("x0").effects[0]',
    "geometry": "fit.geometry()",
    "sensitivity": 'fit.sensitivity("x0", "x1")',
    "folds": "fit.cv(10, seed=1)",
    "ranking": "bh.compare([short, fit], seed=1)",
    "subsets": "bh.subsets(F, data)",
    "bootstrap": 'clustered.bootstrap("x0", seed=1)',
    "permutation": 'fit.permute("x0", reps=20, seed=1)',
    "simulation": "short.simulate(seed=1)",
    "distribution": "fit.sampling_distribution()",
    "plan": 'fit.plan("x0", effect=0.1, power=0.9)',
    "design": 'bh.design("~ a * b + I(a**2)", {"a": (0, 1), "b": (0, 1)}, n=12)',
    "saved": 'written(fit.save, "model.json")',
}

FITTING = """
bh.ols(F, data, weights="w")
bh.ols(F, data, counts="n")
bh.ols(F, data, where="x0 > 0")
bh.ols(F + " + x0:x1 + x2:kind + log(w)", data)
bh.ols(F + " + poly(w, 3)", data)
bh.ols(F + " + ns(w, 4)", data)
bh.ols(F + " + C(day)", data)
bh.ols(F + " + lag(y)", data, panel=("unit", "period"))
bh.ols(F + " | firm", data)
bh.ols(F + " | firm + day", data)
bh.ols(F + " | firm[w]", data)
bh.ols(F, bh.File(path))
bh.ols(F, bh.SQL(database, "select * from data"))
bh.ols_xy(X, y)
bh.from_moments("y ~ x", n=50, means={"x": 0, "y": 0}, cov=[[2, 1], [1, 2]])
fit.update(data)
fit.save("model.json")
bh.load(saved)
"""

COVARIANCES = """
bh.ols(F, data, vcov="HC0")
bh.ols(F, data, vcov="HC1")
bh.ols(F, data, vcov="HC2")
bh.ols(F, data, vcov="HC3")
bh.ols(F, data, vcov=bh.Cluster("day"))
bh.ols(F, data, vcov=bh.Cluster("firm"))
bh.ols(F, data, vcov=bh.Cluster("firm", "day"))
bh.ols(F, data, vcov=bh.Cluster("firm", kind="CR2")).df
bh.ols(F, data, vcov=bh.Cluster("firm", kind="CR3"))
bh.ols(F, data, vcov=bh.HAC())
bh.ols(F, data, vcov=bh.HAC(time="moment"))
bh.ols(F, data, vcov=bh.HAC(2, "period", unit="unit"))
bh.ols(F, data, vcov=bh.Conley("lat", "lon", km=10))
fit.with_vcov("HC1")
"""

INFERENCE = """
properties(fit, but=("fitted", "residuals"))
fit.summary()
fit.tidy()
fit.glance()
fit.test("kind")
fit.estimate("x0 / x1")
fit.equivalence("x0", 0.1)
fit.anova()
fit.anova(type=2)
fit.anova(type=3)
bh.anova(short, fit)
bh.interval(1, 0.5, 30)
absorbed.fixed_effects()
"""

ROWS = """
fit.fitted
fit.residuals
fit.design_matrix()
fit.augment()
absorbed.augment()
fit.dfbetas()
fit.predict(data)
fit.predict(data, "prediction")
logged.predict(data, scale="response")
absorbed.predict(data)
fit.predict_to("predictions.csv", data)
fit.partial("x0")
fit.project(y)
fit.hat_matrix()
"""

CHECKS = """
fit.vif()
fit.check()
fit.diagnose()
absorbed.diagnose()
short.diagnose()
bh.ols(F.replace("y", "bent", 1), data).diagnose()
"""

MEANING = """
fit.means("kind")
fit.means("kind", by="treated")
fit.means("kind", over="levels")
logged.means("kind", scale="response")
fit.differences("kind")
fit.differences("kind", versus="a")
clustered.differences("kind")
fit.slopes()
fit.slopes("x0", by="kind")
bh.ols(F + " + x0:x1 + x0:kind + I(x0**2)", data).slopes()
means.tidy()
slope.plan(effect=0.1, power=0.9)
fit.explain("x0")
fit.explain("kind")
fit.geometry()
fit.rss_at({"x0": [0, 1, 2]})
fit.sensitivity("x0", "x1")
sensitivity.tidy()
"""

MANY = """
bh.ols_each(F, data, "group")
bh.ols_each(F, data, "day")
bh.ols_each(F, data, "group", vcov="HC1")
bh.ols_each(F, data, "group", vcov=bh.Cluster("day"))
bh.ols_each(F, data, "group", vcov=bh.Cluster("day", kind="CR2"))
bh.ols_each(F, data, "group", vcov=bh.Cluster("day", kind="CR3"))
bh.ols_each(F, data, "group", vcov=bh.HAC(time="moment"))
bh.ols_each(F + " | period", data, "group")
bh.ols_each([SHORT, F], data)
fits.tidy()
fits.tidy(adjust="holm")
fits.glance()
fits.average()
fits.summary()
fits[0]
listed.tidy()
bh.rolling(F, data, 100)
bh.rolling(F, data, 100, time="moment")
fit.cv(10, seed=1)
fit.cv("loo")
fit.cv(by="day")
fit.cv(10, by="firm", seed=1)
folds.tidy()
bh.compare([short, fit], seed=1)
ranking.tidy()
bh.subsets(F, data)
subsets.tidy()
subsets.fit(3)
"""

RESAMPLING = """
clustered.bootstrap("x0", seed=1)
clustered.bootstrap(method="pairs", reps=999, seed=1)
fit.bootstrap("x0", reps=99, seed=1)
fit.bootstrap(method="pairs", reps=99, seed=1)
bootstrap.tidy()
fit.permute("x0", reps=20, seed=1)
permutation.tidy()
"""

PLANNING = """
fit.simulate(seed=1)
fit.simulate(errors="skewed", vcov="HC1", reps=20, seed=1)
bh.simulate(F, data, seed=1)
simulation.tidy()
fit.sampling_distribution()
distribution.marginal("x0")
distribution.ellipse("x0", "x1")
distribution.sample(1000, seed=1)
distribution.sigma_interval()
fit.plan("x0", effect=0.1, power=0.9)
bh.plan("~ treated", {"treated": [0, 1]}, "treated", sigma=2, effect=0.4, power=0.9)
bh.design("~ a * b + I(a**2)", {"a": (0, 1), "b": (0, 1)}, n=12)
design.run_sheet(seed=1)
"""

PLOTS = """
fit.plot("diagnostics")
fit.plot("fit", "x0")
fit.plot("coefficients")
event.plot("event")
fit.plot("added_variable", "x0")
fit.plot("rss", ("x0", "x1"))
fit.plot("projection")
fit.plot("ellipse")
means.plot()
sensitivity.plot()
subsets.plot()
bootstrap.plot()
permutation.plot()
simulation.plot()
plan.plot()
design.plot()
"""

OUTPUT = """
bh.table([short, fit])
bh.table([short, fit], "latex")
bh.export(fit, "results.xlsx")
bh.export(fit, "results.docx")
bh.export(fit, "results.tex")
fit.report("report.html")
bh.report([short, fit], "report.html")
"""

RESULTS = (
    "fits summary diagnosis tested means explanation effect geometry sensitivity folds ranking subsets "
    "bootstrap permutation simulation distribution plan design"
)
SHOWING = "\n".join(f"str({name}), properties({name})" for name in RESULTS.split())

COMMANDS = """
betahat("columns", path)
betahat("fit", path, F)
betahat("fit", path, F, "--json")
betahat("means", path, F, "kind")
betahat("differences", path, F, "kind")
betahat("slopes", path, F)
betahat("compare", path, SHORT, F)
betahat("predict", saved, path, "--output", "predictions.csv")
betahat("predict", saved, path)
betahat("explain", path, F, "x0")
betahat("plan", path, F, "x0", "--effect", "0.1", "--power", "0.9")
"""

_GROUPS = [FITTING, COVARIANCES, INFERENCE, ROWS, CHECKS, MEANING, MANY, RESAMPLING, PLANNING]
_GROUPS += [PLOTS, OUTPUT, SHOWING, COMMANDS]
CALLS = [call for group in _GROUPS for call in group.strip().splitlines()]

# Its result has rows times rows entries; and a Python loop hands over each row of SQLite.
MOST_ROWS = {"fit.hat_matrix()": 5_000, 'bh.ols(F, bh.SQL(database, "select * from data"))': 200_000}
