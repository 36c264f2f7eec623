"""What several fits are called, where they stand side by side."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from betahat.api.fit import Fit
from betahat.api.many import Fits, is_a_list
from betahat.errors import RequestError


def titled(fits: object, function: str, numbered: str = "({})") -> list[tuple[str, Fit]]:
    """The keys of a dict name the fits, and otherwise they are numbered."""
    if isinstance(fits, Fits) and is_a_list(fits):
        fits = list(fits.values())
    if isinstance(fits, Mapping):
        named = [(", ".join(map(str, k)) if isinstance(k, tuple) else str(k), fit) for k, fit in fits.items()]
    else:
        several = fits if isinstance(fits, Iterable) else [fits]
        named = [(numbered.format(number), fit) for number, fit in enumerate(several, 1)]
    if not named or not all(isinstance(fit, Fit) for _, fit in named):
        raise RequestError(
            f'bh.{function} takes one or more fits, as in bh.{function}([a, b]) or bh.{function}({{"A": a}}).'
        )
    return named


def by_title(named: list[tuple[str, Fit]]) -> dict[str, Fit]:
    if len(dict(named)) < len(named):
        raise RequestError("Two of the fits have the same name. Give each its own.")
    return dict(named)
