"""Fits side by side: what stands in each cell, whatever the format."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from betahat.columns.coding import left_out
from betahat.columns.design import INTERCEPT
from betahat.columns.raw_columns import RESPONSE
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError, listing, suggest
from betahat.inference.distributions import t_critical
from betahat.inference.estimates import Estimates
from betahat.inference.lookup import find_term
from betahat.inference.wald import overall
from betahat.many.likelihoods import incomparable
from betahat.many.references import marks
from betahat.model.model import Model
from betahat.present.numbers import figures_for, fixed, number, p_value, percent, share_of_one


class Cell(NamedTuple):
    words: str = ""
    numeric: bool = False
    stars: int = 0


class Line(NamedTuple):
    label: str
    cells: Sequence[Cell]


@dataclass(frozen=True)
class Comparison:
    header: Sequence[Line]
    sections: Sequence[Sequence[Line]]  # with a rule between them
    notes: Sequence[str]

    @property
    def lines(self) -> list[Line]:
        return [line for section in (self.header, *self.sections) for line in section]


class Entry(NamedTuple):
    """One column of the table."""

    title: str
    model: Model
    estimates: Estimates


@dataclass(frozen=True)
class Choices:
    labels: Mapping[str, str]
    keep: Sequence[str] | None
    drop: Sequence[str]
    below: str
    level: float
    stars: Sequence[float]  # from the largest down
    figures: int
    statistics: Sequence[str] | None
    decimals: int | None  # in place of the figures
    references: bool
    rows: Sequence[Line]
    notes: Sequence[str]

    def number(self, value: float, figures: int, most: float = 15) -> str:
        """Fixed decimals give way where they would show a digit that is not certain."""
        if self.decimals is None or not abs(value) < 10 ** (int(most) - self.decimals):
            return number(value, figures if self.decimals is None else 15, most)
        return f"{value:z,.{self.decimals}f}"

    def label(self, name: str) -> str:
        return self.labels.get(name, name)


class Coefficient(NamedTuple):
    name: str
    term: str
    parts: tuple[tuple[str, str, str], ...]  # for each variable: its share of the name, its label, its level
    mark: str = ""  # its reference, where the fits differ in that

    @property
    def identity(self) -> frozenset[str]:
        """The same for a:b and b:a."""
        return frozenset([self.mark, *(part[0] for part in self.parts)])

    def label(self, labels: Mapping[str, str]) -> str:
        if self.name in labels:
            return labels[self.name]
        if not any(name in labels or variable in labels for name, variable, _ in self.parts):
            return self.name
        return " \N{MULTIPLICATION SIGN} ".join(
            labels.get(name, f"{labels[variable]}: {level}" if variable in labels else name)
            for name, variable, level in self.parts
        )


def _share(value: float, choices: Choices) -> str:
    return share_of_one(value) if choices.decimals is None else choices.number(value, 4)


def _r2(model: Model, value: float, choices: Choices) -> str:
    return _share(value, choices) + ("" if model.centred else " (uncentred)")


def _mean(model: Model, choices: Choices) -> str:
    """With the fit's weights. The summary holds the response less any offset."""
    mean = choices.number(model.raw.mean(model.raw.places[RESPONSE]), 4)
    return f"{mean} (less the offset)" if model.design.bound.formula.offsets else mean


STATISTICS: dict[str, tuple[str, Callable[[Model, Covariance, Choices], str]]] = {
    "nobs": ("Observations", lambda model, *_: f"{model.nobs:,}"),
    "df_resid": ("Residual df", lambda model, *_: f"{model.df_resid:,}"),
    "mean": ("Mean of response", lambda model, _, choices: _mean(model, choices)),
    "sigma": ("Residual sigma", lambda model, _, choices: choices.number(model.sigma, 4)),
    "r2": ("R²", lambda model, _, choices: _r2(model, model.r2, choices)),
    "adj_r2": ("Adjusted R²", lambda model, _, choices: _r2(model, model.adj_r2, choices)),
    "within_r2": (
        "Within R²",
        lambda model, _, choices: _share(model.within_r2, choices) if model.effects else "",
    ),
    "f": ("Overall test", lambda model, covariance, _: _overall(model, covariance)),
    "loglik": ("Log-likelihood", lambda model, *_: fixed(model.loglik, 1)),
    "aic": ("AIC", lambda model, *_: fixed(model.aic, 1)),
    "bic": ("BIC", lambda model, *_: fixed(model.bic, 1)),
}
BELOW = {"se": "Standard errors", "t": "t statistics", "p": "p-values", "interval": "confidence intervals"}


