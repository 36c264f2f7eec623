"""Remedies as calls. Each is tried before it is advised."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betahat.columns.bound_formula import holds_numbers
from betahat.core.arrays import Floats, Indices
from betahat.covariance.clustered import Cluster
from betahat.covariance.covariance import Covariance, covariance_of
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.kinds import CLASSICAL, as_given, kind_of
from betahat.covariance.newey_west import HAC
from betahat.diagnostics.finding import CHECKING, Remedy, percent
from betahat.errors import BetahatError
from betahat.formula.parser import parse
from betahat.formula.tokens import Token, token_at
from betahat.frame.chunk import GapError
from betahat.inference.estimates import Estimates
from betahat.inference.specification import Specification
from betahat.model.model import Model

ROBUST = kind_of("HC3")
NEGLIGIBLE = 0.1  # a change in a standard error that leaves the conclusions alone


def string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _argument(text: str) -> str:
    """For a shell, in which double quotes leave a few characters special."""
    import shlex

    return shlex.quote(text) if set(text) & set('"$`\\!') or " " not in text else f'"{text}"'


def _vcov(kind: CovarianceKind) -> str:
    if isinstance(kind, Cluster):
        named = kind.kind != "CR1" or kind.conventional
        settings = [*map(string, kind.columns), *([f'kind="{kind.kind}"'] if named else [])]
        return f"bh.Cluster({', '.join(settings)})"
    if isinstance(as_given(kind), str):
        return string(kind.name)
    given = {name: value for name, value in kind.saved().items() if name != "kind" and value is not None}
    settings = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in given.items()]
    return f"bh.{type(kind).__name__}({', '.join(settings)})"


def other_errors(lead: str, kind: CovarianceKind) -> Remedy:
    options = [("vcov", kind.name)]
    if isinstance(kind, Cluster):
        options += [("cluster", column) for column in kind.columns]
    elif isinstance(kind, HAC):
        settings = {"lags": kind.lags, "time": kind.time, "unit": kind.unit}
        options += [(name, str(value)) for name, value in settings.items() if value is not None]
    command = " ".join(f"--{name} {_argument(value)}" for name, value in options)
    return Remedy(lead, f"fit.with_vcov({_vcov(kind)})", command)


def slopes_of(model: Model) -> Indices:
    """The columns that have a coefficient, without the intercept if there are others."""
    kept = np.flatnonzero(model.solution.kept)
    return kept[1:] if model.design.intercept and len(kept) > 1 else kept


def largest_slope(model: Model, sizes: Floats) -> int:
    chosen = slopes_of(model)
    return int(chosen[sizes[chosen].argmax()])


def attempted(model: Model, kind: CovarianceKind) -> Covariance | None:
    try:
        return covariance_of(model, kind)
    except (BetahatError, GapError):
        return None


class ErrorChange(NamedTuple):
    """What another covariance does to the standard errors."""

    rise: float  # the largest among the slopes, as a share
    sentence: str

    @classmethod
    def of(cls, model: Model, covariance: Covariance, kind: CovarianceKind, name: str) -> ErrorChange | None:
        """None where the fit cannot have that covariance."""
        if (other := attempted(model, kind)) is None:
            return None
        new, old = (Estimates.coefficients(model, own).se for own in (other, covariance))
        if not np.isfinite(change := new / old - 1).any():
            return None
        change = np.nan_to_num(change)
        j = largest_slope(model, change)
        rise = float(change[j])
        if rise < NEGLIGIBLE:
            j = largest_slope(model, np.abs(change))
        if abs(change[j]) < NEGLIGIBLE:
            return cls(
                rise,
                f"It matters little: {name} standard errors are within {percent(abs(change[j]))} of these.",
            )
        size = (
            f"{1 + change[j]:.1f} times"
            if change[j] >= 0.5
            else f"{percent(abs(change[j]))} {'above' if change[j] > 0 else 'below'}"
        )
        return cls(rise, f"The {name} standard error of {model.names[j]} is {size} the classical one.")


def _outer_tokens(text: str) -> Iterator[Token]:
    """Those outside all brackets."""
    depth, token = 0, token_at(text, 0)
    while token.kind != "end":
        depth += (token.kind in "([") - (token.kind in ")]")
        if not depth:
            yield token
        token = token_at(text, token.end)


def rewritten(model: Model, *, response: str = "", added: Sequence[str] = (), without: str = "") -> str:
    """The formula as the user wrote it, with these changes."""
    text = model.design.bound.formula.text
    marks = {token.kind: token.start for token in reversed(list(_outer_tokens(text)))}
    tilde, bar = marks["~"], marks.get("|", len(text))
    terms = text[tilde + 1 : bar].strip()
    if without and f" {terms} ".count(f" {without} ") == 1:
        terms, added = f" {terms} ".replace(f" {without} ", f" {added[0]} ").strip(), added[1:]
    elif without:
        terms += f" - {without}"
    return f"{response or text[:tilde].strip()} ~ {' + '.join([terms, *added])} {text[bar:]}".strip()


def refitted(model: Model, formula: str, kind: CovarianceKind) -> tuple[Model, Covariance] | None:
    """The same rows under another formula, or None if that cannot be fitted."""
    bound, source = model.design.bound, model.need_rows(CHECKING).source
    unused = [name for name in source.names if not bound.computes_with(name)]
    try:
        old = bound.formula
        parsed = parse(
            formula, source.names, unused, lambda name: holds_numbers(source, name), panel=bool(old.panel)
        )
        parsed = replace(parsed, where=old.where, panel=old.panel)
        sigma = model.known_sigma if kind == CLASSICAL else None
        return Specification(parsed, bound.weights, bound.counts, kind, sigma).run(source)
    except BetahatError:
        return None


def other_formula(lead: str, model: Model, kind: CovarianceKind, formula: str) -> Remedy:
    bound = model.design.bound
    columns = {"weights": bound.weights, "counts": bound.counts, "where": bound.formula.where}
    supplied = model.need_rows(CHECKING).source.supplied
    options = [
        f"{name}={name if column in supplied else string(column)}"
        for name, column in columns.items()
        if column is not None
    ]
    if (panel := bound.formula.panel) is not None:
        names = ", ".join(map(string, panel.columns))
        options.append(f"panel=({names})" if len(panel.columns) > 1 else f"panel={names}")
    if kind != CLASSICAL:
        options.append(f"vcov={_vcov(kind)}")
    if model.known_sigma is not None:
        options.append(f"sigma={model.known_sigma!r}")
    call = f"bh.ols({', '.join([string(formula), 'data', *options])})"
    return Remedy(lead, call, f"the formula {_argument(formula)}")
