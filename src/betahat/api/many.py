"""`ols_each` and `rolling`."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Literal, cast

from betahat.api.fit import Fit
from betahat.api.fitting import parse_alone, parse_for
from betahat.api.habits import naming_keywords
from betahat.api.notices import warn
from betahat.api.summaries import Summary
from betahat.arguments import checked_count, checked_level, checked_names, checked_positive, one_of
from betahat.caching import cached_property
from betahat.columns.groups import spelled
from betahat.covariance.kinds import CLASSICAL, Vcov, kind_of
from betahat.errors import BetahatError, FormulaError, RequestError, counted, suggest
from betahat.formula.tree import Formula, union_of
from betahat.frame.deriving import for_fit
from betahat.inference.specification import Specification
from betahat.many import tables
from betahat.many.each import Each, fit_each, lighter
from betahat.many.rolling import roll
from betahat.many.windows import Length, Window
from betahat.model.paths import without_folders
from betahat.present.page import Displayed, Page
from betahat.present.pages.groups import fits_page
from betahat.present.result_frames import Table, make_table
from betahat.sources import Flavour, open_source, spell
from betahat.sources.xy import with_columns


class UnknownKeyError(RequestError, KeyError):
    """No such group or response."""

    __str__ = RequestError.__str__


@dataclass(frozen=True, repr=False, eq=False)
class Fits(Displayed, Mapping[Any, Fit]):
    """The result of `ols_each`: a mapping to full fits, with tables of them all.

    A key is the group's value, the response's name or the formula's place in a list; or a tuple of the
    response or place and the `by` values.
    Asking for a fit that failed raises its error; iterating leaves those out.
    """

    _each: Each
    _flavour: Flavour

    def _key(self, response: int, group: int) -> Any:
        each = self._each
        parts = [each.titles[response]] if len(each.models) > 1 or each.listed or not each.by else []
        parts += [levels[group] for levels in self._levels]
        return parts[0] if len(parts) == 1 else tuple(parts)

    @cached_property
    def _levels(self) -> list[list[Any]]:
        each = self._each
        return [
            tables.natural(levels, field).tolist()
            for levels, field in zip(each.keys, each.by.values(), strict=True)
        ]

    @cached_property
    def _groups(self) -> dict[tuple[str, ...], int]:
        return {names: group for group, names in enumerate(spelled(self._each.keys) or [()])}

    def _find(self, key: Any) -> tuple[int, int]:
        parts = tuple(map(_spelled, key if isinstance(key, tuple) else (key,)))
        responses = list(map(str, self._each.titles))
        readings = [(parts[0], parts[1:]), (parts[-1], parts[:-1])] if parts else []
        if len(responses) == 1:
            readings.insert(0, (responses[0], parts))
        for response, group in readings:
            if response in responses and group in self._groups:
                return responses.index(response), self._groups[group]
        known = map(str, islice(self, 1000))
        raise UnknownKeyError(f"There is no fit for {key!r}. {suggest(str(key), known)}")

    def __getitem__(self, key: Any) -> Fit:
        return Fit(*self._each.fit(*self._find(key)), self._flavour)

    def __contains__(self, key: Any) -> bool:
        try:
            return self._find(key) not in self._failures
        except UnknownKeyError:
            return False

    def __iter__(self) -> Iterator[Any]:
        pairs = ((r, group) for r in range(len(self._each.models)) for group in self._each.order.tolist())
        return (self._key(*pair) for pair in pairs if pair not in self._failures)

    def __len__(self) -> int:
        return len(self._each.models) * len(self._each.order) - len(self._failures)

    @cached_property
    def _failures(self) -> dict[tuple[int, int], str]:
        return tables.failures(self._each)

    @property
    def failed(self) -> dict[Any, str]:
        """The reason for each fit that could not be made."""
        return {self._key(*pair): reason for pair, reason in self._failures.items()}

    @property
    def notes(self) -> list[str]:
        """What a reader should know about the fits as a whole. Each one's own is in `glance`."""
        notes = self._failure_notes()
        if self._each.ungrouped:
            notes.append(
                f"{counted(self._each.ungrouped, 'row')} with a gap in {' or '.join(self._each.by)} went "
                "into no fit."
            )
        if marked := tables.term_marks(self._each):
            example = next(filter(None, next(iter(marked.values())))).strip()
            notes.append(
                "Some fits lack a level, or have one aliased, and so measure terms from another reference. "
                f"Those terms have names of their own, marked as in {example}. To compare the fits, choose a "
                'level that all of them have: C(name, ref="level").'
            )
        return notes + self._each.notes

    def _failure_notes(self) -> list[str]:
        if not self._failures:
            return []
        pair, reason = next(iter(self._failures.items()))
        count = len(self._failures)
        return [
            f"{count:,} of {counted(len(self) + count, 'fit')} failed, and give NaN. "
            f"For {self._key(*pair)}: {reason}"
        ]

    def tidy(self, level: float = 0.95, *, adjust: Literal["holm", "bh"] | None = None) -> Table:
        """One row per coefficient of every fit, with `response` and the `by` columns first.

        A term that a fit measures from another reference level is named apart: "Intercept (ref. g = b)".
        `adjust` corrects `p` for testing each term in all the fits: by Holm's rule against any false
        finding, or by Benjamini and Hochberg's for their share. It adds `p_unadjusted`; intervals stay.

        >>> fits = bh.ols_each("body_mass_g ~ year", "examples/penguins.csv", by="island")
        >>> fits.tidy(adjust="holm").columns[-3:]
        ['low', 'high', 'p_unadjusted']
        """
        method = None if adjust is None else one_of("adjust", adjust, tables.ADJUSTMENTS)
        return make_table(tables.tidy(self._each, checked_level(level), method), self._flavour)

    def average(self, lags: int | None = None, level: float = 0.95) -> Table:
        """Each coefficient's mean over the groups, with its error from their spread: Fama and MacBeth's.

        With `lags`, the groups are periods in their order, and the error is Newey and West's. `groups` says
        how many have the coefficient.

        >>> fits = bh.ols_each("body_mass_g ~ flipper_length_mm", "examples/penguins.csv", by="year")
        >>> fits.average()["groups"].to_list()
        [3, 3]
        """
        each = self._each
        if len(each.order) < 2:
            raise RequestError(
                "An average needs two or more groups. Pass by= to ols_each, such as the period."
            )
        count = 0 if lags is None else checked_count(lags, "lags", 0, len(each.order) - 2)
        period, *others = each.by.values()
        if count and (others or (period.kind == "text" and period.order is None)):
            raise RequestError("lags needs groups that are periods: by= one column of numbers or dates.")
        warn(self._failure_notes())
        return make_table(tables.average(each, count, checked_level(level)), self._flavour)

    def glance(self) -> Table:
        """One row per fit. `reason` says why it failed, or why a statistic is NaN.

        The fits differ in their rows or responses, so their `loglik`, `aic` and `bic` do not compare.
        """
        return make_table(tables.statistics(self._each), self._flavour)

    def summary(self, level: float = 0.95) -> Summary:
        """What the fits print as, with intervals at any level."""
        return Summary(fits_page(self._each, self.notes, checked_level(level)))

    def _page(self) -> Page:
        return self.summary()._page()

    def __reduce__(self) -> tuple[type[Fits], tuple[Each, Flavour]]:
        """A pickle holds no rows, and no paths."""
        each = self._each
        files = each.files
        alone = {
            key: type(fit)(without_folders(str(fit), files))
            if isinstance(fit, BetahatError)
            else lighter(fit, "a fit that was pickled has none")
            for key, fit in each.alone.items()
        }
        notes = tuple(without_folders(note, files) for note in each.notes)
        return Fits, (replace(each, alone=alone, rows=None, kept_notes=notes, files=()), self._flavour)