def _overall(model: Model, covariance: Covariance) -> str:
    test = overall(model, covariance)
    return "" if math.isnan(test.statistic) else str(test).rpartition(", p")[0]


def compare(entries: Sequence[Entry], choices: Choices) -> Comparison:
    models = [entry.model for entry in entries]
    columns = [
        [found._replace(mark=mark) for found, mark in zip(_coefficients(model), own, strict=True)]
        for model, own in zip(models, marks(models), strict=True)
    ]
    places = [{found.identity: j for j, found in enumerate(column)} for column in columns]
    every = [found for column in columns for found in column]
    choices = replace(choices, labels=_checked_labels(entries, every, choices.labels))
    shown = _shown(entries, every, choices)
    body = []
    for row in shown:
        pairs = [
            _cells(entry, place[row.identity], choices) if row.identity in place else (Cell(), Cell())
            for entry, place in zip(entries, places, strict=True)
        ]
        body += [
            Line(row.label(choices.labels) + row.mark, [p[0] for p in pairs]),
            Line("", [p[1] for p in pairs]),
        ]
    seen = {row.identity for row in shown} | {found.identity for found in every if found.name == INTERCEPT}
    hidden = [len(place.keys() - seen) for place in places]
    header = [
        Line("", [Cell(entry.title) for entry in entries]),
        Line("", [Cell(choices.label(entry.model.design.response)) for entry in entries]),
    ]
    sections = [
        body,
        [*_methods(entries, hidden, choices), *choices.rows],
        list(_statistics(entries, choices)),
    ]
    return Comparison(
        header, [lines for lines in sections if lines], [*_notes(entries, choices), *choices.notes]
    )


def _coefficients(model: Model) -> Iterator[Coefficient]:
    if model.design.intercept:
        yield Coefficient(INTERCEPT, INTERCEPT, ((INTERCEPT, INTERCEPT, ""),))
    for term in model.design.terms:
        sides = [
            [(name, side.variable.label, level) for name, level in zip(side.names, side.choices, strict=True)]
            for side in term.sides
        ]
        for j, parts in zip(term.columns, product(*sides[::-1]), strict=True):
            yield Coefficient(model.names[j], term.label, parts[::-1])


def _terms_spelt(entries: Sequence[Entry], text: str) -> list[str]:
    """The terms that a formula's own spelling stands for: x^2 is I(x ** 2), and year may be C(year)."""
    found = (find_term(entry.model, text) or find_term(entry.model, f"I({text})") for entry in entries)
    return [term.label for term in found if term is not None]


def _checked_labels(
    entries: Sequence[Entry], every: Sequence[Coefficient], labels: Mapping[str, str]
) -> dict[str, str]:
    known = [name for found in every for part in found.parts for name in (found.name, *part[:2])]
    for _, model, estimates in entries:
        weights = model.design.bound.weights
        known += [model.design.response, *model.effects.sizes, *([weights] if weights else [])]
        known += estimates.covariance.kind.groups
    names, respelt = dict.fromkeys(known), {}
    for name, label in labels.items():
        terms = [term for term in _terms_spelt(entries, name) if term in names]
        if name not in names and not terms:
            raise RequestError(f"labels names {name!r}, which no fit has. {suggest(name, names)}")
        respelt.update(dict.fromkeys(terms, label))
    return {**respelt, **labels}


def _shown(entries: Sequence[Entry], every: Sequence[Coefficient], choices: Choices) -> list[Coefficient]:
    named: dict[str, list[Coefficient]] = {}
    for found in every:
        for name in {found.name, found.term}:
            named.setdefault(name, []).append(found)

    def matching(option: str, names: Sequence[str]) -> Iterator[Coefficient]:
        for name in names:
            spellings = [name] if name in named else [t for t in _terms_spelt(entries, name) if t in named]
            if not spellings:
                raise RequestError(
                    f"{option} names {name!r}, which is no term or coefficient of these fits. "
                    + suggest(name, sorted(named))
                )
            yield from (found for spelling in spellings for found in named[spelling])

    dropped = {found.identity for found in matching("drop", choices.drop)}
    ordered = sorted(every, key=lambda found: found.name != INTERCEPT)
    rows: dict[frozenset[str], Coefficient] = {}
    for found in ordered if choices.keep is None else matching("keep", choices.keep):
        rows.setdefault(found.identity, found)
    return [found for identity, found in rows.items() if identity not in dropped]


