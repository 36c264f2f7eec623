"""`Fit`: the facade over a solved model and its covariance.

Lower layers that only some methods need are imported there, which keeps a program's first fit quick.
The examples use ``fit = bh.ols("body_mass_g ~ flipper_length_mm + species", "examples/penguins.csv")``.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from betahat.api.habits import refuse_foreign_attribute
from betahat.api.notices import warn
from betahat.api.summaries import Diagnosis, Summary
from betahat.arguments import Seed, checked_level, checked_numbers, names_in, unlisted
from betahat.caching import cached_property
from betahat.core.arrays import Floats
from betahat.core.doubled import rounded, square_root
from betahat.covariance.clustered import Cluster
from betahat.covariance.covariance import Covariance
from betahat.covariance.kinds import CLASSICAL, Vcov, as_given, kind_of
from betahat.errors import RequestError
from betahat.inference import notes
from betahat.inference.estimates import Estimates
from betahat.inference.specification import with_vcov
from betahat.inference.wald import Test, overall
from betahat.model.model import Model
from betahat.present.page import Displayed, Page
from betahat.present.pages.summary import summary_page
from betahat.present.result_frames import Table, make_table
from betahat.sources import Flavour, open_source

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    from betahat.api.explanations import Explanation, Geometry
    from betahat.api.margins import Marginal
    from betahat.api.planning import Plan
    from betahat.api.reporting import Reportable
    from betahat.api.resampling import Bootstrap, Permutation
    from betahat.api.sampling import SamplingDistribution
    from betahat.api.sensitivity import Sensitivity
    from betahat.api.simulation import Simulation
    from betahat.api.validation import CrossValidation
    from betahat.diagnostics.finding import Finding
    from betahat.planning.simulation.noise import Errors
    from betahat.prediction.averages import Over
    from betahat.prediction.margins import Adjust
    from betahat.prediction.predictor import Interval
    from betahat.prediction.response_scale import ScaleName
    from betahat.resampling.bootstrap import Method


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Displayed):
    """A fitted linear model. It never changes; print it for the summary.

    Tables are pandas frames where the data was one, and otherwise polars frames. Row-wise results
    have one row per input row, with NaN where the row was dropped.

    >>> import betahat as bh
    >>> fit = bh.ols("body_mass_g ~ flipper_length_mm + species", "examples/penguins.csv")
    >>> list(fit.coef)
    ['Intercept', 'flipper_length_mm', 'species[T.Chinstrap]', 'species[T.Gentoo]']
    """

    _model: Model
    _covariance: Covariance
    _flavour: Flavour

    @cached_property
    def _coefficients(self) -> Estimates:
        return Estimates.coefficients(self._model, self._covariance)

    @cached_property
    def _absences(self) -> list[str]:
        return list(notes.absences(self._model, self._coefficients, lambda: self.f))

    def _by_name(self, values: Floats) -> dict[str, float]:
        return dict(zip(self._model.names, values.tolist(), strict=True))

    def _table(self, columns: Mapping[str, Any]) -> Table:
        return make_table(columns, self._flavour)

    def _row_table(self, columns: Mapping[str, Any]) -> Table:
        return make_table(columns, self._flavour, self._model.need_rows("This").source.index)

    def _row_values(self, name: str, values: Floats) -> Any:
        return self._row_table({name: values})[name] if self._flavour == "pandas" else values

    def _page(self) -> Page:
        return self.summary()._page()

    # Estimates

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._model.design.bound.formula.text

    @property
    def coef(self) -> dict[str, float]:
        """Each column's coefficient, in design order; NaN where it is aliased."""
        return self._by_name(self._coefficients.values)

    @property
    def se(self) -> dict[str, float]:
        """Each coefficient's standard error."""
        return self._by_name(self._coefficients.se)

    @property
    def t(self) -> dict[str, float]:
        """Each coefficient over its standard error: z where sigma is known."""
        return self._by_name(self._coefficients.t)

    @property
    def p(self) -> dict[str, float]:
        """The two-sided p-value of each coefficient."""
        return self._by_name(self._coefficients.p)

    @property
    def df(self) -> dict[str, float]:
        """The degrees of freedom of each t statistic, which depend on the covariance."""
        return self._by_name(self._coefficients.df)

    @property
    def cov(self) -> Floats:
        """The covariance matrix of the coefficients, in design order."""
        return self._coefficients.matrix()

    @property
    def vcov(self) -> Any:
        """The kind of covariance."""
        return as_given(self._covariance.kind)

    # The model as a whole

    @property
    def nobs(self) -> int:
        """The rows used, each as often as its count."""
        return self._model.nobs

    @property
    def df_resid(self) -> int:
        """`nobs` less the rank, fixed effects included."""
        return self._model.df_resid

    @property
    def sigma(self) -> float:
        """The standard deviation of the errors: sqrt(rss / df_resid), unless it was given."""
        return self._model.sigma

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals."""
        return rounded(self._model.rss)

    @property
    def r2(self) -> float:
        """The share of variance explained: about the mean if the columns span a constant, else about zero."""
        return self._model.r2

    @property
    def adj_r2(self) -> float:
        """`r2`, adjusted for the number of coefficients."""
        return self._model.adj_r2

    @property
    def within_r2(self) -> float:
        """The share explained of what the fixed effects leave. NaN for a fit without any."""
        return self._model.within_r2

    @property
    def loglik(self) -> float:
        """The normal log-likelihood."""
        return self._model.loglik

    @property
    def aic(self) -> float:
        """Akaike's criterion. An estimated sigma counts as a parameter, as in R."""
        return self._model.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion, counted as `aic` is."""
        return self._model.bic

    @cached_property
    def f(self) -> Test:
        """The test that all slopes are zero."""
        return overall(self._model, self._covariance)

    @property
    def aliased(self) -> list[str]:
        """The columns that are combinations of earlier ones, and so have no coefficient."""
        return self._model.aliased

    @property
    def notes(self) -> list[str]:
        """Why each statistic that is NaN does not exist, and anything else that a reader should know."""
        return list(
            dict.fromkeys([*self._absences, *notes.remarks(self._model), *self._covariance.remarks()])
        )

    @property
    def dropped(self) -> dict[str, int]:
        """How many rows were dropped for each reason. A row counts under the first that applies."""
        return dict(self._model.row_counts.dropped)

    @property
    def digits(self) -> float:
        """A lower estimate of the correct digits in every coefficient, given the float64 inputs."""
        return self._model.digits

    def summary(self, level: float = 0.95) -> Summary:
        """What the fit prints as, with intervals at any level.

        >>> print(fit.summary(level=0.9))
        Ordinary least squares: body_mass_g ~ flipper_length_mm + species
        342 rows used; 2 dropped (2 missing body_mass_g).
        ...
        """
        return Summary(
            summary_page(self._model, self._coefficients, self.f, self.notes, checked_level(level))
        )

    def tidy(self, level: float = 0.95) -> Table:
        """One row per coefficient.

        >>> fit.tidy().columns
        ['term', 'estimate', 'se', 'statistic', 'p', 'low', 'high']
        """
        return self._table(self._coefficients.columns(level))

    def glance(self) -> Table:
        """One row of statistics of the whole model.

        >>> round(fit.glance()["r2"][0], 4)
        0.7826
        """
        from betahat.inference.glance import glance

        return self._table(
            {name: [value] for name, value in glance(self._model, self._covariance, self.f).items()}
        )

    def fixed_effects(self) -> Table:
        """The absorbed effects: effect, level, estimate. The first level of each later effect is zero.

        >>> absorbed = bh.ols("body_mass_g ~ flipper_length_mm | species", "examples/penguins.csv")
        >>> [(level, round(estimate)) for _, level, estimate in absorbed.fixed_effects().rows()]
        [('Adelie', -4031), ('Chinstrap', -4238), ('Gentoo', -3765)]
        """
        if not self._model.effects:
            raise RequestError('This fit has no fixed effects. Put them after a bar: "y ~ x | firm + year".')
        return self._table(self._model.effects.table(self._model.design.bound))

    # Rows

    @property
    def fitted(self) -> Any:
        """The fitted values: a Series for pandas data, and otherwise an array."""
        return self._row_values("fitted", self._model.by_row("fitted", lambda chunk: chunk.fitted))

    @property
    def residuals(self) -> Any:
        """The response less the fitted values, not weighted."""
        return self._row_values("residual", self._model.by_row("residuals", lambda chunk: chunk.residual))

    def design_matrix(self) -> Table:
        """The model's columns, row by row. Nothing else ever builds them.

        >>> fit.design_matrix().row(0)
        (1.0, 181.0, 0.0, 0.0)
        """
        return self._row_table(dict(zip(self._model.names, self._model.design_matrix(), strict=True)))

    def augment(self) -> Table:
        """Each row's fitted value, residual, leverage and influence.

        >>> fit.augment().columns
        ['fitted', 'residual', 'leverage', 'std_residual', 'student_residual', 'cooks_d', 'dffits']
        """
        from betahat.diagnostics import influence

        return self._row_table(influence.augment(self._model))

    def dfbetas(self) -> Table:
        """How far each row moves each coefficient, in classical standard errors.

        >>> fit.dfbetas().shape
        (344, 4)
        """
        from betahat.diagnostics import influence

        return self._row_table(dict(zip(self._model.names, influence.dfbetas(self._model), strict=True)))

    def predict(
        self, new: Any = None, interval: Interval = None, level: float = 0.95, *, scale: ScaleName = "model"
    ) -> Table:
        """Predict new rows: fitted, se and extrapolated; with an `interval`, also low and high.

        A "confidence" interval is for the mean, and a "prediction" interval for one new response.
        A row is `extrapolated` where a number lies outside its column's range in the fit, or where the
        numbers together lie far outside their cloud.

        Where the formula transforms the response, the column `scale` names what is predicted.
        `scale="response"` undoes a logarithm or a square root, with Duan's smearing for the mean.

        >>> new = {"flipper_length_mm": [200, 250], "species": ["Adelie", "Gentoo"]}
        >>> [(round(row["fitted"]), row["extrapolated"]) for row in fit.predict(new).to_dicts()]
        [(4110, False), (6412, True)]
        """
        from betahat.api import predicting

        predictor = predicting.predictor_of(self._model, self._covariance, interval, level, scale)
        return predicting.predict(predictor, self._flavour, new)

    def predict_to(
        self,
        path: str | os.PathLike[str],
        new: Any,
        interval: Interval = None,
        level: float = 0.95,
        ids: str | Sequence[str] = (),
        *,
        scale: ScaleName = "model",
    ) -> None:
        """Write `predict`'s table to a CSV file, in bounded memory, after the `ids` columns of `new`.

        >>> fit.predict_to("predictions.csv", "examples/penguins.csv", ids="island")
        >>> with open("predictions.csv") as file:
        ...     print(file.readline())
        island,fitted,se,extrapolated
        """
        from betahat.api import predicting
        from betahat.api.new_rows import new_rows
        from betahat.storage.output_files import PREDICTIONS, replacing

        predictor = predicting.predictor_of(self._model, self._covariance, interval, level, scale)
        names = names_in("ids", ids)
        source = new_rows(new, self._model.design.bound)
        with replacing(path, (*self._model.input_files, *source.files), PREDICTIONS) as file:
            predicting.write_predictions(predictor, file, source, names)

    # Inference

    def with_vcov(self, vcov: Vcov) -> Fit:
        """A new fit whose every test, interval and table uses this covariance.

        >>> round(fit.with_vcov("HC3").se["flipper_length_mm"], 3)
        2.904
        """
        return new_fit(*with_vcov(self._model, kind_of(vcov)), self._flavour)

    def test(self, *restrictions: str | Sequence[str]) -> Test:
        """Test restrictions jointly. A term's name stands for all its coefficients being zero.

        >>> fit.test("species")
        species = 0: F(2, 338) = 18.39, p = 2.62e-08
        """
        from betahat.inference import hypotheses

        texts = unlisted(restrictions)
        test = hypotheses.test(self._model, self._covariance, texts)
        return _warned_of(_with_conditions(test, self._model, texts))

    def estimate(self, *expressions: str | Sequence[str], level: float = 0.95) -> Table:
        """Functions of the coefficients, as `tidy` shows those. Non-linear ones use the delta method.

        >>> round(fit.estimate("species[T.Gentoo] - species[T.Chinstrap]")["estimate"][0], 1)
        473.3
        """
        from betahat.inference import hypotheses

        found, reasons = hypotheses.estimate(self._model, self._covariance, unlisted(expressions))
        warn(reasons)
        return self._table(found.columns(level))

    def equivalence(self, expression: str, margin: float) -> Test:
        """Is an effect too small to matter? A small p says that it lies within `margin` of zero.

        >>> fit.equivalence("species[T.Chinstrap]", margin=400).p < 0.05
        True
        """
        from betahat.inference import hypotheses

        return _warned_of(hypotheses.equivalence(self._model, self._covariance, expression, margin))

    def bootstrap(
        self,
        *expressions: str | Sequence[str],
        method: Method = "wild",
        reps: int = 9999,
        level: float = 0.95,
        seed: Seed = None,
    ) -> Bootstrap:
        """P-values and intervals without the normal model: of these expressions, or of every coefficient.

        "wild" flips the signs of the residuals under the null, and suits few clusters. "pairs" draws with
        replacement, and takes non-linear expressions too. Both keep the fit's clusters whole.

        >>> found = fit.bootstrap("species[T.Gentoo] - species[T.Chinstrap]", seed=1)
        >>> round(found.low, -2), round(found.high, -2)
        (300.0, 600.0)
        """
        from betahat.api.resampling import bootstrap_of

        texts = unlisted(expressions)
        return bootstrap_of(self._model, self._covariance, self._flavour, texts, method, reps, level, seed)

    def permute(
        self,
        column: str,
        within: str | None = None,
        *,
        term: str | None = None,
        reps: int = 9999,
        seed: Seed = None,
    ) -> Permutation:
        """Test a column of the data by reassigning it, as a randomised experiment might have.

        It moves by whole clusters where it is constant within the fit's, and stays `within` the groups of
        another column. Every term that reads it is rebuilt; `term` names the coefficient to test.

        >>> fit.permute("flipper_length_mm", within="species", reps=1000, seed=1).p
        0.001
        """
        from betahat.api.resampling import permutation_of

        return permutation_of(self._model, self._covariance, self._flavour, column, within, term, reps, seed)

    def anova(self, type: int = 1) -> Table:
        """Analysis of variance of type 1 (sequential), 2 or 3: term, df, ss, ms, f, p.

        >>> fit.anova(type=2)["df"].to_list()
        [1, 2, 338]
        """
        from betahat.inference import anova

        columns, reasons = anova.anova(self._model, self._covariance, type)
        warn(reasons)
        return self._table(columns)

    def vif(self) -> Table:
        """Each term's generalised variance inflation factor: term, df, gvif.

        >>> round(fit.vif()["gvif"][0], 2)
        4.51
        """
        from betahat.diagnostics import collinearity

        return self._table(collinearity.vif(self._model))

    @cached_property
    def _findings(self) -> list[Finding]:
        from betahat.diagnostics import checks

        return checks.check(self._model, self._covariance)

    def check(self) -> Table:
        """Check the assumptions: check, statistic, p, advice. `diagnose` prints the same as prose.

        `statistic` and `p` are the textbook test's. The verdicts allow for small samples and for the
        number of checks, so take them from `diagnose().flagged`.

        >>> fit.check()["check"].to_list()[:3]
        ['breusch_pagan', 'reset', 'breusch_godfrey']
        """
        columns = {
            name: [getattr(own, name) for own in self._findings] for name in ("check", "statistic", "p")
        }
        return self._table(columns | {"advice": [own.advice() for own in self._findings]})

    def diagnose(self) -> Diagnosis:
        """The results of `check`, to be read. Its `flagged` lists the checks that found something.

        >>> "reset" in fit.diagnose().flagged
        True
        """
        return Diagnosis(tuple(self._findings))

    def cv(
        self, folds: int | Literal["loo"] | None = None, by: str | None = None, seed: Seed = None
    ) -> CrossValidation:
        """Cross-validate: predict each fold from a fit that has learned only from the others.

        `folds` is how many, 10 by default, or "loo" to leave out one row at a time. `by` leaves out one
        group at a time, or with a number of `folds` keeps each group whole. The fit's clusters stay whole.

        >>> round(fit.cv("loo").rmse), round(fit.cv(by="year").rmse)
        (377, 395)
        """
        from betahat.api.validation import CrossValidation, checked_scheme
        from betahat.many.cross_validation import validate

        scheme, kind = checked_scheme(folds, by, seed), self._covariance.kind
        result = CrossValidation(validate(self._model, scheme.keeping_whole([kind])), kind, self._flavour)
        warn(result.notes)
        return result

    # Means, differences and slopes

    def means(
        self,
        column: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        over: Over = "rows",
        scale: ScaleName = "model",
        level: float = 0.95,
    ) -> Marginal:
        """The mean response at each level of a column, or of several, adjusted for the other columns.

        Over "rows", the column is set in every row of the fit and the predictions are averaged with the
        fit's weights, within the groups of `by`. Over "levels", the other factors' levels count equally
        and numbers stand at their means. `at` sets columns, as in {"age": [30, 50]}; it also gives the
        values of a `column` of numbers. `scale="response"` undoes a logarithm or a square root.

        >>> fit.means("species").tidy()["estimate"].round().to_list()
        [4147.0, 3940.0, 4414.0]
        """
        from betahat.api.margins import marginal
        from betahat.prediction.margins import means

        return marginal(
            means(self._model, self._covariance, column, by, at, over, scale, level), self._flavour
        )

    def differences(
        self,
        column: str,
        versus: Any = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        over: Over = "rows",
        adjust: Adjust = "auto",
        level: float = 0.95,
    ) -> Marginal:
        """Differences of `means`: each later level less each earlier one, or each level less `versus`.

        P-values and intervals hold for all the comparisons within one combination of `by` and `at`.
        `adjust="auto"` is Tukey's method for all pairs, Dunnett's with `versus`, and the multivariate t
        under a robust covariance. The others are "holm" and "none".

        >>> fit.differences("species", versus="Adelie").tidy()["contrast"].to_list()
        ['Chinstrap - Adelie', 'Gentoo - Adelie']
        """
        from betahat.api.margins import marginal
        from betahat.prediction.margins import differences

        found = differences(self._model, self._covariance, column, versus, by, at, over, adjust, level)
        return marginal(found, self._flavour)

    def slopes(
        self,
        column: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        over: Over = "rows",
        level: float = 0.95,
    ) -> Marginal:
        """The average change in the response per unit of a column, through every term that reads it.

        With no `column`, that of every column of numbers. `by`, `at` and `over` are as in `means`.

        >>> crossed = bh.ols("body_mass_g ~ flipper_length_mm * species", "examples/penguins.csv")
        >>> crossed.slopes(by="species").tidy()["estimate"].round(1).to_list()
        [32.8, 34.6, 54.6]
        """
        from betahat.api.margins import marginal
        from betahat.prediction.margins import slopes

        return marginal(slopes(self._model, self._covariance, column, by, at, over, level), self._flavour)

    # Explaining

    def explain(self, term: str, level: float = 0.95) -> Explanation:
        """Say what a coefficient or a whole term means, how large it is, and why it is so uncertain.

        It needs no rows. Print the result, or read its numbers:

        >>> bills = bh.ols("bill_depth_mm ~ bill_length_mm + species", "examples/penguins.csv")
        >>> found = bills.explain("bill_length_mm")
        >>> round(found.simple_slope, 3), round(found.estimate, 3)
        (-0.085, 0.2)
        """
        from betahat.api.explanations import explanation

        return explanation(self._model, self._covariance, term, checked_level(level), lambda: self.notes)

    def sensitivity(
        self,
        term: str,
        benchmark: str | Sequence[str] | None = None,
        *,
        times: float | Sequence[float] | None = None,
        level: float = 0.95,
    ) -> Sensitivity:
        """How strong an omitted variable would have to be to change a finding (Cinelli and Hazlett, 2020).

        With a `benchmark`, one or more of the other predictors, it also bounds the estimate under a variable
        that is so many `times` as strong: 1, 2 and 3 by default. It needs no rows.

        >>> round(fit.sensitivity("flipper_length_mm").robustness_value, 3)
        0.506
        """
        from betahat.api.sensitivity import sensitivity

        return sensitivity(self._model, self._covariance, self._flavour, term, benchmark, times, level)

    def partial(self, term: str) -> Table:
        """The column `x` and the response `y`, each less its regression on the model's other columns.

        The slope of y on x, with the fit's weights, is the coefficient. For a term of several columns, x is
        what the term adds to the fitted values, and the slope is one.

        >>> left = fit.partial("flipper_length_mm")
        >>> round(bh.ols("y ~ x", left).coef["x"], 3), round(fit.coef["flipper_length_mm"], 3)
        (40.705, 40.705)
        """
        from betahat.explain.geometry import residualised
        from betahat.explain.target import Target

        x, y = residualised(Target.named(self._model, term))
        return self._row_table({"x": x, "y": y})

    def geometry(self) -> Geometry:
        """The right triangle that the response, the fitted values and the residuals form.

        >>> import math
        >>> round(math.cos(fit.geometry().angle) ** 2, 4), round(fit.r2, 4)
        (0.7826, 0.7826)
        """
        from betahat.api.explanations import Geometry
        from betahat.explain.geometry import triangle
        from betahat.present.pages.geometry import geometry_page

        found = triangle(self._model)
        return Geometry(**vars(found), _content=geometry_page(self._model, found))

    def project(self, v: ArrayLike) -> Any:
        """The combination of the model's columns that lies nearest to `v`: the hat matrix times `v`.

        `v` has a number for each input row, and the result is then like `fitted`; or it has one for each
        row used, and so has the resulting array.

        >>> import numpy as np
        >>> bool(np.nanmax(np.abs(fit.project(fit.residuals))) < 1e-9)
        True
        """
        from betahat.explain import geometry

        values, index = checked_numbers(v, "The vector"), self._model.need_rows("project").source.index
        whole = values.shape == (self._model.row_counts.read,)
        own = getattr(v, "index", None)
        if whole and index is not None and hasattr(own, "equals") and not index.equals(own):
            raise RequestError(
                "The vector's index is not that of the data, so its rows may be in another order. "
                "Reindex it, or pass its to_numpy() to match rows by position."
            )
        projected = geometry.project(self._model, values)
        return self._row_values("projection", projected) if whole else projected

    def hat_matrix(self) -> Floats:
        """H = X inv(X'WX) X'W, which turns the response into the fitted values, for the rows used.

        It is square, so it is limited to 10,000 rows; `project` multiplies by it at any size.

        >>> hat = fit.hat_matrix()
        >>> hat.shape, round(float(hat.trace()), 9)
        ((342, 342), 4.0)
        """
        from betahat.explain import geometry

        return geometry.hat_matrix(self._model)

    def rss_at(self, coefficients: Mapping[str, ArrayLike], *, refit: bool = False) -> Any:
        """The weighted sum of squared residuals at other values of some coefficients.

        The rest stay at their estimates, or with `refit` move to their best values. Numbers give a float;
        arrays broadcast, so one gives a parabola, and a column with a row gives contours. It needs no rows.

        >>> (fit.rss_at({"flipper_length_mm": [39.7054, 40.7054, 41.7054]}) / fit.rss).round(2).tolist()
        [1.29, 1.0, 1.29]
        """
        from betahat.explain import minimum

        if refit not in (True, False):
            raise RequestError(f"refit must be True or False, not {refit!r}.")
        values = minimum.rss_at(self._model, coefficients, refit)
        return values if values.ndim else float(values)

    # Planning

    def sampling_distribution(self) -> SamplingDistribution:
        """How the estimates would vary together over repeated samples, under this fit's covariance.

        >>> print(fit.sampling_distribution())
        Sampling distribution of the coefficients for body_mass_g
        ...
        """
        from betahat.api.sampling import SamplingDistribution
        from betahat.planning.joint_distribution import JointDistribution

        return SamplingDistribution(JointDistribution(self._model, self._covariance))

    def simulate(
        self,
        *,
        beta: Mapping[str, float] | Sequence[float] | None = None,
        sigma: float | None = None,
        errors: Errors = "normal",
        mean: Any = None,
        vcov: Vcov | None = None,
        reps: int = 10_000,
        level: float = 0.95,
        seed: Seed = None,
    ) -> Simulation:
        """`bh.simulate` on this fit's rows, with its weights, covariance, coefficients and sigma.

        `beta` may change just some coefficients. A function for `errors` draws in the response's own units,
        unless `sigma` is given to multiply them.

        >>> found = fit.simulate(errors="heteroskedastic", vcov="HC3", reps=2000, seed=1)
        >>> found.target == fit.coef, found.coverage["flipper_length_mm"] > 0.93
        (True, True)
        """
        from betahat.api.simulation import SimulationRequest

        kind = kind_of(self.vcov if vcov is None else vcov)
        request = SimulationRequest(beta, mean, errors, kind, reps, level, seed)
        return request.run_on_fit(self._model, self._covariance.kind, sigma)

    def plan(
        self,
        term: str,
        *,
        n: int | None = None,
        se: float | None = None,
        effect: float | None = None,
        power: float | None = None,
        alpha: float = 0.05,
        spread: float = 1.0,
        clusters: int | None = None,
    ) -> Plan:
        """Plan a study that repeats this pilot's design, for a coefficient or an expression such as "a - b".

        Give `se`, or `effect` and `power`, for the smallest sufficient `n`. Give `n` alone for the standard
        error, with `effect` for the power, or with `power` for the smallest effect. The test is two-sided
        at `alpha`. `spread` widens the term's column by that factor. With clustered errors the study is
        made of whole clusters, and `clusters` may stand in for `n`.

        >>> fit.plan("flipper_length_mm", effect=5, power=0.9).n
        1358
        >>> round(fit.plan("species[T.Gentoo]", n=200, effect=300).power, 3)
        0.669
        """
        from betahat.api.planning import plan_for
        from betahat.planning.power.pilot import Pilot

        return plan_for(
            Pilot.of(self._model, self._covariance, term),
            n=n,
            clusters=clusters,
            se=se,
            effect=effect,
            power=power,
            alpha=alpha,
            spread=spread,
        )

    # Showing and keeping

    def plot(
        self,
        kind: str = "diagnostics",
        term: str | Sequence[str] | None = None,
        *,
        level: float | None = None,
    ) -> Figure:
        """Draw the fit. The figure shows in a notebook; elsewhere, call its `savefig`.

        ================  ======================================================  ========================
        kind              shows                                                   term
        ================  ======================================================  ========================
        "diagnostics"     four panels of the residuals                            none
        "fit"             the fit and both its bands, with the other columns held a column, or (x, group)
        "coefficients"    estimates and intervals                                 any terms
        "event"           an event study in time order, and a test of its leads   the term, or its time
        "added_variable"  y against x, with the other columns taken out of both   a term or a coefficient
        "rss"             the sum of squared residuals: a parabola, or contours   a coefficient, or a pair
        "projection"      the right triangle of TSS, ESS and RSS                  none
        "ellipse"         a joint confidence region                               a pair of coefficients
        ================  ======================================================  ========================

        With no `term`, it shows the first predictor of numbers. Intervals have the `level` 0.95 by default.

        >>> fit.plot("fit", "flipper_length_mm").savefig("fit.png")
        """
        from betahat.present.plots import kinds

        return kinds.plot(self._model, self._coefficients, kind, term, level)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        level: float = 0.95,
        labels: Mapping[str, str] | None = None,
        randomised: str | Sequence[str] = (),
    ) -> None:
        """Write one HTML file for a reader: findings, a chart and any doubts, with the detail folded below.

        It holds no script and loads nothing. `labels` says what to call columns. The effect of a column that
        was `randomised` is worded as a cause. A suffix other than .html or .htm is refused.

        >>> fit.report("report.html", title="What makes a penguin heavy?")
        """
        from betahat.api.reporting import write_report

        write_report({"Model": reportable(self)}, path, title, level, labels, randomised)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON that holds no rows and no code. A failed write leaves an old file whole.

        >>> fit.save("model.json")
        >>> bh.load("model.json").coef == fit.coef
        True
        """
        from betahat.storage.output_files import replacing
        from betahat.storage.writing import dump

        with replacing(path, self._model.input_files) as file:
            file.writelines(dump(self._model, self._covariance))

    def update(self, more_rows: Any, *, client: Any = None) -> Fit:
        """The fit on the old rows and these together, new levels included. The old rows are not needed.

        Means, scales, bases and knots stay as the first rows gave them, and a note says so.

        >>> fit.update({"body_mass_g": [30000], "flipper_length_mm": [330], "species": ["Emperor"]}).nobs
        343
        """
        from betahat.model.update import check_updatable, updated

        check_updatable(self._model)
        if self._covariance.kind != CLASSICAL:
            raise RequestError(
                f"This fit's covariance ({self._covariance.description}) cannot be updated: it rests on the "
                "old rows' residuals, which change with the coefficients. "
                'Use fit.with_vcov("classical").update(...), or fit again on all the rows.'
            )
        source = open_source(more_rows, client, self._model.design.bound.meanings)
        model = updated(self._model, source, client)
        return new_fit(model, Covariance.classical(model), self._flavour)

    # What other packages ask of a fit. Pickles are made in keeping.py.

    @property
    def __maketables_coef_table__(self) -> Table:
        """The coefficients as maketables reads them: a pandas frame, which that package brings along."""
        found = self._coefficients
        low, high = found.interval(0.95)
        columns = {"b": found.values, "se": found.se, "t": found.t, "p": found.p, "ci95l": low, "ci95u": high}
        return make_table(columns, "pandas", found.names)

    @property
    def __maketables_depvar__(self) -> str:
        """The name of the response."""
        return self._model.design.response

    @property
    def __maketables_fixef_string__(self) -> str | None:
        """The absorbed fixed effects, joined as maketables splits them."""
        return "+".join(self._model.effects.sizes) or None

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        """What a table shows unless it is told otherwise."""
        return ["N", "n_clusters", "r2"] if isinstance(self._covariance.kind, Cluster) else ["N", "r2"]

    def __maketables_stat__(self, key: str) -> float | str | None:
        """A statistic under maketables' name for it, or None where the fit has none."""
        from betahat.inference.glance import glance
        from betahat.present.table.comparison import error_kind

        model = self._model
        if key == "se_type":
            return error_kind(self._covariance)
        if key == "n_clusters":  # of the way that has the fewest
            return int(self._covariance.df) + 1 if isinstance(self._covariance.kind, Cluster) else None
        if key == "rmse":
            return square_root(model.rss / model.gram.product(0, 0))
        names = {"N": "nobs", "ll": "loglik", "r2_within": "within_r2", "fvalue": "f", "f_pvalue": "f_p"}
        return glance(model, self._covariance, self.f).get(names.get(key, key))

    @cached_property
    def _token(self) -> str:
        return os.urandom(16).hex()

    def __dask_tokenize__(self) -> str:
        """Dask names a task by its function, as in `map_partitions(fit.predict)`, and cannot hash a fit."""
        return self._token

    if not TYPE_CHECKING:  # or a checker would take every misspelt name for an attribute

        def __getattr__(self, name: str) -> Any:
            refuse_foreign_attribute(name)
            return object.__getattribute__(self, name)

    def __copy__(self) -> Fit:
        return self  # it never changes

    def __deepcopy__(self, _: object) -> Fit:
        return self


class FitParts(NamedTuple):
    """What a fit is made of, for the functions that take fits."""

    model: Model
    covariance: Covariance
    coefficients: Estimates
    flavour: Flavour


def parts_of(fit: Fit) -> FitParts:
    return FitParts(fit._model, fit._covariance, fit._coefficients, fit._flavour)


def reportable(fit: Fit) -> Reportable:
    from betahat.api.reporting import Reportable

    return Reportable(
        fit._model,
        fit._coefficients,
        fit.notes,
        fit._absences,
        lambda: fit._findings,
        lambda term, level: fit.explain(term, level)._page(),
    )


def new_fit(model: Model, covariance: Covariance, flavour: Flavour) -> Fit:
    """It warns of each statistic that it lacks."""
    fit = Fit(model, covariance, flavour)
    warn(fit._absences)
    return fit


def _with_conditions(test: Test, model: Model, restrictions: Sequence[str]) -> Test:
    """With the values of the other variables at which it holds, if the model has products at all."""
    if all(len(term.factors) + len(term.products[-1]) < 2 for term in model.design.raw_columns.terms):
        return test

    from betahat.explain.conditions import conditions
    from betahat.inference import hypotheses
    from betahat.prediction.typical import Values
    from betahat.present.pages.explanations.place import place

    values = Values(model)
    found = conditions(model, hypotheses.tested_columns(model, restrictions), values)
    places = (place(own, values, within=False).words.lstrip(", ") for own in found)
    where = "; ".join(dict.fromkeys(filter(None, places)))
    return replace(test, hypothesis=f"{test.hypothesis}, {where}", where=where) if where else test


def _warned_of(test: Test) -> Test:
    warn([test.note] if test.note else [])
    return test