def is_a_list(fits: Fits) -> bool:
    """Whether its keys are just the places of its formulas."""
    return fits._each.listed and not fits._each.by and not fits.failed


def _spelled(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time() and value.tzinfo is None:
        value = value.date()
    return spell(value)


@naming_keywords
def ols_each(
    formula: str | Sequence[str],
    data: Any,
    by: str | Sequence[str] | None = None,
    *,
    where: str | None = None,
    panel: str | tuple[str, str] | None = None,
    weights: Any = None,
    counts: Any = None,
    vcov: Vcov = "classical",
    sigma: float | None = None,
    client: Any = None,
) -> Fits:
    """One fit for each group of `by`, for each response of "y1 + y2 ~ x", or for each formula of a list.

    Each is what `ols` gives on its own rows. One that cannot be made gets NaN and its reason, and
    the rest go on. A group that `where` leaves no row has no fit. Large files stream, and with a Dask
    `client` its workers read the rows.

    >>> import betahat as bh
    >>> fits = bh.ols_each("bill_depth_mm ~ bill_length_mm", "examples/penguins.csv", by="species")
    >>> {species: round(fit.coef["bill_length_mm"], 3) for species, fit in fits.items()}
    {'Adelie': 0.179, 'Chinstrap': 0.222, 'Gentoo': 0.205}
    """
    kind, source, names = kind_of(vcov), open_source(data, client), checked_names(by, "by")
    source, (weights, counts) = with_columns(source, weights=weights, counts=counts)
    known = None if sigma is None else checked_positive(sigma, "sigma")
    parse = partial(
        parse_alone, source=source, columns=(weights, counts, *names), kind=kind, where=where, panel=panel
    )
    formulas = _parsed_list(formula, parse) if isinstance(formula, list | tuple) else []
    whole, source = for_fit(union_of(formulas or [parse(cast(str, formula))]), source, kind.groups)
    specification = Specification(whole, weights, counts, kind, known)
    listed = [replace(specification, formula=replace(own, panel=whole.panel)) for own in formulas]
    for place, own in enumerate(listed):
        with _naming(place):
            own.bind(source)
    fits = Fits(fit_each(specification, listed or None, source, names, client), source.flavour)
    warn(fits._failure_notes())
    return fits


def _parsed_list(texts: Sequence[str], parse: Callable[[str], Formula]) -> list[Formula]:
    if not texts:
        raise RequestError('The list of formulas is empty. Give one or more, as in ["y ~ x", "y ~ x + z"].')
    formulas = []
    for place, text in enumerate(texts):
        with _naming(place):
            formulas.append(parse(text))
            if len(formulas[-1].responses) > 1:
                raise FormulaError("A formula in a list has one response. Write one formula for each.")
    return formulas


@contextmanager
def _naming(place: int) -> Iterator[None]:
    try:
        yield
    except FormulaError as error:
        raise FormulaError(f"Formula {place + 1} of the list (at index {place}): {error}") from None


@naming_keywords
def rolling(
    formula: str,
    data: Any,
    window: Length = 250,
    time: str | None = None,
    by: str | Sequence[str] | None = None,
    min_rows: int | None = None,
    *,
    where: str | None = None,
    panel: str | tuple[str, str] | None = None,
    weights: Any = None,
) -> Table:
    """For each row, a fit on the window that ends there: nobs, fitted, sigma, r2, coef_<name>, se_<name>.

    `window` is a number of rows, a duration such as "90d", "6mo" or "5y", or "expanding". Rows are taken
    in the order of `time`, within each group of `by`; those that fail `where` are in no window.
    A window with fewer than `min_rows` complete rows gives NaN; the default is the full count, or one more
    than the number of coefficients for the other kinds.

    >>> import betahat as bh
    >>> bh.rolling("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [1, 3, 5, 9, 9]}, window=3)["coef_x"].to_list()
    [nan, nan, 2.0, 3.0, 2.0]
    """
    length, source, names = Window.of(window), open_source(data), checked_names(by, "by")
    source, (weights,) = with_columns(source, weights=weights)
    parsed, source = parse_for(
        formula, source, weights, None, CLASSICAL, time, *names, where=where, panel=panel
    )
    columns, notes = roll(parsed, source, length, time, names, weights, min_rows)
    warn(notes)
    return make_table(columns, source.flavour, source.index)