def _cells(entry: Entry, j: int, choices: Choices) -> tuple[Cell, Cell]:
    found, digits = entry.estimates, entry.model.digits
    value, se, p = float(found.values[j]), float(found.se[j]), float(found.p[j])
    if math.isnan(value):
        return Cell("aliased"), Cell()
    if digits < 1:
        return Cell("no certain digit"), Cell()

    def shown(x: float) -> str:
        return choices.number(x, figures_for(x, se, choices.figures), digits)

    if choices.below == "interval":
        half = float(t_critical(choices.level, found.df[j])) * se
        below = f"[{shown(value - half)}, {shown(value + half)}]"
    elif choices.below == "se":
        below = f"({choices.number(se, choices.figures, digits)})"
    elif choices.below == "t":
        below = f"({choices.number(float(found.t[j]), choices.figures, digits)})"
    else:
        below = f"({p_value(p)})"
    return Cell(shown(value), True, sum(p < cut for cut in choices.stars)), Cell(below, True)


def _methods(entries: Sequence[Entry], hidden: Sequence[int], choices: Choices) -> Iterator[Line]:
    models = [entry.model for entry in entries]
    if any(hidden):
        yield Line("Coefficients not shown", [Cell(f"{count:,}") for count in hidden])
    references = list(map(_reference_levels, models)) if choices.references else []
    for name in dict.fromkeys(name for own in references for name in own):
        yield Line(f"Reference for {choices.label(name)}", [Cell(own.get(name, "")) for own in references])
    for name in dict.fromkeys(name for model in models for name in model.effects.sizes):
        cells = [Cell(_has_effects(model, name)) for model in models]
        yield Line(f"{choices.label(name)} fixed effects", cells)
    if any(weights := [model.design.bound.weights for model in models]):
        yield Line("Weights", [Cell(choices.label(name) if name else "none") for name in weights])
    yield Line("Standard errors", [Cell(error_kind(e.estimates.covariance, choices.label)) for e in entries])


def _reference_levels(model: Model) -> dict[str, str]:
    return {
        side.variable.label: "mean of all levels"
        if side.contrast == "sum"
        else listing(left_out(side.variable) or [side.omitted])
        for term in model.design.terms
        for side in term.sides
        if side.omitted is not None
    }


def _has_effects(model: Model, name: str) -> str:
    if name in model.effects.sizes:
        return "yes"
    terms = (find_term(model, spelling) for spelling in (name, f"C({name})"))
    coded = any(term and all(side.contrast != "number" for side in term.sides) for term in terms)
    return "dummies" if coded else "no"


def error_kind(covariance: Covariance, label: Callable[[str], str] = str) -> str:
    """Short enough for a cell."""
    return covariance.kind.brief(covariance.description, label)


def _statistics(entries: Sequence[Entry], choices: Choices) -> Iterator[Line]:
    usual = [
        "nobs",
        "r2",
        "adj_r2",
        *(["within_r2"] if any(entry.model.effects for entry in entries) else []),
    ]
    for key in usual if choices.statistics is None else choices.statistics:
        title, spelt = STATISTICS[key]
        values = [spelt(entry.model, entry.estimates.covariance, choices) for entry in entries]
        yield Line(title, [Cell(value, key != "f") for value in values])


def _notes(entries: Sequence[Entry], choices: Choices) -> Iterator[str]:
    if choices.below == "interval":
        yield f"{percent(choices.level)} {BELOW['interval']} in brackets."
    elif choices.below == "t":
        letters = {"t" if entry.model.known_sigma is None else "z" for entry in entries}
        yield f"{' or '.join(sorted(letters))} statistics in parentheses."
    else:
        yield f"{BELOW[choices.below]} in parentheses."
    if choices.stars:
        yield ", ".join(f"{'*' * count} p < {cut:g}" for count, cut in enumerate(choices.stars, 1)) + "."
    criteria = [STATISTICS[key][0] for key in choices.statistics or () if key in ("loglik", "aic", "bic")]
    if criteria and (why := incomparable([(entry.title, entry.model) for entry in entries])):
        yield f"{listing(criteria)} values do not compare: {why}."
    detailed: dict[str, list[str]] = {}
    for title, _, estimates in entries:
        if estimates.covariance.kind.units:
            detailed.setdefault(_described(estimates.covariance, choices), []).append(title)
    for description, titles in detailed.items():
        yield (f"{listing(titles)}: " if len(titles) < len(entries) else "") + description + "."


def _described(covariance: Covariance, choices: Choices) -> str:
    """The covariance in full, with its clusters under their labels."""
    if not covariance.kind.groups:
        return covariance.description
    names = "|".join(map(re.escape, covariance.kind.groups))
    return re.sub(rf"(?<= )({names})(?= \(\d)", lambda name: choices.label(name[0]), covariance.description)
