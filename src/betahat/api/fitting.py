"""The functions that make a fit, and the one that compares nested fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from betahat.api.fit import Fit, new_fit, parts_of
from betahat.api.habits import naming_keywords
from betahat.api.notices import warn
from betahat.arguments import checked_positive
from betahat.columns.bound_formula import holds_numbers
from betahat.covariance.covariance import Covariance
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.kinds import Vcov, kind_of
from betahat.errors import FormulaError, RequestError, listing
from betahat.formula import parse
from betahat.formula.tokens import spelled
from betahat.formula.tree import Call, Column, Formula, Panel, Variable
from betahat.frame.crossed import crossed_names, with_crossed
from betahat.frame.deriving import for_fit
from betahat.frame.model_frame import not_distributed
from betahat.inference.specification import Specification
from betahat.present.result_frames import Table, make_table
from betahat.sources import Source, matrix_source, open_source
from betahat.sources.xy import with_columns

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@naming_keywords
def ols(
    formula: str,
    data: Any,
    *,
    where: str | None = None,
    panel: str | tuple[str, str] | None = None,
    weights: Any = None,
    counts: Any = None,
    vcov: Vcov = "classical",
    sigma: float | None = None,
    client: Any = None,
) -> Fit:
    """Fit a linear model by least squares.

    `data` is a pandas, polars, Arrow or Dask frame, a dict of columns, a path, a glob, a `File` or an `SQL`.
    `where` keeps the rows that meet a condition, such as "year > 1990 & region in ('north', 'west')".
    `panel` names the unit and the time, or the time alone, by which `lag`, `lead` and `diff` go.
    `weights` names a column of precision weights, and `counts` one that says how often each row occurred.
    Beside a frame in memory, either may be a Series or an array instead.
    `vcov` is "classical", "HC0" to "HC3", a `Cluster`, a `HAC` or a `Conley`. A known `sigma` gives z and
    chi-square in place of t and F. With a Dask `client`, its workers read the rows.

    >>> import betahat as bh
    >>> fit = bh.ols("body_mass_g ~ flipper_length_mm + species", "examples/penguins.csv")
    >>> round(fit.coef["flipper_length_mm"], 3), fit.nobs
    (40.705, 342)
    """
    kind, source = kind_of(vcov), open_source(data, client)
    source, (weights, counts) = with_columns(source, weights=weights, counts=counts)
    if panel is not None and client is not None:
        raise not_distributed("panel=")
    parsed, source = parse_for(formula, source, weights, counts, kind, where=where, panel=panel)
    if len(parsed.responses) > 1:
        names = listing(response.label for response in parsed.responses)
        raise FormulaError(
            f"The formula has several responses ({names}). Use ols_each, or I(a + b) for their sum."
        )
    known = None if sigma is None else checked_positive(sigma, "sigma")
    return _fitted(Specification(parsed, weights, counts, kind, known), source, client)


def parse_for(
    formula: str,
    source: Source,
    weights: object,
    counts: object,
    kind: CovarianceKind,
    *others: object,
    where: str | None = None,
    panel: object = None,
) -> tuple[Formula, Source]:
    """A formula with a response, and the source with the columns that it derives."""
    parsed = parse_alone(formula, source, (weights, counts, *others), kind, where, panel)
    return for_fit(parsed, source, kind.groups)


def parse_alone(
    formula: str,
    source: Source,
    columns: Sequence[object],
    kind: CovarianceKind,
    where: str | None,
    panel: object,
) -> Formula:
    """Before any rows are read. A "." leaves out the `columns` and others that the options name."""
    indexed = None if panel is None else _panel(panel)
    groups = (part for name in kind.groups for part in crossed_names(name, source))
    named = (*columns, *groups, *kind.orders, *(indexed.columns if indexed else ()))
    options = [*(name for name in named if isinstance(name, str)), *source.index_names]
    try:
        parsed = parse(
            formula, source.names, options, lambda name: holds_numbers(source, name), panel=bool(indexed)
        )
    except FormulaError as error:
        if source.advice and "no column" in str(error):
            raise FormulaError(f"{error}\n{source.advice}") from None
        raise
    if not parsed.responses:
        raise FormulaError('The formula has no response. Put one before the "~", as in "y ~ x".')
    return parsed if where is None and indexed is None else replace(parsed, where=where, panel=indexed)


def _panel(given: object) -> Panel:
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if (
        len(names) not in (1, 2)
        or not all(isinstance(name, str) for name in names)
        or len(set(names)) < len(names)
    ):
        raise RequestError(
            'panel names two columns, the unit and the time, as in ("firm", "year"); '
            "or the time alone, for one series."
        )
    return Panel(names)


@naming_keywords
def ols_xy(X: Any, y: Any, *, intercept: bool = True, weights: Any = None, vcov: Vcov = "classical") -> Fit:
    """Fit `y` on the columns of `X`. An array's columns are named x0, x1, ...; a frame's keep their names.

    >>> import betahat as bh
    >>> bh.ols_xy([[1], [2], [3], [4]], [3, 5, 8, 9]).coef
    {'Intercept': 1.0, 'x0': 2.1}
    """
    if intercept not in (True, False):
        raise RequestError(f"intercept must be True or False, not {intercept!r}.")
    kind, matrix = kind_of(vcov), matrix_source(X, y, weights)
    terms = tuple((Variable(name, Column(name)),) for name in matrix.predictors)
    if not intercept:  # or a boolean would get a column for False, which X does not have
        terms = tuple((_as_number(variable, matrix.source),) for (variable,) in terms)
    names = list(map(spelled, matrix.predictors))
    text = f"{spelled(matrix.response)} ~ {' + '.join(names if intercept else ['0', *names]) or 1}"
    formula = Formula(
        text, (Variable(matrix.response, Column(matrix.response)),), bool(intercept), terms, (), ()
    )
    return _fitted(
        Specification(formula, matrix.weights, None, kind), with_crossed(matrix.source, kind.groups), None
    )


def _as_number(variable: Variable, source: Source) -> Variable:
    boolean = source.field(variable.label).kind == "boolean"
    return Variable(variable.label, Call("I", variable.expression)) if boolean else variable


def _fitted(specification: Specification, source: Source, client: Any) -> Fit:
    return new_fit(*specification.run(source, client), source.flavour)


def from_moments(
    formula: str,
    *,
    n: int,
    means: Mapping[str, float],
    cov: ArrayLike | None = None,
    sd: Mapping[str, float] | ArrayLike | None = None,
    corr: ArrayLike | None = None,
) -> Fit:
    """The fit that rows with these published moments would give, with classical inference.

    `cov` holds the sample covariances (divided by n - 1), in the order of `means`; or give `sd` and `corr`.
    The formula may add, subtract, rescale and centre the variables, which is all that moments determine.

    >>> means = {"height": 170, "weight": 70}
    >>> bh.from_moments("weight ~ height", n=50, means=means, cov=[[100, 75], [75, 225]]).coef
    {'Intercept': -57.5, 'height': 0.75}
    """
    from betahat.model.moments import moment_model
    from betahat.model.published import Published

    model = moment_model(formula, Published.checked(n, means, cov, sd, corr))
    frames = any(type(given).__module__.startswith("pandas") for given in (means, cov, corr))
    return new_fit(model, Covariance.classical(model), "pandas" if frames else "polars")


def anova(*fits: Fit) -> Table:
    """Compare nested fits of the same rows, the smallest first: df_resid, rss, df, ss, f, p.

    >>> import betahat as bh
    >>> small = bh.ols("body_mass_g ~ flipper_length_mm", "examples/penguins.csv")
    >>> big = bh.ols("body_mass_g ~ flipper_length_mm + species", "examples/penguins.csv")
    >>> round(bh.anova(small, big)["f"][1], 2)
    18.39
    """
    from betahat.inference.nested import compare

    if not all(isinstance(fit, Fit) for fit in fits):
        raise RequestError("bh.anova takes fits, as in bh.anova(small, big).")
    parts = list(map(parts_of, fits))
    columns, notes = compare([(own.model, own.covariance) for own in parts])
    warn(notes)
    return make_table(columns, parts[0].flavour)
