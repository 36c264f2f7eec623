"""The options that several commands share, each group declared once."""

import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

import betahat as bh
from betahat.errors import BetahatWarning, RequestError
from betahat.inference.options import Vcov, checked_vcov

FileArgument = Annotated[
    str,
    Argument(
        metavar="FILE",
        help="CSV, TSV, xlsx, Parquet, Arrow, JSON Lines, Stata, SPSS or SAS; a folder or a quoted glob; "
        "- for standard input.",
    ),
]
FormulaArgument = Annotated[
    str, Argument(metavar="FORMULA", help='The model, in quotes: "y ~ x + log(z) + group".')
]


@dataclass(frozen=True)
class Reading:
    """What a file's contents may leave open."""

    sheet: Annotated[str | None, Option(help="A workbook's sheet, by name or by number from 1.")] = None
    separator: Annotated[str | None, Option(help="The character between cells, or tab or space.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, Option(help="The text encoding, such as cp1252.")] = None
    missing: Annotated[list[str] | None, Option(help="A value that means missing. Repeat for several.")] = (
        None
    )
    keep: Annotated[
        list[str] | None, Option(help="A spelling of missing, such as NA, that is real text here.")
    ] = None
    dates: Annotated[str | None, Option(help="The order of dates such as 03/04/2025: dmy, mdy or ymd.")] = (
        None
    )
    header: Annotated[int | None, Option(help="The row with the column names, from 1; 0 for none.")] = None
    footer: Annotated[int | None, Option(help="How many filled rows at the end are not data.")] = None
    ragged: Annotated[str | None, Option(help="For rows of the wrong length: pad or drop.")] = None
    codes: Annotated[bool, Option("--codes", help="Read labelled Stata and SPSS values as numbers.")] = False

    def file(self, path: str) -> bh.File:
        settings: dict[str, Any] = dict(vars(self))
        if self.sheet is not None and self.sheet.isdecimal() and int(self.sheet) < 100:  # "2024" is a name
            settings["sheet"] = int(self.sheet)
        return bh.File(path, **settings)


@dataclass(frozen=True)
class Fitting:
    """How a model is fitted."""

    weights: Annotated[str | None, Option(metavar="COLUMN", help="Precision weights.")] = None
    counts: Annotated[str | None, Option(metavar="COLUMN", help="How often each row occurred.")] = None
    vcov: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="Standard errors: classical (default), HC0 to HC3, HAC, or with --cluster CR1 to CR3.",
        ),
    ] = None
    cluster: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Cluster the standard errors. Repeat for several ways."),
    ] = None
    lags: Annotated[int | None, Option(help="Newey-West lags. Implies --vcov HAC.")] = None
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="The order of rows for Newey-West. Implies --vcov HAC.")
    ] = None
    sigma: Annotated[float | None, Option(help="A known standard deviation of the errors, for z tests.")] = (
        None
    )

    def covariance(self) -> Vcov:
        kind: Any = self.vcov.upper() if self.vcov else None
        timed = self.lags is not None or self.time is not None
        if self.cluster and not timed and kind in (None, "CR1", "CR2", "CR3"):
            return bh.Cluster(*self.cluster, kind=kind or "CR1")
        if not self.cluster and (kind == "HAC" or (timed and kind is None)):
            return bh.HAC(self.lags, self.time)
        if self.cluster or timed or kind not in (None, "CLASSICAL", "HC0", "HC1", "HC2", "HC3"):
            raise RequestError(
                "Choose one kind of standard error: --vcov classical, HC0, HC1, HC2 or HC3; "
                "--cluster COLUMN, with --vcov CR1, CR2 or CR3; or --vcov HAC, with --lags and --time."
            )
        return checked_vcov(kind or "classical")

    def fit(self, formula: str, data: bh.File, client: Any = None) -> bh.Fit:
        """The fit prints its own notes, so they are not warned of as well."""
        with warnings.catch_warnings(action="ignore", category=BetahatWarning):
            return bh.ols(formula, data, client=client, **self._keywords())

    def fit_each(self, formula: str, data: bh.File, by: list[str]) -> bh.Fits:
        with warnings.catch_warnings(action="ignore", category=BetahatWarning):
            return bh.ols_each(formula, data, by, **self._keywords())

    def _keywords(self) -> dict[str, Any]:
        return {
            "weights": self.weights,
            "counts": self.counts,
            "vcov": self.covariance(),
            "sigma": self.sigma,
        }


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the fields of each `Reading` or `Fitting` parameter as options, after the command's own."""
    own = inspect.signature(command, eval_str=True).parameters.values()
    groups = {
        parameter.name: parameter.annotation
        for parameter in own
        if parameter.annotation in (Fitting, Reading)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        built = {
            name: group(**{field: given.pop(field) for field in fields[name]})
            for name, group in groups.items()
        }
        command(**given, **built)

    parameters = [parameter for parameter in own if parameter.name not in groups]
    parameters += [parameter for group in fields.values() for parameter in group.values()]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__dict__["__signature__"] = inspect.Signature(keywords)
    return run
